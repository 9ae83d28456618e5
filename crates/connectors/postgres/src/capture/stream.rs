//! The stream of changes: what the feed brings, and the marks between transactions.

use std::time::{Duration, Instant};

use rowferry_core::change::{ChangeStream, Changes, Event, Followed};
use rowferry_core::{Error, ErrorKind, Result};

use super::decode::LogDecoder;
use super::feed::{Feed, Item};
use super::position::{Lsn, Origin, Position};
use super::slot;
use super::tables::Tables;
use crate::session::Postgres;

/// However much of the log is left out, the engine gets its turn to acknowledge.
const MOST_ITEMS: usize = 50_000;
/// The rest of a transaction is on its way, and waking for each of its messages would slow both sides.
const GATHERING_PAUSE: Duration = Duration::from_micros(500);

pub struct Stream {
    name: String,
    origin: Origin,
    feed: Feed,
    decoder: LogDecoder,
    /// What opening had to say.
    first_events: Vec<Event>,
    /// After all that was committed before it opened.
    head: Lsn,
    /// After the last of the snapshots, until that has been passed.
    snapshots_end: Option<Lsn>,
    ends: bool,
    has_ended: bool,
    /// Whether the engine has heard that there is no more.
    is_idle: bool,
}

impl Stream {
    pub fn open(
        session: Postgres,
        name: &str,
        position: Position,
        followed: &[Followed],
        ends: bool,
    ) -> Result<Self> {
        let (feed, mut opening) = (Feed::open(&session, name, position.lsn)?, Changes::default());
        let mut tables = Tables::open(session, name, followed, &mut opening)?;
        let head = tables.next_due.map_or_else(|| slot::head(&mut tables.session), Ok)?;
        let snapshots_end =
            tables.all.iter().map(|table| table.bookmark.snapshot.lsn).max().unwrap_or_default();
        let mut decoder = LogDecoder::new(tables, position.lsn, position.origin.to_string());
        decoder.is_told = false;
        Ok(Self {
            name: name.to_owned(),
            origin: position.origin,
            feed,
            decoder,
            first_events: opening.events,
            head,
            snapshots_end: Some(snapshots_end.min(head)),
            ends,
            has_ended: false,
            is_idle: false,
        })
    }

    fn position(&self) -> Position {
        Position { lsn: self.decoder.position, origin: self.origin.clone() }
    }

    fn tell(&mut self, out: &mut Changes) {
        if !self.decoder.is_told {
            let position = self.decoder.tell(out);
            out.events.push(Event::Passed(position));
        }
    }

    /// Between transactions, gives what has come due.
    #[inline]
    fn mark(&mut self, out: &mut Changes) -> Result<()> {
        let position = self.decoder.position;
        if self.decoder.tables.next_due.is_some_and(|due| due <= position) {
            self.decoder.tables.settle(position, out)?;
            (self.decoder.is_told, self.is_idle) = (false, false);
            self.tell(out);
        }
        if self.snapshots_end.take_if(|end| *end <= position).is_some() {
            self.tell(out);
            out.events.push(Event::PastSnapshots);
        }
        if self.ends && position >= self.head && self.decoder.tables.next_due.is_none() {
            self.tell(out);
            out.events.push(Event::End);
            self.has_ended = true;
            let position = self.position();
            self.feed.await_acknowledgements(&mut self.decoder.tables.session, &position)?;
        }
        Ok(())
    }

    fn fill(&mut self, out: &mut Changes, most_bytes: usize, wait: Duration) -> Result<()> {
        let (deadline, mut has_paused) = (Instant::now() + wait, false);
        out.events.append(&mut self.first_events);
        if !self.decoder.is_in_transaction() {
            let event_count = out.events.len();
            self.decoder.tables.look(out)?;
            if out.events.len() > event_count {
                (self.decoder.is_told, self.is_idle) = (false, false);
            }
        }
        for _ in 0..MOST_ITEMS {
            let is_between = !self.decoder.is_in_transaction();
            if is_between {
                self.mark(out)?;
            }
            if self.has_ended || out.byte_count() >= most_bytes {
                break;
            }
            if self.feed.is_undecided() {
                let position = self.position();
                self.feed.request(&mut self.decoder.tables.session, &position)?;
            }
            let owes_idle =
                is_between && !self.is_idle && self.decoder.position >= self.head && self.feed.is_streaming();
            let has_news = !out.events.is_empty() || owes_idle || is_between && !self.decoder.is_told;
            match self.feed.next(if has_news {
                Duration::ZERO
            } else {
                deadline.saturating_duration_since(Instant::now())
            })? {
                Item::Message(message) => {
                    (self.is_idle, has_paused) = (false, false);
                    self.decoder.decode(message, out)?;
                }
                Item::Passed(lsn) => self.decoder.pass(lsn),
                Item::Nothing => {}
                Item::Silence if owes_idle => {
                    self.tell(out);
                    out.events.push(Event::Idle);
                    self.is_idle = true;
                    break;
                }
                Item::Silence if !is_between && !std::mem::replace(&mut has_paused, true) => {
                    std::thread::sleep(GATHERING_PAUSE);
                }
                Item::Silence => break,
            }
        }
        if !self.decoder.is_in_transaction() && !self.has_ended {
            self.tell(out);
        }
        Ok(())
    }

    /// A gap explains more than the server's error about it does.
    #[cold]
    fn explain(&mut self, error: Error) -> Error {
        if error.kind() != ErrorKind::Server {
            return error;
        }
        let position = self.position();
        slot::serving(&mut self.decoder.tables.session, &self.name, &position).err().unwrap_or(error)
    }
}

impl ChangeStream for Stream {
    fn read(&mut self, out: &mut Changes, most_bytes: usize, wait: Duration) -> Result<()> {
        if self.has_ended {
            return self.decoder.tables.session.cancel.sleep(wait);
        }
        self.fill(out, most_bytes, wait).map_err(|error| self.explain(error))
    }

    fn acknowledge(&mut self, position: &str) -> Result<()> {
        self.feed.acknowledge(Position::parse(position)?.lsn)
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.feed.close(&mut self.decoder.tables.session)
    }
}
