//! Makes a table equal to the source, given the rows that differ and the keys that are left over.
//!
//! The gentle way updates rows in place. It deletes first, which frees unique values, unless rows may refer to
//! the table: then it deletes last, when they have moved on. Only if a unique key is tripped even so, as by two
//! rows that swap their values, is that undone and the forceful way taken: with the foreign keys to the table
//! lifted, every row that differs is deleted and inserted again, and then the keys are checked. Neither way
//! deletes a row that an enforced key still refers to, so nothing cascades.

use rowferry_core::{Column, LoadPlan, Step, StepKind};

use super::links::{find_orphan, refers_to_itself};
use super::merge::may_be_respelt;
use super::{Planner, run, step};
use crate::{Dialect, ForeignKey};

/// Rows of the table: those that meet a row of a derived table, if there is one, and the filter, if there is one.
struct Doomed {
    matching: Option<Matching>,
    filter: Option<String>,
}

struct Matching {
    rows: String,
    join: String,
}

impl<'a, D: Dialect> Planner<'a, D> {
    /// Clears the table within the filter, to be filled from the staging table.
    pub(super) fn mirror_all(&mut self) {
        let doomed = Doomed { matching: None, filter: self.filter() };
        self.steps.vacate = self.delete_unreferenced(&doomed);
    }

    /// `removed` has the key's columns as the sink was read, and is empty if no row is left over.
    pub(super) fn mirror_changes(&mut self, removed: &[Column]) {
        let staging = self.plan.destination.clone();
        let gone = (!removed.is_empty()).then(|| self.stage_removals(removed));
        self.steps.ready.extend(self.find_collision(&staging, gone.as_deref()));

        let mut evicted = Vec::new();
        if let Some(gone) = &gone {
            // A key that is only respelt is updated in place.
            let kept = self.same_key("g", "s");
            let unless_kept = format!(" WHERE NOT EXISTS (SELECT 1 FROM {staging} AS s WHERE {kept})");
            let doomed =
                Doomed { matching: Some(self.matching(gone, &unless_kept, true)), filter: self.filter() };
            let steps = self.delete_unreferenced(&doomed);
            let is_referred_to = self.incoming_keys().next().is_some();
            *if is_referred_to { &mut self.steps.prune } else { &mut self.steps.vacate } = steps;
            evicted.push(doomed);
        }
        let mut columns = self.target.table.iter().flat_map(|table| &table.columns);
        let can_evict = columns
            .all(|column| column.generated || self.plan.columns.iter().any(|own| own.name == column.name));
        let handovers: Vec<Step> =
            self.incoming_keys().filter_map(|key| self.find_handover(key, &staging, can_evict)).collect();
        if can_evict {
            evicted.push(Doomed { matching: Some(self.matching(&staging, "", false)), filter: None });
            self.steps.handovers = handovers;
        } else {
            self.steps.ready.extend(handovers);
            self.incoming_keys().for_each(|key| self.respell_alone(key, &staging));
        }
        self.evict(&evicted);
    }

    /// Finds a value that rows may refer to and that passes to another row or, if asked, is respelt. Updating its
    /// row in place would take the referring rows along by `ON UPDATE`, though they are to keep the value.
    fn find_handover(&self, key: &ForeignKey, staging: &str, or_respelt: bool) -> Option<Step> {
        let dialect = self.dialect;
        let (mut list, mut join, mut signs) = (Vec::new(), Vec::new(), Vec::new());
        if !self.key_columns().all(|column| key.parent_columns.contains(&column.name)) {
            signs.push(format!("NOT ({})", self.same_key("t", "s")));
        }
        for name in &key.parent_columns {
            let column = self.plan.columns.iter().find(|column| column.name == *name)?;
            let [old, new] = ["t", "s"].map(|alias| format!("{alias}.{}", dialect.quote(name)));
            join.push(dialect.same_key(&old, &new, column));
            if or_respelt && may_be_respelt(column) {
                signs.push(dialect.differs(&old, &new, column));
            }
            list.push(new);
        }
        if signs.is_empty() {
            return None;
        }
        let (list, table, join, signs) =
            (list.join(", "), &self.scope, join.join(" AND "), signs.join(" OR "));
        let query =
            format!("SELECT {list} FROM {staging} AS s JOIN {table} AS t ON {join} WHERE {signs} LIMIT 1");
        let problem = format!(
            "a value that {} refers to by {} must pass to another row of {}",
            key.child, key.name, key.parent
        );
        Some(step(query, StepKind::ExpectNoRow { problem, columns: key.parent_columns.clone() }))
    }

