//! Foreign keys among the sink's existing tables.
//!
//! Tables that they tie together are loaded in one transaction, parents first, and cleared children first, so
//! no failure can leave old children with new parents. A key that no order can satisfy, because it closes a
//! cycle, is dropped and added again in that transaction or, where DDL would commit, checked by a query.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use rowferry_core::{Mode, Result, Sending, Standing, Step, StepKind, Strategy};

use super::{Planner, Task, run, step};
use crate::{Dialect, ForeignKey, TableId};

/// What one table's plan must allow for, because of the others in its unit.
#[derive(Clone, Default)]
pub(super) struct Links {
    pub shares_transaction: bool,
    /// Another table's rows arrive only at its merge, so this one's must wait until then too.
    pub must_stage: bool,
    /// The foreign keys on or to this table that are dropped for the load, by table and name.
    pub dropped: Vec<(TableId, String)>,
    /// Whether a key that stays in place closes a cycle.
    pub has_cycle: bool,
    /// Whether rows that break a key which is checked only after the load are rejected then.
    pub rejects_orphans: bool,
    /// Whether a cascade or a trigger that the run sets off may change its rows, so that an equal row may not stay so.
    pub is_disturbed: bool,
    /// The tables of the unit that new ones replace.
    pub recreated: Rc<HashSet<TableId>>,
}

impl Links {
    pub fn drops(&self, key: &ForeignKey) -> bool {
        self.dropped.iter().any(|(table, name)| *table == key.child && *name == key.name)
    }
}

/// The tasks' positions in groups, parents first, and each task's links.
pub(super) fn group(dialect: &impl Dialect, tasks: &[Task<'_>]) -> (Vec<Vec<usize>>, Vec<Links>) {
    let features = dialect.features();
    let is_to_do = |task: &Task<'_>| !matches!(task.request.standing, Standing::Finished { .. });
    let positions: HashMap<&TableId, usize> = tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| is_to_do(task))
        .map(|(position, task)| (&task.target.id, position))
        .collect();
    let keys_of = |child: usize| {
        let keys = tasks[child].target.facts.foreign_keys.iter().filter(move |_| is_to_do(&tasks[child]));
        keys.filter_map(|key| Some((key, *positions.get(&key.parent)?)))
            .filter(move |(_, parent)| *parent != child)
    };
    let mut parents: Vec<Vec<usize>> =
        (0..tasks.len()).map(|child| keys_of(child).map(|(_, parent)| parent).collect()).collect();
    // A key that the engine does not enforce is known only to its parent, and ties the two together all the same.
    for (parent, task) in tasks.iter().enumerate().filter(|(_, task)| is_to_do(task)) {
        for &child in task.target.facts.referenced_by.iter().filter_map(|key| positions.get(&key.child)) {
            if child != parent && !parents[child].contains(&parent) {
                parents[child].push(parent);
            }
        }
    }
    if !features.parallel_writers {
        // With one writer it costs nothing to replace all tables at once, whether keys are enforced or not.
        let atomic: Vec<usize> = positions
            .values()
            .copied()
            .filter(|&position| tasks[position].request.mode == Mode::CompleteAtomic)
            .collect();
        let first = atomic.iter().min();
        atomic
            .iter()
            .filter(|&position| Some(position) != first)
            .for_each(|&position| parents[position].extend(first));
    }
    if !dialect.enforces_foreign_keys() {
        // A mirror checks them itself, for which children must be mended before their parents lose rows.
        let mirrors =
            tasks.iter().enumerate().filter(|(_, task)| task.request.mode == Mode::Mirror && is_to_do(task));
        for (parent, task) in mirrors {
            let children = task.target.facts.referenced_by.iter().filter_map(|key| positions.get(&key.child));
            children.for_each(|&child| parents[child].push(parent));
        }
    }
    let groups = rowferry_core::linked_groups(&parents);

    let mut links = vec![Links::default(); tasks.len()];
    groups.iter().for_each(|group| link(dialect, tasks, group, &mut links));
    let with_triggers = tasks.iter().filter(|task| task.target.facts.has_triggers).count();
    // A cascade may pass through tables outside the run, so it can reach any table that has a foreign key.
    let has_cascade = tasks.iter().any(may_cascade);
    for (links, facts) in links.iter_mut().zip(tasks.iter().map(|task| &task.target.facts)) {
        links.is_disturbed =
            with_triggers > usize::from(facts.has_triggers) || has_cascade && !facts.foreign_keys.is_empty();
    }
    (groups, links)
}

