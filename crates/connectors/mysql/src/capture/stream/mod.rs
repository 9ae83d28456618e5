//! Turns the groups of the log into transactions of changes.

mod changes;
mod effects;
mod ghost;
mod prepared;
mod tables;

use std::time::{Duration, Instant};

pub use ghost::is_working_table;
use rowferry_core::Result;
use rowferry_core::change::{Begin, ChangeStream, Changes, Event, Followed, Op, Span};

use self::prepared::Prepared;
use self::tables::Tables;
use super::gtid::Gtids;
use super::log::{Dump, Ending, Gatherer, Group, Replay, Start, Step, Work, blame};
use super::lookup::Lookup;
use super::position::{Place, Spot, Written};

/// How long changes are held back while the log goes on without any.
const LONGEST_HOLD: Duration = Duration::from_millis(5);
const STEPS_BETWEEN_LOOKS_AT_CLOCK: usize = 64;

pub struct Stream {
    dump: Dump,
    gatherer: Gatherer,
    replay: Replay,
    is_replaying: bool,
    prepared: Prepared,
    tables: Tables,
    /// All that ends up to here has been given.
    spot: Spot,
    gtids: Option<Gtids>,
    /// Where the log ended when the stream opened.
    head: Place,
    /// Whether the stream was opened by GTIDs. Those that it has may then lie anywhere before the head.
    is_by_gtids: bool,
    ends: bool,
    progress: Progress,
}

/// What has been said so far.
#[derive(Default)]
struct Progress {
    has_opened: bool,
    is_in_transaction: bool,
    owes_position: bool,
    is_idle: bool,
    is_past_snapshots: bool,
    has_ended: bool,
}

/// Where the changes of one group go.
struct Output<'a> {
    changes: &'a mut Changes,
    group: &'a Group,
    /// Where the group ends.
    spot: &'a Spot,
    has_begun: &'a mut bool,
}

impl Output<'_> {
    #[inline]
    fn give(&mut self, table: usize, op: Op, before: Span, after: Span) {
        if !std::mem::replace(self.has_begun, true) {
            let (stem, Place { file, offset }) = (&self.spot.stem, self.group.start);
            let position = self.changes.add_text(format_args!("{stem}.{file:06}:{offset}"));
            let id = self.group.gtid.as_ref().map_or(position, |gtid| self.changes.add_text(gtid));
            self.changes.events.push(Event::Begin(Begin {
                id,
                position,
                committed_at: self.group.committed_at,
            }));
        }
        self.changes.add_change(table, op, before, after);
    }
}

impl Stream {
    pub fn open(
        lookup: Lookup,
        start: Start<'_>,
        gtids: Option<Gtids>,
        head: Place,
        followed: &[Followed],
        ends: bool,
    ) -> Result<Self> {
        let is_by_gtids = matches!(start, Start::After(_));
        let dump = lookup.dump(start)?;
        Ok(Self {
            gatherer: Gatherer::new(dump.spot.place),
            replay: Replay::default(),
            is_replaying: false,
            prepared: Prepared::new(dump.spot.place, is_by_gtids.then_some(head)),
            tables: Tables::new(lookup, followed, &dump.spot)?,
            spot: dump.spot.clone(),
            dump,
            gtids,
            head,
            is_by_gtids,
            ends,
            progress: Progress::default(),
        })
    }

    /// Deals with one event. Returns false if none has come in time.
    #[inline]
    fn step(&mut self, out: &mut Changes, wait: Duration) -> Result<bool> {
        if self.is_replaying {
            match self.replay.next(wait)? {
                Step::Event(event) => {
                    let (group, has_begun) = (&self.gatherer.group, &mut self.progress.is_in_transaction);
                    self.tables.play(
                        &event,
                        &mut Output { changes: out, group, spot: &self.dump.spot, has_begun },
                    )?;
                }
                Step::Skipped => {}
                Step::Waiting => return Ok(false),
                Step::Done => self.end_group(out),
            }
            return Ok(true);
        }
        let Some((event, spot)) = self.dump.next(wait)? else { return Ok(false) };
        match self.gatherer.push(&event, spot, |name| self.tables.watch_of(name).is_some())? {
            None if self.gatherer.is_between_groups()
                && spot.begun_at != 0
                && spot.place > self.spot.place =>
            {
                self.pass(out);
            }
            None => {}
            Some(Ending::Commit) => {
                let mut work = std::mem::take(&mut self.gatherer.work);
                self.commit(&mut work, out)?;
                self.gatherer.work = work;
            }
            Some(Ending::Prepare(name)) => {
                self.prepared.add(name, std::mem::take(&mut self.gatherer.work));
                self.end_group(out);
            }
            Some(Ending::RollBackPrepared(name)) => {
                self.prepared.forget(&name);
                self.end_group(out);
            }
            Some(Ending::CommitPrepared(name)) => self.commit_prepared(&name, out)?,
        }
        Ok(true)
    }

