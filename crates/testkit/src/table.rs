//! A table described once, that any store can be given or be compared with.

use crate::canonical::{self, Rule};
use crate::{Family, NULL, Rows};

/// A type that every database can declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    SmallInt,
    Integer,
    BigInt,
    Decimal(u8, u8),
    Real,
    Double,
    Boolean,
    Varchar(u16),
    Text,
    Bytes,
    Date,
    Time,
    /// A wall-clock time with this many fraction digits.
    Timestamp(u8),
    Instant,
    Uuid,
    Json,
}

impl Type {
    pub fn rule(self) -> Rule {
        match self {
            Self::SmallInt | Self::Integer | Self::BigInt | Self::Decimal(..) => canonical::number,
            Self::Real => canonical::real,
            Self::Double => canonical::double,
            Self::Boolean => canonical::boolean,
            Self::Varchar(_) | Self::Text | Self::Bytes | Self::Uuid => canonical::text,
            Self::Date | Self::Time | Self::Timestamp(_) => canonical::temporal,
            Self::Instant => canonical::instant,
            Self::Json => canonical::json,
        }
    }

    fn declaration(self, family: Family) -> String {
        let name = match (self, family) {
            // SQLite turns a number in a DECIMAL column into a float, which holds 15 digits.
            (Self::Decimal(16.., _), Family::Sqlite) => "TEXT",
            (Self::Decimal(precision, scale), _) => return format!("DECIMAL({precision},{scale})"),
            (Self::Varchar(length), Family::MySql) => {
                return format!("VARCHAR({length}) COLLATE utf8mb4_bin");
            }
            (Self::Varchar(length), _) => return format!("VARCHAR({length})"),
            (Self::Timestamp(digits), Family::Postgres) => return format!("TIMESTAMP({digits})"),
            (Self::Timestamp(digits), Family::MySql) => return format!("DATETIME({digits})"),
            (Self::Timestamp(_), _) => "DATETIME",
            (Self::SmallInt, _) => "SMALLINT",
            (Self::Integer, _) => "INTEGER",
            (Self::BigInt, _) => "BIGINT",
            (Self::Real, Family::MySql) => "FLOAT",
            (Self::Real, _) => "REAL",
            (Self::Double, _) => "DOUBLE PRECISION",
            (Self::Boolean, _) => "BOOLEAN",
            (Self::Text, Family::MySql) => "LONGTEXT",
            (Self::Bytes, Family::Postgres) => "BYTEA",
            (Self::Bytes, Family::MySql) => "LONGBLOB",
            (Self::Bytes, _) => "BLOB",
            (Self::Date, _) => "DATE",
            (Self::Time, Family::MySql) => "TIME(6)",
            (Self::Time, _) => "TIME",
            (Self::Instant, Family::Postgres) => "TIMESTAMPTZ",
            (Self::Instant, Family::MySql) => "TIMESTAMP(6) NULL",
            (Self::Uuid, Family::Postgres) => "UUID",
            (Self::Uuid, Family::MySql) => "CHAR(36)",
            (Self::Json, Family::Postgres) => "JSONB",
            (Self::Json, Family::MySql) => "JSON",
            (Self::Text | Self::Instant | Self::Uuid | Self::Json, _) => "TEXT",
        };
        name.into()
    }

    fn literal(self, value: &str, family: Family) -> String {
        match (self, family) {
            _ if value == NULL => "NULL".into(),
            (Self::Boolean, _) => value.into(),
            (Self::Bytes, Family::MySql | Family::Sqlite) => format!("x'{}'", &value[2..]),
            (Self::Instant, Family::MySql) => family.quote_text(&canonical::instant(value)),
            // The shell's own parser can be one bit off.
            (Self::Real | Self::Double, Family::Sqlite) => {
                let float: f64 = value.parse().expect("a float");
                format!("ieee754_from_blob(x'{:016x}')", float.to_bits())
            }
            _ => family.quote_text(value),
        }
    }
}

/// Values are written as Rowferry writes them in CSV, and [`NULL`] for NULL.
#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub types: Vec<Type>,
    pub key: Vec<String>,
    pub rows: Rows,
}

const ROWS_PER_INSERT: usize = 500;

impl Table {
    /// An empty table with no key.
    pub fn new(name: &str, columns: &[(&str, Type)]) -> Self {
        Self {
            name: name.into(),
            types: columns.iter().map(|column| column.1).collect(),
            key: Vec::new(),
            rows: Rows { columns: columns.iter().map(|column| column.0.into()).collect(), cells: Vec::new() },
        }
    }

