use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Name, TableName};

/// What a pipeline does with its source's changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum FollowKind {
    /// Copies the tables, and then applies their changes.
    #[default]
    Sync,
    /// Applies the changes alone.
    Replicate,
    /// Adds each change to a journal.
    Audit,
}

impl FollowKind {
    pub fn name(self) -> &'static str {
        match self {
            FollowKind::Sync => "sync",
            FollowKind::Replicate => "replicate",
            FollowKind::Audit => "audit",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Following {
    pub kind: FollowKind,
    /// Whether the source is only a log, which has no rows to copy but those that come in its stream.
    pub is_delivery: bool,
    /// Whether changes are captured by triggers that are created at the source, instead of being read from its log.
    pub by_triggers: bool,
    /// The position to start from, as the user wrote it; the present if there is none.
    pub from: Option<String>,
    /// Whether to stop once all that was committed before the start is applied.
    pub until_idle: bool,
    /// The least number of changes in a sink transaction. With none, it grows under a backlog.
    pub group_ops: Option<NonZeroUsize>,
    /// How long changes wait for a commit while the source is idle; the sink chooses if there is none.
    pub flush_interval: Option<Duration>,
    pub on_conflict: OnConflict,
    /// Whether a table or column that the source drops is dropped at the sink.
    pub follows_drops: bool,
    /// Whether to go on where the actions of foreign keys cannot be followed.
    pub ignores_cascades: bool,
    /// Whether to follow tables whose truncation would go unnoticed.
    #[serde(default)]
    pub ignores_truncation: bool,
    /// Source tables to copy afresh; they may have wildcards.
    pub recopy: Vec<TableName>,
    /// Columns that may go unmasked, though they are new to a pipeline with masks.
    pub unmasked: Vec<Name>,
    /// Whether foreign keys with actions are left out of created tables, as they would repeat logged changes. The engine
    /// fills it in.
    pub holds_acting_keys: bool,
    pub journal: JournalNames,
    /// Where to serve Prometheus metrics.
    pub metrics: Option<SocketAddr>,
}

/// What happens when the row that a change adds is there already, or the row that it changes is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnConflict {
    /// The row is made to be as the source has it.
    #[default]
    SourceWins,
    /// The change is left out.
    TargetWins,
}

/// The names of a journal's own columns, in the order of [`JournalNames::USUAL`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalNames(pub [String; 6]);

impl JournalNames {
    pub const USUAL: [&str; 6] = ["_seq", "_op", "_committed_at", "_tx", "_position", "_before"];
}

impl Default for JournalNames {
    fn default() -> Self {
        Self(Self::USUAL.map(str::to_owned))
    }
}
