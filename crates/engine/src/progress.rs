use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Connecting, describing and, for a source without types, surveying.
    #[default]
    Planning,
    /// Creating or clearing the sink table, and dropping its indexes. From here on there is something to undo.
    Preparing,
    Copying,
    /// Building indexes, merging, committing.
    Finishing,
    /// Putting the sink back after a failure.
    Undoing,
}

/// How far a run has come. The run writes it, and any thread may read it.
#[derive(Debug, Default)]
pub struct Progress {
    rows: AtomicU64,
    bytes: AtomicU64,
    stage: Mutex<(Phase, Option<u64>)>,
}

impl Progress {
    /// Rows handed to the sink so far.
    pub fn rows(&self) -> u64 {
        self.rows.load(Ordering::Relaxed)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn phase(&self) -> Phase {
        self.stage.lock().0
    }

    /// From the source's statistics, so it may be wrong either way.
    pub fn estimated_rows(&self) -> Option<u64> {
        self.stage.lock().1
    }

    pub(crate) fn enter(&self, phase: Phase) {
        self.stage.lock().0 = phase;
    }

    pub(crate) fn expect(&self, rows: Option<u64>) {
        self.stage.lock().1 = rows;
    }

    pub(crate) fn add(&self, rows: usize, bytes: usize) {
        self.rows.fetch_add(rows as u64, Ordering::Relaxed);
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}
