//! Several files that are written one after another, and appear only when all are complete.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rowferry_core::{Batch, Batches, Cancel, LoadPlan, Result};

use crate::bytes::{Location, Output, Parked, Trace, settle_names_beside};
use crate::format::WriteTable;

/// A part is looked at about this many times before it reaches its size.
const STEPS_IN_A_PART: u64 = 16;

/// Where a part ends. It has at least one row, if any is left.
#[derive(Clone, Copy, Default)]
pub struct Limit {
    pub bytes: Option<u64>,
    pub rows: Option<u64>,
}

/// The rows that have not been put into a part yet.
pub struct Feed<'a> {
    batches: Batches<'a>,
    in_hand: Option<Batch>,
}

impl<'a> Feed<'a> {
    pub fn new(batches: Batches<'a>) -> Self {
        Self { batches, in_hand: None }
    }

    pub fn has_rows(&mut self) -> Result<bool> {
        if self.in_hand.is_none() {
            self.in_hand = self.batches.next().transpose()?;
        }
        Ok(self.in_hand.is_some())
    }

    fn take(&mut self, most_rows: u64, most_bytes: u64) -> Result<Option<Batch>> {
        self.has_rows()?;
        let Some(batch) = self.in_hand.take() else { return Ok(None) };
        let row_bytes = (batch.byte_count / batch.row_count.max(1)).max(1) as u64;
        let count = most_rows.min(most_bytes / row_bytes).max(1) as usize;
        if count >= batch.row_count {
            return Ok(Some(batch));
        }
        self.in_hand = Some(batch.slice(count..batch.row_count));
        Ok(Some(batch.slice(0..count)))
    }
}

#[derive(Default)]
pub struct Staging {
    pub parts: Vec<(Location, Parked)>,
    pub last_trace: Option<Trace>,
}

impl Staging {
    pub fn locations(&self) -> impl ExactSizeIterator<Item = &Location> {
        self.parts.iter().map(|(location, _)| location)
    }

    /// Writes one more file, and returns the number of its rows.
    pub fn add(
        &mut self,
        location: Location,
        (table, plan): (&mut dyn WriteTable, &LoadPlan),
        (feed, limit): (&mut Feed<'_>, Limit),
        cancel: &Cancel,
    ) -> Result<u64> {
        let mut output = Output::new(location.clone(), cancel)?;
        output.most_bytes = limit.bytes;
        output.start(false)?;
        let (stored, mut taken) = (Arc::clone(&output.byte_count), 0);
        let (most_rows, most_bytes) = (limit.rows.unwrap_or(u64::MAX), limit.bytes.unwrap_or(u64::MAX));
        let mut batches = std::iter::from_fn(|| {
            if taken > 0 && (taken >= most_rows || stored.load(Ordering::Relaxed) >= most_bytes) {
                return None;
            }
            let batch =
                feed.take(most_rows.saturating_sub(taken), most_bytes / STEPS_IN_A_PART).transpose()?;
            Some(batch.inspect(|batch| taken += batch.row_count as u64))
        });
        let row_count = table.write(plan, &mut batches, &mut output)?;
        output.seal()?;
        self.last_trace = Some(output.trace()?);
        self.parts.push((location, output.park()?));
        Ok(row_count)
    }

    pub fn publish(self) -> Result<()> {
        let last = self.locations().last().cloned();
        self.parts.into_iter().try_for_each(|(location, parked)| parked.publish(&location))?;
        last.iter().for_each(settle_names_beside);
        Ok(())
    }
}
