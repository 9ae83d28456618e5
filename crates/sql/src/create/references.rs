//! Foreign keys. They are added when all tables are there, so neither order nor cycles matter.
//!
//! None is allowed to refuse rows that are already loaded: each is added unchecked, and then validated where the
//! engine knows the difference. A run that is resumed adds those that its tables still lack. Where rows may be
//! skipped, those that break a key are rejected first, as they would be by a table that was there.

use rowferry_core::design::{Action, Fit, Omission, Parent, Reference};
use rowferry_core::{Column, Kind, Orphans, Step, StepKind};

use super::names::{self, Names};
use super::{COLUMN_CHANGES, MERGED, NO_EQUIVALENT, refused, run};
use crate::plan::{self, Task};
use crate::{Dialect, ForeignKey, Layout, TableId};

/// A transaction keeps locks on both tables of each key, and servers have room for some thousands.
const KEYS_PER_TRANSACTION: usize = 200;
/// How long a chain of keys may be along which a type is passed on.
const LONGEST_CHAIN: usize = 8;

fn columns_of<'a>(task: &'a Task<'_>) -> &'a [Column] {
    match (&task.blueprint, &task.target.table) {
        (Some(blueprint), _) => &blueprint.columns,
        (None, Some(table)) => &table.columns,
        (None, None) => &[],
    }
}

/// The positions of the key's columns in the child and in the parent.
fn ends(
    tasks: &[Task<'_>],
    fit: &Fit<'_>,
    reference: &Reference,
    parent: &Parent,
) -> Option<Vec<(usize, usize)>> {
    let end = |(own, theirs): (&String, &String)| {
        let parent = columns_of(&tasks[parent.request]).iter().position(|column| column.name == *theirs);
        Some(fit.columns.get(own.as_str())?.position).zip(parent)
    };
    reference.columns.iter().zip(&parent.columns).map(end).collect()
}

fn references<'a>(
    fit: &'a Fit<'_>,
) -> impl Iterator<Item = (&'a Reference, &'a Result<Parent, &'static str>)> {
    fit.design.references.iter().zip(&fit.parents)
}

