//! Runs readers and writers side by side. The first failure stops them all, and is the one reported.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use rowferry_core::{
    Batch, Batches, Cancel, Collector, Error, Intake, LoadPlan, RateLimit, Reader, Relation, Result, Slice,
    Tally, Writer,
};

use crate::Progress;
use crate::funnel::Funnel;
use crate::throttle::Throttle;

pub(crate) struct Transfer<'a> {
    pub relation: &'a Relation,
    pub slices: &'a [Slice],
    pub intake: &'a Intake,
    pub plan: &'a LoadPlan,
    pub rate_limit: Option<RateLimit>,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

#[derive(Default)]
pub(crate) struct Transferred {
    pub rows_by_reader: Vec<u64>,
    pub bytes: u64,
    pub writers: usize,
    pub tally: Tally,
}

/// Stands in for the sink when values are only checked.
pub(crate) struct Discard;

impl Writer for Discard {
    fn write(&mut self, _: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        batches.map(|batch| Ok(batch?.row_count as u64)).sum()
    }
}

impl Transfer<'_> {
    pub fn run(&self, readers: Vec<&mut dyn Reader>, writers: Vec<&mut dyn Writer>) -> Result<Transferred> {
        let funnel = Arc::new(Funnel::new(self.slices.len()));
        let _stop_on_cancel = self.cancel.on_cancel({
            let funnel = Arc::clone(&funnel);
            move || funnel.stop()
        });
        self.cancel.check()?;
        let throttles: Vec<Throttle> = match self.rate_limit {
            Some(RateLimit::Total(rate)) => vec![Throttle::new(rate)],
            Some(RateLimit::PerReader(rate)) => readers.iter().map(|_| Throttle::new(rate)).collect(),
            None => Vec::new(),
        };
        let (funnel, failure) = (&*funnel, &OnceLock::new());
        let mut transferred = Transferred { writers: writers.len(), ..Transferred::default() };
        let written: u64 = std::thread::scope(|scope| {
            let read = |(number, reader): (usize, _)| {
                let throttle = throttles.get(number).or(throttles.first());
                scope.spawn(move || self.supervise(failure, || self.read(reader, funnel, throttle)))
            };
            let write = |writer| scope.spawn(move || self.supervise(failure, || self.write(writer, funnel)));
            let readers: Vec<_> = readers.into_iter().enumerate().map(read).collect();
            let writers: Vec<_> = writers.into_iter().map(write).collect();
            for (rows, bytes, tally) in readers.into_iter().filter_map(|thread| thread.join().ok()?) {
                transferred.rows_by_reader.push(rows);
                transferred.bytes += bytes;
                transferred.tally.add(tally);
            }
            writers.into_iter().filter_map(|thread| thread.join().ok()?).sum()
        });
        if let Some(error) = failure.get() {
            return Err(error.clone());
        }
        self.cancel.check()?;
        let read: u64 = transferred.rows_by_reader.iter().sum();
        if written != read {
            return Err(Error::data(format!("{read} rows were read, but the sink confirmed {written}"))
                .with_hint("look for a trigger or a rule on the sink table that drops rows"));
        }
        Ok(transferred)
    }

    /// Does one thread's work. If it fails or panics, the others are cancelled rather than left waiting.
    fn supervise<T>(&self, failure: &OnceLock<Error>, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work));
        let outcome = outcome.unwrap_or_else(|_| Err(Error::data("an internal error stopped the copy")));
        outcome
            .map_err(|error| {
                // After cancellation every failure is only an echo of it.
                if failure.set(if self.cancel.is_cancelled() { Error::cancelled() } else { error }).is_ok() {
                    self.cancel.cancel();
                }
            })
            .ok()
    }

    fn read(
        &self,
        reader: &mut dyn Reader,
        funnel: &Funnel,
        throttle: Option<&Throttle>,
    ) -> Result<(u64, u64, Tally)> {
        let (mut rows, mut bytes, mut tally) = (0, 0, Tally::default());
        while let Some(slice) = funnel.claim() {
            let mut deliver = |batch: Batch| {
                rows += batch.row_count as u64;
                bytes += batch.byte_count as u64;
                throttle.map_or(Ok(()), |throttle| throttle.admit(batch.byte_count, self.cancel))?;
                funnel.send(slice, batch)
            };
            let mut collector = Collector::new(self.intake, &mut deliver);
            reader.read(self.relation, &self.slices[slice], &mut collector)?;
            collector.flush()?;
            tally.add(collector.into_tally());
            funnel.complete(slice);
        }
        Ok((rows, bytes, tally))
    }

    fn write(&self, writer: &mut dyn Writer, funnel: &Funnel) -> Result<u64> {
        let count = |batch: &Result<Batch>| {
            batch.iter().for_each(|batch| self.progress.add(batch.row_count, batch.byte_count))
        };
        writer.write(self.plan, &mut funnel.outlet().inspect(count))
    }
}
