//! The alterations that lead from one list of columns to the next.

use rowferry_core::change::{Alteration, OwnedRow};
use rowferry_core::{Column, Kind, Value};

use super::definition::{column_type, widens};
use super::layout::{Attribute, Bookmark, Layout};
use super::storage::{self, Fill};
use super::table::{Verdict, needs_copy};
use super::values;
use crate::read::Decoder;
use crate::session::Postgres;

#[derive(Default)]
pub struct Altered {
    pub alterations: Vec<Alteration>,
    pub fills: Vec<(String, OwnedRow)>,
}

/// Gives the bookmark the `target` columns. `now` is the catalog's layout, unless the table is gone.
pub fn alter(
    session: &mut Postgres,
    bookmark: &mut Bookmark,
    now: Option<&Layout>,
    mut target: Vec<Attribute>,
) -> Verdict<Altered> {
    let known = &bookmark.layout;
    let mut altered = Altered::default();
    let is_dropped = |old: &&Attribute| target.binary_search_by_key(&old.number, |new| new.number).is_err();
    altered
        .alterations
        .extend(known.columns.iter().filter(is_dropped).map(|old| Alteration::Dropped(old.name.clone())));
    altered.alterations.extend(renames(known, &target)?);
    for new in &mut target {
        let Some(old) = known.column(new.number) else {
            let fill = fill(known, now, new)?;
            if !fill.is_proven {
                bookmark.unproven_fill = Some(new.name.clone());
            }
            new.nullable |= fill.text.is_none();
            let (decoder, scratch) =
                (Decoder::of(&Column::new("", column_type(session, new)?)), &mut Vec::new());
            let value = match &fill.text {
                Some(text) => match values::parse(decoder, text.as_bytes(), scratch) {
                    Some(value) => value,
                    None => return needs_copy(unknown_fill(&new.name)),
                },
                None => Value::Null,
            };
            altered.fills.push((new.name.clone(), OwnedRow::from_iter([Some(value)])));
            altered.alterations.push(Alteration::Added(new.name.clone()));
            continue;
        };
        new.nullable |= old.nullable;
        if is_widened(session, old, new)? {
            altered.alterations.push(Alteration::Widened(new.name.clone()));
        }
    }
    let layout = &mut bookmark.layout;
    layout.last_number = layout.last_number.max(target.last().map_or(0, |column| column.number));
    layout.columns = target;
    Ok(altered)
}

/// In an order in which each new name is free.
fn renames(known: &Layout, target: &[Attribute]) -> Verdict<Vec<Alteration>> {
    let pairs = target.iter().filter_map(|new| Some((&known.column(new.number)?.name, &new.name)));
    let mut waiting: Vec<(&String, &String)> = pairs.filter(|(from, to)| from != to).collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let Some(free) = waiting.iter().position(|(_, to)| waiting.iter().all(|(from, _)| from != to)) else {
            return needs_copy("its columns exchanged their names");
        };
        let (from, to) = waiting.remove(free);
        ordered.push(Alteration::Renamed { from: from.clone(), to: to.clone() });
    }
    Ok(ordered)
}

fn is_widened(session: &mut Postgres, old: &Attribute, new: &Attribute) -> Verdict<bool> {
    let name = &new.name;
    if old.is_generated != new.is_generated {
        return needs_copy(format!("its column {name} is no longer generated"));
    }
    if old.fields != new.fields || !keeps_labels(old, new) {
        return needs_copy(format!("the type of its column {name} was altered"));
    }
    let is_retyped = (old.type_oid, old.modifier) != (new.type_oid, new.modifier);
    if is_retyped {
        let (from, to) = (column_type(session, old)?, column_type(session, new)?);
        if !widens(&from.kind, &to.kind) || to.kind == Kind::Other && old.type_oid != new.type_oid {
            return needs_copy(format!("its column {name} went from {from} to {to}"));
        }
    }
    Ok(is_retyped || new.nullable != old.nullable || new.labels.len() > old.labels.len())
}

/// Renaming a label changes every value that has it.
pub fn keeps_labels(old: &Attribute, new: &Attribute) -> bool {
    old.labels == new.labels || old.labels.iter().all(|label| new.labels.contains(label))
}

/// The value of a column that has been dropped again is beyond telling, and no longer matters.
fn fill(known: &Layout, now: Option<&Layout>, added: &Attribute) -> Verdict<Fill> {
    let Some((now, column)) = now.and_then(|now| Some((now, now.column(added.number)?))) else {
        return Ok(Fill { text: None, is_proven: true });
    };
    let fill = storage::fill(known, now, &column.name)?;
    if column.is_generated || !fill.is_proven && column.has_default {
        return needs_copy(unknown_fill(&column.name));
    }
    Ok(fill)
}

pub fn unknown_fill(column: &str) -> String {
    format!("it gained the column {column}, whose values in the old rows the log does not have")
}
