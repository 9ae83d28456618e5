//! Reduces a run of one table's changes to their net effect on the rows that a sink holds.
//!
//! The fold plays the changes in order over the rows that they name, and so counts conflicts just as applying them
//! one by one would. It follows rows rather than keys: a row whose key changes is still updated, never replaced.

use super::{Change, Changes, Op, OwnedRow, Row};
use crate::numbering::{Numbered, Numbering};
use crate::{Error, OnConflict, Result};

/// Inserts, updates and deletes, with their keys numbered. In a table without a key, the whole row stands for one.
pub struct Fold<'a> {
    changes: &'a Changes,
    keys: Numbered,
    steps: Vec<Step<'a>>,
    is_keyless: bool,
}

/// A change, with the numbers of its row's old and new key.
struct Step<'a> {
    change: &'a Change,
    from: u32,
    to: u32,
}

/// The cells that one change gave, or that several did.
#[derive(Clone, Debug)]
pub enum Folded<'a> {
    Given(Row<'a>),
    Merged(OwnedRow),
}

impl<'a> Folded<'a> {
    pub fn row(&self) -> Row<'_> {
        match self {
            Folded::Given(row) => *row,
            Folded::Merged(row) => row.row(),
        }
    }

    /// Keeps its own cells where `newer` gives none.
    fn overlay(&mut self, newer: Row<'a>) {
        if self.row().is_empty() || newer.is_whole() {
            *self = Folded::Given(newer);
            return;
        }
        let mut merged = OwnedRow::default();
        overlaid(self.row(), newer).for_each(|cell| merged.extend(cell));
        *self = Folded::Merged(merged);
    }
}

fn overlaid<'a>(older: Row<'a>, newer: Row<'a>) -> impl Iterator<Item = Row<'a>> {
    let mut older = older.split();
    newer.split().map(move |new| older.next().filter(|_| new.first().is_none()).unwrap_or(new))
}

/// What becomes of stored rows that have one key.
#[derive(Clone, Debug)]
pub struct Fate<'a> {
    /// The key's number.
    pub key: usize,
    /// All that have the key or, in a table without one, a single row.
    pub row_count: u64,
    /// `None` if they are deleted.
    pub cells: Option<Folded<'a>>,
    pub changes_key: bool,
}

/// To be applied as deletes, then updates that keep their key, then those that do not, and then inserts.
#[derive(Debug, Default)]
pub struct Net<'a> {
    pub fates: Vec<Fate<'a>>,
    pub inserts: Vec<Folded<'a>>,
    /// Keys that were taken to be free, and that no row ends up with.
    pub taken_as_free: Vec<usize>,
    /// Whether a wrong guess about the sink could pass unnoticed. Otherwise it shows as a duplicate key, as a fate
    /// that meets no row, or as a row with a key that was taken as free.
    pub needs_counts: bool,
    /// See [`Applied`](super::Applied).
    pub present: u64,
    pub missing: u64,
}

/// A row that a change has named.
struct Tracked<'a> {
    /// The key under which the sink has it.
    origin: Option<u32>,
    row_count: u64,
    /// `None` once it is deleted.
    at: Option<u32>,
    cells: Folded<'a>,
    /// Another row with the same key, in a table that has none.
    below: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// Stored rows that are not tracked yet, once that is known or guessed.
    stored: u64,
    is_known: bool,
    top: Option<u32>,
    is_taken_as_free: bool,
    has_moved_away: bool,
}

impl<'a> Fold<'a> {
    /// About what folding and applying take, for a short key.
    pub const BYTES_PER_CHANGE: usize = 200;

    /// `key` has the positions of the key's columns.
    pub fn new(changes: &'a Changes, run: &[&'a Change], key: &[usize]) -> Result<Self> {
        let (mut numbering, mut spelling) = (Numbering::with_capacity(run.len()), Vec::new());
        let mut number = |older: Row<'_>, newer: Row<'_>| {
            let cell = |&part: &usize| {
                let given = newer.split().nth(part).filter(|cell| cell.is_whole());
                given.or_else(|| overlaid(older, newer).nth(part)).unwrap_or_default()
            };
            spelling.clear();
            let mut add = |cell: Row<'_>| {
                spelling.extend_from_slice(cell.bytes());
                cell.is_whole()
            };
            let is_whole = match key.is_empty() {
                true => overlaid(older, newer).all(&mut add),
                false => key.iter().map(cell).all(&mut add),
            };
            match is_whole && !spelling.is_empty() {
                true => Ok(numbering.number(&spelling)),
                false => Err(Error::data("the change does not say which row it means")),
            }
        };
        let mut steps = Vec::with_capacity(run.len());
        for &change in run {
            let (before, after) = (changes.row(change.before), changes.row(change.after));
            let is_in_after = matches!(change.op, Op::Insert | Op::Read) || before.is_empty();
            let from = number(Row::default(), if is_in_after { after } else { before })?;
            let to = if change.op == Op::Update && !is_in_after { number(before, after)? } else { from };
            steps.push(Step { change, from, to });
        }
        Ok(Self { changes, keys: numbering.seen, steps, is_keyless: key.is_empty() })
    }

    pub fn key_count(&self) -> usize {
        self.keys.count()
    }

    /// The cells of the key's columns.
    pub fn key(&self, number: usize) -> Row<'_> {
        Row::of(&self.keys[number])
    }

    /// The keys of which it matters how many rows the sink has.
    pub fn sought(&self) -> Vec<usize> {
        let mut is_sought = vec![!self.is_keyless; self.key_count()];
        let finds_a_row = |step: &&Step<'_>| matches!(step.change.op, Op::Update | Op::Delete);
        self.steps.iter().filter(finds_a_row).for_each(|step| is_sought[step.from as usize] = true);
        (0..self.key_count()).filter(|&key| is_sought[key]).collect()
    }

    /// `counts` has the number of stored rows with each key. Without it, the sink is taken to be in step.
    pub fn net(&self, counts: Option<&[u64]>, on_conflict: OnConflict) -> Result<Net<'_>> {
        let place = |key: usize| Place {
            stored: counts.map_or(0, |counts| counts[key]),
            is_known: counts.is_some(),
            ..Place::default()
        };
        let mut play = Play {
            places: (0..self.key_count()).map(place).collect(),
            rows: Vec::with_capacity(self.key_count()),
            is_keyless: self.is_keyless,
            source_wins: on_conflict == OnConflict::SourceWins,
            net: Net::default(),
        };
        for &Step { change, from, to } in &self.steps {
            let (from, to) = (from as usize, to as usize);
            let after = if self.is_keyless { self.key(to) } else { self.changes.row(change.after) };
            play.step(change.op, (from, self.changes.row(change.before)), (to, after))?;
        }
        Ok(play.finish())
    }
}

