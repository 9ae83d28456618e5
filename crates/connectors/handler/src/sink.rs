//! A handler as a sink. To a copy each table is one transaction, which the handler acknowledges by itself.

use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter, SNAPSHOT};
use rowferry_core::design::NameLimit;
use rowferry_core::value::Timestamp;
use rowferry_core::{
    Batches, Cancel, Endpoint, Entry, Error, Found, LoadPlan, LoadRequest, Lookup, Mode, Reject, Result,
    RunPlan, Sink, SinkTraits, Standing, StateChange, StateId, Step, TableName, Unit, Writer, failpoint,
};
use rowferry_local::LocalState;

use crate::changes::{self, HandlerChanges};
use crate::launch::Launch;
use crate::session::{Definition, Session};
use crate::wire::Message;

const FINGERPRINT: &str = "handler settings";

pub struct HandlerSink {
    launch: Launch,
    /// Before the state, so that the handler has ended when the pipeline's lock is let go of.
    session: Option<Session>,
    state: LocalState,
    /// The pipeline that is locked.
    id: Option<StateId>,
    is_named: bool,
    is_stream: bool,
    /// Whether the state has yet to get the fingerprint of the handler that is running.
    owes_fingerprint: bool,
    /// By the lookup's position.
    names: Vec<Option<TableName>>,
    /// By the load's position, with whether its old rows are to go.
    tables: Vec<(Definition, bool)>,
    current: usize,
    cancel: Cancel,
}

impl HandlerSink {
    /// It starts nothing.
    pub fn open(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let launch = Launch::new(endpoint)?;
        Ok(Self {
            state: LocalState::new(Some(launch.identity())),
            launch,
            session: None,
            id: None,
            is_named: endpoint.parameter(crate::IS_NAMED).is_some(),
            is_stream: false,
            owes_fingerprint: false,
            names: Vec::new(),
            tables: Vec::new(),
            current: 0,
            cancel: cancel.clone(),
        })
    }

    /// Starts the handler if it is not running.
    pub fn session(&mut self) -> Result<&mut Session> {
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let id = self.id.as_ref().expect("the pipeline is locked before anything is written");
                self.check_fingerprint(&id.pipeline)?;
                self.owes_fingerprint = true;
                Session::start(&self.launch, (&id.pipeline, id.folder.as_deref()), &self.cancel)?
            }
        };
        Ok(self.session.insert(session))
    }

    pub fn end_session(&mut self) {
        (self.session, self.owes_fingerprint) = (None, false);
    }

    /// Other settings may mean another destination, which has had nothing, or the same with a new password. Either
    /// guess could lose changes.
    fn check_fingerprint(&self, pipeline: &str) -> Result<()> {
        let saved = self.state.entries()?.into_iter().find(is_fingerprint);
        if self.is_named || saved.is_none_or(|saved| saved.value == self.launch.fingerprint()) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the pipeline {pipeline} has run this handler with other settings or in another folder"
        ))
        .with_hint(format!(
            "go on from its checkpoint with --name {pipeline}, or start a second one with another name"
        )))
    }

    /// Changes the state once the handler has acknowledged all that it was sent.
    pub fn commit(&mut self, changes: &[StateChange]) -> Result<()> {
        self.session()?.flush()?;
        failpoint("after acknowledgement");
        if changes.is_empty() { Ok(()) } else { self.record(changes) }
    }
}

fn is_fingerprint(entry: &Entry) -> bool {
    entry.table.is_empty() && entry.name == FINGERPRINT
}

