//! Compares the source's tables with the sink's by content: all of `verify`, and the first half of a mirror.
//!
//! The sink is opened as a second source (`stored`), and both sides of a table are read at once (`pair`, `scan`),
//! each under one snapshot. The source's values pass through the conversions and masks of a copy, so what is
//! compared with the sink is what a copy would write. Each row becomes a hash of its key and a hash of its
//! values in one spelling (`canonical`); these are spilled and merged by key (`printer`, `prints`,
//! `matching`). The rows are spilled too, so that those which differ can be shown (`findings`) and sent
//! (`changes`) without another read. Of a table too large for that, only the hashes are, and a second read fetches
//! the rows that differ. Where both sides can be cut at the same keys, equal rows are spared all this (`aligned`).
//!
//! A large merge is spared its equal rows in the same way, which is called sifting. Where only missing rows are
//! added, it goes by the keys alone.

mod aligned;
mod canonical;
mod cells;
mod changes;
mod findings;
mod json;
mod matching;
mod pair;
mod printer;
mod prints;
mod recheck;
mod scan;
mod spill;
mod stored;
mod table;

use std::panic::resume_unwind;
use std::sync::Arc;

pub(crate) use changes::Changes;
pub use findings::{ColumnDifference, Comparison, Difference, Example};
use pair::Pair;
pub(crate) use recheck::{KeysByTable, Recheck};
use rowferry_core::{
    Cancel, Error, ErrorKind, Kind, LoadPlan, Mode, OnError, OnRefusal, Pipeline, ReadOptions, Reader,
    Rehearsal, Relation, Result, SinkTraits, Source,
};
use spill::Spill;
use stored::{Held, Stored};
use table::TableComparison;

use crate::ends::{in_sink, in_source};
use crate::planning::{Load, Part};
use crate::throttle::Throttled;
use crate::{Connectors, Failed, Phase, Progress};

/// From here on, spilling every row would ask for too much room.
const READ_TWICE_BYTES: u64 = 1 << 30;
/// About the size of a stored row that is nothing but a key.
const KEY_ROW_BYTES: u64 = 40;
const SLICES_PER_READER: usize = 2;
/// Sifting is given up once more than one byte in so many differs.
const SIFTED_SHARE: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Source,
    Sink,
}

impl Side {
    const BOTH: [Side; 2] = [Side::Source, Side::Sink];

    fn name(self) -> &'static str {
        if self == Side::Source { "source" } else { "sink" }
    }
}

/// What is known of a sink table's rows.
#[derive(Default)]
pub(crate) enum Verdict {
    /// It is not compared: all of the source's rows are sent.
    #[default]
    SendAll,
    Pending,
    /// It is to be merged, and most of its rows may be there already.
    Sifting {
        /// Whether a row is spared for its key alone.
        by_key: bool,
    },
    Equal,
    Mend(Box<Changes>),
    /// It could not be compared, and the run goes on without it.
    Failed(Error),
}

impl Verdict {
    /// Decides whether a table is compared, and refuses options under which a mirror would delete too much.
    pub fn initial(pipeline: &Pipeline, load: &Load<'_>) -> Result<Self> {
        if pipeline.rehearsal == Some(Rehearsal::Compare) {
            return Ok(Verdict::Pending);
        }
        if load.mode(pipeline) != Mode::Mirror || load.is_finished() {
            let by_key = load.mode(pipeline) == Mode::Missing;
            return Ok(if may_sift(pipeline, load) { Verdict::Sifting { by_key } } else { Verdict::SendAll });
        }
        if pipeline.on_error == OnError::SkipRow {
            return Err(Error::usage("a mirror would delete the rows that --on-error skip-row passes over")
                .with_hint("leave that out, or use --mode incremental"));
        }
        let has_rows = load.found.table.as_ref().is_some_and(|table| table.has_rows);
        let is_only_checked = pipeline.rehearsal == Some(Rehearsal::CheckValues)
            || pipeline.rehearsal.is_some() && pipeline.following.is_some();
        let compares = has_rows && !is_only_checked;
        Ok(if compares { Verdict::Pending } else { Verdict::SendAll })
    }