    pub fn keyed(mut self, columns: &[&str]) -> Self {
        self.key = columns.iter().map(|&column| column.into()).collect();
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// The same table with more rows.
    pub fn with<Row: IntoIterator<Item: ToString>>(mut self, rows: impl IntoIterator<Item = Row>) -> Self {
        let spell = |row: Row| row.into_iter().map(|cell| cell.to_string()).collect();
        self.rows.cells.extend(rows.into_iter().map(spell));
        self
    }

    pub fn emptied(&self) -> Self {
        let rows = Rows { columns: self.rows.columns.clone(), cells: Vec::new() };
        Self { name: self.name.clone(), types: self.types.clone(), key: self.key.clone(), rows }
    }

    pub fn rules(&self) -> Vec<Rule> {
        self.types.iter().map(|kind| kind.rule()).collect()
    }

    pub(crate) fn create_statement(&self, family: Family) -> String {
        let declare =
            |(name, kind): (&String, &Type)| format!("{} {}", family.quote(name), kind.declaration(family));
        let mut parts: Vec<_> = self.rows.columns.iter().zip(&self.types).map(declare).collect();
        if !self.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", family.quote_all(&self.key)));
        }
        format!("CREATE TABLE {} ({});\n", family.quote(&self.name), parts.join(", "))
    }

    pub(crate) fn insert_statements(&self, family: Family) -> String {
        let tuple = |row: &Vec<String>| {
            let values: Vec<_> =
                row.iter().zip(&self.types).map(|(value, kind)| kind.literal(value, family)).collect();
            format!("({})", values.join(","))
        };
        let insert = |rows: &[Vec<String>]| {
            let tuples: Vec<_> = rows.iter().map(tuple).collect();
            let (table, columns) = (family.quote(&self.name), family.quote_all(&self.rows.columns));
            format!("INSERT INTO {table} ({columns}) VALUES {};\n", tuples.join(","))
        };
        self.rows.cells.chunks(ROWS_PER_INSERT).map(insert).collect()
    }

    pub(crate) fn jsonl(&self) -> String {
        let member = |((name, kind), cell): ((&String, &Type), &String)| {
            let is_bare = matches!(kind, Type::Json | Type::Boolean)
                || matches!(
                    kind,
                    Type::SmallInt
                        | Type::Integer
                        | Type::BigInt
                        | Type::Decimal(..)
                        | Type::Real
                        | Type::Double
                );
            let quoted = |text: &str| serde_json::Value::from(text).to_string();
            let value = match cell.as_str() {
                NULL if *kind == Type::Json => return None,
                NULL => "null".into(),
                _ if is_bare => cell.clone(),
                _ => quoted(cell),
            };
            Some(format!("{}:{value}", quoted(name)))
        };
        let line = |row: &Vec<String>| {
            let members: Vec<_> =
                self.rows.columns.iter().zip(&self.types).zip(row).filter_map(member).collect();
            format!("{{{}}}\n", members.join(","))
        };
        self.rows.cells.iter().map(line).collect()
    }

    pub(crate) fn csv(&self) -> String {
        let field = |cell: &String| match cell.as_str() {
            NULL => String::new(),
            _ if cell.is_empty() || cell.contains([',', '"', '\r', '\n']) => {
                format!("\"{}\"", cell.replace('"', "\"\""))
            }
            _ => cell.clone(),
        };
        let line = |row: &Vec<String>| row.iter().map(field).collect::<Vec<_>>().join(",") + "\n";
        std::iter::once(&self.rows.columns).chain(&self.rows.cells).map(line).collect()
    }
}

impl Family {
    pub fn quote(self, name: &str) -> String {
        let mark = if self == Self::MySql { "`" } else { "\"" };
        format!("{mark}{}{mark}", name.replace(mark, &mark.repeat(2)))
    }

    fn quote_all(self, names: &[String]) -> String {
        names.iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// A string literal that also survives the client's handling of its input.
    pub fn quote_text(self, text: &str) -> String {
        let quoted = text.replace('\'', "''");
        match self {
            Self::Postgres => format!("E'{}'", quoted.replace('\\', "\\\\").replace('\r', "\\r")),
            Self::MySql => {
                format!("'{}'", quoted.replace('\\', "\\\\").replace('\r', "\\r").replace('\0', "\\0"))
            }
            _ if text.contains(['\r', '\0']) => {
                format!("CAST(x'{}' AS TEXT)", canonical::hex(text.as_bytes()))
            }
            _ => format!("'{quoted}'"),
        }
    }
}
