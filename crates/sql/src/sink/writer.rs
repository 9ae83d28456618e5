//! One connection to the sink, which carries out steps and loads.

use std::time::{Duration, Instant};

use rowferry_core::{
    Batches, Cancel, Entry, Error, ErrorKind, Forgone, LoadPlan, Orphans, Reject, Rejected, Result,
    StateChange, Step, StepKind, Unit, Writer,
};

use super::{isolate, state};
use crate::{Dialect, Load, Role, TableId};

/// How long a run waits for another one, which may be a killed one that is rolling back.
const LOCK_WAIT: Duration = Duration::from_secs(30);

pub(crate) struct SqlWriter<S: Load> {
    pub settings: S::Settings,
    pub dialect: S::Dialect,
    pub cancel: Cancel,
    session: Option<S>,
    /// To be taken again by a new connection.
    locks: Vec<String>,
    pub state_table: Option<TableId>,
    pub forgone: Vec<Forgone>,
}

pub(crate) enum Locked {
    AtOnce,
    AfterWaiting,
    No,
}

impl<S: Load> SqlWriter<S> {
    pub fn on(session: S, settings: &S::Settings, cancel: &Cancel) -> Self {
        Self {
            settings: settings.clone(),
            dialect: session.dialect().clone(),
            cancel: cancel.clone(),
            session: Some(session),
            locks: Vec::new(),
            state_table: None,
            forgone: Vec::new(),
        }
    }

    pub fn session(&mut self) -> Result<&mut S> {
        self.session.as_mut().ok_or_else(|| Error::connection("the sink's connection is closed"))
    }

    /// `waiting_for` is what the log says is being written to; with none, it does not wait.
    pub fn lock(&mut self, names: Vec<String>, waiting_for: Option<&str>) -> Result<Locked> {
        let started_at = Instant::now();
        let mut locked = Locked::AtOnce;
        while !self.session()?.try_lock(&names)? {
            let Some(what) = waiting_for.filter(|_| started_at.elapsed() < LOCK_WAIT) else {
                return Ok(Locked::No);
            };
            if let Locked::AtOnce = std::mem::replace(&mut locked, Locked::AfterWaiting) {
                tracing::info!("waiting for another run that is writing to {what}");
            }
            self.cancel.sleep(Duration::from_millis(20))?;
        }
        self.locks.extend(names);
        Ok(locked)
    }

    /// For locks whose holders are about to end.
    pub fn await_lock(&mut self, names: Vec<String>) -> Result<()> {
        match self.lock(names, Some("the sink"))? {
            Locked::No => Err(another_run("the sink").with_kind(ErrorKind::Connection)),
            _ => Ok(()),
        }
    }