struct Play<'a> {
    places: Vec<Place>,
    rows: Vec<Tracked<'a>>,
    is_keyless: bool,
    source_wins: bool,
    net: Net<'a>,
}

impl<'a> Play<'a> {
    fn step(
        &mut self,
        op: Op,
        (from, before): (usize, Row<'a>),
        (to, after): (usize, Row<'a>),
    ) -> Result<()> {
        if matches!(op, Op::Insert | Op::Read) {
            self.net.present += u64::from(self.insert(to, Folded::Given(after)));
            return Ok(());
        }
        let Some(row) = self.find(from, true) else {
            self.net.missing += 1;
            if op == Op::Update && self.source_wins {
                let mut cells = Folded::Given(before);
                cells.overlay(after);
                if !cells.row().is_whole() {
                    return Err(Error::data(
                        "the row is missing, and its update does not give all of its values",
                    )
                    .with_hint("copy the table afresh with --recopy"));
                }
                self.insert(to, cells);
            }
            return Ok(());
        };
        if op == Op::Delete {
            self.lift(row);
            return Ok(());
        }
        if to != from {
            if let Some(occupant) = self.occupant(to) {
                self.net.present += 1;
                if !self.source_wins {
                    return Ok(());
                }
                self.lift(occupant);
            }
            self.lift(row);
            self.put(row, to);
        }
        self.rows[row].cells.overlay(after);
        Ok(())
    }

    /// Returns whether the row was there.
    fn insert(&mut self, key: usize, cells: Folded<'a>) -> bool {
        let Some(row) = self.occupant(key) else {
            self.track(key, None, 1, cells);
            return false;
        };
        match cells {
            _ if !self.source_wins => {}
            Folded::Given(given) => self.rows[row].cells.overlay(given),
            whole => self.rows[row].cells = whole,
        }
        true
    }

    /// The row that is in the way of another with this key.
    fn occupant(&mut self, key: usize) -> Option<usize> {
        if self.is_keyless { None } else { self.find(key, false) }
    }

    fn find(&mut self, key: usize, is_expected: bool) -> Option<usize> {
        let place = &mut self.places[key];
        if place.top.is_some() {
            return place.top.map(|row| row as usize);
        }
        if !std::mem::replace(&mut place.is_known, true) {
            (place.stored, place.is_taken_as_free) = (is_expected.into(), !is_expected);
        }
        let row_count = if self.is_keyless { place.stored.min(1) } else { place.stored };
        place.stored -= row_count;
        (row_count > 0).then(|| self.track(key, Some(key), row_count, Folded::Given(Row::default())))
    }

    fn track(&mut self, key: usize, origin: Option<usize>, row_count: u64, cells: Folded<'a>) -> usize {
        self.rows.push(Tracked {
            origin: origin.map(|key| key as u32),
            row_count,
            at: None,
            cells,
            below: None,
        });
        self.put(self.rows.len() - 1, key);
        self.rows.len() - 1
    }

    fn put(&mut self, row: usize, key: usize) {
        (self.rows[row].at, self.rows[row].below) =
            (Some(key as u32), self.places[key].top.replace(row as u32));
    }

    fn lift(&mut self, row: usize) {
        if let Some(key) = self.rows[row].at.take() {
            self.places[key as usize].top = self.rows[row].below;
        }
    }

    fn finish(self) -> Net<'a> {
        let Self { mut places, rows, mut net, is_keyless, .. } = self;
        for Tracked { origin, row_count, at, cells, .. } in rows {
            match (origin, at) {
                (None, None) => {}
                (None, Some(_)) => net.inserts.push(cells),
                (Some(key), Some(at)) if at == key && (is_keyless || cells.row().is_empty()) => {}
                (Some(key), _) => {
                    let changes_key = at.is_some_and(|at| at != key);
                    let key = key as usize;
                    places[key].has_moved_away = changes_key;
                    net.fates.push(Fate { key, row_count, cells: at.map(|_| cells), changes_key });
                }
            }
        }
        // A row that moves to a key before its holder has left would be taken for that holder, if there is none.
        let is_handed_over = |place: &Place| place.has_moved_away && place.top.is_some();
        net.needs_counts = is_keyless || net.present + net.missing > 0 || places.iter().any(is_handed_over);
        let stays_free = |&key: &usize| places[key].is_taken_as_free && places[key].top.is_none();
        net.taken_as_free = (0..places.len()).filter(stays_free).collect();
        net
    }
}
