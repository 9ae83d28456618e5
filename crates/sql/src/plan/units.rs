//! Puts tables into units, each one transaction: those that foreign keys tie together, and small ones, for
//! which a commit each would cost more than their rows.

use std::collections::BTreeSet;

use rowferry_core::{LoadPlan, Orphans, Result, RunPlan, Standing, Step, StepKind, Strategy, Unit};

use super::{Stages, StagingNames, Task, links, plan_table, run, step};
use crate::Dialect;

/// A transaction keeps a few locks for each of its tables, and servers have room for some thousands.
const MOST_SMALL_TABLES: usize = 50;

pub(crate) fn plan(
    dialect: &impl Dialect,
    tasks: &mut [Task<'_>],
    staging_names: &StagingNames,
    can_keep_state: bool,
) -> Result<RunPlan> {
    let (groups, links) = links::group(dialect, tasks);
    let planned = tasks.iter_mut().zip(&links).enumerate().map(|(position, (task, links))| {
        let planned = plan_table(dialect, task, links, staging_names, can_keep_state);
        // The plan takes their room, which counts with thousands of tables.
        (task.blueprint, task.request.fit, task.request.columns) = Default::default();
        planned.map_err(|error| error.about(position))
    });
    let (loads, mut stages): (Vec<LoadPlan>, Vec<Stages>) = planned.collect::<Result<_>>()?;

    let is_small = |group: &Vec<usize>| {
        let &[only] = &group[..] else { return false };
        let (request, load, steps) = (&tasks[only].request, &loads[only], &stages[only]);
        let is_one_transaction = !load.writers_commit && steps.setup.is_empty() && steps.undo.is_empty();
        request.may_share_unit
            && !request.is_large
            && load.strategy == Strategy::ThroughIndexes
            && is_one_transaction
    };
    let is_to_do =
        |group: &Vec<usize>| !matches!(tasks[group[0]].request.standing, Standing::Finished { .. });
    let (small, mut groups): (Vec<Vec<usize>>, Vec<_>) =
        groups.into_iter().filter(is_to_do).partition(is_small);
    let has_parallel_units = dialect.features().parallel_writers;
    let writers = tasks.first().filter(|_| has_parallel_units).map_or(1, |task| task.request.most_writers);
    groups.extend(small.chunks((small.len() / (writers * 2)).clamp(1, MOST_SMALL_TABLES)).map(<[_]>::concat));
    groups.sort_by_key(|group| group.iter().copied().min());

    let schemas: BTreeSet<&str> = tasks
        .iter()
        .filter(|task| task.target.creates_schema)
        .map(|task| task.target.id.schema.as_str())
        .collect();
    let unit = |group: Vec<usize>| {
        let orphans_of =
            |&load: &usize| stages[load].orphans.iter().map(move |own| Orphans { load, ..own.clone() });
        let orphans = group.iter().flat_map(orphans_of).collect();
        let stages = group.iter().map(|&position| std::mem::take(&mut stages[position])).collect();
        Unit { orphans, ..assemble(dialect, loads[group[0]].writers_commit, group, stages) }
    };
    Ok(RunPlan {
        before: schemas
            .iter()
            .map(|schema| run(format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.quote(schema))))
            .collect(),
        after: Vec::new(),
        orphans: Vec::new(),
        units: groups.into_iter().map(unit).collect(),
        loads,
        can_keep_state,
        has_parallel_units,
    })
}

/// `tables` has parents before children.
fn assemble(
    dialect: &impl Dialect,
    writers_commit: bool,
    loads: Vec<usize>,
    mut tables: Vec<Stages>,
) -> Unit {
    let publish = tables[0].publish.take();
    let mut gather = |stage: fn(&mut Stages) -> &mut Vec<Step>, children_first: bool| {
        let mut all: Vec<Vec<Step>> = tables.iter_mut().map(|table| std::mem::take(stage(table))).collect();
        if children_first {
            all.reverse();
        }
        all.concat()
    };
    let (mut before, mut after) = (gather(|table| &mut table.setup, false), Vec::new());
    match (writers_commit, &publish) {
        (false, _) => before.push(run(dialect.begin())),
        (true, None) => after.push(run(dialect.begin())),
        (true, Some(_)) => {}
    }
    before.extend(gather(|table| &mut table.open, false));
    before.extend(gather(|table| &mut table.create, false));
    before.extend(gather(|table| &mut table.clear, true));
    after.extend(gather(|table| &mut table.ready, false));
    let (apply, evict) = (gather(|table| &mut table.apply, false), gather(|table| &mut table.evict, true));
    let steps =
        [gather(|table| &mut table.vacate, true), apply.clone(), gather(|table| &mut table.prune, true)]
            .concat();
    if evict.is_empty() {
        after.extend(steps);
    } else {
        let (lift, relink) =
            (gather(|table| &mut table.lift, false), gather(|table| &mut table.relink, false));
        let unless =
            gather(|table| &mut table.handovers, false).into_iter().map(|step| step.statement).collect();
        let listed: Vec<&str> = steps.iter().map(|step| step.statement.as_str()).collect();
        after.push(step(
            listed.join(";\n"),
            StepKind::Attempt { unless, steps, otherwise: [lift, evict, apply, relink].concat() },
        ));
    }
    after.extend(gather(|table| &mut table.rebuild, false));
    after.extend(gather(|table| &mut table.attempts, false));
    after.extend(gather(|table| &mut table.reattach, false));
    after.push(step(publish.unwrap_or("COMMIT".to_owned()), StepKind::Publish));
    after.extend(gather(|table| &mut table.retire, false));
    after.extend(gather(|table| &mut table.install, false));
    after.extend(gather(|table| &mut table.tidy, false));
    Unit { loads, before, after, orphans: Vec::new(), undo: gather(|table| &mut table.undo, false) }
}
