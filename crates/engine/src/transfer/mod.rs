//! Moves one table's rows: in one `round` of its readers and writers or, where a connection is lost and slices
//! commit by themselves, in further rounds of just the slices that did not commit.
//!
//! No row is doubled. A writer that comes back first gets its old connection's lock, which shows that its
//! transaction has ended one way or the other. The receipts in the state then say which slices are there.

mod round;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

pub(crate) use round::{Passage, Round, Rounded};
use rowferry_core::{Error, ErrorKind, LoadPlan, OnError, Reader, Result, Tally, Writer};

use crate::compare::Verdict;
use crate::planning::Load;
use crate::retries::Retries;
use crate::schedule::Schedule;
use crate::slicing::{Piece, Work};
use crate::state::Saved;
use crate::throttle::Throttled;

type Readers = Vec<Throttled<Box<dyn Reader>>>;

pub(crate) struct Transfer<'a> {
    pub schedule: &'a Schedule<'a>,
    pub load: &'a Load<'a>,
    pub plan: &'a LoadPlan,
    pub work: &'a Work,
}

#[derive(Default)]
pub(crate) struct Transferred {
    pub rows_by_reader: Vec<u64>,
    pub bytes: u64,
    pub writers: usize,
    pub seconds: f64,
    pub tally: Tally,
    /// Rows left out as they were read.
    pub unconverted_rows: u64,
    /// Rows that were read, and that the sink refused.
    pub refused_rows: u64,
}

impl Transferred {
    pub fn rows(&self) -> u64 {
        self.rows_by_reader.iter().sum::<u64>() - self.refused_rows
    }

    pub fn rejected_rows(&self) -> u64 {
        self.unconverted_rows + self.refused_rows
    }
}

/// A panic must stop the other threads too, rather than leave them waiting.
pub(crate) fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::data("an internal error stopped the copy")))
}

pub(crate) fn check_count(read: u64, written: u64) -> Result<()> {
    if read == written {
        return Ok(());
    }
    Err(Error::data(format!("{read} rows were read, but the sink confirmed {written}"))
        .with_hint("look for a trigger or a rule on the sink table that drops rows"))
}

