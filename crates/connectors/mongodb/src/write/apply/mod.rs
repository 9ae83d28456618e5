//! Applies a stream of changes to collections.
//!
//! A group of changes is one transaction together with its position. The server limits a transaction's size and
//! age, so a very large group is committed in pieces, with the position last. Every statement finds its document by
//! key and sets values, so that giving such a group again does no harm.

mod alter;
mod table;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use mongodb::bson::{Document, doc};
use rowferry_core::change::{
    Applied, ApplyOptions, ChangeWriter, Changes, OpenTable, RejectChange, TableRequest,
};
use rowferry_core::{Error, Result, SinkTable, StateChange, TableName};
use table::Table;

use super::plan::Place;
use super::send::Channel;
use super::{MongoSink, state};

const MOST_TRANSACTION_BYTES: usize = 24 << 20;
/// A third of what the server allows by default.
const MOST_TRANSACTION_AGE: Duration = Duration::from_secs(20);

pub struct Applier<'a> {
    sink: &'a MongoSink,
    options: ApplyOptions,
    group: Group,
    tables: BTreeMap<usize, Table>,
}

/// The changes since the last commit.
struct Group {
    channel: Channel,
    skips_changes: bool,
    /// False where a refused change is skipped, as a refusal ends a transaction.
    uses_transactions: bool,
    /// Whether one of them must not be applied twice.
    is_indivisible: bool,
    byte_count: usize,
    begun_at: Instant,
}

impl Group {
    fn begin(&mut self) -> Result<()> {
        if self.uses_transactions && !self.channel.is_in_transaction() {
            (self.byte_count, self.begun_at) = (0, Instant::now());
            self.channel.begin()?;
        }
        Ok(())
    }

    /// Counts what has been sent, and commits if the transaction nears the server's limits.
    fn grow(&mut self, byte_count: usize) -> Result<()> {
        self.byte_count += byte_count;
        let is_large =
            self.byte_count > MOST_TRANSACTION_BYTES || self.begun_at.elapsed() > MOST_TRANSACTION_AGE;
        if is_large && !self.is_indivisible { self.channel.commit() } else { Ok(()) }
    }
}

impl<'a> Applier<'a> {
    /// Takes the pipeline's fence, a document that each commit must find to be its own.
    pub fn new(sink: &'a MongoSink, options: &ApplyOptions) -> Result<Self> {
        let server = &sink.writer.server;
        let mut channel = Channel::new(server);
        let session = channel.session()?.id().clone();
        let uses_transactions = server.facts.is_replicated && !options.skips_changes;
        let group = Group {
            channel,
            skips_changes: options.skips_changes,
            uses_transactions,
            is_indivisible: false,
            byte_count: 0,
            begun_at: Instant::now(),
        };
        let mut applier = Self { sink, options: options.clone(), group, tables: BTreeMap::new() };
        if let Ok(earlier) = applier.fence()?.get_document("session") {
            // A killed run's transaction would hold its documents for a minute. Another user's is left to do so.
            drop(server.admin().run(doc! {"killSessions": [earlier]}));
        }
        let ours = doc! {"$set": {"holder": &server.facts.application, "session": session}};
        let take = doc! {"q": applier.fence_id(), "u": ours, "upsert": true};
        applier.group.channel.run(&doc! {"update": state::COLLECTION, "updates": [take]})?;
        Ok(applier)
    }

    fn fence_id(&self) -> Document {
        doc! {"_id": {"pipeline": &self.sink.writer.pipeline}}
    }

    fn fence(&self) -> Result<Document> {
        let find = doc! {"find": state::COLLECTION, "filter": self.fence_id()};
        Ok(self.sink.writer.server.list(&find, true)?.pop().unwrap_or_default())
    }

    /// Fails if another run has taken the fence.
    fn update_fence(&mut self, update: Document) -> Result<()> {
        let mut filter = self.fence_id();
        filter.insert("holder", &self.sink.writer.server.facts.application);
        match self
            .group
            .channel
            .run(&doc! {"update": state::COLLECTION, "updates": [{"q": filter, "u": update}]})?
        {
            0 => Err(Error::usage("another run has taken over the pipeline")),
            _ => Ok(()),
        }
    }

    fn place(&self, name: Option<&TableName>) -> Result<Place> {
        self.sink.place(name, &self.sink.writer.server.collections(true)?)
    }
}

impl ChangeWriter for Applier<'_> {
    fn look_up(&mut self, name: Option<&TableName>) -> Result<Option<SinkTable>> {
        Ok(self.sink.table(&self.place(name)?))
    }

    fn commits_to_open(&mut self, request: &TableRequest<'_>) -> Result<bool> {
        Ok(!request.alterations.is_empty()
            || self.place(request.name)?.collection.is_none_or(|own| own.is_capped()))
    }

    fn open_table(&mut self, number: usize, request: &TableRequest<'_>) -> Result<OpenTable> {
        let place = self.place(request.name)?;
        if place.collection.is_some() && !request.is_journal {
            self.alter(&place.name, request)?;
        }
        self.group.uses_transactions &= !place.collection.as_ref().is_some_and(|own| own.is_capped());
        let (table, opened) = Table::open(&self.sink.writer, &place, request, self.options.on_conflict)?;
        if table.is_keyless() && !self.group.uses_transactions {
            return Err(Error::usage(format!(
                "{} has no key, so its changes need transactions",
                opened.label
            ))
            .with_hint("name a key with --key, or write to a replica set without --on-error skip-row"));
        }
        self.tables.insert(number, table);
        Ok(opened)
    }

    fn drop_table(&mut self, name: Option<&TableName>) -> Result<()> {
        self.sink.writer.run_command(doc! {"drop": self.place(name)?.name})
    }

    fn apply(&mut self, changes: &Changes, reject: RejectChange<'_>) -> Result<Vec<Applied>> {
        let mut applied = Vec::new();
        for (&number, table) in &mut self.tables {
            self.sink.writer.leases.check()?;
            let own = changes.changes().filter(|change| change.table == number);
            let rows = own.map(|change| (change.op, changes.row(change.before), changes.row(change.after)));
            let (present, missing) =
                table.apply(rows, &mut self.group, &mut |rejected| match self.options.skips_changes {
                    true => reject(number, "", rejected),
                    false => Err(rejected.reason),
                })?;
            applied.extend((present + missing > 0).then_some(Applied { table: number, present, missing }));
        }
        Ok(applied)
    }

    fn commit(&mut self, state: &[StateChange]) -> Result<()> {
        self.group.channel.begin()?;
        self.update_fence(doc! {"$inc": {"commits": 1i64}, "$unset": {"alterations": ""}})?;
        state::change(&mut self.group.channel, &self.sink.writer.pipeline, state)?;
        self.group.is_indivisible = false;
        self.group.channel.commit()
    }

    fn roll_back(&mut self) -> Result<()> {
        self.group.channel.roll_back();
        self.group.is_indivisible = false;
        Ok(())
    }
}
