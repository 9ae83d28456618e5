//! Gathers events into the groups in which they commit.
//!
//! Only its last event tells what a group is worth: it may end in a rollback, undo work back to a savepoint, or be
//! an XA transaction that is merely prepared. So nothing of a group is given before its end has been seen. A small
//! one is kept meanwhile. A large one is read from the log a second time, which takes neither memory nor disk.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use rowferry_core::value::{MICROS_PER_SECOND, Timestamp};
use rowferry_core::{Error, Result};

use super::dump::Dump;
use super::event::{Event, RowsKind, kind, mapped_name};
use super::query::Query;
use crate::capture::gtid::{Gtid, MariaGtid, Origin, read_tag, stretchy};
use crate::capture::position::{Place, Spot};
use crate::capture::rows::from_unix_micros;
use crate::protocol::{Fields, malformed};

const MOST_KEPT_BYTES: usize = 16 << 20;

/// The statements, table maps and rows of one group. They are numbered from 0, whether they are wanted or not.
#[derive(Default)]
pub struct Work {
    start: Place,
    /// One more than the number of the last event that is wanted.
    wanted_count: u64,
    /// Each wanted event after its number, unless they are too many.
    kept: Vec<u8>,
    is_too_large: bool,
    /// The numbers of the events that were rolled back, in order.
    undone: Vec<Range<u64>>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.wanted_count == 0
    }

    pub fn byte_count(&self) -> usize {
        self.kept.capacity()
    }

    /// Leaves its events to be read from the log again.
    pub fn forget(&mut self) {
        (self.kept, self.is_too_large) = (Vec::new(), true);
    }

    /// Where the log must be read again from, if it must.
    pub fn rereads_from(&self) -> Option<Place> {
        Some(self.start).filter(|_| self.is_too_large)
    }

    fn undo(&mut self, numbers: Range<u64>) {
        self.undone.truncate(self.undone.partition_point(|earlier| earlier.start < numbers.start));
        self.undone.push(numbers);
    }

    fn is_undone(&self, number: u64) -> bool {
        let next = self.undone.partition_point(|range| range.end <= number);
        self.undone.get(next).is_some_and(|range| range.contains(&number))
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Commit,
    /// The XA transaction with this name is prepared.
    Prepare(Vec<u8>),
    CommitPrepared(Vec<u8>),
    RollBackPrepared(Vec<u8>),
}

#[derive(Clone)]
pub struct Group {
    pub start: Place,
    pub gtid: Option<Gtid>,
    pub committed_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Between,
    /// The next statement is all of the group, unless it begins a transaction.
    Single,
    /// As `Single`, for the phases of MariaDB's ALTER that change nothing.
    Void,
    Transaction,
}

pub struct Gatherer {
    state: State,
    place: Place,
    pub group: Group,
    pub work: Work,
    count: u64,
    wanted_ids: Vec<u64>,
    savepoints: HashMap<String, u64>,
    xa_name: Vec<u8>,
}

impl Gatherer {
    pub fn new(place: Place) -> Self {
        Self {
            state: State::Between,
            place,
            group: Group { start: place, gtid: None, committed_at: Timestamp(0) },
            work: Work::default(),
            count: 0,
            wanted_ids: Vec::new(),
            savepoints: HashMap::new(),
            xa_name: Vec::new(),
        }
    }

    /// Where the last event ended.
    pub fn place(&self) -> Place {
        self.place
    }

    pub fn is_between_groups(&self) -> bool {
        self.state == State::Between
    }

    /// Takes the next event, which ends at `spot`, and says if it ends a group.
    #[inline]
    pub fn push(
        &mut self,
        event: &Event<'_>,
        spot: &Spot,
        is_wanted: impl FnOnce([&[u8]; 2]) -> bool,
    ) -> Result<Option<Ending>> {
        self.place = spot.place;
        let start = Place { offset: spot.place.offset.saturating_sub(event.length.into()), ..spot.place };
        let is_inside = self.state == State::Transaction;
        let ending = match event.kind {
            kind::GTID | kind::ANONYMOUS_GTID | kind::TAGGED_GTID | kind::MARIADB_GTID => {
                self.begin(event, start)?;
                None
            }
            // A server that crashed leaves a group unfinished at the end of its file, and has rolled it back.
            kind::FORMAT => {
                self.state = State::Between;
                None
            }
            kind::INCIDENT => {
                return Err(Error::data(format!("the source says that its log lacks changes, at {spot}"))
                    .with_hint("run rowferry reset, and copy afresh with rowferry sync --mode complete"));
            }
            other if kind::is_remark(other) || other == kind::PAYLOAD => None,
            kind::TABLE_MAP if is_inside => {
                let (id, is_wanted) = (event.table_id()?, is_wanted(mapped_name(event)?.0));
                self.wanted_ids.retain(|wanted| *wanted != id);
                self.wanted_ids.extend(is_wanted.then_some(id));
                self.add(event, is_wanted);
                None
            }
            other if is_inside && RowsKind::of(other).is_some() => {
                self.add(event, self.wanted_ids.contains(&event.table_id()?));
                None
            }
            kind::XID if is_inside => Some(Ending::Commit),
            kind::XA_PREPARE if is_inside => match Fields(event.body).u8()? {
                0 => Some(Ending::Prepare(std::mem::take(&mut self.xa_name))),
                _in_one_phase => Some(Ending::Commit),
            },
            other if kind::is_query(other) && !self.is_between_groups() => self.add_query(event)?,
            _ if event.is_ignorable() => None,
            other if self.is_between_groups() && (is_numbered(other) || other == kind::XID) => {
                return Err(Error::data(format!("{} is in the middle of a transaction", spot.at(start)))
                    .with_hint("start from the position of a GTID event"));
            }
            other => {
                return Err(super::damaged(&format!("an event of the type {other} is not understood"), spot));
            }
        };
        if ending.is_some() {
            self.state = State::Between;
        }
        Ok(ending)
    }

