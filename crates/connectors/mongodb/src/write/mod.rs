//! MongoDB as a sink.

mod apply;
mod blueprint;
mod chunk;
mod encode;
mod layout;
mod lease;
mod plan;
mod repeats;
mod rights;
mod send;
mod sieve;
mod state;
mod writer;

use std::collections::HashMap;
use std::time::Duration;

use lease::Leases;
use mongodb::bson::doc;
use plan::{Place, Planned};
use rights::Rights;
use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter, Shape};
use rowferry_core::design::NameLimit;
use rowferry_core::{
    Batches, Entry, Error, Found, LoadPlan, LoadRequest, Lookup, Name, Reject, Result, RunPlan, Sending,
    Sink, SinkTable, SinkTraits, Spelling, Standing, StateChange, StateId, Step, TableName, Unit, Writer,
    short_hash,
};
use writer::MongoWriter;

use crate::bson::{self, tag};
use crate::server::{Collection, Server, to_document, to_raw};
use crate::{ENGINE, OWN_PREFIX};

pub struct MongoSink {
    writer: MongoWriter,
    rights: Rights,
    /// By the position of the lookup.
    places: Vec<Place>,
    /// The locks to take again when it is reopened.
    released: Vec<String>,
}

impl MongoSink {
    pub fn new(server: Server) -> Result<Self> {
        let rights = Rights::read(&server)?;
        let writer = MongoWriter {
            leases: Leases::new(&server).into(),
            server,
            pipeline: String::new(),
            targets: Default::default(),
        };
        Ok(Self { writer, rights, places: Vec::new(), released: Vec::new() })
    }

    fn can_keep_state(&self) -> bool {
        self.rights.allow(state::COLLECTION, &["find", "insert", "update", "remove"])
    }

    fn lock(&self, name: &str, waits: bool) -> Result<bool> {
        if self.can_keep_state() {
            self.writer.leases.take(name, waits, &self.writer.server.cancel)
        } else {
            Ok(true)
        }
    }

    fn place(&self, name: Option<&TableName>, collections: &[Collection]) -> Result<Place> {
        let server = &self.writer.server;
        let name =
            server.collection_name(name.ok_or_else(|| Error::usage("the sink collection has no name"))?);
        if name.starts_with(OWN_PREFIX) || name.starts_with("system.") || name.contains(['$', '\0']) {
            return Err(Error::usage(format!("{name:?} cannot be a sink collection's name"))
                .with_hint("give it another with --table SOURCE=SINK"));
        }
        let collection = collections.iter().find(|collection| collection.name == name).cloned();
        let first = doc! {"find": &name, "projection": {"_id": 1}, "limit": 1};
        let has_rows = collection.is_some() && !server.list(&first, true)?.is_empty();
        let prefix = format!("{OWN_PREFIX}new_{}_", short_hash([name.as_str()]));
        let leftovers =
            collections.iter().map(|collection| &collection.name).filter(|name| name.starts_with(&prefix));
        let staging = format!("{prefix}{}", short_hash([self.writer.pipeline.as_str()]));
        Ok(Place { name, collection, has_rows, staging, leftovers: leftovers.cloned().collect() })
    }

    /// It declares no columns, and so takes any.
    fn table(&self, place: &Place) -> Option<SinkTable> {
        place.collection.as_ref().map(|collection| SinkTable {
            name: Some(TableName { schema: None, table: Name::new(&place.name, Spelling::Exact) }),
            label: self.writer.server.label(&place.name),
            identity: Some(self.writer.server.identity(collection)),
            columns: Vec::new(),
            has_rows: place.has_rows,
        })
    }
}

impl Writer for MongoSink {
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

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.writer.record(changes)
    }

    fn close(&mut self) {
        self.released.extend(self.writer.leases.release());
    }

    fn reopen(&mut self) -> Result<()> {
        self.writer.reopen()?;
        for name in std::mem::take(&mut self.released) {
            if !self.lock(&name, true)? {
                return Err(Error::usage(format!("another run has taken over the {name}")));
            }
        }
        Ok(())
    }
}

