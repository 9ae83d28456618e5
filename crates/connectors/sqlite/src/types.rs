//! Declared types: what one says about a column, and which one to create for a kind.

use rowferry_core::{ColumnType, Kind};

use crate::ENGINE;
use crate::statement::is_keyword;

/// Stands for the engine in the types of STRICT tables, where the same names mean something else.
const STRICT_ENGINE: &str = "sqlite strict";

/// The collations that every SQLite has, beside the default.
const COLLATIONS: [&str; 2] = ["NOCASE", "RTRIM"];

/// The conversion that SQLite applies to each value that is stored in a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    None,
    Text,
    Numeric,
    Integer,
    Real,
}

/// A column's declaration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Declared {
    /// As the catalog reports it: any text at all, or none.
    pub name: String,
    pub collation: Option<&'static str>,
    pub is_strict: bool,
}

impl Declared {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A collation that only the file's own application defines is left out.
    pub fn collated(self, collation: &str) -> Self {
        Self { collation: COLLATIONS.into_iter().find(|known| known.eq_ignore_ascii_case(collation)), ..self }
    }

    /// The declaration of a type that comes from SQLite.
    pub fn of(column_type: &ColumnType) -> Option<Self> {
        let strict = column_type.native_in(STRICT_ENGINE);
        let definition = strict.or(column_type.native_in(ENGINE))?;
        let without = |collation| definition.strip_suffix(collation)?.strip_suffix("COLLATE ");
        let collation = COLLATIONS.into_iter().find(|&collation| without(collation).is_some());
        let written = collation.and_then(without).unwrap_or(definition).trim_end();
        let quoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let name = quoted.map_or_else(|| written.to_owned(), |inner| inner.replace("\"\"", "\""));
        Some(Self { name, collation, is_strict: strict.is_some() })
    }

    pub fn column_type(&self, kind: Kind) -> ColumnType {
        let engine = if self.is_strict { STRICT_ENGINE } else { ENGINE };
        ColumnType::new(kind).with_native(engine, self.definition())
    }

    /// The declaration that keeps the same values unchanged in a table that is not STRICT.
    pub fn relaxed(self) -> Self {
        let name = if self.is_strict_any() { String::new() } else { self.name };
        Self { name, is_strict: false, ..self }
    }

    /// How it is written in CREATE TABLE. A name that could be taken for more than a type is quoted.
    pub fn definition(&self) -> String {
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphabetic())
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && !is_keyword(word)
        };
        let is_plain = self.parts().is_some_and(|(words, _)| words.split(' ').all(is_word));
        let name = match &self.name {
            name if is_plain || name.is_empty() => name.clone(),
            name => format!("\"{}\"", name.replace('"', "\"\"")),
        };
        match self.collation {
            Some(collation) => format!("{name} COLLATE {collation}").trim_start().to_owned(),
            None => name,
        }
    }

    /// The name before the brackets, and the one or two numbers in them.
    fn parts(&self) -> Option<(&str, Vec<i32>)> {
        let Some((words, rest)) = self.name.split_once('(') else { return Some((&self.name, Vec::new())) };
        let sizes = rest.strip_suffix(')')?.splitn(2, ',').map(|size| size.trim_matches(' ').parse().ok());
        Some((words.trim_end_matches(' '), sizes.collect::<Option<_>>()?))
    }

    fn is_strict_any(&self) -> bool {
        self.is_strict && self.name.eq_ignore_ascii_case("ANY")
    }

    /// By SQLite's rules, which look for parts of words: POINT has the affinity of an integer.
    pub fn affinity(&self) -> Affinity {
        let name = self.name.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        if has(&["INT"]) {
            Affinity::Integer
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            Affinity::Text
        } else if has(&["BLOB"]) || name.is_empty() || self.is_strict_any() {
            Affinity::None
        } else if has(&["REAL", "FLOA", "DOUB"]) {
            Affinity::Real
        } else {
            Affinity::Numeric
        }
    }

    /// What the name suggests that the column holds. Nothing makes its values agree.
    pub fn natural_kind(&self) -> Option<Kind> {
        let (words, sizes) = self.parts().unwrap_or((&self.name, Vec::new()));
        let size = sizes.first().and_then(|&size| u32::try_from(size).ok()).filter(|&size| size > 0);
        let precision = sizes.first().map_or(6, |&digits| digits.clamp(0, 6) as u8);
        Some(match words.to_ascii_uppercase().as_str() {
            "BOOLEAN" | "BOOL" => Kind::Bool,
            "UNSIGNED_BLOB" => Kind::Int { bits: 64, signed: false },
            "FLOAT4" => Kind::Float32,
            "DECIMAL" | "NUMERIC" | "NUMBER" | "DEC" | "DECIMAL_TEXT" => {
                match (size, sizes.get(1).unwrap_or(&0)) {
                    (Some(precision @ ..=1000), &scale @ -1000..=1000) => {
                        Kind::Decimal { precision: precision as u16, scale: scale as i16 }
                    }
                    _ => Kind::Numeric,
                }
            }
            "CHAR" | "CHARACTER" | "NCHAR" => Kind::Text { max_chars: size, padded: size.is_some() },
            "BLOB" | "TINYBLOB" | "MEDIUMBLOB" | "LONGBLOB" | "BINARY" | "VARBINARY" | "BYTEA" => Kind::BYTES,
            "BIT_TEXT" => Kind::Bits { width: size, varying: size.is_none() },
            "VARBIT_TEXT" => Kind::Bits { width: size, varying: true },
            "DATE" => Kind::Date,
            "TIME" | "TIME WITHOUT TIME ZONE" => Kind::Time { precision },
            "DURATION" => Kind::Duration { precision },
            "DATETIME" | "TIMESTAMP" | "TIMESTAMP WITHOUT TIME ZONE" => Kind::Timestamp { precision },
            "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" | "DATETIMEOFFSET" => Kind::Instant { precision },
            "UUID" | "GUID" | "UNIQUEIDENTIFIER" | "UUID_TEXT" => Kind::Uuid,
            "JSON" | "JSONB" | "JSON_TEXT" => Kind::Json { normalized: false },
            "JSONB_TEXT" => Kind::Json { normalized: true },
            _ => match self.affinity() {
                Affinity::Integer => Kind::INT64,
                Affinity::Real => Kind::Float64,
                Affinity::Text => Kind::Text { max_chars: size, padded: false },
                Affinity::Numeric | Affinity::None => return None,
            },
        })
    }

    /// A declaration that reads back as this kind, and whose affinity alters none of its values.
    pub fn for_kind(kind: &Kind) -> Self {
        let sized = |name: &str, size: Option<u32>| match size {
            Some(size) => format!("{name}({size})"),
            None => name.to_owned(),
        };
        let timed = |name, precision: u8| sized(name, (precision < 6).then_some(precision.into()));
        Self::new(match *kind {
            Kind::Bool => "BOOLEAN".into(),
            // With no affinity, the values that fit are integers and the rest stay text.
            Kind::Int { bits: 64, signed: false } => "UNSIGNED_BLOB".into(),
            Kind::Int { .. } => "INTEGER".into(),
            Kind::Float32 => "FLOAT4".into(),
            Kind::Float64 => "REAL".into(),
            Kind::Decimal { precision, scale } if fits_a_number(kind) => {
                format!("DECIMAL({precision},{scale})")
            }
            Kind::Decimal { precision, scale } => format!("DECIMAL_TEXT({precision},{scale})"),
            Kind::Numeric => "DECIMAL_TEXT".into(),
            Kind::Text { max_chars: Some(size), padded: true } => format!("CHAR({size})"),
            Kind::Text { max_chars: Some(size), .. } => format!("VARCHAR({size})"),
            Kind::Text { .. } | Kind::Enum { .. } | Kind::Other => "TEXT".into(),
            Kind::Bytes { .. } => "BLOB".into(),
            Kind::Bits { width, varying } => sized(if varying { "VARBIT_TEXT" } else { "BIT_TEXT" }, width),
            Kind::Date => "DATE".into(),
            Kind::Time { precision } => timed("TIME", precision),
            Kind::Duration { precision } => timed("DURATION", precision),
            Kind::Timestamp { precision } => timed("DATETIME", precision),
            Kind::Instant { precision } => timed("TIMESTAMPTZ", precision),
            Kind::Uuid => "UUID_TEXT".into(),
            Kind::Json { normalized } => if normalized { "JSONB_TEXT" } else { "JSON_TEXT" }.into(),
            Kind::Dynamic => String::new(),
        })
    }
}

