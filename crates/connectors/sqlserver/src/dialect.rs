//! How SQL Server spells things.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rowferry_core::design::NameLimit;
use rowferry_core::{Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Dialect, Features, TableId};

use crate::ENGINE;
use crate::types::{self, Declared};

/// Starts an INSERT that gives an identity column its values. The session turns it off again.
pub const IDENTITY_INSERT: &str = "SET IDENTITY_INSERT ";
const LONGEST_TEMPORARY_NAME: usize = 100;
const MOST_COLUMNS: usize = 1024;

#[derive(Clone)]
pub struct SqlServerDialect {
    /// Whether text for a column of bytes is their hex digits, as it is to the JDBC driver's bulk copy.
    takes_hex: bool,
    /// The identity column of each table that has been described, both quoted.
    identities: Arc<Mutex<HashMap<String, String>>>,
}

impl SqlServerDialect {
    pub fn new(takes_hex: bool) -> Self {
        Self { takes_hex, identities: Arc::default() }
    }

    pub fn note_identity(&self, table: &TableId, column: Option<&str>) {
        let (table, mut identities) = (self.table(table), self.identities.lock());
        match column {
            Some(column) => identities.insert(table, quote(column)),
            None => identities.remove(&table),
        };
    }

    fn identity(&self, table: &str) -> Option<String> {
        self.identities.lock().get(table).cloned()
    }

    /// A table of these columns that takes any of their values, and compares them as they do.
    pub fn create_bare(&self, table: &str, columns: &[Column]) -> String {
        let define = |column: &Column| format!("{} {}", quote(&column.name), bare_type(column));
        format!("CREATE TABLE {table} ({})", columns.iter().map(define).collect::<Vec<_>>().join(", "))
    }
}

/// A column without a type of ours holds integers.
pub fn bare_type(column: &Column) -> String {
    match Declared::of(&column.column_type) {
        Some(own) if own.is_text() && own.collation.is_none() => {
            format!("{own} COLLATE DATABASE_DEFAULT NULL")
        }
        Some(own) if own.name == "rowversion" => format!("{} NULL", own.plain()),
        Some(own) => format!("{own} NULL"),
        None => "int NULL".to_owned(),
    }
}

pub fn quote(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

/// The server takes a backslash and the line break after it out of a constant, so both are doubled.
pub fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''").replace("\\\n", "\\\\\n\n").replace("\\\r\n", "\\\\\r\n\r\n"))
}

/// A value in a type that `=` takes.
fn comparable(value: &str, column: &Column) -> String {
    match Declared::of(&column.column_type).filter(|own| own.is_large() && !own.name.contains("var")) {
        Some(own) => format!("CAST({value} AS {})", own.plain().without_collation()),
        None => value.to_owned(),
    }
}

/// Expressions that are all equal only for the very same value. Even bytes compare without the zeros at their ends.
fn marks(value: &str, column: &Column) -> Vec<String> {
    let with_length = |bytes: String| vec![format!("DATALENGTH({bytes})"), bytes];
    let name = Declared::of(&column.column_type).map(|own| own.name).unwrap_or_default();
    match (&*name, column.kind()) {
        ("datetimeoffset", _) => vec![format!("DATEPART(tzoffset, {value})"), value.to_owned()],
        ("time" | "datetime2", _) => vec![value.to_owned()],
        ("sql_variant", _) => (["BaseType", "MaxLength", "Precision", "Scale"].iter())
            .map(|property| format!("SQL_VARIANT_PROPERTY({value}, '{property}')"))
            .chain(with_length(format!("CAST({value} AS varbinary(8000))")))
            .collect(),
        // The two zeros compare as equal.
        (_, Kind::Float32 | Kind::Float64) => vec![format!("CAST({value} AS binary(8))")],
        ("binary" | "varbinary", _) => with_length(value.to_owned()),
        (_, Kind::Bytes { .. }) | ("image" | "geometry" | "geography" | "hierarchyid", _) => {
            with_length(format!("CAST({value} AS varbinary(max))"))
        }
        (_, Kind::Text { .. } | Kind::Json { .. } | Kind::Other) => {
            with_length(format!("CAST(CAST({value} AS nvarchar(max)) AS varbinary(max))"))
        }
        _ => vec![value.to_owned()],
    }
}

