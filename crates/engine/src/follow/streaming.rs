//! Takes a stream's events, and decides when the sink commits.

use std::time::{Duration, Instant};

use rowferry_core::change::{Capture, Changes, Event, News, Op};
use rowferry_core::{Cancel, Error, FollowKind, Mode, Result};

use super::reading::{BLOCK_BYTES, Feed};
use super::report::now;
use super::router::Router;
use super::state::Standing;
use super::{Follower, Next};

const USUAL_GROUP: usize = 1000;
/// Once a group or a block has filled before the source was idle.
const BACKLOG_GROUP: usize = 400_000;
/// A slow sink commits after this long, so that a fault that keeps coming back cannot undo all progress.
const LONGEST_GROWTH: Duration = Duration::from_secs(10);
/// How long whole transactions wait for more from a source that is neither idle nor giving any.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
/// How often a position is stored that has moved past nothing of ours.
const IDLE_STORE_INTERVAL: Duration = Duration::from_secs(2);
const BACKLOG_INTERVAL: Duration = Duration::from_secs(5);
const REQUEST_INTERVAL: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(250);
const RECORDS_A_COPY: &str =
    "records a truncation and the rows that it has now, in place of its changes since";

pub(super) struct Streaming<'s, 'a> {
    pub follower: &'s Follower<'s>,
    pub router: &'s mut Router<'a>,
    pub capture: &'s mut dyn Capture,
    /// For each table that the stream gives, its position among the router's.
    pub followed: Vec<usize>,
    pub flush_interval: Duration,
    /// Whether the epoch ends once the snapshots are passed, so that foreign keys can be built.
    pub waits_to_settle: bool,
    /// Takes the stored position.
    pub has_new_tables: &'s dyn Fn(&str) -> Result<bool>,
    /// Whether `verify` or `cutover` has asked for something since the epoch began.
    pub has_new_request: &'s mut dyn FnMut() -> Result<bool>,
    /// The request that the stream's end meets.
    pub drain: Option<u64>,
    pub cancel: &'s Cancel,
    pub pace: Pace,
}

pub(super) struct Pace {
    is_inside: bool,
    /// Whether there is news that no position has followed yet.
    has_news: bool,
    is_idle: bool,
    group: usize,
    /// When the oldest transaction ended that waits for a commit.
    waiting_since: Option<Instant>,
    stored: (String, Instant),
    measured_at: Instant,
    asked_at: Instant,
    /// Whether the epoch ends with the transaction in hand.
    is_last: bool,
    pub is_past_snapshots: bool,
}

/// Why a table must be copied afresh.
#[derive(Clone, Copy)]
enum Cause<'a> {
    Unlogged(&'a str),
    EmptiedShard,
}

impl Pace {
    pub fn new(position: &str) -> Self {
        Self {
            is_inside: false,
            has_news: false,
            is_idle: false,
            group: USUAL_GROUP,
            waiting_since: None,
            stored: (position.to_owned(), Instant::now()),
            measured_at: Instant::now(),
            asked_at: Instant::now(),
            is_last: false,
            is_past_snapshots: false,
        }
    }
}

impl Streaming<'_, '_> {
    pub fn run(&mut self, feed: &Feed<'_>) -> Result<Next> {
        loop {
            self.cancel.check()?;
            let mut block = self.next(feed, Duration::ZERO)?;
            if block.is_none() {
                self.flush_if_due(feed)?;
                block = self.next(feed, TICK)?;
            }
            if let Some(mut block) = block {
                if block.byte_count() >= BLOCK_BYTES {
                    self.pace.group = BACKLOG_GROUP;
                }
                for event in std::mem::take(&mut block.events) {
                    if let Some(next) = self.take(event, &block, feed)? {
                        return Ok(next);
                    }
                }
            }
            // A sink with one writer at a time may keep readers out while it has uncommitted rows.
            if self.pace.asked_at.elapsed() >= REQUEST_INTERVAL && !self.router.delivery.is_open {
                self.pace.asked_at = Instant::now();
                self.router.delivery.writer.check_alive().map_err(|error| error.context("sink"))?;
                self.pace.is_last |= (self.has_new_request)()?;
                if self.pace.is_last && !self.pace.is_inside && !self.pace.has_news {
                    return self.commit(feed).map(|()| Next::Epoch);
                }
            }
            if self.pace.measured_at.elapsed() >= BACKLOG_INTERVAL {
                self.measure()?;
            }
        }
    }

    /// What a trail has before its damage is committed, since the user may have to go on from beyond it.
    fn next(&mut self, feed: &Feed<'_>, wait: Duration) -> Result<Option<Changes>> {
        let block = feed.next(wait);
        if block.is_err() && self.follower.following.is_delivery {
            self.salvage(feed)?;
        }
        block
    }

