//! Decides how tables are loaded, and spells it out as steps. Touches no server.
//!
//! Whatever the mode, a failure leaves a table's old rows, because its plan is one of three things:
//!
//! - one transaction, which clears, drops, loads and rebuilds, or merges from a staging table;
//! - a load into a twin that takes the table's name only when it is complete;
//! - a parallel load into a table that was empty, whose undo empties it again.
//!
//! An index or constraint that is dropped outside the load's transaction is first written to a record in the
//! sink, from which the next run restores it if this one is killed. `units` then puts the tables that must or
//! may share a transaction together.

mod counters;
mod create;
mod in_place;
mod links;
mod merge;
mod mirror;
mod orphans;
mod record;
mod skipping;
mod staging_names;
mod stale;
mod units;

use links::Links;
pub(crate) use links::select_referring;
pub(crate) use orphans::orphans;
pub(crate) use record::{read_record, select_record};
use rowferry_core::{
    Column, Error, LoadPlan, LoadRequest, Mode, Result, Sending, Standing, Step, StepKind, Strategy,
    short_hash,
};
pub(crate) use staging_names::{StagingNames, staging_schema};
pub(crate) use units::plan;

use crate::create::Blueprint;
use crate::{Dialect, LoadFacts, Table, TableId};

/// Analysing all of a table this small takes no time worth saving.
const TINY_BYTES: u64 = 256 << 10;

/// A sink table as it is before the load.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub id: TableId,
    /// `None` if it is to be created.
    pub table: Option<Table>,
    pub facts: LoadFacts,
    /// Not counting own rows.
    pub has_rows: bool,
    pub creates_schema: bool,
    pub has_twin: bool,
    pub own_rows: Option<OwnRows>,
}

/// Where the rows of an interrupted run lie, intact and alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnRows {
    InTable,
    InTwin,
}

/// A request, with all that has been looked up for it.
pub(crate) struct Task<'a> {
    pub request: LoadRequest<'a>,
    pub target: Target,
    pub own_staging: Option<Box<Table>>,
    /// Present if the table is to be created, or was by an interrupted run.
    pub blueprint: Option<Blueprint>,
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
        format!("_rowferry_{purpose}_{}", short_hash([&*of.schema, &of.name]))
    }

    pub fn id(self, of: &TableId) -> TableId {
        of.sibling(self.name(of))
    }
}

/// One table's steps, by stage. In a unit of several tables, all pass one stage before any starts the next.
#[derive(Default)]
struct Stages {
    /// Before the transaction.
    setup: Vec<Step>,
    open: Vec<Step>,
    /// Creates tables, once the foreign keys to any that they replace are gone.
    create: Vec<Step>,
    /// Children before parents. The load follows.
    clear: Vec<Step>,
    /// Looks over the staged rows.
    ready: Vec<Step>,
    /// Children before parents.
    vacate: Vec<Step>,
    apply: Vec<Step>,
    /// Children before parents.
    prune: Vec<Step>,
    /// Queries; a row counts as tripping a unique key.
    handovers: Vec<Step>,
    /// If `vacate`, `apply` and `prune` trip a unique key, they are undone and these three run around `apply`.
    lift: Vec<Step>,
    /// Children before parents.
    evict: Vec<Step>,
    relink: Vec<Step>,
    rebuild: Vec<Step>,
    /// Kept apart so that those of many tables travel together.
    attempts: Vec<Step>,
    /// Foreign keys to a table that was recreated, which need its unique keys.
    reattach: Vec<Step>,
    /// What publishes the rows, where a commit cannot.
    publish: Option<String>,
    /// After the transaction, where DDL cannot be part of one: all old tables go, and then their twins take the names.
    retire: Vec<Step>,
    install: Vec<Step>,
    tidy: Vec<Step>,
    undo: Vec<Step>,
    /// Their `load` is filled in with the unit.
    orphans: Vec<rowferry_core::Orphans>,
}

struct Planner<'a, D> {
    dialect: &'a D,
    request: &'a LoadRequest<'a>,
    target: &'a Target,
    links: &'a Links,
    staging_names: &'a StagingNames,
    can_keep_state: bool,
    /// The sink table, quoted.
    table: String,
    /// The same, for statements that look at its rows.
    scope: String,
    plan: LoadPlan,
    steps: Stages,
}

