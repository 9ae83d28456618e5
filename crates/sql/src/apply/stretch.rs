//! Applies a stretch of changes as a few sets for each table, where that has the effect of applying them in order.
//!
//! Changes to single rows are gathered by table, and matching changes wait until after them. The source never
//! touches a row that a cascade has removed, so waiting can only make a later row with the same key a duplicate, which
//! the sink then reports. Whatever could pass unnoticed ends the gathering instead.

use std::collections::{BTreeMap, HashMap, HashSet};

use rowferry_core::change::{Applied, Change, Changes, Fold, Op, Row};
use rowferry_core::{Error, OnConflict, Result, Value, linked_groups};

use super::link::{Link, surprise};
use super::matching::{Cascades, effect, sequels};
use super::sets::Sets;
use super::table::{Opened, given};
use super::{Care, ChangeSyntax, opened};
use crate::{Load, TableId, plan};

/// Matching changes that are applied together: their table, their columns, and what they set.
type Sort<'a> = (usize, Vec<usize>, &'a [u8]);

#[derive(Default)]
struct Waiting<'a> {
    changes: Vec<&'a Change>,
    values: HashSet<Vec<Row<'a>>>,
}

pub(super) struct Stretch<'a, 'b, S: Load> {
    link: &'a mut Link<'b, S>,
    tables: &'a [Option<Opened>],
    changes: &'a Changes,
    care: Care,
    on_conflict: OnConflict,
    by_table: BTreeMap<usize, Vec<&'a Change>>,
    waiting: BTreeMap<Sort<'a>, Waiting<'a>>,
    /// The tables that the waiting changes may reach.
    reached: HashSet<usize>,
    conflicts: Vec<Applied>,
}

