//! A load into a table that does not exist yet. The table appears with all its rows, or not at all.

use rowferry_core::{Column, Error, Mode, Result, StepKind, Strategy};

use super::{OwnRows, OwnTable, Planner, restore, run, step};
use crate::create::{Blueprint, Clauses};
use crate::{Dialect, Layout, TableId};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn create(&mut self, blueprint: &Blueprint) -> Result<()> {
        let (dialect, request, id) = (self.dialect, self.request, &self.target.id);
        let features = dialect.features();
        self.plan.creates = true;
        self.check_names()?;
        if request.mode.merges() && request.mode != Mode::Mirror && request.key.is_empty() {
            return Err(Error::usage(format!(
                "the mode {} needs a primary key, and {id} would get none",
                request.mode.name()
            ))
            .with_hint(super::merge::WITHOUT_KEY));
        }
        self.take_columns(blueprint);

        let can_use_twin = self.target.facts.rights.manage_tables;
        let is_linked = self.links.shares_transaction || !self.target.facts.referenced_by.is_empty();
        let wanted = self.wanted_strategy();
        // One transaction spares the server some commits, and lets it store the rows frozen.
        let is_best_alone = features.transactional_ddl
            && request.has_company
            && request.strategy().is_none()
            && !request.wants_resumable;
        self.set_strategy(if can_use_twin && !is_best_alone && !is_linked {
            wanted
        } else {
            wanted.min(Strategy::Rebuild)
        });
        let is_bulk = self.plan.strategy != Strategy::ThroughIndexes;
        let adds_key = features.adds_key_later && is_bulk;
        let drop_old = request.recreates.then(|| run(self.drop_table(id)));

        if features.transactional_ddl && self.plan.strategy != Strategy::Parallel {
            self.detach_referrers();
            let create = run(self.create_table(id, blueprint, adds_key, false));
            self.steps.create.extend(drop_old.into_iter().chain([create]));
            self.plan.starts_empty = true;
        } else if let Some(suspension) = dialect.suspend_foreign_keys().filter(|_| is_linked) {
            self.replace_after_commit(blueprint, suspension);
        } else if can_use_twin {
            let twin = OwnTable::Twin.id(id);
            self.commit_early(OwnRows::InTwin);
            if !self.plan.continues {
                self.steps.setup.push(run(self.create_table(&twin, blueprint, adds_key, is_bulk)));
            }
            if let Some((first, _)) =
                blueprint.movable_lines.first().filter(|_| is_bulk || self.plan.continues)
            {
                let lines: Vec<&str> =
                    blueprint.movable_lines.iter().map(|(_, line)| line.as_str()).collect();
                let add = format!("ALTER TABLE {} ADD {}", dialect.table(&twin), lines.join(", ADD "));
                self.steps.rebuild.push(restore(&twin, first, add));
            }
            let (rename, retired) = (dialect.rename_table(&twin, id), OwnTable::Retired.id(id));
            if features.transactional_ddl {
                self.steps.rebuild.extend(drop_old.into_iter().chain([run(rename)]));
            } else if request.recreates {
                self.swap_in_twin();
                self.steps.tidy.push(run(self.drop_table(&retired)));
            } else {
                self.steps.publish = Some(rename);
            }
        } else {
            // The user may create a table but not rename or drop one, so a failure leaves it there, empty.
            self.steps.setup.push(run(self.create_table(id, blueprint, false, false)));
        }
        if let Some(key) = self.primary_key(blueprint).filter(|_| adds_key) {
            self.steps.rebuild.push(run(format!("ALTER TABLE {} ADD {key}", self.table)));
        }
        // The table gets its name only after these steps.
        let is_twin = self.steps.publish.is_some() && dialect.style().layout == Layout::Separate;
        let twin = is_twin.then(|| OwnTable::Twin.id(id));
        for own in &blueprint.steps {
            let on_twin = twin.as_ref().map(|twin| dialect.on_twin(&own.statement, id, twin));
            let stage = if matches!(own.kind, StepKind::Tentative(_)) {
                &mut self.steps.attempts
            } else {
                &mut self.steps.rebuild
            };
            stage.push(step(on_twin.as_ref().unwrap_or(&own.statement), own.kind.clone()));
        }
        Ok(())
    }

    /// Drops the foreign keys to the old table. Those of tables that stay are added to the new one.
    fn detach_referrers(&mut self) {
        for key in &self.target.facts.referenced_by {
            let Some(rebuild) = key.droppable() else { continue };
            self.steps.open.push(run(&rebuild.drop));
            if !self.links.recreated.contains(&key.child) {
                // No table can be altered while checks on its rows are pending.
                self.steps.reattach.extend(self.dialect.defer_constraints().map(|[_, check]| run(check)));
                self.steps.reattach.push(run(&rebuild.restore));
            }
        }
    }

    /// Loads a twin in the unit's transaction. Foreign keys would follow the old table through a rename, but they
    /// keep its name when it is dropped, and so come to refer to the twin.
    fn replace_after_commit(&mut self, blueprint: &Blueprint, [suspend, resume]: [&str; 2]) {
        let (id, twin) = (&self.target.id, OwnTable::Twin.id(&self.target.id));
        self.set_strategy(Strategy::ThroughIndexes);
        self.plan.destination = self.dialect.table(&twin);
        self.steps.setup.extend([run(self.create_table(&twin, blueprint, false, false)), run(suspend)]);
        self.steps.undo.push(run(self.drop_table(&twin)));
        self.steps.retire.push(run(self.drop_table(id)));
        self.steps.install.push(run(self.dialect.rename_table(&twin, id)));
        self.steps.tidy.push(step(resume, StepKind::Optional));
    }

    /// The load is of the columns that the table does not compute.
    fn take_columns(&mut self, blueprint: &Blueprint) {
        let is_loaded = |clauses: &Clauses| clauses.generated.is_none();
        for (column, clauses) in blueprint.columns.iter().zip(&blueprint.clauses) {
            match is_loaded(clauses) {
                true => self.plan.columns.push(column.clone()),
                false => self.plan.computed.push(column.name.clone()),
            }
        }
        for part in &mut self.plan.key {
            *part = blueprint.clauses[..*part].iter().filter(|clauses| is_loaded(clauses)).count();
        }
    }

    /// Refuses names that the engine could not store.
    fn check_names(&self) -> Result<()> {
        let columns = self.request.columns.iter().map(|column| &column.name);
        for name in [&self.target.id.schema, &self.target.id.name].into_iter().chain(columns) {
            let problem = match name {
                _ if name.is_empty() => "is empty",
                _ if name.contains('\0') => "holds the character U+0000",
                _ => continue,
            };
            return Err(Error::usage(format!("the name {name:?} {problem}")).with_hint(
                "rename a table with --table SOURCE=SINK, and a column with --columns 'old AS new'",
            ));
        }
        Ok(())
    }

    fn primary_key(&self, blueprint: &Blueprint) -> Option<String> {
        let name = blueprint.key_name.as_ref().map(|name| format!("CONSTRAINT {name} ")).unwrap_or_default();
        let parts = words([&*self.key_list(), &blueprint.numbering.in_key]);
        let deferral = blueprint.key_deferral.as_deref().unwrap_or_default();
        (!self.plan.key.is_empty()).then(|| words([&*format!("{name}PRIMARY KEY ({parts})"), deferral]))
    }

    fn create_table(
        &self,
        id: &TableId,
        blueprint: &Blueprint,
        adds_key_later: bool,
        adds_indexes_later: bool,
    ) -> String {
        let dialect = self.dialect;
        let define = |(column, clauses): (&Column, &Clauses)| {
            let native = column.column_type.native.as_ref().map_or("", |native| &native.name);
            let column = Column { has_default: clauses.default.is_some(), ..column.clone() };
            let constraint = match &clauses.generated {
                Some(generated) => generated.clone(),
                None if column.nullable => String::new(),
                None => dialect.not_null(&self.target.id.name, &column, *id != self.target.id),
            };
            let default =
                clauses.default.as_ref().map(|value| format!("DEFAULT {value}")).unwrap_or_default();
            let others = clauses.others.iter().map(String::as_str);
            let (early, late) =
                if dialect.puts_not_null_last() { ("", &*constraint) } else { (&*constraint, "") };
            words(
                [&dialect.quote(&column.name), native, early, &default]
                    .into_iter()
                    .chain(others)
                    .chain([late]),
            )
        };
        let mut lines: Vec<String> = blueprint.columns.iter().zip(&blueprint.clauses).map(define).collect();
        lines.extend(self.primary_key(blueprint).filter(|_| !adds_key_later));
        lines.extend(
            blueprint.movable_lines.iter().filter(|_| !adds_indexes_later).map(|(_, line)| line.clone()),
        );
        lines.extend_from_slice(&blueprint.lines);
        let body = format!("CREATE TABLE {} (\n  {}\n)", dialect.table(id), lines.join(",\n  "));
        let options = dialect.table_options(&blueprint.columns, &self.request.key);
        words(
            [&body, &options, &blueprint.numbering.in_options]
                .into_iter()
                .chain(&blueprint.options)
                .map(String::as_str),
        )
    }
}

fn words<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
