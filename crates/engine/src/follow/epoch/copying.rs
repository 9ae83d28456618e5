//! A stream's snapshots, which are ordinary copies, and the watch on the log meanwhile.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rowferry_core::{Cancel, FollowKind, Mode, Pipeline, Rehearsal, Result};

use super::Epoch;
use crate::copy::{Purpose, copy_with};
use crate::ends::in_source;
use crate::follow::Follower;
use crate::follow::handover::Handover;
use crate::follow::setting::Setting;
use crate::follow::state::Standing;
use crate::{Phase, Report};

const WATCH_INTERVAL: Duration = Duration::from_secs(3);

impl Epoch<'_, '_> {
    /// Makes the checks of a copy, so that a start which cannot work leaves nothing at the source.
    pub(super) fn rehearse(&mut self) -> Result<()> {
        let Follower { pipeline, progress, .. } = *self.follower;
        if !self.setting.changes_rows() {
            let chosen =
                self.tables.iter().filter(|table| table.exists).map(|table| table.chosen.clone()).collect();
            let mut source = self.source(self.cancel).map_err(in_source)?;
            return crate::planning::check_mappings(pipeline, chosen, &mut *source, self.setting.sink);
        }
        // The SQL to run before may make what the checks would miss.
        if pipeline.rehearsal.is_some() || pipeline.before_sql.is_empty() {
            let report = self.run_copy(pipeline.rehearsal.or(Some(Rehearsal::Plan)), self.cancel)?;
            progress.change_stream(|stream| stream.snapshots.extend(pipeline.rehearsal.map(|_| report)));
        }
        Ok(())
    }

    fn run_copy(&self, rehearsal: Option<Rehearsal>, cancel: &Cancel) -> Result<Report> {
        let Follower { pipeline, following, connectors, progress, rejects, .. } = *self.follower;
        let mut pipeline = Pipeline { rehearsal, resume: false, ..pipeline.clone() };
        pipeline.following.iter_mut().for_each(|own| own.holds_acting_keys = self.traits.checks_foreign_keys);
        pipeline.read.is_bookmarked = following.kind == FollowKind::Sync;
        // Nothing draws on them until the cutover, which moves them.
        pipeline.load.checks_counters = false;
        pipeline.read.triggers = self.stream.triggers();
        if self.stream.is_settled || self.known.iter().any(|table| table.standing == Standing::Following) {
            pipeline.before_sql.clear();
        }
        if self.stream.is_settled {
            pipeline.after_sql.clear();
        }
        if following.kind != FollowKind::Sync {
            pipeline.load.mode = Mode::Append;
        }
        let tables = self.tables.iter().zip(self.readiness.definitions.iter().map(Option::as_ref));
        let is_past_snapshots = self.follower.is_past_snapshots.get()
            && self.tables.iter().all(|table| table.state.standing != Standing::ToCopy);
        let setting = Setting { pipeline: &pipeline, ..self.setting };
        let mut handover =
            Handover::new(setting, tables, self.left_out.clone(), &self.stream, is_past_snapshots);
        handover.view.clone_from(&self.view);
        copy_with(
            &pipeline,
            connectors,
            (progress, cancel),
            rejects,
            Purpose { handover: Some(&handover), ..Purpose::default() },
        )
    }

    /// Copies the tables that wait for it, or builds the foreign keys that have waited for the stream.
    pub(super) fn copy(self, position: &str) -> Result<()> {
        let copied = self.watching(position, |cancel| self.run_copy(None, cancel));
        self.follower.is_past_snapshots.set(false);
        let report = copied?;
        self.follower.progress.enter(Phase::Preparing);
        if self.follower.following.kind == FollowKind::Sync && !report.tables.is_empty()
            || !report.refused_constraints.is_empty()
        {
            tracing::info!("the snapshot is copied: {} rows; following changes", report.rows);
            self.follower.progress.change_stream(|stream| stream.snapshots.push(report));
        }
        Ok(())
    }

    /// Stops a long piece of work as soon as the log after the position is gone, since it would be for nothing.
    pub(super) fn watching<T>(&self, position: &str, work: impl FnOnce(&Cancel) -> Result<T>) -> Result<T> {
        let Follower { pipeline, connectors, progress, .. } = *self.follower;
        let ((cancel, _linked), stream) = (self.cancel.child(), &self.stream);
        let (cancel, (working, ended)) = (&cancel, mpsc::channel::<()>());
        let watch = move || {
            while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // On a connection of its own each time, so that one that is lost does not end the watch.
                let capture = connectors
                    .source(&pipeline.source, cancel)
                    .and_then(|mut source| stream.open_capture(&mut *source));
                match capture.map(|mut capture| capture.backlog(position)) {
                    Ok(Ok(backlog)) => progress.change_stream(|report| report.take_in(backlog)),
                    Ok(Err(gap)) if !gap.is_transient() && !cancel.is_cancelled() => {
                        cancel.cancel();
                        return Some(in_source(gap));
                    }
                    _ => {}
                }
            }
            None
        };
        std::thread::scope(|scope| {
            let watcher = scope.spawn(watch);
            let outcome = work(cancel);
            drop(working);
            watcher.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_or(outcome, Err)
        })
    }
}
