//! Brings the tables' states in line with the pipeline's selection and with what the source has now.

use std::collections::HashSet;

use rowferry_core::change::{Capture, Definition, Readiness, SourceTable};
use rowferry_core::{Error, ErrorKind, FollowKind, Mode, Relation, Remedy, Result};

use super::checks::{check_collations, check_columns};
use super::setting::Setting;
use super::state::Standing;
use super::tables::{self, Table, masks_by_column};
use super::{cascades, journal};
use crate::ends::in_source;
use crate::state::Saved;
use crate::{mapping, masking};

/// Why the pipeline has tables that its state does not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Novelty {
    FirstStart,
    /// The user has changed the selection.
    Added,
    Created {
        are_logged: bool,
    },
}

/// A table that the source cannot follow can always be left out.
fn refused_tables(error: Error) -> Error {
    in_source(if error.kind() == ErrorKind::Usage { error.with_remedy(Remedy::Selection) } else { error })
}

/// Has the source check the tables, and places them at the sink. The definitions are one for each table.
pub(super) fn check(
    setting: Setting<'_>,
    tables: &mut [Table<'_>],
    capture: &mut dyn Capture,
    has_schemas: bool,
) -> Result<Readiness> {
    let mut ask = |tables: &[Table<'_>]| {
        let wanted: Vec<usize> =
            (0..tables.len()).filter(|&own| tables[own].exists || tables[own].is_followed()).collect();
        let followed: Vec<_> =
            wanted.iter().map(|&own| tables[own].followed(setting.needs_whole_rows())).collect();
        let mut readiness = capture.check(&followed).map_err(refused_tables)?;
        let mut all = vec![None; tables.len()];
        wanted.into_iter().zip(readiness.definitions).for_each(|(own, definition)| all[own] = definition);
        readiness.definitions = all;
        Ok::<_, Error>(readiness)
    };
    let readiness = ask(tables)?;
    let default_case = readiness.definitions.iter().flatten().find_map(|own| own.relation.default_case);
    tables::place(setting.pipeline, tables, (has_schemas, default_case), setting.sink)?;
    for (table, definition) in tables.iter_mut().zip(&readiness.definitions) {
        table.exists &= definition.is_some();
        let Some(definition) = definition else { continue };
        let Relation { columns, key, .. } = &definition.relation;
        table.logged_key = key.iter().map(|&position| columns[position].name.clone()).collect();
        let needs =
            table.part(setting.pipeline, definition, setting.sink).and_then(|part| table.find_needs(&part));
        // The stream may have rows to give from before a column of the key or the filter was altered.
        if !table.is_known {
            needs?;
        }
    }
    if tables.iter().any(|table| !table.needs_old.is_empty()) { ask(tables) } else { Ok(readiness) }
}

/// Gives the tables that are new to the pipeline their first standing, after the checks that need no sink.
pub(super) fn admit(
    setting: Setting<'_>,
    tables: &mut [Table<'_>],
    definitions: &[Option<Definition>],
    novelty: Novelty,
) -> Result<()> {
    let Setting { pipeline, following, sink, .. } = setting;
    let filled: HashSet<usize> = tables
        .iter()
        .filter(|table| table.is_known && table.state.standing != Standing::ToCopy)
        .map(|table| table.target)
        .collect();
    for (position, definition) in definitions.iter().enumerate() {
        let (table, Some(definition)) = (&tables[position], definition) else { continue };
        if let Some(reason) = definition.misses_truncation.filter(|_| !following.ignores_truncation) {
            let name = table.state.table();
            return Err(Error::usage(format!("a TRUNCATE of {name} would go unnoticed: {reason}")).with_selection_hint(
                "leave the table out or, if it is never truncated or you will --recopy it then, say --ignore-truncation",
            ));
        }
        if table.is_known {
            continue;
        }
        let part = table.part(pipeline, definition, sink)?;
        mapping::check_picked_columns(table.chosen.entry, &part.relation)?;
        cascades::check(
            tables,
            (table, &part),
            definition,
            (setting.takes_cascades(), following.ignores_cascades),
        )?;
        check_collations(setting, &part, definition, None)?;
        let is_copied = setting.changes_rows() && !filled.contains(&table.target);
        let standing = match (following.kind, novelty) {
            (FollowKind::Sync, _) if is_copied => Standing::ToCopy,
            (FollowKind::Sync, _) | (_, Novelty::Created { are_logged: false }) => Standing::ToSend,
            (_, Novelty::Created { are_logged: true }) => Standing::Following,
            (_, Novelty::FirstStart | Novelty::Added) => Standing::ToCreate,
        };
        let mut columns = masks_by_column(&part);
        if !setting.changes_rows() {
            check_columns(setting, &part, definition)?;
            // Only a copy looks at what a column is computed from.
            let computed = part.relation.columns.iter().filter(|column| column.generated);
            computed
                .filter(|_| !part.relation.masks.is_empty())
                .for_each(|column| drop(columns.remove(&column.name)));
        }
        if setting.writes_journal() {
            journal::columns(
                &following.journal,
                mapping::requested_columns(pipeline, &part.relation, &part.names).0,
            )?;
        }
        columns.retain(|_, _| novelty == Novelty::FirstStart);
        let (mapping, state) = (table.mapping(), &mut tables[position].state);
        (state.standing, state.mapping, state.columns) =
            (standing, mapping, masking::is_masked(pipeline).then_some(columns));
        tables::check_masks(pipeline, state, &part)?;
    }
    Ok(())
}

/// Decides what becomes of the known tables that are to be copied afresh, have come back, or are gone.
pub(super) fn review(
    setting: Setting<'_>,
    tables: &mut [Table<'_>],
    to_replace: &[SourceTable],
    saved: &Saved,
) -> Result<()> {
    let is_cleared =
        |table: &&Table<'_>| !setting.changes_rows() && setting.first_fills(tables, table, Mode::Complete);
    let cleared: HashSet<usize> = tables.iter().filter(is_cleared).map(|table| table.target).collect();
    let is_wanted =
        |table: &&Table<'_>| cleared.contains(&table.target) || to_replace.iter().any(|name| table.is(name));
    let replaced: HashSet<usize> = tables.iter().filter(is_wanted).map(|table| table.target).collect();
    // Where changes are only recorded, even a table that is new to the pipeline may have rows at the sink.
    for table in tables.iter_mut().filter(|table| table.is_known || !setting.changes_rows()) {
        let is_untouched = table.state.standing == Standing::ToCopy && saved.done(&table.sink_key)?.is_none();
        let is_replaced = is_wanted(&&*table) || setting.merges_shards() && replaced.contains(&table.target);
        if table.mapping() != table.state.mapping && !is_replaced && !is_untouched && table.exists {
            let name = table.state.table();
            return Err(Error::usage(format!(
                "the saved state has another filter, key or sink table for {name}"
            ))
            .with_hint(format!("change it back, or copy the table afresh with --recopy {name}")));
        }
        let standing = match table.state.standing {
            Standing::ToCopy | Standing::ToSend | Standing::ToReplace if !table.exists => Standing::Kept,
            Standing::Following | Standing::ToCreate if !table.exists && is_replaced => Standing::Kept,
            standing if is_untouched || !table.exists => standing,
            Standing::ToDrop => Standing::ToDrop,
            // The stream itself gives the rows of a table that has come back.
            Standing::Dropped if setting.following.is_delivery => Standing::ToCreate,
            Standing::Kept if setting.following.is_delivery => Standing::Following,
            Standing::Dropped if setting.following.kind == FollowKind::Sync => Standing::ToCopy,
            Standing::Kept if table.is_shard && !is_replaced => Standing::ToSend,
            Standing::Kept | Standing::Dropped => Standing::ToReplace,
            _ if is_replaced => Standing::ToReplace,
            standing => standing,
        };
        if standing != table.state.standing {
            (table.state.standing, table.state.bookmark) = (standing, None);
        }
        if table.exists {
            table.state.mapping = table.mapping();
        }
    }
    Ok(())
}

/// Refuses a change to the masks or the columns after which the sink's old rows would not be as its new ones.
pub(super) fn review_columns(
    setting: Setting<'_>,
    tables: &mut [Table<'_>],
    definitions: &[Option<Definition>],
) -> Result<()> {
    for (table, definition) in tables.iter_mut().zip(definitions) {
        // What cannot be mapped as it is now is refused when the stream comes to that.
        let Some(mut part) =
            definition.as_ref().and_then(|own| table.part(setting.pipeline, own, setting.sink).ok())
        else {
            continue;
        };
        let state = &mut table.state;
        if state.standing.waits_for_rows() || !setting.changes_rows() {
            state.left_out.clear();
        }
        for (column, name) in part.relation.columns.iter().zip(&mut part.names) {
            if name.is_none() {
                state.left_out.insert(column.name.clone());
            } else if state.left_out.contains(&column.name) {
                return Err(Error::usage(format!(
                    "the column {} of {} has been left out, so the sink lacks its changes",
                    column.name,
                    state.table()
                ))
                .with_hint(format!("copy the table afresh with --recopy {}", state.table())));
            }
            name.take_if(|_| state.columns.as_ref().is_some_and(|known| !known.contains_key(&column.name)));
        }
        tables::check_masks(setting.pipeline, state, &part)?;
    }
    Ok(())
}