impl Sink for HandlerSink {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            engine: "handler",
            default_case: None,
            name_limit: NameLimit::NONE,
            typed: false,
            has_tables: true,
            is_repeatable: false,
            has_schemas: true,
        }
    }

    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool> {
        self.id = Some(id.clone());
        self.state.lock(id, waits, &self.cancel)
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        Ok(self.state.read(id)?.into_iter().filter(|entry| !is_fingerprint(entry)).collect())
    }

    fn run_sql(&mut self, statements: &[String]) -> Result<()> {
        if statements.is_empty() { Ok(()) } else { Err(Error::usage("a handler cannot run SQL")) }
    }

    fn inspect(&mut self, tables: &[Lookup], _: bool) -> Result<Vec<Found>> {
        self.names = tables.iter().map(|table| table.name.clone()).collect();
        Ok(vec![Found { wants_types: true, ..Found::default() }; tables.len()])
    }

    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan> {
        let mut plan = RunPlan::default();
        self.tables.clear();
        for (position, request) in requests.iter().enumerate() {
            if request.mode == Mode::Mirror {
                return Err(crate::unreadable());
            }
            if request.mode.merges() || request.mode == Mode::CompleteAtomic {
                return Err(Error::usage(format!(
                    "a handler does not take the mode {}",
                    request.mode.name()
                ))
                .with_hint(
                    "leave the mode out, or send a truncation before each table's rows with --mode complete",
                )
                .about(position));
            }
            let name = self.names[request.table].as_ref();
            let table = Definition::new(name, request.relation, &request.columns, &request.key)
                .map_err(|error| error.about(position))?;
            let load = LoadPlan::direct(table.label(), table.label(), table.columns(), table.key.clone());
            plan.loads.push(LoadPlan { is_repeatable: false, ..load });
            self.tables.push((table, request.mode.replaces()));
            if !matches!(request.standing, Standing::Finished { .. }) {
                plan.units.push(Unit { loads: vec![position], ..Unit::default() });
            }
        }
        plan.can_keep_state = self.state.can_keep(plan.units.len() > 1);
        Ok(plan)
    }

    /// A stream's handler starts here, so that one which cannot leaves no slot at the source.
    fn create_state(&mut self) -> Result<()> {
        if self.is_stream {
            self.session()?;
        }
        self.state.record(&[])
    }

    fn more_writers(&mut self, _: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok(Vec::new())
    }

    /// Its plans have no steps.
    fn run(&mut self, _: &[Step]) -> Result<()> {
        Ok(())
    }

    fn drop_state(&mut self) -> Result<()> {
        self.state.remove()
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        self.is_stream = true;
        Ok((changes::TRAITS, self.launch.identity()))
    }

    fn change_writer(&mut self, _: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        self.session()?;
        Ok(Box::new(HandlerChanges::new(self)))
    }
}

impl Writer for HandlerSink {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        self.session()?;
        let (number, session) = (unit.loads[0], self.session.as_mut().expect("it has just been started"));
        let (table, truncates) = &self.tables[number];
        self.current = number;
        session.define(number, table)?;
        session.begin(SNAPSHOT, "", Timestamp::now())?;
        if *truncates { session.send(Message::Truncate, |body| body.number(number)) } else { Ok(()) }
    }

    fn write(&mut self, _: &LoadPlan, batches: Batches<'_>, _: Option<&Entry>, _: Reject<'_>) -> Result<u64> {
        let (number, mut row_count) = (self.current, 0);
        let session = self.session()?;
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            for row in 0..batch.row_count {
                session.send(Message::Read, |body| {
                    body.number(number);
                    columns.iter().for_each(|cells| body.cell(Some(cells.get(row))));
                })?;
            }
            row_count += batch.row_count as u64;
        }
        Ok(row_count)
    }

    fn finish(&mut self, _: &Unit, changes: &[StateChange]) -> Result<()> {
        self.session()?.send(Message::Commit, |_| {})?;
        self.commit(changes)
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        let fingerprint = std::mem::take(&mut self.owes_fingerprint).then(|| Entry {
            table: String::new(),
            name: FINGERPRINT.to_owned(),
            value: self.launch.fingerprint(),
        });
        self.state.record(&[changes, fingerprint.map(StateChange::Put).as_slice()].concat())?;
        self.state.compact();
        Ok(())
    }

    fn close(&mut self) {
        self.end_session();
        self.state.unlock();
    }

    fn reopen(&mut self) -> Result<()> {
        self.state.lock_again()
    }
}
