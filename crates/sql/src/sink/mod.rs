//! A SQL database as a sink: it gathers what the planner needs, and its writers carry the plan out.

mod attempts;
mod inspect;
mod isolate;
mod numbers;
mod state;
mod writer;

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::iter::repeat;

use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter};
use rowferry_core::{
    Batches, Cancel, Entry, Error, ErrorKind, Forgone, Found, LoadPlan, LoadRequest, Lookup, Mode, Orphans,
    Reject, Rejected, Result, RunPlan, Sink, SinkTraits, Standing, StateChange, StateId, Step, StepKind,
    Unit, Writer,
};
pub(crate) use state::{INTENT, SET_ASIDE};
use writer::Locked;
pub(crate) use writer::SqlWriter;

use crate::apply::aside::KeysAside;
use crate::apply::{self, Applier};
use crate::catalog::{find_table, no_such_table};
use crate::plan::{self, OwnTable, StagingNames, Target, Task};
use crate::{Dialect, Load, Role, Spares, TableId, granted, side_by_side};

pub struct SqlSink<S: Load> {
    writer: SqlWriter<S>,
    spares: Spares<S>,
    /// One for each lookup.
    targets: Vec<Target>,
    has_state_table: bool,
    /// Whether the state, as last read, has foreign keys that a stream has set aside.
    has_keys_aside: bool,
    most_writers: usize,
    /// The locks of this run's further writers, wherever they are.
    announced: Vec<String>,
    is_seated: bool,
}

impl<S: Load> SqlSink<S> {
    pub fn open(settings: &S::Settings, cancel: &Cancel) -> Result<Self> {
        Ok(Self {
            writer: SqlWriter::on(S::open(settings, Role::Sink, cancel)?, settings, cancel),
            spares: Spares::new(settings, Role::Sink, cancel),
            targets: Vec::new(),
            has_state_table: false,
            has_keys_aside: false,
            most_writers: 1,
            announced: Vec::new(),
            is_seated: false,
        })
    }

