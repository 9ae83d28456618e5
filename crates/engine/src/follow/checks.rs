//! Refuses a table whose columns cannot be kept in step.

use rowferry_core::change::Definition;
use rowferry_core::{Error, Result, SinkTable};

use super::cascades;
use super::setting::Setting;
use crate::planning::Part;

pub(super) fn renamed_into_sight(from: &str, to: &str) -> Error {
    Error::usage(format!("the column {from}, which is left out, is now called {to}"))
        .with_selection_hint("leave it out under that name too")
}

/// Refuses a cascade that the log omits if the sink could miss rows that the source's collation finds. Without the
/// sink table, only its engine is looked at.
pub(super) fn check_collations(
    setting: Setting<'_>,
    part: &Part<'_>,
    definition: &Definition,
    existing: Option<&SinkTable>,
) -> Result<()> {
    let compares_alike = |(name, collation): &&(String, String)| {
        let position = part.relation.columns.iter().position(|column| column.name == *name);
        let Some(position) = position.filter(|position| !part.relation.masks.contains_key(position)) else {
            return false;
        };
        let mut columns = existing.into_iter().flat_map(|table| &table.columns);
        match columns.find(|column| Some(&column.name) == part.names[position].as_ref()) {
            Some(column) => column.column_type.to_string().ends_with(collation),
            None if setting.keeps_log() => true,
            None => part.relation.columns[position].column_type.native_in(setting.sink.engine).is_some(),
        }
    };
    for cascade in definition.cascades.iter().filter(|_| !setting.following.ignores_cascades) {
        if let Some((column, collation)) = cascade.loose_columns.iter().find(|own| !compares_alike(own)) {
            return Err(Error::usage(format!(
                "the log omits what the foreign key of {} to {} does to its rows, and the sink cannot find them all: \
                 it does not compare {column} by {collation}, under which texts that differ may be equal",
                part.relation.label, cascade.parent
            ))
            .with_selection_hint(
                "leave the table out, or say --ignore-cascades: a cascade then reaches only the rows that spell the \
                 key just as their parent does",
            ));
        }
    }
    Ok(())
}

/// Refuses columns that cannot be kept in step.
pub(super) fn check_columns(setting: Setting<'_>, part: &Part<'_>, definition: &Definition) -> Result<()> {
    if setting.changes_rows() && !setting.following.ignores_cascades {
        cascades::check_computed(part, definition)?;
    }
    let is_sent = |name: &&String| {
        part.relation
            .columns
            .iter()
            .zip(&part.names)
            .any(|(column, sent)| column.name == **name && sent.is_some())
    };
    let name = |position: &usize| &definition.relation.columns[*position].name;
    if let Some(column) = definition.unlogged.iter().map(name).find(is_sent).filter(|_| !setting.keeps_log())
    {
        return Err(Error::usage(format!(
            "the log omits the computed column {column} of {}, and the sink does not compute it",
            part.relation.label
        ))
        .with_selection_hint(format!(
            "leave it out with --exclude-column {column}, or have the sink table compute it"
        )));
    }
    let key = match part.chosen.entry.key {
        Some(_) => part.relation.key.iter().map(|&position| &part.relation.columns[position].name).collect(),
        None => Vec::from_iter(definition.relation.key.iter().map(name)),
    };
    match key.into_iter().find(|name| !is_sent(name)) {
        Some(column) if !setting.needs_whole_rows() => Err(Error::usage(format!(
            "changes name the rows of {} by the column {column}, which is not copied",
            part.relation.label
        ))
        .with_hint("copy it, with a hash for a mask if need be, or name another key with --key")),
        _ => Ok(()),
    }
}
