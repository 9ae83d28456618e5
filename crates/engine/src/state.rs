//! What a pipeline's saved entries mean.
//!
//! | Table | Entry | Value |
//! |---|---|---|
//! | none | `pipeline` | The format's version, the source's identity, a hash of the selection, and the writing run's number |
//! | a sink table | `progress bounds` | Where each of its shards was cut, if by key |
//! | | `progress slice N[ W]` | The rows of slice N (that writer W took), committed with them |
//! | | `progress guests` | The number of the order under which other machines may commit its slices now |
//! | | `progress done` | That the table is complete, committed with it. It makes the other two void |
//! | | `progress done with rejects` | How many of its rows were skipped, if any |
//! | | `watermark` | How far its shards have been read, committed with the rows |
//! | a source table | `known columns` | Those that a masked pipeline copied in its first run |
//!
//! The `progress` entries are removed when a run succeeds, and the whole state with them if no others remain.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use rowferry_core::{
    Endpoint, Entry, Error, KeyBounds, Name, Pipeline, Result, StateChange, StateId, TableName,
    damaged_state, short_hash,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;
const HEADER: &str = "pipeline";
const PROGRESS: &str = "progress";
const BOUNDS: &str = "progress bounds";
const SLICE: &str = "progress slice ";
const GUESTS: &str = "progress guests";
const REJECTED: &str = "progress done with rejects";
const DONE: &str = "progress done";

/// Whose state it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    version: u32,
    pub name: String,
    pub source: String,
    selection: String,
    /// Random, so that a connection which comes back can tell that no other run has written meanwhile.
    run: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Done {
    pub rows: u64,
    pub created: bool,
}

impl Header {
    pub fn new(pipeline: &Pipeline, source: String) -> Self {
        let selection = hash_selection(pipeline);
        // A stream checks its tables one by one. Its name does not depend on the source, so that another source is
        // refused rather than followed from now on.
        let (derived, selection) = match &pipeline.following {
            Some(following) if following.is_delivery => {
                (format!("delivery-{selection}"), "stream".to_owned())
            }
            Some(_) => (format!("stream-{selection}"), "stream".to_owned()),
            None => (format!("copy-{}", short_hash([&*source, &selection])), selection),
        };
        let name = pipeline.name.clone().unwrap_or(derived);
        Self { version: FORMAT_VERSION, name, source, selection, run: RandomState::new().hash_one(()) }
    }

    /// Whether both copy the same rows to the same tables.
    pub fn copies_as(&self, other: &Self) -> bool {
        (&self.source, &self.selection) == (&other.source, &other.selection)
    }

    pub fn state_id(&self, pipeline: &Pipeline) -> StateId {
        StateId { pipeline: self.name.clone(), folder: pipeline.state_folder.clone(), is_shared: false }
    }

    pub fn put(&self) -> StateChange {
        put("", HEADER, self)
    }
}

/// Covers all that decides which values go to which table. It is stored, so it must stay the same in every release.
pub(crate) fn hash_selection(pipeline: &Pipeline) -> String {
    let name = |name: &Option<TableName>| name.as_ref().map(TableName::to_string).unwrap_or_default();
    let mut parts: Vec<String> = Vec::new();
    for entry in &pipeline.tables.include {
        let selection = &entry.selection;
        parts.extend([name(&selection.table), name(&entry.sink_table)]);
        parts.extend(
            [&selection.columns, &selection.filter, &selection.query]
                .map(|text| text.clone().unwrap_or_default()),
        );
        parts.extend(selection.without.iter().map(|column| format!("without {column}")));
        parts.extend(entry.renames.iter().map(|(from, to)| format!("rename {from} {to}")));
    }
    parts.extend(pipeline.tables.exclude.iter().map(|table| format!("exclude {table}")));
    parts.extend(
        pipeline.tables.schemas.iter().map(|(from, to): &(Name, Name)| format!("schema {from} {to}")),
    );
    for name in Endpoint::about_values() {
        parts.extend(pipeline.source.parameter(name).map(|value| format!("{name} {value}")));
    }
    short_hash(parts.iter().map(String::as_str))
}

/// Names a sink table in the state.
pub(crate) fn table_key(name: Option<&TableName>) -> String {
    name.map_or("file".to_owned(), TableName::to_string)
}

pub(crate) fn put(table: &str, name: &str, value: &impl Serialize) -> StateChange {
    let value = serde_json::to_string(value).expect("an entry holds only text, numbers and lists");
    StateChange::Put(Entry { table: table.to_owned(), name: name.to_owned(), value })
}

pub(crate) fn forget_progress(table: Option<&str>) -> StateChange {
    StateChange::Forget { table: table.map(str::to_owned), prefix: PROGRESS }
}

pub(crate) fn forget_done(table: &str) -> StateChange {
    StateChange::Forget { table: Some(table.to_owned()), prefix: DONE }
}

pub(crate) fn admit_guests(table: &str, order: u64) -> StateChange {
    put(table, GUESTS, &order)
}

pub(crate) fn forget_guests(table: &str) -> StateChange {
    StateChange::Forget { table: Some(table.to_owned()), prefix: GUESTS }
}

pub(crate) fn put_done(table: &str, done: Done) -> StateChange {
    put(table, DONE, &done)
}

pub(crate) fn put_rejected(table: &str, row_count: u64) -> StateChange {
    put(table, REJECTED, &row_count)
}

pub(crate) fn put_bounds(table: &str, shards: &[KeyBounds]) -> StateChange {
    put(table, BOUNDS, &shards.iter().map(|shard| (&shard.column, &shard.bounds)).collect::<Vec<_>>())
}