impl<'a, 'b, S: Load> Stretch<'a, 'b, S> {
    pub fn apply(
        link: &'a mut Link<'b, S>,
        tables: &'a [Option<Opened>],
        (changes, run): (&'a Changes, &[&'a Change]),
        care: Care,
        on_conflict: OnConflict,
    ) -> Result<Vec<Applied>> {
        let (by_table, waiting, reached, conflicts) = Default::default();
        let mut stretch =
            Self { link, tables, changes, care, on_conflict, by_table, waiting, reached, conflicts };
        for together in run.chunk_by(|left, right| left.op == Op::Truncate && right.op == Op::Truncate) {
            match together[0].op {
                Op::Truncate => stretch.truncate(together)?,
                Op::DeleteMatching | Op::UpdateMatching => stretch.add_matching(together[0])?,
                _ => stretch.add(together[0])?,
            }
        }
        stretch.flush()?;
        Ok(stretch.conflicts)
    }

    fn add(&mut self, change: &'a Change) -> Result<()> {
        if !self.reached.is_empty() && !self.may_overtake(change)? {
            self.flush()?;
        }
        self.by_table.entry(change.table).or_default().push(change);
        Ok(())
    }

    /// Whether a change may be applied before the matching changes that came before it.
    fn may_overtake(&self, change: &Change) -> Result<bool> {
        // The sink's own foreign keys could bring other rows to the values that are waiting.
        if self.link.checks_foreign_keys && change.op != Op::Delete {
            return Ok(false);
        }
        if !self.reached.contains(&change.table) {
            return Ok(true);
        }
        let after: Vec<Row<'_>> = self.changes.row(change.after).split().collect();
        let could_match = |((table, positions, _), waiting): (&Sort<'_>, &Waiting<'_>)| {
            if *table != change.table || after.is_empty() {
                return false;
            }
            let values: Vec<Row<'_>> = positions.iter().map(|&position| after[position]).collect();
            // Texts that differ may be equal to a foreign key.
            let is_unsure =
                |cell: &Row<'_>| matches!(cell.first(), None | Some(Value::Text(_) | Value::Number(_)));
            values.iter().any(|cell| cell.first().is_some())
                && (values.iter().any(is_unsure) || waiting.values.contains(&values))
        };
        let is_checked = self.care == Care::Hopeful && opened(self.tables, change.table)?.is_unique;
        Ok(is_checked && !self.waiting.iter().any(could_match))
    }

    fn add_matching(&mut self, change: &'a Change) -> Result<()> {
        let (before, effect) = (self.changes.row(change.before), effect(self.changes, change));
        let only_removes = effect.as_ref().is_none_or(|values| {
            values.iter().all(|(_, value)| *value == Value::Null)
                && sequels(self.tables, change.table, &effect).is_empty()
        });
        if !only_removes {
            self.flush()?;
            return Cascades { link: self.link, tables: self.tables }.apply(self.changes, &[change]);
        }
        let sort = (change.table, given(before).collect(), self.changes.row(change.after).bytes());
        let waiting = self.waiting.entry(sort).or_default();
        waiting.changes.push(change);
        waiting.values.insert(before.split().filter(|cell| cell.first().is_some()).collect());
        let mut next = vec![change.table];
        while let Some(parent) = next.pop() {
            if self.reached.insert(parent) {
                let is_child = |table: &Opened| table.cascades.iter().any(|cascade| cascade.parent == parent);
                next.extend(
                    (0..self.tables.len())
                        .filter(|&number| self.tables[number].as_ref().is_some_and(is_child)),
                );
            }
        }
        Ok(())
    }

    /// Deletes from children first, and writes to parents first.
    fn flush(&mut self) -> Result<()> {
        let (mut by_table, changes, care) = (std::mem::take(&mut self.by_table), self.changes, self.care);
        let mut runs = Vec::new();
        for number in self.parents_first(by_table.keys().copied().collect())? {
            let (table, run) = (opened(self.tables, number)?, by_table.remove(&number).unwrap_or_default());
            let trusts_keys = table.is_unique && care == Care::Hopeful;
            let only_adds = run.iter().all(|change| matches!(change.op, Op::Insert | Op::Read));
            let needs_fold = !(only_adds && (trusts_keys || table.is_journal || !table.has_key));
            let fold = needs_fold.then(|| Fold::new(changes, &run, table.key())).transpose()?;
            let counts = match fold.as_ref().filter(|_| !trusts_keys) {
                Some(fold) => Some(Sets { link: self.link, table, care }.probe(fold)?),
                None => None,
            };
            runs.push((number, table, run, fold, counts));
        }
        let mut nets = Vec::new();
        for (number, _, _, fold, counts) in &runs {
            let net = fold.as_ref().map(|fold| fold.net(counts.as_deref(), self.on_conflict)).transpose()?;
            match &net {
                Some(net) if net.needs_counts && counts.is_none() => return Err(surprise(0, 1)),
                Some(net) if net.present + net.missing > 0 => self.conflicts.push(Applied {
                    table: *number,
                    present: net.present,
                    missing: net.missing,
                }),
                _ => {}
            }
            nets.push(fold.as_ref().zip(net));
        }
        for ((_, table, ..), folded) in runs.iter().zip(&nets).rev() {
            if let Some((fold, net)) = folded {
                Sets { link: self.link, table, care }.remove(fold, net)?;
            }
        }
        for ((_, table, run, _, counts), folded) in runs.iter().zip(&nets) {
            let mut sets = Sets { link: self.link, table, care };
            match folded {
                Some((fold, net)) => sets.write(fold, net, counts.as_deref())?,
                None => sets.insert(run.iter().map(|change| changes.row(change.after)).collect())?,
            }
        }
        self.reached.clear();
        let mut cascades = Cascades { link: self.link, tables: self.tables };
        std::mem::take(&mut self.waiting)
            .values()
            .try_for_each(|waiting| cascades.apply(changes, &waiting.changes))
    }

    fn parents_first(&self, numbers: Vec<usize>) -> Result<Vec<usize>> {
        if !self.link.checks_foreign_keys {
            return Ok(numbers);
        }
        let tables: Vec<&Opened> =
            numbers.iter().map(|&number| opened(self.tables, number)).collect::<Result<_>>()?;
        let places: HashMap<&TableId, usize> = tables.iter().map(|table| &table.table.id).zip(0..).collect();
        let parents = |table: &&Opened| {
            table.facts.foreign_keys.iter().filter_map(|key| places.get(&key.parent).copied()).collect()
        };
        let order = linked_groups(&tables.iter().map(parents).collect::<Vec<_>>()).concat();
        Ok(order.into_iter().map(|place| numbers[place]).collect())
    }

    /// TRUNCATE would commit on some engines, and on others show an older reader an empty table.
    fn truncate(&mut self, together: &[&Change]) -> Result<()> {
        self.flush()?;
        let tables: Vec<&Opened> =
            together.iter().map(|change| opened(self.tables, change.table)).collect::<Result<_>>()?;
        if self.link.checks_foreign_keys {
            let described: Vec<_> = tables.iter().map(|table| table.table.clone()).collect();
            let facts = self.link.look(|writer| writer.session()?.load_facts(&described))?;
            for key in facts.iter().flat_map(|facts| &facts.referenced_by).filter(|key| !key.is_deferred) {
                let query = plan::select_referring(&self.link.dialect, key);
                if described.iter().all(|table| table.id != key.child)
                    && !self.link.session()?.query(&query)?.is_empty()
                {
                    return Err(Error::usage(format!(
                        "cannot empty {}: rows of {} refer to it by {}",
                        key.parent, key.child, key.name
                    ))
                    .with_hint(
                        "drop that foreign key at the sink, or use a user who may turn foreign keys off",
                    ));
                }
            }
        }
        let scopes: Vec<&str> = tables.iter().map(|table| table.scope.as_str()).collect();
        self.link
            .dialect
            .empty_together(&scopes)
            .into_iter()
            .try_for_each(|delete| self.link.change(delete, None))
    }
}