    /// Looks up what the planner needs to know about one request beyond its target.
    fn task<'a>(&mut self, request: &LoadRequest<'a>, replaced: &HashSet<TableId>) -> Result<Task<'a>> {
        let (target, dialect) = (&self.targets[request.table], self.writer.dialect.clone());
        dialect.check_request(request)?;
        let session = self.writer.session()?;
        let is_cleared = replaced.contains(&target.id) && target.has_rows && !request.recreates;
        for reference in target.facts.referenced_by.iter().filter(|key| is_cleared && !key.is_deferred) {
            let (child, name) = (&reference.child, &reference.name);
            if !replaced.contains(child)
                && !session.query(&plan::select_referring(&dialect, reference))?.is_empty()
            {
                return Err(Error::usage(format!(
                    "cannot clear {}: rows of {child} refer to it by {name}",
                    target.id
                ))
                .with_hint(format!(
                    "use --mode incremental, copy {child} in the same run, or empty it first"
                )));
            }
        }
        let own_staging = match &request.options.staging.table {
            Some(name) if request.mode.merges() || request.mode == Mode::CompleteAtomic => {
                let id = find_table(session, name)?.ok_or_else(|| no_such_table(name).context("staging"))?;
                session.tables(&[id])?.pop().map(Box::new)
            }
            _ => None,
        };
        Ok(Task { request: request.clone(), target: target.clone(), own_staging, blueprint: None })
    }

    /// Drops the staging tables that a killed run of this pipeline has left.
    fn drop_left_staging(&mut self, tasks: &[Task<'_>], names: &StagingNames) -> Result<Vec<Step>> {
        let dialect = self.writer.dialect.clone();
        if self.writer.state_table.is_none() {
            return Ok(Vec::new());
        }
        let existing = tasks.iter().filter(|task| task.target.table.is_some());
        let schemas = existing.filter_map(|task| plan::staging_schema(&dialect, &task.request, &task.target));
        let mut steps = Vec::new();
        for schema in BTreeSet::from_iter(schemas) {
            let listed = self.writer.session()?.list_tables(Some(&schema))?;
            for left in listed.into_iter().filter(|left| left.schema == schema && names.has(&left.name)) {
                let table = dialect.table(&TableId { schema: left.schema, name: left.name });
                steps.push(Step {
                    statement: format!("DROP TABLE IF EXISTS {table}"),
                    kind: StepKind::Optional,
                });
            }
        }
        Ok(steps)
    }

    /// The sink's own entries, and the engine's.
    fn read_entries(&mut self, select: &str) -> Result<(Vec<Entry>, Vec<Entry>)> {
        let entries: Vec<Entry> =
            self.writer.session()?.query(select)?.into_iter().map(state::entry).collect();
        self.has_keys_aside = entries.iter().any(|entry| entry.name == SET_ASIDE);
        Ok(entries
            .into_iter()
            .filter(|entry| ![INTENT, SET_ASIDE].contains(&&*entry.name))
            .partition(|entry| entry.name == state::WRITERS))
    }

    /// Saves the names of new locks for so many further writers, if there is a state.
    fn announce_writers(&mut self, count: usize) -> Result<Vec<String>> {
        if !self.has_state_table || count == 0 {
            return Ok(Vec::new());
        }
        let run = RandomState::new().hash_one(());
        let locks: Vec<String> = (0..count).map(|number| format!("_rowferry_{run:x}_{number}")).collect();
        self.announced.extend_from_slice(&locks);
        let value = self.announced.join(" ");
        let entry = Entry { table: String::new(), name: state::WRITERS.to_owned(), value };
        self.writer.record(&[StateChange::Put(entry)]).map(|()| locks)
    }

    /// Puts back the foreign keys that are set aside. Returns those that the sink refuses, and why.
    fn keys_left_aside(&mut self) -> Result<Option<(KeysAside, Error)>> {
        if !self.has_keys_aside {
            return Ok(None);
        }
        let mut keys = KeysAside::read(&mut self.writer)?;
        Ok(keys.put_back(self.writer.session()?)?.map(|refusal| (keys, refusal)))
    }

    fn can_keep_state(&mut self) -> Result<bool> {
        let Some(id) = self.writer.state_table.clone() else { return Ok(false) };
        match self.targets.iter().find(|target| target.id.schema == id.schema) {
            _ if self.has_state_table => Ok(true),
            Some(neighbour) => Ok(neighbour.facts.rights.manage_tables),
            None => Ok(self.writer.session()?.rights_to_create(&id)?.manage_tables),
        }
    }
}

impl<S: Load> Sink for SqlSink<S> {
    fn traits(&self) -> SinkTraits {
        let features = self.writer.dialect.features();
        SinkTraits {
            engine: features.engine,
            default_case: features.default_case,
            name_limit: features.name_limit,
            typed: true,
            has_tables: true,
            is_repeatable: true,
            has_schemas: features.has_schemas,
        }
    }

