//! One followed table, as it is at the stream's position.
//!
//! The log has no DDL, only a heading before the first change after any. The catalog has the DDL's results, but is
//! ahead of the stream, perhaps by many alterations. So the table moves on in three ways:
//!
//! - What is harmless to do early, such as allowing NULL, is done as soon as the catalog shows it.
//! - A heading gives the columns of its own time; the catalog tells which are which, and what old rows hold.
//! - Once the stream has passed the moment at which the catalog was read, the two must agree, and the table is
//!   *settled*: every difference is either followed, or calls for a new copy. The bookmark keeps what is unsettled.

use std::collections::HashSet;

use rowferry_core::change::{Alteration, Changes, Definition, Followed, News};
use rowferry_core::{Error, Kind, Result};

use super::columns::{self, Altered};
use super::layout::{Attribute, Bookmark, Layout};
use super::position::{Lsn, Snapshot, unreadable};
use super::{definition, storage};
use crate::read::Decoder;
use crate::session::Postgres;

/// Why a table's changes end here.
pub enum Stop {
    NeedsCopy(String),
    Dropped,
    Failed(Error),
}

pub type Verdict<T> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error)
    }
}

pub fn needs_copy<T>(reason: impl Into<String>) -> Verdict<T> {
    Err(Stop::NeedsCopy(reason.into()))
}

/// How one column's values are read, and which of them its definition allows.
pub struct Lane {
    pub decoder: Decoder,
    pub nullable: bool,
    pub labels: Option<HashSet<Vec<u8>>>,
}

pub struct Table {
    number: usize,
    pub followed: Followed,
    pub bookmark: Bookmark,
    /// The catalog's table of this name, as last read in `seen_in`.
    pub now: Option<Layout>,
    pub seen_in: Snapshot,
    /// Where it is to be settled.
    pub due: Option<Lsn>,
    pub lanes: Vec<Lane>,
    /// Counts its definitions.
    pub edition: u64,
    pub is_stopped: bool,
}

impl Table {
    pub fn open(
        session: &mut Postgres,
        number: usize,
        followed: &Followed,
        out: &mut Changes,
    ) -> Result<Self> {
        let mut bookmark =
            Bookmark::parse(followed.bookmark.as_deref().ok_or_else(|| unreadable("bookmark"))?)?;
        bookmark.layout = bookmark.layout.scoped(followed.own_rows_only);
        let (followed, (now, seen_in, due, lanes)) = (followed.clone(), Default::default());
        let mut table =
            Self { number, followed, bookmark, now, seen_in, due, lanes, edition: 0, is_stopped: false };
        table.define(session, Altered::default(), out)?;
        Ok(table)
    }

    /// Passes a stop on to the engine, after which the table's changes are left out.
    pub fn unless_stopped<T>(&mut self, verdict: Verdict<T>, out: &mut Changes) -> Result<Option<T>> {
        let news = match verdict {
            Ok(value) => return Ok(Some(value)),
            Err(Stop::Failed(error)) => return Err(error.context(format!("table {}", self.followed.table))),
            Err(Stop::NeedsCopy(reason)) => News::NeedsCopy(reason),
            Err(Stop::Dropped) => News::Dropped,
        };
        (self.is_stopped, self.due) = (true, None);
        out.add_news(self.number, news);
        Ok(None)
    }

    fn define(&mut self, session: &mut Postgres, altered: Altered, out: &mut Changes) -> Result<()> {
        let Altered { alterations, fills } = altered;
        let defined = Definition {
            alterations,
            fills,
            ..definition::of(session, &self.followed, &self.bookmark.layout)?
        };
        let lane = |column: &rowferry_core::Column| Lane {
            decoder: Decoder::of(column),
            nullable: column.nullable,
            labels: match column.kind() {
                Kind::Enum { labels } if column.column_type.charset.is_none() => {
                    Some(labels.iter().map(|label| label.clone().into_bytes()).collect())
                }
                _ => None,
            },
        };
        self.lanes = defined.relation.columns.iter().map(lane).collect();
        self.edition += 1;
        for alteration in &defined.alterations {
            if let Alteration::Renamed { from, to } = alteration {
                self.followed
                    .needs_old
                    .iter_mut()
                    .filter(|name| *name == from)
                    .for_each(|name| name.clone_from(to));
            }
        }
        out.add_news(self.number, News::Defined(defined));
        Ok(())
    }

