//! The rows that must be sent and the keys that must be removed, from the comparison until the load.

use std::sync::Arc;

use rowferry_core::{Batch, Collector, Column, Intake, LoadPlan, Result, Tally, Writer};

use super::cells::values;
use super::pair::unchanged;
use super::spill::{Spill, frame, frames};

const BLOCK_BYTES: usize = 256 << 10;

/// Rows in blocks, in a spill that all the tables of a run share.
pub(super) struct Shelf {
    spill: Arc<Spill>,
    block: Vec<u8>,
    offsets: Vec<u64>,
    byte_count: u64,
}

impl Shelf {
    pub fn new(spill: &Arc<Spill>) -> Self {
        Self { spill: Arc::clone(spill), block: Vec::new(), offsets: Vec::new(), byte_count: 0 }
    }

    pub fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        frame(&mut self.block, write);
        if self.block.len() >= BLOCK_BYTES { self.close_block() } else { Ok(()) }
    }

    pub fn close_block(&mut self) -> Result<()> {
        let (block, mut framed) = (std::mem::take(&mut self.block), Vec::new());
        if !block.is_empty() {
            frame(&mut framed, |out| out.extend_from_slice(&block));
            self.byte_count += block.len() as u64;
            self.offsets.push(self.spill.append(&framed)?);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    /// Writes the rows, and returns how many the sink confirmed.
    fn write(&self, plan: &LoadPlan, intake: &Intake, writer: &mut dyn Writer) -> Result<u64> {
        let mut batches = self.offsets.iter().flat_map(|&offset| match self.batches(offset, intake) {
            Ok(batches) => batches.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        });
        if self.is_empty() {
            Ok(0)
        } else {
            writer.write(plan, &mut batches, None, &|rejected| Err(rejected.reason))
        }
    }

    fn batches(&self, offset: u64, intake: &Intake) -> Result<Vec<Batch>> {
        let (mut block, mut batches) = (Vec::new(), Vec::new());
        self.spill.read_frame(offset, &mut block)?;
        let mut deliver = |batch| {
            batches.push(batch);
            Ok(())
        };
        let mut collector = Collector::new(intake, &mut deliver);
        for row in frames(&block) {
            if intake.wire {
                collector.push_wire_row(row)?;
            } else {
                values(row).enumerate().for_each(|(column, value)| collector.push(column, value));
                collector.end_row()?;
            }
        }
        collector.flush()?;
        drop(collector);
        Ok(batches)
    }
}

pub(crate) struct Changes {
    /// Already converted and masked, and undecoded if `is_wire`.
    pub(super) rows: Shelf,
    pub(super) is_wire: bool,
    /// The rows that a merge is spared. They count as copied, as do the equal rows that it is sent.
    pub(super) equal_rows: u64,
    /// Of all the source's values, those of equal rows too.
    pub tally: Tally,
    pub(super) removed_keys: Shelf,
    /// The key's columns, in the types in which the sink gave them.
    pub(super) key_columns: Vec<Column>,
}

impl Changes {
    /// Empty if there is nothing to remove.
    pub fn removed_columns(&self) -> &[Column] {
        if self.removed_keys.is_empty() { &[] } else { &self.key_columns }
    }

    pub fn byte_count(&self) -> u64 {
        self.rows.byte_count
    }

    /// Returns the number of rows that count as copied.
    pub fn write(&self, plan: &LoadPlan, writer: &mut dyn Writer) -> Result<u64> {
        if let Some(removals) = &plan.removals {
            self.removed_keys.write(removals, &unchanged(&removals.columns, false), writer)?;
        }
        Ok(self.rows.write(plan, &unchanged(&plan.columns, self.is_wire), writer)? + self.equal_rows)
    }
}