    fn take_seat(&mut self, seat: &str, stale: &[String]) -> Result<()> {
        self.is_seated = true;
        self.writer.evict(stale)?;
        self.writer.await_lock(vec![seat.to_owned()])
    }

    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool> {
        if !waits && self.writer.session()?.is_absent() {
            return Ok(true);
        }
        let name = self.writer.session()?.lock_name(&state::table_name(&id.pipeline));
        if !waits && let Some(is_held) = self.writer.session()?.look_at_lock(&name)? {
            return Ok(!is_held);
        }
        Ok(!matches!(self.writer.lock(vec![name], waits.then_some("the sink"))?, Locked::No))
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        let dialect = self.writer.dialect.clone();
        let known = self.writer.state_table.as_ref().map(|table| table.schema.clone());
        let session = self.writer.session()?;
        let table = match known.map_or_else(|| session.default_schema(), Ok) {
            Ok(schema) => TableId { schema, name: state::table_name(&id.pipeline) },
            Err(error) if error.kind() == ErrorKind::Usage => return Ok(Vec::new()),
            Err(error) => return Err(error),
        };
        self.has_state_table = session.have_tables(std::slice::from_ref(&table))? == [true];
        let select = state::select(&dialect, &table);
        (self.writer.state_table, self.has_keys_aside) = (Some(table), false);
        if !self.has_state_table {
            return Ok(Vec::new());
        }
        let (writers, entries) = self.read_entries(&select)?;
        let locks: Vec<String> =
            writers.iter().flat_map(|entry| entry.value.split_whitespace()).map(str::to_owned).collect();
        if locks.is_empty() || !self.writer.holds_locks() {
            return Ok(entries);
        }
        // They write for a run that has lost its lock, and on other machines they may hang for good.
        if self.is_seated {
            self.writer.evict(&locks)?;
        }
        self.writer.await_lock(locks)?;
        Ok(self.read_entries(&select)?.1)
    }

    fn connect_ahead(&mut self, count: usize) {
        if self.writer.dialect.features().parallel_writers {
            self.spares.keep(count);
        }
    }

