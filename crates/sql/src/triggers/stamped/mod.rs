//! A backlog for databases that have many writers, and no transaction ids or snapshots to tell what has committed.
//!
//! Each followed table has a table of *entries*, with its columns twice: the old row and the new. A trigger adds one
//! entry for a change, with an `id` from the pipeline's sequence and no batch. Entries commit in any order of ids, so
//! it is the reader who numbers them. It *stamps* the committed ones with the next batch's number until a search finds
//! none left, and then *seals* that batch with a row in the backlog table. The seals have one writer at a time, so the
//! positions, witnesses and deletions of the parent module work on them.
//!
//! - An entry that commits late has no stamp until then, so it is never passed over.
//! - When the last search starts, each transaction with a stamped entry has committed, and so has each that it waited
//!   for or read from. The search would find their other entries. So a batch is whole transactions, with all that they
//!   depend on. It is given as one transaction, in the order of ids: a row's lock keeps its changes in that order.
//! - A search may wait for open transactions, or pass over their entries. No writer waits for one.
//! - A snapshot notes the last seal that it sees, and the ids of the later entries that it sees. It holds just those.
//!
//! An engine implements [`Stamped`], and sets [`Extract::TRIGGERS`] to [`TriggerSupport::FULL`](super::TriggerSupport).
//! Its session must run `COMMIT` and `ROLLBACK`, and its dialect's `begin`.

mod entries;
mod reading;
mod wiring;

use std::collections::{BTreeMap, HashSet};

use rowferry_core::change::{Followed, SourceTable};
use rowferry_core::value::Timestamp;
use rowferry_core::{Column, Error, Kind, Result};
use serde::{Deserialize, Serialize};
pub use wiring::{Wiring, Words};

use super::hook::{Coverage, Entry, Look, PushRow, Site, Subject, TableShape, Triggers, Window};
use crate::{Dialect, Extract, Replica, Table, TableId};

/// One of the pipeline's triggers, as the catalog has it.
pub struct Trigger {
    /// As `DROP TRIGGER` names it.
    pub id: TableId,
    pub table: TableId,
    pub is_enabled: bool,
    /// Changes if it is replaced and, where the catalog tells, if it has been disabled for a while.
    pub version: String,
    /// Changes when the table loses rows unseen, as by `TRUNCATE`; empty if the catalog does not tell.
    pub storage: String,
}

/// What an engine supplies. [`Replica::is_locked_out`] must know its errors for a lock that was not granted.
pub trait Stamped: Extract + Replica {
    /// The last letters of the names of a table's triggers. As a rule, each is the [`op`](super::op) that it writes.
    const LETTERS: &'static [u8] = b"IUD";

    /// Whether its triggers are those of [`Wiring::insert_watching_keys`].
    const WATCHES_KEYS: bool = false;

    fn words(&self) -> Words;

    /// Another connection, which may write, reads committed rows, and waits only briefly for a lock.
    fn open_writer(&self) -> Result<Self>;

    /// Fails unless triggers can be had in this database.
    fn check_for_triggers(&mut self) -> Result<()> {
        Ok(())
    }

    /// Why a table cannot be followed, such as a column that no trigger gets. Views are refused anyway.
    fn refusal(&self, _table: &Table) -> Option<Error> {
        None
    }