    fn begin(&mut self, event: &Event<'_>, start: Place) -> Result<()> {
        let mut fields = Fields(event.body);
        let (gtid, micros, state) = match event.kind {
            kind::MARIADB_GTID => {
                let (number, domain) = (fields.little(8)?, fields.u32()?);
                let gtid = MariaGtid { domain, server: event.server_id, number };
                (Some(Gtid::MariaDb(gtid)), None, mariadb_state(fields)?)
            }
            kind::TAGGED_GTID => tagged(fields).map(|(gtid, micros)| (Some(gtid), micros, State::Single))?,
            _ => {
                const CLOCK_BYTES: usize = 17;
                let (_flags, uuid, number) = (fields.u8()?, fields.array()?, fields.little(8)?);
                let gtid = Gtid::MySql(Origin { uuid, tag: String::new() }, number);
                let micros = fields.0.get(CLOCK_BYTES..).and_then(<[u8]>::first_chunk::<7>);
                let micros = micros.map(|bytes| Fields(bytes).little(7)).transpose()?;
                (Some(gtid).filter(|_| event.kind == kind::GTID), micros, State::Single)
            }
        };
        // The top bit says that the time on the first server follows.
        let micros = micros.map(|micros| (micros & ((1 << 55) - 1)) as i64);
        let committed_at = from_unix_micros(micros.unwrap_or(i64::from(event.timestamp) * MICROS_PER_SECOND));
        (self.group, self.state, self.count) = (Group { start, gtid, committed_at }, state, 0);
        (self.work.start, self.work.wanted_count, self.work.is_too_large) = (start, 0, false);
        self.work.kept.clear();
        self.work.undone.clear();
        self.wanted_ids.clear();
        self.savepoints.clear();
        Ok(())
    }

    #[inline]
    fn add(&mut self, event: &Event<'_>, is_wanted: bool) {
        let (number, work) = (self.count, &mut self.work);
        self.count += 1;
        if !is_wanted {
            return;
        }
        work.wanted_count = self.count;
        if work.kept.len() + event.body.len() > MOST_KEPT_BYTES {
            work.forget();
        } else if !work.is_too_large {
            work.kept.extend_from_slice(&number.to_le_bytes());
            event.keep(&mut work.kept);
        }
    }

    fn add_query(&mut self, event: &Event<'_>) -> Result<Option<Ending>> {
        let query = Query::parse(event)?;
        let control = Control::of(&query.text);
        self.add(event, control.is_none() && self.state != State::Void);
        let savepoint = |name: &[u8]| String::from_utf8_lossy(name).replace(['`', '"'], "").to_lowercase();
        match control {
            None if self.state != State::Transaction => return Ok(Some(Ending::Commit)),
            None => {}
            Some((Control::Begin, _)) => self.state = State::Transaction,
            Some((Control::Commit, _)) => return Ok(Some(Ending::Commit)),
            Some((Control::RollBack, _)) => {
                self.work.undo(0..self.count);
                return Ok(Some(Ending::Commit));
            }
            Some((Control::Savepoint, name)) => drop(self.savepoints.insert(savepoint(name), self.count)),
            // A savepoint is not logged if nothing had been before it.
            Some((Control::RollBackTo, name)) => {
                self.work.undo(self.savepoints.get(&savepoint(name)).copied().unwrap_or(0)..self.count);
            }
            Some((Control::XaEnd, name)) => self.xa_name = name.to_vec(),
            Some((Control::XaCommit, name)) => return Ok(Some(Ending::CommitPrepared(name.to_vec()))),
            Some((Control::XaRollBack, name)) => return Ok(Some(Ending::RollBackPrepared(name.to_vec()))),
        }
        Ok(None)
    }
}

/// Statements that the server itself writes, always in these words.
#[derive(Clone, Copy)]
enum Control {
    Begin,
    Commit,
    RollBack,
    Savepoint,
    RollBackTo,
    XaEnd,
    XaCommit,
    XaRollBack,
}

