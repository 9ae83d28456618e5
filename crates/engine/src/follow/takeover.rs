//! Gives the sink what it needs to take over, and no log carries: the counters that number new rows, and the
//! constraints that were held back or refused.

use std::collections::HashMap;

use rowferry_core::design::Design;
use rowferry_core::{
    Cancel, Error, Forgone, NextNumbers, Pipeline, Rehearsal, Result, Sink, StateChange, TableCopy,
};

use super::state::TableState;
use crate::ends::{in_sink, in_source};
use crate::planning::{Load, Part, Planning};
use crate::state::{Done, Saved, put};
use crate::{Connectors, Failed, Report, selection};

/// The entry that lists the constraints which the sink has refused.
const REFUSED: &str = "refused constraints";

/// A constraint that the sink refuses leaves the report incomplete.
pub(super) fn prepare(
    pipeline: &Pipeline,
    saved: &Saved,
    report: &mut Report,
    connectors: &dyn Connectors,
    cancel: &Cancel,
) -> Result<()> {
    let tables = TableState::read_all(saved)?;
    let pipeline = &Pipeline { rehearsal: Some(Rehearsal::Plan), ..pipeline.clone() };
    let ((mut source, mut sink), everything) =
        (crate::copy::open(pipeline, connectors, cancel)?, TableCopy::default());
    let (chosen, _) =
        selection::choose(pipeline, &everything, &mut |schema| source.list(schema)).map_err(in_source)?;
    let (fresh, none) = (&Saved::default(), &HashMap::new());
    let mut planning = Planning {
        pipeline,
        saved: fresh,
        resumes: false,
        finished: none,
        most_writers: 1,
        failed: Vec::new(),
    };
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

    let numbers: Vec<NextNumbers> =
        loads.iter().map(next_numbers).collect::<Result<_>>().map_err(in_source)?;
    let count = sink.advance_numbers(&numbers).map_err(in_sink)?;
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
        let forgone = sink.take_forgone();
        notes.extend(
            forgone.is_empty().then(|| "the foreign keys that waited for the cutover are built".to_owned()),
        );
        report.add_forgone(forgone);
    }
    report.notes.extend(notes);
    retry_refused(saved, &loads, &mut *sink, report).map_err(in_sink)
}

/// Adds what the sink refused in a snapshot to the constraints that a cutover tries again. A table that the snapshot
/// has created anew is rid of its earlier ones.
pub(super) fn remember_refused(saved: &Saved, report: &Report) -> Result<Option<StateChange>> {
    let earlier: Vec<Forgone> = saved.get("", REFUSED)?.unwrap_or_default();
    let is_kept = |own: &&Forgone| {
        !report.refused_constraints.contains(own)
            && !report.tables.iter().any(|table| table.created && table.source == own.table)
    };
    let all: Vec<&Forgone> = earlier.iter().filter(is_kept).chain(&report.refused_constraints).collect();
    Ok((!earlier.is_empty() || !all.is_empty()).then(|| put("", REFUSED, &all)))
}

fn retry_refused(saved: &Saved, loads: &[Load<'_>], sink: &mut dyn Sink, report: &mut Report) -> Result<()> {
    let is_wanted = |own: &Forgone| {
        let origin = own.constraint.as_ref().and_then(|constraint| constraint.origin.as_deref());
        let has_it = |design: &Design| {
            origin.is_none_or(|origin| design.constraint_names().any(|name| name == origin))
        };
        let mut relations = loads.iter().map(|load| &load.parts[0].relation);
        relations.any(|relation| relation.label == own.table && relation.design.as_deref().is_none_or(has_it))
    };
    for forgone in saved.get::<Vec<Forgone>>("", REFUSED)?.into_iter().flatten().filter(is_wanted) {
        let Some(step) = forgone.constraint.clone().map(|own| own.step()) else { continue };
        match sink.run(std::slice::from_ref(&step)) {
            Err(error) if Failed::can_record(&error) => {
                tracing::warn!("the sink still refuses {}: {}", step.statement, error.message());
                report.add_forgone(vec![forgone]);
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Of several shards, the furthest comes first.
fn next_numbers(load: &Load<'_>) -> Result<NextNumbers> {
    let mut numbers = Vec::new();
    for Part { relation, names, .. } in &load.parts {
        for column in relation.design.iter().flat_map(|design| &design.columns) {
            let position = relation.columns.iter().position(|own| own.name == column.name);
            let name =
                position.filter(|own| !relation.masks.contains_key(own)).and_then(|own| names[own].clone());
            let start = Design::unread_number(&column.name);
            let mut left_behind = relation.design.iter().flat_map(|design| &design.left_behind);
            if let Some(grant) =
                left_behind.find_map(|what| what.strip_prefix(&start)).filter(|_| name.is_some())
            {
                let problem =
                    format!("the user may not read the next number of {}.{}", relation.label, column.name);
                return Err(Error::usage(problem).with_hint(format!("{grant} to the source's user")));
            }
            numbers.extend(name.map(|name| (name, column.identity.and_then(|identity| identity.next))));
        }
        numbers.extend(names.iter().flatten().map(|name| (name.clone(), None)));
    }
    numbers.sort_by_key(|(_, next)| std::cmp::Reverse(next.map(i128::abs)));
    Ok(numbers)
}
