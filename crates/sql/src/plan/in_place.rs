//! A load straight into an existing table, by one of the three strategies.

use rowferry_core::{Mode, Step, StepKind, Strategy};

use super::{OwnTable, Planner, run, step};
use crate::{Dialect, ForeignKey, Rebuildable};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn load_in_place(&mut self) {
        let (target, options) = (self.target, self.request.options);
        let (facts, rights) = (&target.facts, target.facts.rights);
        let transactional_ddl = self.dialect.features().transactional_ddl;
        let is_stored = target.table.as_ref().is_some_and(|table| table.is_stored);

        // Dropping an index locks readers out, a trigger may need it, and old rows would be indexed again.
        let keeps_indexes = self.mode() == Mode::CompleteAtomic
            || facts.has_triggers
            || !is_stored
            || target.has_rows && !self.mode().replaces();
        let wanted = if keeps_indexes { Strategy::ThroughIndexes } else { self.wanted_strategy() };
        let can_record = options.commit_drops && rights.manage_tables;
        // Writers commit one by one, so only an empty table can be put back, and none may wait for another's rows.
        let can_commit_early =
            !target.has_rows && (rights.truncate || rights.delete) && !self.refers_to_itself();
        let has_drops =
            !facts.indexes.is_empty() || facts.foreign_keys.iter().any(|key| key.rebuild.is_some());

        match wanted {
            Strategy::ThroughIndexes => self.in_one_transaction(Strategy::ThroughIndexes, false),
            Strategy::Parallel if can_commit_early && (can_record || !has_drops || !transactional_ddl) => {
                self.with_early_commits(wanted, can_record);
            }
            _ if transactional_ddl => self.in_one_transaction(Strategy::Rebuild, can_record),
            _ if can_commit_early => self.with_early_commits(Strategy::Rebuild, can_record),
            _ if target.has_rows && facts.is_replaceable && rights.manage_tables => self.through_twin(wanted),
            _ => self.in_one_transaction(Strategy::ThroughIndexes, false),
        }
    }

    fn in_one_transaction(&mut self, strategy: Strategy, can_record: bool) {
        self.set_strategy(strategy);
        let (target, facts) = (self.target, &self.target.facts);
        // Dropping a foreign key locks its parent until the commit, so that drop cannot wait for the load.
        let (mut held, mut recorded) = (Vec::new(), Vec::new());
        if strategy == Strategy::Rebuild {
            held.extend(&facts.indexes);
            for key in &facts.foreign_keys {
                match &key.rebuild {
                    Some(rebuild) if key.parent == target.id => held.push(rebuild),
                    Some(rebuild) if can_record => recorded.push(rebuild),
                    _ => {}
                }
            }
        }
        let forget_record = self.drop_with_record(&recorded);
        let orphan_checks = self.suspend_foreign_keys();
        self.plan.before.push(run(self.dialect.begin()));
        self.plan.before.extend(held.iter().rev().map(|index| run(&index.drop)));
        if self.mode().replaces() {
            self.clear();
        } else if !held.is_empty() && self.can_truncate() {
            // Emptying an empty table lets the rows be written frozen. The drops keep other writers out.
            let problem = format!("another session has just added rows to {}", target.id);
            let probe = format!("SELECT 1 FROM {} LIMIT 1", self.table);
            self.plan.before.push(step(probe, StepKind::ExpectNoRow { problem, columns: Vec::new() }));
            self.clear();
        }
        self.plan.after.extend(held.iter().chain(&recorded).map(|index| run(&index.restore)));
        self.plan.after.extend(orphan_checks.into_iter().chain(forget_record));
        self.publish();
    }

    /// The rows are committed before the indexes are rebuilt.
    fn with_early_commits(&mut self, strategy: Strategy, can_record: bool) {
        self.set_strategy(strategy);
        let facts = &self.target.facts;
        let foreign_keys = facts.foreign_keys.iter().filter_map(|key| key.rebuild.as_ref());
        let dropped: Vec<&Rebuildable> =
            facts.indexes.iter().chain(foreign_keys).filter(|_| can_record).collect();
        let verb = if facts.rights.truncate { "TRUNCATE TABLE" } else { "DELETE FROM" };
        self.plan.undo.push(step(format!("{verb} {}", self.table), StepKind::RemoveOwnRows));
        let forget_record = self.drop_with_record(&dropped);
        self.plan.writers_commit = true;
        self.plan.after.push(run(self.dialect.begin()));
        self.plan.after.extend(dropped.iter().map(|index| run(&index.restore)).chain(forget_record));
        self.publish();
    }

    /// Replaces the rows of a table whose engine cannot take back a TRUNCATE.
    pub(super) fn through_twin(&mut self, strategy: Strategy) {
        self.set_strategy(strategy);
        let (dialect, id) = (self.dialect, &self.target.id);
        let (twin, retired) = (OwnTable::Twin.id(id), OwnTable::Retired.id(id));
        let facts = &self.target.facts;
        let on_twin = |statement: &String| run(dialect.on_twin(statement, id, &twin));
        self.plan.destination = dialect.table(&twin);
        self.plan.before.push(run(dialect.create_like(&twin, id)));
        self.plan.before.extend(facts.twin_setup.iter().map(on_twin));
        self.plan.before.extend(facts.indexes.iter().rev().map(|index| on_twin(&index.drop)));
        self.plan.writers_commit = true;
        self.plan.after.extend(facts.indexes.iter().map(|index| on_twin(&index.restore)));
        self.plan.after.push(step(dialect.swap_tables(id, &twin, &retired), StepKind::Publish));
        self.plan.after.push(step(self.drop_table(&retired), StepKind::Optional));
        self.plan.undo.push(run(self.drop_table(&twin)));
    }

    /// TRUNCATE would show an older reader an empty table, which an atomic replacement must not.
    fn can_truncate(&self) -> bool {
        self.target.facts.rights.truncate
            && self.dialect.features().transactional_ddl
            && self.mode() != Mode::CompleteAtomic
    }

    fn clear(&mut self) {
        if self.can_truncate() {
            self.plan.before.push(run(format!("TRUNCATE TABLE {}", self.table)));
            self.plan.starts_empty = true;
        } else if self.target.has_rows {
            self.plan.before.push(run(format!("DELETE FROM {}", self.table)));
        }
    }

    fn refers_to_itself(&self) -> bool {
        self.target.facts.foreign_keys.iter().any(|key| key.parent == self.target.id)
    }

    /// Where rows of a table that refers to itself would have to come in order, stops the checks for the
    /// load, and returns the steps that make up for them before the commit.
    pub(super) fn suspend_foreign_keys(&mut self) -> Vec<Step> {
        let dialect = self.dialect;
        let Some(suspend) = dialect.suspend_foreign_keys().filter(|_| self.refers_to_itself()) else {
            return Vec::new();
        };
        self.plan.before.push(run(suspend));
        let check = |key: &ForeignKey| {
            let pairs = key.child_columns.iter().zip(&key.parent_columns);
            let join: Vec<String> = pairs
                .map(|(child, parent)| format!("p.{} = c.{}", dialect.quote(parent), dialect.quote(child)))
                .collect();
            let parent =
                format!("SELECT 1 FROM {} AS p WHERE {}", dialect.table(&key.parent), join.join(" AND "));
            let problem = format!("the foreign key {} finds no row in {}", key.name, key.parent);
            let query = format!("{} AND NOT EXISTS ({parent}) LIMIT 1", referring_rows(dialect, key));
            step(query, StepKind::ExpectNoRow { problem, columns: key.child_columns.clone() })
        };
        self.target.facts.foreign_keys.iter().map(check).collect()
    }
}

/// A query that finds a row which uses the foreign key.
pub(crate) fn select_referring(dialect: &impl Dialect, key: &ForeignKey) -> String {
    referring_rows(dialect, key) + " LIMIT 1"
}

fn referring_rows(dialect: &impl Dialect, key: &ForeignKey) -> String {
    let columns: Vec<String> =
        key.child_columns.iter().map(|name| format!("c.{}", dialect.quote(name))).collect();
    let (list, all_set) = (columns.join(", "), columns.join(" IS NOT NULL AND "));
    format!("SELECT {list} FROM {} AS c WHERE {all_set} IS NOT NULL", dialect.table(&key.child))
}
