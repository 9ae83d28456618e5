//! Reading one point in time, on several connections.
//!
//! The table is locked before the snapshot is taken, because a table that is truncated or rewritten after a
//! snapshot reads as empty in it. The first connection keeps both until the copy ends; the others import its
//! snapshot. Slices are ranges of physical addresses, which need no key: a row version never moves while the
//! lock keeps rewrites away, and a snapshot sees exactly one version of each row.

use rowferry_core::{Collector, Column, Error, Result};
use rowferry_sql::{Dialect, Extract, ResultColumn, Role, Session, Table, TableId, slicing};

use crate::catalog::literal;
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, text};

const BEGIN_LASTING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// Before this version, a range of addresses costs a scan of the whole table.
const FIRST_WITH_RANGE_SCANS: u32 = 14;

impl Extract for Postgres {
    fn begin_snapshot(&mut self, table: Option<&TableId>) -> Result<()> {
        const NO_RIGHT_OR_WRONG_KIND: [Option<&str>; 2] = [Some("42501"), Some("42809")];
        if let Some(id) = table {
            match self
                .execute(&format!("{BEGIN_LASTING}; LOCK {} IN ACCESS SHARE MODE", PostgresDialect.table(id)))
            {
                Err(error) if NO_RIGHT_OR_WRONG_KIND.contains(&error.code()) => self.execute("ROLLBACK")?,
                outcome => return outcome.map(|()| self.has_lasting_snapshot = true),
            }
        }
        // What cannot be locked in advance is read by one statement, which takes its snapshot after its locks.
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY")
    }

    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>> {
        let storage = table.map(|table| self.storage_of(&table.id)).unwrap_or_default();
        if storage.hides_rows {
            return Err(Error::usage("row-level security may hide some of its rows from this user")
                .with_hint(
                    "use a role with BYPASSRLS or, to copy just the visible rows, read them with a query",
                ));
        }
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

    fn estimate(&mut self, query: &str) -> Result<Option<(u64, u64)>> {
        let plan = self.query(&format!("EXPLAIN {query}"))?.concat();
        let figure =
            |name: &str| text(&plan, 0).rsplit_once(name)?.1.split([' ', ')']).next()?.parse::<u64>().ok();
        const ROW_HEADER_BYTES: u64 = 24;
        Ok(figure("rows=")
            .zip(figure("width="))
            .map(|(rows, width)| (rows, rows.saturating_mul(width + ROW_HEADER_BYTES))))
    }

    fn share_snapshot(&mut self, table: &Table, most: usize) -> Result<Vec<Self>> {
        if !self.has_lasting_snapshot || self.connection.major_version < FIRST_WITH_RANGE_SCANS {
            return Ok(Vec::new());
        }
        // To wait for the lock would be to wait behind DDL that waits for the first connection.
        let join = format!(
            "{BEGIN_LASTING}; SET TRANSACTION SNAPSHOT {}; LOCK {} IN ACCESS SHARE MODE NOWAIT",
            literal(text(&self.row("SELECT pg_export_snapshot()")?, 0)),
            PostgresDialect.table(&table.id)
        );
        let (settings, cancel) = (&self.settings, &self.cancel);
        rowferry_sql::open_several(most, cancel, || {
            let mut session = Self::open(settings, Role::Source, cancel)?;
            session.execute(&join).map(|()| session)
        })
    }

    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        // Each slice is planned for every partition anew.
        const MOST_OVER_PARTITIONS: usize = 64;
        let storage = self.storage_of(&table.id);
        let count = if storage.has_children { count.min(MOST_OVER_PARTITIONS) } else { count };
        let pages = slicing::even_bounds(0, i128::from(storage.page_count) - 1, count);
        let bounds: Vec<String> = pages.iter().map(|page| format!("'({page},0)'::tid")).collect();
        Ok(slicing::ranges("ctid", &bounds, false))
    }

    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()> {
        self.copy_out(query, columns, out)
    }
}
