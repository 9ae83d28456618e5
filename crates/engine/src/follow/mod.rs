//! Follows a source's changes: `sync`, `replicate` and `audit`.
//!
//! A run is a row of *epochs*. Each starts from nothing but the state at the sink, so a first start, a reconnect, a
//! new table and a restart after a kill all take the same way. An `epoch` chooses the `tables`, has those that need
//! it copied (`handover`, or `sending` where rows must travel as changes), and then streams: `reading` fetches events
//! on a thread of its own, `streaming` groups them, the `router` filters and converts each change by its table's
//! `route`, and `delivery` applies and commits them.

mod cascades;
mod changed;
mod checks;
mod delivery;
mod epoch;
mod handover;
mod journal;
mod logging;
mod reading;
mod registering;
mod report;
mod route;
mod router;
mod sending;
mod setting;
mod state;
mod status;
mod streaming;
mod tables;
mod takeover;
mod verifying;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

pub(crate) use handover::Handover;
pub use report::{Counts, Retained, StreamReport};
use rowferry_core::change::SourceTable;
use rowferry_core::{
    Cancel, Error, FollowKind, Following, Isolation, Mode, OnError, Pipeline, Remedy, Result, TableCopy,
};
pub use status::StreamStatus;
pub(crate) use status::{is_stream, release, stream_status};
pub use verifying::{cutover, verify};

use crate::rejects::RejectsFile;
use crate::{Connectors, Phase, Progress};

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// What lasts from one epoch to the next.
struct Follower<'a> {
    pipeline: &'a Pipeline,
    following: &'a Following,
    connectors: &'a dyn Connectors,
    progress: &'a Progress,
    rejects: &'a RejectsFile,
    /// Whether the state exists, and says what the user has asked to copy afresh.
    has_started: Cell<bool>,
    /// Whether an earlier run has left a state.
    has_run_before: Cell<bool>,
    /// Whether the stream has passed every table's snapshot, so that foreign keys can be built.
    is_past_snapshots: Cell<bool>,
    /// Tables that the stream has found to need a copy, until the state says so.
    to_replace: RefCell<Vec<SourceTable>>,
}

/// How an epoch ended, if not by an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Epoch,
    End,
}

/// Runs the pipeline until it is cancelled or fails or, if it is to end, until it has caught up.
pub fn follow(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<StreamReport> {
    let started_at = Instant::now();
    let following = pipeline.following.as_ref().ok_or_else(|| Error::usage("this pipeline is a copy"))?;
    check_options(pipeline, following)?;
    let rejects = &RejectsFile::new(pipeline)?;
    let (has_started, has_run_before, is_past_snapshots, to_replace) = Default::default();
    let follower = Follower {
        pipeline,
        following,
        connectors,
        progress,
        rejects,
        has_started,
        has_run_before,
        is_past_snapshots,
        to_replace,
    };
    progress.change_stream(|report| {
        (report.kind, report.description) = (following.kind.name(), pipeline.description.clone())
    });
    let outcome = follower.run(cancel);
    let mut report = progress.stream();
    if let Some(retained) = &report.retained {
        tracing::warn!("{}", retained.warning(&report.pipeline));
    }
    (report.rejected_rows, report.rejects_file) = rejects.summary();
    report.seconds = started_at.elapsed().as_secs_f64();
    match outcome {
        Err(_) if cancel.is_cancelled() && progress.phase() == Phase::Following && !following.until_idle => {
            Ok(report)
        }
        Err(error) => Err(follower.with_name(error, &report.pipeline)),
        Ok(()) => Ok(report),
    }
}

impl Follower<'_> {
    /// A changed selection makes another pipeline, unless the name is given.
    fn with_name(&self, error: Error, name: &str) -> Error {
        let Some(hint) = error.hint().filter(|_| self.pipeline.name.is_none()) else { return error };
        let more = match (error.remedy(), self.has_started.get() || self.has_run_before.get()) {
            (Some(Remedy::Selection), true) => {
                format!("to go on with another selection, add --name {name}")
            }
            (Some(Remedy::Mode), false) => {
                "if a stream with another selection has filled it, go on with that one's --name instead"
                    .to_owned()
            }
            _ => return error,
        };
        let hint = format!("{hint}; {more}");
        error.with_hint(hint)
    }

    fn run(&self, cancel: &Cancel) -> Result<()> {
        let retry = self.pipeline.retry;
        // When the faults began that no commit has followed, and the number of commits then.
        let mut outage: Option<(Instant, u64)> = None;
        loop {
            let (epoch, _linked) = cancel.child();
            let error = match self.epoch(&epoch).inspect_err(|_| epoch.wait_for_hooks()) {
                Ok(Next::End) => return Ok(()),
                Ok(Next::Epoch) => continue,
                Err(_) if cancel.is_cancelled() => return Err(Error::cancelled()),
                Err(error) if error.is_transient() && self.has_started.get() && retry.count > 0 => error,
                Err(error) => return Err(error),
            };
            let commits = self.progress.change_stream(|report| {
                (report.reconnects, report.is_caught_up) = (report.reconnects + 1, false);
                report.commits
            });
            outage.take_if(|(_, earlier)| *earlier != commits);
            let lasted = outage.get_or_insert((Instant::now(), commits)).0.elapsed();
            let pause = lasted.max(FIRST_PAUSE).min(retry.pause);
            if lasted + pause > retry.within {
                return Err(error);
            }
            tracing::warn!("{}; connecting again", error.message());
            cancel.sleep(pause)?;
        }
    }
}

/// Refuses the options of a copy that a stream cannot honour.
fn check_options(pipeline: &Pipeline, following: &Following) -> Result<()> {
    let any = |has: fn(&TableCopy) -> bool| pipeline.tables.include.iter().any(has);
    let has_mode = pipeline.load.mode != Mode::Fresh || any(|entry| entry.mode.is_some());
    let has_sql = !pipeline.before_sql.is_empty() || !pipeline.after_sql.is_empty();
    let kind = following.kind;
    let refused = [
        (any(|entry| entry.selection.query.is_some()), "--query", "a query has no log of changes"),
        (any(|entry| entry.selection.watermark.is_some()), "--watermark", "the log takes its place"),
        (pipeline.on_error == OnError::NextTable, "--on-error next-table", "no table is ever left behind"),
        (
            pipeline.read.isolation != Isolation::Snapshot,
            "--isolation",
            "the stream starts where a snapshot stands",
        ),
        (pipeline.tables.with_temporary, "--with-temporary", "temporary tables have no log"),
        (has_mode && kind != FollowKind::Sync, "--mode", "no rows are copied"),
        (has_sql && kind == FollowKind::Audit, "SQL to run before or after", "no rows are copied"),
        (following.from.is_some() && kind == FollowKind::Sync, "--from", "it starts from its own snapshot"),
        (following.from.is_some() && following.by_triggers, "--from", "triggers keep no earlier changes"),
    ];
    match refused.into_iter().find(|(applies, ..)| *applies) {
        Some((_, option, reason)) => {
            Err(Error::usage(format!("{} does not take {option}: {reason}", kind.name())))
        }
        None => Ok(()),
    }
}
