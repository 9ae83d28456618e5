//! Compares one table and, for a mirror, sets aside what must change.

use std::sync::Arc;

use rowferry_core::{Cancel, Error, Pipeline, Result, Tally};

use super::Side;
use super::cells::{put, values};
use super::changes::{Changes, Shelf};
use super::findings::{Comparison, Difference, Firsts, example};
use super::matching::{Group, unusual_groups};
use super::pair::Pair;
use super::prints::MOST_HELD;
use super::scan::{Keep, Readers, Scan, Scanned, Suspects, new_hasher};
use super::spill::Spill;
use crate::{Progress, Refused};

/// So many take 8 MiB.
const MOST_SORTED: usize = 1 << 18;

/// Where a key's row lies in each side's spill.
type Offsets = [Option<u64>; 2];

pub(super) struct TableComparison<'a> {
    pub pipeline: &'a Pipeline,
    pub pair: &'a Pair<'a>,
    /// How many bytes of a side's rows may be spilled. Past that, those that differ are read again.
    pub most_spilled: u64,
    /// With the table's name in the state.
    pub recheck: Option<(&'a super::Recheck, &'a str)>,
    /// Where changes go, if they are wanted.
    pub shelves: Option<&'a Arc<Spill>>,
    pub progress: &'a Progress,
    pub cancel: &'a Cancel,
}

impl TableComparison<'_> {
    /// Fills in `found`. There are no changes if rows cannot be told apart by their key, or if too many are left
    /// over from sifting.
    pub fn run(&self, readers: &mut Readers<'_>, found: &mut Comparison) -> Result<Option<Changes>> {
        let Self { pipeline, pair, progress, cancel, .. } = *self;
        let (hasher, has_key) = (new_hasher(), !pair.key.is_empty());
        let most_held = MOST_HELD / (readers[0].len() + readers[1].len());
        let mut scan =
            |keep: Keep<'_>| Scan { pipeline, pair, hasher, keep, most_held, progress, cancel }.run(readers);
        let mut scanned = scan(Keep::UpTo(self.most_spilled))?;
        if *scanned.lacks_rows.get_mut() {
            if pair.only_sifts {
                return Ok(None);
            }
            let mut suspects = None;
            unusual_groups(std::mem::take(&mut scanned.prints), has_key, cancel, |group| {
                suspects.get_or_insert_with(Suspects::none).add(group.key);
                Ok(())
            })?;
            if let Some(suspects) = &suspects {
                scanned = scan(Keep::Only(suspects))?;
            }
        }
        let Scanned { prints, rows, row_counts, has_null_key, tally, .. } = scanned;
        [found.source_rows, found.sink_rows] = row_counts.map(|count| count.into_inner());
        let Tally { adjusted, refused } = tally.into_inner();
        found.unfit = Refused::all(refused, &pair.plan.columns);

        let mut changes =
            self.shelves.filter(|_| !has_null_key.into_inner()).map(|spill| self.no_changes(spill));
        let (mut firsts, mut differing) = (Firsts::default(), Vec::new());
        unusual_groups(prints, has_key, cancel, |group| {
            if let Some((recheck, table)) = self.recheck
                && !recheck.counts(table, pair, group, &rows)?
            {
                return Ok(());
            }
            let kind = found.count(group);
            firsts.offer(kind, group);
            match &mut changes {
                Some(_) if group.is_equal() => {}
                Some(_) if group.counts[Side::Source as usize] > 1 => {
                    return Err(self.duplicate(group, &rows)?);
                }
                Some(_) if group.is_repeated() => changes = None,
                Some(changes) => {
                    differing.push(group.offsets);
                    if differing.len() == MOST_SORTED {
                        self.set_aside(&mut differing, &rows, changes)?;
                    }
                }
                None => {}
            }
            Ok(())
        })?;
        if !pair.only_sifts {
            found.examples = firsts.examples(pair, &rows)?;
        }
        if let Some(changes) = &mut changes {
            self.set_aside(&mut differing, &rows, changes)?;
            changes.tally.adjusted = adjusted;
            changes.rows.close_block()?;
            changes.removed_keys.close_block()?;
        }
        Ok(changes)
    }

    fn no_changes(&self, spill: &Arc<Spill>) -> Changes {
        let pair = self.pair;
        Changes {
            rows: Shelf::new(spill),
            is_wire: pair.wire.is_some(),
            equal_rows: 0,
            tally: Tally::default(),
            removed_keys: Shelf::new(spill),
            key_columns: pair.stored_key.clone(),
        }
    }

    /// Rows are matched in the order of their hashes. A sink takes them much faster in the order in which they
    /// were read, which is mostly their keys'.
    fn set_aside(
        &self,
        differing: &mut Vec<Offsets>,
        rows: &[Spill; 2],
        changes: &mut Changes,
    ) -> Result<()> {
        differing.sort_unstable();
        differing.drain(..).try_for_each(|offsets| self.shelve(offsets, rows, changes))
    }

    fn shelve(&self, [source, sink]: Offsets, rows: &[Spill; 2], changes: &mut Changes) -> Result<()> {
        let mut row = Vec::new();
        if let Some(offset) = source {
            rows[Side::Source as usize].read_frame(offset, &mut row)?;
            changes.rows.add(|out| out.extend_from_slice(&row))?;
        }
        let Some(offset) = sink.filter(|_| source.is_none() || !changes.is_wire) else { return Ok(()) };
        // A sink without types may spell the same key otherwise, and would then not find it by the source's.
        let old_key = self.key_of(&self.pair.cells(&rows[Side::Sink as usize], offset)?);
        if source.is_none() || old_key != self.key_of(&row) {
            changes.removed_keys.add(|out| out.extend_from_slice(&old_key))?;
        }
        Ok(())
    }

    fn key_of(&self, cells: &[u8]) -> Vec<u8> {
        let (row, mut key) = (values(cells).collect::<Vec<_>>(), Vec::new());
        self.pair.key.iter().for_each(|&part| put(row[part], &mut key));
        key
    }

    fn duplicate(&self, group: &Group, rows: &[Spill; 2]) -> Result<Error> {
        let key = example(Difference::DuplicateKey, group, self.pair, rows)?.key;
        let pairs: Vec<String> = key.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        Ok(Error::data(format!("the source has a duplicate key: {}", pairs.join(", ")))
            .with_hint("name a key that tells its rows apart with --key"))
    }
}
