//! Sends the rows of snapshots as changes: to sinks that take nothing else, and in place of a sink table's old rows,
//! where readers then see all of the old or all of the new.

use rowferry_core::change::{Definition, Op, OwnedRow, Row, SNAPSHOT, Shape};
use rowferry_core::{Batch, Cancel, Collector, Cut, ReadOptions, Relation, Result, Source, Wanted};

use super::report::now;
use super::router::Router;
use super::state::Standing;
use crate::ends::in_source;
use crate::filter::as_they_are;
use crate::{Phase, Progress};

/// `position` is the stream's, as users know it.
pub(super) fn send(
    router: &mut Router<'_>,
    (mut source, triggers): (Box<dyn Source>, Option<String>),
    (tables, is_transactional): (&[usize], bool),
    position: &str,
    (progress, cancel): (&Progress, &Cancel),
) -> Result<()> {
    let pipeline = router.setting.pipeline;
    let selection = |&table: &usize| router.tables[table].whole(pipeline);
    let options = ReadOptions { is_bookmarked: true, triggers, ..pipeline.read.clone() };
    let described = source.describe(&tables.iter().map(selection).collect::<Vec<_>>(), &options);
    let mut relations: Vec<Relation> =
        described.and_then(|all| all.into_iter().collect()).map_err(in_source)?;
    // Tables are fitted to these types, but a record of changes must take whatever comes later.
    let wants_types = router.setting.changes_rows() && router.setting.sink.engine != source.traits().engine;
    for relation in &mut relations {
        source
            .settle(relation, if wants_types { Wanted::Types } else { Wanted::Anything })
            .map_err(in_source)?;
    }
    let needs_design = |own: &&mut Relation| {
        router.setting.keeps_log()
            || router.setting.changes_rows() && own.columns.iter().any(|column| column.generated)
    };
    let mut designed: Vec<&mut Relation> = relations.iter_mut().filter(needs_design).collect();
    if !designed.is_empty() {
        source.design(&mut designed, false).map_err(in_source)?;
    }
    if router.setting.shape == Shape::Events {
        // A row of the snapshot must have the key that its changes will have.
        for (&table, Relation { columns, key, .. }) in tables.iter().zip(&mut relations) {
            let position = |name: &String| columns.iter().position(|column| column.name == *name);
            *key = router.tables[table]
                .logged_key
                .iter()
                .map(position)
                .collect::<Option<_>>()
                .unwrap_or_default();
        }
    }
    let bookmarks = source.bookmarks(&relations.iter().collect::<Vec<_>>()).map_err(in_source)?;
    progress.expect(
        relations.iter().filter_map(|relation| relation.estimated_rows).reduce(u64::saturating_add),
        tables.len(),
    );
    progress.enter(Phase::Copying);

    router.delivery.begin(SNAPSHOT, position, now());
    for ((&table, relation), bookmark) in tables.iter().zip(&relations).zip(&bookmarks) {
        router.define(table, Definition { relation: relation.clone(), ..Definition::default() })?;
        router.open(table)?;
        // Rows of an attempt that failed stay in such a sink, so the stream must give all that happened after it.
        if !is_transactional && router.tables[table].state.bookmark.is_none() {
            router.state(table).bookmark = Some(bookmark.clone());
        }
    }
    if !is_transactional {
        commit(router)?;
    }
    let is_first_of_target = |router: &Router<'_>, place: usize| {
        let target = router.tables[tables[place]].target;
        !router.setting.merges_shards()
            || tables[..place].iter().all(|&other| router.tables[other].target != target)
    };
    for (place, &table) in tables.iter().enumerate() {
        if router.tables[table].state.standing == Standing::ToReplace && is_first_of_target(router, place) {
            router.change(table, Op::Truncate, Row::default(), Row::default())?;
        }
    }
    for ((&table, relation), bookmark) in tables.iter().zip(&relations).zip(bookmarks) {
        let (intake, mut row) = (as_they_are(relation), OwnedRow::default());
        let mut pass_on = |batch: Batch| {
            cancel.check()?;
            progress.add(batch.row_count, batch.byte_count);
            let columns = batch.columns();
            (0..batch.row_count).try_for_each(|position| {
                row.clear();
                columns.iter().for_each(|cells| row.push(Some(cells.get(position))));
                router.change(table, Op::Read, Row::default(), row.row())
            })
        };
        let mut rows = Collector::new(&intake, &mut pass_on);
        for slice in source.slice(relation, Cut::Fastest(1)).map_err(in_source)?.slices {
            source.read(relation, &slice, &mut rows)?;
        }
        rows.flush()?;
        let state = router.state(table);
        state.standing = Standing::Following;
        if is_transactional {
            state.bookmark = Some(bookmark);
        }
        progress.finish_tables(1);
    }
    // Within one database, the snapshot's locks could hold up the sink.
    drop(source);
    commit(router)
}

fn commit(router: &mut Router<'_>) -> Result<()> {
    router.end(None, false);
    router.delivery.commit_whole()
}
