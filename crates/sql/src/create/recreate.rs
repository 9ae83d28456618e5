//! A new table in the place of one that others refer to. They must be in the run, and keep their foreign keys.

use std::collections::HashMap;

use rowferry_core::{Error, Result, Standing};

use crate::plan::{OwnTable, Task};
use crate::{Dialect, ForeignKey, LoadFacts, TableId};

fn positions(tasks: &[Task<'_>]) -> HashMap<TableId, usize> {
    tasks.iter().enumerate().map(|(position, task)| (task.target.id.clone(), position)).collect()
}

fn refusal(key: &ForeignKey, obstacle: &str) -> Error {
    Error::usage(format!(
        "cannot recreate {}: {} refers to it by {}, {obstacle}",
        key.parent, key.child, key.name
    ))
    .with_hint(
        "copy both in one run with --mode complete, use --on-drift alter, or drop that foreign key first",
    )
}

/// Has each task whose table is replaced see none but the keys to it, which its plan then looks after.
pub(super) fn forget_old_tables(dialect: &impl Dialect, tasks: &mut [Task<'_>]) -> Result<()> {
    let parents: Vec<usize> =
        (0..tasks.len()).filter(|&position| tasks[position].request.recreates).collect();
    let positions = if parents.is_empty() { HashMap::new() } else { positions(tasks) };
    for parent in parents {
        let target = &mut tasks[parent].target;
        if !target.facts.rights.manage_tables || target.table.as_ref().is_some_and(|table| !table.is_stored) {
            let message =
                format!("cannot recreate {}: it is not a table that the user may replace", target.id);
            return Err(Error::usage(message).about(parent));
        }
        if let Some(key) = target.facts.hidden_referrers.first() {
            return Err(key.refusal("recreate", &target.id).about(parent));
        }
        let mut referenced_by = std::mem::take(&mut target.facts.referenced_by);
        referenced_by.retain(|key| key.child != target.id);
        let (rights, has_rows) = (target.facts.rights, target.has_rows);
        for key in &referenced_by {
            let refuse = |obstacle| refusal(key, obstacle).about(parent);
            let child =
                &mut tasks[*positions.get(&key.child).ok_or_else(|| refuse("and is not in the run"))?];
            let is_new =
                child.request.mode.replaces() || matches!(child.request.standing, Standing::Finished { .. });
            if has_rows && child.target.has_rows && !is_new {
                return Err(refuse("and keeps its old rows"));
            }
            let LoadFacts { foreign_keys: keys, idle_keys, .. } = &mut child.target.facts;
            if dialect.suspend_foreign_keys().is_some() {
                // The child's rows are checked before the twin takes the name.
                let own = keys.iter_mut().filter(|own| own.name == key.name);
                own.for_each(|own| own.parent = OwnTable::Twin.id(&key.parent));
            } else if key.droppable().is_some() {
                keys.retain(|own| own.name != key.name);
                idle_keys.extend(key.rebuild.is_some().then(|| key.clone()));
            } else if dialect.enforces_foreign_keys() {
                return Err(refuse("which cannot be dropped and added again"));
            }
        }
        let target = &mut tasks[parent].target;
        (target.table, target.facts) = (None, LoadFacts { referenced_by, ..LoadFacts::bare(rights) });
    }
    Ok(())
}

/// Refuses a new table that the key of a table which stays could not refer to.
pub(super) fn check_referrers(dialect: &impl Dialect, tasks: &[Task<'_>]) -> Result<()> {
    let mut parents = tasks.iter().enumerate().filter(|(_, task)| task.request.recreates).peekable();
    let positions = if parents.peek().is_none() { HashMap::new() } else { positions(tasks) };
    for (position, Task { request, target, blueprint, .. }) in parents {
        for key in &target.facts.referenced_by {
            let Some((child, new)) =
                tasks[positions[&key.child]].target.table.as_ref().zip(blueprint.as_ref())
            else {
                continue;
            };
            let end = |(own, theirs): (&String, &String)| {
                let own = child.columns.iter().find(|column| column.name.eq_ignore_ascii_case(own))?;
                let part = new.columns.iter().position(|column| column.name.eq_ignore_ascii_case(theirs))?;
                dialect.can_refer(&own.column_type, &new.columns[part].column_type).then_some(part)
            };
            let parts: Option<Vec<usize>> =
                key.child_columns.iter().zip(&key.parent_columns).map(end).collect();
            let is_unique = |parts: Vec<usize>| {
                let mut keys = new.unique_keys.iter().chain([&request.key]);
                keys.any(|key| key.len() == parts.len() && parts.iter().all(|part| key.contains(part)))
            };
            if !parts.is_some_and(is_unique) {
                return Err(
                    refusal(key, "which the new table would have no matching key for").about(position)
                );
            }
        }
    }
    Ok(())
}
