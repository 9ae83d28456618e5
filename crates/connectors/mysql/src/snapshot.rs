//! Several readers at one point in time, and the ranges that they read.
//!
//! A snapshot cannot be handed to another connection, so each reader takes its own, and we prove them equal:
//!
//! - MariaDB names the binlog position of a snapshot. Equal positions mean that nothing committed in between.
//! - A read lock waits for the table's open writers and keeps new ones out, so snapshots taken under it agree
//!   on that table.
//!
//! With neither proof there is one reader. A table whose engine has no snapshots is read by one statement.

use std::collections::{BTreeSet, HashMap, HashSet};

use rowferry_core::value::Timestamp;
use rowferry_core::{Column, Error, Isolation, Kind, Locking, ReadOptions, Result};
use rowferry_sql::{Dialect, Role, Row, Session, Table, TableId, side_by_side, slicing};

use crate::capture::Marking;
use crate::catalog::Storage;
use crate::indexes::Index;
use crate::oceanbase;
use crate::protocol::{Outgoing, number, text, unless_denied, unless_refused};
use crate::session::MySql;
use crate::types::Declared;

pub const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
const EXPLAIN: &str = "EXPLAIN FORMAT=TRADITIONAL";
const POSITION_ATTEMPTS: usize = 20;
/// The table's writers queue behind the lock for as long as we wait for it.
pub const BRIEF_WAIT_SECONDS: u32 = 1;
const REQUESTED_WAIT_SECONDS: u32 = 30;
/// Statistics that claim fewer bytes are checked, since they lag behind a load.
const TRUSTED_BYTES: u64 = 64 << 20;
const SAMPLE_ROWS: usize = 8;

/// What a source was asked to do, and what it has found that it may not read.
#[derive(Default)]
pub struct Reading {
    options: ReadOptions,
    pub refusals: HashMap<TableId, Error>,
    /// The tables of which the catalog shows the user only some columns.
    pub partly_hidden: HashSet<TableId>,
    /// Whether a subquery reads tables that a lock on the chosen ones would not cover.
    pub has_subquery: bool,
    pub marking: Marking,
    /// The version as of which OceanBase is read.
    pub version: Option<u64>,
}

/// How a source table lies in storage.
pub struct Layout {
    /// The column by which the rows are ordered, if ranges of it can be read safely.
    order: Option<Order>,
    has_snapshots: bool,
    is_transactional: bool,
    pub row_bytes: Option<u64>,
}

#[derive(Clone)]
struct Order {
    index: String,
    position: usize,
    is_descending: bool,
}

impl MySql {
    /// Estimates the source tables' sizes, and notes how they can be sliced.
    pub fn survey(
        &mut self,
        tables: &mut [Table],
        storages: &[Storage],
        indexes: &[Vec<Index>],
    ) -> Result<()> {
        let is_doubted = |storage: &Storage| storage.byte_count < TRUSTED_BYTES && storage.engine == "innodb";
        let doubted = tables.iter().zip(storages).filter(|(_, storage)| is_doubted(storage));
        let queries: Vec<String> = doubted.flat_map(|(table, _)| self.sampling_queries(table)).collect();
        let mut replies = self.query_each(queries)?.into_iter().map(Result::unwrap_or_default);
        for ((table, storage), indexes) in tables.iter_mut().zip(storages).zip(indexes) {
            let (mut row_count, mut byte_count) = (storage.row_count, storage.byte_count);
            if is_doubted(storage) {
                let [sample, steps] = std::array::from_fn(|_| replies.next().unwrap_or_default());
                row_count = self.expected_rows(&steps).unwrap_or(0).max(sample.len() as u64);
                byte_count = byte_count.max(row_count.saturating_mul(row_bytes(table, &sample)));
            }
            if !storage.is_view {
                (table.estimated_rows, table.estimated_bytes) = (Some(row_count), Some(byte_count));
                self.note_layout(table, storage, indexes, byte_count.checked_div(row_count));
            }
        }
        Ok(())
    }