/// The writer fills in the number of rows. Only a slice that one writer took whole can be counted as finished.
pub(crate) fn receipt(table: &str, slice: usize, shared_by_writer: Option<usize>) -> Entry {
    let writer = shared_by_writer.map(|writer| format!(" {writer}")).unwrap_or_default();
    Entry { table: table.to_owned(), name: format!("{SLICE}{slice}{writer}"), value: String::new() }
}

#[derive(Default)]
pub(crate) struct Saved {
    /// By table, then by name.
    tables: BTreeMap<String, BTreeMap<String, String>>,
}

impl Saved {
    pub fn new(entries: Vec<Entry>) -> Self {
        let mut saved = Self::default();
        for Entry { table, name, value } in entries {
            saved.tables.entry(table).or_default().insert(name, value);
        }
        saved
    }

    pub fn get<T: DeserializeOwned>(&self, table: &str, name: &str) -> Result<Option<T>> {
        let value = self.tables.get(table).and_then(|entries| entries.get(name));
        value.map(|value| serde_json::from_str(value).map_err(|_| damaged_state())).transpose()
    }

    pub fn header(&self) -> Result<Option<Header>> {
        self.get("", HEADER)
    }

    /// Those that have an entry.
    pub fn tables(&self) -> impl Iterator<Item = &str> {
        self.tables.keys().map(String::as_str).filter(|table| !table.is_empty())
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.tables.values().flat_map(BTreeMap::keys)
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    /// Whether any table has an entry of this name.
    pub fn has_named(&self, wanted: &str) -> bool {
        self.names().any(|name| name == wanted)
    }

    pub fn has_progress(&self) -> bool {
        self.names().any(|name| name.starts_with(PROGRESS))
    }

    pub fn has_progress_of(&self, table: &str) -> bool {
        self.tables.get(table).is_some_and(|entries| entries.keys().any(|name| name.starts_with(PROGRESS)))
    }

    /// Removes what a later run must not go on from, because this one does not. The counts of slices stay, so
    /// that their rows can still be told from others'.
    pub fn forget_unused(&self, resumes: bool, to_do: &HashSet<&str>) -> Vec<StateChange> {
        let is_void = |table: &&String| self.is_done(table) && (!resumes || to_do.contains(table.as_str()));
        let done = self.tables.keys().filter(is_void).map(|table| forget_progress(Some(table)));
        let bounds = StateChange::Forget { table: None, prefix: BOUNDS };
        done.chain((!resumes && self.has_progress()).then_some(bounds)).collect()
    }

    fn is_done(&self, table: &str) -> bool {
        self.tables.get(table).is_some_and(|entries| entries.contains_key(DONE))
    }

    /// Whether it holds something that outlasts a successful run.
    pub fn has_lasting(&self) -> bool {
        self.names().any(|name| !name.starts_with(PROGRESS) && name != HEADER)
    }

    /// Refuses state that another source, selection or format wrote, if the run would rely on it.
    pub fn check(&self, header: &Header, resumes: bool) -> Result<()> {
        if !(self.has_lasting() || resumes && self.has_progress()) {
            return Ok(());
        }
        let saved = self.header()?.ok_or_else(damaged_state)?;
        let difference = match saved {
            Header { version, .. } if version != FORMAT_VERSION => "another release's format".to_owned(),
            Header { source, .. } if source != header.source => format!("another source ({source})"),
            Header { selection, .. } if selection != header.selection => {
                "other tables, columns or filters".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::usage(format!("the saved state of the pipeline {} is for {difference}", header.name))
            .with_hint("give this pipeline another name, or forget the state with rowferry reset"))
    }

    pub fn admits_guests(&self, header: &Header, table: &str, order: u64) -> Result<bool> {
        Ok(self.header()?.as_ref() == Some(header) && self.get(table, GUESTS)? == Some(order))
    }

    pub fn done(&self, table: &str) -> Result<Option<Done>> {
        self.get(table, DONE)
    }

    /// The rows that a complete table lacks.
    pub fn rejected(&self, table: &str) -> Result<u64> {
        Ok(self.get(table, REJECTED)?.unwrap_or(0))
    }

    pub fn bounds(&self, table: &str) -> Result<Option<Vec<KeyBounds>>> {
        let shards: Option<Vec<(String, Vec<i128>)>> = self.get(table, BOUNDS)?;
        Ok(shards
            .map(|shards| shards.into_iter().map(|(column, bounds)| KeyBounds { column, bounds }).collect()))
    }

    fn receipts(&self, table: &str) -> impl Iterator<Item = (&str, &String)> {
        self.tables
            .get(table)
            .filter(|_| !self.is_done(table))
            .into_iter()
            .flatten()
            .filter_map(|(name, rows)| Some((name.strip_prefix(SLICE)?, rows)))
    }

    /// The rows committed so far for a table that is not complete.
    pub fn own_rows(&self, table: &str) -> Result<u64> {
        self.receipts(table).try_fold(0u64, |sum, (_, rows)| {
            rows.parse().ok().and_then(|rows| sum.checked_add(rows)).ok_or_else(damaged_state)
        })
    }

    /// The rows that were committed for a whole slice.
    pub fn slice_rows(&self, table: &str, slice: usize) -> Result<Option<u64>> {
        self.get(table, &receipt(table, slice, None).name)
    }

    /// `None` if rows were committed that belong to no whole slice.
    pub fn finished_slices(&self, table: &str) -> Option<BTreeSet<usize>> {
        self.receipts(table).map(|(slice, _)| slice.parse().ok()).collect()
    }
}
