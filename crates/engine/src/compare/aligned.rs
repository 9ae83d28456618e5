//! Drops the rows that both sides have alike, before they are hashed or spilled.
//!
//! Both sides are cut at the same keys, and the readers work in pairs. One holds a slice of the sink in memory,
//! and the other strikes out each row that the same slice of the source has too, byte for byte. Since no key
//! repeats on either side, such a row has no say in any difference. All other rows are printed as ever, so a
//! slice that is too large to hold costs only time.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender};

use rowferry_core::{Batch, Reader, Result};

use super::Side;
use super::printer::Printer;
use super::scan::{Scan, Scanned};
use crate::throttle::Throttled;

/// By all readers together. Each pair holds two slices: one is read while the other is struck out.
const MOST_HELD_BYTES: usize = 24 << 20;
/// How many times its expected size a slice may take in memory.
const SLACK: usize = 3;
/// Each is a statement that is kept until the table has been compared.
const MOST_SLICES: u64 = 1 << 14;

fn most_slice_bytes(pairs: usize) -> usize {
    MOST_HELD_BYTES / (2 * pairs)
}

/// Into how many slices a table of this size is cut, for so many pairs of readers; `None` if too many.
pub(super) fn slice_count(bytes: u64, pairs: usize) -> Option<usize> {
    let count = bytes.div_ceil((most_slice_bytes(pairs) / SLACK) as u64).max(2);
    (count <= MOST_SLICES).then_some(count as usize)
}

/// A batch, with its rows in the spelling by which they are compared.
pub(super) struct Spelt {
    pub batch: Batch,
    /// Empty if the batch is undecoded, and so its own spelling.
    pub spelling: Vec<u8>,
    pub rows: Vec<Range<usize>>,
}

impl Spelt {
    pub fn row(&self, row: usize) -> &[u8] {
        &self.batch.wire().unwrap_or(&self.spelling)[self.rows[row].clone()]
    }

    fn byte_count(&self) -> usize {
        // Each row also takes a slot in the table by which it is looked up.
        const BYTES_PER_ROW: usize = 64;
        self.batch.byte_count + self.spelling.len() + self.rows.len() * BYTES_PER_ROW
    }
}

/// The position of one of the sink's slices, and as many of its rows as fit.
pub(super) type Held = (usize, Vec<Spelt>);

impl Scan<'_> {
    pub fn hold_sink(
        &self,
        reader: &mut Throttled<&mut dyn Reader>,
        pairs: usize,
        partner: SyncSender<Held>,
        scanned: &Scanned,
    ) -> Result<()> {
        let mut printer = Printer::new(self, Side::Sink, scanned);
        while let Some(piece) = self.claim(Side::Sink, scanned) {
            let (mut held, mut bytes) = (Vec::new(), 0);
            self.read(Side::Sink, reader, piece, scanned, |batch| {
                if bytes >= most_slice_bytes(pairs) {
                    return printer.print(&batch);
                }
                let spelt = printer.spell(batch)?;
                bytes += spelt.byte_count();
                held.push(spelt);
                Ok(())
            })?;
            // The partner goes away only if it has failed.
            if partner.send((piece, held)).is_err() {
                break;
            }
        }
        printer.finish()
    }

    pub fn strike_out(
        &self,
        reader: &mut Throttled<&mut dyn Reader>,
        partner: Receiver<Held>,
        scanned: &Scanned,
    ) -> Result<()> {
        let [mut source, mut sink] = Side::BOTH.map(|side| Printer::new(self, side, scanned));
        for (piece, held) in partner {
            let row_count = held.iter().map(|spelt| spelt.rows.len()).sum();
            let mut unmatched =
                HashMap::with_capacity_and_hasher(row_count, foldhash::fast::RandomState::default());
            for (batch, spelt) in held.iter().enumerate() {
                unmatched
                    .extend((0..spelt.rows.len()).map(|row| (spelt.row(row), (batch as u32, row as u32))));
            }
            self.read(Side::Source, reader, piece, scanned, |batch| {
                let spelt = source.spell(batch)?;
                let rest = (0..spelt.rows.len()).filter(|&row| unmatched.remove(spelt.row(row)).is_none());
                source.print_some(&spelt, rest)
            })?;
            let mut rest: Vec<(u32, u32)> = unmatched.into_values().collect();
            rest.sort_unstable();
            for rows in rest.chunk_by(|left, right| left.0 == right.0) {
                sink.print_some(&held[rows[0].0 as usize], rows.iter().map(|(_, row)| *row as usize))?;
            }
        }
        source.finish().and(sink.finish())
    }
}