    fn note_layout(&mut self, table: &Table, storage: &Storage, indexes: &[Index], row_bytes: Option<u64>) {
        let mut layout = Layout {
            row_bytes,
            has_snapshots: storage.engine == "innodb",
            is_transactional: storage.is_transactional(),
            order: None,
        };
        // Only InnoDB has both snapshots and rows stored in key order.
        if let Some(index) = Index::clustered(indexes).filter(|_| storage.engine == "innodb") {
            let first = &index.parts[0];
            let is_usable =
                |column: &Column| column.name == first.column && !first.is_prefix && self.has_ranges(column);
            layout.order = table.columns.iter().position(is_usable).map(|position| Order {
                index: index.name.clone(),
                position,
                is_descending: first.is_descending,
            });
        }
        self.layouts.insert(table.id.clone(), layout);
    }

    pub fn only_layout(&self) -> Option<&Layout> {
        self.layouts.values().next().filter(|_| self.layouts.len() == 1)
    }

    fn order(&self, table: &Table) -> Option<Order> {
        self.layouts.get(&table.id)?.order.clone()
    }

    pub fn is_still(&self, table: &Table) -> bool {
        self.reading.options.locking == Locking::AllTables
            || self.layouts.get(&table.id).is_some_and(|layout| layout.is_transactional)
    }

    pub fn force_index(&self, table: &Table) -> Option<String> {
        Some(format!("FORCE INDEX ({})", self.dialect.quote(&self.order(table)?.index)))
    }

    pub fn is_ordered_by(&self, table: &Table, position: Option<&usize>) -> bool {
        self.order(table).is_some_and(|order| Some(&order.position) == position && !order.is_descending)
    }

    /// For the size of the first few rows, and for the optimiser's count of them all, which follows every insert.
    fn sampling_queries(&self, table: &Table) -> [String; 2] {
        let is_string = |column: &&Column| {
            !column.generated
                && matches!(column.kind(), Kind::Text { .. } | Kind::Bytes { .. } | Kind::Json { .. })
        };
        let lengths = table.columns.iter().filter(is_string).map(|column| self.dialect.quote(&column.name));
        let lengths: String = lengths.map(|name| format!(", LENGTH({name})")).collect();
        let name = self.dialect.table(&table.id);
        [
            format!("SELECT 0{lengths} FROM {name} LIMIT {SAMPLE_ROWS}"),
            format!("{EXPLAIN} SELECT 1 FROM {name}"),
        ]
    }

    pub fn explained_rows(&mut self, query: &str) -> Result<Option<u64>> {
        let steps = unless_refused(self.query(&format!("{EXPLAIN} {query}")))?.unwrap_or_default();
        Ok(self.expected_rows(&steps))
    }

    /// The rows that the optimiser expects the outermost SELECT to look at.
    fn expected_rows(&self, steps: &[Row]) -> Option<u64> {
        if self.server().is_oceanbase {
            return oceanbase::expected_rows(steps);
        }
        let rows_position = if self.server().is_mariadb { 8 } else { 9 };
        let outermost = steps.iter().filter(|step| text(step, 0) == "1");
        outermost.filter_map(|step| number(step, rows_position)).reduce(u64::saturating_mul)
    }

    /// Whether the column's index is ordered exactly as comparisons with its values say.
    fn has_ranges(&self, column: &Column) -> bool {
        Declared::of(&column.column_type).is_some_and(|declared| match declared.name {
            // MariaDB pads such a CHAR in the index, but not when it compares.
            "char" => declared.collation.is_some_and(|name| !name.contains("nopad")),
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "varchar" | "binary"
            | "varbinary" | "date" | "time" | "datetime" | "timestamp" | "uuid" => true,
            _ => false,
        })
    }