    /// See [`Triggers::misses_truncation`].
    fn truncation_gap(&self, _table: &Table) -> Option<&'static str> {
        None
    }

    /// The triggers whose names start with this text, in any schema.
    fn list_triggers(&mut self, prefix: &str) -> Result<Vec<Trigger>>;

    fn has_sequence(&mut self, id: &TableId) -> Result<bool>;

    /// Creates the table of entries: see [`Wiring::declared`] and [`Wiring::derived`].
    fn create_entries(&mut self, wiring: &Wiring<'_, Self::Dialect>) -> Result<Vec<String>>;

    /// Creates one trigger, which fires after the change, and before the table's other triggers if that can be had.
    /// It must wait for the table's open writers. See [`Wiring::insert`] and [`Wiring::select`].
    fn create_trigger(&mut self, wiring: &Wiring<'_, Self::Dialect>, letter: u8) -> Result<Vec<String>>;

    /// Inside a snapshot, makes it see each table at the same moment as its entries. Where that takes locks, the
    /// tables' come first.
    fn hold_for_bookmarks(&mut self, _tables: &[&Table]) -> Result<()> {
        Ok(())
    }

    /// A table as the snapshot's queries name it.
    fn as_of_snapshot(&self, table: &str) -> String {
        table.to_owned()
    }

    /// How the entries' column of this name is selected, and as what [`Extract::read`] is to give it.
    fn reading(&self, name: &str, column: &Column) -> (String, Column) {
        (name.to_owned(), column.clone())
    }

    /// The microseconds by which [`Words::now`] is ahead of UTC.
    fn clock_offset(&mut self) -> Result<i64> {
        Ok(0)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Shape {
    columns: String,
    nullable: Vec<bool>,
    key: Vec<usize>,
    storage: String,
}

impl TableShape for Shape {
    fn change_to(&self, now: &Self) -> Option<&'static str> {
        match () {
            _ if (&self.columns, &self.nullable) != (&now.columns, &now.nullable) => {
                Some("its columns were altered")
            }
            _ if self.key != now.key => Some("its key was altered"),
            _ if self.storage != now.storage && !now.storage.is_empty() => {
                Some("it was truncated or rewritten")
            }
            _ => None,
        }
    }
}

fn id_of(table: &SourceTable) -> TableId {
    TableId { schema: table.schema.clone(), name: table.name.clone() }
}

/// Each table as it is now, with the triggers that have been made for its name; `None` if it is gone.
fn find<S: Stamped>(session: &mut S, site: &Site, tables: &[Followed]) -> Result<Vec<Option<Found>>> {
    let ids: Vec<TableId> = tables.iter().map(|own| id_of(&own.table)).collect();
    let entries: Vec<TableId> = tables.iter().map(|own| site.entries(&own.table)).collect();
    let (exist, have_entries) = (session.have_tables(&ids)?, session.have_tables(&entries)?);
    let present: Vec<TableId> =
        ids.into_iter().zip(&exist).filter(|(_, exists)| **exists).map(|(id, _)| id).collect();
    let mut described = if present.is_empty() { Vec::new() } else { session.tables(&present)? }.into_iter();
    let mut all = session.list_triggers(&site.prefix)?;
    let found = |((followed, exists), has_entries): ((&Followed, bool), bool)| {
        let (table, stem) = (exists.then(|| described.next())??, site.stem(&followed.table));
        let triggers = all.extract_if(.., |trigger| trigger.id.name.starts_with(&stem)).collect();
        Some(Found { table, triggers, has_entries })
    };
    Ok(tables.iter().zip(exist).zip(have_entries).map(found).collect())
}

struct Found {
    table: Table,
    triggers: Vec<Trigger>,
    has_entries: bool,
}

impl Found {
    fn look<S: Stamped>(&self, session: &S) -> Look<Shape> {
        let Self { table, triggers, has_entries } = self;
        let columns = wiring::fingerprint(table);
        let is_armed = *has_entries
            && triggers.len() == S::LETTERS.len()
            && triggers.iter().all(|trigger| trigger.is_enabled && trigger.table == table.id);
        let versions = triggers.iter().map(|trigger| (trigger.id.name.clone(), trigger.version.clone()));
        let is_a_view = || Error::usage("it is no stored table, so triggers would not see its changes");
        Look {
            triggers: is_armed.then(|| versions.collect::<BTreeMap<_, _>>()),
            is_outdated: triggers.iter().any(|trigger| !trigger.id.name.contains(&columns)),
            refusal: if table.is_view || !table.is_stored {
                Some(is_a_view())
            } else {
                session.refusal(table)
            },
            shape: Shape {
                columns,
                nullable: table.columns.iter().map(|column| column.nullable).collect(),
                key: table.key.clone(),
                storage: triggers.first().map(|trigger| trigger.storage.clone()).unwrap_or_default(),
            },
        }
    }
}

fn dropping(dialect: &impl Dialect, triggers: &[Trigger], entries: Option<&TableId>) -> Vec<String> {
    let triggers = triggers.iter().map(|trigger| format!("DROP TRIGGER {}", dialect.table(&trigger.id)));
    triggers.chain(entries.map(|id| format!("DROP TABLE {}", dialect.table(id)))).collect()
}

impl<S: Stamped> Triggers for S {
    type Shape = Shape;
    type Decoder = ();
    type Cursor = reading::Cursor;

    const NUMBER: &'static str = "id";
    const OPEN_NUMBERS: &'static str = "''";
    const CHECKS_ORDER: bool = true;
    const HIDES_DISPLACING: bool = !S::WATCHES_KEYS;

    fn begin_altering(&self) -> &'static str {
        self.dialect().begin()
    }

    fn own_table(&mut self, prefix: &str, purpose: &str) -> Result<TableId> {
        Ok(TableId { schema: self.default_schema()?, name: format!("{prefix}_{purpose}") })
    }

    fn open_for_backlog(&self) -> Result<Self> {
        self.open_writer()
    }

    fn check_database(&mut self) -> Result<()> {
        self.check_for_triggers()
    }

    fn creation(&mut self, site: &Site, _: &[Followed]) -> Result<Vec<String>> {
        let (dialect, Words { integer, sequence_options, .. }) = (self.dialect(), self.words());
        let (backlog, sequence) = (dialect.table(&site.backlog), dialect.table(&wiring::sequence(site)));
        Ok(vec![
            format!("CREATE TABLE {backlog} (id {integer} NOT NULL PRIMARY KEY, made_at {integer} NOT NULL)"),
            format!("INSERT INTO {backlog} (id, made_at) VALUES (0, {})", Timestamp::now().0),
            format!("CREATE SEQUENCE {sequence} {sequence_options}"),
        ])
    }

    fn removal(&mut self, site: &Site) -> Result<Vec<String>> {
        let (dialect, sequence, mut statements) =
            (self.dialect().clone(), wiring::sequence(site), Vec::new());
        if self.has_sequence(&sequence)? {
            statements.push(format!(
                "DROP SEQUENCE {}{}",
                dialect.table(&sequence),
                self.words().after_drop_sequence
            ));
        }
        let tables = [site.released.clone(), site.backlog.clone()];
        for (id, _) in tables.iter().zip(self.have_tables(&tables)?).filter(|(_, exists)| *exists) {
            statements.extend(dropping(&dialect, &[], Some(id)));
        }
        Ok(statements)
    }

    fn arming(&mut self, site: &Site, followed: &Followed) -> Result<Vec<String>> {
        let Some(found) = find(self, site, std::slice::from_ref(followed))?.pop().flatten() else {
            return Ok(Vec::new());
        };
        let look = found.look(self);
        if look.triggers.is_some() && !look.is_outdated {
            return Ok(Vec::new());
        }
        let (dialect, entries) = (self.dialect().clone(), site.entries(&followed.table));
        let wiring = Wiring::new(&dialect, self.words(), site, &followed.table, &found.table);
        let mut statements = dropping(&dialect, &found.triggers, found.has_entries.then_some(&entries));
        statements.extend(self.create_entries(&wiring)?);
        for &letter in S::LETTERS {
            statements.extend(self.create_trigger(&wiring, letter)?);
        }
        Ok(statements)
    }

    fn disarming(&mut self, site: &Site, kept: &[Followed]) -> Result<Vec<Vec<String>>> {
        let kept: HashSet<String> = kept.iter().map(|own| site.stem(&own.table)).collect();
        let stem_of = |id: &TableId| id.name[..id.name.rfind('_').map_or(0, |at| at + 1)].to_owned();
        let mut groups: BTreeMap<String, (Vec<Trigger>, Option<TableId>)> = BTreeMap::new();
        for trigger in self.list_triggers(&site.prefix)? {
            groups.entry(stem_of(&trigger.id)).or_default().0.push(trigger);
        }
        for id in entries::list(self, site)? {
            groups.entry(stem_of(&id)).or_default().1.replace(id);
        }
        let unwanted = groups.iter().filter(|(stem, _)| !kept.contains(*stem));
        Ok(unwanted
            .map(|(_, (triggers, entries))| dropping(self.dialect(), triggers, entries.as_ref()))
            .collect())
    }

    fn look(&mut self, site: &Site, tables: &[Followed]) -> Result<Vec<Option<Look<Shape>>>> {
        Ok(find(self, site, tables)?.into_iter().map(|found| Some(found?.look(self))).collect())
    }

    fn misses_truncation(&self, table: &Table) -> Option<&'static str> {
        self.truncation_gap(table)
    }

    fn coverage(&mut self, table: &Table, _: &Shape) -> Result<Coverage> {
        Ok(Coverage { key: table.key.clone(), unlogged: Vec::new() })
    }

    fn decoder(_: &Column, _: Option<&Kind>) {}

    fn gather(&mut self, site: &Site, subjects: Option<&[Subject]>, is_thorough: bool) -> Result<bool> {
        let tables = match subjects {
            Some(subjects) => subjects.iter().map(|subject| subject.entries.clone()).collect(),
            None => entries::list(self, site)?,
        };
        entries::gather(self, site, &tables, is_thorough)
    }

    fn hold(&mut self, tables: &[&Table]) -> Result<()> {
        self.hold_for_bookmarks(tables)?;
        match tables.iter().all(|table| self.holds_still(table)) {
            true => Ok(()),
            false => Err(Error::usage(
                "the snapshot is not of one moment, so the changes could not go on from it",
            )
            .with_hint(
                "leave out --isolation, allow snapshots in the database, and use another one as the sink",
            )),
        }
    }

    fn held_beyond(&mut self, site: &Site, table: &SourceTable, last: i64) -> Result<Vec<i64>> {
        entries::seen_beyond(self, &site.entries(table), last)
    }

    fn seen_by_snapshot(&self, table: &str) -> String {
        self.as_of_snapshot(table)
    }

    fn count_waiting(&mut self, site: &Site, last: i64) -> Result<Option<(u64, Vec<TableId>)>> {
        let tables = entries::list(self, site)?;
        let found = entries::search(self, &tables, &format!("batch > {last}"))?;
        Ok(Some((found.iter().map(|range| range.count.unsigned_abs()).sum(), tables)))
    }

    fn discard(&mut self, subjects: &[Subject], last: i64) -> Result<()> {
        entries::discard(
            self,
            &subjects.iter().map(|subject| subject.entries.clone()).collect::<Vec<_>>(),
            last,
        )
    }

    fn open_batch(&mut self, _: &Site, window: &Window<'_>) -> Result<reading::Cursor> {
        Ok(reading::Cursor::new(window, self.clock_offset()?))
    }

    fn read_batch(
        &mut self,
        cursor: &mut reading::Cursor,
        visit: impl FnMut(Entry, PushRow<'_, ()>) -> Result<bool>,
    ) -> Result<bool> {
        cursor.read(self, visit)
    }
}
