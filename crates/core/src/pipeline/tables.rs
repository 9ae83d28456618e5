//! Which tables are copied, and what becomes of each.

use serde::{Deserialize, Serialize};

use super::Mode;
use crate::{Name, TableName};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tables {
    /// None means every user table. A table that several entries match takes the one that names it without a
    /// wildcard, or else the first.
    pub include: Vec<TableCopy>,
    /// May have wildcards.
    pub exclude: Vec<TableName>,
    /// Source schemas, and the sink schemas that their tables go to.
    pub schemas: Vec<(Name, Name)>,
    /// Whether wildcards match temporary tables.
    pub with_temporary: bool,
    /// Whether wildcards pass over foreign and external tables.
    pub without_foreign: bool,
}

/// What to read and where to put it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TableCopy {
    /// Unquoted parts of its table's name may hold the wildcards `*` and `?`.
    pub selection: Selection,
    /// Defaults to the source's name, for which a `*` in it stands too. Tables that share one are shards.
    pub sink_table: Option<TableName>,
    /// The sink's name for each source column in turn; defaults to the source's names.
    pub sink_columns: Option<Vec<Name>>,
    /// Whether an existing sink table is filled by position if it lacks one of the names.
    pub may_fill_by_position: bool,
    /// Source columns, and their names at the sink.
    pub renames: Vec<(Name, Name)>,
    /// Present if the user expects a renamed column to fill a sink column of its old name too. It does not, so a
    /// stream refuses a sink table in which that one would stay empty, with this hint.
    pub namesake_hint: Option<String>,
    /// Source columns that identify a row; defaults to the primary key.
    pub key: Option<Vec<Name>>,
    /// Source columns, and the types to create for them, in the sink's own language.
    pub types: Vec<(Name, String)>,
    pub masks: Vec<(Name, Mask)>,
    /// Defaults to the pipeline's.
    pub mode: Option<Mode>,
}

/// What to read. The text fields are fragments of the source's own language and reach it untouched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// A source that is a single file needs none.
    pub table: Option<TableName>,
    pub columns: Option<String>,
    pub filter: Option<String>,
    /// Read instead of the three above.
    pub query: Option<String>,
    /// Columns to leave out.
    pub without: Vec<Name>,
    /// Whether to leave out the rows of tables that inherit from this one, since they are copied by themselves.
    pub own_rows_only: bool,
    pub watermark: Option<Watermark>,
    /// Whether messages must quote none of its values, since some may be masked. The engine fills it in.
    pub hides_values: bool,
    /// Whether a malformed record is left out rather than an error. The engine fills it in.
    pub skips_malformed: bool,
    /// Whether the columns that the user can see are all that is wanted. The engine fills it in.
    pub spares_hidden_columns: bool,
}

impl Selection {
    /// Whether it stands for any number of tables.
    pub fn is_pattern(&self) -> bool {
        self.query.is_none() && self.table.as_ref().is_none_or(TableName::has_wildcard)
    }
}

/// Reads only the rows that may have changed, going by a column that rises.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    pub column: Name,
    pub since: Since,
    /// How far below the last run's greatest value to read again, as the user wrote it.
    pub look_back: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Since {
    /// Where the last run ended. The engine fills in what that run saved.
    LastRun(Option<String>),
    /// Strictly above this value, or from the start; nothing is saved.
    Value(Option<String>),
}

/// What takes the place of a column's values. NULL stays NULL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mask {
    /// A keyed hash that fits the column, and is the same for equal values in any table.
    Hash,
    Null,
    Constant(String),
    /// None: the user vouches for a column whose origin cannot be seen. Any other mask on it comes first.
    Keep,
}
