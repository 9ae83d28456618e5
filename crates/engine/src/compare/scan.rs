//! Reads both sides of one table at once, and turns each row into a print.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use parking_lot::Mutex;
use rowferry_core::{Batch, Cancel, Collector, Reader, Result, Tally, Value, WireFormat};
use siphasher::sip128::SipHasher13;

use super::Side;
use super::canonical::Canonical;
use super::cells::put;
use super::pair::Pair;
use super::prints::{Hash, MOST_HELD, Print, Prints};
use super::spill::{Spill, frame};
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

    fn has(&self, key: Hash) -> bool {
        self.0[key[1] as usize % Self::SLOTS]
    }
}

#[derive(Clone, Copy)]
pub(super) enum Keep<'a> {
    Prints,
    /// Also the rows themselves.
    Rows,
    /// The prints and rows of these keys only.
    Only(&'a Suspects),
}

pub(super) struct Scan<'a> {
    pub pipeline: &'a rowferry_core::Pipeline,
    pub pair: &'a Pair<'a>,
    pub hasher: SipHasher13,
    pub keep: Keep<'a>,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

#[derive(Default)]
pub(super) struct Scanned {
    pub prints: Prints,
    /// One for each side, so that neither waits for the other's file.
    pub rows: [Spill; 2],
    pub row_counts: [AtomicU64; 2],
    pub has_null_key: AtomicBool,
    /// Of the source's values.
    pub tally: Mutex<Tally>,
    next_pieces: [AtomicUsize; 2],
}

impl Scan<'_> {
    pub fn run(&self, readers: &mut Readers<'_>) -> Result<Scanned> {
        let (scanned, failure) = (Scanned::default(), OnceLock::new());
        let most_held = MOST_HELD / (readers[0].len() + readers[1].len());
        std::thread::scope(|scope| {
            for (side, readers) in Side::BOTH.into_iter().zip(readers) {
                for reader in readers.iter_mut().take(self.pair.pieces[side as usize].len()) {
                    let (scanned, failure) = (&scanned, &failure);
                    scope.spawn(move || {
                        if let Err(error) = without_panic(|| self.read(side, reader, most_held, scanned)) {
                            let goes_on = super::survives(self.pipeline, &error);
                            failure.get_or_init(|| error.context(side.name()));
                            if !goes_on {
                                self.cancel.cancel();
                            }
                        }
                    });
                }
            }
        });
        failure.into_inner().map_or(Ok(scanned), Err)
    }

    fn read(
        &self,
        side: Side,
        reader: &mut Throttled<&mut dyn Reader>,
        most_held: usize,
        scanned: &Scanned,
    ) -> Result<()> {
        let (pair, own) = (self.pair, side as usize);
        let mut printer = Printer {
            scan: self,
            side,
            canonical: pair.rules.iter().map(|rule| Canonical::new(rule, side)).collect(),
            cells: Vec::new(),
            spelling: Vec::new(),
            key: Vec::new(),
            rows: Vec::new(),
            held: Vec::new(),
            has_null_key: false,
        };
        while let Some(piece) = pair.pieces[own].get(scanned.next_pieces[own].fetch_add(1, Ordering::Relaxed))
        {
            let mut deliver = |batch: Batch| {
                self.cancel.check()?;
                reader.throttle.as_ref().map_or(Ok(()), |cap| cap.admit(batch.byte_count, self.cancel))?;
                if side == Side::Source && !matches!(self.keep, Keep::Only(_)) {
                    self.progress.add(batch.row_count, batch.byte_count);
                }
                scanned.row_counts[own].fetch_add(batch.row_count as u64, Ordering::Relaxed);
                printer.print(&batch, &scanned.rows[own])?;
                if printer.held.len() >= most_held { scanned.prints.add(&mut printer.held) } else { Ok(()) }
            };
            let (relation, intake) = &pair.parts[own][piece.part];
            let mut collector = Collector::new(intake, &mut deliver);
            crate::filter::read(reader.inner, relation, &piece.slice, &mut collector)
                .map_err(|error| masking::without_values(relation, error))?;
            collector.flush()?;
            let tally = collector.into_tally();
            tally.check_drained(intake)?;
            scanned.tally.lock().add(tally);
        }
        scanned.has_null_key.fetch_or(printer.has_null_key, Ordering::Relaxed);
        scanned.prints.add(&mut printer.held)
    }
}

/// One reader's buffers.
struct Printer<'a> {
    scan: &'a Scan<'a>,
    side: Side,
    canonical: Vec<Canonical>,
    /// Where each cell of the row in hand lies.
    cells: Vec<Range<usize>>,
    spelling: Vec<u8>,
    key: Vec<u8>,
    rows: Vec<u8>,
    held: Vec<Print>,
    has_null_key: bool,
}

impl Printer<'_> {
    fn print(&mut self, batch: &Batch, spill: &Spill) -> Result<()> {
        let first = self.held.len();
        self.rows.clear();
        match batch.wire().zip(self.scan.pair.wire) {
            Some((rows, format)) => self.print_wire(rows, format)?,
            None => self.print_columns(batch),
        }
        let offset = spill.append(&self.rows)?;
        self.held[first..].iter_mut().for_each(|print| print.shift(offset));
        Ok(())
    }

    fn print_wire(&mut self, mut rows: &[u8], format: WireFormat) -> Result<()> {
        while !rows.is_empty() {
            let row;
            (row, rows) = rows.split_at((format.split)(rows, &mut self.cells)?);
            self.has_null_key |=
                self.scan.pair.key.iter().any(|&part| (format.is_null)(&row[self.cells[part].clone()]));
            if self.hold(row) {
                frame(&mut self.rows, |out| out.extend_from_slice(row));
            }
        }
        Ok(())
    }

    fn print_columns(&mut self, batch: &Batch) {
        let (pair, all) = (self.scan.pair, batch.columns());
        let columns: Vec<_> = pair.order[self.side as usize].iter().map(|&position| &all[position]).collect();
        let mut spelling = std::mem::take(&mut self.spelling);
        for row in 0..batch.row_count {
            spelling.clear();
            self.cells.clear();
            for (cells, canonical) in columns.iter().zip(&mut self.canonical) {
                let start = spelling.len();
                canonical.write(cells.get(row), &mut spelling);
                self.cells.push(start..spelling.len());
            }
            self.has_null_key |= pair.key.iter().any(|&part| matches!(columns[part].get(row), Value::Null));
            if self.hold(&spelling) {
                frame(&mut self.rows, |out| columns.iter().for_each(|cells| put(cells.get(row), out)));
            }
        }
        self.spelling = spelling;
    }

    /// Holds the row's print, and returns whether the row itself must be kept.
    #[inline]
    fn hold(&mut self, spelling: &[u8]) -> bool {
        let Scan { pair, hasher, keep, .. } = self.scan;
        let hash = |bytes: &[u8]| <Hash>::from(hasher.hash(bytes).as_u64());
        let row = hash(spelling);
        self.key.clear();
        pair.key.iter().for_each(|&part| self.key.extend_from_slice(&spelling[self.cells[part].clone()]));
        let key = if pair.key.is_empty() { row } else { hash(&self.key) };
        if matches!(keep, Keep::Only(suspects) if !suspects.has(key)) {
            return false;
        }
        self.held.push(Print::new(key, row, self.side, self.rows.len() as u64));
        !matches!(keep, Keep::Prints)
    }
}
