//! Decides whether the actions of foreign keys that a log omits can be made up for at the sink.

use rowferry_core::change::{Cascade, Definition};
use rowferry_core::design::Action;
use rowferry_core::{Error, Masking, Result};

use super::tables::Table;
use crate::planning::Part;

/// Whether the table's matching changes can be applied. If not, it is refused unless the user `ignores` them.
pub(super) fn check(
    tables: &[Table<'_>],
    (table, part): (&Table<'_>, &Part<'_>),
    definition: &Definition,
    (changes_rows, ignores): (bool, bool),
) -> Result<bool> {
    let obstacle = |cascade: &Cascade| {
        let position = |name| part.relation.columns.iter().position(|column| column.name == name);
        let arrives = |name: &String| {
            position(name.clone()).is_some_and(|position| {
                part.names[position].is_some()
                    && matches!(part.relation.masks.get(&position), None | Some(Masking::Hash(_)))
            })
        };
        let is_filtered_by = |name: &String| part.filter().is_some() && table.needs_old.contains(name);
        let parent = tables.iter().find(|parent| parent.is(&cascade.parent));
        let is_whole = |parent: &Table<'_>| !parent.is_shard && parent.chosen.selection.filter.is_none();
        match () {
            _ if !changes_rows => Some("this sink records only the changes that the log has"),
            _ if table.is_shard => Some("it shares its sink table with others"),
            _ if !cascade.columns.iter().all(arrives) => Some("a column of that key is left out or masked"),
            _ if sets_values(cascade) && cascade.columns.iter().any(is_filtered_by) => {
                Some("its filter looks at that key")
            }
            _ if cascade.is_chained && !parent.is_some_and(is_whole) => {
                Some("the parent has such a key of its own, and is not followed whole")
            }
            _ => None,
        }
    };
    match definition.cascades.iter().find_map(|cascade| Some((cascade, obstacle(cascade)?))) {
        None => Ok(true),
        Some(_) if ignores => Ok(false),
        Some((cascade, reason)) => Err(Error::usage(format!(
            "the log omits what the foreign key of {} to {} does to its rows, and that cannot be made up for: {reason}",
            table.state.table(),
            cascade.parent
        ))
        .with_selection_hint("leave the table out, or go without those changes by --ignore-cascades")),
    }
}

fn sets_values(cascade: &Cascade) -> bool {
    cascade.on_update.changes_rows()
        || cascade.on_delete.changes_rows() && cascade.on_delete != Action::Cascade
}

/// Refuses a computed column that the sink holds as plain values, which a cascade would leave as they were.
pub(super) fn check_computed(part: &Part<'_>, definition: &Definition) -> Result<()> {
    let mut columns = part.relation.columns.iter().zip(&part.names);
    match columns.find(|(column, name)| column.generated && name.is_some()) {
        Some((column, _)) if definition.cascades.iter().any(sets_values) => Err(Error::usage(format!(
            "a cascade that the log omits may change the computed column {} of {}, which the sink does not compute",
            column.name, part.relation.label
        ))
        .with_selection_hint("leave it out with --exclude-column, or go without those changes by --ignore-cascades")),
        _ => Ok(()),
    }
}
