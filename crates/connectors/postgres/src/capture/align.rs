//! Tells which of a table's columns the log means.
//!
//! The log lists columns by name, in the order of their numbers, which it omits. The table had those columns at some
//! moment between the layout that the stream knows and the catalog's, so the numbers are the known ones, less some
//! that the catalog shows as dropped, and then the first few of the newer ones. Mostly only one choice has the right
//! length. Otherwise the names, the types and the order of the transactions' ids must all single one out.

use super::layout::{Attribute, Layout};
use super::message::Heard;
use super::position::precedes;

struct Candidate<'a> {
    number: i16,
    known: Option<&'a Attribute>,
    now: Option<&'a Attribute>,
    dropped_by: Option<u32>,
}

impl Candidate<'_> {
    fn may_be(&self, heard: &Heard) -> bool {
        let forms = || self.known.iter().chain(&self.now);
        forms().next().is_none()
            || forms().any(|form| form.name == heard.name)
                && forms().any(|form| form.type_oid == heard.type_oid)
    }
}

/// The number of each column that the transaction `xid` wrote. `is_whole` says that none can be left out.
pub fn numbers(known: &Layout, now: &Layout, heard: &[&Heard], xid: u32, is_whole: bool) -> Option<Vec<i16>> {
    let candidate = |number| Candidate {
        number,
        known: known.column(number),
        now: now.column(number),
        dropped_by: now.dropped.iter().find(|dropped| dropped.0 == number).map(|dropped| dropped.1),
    };
    let all = known.columns.iter().map(|column| column.number).chain(known.last_number + 1..=now.last_number);
    let is_logged =
        |candidate: &Candidate<'_>| candidate.known.or(candidate.now).is_none_or(|form| form.is_logged);
    let candidates: Vec<Candidate<'_>> = all.map(candidate).filter(is_logged).collect();
    let by_count =
        || only_choice(&candidates, heard, |_, _| true, |candidate| candidate.dropped_by.is_some());
    let by_evidence = || {
        let has_namesake = |old: &Attribute| {
            now.column(old.number).is_none()
                && now.named(&old.name).is_some_and(|new| new.number > known.last_number)
        };
        if known.columns.iter().any(has_namesake) {
            return None;
        }
        only_choice(
            &candidates,
            heard,
            |candidate, heard| {
                candidate.may_be(heard) && candidate.dropped_by.is_none_or(|by| !precedes(by, xid))
            },
            |candidate| candidate.dropped_by.is_some_and(|by| !precedes(xid, by)),
        )
    };
    let is_unaltered = || {
        candidates.len() == heard.len() && candidates.iter().zip(heard).all(|(one, heard)| one.may_be(heard))
    };
    if is_whole || is_unaltered() { by_count().or_else(by_evidence) } else { by_evidence() }
}

/// The same for a partition or an heir, whose columns may be in another order, and more.
pub fn numbers_by_name(known: &Layout, now: &Layout, heard: &[Heard], xid: u32) -> Option<Vec<Option<i16>>> {
    let mut shared = Vec::new();
    for (position, column) in heard.iter().enumerate() {
        match [known, now].map(|layout| layout.named(&column.name).map(|named| named.number)) {
            [Some(old), Some(new)] if old != new => return None,
            [old, new] => shared.extend(old.or(new).map(|number| (number, position))),
        }
    }
    shared.sort_unstable();
    let ordered: Vec<&Heard> = shared.iter().map(|&(_, position)| &heard[position]).collect();
    let mut all = vec![None; heard.len()];
    for (&(by_name, position), number) in shared.iter().zip(numbers(known, now, &ordered, xid, false)?) {
        all[position] = Some(Some(number).filter(|&number| number == by_name)?);
    }
    Some(all)
}

/// The one way, if there is just one, to take a candidate for each heard column and pass over the others.
fn only_choice(
    candidates: &[Candidate<'_>],
    heard: &[&Heard],
    may_take: impl Fn(&Candidate<'_>, &Heard) -> bool,
    may_pass: impl Fn(&Candidate<'_>) -> bool,
) -> Option<Vec<i16>> {
    // `ways[c][h]` counts those from candidate `c` and heard column `h` on.
    let mut ways = vec![vec![0u8; heard.len() + 1]; candidates.len() + 1];
    ways[candidates.len()][heard.len()] = 1;
    for (c, candidate) in candidates.iter().enumerate().rev() {
        for h in 0..=heard.len() {
            let is_yet_to_come = h == heard.len() && candidate.known.is_none();
            let passing = if is_yet_to_come || may_pass(candidate) { ways[c + 1][h] } else { 0 };
            let taking =
                if h < heard.len() && may_take(candidate, heard[h]) { ways[c + 1][h + 1] } else { 0 };
            ways[c][h] = passing.saturating_add(taking);
        }
    }
    let mut numbers = Vec::new();
    for (c, candidate) in candidates.iter().enumerate() {
        let h = numbers.len();
        if h < heard.len() && may_take(candidate, heard[h]) && ways[c + 1][h + 1] > 0 {
            numbers.push(candidate.number);
        }
    }
    (ways[0][0] == 1).then_some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DROPPED_BY: u32 = 100;

    /// A dash is a dropped column.
    fn layout(names: &str) -> Layout {
        let numbered = || (1..).zip(names.split(' '));
        let column = |(number, name): (i16, &str)| Attribute {
            number,
            name: name.into(),
            is_logged: true,
            ..Attribute::default()
        };
        Layout {
            oid: 1,
            is_partitioned: false,
            last_number: numbered().count() as i16,
            columns: numbered().filter(|(_, name)| *name != "-").map(column).collect(),
            dropped: numbered()
                .filter(|(_, name)| *name == "-")
                .map(|(number, _)| (number, DROPPED_BY))
                .collect(),
            key: Vec::new(),
            members: Default::default(),
            identity: String::new(),
        }
    }

    #[test]
    fn columns_are_told_apart_only_when_the_evidence_agrees() {
        let (before, after) = (DROPPED_BY - 1, DROPPED_BY + 1);
        for (known, now, logged, xid, expected) in [
            ("id a", "id c", "id b", before, Some(&[1, 2][..])),
            ("id a b", "id b a", "id b a", before, Some(&[1, 2, 3])),
            ("id a", "id a b c", "id a x", before, Some(&[1, 2, 3])),
            ("id a b", "id - b", "id b", after, Some(&[1, 3])),
            ("id a", "id - b", "id a", before, Some(&[1, 2])),
            ("id a", "id - b", "id b", after, Some(&[1, 3])),
            ("id a", "id a - c", "id a b", before, Some(&[1, 2, 3])),
            ("id a", "id a - c", "id a c", after, Some(&[1, 2, 4])),
            // Renamed to b, written, dropped, and another b added.
            ("id a", "id - b", "id b", before, None),
            ("id a", "id - a", "id a", after, None),
            ("id a b", "id a b", "id a", after, None),
        ] {
            let column =
                |name: &str| Heard { name: name.into(), type_oid: 0, modifier: 0, is_identity: false };
            let heard: Vec<Heard> = logged.split(' ').map(column).collect();
            let found = numbers(&layout(known), &layout(now), &heard.iter().collect::<Vec<_>>(), xid, true);
            assert_eq!(found.as_deref(), expected, "{known} | {now} | {logged}");
        }
    }
}
