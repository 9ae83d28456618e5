//! Gives the sink what it needs to take over, and no log carries: the counters that number new rows, and the foreign
//! keys that were held back.

use std::collections::HashMap;

use rowferry_core::{Cancel, Error, NextNumbers, Pipeline, Rehearsal, Result, TableCopy};

use super::state::TableState;
use crate::planning::{Load, Part, Planning};
use crate::state::{Done, Saved};
use crate::{Connectors, selection};

/// Returns notes for the report.
pub(super) fn prepare(
    pipeline: &Pipeline,
    tables: &[TableState],
    connectors: &dyn Connectors,
    cancel: &Cancel,
) -> Result<Vec<String>> {
    let (in_source, in_sink) = (|error: Error| error.context("source"), |error: Error| error.context("sink"));
    let pipeline = &Pipeline { rehearsal: Some(Rehearsal::Plan), ..pipeline.clone() };
    let ((mut source, mut sink), everything) =
        (crate::copy::open(pipeline, connectors, cancel)?, TableCopy::default());
    let (chosen, _) =
        selection::choose(pipeline, &everything, &mut |schema| source.list(schema)).map_err(in_source)?;
    let (saved, none) = (&Saved::default(), &HashMap::new());
    let mut planning =
        Planning { pipeline, saved, resumes: false, finished: none, most_writers: 1, failed: Vec::new() };
    let loads = planning.describe(chosen, &mut *source, sink.traits())?;
    let lacks_keys = |Part { relation, .. }: &Part<'_>| {
        let name = (relation.schema.as_ref(), relation.table.as_ref());
        tables.iter().any(|table| table.lacks_keys && (Some(&table.schema), Some(&table.name)) == name)
    };
    let done =
        |load: &Load<'_>| (load.key.clone(), Done { rows: 0, created: load.parts.iter().any(lacks_keys) });
    let finished: HashMap<String, Done> = loads.iter().map(done).collect();
    planning.finished = &finished;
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

    let count = sink.advance_numbers(&loads.iter().map(next_numbers).collect::<Vec<_>>()).map_err(in_sink)?;
    let mut notes = vec![format!("columns whose next number is now beyond the source's last: {count}")];
    if !others.is_empty() {
        notes.push(format!(
            "not carried over, and yours to set up before the sink is used: {}",
            others.join(", ")
        ));
    }
    if tables.iter().any(|table| table.lacks_keys) {
        let plan = planning.plan(&mut loads, &mut *sink)?;
        sink.run(&plan.after).map_err(in_sink)?;
        notes.push("the foreign keys that waited for the cutover are built".to_owned());
    }
    Ok(notes)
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