    pub fn allow_for(&mut self, plan: &LoadPlan) {
        if !plan.wants_sifting && matches!(self, Verdict::Sifting { .. }) {
            *self = Verdict::SendAll;
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Verdict::Pending | Verdict::Sifting { .. })
    }
}

/// Whether the load is a plain merge of a whole, large table.
fn may_sift(pipeline: &Pipeline, load: &Load<'_>) -> bool {
    let ([Part { chosen, relation, .. }], Some(table)) = (&load.parts[..], &load.found.table) else {
        return false;
    };
    matches!(load.mode(pipeline), Mode::Incremental | Mode::Overwrite | Mode::Missing)
        && pipeline.rehearsal.is_none()
        && pipeline.following.is_none()
        && pipeline.on_error == OnError::Stop
        && pipeline.load.staging.table.is_none()
        // It may change what the writer's session sees, and the sink is read by another.
        && pipeline.before_sql.is_empty()
        && chosen.selection.filter.is_none()
        && chosen.selection.watermark.is_none()
        && !load.is_finished()
        && load.is_large(pipeline)
        && table.has_rows
        && relation.enforces_key
        && relation.key.first().is_some_and(|&first| matches!(relation.columns[first].kind(), Kind::Int { .. }))
}

/// Trouble with a spill leaves a reader half way.
fn leaves_reader_whole(error: &Error) -> bool {
    Failed::can_record(error) && error.kind() != ErrorKind::Io
}

/// Whether the other tables are compared after this error.
fn survives(pipeline: &Pipeline, error: &Error) -> bool {
    pipeline.on_error == OnError::NextTable && leaves_reader_whole(error)
}

/// One side's connections, which all see the same rows.
pub(crate) struct Connections {
    pub source: Box<dyn Source>,
    /// `None` until they have been asked for, which can be done only once.
    pub more_readers: Option<Vec<Box<dyn Reader>>>,
}

impl Connections {
    pub fn new(source: Box<dyn Source>) -> Self {
        Self { source, more_readers: None }
    }

    /// Brings the readers to `wanted`, if it can, and returns how many there are.
    pub fn open_readers(&mut self, relations: &[&Relation], wanted: usize) -> Result<usize> {
        if self.more_readers.is_none() {
            let more = if wanted > 1 { self.source.more_readers(relations, wanted - 1)? } else { Vec::new() };
            self.source.connect_ahead(0);
            self.more_readers = Some(more);
        }
        Ok(1 + self.more_readers.iter().flatten().count())
    }

    pub fn into_readers(self) -> Vec<Box<dyn Reader>> {
        [self.source as Box<dyn Reader>].into_iter().chain(self.more_readers.into_iter().flatten()).collect()
    }

    fn readers(&mut self) -> impl Iterator<Item = &mut dyn Reader> {
        let more = self.more_readers.iter_mut().flatten().map(|reader| &mut **reader as &mut dyn Reader);
        [&mut *self.source as &mut dyn Reader].into_iter().chain(more)
    }
}

pub(crate) struct Comparing<'a> {
    pub pipeline: &'a Pipeline,
    pub connectors: &'a dyn Connectors,
    pub sink: SinkTraits,
    pub most_readers: usize,
    pub recheck: Option<&'a Recheck>,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

