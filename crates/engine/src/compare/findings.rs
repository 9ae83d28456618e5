//! What comparing one table found. Its serialised form is part of the output of `--json`.

use std::collections::BTreeMap;

use rowferry_core::{Result, Value};
use serde::Serialize;

use super::Side;
use super::canonical::Canonical;
use super::cells::values;
use super::matching::Group;
use super::pair::Pair;
use super::spill::Spill;
use crate::Refused;

/// Of each kind of difference in a table.
const MOST_EXAMPLES: usize = 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    pub source: String,
    pub sink: String,
    /// The columns by which rows were matched. With none, a changed row is one missing and one extra.
    pub key: Vec<String>,
    pub source_rows: u64,
    pub sink_rows: u64,
    pub missing: u64,
    pub extra: u64,
    pub differing: u64,
    /// Keys that several rows of one side have. They are a difference only if the sides' rows differ.
    pub duplicate_keys: u64,
    /// Why the sink has nothing to compare with.
    pub absent: Option<String>,
    /// Source values that the sink's columns could not hold. Each was compared as NULL.
    pub unfit: Vec<Refused>,
    pub examples: Vec<Example>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Missing,
    Extra,
    Differing,
    DuplicateKey,
}

#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub kind: Difference,
    /// The key's columns and values or, with no key, the whole row's.
    pub key: Vec<(String, String)>,
    /// How many such rows each side has.
    pub source_rows: u64,
    pub sink_rows: u64,
    pub columns: Vec<ColumnDifference>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ColumnDifference {
    pub column: String,
    pub source: String,
    pub sink: String,
}

impl Comparison {
    pub fn is_equal(&self) -> bool {
        self.missing + self.extra + self.differing == 0 && self.absent.is_none() && self.unfit.is_empty()
    }

    pub(super) fn count(&mut self, group: &Group) -> Difference {
        let [source, sink] = group.counts;
        self.missing += source.saturating_sub(sink);
        self.extra += sink.saturating_sub(source);
        self.differing += u64::from(source == sink && !group.is_equal());
        if group.is_repeated() && !self.key.is_empty() {
            self.duplicate_keys += 1;
            return Difference::DuplicateKey;
        }
        match source.cmp(&sink) {
            std::cmp::Ordering::Greater => Difference::Missing,
            std::cmp::Ordering::Less => Difference::Extra,
            std::cmp::Ordering::Equal => Difference::Differing,
        }
    }
}

/// The groups of each kind whose rows were read first.
#[derive(Default)]
pub(super) struct Firsts(BTreeMap<Difference, BTreeMap<Option<u64>, Group>>);

impl Firsts {
    pub fn offer(&mut self, kind: Difference, group: &Group) {
        let [source, sink] = group.offsets;
        let firsts = self.0.entry(kind).or_default();
        firsts.insert(source.map(|offset| offset * 2).or(sink.map(|offset| offset * 2 + 1)), *group);
        if firsts.len() > MOST_EXAMPLES {
            firsts.pop_last();
        }
    }

    pub fn examples(&self, pair: &Pair<'_>, rows: &[Spill; 2]) -> Result<Vec<Example>> {
        let all = self.0.iter().flat_map(|(kind, groups)| groups.values().map(|group| (*kind, group)));
        all.map(|(kind, group)| example(kind, group, pair, rows)).collect()
    }
}

pub(super) fn example(
    kind: Difference,
    group: &Group,
    pair: &Pair<'_>,
    rows: &[Spill; 2],
) -> Result<Example> {
    let [source, sink] = Side::BOTH.map(|side| {
        group.offsets[side as usize].map_or(Ok(Vec::new()), |offset| pair.cells(&rows[side as usize], offset))
    });
    let (source, sink) = (source?, sink?);
    let (source, sink): (Vec<Value<'_>>, Vec<Value<'_>>) =
        (values(&source).collect(), values(&sink).collect());
    let name = |position: usize| pair.plan.columns[position].name.clone();
    let either = if source.is_empty() { &sink } else { &source };
    let key = if pair.key.is_empty() { (0..either.len()).collect() } else { pair.key.clone() };
    let spelling = |side: Side, position: usize, value: Value<'_>| {
        let mut out = Vec::new();
        Canonical::new(&pair.rules[position], side).write(value, &mut out);
        out
    };
    let show =
        |position: usize, value: Value<'_>| Canonical::new(&pair.rules[position], Side::Sink).show(value);
    let differing = (0..source.len()).filter(|&position| {
        kind == Difference::Differing
            && spelling(Side::Source, position, source[position])
                != spelling(Side::Sink, position, sink[position])
    });
    Ok(Example {
        kind,
        key: key.into_iter().map(|position| (name(position), show(position, either[position]))).collect(),
        source_rows: group.counts[0],
        sink_rows: group.counts[1],
        columns: differing
            .map(|position| ColumnDifference {
                column: name(position),
                source: show(position, source[position]),
                sink: show(position, sink[position]),
            })
            .collect(),
    })
}
