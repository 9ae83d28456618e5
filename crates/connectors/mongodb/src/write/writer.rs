//! Carries out a plan's steps, and sends its rows.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mongodb::bson::{Document, RawDocumentBuf, doc};
use rowferry_core::{
    Batches, Entry, Error, LoadPlan, Reject, Rejected, Result, StateChange, Step, StepKind, Unit, Writer,
};

use super::chunk::{Chunk, Reply, Update, Verb, key_filter};
use super::layout::Layout;
use super::lease::Leases;
use super::repeats::{Repeats, repeated_key};
use super::send::{Channel, InFlight};
use super::sieve::Sieve;
use super::state;
use crate::bson::{self, Raw, tag};
use crate::error::{code, has_code};
use crate::read::fields::ID;
use crate::server::{Server, to_document, to_raw};

/// A load of up to this size is one transaction. Much more could outlast the server's limit of a minute.
const ATOMIC_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    AddMissing,
    Merge,
    Replace,
    Delete,
}

/// Where a plan's rows go, and how.
#[derive(Clone)]
pub struct Target {
    pub collection: String,
    pub layout: Layout,
    pub action: Action,
    /// Further fields of each command.
    pub options: Document,
    /// Whether the old documents are deleted just before the first new ones are sent.
    pub clears: bool,
    pub may_be_atomic: bool,
    /// Whether a writer sends a chunk before the last one is confirmed.
    pub overlaps: bool,
    /// Whether each chunk's documents are first looked up, so that those which are there need not be sent.
    pub sifts: bool,
    /// Whether each key must be checked against the earlier ones. All rows then come in one write.
    pub may_repeat_keys: bool,
    pub ignores_case: bool,
    /// Whether the collection may have been changed.
    pub has_written: Arc<AtomicBool>,
}

#[derive(Clone)]
pub struct MongoWriter {
    pub server: Server,
    pub leases: Arc<Leases>,
    /// The one whose state is changed.
    pub pipeline: String,
    /// By the plans' destinations.
    pub targets: Arc<HashMap<String, Target>>,
}

impl MongoWriter {
    /// Runs a command that changes the database's design, for as long as it takes.
    pub fn run_command(&self, mut command: Document) -> Result<()> {
        self.leases.check()?;
        let is_for_admin = command.contains_key("renameCollection");
        command.insert("writeConcern", self.server.facts.write_concern.clone());
        let reply = if is_for_admin {
            self.server.cancel.uninterrupted(|| self.server.admin().uncancelled().run(command))
        } else {
            let is_drop = command.contains_key("drop");
            match self.server.run(command) {
                Err(error) if is_drop && has_code(&error, &[code::NAMESPACE_NOT_FOUND]) => return Ok(()),
                reply => reply,
            }
        };
        Reply::read(&to_raw(&reply?)?).map(drop)
    }

    pub fn run_steps(&self, steps: &[Step]) -> Result<()> {
        for Step { statement, kind } in steps {
            let command = || to_document(&bson::parse(statement, tag::DOCUMENT)?);
            match kind {
                StepKind::RemoveOwnRows { .. } => {
                    if self
                        .targets
                        .get(statement)
                        .is_some_and(|target| target.has_written.load(Ordering::SeqCst))
                    {
                        return Err(Error::server(format!(
                            "the writes to {statement} were no single transaction"
                        )));
                    }
                }
                StepKind::ExpectNoRow { problem, .. } => {
                    if !self.server.list(&command()?, true)?.is_empty() {
                        return Err(Error::data(problem));
                    }
                }
                _ => self.run_command(command()?)?,
            }
        }
        Ok(())
    }

