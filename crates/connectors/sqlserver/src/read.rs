//! SQL Server as a source.

use rowferry_core::{
    Charset, Collector, Column, ColumnType, Endpoint, Error, Kind, ReadOptions, Relation, Result, Wanted,
};
use rowferry_sql::triggers::TriggerSupport;
use rowferry_sql::{Dialect, Extract, ResultColumn, Row, Session, Table, TableId, slicing};

use crate::catalog::{TYPE_COLUMNS, declared, id_at};
use crate::codec::decode::Collected;
use crate::dialect::{literal, quote};
use crate::session::{SqlServer, is_true, text, unless_refused};
use crate::snapshot::View;
use crate::types::Declared;

/// True for a value that microseconds in UTC cannot hold; `None` if the column has none.
fn is_fine(column: &Column) -> Option<String> {
    let (declared, name) = (Declared::of(&column.column_type)?, quote(&column.name));
    let digit = (declared.scale == 7).then(|| format!("DATEPART(nanosecond, {name}) % 1000 <> 0"));
    let offset = (declared.name == "datetimeoffset").then(|| format!("DATEPART(tzoffset, {name}) <> 0"));
    declared.is_fine().then(|| digit.into_iter().chain(offset).collect::<Vec<_>>().join(" OR "))
}

impl Extract for SqlServer {
    const TRIGGERS: Option<TriggerSupport<Self>> = Some(TriggerSupport::FULL);

    fn lock_out_writers(&mut self, tables: &[TableId]) -> Result<Self> {
        self.holder(tables)
    }

    fn begin_snapshot(&mut self, tables: &[TableId], _: bool, options: &ReadOptions) -> Result<()> {
        if !tables.is_empty() {
            self.check_policies_are_seen(options)?;
        }
        self.begin_reading(options)
    }

    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>> {
        let mut rows = self.rows(&format!(
            "SELECT c.name, {TYPE_COLUMNS}, c.is_nullable, c.source_schema, c.source_table, c.source_column, c.is_hidden, \
             c.error_number, c.error_message FROM sys.dm_exec_describe_first_result_set({}, NULL, {}) c ORDER BY c.column_ordinal",
            literal(query),
            u8::from(table.is_some_and(|table| table.is_stored))
        ))?;
        if let Some(failure) = rows.iter().find(|row| !text(row, 12).is_empty()) {
            return Err(Error::server(format!("{} (error {})", text(failure, 13), text(failure, 12))));
        }
        rows.retain(|row| !is_true(row, 11));
        if rows.is_empty() {
            return Err(Error::usage("it gives no result"));
        }
        let described = |(position, row): (usize, &Row)| {
            let name = row[0].clone().unwrap_or_else(|| format!("column{}", position + 1));
            let own = table.filter(|table| table.id == id_at(row, 8));
            ResultColumn {
                column: Column::new(name, declared(row, 1).column_type()),
                origin: own
                    .and_then(|table| table.columns.iter().position(|column| column.name == text(row, 10))),
            }
        };
        Ok(rows.iter().enumerate().map(described).collect())
    }

    fn assume_charset(&mut self, _: Vec<&mut ColumnType>, _: Charset) -> Result<()> {
        Err(Error::usage(
            "--source-charset is not for SQL Server, where each column's collation names its code page",
        ))
    }

    fn value_options(&self) -> &'static [&'static str] {
        &[Endpoint::TRIM_PADDING, Endpoint::UNDECODABLE_TEXT]
    }

    fn estimate(&mut self, _: &str) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }

    /// A time that has a seventh digit or an offset anywhere becomes text. Each search ends at its first find.
    fn settle(&mut self, query: &str, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        let mut open: Vec<(String, &mut Column)> =
            relation.columns.iter_mut().filter_map(|column| Some((is_fine(column)?, column))).collect();
        while !open.is_empty() && !matches!(wanted, Wanted::Columns(_)) {
            let conditions: Vec<&str> = open.iter().map(|(condition, _)| condition.as_str()).collect();
            let list: Vec<String> =
                conditions.iter().map(|own| format!("CASE WHEN {own} THEN 1 ELSE 0 END")).collect();
            let search = format!(
                "SELECT TOP (1) {} FROM ({query}\n) AS q WHERE {}",
                list.join(", "),
                conditions.join(" OR ")
            );
            // Not every query can stand in another. Its columns may then hold anything.
            let is_valid = unless_refused(self.describe(&search, None))?.is_some();
            let found = if is_valid { self.row(&search)? } else { vec![Some("1".to_owned()); open.len()] };
            let mut answers = (0..).map(|position| is_true(&found, position));
            let fine = open.extract_if(.., |_| answers.next() == Some(true));
            if fine.map(|(_, column)| column.column_type.kind = Kind::Other).count() == 0 {
                break;
            }
        }
        Ok(())
    }

    fn share_snapshot(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>> {
        self.peers(tables, most)
    }

    fn holds_still(&self, _: &Table) -> bool {
        !matches!(self.view, View::Moving | View::LockedForEachRead)
    }

    fn has_addresses(&mut self, _: &Table) -> Result<bool> {
        Ok(false)
    }

    fn index_hint(&mut self, _: &Table, _: bool) -> Result<Option<String>> {
        Ok(None)
    }

    fn is_in_key_order(&mut self, table: &Table) -> Result<bool> {
        let first = table.slicing_key().first().map(|&part| &table.columns[part]);
        Ok(first.is_some()
            && self.clustering_column(table)?.map(|own| &own.name) == first.map(|own| &own.name))
    }

    /// Ranges of the clustered index, if it starts with an integer or a `uniqueidentifier`.
    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>> {
        let Some(column) = self.clustering_column(table)? else { return Ok(Vec::new()) };
        let bounds: Vec<String> = match column.kind() {
            Kind::Int { .. } => slicing::integer_bounds(self, &table.id, &column.name, count)?
                .iter()
                .map(i128::to_string)
                .collect(),
            // Its last group counts most.
            Kind::Uuid => (slicing::even_bounds(0, (1 << 48) - 1, count).iter())
                .map(|bound| format!("'00000000-0000-0000-0000-{bound:012x}'"))
                .collect(),
            _ => Vec::new(),
        };
        Ok(slicing::ranges(&quote(&column.name), &bounds, column.nullable))
    }

    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()> {
        self.scan(query, &mut Collected { out, column_count: Some(columns.len()) })
    }

    fn database(&self) -> Option<String> {
        Some(self.database.clone())
    }
}

impl SqlServer {
    fn clustering_column<'a>(&mut self, table: &'a Table) -> Result<Option<&'a Column>> {
        let row = self.row(&format!(
            "SELECT COL_NAME(object_id, column_id) FROM sys.index_columns \
             WHERE object_id = OBJECT_ID({}) AND index_id = 1 AND key_ordinal = 1",
            literal(&self.dialect().table(&table.id))
        ))?;
        Ok(table.columns.iter().find(|column| column.name == text(&row, 0)))
    }
}
