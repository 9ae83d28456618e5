//! Runs readers and writers side by side over some of a table's slices.
//!
//! The first failure stops them all, and is the one reported. After a fault that costs only a slice, the others
//! that are under way go on to their commits.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rowferry_core::{
    Batch, Cancel, Collector, Error, ErrorKind, Intake, LoadPlan, OnRefusal, Pipeline, Reader, Reject,
    Rejected, Relation, Result, Tally, Writer,
};

use super::without_panic;
use crate::funnel::Funnel;
use crate::schedule::survives;
use crate::slicing::Piece;
use crate::throttle::Throttled;
use crate::{Progress, masking, state};

/// All that it takes to move a table's slices, on whichever machine.
pub(crate) struct Passage<'a> {
    pub pipeline: &'a Pipeline,
    /// Names the table in the state.
    pub key: &'a str,
    pub plan: &'a LoadPlan,
    /// One of each for each shard.
    pub relations: Vec<&'a Relation>,
    pub intakes: &'a [Intake],
    pub keeps_state: bool,
    pub reject: Reject<'a>,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

pub(crate) struct Round<'a> {
    passage: &'a Passage<'a>,
    pieces: &'a [&'a Piece],
    is_shared: bool,
    may_redo: bool,
    funnel: Arc<Funnel>,
    failure: OnceLock<Error>,
    outcome: Mutex<Rounded>,
}

#[derive(Default)]
pub(crate) struct Rounded {
    pub reads: Vec<SliceRead>,
    /// The rows that the writers confirmed.
    pub confirmed: u64,
    /// The first that cost a slice.
    pub fault: Option<Error>,
    /// Positions, rising.
    pub lost_readers: Vec<usize>,
    /// Rows left out as they were read, and rows that the sink refused.
    pub rejected: [u64; 2],
}

#[derive(Default)]
pub(crate) struct SliceRead {
    /// The piece's.
    pub number: usize,
    pub reader: usize,
    pub rows: u64,
    pub bytes: u64,
    pub tally: Tally,
}