    fn load(
        &self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        receipt: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64> {
        let target @ Target { layout, action, .. } = &self.targets[&plan.destination];
        let verb = match action {
            Action::Insert | Action::AddMissing => Verb::Insert,
            Action::Merge | Action::Replace => Verb::Update,
            Action::Delete => Verb::Delete,
        };
        let is_holding = target.clears || target.may_be_atomic;
        let mut outlet = Outlet {
            writer: self,
            target,
            reject,
            mark: receipt.filter(|_| !plan.is_repeatable),
            held: is_holding.then(Vec::new),
            in_flight: VecDeque::new(),
            sieve: Sieve::default(),
            count: 0,
        };
        let (mut chunk, mut room, mut filter) = (Chunk::new(verb), Vec::new(), Vec::new());
        let keeps_id = layout.matched != [ID];
        let mut repeats = Repeats::new(target.ignores_case);
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            for row in 0..batch.row_count {
                let cell = |column: usize| Some(columns[column].get(row));
                let document = layout.encoder.encode(cell, &mut room).and_then(|document| match action {
                    Action::Insert => Ok(document),
                    _ => key_filter(&layout.matched, document, &mut filter).map(|()| document),
                });
                let document = match document {
                    Ok(document) => document,
                    Err(error) => {
                        reject(layout.reject_row(error, cell))?;
                        continue;
                    }
                };
                if target.may_repeat_keys && repeats.is_repeat(&filter)? {
                    reject(layout.reject_row(repeated_key(), cell))?;
                    continue;
                }
                if !chunk.has_room_for(document) {
                    outlet.add(std::mem::replace(&mut chunk, Chunk::new(verb)))?;
                }
                match action {
                    Action::Insert | Action::AddMissing => chunk.insert(document),
                    Action::Replace => {
                        chunk.update(&filter, document, Update { removed: None, adds: true }, keeps_id, false)
                    }
                    Action::Merge => {
                        let update = Update { removed: Some(&layout.encoder.missing(cell)), adds: true };
                        chunk.update(&filter, document, update, keeps_id, false);
                    }
                    Action::Delete => chunk.delete(&filter, false),
                }
            }
        }
        outlet.add(chunk)?;
        outlet.finish(receipt)
    }
}

/// One writer's chunks on their way to the server.
struct Outlet<'a> {
    writer: &'a MongoWriter,
    target: &'a Target,
    reject: Reject<'a>,
    /// Saved before the first row that a second run would add again.
    mark: Option<&'a Entry>,
    /// Present while the load may turn out to be small. Nothing has been sent.
    held: Option<Vec<Chunk>>,
    in_flight: VecDeque<(Chunk, InFlight)>,
    sieve: Sieve,
    count: u64,
}

