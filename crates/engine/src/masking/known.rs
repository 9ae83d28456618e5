//! The columns that a masked pipeline has seen. Nobody has decided whether any other needs a mask.

use rowferry_core::{Error, Result, StateChange};

use crate::planning::Load;
use crate::state::{self, Saved};

const KNOWN_COLUMNS: &str = "known columns";

/// Refuses a clear column that the first run did not have, and returns the entries that a first run must save.
pub(super) fn known_columns(loads: &[Load<'_>], saved: &Saved) -> Result<Vec<StateChange>> {
    // Tables that a first run sets aside are new to the next, which is the safe way to be wrong.
    let is_first_run = !saved.has_named(KNOWN_COLUMNS);
    let mut entries = Vec::new();
    for part in loads.iter().flat_map(|load| &load.parts) {
        let (relation, table) = (&part.relation, &part.relation.label);
        let copied = relation.columns.iter().zip(&part.names).enumerate();
        let copied = copied
            .filter(|(_, (_, name))| name.is_some())
            .map(|(position, (column, _))| (position, &column.name));
        if is_first_run {
            entries.push((table, copied.map(|(_, name)| name).collect::<Vec<_>>()));
            continue;
        }
        let known: Option<Vec<String>> = saved.get(table, KNOWN_COLUMNS)?;
        let is_new = |(position, name): &(usize, &String)| {
            !relation.masks.contains_key(position) && known.as_ref().is_none_or(|known| !known.contains(name))
        };
        let new: Vec<&str> = copied.filter(is_new).map(|(_, name)| name.as_str()).collect();
        if !new.is_empty() {
            let what = if known.is_some() {
                format!("{table} has columns that are")
            } else {
                format!("the table {table} is")
            };
            return Err(Error::usage(format!(
                "{what} new since this masked pipeline first ran: {}",
                new.join(", ")
            ))
            .with_hint(
                "give them masks or, once you have seen that they need none, accept them with rowferry reset",
            ));
        }
    }
    // Several entries may read one table.
    entries.sort();
    let tables = entries.chunk_by(|left, right| left.0 == right.0);
    let put = |parts: &[(&String, Vec<&String>)]| {
        state::put(parts[0].0, KNOWN_COLUMNS, &parts.iter().flat_map(|(_, names)| names).collect::<Vec<_>>())
    };
    Ok(tables.map(put).collect())
}