    /// A session that cannot be ended still has its lock, and is waited for.
    pub fn evict(&mut self, locks: &[String]) -> Result<()> {
        for lock in locks {
            match self.session()?.evict(lock) {
                Err(error) if error.is_transient() || error.kind() == ErrorKind::Cancelled => {
                    return Err(error);
                }
                Err(error) => tracing::debug!("a stale session is not ended: {}", error.message()),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    pub fn holds_locks(&self) -> bool {
        !self.locks.is_empty()
    }

    pub fn unlock(&mut self, name: &str) -> Result<()> {
        let was_held = self.locks.extract_if(.., |held| held == name).count() > 0;
        if was_held { self.session()?.unlock(name) } else { Ok(()) }
    }

    /// Runs the statements as one transaction.
    pub fn transact(&mut self, statements: Vec<String>) -> Result<()> {
        if let [only] = &statements[..]
            && self.session()?.is_outside_transaction()
        {
            return self.session()?.execute(only);
        }
        let all =
            [self.dialect.begin()].into_iter().chain(statements.iter().map(String::as_str)).chain(["COMMIT"]);
        let all: Vec<&str> = all.collect();
        self.session()?.execute_all(&all)
    }

    pub fn state_statements(&self, changes: &[StateChange]) -> Vec<String> {
        self.state_table.as_ref().map(|table| state::apply(&self.dialect, table, changes)).unwrap_or_default()
    }

    fn attempt(&mut self, unless: &[String], steps: &[Step], otherwise: &[Step]) -> Result<()> {
        for query in unless {
            if !self.session()?.query(query)?.is_empty() {
                return self.run(otherwise, &[]);
            }
        }
        self.session()?.execute("SAVEPOINT attempt")?;
        match self.run(steps, &[]) {
            Err(error) if self.dialect.is_duplicate(&error) => {
                tracing::info!(
                    "a unique key is in the way, so the rows that differ are deleted and added again"
                );
                self.session()?.execute("ROLLBACK TO SAVEPOINT attempt")?;
                self.run(otherwise, &[])
            }
            outcome => outcome,
        }
    }

    fn update(&mut self, statement: &str, count: &str, check: &Step) -> Result<()> {
        let Some(update) = S::COUNTED_UPDATE else { return self.session()?.execute(statement) };
        let expected = self.session()?.query(count)?.concat();
        let is_whole = expected == [Some(update(self.session()?, statement)?.to_string())];
        if is_whole { Ok(()) } else { self.run(std::slice::from_ref(check), &[]) }
    }

    /// Neighbouring steps of one kind travel together. The `changes` go just before the step that publishes.
    pub fn run(&mut self, steps: &[Step], changes: &[StateChange]) -> Result<()> {
        let (cancel, earlier) = (self.cancel.clone(), self.forgone.len());
        let go_together = |first: &Step, second: &Step| {
            std::mem::discriminant(&first.kind) == std::mem::discriminant(&second.kind)
                && matches!(
                    first.kind,
                    StepKind::Run | StepKind::Optional | StepKind::Statistics | StepKind::Tentative(_)
                )
        };
        for group in steps.chunk_by(go_together) {
            let session = self.session()?;
            let statements: Vec<&str> = group.iter().map(|step| step.statement.as_str()).collect();
            statements.iter().for_each(|statement| tracing::debug!("sink: {statement}"));
            let statement = statements[0];
            match &group[0].kind {
                StepKind::Run | StepKind::Discard | StepKind::Validate { .. } => {
                    session.execute_all(&statements)?
                }
                StepKind::Tentative(_) => {
                    let forgone = super::attempts::attempt(session, group)?;
                    self.forgone.extend(forgone);
                }
                StepKind::Belated(forgone) => match session.execute(statement) {
                    Err(error) if error.kind() != ErrorKind::Cancelled => {
                        tracing::warn!("{statement} failed: {}", error.message());
                        self.forgone.push(forgone.clone());
                    }
                    outcome => outcome?,
                },
                StepKind::Update { count, check } => self.update(statement, count, check)?,
                StepKind::Publish => {
                    let forgone = state::forgone(&self.forgone[earlier..], changes);
                    let changes = self.state_statements(&[changes, forgone.as_slice()].concat());
                    let session = self.session()?;
                    let all: Vec<&str> = changes.iter().map(String::as_str).chain([statement]).collect();
                    let is_witnessed = !changes.is_empty();
                    cancel
                        .uninterrupted(|| session.execute_all(&all))
                        .map_err(|error| in_doubt(error, is_witnessed))?;
                }
                StepKind::Optional | StepKind::Statistics => match session.execute_all(&statements) {
                    Err(error) if error.kind() != ErrorKind::Cancelled => {
                        let is_plain = matches!(group[0].kind, StepKind::Optional);
                        let what = if is_plain { statement } else { "refreshing the statistics" };
                        tracing::warn!("{what} failed: {}", error.message());
                    }
                    _ => {}
                },
                StepKind::Retire { swap_back, problem } => match session.execute(statement) {
                    Err(error) if session.dialect().is_referred_to(&error) => {
                        cancel.uninterrupted(|| session.execute(swap_back))?;
                        return Err(Error::usage(problem).with_hint(
                            "use --mode incremental, or GRANT PROCESS ON *.* to the sink's user",
                        ));
                    }
                    Err(error) if error.kind() != ErrorKind::Cancelled => {
                        tracing::warn!("{statement} failed: {}", error.message());
                    }
                    _ => {}
                },
                StepKind::Restore { schema, table, name, must_bind } => {
                    let id = TableId { schema: schema.clone(), name: table.clone() };
                    let names =
                        if *must_bind { session.binding_names(&id) } else { session.constraint_names(&id) };
                    if !names?.contains(name) {
                        session.execute(statement)?;
                    }
                }
                StepKind::Attempt { unless, steps, otherwise } => self.attempt(unless, steps, otherwise)?,
                StepKind::RemoveOwnRows { own_rows: 0, .. } => {}
                StepKind::RemoveOwnRows { count, own_rows } => {
                    if session.query(count)?.concat() == [Some(own_rows.to_string())] {
                        session.execute(statement)?;
                    } else {
                        tracing::warn!(
                            "not running {statement}, because others have written to the table meanwhile"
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

/// A commit that was cut off may have succeeded. Unless the state will tell, it must not be tried again.
fn in_doubt(error: Error, is_witnessed: bool) -> Error {
    if error.kind() != ErrorKind::Connection || is_witnessed {
        return error;
    }
    let hint =
        "it broke during the commit, which may have succeeded: look at the table before appending again";
    error.with_kind(ErrorKind::Server).with_hint(hint)
}

impl<S: Load> Writer for SqlWriter<S> {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        self.run(&unit.before, &[])
    }

    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        receipt: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64> {
        let mut load = |writer: &mut Self| match &plan.chunks {
            Some(chunks) => isolate::load(writer, plan, chunks, batches, reject),
            None => writer.session()?.load(plan, batches),
        };
        if !plan.writers_commit {
            return load(self);
        }
        let begin = self.dialect.begin();
        self.session()?.execute(begin)?;
        let row_count = load(self)?;
        let receipt =
            receipt.map(|entry| StateChange::Put(Entry { value: row_count.to_string(), ..entry.clone() }));
        self.run(&[Step { statement: "COMMIT".to_owned(), kind: StepKind::Publish }], receipt.as_slice())?;
        Ok(row_count)
    }

    fn finish(&mut self, unit: &Unit, changes: &[StateChange]) -> Result<()> {
        let earlier = self.forgone.len();
        self.run(&unit.after, changes).inspect_err(|_| self.forgone.truncate(earlier))
    }

    fn find_orphans(&mut self, orphans: &Orphans, most: u64) -> Result<Vec<Rejected>> {
        let query = format!("{} LIMIT {}", orphans.select, most.min(i64::MAX.unsigned_abs()));
        let rejected = |row| Rejected {
            reason: Error::data(&orphans.problem),
            values: orphans.columns.iter().cloned().zip(row).collect(),
        };
        Ok(self.session()?.query(&query)?.into_iter().map(rejected).collect())
    }

    fn remove_orphans(&mut self, orphans: &Orphans) -> Result<()> {
        self.session()?.execute_all(&orphans.removal.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn take_forgone(&mut self) -> Vec<Forgone> {
        std::mem::take(&mut self.forgone)
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.transact(self.state_statements(changes))
    }

    fn entries(&mut self) -> Result<Option<Vec<Entry>>> {
        let select = self.state_table.as_ref().map(|table| state::select(&self.dialect, table));
        let rows = select.map(|select| self.session()?.query(&select)).transpose()?;
        Ok(rows.map(|rows| rows.into_iter().map(state::entry).collect()))
    }

    fn clear_seats(&mut self, seats: &[String]) -> Result<()> {
        self.evict(seats)?;
        seats.iter().try_for_each(|seat| self.await_lock(vec![seat.clone()]).and_then(|()| self.unlock(seat)))
    }

    fn close(&mut self) {
        self.session = None;
    }

    /// Getting the old connection's locks shows that it has rolled back.
    fn reopen(&mut self) -> Result<()> {
        if self.cancel.is_cancelled() {
            self.cancel = Cancel::default();
        }
        self.session = Some(S::open(&self.settings, Role::Sink, &self.cancel)?);
        let locks = std::mem::take(&mut self.locks);
        let locked =
            if locks.is_empty() { Ok(Locked::AtOnce) } else { self.lock(locks.clone(), Some("the sink")) };
        if matches!(locked, Ok(Locked::No) | Err(_)) {
            (self.session, self.locks) = (None, locks);
            return locked.and(Err(another_run("the sink")));
        }
        Ok(())
    }
}

pub(super) fn another_run(what: &str) -> Error {
    Error::usage(format!("another run is writing to {what}"))
        .with_hint("run the command again when it has ended")
}
