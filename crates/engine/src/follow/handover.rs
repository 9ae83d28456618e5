//! What an ordinary copy does differently when a stream is to go on from it.
//!
//! Each table's bookmark commits with the entry that says that the table is done. That entry can come just before
//! the step that publishes the table, so the tables count as followed only once the whole copy has succeeded.
//!
//! Slices of two snapshots would need two bookmarks, so a table that was interrupted starts again. Finished tables
//! stay. Their rows are then from different moments, and foreign keys wait until the stream has passed them all.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rowferry_core::change::Definition;
use rowferry_core::{Error, Relation, Result, RunPlan, Sink, Source, StateChange, StateId};

use super::checks::check_columns;
use super::setting::Setting;
use super::state::{SNAPSHOT_BOOKMARKS, Standing, StreamState, TableState, table_key};
use super::tables::{Table, check_masks};
use crate::planning::{Load, Part};
use crate::selection::Chosen;
use crate::state::{Done, Saved, put};
use crate::{LeftOut, Report};

pub(crate) struct Handover<'a> {
    setting: Setting<'a>,
    /// By their keys: those that take part, as tables to copy or as finished ones that foreign keys may refer to.
    tables: BTreeMap<String, (&'a Table<'a>, Option<&'a Definition>)>,
    pub left_out: Vec<LeftOut>,
    /// Where the source is [looked from](Source::look_from).
    pub view: Option<String>,
    /// Whether all the sink's rows are known to be of one moment.
    is_past_snapshots: bool,
    /// The states that the tables which this run copies will have.
    copied: Mutex<HashMap<String, TableState>>,
    waits_for_stream: AtomicBool,
    stream: &'a StreamState,
}

fn key_of(relation: &Relation) -> String {
    table_key(relation.schema.as_deref().unwrap_or_default(), relation.table.as_deref().unwrap_or_default())
}

impl<'a> Handover<'a> {
    pub(super) fn new(
        setting: Setting<'a>,
        tables: impl Iterator<Item = (&'a Table<'a>, Option<&'a Definition>)>,
        left_out: Vec<LeftOut>,
        stream: &'a StreamState,
        is_past_snapshots: bool,
    ) -> Self {
        let takes_part = |(table, _): &(&Table<'_>, _)| match table.state.standing {
            Standing::ToCopy | Standing::ToCreate => true,
            Standing::Following => table.exists && table.state.bookmark.is_some(),
            _ => false,
        };
        let tables = tables.filter(takes_part).map(|pair| (pair.0.state.key(), pair)).collect();
        Self {
            setting,
            tables,
            left_out,
            view: None,
            is_past_snapshots,
            copied: Mutex::default(),
            waits_for_stream: false.into(),
            stream,
        }
    }

    pub fn chosen(&self) -> Vec<Chosen<'a>> {
        let mut tables: Vec<&Table<'a>> = self.tables.values().map(|(table, _)| *table).collect();
        tables.sort_by_key(|table| table.target);
        tables.into_iter().map(|table| table.chosen.clone()).collect()
    }

    /// The sink tables that the stream fills already.
    pub fn finished(&self, saved: &Saved) -> Result<HashMap<String, Done>> {
        let followed = self.tables.values().filter(|(table, _)| table.state.standing == Standing::Following);
        let done = |(table, _): &(&Table<'_>, _)| {
            Ok((
                table.sink_key.clone(),
                saved.done(&table.sink_key)?.unwrap_or(Done { rows: 0, created: false }),
            ))
        };
        followed.map(done).collect()
    }

    /// Whether the tables are only created.
    pub fn is_without_rows(&self) -> bool {
        self.setting.following.kind != rowferry_core::FollowKind::Sync
    }

    fn table(&self, part: &Part<'_>) -> Result<&(&'a Table<'a>, Option<&'a Definition>)> {
        self.tables.get(&key_of(&part.relation)).ok_or_else(|| {
            Error::usage(format!("the name of {} could mean more than one table", part.relation.label))
                .with_hint("write it with its schema, in double quotes")
        })
    }