impl Dialect for SqlServerDialect {
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: None,
            has_schemas: true,
            name_limit: NameLimit { most: 128, counts_characters: true },
            transactional_ddl: true,
            adds_key_later: true,
            parallel_writers: true,
        }
    }

    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>> {
        if columns.len() > MOST_COLUMNS {
            return Err(Error::usage(format!("a table of SQL Server has at most {MOST_COLUMNS} columns"))
                .with_hint("choose some with --columns"));
        }
        Ok(types::created(columns, key))
    }

    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        let is_text = matches!(source.kind, Kind::Text { .. });
        let may_be_fine =
            is_text || source.kind == Kind::Other || Declared::of(source).is_some_and(|own| own.is_fine());
        (types::as_fine_text(sink).filter(|_| may_be_fine))
            .or_else(|| types::as_hex(sink).filter(|_| is_text && self.takes_hex))
            .unwrap_or_else(|| sink.clone())
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        let pairs = marks(left, column).into_iter().zip(marks(right, column));
        let unequal: String = pairs.map(|(left, right)| format!("{left} <> {right} OR ")).collect();
        format!("({unequal}{left} IS NULL AND {right} IS NOT NULL OR {left} IS NOT NULL AND {right} IS NULL)")
    }

    fn same_key(&self, left: &str, right: &str, column: &Column) -> String {
        format!("{} = {}", comparable(left, column), comparable(right, column))
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        matches!(error.code(), Some("2601" | "2627" | "3604"))
    }

    fn lacks_means(&self, error: &Error) -> bool {
        matches!(
            error.code(),
            Some("229" | "230" | "262" | "701" | "1088" | "1101" | "1105" | "3906" | "9002")
        )
    }

    fn analyze(&self, table: &TableId) -> String {
        format!("UPDATE STATISTICS {}", self.table(table))
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    /// Unicode would make the server convert a `varchar` column that it is compared with, and scan it.
    fn literal(&self, text: &str) -> String {
        literal(text)[usize::from(text.is_ascii())..].to_owned()
    }

    /// With a space, the login's language would decide which part of a `datetime` is the month.
    fn timestamp_literal(&self, text: &str) -> String {
        literal(&text.replacen(' ', "T", 1))
    }

    fn begin(&self) -> &'static str {
        "BEGIN TRANSACTION"
    }

    /// Its end is what tells it from others.
    fn temporary_table(&self, name: &str) -> String {
        quote(&format!(
            "#{}",
            &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_TEMPORARY_NAME))..]
        ))
    }

    /// One writer's row locks would grow into a lock on the table, and stall the others.
    fn shares_indexed_tables(&self) -> bool {
        false
    }

    fn create_staging(&self, staging: &str, _like: &str, columns: &[Column], _temporary: bool) -> String {
        self.create_bare(staging, columns)
    }

    fn today(&self) -> &'static str {
        "CAST(CURRENT_TIMESTAMP AS date)"
    }

    fn clear_staging(&self, staging: &str, _create: &str, _temporary: bool) -> Vec<String> {
        vec![format!("TRUNCATE TABLE {staging}")]
    }

    /// An identity column cannot be set, so its values must be right already.
    fn update_from(
        &self,
        table: &str,
        staging: &str,
        assignments: &[(String, String)],
        join: &str,
        filter: &str,
    ) -> String {
        let (identity, mut statements, mut set) = (self.identity(table), Vec::new(), Vec::new());
        for (column, value) in assignments {
            if identity.as_ref() != Some(column) {
                set.push(format!("{column} = {value}"));
            } else if value != "DEFAULT" {
                let problem = format!(
                    "a row of {table} needs another value in the identity column {column}, which cannot be updated"
                );
                statements.push(format!(
                    "IF EXISTS (SELECT 1 FROM {table} AS t JOIN {staging} AS s ON {join} WHERE t.{column} <> {value}) \
                     THROW 50000, {}, 1;",
                    literal(&problem.replace('%', "%%"))
                ));
            }
        }
        statements.extend((!set.is_empty()).then(|| {
            let set = set.join(", ");
            format!("MERGE {table} AS t USING {staging} AS s ON {join} WHEN MATCHED AND ({filter}) THEN UPDATE SET {set};")
        }));
        statements.join(" ")
    }

    fn long_text(&self) -> &'static str {
        "nvarchar(max)"
    }

    fn has_upsert(&self) -> bool {
        false
    }

    fn insert_into(&self, table: &str, columns: &str) -> String {
        let is_given = |identity: String| format!(", {columns}, ").contains(&format!(", {identity}, "));
        match self.identity(table).is_some_and(is_given) {
            true => format!("{IDENTITY_INSERT}{table} ON; INSERT INTO {table} ({columns})"),
            false => format!("INSERT INTO {table} ({columns})"),
        }
    }

    fn rename_table(&self, from: &TableId, to: &TableId) -> String {
        format!("EXEC sys.sp_rename {}, {}", literal(&self.table(from)), literal(&to.name))
    }
}
