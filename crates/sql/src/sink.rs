//! A SQL database as a sink: it gathers what the planner needs, and carries the plan out.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use rowferry_core::{
    Batches, Cancel, Error, ErrorKind, LoadPlan, LoadRequest, Mode, Result, Sink, SinkTable, SinkTraits,
    Step, StepKind, TableName, Writer,
};

use crate::catalog::{find_table, no_such_table};
use crate::plan::{self, OwnTable, Target};
use crate::{Dialect, Load, LoadFacts, Rights, Role, TableId, open_several};

/// How long a run waits for another run on the same table, which may be a killed one that is rolling back.
const LOCK_WAIT: Duration = Duration::from_secs(30);

pub struct SqlSink<S: Load> {
    settings: S::Settings,
    dialect: S::Dialect,
    cancel: Cancel,
    /// Closed for a moment when a load is abandoned.
    session: Option<S>,
    target: Option<Target>,
    commits: Arc<Commits>,
}

/// The rows committed ahead of the plan's end. A commit that was cut off counts as tried only.
#[derive(Default)]
struct Commits {
    tried: AtomicU64,
    confirmed: AtomicU64,
}

/// A further connection of a parallel load.
struct SqlWriter<S>(S, Arc<Commits>);

impl<S: Load> SqlSink<S> {
    pub fn open(settings: &S::Settings, cancel: &Cancel) -> Result<Self> {
        let session = S::open(settings, Role::Sink, cancel)?;
        let dialect = session.dialect().clone();
        Ok(Self {
            settings: settings.clone(),
            dialect,
            cancel: cancel.clone(),
            session: Some(session),
            target: None,
            commits: Arc::default(),
        })
    }

    fn session(&mut self) -> Result<&mut S> {
        self.session.as_mut().ok_or_else(|| Error::connection("the sink's connection is closed"))
    }

    fn target(&self) -> Result<&Target> {
        self.target.as_ref().ok_or_else(|| Error::usage("the sink table has not been inspected"))
    }

    /// The table that `name` means, or the one that would be created for it.
    fn locate(&mut self, name: &TableName) -> Result<(TableId, bool)> {
        let default_case = self.dialect.features().default_case;
        let session = self.session()?;
        if let Some(id) = find_table(session, name)? {
            return Ok((id, true));
        }
        let schema = match &name.schema {
            Some(schema) => schema.stored(default_case),
            None => session.default_schema()?,
        };
        Ok((TableId { schema, name: name.table.stored(default_case) }, false))
    }

