//! What an engine supplies for capture by triggers.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowferry_core::change::{Changes, Followed, SourceTable};
use rowferry_core::value::Timestamp;
use rowferry_core::{Column, Error, Kind, Result, short_hash};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Dialect, Extract, Replica, Table, TableId};

const ENTRIES: &str = "entries";

/// The names of what one pipeline keeps at its source.
#[derive(Clone, Debug)]
pub struct Site {
    /// Starts the name of each of its triggers.
    pub prefix: String,
    pub backlog: TableId,
    /// Has one row, which says how far the backlog has been deleted.
    pub released: TableId,
}

impl Site {
    pub(super) fn new(session: &mut impl Triggers, capture: &str) -> Result<Self> {
        let prefix = format!("_{capture}");
        let [backlog, released] = ["backlog", "released"].map(|purpose| session.own_table(&prefix, purpose));
        Ok(Self { backlog: backlog?, released: released?, prefix })
    }

    /// Stands for the table in the backlog.
    pub fn label(table: &SourceTable) -> i64 {
        i64::from_str_radix(&short_hash([&*table.schema, &*table.name])[1..], 16).expect("15 hex digits")
    }

    /// Starts the name of all that serves this table.
    pub fn stem(&self, table: &SourceTable) -> String {
        format!("{}_{:015x}_", self.prefix, Self::label(table))
    }

    /// Where its entries are, if each table has its own.
    pub(super) fn entries(&self, table: &SourceTable) -> TableId {
        self.backlog.sibling(format!("{}{ENTRIES}", self.stem(table)))
    }

    pub(super) fn is_entries(&self, id: &TableId) -> bool {
        id.schema == self.backlog.schema && id.name.starts_with(&self.prefix) && id.name.ends_with(ENTRIES)
    }
}

/// A followed table, as the reader of a [stamped](super::stamped) backlog needs it.
pub struct Subject {
    pub(super) label: i64,
    pub(super) entries: TableId,
    pub(super) columns: Vec<Column>,
    /// Its snapshot holds the entries up to this number, and the later ones with these sorted ids.
    pub(super) snapshot_end: i64,
    pub(super) held: Vec<i64>,
}

/// The entries of one batch, which are all committed.
pub struct Window<'a> {
    pub condition: String,
    /// Only those that rank above this are wanted.
    pub after: i64,
    /// Their numbers are below this.
    pub end: i64,
    /// Where no number is ever open, they start at this.
    pub(super) start: i64,
    pub(super) subjects: &'a Arc<[Subject]>,
}

/// What the catalog says about a table and its triggers, at one moment.
pub struct Look<T> {
    pub shape: T,
    /// `None` if one is missing or disabled. Otherwise named texts, of which one changes if that has ever been so.
    pub triggers: Option<BTreeMap<String, String>>,
    /// Whether they may miss something, because the table is no longer as they were made for it.
    pub is_outdated: bool,
    /// Why it cannot be followed by triggers.
    pub refusal: Option<Error>,
}

/// All about a table that, when it changes, changes rows without firing a trigger.
pub trait TableShape: Serialize + DeserializeOwned + Send {
    /// Why the backlog does not tell what became of the rows, as in "its columns were altered".
    fn change_to(&self, now: &Self) -> Option<&'static str>;

    /// The [parts](Entry::part) that its entries may come from.
    fn parts(&self) -> Vec<i64> {
        vec![0]
    }
}

/// How changes name and give a table's rows, by positions among its columns.
#[derive(Default)]
pub struct Coverage {
    /// Unique after every single change.
    pub key: Vec<usize>,
    /// The computed columns that its triggers do not get.
    pub unlogged: Vec<usize>,
}

/// The letters in the backlog's column `op`.
pub mod op {
    pub const INSERT: u8 = b'I';
    /// The old row of the update that comes next.
    pub const OLD: u8 = b'O';
    pub const UPDATE: u8 = b'U';
    pub const DELETE: u8 = b'D';
    pub const TRUNCATE: u8 = b'T';
    /// The row had been changed again by the time that its trigger fired.
    pub const OVERTAKEN: u8 = b'X';
    /// An update whose statement has given the row's old key to another row.
    pub const DISPLACED: u8 = b'K';
}

/// One entry of the backlog, without its row.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Its [number](Triggers::NUMBER).
    pub number: i64,
    /// The greatest `id` of its transaction or, where those cannot be told apart, of the batch.
    pub rank: i64,
    pub at: Timestamp,
    /// Its table's [label](Site::label).
    pub label: i64,
    /// Where the row is stored, in a table whose parts can go without a trigger firing. Otherwise 0.
    pub part: i64,
    pub op: u8,
}

/// Pushes an entry's row, with an absent cell for a column that has no decoder. False if the row does not fit them.
pub type PushRow<'a, D> = &'a mut dyn FnMut(&mut [Option<D>], &mut Changes) -> Result<bool>;

