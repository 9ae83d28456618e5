//! Several readers at one point in time, and the ranges that they read.
//!
//! A snapshot cannot be handed to another connection, so each reader takes its own, and we prove them equal:
//!
//! - MariaDB names the binlog position of a snapshot. Equal positions mean that nothing committed in between.
//! - A read lock waits for the table's open writers and keeps new ones out, so snapshots taken under it agree
//!   on that table.
//!
//! With neither proof there is one reader.

use rowferry_core::value::Timestamp;
use rowferry_core::{Column, Kind, Result};
use rowferry_sql::{Dialect, Role, Session, Table, TableId, open_several, slicing};

use crate::catalog::Storage;
use crate::indexes::Index;
use crate::protocol::{Outgoing, number, text, unless_denied, unless_refused};
use crate::session::MySql;
use crate::types::Declared;

const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";
const POSITION_ATTEMPTS: usize = 20;
/// The table's writers queue behind the lock for as long as we wait for it. InnoDB takes part in LOCK TABLES
/// only inside a transaction.
const LOCKING_SETTINGS: &str =
    "SET autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = 1, innodb_lock_wait_timeout = 1";
/// Statistics that claim fewer bytes are checked, since they lag behind a load.
const TRUSTED_BYTES: u64 = 64 << 20;
const SAMPLE_ROWS: usize = 8;

/// How a source table lies in storage.
pub struct Layout {
    /// The column by which the rows are ordered, if ranges of it can be read safely.
    order: Option<Order>,
    has_snapshots: bool,
    pub row_bytes: Option<u64>,
}

#[derive(Clone)]
struct Order {
    index: String,
    position: usize,
    is_descending: bool,
}

