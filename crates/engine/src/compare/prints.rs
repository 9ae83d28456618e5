//! The fingerprints of one table's rows, from both sides, brought into the order of their hashes.
//!
//! Each reader spills sorted runs, and the runs are merged. Unlike fixed partitions, that stays within its
//! memory even if every row has the same key.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use parking_lot::Mutex;
use rowferry_core::{Cancel, Result};

use super::Side;
use super::spill::Spill;

/// How many prints all readers together hold before they spill: 10 MiB.
pub(super) const MOST_HELD: usize = 1 << 18;
const MOST_MERGED_RUNS: usize = 256;
/// Prints that are read or written at once.
const BLOCK: usize = 512;
const PRINT_BYTES: usize = size_of::<Print>();

pub(super) type Hash = [u64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Print {
    /// With no key, the same as `row`.
    pub key: Hash,
    pub row: Hash,
    place: u64,
}

impl Print {
    pub fn new(key: Hash, row: Hash, side: Side, offset: u64) -> Self {
        Self { key, row, place: offset << 1 | side as u64 }
    }

    pub fn side(&self) -> Side {
        if self.place & 1 == Side::Source as u64 { Side::Source } else { Side::Sink }
    }

    /// Where the row itself was spilled, if it was.
    pub fn offset(&self) -> u64 {
        self.place >> 1
    }

    pub fn shift(&mut self, distance: u64) {
        self.place += distance << 1;
    }

    fn to_bytes(self) -> [[u8; 8]; 5] {
        [self.key[0], self.key[1], self.row[0], self.row[1], self.place].map(u64::to_ne_bytes)
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let word = |position: usize| u64::from_ne_bytes(bytes.as_chunks().0[position]);
        Self { key: [word(0), word(1)], row: [word(2), word(3)], place: word(4) }
    }
}

#[derive(Default)]
pub(super) struct Prints {
    spill: Spill,
    runs: Mutex<Vec<Range<u64>>>,
}

impl Prints {
    /// Spills the prints as one run, and empties `held`.
    pub fn add(&self, held: &mut Vec<Print>) -> Result<()> {
        held.sort_unstable_by_key(|print| print.key);
        let mut runs = self.runs.lock();
        let start = self.spill.length();
        held.chunks(BLOCK).try_for_each(|block| self.write(block))?;
        runs.push(start..self.spill.length());
        held.clear();
        Ok(())
    }

    fn write(&self, block: &[Print]) -> Result<()> {
        let bytes: Vec<_> = block.iter().map(|print| print.to_bytes()).collect();
        self.spill.append(bytes.as_flattened().as_flattened()).map(drop)
    }

    /// Hands on every print, those of one key together.
    pub fn drain(self, cancel: &Cancel, each: impl FnMut(Print) -> Result<()>) -> Result<()> {
        let mut runs = std::mem::take(&mut *self.runs.lock());
        while runs.len() > MOST_MERGED_RUNS {
            let (start, mut block) = (self.spill.length(), Vec::new());
            self.merge(runs.drain(..MOST_MERGED_RUNS), cancel, |print| {
                block.push(print);
                if block.len() == BLOCK { self.write(&std::mem::take(&mut block)) } else { Ok(()) }
            })?;
            self.write(&block)?;
            runs.push(start..self.spill.length());
        }
        self.merge(runs.into_iter(), cancel, each)
    }

    fn merge(
        &self,
        runs: impl Iterator<Item = Range<u64>>,
        cancel: &Cancel,
        mut each: impl FnMut(Print) -> Result<()>,
    ) -> Result<()> {
        let mut cursors: Vec<Cursor> =
            runs.map(|unread| Cursor { unread, block: Vec::new(), at: 0 }).collect();
        let mut heads = BinaryHeap::new();
        for (run, cursor) in cursors.iter_mut().enumerate() {
            heads.extend(cursor.peek(&self.spill, cancel)?.map(|print| Reverse((print.key, run))));
        }
        while let Some(mut least) = heads.peek_mut() {
            let cursor = &mut cursors[least.0.1];
            each(Print::from_bytes(&cursor.block[cursor.at..]))?;
            cursor.at += PRINT_BYTES;
            match cursor.peek(&self.spill, cancel)? {
                Some(next) => least.0.0 = next.key,
                None => drop(PeekMut::pop(least)),
            }
        }
        Ok(())
    }
}

struct Cursor {
    unread: Range<u64>,
    block: Vec<u8>,
    at: usize,
}

impl Cursor {
    #[inline]
    fn peek(&mut self, spill: &Spill, cancel: &Cancel) -> Result<Option<Print>> {
        if self.at == self.block.len() {
            cancel.check()?;
            let length = (self.unread.end - self.unread.start).min((BLOCK * PRINT_BYTES) as u64);
            self.block.resize(length as usize, 0);
            spill.read(self.unread.start, &mut self.block)?;
            (self.unread.start, self.at) = (self.unread.start + length, 0);
        }
        Ok((!self.block.is_empty()).then(|| Print::from_bytes(&self.block[self.at..])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_runs_than_one_merge_takes_come_back_whole_and_in_order() {
        let (prints, mut all) = (Prints::default(), Vec::new());
        for run in 0..3 * MOST_MERGED_RUNS as u64 {
            let print = |row: u64| {
                let key = (run * 7919 + row * 104_729) % 1013;
                Print::new([key % 3, key], [run, row], Side::Sink, row)
            };
            let mut held: Vec<Print> = (0..run % 97).map(print).collect();
            all.extend(&held);
            prints.add(&mut held).unwrap();
        }
        let mut merged: Vec<Print> = Vec::new();
        let keep = |print| {
            merged.push(print);
            Ok(())
        };
        prints.drain(&Cancel::default(), keep).unwrap();
        assert!(merged.is_sorted_by_key(|print| print.key));
        merged.sort();
        all.sort();
        assert!(merged == all);
    }
}