impl Transfer<'_> {
    /// A reader that is lost for good is taken out of `readers`, but never the last.
    pub fn run(&self, readers: &mut Readers, writers: &mut [&mut dyn Writer]) -> Result<Transferred> {
        let started_at = Instant::now();
        if let Verdict::Mend(changes) = &self.load.verdict {
            let (rows, seconds) = (changes.write(self.plan, writers[0])?, started_at.elapsed().as_secs_f64());
            return Ok(Transferred {
                rows_by_reader: vec![rows],
                bytes: changes.byte_count(),
                writers: 1,
                seconds,
                tally: changes.tally.clone(),
                ..Transferred::default()
            });
        }
        let writer_count = if self.plan.writers_commit { writers.len().min(self.plan.writers) } else { 1 };
        // Only a slice that one writer commits whole can be resumed after.
        let is_shared = self.work.pieces.len() == 1 && writer_count > 1 && self.work.bounds.is_none();
        let retries = self.retries().filter(|_| !is_shared);
        let mut transferred = Transferred {
            writers: writer_count,
            rows_by_reader: vec![0; readers.len()],
            ..Transferred::default()
        };
        let (mut pieces, mut written): (Vec<&Piece>, u64) = (self.work.pieces.iter().collect(), 0);
        let Schedule { pipeline, keeps_state, rejects, progress, cancel, .. } = *self.schedule;
        let passage = &Passage {
            pipeline,
            key: &self.load.key,
            plan: self.plan,
            relations: self.load.parts.iter().map(|part| &part.relation).collect(),
            intakes: &self.work.intakes,
            keeps_state,
            reject: &|rejected| rejects.add(&self.plan.label, rejected),
            progress,
            cancel,
        };
        loop {
            let seen = retries.map_or(0, Retries::count);
            let round = Round::new(passage, &pieces, is_shared, retries.is_some());
            let Rounded { reads, mut confirmed, fault, lost_readers, rejected } =
                round.run(readers, &mut writers[..writer_count])?;
            transferred.unconverted_rows += rejected[0];
            transferred.refused_rows += rejected[1];
            let mut left = Vec::new();
            if let Some((fault, retries)) = fault.zip(retries) {
                let saved = self.regain_sink(writers, &fault, retries, seen)?;
                regain_source(readers, &lost_readers, &fault)?;
                confirmed = 0;
                for piece in &pieces {
                    match saved.slice_rows(&self.load.key, piece.number)? {
                        Some(rows) => confirmed += rows,
                        None => left.push(*piece),
                    }
                }
            }
            written += confirmed;
            for read in reads {
                if left.binary_search_by_key(&read.number, |piece| piece.number).is_ok() {
                    self.schedule.progress.take_back(read.rows, read.bytes);
                    self.schedule.progress.change_table(&self.plan.label, |table| {
                        table.rows = table.rows.saturating_sub(read.rows)
                    });
                } else {
                    transferred.rows_by_reader[read.reader] += read.rows;
                    transferred.bytes += read.bytes;
                    transferred.tally.add(read.tally);
                }
            }
            if left.is_empty() {
                break;
            }
            pieces = left;
        }
        check_count(transferred.rows(), written)?;
        Ok(Transferred { seconds: started_at.elapsed().as_secs_f64(), ..transferred })
    }

    /// `None` unless a slice can be redone by itself. One that is a whole large table gains nothing by that, and
    /// rejected rows would be listed twice.
    fn retries(&self) -> Option<&Retries> {
        let Schedule { pipeline, keeps_state, retries, .. } = *self.schedule;
        let pays = self.work.pieces.len() > 1 || !self.load.is_large(pipeline);
        retries.filter(|_| {
            self.plan.writers_commit
                && !self.plan.commits_batches
                && keeps_state
                && pays
                && pipeline.on_error != OnError::SkipRow
        })
    }

    /// Pauses and connects again until every writer answers. Returns the state, which is then final.
    fn regain_sink(
        &self,
        writers: &mut [&mut dyn Writer],
        first_fault: &Error,
        retries: &Retries,
        mut seen: u32,
    ) -> Result<Saved> {
        let mut fault = first_fault.clone();
        loop {
            // The schedule names the table in an error, so only the warning needs its name.
            let place = format!("a slice of {}", self.plan.label);
            retries.pause(fault.clone().context(place), seen, self.schedule.cancel).map_err(|error| {
                match error.kind() {
                    ErrorKind::Cancelled => error,
                    _ => fault,
                }
            })?;
            seen += 1;
            let look = |_, writer: &mut &mut dyn Writer| {
                writer.entries().or_else(|_| {
                    writer.close();
                    writer.reopen().and_then(|()| writer.entries())
                })
            };
            match writers.iter_mut().try_fold(None, look) {
                Ok(entries) => {
                    let saved = Saved::new(entries.unwrap_or_default());
                    let is_ours = saved.header()?.as_ref() == Some(self.schedule.header);
                    return if is_ours { Ok(saved) } else { Err(first_fault.clone()) };
                }
                Err(error) if error.is_transient() => fault = error,
                // A new attempt finds out for itself whether this lasts.
                Err(_) => return Err(first_fault.clone()),
            }
        }
    }
}

/// Has the lost readers join the snapshot again, and goes on without those that cannot.
fn regain_source(readers: &mut Readers, lost: &[usize], fault: &Error) -> Result<()> {
    let gone: Vec<usize> = lost.iter().copied().filter(|&lost| !readers[lost].inner.rejoin()).collect();
    if gone.len() == readers.len() {
        return Err(fault.clone());
    }
    gone.into_iter().rev().for_each(|position| drop(readers.remove(position)));
    Ok(())
}