/// Gives a column its parent's type, where the sink needs that and no value can be the worse for it.
pub(super) fn match_types(dialect: &impl Dialect, tasks: &mut [Task<'_>]) {
    for _ in 0..LONGEST_CHAIN {
        let mut changes = Vec::new();
        for (child, task) in tasks.iter().enumerate().filter(|(_, task)| task.target.table.is_none()) {
            let Some(fit) = task.request.fit.as_ref().filter(|fit| !fit.is_merged) else { continue };
            for (reference, parent) in references(fit) {
                let Ok(parent) = parent else { continue };
                for (own, theirs) in ends(tasks, fit, reference, parent).unwrap_or_default() {
                    let (mine, wanted) =
                        (&columns_of(task)[own], &columns_of(&tasks[parent.request])[theirs]);
                    let is_enforced = !reference.is_unchecked && !fit.design.is_untyped;
                    let holds_values = match (mine.kind(), wanted.kind()) {
                        (Kind::Text { padded, .. }, Kind::Text { padded: other, .. }) if padded != other => {
                            false
                        }
                        (Kind::Text { max_chars: None, .. }, Kind::Text { .. }) => {
                            let parent = tasks[parent.request]
                                .request
                                .columns
                                .iter()
                                .find(|own| own.name == wanted.name);
                            is_enforced || parent.is_some_and(|parent| parent.kind() == mine.kind())
                        }
                        (own, other) => {
                            std::mem::discriminant(own) == std::mem::discriminant(other)
                                && (is_enforced || other.widened_for(own).is_none())
                        }
                    };
                    let is_chosen = task.request.types.iter().any(|(chosen, _)| *chosen == own);
                    if holds_values
                        && !is_chosen
                        && !dialect.can_refer(&mine.column_type, &wanted.column_type)
                    {
                        changes.push((child, own, wanted.column_type.clone()));
                    }
                }
            }
        }
        if changes.is_empty() {
            break;
        }
        for (child, position, column_type) in changes {
            tasks[child]
                .blueprint
                .iter_mut()
                .for_each(|own| own.columns[position].column_type = column_type.clone());
        }
    }
}

/// Returns the rows to reject and the steps for after all tables. A key that cannot be added later goes into the blueprint.
pub(super) fn add(
    dialect: &impl Dialect,
    tasks: &mut [Task<'_>],
    names: &mut Names,
) -> (Vec<Orphans>, Vec<Step>) {
    let style = dialect.style();
    let (mut orphans, mut additions, mut validations) = (Vec::new(), Vec::new(), Vec::new());
    for child in 0..tasks.len() {
        let task = &tasks[child];
        let (Some(fit), Some(_)) = (&task.request.fit, &task.blueprint) else { continue };
        let (id, mut lines, mut omissions) = (&task.target.id, Vec::new(), Vec::new());
        for (reference, parent) in references(fit) {
            let label = match &*reference.name {
                "" => format!("foreign key on {}", reference.columns.join(", ")),
                name => format!("foreign key {name}"),
            };
            let key = match parent
                .as_ref()
                .map_err(|reason| *reason)
                .and_then(|parent| Key::new(dialect, tasks, child, reference, parent))
            {
                Ok(key) => key,
                Err(reason) => {
                    omissions.push(Omission { what: label, reason });
                    continue;
                }
            };
            if (style.layout == Layout::Clauses || !dialect.takes_key_options()) && reference.is_deferrable {
                omissions.push(Omission { what: format!("deferral of {label}"), reason: NO_EQUIVALENT });
            }
            let mut existing = task.target.facts.foreign_keys.iter();
            let name = match existing
                .find(|own| own.parent == key.parent.target.id && own.child_columns == key.columns)
            {
                Some(own) => own.name.clone(),
                None => {
                    let name = match &*reference.name {
                        "" => names::made_up(id, key.columns.iter().copied(), "fkey"),
                        name => name.to_owned(),
                    };
                    let name = match style.layout {
                        Layout::Clauses => names.in_schema(id, &name),
                        _ if style.has_shared_check_names => names.in_schema(id, &name),
                        _ => names.in_table(id, "constraint", &name),
                    };
                    let line =
                        format!("CONSTRAINT {} {}", dialect.quote(&name), key.definition(dialect, reference));
                    lines.push(((label.clone(), name.clone()), line));
                    name
                }
            };
            if task.request.skips_rows && !reference.is_unchecked {
                orphans.push(plan::orphans(dialect, &key.of(task, &label), child, columns_of(task)));
            }
            if style.layout == Layout::Separate && !reference.is_unchecked {
                let statement =
                    format!("ALTER TABLE {} VALIDATE CONSTRAINT {}", dialect.table(id), dialect.quote(&name));
                let what = format!("validation of {label}, which binds only new rows");
                let forgone = refused(&task.request, id, what, Some(""), &statement);
                let kind = StepKind::Validate { table: child, is_slow: task.request.is_large, forgone };
                validations.push((task.request.relation.estimated_bytes, Step { statement, kind }));
            }
        }
        // Less is known of a parent that was there already.
        let has_new_parents =
            fit.parents.iter().flatten().all(|parent| tasks[parent.request].target.table.is_none());
        let is_certain = fit.design.flavour == style.flavour && has_new_parents;
        let alter = |clauses: String| format!("ALTER TABLE {} ADD {clauses}", dialect.table(id));
        match style.layout {
            Layout::Fixed => {}
            Layout::Clauses if is_certain && !lines.is_empty() => {
                let all: Vec<String> = lines.drain(..).map(|(_, line)| line).collect();
                additions.push(run(alter(all.join(", ADD "))));
            }
            layout => additions.extend(lines.drain(..).map(|((label, name), line)| {
                let statement = alter(if layout == Layout::Separate { line + " NOT VALID" } else { line });
                let kind = if is_certain {
                    StepKind::Run
                } else {
                    StepKind::Tentative(refused(&task.request, id, label, Some(&name), &statement))
                };
                Step { statement, kind }
            })),
        }
        if let Some(blueprint) = &mut tasks[child].blueprint {
            blueprint.lines.extend(lines.into_iter().map(|(_, line)| line));
            blueprint.omissions.append(&mut omissions);
        }
    }
    let [open, close] = dialect.suspend_foreign_keys().unwrap_or([dialect.begin(), "COMMIT"]).map(run);
    let batches =
        additions.chunks(KEYS_PER_TRANSACTION).map(|batch| match dialect.refused_key_ends_transaction() {
            true => batch.to_vec(),
            false => [std::slice::from_ref(&open), batch, std::slice::from_ref(&close)].concat(),
        });
    validations.sort_by_key(|(bytes, _)| std::cmp::Reverse(*bytes));
    (orphans, batches.flatten().chain(validations.into_iter().map(|(_, step)| step)).collect())
}

/// A foreign key that the sink can have, by the sink's names.
struct Key<'a> {
    columns: Vec<&'a str>,
    parent: &'a Task<'a>,
    parent_columns: Vec<&'a str>,
}

impl<'a> Key<'a> {
    fn new(
        dialect: &impl Dialect,
        tasks: &'a [Task<'a>],
        child: usize,
        reference: &Reference,
        parent: &Parent,
    ) -> Result<Self, &'static str> {
        let (task, layout) = (&tasks[child], dialect.style().layout);
        if !dialect.takes_constraints() || !dialect.takes_reference(reference) {
            return Err(NO_EQUIVALENT);
        }
        let fit = task.request.fit.as_ref().filter(|fit| !fit.is_merged).ok_or(MERGED)?;
        let mut ends =
            ends(tasks, fit, reference, parent).filter(|ends| !ends.is_empty()).ok_or(COLUMN_CHANGES)?;
        let parent = &tasks[parent.request];
        let (own, theirs) = (columns_of(task), columns_of(parent));
        let is_referred =
            |key: &&Vec<usize>| key.len() == ends.len() && ends.iter().all(|(_, part)| key.contains(part));
        let keys: Vec<Vec<usize>> = match (&parent.target.table, &parent.blueprint) {
            (None, Some(blueprint)) => {
                [std::slice::from_ref(&parent.request.key), &blueprint.unique_keys].concat()
            }
            // An interrupted run has built what it could of the source's keys.
            (Some(_), Some(_)) => {
                vec![parent.request.key.clone(), ends.iter().map(|(_, part)| *part).collect()]
            }
            (table, None) => table.iter().map(|table| table.key.clone()).collect(),
        };
        let key = keys
            .iter()
            .find(is_referred)
            .ok_or("its parent has no unique key on those columns at the sink")?;
        if !ends
            .iter()
            .all(|&(child, parent)| dialect.can_refer(&own[child].column_type, &theirs[parent].column_type))
        {
            return Err("the types at its two ends do not match at the sink");
        }
        if layout == Layout::Clauses {
            let has = |action| reference.on_delete == action || reference.on_update == action;
            if has(Action::SetDefault)
                || has(Action::SetNull) && ends.iter().any(|(child, _)| !own[*child].nullable)
            {
                return Err(NO_EQUIVALENT);
            }
            ends.sort_by_key(|(_, part)| key.iter().position(|own| own == part));
        }
        let (columns, parent_columns) =
            ends.iter().map(|&(child, parent)| (&*own[child].name, &*theirs[parent].name)).unzip();
        Ok(Self { columns, parent, parent_columns })
    }

    fn of(&self, child: &Task<'_>, label: &str) -> ForeignKey {
        let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
        ForeignKey {
            name: label.to_owned(),
            child: child.target.id.clone(),
            child_columns: owned(&self.columns),
            parent: self.parent.target.id.clone(),
            parent_columns: owned(&self.parent_columns),
            is_deferred: false,
            rebuild: None,
            unchecked: None,
        }
    }

    fn definition(&self, dialect: &impl Dialect, reference: &Reference) -> String {
        let [columns, parent_columns] =
            [&self.columns, &self.parent_columns].map(|names| dialect.list(names.iter().copied()));
        key_definition(dialect, reference, &columns, (&self.parent.target.id, &parent_columns))
    }
}

/// What follows a foreign key's name. The lists of columns are quoted.
pub(crate) fn key_definition(
    dialect: &impl Dialect,
    reference: &Reference,
    columns: &str,
    (id, parent_columns): (&TableId, &str),
) -> String {
    let (layout, has_options) = (dialect.style().layout, dialect.takes_key_options());
    let parent = if layout == Layout::Fixed { dialect.quote(&id.name) } else { dialect.table(id) };
    let mut definition = format!("FOREIGN KEY ({columns}) REFERENCES {parent} ({parent_columns})");
    if reference.matches_fully && layout == Layout::Separate && has_options {
        definition += " MATCH FULL";
    }
    for (event, action) in [("UPDATE", reference.on_update), ("DELETE", reference.on_delete)] {
        if action.changes_rows() || action == Action::Restrict && has_options {
            definition += &format!(" ON {event} {}", action.words());
        }
    }
    if reference.is_deferrable && layout != Layout::Clauses && has_options {
        definition += if reference.is_deferred { " DEFERRABLE INITIALLY DEFERRED" } else { " DEFERRABLE" };
    }
    definition
}
