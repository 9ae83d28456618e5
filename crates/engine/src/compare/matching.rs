//! Finds the keys under which the two sides do not hold the same rows.

use rowferry_core::{Cancel, Result};

use super::prints::{Hash, Print, Prints};

/// The rows of one key. With no key, the copies of one row.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Group {
    pub key: Hash,
    /// By side, as are the others.
    pub counts: [u64; 2],
    /// Where one of the rows was spilled.
    pub offsets: [Option<u64>; 2],
    /// Of the rows' hashes. A sum ignores their order and, unlike an exclusive or, not their number.
    sums: [u128; 2],
}

impl Group {
    #[inline]
    fn add(&mut self, print: Print) {
        let side = print.side() as usize;
        self.counts[side] += 1;
        self.offsets[side] = Some(print.offset());
        self.sums[side] =
            self.sums[side].wrapping_add(u128::from(print.row[0]) << 64 | u128::from(print.row[1]));
    }

    pub fn is_equal(&self) -> bool {
        self.counts[0] == self.counts[1] && self.sums[0] == self.sums[1]
    }

    pub fn is_repeated(&self) -> bool {
        self.counts.iter().any(|&count| count > 1)
    }
}

/// Hands on each group that is not equal or, if `has_key`, that repeats its key.
pub(super) fn unusual_groups(
    prints: Prints,
    has_key: bool,
    cancel: &Cancel,
    mut each: impl FnMut(&Group) -> Result<()>,
) -> Result<()> {
    let mut close = |group: &Group| {
        if !group.is_equal() || has_key && group.is_repeated() { each(group) } else { Ok(()) }
    };
    let mut group = Group::default();
    prints.drain(cancel, |print| {
        if print.key != group.key {
            close(&std::mem::replace(&mut group, Group { key: print.key, ..Group::default() }))?;
        }
        group.add(print);
        Ok(())
    })?;
    close(&group)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::super::{Side, scan};
    use super::*;

    proptest! {
        #[test]
        fn just_the_keys_whose_rows_differ_are_found(
            common in vec((0..20u64, 0..3u8), 0..40),
            own in [vec((0..20u64, 0..3u8), 0..6), vec((0..20u64, 0..3u8), 0..6)],
        ) {
            let (sides, prints) = (own.map(|own| [own, common.clone()].concat()), Prints::default());
            let hasher = scan::new_hasher();
            for (side, rows) in Side::BOTH.into_iter().zip(&sides) {
                for run in rows.chunks(7) {
                    let print = |&(key, value)| Print::new([key, 0], hasher.hash(&[value]).as_u64().into(), side, 0);
                    prints.add(&mut run.iter().map(print).collect()).unwrap();
                }
            }
            let mut found = BTreeSet::new();
            unusual_groups(prints, false, &Cancel::default(), |group| {
                assert!(found.insert(group.key[0]));
                Ok(())
            }).unwrap();
            let under = |side: usize, key: u64| {
                let mut rows: Vec<_> = sides[side].iter().filter(|row| row.0 == key).collect();
                rows.sort();
                rows
            };
            prop_assert_eq!(found, (0..20).filter(|&key| under(0, key) != under(1, key)).collect());
        }
    }
}
