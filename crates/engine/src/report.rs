//! What a run did or, in a rehearsal, would do. Its serialised form is the output of `--json`.

use std::collections::{BTreeMap, HashSet};

use rowferry_core::design::Omission;
use rowferry_core::{Column, Error, ErrorKind, Forgone, LoadPlan, Pipeline, Result, RunPlan, Step, Unit};
use serde::Serialize;

use crate::Comparison;
use crate::planning::Load;
use crate::slicing::Work;
use crate::state::Saved;
use crate::transfer::Transferred;
use crate::watermark;

const TWO_POINTS_IN_TIME: &str =
    "the result spans two points in time: some rows were read before an interruption, and the rest after it";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub rows: u64,
    pub seconds: f64,
    pub pipeline: String,
    pub description: Option<String>,
    /// Those that this run copied.
    pub tables: Vec<TableReport>,
    /// Sink tables that an interrupted run had finished.
    pub finished_earlier: Vec<String>,
    /// The tables that were compared with the sink's, as they were before anything was written.
    pub compared: Vec<Comparison>,
    /// Whether a verification found a difference.
    pub differs: bool,
    /// Whether a stream keeps the sink in step.
    #[serde(skip)]
    pub is_of_stream: bool,
    pub failed: Vec<Failed>,
    pub left_out: Vec<LeftOut>,
    /// What the source has and the created tables do not.
    pub not_carried: Vec<NotCarried>,
    /// Of those, the unique keys, checks and foreign keys that the sink refused.
    #[serde(skip)]
    pub refused_constraints: Vec<Forgone>,
    /// Whether rows from before an interruption were kept, so that the result spans two points in time.
    pub resumed: bool,
    pub retries: u32,
    /// Rows that were skipped, and the file that lists them.
    pub rejected_rows: u64,
    pub rejects_file: Option<String>,
    /// Rows missing from the tables that an interrupted run had finished.
    pub rejected_earlier: u64,
    /// The sink's statements before and after all tables.
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub notes: Vec<String>,
}

/// A table that the run went on without.
#[derive(Clone, Debug, Serialize)]
pub struct Failed {
    pub table: String,
    pub error: String,
    pub hint: Option<String>,
}

