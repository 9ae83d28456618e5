//! Reads a database's change stream.
//!
//! All events of a transaction have one cluster time and follow one another, so the events of one time are given as
//! one transaction. It is over when a later time shows, or when the server has no more to give.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use mongodb::bson::{Timestamp, doc};
use mongodb::options::RunCursorCommandOptions;
use rowferry_core::change::{Begin, ChangeStream, Changes, Event, News, Op};
use rowferry_core::{Error, Result};

use super::collection::Tracked;
use super::explain;
use super::marks::{self, ClusterTime, Position};
use crate::bson::{self, Raw};
use crate::read::fields::Purpose;
use crate::server::{Cursor, Server, documents, release, to_raw};

/// How long the server waits for an event. The last transaction is known to be over only after that.
const SERVER_WAIT: Duration = Duration::from_millis(50);
const BATCH_EVENTS: u32 = 4000;

pub struct MongoStream {
    server: Server,
    purpose: Purpose,
    tables: Vec<Tracked>,
    numbers: HashMap<Vec<u8>, usize>,
    /// `None` after an invalidation.
    cursor: Option<Cursor>,
    /// Where the cursor started. Its token shows that time whether or not the oplog has reached it.
    started_at: ClusterTime,
    events: VecDeque<Vec<u8>>,
    /// How far the server had read the oplog at the end of the batch, and whether it had nothing to give.
    batch_end: Option<(ClusterTime, bool)>,
    /// The fields of an event that comes in fragments, so far.
    fragments: Vec<u8>,
    position: Position,
    /// The time of the events in hand, and whether a transaction has been begun for them.
    in_hand: Option<(ClusterTime, bool)>,
    has_introduced: bool,
    last_snapshot: Option<ClusterTime>,
    end: Option<ClusterTime>,
    has_ended: bool,
}

impl MongoStream {
    pub fn open(
        server: &Server,
        purpose: Purpose,
        position: Position,
        tables: Vec<Tracked>,
        end: Option<ClusterTime>,
    ) -> Result<Self> {
        let mut stream = Self {
            server: server.clone(),
            purpose,
            numbers: tables.iter().map(|table| table.name.clone().into()).zip(0..).collect(),
            last_snapshot: Some(tables.iter().map(|table| table.bookmark.at).max().unwrap_or_default()),
            tables,
            cursor: None,
            started_at: position.at,
            events: VecDeque::new(),
            batch_end: None,
            fragments: Vec::new(),
            position,
            in_hand: None,
            has_introduced: false,
            end,
            has_ended: false,
        };
        stream.fetch().map(|()| stream)
    }

    fn open_cursor(&self) -> Result<Cursor> {
        let mut options = doc! {
            "startAtOperationTime": Timestamp::from(self.started_at), "fullDocument": "whenAvailable", "showExpandedEvents": true,
        };
        if self.tables.iter().any(|table| table.needs_images) {
            options.insert("fullDocumentBeforeChange", "whenAvailable");
        }
        let names: Vec<&str> = self.tables.iter().map(|table| table.name.as_str()).collect();
        let of_collections =
            doc! {"operationType": {"$in": ["create", "rename", "dropDatabase", "invalidate"]}};
        let mut pipeline = vec![
            doc! {"$changeStream": options},
            doc! {"$match": {"$or": [{"ns.coll": {"$in": names}}, of_collections]}},
        ];
        pipeline.extend(
            (self.server.facts.release >= release::V7).then(|| doc! {"$changeStreamSplitLargeEvent": {}}),
        );
        let command = doc! {"aggregate": 1, "pipeline": pipeline, "cursor": {"batchSize": 0}};
        let options =
            RunCursorCommandOptions::builder().batch_size(BATCH_EVENTS).max_time(SERVER_WAIT).build();
        let mut cursor = self.server.cursor(to_raw(&command)?, options, false)?;
        cursor.next().map(|_| cursor)
    }

    fn fetch(&mut self) -> Result<()> {
        let at = self.position.at;
        let mut cursor =
            self.cursor.take().map_or_else(|| self.open_cursor(), Ok).map_err(|error| explain(error, at))?;
        let batch = cursor.next().map_err(|error| explain(error, at))?;
        let batch = batch.ok_or_else(|| Error::connection("the server has closed the change stream"))?;
        self.events = documents(&batch)?.map(|event| event.map(<[u8]>::to_vec)).collect::<Result<_>>()?;
        let reached = ClusterTime::after(&batch)
            .ok_or_else(|| Error::data("the stream's resume token cannot be read"))?;
        (self.cursor, self.batch_end) = (Some(cursor), Some((reached, self.events.is_empty())));
        Ok(())
    }

    fn introduce(&mut self, out: &mut Changes) {
        for (number, table) in self.tables.iter_mut().enumerate() {
            out.add_news(number, News::Defined(table.definition()));
            if table.bookmark.purpose != self.purpose {
                table.end(
                    number,
                    News::NeedsCopy("the pipeline now takes its documents in another form".to_owned()),
                    out,
                );
            }
        }
        out.events.push(Event::TablesChanged);
    }

    /// The whole event, once its last fragment is there.
    fn assemble(&mut self, event: Vec<u8>) -> Option<Vec<u8>> {
        let Some(split) = Raw::document(&event).get("splitEvent") else { return Some(event) };
        self.fragments.extend_from_slice(&event[4..event.len() - 1]);
        let [number, count] = ["fragment", "of"].map(|name| split.get(name).and_then(Raw::integer));
        (number == count).then(|| {
            let mut whole = Vec::new();
            bson::nest(&mut whole, |out| out.extend(std::mem::take(&mut self.fragments)));
            whole
        })
    }