impl Control {
    fn of(text: &[u8]) -> Option<(Self, &[u8])> {
        const STARTS: [(&str, Control); 9] = [
            ("BEGIN", Control::Begin),
            ("COMMIT", Control::Commit),
            ("ROLLBACK", Control::RollBack),
            ("SAVEPOINT ", Control::Savepoint),
            ("ROLLBACK TO ", Control::RollBackTo),
            ("XA START ", Control::Begin),
            ("XA END ", Control::XaEnd),
            ("XA COMMIT ", Control::XaCommit),
            ("XA ROLLBACK ", Control::XaRollBack),
        ];
        STARTS.iter().find_map(|(start, control)| {
            let rest = text.strip_prefix(start.as_bytes())?;
            (rest.is_empty() || start.ends_with(' ')).then_some((*control, rest))
        })
    }
}

fn is_numbered(kind: u8) -> bool {
    kind == kind::TABLE_MAP || kind::is_query(kind) || RowsKind::of(kind).is_some()
}

/// Reads MariaDB's GTID event from its flags on.
fn mariadb_state(mut fields: Fields<'_>) -> Result<State> {
    const STANDS_ALONE: u8 = 1;
    const HAS_COMMIT_ID: u8 = 2;
    const HAS_XA_NAME: u8 = 64 | 128;
    const STARTS_OR_ROLLS_BACK_ALTER: u8 = 2 | 8;
    let flags = fields.u8()?;
    if flags & HAS_COMMIT_ID != 0 {
        fields.bytes(8)?;
    }
    let more_flags = fields.0.first().filter(|_| flags & HAS_XA_NAME == 0).unwrap_or(&0);
    Ok(match flags & STANDS_ALONE {
        0 => State::Transaction,
        _ if more_flags & STARTS_OR_ROLLS_BACK_ALTER != 0 => State::Void,
        _ => State::Single,
    })
}

/// Reads a tagged GTID and the time of its commit, from fields that each follow their number.
fn tagged(mut fields: Fields<'_>) -> Result<(Gtid, Option<u64>)> {
    let (mut origin, mut number) = (Origin { uuid: [0; 16], tag: String::new() }, 0);
    let _version_size_and_last = [stretchy(&mut fields)?, stretchy(&mut fields)?, stretchy(&mut fields)?];
    loop {
        match stretchy(&mut fields)? {
            1 => {
                for byte in &mut origin.uuid {
                    *byte = stretchy(&mut fields)? as u8;
                }
            }
            // Its lowest bit is the sign.
            2 => number = stretchy(&mut fields)? >> 1,
            3 => origin.tag = read_tag(&mut fields)?,
            0 | 4 | 5 => drop(stretchy(&mut fields)?),
            6 => return Ok((Gtid::MySql(origin, number), Some(stretchy(&mut fields)?))),
            _ => return Err(malformed()),
        }
    }
}

/// Goes through the work of a group that has committed.
#[derive(Default)]
pub struct Replay {
    pub work: Work,
    /// From the group's start, if its events were not kept.
    dump: Option<Dump>,
    /// How many bytes of the kept events are behind, or how many events of the dump.
    done: u64,
}

pub enum Step<'a> {
    Event(Event<'a>),
    Skipped,
    /// Nothing has arrived.
    Waiting,
    Done,
}

impl Replay {
    /// Takes the work, and leaves the room of the last in its place.
    pub fn begin(&mut self, work: &mut Work, dump: Option<Dump>) {
        std::mem::swap(&mut self.work, work);
        (self.dump, self.done) = (dump, 0);
    }

    #[inline]
    pub fn next(&mut self, wait: Duration) -> Result<Step<'_>> {
        let end = if self.work.is_too_large { self.work.wanted_count } else { self.work.kept.len() as u64 };
        if self.done >= end {
            self.dump = None;
            return Ok(Step::Done);
        }
        let (number, event) = match &mut self.dump {
            None => {
                let mut fields = Fields(&self.work.kept[self.done as usize..]);
                let next = (fields.little(8)?, Event::take(&mut fields)?);
                self.done = end - fields.0.len() as u64;
                next
            }
            Some(dump) => {
                let Some((event, _)) = dump.next(wait)? else { return Ok(Step::Waiting) };
                if !is_numbered(event.kind) {
                    return Ok(Step::Skipped);
                }
                self.done += 1;
                if kind::is_query(event.kind) && Control::of(&Query::parse(&event)?.text).is_some() {
                    return Ok(Step::Skipped);
                }
                (self.done - 1, event)
            }
        };
        // Rows of tables that cannot be rolled back are logged in groups of their own, but statements are not.
        let is_undone = RowsKind::of(event.kind).is_some() && self.work.is_undone(number);
        Ok(if is_undone { Step::Skipped } else { Step::Event(event) })
    }
}