impl Comparing<'_> {
    /// Gives each open load its verdict. The sink's snapshot has ended on return, so it holds up no write.
    pub fn run(
        &self,
        source: &mut Connections,
        loads: &mut [Load<'_>],
        plans: &[LoadPlan],
    ) -> Result<Vec<Comparison>> {
        let tables: Vec<_> = loads.iter().zip(plans).filter(|(load, _)| load.verdict.is_open()).collect();
        for (load, plan) in &tables {
            // What a stream's filter left out is not at the sink, so all of that can be read instead.
            if self.mends() || load.parts[0].relation.filter.is_none() {
                stored::check_filter(load, plan, self.sink, self.mends())?;
            }
        }
        let has_slices = loads.iter().any(|load| load.is_large(self.pipeline));
        let spares = if has_slices { self.most_readers - 1 } else { 0 };
        let (mut sink, held) = match self.open_sink(&tables, &mut *source.source, spares) {
            // A merge needs no second connection, nor the right to see every row.
            Err(error)
                if error.kind() != ErrorKind::Cancelled && tables.iter().all(|(load, _)| is_sifted(load)) =>
            {
                (None, tables.iter().map(|_| Err(error.message().to_owned())).collect())
            }
            opened => opened.map_err(in_sink)?,
        };
        let has_other_loads = loads.len() - tables.len() > 1;
        let relations: Vec<_> =
            loads.iter().flat_map(|load| &load.parts).map(|part| &part.relation).collect();
        let wanted = if has_slices || has_other_loads { self.most_readers } else { 1 };
        let stored: Vec<_> = held.iter().flatten().map(|stored| &stored.relation).collect();
        std::thread::scope(|scope| {
            let at_sink = (sink.as_mut().filter(|_| has_slices))
                .map(|sink| scope.spawn(|| sink.open_readers(&stored, self.most_readers)));
            source.open_readers(&relations, wanted).map_err(in_source)?;
            let at_sink = at_sink.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            at_sink.transpose().map_err(in_sink)
        })?;

        let rows = tables.iter().filter_map(|(load, _)| load.estimated_rows()).reduce(u64::saturating_add);
        self.progress.expect(rows, tables.len());
        self.progress.enter(Phase::Comparing);
        let shelves = Arc::new(Spill::default());
        let compare = |(&table, held): (&(&Load<'_>, &LoadPlan), &Held)| {
            let outcome = self.compare(table, held, (source, sink.as_mut()), &shelves);
            self.progress.finish_tables(1);
            match outcome.map_err(|error| error.context(format!("comparing {}", table.1.label))) {
                Err(error) if survives(self.pipeline, &error) => Ok((None, Verdict::Failed(error))),
                outcome => outcome,
            }
        };
        let (found, verdicts): (Vec<Option<_>>, Vec<_>) =
            tables.iter().zip(&held).map(compare).collect::<Result<_>>()?;
        loads
            .iter_mut()
            .filter(|load| load.verdict.is_open())
            .zip(verdicts)
            .for_each(|(load, verdict)| load.verdict = verdict);
        Ok(found.into_iter().flatten().collect())
    }

    fn mends(&self) -> bool {
        self.pipeline.rehearsal != Some(Rehearsal::Compare)
    }

    /// Once it has its first connection, both ends get `spares` more.
    fn open_sink(
        &self,
        tables: &[(&Load<'_>, &LoadPlan)],
        source: &mut dyn Source,
        spares: usize,
    ) -> Result<(Option<Connections>, Vec<Held>)> {
        if !self.sink.is_repeatable {
            return Err(Error::usage("a pipe or a topic cannot be compared with")
                .with_hint("name a file or a database"));
        }
        let existing: Vec<_> =
            tables.iter().copied().filter(|(load, _)| load.found.table.is_some()).collect();
        let (mut sink, mut described) = (None, Vec::new());
        if !existing.is_empty() {
            let opened =
                sink.insert(Connections::new(self.connectors.source(&self.pipeline.sink, self.cancel)?));
            source.connect_ahead(spares);
            opened.source.connect_ahead(spares);
            let may_differ = existing.iter().all(|(load, _)| is_sifted(load));
            let options = ReadOptions { may_differ, may_lose_snapshot: true, ..ReadOptions::default() };
            described = stored::describe(&mut *opened.source, self.sink, &existing, &options)?;
        }
        let mut described = described.into_iter();
        let held = tables.iter().map(|(load, _)| {
            load.found
                .table
                .as_ref()
                .and_then(|_| described.next())
                .unwrap_or(Err("does not exist".to_owned()))
        });
        Ok((sink, held.collect()))
    }

    fn compare(
        &self,
        (load, plan): (&Load<'_>, &LoadPlan),
        held: &Held,
        (source, mut sink): (&mut Connections, Option<&mut Connections>),
        shelves: &Arc<Spill>,
    ) -> Result<(Option<Comparison>, Verdict)> {
        let (pipeline, stored): (_, Option<&Stored>) = (self.pipeline, held.as_ref().ok());
        let on_refusal = match (self.mends(), pipeline.on_error) {
            (true, OnError::NextTable) => OnRefusal::Drain,
            (true, _) => OnRefusal::Stop,
            (false, _) => OnRefusal::Count,
        };
        let traits = source.source.traits();
        let mut pair = Pair::new(pipeline, (load, plan), stored, on_refusal, source.source.wire_format());
        let sizes =
            [load.estimated_bytes(), stored.and_then(|own| own.relation.estimated_bytes).unwrap_or(0)];
        let (least_bytes, most_bytes) = (sizes[0].min(sizes[1]), sizes[0].max(sizes[1]));
        let is_huge = traits.is_repeatable && most_bytes >= READ_TWICE_BYTES;
        // Sifting reads all of the sink to spare it some of the source, so neither may be much the larger.
        let may_pay = !pair.only_sifts || least_bytes >= most_bytes / 3;
        let held_bytes = match (&load.verdict, stored.and_then(|own| own.relation.estimated_rows)) {
            (Verdict::Sifting { by_key: true }, Some(rows)) => {
                most_bytes.min(rows.saturating_mul(KEY_ROW_BYTES))
            }
            _ => most_bytes,
        };
        if let Some(sink) = sink.as_mut().filter(|_| may_pay && load.is_large(pipeline))
            && let pairs = source.readers().count().min(sink.readers().count())
            && let Some(count) = aligned::slice_count(held_bytes, pairs)
        {
            match pair.align([&mut *source.source, &mut *sink.source], count, is_huge) {
                Err(error) if pair.only_sifts && leaves_reader_whole(&error) => {}
                outcome => outcome?,
            }
        }
        if pair.only_sifts && !pair.is_aligned {
            return Ok((None, Verdict::SendAll));
        }
        let mut readers = [Vec::new(), Vec::new()];
        for (side, connections) in Side::BOTH.into_iter().zip([Some(source), sink]) {
            let Some(connections) = connections else { continue };
            let count = connections.readers().count();
            let slices = if count > 1 && load.is_large(pipeline) { count * SLICES_PER_READER } else { 1 };
            if !pair.is_aligned {
                pair.cut(side, &mut *connections.source, slices)?;
            }
            readers[side as usize] = Throttled::all(connections.readers().collect(), pipeline.rate_limit);
        }
        let mut found = Comparison {
            source: load.source_label(),
            sink: plan.label.clone(),
            key: plan.key.iter().map(|&part| plan.columns[part].name.clone()).collect(),
            absent: held.as_ref().err().cloned(),
            ..Comparison::default()
        };
        let changes = TableComparison {
            pipeline,
            pair: &pair,
            most_spilled: match (pair.only_sifts, is_huge) {
                (true, _) => (sizes[0] / SIFTED_SHARE).min(READ_TWICE_BYTES),
                (_, true) if pair.is_aligned => READ_TWICE_BYTES,
                (_, true) => 0,
                (_, false) => u64::MAX,
            },
            recheck: self.recheck.map(|recheck| (recheck, load.key.as_str())),
            shelves: (self.mends() && plan.can_mend && stored.is_some()).then_some(shelves),
            progress: self.progress,
            cancel: self.cancel,
        }
        .run(&mut readers, &mut found)?;
        if pair.only_sifts {
            let sifted =
                |changes| Box::new(Changes { equal_rows: found.source_rows - found.missing, ..changes });
            return Ok((None, changes.map(sifted).map_or(Verdict::SendAll, Verdict::Mend)));
        }
        let verdict = match changes {
            _ if found.is_equal() => Verdict::Equal,
            Some(changes) => Verdict::Mend(changes.into()),
            None if self.mends() && !traits.is_repeatable => {
                return Err(Error::usage(
                    "it differs and has no key to mend it by, and a pipe cannot be read again",
                )
                .with_hint("use --mode complete"));
            }
            None => Verdict::SendAll,
        };
        Ok((Some(found), verdict))
    }
}

fn is_sifted(load: &Load<'_>) -> bool {
    matches!(load.verdict, Verdict::Sifting { .. })
}

/// Whether the plan's column at this position is read from the sink.
fn is_compared(load: &Load<'_>, plan: &LoadPlan, position: usize) -> bool {
    !matches!(load.verdict, Verdict::Sifting { by_key: true }) || plan.key.contains(&position)
}
