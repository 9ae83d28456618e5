//! What the catalog says about a followed table, and the bookmark that stores it.
//!
//! Nothing here takes a lock, so the stream never waits behind DDL to learn about it.

use std::collections::BTreeMap;

use rowferry_core::Result;
use rowferry_core::change::SourceTable;
use rowferry_sql::{Session, TableId};
use serde::{Deserialize, Serialize};

use super::position::{Snapshot, unreadable};
use crate::catalog::regclasses;
use crate::protocol::malformed;
use crate::session::{Postgres, text};

/// From this version on, a publication can carry stored generated columns.
pub const FIRST_WITH_GENERATED: u32 = 18;
const BOOKMARK_VERSION: u32 = 1;

/// The fields that are not stored describe only the catalog of the moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub oid: u32,
    pub is_partitioned: bool,
    /// The highest column number that it has had.
    pub last_number: i16,
    /// By number.
    pub columns: Vec<Attribute>,
    /// The numbers of columns that are unique after every single change.
    pub key: Vec<i16>,
    /// Itself, its partitions and the tables that inherit from it, by id.
    pub members: BTreeMap<u32, Member>,
    /// The number of each dropped column, and the transaction that dropped it.
    #[serde(default, skip_serializing)]
    pub dropped: Vec<(i16, u32)>,
    /// See [`Relation::identity`](rowferry_core::Relation::identity).
    #[serde(default, skip_serializing)]
    pub identity: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribute {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub modifier: i32,
    pub type_name: String,
    pub nullable: bool,
    pub has_default: bool,
    pub is_generated: bool,
    pub is_logged: bool,
    /// The transaction that last changed its row in the catalog.
    pub stamp: u32,
    /// The id and text of each label of the enums that its type is made of.
    pub labels: Vec<(u32, String)>,
    /// Stands for the fields of the composites that its type is made of.
    pub fields: Option<String>,
    #[serde(default, skip_serializing)]
    pub is_toastable: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The transaction that tied it to its parent.
    pub link: u32,
    /// Its file, which every rewrite and truncation replaces. Zero if it stores no rows.
    pub file: u32,
    /// The table of its large values, which only a rewrite by ALTER TABLE replaces. Zero if it has none.
    pub toast: u32,
    /// For each publication that lists it, a text that changes if the listing or the publication does.
    pub listings: BTreeMap<String, String>,
    /// The last transaction that the stream has seen truncate it.
    pub truncated_by: Option<u32>,
    /// Whether it is known to have had no row so far.
    #[serde(default)]
    pub is_unused: bool,
    #[serde(default, skip_serializing)]
    pub now: MemberNow,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct MemberNow {
    /// Quoted, with its schema.
    pub name: String,
    /// Its `relkind`.
    pub kind: char,
    pub is_logged: bool,
    pub is_owned: bool,
    pub logs_whole_rows: bool,
    /// One that is not deferrable.
    pub has_primary_key: bool,
    /// The columns of the index that is its replica identity.
    pub identity: Vec<String>,
    /// The quoted name of an index that could be that.
    pub spare_index: Option<String>,
    /// Whether it was created as a partition, and has never been attached.
    pub is_born_partition: bool,
    /// The transactions that last changed it, its indexes and its table of large values. A new file changes all.
    pub witnesses: Vec<u32>,
    /// By column, the value in rows that are older than the column.
    pub missing: BTreeMap<String, String>,
    /// The columns that it both inherits and declares.
    pub merged: Vec<String>,
}

impl Layout {
    /// Leaves out the tables that inherit from it or, if they count, the key that does not hold across them.
    pub fn scoped(mut self, own_rows_only: bool) -> Self {
        if !self.is_partitioned && own_rows_only {
            self.members.retain(|&oid, _| oid == self.oid);
        } else if !self.is_partitioned && self.members.len() > 1 {
            self.key.clear();
        }
        self
    }

    /// Whether all its rows are in the table itself.
    pub fn is_alone(&self) -> bool {
        !self.is_partitioned && self.members.len() == 1
    }

    pub fn column(&self, number: i16) -> Option<&Attribute> {
        self.position(number).map(|position| &self.columns[position])
    }

    pub fn position(&self, number: i16) -> Option<usize> {
        self.columns.binary_search_by_key(&number, |column| column.number).ok()
    }

    pub fn named(&self, name: &str) -> Option<&Attribute> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn key_names(&self) -> impl Iterator<Item = &String> {
        self.key.iter().filter_map(|&number| Some(&self.column(number)?.name))
    }

    /// Whether the publication takes in new partitions by itself.
    pub fn is_open(&self, publication: &str) -> bool {
        self.is_partitioned
            && self.members.get(&self.oid).is_some_and(|root| root.listings.contains_key(publication))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    version: u32,
    /// The default holds nothing.
    pub snapshot: Snapshot,
    pub layout: Layout,
    /// An added column that old rows were given NULL in, though a rewrite may have given them something else.
    pub unproven_fill: Option<String>,
}

impl Bookmark {
    pub fn new(snapshot: Snapshot, layout: Layout) -> Self {
        Self { version: BOOKMARK_VERSION, snapshot, layout, unproven_fill: None }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let bookmark = serde_json::from_str::<Self>(text).ok();
        bookmark.filter(|bookmark| bookmark.version == BOOKMARK_VERSION).ok_or_else(|| unreadable("bookmark"))
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).expect("its maps have plain keys")
    }
}

/// The tables that bear these names, and the snapshot in which they do.
pub fn read<'a>(
    session: &mut Postgres,
    tables: impl IntoIterator<Item = &'a SourceTable>,
) -> Result<(Snapshot, Vec<Option<Layout>>)> {
    let id = |table: &SourceTable| TableId { schema: table.schema.clone(), name: table.name.clone() };
    let ids: Vec<TableId> = tables.into_iter().map(id).collect();
    let logged = if session.connection.major_version >= FIRST_WITH_GENERATED { "'', 's'" } else { "''" };
    let query = include_str!("layout.sql")
        .replace(":snapshot", Snapshot::COLUMNS)
        .replace(":logged", logged)
        .replace(":tables", &regclasses(&ids));
    let rows = session.query(&query)?;
    let snapshot = rows.first().map(Snapshot::in_row).transpose()?.unwrap_or_default();
    let parse = |row: &rowferry_sql::Row| match text(row, 2) {
        "" => Ok(None),
        json => serde_json::from_str(json).map(Some).map_err(|cause| malformed().context(cause)),
    };
    Ok((snapshot, rows.iter().map(parse).collect::<Result<_>>()?))
}
