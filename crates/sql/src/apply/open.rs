//! Finds, creates, alters and drops the tables that changes go to.

use rowferry_core::change::{Alteration, OpenTable, TableRequest};
use rowferry_core::design::{Design, Fit, IdentityForm};
use rowferry_core::{
    Column, Drift, Error, LoadOptions, LoadRequest, Lookup, Result, SinkTable, Strategy, TableName, failpoint,
};

use super::alter::{Alterer, Altering};
use super::table::Opened;
use super::{Applier, ChangeSyntax, computed, staging};
use crate::catalog::no_such_table;
use crate::plan::{self, Target, Task};
use crate::{Dialect, ForeignKey, Load, Table, create};

impl<S: Load> Applier<'_, S> {
    pub(super) fn target(&mut self, name: Option<&TableName>) -> Result<(Target, Option<SinkTable>)> {
        if let Some((_, target, table)) = self.seen.as_ref().filter(|(seen, ..)| Some(seen) == name) {
            return Ok((target.clone(), table.clone()));
        }
        let lookup = [Lookup { name: name.cloned(), own_rows: 0 }];
        let (mut targets, mut found) = self.link.look(|writer| writer.inspect(&lookup, true))?;
        let (target, table) = (targets.remove(0), found.remove(0).table);
        self.seen = name.map(|name| (name.clone(), target.clone(), table.clone()));
        Ok((target, table))
    }

    pub(super) fn would_commit(&mut self, request: &TableRequest<'_>) -> Result<bool> {
        let ddl_commits = !self.link.dialect.features().transactional_ddl;
        match self.target(request.name)?.0.table {
            None => Ok(ddl_commits),
            Some(table) if !request.is_journal && self.lacks_standing(&table) => Ok(true),
            Some(_) if ddl_commits && !request.alterations.is_empty() => Ok(true),
            Some(_) if !ddl_commits && !S::Dialect::HAS_ENUM_TYPES => Ok(false),
            Some(table) => {
                let altering = self.plan_altering(&table, request, &request.alterations)?;
                Ok(!altering.labels.is_empty() || ddl_commits && !altering.statements.is_empty())
            }
        }
    }

    pub(super) fn open(&mut self, request: &TableRequest<'_>) -> Result<(Opened, OpenTable)> {
        let (target, _) = self.target(request.name)?;
        match &target.table {
            None => self.create(target, request)?,
            Some(table) => self.alter(table, request).map_err(|error| {
                let error = error.context(format!("cannot alter {}", table.id));
                match error.hint() {
                    None if !error.is_transient() => error.with_hint(
                        "remove what is in the way at the sink, or alter the table there as the source's was, and run again",
                    ),
                    _ => error,
                }
            })?,
        }
        let (Target { id, table, facts, .. }, _) = self.target(request.name)?;
        let table = table.ok_or_else(|| Error::usage(format!("{id} has just been dropped")))?;
        let dialect = self.link.dialect.clone();
        let (design, replica) = self.link.look(|writer| {
            let session = writer.session()?;
            Ok((session.designs(&[&table])?.remove(0), session.replica_facts(&table, &facts)?))
        })?;
        let is_key = |name: &String| request.key.iter().any(|&part| request.columns[part].name == *name);
        let column = |source: &Column| match table.columns.iter().find(|column| column.name == source.name) {
            Some(Column { generated: true, name, .. }) if !request.refits || is_key(name) => {
                Err(Error::usage(format!("{id} computes its column {name}")))
            }
            Some(column) => {
                let column_type = dialect.delivered_type(&source.column_type, &column.column_type);
                Ok(Column { column_type, ..column.clone() })
            }
            // The stream is about to give the alterations that a killed run has made.
            None if self.intents.has(&id) && request.alterations.is_empty() => {
                Ok(Column { generated: false, ..source.clone() })
            }
            None => Err(Error::usage(format!("{id} has no column {}", source.name))
                .with_hint("add it, or have it added with --on-drift alter")),
        };
        let answered: Vec<Column> = request.columns.iter().map(column).collect::<Result<_>>()?;
        let columns: Vec<Column> = answered.iter().filter(|column| !column.generated).cloned().collect();
        let position = |name: &String| columns.iter().position(|column| column.name == *name);

        let plain = design.indexes.iter().filter(|index| index.filter.is_none() && !index.parts.is_empty());
        let mut indexes: Vec<(bool, Vec<Option<usize>>)> = plain
            .map(|index| (index.is_unique, index.parts.iter().map(|part| position(&part.column)).collect()))
            .collect();
        indexes.push((true, table.key.iter().map(|&part| position(&table.columns[part].name)).collect()));
        indexes.retain(|(_, parts)| !parts.is_empty());
        let key: Vec<usize> = request.key.iter().filter_map(|&part| position(&answered[part].name)).collect();
        let in_key = |parts: &[Option<usize>]| {
            parts.iter().take_while(|part| part.is_some_and(|part| key.contains(&part))).count()
        };
        let has_unique_index =
            indexes.iter().any(|(is_unique, parts)| *is_unique && in_key(parts) == parts.len());
        let shows_heirs = table.has_heirs && !request.relation.own_rows_only;
        let is_always = |form| form == IdentityForm::Always;
        let numbered =
            design.columns.iter().filter(|column| column.identity.is_some_and(|own| is_always(own.form)));
        let opened = Opened {
            name: dialect.table(&id),
            scope: table.scope(&dialect, request.relation.own_rows_only),
            names: columns.iter().map(|column| dialect.quote(&column.name)).collect(),
            sought: if key.is_empty() { (0..columns.len()).collect() } else { key.clone() },
            has_key: !key.is_empty(),
            is_journal: request.is_journal,
            is_unique: has_unique_index && !replica.defers_uniqueness && !shows_heirs,
            is_indexed: has_unique_index
                || !key.is_empty() && indexes.iter().any(|(_, parts)| in_key(parts) >= key.len()),
            indexes: (indexes
                .iter()
                .map(|(_, parts)| parts.iter().map_while(|part| *part).collect::<Vec<_>>()))
            .filter(|parts| !parts.is_empty())
            .collect(),
            always_numbered: numbered.filter_map(|column| position(&column.name)).collect(),
            cascades: request.cascades.clone(),
            columns: columns.clone(),
            table,
            facts,
            replica,
        };
        check::<S::Dialect>(&opened)?;
        if opened.replica.is_set_by_parents && !opened.has_key && !opened.is_journal {
            return Err(Error::usage(format!(
                "{id} has no key, so the changes that its foreign keys make would be made twice"
            ))
            .with_hint(
                "drop those foreign keys until the cutover, or let the user SET session_replication_role",
            ));
        }
        if S::Dialect::ONLY_SETS && !opened.is_journal {
            check_for_sets(&opened)?;
            self.make_standing(&opened.table)?;
        }
        let notes = self.notes(&opened);
        Ok((opened, OpenTable { label: id.to_string(), columns: answered, notes }))
    }

    fn lacks_standing(&self, table: &Table) -> bool {
        S::Dialect::ONLY_SETS && !self.standing.contains(&staging::standing_name(table))
    }

    pub(super) fn make_standing(&mut self, table: &Table) -> Result<()> {
        if self.lacks_standing(table) {
            self.define(staging::standing(&self.link.dialect, table))?;
            self.standing.insert(staging::standing_name(table));
        }
        Ok(())
    }

    fn notes(&self, table: &Opened) -> Vec<String> {
        let id = &table.table.id;
        let has_links = !(table.facts.foreign_keys.is_empty() && table.facts.referenced_by.is_empty());
        let notes = [
            (table.replica.fires_triggers, format!("the triggers on {id} will fire")),
            (
                self.link.checks_foreign_keys && has_links,
                format!(
                    "the foreign keys of {id} will be checked and followed, as the user may not turn them off"
                ),
            ),
            (
                table.has_key && !table.is_indexed && !table.is_journal,
                format!("{id} has no index on the source's key, so each group of changes will scan it"),
            ),
        ];
        notes
            .into_iter()
            .filter_map(|(applies, note)| applies.then_some(note))
            .chain(self.aside.notes(id))
            .collect()
    }

    /// As a copy would, with its columns, their types and its key.
    fn create(&mut self, mut target: Target, request: &TableRequest<'_>) -> Result<()> {
        if let Some(name) = request.name.filter(|_| !request.options.create_missing) {
            return Err(no_such_table(name));
        }
        let types_alone = |design: &Design| Design {
            flavour: design.flavour,
            lexis: design.lexis,
            types: design.types.clone(),
            ..Design::default()
        };
        let design = request.relation.design.as_deref().map(types_alone);
        let fit = |design| Fit { design, columns: Default::default(), is_merged: false, parents: Vec::new() };
        let options = load_options(request);
        let load = LoadRequest { fit: design.as_ref().map(fit), options: &options, ..request.as_load() };
        // With no rows to load, it needs no twin.
        target.facts.rights.manage_tables = false;
        let id = target.id.clone();
        let mut tasks = [Task { request: load, target, own_staging: None, blueprint: None }];
        let shared = self.link.look(|writer| create::prepare(writer.session()?, &mut tasks))?;
        let plan = plan::plan(&self.link.dialect, &mut tasks, &plan::StagingNames::of(""), false)?;
        let own = plan.units.iter().flat_map(|unit| unit.before.iter().chain(&unit.after));
        let statements =
            plan.before.iter().chain(&shared.before).chain(own).map(|step| step.statement.clone());
        let begin = self.link.dialect.begin();
        self.define(statements.filter(|statement| statement != begin && statement != "COMMIT").collect())
            .map_err(|error| error.context(format!("cannot create {id}")))
    }

    fn plan_altering(
        &mut self,
        table: &Table,
        request: &TableRequest<'_>,
        alterations: &[Alteration],
    ) -> Result<Altering> {
        if alterations.is_empty() && !request.refits && request.options.drift != Drift::Alter {
            return Ok(Altering::default());
        }
        // The table is ahead of this request, and must not be fitted to it.
        if request.alterations.is_empty() && !request.refits && self.intents.has(&table.id) {
            return Ok(Altering::default());
        }
        let follows_drops = self.options.follows_drops;
        let (mut table, mut recomputing) = (table.clone(), computed::Recomputing::default());
        let is_computed =
            |source: &Column| table.columns.iter().any(|old| old.generated && old.name == source.name);
        if request.refits && request.columns.iter().any(is_computed) {
            let blueprint = self.blueprint(request)?;
            recomputing = self
                .link
                .look(|writer| computed::plan(writer.session()?, &mut table, request, &blueprint))?;
        }
        let mut altering = self.link.look(|writer| {
            Alterer { session: writer.session()?, table: &table, request, follows_drops }.plan(alterations)
        })?;
        altering.statements = [recomputing.before, altering.statements, recomputing.after].concat();
        altering.unsettled.extend(recomputing.remade);
        Ok(altering)
    }

    /// The table as a copy would create it, but that all its columns take NULL.
    fn blueprint(&mut self, request: &TableRequest<'_>) -> Result<create::Blueprint> {
        let (options, mut target) = (load_options(request), self.target(request.name)?.0);
        let mut load = LoadRequest { fit: request.fit.clone(), options: &options, ..request.as_load() };
        load.columns.iter_mut().for_each(|column| column.nullable = true);
        target.table = None;
        let mut tasks = [Task { request: load, target, own_staging: None, blueprint: None }];
        self.link.look(|writer| create::prepare(writer.session()?, &mut tasks))?;
        Ok(tasks[0].blueprint.take().expect("a table that is missing gets a blueprint"))
    }

    /// Drops the foreign keys that would hold up the table's alteration. Returns whether its rows can then be deleted
    /// with no effect on others.
    fn set_keys_aside(&mut self, request: &TableRequest<'_>, unsettled: &[String]) -> Result<bool> {
        let facts = self.target(request.name)?.0.facts;
        let is_unsettled = |columns: &[String]| columns.iter().any(|column| unsettled.contains(column));
        let own = facts.foreign_keys.iter().filter(|key| {
            is_unsettled(&key.child_columns) || key.parent == key.child && is_unsettled(&key.parent_columns)
        });
        let others = facts.referenced_by.iter().filter(|key| is_unsettled(&key.parent_columns));
        let keys: Vec<ForeignKey> =
            own.chain(others).filter(|_| self.link.dialect.enforces_foreign_keys()).cloned().collect();
        let drops = self.aside.add(&mut self.link, &keys)?;
        self.define(drops)?;
        let is_dropped = |key: &ForeignKey| is_unsettled(&key.parent_columns) && key.droppable().is_some();
        Ok(!self.link.checks_foreign_keys || facts.referenced_by.iter().all(is_dropped))
    }

    fn alter(&mut self, table: &Table, request: &TableRequest<'_>) -> Result<()> {
        let mut table = table.clone();
        let ddl_commits = !self.link.dialect.features().transactional_ddl;
        if ddl_commits && !request.alterations.is_empty() {
            self.expect_no_transaction()?;
        }
        let made = self.intents.resume(&mut self.link, &table.id, &request.alterations)?;
        if made > 0 {
            self.seen = None;
            table = self.target(request.name)?.0.table.unwrap_or(table);
        }
        let Altering { labels, mut statements, unsettled, .. } =
            self.plan_altering(&table, request, &request.alterations[made..])?;
        for (column, labels) in labels {
            self.expect_no_transaction()?;
            self.link.session()?.add_labels(&column, &labels)?;
        }
        if ddl_commits && !statements.is_empty() {
            self.expect_no_transaction()?;
        }
        self.aside.is_due |= request.refits || !request.alterations.is_empty() || !statements.is_empty();
        let is_free = self.set_keys_aside(request, &unsettled)?;
        // The old rows need not fit the new types, expressions or key.
        if request.refits && is_free && !ddl_commits && !statements.is_empty() {
            let scope = table.scope(&self.link.dialect, request.relation.own_rows_only);
            statements.insert(0, format!("DELETE FROM {scope}"));
        }
        if statements.is_empty() || !ddl_commits {
            return self.define(statements);
        }
        self.seen = None;
        self.intents.carry_out(&mut self.link, &table.id, &request.alterations, statements)
    }

    pub(super) fn drop(&mut self, name: Option<&TableName>) -> Result<()> {
        let (Target { id, table: Some(_), facts, .. }, _) = self.target(name)? else { return Ok(()) };
        let dialect = &self.link.dialect;
        // Elsewhere, a foreign key that is turned off does not hold its parent back.
        let holds_back = dialect.enforces_foreign_keys() && dialect.suspend_foreign_keys().is_none();
        let keys = facts.referenced_by.iter().filter(|_| holds_back);
        let unlink = keys.map(|key| {
            format!("ALTER TABLE {} DROP CONSTRAINT {}", dialect.table(&key.child), dialect.quote(&key.name))
        });
        let statements = unlink.chain([format!("DROP TABLE {}", dialect.table(&id))]).collect();
        self.define(statements).map_err(|error| error.context(format!("cannot drop {id}")))
    }

    /// Runs DDL, inside the transaction where it can be.
    fn define(&mut self, statements: Vec<String>) -> Result<()> {
        if statements.is_empty() {
            return Ok(());
        }
        self.seen = None;
        match self.link.dialect.features().transactional_ddl {
            true => self.link.begin(),
            false => self.expect_no_transaction()?,
        }
        self.link.defer_checks(false);
        for statement in statements {
            failpoint("before alter");
            tracing::debug!("sink: {statement}");
            self.link.session()?.execute(&statement)?;
            failpoint("after alter");
        }
        self.link.defer_checks(true);
        Ok(())
    }

    /// What follows commits, and must take no rows with it that have no position.
    fn expect_no_transaction(&mut self) -> Result<()> {
        self.seen = None;
        match self.link.is_open() {
            true => Err(Error::usage("the sink cannot do this in the middle of a transaction")
                .with_hint("copy the table afresh with --recopy")),
            false => Ok(()),
        }
    }
}

