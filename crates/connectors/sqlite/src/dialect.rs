//! How SQLite spells things.

use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::design::NameLimit;
use rowferry_core::{Column, ColumnType, Error, Guard, Kind, Result, Value};
use rowferry_sql::{Dialect, Features, TableId};
use rusqlite::ffi;

use crate::ENGINE;
use crate::storage::Storage;
use crate::types::{Affinity, Declared};

/// The one schema that a file has.
pub(crate) const SCHEMA: &str = "main";

#[derive(Clone, Debug, Default)]
pub(crate) struct SqliteDialect {
    pub is_utf16: bool,
}

/// The type of a sink's column, with the guard that keeps its affinity from changing a value.
pub(crate) fn sink_type(declared: &Declared, is_rowid: bool) -> ColumnType {
    let kind = declared.natural_kind();
    let has_one_class = is_rowid || declared.is_strict && kind.is_some();
    // SQLite enforces no length, and a column of no known kind may hold text.
    let kind = kind.filter(|kind| !matches!(kind, Kind::Text { .. })).unwrap_or(Kind::TEXT);
    let mut column_type = declared.column_type(kind);
    column_type.limits.guard = Some(Storage::new(declared, &Kind::Dynamic).guard(has_one_class));
    column_type
}

/// Whether the column is the table's rowid under another name, when declared with this key.
fn is_rowid(declared: &Declared, position: usize, key: &[usize]) -> bool {
    key == [position] && declared.name.eq_ignore_ascii_case("INTEGER")
}

fn declaration(column: &Column) -> Declared {
    Declared::of(&column.column_type).unwrap_or_else(|| Declared::for_kind(column.kind()))
}

fn are_strict(columns: &[Column]) -> bool {
    !columns.is_empty() && columns.iter().all(|column| declaration(column).is_strict)
}

impl Dialect for SqliteDialect {
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: None,
            has_schemas: false,
            name_limit: NameLimit::NONE,
            transactional_ddl: true,
            adds_key_later: false,
            parallel_writers: false,
        }
    }

    fn reads_back_cheaply(&self, only_keys: bool) -> bool {
        only_keys
    }

    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>> {
        let is_strict = are_strict(columns);
        let created = |(position, column): (usize, &Column)| {
            let declared = if is_strict { declaration(column) } else { declaration(column).relaxed() };
            sink_type(&declared, is_rowid(&declared, position, key))
        };
        Ok(columns.iter().enumerate().map(created).collect())
    }

    /// A column takes values of any type, so they come as the source has them and [`Storage`] places them.
    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        let kind = match (&source.kind, &sink.kind) {
            (Kind::Bits { .. }, Kind::Bool | Kind::Int { .. }) => sink.kind.clone(),
            // A source of text, such as a file, may decode it to bytes for this column.
            (Kind::Text { .. }, Kind::Bytes { .. }) => Kind::Dynamic,
            (Kind::Text { .. } | Kind::Enum { .. }, _) => Kind::TEXT,
            (Kind::Bytes { .. }, _) => Kind::BYTES,
            (kind, _) => kind.clone(),
        };
        let storage = Storage::new(&Declared::of(sink).unwrap_or_default(), &kind);
        let guard = sink.limits.guard.clone().filter(|_| !storage.takes_all(&kind));
        let mut delivered = sink.clone().with_kind(kind);
        delivered.limits.guard = if self.is_utf16 { Some(for_utf16(guard)) } else { guard };
        delivered
    }

    /// Under an affinity, equal values have one storage class; without one, 1 and 1.0 are both kept.
    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        let unequal = format!("{left} IS NOT {right} COLLATE BINARY");
        let other_zero = format!("{left} = 0 AND {IS_NEGATIVE_ZERO}({left}) <> {IS_NEGATIVE_ZERO}({right})");
        match declaration(column).affinity() {
            Affinity::Text => unequal,
            Affinity::None => format!("({unequal} OR typeof({left}) <> typeof({right}) OR {other_zero})"),
            _ => format!("({unequal} OR {other_zero})"),
        }
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        let code = error.code().and_then(|code| code.parse().ok());
        matches!(code, Some(ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE))
    }

    fn enforces_foreign_keys(&self) -> bool {
        false
    }

    fn analyze(&self, table: &TableId) -> String {
        format!("ANALYZE {}", self.table(table))
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn table_options(&self, columns: &[Column], _key: &[usize]) -> String {
        if are_strict(columns) { "STRICT" } else { "" }.to_owned()
    }

    /// CREATE TABLE AS would drop the collations.
    fn create_staging(&self, staging: &str, _like: &str, columns: &[Column], temporary: bool) -> String {
        let define = |column: &Column| {
            let definition = declaration(column).relaxed().definition();
            format!("{} {definition}", self.quote(&column.name)).trim_end().to_owned()
        };
        let definitions: Vec<String> = columns.iter().map(define).collect();
        let kind = if temporary { "TEMPORARY TABLE" } else { "TABLE" };
        format!("CREATE {kind} {staging} ({})", definitions.join(", "))
    }

    /// With an index on both sides, either order of the join is fast, however stale the statistics are.
    /// A table in the file itself may be the user's, and gets none.
    fn prepare_merge(&self, staging: &str, key: &[&Column]) -> Vec<String> {
        if staging.starts_with(&format!("{}.", self.quote(SCHEMA))) {
            return Vec::new();
        }
        let key = self.list(key.iter().map(|column| column.name.as_str()));
        let name = rowferry_core::short_hash([staging]);
        vec![format!("CREATE INDEX IF NOT EXISTS temp._rowferry_keys_{name} ON {staging} ({key})")]
    }

    /// A primary key may have a collation other than its column's.
    fn same_key(&self, left: &str, right: &str, column: &Column) -> String {
        format!("{left} = {right} COLLATE {}", declaration(column).collation.unwrap_or("BINARY"))
    }

    fn legible(&self, value: &str, _: &Column) -> String {
        format!("CASE typeof({value}) WHEN 'blob' THEN '\\x' || lower(hex({value})) ELSE {value} END")
    }

    fn failing_on_conflict(&self, statement: String) -> String {
        statement.replacen(' ', " OR ABORT ", 1)
    }
}

/// A function that our sink connections define, because no built-in one tells the two zeros apart.
pub(crate) const IS_NEGATIVE_ZERO: &str = "rowferry_is_negative_zero";

/// Adds the refusal of text that SQLite would alter in recoding it.
fn for_utf16(guard: Option<Guard>) -> Guard {
    let survives =
        |text: &[u8]| str::from_utf8(text).is_ok_and(|text| !text.contains(['\u{fffe}', '\u{ffff}']));
    Arc::new(move |value| match value {
        Value::Text(text) if !survives(text) => Err(Refusal::new("cannot be stored in a UTF-16 database")),
        _ => guard.as_ref().map_or(Ok(()), |guard| guard(value)),
    })
}
