//! The cluster as a sink. Each table of a copy is a unit of its own, which is finished once it is acknowledged.

use std::sync::Arc;

use parking_lot::Mutex;
use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter};
use rowferry_core::design::NameLimit;
use rowferry_core::{
    Batches, Cancel, Entry, Error, Found, LoadPlan, LoadRequest, Lookup, Mode, Reject, Result, RunPlan, Sink,
    SinkTable, SinkTraits, Standing, StateChange, StateId, Step, TableName, Unit, Writer,
};
use rowferry_local::LocalState;

use crate::admin::Admin;
use crate::changes::{self, ChangeMessages};
use crate::format::{Format, Transaction, sink_columns};
use crate::producer::Producer;
use crate::settings::Settings;
use crate::table::{Buffers, Layout, Outlet, Table};
use crate::topic::{Names, Topics};

pub struct KafkaSink {
    shared: Arc<Shared>,
    cancel: Cancel,
    /// Each writer has its own, so that one table's failure is no other's. It connects when it is first needed.
    producer: Option<Producer>,
    admin: Admin,
    /// By the lookup's position.
    names: Vec<Option<TableName>>,
    current: Option<Table>,
    /// The topic that has had rows of the unit in hand.
    unfinished: Option<String>,
    /// Only the first writer holds the pipeline's lock.
    is_first: bool,
}

struct Shared {
    settings: Arc<Settings>,
    /// The cluster names itself, so that its brokers' addresses may change.
    identity: String,
    state: LocalState,
    /// By the load's position.
    layouts: Mutex<Vec<Layout>>,
}

impl KafkaSink {
    pub fn open(settings: Settings, cancel: &Cancel) -> Result<Self> {
        let settings = Arc::new(settings);
        let producer = Producer::connect(&settings, cancel)?;
        let identity = format!("{} {} {}", crate::ENGINE, producer.cluster_id, settings.template.text());
        let state = LocalState::new(Some(identity.clone()));
        let shared = Arc::new(Shared { settings, identity, state, layouts: Mutex::default() });
        Ok(Self::new(shared, cancel, Some(producer)))
    }

    fn new(shared: Arc<Shared>, cancel: &Cancel, producer: Option<Producer>) -> Self {
        let (admin, names, current, unfinished) = Default::default();
        Self {
            shared,
            cancel: cancel.clone(),
            is_first: producer.is_some(),
            producer,
            admin,
            names,
            current,
            unfinished,
        }
    }

    fn connect(&mut self) -> Result<(&Producer, &mut Admin, &Shared)> {
        let producer = self
            .producer
            .take()
            .map_or_else(|| Producer::connect(&self.shared.settings, &self.cancel), Ok)?;
        Ok((self.producer.insert(producer), &mut self.admin, &self.shared))
    }

    fn layout(&self, request: &LoadRequest<'_>, topics: &mut Topics) -> Result<Layout> {
        if request.mode.replaces() || matches!(request.mode, Mode::Missing | Mode::Mirror) {
            return Err(Error::usage(format!(
                "a topic is only added to, and has no mode {}",
                request.mode.name()
            ))
            .with_hint("leave --mode out"));
        }
        let settings = &self.shared.settings;
        let format = settings.format.unwrap_or(Format::Flat);
        let name = self.names[request.table].as_ref().expect("the sink has tables");
        let names = Names::new(name, request.relation, false);
        let mut natives =
            request.relation.columns.iter().filter_map(|column| column.column_type.native.as_ref());
        let given = (&request.columns[..], &request.key[..]);
        Ok(Layout {
            topic: topics.give(&settings.template, &names)?.0,
            has_company: settings.template.is_shared() && self.names.len() > 1,
            has_unique_key: request.key_is_unique,
            names,
            columns: sink_columns(given, &request.types, format, settings.spells_decimals)?,
            key: request.key.clone(),
            format,
            source_engine: natives.next().map_or("file", |native| native.engine),
            is_audit: false,
        })
    }
}