/// Whether it is a decimal whose every value a 64-bit integer or float gives back exactly.
pub(crate) fn fits_a_number(kind: &Kind) -> bool {
    match *kind {
        Kind::Decimal { precision, scale: 0 } => precision <= 18,
        Kind::Decimal { precision, scale } => precision <= 15 && (0..=precision as i16).contains(&scale),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_created_type_reads_back_as_its_kind() {
        for kind in [
            Kind::Bool,
            Kind::INT64,
            Kind::Int { bits: 64, signed: false },
            Kind::Float32,
            Kind::Float64,
            Kind::Decimal { precision: 15, scale: 2 },
            Kind::Decimal { precision: 40, scale: 20 },
            Kind::Decimal { precision: 5, scale: -2 },
            Kind::Numeric,
            Kind::TEXT,
            Kind::Text { max_chars: Some(3), padded: true },
            Kind::Text { max_chars: Some(3), padded: false },
            Kind::BYTES,
            Kind::Bits { width: Some(3), varying: false },
            Kind::Bits { width: None, varying: true },
            Kind::Date,
            Kind::Time { precision: 0 },
            Kind::Duration { precision: 6 },
            Kind::Timestamp { precision: 3 },
            Kind::Instant { precision: 6 },
            Kind::Uuid,
            Kind::Json { normalized: true },
            Kind::Json { normalized: false },
        ] {
            assert_eq!(Declared::for_kind(&kind).natural_kind(), Some(kind));
        }
    }

    #[test]
    fn any_declared_name_stays_a_name() {
        let names = [
            "",
            "varchar (10)",
            "DECIMAL(10, -2)",
            "INT PRIMARY KEY",
            "a\"), b (1",
            "x COLLATE NOCASE",
            "é(1,2,3)",
        ];
        for (name, collation) in names.into_iter().flat_map(|name| [(name, "binary"), (name, "nocase")]) {
            let declared = Declared::new(name).collated(collation);
            assert_eq!(Declared::of(&declared.column_type(Kind::Dynamic)).as_ref(), Some(&declared));

            let db = rusqlite::Connection::open_in_memory().unwrap();
            db.execute(&format!("CREATE TABLE t (c {})", declared.definition()), []).unwrap();
            let query = "SELECT type FROM pragma_table_info('t') WHERE NOT pk";
            assert_eq!(db.query_one(query, [], |row| row.get::<_, String>(0)).unwrap(), name);
        }
    }
}