    pub fn begin(&mut self, tables: &[TableId], options: &ReadOptions) -> Result<()> {
        self.reading.options = options.clone();
        if self.server().is_oceanbase {
            self.check_oceanbase_reading(options)?;
        }
        if options.is_bookmarked { self.begin_marked(tables, options) } else { self.begin_at(options) }?;
        let ids: Vec<&TableId> = tables.iter().collect();
        let mut denied = Vec::new();
        for (&id, reply) in
            ids.iter().zip(self.ask_each(&ids, |table| format!("SELECT * FROM {table} LIMIT 0"))?)
        {
            match unless_denied(reply) {
                Ok(rows) => denied.extend(rows.is_none().then_some(id)),
                Err(error) => drop(self.reading.refusals.insert(id.clone(), error)),
            }
        }
        let grants = if denied.is_empty() { None } else { self.grants()? };
        for (&id, reply) in denied.iter().zip(self.ask_each(&denied, holding)?) {
            match reply {
                Ok(_)
                    if grants
                        .as_ref()
                        .is_some_and(|grants| grants.show_all_columns(&id.schema, &id.name)) => {}
                Ok(_) => drop(self.reading.partly_hidden.insert(id.clone())),
                Err(error) => {
                    self.reading.refusals.insert(
                        id.clone(),
                        error.with_selection_hint("grant SELECT, or leave the table out"),
                    );
                }
            }
        }
        Ok(())
    }

    pub fn begin_at(&mut self, options: &ReadOptions) -> Result<()> {
        self.reading.options = options.clone();
        if self.settings.tenancy.reads_weakly {
            return self.begin_weak_reads();
        }
        let level = match options.isolation {
            Isolation::Snapshot | Isolation::RepeatableRead => return self.execute(BEGIN),
            Isolation::ReadUncommitted => "READ UNCOMMITTED",
            Isolation::ReadCommitted => "READ COMMITTED",
            Isolation::Serializable => "SERIALIZABLE",
        };
        self.execute(&format!("SET SESSION TRANSACTION ISOLATION LEVEL {level}"))?;
        self.execute("START TRANSACTION READ ONLY")
    }

    fn hold(&mut self, ids: &[&TableId]) -> Result<()> {
        self.ask_each(ids, holding)?.into_iter().try_for_each(|reply| reply.map(drop))
    }

    /// InnoDB takes part in LOCK TABLES only inside a transaction.
    pub fn lock(&mut self, ids: &[&TableId], wait_seconds: u32) -> Result<()> {
        let tables: BTreeSet<String> =
            ids.iter().map(|id| format!("{} READ", self.dialect.table(id))).collect();
        self.execute(&format!(
            "SET autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = {wait_seconds}, \
             innodb_lock_wait_timeout = {wait_seconds}"
        ))?;
        self.execute(&format!("LOCK TABLES {}", Vec::from_iter(tables).join(", ")))
    }

    pub fn open_lock_holder(&self, tables: &[TableId]) -> Result<Self> {
        let mut holder = Self::open(&self.settings, Role::Source, &self.cancel)?;
        if holder.server().identity != self.server().identity {
            return Err(Error::connection("a second connection reached another server"));
        }
        holder.lock(&tables.iter().collect::<Vec<_>>(), REQUESTED_WAIT_SECONDS).map(|()| holder)
    }