impl Sink for KafkaSink {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            engine: crate::ENGINE,
            default_case: None,
            name_limit: NameLimit::NONE,
            typed: false,
            has_tables: true,
            is_repeatable: false,
            has_schemas: true,
        }
    }

    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool> {
        self.shared.state.lock(id, waits, &self.cancel)
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        Ok(self
            .shared
            .state
            .read(id)?
            .into_iter()
            .filter(|entry| !crate::ledger::is_own_entry(entry))
            .collect())
    }

    fn run_sql(&mut self, statements: &[String]) -> Result<()> {
        if statements.is_empty() { Ok(()) } else { Err(Error::usage("Kafka cannot run SQL")) }
    }

    /// Any table can be added to a topic, whatever that holds.
    fn inspect(&mut self, tables: &[Lookup], _: bool) -> Result<Vec<Found>> {
        self.names = tables.iter().map(|table| table.name.clone()).collect();
        let found = |table: &Lookup| Found {
            table: table
                .name
                .as_ref()
                .map(|name| SinkTable { label: name.to_string(), ..SinkTable::default() }),
            wants_types: true,
            takes_chosen_types: true,
            ..Found::default()
        };
        Ok(tables.iter().map(found).collect())
    }

    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan> {
        let (mut topics, mut layouts) = (Topics::default(), Vec::new());
        let mut plan = RunPlan { has_parallel_units: true, ..RunPlan::default() };
        for (position, request) in requests.iter().enumerate() {
            let layout = self.layout(request, &mut topics).map_err(|error| error.about(position))?;
            let Layout { topic, columns, key, .. } = layout.clone();
            plan.loads.push(LoadPlan {
                is_repeatable: false,
                ..LoadPlan::direct(topic.clone(), topic, columns, key)
            });
            if !matches!(request.standing, Standing::Finished { .. }) {
                plan.units.push(Unit { loads: vec![position], ..Unit::default() });
            }
            layouts.push(layout);
        }
        *self.shared.layouts.lock() = layouts;
        plan.can_keep_state = self.shared.state.can_keep(plan.units.len() > 1);
        Ok(plan)
    }

    fn create_state(&mut self) -> Result<()> {
        self.shared.state.record(&[])
    }

    fn more_writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..most)
            .map(|_| Box::new(Self::new(Arc::clone(&self.shared), &self.cancel, None)) as _)
            .collect())
    }

    /// Its plans have no steps.
    fn run(&mut self, _: &[Step]) -> Result<()> {
        Ok(())
    }

    fn drop_state(&mut self) -> Result<()> {
        self.shared.state.remove()
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        changes::check(&self.shared.settings).map(|()| (changes::TRAITS, self.shared.identity.clone()))
    }

    fn change_writer(&mut self, options: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        let (producer, admin, shared) = self.connect()?;
        Ok(Box::new(ChangeMessages::new(producer, admin, &shared.state, options)?))
    }
}

impl Writer for KafkaSink {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        let (producer, admin, shared) = self.connect()?;
        let layout = shared.layouts.lock()[unit.loads[0]].clone();
        let (table, note) = Table::open(layout, producer, admin)?;
        note.inspect(|note| tracing::info!("{note}"));
        self.current = Some(table);
        Ok(())
    }

    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        _: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64> {
        let (producer, table) =
            self.producer.as_ref().zip(self.current.as_mut()).expect("a unit has been prepared");
        let outlet = &mut Outlet {
            producer,
            transaction: &mut Transaction::of_copy(),
            buffers: &mut Buffers::default(),
        };
        let mut row_count = 0;
        for batch in batches {
            let batch = batch?;
            let (columns, mut cells) = (batch.columns(), Vec::new());
            outlet.transaction.read_clock();
            for row in 0..batch.row_count {
                cells.clear();
                cells.extend(columns.iter().map(|column| Some(column.get(row))));
                if let Some(refused) = table.send_row(&cells, outlet)? {
                    reject(*refused)?;
                } else {
                    row_count += 1;
                    self.unfinished.get_or_insert_with(|| plan.destination.clone());
                }
            }
            producer.check()?;
        }
        producer.flush().map(|()| row_count)
    }

    fn finish(&mut self, _: &Unit, changes: &[StateChange]) -> Result<()> {
        (self.current, self.unfinished) = (None, None);
        if changes.is_empty() { Ok(()) } else { self.record(changes) }
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.shared.state.record(changes)
    }

    fn close(&mut self) {
        (self.current, self.producer) = (None, None);
        if let Some(topic) = self.unfinished.take() {
            tracing::warn!("the topic {topic} may have got a part of the rows, which cannot be taken back");
        }
        if self.is_first {
            self.shared.state.unlock();
        }
    }

    fn reopen(&mut self) -> Result<()> {
        if self.is_first { self.shared.state.lock_again() } else { Ok(()) }
    }
}

impl Drop for KafkaSink {
    fn drop(&mut self) {
        self.close();
    }
}
