//! A load straight into an existing table, by one of the three strategies.

use rowferry_core::{Mode, Step, StepKind, Strategy};

use super::links::refers_to_itself;
use super::{OwnRows, OwnTable, Planner, count_rows, restore, run, step};
use crate::{Dialect, Rebuildable};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn load_in_place(&mut self) {
        let (target, mode) = (self.target, self.request.mode);
        let (facts, rights) = (&target.facts, target.facts.rights);
        let transactional_ddl = self.dialect.features().transactional_ddl;
        let is_stored = target.table.as_ref().is_some_and(|table| table.is_stored);

        // Dropping an index locks readers out, a trigger may need it, and old rows would be indexed again.
        let keeps_indexes = mode == Mode::CompleteAtomic
            || facts.has_triggers
            || !is_stored
            || target.has_rows && !mode.replaces();
        let wanted = if keeps_indexes { Strategy::ThroughIndexes } else { self.wanted_strategy() };
        let can_record = self.request.options.commit_drops && rights.manage_tables;
        // Writers commit one by one, so only an empty table can be put back, and none may wait for another's rows.
        let can_commit_early = !target.has_rows
            && self.can_keep_state
            && self.dialect.shares_indexed_tables()
            && (self.may_truncate() || rights.delete)
            && !self.links.shares_transaction
            && !refers_to_itself(facts.foreign_keys.iter());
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
            for key in facts.foreign_keys.iter().filter(|key| !self.links.drops(key)) {
                match &key.rebuild {
                    Some(rebuild) if key.parent == target.id => held.push(rebuild),
                    Some(rebuild) if can_record => recorded.push(rebuild),
                    _ => {}
                }
            }
        }
        self.steps.open.extend(held.iter().rev().map(|index| run(&index.drop)));
        self.steps.rebuild.extend(held.iter().map(|index| run(&index.restore)));
        self.drop_with_record(&recorded);
        if self.request.mode.replaces() {
            self.clear();
        } else if !held.is_empty() && self.can_truncate() {
            // Emptying an empty table lets the rows be written frozen. The drops keep other writers out.
            let probe = self.expect_empty(format!("another session has just added rows to {}", target.id));
            self.steps.clear.push(probe);
            self.clear();
        }
    }

    /// The rows are committed before the indexes are rebuilt.
    fn with_early_commits(&mut self, strategy: Strategy, can_record: bool) {
        self.set_strategy(strategy);
        self.commit_early(OwnRows::InTable);
        let count = count_rows(self.dialect, &self.target.id);
        self.steps.undo.push(step(self.empty_table(), StepKind::RemoveOwnRows { count, own_rows: 0 }));
        let facts = &self.target.facts;
        let foreign_keys = facts.foreign_keys.iter().filter_map(|key| key.rebuild.as_ref());
        let dropped: Vec<&Rebuildable> =
            facts.indexes.iter().chain(foreign_keys).filter(|_| can_record).collect();
        self.drop_with_record(&dropped);
    }

    /// Replaces the rows of a table whose engine cannot take back a TRUNCATE.
    pub(super) fn through_twin(&mut self, strategy: Strategy) {
        self.set_strategy(strategy);
        self.commit_early(OwnRows::InTwin);
        let (dialect, id, facts) = (self.dialect, &self.target.id, &self.target.facts);
        let twin = OwnTable::Twin.id(id);
        let on_twin = |statement: &String| dialect.on_twin(statement, id, &twin);
        if !self.plan.continues {
            let drops = facts.indexes.iter().rev().map(|index| &index.drop);
            self.steps.setup.push(run(dialect.create_like(&twin, id)));
            self.steps.setup.extend(facts.twin_setup.iter().chain(drops).map(on_twin).map(run));
        }
        self.steps
            .rebuild
            .extend(facts.indexes.iter().map(|index| restore(&twin, &index.name, on_twin(&index.restore))));
        self.swap_in_twin();
    }

    pub(super) fn swap_in_twin(&mut self) {
        let (dialect, id) = (self.dialect, &self.target.id);
        let (twin, retired) = (OwnTable::Twin.id(id), OwnTable::Retired.id(id));
        self.steps.publish = Some(dialect.swap_tables(id, &twin, &retired));
        let problem = format!("cannot replace {id}: a foreign key that the user cannot see refers to it");
        let kind = StepKind::Retire { swap_back: dialect.swap_tables(id, &retired, &twin), problem };
        self.steps.tidy.push(step(self.drop_table(&retired), kind));
    }

    fn may_truncate(&self) -> bool {
        let facts = &self.target.facts;
        facts.rights.truncate && facts.referenced_by.iter().all(|key| self.links.drops(key))
    }

    /// Within the load's transaction. TRUNCATE would show an older reader an empty table, which an atomic
    /// replacement must not.
    pub(super) fn can_truncate(&self) -> bool {
        self.may_truncate()
            && self.dialect.features().transactional_ddl
            && self.request.mode != Mode::CompleteAtomic
    }

    /// The quickest statement that empties the table, outside the load's transaction.
    pub(super) fn empty_table(&self) -> String {
        let is_free = self.target.facts.rights.truncate && self.target.facts.referenced_by.is_empty();
        format!("{} {}", if is_free { "TRUNCATE TABLE" } else { "DELETE FROM" }, self.scope)
    }

    fn clear(&mut self) {
        if self.can_truncate() {
            self.steps.clear.push(run(format!("TRUNCATE TABLE {}", self.scope)));
            self.plan.starts_empty = true;
        } else if self.target.has_rows {
            let steps = self.delete_all();
            self.steps.clear.extend(steps);
        }
    }

    /// A trigger can keep a row from being deleted, without an error.
    pub(super) fn delete_all(&self) -> Vec<Step> {
        let mut steps = vec![run(format!("DELETE FROM {}", self.scope))];
        if self.target.facts.has_triggers {
            steps.push(
                self.expect_empty("a trigger or a rule on the sink table keeps its old rows".to_owned()),
            );
        }
        steps
    }

    fn expect_empty(&self, problem: String) -> Step {
        let probe = format!("SELECT 1 FROM {} LIMIT 1", self.scope);
        step(probe, StepKind::ExpectNoRow { problem, columns: Vec::new() })
    }
}