impl<'a> Round<'a> {
    pub fn new(passage: &'a Passage<'a>, pieces: &'a [&'a Piece], is_shared: bool, may_redo: bool) -> Self {
        let funnel = Arc::new(Funnel::new(pieces.len(), is_shared));
        Self {
            passage,
            pieces,
            is_shared,
            may_redo,
            funnel,
            failure: OnceLock::new(),
            outcome: Mutex::default(),
        }
    }

    pub fn run(
        self,
        readers: &mut [Throttled<Box<dyn Reader>>],
        writers: &mut [&mut dyn Writer],
    ) -> Result<Rounded> {
        let (round, Passage { cancel, reject, .. }) = (&self, self.passage);
        let _stop_on_cancel = cancel.on_cancel({
            let funnel = Arc::clone(&self.funnel);
            move || funnel.stop()
        });
        cancel.check()?;
        let counts = [0, 0].map(AtomicU64::new);
        let [unconverted, refused] = &counts.each_ref().map(|count| {
            move |rejected: Rejected| {
                count.fetch_add(1, Ordering::Relaxed);
                reject(rejected)
            }
        });
        std::thread::scope(|scope| {
            for (number, reader) in readers.iter_mut().enumerate() {
                scope.spawn(move || round.supervise(|| round.read(number, reader, unconverted)));
            }
            let write = move |(number, writer): (usize, &mut &mut dyn Writer)| {
                round.supervise(|| round.write(number, *writer, refused));
            };
            let mut writers = writers.iter_mut().enumerate();
            let own = writers.next();
            for writer in writers {
                scope.spawn(move || write(writer));
            }
            own.into_iter().for_each(write);
        });
        self.failure.into_inner().map_or_else(|| cancel.check(), Err)?;
        let mut outcome = self.outcome.into_inner();
        outcome.lost_readers.sort_unstable();
        Ok(Rounded { rejected: counts.map(AtomicU64::into_inner), ..outcome })
    }

    fn supervise(&self, work: impl FnOnce() -> Result<()>) {
        let Err(error) = without_panic(work) else { return };
        let Passage { pipeline, cancel, .. } = self.passage;
        // After cancellation every failure is only an echo of it.
        let error = if cancel.is_cancelled() { Error::cancelled() } else { error };
        let is_echo = self.failure.set(error.clone()).is_err() && error.kind() == ErrorKind::Cancelled;
        if survives(pipeline, &error) || is_echo { self.funnel.stop() } else { cancel.cancel() }
    }

    fn give_up(&self, slice: usize, fault: Error) {
        self.outcome.lock().fault.get_or_insert(fault);
        self.funnel.abandon(slice);
    }

    fn read(&self, number: usize, reader: &mut Throttled<Box<dyn Reader>>, reject: Reject<'_>) -> Result<()> {
        while let Some(slice) = self.funnel.claim() {
            let mut read =
                SliceRead { number: self.pieces[slice].number, reader: number, ..SliceRead::default() };
            let outcome = self.read_slice(slice, reader, reject, &mut read);
            self.outcome.lock().reads.push(read);
            match outcome {
                Ok(()) => self.funnel.complete(slice),
                // A conflict is with the snapshot itself, and would come again.
                Err(fault)
                    if self.may_redo
                        && fault.kind() == ErrorKind::Connection
                        && reader.inner.is_dispensable() =>
                {
                    self.outcome.lock().lost_readers.push(number);
                    self.give_up(slice, fault);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn read_slice(
        &self,
        slice: usize,
        Throttled { inner: reader, throttle }: &mut Throttled<Box<dyn Reader>>,
        reject: Reject<'_>,
        SliceRead { rows, bytes, tally, .. }: &mut SliceRead,
    ) -> Result<()> {
        let (Passage { plan, relations, intakes, progress, cancel, .. }, piece) =
            (self.passage, self.pieces[slice]);
        let intake = &intakes[piece.part];
        let drains = intake.on_refusal == OnRefusal::Drain;
        let mut deliver = |batch: Batch| {
            *rows += batch.row_count as u64;
            *bytes += batch.byte_count as u64;
            progress.add(batch.row_count, batch.byte_count);
            progress.change_table(&plan.label, |table| table.rows += batch.row_count as u64);
            throttle.as_ref().map_or(Ok(()), |throttle| throttle.admit(batch.byte_count, cancel))?;
            // A reader that the next table needs must get to the end of its slice.
            self.funnel.send(slice, batch).or_else(|error| if drains { cancel.check() } else { Err(error) })
        };
        let mut collector = Collector::new(intake, &mut deliver).rejecting(reject);
        let relation = relations[piece.part];
        crate::filter::read(&mut **reader, relation, &piece.slice, &mut collector)
            .map_err(|error| masking::without_values(relation, error))
            // The table that the message will name is the sink's.
            .map_err(|error| if error.code().is_some() { error.context("source") } else { error })?;
        collector.flush()?;
        *tally = collector.into_tally();
        tally.check_drained(intake)
    }

    fn write(&self, number: usize, writer: &mut dyn Writer, reject: Reject<'_>) -> Result<()> {
        let Passage { key, plan, keeps_state, .. } = self.passage;
        if !plan.writers_commit {
            let mut batches = self.funnel.outlets().flat_map(|(_, batches)| batches);
            let rows = writer.write(plan, &mut batches, None, reject)?;
            self.outcome.lock().confirmed += rows;
            return Ok(());
        }
        for (slice, mut batches) in self.funnel.outlets() {
            let receipt = state::receipt(key, self.pieces[slice].number, self.is_shared.then_some(number));
            match writer.write(plan, &mut batches, keeps_state.then_some(&receipt), reject) {
                Ok(rows) => self.outcome.lock().confirmed += rows,
                Err(fault) if self.may_redo && fault.is_transient() => {
                    self.give_up(slice, fault);
                    // Other writers may be waiting for its rows' locks.
                    writer.close();
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