    fn take(&mut self, event: Event, block: &Changes, feed: &Feed<'_>) -> Result<Option<Next>> {
        let is_commit = matches!(event, Event::Commit(_));
        let position = match event {
            Event::Begin(begin) => {
                if std::mem::take(&mut self.pace.is_idle) {
                    self.follower.progress.change_stream(|report| report.is_caught_up = false);
                }
                self.pace.is_inside = true;
                self.router.delivery.begin(
                    block.text(begin.id),
                    block.text(begin.position),
                    begin.committed_at.0,
                );
                return Ok(None);
            }
            Event::Change(change) => {
                let table = self.followed[change.table];
                if change.op == Op::Truncate
                    && self.router.tables[table].is_shard
                    && self.router.setting.merges_shards()
                {
                    return self.copy_afresh(table, Cause::EmptiedShard, feed).map(Some);
                }
                self.router.change(table, change.op, block.row(change.before), block.row(change.after))?;
                return Ok(None);
            }
            Event::Table(table, news) => return self.hear(self.followed[table], *news, feed),
            Event::TablesChanged if (self.has_new_tables)(&self.pace.stored.0)? => {
                return self.salvage(feed).map(|()| Some(Next::Epoch));
            }
            Event::TablesChanged => return Ok(None),
            Event::Commit(position) | Event::Passed(position) => Some(block.text(position)),
            Event::Idle | Event::PastSnapshots | Event::End => None,
        };
        let checkpoint = &mut self.router.delivery.checkpoint;
        match event {
            Event::Commit(_) => checkpoint.current_at = Some(self.router.delivery.transaction.committed_at),
            Event::Idle | Event::End => (self.pace.is_idle, checkpoint.current_at) = (true, Some(now())),
            _ => {}
        }
        self.router.end(position, is_commit);
        (self.pace.is_inside, self.pace.has_news) = (false, false);
        self.pace.is_past_snapshots |= matches!(event, Event::PastSnapshots | Event::End);
        if self.pace.is_last || self.pace.is_past_snapshots && self.waits_to_settle {
            return self.commit(feed).map(|()| Some(Next::Epoch));
        }
        if matches!(event, Event::End) {
            let checkpoint = &mut self.router.delivery.checkpoint;
            checkpoint.drained = self.drain.or(checkpoint.drained);
            let next = if self.follower.following.until_idle { Next::End } else { Next::Epoch };
            return self.commit(feed).map(|()| Some(next));
        }
        if self.pace.waiting_since.is_none() && self.router.delivery.has_work() {
            self.pace.waiting_since = Some(Instant::now());
        }
        let count = self.router.delivery.change_count;
        let is_full = match self.follower.following.group_ops {
            Some(least) => count >= least.into(),
            None => count >= self.pace.group || count >= USUAL_GROUP && self.has_waited(LONGEST_GROWTH),
        };
        if is_full && self.has_waited(self.flush_interval) {
            self.pace.group = BACKLOG_GROUP;
            self.commit(feed)?;
        }
        Ok(None)
    }

    fn hear(&mut self, table: usize, news: News, feed: &Feed<'_>) -> Result<Option<Next>> {
        if matches!(&news, News::Defined(definition) if definition.is_replaced) {
            self.check_fresh_copy(table, feed)?;
        }
        self.pace.has_news |= match &news {
            News::Defined(definition) => !definition.alterations.is_empty() || definition.is_replaced,
            News::NeedsCopy(_) => false,
            News::Bookmark(_) | News::Dropped => true,
        };
        match news {
            News::Defined(definition) => {
                let state = &self.router.tables[table].state;
                let is_new = state.bookmark.is_none() || state.standing == Standing::ToCreate;
                if self.router.setting.keeps_log() && !definition.alterations.is_empty() {
                    let Router { source_facts, tables, setting, .. } = self.router;
                    let altered = std::iter::once((table, &tables[table]));
                    let source = self.follower.connectors.source(&setting.pipeline.source, self.cancel);
                    source
                        .and_then(|source| source_facts.read(setting.pipeline, altered, source))
                        .map_err(|error| error.context("source"))?;
                }
                self.router.define(table, definition)?;
                if is_new || self.router.setting.keeps_log() {
                    self.router.open(table)?;
                }
                if is_new {
                    self.router.state(table).standing = Standing::Following;
                }
            }
            News::Bookmark(bookmark) => self.router.state(table).bookmark = Some(bookmark),
            News::NeedsCopy(reason) => {
                return self.copy_afresh(table, Cause::Unlogged(&reason), feed).map(Some);
            }
            News::Dropped => {
                let drops = self.follower.following.follows_drops
                    && self.router.setting.changes_rows()
                    && !self.router.tables[table].is_shard;
                if self.router.setting.keeps_log() {
                    self.router.delivery.add_news(self.router.tables[table].target, News::Dropped);
                }
                let state = self.router.state(table);
                (state.standing, state.bookmark) =
                    (if drops { Standing::ToDrop } else { Standing::Kept }, None);
                let fate = if drops { "dropped" } else { "kept" };
                let note = format!("the source has dropped {}; its sink table is {fate}", state.table());
                self.follower.progress.change_stream(|report| report.note(note));
                self.pace.is_last = true;
            }
        }
        Ok(None)
    }

