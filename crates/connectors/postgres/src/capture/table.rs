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
use super::message::{Heading, Heard};
use super::position::{Lsn, Snapshot, unreadable};
use super::{align, definition, storage};
use crate::read::Decoder;
use crate::session::{Postgres, text};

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

/// How the rows under one heading become the table's.
pub struct Binding {
    /// See [`Table::edition`].
    pub edition: u64,
    /// For each of the table's columns, its position in the heading.
    pub sources: Vec<Option<usize>>,
    /// Whether updates and deletes give all the old values that are needed.
    pub names_rows: bool,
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
    fn alter(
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
    fn same_now(&self) -> Option<&Layout> {
        self.now.as_ref().filter(|now| now.oid == self.bookmark.layout.oid)
    }

    fn lost(&self) -> Stop {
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

    /// Brings it to where a member had this heading. The catalog must have been read after the transaction `xid`.
    pub fn bind(
        &mut self,
        session: &mut Postgres,
        (oid, heading): (u32, &Heading),
        xid: u32,
        out: &mut Changes,
    ) -> Verdict<Binding> {
        let (known, name) = (&self.bookmark.layout, &self.followed.table);
        let is_renamed = oid == known.oid && (&heading.schema, &heading.name) != (&name.schema, &name.name);
        let numbers = match self.same_now() {
            Some(now) if oid == known.oid => {
                align::numbers(known, now, &heading.columns.iter().collect::<Vec<_>>(), xid, true)
                    .map(|numbers| numbers.into_iter().map(Some).collect())
            }
            Some(now) => align::numbers_by_name(known, now, &heading.columns, xid),
            None if is_renamed => return Err(self.lost()),
            None => numbers_without_catalog(known, heading, oid == known.oid && self.now.is_none()),
        };
        let Some(numbers) = numbers else {
            return match self.same_now() {
                Some(_) => needs_copy("its columns were altered in ways that the log leaves open"),
                None => Err(self.lost()),
            };
        };
        let heard =
            || numbers.iter().zip(&heading.columns).filter_map(|(number, heard)| Some(((*number)?, heard)));
        let mut target: Vec<Attribute> =
            known.columns.iter().filter(|column| !column.is_logged).cloned().collect();
        for (number, heard) in heard() {
            target.push(self.column_as_heard(session, number, heard)?);
        }
        target.sort_by_key(|column| column.number);
        let identity: Vec<i16> =
            heard().filter(|(_, heard)| heard.is_identity).map(|(number, _)| number).collect();
        let key = self.key_under(heading, &identity, &target);
        self.alter(session, target, key, out)?;

        let layout = &mut self.bookmark.layout;
        let is_given = |number: &i16| identity.contains(number);
        let mut needed = self.followed.needs_old.iter().filter_map(|name| layout.named(name));
        let names_rows = heading.logs_whole_rows
            || !layout.key.is_empty()
                && layout.key.iter().all(is_given)
                && needed.all(|column| is_given(&column.number));
        let source = |column: &Attribute| numbers.iter().position(|&number| number == Some(column.number));
        let sources = layout.columns.iter().map(source).collect();
        if layout.members.get_mut(&oid).is_some_and(|member| std::mem::take(&mut member.is_unused)) {
            self.store(out);
        }
        Ok(Binding { edition: self.edition, sources, names_rows })
    }

    fn column_as_heard(&self, session: &mut Postgres, number: i16, heard: &Heard) -> Result<Attribute> {
        let (known, now) =
            (self.bookmark.layout.column(number), self.same_now().and_then(|now| now.column(number)));
        let unknown = Attribute { number, nullable: true, is_logged: true, ..Attribute::default() };
        let mut column = Attribute { name: heard.name.clone(), ..known.or(now).cloned().unwrap_or(unknown) };
        let (type_oid, modifier) = (heard.type_oid, heard.modifier);
        if (column.type_oid, column.modifier) != (type_oid, modifier) {
            let type_name =
                text(&session.row(&format!("SELECT format_type({type_oid}, {modifier})"))?, 0).to_owned();
            column = Attribute { type_oid, modifier, type_name, ..column };
        }
        Ok(column)
    }

    /// The columns that were surely unique under the heading.
    fn key_under(&self, heading: &Heading, identity: &[i16], columns: &[Attribute]) -> Vec<i16> {
        let known = &self.bookmark.layout;
        let current = self.same_now().map_or(&known.key, |now| &now.key);
        let is_identity =
            |key: &&Vec<i16>| key.len() == identity.len() && key.iter().all(|part| identity.contains(part));
        let has_part = |part: &i16| columns.iter().any(|column| column.number == *part);
        if !heading.logs_whole_rows && !identity.is_empty() {
            match [&known.key, current].into_iter().find(is_identity) {
                Some(key) => return key.clone(),
                None if known.is_alone() => return identity.to_vec(),
                None => {}
            }
        }
        if known.key == *current && known.key.iter().all(has_part) { known.key.clone() } else { Vec::new() }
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

/// For a table that has since lost its name, only the columns' names are left to go by.
fn numbers_without_catalog(known: &Layout, heading: &Heading, may_alter: bool) -> Option<Vec<Option<i16>>> {
    let mut unused = known.last_number + 1..;
    let number = |heard: &Heard| {
        known.named(&heard.name).map(|column| column.number).or_else(|| unused.next().filter(|_| may_alter))
    };
    let numbers: Vec<Option<i16>> = heading.columns.iter().map(number).collect();
    let is_heard = |column: &Attribute| !column.is_logged || numbers.contains(&Some(column.number));
    (may_alter || known.columns.iter().all(is_heard)).then_some(numbers)
}
