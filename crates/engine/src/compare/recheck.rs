//! Tells real differences from those that only show a sink some way behind its source: over several looks, a real
//! one stays just as it is.

use std::collections::{HashMap, HashSet};
use std::hash::Hash as _;
use std::sync::Arc;

use parking_lot::Mutex;
use rowferry_core::{KeySet, Kind, Result, Value};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::Side;
use super::cells::values;
use super::matching::Group;
use super::pair::Pair;
use super::scan::new_hasher;
use super::spill::Spill;
use crate::planning::{Load, Part};

/// Further differences are taken for real at once.
const MOST_SIGHTINGS: usize = 1_000_000;

/// Some keys of each of some sink tables, by their names in the state; `None` is all of a table's.
pub(crate) type KeysByTable = HashMap<String, Option<KeySet>>;

/// One look.
pub(crate) struct Recheck {
    hasher: SipHasher13,
    /// The tables to compare, beside those of which a source is not in `known`; `None` is all.
    wanted: Option<KeysByTable>,
    known: Option<HashSet<(String, String)>>,
    /// What the last look saw. A key that it did not see differ is equal.
    earlier: Option<Sightings>,
    /// How often in a row a difference must have been seen before, to count.
    needed: u32,
    seen: Mutex<Seen>,
}

/// By the hash of a table and a key: the hash of both sides' rows, and how often in a row it has been the same.
type Sightings = HashMap<u128, (u128, u32)>;

#[derive(Default)]
struct Seen {
    sightings: Sightings,
    keys: KeysByTable,
    undecided: u64,
    is_full: bool,
}

impl Recheck {
    pub fn everything() -> Self {
        Self {
            hasher: new_hasher(),
            wanted: None,
            known: None,
            earlier: None,
            needed: 0,
            seen: Mutex::default(),
        }
    }

    /// These keys, and all of the source's tables that are not `known`.
    pub fn only(wanted: KeysByTable, known: HashSet<(String, String)>) -> Self {
        Self { wanted: Some(wanted), known: Some(known), ..Self::everything() }
    }

    /// The next look, at the keys that this one saw differ.
    pub fn again(self, needed: u32) -> Self {
        let Seen { sightings, keys, .. } = self.seen.into_inner();
        Self {
            hasher: self.hasher,
            wanted: Some(keys),
            earlier: Some(sightings),
            needed,
            ..Self::everything()
        }
    }

    /// Whether there is something that a further look could clear.
    pub fn has_doubts(&self) -> bool {
        let seen = self.seen.lock();
        !seen.is_full && !seen.sightings.is_empty() && (self.earlier.is_none() || seen.undecided > 0)
    }

    /// The keys that differed and were not counted, since their rows had changed again.
    pub fn undecided(&self) -> u64 {
        self.seen.lock().undecided
    }

    /// Leaves out the tables and the rows that are not looked at.
    pub fn narrow(&self, loads: &mut Vec<Load<'_>>) {
        let Some(wanted) = &self.wanted else { return };
        let is_new = |Part { relation, .. }: &Part<'_>| {
            let name =
                (relation.schema.clone().unwrap_or_default(), relation.table.clone().unwrap_or_default());
            self.known.as_ref().is_some_and(|known| !known.contains(&name))
        };
        loads.retain_mut(|load| {
            let has_new = load.parts.iter().any(is_new);
            if let Some(Some(keys)) = wanted.get(&load.key).filter(|_| !has_new) {
                pick(load, keys);
            }
            has_new || wanted.contains_key(&load.key)
        });
    }

    /// Takes note of a key whose rows differ, and says whether that counts.
    pub(super) fn counts(
        &self,
        table: &str,
        pair: &Pair<'_>,
        group: &Group,
        rows: &[Spill; 2],
    ) -> Result<bool> {
        let [source, sink] = Side::BOTH.map(|side| {
            group.offsets[side as usize]
                .map_or(Ok(Vec::new()), |offset| pair.cells(&rows[side as usize], offset))
        });
        let (source, sink) = (source?, sink?);
        let row: Vec<Value<'_>> = values(if source.is_empty() { &sink } else { &source }).collect();
        let (mut key, mut text) = (self.hasher, Vec::new());
        for (_, value) in
            row.iter().enumerate().filter(|(at, _)| pair.key.is_empty() || pair.key.contains(at))
        {
            text.clear();
            value.write_text(&mut text);
            (table, &text, *value == Value::Null).hash(&mut key);
        }
        let mut digest = self.hasher;
        (&source, &sink, group.counts).hash(&mut digest);
        let (key, digest) = (key.finish128().as_u128(), digest.finish128().as_u128());
        let streak = match self.earlier.as_ref().map(|earlier| earlier.get(&key)) {
            Some(None) => return Ok(false),
            Some(Some(&(last, streak))) if last == digest => streak + 1,
            _ => 0,
        };
        let mut seen = self.seen.lock();
        seen.is_full |= seen.sightings.len() >= MOST_SIGHTINGS;
        if seen.is_full {
            return Ok(true);
        }
        seen.sightings.insert(key, (digest, streak));
        seen.undecided += u64::from(streak < self.needed);
        let first = pair.key.first().map(|&first| (&pair.plan.columns[first].name, row[first]));
        let keys = seen.keys.entry(table.to_owned()).or_insert_with(|| Some(KeySet::new(first?.0)));
        keys.take_if(|keys| !first.is_some_and(|(_, value)| keys.insert(value)));
        Ok(streak >= self.needed)
    }
}

/// Has only these keys read, if they mean the same rows on both sides.
fn pick(load: &mut Load<'_>, keys: &KeySet) {
    let declared =
        load.found.table.iter().flat_map(|table| &table.columns).find(|column| column.name == keys.column);
    let is_padded = declared.is_some_and(|column| matches!(column.kind(), Kind::Text { padded: true, .. }));
    let source_column = |Part { relation, names, .. }: &Part<'_>| {
        let position = names.iter().position(|name| name.as_ref() == Some(&keys.column))?;
        let column = &relation.columns[position];
        let is_alike = match column.kind() {
            Kind::Int { .. } | Kind::Decimal { scale: 0, precision: ..=38 } => keys.texts.is_empty(),
            Kind::Text { padded: false, .. } => {
                keys.ranges.is_empty() && !is_padded && column.column_type.charset.is_none()
            }
            Kind::Uuid => keys.ranges.is_empty(),
            _ => false,
        };
        (is_alike && !relation.masks.contains_key(&position)).then(|| column.name.clone())
    };
    let Some(columns) = load.parts.iter().map(source_column).collect::<Option<Vec<_>>>() else { return };
    for (part, column) in load.parts.iter_mut().zip(columns) {
        part.relation.among = Some(Arc::new(KeySet { column, ..keys.clone() }));
        (part.relation.estimated_rows, part.relation.estimated_bytes) = (None, None);
    }
}
