//! Generated columns, which would carry a masked column's clear value under another name.

use rowferry_core::{Error, Pipeline, Relation, Result, RunPlan};

use crate::mapping;
use crate::planning::Load;

/// Whether [`check`] needs the relation's design.
pub(crate) fn may_derive_from_masked(relation: &Relation) -> bool {
    !relation.masks.is_empty() && relation.columns.iter().any(|column| column.generated)
}

/// Refuses to send an unmasked column that the source computes from a masked one.
pub(super) fn check(pipeline: &Pipeline, loads: &[Load<'_>], plan: &RunPlan) -> Result<()> {
    for (load, plan) in loads.iter().zip(&plan.loads).filter(|(load, _)| !load.is_finished()) {
        for part in load.parts.iter().filter(|part| may_derive_from_masked(&part.relation)) {
            let derived = derived_from_masked(&part.relation);
            let routes = mapping::routes(pipeline, &part.relation, &part.names, plan);
            for (route, column) in routes.iter().zip(&part.relation.columns) {
                if route.target.is_some() && route.mask.is_none() && derived.contains(&column.name.as_str()) {
                    return Err(Error::usage(format!(
                        "column {} of {} is computed from a masked column, and has no mask",
                        column.name, part.relation.label
                    ))
                    .with_hint("mask it too, or leave it out with --exclude-column"));
                }
            }
        }
    }
    Ok(())
}

/// The masked columns, and those that are computed from them in any number of steps.
fn derived_from_masked(relation: &Relation) -> Vec<&str> {
    let columns = relation.design.iter().flat_map(|design| &design.columns);
    let mut others: Vec<(&str, Vec<String>)> = columns
        .filter_map(|column| Some((column.name.as_str(), words(&column.generated.as_ref()?.text))))
        .collect();
    let mut derived: Vec<&str> =
        relation.masks.keys().map(|&position| relation.columns[position].name.as_str()).collect();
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