    /// A trail's fresh copy stands in for changes, which a sink that records them does not go without unasked.
    fn check_fresh_copy(&mut self, table: usize, feed: &Feed<'_>) -> Result<()> {
        let setting = self.router.setting;
        if setting.changes_rows() || setting.keeps_log() || self.router.accepts_fresh_copy(table) {
            return Ok(());
        }
        self.salvage(feed)?;
        let name = self.router.tables[table].state.table();
        Err(Error::data(format!(
            "the trail does not tell what became of the rows of {name}: it was copied afresh"
        ))
        .with_hint(format!("go on with --recopy {name}, which {RECORDS_A_COPY}")))
    }

    fn has_waited(&self, interval: Duration) -> bool {
        interval.is_zero() || self.pace.waiting_since.is_some_and(|since| since.elapsed() >= interval)
    }

    /// Comes when no more has arrived.
    fn flush_if_due(&mut self, feed: &Feed<'_>) -> Result<()> {
        let Pace { is_inside, has_news, is_idle, stored: (stored, stored_at), .. } = &self.pace;
        let is_due = match self.pace.waiting_since {
            _ if *is_inside || *has_news => false,
            Some(_) => {
                self.has_waited(self.flush_interval.max(if *is_idle { Duration::ZERO } else { LONGEST_HOLD }))
            }
            None => {
                *stored != self.router.delivery.checkpoint.position
                    && stored_at.elapsed() >= IDLE_STORE_INTERVAL
            }
        };
        if is_due {
            self.pace.group = USUAL_GROUP;
            self.commit(feed)?;
        }
        if self.pace.is_idle && self.pace.waiting_since.is_none() {
            self.follower
                .progress
                .change_stream(|report| (report.is_caught_up, report.current_at) = (true, Some(now())));
        }
        Ok(())
    }

    fn commit(&mut self, feed: &Feed<'_>) -> Result<()> {
        self.router.delivery.commit_whole()?;
        let position = &self.router.delivery.checkpoint.position;
        feed.acknowledge(position);
        (self.pace.stored, self.pace.waiting_since) = ((position.clone(), Instant::now()), None);
        let shown = self.capture.show(position);
        self.follower.progress.change_stream(|report| report.position = Some(shown));
        Ok(())
    }

    /// Before the epoch ends early: commits the whole transactions, unless the sink has more than those.
    fn salvage(&mut self, feed: &Feed<'_>) -> Result<()> {
        if self.pace.has_news || self.router.delivery.has_applied_part { Ok(()) } else { self.commit(feed) }
    }

    /// Ends the epoch so that the next one replaces the table's rows, where they are known to be the source's.
    fn copy_afresh(&mut self, table: usize, cause: Cause<'_>, feed: &Feed<'_>) -> Result<Next> {
        self.salvage(feed)?;
        self.ask_for_copy(table, cause)?;
        let reason = format!("cascades tie it to {}", self.router.tables[table].state.table());
        for other in self.router.chained_with(table) {
            self.ask_for_copy(other, Cause::Unlogged(&reason))?;
        }
        Ok(Next::Epoch)
    }

    fn ask_for_copy(&mut self, table: usize, cause: Cause<'_>) -> Result<()> {
        let (pipeline, own) = (self.follower.pipeline, &self.router.tables[table]);
        let owns_rows = match own.mode(pipeline) {
            Mode::Fresh | Mode::Complete | Mode::CompleteAtomic => true,
            Mode::Mirror => own.chosen.selection.filter.is_none(),
            _ => false,
        };
        let (name, setting) = (own.state.table(), self.router.setting);
        let is_sync = self.follower.following.kind == FollowKind::Sync;
        // A trail holds the fresh copy for its readers, and a shard's sink is told of a truncation in any case.
        let (reason, may_truncate) = match cause {
            Cause::Unlogged(reason) => (reason, setting.keeps_log()),
            Cause::EmptiedShard => ("it was emptied, and shares its sink table with others", true),
        };
        let effect = match () {
            _ if !(setting.changes_rows() || is_sync && may_truncate) => Some(RECORDS_A_COPY),
            _ if !is_sync || !owns_rows => Some("replaces all rows of its sink table"),
            // Names are all that a fresh copy has to go by, and they may have moved.
            _ if self.router.hides_columns(table) => Some(
                "copies it afresh; first see that its masks and left-out columns still name the right ones",
            ),
            _ => None,
        };
        if let Some(effect) = effect {
            return Err(Error::data(format!(
                "the log does not tell what became of the rows of {name}: {reason}"
            ))
            .with_hint(format!("go on with --recopy {name}, which {effect}")));
        }
        let note = format!("{name} is copied afresh: {reason}");
        self.follower.progress.change_stream(|report| report.note(note));
        // The state that is read again is the committed one, to which the wish is added.
        self.follower.to_replace.borrow_mut().push(name);
        Ok(())
    }

    pub fn measure(&mut self) -> Result<()> {
        let backlog = self.capture.backlog(&self.pace.stored.0).map_err(|error| error.context("source"))?;
        self.follower.progress.change_stream(|report| report.take_in(backlog));
        self.pace.measured_at = Instant::now();
        Ok(())
    }
}