    /// Checks the masks, and comes before any row is read.
    pub fn admit(&self, loads: &mut [Load<'_>]) -> Result<()> {
        let to_do = loads.iter_mut().filter(|load| !load.is_finished());
        for (is_created, part) in
            to_do.flat_map(|load| std::iter::repeat(load.found.table.is_none()).zip(&mut load.parts))
        {
            if self.is_without_rows() {
                (part.relation.estimated_rows, part.relation.estimated_bytes) = (Some(0), Some(0));
            }
            let state = &self.table(part)?.0.state;
            let columns = check_masks(self.setting.pipeline, state, part)?;
            let mut references = part.relation.design.iter().flat_map(|design| &design.references);
            let lacks_keys = is_created
                && !self.is_without_rows()
                && references.any(|key| crate::design::is_held(self.setting.pipeline, key));
            self.copied.lock().insert(
                state.key(),
                TableState { standing: Standing::Following, columns, lacks_keys, ..state.clone() },
            );
        }
        Ok(())
    }

    /// Refuses columns that the stream could not keep in step, and takes out the foreign keys that must wait for it.
    pub fn adapt(&self, loads: &[Load<'_>], plan: &mut RunPlan) -> Result<()> {
        for part in loads.iter().filter(|load| !load.is_finished()).flat_map(|load| &load.parts) {
            self.table(part)?.1.map_or(Ok(()), |definition| check_columns(self.setting, part, definition))?;
        }
        let is_mixed = loads.iter().any(Load::is_finished) && !self.is_past_snapshots;
        let must_wait = is_mixed
            && !self.is_without_rows()
            && (!plan.after.is_empty() || !self.setting.pipeline.after_sql.is_empty());
        // Without the old rows, new ones would break the keys.
        if must_wait || self.is_without_rows() {
            plan.after.clear();
        }
        self.waits_for_stream.store(must_wait, Ordering::Relaxed);
        Ok(())
    }

    /// Whether the steps that follow all tables are left to a later copy, which has no rows to copy.
    pub fn waits_for_stream(&self) -> bool {
        self.waits_for_stream.load(Ordering::Relaxed)
    }

    pub fn settled(&self, saved: &Saved, report: &Report) -> Result<Vec<StateChange>> {
        let mut changes = vec![StreamState { is_settled: true, ..self.stream.clone() }.put()];
        changes.extend(super::takeover::remember_refused(saved, report)?);
        Ok(changes)
    }

    /// Comes once the source has opened its readers.
    pub fn take_bookmarks<'l>(
        &self,
        source: &mut dyn Source,
        loads: impl Iterator<Item = &'l Load<'l>>,
    ) -> Result<()> {
        let relations: Vec<&Relation> =
            loads.flat_map(|load| &load.parts).map(|part| &part.relation).collect();
        if relations.is_empty() || self.is_without_rows() {
            return Ok(());
        }
        let bookmarks = source.bookmarks(&relations).map_err(|error| error.context("source"))?;
        let mut copied = self.copied.lock();
        for (relation, bookmark) in relations.into_iter().zip(bookmarks) {
            copied.entry(key_of(relation)).and_modify(|state| state.bookmark = Some(bookmark));
        }
        Ok(())
    }

    pub fn when_done(&self, load: &Load<'_>) -> StateChange {
        let copied = self.copied.lock();
        let states: Vec<_> =
            load.parts.iter().filter_map(|part| copied.get(&key_of(&part.relation))).collect();
        put(&load.key, SNAPSHOT_BOOKMARKS, &states)
    }

    /// Comes once every table is loaded.
    pub fn hand_over(&self, sink: &mut dyn Sink, id: &StateId) -> Result<()> {
        let (saved, mut copied) = (Saved::new(sink.read_state(id)?), self.copied.lock());
        for table in saved.tables() {
            for state in saved.get::<Vec<TableState>>(table, SNAPSHOT_BOOKMARKS)?.into_iter().flatten() {
                copied.entry(state.key()).or_insert(state);
            }
        }
        let is_waiting = |key: &String| {
            self.tables.get(key).is_some_and(|(table, _)| table.state.standing != Standing::Following)
        };
        let changes: Vec<_> =
            copied.iter().filter(|(key, _)| is_waiting(key)).map(|(_, state)| state.put()).collect();
        rowferry_core::failpoint("before handover");
        sink.record(&changes).inspect(|()| rowferry_core::failpoint("after handover"))
    }
}
