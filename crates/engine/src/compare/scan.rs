//! Reads both sides of one table at once, and turns each row into a print.

use std::hash::{BuildHasher, RandomState};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::sync_channel;

use parking_lot::Mutex;
use rowferry_core::{Batch, Cancel, Collector, Pipeline, Reader, Result, Tally};
use siphasher::sip128::SipHasher13;

use super::Side;
use super::pair::Pair;
use super::printer::Printer;
use super::prints::{Hash, Prints};
use super::spill::Spill;
use crate::throttle::Throttled;
use crate::transfer::without_panic;
use crate::{Progress, masking};

pub(super) type Readers<'r> = [Vec<Throttled<&'r mut dyn Reader>>; 2];

/// A hash under a key of its own, so that no data can be made to collide.
pub(super) fn new_hasher() -> SipHasher13 {
    let random = RandomState::new();
    SipHasher13::new_with_keys(random.hash_one(0), random.hash_one(1))
}

/// Keys that may differ: all that do, and a few others.
pub(super) struct Suspects(Vec<bool>);

impl Suspects {
    const SLOTS: usize = 8 << 20;

    pub fn none() -> Self {
        Self(vec![false; Self::SLOTS])
    }

    pub fn add(&mut self, key: Hash) {
        self.0[key[1] as usize % Self::SLOTS] = true;
    }

    pub fn has(&self, key: Hash) -> bool {
        self.0[key[1] as usize % Self::SLOTS]
    }
}

/// Which rows are spilled beside their prints.
#[derive(Clone, Copy)]
pub(super) enum Keep<'a> {
    /// All, until those of a side take this many bytes.
    UpTo(u64),
    /// Those of these keys, and no other key's prints.
    Only(&'a Suspects),
}

pub(super) struct Scan<'a> {
    pub pipeline: &'a Pipeline,
    pub pair: &'a Pair<'a>,
    pub hasher: SipHasher13,
    pub keep: Keep<'a>,
    /// How many prints each printer holds before it spills them.
    pub most_held: usize,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

#[derive(Default)]
pub(super) struct Scanned {
    pub prints: Prints,
    /// One for each side, so that neither waits for the other's file.
    pub rows: [Spill; 2],
    /// Whether there are prints whose rows were not kept.
    pub lacks_rows: AtomicBool,
    pub row_counts: [AtomicU64; 2],
    pub has_null_key: AtomicBool,
    /// Of the source's values.
    pub tally: Mutex<Tally>,
    next_pieces: [AtomicUsize; 2],
}

impl Scan<'_> {
    pub fn run(&self, [sources, sinks]: &mut Readers<'_>) -> Result<Scanned> {
        let (outcome, failure) = (Scanned::default(), OnceLock::new());
        let supervise = &|side: Side, work: Box<dyn FnOnce() -> Result<()> + '_>| {
            if let Err(error) = without_panic(work) {
                // The merge may mend the very value that cannot be read.
                if self.pair.only_sifts && side == Side::Sink && super::leaves_reader_whole(&error) {
                    return outcome.lacks_rows.store(true, Ordering::Relaxed);
                }
                let goes_on = super::survives(self.pipeline, &error);
                failure.get_or_init(|| error.context(side.name()));
                if !goes_on {
                    self.cancel.cancel();
                }
            }
        };
        std::thread::scope(|scope| {
            let scanned = &outcome;
            if self.pair.is_aligned {
                let pairs = sources.len().min(sinks.len());
                for (source, sink) in sources.iter_mut().zip(sinks) {
                    let (sender, receiver) = sync_channel(0);
                    let hold = Box::new(move || self.hold_sink(sink, pairs, sender, scanned));
                    let strike_out = Box::new(move || self.strike_out(source, receiver, scanned));
                    scope.spawn(move || supervise(Side::Sink, hold));
                    scope.spawn(move || supervise(Side::Source, strike_out));
                }
                return;
            }
            for (side, readers) in Side::BOTH.into_iter().zip([sources, sinks]) {
                for reader in readers.iter_mut().take(self.pair.pieces[side as usize].len()) {
                    let print = Box::new(move || self.print_all(side, reader, scanned));
                    scope.spawn(move || supervise(side, print));
                }
            }
        });
        failure.into_inner().map_or(Ok(outcome), Err)
    }

    fn print_all(
        &self,
        side: Side,
        reader: &mut Throttled<&mut dyn Reader>,
        scanned: &Scanned,
    ) -> Result<()> {
        let mut printer = Printer::new(self, side, scanned);
        while let Some(piece) = self.claim(side, scanned) {
            self.read(side, reader, piece, scanned, |batch| printer.print(&batch))?;
        }
        printer.finish()
    }

    /// The position of a piece that nobody has read. Sifting ends early when too many rows differ.
    pub fn claim(&self, side: Side, scanned: &Scanned) -> Option<usize> {
        let piece = scanned.next_pieces[side as usize].fetch_add(1, Ordering::Relaxed);
        let gives_up = self.pair.only_sifts && scanned.lacks_rows.load(Ordering::Relaxed);
        (piece < self.pair.pieces[side as usize].len() && !gives_up).then_some(piece)
    }

    pub fn read(
        &self,
        side: Side,
        reader: &mut Throttled<&mut dyn Reader>,
        piece: usize,
        scanned: &Scanned,
        mut each: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let mut deliver = |batch: Batch| {
            self.cancel.check()?;
            reader.throttle.as_ref().map_or(Ok(()), |cap| cap.admit(batch.byte_count, self.cancel))?;
            if side == Side::Source && !matches!(self.keep, Keep::Only(_)) {
                self.progress.add(batch.row_count, batch.byte_count);
            }
            scanned.row_counts[side as usize].fetch_add(batch.row_count as u64, Ordering::Relaxed);
            each(batch)
        };
        let piece = &self.pair.pieces[side as usize][piece];
        let (relation, intake) = &self.pair.parts[side as usize][piece.part];
        let mut collector = Collector::new(intake, &mut deliver);
        crate::filter::read(reader.inner, relation, &piece.slice, &mut collector)
            .map_err(|error| masking::without_values(relation, error))?;
        collector.flush()?;
        let tally = collector.into_tally();
        tally.check_drained(intake)?;
        scanned.tally.lock().add(tally);
        Ok(())
    }
}