/// Whether the load may change or delete values that a foreign key refers to.
fn may_cascade(Task { request, target, .. }: &Task<'_>) -> bool {
    let Some(table) = &target.table else { return false };
    let keeps_keys = !(request.key_is_named || request.mode.replaces() || request.mode == Mode::Mirror);
    let is_kept =
        |name: &String| keeps_keys && table.key.iter().any(|&part| table.columns[part].name == *name);
    let own = target.facts.foreign_keys.iter().filter(|key| key.parent == target.id);
    own.chain(&target.facts.referenced_by).any(|key| !key.parent_columns.iter().all(is_kept))
}

/// Decides how one group's rows get past the keys among its tables.
fn link(dialect: &impl Dialect, tasks: &[Task<'_>], group: &[usize], links: &mut [Links]) {
    let members = || group.iter().map(|&position| &tasks[position]);
    let places: HashMap<&TableId, usize> =
        members().enumerate().map(|(place, task)| (&task.target.id, place)).collect();
    let places = &places;
    // Each with the places of its child and its parent.
    let keys = || {
        members().enumerate().flat_map(|(child, task)| {
            let keys = task.target.facts.foreign_keys.iter();
            keys.filter_map(move |key| Some((key, child, *places.get(&key.parent)?)))
        })
    };
    let (is_shared, suspends) = (group.len() > 1, dialect.suspend_foreign_keys().is_some());
    let must_stage = is_shared
        && members()
            .any(|task| task.request.mode.merges() && (task.target.has_rows || task.request.key_is_named));
    let is_empty = members().all(|task| !task.target.has_rows && task.request.mode != Mode::CompleteAtomic);
    let is_bulk = members().all(|task| task.request.strategy() != Some(Strategy::ThroughIndexes))
        && if is_empty {
            members().any(|task| task.request.is_large)
        } else {
            members().all(|task| task.request.mode == Mode::Complete)
        };
    let recreated: Rc<HashSet<TableId>> =
        Rc::new(members().filter(|task| task.request.recreates).map(|task| task.target.id.clone()).collect());
    let has_late_keys = keys().any(|(_, child, parent)| parent >= child)
        || suspends && !recreated.is_empty()
        || members().any(|task| !task.target.facts.idle_keys.is_empty());
    let rejects_orphans = has_late_keys
        && members().all(|task| task.request.skips_rows)
        && (suspends || keys().all(|(key, ..)| key.rebuild.is_some()));

    let mut has_cycle = false;
    for (key, child, parent) in keys() {
        let (ends, closes_cycle) = ([group[child], group[parent]], parent > child);
        let is_replaced = |&end: &usize| tasks[end].request.mode.replaces() && !tasks[end].request.skips_rows;
        // A key that spares a table's old rows spares those that take their place, which may be the same ones.
        if key.rebuild.is_some() && (is_bulk && child != parent || closes_cycle || rejects_orphans)
            || key.unchecked.is_some() && ends.iter().all(is_replaced)
        {
            ends.iter().for_each(|&end| links[end].dropped.push((key.child.clone(), key.name.clone())));
        } else {
            has_cycle |= closes_cycle;
        }
    }
    // Suspending the checks for one table suspends them for all.
    has_cycle |=
        suspends && is_shared && (!recreated.is_empty() || keys().any(|(_, child, parent)| child == parent));
    for &position in group {
        let dropped = std::mem::take(&mut links[position].dropped);
        let recreated = Rc::clone(&recreated);
        links[position] = Links {
            is_disturbed: false,
            shares_transaction: is_shared,
            must_stage,
            dropped,
            has_cycle,
            rejects_orphans,
            recreated,
        };
    }
}

pub(super) fn refers_to_itself<'a>(mut keys: impl Iterator<Item = &'a ForeignKey>) -> bool {
    keys.any(|key| key.parent == key.child)
}

