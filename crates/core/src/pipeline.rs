//! The one description of a job. Every way of calling Rowferry is parsed into a [`Pipeline`].

use std::fmt;
use std::num::{NonZeroU64, NonZeroUsize};

use crate::convert::Loss;
use crate::{Name, NameCase, TableName};

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub source: Endpoint,
    pub sink: Endpoint,
    pub table: TableCopy,
    pub load: LoadOptions,
    pub name_case: NameCase,
    pub allow: Vec<Allowance>,
    /// Most connections on each side; the engine chooses if there is none.
    pub jobs: Option<NonZeroUsize>,
    /// Most rows in a batch, beside the limit in bytes that always applies.
    pub batch_rows: Option<NonZeroUsize>,
    pub rate_limit: Option<RateLimit>,
    pub rehearsal: Option<Rehearsal>,
}

impl Pipeline {
    /// A copy with every option at its default.
    pub fn new(source: Endpoint, sink: Endpoint, table: TableCopy) -> Self {
        Self {
            source,
            sink,
            table,
            load: LoadOptions::default(),
            name_case: NameCase::default(),
            allow: Vec::new(),
            jobs: None,
            batch_rows: None,
            rate_limit: None,
            rehearsal: None,
        }
    }
}

/// A URL or path, and the settings given beside it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Endpoint {
    pub url: String,
    /// Used unless the URL or a parameter names one.
    pub user: Option<String>,
    /// Used unless the URL or a parameter gives one.
    pub password: Option<String>,
    /// Settings for the connector; they beat those in the URL, and a later one beats an earlier one.
    pub parameters: Vec<(String, String)>,
}

impl Endpoint {
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// Shows nothing, because any part may hold a secret.
impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Endpoint").finish_non_exhaustive()
    }
}

/// What to read and where to put it.
#[derive(Clone, Debug, Default)]
pub struct TableCopy {
    pub selection: Selection,
    /// Defaults to the source's name.
    pub sink_table: Option<TableName>,
    /// The sink's name for each source column in turn; defaults to the source's names.
    pub sink_columns: Option<Vec<Name>>,
    /// Source columns that identify a row; defaults to the source table's primary key.
    pub key: Option<Vec<Name>>,
}

/// What to read. The text fields are fragments of the source's own language and reach it untouched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// A source that is a single file needs none.
    pub table: Option<TableName>,
    pub columns: Option<String>,
    pub filter: Option<String>,
    /// Read instead of the three above.
    pub query: Option<String>,
}

/// What happens to rows already in the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// There must be none.
    #[default]
    Fresh,
    Complete,
    CompleteAtomic,
    Incremental,
    Append,
}

impl Mode {
    pub fn replaces(self) -> bool {
        matches!(self, Mode::Complete | Mode::CompleteAtomic)
    }
}

/// How a table's indexes and constraints are treated during a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strategy {
    /// They stay in place; one connection, one transaction.
    ThroughIndexes,
    /// They are dropped and rebuilt around the load, on one connection.
    Rebuild,
    /// They are dropped, several connections load, and they are rebuilt.
    Parallel,
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Strategy::ThroughIndexes => "through-indexes",
            Strategy::Rebuild => "rebuild",
            Strategy::Parallel => "parallel",
        }
    }
}

#[derive(Clone, Debug)]
pub struct LoadOptions {
    pub mode: Mode,
    pub create_missing: bool,
    /// Used whatever the table's size, where it is safe; the sink chooses if there is none.
    pub strategy: Option<Strategy>,
    /// Whether an index or constraint may be missing outside the load's own transaction.
    pub commit_drops: bool,
    /// Whether to refresh the planner's statistics afterwards.
    pub analyze: bool,
    pub staging: Staging,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            create_missing: true,
            strategy: None,
            commit_drops: true,
            analyze: true,
            staging: Staging::default(),
        }
    }
}

/// Where rows wait before a merge or an atomic replacement. With nothing set, the sink decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Staging {
    /// The user's own table, which is never created or dropped.
    pub table: Option<TableName>,
    /// Whether rows already in that table are merged too, instead of being cleared.
    pub keep_rows: bool,
    /// The schema of a generated table.
    pub schema: Option<Name>,
    /// The start of a generated table's name.
    pub stem: Option<String>,
}

/// Permission for one lossy conversion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allowance {
    pub loss: Loss,
    pub scope: AllowanceScope,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllowanceScope {
    Everywhere,
    /// Columns of an existing sink table that are no part of a key.
    ExistingNonKeys,
    Column(Name),
}

/// A cap in bytes of row data a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RateLimit {
    Total(NonZeroU64),
    PerReader(NonZeroU64),
}

/// A run that writes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rehearsal {
    Plan,
    /// Also reads every row and counts the values that would be refused.
    CheckValues,
}
