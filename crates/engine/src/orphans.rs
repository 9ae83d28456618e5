//! Rejects the rows that break a foreign key which could only be checked after the load.

use std::collections::BTreeMap;

use rowferry_core::{Orphans, Result, Writer};

use crate::schedule::Schedule;

/// Goes on until none is left, since a rejected row may be the parent of others. Each is in the rejects file
/// before it is deleted, and `before_removal` is told of its load. Returns the number of rows for each load.
pub(crate) fn reject(
    schedule: &Schedule<'_>,
    all: &[Orphans],
    writer: &mut dyn Writer,
    before_removal: impl Fn(&mut dyn Writer, usize) -> Result<()>,
) -> Result<BTreeMap<usize, u64>> {
    let (mut counts, mut has_found) = (BTreeMap::new(), true);
    // One more than the cap is enough to pass it.
    let most = schedule.pipeline.rejects.most_rows.saturating_add(1);
    while std::mem::take(&mut has_found) {
        for orphans in all {
            let rows = writer.find_orphans(orphans, most)?;
            if rows.is_empty() {
                continue;
            }
            has_found = true;
            *counts.entry(orphans.load).or_default() += rows.len() as u64;
            let label = &schedule.plan.loads[orphans.load].label;
            rows.into_iter().try_for_each(|row| schedule.rejects.add(label, row))?;
            schedule.rejects.sync()?;
            before_removal(writer, orphans.load)?;
            writer.remove_orphans(orphans)?;
        }
    }
    Ok(counts)
}
