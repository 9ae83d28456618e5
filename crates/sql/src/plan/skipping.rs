//! What a load needs in order to leave out the rows that the server refuses: every check must fall within the
//! chunk of rows that sets it off, rather than at the end. A foreign key that cannot, because a row's parent may
//! come later, has its orphans rejected after the load.

use rowferry_core::{Chunks, Column, Step};

use super::{Planner, run};
use crate::Dialect;

impl<D: Dialect> Planner<'_, D> {
    /// Comes before the table's steps are planned.
    pub(super) fn choose_chunks(&mut self, has_own_staging: bool) {
        if !self.request.skips_rows {
            return;
        }
        let (target, facts) = (self.target, &self.target.facts);
        let mut own_keys = facts.foreign_keys.iter().filter(|key| key.parent == key.child);
        let obstacle = match () {
            _ if target.table.is_some() && !facts.is_transactional => "it has no transactions",
            _ if !self.dialect.has_savepoints() => "its database has no savepoints",
            _ if has_own_staging => "it has a staging table of your own",
            _ if self.checks_keys_by_statement() && own_keys.any(|key| key.rebuild.is_none()) => {
                "it refers to itself by a key that this user cannot drop"
            }
            _ => return self.plan.chunks = Some(Chunks::default()),
        };
        self.plan
            .notes
            .push(format!("a row that {} itself refuses stops the run, because {obstacle}", target.id));
    }

    /// Comes after them.
    pub(super) fn check_within_chunks(&mut self) {
        if self.plan.chunks.is_none() {
            return;
        }
        self.reject_new_orphans();
        // Rows cannot be written frozen under a savepoint.
        self.plan.starts_empty = false;
        // A row may refer to one in a later chunk, so a key to the table itself has to wait for the end.
        let keys = self.target.facts.foreign_keys.iter().filter(|key| key.parent == key.child);
        if self.checks_keys_by_statement() {
            for rebuild in keys.filter(|key| !self.links.drops(key)).filter_map(|key| key.rebuild.as_ref()) {
                self.steps.open.insert(0, run(&rebuild.drop));
                self.steps.rebuild.push(run(&rebuild.restore));
            }
        }
        if let Some([_, check]) = self.dialect.defer_constraints().filter(|_| !self.links.has_cycle) {
            self.steps.clear.push(run(check));
        }
    }

    fn checks_keys_by_statement(&self) -> bool {
        self.dialect.defer_constraints().is_some()
    }

    /// Has the staged rows applied after each chunk. A second table remembers their keys, so that a key which
    /// comes twice is refused however the chunks fall.
    pub(super) fn apply_by_chunk(&mut self, steps: Vec<Step>, renew: Vec<String>) {
        let mut apply = if self.request.mode.merges() { self.remember_keys() } else { Vec::new() };
        apply.extend(steps);
        self.plan.chunks = Some(Chunks { apply, renew });
    }

    fn remember_keys(&mut self) -> Vec<Step> {
        let (dialect, staging) = (self.dialect, self.plan.destination.clone());
        let key: Vec<Column> = self.key_columns().cloned().collect();
        let (seen, list) = (self.create_staging(&key).table, self.key_list());
        // An index on the start of long values cannot tell them apart, so a query does.
        let is_whole = self.index_key(&seen, "key_is_repeated", true);
        let mut steps = vec![run(format!("INSERT INTO {seen} ({list}) SELECT {list} FROM {staging}"))];
        if !is_whole {
            let count = format!("SELECT COUNT(*) FROM {seen} AS t WHERE {}", self.same_key("t", "s"));
            steps.push(self.expect_no_duplicate(format!(
                "SELECT {list} FROM {staging} AS s WHERE ({count}) > 1 LIMIT 1"
            )));
        }
        steps.extend(dialect.prepare_merge(&staging, &key.iter().collect::<Vec<_>>()).into_iter().map(run));
        steps.extend(self.reject_merged_orphans(&seen));
        steps
    }
}