impl MySql {
    /// Estimates a source table's size, and notes how it can be sliced.
    pub fn survey(&mut self, table: &mut Table, storage: &Storage, indexes: &[Index]) -> Result<()> {
        if storage.is_view {
            return Ok(());
        }
        let (mut row_count, mut byte_count) = (storage.row_count, storage.byte_count);
        if byte_count < TRUSTED_BYTES && storage.engine == "innodb" {
            let (counted_rows, row_bytes) = self.sample(table)?;
            row_count = counted_rows;
            byte_count = byte_count.max(row_count.saturating_mul(row_bytes));
        }
        (table.estimated_rows, table.estimated_bytes) = (Some(row_count), Some(byte_count));
        let mut layout = Layout {
            row_bytes: byte_count.checked_div(row_count),
            has_snapshots: storage.engine == "innodb",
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
        Ok(())
    }

    pub fn only_layout(&self) -> Option<&Layout> {
        self.layouts.values().next().filter(|_| self.layouts.len() == 1)
    }

    fn order(&self, table: &Table) -> Option<Order> {
        self.layouts.get(&table.id)?.order.clone()
    }

    pub fn is_ordered_by(&self, table: &Table, position: Option<&usize>) -> bool {
        self.order(table).is_some_and(|order| Some(&order.position) == position && !order.is_descending)
    }

    /// The optimiser's count of rows, which follows every insert, and the size of the first few.
    fn sample(&mut self, table: &Table) -> Result<(u64, u64)> {
        const FIXED_BYTES: u64 = 8;
        let is_string = |column: &&Column| {
            !column.generated
                && matches!(column.kind(), Kind::Text { .. } | Kind::Bytes { .. } | Kind::Json { .. })
        };
        let lengths = table.columns.iter().filter(is_string).map(|column| self.dialect.quote(&column.name));
        let lengths: String = lengths.map(|name| format!(", LENGTH({name})")).collect();
        let name = self.dialect.table(&table.id);
        let rows = self.query(&format!("SELECT 0{lengths} FROM {name} LIMIT {SAMPLE_ROWS}"));
        let rows = unless_refused(rows)?.unwrap_or_default();
        let string_bytes: u64 =
            rows.iter().flatten().flatten().filter_map(|length| length.parse::<u64>().ok()).sum();
        let row_bytes =
            string_bytes / rows.len().max(1) as u64 + FIXED_BYTES * (table.columns.len() as u64 + 2);
        let row_count = self.explained_rows(&format!("SELECT 1 FROM {name}"))?.unwrap_or(0);
        Ok((row_count.max(rows.len() as u64), row_bytes))
    }

    /// The rows that the optimiser expects the outermost SELECT to look at.
    pub fn explained_rows(&mut self, query: &str) -> Result<Option<u64>> {
        let steps =
            unless_refused(self.query(&format!("EXPLAIN FORMAT=TRADITIONAL {query}")))?.unwrap_or_default();
        let rows_position = if self.server().is_mariadb { 8 } else { 9 };
        let outermost = steps.iter().filter(|step| text(step, 0) == "1");
        Ok(outermost.filter_map(|step| number(step, rows_position)).reduce(u64::saturating_mul))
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

    pub fn begin(&mut self, tables: &[TableId]) -> Result<()> {
        self.execute(BEGIN)?;
        for id in tables {
            if unless_denied(self.query(&format!("SELECT * FROM {} LIMIT 0", self.dialect.table(id))))?
                .is_none()
            {
                self.hold(&[id])?;
                tracing::warn!("the user may read only some columns of {id}, and does not see the others");
            }
        }
        Ok(())
    }

    /// Keeps DDL away from the tables until the transaction ends.
    fn hold(&mut self, ids: &[&TableId]) -> Result<()> {
        ids.iter()
            .try_for_each(|id| self.execute(&format!("SELECT 1 FROM {} LIMIT 0", self.dialect.table(id))))
    }

    pub fn more_readers(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        let has_snapshots =
            |table: &&Table| self.layouts.get(&table.id).is_some_and(|layout| layout.has_snapshots);
        if !tables.iter().all(has_snapshots) || matches!(tables, [only] if self.order(only).is_none()) {
            return Ok(Vec::new());
        }
        let mut others = self.open_more(most)?;
        if others.is_empty() {
            return Ok(others);
        }
        let mut ids: Vec<&TableId> = tables.iter().map(|table| &table.id).collect();
        ids.sort_by_key(|id| (&id.schema, &id.name));
        ids.dedup();
        if !self.agree_by_position(&mut others)? && !self.agree_under_lock(&mut others, &ids)? {
            tracing::info!("reading on one connection: several would need a read lock on the tables");
            others.clear();
        }
        self.hold(&ids)?;
        others.retain_mut(|session| session.hold(&ids).is_ok());
        Ok(others)
    }

    /// Sessions on the very same server, which a load balancer does not promise.
    fn open_more(&self, most: usize) -> Result<Vec<Self>> {
        let (settings, cancel) = (&self.settings, &self.cancel);
        let mut sessions = open_several(most, cancel, || Self::open(settings, Role::Source, cancel))?;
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
        if !self.server().is_mariadb || !self.server().logs_every_commit {
            return Ok(false);
        }
        let status = unless_refused(self.query("SHOW MASTER STATUS"))?.unwrap_or_default();
        let filters_databases = status.iter().any(|row| !text(row, 2).is_empty() || !text(row, 3).is_empty());
        if filters_databases {
            return Ok(false);
        }
        let position = |session: &mut Self| session.query("SHOW STATUS LIKE 'binlog_snapshot_%'");
        for _ in 0..POSITION_ATTEMPTS {
            self.begin_together(others)?;
            let own = position(self)?;
            if own.is_empty() || own.iter().any(|row| text(row, 1).is_empty()) {
                break;
            }
            if others.iter_mut().map(position).collect::<Result<Vec<_>>>()?.iter().all(|other| *other == own)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Starting a transaction releases table locks, so the lock needs a connection of its own for a moment.
    fn agree_under_lock(&mut self, others: &mut Vec<Self>, ids: &[&TableId]) -> Result<bool> {
        let Some(mut holder) = self.open_more(1)?.pop().or_else(|| others.pop()) else { return Ok(false) };
        let tables: Vec<String> = ids.iter().map(|id| self.dialect.table(id)).collect();
        let lock = format!("LOCK TABLES {} READ", tables.join(" READ, "));
        if others.is_empty()
            || unless_refused(holder.execute(LOCKING_SETTINGS).and_then(|()| holder.execute(&lock)))?
                .is_none()
        {
            return Ok(false);
        }
        self.begin_together(others)?;
        // Only an answer shows that the holder, and so the lock, lasted until now.
        Ok(holder.execute("UNLOCK TABLES").is_ok())
    }

    pub fn ranges(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        let Some(order) = self.order(table) else { return Ok(Vec::new()) };
        let column = &table.columns[order.position];
        let name = self.dialect.quote(&column.name);
        let from = format!(
            "FROM {} FORCE INDEX ({})",
            self.dialect.table(&table.id),
            self.dialect.quote(&order.index)
        );
        let bounds = if matches!(column.kind(), Kind::Int { .. }) {
            let rows = self.query(&format!("SELECT MIN({name}), MAX({name}) {from}"))?;
            let extremes = rows.first().and_then(|row| number(row, 0).zip(number(row, 1)));
            let bounds = extremes.map(|(least, most)| slicing::even_bounds(least, most, count));
            bounds.unwrap_or_default().iter().map(i128::to_string).collect()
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