impl Outlet<'_> {
    fn add(&mut self, chunk: Chunk) -> Result<()> {
        let Some(held) = &mut self.held else { return self.send(chunk) };
        held.push(chunk);
        if held.iter().map(Chunk::byte_count).sum::<usize>() > ATOMIC_BYTES { self.release() } else { Ok(()) }
    }

    fn release(&mut self) -> Result<()> {
        let Some(held) = self.held.take() else { return Ok(()) };
        if self.target.clears && !self.target.has_written.swap(true, Ordering::SeqCst) {
            self.writer.leases.check()?;
            let command = doc! {"delete": &self.target.collection, "deletes": [{"q": {}, "limit": 0}]};
            Channel::new(&self.writer.server).run(&command)?;
        }
        held.into_iter().try_for_each(|chunk| self.send(chunk))
    }

    fn command(&self, chunk: &Chunk) -> Result<RawDocumentBuf> {
        self.writer.leases.check()?;
        chunk.command(&self.writer.server, &self.target.collection, &self.target.options)
    }

    fn send(&mut self, mut chunk: Chunk) -> Result<()> {
        if self.target.sifts && chunk.len() > 0 {
            let row_count = chunk.len();
            chunk = self.sieve.sift(&self.writer.server, self.target, chunk)?;
            self.count += (row_count - chunk.len()) as u64;
        }
        if chunk.len() == 0 {
            return Ok(());
        }
        if let Some(mark) = self.mark.take() {
            state::record(
                &self.writer.server,
                &self.writer.pipeline,
                &[with_count(mark, chunk.len() as u64)],
            )?;
        }
        self.settle(usize::from(self.target.overlaps))?;
        let command = self.command(&chunk)?;
        self.target.has_written.store(true, Ordering::SeqCst);
        self.in_flight.push_back((chunk, InFlight::start(&self.writer.server, command)?));
        Ok(())
    }

    /// Waits until at most so many chunks are unconfirmed.
    fn settle(&mut self, most: usize) -> Result<()> {
        while self.in_flight.len() > most
            && let Some((chunk, in_flight)) = self.in_flight.pop_front()
        {
            self.take_in(&chunk, &in_flight.finish(&self.writer.server)?)?;
        }
        Ok(())
    }

    fn take_in(&mut self, chunk: &Chunk, reply: &RawDocumentBuf) -> Result<()> {
        let Target { layout, action, .. } = self.target;
        let Reply { count, refusals, .. } = Reply::read(reply)?;
        self.count += count;
        for (position, error, entry) in refusals {
            if *action == Action::AddMissing && is_taken(&error, entry, &layout.matched) {
                self.count += 1;
            } else if error.is_transient() {
                return Err(error);
            } else {
                (self.reject)(layout.reject_document(error, chunk.document(position)))?;
            }
        }
        Ok(())
    }

    /// Returns the number of rows that the server has confirmed.
    fn finish(mut self, receipt: Option<&Entry>) -> Result<u64> {
        let mut channel = Channel::new(&self.writer.server);
        let is_atomic = self.target.may_be_atomic && self.writer.server.facts.is_replicated;
        for chunk in self.held.take_if(|_| is_atomic).iter().flatten().filter(|chunk| chunk.len() > 0) {
            channel.begin()?;
            let reply = channel.send(self.command(chunk)?)?;
            self.take_in(chunk, &reply)?;
        }
        self.release()?;
        self.settle(0)?;
        let receipt = receipt.map(|receipt| with_count(receipt, self.count));
        state::change(&mut channel, &self.writer.pipeline, receipt.as_slice())?;
        self.target.has_written.fetch_or(channel.is_in_transaction(), Ordering::SeqCst);
        channel.commit().map(|()| self.count)
    }
}

fn with_count(receipt: &Entry, count: u64) -> StateChange {
    StateChange::Put(Entry { value: count.to_string(), ..receipt.clone() })
}

/// Whether the refusal says that a document with this key is there.
pub fn is_taken(error: &Error, entry: Raw<'_>, key: &[String]) -> bool {
    let names =
        bson::fields(entry.get("keyPattern").map_or(&[], |pattern| pattern.bytes)).map_while(Result::ok);
    let names: Vec<&[u8]> = names.map(|(name, _)| name).collect();
    has_code(error, &[code::DUPLICATE_KEY])
        && names.len() == key.len()
        && key.iter().all(|name| names.contains(&name.as_bytes()))
}

impl Writer for MongoWriter {
    fn prepare(&mut self, unit: &Unit) -> Result<()> {
        self.run_steps(&unit.before)
    }

    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        receipt: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64> {
        match plan.chunks {
            Some(_) => self.load(plan, batches, receipt, reject),
            None => self.load(plan, batches, receipt, &|rejected: Rejected| Err(rejected.reason)),
        }
    }

    fn finish(&mut self, unit: &Unit, changes: &[StateChange]) -> Result<()> {
        let published_at = unit.after.iter().position(|step| step.kind == StepKind::Publish);
        let (first, last) = unit.after.split_at(published_at.unwrap_or(unit.after.len()));
        self.run_steps(first)?;
        self.record(changes)?;
        self.run_steps(last)
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        self.leases.check()?;
        state::record(&self.server, &self.pipeline, changes)
    }

    /// Nothing is unfinished between calls, and the locks are the sink's.
    fn close(&mut self) {}

    fn reopen(&mut self) -> Result<()> {
        if self.server.cancel.is_cancelled() {
            self.server = self.server.uncancelled();
        }
        Ok(())
    }
}
