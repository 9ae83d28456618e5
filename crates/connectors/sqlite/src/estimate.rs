//! A table's size, guessed without reading much of it.

use rowferry_core::Result;
use rowferry_sql::{Dialect, Table};

use crate::connection::Connection;
use crate::statement::Cell;

const SAMPLE_ROWS: u64 = 1000;
const SAMPLE_BYTES: u64 = 1 << 20;

impl Connection {
    /// Rows and bytes. The first rows give a row's size; the span of rowids, or failing that the last ANALYZE,
    /// gives their number; and the file's size keeps either from being absurd.
    pub fn estimate_table(&self, table: &Table) -> Result<(u64, u64)> {
        let (mut row_count, mut byte_count) = (0, 0);
        let is_full = |row_count, byte_count| row_count >= SAMPLE_ROWS || byte_count >= SAMPLE_BYTES;
        // A computed column takes no room, or may need a function that only the file's application has.
        let stored = table.columns.iter().filter(|column| !column.generated);
        let list = self.dialect.list(stored.map(|column| column.name.as_str()));
        self.scan(&format!("SELECT {list} FROM {}", self.dialect.table(&table.id)), |cells| {
            row_count += 1;
            for column in 0..cells.count() {
                byte_count += 1 + stored_bytes(cells.get(column)?);
            }
            Ok(!is_full(row_count, byte_count))
        })?;
        if !is_full(row_count, byte_count) {
            return Ok((row_count, byte_count));
        }
        let row_bytes = byte_count / row_count;
        let file_bytes = self.integer(
            "SELECT (page_count - freelist_count) * page_size \
             FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
        )?;
        let most_rows = file_bytes.unwrap_or(0).unsigned_abs() / row_bytes;
        let span = self.rowid_range(table)?.map(|(_, least, most)| most.abs_diff(least).saturating_add(1));
        let guess = match span {
            Some(span) if span <= 2 * most_rows => span,
            _ => self.analyzed_rows(table)?.unwrap_or(most_rows).min(most_rows),
        };
        Ok((guess.max(row_count), guess.max(row_count) * row_bytes))
    }

    fn analyzed_rows(&self, table: &Table) -> Result<Option<u64>> {
        if self.value("SELECT 1 FROM main.sqlite_schema WHERE name = 'sqlite_stat1'")?.is_none() {
            return Ok(None);
        }
        let name = self.dialect.literal(&table.id.name);
        let query = format!("SELECT max(CAST(stat AS INTEGER)) FROM main.sqlite_stat1 WHERE tbl = {name}");
        Ok(self.integer(&query)?.map(i64::unsigned_abs))
    }
}

fn stored_bytes(cell: Cell<'_>) -> u64 {
    match cell {
        Cell::Null => 0,
        Cell::Integer(integer) => (u64::BITS - integer.unsigned_abs().leading_zeros()).div_ceil(8).into(),
        Cell::Real(_) => 8,
        Cell::Text(bytes) | Cell::Blob(bytes) => bytes.len() as u64,
    }
}