    fn run_sql(&mut self, statements: &[String]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.writer.session()?.execute_for_user(statement))?;
        if statements.is_empty() { Ok(()) } else { self.writer.session()?.commit_for_user() }
    }

    fn inspect(&mut self, tables: &[Lookup], rehearsal: bool) -> Result<Vec<Found>> {
        let found;
        (self.targets, found) = self.writer.inspect(tables, rehearsal)?;
        Ok(found)
    }

    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan> {
        let is_replaced = |request: &&LoadRequest<'_>| {
            request.mode.replaces() && !matches!(request.standing, Standing::Finished { .. })
        };
        let replaced = requests
            .iter()
            .filter(is_replaced)
            .map(|request| self.targets[request.table].id.clone())
            .collect();
        let task = |(position, request)| self.task(request, &replaced).map_err(|error| error.about(position));
        let mut tasks: Vec<Task<'_>> = requests.iter().enumerate().map(task).collect::<Result<_>>()?;
        let mut rebuilt: Vec<_> = (tasks.iter_mut())
            .filter(|Task { request, target, .. }| {
                let is_staged = request.mode.merges() && target.has_rows;
                target.table.is_some()
                    && !is_staged
                    && (request.is_large || request.options.strategy.is_some())
            })
            .map(|Task { target, .. }| (&target.id, &mut target.facts))
            .collect();
        self.writer.session()?.add_indexes(&mut rebuilt)?;
        let shared = crate::create::prepare(self.writer.session()?, &mut tasks)?;
        self.most_writers = requests.first().map_or(1, |request| request.most_writers);
        let can_keep_state = self.can_keep_state()?;
        let names = StagingNames::of(self.writer.state_table.as_ref().map_or("", |table| &table.name));
        let mut plan = plan::plan(&self.writer.dialect, &mut tasks, &names, can_keep_state)?;
        if plan.loads.iter().any(|load| names.is_in(&load.destination)) {
            plan.before.extend(self.drop_left_staging(&tasks, &names)?);
        }
        plan.before.extend(shared.before);
        plan.after.extend(shared.after);
        plan.orphans = shared.orphans;
        // An addition to a table in use is one transaction that drops nothing, so others may run beside it.
        if let [Task { request, target, own_staging: None, .. }] = &tasks[..]
            && target.has_rows
            && target.facts.is_transactional
            && matches!(request.mode, Mode::Append | Mode::Incremental)
        {
            self.writer.unlock(&OwnTable::Record.name(&target.id))?;
        }
        Ok(plan)
    }

    fn create_state(&mut self) -> Result<()> {
        if let Some(table) = self.writer.state_table.as_ref().filter(|_| !self.has_state_table) {
            self.writer.transact(vec![state::create(&self.writer.dialect, table)])?;
            self.has_state_table = true;
        }
        Ok(())
    }

    fn add_seats(&mut self, count: usize) -> Result<Vec<String>> {
        self.announce_writers(count)
    }

    fn more_writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer>>> {
        self.spares.keep(most);
        let locks = self.announce_writers(most)?.into_iter().map(Some).chain(repeat(None));
        let SqlWriter { settings, cancel, state_table, .. } = &self.writer;
        let seat = |(session, lock): (S, Option<String>)| {
            let mut writer = SqlWriter::on(session, settings, cancel);
            writer.state_table.clone_from(state_table);
            lock.map(|lock| writer.lock(vec![lock], None)).transpose()?;
            Ok(Box::new(writer) as Box<dyn Writer>)
        };
        granted(side_by_side(self.spares.take(most)?.into_iter().zip(locks), seat), cancel)
    }

    fn run(&mut self, steps: &[Step]) -> Result<()> {
        let first_validation = steps.iter().position(|step| matches!(step.kind, StepKind::Validate { .. }));
        let (steps, validations) = steps.split_at(first_validation.unwrap_or(steps.len()));
        self.writer.run(steps, &[])?;
        attempts::validate(&mut self.writer, validations, self.most_writers)
    }

    fn advance_numbers(&mut self, tables: &[rowferry_core::NextNumbers]) -> Result<usize> {
        numbers::advance(self.writer.session()?, &self.targets, tables)
    }

    fn drop_state(&mut self) -> Result<()> {
        let Some(table) = self.writer.state_table.as_ref().filter(|_| self.has_state_table) else {
            return Ok(());
        };
        let drop = format!("DROP TABLE {}", self.writer.dialect.table(table));
        if let Some((keys, refusal)) = self.keys_left_aside()? {
            self.writer.record(&[StateChange::Forget { table: None, prefix: "" }, keys.state()])?;
            return Err(refusal.with_hint(format!(
                "the pipeline is released, and only that record is kept: add the key yourself, and then {drop}"
            )));
        }
        self.writer.transact(vec![drop])?;
        (self.has_state_table, self.has_keys_aside) = (false, false);
        Ok(())
    }

    fn restore_keys(&mut self) -> Result<()> {
        self.keys_left_aside()?.map_or(Ok(()), |(_, refusal)| {
            Err(refusal.with_hint("make the types and rows at its two ends match, at the source"))
        })
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        Ok((apply::traits(self.writer.session()?)?, self.writer.session()?.identity()?))
    }

    fn change_writer(&mut self, options: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        Ok(Box::new(Applier::new(&mut self.writer, options)?))
    }
}

impl<S: Load> Writer for SqlSink<S> {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        self.writer.prepare(unit)
    }

    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        receipt: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64> {
        self.writer.write(plan, batches, receipt, reject)
    }

    fn finish(&mut self, unit: &Unit, changes: &[StateChange]) -> Result<()> {
        self.writer.finish(unit, changes)
    }

    fn find_orphans(&mut self, orphans: &Orphans, most: u64) -> Result<Vec<Rejected>> {
        self.writer.find_orphans(orphans, most)
    }

    fn remove_orphans(&mut self, orphans: &Orphans) -> Result<()> {
        self.writer.remove_orphans(orphans)
    }

    fn take_forgone(&mut self) -> Vec<Forgone> {
        self.writer.take_forgone()
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.writer.record(changes)
    }

    fn entries(&mut self) -> Result<Option<Vec<Entry>>> {
        self.writer.entries()
    }

    fn clear_seats(&mut self, seats: &[String]) -> Result<()> {
        self.writer.clear_seats(seats)
    }

    fn close(&mut self) {
        self.writer.close();
        self.spares.keep(0);
    }

    fn reopen(&mut self) -> Result<()> {
        self.writer.reopen()
    }
}