fn load_options(request: &TableRequest<'_>) -> LoadOptions {
    let strategy = Some(Strategy::ThroughIndexes);
    LoadOptions { strategy, analyze: false, drift: Drift::Stop, ..request.options.clone() }
}

/// Refuses what would need [more than sets](ChangeSyntax::ONLY_SETS).
fn check_for_sets(table: &Opened) -> Result<()> {
    let id = &table.table.id;
    if !table.has_key && !table.is_plain() {
        return Err(Error::usage(format!(
            "{id} has no key and has columns of its own, so equal rows cannot be told apart"
        ))
        .with_hint("give the source table a key, or drop those columns"));
    }
    if !table.cascades.is_empty() {
        return Err(Error::usage(format!(
            "this sink cannot follow a chain of foreign keys' actions to {id}"
        ))
        .with_selection_hint("leave the table out, or go on with --ignore-cascades"));
    }
    Ok(())
}

fn check<D: ChangeSyntax>(table: &Opened) -> Result<()> {
    let (id, rights, changes_rows) = (&table.table.id, table.facts.rights, !table.is_journal);
    if !table.table.is_stored || !table.facts.is_transactional {
        return Err(Error::usage(format!(
            "{id} is not a table with transactions, so it cannot take each change just once"
        ))
        .with_hint("name an ordinary table, or give it a transactional storage engine"));
    }
    let needs = [
        ("INSERT", rights.insert),
        ("SELECT", rights.select || !changes_rows),
        ("UPDATE", rights.update || !changes_rows),
        ("DELETE", rights.delete || !changes_rows),
    ];
    if let Some((right, _)) = needs.iter().find(|(_, is_met)| !is_met) {
        return Err(plan::lacks_right(right, id, &table.name));
    }
    if changes_rows && !rights.create_temporary {
        return Err(Error::usage("permission denied: the sink's user may not create temporary tables")
            .with_hint(format!("grant {} on the sink's database", D::TEMPORARY_RIGHT)));
    }
    Ok(())
}