    /// Returns whether it had to wait.
    fn lock(&mut self, id: &TableId) -> Result<bool> {
        let started_at = Instant::now();
        let mut has_waited = false;
        while !self.session()?.try_lock(&OwnTable::Record.name(id))? {
            if !std::mem::replace(&mut has_waited, true) {
                tracing::info!("waiting for another run that is writing to {id}");
            }
            if started_at.elapsed() > LOCK_WAIT {
                return Err(Error::usage(format!("another run is writing to {id}"))
                    .with_hint("run the command again when it has ended"));
            }
            self.cancel.check()?;
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(has_waited)
    }

    /// Restores what a killed run left dropped, and removes the tables that it left behind.
    fn recover(&mut self, id: &TableId, exists: bool) -> Result<()> {
        let dialect = self.dialect.clone();
        let leftovers = [OwnTable::Record, OwnTable::Twin, OwnTable::Retired];
        let are_there = self.session()?.have_tables(&leftovers.map(|leftover| leftover.id(id)))?;
        for (leftover, _) in leftovers.into_iter().zip(are_there).filter(|(_, is_there)| *is_there) {
            let (own, session) = (leftover.id(id), self.session()?);
            if leftover == OwnTable::Record && exists {
                if !session.may_trust(&own, id)? {
                    return Err(Error::usage(format!(
                        "{own} was made by a user who has no rights over {id}"
                    ))
                    .with_hint("look at what it holds, and drop it"));
                }
                tracing::info!("restoring what an interrupted run left dropped on {id}");
                let steps = plan::read_record(session.query(&plan::select_record(&dialect, &own))?, &own)?;
                self.run(id, &steps).map_err(|error| {
                    error
                        .context(format!("cannot restore what an interrupted run dropped from {id}"))
                        .with_hint(format!(
                            "remove the rows that stand in the way and run again; {own} holds the statements"
                        ))
                })?;
            }
            self.session()?.execute(&format!("DROP TABLE {}", dialect.table(&own)))?;
        }
        Ok(())
    }

    fn has_row(&mut self, query: &str) -> Result<bool> {
        Ok(!self.session()?.query(query)?.is_empty())
    }

    /// Refuses to clear a table while rows of another one refer to it.
    fn check_unreferenced(&mut self, target: &Target) -> Result<()> {
        for reference in &target.facts.referenced_by {
            if self.has_row(&plan::select_referring(&self.dialect, reference))? {
                let (child, name) = (&reference.child, &reference.name);
                return Err(Error::usage(format!(
                    "cannot clear {}: rows of {child} refer to it by {name}",
                    target.id
                ))
                .with_hint(format!("use --mode incremental, or empty {child} first")));
            }
        }
        Ok(())
    }

    fn run(&mut self, id: &TableId, steps: &[Step]) -> Result<()> {
        let (cancel, commits) = (self.cancel.clone(), Arc::clone(&self.commits));
        let session = self.session()?;
        for Step { statement, kind } in steps {
            tracing::debug!("sink: {statement}");
            match kind {
                StepKind::Run => session.execute(statement)?,
                StepKind::Publish => cancel.uninterrupted(|| session.execute(statement)).map_err(in_doubt)?,
                StepKind::Optional => match session.execute(statement) {
                    Err(error) if error.kind() != ErrorKind::Cancelled => {
                        tracing::warn!("{statement} failed: {}", error.message());
                    }
                    _ => {}
                },
                StepKind::Restore { name } => {
                    if !session.constraint_names(id)?.contains(name) {
                        session.execute(statement)?;
                    }
                }
                StepKind::RemoveOwnRows => {
                    let own = [&commits.tried, &commits.confirmed]
                        .map(|count| count.load(Ordering::SeqCst).to_string());
                    if own[0] == "0" {
                        continue;
                    }
                    let held = session
                        .query(&format!("SELECT COUNT(*) FROM {}", session.dialect().table(id)))?
                        .concat();
                    if own.iter().any(|count| held == [Some(count.clone())]) {
                        session.execute(statement)?;
                    } else {
                        tracing::warn!(
                            "{id} keeps the rows loaded so far, because others have written to it meanwhile"
                        );
                    }
                }
                StepKind::ExpectNoRow { problem, columns } => {
                    if let Some(row) = session.query(statement)?.first() {
                        let pair = |(name, value): (&String, &Option<String>)| {
                            format!(", {name} = {}", value.as_deref().unwrap_or("NULL"))
                        };
                        let pairs: String = columns.iter().zip(row).map(pair).collect();
                        return Err(Error::data(format!("{problem}{}", pairs.replacen(',', ":", 1))));
                    }
                }
            }
        }
        Ok(())
    }
}

fn in_doubt(error: Error) -> Error {
    if error.kind() != ErrorKind::Connection {
        return error;
    }
    error.with_hint(
        "it broke during the commit, which may have succeeded: look at the table before appending again",
    )
}

/// Unless the plan's steps hold the transaction, each writer commits its own rows.
fn write(session: &mut impl Load, plan: &LoadPlan, batches: Batches<'_>, commits: &Commits) -> Result<u64> {
    if !plan.writers_commit {
        return session.load(plan, batches);
    }
    session.execute(session.dialect().begin())?;
    let row_count = session.load(plan, batches)?;
    commits.tried.fetch_add(row_count, Ordering::SeqCst);
    session.execute("COMMIT")?;
    commits.confirmed.fetch_add(row_count, Ordering::SeqCst);
    Ok(row_count)
}

impl<S: Load> Writer for SqlWriter<S> {
    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        write(&mut self.0, plan, batches, &self.1)
    }
}

