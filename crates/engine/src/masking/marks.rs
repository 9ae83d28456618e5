//! Which of a sink's tables hold masked rows, and masked how. All pipelines share this state, so a run that knows
//! nothing of the masks is stopped too, and forgetting one pipeline's state does not lift it.
//!
//! A mark is written before any row. While a table's rows are being replaced by rows with other masks it could
//! hold either kind, so its mark is unsettled, and nothing may be added to it.

use std::collections::BTreeSet;
use std::path::Path;

use rowferry_core::{Error, Masking, Mode, Pipeline, Result, RunPlan, Sink, Standing, StateChange, StateId};
use serde::{Deserialize, Serialize};

use crate::planning::Load;
use crate::state::{self, Saved};

const SHARED_STATE: &str = "(masked tables)";
const MARK: &str = "masks";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Mark {
    pipeline: String,
    /// The sink's columns, and what masks each.
    masks: BTreeSet<(String, String)>,
    /// The hash key's fingerprint.
    key: Option<String>,
    is_settled: bool,
}

pub(crate) struct Marks {
    own: StateId,
    saved: Saved,
    are_files: bool,
    /// By each table's [place](Self::place), the marks that this run changes.
    changed: Vec<(String, Mark)>,
}

impl Marks {
    /// The pipeline's own state must be read after this.
    pub fn read(sink: &mut dyn Sink, own: &StateId) -> Result<Self> {
        let saved = Saved::new(sink.read_state(&shared(own))?);
        Ok(Self { own: own.clone(), saved, are_files: !sink.traits().typed, changed: Vec::new() })
    }

    /// What a table's mark is kept under. The path to a file's folder can be spelt in many ways.
    fn place<'a>(&self, label: &'a str) -> &'a str {
        Path::new(label)
            .file_name()
            .and_then(|name| name.to_str())
            .filter(|_| self.are_files)
            .unwrap_or(label)
    }

    /// Refuses to add to, mend or go on from the table's rows unless they have the load's masks and key.
    pub fn check(&self, load: &Load<'_>, label: &str) -> Result<()> {
        let wanted = self.mark_of(load);
        let (who, problem) = match self.saved.get::<Mark>(self.place(label), MARK)? {
            None if load.standing == Standing::New || wanted.masks.is_empty() => return Ok(()),
            None => ("an interrupted run".to_owned(), "without masks"),
            Some(mark) => (
                format!("the pipeline {}", mark.pipeline),
                match () {
                    _ if wanted.masks.is_empty() && !mark.masks.is_empty() => {
                        "with masks, and this run has none"
                    }
                    _ if wanted.masks != mark.masks => "with other masks",
                    _ if wanted.key != mark.key => "with another hash key",
                    _ if !mark.is_settled && load.standing == Standing::New => {
                        "in part, while its masks were changing"
                    }
                    _ => return Ok(()),
                },
            ),
        };
        Err(Error::usage(format!("{label} was written by {who} {problem}"))
            .with_hint("use the same masks and key, or replace all its rows with --mode complete"))
    }

    /// Checks the loads that keep rows, and works out the marks that change.
    pub fn plan(&mut self, pipeline: &Pipeline, loads: &[Load<'_>], plan: &RunPlan) -> Result<()> {
        for (load, label) in loads.iter().zip(plan.loads.iter().map(|plan| &plan.label)) {
            let (mode, table) = (load.mode(pipeline), load.found.table.as_ref());
            let has_rows = table.is_some_and(|table| table.has_rows);
            if load.standing != Standing::New
                || table.is_some() && mode.merges()
                || has_rows && mode == Mode::Append
            {
                self.check(load, label)?;
            }
            let (mut wanted, old) = (self.mark_of(load), self.saved.get::<Mark>(self.place(label), MARK)?);
            match old {
                None if wanted.masks.is_empty() => continue,
                None if has_rows && !mode.replaces() => {
                    tracing::warn!("the rows that {label} has already were not masked by Rowferry");
                }
                Some(old) if old.is_settled && (&old.masks, &old.key) == (&wanted.masks, &wanted.key) => {
                    continue;
                }
                Some(old) if wanted.masks.is_empty() => {
                    tracing::warn!(
                        "{label} was masked by the pipeline {}, and now gets clear rows",
                        old.pipeline
                    );
                    wanted.is_settled = false;
                }
                _ => wanted.is_settled = !load.has_old_rows,
            }
            self.changed.push((self.place(label).to_owned(), wanted));
        }
        Ok(())
    }

    /// Comes before the first row.
    pub fn save(&self, sink: &mut dyn Sink) -> Result<()> {
        self.record(sink, self.changed.iter().map(|(label, mark)| state::put(label, MARK, mark)).collect())
    }

    /// Comes once all the tables are loaded.
    pub fn settle(&self, sink: &mut dyn Sink) -> Result<()> {
        let settle = |(label, mark): &(String, Mark)| match mark.masks.is_empty() {
            true => StateChange::Forget { table: Some(label.clone()), prefix: MARK },
            false => state::put(label, MARK, &Mark { is_settled: true, ..mark.clone() }),
        };
        self.record(sink, self.changed.iter().filter(|(_, mark)| !mark.is_settled).map(settle).collect())
    }

    fn record(&self, sink: &mut dyn Sink, changes: Vec<StateChange>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        sink.read_state(&shared(&self.own))?;
        sink.create_state()?;
        sink.record(&changes)?;
        if sink.read_state(&shared(&self.own))?.is_empty() {
            sink.drop_state()?;
        }
        sink.read_state(&self.own).map(drop)
    }

    fn mark_of(&self, load: &Load<'_>) -> Mark {
        let mut mark =
            Mark { pipeline: self.own.pipeline.clone(), masks: BTreeSet::new(), key: None, is_settled: true };
        for part in &load.parts {
            for (&position, masking) in &part.relation.masks {
                let Some(name) = &part.names[position] else { continue };
                let mask = match masking {
                    Masking::Hash(key) => {
                        mark.key = Some(key.fingerprint());
                        "hash".to_owned()
                    }
                    other => super::describe(other),
                };
                mark.masks.insert((name.clone(), mask));
            }
        }
        mark
    }
}

/// A sink column that holds masked values.
#[derive(Clone, Debug, Serialize)]
pub struct RememberedMask {
    pub table: String,
    pub column: String,
    pub mask: String,
}

/// The masks with which this pipeline wrote. Its own state must be read after this.
pub(crate) fn remembered(sink: &mut dyn Sink, own: &StateId) -> Result<Vec<RememberedMask>> {
    let (saved, mut all) = (Marks::read(sink, own)?.saved, Vec::new());
    for table in saved.tables() {
        let mark = saved.get::<Mark>(table, MARK)?.filter(|mark| mark.pipeline == own.pipeline);
        for (column, mask) in mark.into_iter().flat_map(|mark| mark.masks) {
            let kind = mask.split(' ').next().unwrap_or_default();
            all.push(RememberedMask { table: table.to_owned(), column, mask: kind.to_owned() });
        }
    }
    Ok(all)
}

fn shared(own: &StateId) -> StateId {
    StateId { pipeline: SHARED_STATE.to_owned(), is_shared: true, ..own.clone() }
}
