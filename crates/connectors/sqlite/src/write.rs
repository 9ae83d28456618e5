//! Loading batches through prepared INSERT statements of many rows each.

use std::sync::mpsc;

use rowferry_core::{Batches, Cells, Error, LoadPlan, Result, Value, row_label};
use rowferry_local::LockFile;
use rowferry_sql::{Dialect, Load};
use rusqlite::ffi;

use crate::connection::Connection;
use crate::statement::{Failure, Insert, Parameter};
use crate::storage::Storage;
use crate::types::Declared;

/// Enough to spread a statement's fixed cost, and few enough for its registers to stay in the processor's cache.
const PARAMETERS_PER_STATEMENT: usize = 512;
const MOST_ROWS_PER_STATEMENT: usize = 64;
const WRITEBACK_BYTES: usize = 24 << 20;
/// Starts the name of a pipeline's lock.
const RUN_LOCK: &str = "run ";

/// What the catalog said about the existing sink table.
pub(crate) struct Target {
    /// Whether an insert does nothing but store rows.
    pub is_plain: bool,
    pub is_view: bool,
    pub hides_conflicts: bool,
}

impl Load for Connection {
    const COUNTED_UPDATE: Option<rowferry_sql::CountedUpdate<Self>> =
        Some(|session, update| session.rows(update).map(|_| session.db.changes()));

    fn is_absent(&self) -> bool {
        self.file.is_none()
    }

    fn lock_name(&self, name: &str) -> String {
        format!("{RUN_LOCK}{name}")
    }

    /// The file's write lock stands for those of its tables. It ends with each commit, so a pipeline has its own.
    fn try_lock(&mut self, names: &[String]) -> Result<bool> {
        let wanted =
            names.iter().find_map(|name| name.strip_prefix(RUN_LOCK)).filter(|_| self.run_lock.is_none());
        let run_lock = wanted.map(|name| LockFile::beside(&self.settings.path, name));
        // What keeps the database from being written explains more than what keeps a file beside it from being made.
        if matches!(run_lock, Some(Ok(None))) || self.db.is_autocommit() && !self.lock_for_writing()? {
            return Ok(false);
        }
        if let Some(run_lock) = run_lock {
            self.run_lock = run_lock?;
        }
        Ok(true)
    }

    /// A file has one writer at a time, so there is nothing to gain by letting go.
    fn unlock(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn blames_a_row(error: &Error) -> bool {
        let code = error.code().and_then(|code| code.parse::<i32>().ok());
        code.is_some_and(|code| {
            matches!(code & 0xff, ffi::SQLITE_CONSTRAINT | ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG)
        })
    }

    fn load(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let (wake, woken) = mpsc::sync_channel(1);
        std::thread::scope(|scope| {
            // The disk works while we do, so the commit has little left to wait for. The commit's own sync
            // reports any failure.
            if let Some(file) = self.file.as_ref().and_then(|file| file.descriptor(&self.settings.path)) {
                scope.spawn(move || woken.iter().try_for_each(|()| file.sync_data()));
            }
            let mut unsynced_bytes = 0;
            let mut batches = batches.inspect(move |batch| {
                unsynced_bytes += batch.as_ref().map_or(0, |batch| batch.byte_count);
                if unsynced_bytes >= WRITEBACK_BYTES && wake.try_send(()).is_ok() {
                    unsynced_bytes = 0;
                }
            });
            self.insert(plan, &mut batches)
        })
    }
}

impl Connection {
    fn insert(&self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let target = self.targets.get(&plan.destination);
        // OR FAIL overrides ON CONFLICT clauses, needs no statement journal, and counts the rows before the one
        // that failed. But it would override those in triggers too, so it is forced on them only where it must be.
        let (verb, group_size) = match target {
            Some(Target { is_plain: false, hides_conflicts: true, .. }) => ("INSERT OR ABORT", 1),
            Some(Target { is_plain: false, .. }) => ("INSERT", 1),
            _ => (
                "INSERT OR FAIL",
                (PARAMETERS_PER_STATEMENT / plan.columns.len()).clamp(1, MOST_ROWS_PER_STATEMENT),
            ),
        };
        // SQLite does not count what a view's trigger writes.
        let is_counted = !target.is_some_and(|target| target.is_view);
        let storages: Vec<Storage> = (plan.columns.iter())
            .map(|column| Storage::new(&Declared::of(&column.column_type).unwrap_or_default(), column.kind()))
            .collect();
        let mut group = self.prepare_insert(verb, plan, group_size)?;
        let mut single = self.prepare_insert(verb, plan, 1)?;
        let mut written = 0;
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            let mut first = 0;
            while first < batch.row_count {
                let (insert, row_count) = if batch.row_count - first >= group_size {
                    (&mut group, group_size)
                } else {
                    (&mut single, 1)
                };
                insert
                    .run(|row, column| parameter(storages[column], &columns[column], first + row))
                    .map_err(|failure| self.explain_insert(failure, plan, &columns, first, row_count))?;
                written += if is_counted { self.db.changes() } else { row_count as u64 };
                first += row_count;
            }
        }
        Ok(written)
    }

    fn prepare_insert(&self, verb: &str, plan: &LoadPlan, row_count: usize) -> Result<Insert<'_>> {
        let columns = self.dialect.list(plan.columns.iter().map(|column| column.name.as_str()));
        let row = format!("({})", vec!["?"; plan.columns.len()].join(","));
        let rows = vec![row; row_count].join(",");
        let statement =
            self.prepare(&format!("{verb} INTO {} ({columns}) VALUES {rows}", plan.destination))?;
        Ok(Insert::new(statement, plan.columns.len()))
    }

    /// Names the row at fault, among the `row_count` from `first` on, if the fault lies with a row.
    #[cold]
    fn explain_insert(
        &self,
        failure: Failure,
        plan: &LoadPlan,
        columns: &[Cells<'_>],
        first: usize,
        row_count: usize,
    ) -> Error {
        let label = |row| row_label(&plan.columns, &plan.key, |column| columns[column].get(row).display());
        let place = match failure.code {
            ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_ROWID
            | ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_CHECK
            | ffi::SQLITE_CONSTRAINT_NOTNULL => {
                label(first + (self.db.changes() as usize).min(row_count - 1))
            }
            code => match code & 0xff {
                ffi::SQLITE_CONSTRAINT | ffi::SQLITE_MISMATCH | ffi::SQLITE_TOOBIG | ffi::SQLITE_ERROR => {
                    match row_count - 1 {
                        0 => label(first),
                        others => format!("{}, or one of the next {others}", label(first)),
                    }
                }
                _ => return self.explain(failure),
            },
        };
        self.explain(failure).context(place)
    }
}

/// The usual variants are spelt out, so that their values stay in registers.
#[inline(always)]
fn parameter<'a>(storage: Storage, cells: &Cells<'a>, row: usize) -> Parameter<'a> {
    #[inline(never)]
    fn any<'a>(storage: Storage, cells: &Cells<'a>, row: usize) -> Parameter<'a> {
        storage.place(cells.get(row)).0
    }
    match cells.get(row) {
        Value::Null => storage.place(Value::Null).0,
        Value::Int(integer) => storage.place(Value::Int(integer)).0,
        Value::Text(text) => storage.place(Value::Text(text)).0,
        Value::Decimal(decimal) => storage.place(Value::Decimal(decimal)).0,
        Value::Date(date) => storage.place(Value::Date(date)).0,
        _ => any(storage, cells, row),
    }
}
