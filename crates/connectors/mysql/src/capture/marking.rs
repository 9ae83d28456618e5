//! Finds the place in the log at which a snapshot stands.
//!
//! A transaction is written to the log first and shows in the engine later, so the log's end is not that place.
//!
//! - MariaDB names a snapshot's own place. We wait for one that is not before the log's end as it was when we began,
//!   since the stream may have been there already. Its XA commits reach the engine out of turn, so a server that has
//!   had one is treated as MySQL is.
//! - On MySQL another connection takes read locks on the tables. It gets them only when every transaction that has
//!   written to them is over, prepared ones included. Under the locks the log's end is the place, for these tables.
//! - A table without snapshots stays locked while it is read.
//!
//! The definitions are read before the snapshot and after it. If they are equal, they hold at its place.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rowferry_core::{Error, ErrorKind, Isolation, Locking, ReadOptions, Result};
use rowferry_sql::{Dialect, Session, Table, TableId};

use super::bookmark::{Described, Taken};
use super::lookup::Lookup;
use super::position::{Place, Spot};
use crate::protocol::{code, number, text};
use crate::session::MySql;
use crate::snapshot::{BEGIN, BRIEF_WAIT_SECONDS};

const ATTEMPTS: usize = 15;
const COMMIT_PAUSE: Duration = Duration::from_millis(10);
/// Lets the writers through that have queued behind a lock that we did not get.
const LOCK_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Marking {
    before: Vec<(TableId, Described)>,
    /// Whether the snapshot may move only under locks.
    pub needs_locks: bool,
    /// Where the log ended under the locks.
    pub locked_at: Option<Place>,
    /// Keeps the tables without snapshots locked.
    pub holder: Option<Arc<Mutex<MySql>>>,
}

impl Marking {
    pub fn tables_with_snapshots(&self) -> Vec<TableId> {
        self.before.iter().filter(|(_, own)| own.is_innodb).map(|(id, _)| id.clone()).collect()
    }

    /// Only an answer shows that the holder, and so its lock, lasted until now.
    pub fn confirm_lock(&self) -> Result<()> {
        self.holder.as_ref().map_or(Ok(()), |holder| holder.lock().execute("DO 0"))
    }
}

impl MySql {
    pub fn begin_marked(&mut self, tables: &[TableId], options: &ReadOptions) -> Result<()> {
        if !matches!(options.isolation, Isolation::Snapshot | Isolation::RepeatableRead) {
            return Err(Error::usage("changes can be followed only from a snapshot")
                .with_hint("leave out --isolation"));
        }
        let described =
            tables.iter().cloned().zip(self.describe_for_log(&tables.iter().collect::<Vec<_>>())?);
        let before: Vec<_> = described.filter_map(|(id, own)| Some((id, own.ok()??))).collect();
        let unstable: Vec<TableId> =
            before.iter().filter(|(_, own)| !own.is_innodb).map(|(id, _)| id.clone()).collect();
        self.reading.marking = Marking { before, needs_locks: true, locked_at: None, holder: None };
        if options.locking == Locking::AllTables || self.reading.marking.before.is_empty() {
            self.execute(BEGIN)?;
            self.reading.marking.locked_at = Some(self.log_status()?.spot.place);
            return Ok(());
        }
        if !unstable.is_empty() {
            self.reading.marking.holder = Some(Arc::new(Mutex::new(self.lock_when_free(&unstable, true)?)));
        } else if self.server().is_mariadb && !self.has_had_xa()? && self.begin_at_end()? {
            self.reading.marking.needs_locks = false;
            return Ok(());
        }
        let stable = self.reading.marking.tables_with_snapshots();
        let holder = if stable.is_empty() { None } else { Some(self.lock_when_free(&stable, false)?) };
        self.execute(BEGIN)?;
        self.reading.marking.locked_at = Some(self.log_status()?.spot.place);
        holder.map_or(Ok(()), |mut holder| holder.execute("UNLOCK TABLES"))
    }

    fn begin_at_end(&mut self) -> Result<bool> {
        let end = self.log_status()?.spot.place;
        for _ in 0..ATTEMPTS {
            self.execute(BEGIN)?;
            if self.snapshot_place()? >= Some(end) {
                return Ok(true);
            }
            self.cancel.sleep(COMMIT_PAUSE)?;
        }
        Ok(false)
    }

