//! One connection: opening it, waiting for locks, running statements and explaining their failures.

use std::io::ErrorKind::NotFound;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, ErrorKind, Result};
use rowferry_local::LockFile;
use rowferry_local::platform::FileId;
use rowferry_sql::{Dialect, Role, Row, Session};
use rusqlite::config::DbConfig;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::ValueRef;
use rusqlite::{OpenFlags, ffi};

use crate::catalog::Shape;
use crate::dialect::{IS_NEGATIVE_ZERO, SqliteDialect};
use crate::file::OpenFile;
use crate::settings::Settings;
use crate::snapshot::Snapshot;
use crate::statement::{Cell, Failure, Statement};
use crate::write::Target;

/// Holds the busy pages of indexes that are filled out of order, and bounds what a sort keeps in memory.
const SINK_CACHE_KIB: u32 = 8 << 10;
/// The rows of each index that ANALYZE looks at.
const ANALYSIS_LIMIT: u32 = 1000;
const INSTRUCTIONS_BETWEEN_POLLS: i32 = 20_000;

pub(crate) struct Connection {
    pub db: rusqlite::Connection,
    pub settings: Settings,
    pub role: Role,
    pub cancel: Cancel,
    pub dialect: SqliteDialect,
    /// `None` while an empty database in memory stands in for a sink file that does not exist yet.
    /// Declared after `db`, so that it is dropped after it.
    pub file: Option<OpenFile>,
    pub snapshot: Snapshot,
    /// By quoted name.
    pub targets: std::collections::HashMap<String, Target>,
    /// By name, as they were when tables were last described.
    pub shapes: std::collections::HashMap<String, Shape>,
    pub run_lock: Option<LockFile>,
    waits: Arc<Waits>,
    has_been_turned_away: bool,
}

/// Shared with SQLite's callbacks.
#[derive(Default)]
struct Waits {
    are_off: AtomicBool,
    /// SQLite takes a lock that it cannot get for spilling its cache as no failure: it lets the cache grow and
    /// waits again. This makes the statement stop instead.
    have_timed_out: AtomicBool,
}

impl Session for Connection {
    type Settings = Settings;
    type Dialect = SqliteDialect;

    fn open(settings: &Settings, role: Role, cancel: &Cancel) -> Result<Self> {
        let stand_in = rusqlite::Connection::open_in_memory();
        let mut connection = Self {
            db: stand_in.map_err(|error| Error::connection(format!("cannot start SQLite: {error}")))?,
            settings: settings.clone(),
            role,
            cancel: cancel.clone(),
            dialect: SqliteDialect::default(),
            file: None,
            snapshot: Snapshot::default(),
            targets: Default::default(),
            shapes: Default::default(),
            run_lock: None,
            waits: Arc::default(),
            has_been_turned_away: false,
        };
        let path = &settings.path;
        if role == Role::Sink && (settings.read_only || settings.immutable) {
            return Err(Error::usage(format!("the URL opens {} for reading only", path.display()))
                .with_hint("take mode=ro and immutable=1 out of the sink's URL"));
        }
        let has_folder =
            || path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
        match path.metadata() {
            Ok(metadata) if metadata.is_file() => connection.open_file(OpenFlags::empty())?,
            Ok(_) => return Err(Error::usage(format!("{} is not a file", path.display()))),
            Err(error) if error.kind() == NotFound && role == Role::Sink && has_folder() => {}
            Err(error) => return Err(Error::io(format!("open {}", path.display()), error)),
        }
        Ok(connection)
    }

    fn dialect(&self) -> &SqliteDialect {
        &self.dialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        // Taking the lock has begun the load's transaction, so all that was found out since still holds.
        if statement == self.dialect.begin() && !self.db.is_autocommit() {
            return Ok(());
        }
        self.rows(statement).map(drop)
    }

    fn execute_for_user(&mut self, sql: &str) -> Result<()> {
        self.commit_for_user()?;
        self.db.execute_batch(sql).map_err(|error| self.explain(error.into()))
    }

    fn commit_for_user(&mut self) -> Result<()> {
        if self.db.is_autocommit() { Ok(()) } else { self.execute("COMMIT") }
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.rows(query)
    }
}