fn plan_table(
    dialect: &impl Dialect,
    task: &Task<'_>,
    links: &Links,
    staging_names: &StagingNames,
    can_keep_state: bool,
) -> Result<(LoadPlan, Stages)> {
    let Task { request, target, own_staging, blueprint } = task;
    let table = dialect.table(&target.id);
    let scope = target
        .table
        .as_ref()
        .map_or(table.clone(), |table| table.scope(dialect, request.relation.own_rows_only));
    let plan = LoadPlan::direct(target.id.to_string(), table.clone(), Vec::new(), request.key.clone());
    let mut planner = Planner {
        dialect,
        request,
        target,
        links,
        staging_names,
        can_keep_state,
        table,
        scope,
        plan,
        steps: Stages::default(),
    };
    planner.choose_chunks(own_staging.is_some());
    planner.plan.omissions = blueprint.iter().flat_map(|blueprint| blueprint.omissions.clone()).collect();
    match (&target.table, request.standing) {
        (_, Standing::Finished { created }) => {
            let plan = LoadPlan { creates: created, columns: request.columns.clone(), ..planner.plan };
            return Ok((plan, planner.steps));
        }
        (None, _) => planner.create(blueprint.as_ref().expect("a missing table has a blueprint"))?,
        (Some(table), _) => planner.load_existing(table, own_staging.as_deref())?,
    }
    planner.check_declared_key();
    planner.check_within_chunks();
    planner.remove_leftovers();
    let Planner { mut plan, mut steps, .. } = planner;
    plan.load_mode = request.options.load_mode && plan.chunks.is_none();
    if dialect.commits_in_load_mode() {
        // Only a twin or a staging table of our own can be thrown away with what has been committed to it.
        let is_ours = plan.destination != dialect.table(&target.id) && own_staging.is_none();
        let must_resume = plan.writers_commit && (request.wants_resumable || plan.continues);
        plan.load_mode &= request.is_large && is_ours && !must_resume && !links.shares_transaction;
        plan.commits_batches = plan.load_mode;
    }
    let is_mended = request.mode == Mode::Mirror && matches!(request.sending, Sending::Changes { .. });
    if request.options.analyze && !is_mended && target.table.as_ref().is_none_or(|table| table.is_stored) {
        let is_addition = target.has_rows && !request.mode.replaces();
        let is_tiny =
            request.relation.estimated_bytes.is_some_and(|bytes| bytes < TINY_BYTES) && !request.is_large;
        let analyze = match is_tiny && !is_addition {
            true => dialect.analyze(&target.id),
            false => dialect.analyze_sparingly(&target.id, &plan.columns, is_addition),
        };
        steps.tidy.extend((!analyze.is_empty()).then(|| step(analyze, StepKind::Statistics)));
    }
    let sent = request.columns.iter().filter(|column| !plan.computed.contains(&column.name));
    for (column, source) in plan.columns.iter_mut().zip(sent) {
        column.column_type = dialect.delivered_type(&source.column_type, &column.column_type);
    }
    // Every table's steps are held at once, and a list of one would keep room for four.
    for stage in [&mut steps.open, &mut steps.create, &mut steps.clear, &mut steps.rebuild, &mut steps.tidy] {
        stage.shrink_to_fit();
    }
    Ok((plan, steps))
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
        let (mode, facts) = (self.request.mode, &self.target.facts);
        self.plan.can_mend = self.request.key_is_named;
        if !self.request.key_is_named {
            let sink_key: Option<Vec<usize>> = table
                .key
                .iter()
                .map(|&part| position_in(&self.plan.columns, &table.columns[part].name))
                .collect();
            match sink_key.filter(|key| !key.is_empty()) {
                Some(key) => (self.plan.key, self.plan.can_mend) = (key, true),
                None if mode.merges() && mode != Mode::Mirror => {
                    return Err(merge::no_usable_key(table, mode));
                }
                None => {}
            }
        }
        if let Sending::Nothing = self.request.sending {
            return Ok(());
        }
        self.check_rights()?;
        self.check_hidden_referrers()?;
        if facts.has_triggers {
            self.plan.notes.push(format!("the triggers on {} will fire", table.id));
        }
        if self.merges_by_key() {
            self.plan.key.iter().for_each(|&part| self.plan.columns[part].nullable = false);
        }
        // Without a unique index on the key, only a merge finds a key that the source has twice.
        let must_merge = mode.merges() && (self.target.has_rows || self.request.key_is_named);
        if !facts.is_transactional && mode.replaces() && facts.is_replaceable && facts.rights.manage_tables {
            self.through_twin(Strategy::Rebuild);
        } else if own_staging.is_some() || must_merge || self.links.must_stage || !facts.is_transactional {
            self.load_through_staging(own_staging)?;
        } else {
            self.load_in_place();
        }
        self.follow_links();
        self.move_counters()
    }

    /// A mirror that is sent all the rows replaces the old ones instead.
    fn merges_by_key(&self) -> bool {
        match (self.request.mode, self.request.sending) {
            (Mode::Mirror, Sending::All) => self.plan.can_mend && !self.target.has_rows,
            (mode, _) => mode.merges(),
        }
    }

    fn check_rights(&self) -> Result<()> {
        let (mode, rights, has_rows) = (self.request.mode, self.target.facts.rights, self.target.has_rows);
        let deletes = mode.replaces() && !self.can_truncate() || mode == Mode::Mirror;
        let needs = [
            ("INSERT", rights.insert),
            ("DELETE", rights.delete || !deletes || !has_rows),
            ("UPDATE", rights.update || !mode.merges() || mode == Mode::Missing || !has_rows),
            ("SELECT", rights.select || !mode.merges()),
        ];
        match needs.iter().find(|(_, is_met)| !is_met) {
            Some((right, _)) => Err(lacks_right(right, &self.target.id, &self.table)),
            None => Ok(()),
        }
    }

    /// The fastest strategy that the user and the table's size ask for; each kind of load may have to settle for less.
    fn wanted_strategy(&self) -> Strategy {
        let request = self.request;
        let by_size = if request.is_large { Strategy::Parallel } else { Strategy::ThroughIndexes };
        let pays = request.most_writers > 1 || request.wants_resumable;
        let can_be_parallel =
            self.dialect.features().parallel_writers && pays && !self.links.shares_transaction;
        let wanted = request.strategy().unwrap_or(by_size);
        if can_be_parallel { wanted } else { wanted.min(Strategy::Rebuild) }
    }

    fn set_strategy(&mut self, strategy: Strategy) {
        self.plan.strategy = strategy;
        self.plan.writers = if strategy == Strategy::Parallel { self.request.most_writers } else { 1 };
    }

    /// Has each writer commit its slices to the table or its twin, after those of an interrupted run if it may.
    fn commit_early(&mut self, place: OwnRows) {
        self.plan.writers_commit = true;
        self.plan.continues =
            self.request.standing == Standing::Partial && self.target.own_rows == Some(place);
        if place == OwnRows::InTwin {
            let twin = OwnTable::Twin.id(&self.target.id);
            self.plan.destination = self.dialect.table(&twin);
            self.steps.undo.push(step(self.drop_table(&twin), StepKind::Discard));
        }
    }

    /// Starts by removing what an interrupted run left, unless the plan goes on from it.
    fn remove_leftovers(&mut self) {
        let (target, continues) = (self.target, self.plan.continues);
        let twin = (target.has_twin && !continues).then(|| self.drop_table(&OwnTable::Twin.id(&target.id)));
        let rows = (target.own_rows == Some(OwnRows::InTable) && !continues).then(|| self.empty_table());
        self.steps.setup.splice(..0, twin.into_iter().chain(rows).map(run));
    }

    fn key_list(&self) -> String {
        self.dialect.list(self.key_columns().map(|column| column.name.as_str()))
    }

    fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.plan.key.iter().map(|&part| &self.plan.columns[part])
    }

    fn drop_table(&self, id: &TableId) -> String {
        format!("DROP TABLE IF EXISTS {}", self.dialect.table(id))
    }
}

pub(crate) fn lacks_right(right: &str, id: &TableId, quoted: &str) -> Error {
    Error::usage(format!("permission denied: the user lacks {right} on {id}"))
        .with_hint(format!("GRANT {right} ON {quoted} to the sink's user"))
}

pub(crate) fn count_rows(dialect: &impl Dialect, table: &TableId) -> String {
    format!("SELECT COUNT(*) FROM {}", dialect.table(table))
}

fn step(statement: impl Into<String>, kind: StepKind) -> Step {
    Step { statement: statement.into(), kind }
}

fn run(statement: impl Into<String>) -> Step {
    step(statement, StepKind::Run)
}

/// A step that adds the named index or constraint unless the table has it.
fn restore(table: &TableId, name: &str, statement: impl Into<String>) -> Step {
    step(
        statement,
        StepKind::Restore {
            schema: table.schema.clone(),
            table: table.name.clone(),
            name: name.to_owned(),
            must_bind: false,
        },
    )
}