/// Something that a wildcard matched, and that is not copied.
#[derive(Clone, Debug, Serialize)]
pub struct LeftOut {
    pub table: String,
    pub reason: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NotCarried {
    /// The source table; none for what belongs to the database.
    pub table: Option<String>,
    pub what: String,
    pub reason: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableReport {
    pub source: String,
    pub sink: String,
    /// Rows that the sink confirmed; in a rehearsal, rows that were checked.
    pub rows: u64,
    /// Rows kept from an interrupted run, beside those.
    pub earlier_rows: u64,
    pub rejected_rows: u64,
    pub bytes: u64,
    pub seconds: f64,
    pub estimated_rows: Option<u64>,
    /// The greatest value of the watermark column that has been copied.
    pub watermark: Option<String>,
    pub created: bool,
    pub strategy: &'static str,
    pub readers: usize,
    pub writers: usize,
    pub rows_by_reader: Vec<u64>,
    /// Whether rows travel undecoded.
    pub passthrough: bool,
    pub columns: Vec<ColumnMapping>,
    /// The sink's statements before and after the load. Tables of one transaction list them at its first and last.
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub adjusted: Vec<Adjusted>,
    /// Only a rehearsal that checks values gets past a refusal.
    pub refused: Vec<Refused>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ColumnMapping {
    pub source: String,
    pub source_type: String,
    pub sink: String,
    pub sink_type: String,
}

/// Values changed by a loss that the user allowed.
#[derive(Clone, Debug, Serialize)]
pub struct Adjusted {
    pub column: String,
    pub kind: &'static str,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refused {
    pub column: String,
    pub reason: &'static str,
    pub count: u64,
    /// The message for the first such value.
    pub example: String,
    pub hint: Option<String>,
}

impl Report {
    /// Whether rows, tables or constraints were skipped.
    pub fn is_incomplete(&self) -> bool {
        self.differs
            || !self.refused_constraints.is_empty()
            || !self.failed.is_empty()
            || self.rejected_rows + self.rejected_earlier > 0
    }

    /// Takes in what the tables that an interrupted run had finished go without.
    pub(crate) fn add_earlier_losses(&mut self, loads: &[Load<'_>], saved: &Saved) -> Result<()> {
        let finished = loads.iter().filter(|load| load.is_finished());
        for load in finished.clone() {
            self.add_forgone(saved.get(&load.key, Forgone::ENTRY)?.unwrap_or_default());
        }
        self.rejected_earlier = finished.map(|load| saved.rejected(&load.key)).sum::<Result<_>>()?;
        if let count @ 1.. = self.rejected_earlier {
            self.notes.push(format!(
                "rows that the interrupted run rejected, and listed in its rejects file: {count}"
            ));
        }
        Ok(())
    }

    /// A later attempt's comparison of a table takes the place of an earlier one's.
    pub(crate) fn add_comparisons(&mut self, compared: Vec<Comparison>) {
        let again: HashSet<&String> = compared.iter().map(|table| &table.sink).collect();
        self.compared.retain(|table| !again.contains(&table.sink));
        self.compared.extend(compared);
    }

    /// A retry keeps the first attempt's list, which is of all tables.
    pub(crate) fn add_omissions(&mut self, loads: &[Load<'_>], plan: &RunPlan, of_database: Vec<Omission>) {
        if self.not_carried.is_empty() {
            let of_tables = loads.iter().zip(&plan.loads).flat_map(|(load, plan)| {
                plan.omissions.iter().map(|omission| (Some(load.source_label()), omission.clone()))
            });
            let all = of_tables.chain(of_database.into_iter().map(|omission| (None, omission)));
            self.not_carried =
                all.map(|(table, Omission { what, reason })| NotCarried { table, what, reason }).collect();
        }
    }

    pub(crate) fn add_forgone(&mut self, all: Vec<Forgone>) {
        for forgone in all {
            let item = NotCarried {
                table: Some(forgone.table.clone()),
                what: forgone.what.clone(),
                reason: Omission::REFUSED,
            };
            if !self.not_carried.contains(&item) {
                self.not_carried.push(item);
                self.refused_constraints.extend(forgone.constraint.is_some().then_some(forgone));
            }
        }
    }

    /// Takes in what is known before any row is read.
    pub(crate) fn describe(&mut self, pipeline: &Pipeline, name: &str, loads: &[Load<'_>], plan: &RunPlan) {
        self.pipeline = name.to_owned();
        self.before = [pipeline.before_sql.clone(), statements(&plan.before)].concat();
        self.after = [statements(&plan.after), pipeline.after_sql.clone()].concat();
        let finished = loads.iter().zip(&plan.loads).filter(|(load, _)| load.is_finished());
        let labels = finished.map(|(_, plan)| plan.label.clone());
        self.finished_earlier =
            labels.filter(|label| self.tables.iter().all(|table| table.sink != *label)).collect();
        if !self.resumed
            && pipeline.following.is_none()
            && loads.iter().zip(&plan.loads).any(|(load, plan)| load.is_finished() || plan.continues)
        {
            self.resumed = true;
            self.notes.push(TWO_POINTS_IN_TIME.to_owned());
        }
    }
}

impl Refused {
    pub(crate) fn all(
        tallied: BTreeMap<(usize, &'static str), (u64, Error)>,
        columns: &[Column],
    ) -> Vec<Self> {
        let refused = |((position, reason), (count, first)): ((usize, _), (_, Error))| Self {
            column: columns[position].name.clone(),
            reason,
            count,
            example: first.message().to_owned(),
            hint: first.hint().map(str::to_owned),
        };
        tallied.into_iter().map(refused).collect()
    }
}

impl Failed {
    /// Whether the error is the table's own, so that others can still be copied.
    pub(crate) fn can_record(error: &Error) -> bool {
        !error.is_transient() && error.kind() != ErrorKind::Cancelled
    }

    pub(crate) fn new(table: String, error: &Error) -> Self {
        Self { table, error: error.message().to_owned(), hint: error.hint().map(str::to_owned) }
    }
}

impl TableReport {
    pub(crate) fn new(load: &Load<'_>, plan: &LoadPlan, work: &Work, transferred: Transferred) -> Self {
        let held_back = watermark::held_back(load, plan, &transferred);
        let (
            rows,
            Transferred { rows_by_reader, bytes, writers, seconds, tally, unconverted_rows, refused_rows },
        ) = (transferred.rows(), transferred);
        let name = |position: usize| plan.columns[position].name.clone();
        let part = &load.parts[0];
        let (copied, dropped): (Vec<_>, Vec<_>) =
            part.relation.columns.iter().zip(&part.names).partition(|(_, name)| name.is_some());
        let dropped = dropped.into_iter().map(|(column, _)| {
            match plan.creates && column.generated && !plan.computed.is_empty() {
                true => format!("column {} is computed by the sink", column.name),
                false => format!("column {} is not copied", column.name),
            }
        });
        let masked = part
            .relation
            .masks
            .keys()
            .map(|&masked| format!("column {} is masked", part.relation.columns[masked].name));
        Self {
            source: load.source_label(),
            sink: plan.label.clone(),
            rows,
            earlier_rows: if plan.continues { load.earlier_rows } else { 0 },
            rejected_rows: unconverted_rows + refused_rows,
            bytes,
            seconds,
            estimated_rows: load.estimated_rows(),
            watermark: load.watermark.shown.clone().filter(|_| held_back.is_none()),
            created: plan.creates,
            strategy: plan.strategy.name(),
            readers: rows_by_reader.len(),
            writers: if writers == 0 { plan.writers } else { writers },
            rows_by_reader,
            passthrough: work.intakes.iter().all(|intake| intake.wire),
            columns: (copied.into_iter().zip(&plan.columns))
                .map(|((source, _), sink)| ColumnMapping {
                    source: source.name.clone(),
                    source_type: source.column_type.to_string(),
                    sink: sink.name.clone(),
                    sink_type: sink.column_type.to_string(),
                })
                .collect(),
            before: Vec::new(),
            after: Vec::new(),
            adjusted: (tally.adjusted.into_iter())
                .map(|((position, loss), count)| Adjusted {
                    column: name(position),
                    kind: loss.name(),
                    count,
                })
                .collect(),
            refused: Refused::all(tally.refused, &plan.columns),
            notes: (plan.notes.iter().chain(&load.watermark.notes).cloned())
                .chain(held_back.map(str::to_owned))
                .chain(dropped)
                .chain(masked)
                .collect(),
        }
    }

    pub(crate) fn with_steps(mut self, unit: &Unit, position: usize) -> Self {
        if unit.loads.first() == Some(&position) {
            self.before = statements(&unit.before);
        }
        if unit.loads.last() == Some(&position) {
            self.after = statements(&unit.after);
        }
        self
    }
}

fn statements(steps: &[Step]) -> Vec<String> {
    steps.iter().map(|step| step.statement.clone()).collect()
}
