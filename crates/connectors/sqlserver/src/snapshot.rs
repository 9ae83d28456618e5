//! One point in time for all readers.
//!
//! SQL Server cannot export a snapshot, and starts one when a transaction first reads a table. So a further
//! connection takes a share lock on every table for a moment. No write to them is open while it has those, and
//! snapshots that start meanwhile see them alike. If it cannot get them soon, one connection reads everything.
//!
//! Without ALLOW_SNAPSHOT_ISOLATION, a row could move between two statements, so each table is read by one.
//! Without READ_COMMITTED_SNAPSHOT it could even move past a running scan, so that statement keeps its locks.

use std::time::{Duration, Instant};

use rowferry_core::{Error, ErrorKind, Isolation, Locking, ReadOptions, Result};
use rowferry_sql::{Dialect, Role, Session, Table, TableId, open_several};

use crate::codec::decode::Rows;
use crate::session::{SqlServer, is_true, text};

/// Writers wait behind the request, so it gives up soon.
const GATE_WAIT: Duration = Duration::from_secs(1);
/// On the whole table, until the transaction ends.
const SHARE_LOCK: &str = " WITH (TABLOCK, HOLDLOCK)";

/// What a session's statements see of the tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Moving,
    /// Moving, but for the time of one read.
    LockedForEachRead,
    /// One moment, which no other session can join.
    Private,
    Snapshot,
    /// Nobody can write.
    Frozen,
}

pub struct Versioning {
    pub has_snapshots: bool,
    has_statement_snapshots: bool,
    is_frozen: bool,
    /// A replica that another server writes to. It ignores locks, and gives each statement a snapshot.
    is_secondary: bool,
}

impl SqlServer {
    pub fn versioning(&mut self) -> Result<Versioning> {
        let row = self.row(
            "SELECT snapshot_isolation_state, is_read_committed_snapshot_on, is_read_only, \
             CAST(DATABASEPROPERTYEX(DB_NAME(), 'Updateability') AS nvarchar(128)) \
             FROM sys.databases WHERE name = DB_NAME()",
        )?;
        // In Azure, what is read-only may well be a replica.
        let is_frozen = is_true(&row, 2) && !self.is_azure;
        Ok(Versioning {
            has_snapshots: is_true(&row, 0),
            has_statement_snapshots: is_true(&row, 1),
            is_frozen,
            is_secondary: !is_frozen && text(&row, 3) == "READ_ONLY",
        })
    }

    pub fn how_to_allow_snapshots(&self) -> String {
        format!("ALTER DATABASE {} SET ALLOW_SNAPSHOT_ISOLATION ON", self.dialect().quote(&self.database))
    }

    pub fn begin_reading(&mut self, options: &ReadOptions) -> Result<()> {
        let Versioning { has_snapshots, has_statement_snapshots, is_frozen, is_secondary } =
            self.versioning()?;
        let is_alone = is_secondary || options.is_bookmarked;
        let keeps_rows_in_place =
            has_statement_snapshots || is_secondary || options.locking != Locking::Snapshot;
        let (level, view) = match options.isolation {
            _ if is_frozen || options.locking == Locking::AllTables && !has_snapshots => {
                ("READ COMMITTED", View::Frozen)
            }
            Isolation::Snapshot if has_snapshots => {
                ("SNAPSHOT", if is_alone { View::Private } else { View::Snapshot })
            }
            Isolation::Snapshot if !keeps_rows_in_place => ("READ COMMITTED", View::LockedForEachRead),
            Isolation::Snapshot | Isolation::ReadCommitted => ("READ COMMITTED", View::Moving),
            Isolation::ReadUncommitted => ("READ UNCOMMITTED", View::Moving),
            Isolation::RepeatableRead => ("REPEATABLE READ", View::Moving),
            Isolation::Serializable => ("SERIALIZABLE", View::Private),
        };
        self.view = view;
        self.warn_of_limits(options, has_statement_snapshots);
        self.begin_at(level)
    }

    /// The catalog hides a security policy from the very users whose rows it filters.
    pub fn check_policies_are_seen(&mut self, options: &ReadOptions) -> Result<()> {
        let [definitions, policies] = ["VIEW DEFINITION", "ALTER ANY SECURITY POLICY"]
            .map(|right| format!("HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', '{right}')"));
        let rights = self.row(&format!("SELECT {definitions}, {policies}"))?;
        if is_true(&rights, 0) || is_true(&rights, 1) {
            return Ok(());
        }
        let problem = format!(
            "without VIEW DEFINITION on the database {}, row-level security could hide rows unnoticed",
            self.database
        );
        if options.may_miss_policies {
            tracing::warn!("{problem}");
            return Ok(());
        }
        Err(Error::usage(problem).with_hint(
            "GRANT VIEW DEFINITION to the user or, to copy the visible rows, select them with --query",
        ))
    }