    pub fn more_readers(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        let options = self.reading.options.clone();
        let is_unprovable = |table: &&Table| {
            self.layouts.get(&table.id).is_some_and(|layout| layout.is_transactional && !layout.has_snapshots)
        };
        // Serializable reads lock rows. The server could not see a deadlock that ran through two of our connections.
        if options.isolation == Isolation::Serializable
            || tables.iter().any(is_unprovable)
            || matches!(tables, [only] if self.order(only).is_none() && !self.server().is_oceanbase)
        {
            return Ok(Vec::new());
        }
        let mut others = self.open_more(most + usize::from(self.expects_to_lock()))?;
        let holder = if others.len() > most { others.pop() } else { None };
        if others.is_empty() {
            return Ok(others);
        }
        if self.server().is_oceanbase {
            return Ok(if self.agree_on_version(&mut others, &options)? { others } else { Vec::new() });
        }
        let ids: Vec<&TableId> = tables.iter().map(|table| &table.id).collect();
        // A view has no layout, and locking it locks its tables.
        let may_have_snapshots =
            |id: &&TableId| self.layouts.get(*id).is_none_or(|layout| layout.has_snapshots);
        let with_snapshots: Vec<&TableId> = ids.iter().copied().filter(may_have_snapshots).collect();
        if options.may_differ
            || matches!(options.isolation, Isolation::ReadUncommitted | Isolation::ReadCommitted)
            || !self.reading.has_subquery
                && (options.locking == Locking::AllTables || with_snapshots.is_empty())
        {
            others = side_by_side(others, |mut session| session.begin_at(&options).map(|()| session))
                .into_iter()
                .flatten()
                .collect();
        } else if !self.agree_by_position(&mut others)?
            && (self.reading.has_subquery || !self.agree_under_lock(&mut others, holder, &with_snapshots)?)
        {
            tracing::info!("reading on one connection: several could not be shown to share a snapshot");
            others.clear();
        }
        let mut held =
            side_by_side([&mut *self].into_iter().chain(&mut others), |session| session.hold(&ids));
        held.remove(0)?;
        let mut others: Vec<Self> =
            others.into_iter().zip(held).filter_map(|(session, held)| held.ok().map(|()| session)).collect();
        others
            .iter_mut()
            .for_each(|session| session.reading.marking.holder = self.reading.marking.holder.clone());
        Ok(others)
    }

    /// Whether the readers' snapshots will likely have to agree under a lock, which takes one more connection.
    pub fn expects_to_lock(&self) -> bool {
        let ReadOptions { isolation, locking, may_differ, .. } = self.reading.options;
        !(self.has_positions() || self.server().is_oceanbase || may_differ || self.layouts.is_empty())
            && matches!(isolation, Isolation::Snapshot | Isolation::RepeatableRead)
            && locking != Locking::AllTables
    }

    fn has_positions(&self) -> bool {
        self.server().is_mariadb && self.server().logs_every_commit && !self.reading.marking.needs_locks
    }

    /// Sessions on the very same server, which a load balancer does not promise.
    fn open_more(&mut self, most: usize) -> Result<Vec<Self>> {
        let mut sessions = self.spares.take(most)?;
        sessions.retain(|session| session.server().identity == self.server().identity);
        Ok(sessions)
    }

    /// Starts all snapshots as nearly at once as can be.
    fn begin_together(&mut self, others: &mut [Self]) -> Result<()> {
        let mut all: Vec<&mut Self> = others.iter_mut().chain([self]).collect();
        all.iter_mut().try_for_each(|session| session.connection.start(&mut Outgoing::statement(BEGIN)))?;
        all.iter_mut().try_for_each(|session| session.connection.reply().map(drop))
    }

