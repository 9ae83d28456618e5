//! Gathers converted changes, applies them, and commits them with the state that they lead to.

use std::collections::{BTreeMap, BTreeSet};

use rowferry_core::change::{Begin, ChangeWriter, Changes, Event, Fold, News, Op, Row};
use rowferry_core::value::Timestamp;
use rowferry_core::{Error, Rejected, Result, StateChange, failpoint};

use super::changed::Changed;
use super::journal::Transaction;
use super::report::Counts;
use super::setting::Setting;
use super::state::{Checkpoint, CommittedPart, TableState};
use crate::Progress;
use crate::rejects::RejectsFile;

/// More than this is applied at once, though not committed.
const MOST_BUFFERED_BYTES: usize = 16 << 20;
/// A sink that folds does the less work the more it sees at once. This includes the memory that folding takes.
const MOST_FOLDED_BYTES: usize = 128 << 20;
/// A sink of events gains nothing by seeing many at once. It gets whole transactions as soon as there is this much,
/// and a large one in parts of a few times that.
const HANDFUL_BYTES: usize = 1 << 20;

pub(super) struct Delivery<'a> {
    pub writer: Box<dyn ChangeWriter + 'a>,
    rejects: &'a RejectsFile,
    progress: &'a Progress,
    /// Whether the writer is told where transactions begin and end.
    marks_transactions: bool,
    folds: bool,
    /// Of the sink tables that are open, by their numbers.
    pub labels: BTreeMap<usize, String>,
    /// Those whose key is the user's, and that have only the source's rows: two rows with one key are no conflict.
    pub must_be_unique: BTreeSet<usize>,
    pub transaction: Transaction,
    /// The last number given to a row of a journal.
    pub sequence: i64,
    buffer: Changes,
    /// How many of the buffer's events belong to transactions that have ended.
    whole_events: usize,
    /// Whether the transaction in hand has had a change, and whether the writer has got one of those.
    has_change: bool,
    pub has_applied_part: bool,
    /// Whether the writer has changes that it has not committed.
    pub is_open: bool,
    /// As of the last transaction that has ended.
    pub checkpoint: Checkpoint,
    tables: BTreeMap<String, StateChange>,
    /// Present since a verification has asked for it.
    pub changed: Option<Changed>,
    /// What there has been since the last commit.
    pub change_count: usize,
    transaction_count: u64,
    counts: BTreeMap<usize, Counts>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        writer: Box<dyn ChangeWriter + 'a>,
        checkpoint: Checkpoint,
        setting: Setting<'_>,
        (rejects, progress): (&'a RejectsFile, &'a Progress),
    ) -> Self {
        Self {
            writer,
            rejects,
            progress,
            marks_transactions: setting.takes_events(),
            folds: setting.changes_rows(),
            labels: BTreeMap::new(),
            must_be_unique: BTreeSet::new(),
            transaction: Transaction::default(),
            sequence: checkpoint.sequence,
            buffer: Changes::default(),
            whole_events: 0,
            has_change: false,
            has_applied_part: false,
            is_open: false,
            checkpoint,
            tables: BTreeMap::new(),
            changed: None,
            change_count: 0,
            transaction_count: 0,
            counts: BTreeMap::new(),
        }
    }

    pub fn begin(&mut self, id: &str, position: &str, committed_at: i64) {
        id.clone_into(&mut self.transaction.id);
        position.clone_into(&mut self.transaction.position);
        self.transaction.committed_at = committed_at;
    }

    pub fn counts(&mut self, target: usize) -> &mut Counts {
        self.counts.entry(target).or_default()
    }

    pub fn add(&mut self, target: usize, op: Op, before: Row<'_>, after: Row<'_>) -> Result<()> {
        if self.marks_transactions && !self.has_change && self.buffer.byte_count() >= HANDFUL_BYTES {
            self.apply()?;
        }
        let buffer = &mut self.buffer;
        if !std::mem::replace(&mut self.has_change, true) && self.marks_transactions {
            let Transaction { id, position, committed_at } = &self.transaction;
            let (id, position) = (buffer.add_text(id), buffer.add_text(position));
            buffer.events.push(Event::Begin(Begin { id, position, committed_at: Timestamp(*committed_at) }));
        }
        let [before, after] = [before, after].map(|row| {
            buffer.push_cells(row);
            buffer.end_row()
        });
        buffer.add_change(target, op, before, after);
        self.change_count += 1;
        let is_full = match self.folds {
            true => buffer.byte_count() + buffer.events.len() * Fold::BYTES_PER_CHANGE >= MOST_FOLDED_BYTES,
            false if self.marks_transactions => buffer.byte_count() >= 4 * HANDFUL_BYTES,
            false => buffer.byte_count() >= MOST_BUFFERED_BYTES,
        };
        // Tables that are emptied together must reach the writer together.
        if is_full && op != Op::Truncate { self.apply() } else { Ok(()) }
    }

    /// For a sink that keeps a log.
    pub fn add_news(&mut self, target: usize, news: News) {
        self.buffer.add_news(target, news);
    }

    /// Leaves a change out, or returns the reason as the error where none may be.
    pub fn reject(&mut self, label: &str, rejected: Rejected) -> Result<()> {
        self.rejects.add(label, rejected).map_err(|error| error.context(format!("table {label}")))
    }

    /// Whether the transaction in hand has a buffered change to the sink table.
    pub fn has_part_for(&self, target: usize) -> bool {
        let mut events = self.buffer.events[self.whole_events..].iter();
        events.any(|event| matches!(event, Event::Change(change) if change.table == target))
    }

    /// Ends the transaction in hand, if there is one. The tables' states take effect with it.
    pub fn end<'s>(&mut self, position: Option<&str>, tables: impl Iterator<Item = &'s TableState>) {
        if let Some(position) = position {
            position.clone_into(&mut self.checkpoint.position);
        }
        if std::mem::take(&mut self.has_change) {
            self.transaction_count += 1;
            self.checkpoint.transactions += 1;
            if self.marks_transactions {
                let position = self.buffer.add_text(&self.checkpoint.position);
                self.buffer.events.push(Event::Commit(position));
            }
        }
        self.tables.extend(tables.map(|table| (table.key(), table.put())));
        (self.whole_events, self.has_applied_part) = (self.buffer.events.len(), false);
        self.checkpoint.sequence = self.sequence;
    }

    /// Whether more than the position waits for a commit.
    pub fn has_work(&self) -> bool {
        self.transaction_count > 0 || !self.tables.is_empty()
    }

    /// Hands the writer all that is buffered.
    pub fn apply(&mut self) -> Result<()> {
        self.has_applied_part = self.has_change;
        self.apply_buffer()?;
        self.buffer.clear();
        Ok(())
    }

    fn apply_buffer(&mut self) -> Result<()> {
        self.whole_events = 0;
        if self.buffer.events.is_empty() {
            return Ok(());
        }
        self.is_open = true;
        let (labels, rejects) = (&self.labels, self.rejects);
        let mut reject =
            |target, statement: &str, rejected| rejects.add_change(&labels[&target], statement, rejected);
        for applied in self.writer.apply(&self.buffer, &mut reject).map_err(|error| error.context("sink"))? {
            if applied.present > 0 && self.must_be_unique.contains(&applied.table) {
                return Err(Error::data(format!(
                    "table {}: two rows have had the same values in the named key",
                    self.labels[&applied.table]
                ))
                .with_hint(
                    "name a key that is unique after every single change, or none, and use --recopy",
                ));
            }
            self.counts(applied.table).add(&Counts {
                present: applied.present,
                missing: applied.missing,
                ..Counts::default()
            });
        }
        Ok(())
    }

    /// Commits the transactions that have ended. The one in hand, of which nothing is applied yet, stays in hand.
    pub fn commit_whole(&mut self) -> Result<()> {
        let part = self.buffer.events.split_off(self.whole_events);
        self.apply_buffer()?;
        self.buffer.events = part;
        if self.buffer.events.is_empty() {
            self.buffer.clear();
        }
        self.commit()
    }

    /// Commits all so far, in the middle of a transaction.
    pub fn commit_part(&mut self, part: CommittedPart) -> Result<()> {
        self.apply()?;
        (self.checkpoint.part, self.checkpoint.sequence) = (Some(part), self.sequence);
        self.commit()
    }

    fn commit(&mut self) -> Result<()> {
        let tables = std::mem::take(&mut self.tables).into_values();
        let state: Vec<StateChange> = tables
            .chain(self.changed.iter_mut().flat_map(Changed::take))
            .chain([self.checkpoint.put()])
            .collect();
        self.rejects.sync()?;
        failpoint("before commit");
        self.writer.commit(&state).map_err(|error| error.context("sink"))?;
        failpoint("after commit");
        let (transactions, counts) =
            (std::mem::take(&mut self.transaction_count), std::mem::take(&mut self.counts));
        (self.change_count, self.is_open) = (0, false);
        self.progress.change_stream(|report| {
            report.commits += 1;
            report.transactions += transactions;
            report.sink_transactions += u64::from(transactions > 0);
            report.current_at = self.checkpoint.current_at;
            report.rejected_rows = self.rejects.summary().0;
            for (target, counts) in counts {
                report.changes.add(&counts);
                report.tables.entry(self.labels[&target].clone()).or_default().add(&counts);
            }
        });
        Ok(())
    }
}
