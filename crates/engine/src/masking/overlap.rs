//! Parents and partitions, which would carry a masked table's rows under another table's name.

use std::collections::HashMap;

use rowferry_core::{Error, Mask, Name, Pipeline, Relation, Result};

use super::{covers, covers_table, wildcards};
use crate::planning::{Load, Part};

/// Refuses to send a column in clear from rows that another table's masks hide it in.
pub(super) fn check(pipeline: &Pipeline, loads: &[Load<'_>]) -> Result<()> {
    let parts = || loads.iter().flat_map(|load| &load.parts);
    let mut readers: HashMap<(&str, &str), Vec<&Relation>> = HashMap::new();
    for relation in parts().map(|part| &part.relation) {
        tables_read(relation).for_each(|table| readers.entry(table).or_default().push(relation));
    }
    for part in parts() {
        let (relation, clear) = (&part.relation, clear_columns(pipeline, part));
        for (schema, table) in tables_read(relation) {
            let others = readers[&(schema, table)].iter().filter(|other| other.label != relation.label);
            let by_others = others.flat_map(|other| other.masks.keys().map(|&at| &other.columns[at].name));
            let entries = wildcards(pipeline).filter(|entry| covers_table(entry, Some(schema), Some(table)));
            let by_wildcards = entries.flat_map(|entry| &entry.masks).filter(|(_, mask)| *mask != Mask::Keep);
            let (names, patterns): (Vec<_>, Vec<_>) = (by_others.collect(), by_wildcards.collect());
            let is_masked = |column: &&&String| {
                names.contains(column) || patterns.iter().any(|(name, _)| name.matches(column))
            };
            if let Some(column) = clear.iter().find(is_masked) {
                return Err(Error::usage(format!(
                    "column {column} of {} has no mask, but has one where the rows of {schema}.{table} are read \
                     as part of a parent or as a partition or an heir",
                    relation.label
                ))
                .with_selection_hint("give both tables the mask, or leave the column out"));
            }
        }
    }
    Ok(())
}

/// By schema and name.
fn tables_read(relation: &Relation) -> impl Iterator<Item = (&str, &str)> {
    let members = relation.members.iter().map(|(schema, table)| (schema.as_str(), table.as_str()));
    relation.schema.as_deref().zip(relation.table.as_deref()).into_iter().chain(members)
}

/// Those that are sent with no mask, and that the user has not vouched for.
fn clear_columns<'a>(pipeline: &Pipeline, Part { chosen, relation, .. }: &'a Part<'_>) -> Vec<&'a String> {
    let entries = wildcards(pipeline).filter(|entry| covers(entry, relation)).chain([chosen.entry]);
    let masks = entries.flat_map(|entry| &entry.masks).map(|(name, _)| name);
    let settled: Vec<&Name> = masks.chain(&chosen.selection.without).collect();
    let names = relation.columns.iter().map(|column| &column.name);
    names.filter(|column| !settled.iter().any(|name| name.matches(column))).collect()
}
