//! What a load needs in order to leave out the rows that the server refuses: every check must fall within the
//! chunk of rows that sets it off, rather than at the end.

use rowferry_core::{Chunks, Column};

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
        // Rows cannot be written frozen under a savepoint.
        self.plan.starts_empty = false;
        // A row may refer to one in a later chunk, so a key to the table itself has to wait for the end.
        let keys = self.target.facts.foreign_keys.iter().filter(|key| key.parent == key.child);
        if self.checks_keys_by_statement() {
            for rebuild in keys.filter_map(|key| key.rebuild.as_ref()) {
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
    pub(super) fn apply_by_chunk(&mut self, statements: Vec<String>, renew: Vec<String>) {
        let (dialect, staging) = (self.dialect, self.plan.destination.clone());
        let mut apply = Vec::new();
        if self.request.mode.merges() {
            let key: Vec<Column> =
                self.plan.key.iter().map(|&part| self.plan.columns[part].clone()).collect();
            let (seen, list) = (self.create_staging(&key), self.key_list());
            let index =
                dialect.quote(&format!("key_is_repeated_{}", rowferry_core::short_hash([&*seen.table])));
            self.before_staging(format!("CREATE UNIQUE INDEX {index} ON {} ({list})", seen.table));
            apply.push(format!("INSERT INTO {} ({list}) SELECT {list} FROM {staging}", seen.table));
            apply.extend(dialect.prepare_merge(&staging, &key.iter().collect::<Vec<_>>()));
        }
        apply.extend(statements);
        self.plan.chunks = Some(Chunks { apply, renew });
    }
}
