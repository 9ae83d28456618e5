//! Reading one point in time, on several connections.
//!
//! The table is locked before the snapshot is taken, because a table that is truncated or rewritten after a
//! snapshot reads as empty in it. The first connection keeps both until the copy ends; the others import its
//! snapshot. Slices are ranges of physical addresses, which need no key: a row version never moves while the
//! lock keeps rewrites away, and a snapshot sees exactly one version of each row.

use rowferry_core::change::Capture;
use rowferry_core::{Charset, Collector, Column, ColumnType, Error, Isolation, ReadOptions, Result};
use rowferry_sql::triggers::TriggerSupport;
use rowferry_sql::{
    Dialect, Extract, OpenTransactions, ResultColumn, Role, Session, Table, TableId, granted, side_by_side,
    slicing,
};

use crate::capture::{self, LogicalCapture};
use crate::catalog::{literal, regclasses};
use crate::session::{Postgres, is_true, text};

const BEGIN_LASTING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const BEGIN_FLEETING: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";
/// Waits for a snapshot that no other transaction can make inconsistent, which others can then import.
const BEGIN_SERIALIZABLE: &str = "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE";
/// Before this version, a range of addresses costs a scan of the whole table.
const FIRST_WITH_RANGE_SCANS: u32 = 14;

/// A server has room for some thousands of locks. Past this, further readers lock each table as they read it.
const MOST_SHARED_LOCKS: usize = 500;

fn lock(tables: &[String], waiting: &str) -> String {
    if tables.is_empty() {
        String::new()
    } else {
        format!("LOCK {} IN ACCESS SHARE MODE {waiting}", tables.join(", "))
    }
}

impl Postgres {
    fn joining(mut self, statements: &str) -> Result<Self> {
        self.execute(statements)?;
        self.joined_by = Some(statements.to_owned());
        Ok(self)
    }

    /// The statements that import this session's snapshot, and then take the locks.
    fn export(&mut self, locks: &str) -> Result<String> {
        let snapshot = literal(text(&self.row("SELECT pg_export_snapshot()")?, 0));
        Ok(format!("{BEGIN_LASTING}; SET TRANSACTION SNAPSHOT {snapshot}; {locks}"))
    }
}

impl Extract for Postgres {
    fn database(&self) -> Option<String> {
        Some(self.settings.database.clone())
    }

    const WIRE_FORMAT: Option<rowferry_core::WireFormat> = Some(crate::read::WIRE_FORMAT);
    const TRIGGERS: Option<TriggerSupport<Self>> = Some(TriggerSupport::FULL);

    /// Only the lock on its virtual id shows a transaction that has not written yet. Those ids start afresh with
    /// the server. A standby and a subscriber apply transactions that are open elsewhere.
    fn open_transactions(&mut self) -> Result<Option<OpenTransactions>> {
        // In this order, one that is being prepared is in at least one of the lists.
        let [is_follower, running, prepared] = self.results(
            "SELECT pg_is_in_recovery() OR EXISTS (SELECT FROM pg_subscription_rel); \
             SELECT concat(extract(epoch FROM pg_postmaster_start_time())::int8, ' ', virtualxid) FROM pg_locks l \
             WHERE locktype = 'virtualxid' AND mode = 'ExclusiveLock' AND pid <> pg_backend_pid() \
               AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = l.pid \
                               AND (datname <> current_database() OR backend_type = 'autovacuum worker')); \
             SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()",
        )?;
        let [running, prepared] =
            [running, prepared].map(|rows| rows.into_iter().flatten().flatten().collect());
        Ok((!is_true(&is_follower.concat(), 0)).then_some(OpenTransactions {
            running,
            prepared,
            is_partial: false,
        }))
    }