    fn take(&mut self, event: Raw<'_>, out: &mut Changes) -> Result<()> {
        let kind = event.get("operationType").and_then(Raw::text).unwrap_or_default();
        let at = event
            .get("clusterTime")
            .and_then(ClusterTime::of)
            .ok_or_else(|| Error::data("a change has no cluster time"))?;
        if kind == b"invalidate" {
            self.pass(at, out);
            (self.cursor, self.batch_end, self.started_at) = (None, None, ClusterTime(at.0 + 1));
            return Ok(());
        }
        if at <= self.position.at {
            let late = || {
                Error::data(format!("a change at {at} has come after later ones"))
                    .with_hint("go on with --recopy")
            };
            return if at <= self.started_at { Ok(()) } else { Err(late()) };
        }
        if let Some((earlier, _)) = self.in_hand.filter(|(own, _)| *own != at) {
            self.pass(earlier, out);
        }
        if self.has_ended {
            return Ok(());
        }
        self.in_hand.get_or_insert((at, false));
        let [table, target] = ["ns", "to"].map(|name| self.followed(event, name, at));
        let op = match (kind, table) {
            (b"insert", _) => Op::Insert,
            (b"update" | b"replace", _) => Op::Update,
            (b"delete", _) => Op::Delete,
            (b"create" | b"rename" | b"drop" | b"dropDatabase", _) => {
                if let Some(table) = table.filter(|_| kind != b"create") {
                    self.tables[table].end(table, News::Dropped, out);
                }
                if let Some(table) = target {
                    self.tables[table].end(
                        table,
                        News::NeedsCopy("another collection has taken its name".to_owned()),
                        out,
                    );
                }
                out.events.extend(matches!(kind, b"create" | b"rename").then_some(Event::TablesChanged));
                return Ok(());
            }
            _ if event.get("documentKey").is_none() => return Ok(()),
            _ => {
                return Err(Error::data(format!(
                    "the change {} is not known",
                    String::from_utf8_lossy(kind)
                )));
            }
        };
        let Some(table) = table else { return Ok(()) };
        let tracked = &mut self.tables[table];
        if !crate::server::is_uuid(&tracked.bookmark.uuid, event.get("collectionUUID")) {
            tracked.end(table, News::NeedsCopy("another collection bears its name".to_owned()), out);
            return Ok(());
        }
        if self.in_hand.replace((at, true)) == Some((at, false)) {
            let committed_at = event.get("wallTime").and_then(Raw::instant).unwrap_or(at.instant());
            let position = out.add_text(at);
            out.events.push(Event::Begin(Begin { id: position, position, committed_at }));
        }
        tracked
            .take(table, (op, at), event, out)
            .map_err(|error| error.context(self.server.label(&tracked.name)))
    }

    /// The table that this field of the event names, unless its snapshot holds the event.
    fn followed(&self, event: Raw<'_>, field: &str, at: ClusterTime) -> Option<usize> {
        let namespace = event.get(field)?;
        let is_ours = namespace.get("db")?.text()? == self.server.name().as_bytes();
        let number = *self.numbers.get(namespace.get("coll")?.text()?)?;
        let table = &self.tables[number];
        (is_ours && !table.has_ended && at > table.bookmark.at).then_some(number)
    }

    /// Says that all up to and at this time has been given.
    fn pass(&mut self, at: ClusterTime, out: &mut Changes) {
        let is_begun = self.in_hand.take().is_some_and(|(_, is_begun)| is_begun);
        if at > self.position.at {
            self.position.at = at;
            let position = out.add_text(marks::write(&self.position));
            out.events.push(if is_begun { Event::Commit(position) } else { Event::Passed(position) });
        }
        let position = self.position.at;
        out.events.extend(self.last_snapshot.take_if(|last| *last <= position).map(|_| Event::PastSnapshots));
        if self.end.take_if(|end| *end <= position).is_some() {
            self.has_ended = true;
            out.events.push(Event::End);
        }
    }

    fn end_batch(&mut self, (reached, is_drained): (ClusterTime, bool), out: &mut Changes) {
        match self.in_hand {
            Some((at, _)) if is_drained || reached > at => self.pass(at, out),
            Some(_) => return,
            None => {}
        }
        if is_drained && self.fragments.is_empty() && !self.has_ended {
            // Another shard may yet give an event of that very time.
            let whole = ClusterTime(reached.0.saturating_sub(self.server.facts.is_sharded.into()));
            self.pass(if reached > self.started_at { whole } else { self.position.at }, out);
            out.events.extend((!self.has_ended).then_some(Event::Idle));
        }
    }
}

impl ChangeStream for MongoStream {
    fn read(&mut self, out: &mut Changes, most_bytes: usize, _: Duration) -> Result<()> {
        if !std::mem::replace(&mut self.has_introduced, true) {
            self.introduce(out);
        }
        while out.byte_count() < most_bytes && !self.has_ended {
            if let Some(event) = self.events.pop_front() {
                if let Some(event) = self.assemble(event) {
                    self.take(Raw::document(&event), out)?;
                }
            } else if let Some(end) = self.batch_end.take() {
                self.end_batch(end, out);
            } else if out.events.is_empty() {
                self.fetch()?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn acknowledge(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
