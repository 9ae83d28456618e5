//! Has the source keep the tables' changes, and the state at the sink say so.

use rowferry_core::change::Shape;
use rowferry_core::{Error, Lookup, Result, Sink, StateChange, failpoint};

use super::Epoch;
use crate::ends::{in_sink, in_source};
use crate::follow::changed;
use crate::follow::report::now;
use crate::follow::state::{Checkpoint, Standing, StreamState, TableState};
use crate::follow::tables::Table;
use crate::state;

impl Epoch<'_, '_> {
    /// The source comes first. Returns where the stream stands.
    pub(super) fn register(&mut self, stored: Option<Checkpoint>, sink: &mut dyn Sink) -> Result<Checkpoint> {
        let (follower, earlier) = (self.follower, StreamState::read(&self.saved)?);
        let keys: std::collections::HashSet<String> =
            self.tables.iter().map(|table| table.state.key()).collect();
        let removed = self.known.iter().filter(|table| !keys.contains(&table.key()));
        // A log's readers still have the table. If it comes back, its rows must replace theirs.
        let let_go = |table: &TableState| match self.setting.keeps_log() {
            true if table.standing == Standing::Kept => None,
            true => Some(TableState { standing: Standing::Kept, bookmark: None, ..table.clone() }.put()),
            false => Some(table.forget()),
        };
        let removed: Vec<StateChange> = removed.filter_map(let_go).collect();
        if !removed.is_empty() {
            sink.record(&removed).map_err(in_sink)?;
        }
        let mut checkpoint = self.take_hold(stored.clone(), earlier.is_some(), sink)?;
        let backlog = self.capture.backlog(&checkpoint.position).map_err(in_source)?;
        follower.progress.change_stream(|report| {
            report.take_in(backlog);
            report.position = Some(self.capture.show(&checkpoint.position));
        });

        let lacks_bookmark =
            |table: &Table<'_>| table.state.standing == Standing::ToCreate && table.state.bookmark.is_none();
        let unmarked = self.followed(lacks_bookmark);
        if !unmarked.is_empty() {
            let bookmarks = self.capture.bookmarks(&unmarked).map_err(in_source)?;
            let tables = self.tables.iter_mut().filter(|table| lacks_bookmark(table));
            tables.zip(bookmarks).for_each(|(table, bookmark)| table.state.bookmark = Some(bookmark));
        }
        if self.has_old_journal_rows(sink)? {
            // No count of changes overtakes the microseconds.
            checkpoint.sequence = checkpoint.sequence.max(now());
        }
        if let Some(part) = &mut checkpoint.part {
            let restarted = self.tables.iter().filter(|table| table.state.standing != Standing::Following);
            for table in restarted {
                part.tables.remove(&table.state.key());
            }
        }
        self.stream.selection = state::hash_selection(follower.pipeline);
        let known: std::collections::HashMap<String, &TableState> =
            self.known.iter().map(|own| (own.key(), own)).collect();
        let changed =
            self.tables.iter().map(|table| &table.state).filter(|own| known.get(&own.key()) != Some(own));
        let mut changes: Vec<StateChange> = changed.map(TableState::put).collect();
        if std::mem::replace(&mut self.stream.verification, self.request.verification)
            != self.request.verification
        {
            changes.push(changed::forget_all());
        }
        let is_new = |table: &&Table<'_>| table.state.standing != Standing::Following || !table.is_known;
        let new = self.tables.iter().filter(is_new).filter(|_| self.stream.verification.is_some());
        let new: std::collections::BTreeSet<&str> = new.map(|table| table.sink_key.as_str()).collect();
        changes.extend(new.into_iter().map(changed::put_whole));
        changes.extend((earlier.as_ref() != Some(&self.stream)).then(|| self.stream.put()));
        changes.extend((stored.as_ref() != Some(&checkpoint)).then(|| checkpoint.put()));
        // Even with no change, since a sink with one writer at a time is held until its first commit.
        sink.record(&changes).map_err(in_sink)?;
        follower.to_replace.borrow_mut().clear();
        if !follower.has_started.replace(true) {
            tracing::info!(
                "the pipeline {} stands at {}",
                self.header.name,
                self.capture.show(&checkpoint.position)
            );
        }
        Ok(checkpoint)
    }

    fn take_hold(
        &mut self,
        stored: Option<Checkpoint>,
        has_state: bool,
        sink: &mut dyn Sink,
    ) -> Result<Checkpoint> {
        let from =
            self.follower.following.from.as_ref().filter(|from| self.stream.from.as_ref() != Some(from));
        let followed = self.followed(|_| true);
        let is_orphan = !has_state && self.capture.exists().map_err(in_source)?;
        if is_orphan && from.is_none() {
            return Err(Error::usage(format!(
                "the source keeps changes for the pipeline {}, but the sink has no position for it",
                self.header.name
            ))
            .with_hint("it cannot be told what the sink has had; start again after rowferry reset"));
        }
        if !has_state {
            sink.create_state()
                .and_then(|()| sink.record(&[self.header.put(), self.stream.put()]))
                .map_err(in_sink)?;
        }
        let is_first = stored.is_none();
        let mut checkpoint = stored.unwrap_or_default();
        if is_first && !is_orphan {
            checkpoint.position = self.capture.start(&followed).map_err(in_source)?;
            checkpoint.current_at = Some(now());
            let backlog = self.capture.backlog(&checkpoint.position).map_err(in_source)?;
            self.follower.progress.change_stream(|report| report.take_in(backlog));
            failpoint("after start");
        } else {
            if from.is_none() {
                self.capture.backlog(&checkpoint.position).map_err(in_source)?;
            }
            self.capture.include(&followed).map_err(in_source)?;
        }
        if let Some(from) = from {
            let position =
                self.view.clone().map_or_else(|| self.capture.locate(from), Ok).map_err(in_source)?;
            if !is_first && !self.capture.has_reached(&position, &checkpoint.position)? {
                return Err(Error::usage(format!(
                    "the pipeline has passed {from}, and would apply changes twice"
                ))
                .with_hint("leave --from out, or start again after rowferry reset"));
            }
            (checkpoint.position, checkpoint.part, self.stream.from) = (position, None, Some(from.clone()));
        }
        Ok(checkpoint)
    }

    /// Whether a table that is new to the pipeline has a journal from an earlier one.
    fn has_old_journal_rows(&self, sink: &mut dyn Sink) -> Result<bool> {
        let new = self.tables.iter().filter(|table| !table.is_known && self.setting.writes_journal());
        let lookups: Vec<Lookup> =
            new.map(|table| Lookup { name: table.sink_name.clone(), own_rows: 0 }).collect();
        if lookups.is_empty() || self.traits.shape != Shape::Tables {
            return Ok(false);
        }
        let found = sink.inspect(&lookups, true).map_err(in_sink)?;
        Ok(found.iter().filter_map(|found| found.table.as_ref()).any(|table| table.has_rows))
    }
}