    fn value_options(&self) -> &'static [&'static str] {
        &[rowferry_core::Endpoint::TRIM_PADDING]
    }

    fn lock_out_writers(&mut self, tables: &[TableId]) -> Result<Self> {
        let names: Vec<String> = tables.iter().map(|id| self.dialect().table(id)).collect();
        let mut holder = Self::open(&self.settings, Role::Source, &self.cancel)?;
        holder.execute(&format!("{BEGIN_FLEETING}; LOCK {} IN SHARE MODE", names.join(", ")))?;
        Ok(holder)
    }

    fn begin_snapshot(&mut self, tables: &[TableId], is_alone: bool, options: &ReadOptions) -> Result<()> {
        let lockable = self.query(&format!(
            "SELECT oid::regclass FROM pg_class WHERE oid = ANY ({}::oid[]) AND relkind IN ('r', 'p', 'v') \
               AND relpersistence <> 't' AND has_table_privilege(oid, 'SELECT') \
               AND has_schema_privilege(relnamespace, 'USAGE') ORDER BY oid",
            regclasses(tables)
        ))?;
        self.locked = lockable.into_iter().flatten().flatten().collect();
        // What cannot be locked in advance is best read by one statement, which takes its snapshot after its locks.
        let begin = match options.isolation {
            Isolation::Serializable => BEGIN_SERIALIZABLE,
            _ if options.is_bookmarked => BEGIN_LASTING,
            Isolation::Snapshot if is_alone && self.locked.is_empty() => BEGIN_FLEETING,
            Isolation::Snapshot | Isolation::RepeatableRead => BEGIN_LASTING,
            Isolation::ReadUncommitted | Isolation::ReadCommitted => BEGIN_FLEETING,
        };
        self.has_lasting_snapshot = begin != BEGIN_FLEETING;
        self.execute(&format!("{begin}; {}", lock(&self.locked, "")))
    }

    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>> {
        let storage = table.map(|table| self.storage_of(&table.id)).unwrap_or_default();
        self.execute("SAVEPOINT described")?;
        let fields = match self.connection.fields(&format!("SELECT * FROM ({query}\n) AS q LIMIT 0")) {
            Ok(fields) => self.execute("RELEASE described").map(|()| fields)?,
            Err(error) => {
                drop(self.execute("ROLLBACK TO described; RELEASE described"));
                return Err(error);
            }
        };
        let mut results = Vec::new();
        for field in fields {
            let position = storage.column_numbers.iter().position(|&number| number == field.column_number);
            let origin = position.filter(|_| field.table_oid == storage.oid);
            let column_type = match table.zip(origin) {
                Some((table, position)) => table.columns[position].column_type.clone(),
                None => {
                    let name = self
                        .row(&format!("SELECT format_type({}, {})", field.type_oid, field.type_modifier))?;
                    self.column_type(field.type_oid, field.type_modifier, text(&name, 0))?
                }
            };
            results.push(ResultColumn { column: Column::new(field.name, column_type), origin });
        }
        Ok(results)
    }

    fn assume_charset(&mut self, types: Vec<&mut ColumnType>, charset: Charset) -> Result<()> {
        let row = self.row("SELECT current_setting('server_encoding')")?;
        if text(&row, 0) != "SQL_ASCII" {
            let message = format!(
                "--source-charset is for a database in SQL_ASCII, and this one is in {}",
                text(&row, 0)
            );
            return Err(Error::usage(message).with_hint("leave it out: the server converts its text itself"));
        }
        types.into_iter().for_each(|column_type| crate::types::assume_charset(column_type, charset));
        Ok(())
    }

    fn estimate(&mut self, query: &str) -> Result<Option<(u64, u64)>> {
        let plan = self.query(&format!("EXPLAIN {query}"))?.concat();
        let figure =
            |name: &str| text(&plan, 0).rsplit_once(name)?.1.split([' ', ')']).next()?.parse::<u64>().ok();
        const ROW_HEADER_BYTES: u64 = 24;
        Ok(figure("rows=")
            .zip(figure("width="))
            .map(|(rows, width)| (rows, rows.saturating_mul(width + ROW_HEADER_BYTES))))
    }

    fn connect_ahead(&mut self, count: usize) {
        self.spares.keep(count);
    }

    fn share_snapshot(&mut self, _: &[&Table], most: usize) -> Result<Vec<Self>> {
        // To wait for a lock would be to wait behind DDL that waits for the first connection.
        let locks = lock(if self.locked.len() <= MOST_SHARED_LOCKS { &self.locked } else { &[] }, "NOWAIT");
        let join = match self.has_lasting_snapshot {
            true => self.export(&locks)?,
            false if self.locked.is_empty() => return Ok(Vec::new()),
            false => format!("{BEGIN_FLEETING}; {locks}"),
        };
        granted(side_by_side(self.spares.take(most)?, |session| session.joining(&join)), &self.cancel)
    }

    fn invitation(&mut self, table: &Table) -> Result<Option<String>> {
        if !self.has_lasting_snapshot {
            return Ok(None);
        }
        let name = self.row(&format!("SELECT {}::regclass", literal(&self.dialect().table(&table.id))))?;
        let own: Vec<String> = self.locked.iter().filter(|own| *own == text(&name, 0)).cloned().collect();
        self.export(&lock(&own, "NOWAIT")).map(Some)
    }

    fn can_be_spared(&self) -> bool {
        self.locked.len() <= MOST_SHARED_LOCKS
    }

    fn rejoined(&self) -> Option<Self> {
        let statements = self.joined_by.as_ref()?;
        Self::open(&self.settings, Role::Source, &self.cancel)
            .and_then(|session| session.joining(statements))
            .inspect_err(|error| {
                tracing::info!("a reader cannot join the snapshot again: {}", error.message())
            })
            .ok()
    }

    /// A weaker isolation level is only sliced under a lock that keeps writers out.
    fn holds_still(&self, _: &Table) -> bool {
        self.has_lasting_snapshot || !self.locked.is_empty()
    }

    fn has_addresses(&mut self, _: &Table) -> Result<bool> {
        Ok(self.connection.major_version >= FIRST_WITH_RANGE_SCANS)
    }

    fn index_hint(&mut self, _: &Table, _: bool) -> Result<Option<String>> {
        Ok(None)
    }

    /// Reading through the index costs the server a sixth more even then, which pays once a retry would have
    /// more than a few slices to redo.
    fn is_in_key_order(&mut self, table: &Table) -> Result<bool> {
        const WORTH_KEEPING_BYTES: u64 = 256 << 20;
        let is_worth_it = table.estimated_bytes.is_some_and(|bytes| bytes >= WORTH_KEEPING_BYTES);
        match table.key.first() {
            _ if self.connection.major_version < FIRST_WITH_RANGE_SCANS => Ok(true),
            Some(&first) if is_worth_it => {
                let [schema, name, column] =
                    [&table.id.schema, &table.id.name, &table.columns[first].name].map(|name| literal(name));
                let query = format!(
                    "SELECT FROM pg_stats WHERE (schemaname, tablename, attname) = ({schema}, {name}, {column}) \
                     AND correlation > 0.95"
                );
                Ok(!self.query(&query)?.is_empty())
            }
            _ => Ok(false),
        }
    }

    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        if self.connection.major_version < FIRST_WITH_RANGE_SCANS {
            return Ok(Vec::new());
        }
        // Each slice is planned for every partition anew.
        const MOST_OVER_PARTITIONS: usize = 64;
        let storage = self.storage_of(&table.id);
        let count = if storage.has_children { count.min(MOST_OVER_PARTITIONS) } else { count };
        let pages = slicing::even_bounds(0, i128::from(storage.page_count) - 1, count);
        let bounds: Vec<String> = pages.iter().map(|page| format!("'({page},0)'::tid")).collect();
        Ok(slicing::ranges("ctid", &bounds, false))
    }

    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()> {
        self.read_query(query, columns, out)
    }

    fn bookmarks(&mut self, tables: &[&Table]) -> Result<Vec<String>> {
        capture::snapshot_bookmarks(self, tables)
    }

    fn capture(&mut self, name: &str) -> Result<Box<dyn Capture>> {
        Ok(Box::new(LogicalCapture::open(self, name)?))
    }
}
