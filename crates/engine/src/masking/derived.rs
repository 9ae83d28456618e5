//! Generated columns, which would carry a masked column's clear value under another name.

use rowferry_core::{Error, Mask, Pipeline, Result, RunPlan};

use crate::mapping;
use crate::planning::{Load, Part};

/// Whether [`check`] needs the relation's design.
pub(crate) fn may_derive_from_masked(pipeline: &Pipeline, part: &Part<'_>) -> bool {
    part.relation.columns.iter().any(|column| column.generated) && !masked(pipeline, part).is_empty()
}

/// The columns of the part's table that a mask names, whether they are selected or not.
fn masked<'a>(pipeline: &Pipeline, Part { chosen, relation, .. }: &'a Part<'_>) -> Vec<&'a str> {
    let wildcards = super::wildcards(pipeline).filter(|entry| super::covers(entry, relation));
    let masks: Vec<_> = wildcards.chain([chosen.entry]).flat_map(|entry| &entry.masks).collect();
    let is_named =
        |column: &&String| masks.iter().any(|(name, mask)| *mask != Mask::Keep && name.matches(column));
    let selected = relation.masks.keys().map(|&position| &relation.columns[position].name);
    selected.chain(relation.unselected.iter().filter(is_named)).map(String::as_str).collect()
}

/// Refuses to send an unmasked column that the source computes from a masked one.
pub(super) fn check(pipeline: &Pipeline, loads: &[Load<'_>], plan: &RunPlan) -> Result<()> {
    for (load, plan) in loads.iter().zip(&plan.loads).filter(|(load, _)| !load.is_finished()) {
        for part in load.parts.iter().filter(|part| may_derive_from_masked(pipeline, part)) {
            let derived = derived_from_masked(pipeline, part);
            let routes = mapping::routes(pipeline, &part.relation, &part.names, plan);
            for (route, column) in routes.iter().zip(&part.relation.columns) {
                if route.target.is_some() && route.mask.is_none() && derived.contains(&column.name.as_str()) {
                    return Err(Error::usage(format!(
                        "column {} of {} is computed from a masked column, and has no mask",
                        column.name, part.relation.label
                    ))
                    .with_selection_hint("mask it too, or leave it out with --exclude-column"));
                }
            }
        }
    }
    Ok(())
}

/// The masked columns, and those that are computed from them in any number of steps.
pub(crate) fn derived_from_masked<'a>(pipeline: &Pipeline, part: &'a Part<'_>) -> Vec<&'a str> {
    let columns = part.relation.design.iter().flat_map(|design| &design.columns);
    let mut others: Vec<(&str, Vec<String>)> = columns
        .filter_map(|column| Some((column.name.as_str(), words(&column.generated.as_ref()?.text))))
        .collect();
    let mut derived = masked(pipeline, part);
    while let Some(position) =
        others.iter().position(|(_, written)| derived.iter().any(|name| mentions(written, name)))
    {
        derived.push(others.swap_remove(position).0);
    }
    derived
}

fn words(sql: &str) -> Vec<String> {
    let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// Whether the [`words`] of some SQL spell the column's name.
fn mentions(written: &[String], column: &str) -> bool {
    let wanted = words(column);
    written.windows(wanted.len().max(1)).any(|window| *window == wanted)
}