    fn has_had_xa(&mut self) -> Result<bool> {
        Ok(number(&self.query("SHOW GLOBAL STATUS LIKE 'Com_xa_commit'")?.concat(), 1) != Some(0u64))
    }

    /// Some versions build the answer in memory that all sessions share, so it must come twice.
    fn snapshot_place(&mut self) -> Result<Option<Place>> {
        let mut last = Vec::new();
        for _ in 0..ATTEMPTS {
            let cells = self.query("SHOW STATUS LIKE 'binlog_snapshot_%'")?.concat();
            if cells == last {
                return Ok(
                    number(&cells, 3).and_then(|offset| Some(Spot::new(text(&cells, 1), offset)?.place))
                );
            }
            last = cells;
        }
        Ok(None)
    }

    /// `is_for_reading` says that the tables will be read under the lock.
    fn lock_when_free(&mut self, tables: &[TableId], is_for_reading: bool) -> Result<Self> {
        // Under MariaDB's plain read lock, our reader would queue behind the first writer that waits for it.
        let flushes = is_for_reading && self.server().is_mariadb;
        let names = Vec::from_iter(tables.iter().map(|id| self.dialect.table(id))).join(", ");
        let mut holder = Lookup::beside(self).connect()?;
        for _ in 0..ATTEMPTS {
            let locked = match flushes {
                true => holder.execute(&format!(
                    "SET STATEMENT lock_wait_timeout = {BRIEF_WAIT_SECONDS} FOR FLUSH TABLES {names} WITH READ LOCK"
                )),
                false => holder.lock(&tables.iter().collect::<Vec<_>>(), BRIEF_WAIT_SECONDS),
            };
            let Err(error) = locked else { return Ok(holder) };
            if matches!(error.code(), Some(code::DATABASE_DENIED | code::PRIVILEGE_DENIED)) {
                let schemas = BTreeSet::from_iter(tables.iter().map(|id| self.dialect.quote(&id.schema)));
                let rights = schemas.iter().map(|schema| format!("LOCK TABLES ON {schema}.*"));
                let account = self.account()?;
                let grant = |right| format!("GRANT {right} TO {account};");
                let grants = rights.chain(flushes.then(|| "RELOAD ON *.*".to_owned())).map(grant);
                return Err(Error::usage(
                    "the snapshot's place in the log can be found only under a read lock",
                )
                .with_hint(Vec::from_iter(grants).join(" ")));
            }
            if error.code() != Some(code::LOCK_TIMEOUT) && error.kind() != ErrorKind::Conflict {
                return Err(error);
            }
            holder.execute("ROLLBACK")?;
            tracing::info!("waiting for a transaction that has written to the tables to end");
            self.cancel.sleep(LOCK_PAUSE)?;
        }
        Err(Error::new(ErrorKind::Conflict, "a transaction that has written to the tables stays open")
            .with_hint("look for it in information_schema.innodb_trx, and with XA RECOVER"))
    }

    pub fn snapshot_bookmarks(&mut self, tables: &[&Table]) -> Result<Vec<String>> {
        let again = |cause: String| Error::new(ErrorKind::Conflict, cause).with_hint("run the command again");
        let needs_locks = self.reading.marking.needs_locks;
        let place = match needs_locks {
            true => self.reading.marking.locked_at,
            false if self.has_had_xa()? => None,
            false => self.snapshot_place()?,
        };
        let place = place.ok_or_else(|| again("the snapshot's place in the log is not certain".into()))?;
        let taken = Taken { server: self.server().log_name.clone(), place, holds_rows: true };
        let ids: Vec<&TableId> = tables.iter().map(|table| &table.id).collect();
        let before: HashMap<_, _> = self.reading.marking.before.iter().cloned().collect();
        let mut all = Vec::new();
        for (id, now) in ids.iter().zip(self.describe_for_log(&ids)?) {
            let now = now.map_err(|error| error.context(format!("table {id}")))?;
            if now.as_ref() != before.get(*id) {
                return Err(again(format!("the table {id} was altered as its snapshot began")));
            }
            all.push(self.bookmark(id, now, &taken)?);
        }
        Ok(all)
    }
}