impl Sink for MongoSink {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            engine: ENGINE,
            default_case: None,
            name_limit: NameLimit::NONE,
            typed: true,
            has_tables: true,
            is_repeatable: true,
            has_schemas: false,
        }
    }

    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool> {
        self.lock(&format!("pipeline {}", id.pipeline), waits)
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        self.writer.pipeline = id.pipeline.clone();
        let may_read = self.rights.allow(state::COLLECTION, &["find"]);
        if may_read { state::read(&self.writer.server, &id.pipeline) } else { Ok(Vec::new()) }
    }

    fn run_sql(&mut self, statements: &[String]) -> Result<()> {
        for statement in statements {
            let command = bson::parse(statement, tag::DOCUMENT).map_err(|error| {
                error.with_hint("MongoDB takes a database command, such as {drop: \"old\"}")
            })?;
            let reply = to_raw(&self.writer.server.run(to_document(&command)?)?)?;
            chunk::Reply::read(&reply)?.refusals.into_iter().try_for_each(|(_, error, _)| Err(error))?;
        }
        Ok(())
    }

    fn inspect(&mut self, tables: &[Lookup], rehearsal: bool) -> Result<Vec<Found>> {
        let server = &self.writer.server;
        for name in tables.iter().filter_map(|lookup| lookup.name.as_ref()).filter(|_| !rehearsal) {
            let name = server.collection_name(name);
            if !self.lock(&format!("collection {name}"), true)? {
                return Err(Error::usage(format!("another run is writing to {}", server.label(&name)))
                    .with_hint("run the command again when it has ended"));
            }
        }
        let collections = server.collections(true)?;
        self.places = tables
            .iter()
            .map(|lookup| self.place(lookup.name.as_ref(), &collections))
            .collect::<Result<_>>()?;
        let found = |(place, lookup): (&Place, &Lookup)| {
            let is_unpublished = place.leftovers.contains(&place.staging);
            let own_rows_are_intact = is_unpublished && lookup.own_rows > 0;
            Found {
                table: self.table(place),
                own_rows_are_intact,
                is_unpublished,
                wants_types: true,
                ..Found::default()
            }
        };
        Ok(self.places.iter().zip(tables).map(found).collect())
    }

    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan> {
        let mut run =
            RunPlan { can_keep_state: self.can_keep_state(), has_parallel_units: true, ..RunPlan::default() };
        let mut all_targets = HashMap::new();
        for (position, request) in requests.iter().enumerate() {
            let planned = plan::plan(&self.writer.server, &self.rights, &self.places[request.table], request);
            let Planned { plan, unit, targets } = planned.map_err(|error| error.about(position))?;
            if !matches!(request.standing, Standing::Finished { .. })
                && !matches!(request.sending, Sending::Nothing)
            {
                run.units.push(Unit { loads: vec![position], ..unit });
            }
            run.loads.push(plan);
            all_targets.extend(targets);
        }
        self.writer.targets = all_targets.into();
        Ok(run)
    }

    /// The first write makes its collection.
    fn create_state(&mut self) -> Result<()> {
        self.rights.need(state::COLLECTION, &["find", "insert", "update", "remove"])
    }

    fn more_writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer>>> {
        Ok((0..most).map(|_| Box::new(self.writer.clone()) as Box<dyn Writer>).collect())
    }

    fn run(&mut self, steps: &[Step]) -> Result<()> {
        self.writer.run_steps(steps)
    }

    fn drop_state(&mut self) -> Result<()> {
        if self.can_keep_state() { state::forget(&self.writer.server, &self.writer.pipeline) } else { Ok(()) }
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        let server = &self.writer.server;
        let traits = ChangeTraits {
            shape: Shape::Tables,
            is_transactional: false,
            has_transactional_ddl: false,
            checks_foreign_keys: false,
            flush_interval: Duration::ZERO,
        };
        Ok((traits, format!("mongodb {}/{}", server.facts.name, server.name())))
    }

    fn change_writer(&mut self, options: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        Ok(Box::new(apply::Applier::new(self, options)?))
    }
}