impl<S: Load> Writer for SqlSink<S> {
    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let commits = Arc::clone(&self.commits);
        write(self.session()?, plan, batches, &commits)
    }
}

impl<S: Load> Sink for SqlSink<S> {
    fn traits(&self) -> SinkTraits {
        let features = self.dialect.features();
        SinkTraits {
            engine: features.engine,
            default_case: features.default_case,
            typed: true,
            has_schemas: features.has_schemas,
        }
    }

    fn inspect(&mut self, name: Option<&TableName>, rehearsal: bool) -> Result<Option<SinkTable>> {
        let name = name.ok_or_else(|| Error::usage("the sink table has no name"))?;
        let (mut id, mut exists) = self.locate(name)?;
        if !rehearsal {
            if self.lock(&id)? {
                (id, exists) = self.locate(name)?;
            }
            self.recover(&id, exists)?;
        }
        let has_schemas = self.dialect.features().has_schemas;
        let session = self.session()?;
        let table = exists.then(|| session.table(&id)).transpose()?;
        let creates_schema = !exists && name.schema.is_some() && !session.has_schema(&id.schema)?;
        if creates_schema && !has_schemas {
            return Err(Error::usage(format!("the database {} does not exist", id.schema))
                .with_hint("create it, or name the sink table without it"));
        }
        let facts = if creates_schema {
            LoadFacts::bare(Rights::ALL)
        } else {
            session.load_facts(&id, table.as_ref())?
        };
        // A table that cannot be looked into must be taken to hold rows.
        let probe = format!("SELECT 1 FROM {} LIMIT 1", self.dialect.table(&id));
        let has_rows = exists && (!facts.rights.select || self.has_row(&probe)?);
        let found = table.as_ref().map(|table| SinkTable {
            label: id.to_string(),
            identity: Some(table.identity.clone()),
            columns: table.columns.clone(),
            has_rows,
        });
        self.target = Some(Target { id, table, facts, has_rows, creates_schema });
        Ok(found)
    }

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan> {
        let target = self.target()?.clone();
        let options = request.options;
        if options.mode.replaces() && target.has_rows {
            self.check_unreferenced(&target)?;
        }
        let staging = match &options.staging.table {
            Some(name) if matches!(options.mode, Mode::Incremental | Mode::CompleteAtomic) => {
                let id = find_table(self.session()?, name)?
                    .ok_or_else(|| no_such_table(name).context("staging"))?;
                Some(self.session()?.table(&id)?)
            }
            _ => None,
        };
        let mut request = request.clone();
        if target.table.is_none() {
            self.session()?.adopt_types(&mut request.columns)?;
        }
        let plan = plan::plan(&self.dialect, &request, &target, staging.as_ref())?;
        // Additions to a table in use are single transactions that drop nothing, so they may run side by side.
        if target.has_rows && !options.mode.replaces() && staging.is_none() && target.facts.is_transactional {
            self.session()?.unlock(&OwnTable::Record.name(&target.id))?;
        }
        Ok(plan)
    }

    fn prepare(&mut self, plan: &LoadPlan) -> Result<Vec<Box<dyn Writer>>> {
        self.run(&self.target()?.id.clone(), &plan.before)?;
        let (settings, cancel) = (&self.settings, &self.cancel);
        let sessions = open_several(plan.writers - 1, cancel, || S::open(settings, Role::Sink, cancel))?;
        Ok(sessions
            .into_iter()
            .map(|session| Box::new(SqlWriter(session, Arc::clone(&self.commits))) as _)
            .collect())
    }

    fn finish(&mut self, plan: &LoadPlan) -> Result<()> {
        self.run(&self.target()?.id.clone(), &plan.after)
    }

    fn abandon(&mut self, plan: &LoadPlan) -> Result<()> {
        self.session = None;
        if plan.undo.is_empty() {
            return Ok(());
        }
        // The old connection may be broken or cancelled. Getting its lock shows that it has rolled back.
        self.cancel = Cancel::default();
        self.session = Some(S::open(&self.settings, Role::Sink, &self.cancel)?);
        let id = self.target()?.id.clone();
        self.lock(&id)?;
        self.run(&id, &plan.undo)
    }
}
