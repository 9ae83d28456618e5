//! Turns one reader's rows into prints, and spills those rows that may be needed again.

use std::ops::Range;
use std::sync::atomic::Ordering;

use rowferry_core::{Batch, Cells, Result, Value, WireFormat};

use super::Side;
use super::aligned::Spelt;
use super::canonical::Canonical;
use super::cells::put;
use super::prints::{Hash, Print};
use super::scan::{Keep, Scan, Scanned};
use super::spill::frame;

pub(super) struct Printer<'a> {
    scan: &'a Scan<'a>,
    scanned: &'a Scanned,
    side: Side,
    canonical: Vec<Canonical>,
    /// Where each cell of the row in hand lies.
    cells: Vec<Range<usize>>,
    spelling: Vec<u8>,
    key: Vec<u8>,
    rows: Vec<u8>,
    held: Vec<Print>,
    keeps_rows: bool,
    has_null_key: bool,
}

impl<'a> Printer<'a> {
    pub fn new(scan: &'a Scan<'a>, side: Side, scanned: &'a Scanned) -> Self {
        Self {
            scan,
            scanned,
            side,
            canonical: scan.pair.rules.iter().map(|rule| Canonical::new(rule, side)).collect(),
            cells: Vec::new(),
            spelling: Vec::new(),
            key: Vec::new(),
            rows: Vec::new(),
            held: Vec::new(),
            keeps_rows: true,
            has_null_key: false,
        }
    }

    pub fn print(&mut self, batch: &Batch) -> Result<()> {
        self.spilling(|printer| match printer.wire(batch) {
            Some((rows, format)) => printer.print_wire(rows, format),
            None => printer.print_columns(batch, 0..batch.row_count),
        })
    }

    pub fn print_some(&mut self, spelt: &Spelt, mut rows: impl Iterator<Item = usize>) -> Result<()> {
        self.spilling(|printer| match printer.wire(&spelt.batch) {
            Some((_, format)) => rows.try_for_each(|row| printer.print_wire(spelt.row(row), format)),
            None => printer.print_columns(&spelt.batch, rows),
        })
    }

    pub fn spell(&mut self, batch: Batch) -> Result<Spelt> {
        let (mut spelling, mut rows) = (Vec::new(), Vec::with_capacity(batch.row_count));
        if let Some((bytes, format)) = self.wire(&batch) {
            let mut start = 0;
            while start < bytes.len() {
                let end = start + (format.split)(&bytes[start..], &mut self.cells)?;
                rows.push(std::mem::replace(&mut start, end)..end);
            }
        } else {
            let all = batch.columns();
            let columns = picked(&all, &self.scan.pair.shared[self.side as usize]);
            for row in 0..batch.row_count {
                let start = spelling.len();
                self.spell_row(&columns, row, &mut spelling);
                rows.push(start..spelling.len());
            }
            spelling.shrink_to_fit();
        }
        Ok(Spelt { batch, spelling, rows })
    }

    pub fn finish(mut self) -> Result<()> {
        self.scanned.has_null_key.fetch_or(self.has_null_key, Ordering::Relaxed);
        self.scanned.prints.add(&mut self.held)
    }

    fn wire<'b>(&self, batch: &'b Batch) -> Option<(&'b [u8], WireFormat)> {
        batch.wire().zip(self.scan.pair.wire)
    }

    /// Spills the rows that `print` keeps, and the prints once there are enough of them.
    fn spilling(&mut self, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.side == Side::Sink && self.scan.pair.only_sifts {
            return Ok(());
        }
        let (first, spill) = (self.held.len(), &self.scanned.rows[self.side as usize]);
        self.keeps_rows = !matches!(self.scan.keep, Keep::UpTo(bytes) if spill.length() >= bytes);
        self.rows.clear();
        print(self)?;
        if !self.keeps_rows && self.held.len() > first {
            self.scanned.lacks_rows.store(true, Ordering::Relaxed);
        }
        let offset = spill.append(&self.rows)?;
        self.held[first..].iter_mut().for_each(|print| print.shift(offset));
        if self.held.len() >= self.scan.most_held { self.scanned.prints.add(&mut self.held) } else { Ok(()) }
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

    fn print_columns(&mut self, batch: &Batch, rows: impl Iterator<Item = usize>) -> Result<()> {
        let (key, all) = (&self.scan.pair.key, batch.columns());
        let columns = picked(&all, &self.scan.pair.order[self.side as usize]);
        let mut spelling = std::mem::take(&mut self.spelling);
        for row in rows {
            spelling.clear();
            self.spell_row(&columns, row, &mut spelling);
            self.has_null_key |= key.iter().any(|&part| matches!(columns[part].get(row), Value::Null));
            if self.hold(&spelling) {
                frame(&mut self.rows, |out| columns.iter().for_each(|cells| put(cells.get(row), out)));
            }
        }
        self.spelling = spelling;
        Ok(())
    }

    fn spell_row(&mut self, columns: &[&Cells<'_>], row: usize, out: &mut Vec<u8>) {
        self.cells.clear();
        // Sifting spares a row only if it has the very values, and not merely equal ones.
        let is_exact = self.scan.pair.only_sifts;
        for (cells, canonical) in columns.iter().zip(&mut self.canonical) {
            let start = out.len();
            if is_exact {
                put(cells.get(row), out)
            } else {
                canonical.write(cells.get(row), out)
            }
            self.cells.push(start..out.len());
        }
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
        self.keeps_rows
    }
}

fn picked<'b>(all: &'b [Cells<'b>], positions: &[usize]) -> Vec<&'b Cells<'b>> {
    positions.iter().map(|&position| &all[position]).collect()
}