    /// Hands the bookmark on, if it has changed.
    pub fn store(&mut self, out: &mut Changes) {
        let text = self.bookmark.text();
        if self.followed.bookmark.as_ref() != Some(&text) {
            self.followed.bookmark = Some(text.clone());
            out.add_news(self.number, News::Bookmark(text));
        }
    }

    /// Gives it these columns and this key.
    pub fn alter(
        &mut self,
        session: &mut Postgres,
        target: Vec<Attribute>,
        key: Vec<i16>,
        out: &mut Changes,
    ) -> Verdict<()> {
        if target == self.bookmark.layout.columns && key == self.bookmark.layout.key {
            return Ok(());
        }
        let altered = columns::alter(session, &mut self.bookmark, self.now.as_ref(), target)?;
        if !altered.alterations.is_empty() || key != self.bookmark.layout.key {
            self.bookmark.layout.key = key;
            self.define(session, altered, out)?;
        }
        self.store(out);
        Ok(())
    }

    /// The catalog's layout, if that is of the very same table.
    pub fn same_now(&self) -> Option<&Layout> {
        self.now.as_ref().filter(|now| now.oid == self.bookmark.layout.oid)
    }

    pub fn lost(&self) -> Stop {
        match self.now {
            Some(_) => Stop::NeedsCopy("another table took its name".to_owned()),
            None => Stop::Dropped,
        }
    }

    /// Does what can be done as soon as the catalog shows it.
    pub fn anticipate(
        &mut self,
        session: &mut Postgres,
        publication: &str,
        out: &mut Changes,
    ) -> Verdict<()> {
        let known = &mut self.bookmark.layout;
        let Some(now) = self.now.as_ref().filter(|now| now.oid == known.oid) else { return Ok(()) };
        storage::check_listings(known, now, publication)?;
        let member_count = known.members.len();
        storage::adopt_partitions(session, known, now, publication)?;
        let has_grown = known.members.len() > member_count;
        let mut target = known.columns.clone();
        for (column, current) in
            target.iter_mut().filter_map(|column| now.column(column.number).map(|now| (column, now)))
        {
            column.nullable |= current.nullable;
            if column.type_oid == current.type_oid && columns::keeps_labels(column, current) {
                column.labels.clone_from(&current.labels);
            }
        }
        let key = known.key.clone();
        if has_grown {
            self.store(out);
        }
        self.alter(session, target, key, out)
    }

    /// Makes room for a value that the catalog no longer allows, or never knew under that label.
    pub fn admit(
        &mut self,
        session: &mut Postgres,
        position: usize,
        label: Option<&[u8]>,
        out: &mut Changes,
    ) -> Verdict<()> {
        let known = &self.bookmark.layout;
        let mut target = known.columns.clone();
        let column = &mut target[position];
        match label {
            None => column.nullable = true,
            Some(_) if self.same_now().is_some_and(|now| now.column(column.number).is_some()) => {
                return needs_copy(format!("the type of its column {} was altered", column.name));
            }
            Some(label) => column.labels.push((0, String::from_utf8_lossy(label).into_owned())),
        }
        self.alter(session, target, known.key.clone(), out)
    }

    /// Only once the stream has passed the moment at which the catalog was read.
    pub fn settle(&mut self, session: &mut Postgres, publication: &str, out: &mut Changes) -> Verdict<()> {
        self.due = None;
        let now = self.same_now().cloned().ok_or_else(|| self.lost())?;
        self.alter(session, with_stamps_of(&self.bookmark.layout, &now.columns), now.key.clone(), out)?;
        if let Some(column) = &self.bookmark.unproven_fill {
            return needs_copy(columns::unknown_fill(column));
        }
        let known = &mut self.bookmark.layout;
        storage::settle(known, &now, publication)?;
        known.columns.iter_mut().zip(&now.columns).for_each(|(column, current)| column.stamp = current.stamp);
        known.last_number = now.last_number;
        self.store(out);
        Ok(())
    }
}

/// The columns, with the stamps by which a rewrite is yet to be judged.
fn with_stamps_of(known: &Layout, columns: &[Attribute]) -> Vec<Attribute> {
    let stamped = |column: &Attribute| Attribute {
        stamp: known.column(column.number).unwrap_or(column).stamp,
        ..column.clone()
    };
    columns.iter().map(stamped).collect()
}
