//! A load into a staging table, from which the sink table is then changed in one transaction.

use rowferry_core::{Column, Error, Kind, Mode, Result, Sending, Step, StepKind};

use super::links::refers_to_itself;
use super::{Planner, run, staging_schema, step};
use crate::{Dialect, Table, TableId};

const ALWAYS: &str = "1 = 1";
pub(super) const WITHOUT_KEY: &str = "name the key's columns with --key; use --mode mirror, complete or append, which need none; \
    or copy the other tables first, with --exclude TABLE or --on-error next-table";

/// A table that is made for one load.
pub(super) struct Staged {
    /// Quoted.
    pub table: String,
    clear: Vec<String>,
}

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn load_through_staging(&mut self, own_staging: Option<&Table>) -> Result<()> {
        let facts = &self.target.facts;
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
        let mut staging = self.plan.destination.clone();
        let by_chunk = created.as_ref().filter(|_| self.plan.chunks.is_some());
        let steps = if self.merges_by_key() {
            self.plan.wants_sifting = self.dialect.reads_back_cheaply(self.request.mode == Mode::Missing)
                && facts.is_transactional
                && self.leaves_equal_rows();
            if by_chunk.is_none() {
                self.prepare_merge(&staging, created.is_some());
                staging = self.set_changes_apart(&staging).unwrap_or(staging);
            }
            if let Sending::Changes { removed } = self.request.sending {
                self.steps.ready.extend(self.dialect.assume_cached().map(run));
                if self.request.mode == Mode::Mirror {
                    self.mirror_changes(removed);
                }
            }
            self.merge(&staging)
        } else {
            if self.request.mode == Mode::Mirror && self.target.has_rows {
                self.mirror_all();
            }
            let clear = if self.request.mode.replaces() { self.delete_all() } else { Vec::new() };
            if self.links.shares_transaction || by_chunk.is_some() {
                self.steps.clear.extend(clear)
            } else {
                self.steps.apply.extend(clear)
            }
            vec![run(self.insert(&staging))]
        };
        match by_chunk {
            Some(created) => self.apply_by_chunk(steps, created.clear.clone()),
            None => self.steps.apply.extend(steps),
        }
        Ok(())
    }

    /// A trigger can drop a new row without an error, and a merge has no count that would show it.
    fn expect_arrival(&self, staging: &str) -> Step {
        let (key_list, table, join) = (self.key_list(), &self.scope, self.same_key("t", "s"));
        self.expect_no_key(
            "a trigger or a rule on the sink table dropped a row or changed its key",
            format!(
                "SELECT {key_list} FROM {staging} AS s \
                 WHERE NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {join}) LIMIT 1"
            ),
        )
    }

    fn insert(&self, staging: &str) -> String {
        let columns = self.dialect.list(self.plan.columns.iter().map(|column| column.name.as_str()));
        let start = self.dialect.insert_into(&self.table, &columns);
        self.failing_on_conflict(format!("{start} SELECT {columns} FROM {staging} AS s"))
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

    fn staging_name(&self) -> String {
        let stem = self.request.options.staging.stem.as_ref().unwrap_or(&self.target.id.name);
        self.staging_names.fresh(stem, self.dialect.features().name_limit.most)
    }

    pub(super) fn create_staging(&mut self, columns: &[Column]) -> Staged {
        let (dialect, features, name) = (self.dialect, self.dialect.features(), self.staging_name());
        let (table, is_temporary) = match staging_schema(dialect, self.request, self.target) {
            Some(schema) => (dialect.table(&TableId { schema, name }), false),
            None => (dialect.temporary_table(&name), true),
        };
        let create = dialect.create_staging(&table, &self.table, columns, is_temporary);
        let clear = dialect.clear_staging(&table, &create, is_temporary);
        self.before_staging(create);
        let drop = format!("DROP TABLE IF EXISTS {table}");
        self.steps.undo.extend((!features.transactional_ddl && !is_temporary).then(|| run(&drop)));
        self.steps.tidy.push(step(drop, StepKind::Optional));
        Staged { table, clear }
    }

    /// Indexes the key in an empty staging table. Returns whether the index has its whole values, without which it
    /// is not unique.
    pub(super) fn index_key(&mut self, table: &str, name: &str, is_unique: bool) -> bool {
        let (dialect, key): (_, Vec<&Column>) = (self.dialect, self.key_columns().collect());
        let types: Vec<_> = key.iter().map(|column| &column.column_type).collect();
        let prefixes = dialect.index_prefixes(&types).unwrap_or_else(|| vec![None; key.len()]);
        let part = |(column, prefix): (&&Column, &Option<u32>)| {
            dialect.quote(&column.name) + &prefix.map(|length| format!("({length})")).unwrap_or_default()
        };
        let parts = key.iter().zip(&prefixes).map(part).collect::<Vec<_>>().join(", ");
        let index = dialect.quote(&format!("{name}_{}", rowferry_core::short_hash([table])));
        let is_whole = prefixes.iter().all(Option::is_none);
        let unique = if is_unique && is_whole { "UNIQUE " } else { "" };
        self.before_staging(format!("CREATE {unique}INDEX {index} ON {table} ({parts})"));
        is_whole
    }

    /// Runs DDL for a staging table within the transaction, unless it would commit that.
    pub(super) fn before_staging(&mut self, statement: String) {
        let is_transactional = self.dialect.features().transactional_ddl;
        if is_transactional { &mut self.steps.open } else { &mut self.steps.setup }.push(run(statement));
    }

    fn prepare_merge(&mut self, staging: &str, holds_only_ours: bool) {
        self.prepare_join(staging);
        if !(holds_only_ours && self.keys_stay_distinct()) {
            self.steps.ready.push(self.expect_distinct_keys(staging));
        }
    }

    /// Does the work of a primary key that the engine only declares, where all the rows are this load's.
    pub(super) fn check_declared_key(&mut self) {
        let (request, target) = (self.request, self.target);
        let has_key =
            !self.plan.key.is_empty() && target.table.as_ref().is_none_or(|table| !table.key.is_empty());
        let fills = !target.has_rows || request.mode.replaces() || request.mode == Mode::Mirror;
        let is_whole = fills && matches!(request.sending, Sending::All);
        if !self.dialect.enforces_primary_keys() && has_key && is_whole && !self.keys_stay_distinct() {
            let table = if self.plan.writers_commit { &self.plan.destination } else { &self.scope };
            self.steps.rebuild.push(self.expect_distinct_keys(table));
        }
    }

    fn expect_distinct_keys(&self, table: &str) -> Step {
        let key_list = self.key_list();
        self.expect_no_duplicate(format!(
            "SELECT {key_list} FROM {table} GROUP BY {key_list} HAVING COUNT(*) > 1 LIMIT 1"
        ))
    }

    pub(super) fn prepare_join(&mut self, staging: &str) {
        let index = self.dialect.index_staging(staging, &self.key_columns().collect::<Vec<_>>());
        if let Some(index) = index.filter(|_| self.request.options.staging.table.is_none()) {
            self.before_staging(index);
        }
        let statements = self.dialect.prepare_merge(staging, &self.key_columns().collect::<Vec<_>>());
        self.steps.ready.extend(statements.into_iter().map(run));
    }

    fn leaves_equal_rows(&self) -> bool {
        self.changes().1 != ALWAYS && !self.links.is_disturbed
    }

    /// Most rows of a large merge are usually equal, and one join that drops them saves a second. Returns the
    /// table of the others.
    fn set_changes_apart(&mut self, staging: &str) -> Option<String> {
        let (dialect, table, (assignments, differs)) = (self.dialect, &self.scope, self.changes());
        let has_two_joins = !assignments.is_empty() && self.request.mode != Mode::Missing;
        let is_bulk = self.request.is_large && matches!(self.request.sending, Sending::All);
        let pays = has_two_joins && is_bulk && self.target.has_rows && self.leaves_equal_rows();
        let first =
            self.key_columns().next().filter(|_| pays && self.target.facts.rights.create_temporary)?;
        let (join, first) = (self.same_key("t", "s"), dialect.quote(&first.name));
        let query = format!(
            "SELECT s.* FROM {staging} AS s LEFT JOIN {table} AS t ON {join} WHERE t.{first} IS NULL OR {differs}"
        );
        let changed = dialect.quote(&self.staging_name());
        self.steps.ready.extend(dialect.set_apart(&changed, &query)?.into_iter().map(run));
        self.prepare_join(&changed);
        Some(changed)
    }

    /// Updates the rows that differ and inserts those that are missing. An upsert would instead lock or
    /// rewrite equal rows, and on some engines be set off by any unique key.
    fn merge(&mut self, staging: &str) -> Vec<Step> {
        let (dialect, table) = (self.dialect, &self.scope.clone());
        let (join, (assignments, differs)) = (self.same_key("t", "s"), self.changes());
        let updates = !assignments.is_empty() && self.request.mode != Mode::Missing;
        let columns: Vec<String> =
            self.plan.columns.iter().map(|column| dialect.quote(&column.name)).collect();
        let matched = updates.then_some((&assignments[..], &*differs));
        if let Some(merge) = dialect.merge(table, staging, &join, matched, &columns) {
            return vec![run(merge)];
        }
        let mut update = Vec::new();
        if updates {
            let (before, after) = self.watch_old_values(staging, &differs);
            let statement =
                self.failing_on_conflict(dialect.update_from(table, staging, &assignments, &join, &differs));
            update.extend(
                before
                    .into_iter()
                    .chain([step(statement, self.watch_update(staging, &differs))])
                    .chain(after),
            );
        }
        let insert =
            format!("{} WHERE NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {join})", self.insert(staging));
        let mut changes = [update, vec![run(insert)]];
        // An update may free a unique value for a new row but, in such a table, it may also refer to one.
        if refers_to_itself(self.target.facts.foreign_keys.iter()) && dialect.suspend_foreign_keys().is_none()
        {
            changes.reverse();
        }
        let check = self.target.facts.has_triggers.then(|| self.expect_arrival(staging));
        changes.into_iter().flatten().chain(check).collect()
    }

    /// A trigger can cancel a row's update without an error. That is a fault unless the row is equal anyway.
    fn watch_update(&self, staging: &str, is_updated: &str) -> StepKind {
        let (_, differences) = self.mapped_changes();
        let is_stored = self.target.table.as_ref().is_some_and(|table| table.is_stored);
        if !self.target.facts.has_triggers || !is_stored || differences.is_empty() {
            return StepKind::Run;
        }
        let pairs = format!("FROM {staging} AS s JOIN {} AS t ON {}", self.scope, self.same_key("t", "s"));
        let key: Vec<String> =
            self.key_columns().map(|column| format!("s.{}", self.dialect.quote(&column.name))).collect();
        let check = self.expect_no_key(
            "a trigger or a rule on the sink table cancelled an update, and a row still differs",
            format!("SELECT {} {pairs} WHERE {} LIMIT 1", key.join(", "), any_of(&differences)),
        );
        StepKind::Update {
            count: format!("SELECT COUNT(*) {pairs} WHERE {is_updated}"),
            check: Box::new(check),
        }
    }

    /// Whether the key is the source's own, of types whose values no conversion or collation can make equal.
    fn keys_stay_distinct(&self) -> bool {
        let is_exact = |&part: &usize| {
            let kinds = (self.request.columns[part].kind(), self.plan.columns[part].kind());
            matches!(
                kinds,
                (Kind::Int { .. }, Kind::Int { .. } | Kind::Decimal { scale: 0.., .. })
                    | (Kind::Uuid, Kind::Uuid)
            )
        };
        self.request.key_is_unique && self.request.key == self.plan.key && self.plan.key.iter().all(is_exact)
    }

    /// `query` selects the key's columns.
    pub(super) fn expect_no_duplicate(&self, query: String) -> Step {
        self.expect_no_key("the source has a duplicate key, as the sink compares keys", query)
    }

    fn expect_no_key(&self, problem: &str, query: String) -> Step {
        let columns = self.key_columns().map(|column| column.name.clone()).collect();
        step(query, StepKind::ExpectNoRow { problem: problem.to_owned(), columns })
    }

    /// True when the rows under these two aliases have one key.
    pub(super) fn same_key(&self, left: &str, right: &str) -> String {
        let equal = |column: &Column| {
            let name = self.dialect.quote(&column.name);
            self.dialect.same_key(&format!("{left}.{name}"), &format!("{right}.{name}"), column)
        };
        self.key_columns().map(equal).collect::<Vec<_>>().join(" AND ")
    }

    /// The copied columns that an update may change.
    pub(super) fn changeable(&self) -> impl Iterator<Item = &Column> {
        let may_differ = |&(position, column): &(usize, &Column)| {
            !self.plan.key.contains(&position) || may_be_respelt(column)
        };
        self.plan.columns.iter().enumerate().filter(may_differ).map(|(_, column)| column)
    }

    /// For each of those: what it is set to, and when it differs.
    fn mapped_changes(&self) -> (Vec<(String, String)>, Vec<String>) {
        let dialect = self.dialect;
        self.changeable()
            .map(|column| {
                let name = dialect.quote(&column.name);
                let differs = dialect.differs(&format!("t.{name}"), &format!("s.{name}"), column);
                ((name.clone(), format!("s.{name}")), differs)
            })
            .unzip()
    }

    /// What an update sets, and the condition under which it must.
    pub(super) fn changes(&self) -> (Vec<(String, String)>, String) {
        let (dialect, columns) = (self.dialect, &self.plan.columns);
        let (mut assignments, mut differences) = self.mapped_changes();
        let table = self.target.table.as_ref().filter(|_| self.request.mode == Mode::Overwrite);
        for (position, unmapped) in table.iter().flat_map(|table| table.columns.iter().enumerate()) {
            let is_key = table.is_some_and(|table| table.key.contains(&position));
            if !unmapped.generated && !is_key && columns.iter().all(|column| column.name != unmapped.name) {
                let spelt_out = self.target.facts.defaults.iter().find(|(name, _)| *name == unmapped.name);
                let default = spelt_out.map_or("DEFAULT", |(_, expression)| expression);
                assignments.push((dialect.quote(&unmapped.name), default.to_owned()));
                // A default may differ each time that it is computed, so no row counts as equal.
                differences = vec![ALWAYS.to_owned()];
            }
        }
        (assignments, any_of(&differences))
    }
}

/// Whether a key can match under the sink's collation or type, and still be spelt differently.
pub(super) fn may_be_respelt(column: &Column) -> bool {
    matches!(column.kind(), Kind::Text { .. } | Kind::Other)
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
            .with_hint(WITHOUT_KEY);
    }
    let names: Vec<&str> = table.key.iter().map(|&part| table.columns[part].name.as_str()).collect();
    Error::usage(format!(
        "the mode {mode} needs the whole primary key of {} ({})",
        table.id,
        names.join(", ")
    ))
    .with_hint("add the missing columns to those that are copied")
}
