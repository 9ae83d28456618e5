//! Hands the counters that number new rows from the source to the sink. No log carries them.

use std::collections::HashMap;

use rowferry_core::{Cancel, Error, NextNumbers, Pipeline, Result, TableCopy};

use crate::planning::{Load, Part, Planning};
use crate::state::Saved;
use crate::{Connectors, selection};

/// `pipeline` is one that compares. Returns how many of the sink's columns have a counter, and what the source has
/// in the way of sequences that no column of its own accounts for.
pub(crate) fn advance(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    cancel: &Cancel,
) -> Result<(usize, Vec<String>)> {
    let in_source = |error: Error| error.context("source");
    let ((mut source, mut sink), everything) =
        (crate::copy::open(pipeline, connectors, cancel)?, TableCopy::default());
    let (chosen, _) =
        selection::choose(pipeline, &everything, &mut |schema| source.list(schema)).map_err(in_source)?;
    let (saved, finished) = (&Saved::default(), &HashMap::new());
    let mut planning =
        Planning { pipeline, saved, resumes: false, finished, most_writers: 1, failed: Vec::new() };
    let loads = planning.describe(chosen, &mut *source, sink.traits())?;
    let mut loads = planning.inspect(loads, &mut *source, &mut *sink)?;
    let mut relations: Vec<_> =
        loads.iter_mut().flat_map(|load| &mut load.parts).map(|part| &mut part.relation).collect();
    let mut others = source.design(&mut relations, true).map_err(in_source)?;
    others.extend(
        relations.iter().filter_map(|own| own.design.as_ref()).flat_map(|own| own.left_behind.clone()),
    );
    others.retain(|what| what.starts_with("sequence ") || what.starts_with("sharing of sequence "));
    others.sort();
    others.dedup();
    // Within one server, the snapshot's locks could hold up the sink.
    drop(source);
    let count = sink.advance_numbers(&loads.iter().map(next_numbers).collect::<Vec<_>>());
    Ok((count.map_err(|error| error.context("sink"))?, others))
}

/// Of several shards, the furthest comes first.
fn next_numbers(load: &Load<'_>) -> NextNumbers {
    let mut numbers = Vec::new();
    for Part { relation, names, .. } in &load.parts {
        for column in relation.design.iter().flat_map(|design| &design.columns) {
            let position = relation.columns.iter().position(|own| own.name == column.name);
            let name =
                position.filter(|own| !relation.masks.contains_key(own)).and_then(|own| names[own].clone());
            numbers.extend(name.zip(column.identity.and_then(|identity| identity.next)));
        }
    }
    numbers.sort_by_key(|(_, next)| std::cmp::Reverse(next.abs()));
    numbers
}
