use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadOptions {
    pub isolation: Isolation,
    pub locking: Locking,
    /// About how many rows a slice holds; the engine chooses if there is none.
    pub slice_rows: Option<NonZeroU64>,
    /// Whether slices leave the choice of index to the server.
    pub without_index_hints: bool,
    /// A table with no primary or unique key that cannot be sliced is refused if it has more rows.
    pub most_keyless_rows: Option<u64>,
    /// Whether a table with no primary or unique key is refused, instead of being cleared and copied again,
    /// when an interrupted copy of it is resumed.
    pub refuses_keyless_restart: bool,
    /// Whether each reader may have a snapshot of its own, where sharing one takes a lock. The engine fills it in.
    #[serde(skip)]
    pub may_differ: bool,
    /// Whether reading goes on if the server gives up the snapshot, as what follows does not depend on one moment.
    #[serde(default)]
    pub may_lose_snapshot: bool,
    /// Whether a table is read though the user could not tell if a policy hid some of its rows.
    #[serde(default)]
    pub may_miss_policies: bool,
    /// Whether the snapshot's [bookmarks](crate::Source::bookmarks) will be asked for. The engine fills it in.
    pub is_bookmarked: bool,
    /// The name of the [capture by triggers](crate::Source::capture_by_triggers) that they are for, if there is one.
    pub triggers: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// One point in time for all readers and tables.
    #[default]
    Snapshot,
    ReadUncommitted,
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// How far the source's writers are kept out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Locking {
    /// Only as far as the snapshot needs.
    #[default]
    Snapshot,
    /// Out of each table while it is read.
    EachTable,
    /// Out of all tables until the last has been read.
    AllTables,
}
