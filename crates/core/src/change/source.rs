//! What a source of changes implements.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Changes, OwnedRow};
use crate::design::Action;
use crate::stored::Word;
use crate::{Relation, Result};

/// A name exactly as the source stores it. It is the name that is followed, whichever table bears it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceTable {
    pub schema: String,
    pub name: String,
}

impl fmt::Display for SourceTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Followed {
    /// With a bookmark, it may have been dropped since.
    pub table: SourceTable,
    /// See [`Selection::own_rows_only`](crate::Selection::own_rows_only).
    pub own_rows_only: bool,
    /// A stream gets a table without one only from a source that [logs new tables](Capture::logs_new_tables).
    pub bookmark: Option<String>,
    /// Whether every update must give all of the new row, unchanged values too.
    pub needs_whole_rows: bool,
    /// Columns whose old values every update and delete must give, beside the key's. An update that leaves them
    /// and the key unchanged may give them in `after` alone.
    pub needs_old: Vec<String>,
}

/// A table as it is at one place in the stream.
#[derive(Clone, Debug, Default)]
pub struct Definition {
    /// All its columns, with the types that a snapshot would give them. Its key is the one by which changes name
    /// a row: empty if they give the whole old row instead, and no key is unique after every single change.
    pub relation: Relation,
    /// What was done to it since its last definition or its bookmark, in order.
    pub alterations: Vec<Alteration>,
    /// For each added column, by its name in `relation`: a row of one cell, the value that the old rows got.
    pub fills: Vec<(String, OwnedRow)>,
    /// Positions of the computed columns that the log omits. Their cells are absent.
    pub unlogged: Vec<usize>,
    /// Its own foreign keys whose actions the log omits, and for which the stream gives
    /// [`DeleteMatching`](super::Op::DeleteMatching) and [`UpdateMatching`](super::Op::UpdateMatching) instead.
    pub cascades: Vec<Cascade>,
    /// Whether all its rows are about to be given anew, and its columns may have changed in any way.
    pub is_replaced: bool,
    /// Why a `TRUNCATE` of it would go unnoticed, if it would.
    pub misses_truncation: Option<&'static str>,
    /// The engine fills it in for a sink that [keeps a log](super::Shape::Log).
    pub origin: Option<Origin>,
}

/// What a log must know to stand in for a table's source.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Origin {
    #[serde(deserialize_with = "crate::stored::word")]
    pub engine: Word,
    pub has_schemas: bool,
    pub in_default_schema: bool,
    pub is_visible: bool,
}

/// Each names a column as it is called just then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Alteration {
    Added(String),
    Dropped(String),
    Renamed {
        from: String,
        to: String,
    },
    /// It takes more values than before, NULL perhaps, and those that it holds are as they were.
    Widened(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cascade {
    pub columns: Vec<String>,
    pub parent: SourceTable,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    /// Whether the parent's rows can themselves be deleted or re-keyed by a cascade. The stream gives nothing for
    /// this table then, and the sink must carry the parent's matching change on.
    pub is_chained: bool,
    /// Those of its columns in which texts that differ may be equal, each with its collation, spelt as it ends the
    /// type of a sink column of the same engine.
    pub loose_columns: Vec<(String, String)>,
}

#[derive(Clone, Debug, Default)]
pub struct Readiness {
    /// For each table, as it is now; `None` if it is gone.
    pub definitions: Vec<Option<Definition>>,
    /// What starting would run at the source.
    pub statements: Vec<String>,
    pub notes: Vec<String>,
}

/// How a stored position stands to the source's log.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    /// The log after the position, other tables' changes included.
    pub bytes_behind: Option<u64>,
    /// What the source keeps for this pipeline alone, and its name, as in "the replication slot x".
    pub retained: Option<(String, u64)>,
}

/// What was removed from the source, as in "the publication x".
pub type Released = Vec<String>;

/// One pipeline's hold on a source's log, on a connection of its own.
pub trait Capture: Send {
    /// Whether the log holds a new table's creation and all its changes. If not, a new table must be copied.
    fn logs_new_tables(&self) -> bool;

    /// Checks settings, rights and tables, and changes nothing. An error gives the statements that would mend it.
    fn check(&mut self, tables: &[Followed]) -> Result<Readiness>;

    /// Whether the source keeps anything under this pipeline's name.
    fn exists(&mut self) -> Result<bool>;

    /// Has the source keep the tables' changes, in place of anything that a start left half done. Returns the
    /// position to stream from. Every snapshot taken afterwards holds all that was committed before it.
    fn start(&mut self, tables: &[Followed]) -> Result<String>;

    /// The position that a user's text names. It is refused if the log cannot be read from there.
    fn locate(&mut self, text: &str) -> Result<String>;

    /// Has the source keep the changes of just these tables from now on; it may keep them already.
    /// A snapshot taken afterwards holds every change to them that the stream will not give.
    fn include(&mut self, tables: &[Followed]) -> Result<()>;

    /// Bookmarks for the tables as they are now, by which no change is skipped.
    fn bookmarks(&mut self, tables: &[Followed]) -> Result<Vec<String>>;

    /// Fails if the stream cannot go on from this position: its log is gone, or the server is another.
    fn backlog(&mut self, position: &str) -> Result<Backlog>;

    /// A position after all that has been committed, which a stream will reach without further writes.
    fn head(&mut self) -> Result<String>;

    fn has_reached(&self, position: &str, target: &str) -> Result<bool>;

    /// The position as users know it, and as [`locate`](Self::locate) takes it.
    fn show(&self, position: &str) -> String;

    /// Starts with the [definition](super::News::Defined) that each table has in its bookmark. With `ends`, the
    /// stream has an [end](super::Event::End).
    fn stream(&mut self, position: &str, tables: &[Followed], ends: bool) -> Result<Box<dyn ChangeStream>>;

    /// Removes all that the source keeps under this pipeline's name.
    fn release(&mut self) -> Result<Released>;
}

/// Gives only committed work, and nothing that a table's snapshot holds. A transaction that has no change for any of
/// the tables is left out. From one position and one set of bookmarks, it gives the same changes each time.
pub trait ChangeStream: Send {
    /// Adds events until `out` holds about `most_bytes`, which may be in the middle of a transaction, or until no
    /// more have arrived. It waits only while `out` has no event, and no longer than `wait`.
    fn read(&mut self, out: &mut Changes, most_bytes: usize, wait: Duration) -> Result<()>;

    /// Says that all before the position is durable at the sink. It is called again each second or so, even while
    /// nothing is read, and keeps the connection alive.
    fn acknowledge(&mut self, position: &str) -> Result<()>;

    /// Returns once the source has taken in the last acknowledgement and let go of the stream.
    fn close(self: Box<Self>) -> Result<()>;
}
