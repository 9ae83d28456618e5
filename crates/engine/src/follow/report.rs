//! What a stream has done so far. Its serialised form is the output of `--json`.

use std::collections::BTreeMap;

use rowferry_core::change::{Backlog, Op};
use rowferry_core::value::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Report;

/// Counts only what this process has committed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StreamReport {
    pub pipeline: String,
    pub description: Option<String>,
    #[serde(deserialize_with = "rowferry_core::stored::word")]
    pub kind: rowferry_core::stored::Word,
    pub seconds: f64,
    /// The copies that it made or, in a rehearsal, would make.
    #[serde(skip_deserializing)]
    pub snapshots: Vec<Report>,
    /// In a rehearsal, what it would run at the source.
    pub source_statements: Vec<String>,
    pub position: Option<String>,
    /// The source's, and the sink's that held them.
    pub transactions: u64,
    pub sink_transactions: u64,
    /// Those that only moved the position too.
    #[serde(skip)]
    pub commits: u64,
    pub changes: Counts,
    /// By sink table.
    pub tables: BTreeMap<String, Counts>,
    pub rejected_rows: u64,
    pub rejects_file: Option<String>,
    pub reconnects: u64,
    /// See [`Checkpoint::current_at`](super::state::Checkpoint::current_at).
    #[serde(skip)]
    pub(crate) current_at: Option<i64>,
    /// Whether the source is idle, and the sink has all of it.
    pub is_caught_up: bool,
    pub bytes_behind: Option<u64>,
    pub retained: Option<Retained>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub inserts: u64,
    pub updates: u64,
    pub deletes: u64,
    pub truncates: u64,
    /// Rows of snapshots that were sent as changes.
    pub copied: u64,
    /// Conflicts: inserts whose row was there already, and updates and deletes whose row was missing.
    pub present: u64,
    pub missing: u64,
    /// Values changed by a loss that the user allowed.
    pub adjusted: u64,
}

/// What the source keeps for the pipeline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retained {
    pub by: String,
    pub bytes: u64,
}

impl StreamReport {
    pub fn is_incomplete(&self) -> bool {
        self.rejected_rows > 0 || self.snapshots.iter().any(|copy| !copy.refused_constraints.is_empty())
    }

    /// It goes on growing while the sink is stuck.
    pub fn lag_seconds(&self) -> Option<f64> {
        if self.is_caught_up { Some(0.0) } else { self.current_at.map(seconds_since) }
    }

    pub(super) fn take_in(&mut self, backlog: Backlog) {
        self.bytes_behind = backlog.bytes_behind;
        self.retained = backlog.retained.map(|(by, bytes)| Retained { by, bytes });
    }

    /// Logs it too, the first time.
    pub(super) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            tracing::info!("{note}");
            self.notes.push(note);
        }
    }
}

impl Counts {
    pub fn total(&self) -> u64 {
        self.inserts + self.updates + self.deletes + self.truncates
    }

    pub(super) fn count(&mut self, op: Op) {
        match op {
            Op::Insert => self.inserts += 1,
            Op::Update => self.updates += 1,
            Op::Delete => self.deletes += 1,
            Op::Truncate => self.truncates += 1,
            Op::Read => self.copied += 1,
            Op::DeleteMatching | Op::UpdateMatching => {}
        }
    }

    pub(super) fn add(&mut self, other: &Counts) {
        self.inserts += other.inserts;
        self.updates += other.updates;
        self.deletes += other.deletes;
        self.truncates += other.truncates;
        self.copied += other.copied;
        self.present += other.present;
        self.missing += other.missing;
        self.adjusted += other.adjusted;
    }
}

impl Retained {
    pub(super) fn warning(&self, pipeline: &str) -> String {
        format!(
            "{} stays at the source, and keeps all its log from here on ({:.1} MiB now): run the pipeline again \
             soon, or release it with rowferry reset SOURCE SINK --name {pipeline}",
            self.by,
            self.bytes as f64 / f64::from(1 << 20)
        )
    }
}

/// In microseconds from 2000.
pub(super) fn now() -> i64 {
    Timestamp::now().0
}

pub(super) fn seconds_since(moment: i64) -> f64 {
    now().saturating_sub(moment).max(0) as f64 / 1e6
}
