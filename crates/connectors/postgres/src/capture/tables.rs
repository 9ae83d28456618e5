//! The followed tables, and the connection on which their catalog is watched.

use std::time::{Duration, Instant};

use rowferry_core::Result;
use rowferry_core::change::{Changes, Event, Followed};

use super::message::Heading;
use super::position::{Lsn, Snapshot, Transaction};
use super::table::{Table, needs_copy};
use super::{layout, publication, slot};
use crate::session::Postgres;

/// Between looks at the catalog, which then take a few thousandths of a core.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const LOOK_INTERVAL_PER_TABLE: Duration = Duration::from_millis(40);

/// Changes when any table is created, dropped or renamed.
const NAMES: &str = "SELECT count(*), sum(hashtext(concat(oid, ' ', relnamespace::regnamespace, ' ', relname))) FROM pg_class \
                     WHERE relkind IN ('r', 'p') AND NOT relispartition AND relpersistence <> 't'";

pub struct Tables {
    pub session: Postgres,
    publication: String,
    pub all: Vec<Table>,
    /// No table is to be settled before this.
    pub next_due: Option<Lsn>,
    next_look: Instant,
    /// The transactions that had ended at the last look, and the names then.
    ended: rowferry_sql::Row,
    names: rowferry_sql::Row,
}

impl Tables {
    pub fn open(
        mut session: Postgres,
        publication: &str,
        followed: &[Followed],
        out: &mut Changes,
    ) -> Result<Self> {
        let open = |(number, followed)| Table::open(&mut session, number, followed, out);
        let all: Vec<Table> = followed.iter().enumerate().map(open).collect::<Result<_>>()?;
        let (publication, (ended, names)) = (publication.to_owned(), Default::default());
        let mut tables =
            Self { session, publication, all, next_due: None, next_look: Instant::now(), ended, names };
        tables.look(out)?;
        Ok(tables)
    }

    /// Looks for what has changed in the catalog, if it is time to.
    pub fn look(&mut self, out: &mut Changes) -> Result<()> {
        if Instant::now() < self.next_look {
            return Ok(());
        }
        let ended = self.session.row("SELECT txid_current_snapshot()")?;
        if ended != self.ended {
            let names = self.session.row(NAMES)?;
            if names != self.names {
                out.events.push(Event::TablesChanged);
            }
            // Reading again would put the settling off, perhaps for ever.
            let is_settled = |&number: &usize| self.all[number].due.is_none() && !self.all[number].is_stopped;
            let settled: Vec<usize> = (0..self.all.len()).filter(is_settled).collect();
            (self.names, self.ended) = (names, if self.next_due.is_none() { ended } else { Vec::new() });
            self.read(&settled, out)?;
        }
        let count: usize = self.all.iter().map(|table| table.bookmark.layout.members.len()).sum();
        self.next_look = Instant::now() + LOOK_INTERVAL + LOOK_INTERVAL_PER_TABLE * count as u32;
        Ok(())
    }

    fn read(&mut self, numbers: &[usize], out: &mut Changes) -> Result<()> {
        let names = numbers.iter().map(|&number| &self.all[number].followed.table);
        let (snapshot, layouts) = layout::read(&mut self.session, names)?;
        let mut head = None;
        for (&number, now) in numbers.iter().zip(layouts) {
            let table = &mut self.all[number];
            let now = now.map(|now| now.scoped(table.followed.own_rows_only));
            table.seen_in = snapshot.clone();
            if now.is_none() || now != table.now {
                head = Some(head.map_or_else(|| slot::head(&mut self.session), Ok)?);
                (table.now, table.due, self.next_due) = (now, head, self.next_due.or(head));
                let verdict = table.anticipate(&mut self.session, &self.publication, out);
                table.unless_stopped(verdict, out)?;
            }
        }
        Ok(())
    }

    /// Has the table's catalog be no older than the transaction, which is sent a moment before it becomes visible.
    pub fn catch_up(&mut self, number: usize, transaction: Transaction, out: &mut Changes) -> Result<()> {
        if self.all[number].seen_in.holds(transaction) {
            return Ok(());
        }
        let what = format!("the transaction {} to become visible at the source", transaction.xid);
        publication::wait_for(&mut self.session, &what, |session| {
            let row = session.row(&format!("SELECT {}", Snapshot::COLUMNS))?;
            Ok(Snapshot::in_row(&row)?.holds(transaction))
        })?;
        self.read(&[number], out)
    }

    /// The tables that have this one among their members.
    pub fn owners(&self, oid: u32) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(move |&number| self.all[number].bookmark.layout.members.contains_key(&oid))
    }

    /// Looks into a change to a table that is no known member. It is of a new partition, of one that has come and
    /// gone, or of a table that is no longer followed.
    pub fn place_stray(
        &mut self,
        (oid, heading): (u32, &Heading),
        transaction: Transaction,
        out: &mut Changes,
    ) -> Result<()> {
        let is_concerned = |&number: &usize| {
            let Table { bookmark, is_stopped, .. } = &self.all[number];
            !is_stopped && bookmark.layout.is_open(&self.publication) && !bookmark.snapshot.holds(transaction)
        };
        let concerned: Vec<usize> = (0..self.all.len()).filter(is_concerned).collect();
        concerned.iter().try_for_each(|&number| self.catch_up(number, transaction, out))?;
        if self.owners(oid).next().is_some() {
            return Ok(());
        }
        let has_it = |table: &Table| table.now.as_ref().is_some_and(|now| now.members.contains_key(&oid));
        let is_placed = concerned.iter().any(|&number| has_it(&self.all[number]));
        for number in concerned {
            let table = &mut self.all[number];
            let Some(now) = table.now.as_ref().filter(|_| !table.is_stopped) else { continue };
            let mut lasting = table
                .bookmark
                .layout
                .columns
                .iter()
                .filter(|column| column.is_logged && now.named(&column.name).is_some());
            let is_alike =
                lasting.all(|column| heading.columns.iter().any(|heard| heard.name == column.name));
            if has_it(table) || !is_placed && is_alike {
                table.unless_stopped::<()>(
                    needs_copy("it gained a partition, whose rows the log may not have"),
                    out,
                )?;
            }
        }
        Ok(())
    }

    /// Settles the tables that are due at this position.
    pub fn settle(&mut self, position: Lsn, out: &mut Changes) -> Result<()> {
        for table in self.all.iter_mut().filter(|table| table.due.is_some_and(|due| due <= position)) {
            let verdict = table.settle(&mut self.session, &self.publication, out);
            table.unless_stopped(verdict, out)?;
        }
        self.next_due = self.all.iter().filter_map(|table| table.due).min();
        Ok(())
    }
}