impl<D: Dialect> Planner<'_, D> {
    /// Refuses to delete rows that others may refer to unseen. A key that neither acts nor is suspended refuses by itself.
    pub(super) fn check_hidden_referrers(&self) -> Result<()> {
        let (mode, target) = (self.request.mode, self.target);
        let deletes = match self.request.sending {
            Sending::Changes { removed } => !removed.is_empty(),
            _ => mode.replaces() || mode == Mode::Mirror,
        };
        let may_be_suspended = mode == Mode::Mirror || self.are_keys_suspended();
        match target.facts.hidden_referrers.iter().find(|key| key.acts_on_delete || may_be_suspended) {
            Some(key) if deletes && target.has_rows => Err(key.refusal("delete rows of", &target.id)),
            _ => Ok(()),
        }
    }

    /// Adds the steps that get the rows past the table's foreign keys, and check them after all.
    pub(super) fn follow_links(&mut self) {
        let (dialect, keys, steps) = (self.dialect, &self.target.facts.foreign_keys, &mut self.steps);
        for key in keys.iter().filter(|key| self.links.drops(key)) {
            let Some(rebuild) = key.droppable() else { continue };
            steps.open.insert(0, run(&rebuild.drop));
            steps.rebuild.push(run(&rebuild.restore));
        }
        if let Some([defer, check]) = dialect.defer_constraints().filter(|_| !self.plan.writers_commit) {
            steps.open.extend(self.links.has_cycle.then(|| run(defer)));
            // No table can be altered while checks on its rows are pending.
            if !steps.rebuild.is_empty() && (self.links.shares_transaction || !keys.is_empty()) {
                steps.rebuild.insert(0, run(check));
            }
        }
        let Some([suspend, resume]) = dialect.suspend_foreign_keys() else { return };
        if self.links.has_cycle || refers_to_itself(keys.iter()) {
            steps.setup.push(run(suspend));
            steps.tidy.push(step(resume, StepKind::Optional));
            steps.rebuild.extend(keys.iter().map(|key| find_orphan(dialect, key)));
        }
    }
}

pub(super) fn find_orphan(dialect: &impl Dialect, key: &ForeignKey) -> Step {
    let query =
        format!("SELECT {} {} LIMIT 1", child_columns(dialect, key).join(", "), orphaned_rows(dialect, key));
    step(query, StepKind::ExpectNoRow { problem: orphaned(key), columns: key.child_columns.clone() })
}

pub(super) fn orphaned(key: &ForeignKey) -> String {
    format!("a row of {} finds no row in {} by {}", key.child, key.parent, key.name)
}

/// A query that finds a row which uses the foreign key.
pub(crate) fn select_referring(dialect: &impl Dialect, key: &ForeignKey) -> String {
    format!("SELECT 1 {} LIMIT 1", referring_rows(dialect, key))
}

/// The child table has the alias `c` here and below.
fn child_columns(dialect: &impl Dialect, key: &ForeignKey) -> Vec<String> {
    key.child_columns.iter().map(|name| format!("c.{}", dialect.quote(name))).collect()
}

fn referring_rows(dialect: &impl Dialect, key: &ForeignKey) -> String {
    let all_set = child_columns(dialect, key).join(" IS NOT NULL AND ");
    format!("FROM {} AS c WHERE {all_set} IS NOT NULL", dialect.table(&key.child))
}

pub(super) fn orphaned_rows(dialect: &impl Dialect, key: &ForeignKey) -> String {
    let pairs = child_columns(dialect, key).into_iter().zip(&key.parent_columns);
    let join: Vec<String> =
        pairs.map(|(child, parent)| format!("p.{} = {child}", dialect.quote(parent))).collect();
    let parent = format!("SELECT 1 FROM {} AS p WHERE {}", dialect.table(&key.parent), join.join(" AND "));
    format!("{} AND NOT EXISTS ({parent})", referring_rows(dialect, key))
}