/// The backlog has the columns `id`, which rises in the order in which rows are changed, `op` and `made_at`, and any
/// others that the engine likes. Every writer must be able to add to it, and no setting of theirs may change a value.
pub trait Triggers: Extract + Replica {
    type Shape: TableShape;
    type Decoder: Send;
    type Cursor: Send;

    /// The backlog's indexed column by which committed entries are told from others: the transaction's number or,
    /// with one writer at a time, `id`.
    const NUMBER: &'static str;
    /// An expression for the numbers, with commas, whose entries its statement does not see though they may yet commit.
    const OPEN_NUMBERS: &'static str;
    /// Whether the entries for one row could be out of order without saying so.
    const CHECKS_ORDER: bool = false;
    /// Whether keys that one statement moves onto each other may look just like one row that is moved twice.
    const HIDES_DISPLACING: bool = false;

    /// Starts a transaction for DDL, which never keeps writers waiting behind it for long.
    fn begin_altering(&self) -> &'static str;

    fn own_table(&mut self, prefix: &str, purpose: &str) -> Result<TableId>;

    /// Another connection, which may write.
    fn open_for_backlog(&self) -> Result<Self>;

    /// Fails unless the user could create the backlog and triggers here.
    fn check_database(&mut self) -> Result<()>;

    /// Creates the backlog with one entry of no table, and what all triggers share.
    fn creation(&mut self, site: &Site, tables: &[Followed]) -> Result<Vec<String>>;

    /// Drops all that, and the table `released`, once no trigger is left.
    fn removal(&mut self, site: &Site) -> Result<Vec<String>> {
        let drop = |id| format!("DROP TABLE IF EXISTS {}", self.dialect().table(id));
        Ok([&site.backlog, &site.released].map(drop).into())
    }

    /// Gives the table its triggers; nothing if it has them, or is gone. They are run in one transaction, after
    /// which no transaction that has changed the table without them is still open.
    fn arming(&mut self, site: &Site, table: &Followed) -> Result<Vec<String>>;

    /// Drops the triggers of all other tables than these, in one group for each.
    fn disarming(&mut self, site: &Site, kept: &[Followed]) -> Result<Vec<Vec<String>>>;

    /// `None` for a table that is gone. Inside a snapshot, it tells what that sees.
    fn look(&mut self, site: &Site, tables: &[Followed]) -> Result<Vec<Option<Look<Self::Shape>>>>;

    /// Why a `TRUNCATE` of the table would be neither refused nor noticed, if it would.
    fn misses_truncation(&self, _table: &Table) -> Option<&'static str> {
        None
    }

    fn coverage(&mut self, table: &Table, shape: &Self::Shape) -> Result<Coverage>;

    /// `settled` is the kind that the table's snapshot chose for a column without a fixed one.
    fn decoder(column: &Column, settled: Option<&Kind>) -> Self::Decoder;

    /// Where entries get their numbers after their commits: gives one to all that are committed, of these tables or
    /// else of all. False if that is not done yet. Unless it `is_thorough`, it may miss a few until the next call.
    fn gather(&mut self, _site: &Site, _subjects: Option<&[Subject]>, _is_thorough: bool) -> Result<bool> {
        Ok(true)
    }

    /// Comes first when a snapshot's bookmarks are taken.
    fn hold(&mut self, _tables: &[&Table]) -> Result<()> {
        Ok(())
    }

    /// A table of ours as a snapshot's queries name it.
    fn seen_by_snapshot(&self, table: &str) -> String {
        table.to_owned()
    }

    /// The sorted ids of the table's entries that the snapshot sees, and that have no number up to `last`.
    fn held_beyond(&mut self, _site: &Site, _table: &SourceTable, _last: i64) -> Result<Vec<i64>> {
        Ok(Vec::new())
    }

    /// Where entries are kept apart from the backlog: how many have no number up to `last`, and their tables.
    fn count_waiting(&mut self, _site: &Site, _last: i64) -> Result<Option<(u64, Vec<TableId>)>> {
        Ok(None)
    }

    /// Deletes such entries, up to this number.
    fn discard(&mut self, _subjects: &[Subject], _last: i64) -> Result<()> {
        Ok(())
    }

    /// Starts on the window's entries, in the order of rank and `id`. An engine that can, first makes them durable.
    fn open_batch(&mut self, site: &Site, window: &Window<'_>) -> Result<Self::Cursor>;

    /// Goes on until `visit` says false, or returns true at the end. In between, it holds up no writer.
    fn read_batch(
        &mut self,
        cursor: &mut Self::Cursor,
        visit: impl FnMut(Entry, PushRow<'_, Self::Decoder>) -> Result<bool>,
    ) -> Result<bool>;
}
