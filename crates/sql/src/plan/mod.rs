//! Decides how a table is loaded, and spells it out as steps. Touches no server.
//!
//! Whatever the mode, a failure leaves the rows that were there, because a plan is one of three things:
//!
//! - one transaction, which clears, drops, loads and rebuilds, or merges from a staging table;
//! - a load into a twin that takes the table's name only when it is complete;
//! - a parallel load into a table that was empty, whose undo empties it again.
//!
//! An index or constraint that is dropped outside the load's transaction is first written to a record in the
//! sink, from which the next run restores it if this one is killed.

mod create;
mod in_place;
mod merge;
mod record;

pub(crate) use in_place::select_referring;
pub(crate) use record::{read_record, select_record};
use rowferry_core::{Column, Error, LoadPlan, LoadRequest, Mode, Result, Step, StepKind, Strategy};

use crate::{Dialect, LoadFacts, Table, TableId};

/// The sink table as it is before the load.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub id: TableId,
    /// `None` if it is to be created.
    pub table: Option<Table>,
    pub facts: LoadFacts,
    pub has_rows: bool,
    pub creates_schema: bool,
}

/// The tables that a load may keep beside the sink table. Their names are fixed, so the next run finds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnTable {
    Record,
    Twin,
    Retired,
}

impl OwnTable {
    pub fn name(self, of: &TableId) -> String {
        let purpose = match self {
            OwnTable::Record => "restore",
            OwnTable::Twin => "new",
            OwnTable::Retired => "old",
        };
        // FNV-1a, because the name must be the same in every release.
        let bytes = of.schema.bytes().chain([0]).chain(of.name.bytes());
        let hash = bytes.fold(0xcbf2_9ce4_8422_2325u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        format!("_rowferry_{purpose}_{hash:016x}")
    }

    pub fn id(self, of: &TableId) -> TableId {
        of.sibling(self.name(of))
    }
}

struct Planner<'a, D> {
    dialect: &'a D,
    request: &'a LoadRequest<'a>,
    target: &'a Target,
    /// The sink table, quoted.
    table: String,
    plan: LoadPlan,
}

pub(crate) fn plan(
    dialect: &impl Dialect,
    request: &LoadRequest<'_>,
    target: &Target,
    own_staging: Option<&Table>,
) -> Result<LoadPlan> {
    let table = dialect.table(&target.id);
    let plan = LoadPlan {
        label: target.id.to_string(),
        destination: table.clone(),
        columns: Vec::new(),
        key: request.key.clone(),
        creates: target.table.is_none(),
        strategy: Strategy::ThroughIndexes,
        writers: 1,
        writers_commit: false,
        starts_empty: false,
        before: Vec::new(),
        after: Vec::new(),
        undo: Vec::new(),
        notes: Vec::new(),
    };
    let mut planner = Planner { dialect, request, target, table, plan };
    match &target.table {
        None => planner.create()?,
        Some(table) => planner.load_existing(table, own_staging)?,
    }
    if request.options.analyze && target.table.as_ref().is_none_or(|table| table.is_stored) {
        planner.plan.after.push(step(dialect.analyze(&target.id), StepKind::Optional));
    }
    let mut plan = planner.plan;
    for (column, source) in plan.columns.iter_mut().zip(&request.columns) {
        column.column_type = dialect.delivered_type(&source.column_type, &column.column_type);
    }
    Ok(plan)
}

impl<D: Dialect> Planner<'_, D> {
    fn load_existing(&mut self, table: &Table, own_staging: Option<&Table>) -> Result<()> {
        let position_in =
            |columns: &[Column], name: &str| columns.iter().position(|column| column.name == name);
        for Column { name, .. } in &self.request.columns {
            let position = position_in(&table.columns, name);
            let position =
                position.ok_or_else(|| Error::usage(format!("{} has no column {name}", table.id)))?;
            self.plan.columns.push(table.columns[position].clone());
        }
        let sink_key: Option<Vec<usize>> = table
            .key
            .iter()
            .map(|&part| position_in(&self.plan.columns, &table.columns[part].name))
            .collect();
        let sink_key = sink_key.filter(|key| !key.is_empty());
        let (mode, facts) = (self.mode(), &self.target.facts);
        if mode == Mode::Incremental && sink_key.is_none() {
            return Err(merge::no_usable_key(table));
        }
        if let Some(key) = sink_key {
            self.plan.key = key;
        }
        self.check_rights()?;
        if facts.has_triggers {
            self.plan.notes.push(format!("the triggers on {} will fire", table.id));
        }
        if mode == Mode::Incremental {
            self.plan.key.iter().for_each(|&part| self.plan.columns[part].nullable = false);
        }
        if !facts.is_transactional && mode.replaces() && facts.is_replaceable && facts.rights.manage_tables {
            self.through_twin(Strategy::Rebuild);
            Ok(())
        } else if own_staging.is_some()
            || mode == Mode::Incremental && self.target.has_rows
            || !facts.is_transactional
        {
            self.load_through_staging(own_staging)
        } else {
            self.load_in_place();
            Ok(())
        }
    }

    fn check_rights(&self) -> Result<()> {
        let (mode, rights) = (self.mode(), self.target.facts.rights);
        let can_clear = rights.delete || rights.truncate && mode == Mode::Complete;
        let needs = [
            ("INSERT", rights.insert),
            ("DELETE", can_clear || !mode.replaces() || !self.target.has_rows),
            ("UPDATE", rights.update || mode != Mode::Incremental || !self.target.has_rows),
            ("SELECT", rights.select || mode != Mode::Incremental),
        ];
        match needs.iter().find(|(_, is_met)| !is_met) {
            Some((right, _)) => {
                Err(Error::usage(format!("permission denied: the user lacks {right} on {}", self.target.id))
                    .with_hint(format!("GRANT {right} ON {} to the sink's user", self.table)))
            }
            None => Ok(()),
        }
    }

    fn mode(&self) -> Mode {
        self.request.options.mode
    }

    /// The fastest strategy that the user and the table's size ask for; each kind of load may have to settle for less.
    fn wanted_strategy(&self) -> Strategy {
        let by_size =
            if self.request.relation.is_large() { Strategy::Parallel } else { Strategy::ThroughIndexes };
        let can_be_parallel = self.dialect.features().parallel_writers && self.request.most_writers > 1;
        let wanted = self.request.options.strategy.unwrap_or(by_size);
        if can_be_parallel { wanted } else { wanted.min(Strategy::Rebuild) }
    }

    fn set_strategy(&mut self, strategy: Strategy) {
        self.plan.strategy = strategy;
        self.plan.writers = if strategy == Strategy::Parallel { self.request.most_writers } else { 1 };
    }

    /// Moves the sequences on, and commits.
    fn publish(&mut self) {
        self.plan.after.extend(self.target.facts.sequence_updates.iter().map(run));
        self.plan.after.push(step("COMMIT", StepKind::Publish));
    }

    fn key_list(&self) -> String {
        self.dialect.list(self.plan.key.iter().map(|&part| self.plan.columns[part].name.as_str()))
    }

    fn drop_table(&self, id: &TableId) -> String {
        format!("DROP TABLE IF EXISTS {}", self.dialect.table(id))
    }
}

fn step(statement: impl Into<String>, kind: StepKind) -> Step {
    Step { statement: statement.into(), kind }
}

fn run(statement: impl Into<String>) -> Step {
    step(statement, StepKind::Run)
}