impl Connection {
    /// A source too is opened for writing where the file allows it, with `query_only` on. Otherwise it could
    /// not roll back a crashed writer's journal, and would leave `-wal` and `-shm` files behind.
    fn open_file(&mut self, create: OpenFlags) -> Result<()> {
        let Settings { path, read_only, .. } = &self.settings;
        let access =
            if *read_only { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
        let flags = access | create | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        self.db = rusqlite::Connection::open_with_flags(self.settings.uri(), flags).map_err(|_| {
            Error::new(ErrorKind::Io, format!("cannot open {}", path.display()))
                .with_hint("check the rights on the file and on its folder")
        })?;
        let id = FileId::of(path).map_err(|error| Error::io(format!("open {}", path.display()), error))?;
        self.file = Some(OpenFile::new(id));
        self.configure().map_err(|error| self.explain(error.into()))?;
        self.dialect.is_utf16 = self.value("PRAGMA encoding")?.is_some_and(|name| name != "UTF-8");
        Ok(())
    }

    fn configure(&mut self) -> rusqlite::Result<()> {
        let (waits, cancel, timeout) =
            (Arc::clone(&self.waits), self.cancel.clone(), self.settings.busy_timeout);
        let mut started_at = Instant::now();
        self.db.busy_handler(Some(move |attempt: i32| {
            if attempt == 0 {
                started_at = Instant::now();
            }
            if waits.are_off.load(Ordering::Relaxed) || cancel.is_cancelled() {
                return false;
            }
            if waits.have_timed_out.fetch_or(started_at.elapsed() >= timeout, Ordering::Relaxed) {
                return false;
            }
            std::thread::sleep(Duration::from_millis(attempt.clamp(1, 10) as u64));
            true
        }))?;
        // Polled, because a call of sqlite3_interrupt between two statements would be lost.
        let (waits, cancel) = (Arc::clone(&self.waits), self.cancel.clone());
        let must_stop = move || cancel.is_cancelled() || waits.have_timed_out.load(Ordering::Relaxed);
        self.db.progress_handler(INSTRUCTIONS_BETWEEN_POLLS, Some(must_stop))?;

        if self.settings.is_one_file {
            self.db.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        }
        // Only a source gets the user's SQL. A sink's triggers may rely on the old reading of double quotes.
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, self.role == Role::Sink)?;
        self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
        self.db.create_scalar_function(IS_NEGATIVE_ZERO, 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
            Ok(matches!(call.get_raw(0), ValueRef::Real(real) if real == 0.0 && real.is_sign_negative()))
        })?;
        self.db.execute_batch(&match self.role {
            Role::Source => "PRAGMA query_only = ON".to_owned(),
            Role::Sink => {
                format!("PRAGMA cache_size = -{SINK_CACHE_KIB}; PRAGMA analysis_limit = {ANALYSIS_LIMIT}")
            }
        })
    }

    /// Takes the file's one write lock, creating the file if need be. It says no once, at once, so that the
    /// caller knows of the other writer, and waits when it is asked again.
    pub fn lock_for_writing(&mut self) -> Result<bool> {
        // A failed run removes the file that it created, even while another one is waiting for it.
        let is_in_place =
            |this: &Self| this.file.is_some() && this.file_id() == FileId::of(&this.settings.path).ok();
        if !is_in_place(self) {
            let is_new = !self.settings.path.exists();
            self.open_file(OpenFlags::SQLITE_OPEN_CREATE)?;
            if let Some(path) = self.settings.path.canonicalize().ok().filter(|_| is_new) {
                self.settings.created.get_or_init(|| path);
            }
        }
        if self.db.is_readonly("main").map_err(|error| self.explain(error.into()))? {
            return Err(Error::new(ErrorKind::Io, format!("{} is read-only", self.settings.path.display())));
        }
        self.waits.are_off.store(!self.has_been_turned_away, Ordering::Relaxed);
        let begun = self.db.execute_batch(self.dialect.begin()).map_err(Failure::from);
        self.waits.are_off.store(false, Ordering::Relaxed);
        match begun {
            Ok(()) if is_in_place(self) => {
                self.file.iter_mut().for_each(OpenFile::claim);
                return Ok(true);
            }
            Ok(()) => self.execute("ROLLBACK")?,
            Err(failure) if failure.code & 0xff == ffi::SQLITE_BUSY && !self.has_been_turned_away => {}
            Err(_) if !is_in_place(self) => {}
            Err(failure) => return Err(self.explain(failure)),
        }
        self.has_been_turned_away = true;
        Ok(false)
    }

    pub fn file_id(&self) -> Option<FileId> {
        self.file.as_ref().map(|file| file.id)
    }

    pub fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        self.cancel.check()?;
        Statement::prepare(&self.db, sql).map_err(|failure| self.explain(failure))
    }

    /// Calls `visit` on each row for as long as it returns true.
    #[inline(always)]
    pub fn scan(&self, query: &str, mut visit: impl FnMut(Cells<'_>) -> Result<bool>) -> Result<()> {
        let mut statement = self.prepare(query)?;
        while statement.step().map_err(|failure| self.explain(failure))?
            && visit(Cells { statement: &statement, connection: self })?
        {}
        Ok(())
    }

    pub fn rows(&self, query: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.scan(query, |cells| {
            let as_text = |column| {
                let (cell, mut text) = (cells.get(column)?, Vec::new());
                cell.value().write_text(&mut text);
                Ok((cell != Cell::Null).then(|| String::from_utf8_lossy(&text).into_owned()))
            };
            rows.push((0..cells.count()).map(as_text).collect::<Result<_>>()?);
            Ok(true)
        })?;
        Ok(rows)
    }

    /// Rows of `N` columns, with empty text for NULL.
    pub fn records<const N: usize>(&self, query: &str) -> Result<Vec<[String; N]>> {
        let record = |row: Row| {
            let mut cells = row.into_iter();
            std::array::from_fn(|_| cells.next().flatten().unwrap_or_default())
        };
        Ok(self.rows(query)?.into_iter().map(record).collect())
    }

    /// The first column of the first row, if there is one and it is not NULL.
    pub fn value(&self, query: &str) -> Result<Option<String>> {
        Ok(self.rows(query)?.into_iter().flatten().next().flatten())
    }

    pub fn integer(&self, query: &str) -> Result<Option<i64>> {
        Ok(self.value(query)?.and_then(|text| text.parse().ok()))
    }

    #[cold]
    pub fn explain(&self, Failure { code, message }: Failure) -> Error {
        let in_file = |kind| Error::new(kind, format!("{}: {message}", self.settings.path.display()));
        let error = match code & 0xff {
            ffi::SQLITE_BUSY | ffi::SQLITE_INTERRUPT if self.cancel.is_cancelled() => {
                return Error::cancelled();
            }
            ffi::SQLITE_BUSY | ffi::SQLITE_INTERRUPT => {
                Error::server(format!("{} is locked by another connection", self.settings.path.display()))
                    .with_hint(
                        "end its transaction, or wait longer with ?busy_timeout=MILLISECONDS in the URL",
                    )
            }
            _ if code == ffi::SQLITE_CONSTRAINT_PRIMARYKEY => {
                Error::data(format!("duplicate key: {message}"))
            }
            ffi::SQLITE_CONSTRAINT | ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG => Error::data(message),
            ffi::SQLITE_NOTADB | ffi::SQLITE_CORRUPT => in_file(ErrorKind::Data),
            ffi::SQLITE_FULL => in_file(ErrorKind::Io)
                .with_hint("make room beside the file, and in the folder for temporary files (TMPDIR)"),
            ffi::SQLITE_IOERR | ffi::SQLITE_CANTOPEN | ffi::SQLITE_READONLY | ffi::SQLITE_PERM => {
                in_file(ErrorKind::Io)
            }
            _ => Error::server(message),
        };
        error.with_code(code.to_string())
    }

    /// The file goes only while it is empty and we hold its lock, so never with another run's rows.
    fn remove_if_unused(&mut self, path: PathBuf) -> rusqlite::Result<()> {
        self.waits.are_off.store(true, Ordering::Relaxed);
        self.db.progress_handler(0, None::<fn() -> bool>)?;
        if !self.db.is_autocommit() {
            self.db.execute_batch("ROLLBACK")?;
        }
        // A read completes the rollback that a full disk has cut short.
        self.db.execute_batch("PRAGMA schema_version")?;
        // A state table that has come and gone leaves pages behind.
        let is_empty =
            || self.db.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0)) == Ok(true);
        if is_empty() {
            // Nothing is written. A journal on disk could be mistaken for that of the next file of this name.
            self.db.execute_batch("PRAGMA journal_mode = MEMORY; BEGIN IMMEDIATE")?;
            if is_empty() && FileId::of(&path).ok() == self.file_id() {
                std::fs::remove_file(&path)
                    .unwrap_or_else(|error| tracing::warn!("cannot remove {}: {error}", path.display()));
            }
        }
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.settings.created.get().cloned().map(|path| self.remove_if_unused(path))
        {
            tracing::debug!("leaving {} in place: {error}", self.settings.path.display());
        }
    }
}

/// The row that a scan has reached.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    statement: &'a Statement<'a>,
    connection: &'a Connection,
}

impl<'a> Cells<'a> {
    pub fn count(self) -> usize {
        self.statement.column_count()
    }

    #[inline(always)]
    pub fn get(self, column: usize) -> Result<Cell<'a>> {
        self.statement.cell(column).map_err(|failure| self.connection.explain(failure))
    }
}