    /// Keeps a new spelling of a value from reaching the rows that refer to it by `ON UPDATE`. It is written with
    /// the keys suspended, which it cannot break; where they cannot be, it is refused.
    fn respell_alone(&mut self, key: &ForeignKey, staging: &str) {
        let dialect = self.dialect;
        let (mut assignments, mut join, mut signs) = (Vec::new(), vec![self.same_key("t", "s")], Vec::new());
        for name in &key.parent_columns {
            let Some(column) = self.plan.columns.iter().find(|column| column.name == *name) else { return };
            let [old, new] = ["t", "s"].map(|alias| format!("{alias}.{}", dialect.quote(name)));
            join.push(dialect.same_key(&old, &new, column));
            if may_be_respelt(column) {
                signs.push(dialect.differs(&old, &new, column));
                assignments.push((dialect.quote(name), new));
            }
        }
        if signs.is_empty() || self.are_keys_suspended() || !dialect.enforces_foreign_keys() {
            return;
        }
        let (table, join, signs) = (&self.scope, join.join(" AND "), signs.join(" OR "));
        if let Some([suspend, resume]) = dialect.suspend_foreign_keys() {
            let update = dialect.update_from(table, staging, &assignments, &join, &signs);
            return self.steps.ready.extend([run(suspend), run(update), run(resume)]);
        }
        let old: Vec<String> =
            key.parent_columns.iter().map(|name| format!("t.{}", dialect.quote(name))).collect();
        let columns = dialect.list(key.child_columns.iter().map(String::as_str));
        let query = format!(
            "SELECT {columns} FROM {} WHERE ({columns}) IN \
             (SELECT {} FROM {staging} AS s JOIN {table} AS t ON {join} WHERE {signs}) LIMIT 1",
            dialect.table(&key.child),
            old.join(", ")
        );
        let problem = format!(
            "a value of {} must be respelt, which could change the rows of {} that refer to it by {}",
            key.parent, key.child, key.name
        );
        self.steps
            .ready
            .push(step(query, StepKind::ExpectNoRow { problem, columns: key.child_columns.clone() }));
    }

    fn stage_removals(&mut self, removed: &[Column]) -> String {
        let key: Vec<Column> = self.key_columns().cloned().collect();
        let gone = self.create_staging(&key).table;
        self.prepare_join(&gone);
        let delivered = key.into_iter().zip(removed).map(|(column, read)| Column {
            column_type: self.dialect.delivered_type(&read.column_type, &column.column_type),
            ..column
        });
        let (label, parts) = (self.plan.label.clone(), (0..removed.len()).collect());
        self.plan.removals =
            Some(Box::new(LoadPlan::direct(label, gone.clone(), delivered.collect(), parts)));
        gone
    }

    /// Finds a new row that would take the place of one which the source has too, spelt otherwise.
    fn find_collision(&self, staging: &str, gone: Option<&str>) -> Option<Step> {
        let respelt = self.respelt(|_, name| format!("t.{name}"), |_, name| format!("s.{name}"))?;
        let stays = gone.map(|gone| {
            format!(" AND NOT EXISTS (SELECT 1 FROM {gone} AS g WHERE {})", self.same_key("t", "g"))
        });
        let names: Vec<String> =
            self.key_columns().map(|column| format!("s.{}", self.dialect.quote(&column.name))).collect();
        let (list, table, join) = (names.join(", "), &self.scope, self.same_key("t", "s"));
        let stays = stays.unwrap_or_default();
        Some(self.expect_no_duplicate(format!(
            "SELECT {list} FROM {staging} AS s JOIN {table} AS t ON {join} WHERE {respelt}{stays} LIMIT 1"
        )))
    }

    /// True when two keys that the sink takes for one are spelt differently; `None` if they cannot be.
    fn respelt(
        &self,
        left: impl Fn(usize, &str) -> String,
        right: impl Fn(usize, &str) -> String,
    ) -> Option<String> {
        let differs = |(part, column): (usize, &Column)| {
            let name = self.dialect.quote(&column.name);
            self.dialect.differs(&left(part, &name), &right(part, &name), column)
        };
        let all: Vec<String> = self
            .key_columns()
            .enumerate()
            .filter(|(_, column)| may_be_respelt(column))
            .map(differs)
            .collect();
        (!all.is_empty()).then(|| format!("({})", all.join(" OR ")))
    }

    /// The table keeps its own name and the other's columns lose theirs, so the user's filter means what it did.
    fn matching(&self, keys: &str, condition: &str, is_exact: bool) -> Matching {
        let own = |_, name: &str| format!("{}.{name}", self.table);
        let other = |part, _: &str| format!("rowferry_rows.rowferry_key_{part}");
        let (mut list, mut join) = (Vec::new(), Vec::new());
        for (part, column) in self.key_columns().enumerate() {
            let name = self.dialect.quote(&column.name);
            list.push(format!("g.{name} AS rowferry_key_{part}"));
            join.push(self.dialect.same_key(&own(part, &name), &other(part, &name), column));
        }
        join.extend(self.respelt(own, other).filter(|_| is_exact).map(|respelt| format!("NOT {respelt}")));
        let rows = format!("(SELECT {} FROM {keys} AS g{condition}) AS rowferry_rows", list.join(", "));
        Matching { rows, join: join.join(" AND ") }
    }