    fn agree_by_position(&mut self, others: &mut [Self]) -> Result<bool> {
        if !self.has_positions() {
            return Ok(false);
        }
        // Commits in a database that is not logged leave the position as it is.
        let Some(status) = unless_refused(self.query("SHOW MASTER STATUS"))? else { return Ok(false) };
        let filters_databases = status.iter().any(|row| !text(row, 2).is_empty() || !text(row, 3).is_empty());
        if filters_databases {
            return Ok(false);
        }
        let position = |session: &mut Self| session.query("SHOW STATUS LIKE 'binlog_snapshot_%'");
        for _ in 0..POSITION_ATTEMPTS {
            self.begin_together(others)?;
            let all = side_by_side([&mut *self].into_iter().chain(&mut *others), position);
            let all = all.into_iter().collect::<Result<Vec<_>>>()?;
            if all[0].is_empty() || all[0].iter().any(|row| text(row, 1).is_empty()) {
                break;
            }
            if all.iter().all(|other| *other == all[0]) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starting a transaction releases table locks, so the lock needs a connection of its own for a moment.
    fn agree_under_lock(
        &mut self,
        others: &mut Vec<Self>,
        holder: Option<Self>,
        ids: &[&TableId],
    ) -> Result<bool> {
        let holder = if holder.is_some() { holder } else { self.open_more(1)?.pop() };
        let Some(mut holder) = holder.or_else(|| others.pop()) else { return Ok(false) };
        // A bookmark's place must hold for every table of the snapshot that it moves with.
        let marked = self.reading.marking.tables_with_snapshots();
        let ids: Vec<&TableId> = ids.iter().copied().chain(&marked).collect();
        if others.is_empty() || unless_refused(holder.lock(&ids, BRIEF_WAIT_SECONDS))?.is_none() {
            return Ok(false);
        }
        self.begin_together(others)?;
        let end = self.reading.marking.needs_locks.then(|| self.log_status()).transpose()?;
        // Only an answer shows that the holder, and so the lock, lasted until now.
        let has_lasted = holder.execute("UNLOCK TABLES").is_ok();
        self.reading.marking.locked_at = end.filter(|_| has_lasted).map(|end| end.spot.place);
        Ok(has_lasted)
    }

    pub fn ranges(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        let Some(order) = self.order(table) else { return Ok(Vec::new()) };
        let column = &table.columns[order.position];
        let name = self.dialect.quote(&column.name);
        let hint = self.force_index(table).filter(|_| !self.reading.options.without_index_hints);
        let from = format!("FROM {} {}", self.dialect.table(&table.id), hint.unwrap_or_default());
        let bounds = if matches!(column.kind(), Kind::Int { .. }) {
            slicing::integer_bounds(self, &table.id, &column.name, count)?
                .iter()
                .map(i128::to_string)
                .collect()
        } else {
            self.step_through(column, &from, table.estimated_rows.unwrap_or(0) / count as u64, count)?
        };
        let mut conditions = slicing::ranges(&name, &bounds, column.nullable);
        if order.is_descending {
            conditions.reverse();
        }
        Ok(conditions)
    }

    /// Rising bounds about `step` rows apart, found in one pass over the index.
    fn step_through(&mut self, column: &Column, from: &str, step: u64, count: usize) -> Result<Vec<String>> {
        let name = self.dialect.quote(&column.name);
        let is_string = matches!(column.kind(), Kind::Text { .. } | Kind::Bytes { .. });
        let shown = if is_string { format!("HEX({name})") } else { name.clone() };
        let mut bounds: Vec<String> = Vec::new();
        while bounds.len() + 1 < count {
            let after = bounds.last().map_or(String::new(), |bound| format!("WHERE {name} > {bound}"));
            let rows =
                self.query(&format!("SELECT {shown} {from} {after} ORDER BY {name} LIMIT {step}, 1"))?;
            let Some(bound) = rows.first().and_then(|row| self.bound(column, text(row, 0))) else { break };
            bounds.push(bound);
        }
        Ok(bounds)
    }

    /// A literal that compares as the column does. A string keeps its very bytes and its collation.
    fn bound(&self, column: &Column, shown: &str) -> Option<String> {
        let declared = Declared::of(&column.column_type)?;
        let is_real_date = || Timestamp::parse(shown.as_bytes()).is_some_and(|parsed| parsed.value.is_real());
        match column.kind() {
            _ if !shown.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-.: ".contains(&byte)) => None,
            Kind::Text { .. } => {
                Some(format!("_{} X'{shown}' COLLATE {}", declared.charset()?.0, declared.collation?))
            }
            Kind::Bytes { .. } => Some(format!("X'{shown}'")),
            Kind::Decimal { .. } => Some(shown.to_owned()),
            kind if kind.has_date() && !is_real_date() => None,
            _ => Some(format!("'{shown}'")),
        }
    }
}

/// Keeps DDL away from the table until the transaction ends.
fn holding(table: String) -> String {
    format!("SELECT 1 FROM {table} LIMIT 0")
}

fn row_bytes(table: &Table, sample: &[Row]) -> u64 {
    const FIXED_BYTES: u64 = 8;
    let string_bytes: u64 =
        sample.iter().flatten().flatten().filter_map(|length| length.parse::<u64>().ok()).sum();
    string_bytes / sample.len().max(1) as u64 + FIXED_BYTES * (table.columns.len() as u64 + 2)
}
