//! Runs one table's readers and writers side by side. The first failure stops them all, and is the one reported.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rowferry_core::{
    Batch, Collector, Error, LoadPlan, OnRefusal, Reader, Reject, Rejected, Result, Tally, Writer,
};

use crate::compare::Verdict;
use crate::funnel::Funnel;
use crate::planning::Load;
use crate::schedule::Schedule;
use crate::slicing::Work;
use crate::throttle::Throttled;
use crate::{masking, state};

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

impl Transfer<'_> {
    pub fn run(
        &self,
        readers: &mut [Throttled<Box<dyn Reader>>],
        writers: &mut [&mut dyn Writer],
    ) -> Result<Transferred> {
        let (cancel, started_at) = (self.schedule.cancel, Instant::now());
        if let Verdict::Mend(changes) = &self.load.verdict {
            let (rows, seconds) = (changes.write(self.plan, writers[0])?, started_at.elapsed().as_secs_f64());
            return Ok(Transferred {
                rows_by_reader: vec![rows],
                bytes: changes.byte_count(),
                writers: 1,
                seconds,
                ..Transferred::default()
            });
        }
        let writer_count = if self.plan.writers_commit { writers.len().min(self.plan.writers) } else { 1 };
        // Only a slice that one writer commits whole can be resumed after.
        let is_shared = self.work.pieces.len() == 1 && writer_count > 1 && self.work.bounds.is_none();
        let funnel = Arc::new(Funnel::new(self.work.pieces.len(), is_shared));
        let _stop_on_cancel = cancel.on_cancel({
            let funnel = Arc::clone(&funnel);
            move || funnel.stop()
        });
        cancel.check()?;
        let (funnel, failure) = (&*funnel, &OnceLock::new());
        let mut transferred = Transferred { writers: writer_count, ..Transferred::default() };
        let counts = [0, 0].map(AtomicU64::new);
        let [unconverted, refused] = &counts.each_ref().map(|count| {
            move |rejected: Rejected| {
                count.fetch_add(1, Ordering::Relaxed);
                self.schedule.rejects.add(&self.plan.label, rejected)
            }
        });
        let written: u64 = std::thread::scope(|scope| {
            let read = |reader| {
                scope
                    .spawn(move || self.supervise(funnel, failure, || self.read(reader, funnel, unconverted)))
            };
            let write = move |(number, writer): (usize, &mut &mut dyn Writer)| {
                self.supervise(funnel, failure, || {
                    self.write(*writer, is_shared.then_some(number), funnel, refused)
                })
            };
            let readers: Vec<_> = readers.iter_mut().map(read).collect();
            let mut writers = writers[..writer_count].iter_mut().enumerate();
            let own = writers.next();
            let others: Vec<_> = writers.map(|writer| scope.spawn(move || write(writer))).collect();
            let written = own
                .and_then(write)
                .into_iter()
                .chain(others.into_iter().filter_map(|thread| thread.join().ok()?))
                .sum();
            for (rows, bytes, tally) in readers.into_iter().filter_map(|thread| thread.join().ok()?) {
                transferred.rows_by_reader.push(rows);
                transferred.bytes += bytes;
                transferred.tally.add(tally);
            }
            written
        });
        if let Some(error) = failure.get() {
            return Err(error.clone());
        }
        cancel.check()?;
        [transferred.unconverted_rows, transferred.refused_rows] = counts.map(AtomicU64::into_inner);
        self.check_rejections(&transferred)?;
        if written != transferred.rows() {
            return Err(Error::data(format!(
                "{} rows were read, but the sink confirmed {written}",
                transferred.rows()
            ))
            .with_hint("look for a trigger or a rule on the sink table that drops rows"));
        }
        Ok(Transferred { seconds: started_at.elapsed().as_secs_f64(), ..transferred })
    }

    fn check_rejections(&self, transferred: &Transferred) -> Result<()> {
        if transferred.rejected_rows() == 0 {
            return Ok(());
        }
        self.schedule.rejects.sync()?;
        let has_rows = self.load.found.table.as_ref().is_some_and(|table| table.has_rows);
        if transferred.rows() == 0 && has_rows && self.load.mode(self.schedule.pipeline).replaces() {
            return Err(Error::data("every row is rejected, so the old rows are kept").with_hint(format!(
                "the reasons are in {}",
                self.schedule.rejects.summary().1.unwrap_or_default()
            )));
        }
        Ok(())
    }

    fn supervise<T>(
        &self,
        funnel: &Funnel,
        failure: &OnceLock<Error>,
        work: impl FnOnce() -> Result<T>,
    ) -> Option<T> {
        let cancel = self.schedule.cancel;
        let fail = |error: Error| {
            // After cancellation every failure is only an echo of it.
            let error = if cancel.is_cancelled() { Error::cancelled() } else { error };
            let is_echo =
                failure.set(error.clone()).is_err() && error.kind() == rowferry_core::ErrorKind::Cancelled;
            if self.schedule.survives(&error) || is_echo { funnel.stop() } else { cancel.cancel() }
        };
        without_panic(work).map_err(fail).ok()
    }

    fn read(
        &self,
        reader: &mut Throttled<Box<dyn Reader>>,
        funnel: &Funnel,
        reject: Reject<'_>,
    ) -> Result<(u64, u64, Tally)> {
        let (cancel, Throttled { inner: reader, throttle }) = (self.schedule.cancel, reader);
        let (mut rows, mut bytes, mut tally) = (0, 0, Tally::default());
        while let Some(slice) = funnel.claim() {
            let piece = &self.work.pieces[slice];
            let intake = &self.work.intakes[piece.part];
            let drains = intake.on_refusal == OnRefusal::Drain;
            let mut deliver = |batch: Batch| {
                rows += batch.row_count as u64;
                bytes += batch.byte_count as u64;
                throttle.as_ref().map_or(Ok(()), |throttle| throttle.admit(batch.byte_count, cancel))?;
                self.schedule.progress.add(batch.row_count, batch.byte_count);
                // A reader that the next table needs must get to the end of its slice.
                funnel.send(slice, batch).or_else(|error| if drains { cancel.check() } else { Err(error) })
            };
            let mut collector = Collector::new(intake, &mut deliver).rejecting(reject);
            let relation = &self.load.parts[piece.part].relation;
            reader
                .read(relation, &piece.slice, &mut collector)
                .map_err(|error| masking::without_values(relation, error))
                // The table that the message will name is the sink's.
                .map_err(|error| if error.code().is_some() { error.context("source") } else { error })?;
            collector.flush()?;
            tally.add(collector.into_tally());
            if let Some((_, refusal)) = tally.refused.values().next().filter(|_| drains) {
                return Err(refusal.clone());
            }
            funnel.complete(slice);
        }
        Ok((rows, bytes, tally))
    }

    fn write(
        &self,
        writer: &mut dyn Writer,
        shared_by: Option<usize>,
        funnel: &Funnel,
        reject: Reject<'_>,
    ) -> Result<u64> {
        if !self.plan.writers_commit {
            return writer.write_rejecting(
                self.plan,
                &mut funnel.outlets().flat_map(|(_, batches)| batches),
                None,
                reject,
            );
        }
        let commit = |(slice, mut batches): (usize, _)| {
            let receipt = state::receipt(&self.load.key, self.work.pieces[slice].number, shared_by);
            writer.write_rejecting(
                self.plan,
                &mut batches,
                self.schedule.keeps_state.then_some(&receipt),
                reject,
            )
        };
        funnel.outlets().map(commit).sum()
    }
}
