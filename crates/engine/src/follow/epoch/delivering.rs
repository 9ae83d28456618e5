//! What goes through the sink's writer of changes: drops, snapshots sent as changes, or the stream.

use rowferry_core::change::ApplyOptions;
use rowferry_core::{FollowKind, OnError, Result, Sink, TableCopy};

use super::Epoch;
use crate::Phase;
use crate::ends::{in_sink, in_source};
use crate::follow::changed::{Changed, Request};
use crate::follow::delivery::Delivery;
use crate::follow::router::Router;
use crate::follow::state::{Checkpoint, Standing, TableState};
use crate::follow::streaming::{Pace, Streaming};
use crate::follow::tables::{self, Table};
use crate::follow::{Follower, Next, reading, sending};
use crate::state::Saved;

impl Epoch<'_, '_> {
    pub(super) fn deliver(mut self, checkpoint: Checkpoint, sink: &mut dyn Sink) -> Result<Next> {
        let Follower { pipeline, following, connectors, progress, rejects, .. } = *self.follower;
        let options = ApplyOptions {
            on_conflict: following.on_conflict,
            skips_changes: pipeline.on_error == OnError::SkipRow,
            follows_drops: following.follows_drops,
            is_audit: following.kind == FollowKind::Audit,
            source_engine: self.source.engine,
            pipeline: self.header.name.clone(),
        };
        let id = self.header.state_id(pipeline);
        let changed = self.stream.verification.map(|_| Changed::read(&Saved::new(sink.read_state(&id)?)));
        let changed = changed.transpose().map_err(in_sink)?;
        let drain = self.request.drain.filter(|&drain| checkpoint.drained != Some(drain));
        let mut writer = sink.change_writer(&options).map_err(in_sink)?;
        if let Some(table) = self.tables.iter_mut().find(|table| table.state.standing == Standing::ToDrop) {
            table.state.standing = Standing::Dropped;
            let dropped = writer
                .drop_table(table.sink_name.as_ref())
                .and_then(|()| writer.commit(&[table.state.put()]));
            return dropped.map(|()| Next::Epoch).map_err(in_sink);
        }
        for table in self.tables.iter().filter(|table| table.is_followed()) {
            writer.expect_table(table.sink_name.as_ref()).map_err(in_sink)?;
        }
        let positions = |is_wanted: fn(&Table<'_>) -> bool| -> Vec<usize> {
            (0..self.tables.len()).filter(|&position| is_wanted(&self.tables[position])).collect()
        };
        let to_send =
            positions(|table| matches!(table.state.standing, Standing::ToSend | Standing::ToReplace));
        let (followed, tables) = (positions(|table| table.is_followed()), self.followed(|_| true));
        let known: Vec<TableState> = self.tables.iter().map(|table| table.state.clone()).collect();
        let position = checkpoint.position.clone();
        let mut delivery = Delivery::new(writer, checkpoint, self.setting, (rejects, progress));
        delivery.changed = changed;
        let mut router = Router::new(self.setting, std::mem::take(&mut self.tables), delivery, progress);
        router.source_facts.traits = Some(self.source);
        if !to_send.is_empty() {
            self.follower.is_past_snapshots.set(false);
            let (shown, sent) = (self.capture.show(&position), (&to_send[..], self.traits.is_transactional));
            self.watching(&position, |cancel| {
                let source = self.source(cancel).map_err(in_source)?;
                sending::send(&mut router, (source, self.stream.triggers()), sent, &shown, (progress, cancel))
            })?;
            return Ok(Next::Epoch);
        }

        if self.setting.keeps_log() {
            let source = self.source(self.cancel).map_err(in_source)?;
            router
                .source_facts
                .read(pipeline, router.tables.iter().enumerate(), source)
                .map_err(in_source)?;
        }

        let has_new_tables = |stored: &str| {
            let (mut source, everything) =
                (connectors.source(&pipeline.source, self.cancel)?, TableCopy::default());
            if following.is_delivery {
                source.look_from(stored)?;
            }
            let (tables, _) = tables::choose(pipeline, &everything, &mut *source, &known)?;
            Ok(tables.iter().any(|table| table.exists && !(table.is_known && table.is_followed())))
        };
        let mut watcher = None;
        let mut has_new_request = || {
            if !self.setting.changes_rows() {
                return Ok(false);
            }
            if watcher.is_none() {
                watcher = Some(connectors.sink(&pipeline.sink, self.cancel).map_err(in_sink)?);
            }
            let request = watcher
                .as_deref_mut()
                .map_or(Ok(self.request), |sink| Request::read(sink, &id))
                .map_err(in_sink)?;
            Ok((request.verification, request.drain) != (self.request.verification, self.request.drain))
        };
        let stream = self
            .capture
            .stream(&position, &tables, following.until_idle || drain.is_some())
            .map_err(in_source)?;
        progress.enter(Phase::Following);
        let mut streaming = Streaming {
            follower: self.follower,
            router: &mut router,
            capture: &mut *self.capture,
            followed,
            flush_interval: following.flush_interval.unwrap_or(self.traits.flush_interval),
            waits_to_settle: self.saved.has_progress(),
            has_new_tables: &|stored| has_new_tables(stored).map_err(in_source),
            has_new_request: &mut has_new_request,
            drain,
            cancel: self.cancel,
            pace: Pace::new(&position),
        };
        let next = reading::with_feed(stream, position, |feed| streaming.run(feed))?;
        self.follower.is_past_snapshots.set(streaming.pace.is_past_snapshots);
        streaming.measure().map(|()| next)
    }
}
