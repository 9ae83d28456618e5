//! The keys that have changed since a verification began, so that a cutover has only those to check.
//!
//! A verification cannot write to the state of a running pipeline, so it leaves a [`Request`] in a small state of its
//! own. The stream notices that, and from then on commits the keys with their changes, in pages of a sink table:
//! `changed 0`, `changed 1` and so on. A page without keys stands for the whole table.

use std::collections::{BTreeMap, BTreeSet};

use rowferry_core::change::Row;
use rowferry_core::{ErrorKind, KeySet, Result, Sink, StateChange, StateId};
use serde::{Deserialize, Serialize};

use crate::compare::KeysByTable;
use crate::state::{Saved, put};

const REQUEST: &str = "request";
const PAGE: &str = "changed ";
/// The last page is written again with each commit.
const ITEMS_IN_A_PAGE: usize = 200;
/// Over all tables. Past this, a table that gets a further key counts as changed all over.
const MOST_ITEMS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Request {
    /// Names the verification since which keys are to be kept.
    pub verification: Option<u64>,
    pub has_passed: bool,
    /// Names a wish that the stream apply all that is committed, as with `--until-idle`, and say so.
    pub drain: Option<u64>,
}

impl Request {
    fn place(own: &StateId) -> StateId {
        StateId { pipeline: format!("{} (requests)", own.pipeline), ..own.clone() }
    }

    /// The pipeline's own state must be read after this, as after the others here.
    pub fn read(sink: &mut dyn Sink, own: &StateId) -> Result<Self> {
        match sink.read_state(&Self::place(own)) {
            // Another user's table, which this one may not read, must not stop the stream.
            Err(error) if error.kind() == ErrorKind::Server => Ok(Self::default()),
            entries => Ok(Saved::new(entries?).get("", REQUEST)?.unwrap_or_default()),
        }
    }

    pub fn change(sink: &mut dyn Sink, own: &StateId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut request = Self::read(sink, own)?;
        change(&mut request);
        sink.create_state().and_then(|()| sink.record(&[put("", REQUEST, &request)]))
    }

    pub fn forget(sink: &mut dyn Sink, own: &StateId) -> Result<()> {
        sink.read_state(&Self::place(own)).and_then(|_| sink.drop_state())
    }
}

type Page = Option<(String, Vec<(i128, i128)>, BTreeSet<String>)>;

fn put_page(table: &str, number: usize, keys: Option<&KeySet>) -> StateChange {
    let ranges = |keys: &KeySet| keys.ranges.iter().map(|(first, last)| (*first, *last)).collect();
    let page: Page = keys.map(|keys| (keys.column.clone(), ranges(keys), keys.texts.clone()));
    put(table, &format!("{PAGE}{number}"), &page)
}

pub(super) fn put_whole(table: &str) -> StateChange {
    put_page(table, 0, None)
}

pub(super) fn forget_all() -> StateChange {
    StateChange::Forget { table: None, prefix: PAGE }
}

#[derive(Default)]
pub(super) struct Changed {
    tables: BTreeMap<String, Table>,
    item_count: usize,
    /// Full pages, and the tables whose last page has grown, since the last commit.
    to_store: Vec<StateChange>,
    grown: BTreeSet<String>,
}

struct Table {
    /// `None` is the whole table.
    all: Option<KeySet>,
    last_page: (usize, KeySet),
}

impl Changed {
    pub fn read(saved: &Saved) -> Result<Self> {
        let mut changed = Self::default();
        for table in saved.tables() {
            let (mut all, mut count) = (None::<KeySet>, 0);
            while let Some(page) = saved.get::<Page>(table, &format!("{PAGE}{count}"))? {
                count += 1;
                let Some((column, ranges, texts)) = page else { break };
                let all = all.get_or_insert_with(|| KeySet::new(&column));
                changed.item_count += ranges.len() + texts.len();
                ranges.into_iter().for_each(|(first, last)| all.insert_range(first, last));
                all.texts.extend(texts);
            }
            if count > 0 {
                let last_page = (count, KeySet::new(all.as_ref().map_or("", |all| &all.column)));
                changed.tables.insert(table.to_owned(), Table { all, last_page });
            }
        }
        Ok(changed)
    }

    pub fn into_keys(self) -> KeysByTable {
        self.tables.into_iter().map(|(name, table)| (name, table.all)).collect()
    }

    pub fn add_whole(&mut self, table: &str) {
        if self.tables.get(table).is_none_or(|table| table.all.is_some()) {
            self.tables.insert(table.to_owned(), Table { all: None, last_page: Default::default() });
            self.to_store.push(put_whole(table));
        }
    }

    /// `key` is the position and the name of the first column of the table's key, if it has one.
    pub fn add(&mut self, name: &str, key: Option<(usize, &str)>, rows: [Row<'_>; 2]) {
        let Some((position, column)) = key else { return self.add_whole(name) };
        if !self.tables.contains_key(name) {
            let table = Table { all: Some(KeySet::new(column)), last_page: (0, KeySet::new(column)) };
            self.tables.insert(name.to_owned(), table);
        }
        for value in rows.into_iter().filter_map(|row| row.cell(position)) {
            let Some(Table { all: Some(all), last_page: (number, page) }) = self.tables.get_mut(name) else {
                return;
            };
            if all.column == column && all.contains(value) {
                continue;
            }
            if all.column != column
                || self.item_count >= MOST_ITEMS
                || !(all.insert(value) && page.insert(value))
            {
                return self.add_whole(name);
            }
            if page.item_count() >= ITEMS_IN_A_PAGE {
                self.to_store.push(put_page(name, *number, Some(page)));
                self.item_count += page.item_count();
                (*number, *page) = (*number + 1, KeySet::new(column));
            }
            if !self.grown.contains(name) {
                self.grown.insert(name.to_owned());
            }
        }
    }

    /// What the next commit must store. No entry comes twice.
    pub fn take(&mut self) -> Vec<StateChange> {
        let last_page = |name: &String| {
            let Table { all, last_page: (number, page) } = &self.tables[name];
            (all.is_some() && page.item_count() > 0).then(|| put_page(name, *number, Some(page)))
        };
        let last_pages: Vec<StateChange> =
            std::mem::take(&mut self.grown).iter().filter_map(last_page).collect();
        let mut latest = BTreeMap::new();
        for change in self.to_store.drain(..).chain(last_pages) {
            if let StateChange::Put(entry) = change {
                latest.insert((entry.table.clone(), entry.name.clone()), entry);
            }
        }
        latest.into_values().map(StateChange::Put).collect()
    }
}