    fn commit_prepared(&mut self, name: &[u8], out: &mut Changes) -> Result<()> {
        let end = &self.dump.spot;
        let work = match self.tables.are_all_past(end.place) {
            true => Some(Work::default()),
            false => self.prepared.find(name, end, &mut self.tables.lookup)?,
        };
        self.prepared.forget(name);
        if work.is_none() {
            self.tables.lose_all(
                end.place,
                "an XA transaction was committed whose changes the log no longer has",
                out,
            );
        }
        self.commit(&mut work.unwrap_or_default(), out)
    }

    fn commit(&mut self, work: &mut Work, out: &mut Changes) -> Result<()> {
        if work.is_empty() {
            self.end_group(out);
            return Ok(());
        }
        let again = work.rereads_from().map(|start| self.tables.lookup.dump(Start::At(&self.spot.at(start))));
        self.replay.begin(work, again.transpose()?);
        self.tables.begin_group();
        self.is_replaying = true;
        Ok(())
    }

    fn end_group(&mut self, out: &mut Changes) {
        self.is_replaying = false;
        match (&mut self.gtids, &self.gatherer.group.gtid) {
            (Some(gtids), Some(gtid)) => gtids.add(gtid),
            (gtids, _) => *gtids = None,
        }
        self.pass(out);
    }

    /// Moves the position to the end of the last event.
    fn pass(&mut self, out: &mut Changes) {
        if self.spot.place.file != self.dump.spot.place.file {
            self.spot.clone_from(&self.dump.spot);
        }
        self.spot.place = self.dump.spot.place;
        (self.progress.owes_position, self.progress.is_idle) = (true, false);
        let has_reached_head = self.spot.place >= self.head;
        let has_news = self.tables.arrive(self.spot.place, has_reached_head, out);
        if std::mem::take(&mut self.progress.is_in_transaction) {
            let position = self.position(out);
            out.events.push(Event::Commit(position));
        } else if has_news {
            self.give_position(out);
        }
        if !self.progress.is_past_snapshots && !self.tables.has_snapshots_ahead() {
            self.progress.is_past_snapshots = true;
            self.give_position(out);
            out.events.push(Event::PastSnapshots);
        }
        if self.ends && has_reached_head {
            self.progress.has_ended = true;
            self.give_position(out);
            out.events.push(Event::End);
        }
    }

    fn position(&mut self, out: &mut Changes) -> Span {
        self.progress.owes_position = false;
        let spot = Some(&self.spot).filter(|spot| !self.is_by_gtids || spot.place >= self.head);
        out.add_text(Written(&self.tables.lookup.server.log_name, spot, self.gtids.as_ref()))
    }

    fn give_position(&mut self, out: &mut Changes) {
        if self.progress.owes_position && !self.is_replaying {
            let position = self.position(out);
            out.events.push(Event::Passed(position));
        }
    }

    fn fill(&mut self, out: &mut Changes, most_bytes: usize, wait: Duration) -> Result<()> {
        if !std::mem::replace(&mut self.progress.has_opened, true) {
            self.tables.introduce(out);
            out.events.push(Event::TablesChanged);
            self.pass(out);
        }
        let (began_at, mut steps) = (Instant::now(), 0);
        while !self.progress.has_ended && (out.events.is_empty() || out.byte_count() < most_bytes) {
            if !self.step(out, Duration::ZERO)? {
                let is_between = !self.is_replaying && self.gatherer.is_between_groups();
                if is_between
                    && self.spot.place >= self.head
                    && !std::mem::replace(&mut self.progress.is_idle, true)
                {
                    self.give_position(out);
                    out.events.push(Event::Idle);
                }
                let left = wait.saturating_sub(began_at.elapsed());
                if !out.events.is_empty() || left.is_zero() || !self.step(out, left)? {
                    break;
                }
            }
            steps += 1;
            if steps % STEPS_BETWEEN_LOOKS_AT_CLOCK == 0
                && began_at.elapsed() >= if out.events.is_empty() { wait } else { LONGEST_HOLD }
            {
                break;
            }
        }
        self.give_position(out);
        Ok(())
    }
}

impl ChangeStream for Stream {
    fn read(&mut self, out: &mut Changes, most_bytes: usize, wait: Duration) -> Result<()> {
        self.fill(out, most_bytes, wait).map_err(|error| blame(error, &self.dump.spot))
    }

    /// The server keeps its log by age, and waits for a slow reader as long as it takes.
    fn acknowledge(&mut self, _position: &str) -> Result<()> {
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
