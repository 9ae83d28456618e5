//! A load into a staging table, from which the sink table is then changed in one transaction.

use std::hash::{BuildHasher, RandomState};

use rowferry_core::{Column, Error, Kind, Mode, Result, StepKind};

use super::links::refers_to_itself;
use super::{Planner, run, step};
use crate::{Dialect, Table, TableId};

/// A table that is made for one load.
pub(super) struct Staged {
    /// Quoted.
    pub table: String,
    clear: Vec<String>,
}

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn load_through_staging(&mut self, own_staging: Option<&Table>) -> Result<()> {
        let (dialect, facts) = (self.dialect, &self.target.facts);
        if self.request.mode == Mode::CompleteAtomic && !facts.is_transactional {
            return Err(Error::usage(format!(
                "{} has no transactions, so it cannot be replaced atomically",
                self.target.id
            ))
            .with_hint("use --mode complete, or a transactional storage engine"));
        }
        self.plan.is_repeatable =
            facts.is_transactional || self.request.mode.merges() || self.request.mode.replaces();
        let created = match own_staging {
            Some(staging) => self.use_own_staging(staging).map(|()| None)?,
            None => Some(self.create_staging(&self.plan.columns.clone())),
        };
        if let Some(created) = &created {
            self.plan.destination = created.table.clone();
        }
        let staging = self.plan.destination.clone();
        let columns = dialect.list(self.plan.columns.iter().map(|column| column.name.as_str()));
        let insert =
            format!("{} SELECT {columns} FROM {staging} AS s", dialect.insert_into(&self.table, &columns));
        let insert = self.failing_on_conflict(insert);
        let by_chunk = created.as_ref().filter(|_| self.plan.chunks.is_some());
        let statements = if self.request.mode.merges() {
            if by_chunk.is_none() {
                self.prepare_merge(&staging);
            }
            self.merge(&staging, &insert)
        } else {
            let clear = self.request.mode.replaces().then(|| run(format!("DELETE FROM {}", self.scope)));
            if self.links.shares_transaction || by_chunk.is_some() {
                self.steps.clear.extend(clear)
            } else {
                self.steps.apply.extend(clear)
            }
            vec![insert]
        };
        match by_chunk {
            Some(created) => self.apply_by_chunk(statements, created.clear.clone()),
            None => self.steps.apply.extend(statements.into_iter().map(run)),
        }
        Ok(())
    }

    fn failing_on_conflict(&self, statement: String) -> String {
        if self.target.facts.hides_conflicts {
            self.dialect.failing_on_conflict(statement)
        } else {
            statement
        }
    }

    fn use_own_staging(&mut self, staging: &Table) -> Result<()> {
        if staging.id == self.target.id || self.request.relation.identity.as_ref() == Some(&staging.identity)
        {
            return Err(Error::usage(format!(
                "the staging table {} is the source or the sink itself",
                staging.id
            )));
        }
        // Values are checked against the sink's types, so a different one here could change them unseen.
        for Column { name, column_type, .. } in &self.plan.columns {
            let twin = staging.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
            if twin.is_none_or(|twin| twin.column_type.native != column_type.native) {
                return Err(Error::usage(format!(
                    "the staging table {} has no column {name} {column_type}",
                    staging.id
                ))
                .with_hint("give it the sink table's columns and types, or name no staging table"));
            }
        }
        self.plan.destination = self.dialect.table(&staging.id);
        if !(self.request.options.staging.keep_rows && self.request.mode == Mode::Incremental) {
            self.steps.open.push(run(format!("DELETE FROM {}", self.plan.destination)));
        }
        Ok(())
    }

    /// A temporary table is preferred, as not even a kill leaves it behind.
    pub(super) fn create_staging(&mut self, columns: &[Column]) -> Staged {
        let (dialect, staging) = (self.dialect, &self.request.options.staging);
        let features = dialect.features();
        let suffix = format!("repdb{:012}", RandomState::new().hash_one(()) % 1_000_000_000_000);
        let mut name = staging.stem.clone().unwrap_or_else(|| self.target.id.name.clone());
        while dialect.name_length(&name) + suffix.len() > features.max_name_length {
            name.pop();
        }
        name += &suffix;
        let is_temporary = staging.schema.is_none() && self.target.facts.rights.create_temporary;
        let table = if is_temporary {
            dialect.quote(&name)
        } else {
            let schema = staging.schema.as_ref().map(|schema| schema.stored(features.default_case));
            dialect.table(&TableId { schema: schema.unwrap_or_else(|| self.target.id.schema.clone()), name })
        };
        let create = dialect.create_staging(&table, &self.table, columns, is_temporary);
        let clear = dialect.clear_staging(&table, &create, is_temporary);
        self.before_staging(create);
        let drop = format!("DROP TABLE IF EXISTS {table}");
        self.steps.undo.extend((!features.transactional_ddl && !is_temporary).then(|| run(&drop)));
        self.steps.tidy.push(step(drop, StepKind::Optional));
        Staged { table, clear }
    }

    /// Runs DDL for a staging table within the transaction, unless it would commit that.
    pub(super) fn before_staging(&mut self, statement: String) {
        let is_transactional = self.dialect.features().transactional_ddl;
        if is_transactional { &mut self.steps.open } else { &mut self.steps.setup }.push(run(statement));
    }

    fn prepare_merge(&mut self, staging: &str) {
        let (dialect, key_list, steps) = (self.dialect, self.key_list(), &mut self.steps.apply);
        let key: Vec<&Column> = self.plan.key.iter().map(|&part| &self.plan.columns[part]).collect();
        steps.extend(dialect.prepare_merge(staging, &key).into_iter().map(run));
        steps.push(step(
            format!("SELECT {key_list} FROM {staging} GROUP BY {key_list} HAVING COUNT(*) > 1 LIMIT 1"),
            StepKind::ExpectNoRow {
                problem: "the source has a duplicate key, as the sink compares keys".to_owned(),
                columns: key.iter().map(|column| column.name.clone()).collect(),
            },
        ));
    }

    /// Updates the rows that differ and inserts those that are missing. An upsert would instead lock or
    /// rewrite equal rows, and on some engines be set off by any unique key.
    fn merge(&self, staging: &str, insert: &str) -> Vec<String> {
        let (dialect, table) = (self.dialect, &self.scope);
        let key: Vec<&Column> = self.plan.key.iter().map(|&part| &self.plan.columns[part]).collect();
        let equal = |column: &&Column| {
            let name = dialect.quote(&column.name);
            dialect.same_key(&format!("t.{name}"), &format!("s.{name}"), column)
        };
        let join = key.iter().map(equal).collect::<Vec<_>>().join(" AND ");

        let update = self.update(staging, &join).filter(|_| self.request.mode != Mode::Missing);
        let insert = format!("{insert} WHERE NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {join})");
        let mut changes = [update, Some(insert)];
        // An update may free a unique value for a new row but, in such a table, it may also refer to one.
        if refers_to_itself(self.target.facts.foreign_keys.iter()) && dialect.suspend_foreign_keys().is_none()
        {
            changes.reverse();
        }
        changes.into_iter().flatten().collect()
    }

    fn update(&self, staging: &str, join: &str) -> Option<String> {
        let (dialect, columns) = (self.dialect, &self.plan.columns);
        // A text key can match under the sink's collation and still be spelt differently.
        let may_differ = |&(position, column): &(usize, &Column)| {
            !self.plan.key.contains(&position) || matches!(column.kind(), Kind::Text { .. })
        };
        let (mut assignments, mut differences): (Vec<(String, String)>, Vec<String>) =
            (columns.iter().enumerate().filter(may_differ))
                .map(|(_, column)| {
                    let name = dialect.quote(&column.name);
                    let differs = dialect.differs(&format!("t.{name}"), &format!("s.{name}"), column);
                    ((name.clone(), format!("s.{name}")), differs)
                })
                .unzip();
        let table = self.target.table.as_ref().filter(|_| self.request.mode == Mode::Overwrite);
        for (position, unmapped) in table.iter().flat_map(|table| table.columns.iter().enumerate()) {
            let is_key = table.is_some_and(|table| table.key.contains(&position));
            if !unmapped.generated && !is_key && columns.iter().all(|column| column.name != unmapped.name) {
                let spelt_out = self.target.facts.defaults.iter().find(|(name, _)| *name == unmapped.name);
                let default = spelt_out.map_or("DEFAULT", |(_, expression)| expression);
                assignments.push((dialect.quote(&unmapped.name), default.to_owned()));
                // A default may differ each time that it is computed, so no row counts as equal.
                differences = vec!["1 = 1".to_owned()];
            }
        }
        let update = || dialect.update_from(&self.scope, staging, &assignments, join, &any_of(&differences));
        (!assignments.is_empty()).then(|| self.failing_on_conflict(update()))
    }
}

/// Joins with OR in groups, since engines limit how deep an expression may be.
fn any_of(conditions: &[String]) -> String {
    let groups: Vec<String> = conditions.chunks(100).map(|group| group.join(" OR ")).collect();
    if groups.len() == 1 { groups.concat() } else { format!("({})", groups.join(") OR (")) }
}

pub(super) fn no_usable_key(table: &Table, mode: Mode) -> Error {
    let mode = mode.name();
    if table.key.is_empty() {
        return Error::usage(format!("the mode {mode} needs a primary key, and {} has none", table.id))
            .with_hint("add one, name its columns with --key, or use --mode append or --mode complete");
    }
    let names: Vec<&str> = table.key.iter().map(|&part| table.columns[part].name.as_str()).collect();
    Error::usage(format!(
        "the mode {mode} needs the whole primary key of {} ({})",
        table.id,
        names.join(", ")
    ))
    .with_hint("add the missing columns to those that are copied")
}