    fn warn_of_limits(&self, options: &ReadOptions, has_statement_snapshots: bool) {
        let limit = match (self.view, options.isolation) {
            _ if options.locking != Locking::Snapshot => return,
            (View::LockedForEachRead, _) => {
                "each table is read at a moment of its own, while its writers wait"
            }
            (View::Moving, Isolation::Snapshot) => "each table is read at a moment of its own",
            (View::Moving, Isolation::ReadCommitted) if has_statement_snapshots => return,
            (View::Moving, _) => {
                tracing::warn!(
                    "at this --isolation, a row that is written meanwhile may be missed or read twice"
                );
                return;
            }
            _ => return,
        };
        let (database, cure) = (&self.database, self.how_to_allow_snapshots());
        tracing::warn!("the database {database} allows no snapshots, so {limit}; run {cure}");
    }

    /// Runs a query that must give each row once.
    pub fn scan(&mut self, query: &str, rows: &mut impl Rows) -> Result<()> {
        if self.view != View::LockedForEachRead {
            return self.run(query, rows).map(drop);
        }
        self.execute("SET DEADLOCK_PRIORITY LOW; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")?;
        self.run(query, rows)?;
        self.begin_at("READ COMMITTED")
    }

    pub fn begin_at(&mut self, level: &str) -> Result<()> {
        self.execute_all(&[
            "ROLLBACK",
            &format!("SET TRANSACTION ISOLATION LEVEL {level}"),
            "BEGIN TRANSACTION",
        ])
    }

    /// False if the tables are busy. In a deadlock it is we who give way.
    fn lock_for_a_moment(&mut self, tables: &[&Table]) -> Result<bool> {
        let impatience = format!("SET LOCK_TIMEOUT {}; SET DEADLOCK_PRIORITY LOW", GATE_WAIT.as_millis());
        self.execute_all(&[&impatience, "BEGIN TRANSACTION"])?;
        let started_at = Instant::now();
        for table in tables {
            match self.touch(&table.id, SHARE_LOCK) {
                Err(error) if !matches!(error.kind(), ErrorKind::Server | ErrorKind::Conflict) => {
                    return Err(error);
                }
                Ok(()) if started_at.elapsed() < GATE_WAIT => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn touch(&mut self, id: &TableId, hints: &str) -> Result<()> {
        self.rows(&format!("SELECT TOP (1) 1 FROM {}{hints}", self.dialect().table(id))).map(drop)
    }

    pub fn holder(&mut self, ids: &[TableId]) -> Result<Self> {
        if self.versioning()?.is_secondary {
            return Err(Error::usage("a secondary replica cannot keep writers out")
                .with_hint("read from the primary"));
        }
        let mut holder = self.beside()?;
        holder.execute("BEGIN TRANSACTION")?;
        ids.iter().try_for_each(|id| holder.touch(id, SHARE_LOCK)).map(|()| holder)
    }

    pub fn peers(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        let is_possible =
            matches!(self.view, View::Snapshot | View::Frozen) && tables.iter().all(|table| table.is_stored);
        let Some(first) = tables.first().filter(|_| is_possible) else { return Ok(Vec::new()) };
        let (settings, cancel, needs_gate) = (&self.settings, &self.cancel, self.view == View::Snapshot);
        let mut peers = open_several(most + usize::from(needs_gate), cancel, || {
            Self::open(settings, Role::Source, cancel)
        })?;
        peers.retain(|peer| peer.server == self.server);
        peers.iter_mut().for_each(|peer| peer.view = self.view);
        let Some(mut gate) = peers.pop_if(|_| needs_gate) else { return Ok(peers) };
        if peers.is_empty() || !gate.lock_for_a_moment(tables)? {
            tracing::info!("reading on one connection, as the tables could not be held still for a moment");
            return Ok(Vec::new());
        }
        for session in peers.iter_mut().chain([self]) {
            session.begin_at("SNAPSHOT")?;
            session.touch(&first.id, "")?;
        }
        // Only an answer shows that the locks have lasted.
        gate.execute("COMMIT").map(|()| peers)
    }
}
