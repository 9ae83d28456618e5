use serde::{Deserialize, Serialize};

use crate::convert::Loss;
use crate::{Name, TableName};

/// What happens to rows already in the sink.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// There must be none.
    #[default]
    Fresh,
    Complete,
    CompleteAtomic,
    /// Upsert by key, writing only the mapped columns.
    Incremental,
    /// Upsert by key; the other columns return to their defaults.
    Overwrite,
    /// Only rows whose key is absent are added.
    Missing,
    Append,
    /// Made equal to the source by moving only what differs.
    Mirror,
}

impl Mode {
    pub fn replaces(self) -> bool {
        matches!(self, Mode::Complete | Mode::CompleteAtomic)
    }

    /// Whether rows are matched by key.
    pub fn merges(self) -> bool {
        matches!(self, Mode::Incremental | Mode::Overwrite | Mode::Missing | Mode::Mirror)
    }

    pub fn name(self) -> &'static str {
        match self {
            Mode::Fresh => "none",
            Mode::Complete => "complete",
            Mode::CompleteAtomic => "complete-atomic",
            Mode::Incremental => "incremental",
            Mode::Overwrite => "overwrite",
            Mode::Missing => "missing",
            Mode::Append => "append",
            Mode::Mirror => "mirror",
        }
    }
}

/// What happens when the source has columns that an existing sink table cannot take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Drift {
    #[default]
    Stop,
    Alter,
    Recreate,
}

/// How a table's indexes and constraints are treated during a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadOptions {
    pub mode: Mode,
    pub create_missing: bool,
    /// Whether a created table gets only its columns and its primary key.
    pub creates_bare_tables: bool,
    pub drift: Drift,
    /// Used whatever the table's size, where it is safe; the sink chooses if there is none.
    pub strategy: Option<Strategy>,
    /// Whether an index or constraint may be missing outside the load's own transaction.
    pub commit_drops: bool,
    /// Whether to refresh the planner's statistics afterwards.
    pub analyze: bool,
    /// Whether a load fails if it leaves keys that the table's counter would give out again.
    pub checks_counters: bool,
    /// Whether a merge passes if a trigger leaves a column with its old value.
    pub trusts_triggers: bool,
    /// Whether a sink that has a fast-load path takes it where it can.
    pub load_mode: bool,
    pub staging: Staging,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            mode: Mode::default(),
            create_missing: true,
            creates_bare_tables: false,
            drift: Drift::default(),
            strategy: None,
            commit_drops: true,
            checks_counters: true,
            trusts_triggers: false,
            analyze: true,
            load_mode: true,
            staging: Staging::default(),
        }
    }
}

/// Where rows wait before a merge or an atomic replacement. With nothing set, the sink decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub loss: Loss,
    pub scope: AllowanceScope,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllowanceScope {
    Everywhere,
    /// Columns of an existing sink table that are no part of a key.
    ExistingNonKeys,
    Column(Name),
}
