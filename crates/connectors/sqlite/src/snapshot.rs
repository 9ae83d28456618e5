//! One point in time for all readers, and keeping out of a sink's way in the same file.
//!
//! With a rollback journal nobody can commit while our first reader holds its shared lock, so further readers
//! see what it sees. In WAL mode writers go on. There a witness connection, which is in no transaction, reads
//! `data_version` before the first snapshot starts and again after the last one has: if the two are equal,
//! nothing was committed in between, and all the snapshots are one. If not, the first reader reads alone.

use std::collections::HashMap;

use rowferry_core::{Error, Result};
use rowferry_sql::{Dialect, Role, Session};

use crate::connection::Connection;
use crate::file::OpenFile;

const SPOOL: &str = "temp._rowferry_spool";

#[derive(Default)]
pub(crate) struct Snapshot {
    witness: Option<(Box<Connection>, Option<i64>)>,
    /// The temporary table that holds each query's rows.
    spools: HashMap<String, String>,
}

impl Snapshot {
    pub fn is_spooled(&self) -> bool {
        !self.spools.is_empty()
    }
}

impl Connection {
    pub fn start_snapshot(&mut self) -> Result<()> {
        if !self.db.is_autocommit() {
            return Ok(());
        }
        if self.is_in_wal_mode()? {
            let witness = Box::new(self.reopen()?);
            let version = witness.data_version()?;
            self.snapshot.witness = Some((witness, version));
        }
        self.start_reading()
    }

    /// Up to `most` more readers of this snapshot; none if that cannot be proved.
    pub fn join_snapshot(&self, most: usize) -> Result<Vec<Self>> {
        if self.snapshot.is_spooled() {
            return Ok(Vec::new());
        }
        let join = |_| {
            let mut reader = self.reopen().ok()?;
            (reader.file_id() == self.file_id() && reader.start_reading().is_ok()).then_some(reader)
        };
        let readers = (0..most).map_while(join).collect();
        let is_one_snapshot = match &self.snapshot.witness {
            Some((witness, version)) => {
                witness.file_id() == self.file_id() && witness.data_version()? == *version
            }
            None => !self.is_in_wal_mode()?,
        };
        self.cancel.check()?;
        Ok(if is_one_snapshot { readers } else { Vec::new() })
    }

    /// With a rollback journal, a sink can write no page to the file while anyone reads it. So if the sink is in
    /// this very file, the rows are first copied to a temporary table, and the snapshot is given up.
    /// Later tables are still of the same moment, because the sink holds the write lock.
    pub fn make_way_for_sink(&mut self, query: &str) -> Result<()> {
        if !self.is_the_sink() || self.snapshot.spools.contains_key(query) || self.is_in_wal_mode()? {
            return Ok(());
        }
        let spool = format!("{SPOOL}_{}", self.snapshot.spools.len());
        // Columns with no type keep every value as it is.
        let columns = numbered_columns(self.prepare(query)?.column_count());
        self.execute("PRAGMA query_only = OFF")?;
        self.execute(&format!("CREATE TABLE {spool} ({columns})"))?;
        self.execute(&format!("INSERT INTO {spool} {query}"))?;
        if !self.db.is_autocommit() {
            self.execute("COMMIT")?;
        }
        self.snapshot.spools.insert(query.to_owned(), spool);
        self.execute("PRAGMA query_only = ON")
    }

    /// The query that now gives the rows of `query`.
    pub fn current_query(&self, query: &str) -> String {
        self.snapshot.spools.get(query).map_or(query.to_owned(), |spool| format!("SELECT * FROM {spool}"))
    }

    /// A file has one lock for all its tables.
    pub fn open_lock_holder(&self) -> Result<Self> {
        if self.is_the_sink() || self.settings.read_only || self.settings.immutable {
            return Err(Error::usage(
                "writers cannot be kept out of a file that is read-only, or is the sink too",
            )
            .with_hint("leave the option out"));
        }
        let mut holder = self.reopen()?;
        holder.execute("PRAGMA query_only = OFF")?;
        holder.execute(self.dialect.begin()).map(|()| holder)
    }

    fn is_the_sink(&self) -> bool {
        self.file.as_ref().is_some_and(OpenFile::is_claimed)
    }

    /// BEGIN alone takes no snapshot: the first read does.
    fn start_reading(&mut self) -> Result<()> {
        self.execute("BEGIN")?;
        self.execute("SELECT 1 FROM main.sqlite_schema LIMIT 1")
    }

    fn reopen(&self) -> Result<Self> {
        Self::open(&self.settings, Role::Source, &self.cancel)
    }

    fn is_in_wal_mode(&self) -> Result<bool> {
        Ok(self.value("PRAGMA main.journal_mode")?.is_some_and(|mode| mode == "wal"))
    }

    fn data_version(&self) -> Result<Option<i64>> {
        self.integer("PRAGMA data_version")
    }
}

/// `c0, c1, …`
pub(crate) fn numbered_columns(count: usize) -> String {
    (0..count).map(|position| format!("c{position}")).collect::<Vec<_>>().join(", ")
}