    fn filter(&self) -> Option<String> {
        self.request.filter.map(|filter| format!("({filter}\n)"))
    }

    fn delete(&self, doomed: &Doomed) -> Step {
        let filter = doomed.filter.as_deref().unwrap_or("1 = 1");
        run(match &doomed.matching {
            Some(Matching { rows, join }) => self.dialect.delete_matching(&self.scope, rows, join, filter),
            None => format!("DELETE FROM {} WHERE {filter}", self.scope),
        })
    }

    /// The foreign keys to the table, its own among them, that stay in place during the load.
    fn incoming_keys(&self) -> impl Iterator<Item = &'a ForeignKey> + use<'a, D> {
        let (facts, links) = (&self.target.facts, self.links);
        let own = facts.foreign_keys.iter().filter(|key| key.parent == key.child);
        facts.referenced_by.iter().chain(own).filter(|key| !links.drops(key))
    }

    pub(super) fn are_keys_suspended(&self) -> bool {
        self.dialect.suspend_foreign_keys().is_some()
            && (self.links.has_cycle || refers_to_itself(self.target.facts.foreign_keys.iter()))
    }

    fn delete_unreferenced(&mut self, doomed: &Doomed) -> Vec<Step> {
        if self.are_keys_suspended() {
            let checks = self.target.facts.referenced_by.iter().map(|key| find_orphan(self.dialect, key));
            self.steps.rebuild.extend(checks);
            return vec![self.delete(doomed)];
        }
        self.incoming_keys().map(|key| self.find_referrer(key, doomed)).chain([self.delete(doomed)]).collect()
    }

    fn find_referrer(&self, key: &ForeignKey, Doomed { matching, filter }: &Doomed) -> Step {
        let (dialect, table, filter) = (self.dialect, &self.scope, filter.as_deref().unwrap_or("1 = 1"));
        let (from, is_doomed) = match matching {
            Some(Matching { rows, join }) => (
                format!("{rows} JOIN {table} ON {join}"),
                format!("EXISTS (SELECT 1 FROM {rows} WHERE {join}) AND {filter}"),
            ),
            None => (table.clone(), filter.to_owned()),
        };
        let children = match key.child == key.parent {
            true => format!("(SELECT * FROM {table} WHERE CASE WHEN {is_doomed} THEN 1 ELSE 0 END = 0)"),
            false => dialect.table(&key.child),
        };
        let columns = dialect.list(key.child_columns.iter().map(String::as_str));
        let parents: Vec<String> =
            key.parent_columns.iter().map(|name| format!("{}.{}", self.table, dialect.quote(name))).collect();
        let query = format!(
            "SELECT {columns} FROM {children} AS c WHERE ({columns}) IN (SELECT {} FROM {from} WHERE {filter}) LIMIT 1",
            parents.join(", ")
        );
        let problem =
            format!("a row of {} must go, but one of {} refers to it by {}", key.parent, key.child, key.name);
        step(query, StepKind::ExpectNoRow { problem, columns: key.child_columns.clone() })
    }

    /// Plans the forceful way.
    fn evict(&mut self, evicted: &[Doomed]) {
        let dialect = self.dialect;
        let suspension = dialect.suspend_foreign_keys();
        for key in self.incoming_keys().filter(|_| !evicted.is_empty()) {
            if suspension.is_some() || !dialect.enforces_foreign_keys() {
                self.steps.relink.push(find_orphan(dialect, key));
            } else if let Some(rebuild) = &key.rebuild {
                self.steps.lift.push(run(&rebuild.drop));
                self.steps.relink.extend(dialect.defer_constraints().map(|[_, check]| run(check)));
                self.steps.relink.push(run(&rebuild.restore));
            } else {
                let guards: Vec<Step> =
                    evicted.iter().map(|doomed| self.find_referrer(key, doomed)).collect();
                self.steps.evict.extend(guards);
            }
        }
        let suspension = suspension.filter(|_| !evicted.is_empty() && !self.are_keys_suspended());
        let deletes: Vec<Step> = evicted.iter().map(|doomed| self.delete(doomed)).collect();
        self.steps.evict.extend(suspension.map(|[suspend, _]| run(suspend)));
        self.steps.evict.extend(deletes);
        self.steps.evict.extend(suspension.map(|[_, resume]| run(resume)));
    }
}
