//! The names of types, as `--column-type` takes them and as our note in a file's footer records them.
//!
//! The note keeps what the format's own types cannot say, such as that a text column holds numbers of any width.
//! Other programs pass over it, and may carry it into a file whose columns they have changed.

use std::collections::BTreeMap;

use rowferry_core::{Column, ColumnType, Kind, Shape};
use serde::{Deserialize, Serialize};

pub const NOTE_KEY: &str = "rowferry.types";
pub const EXAMPLES: &str = "text, bigint, double, decimal(12,2), date, timestamp, timestamptz or integer[]";
const VERSION: u32 = 1;
const INTEGERS: [(&str, u8); 5] =
    [("tinyint", 8), ("smallint", 16), ("integer", 32), ("int", 32), ("bigint", 64)];

#[derive(Serialize, Deserialize)]
struct Note {
    version: u32,
    columns: BTreeMap<String, String>,
}

pub fn note(columns: &[Column]) -> String {
    let named = |column: &Column| Some((column.name.clone(), name_of(&column.column_type)?));
    let note = Note { version: VERSION, columns: columns.iter().filter_map(named).collect() };
    serde_json::to_string(&note).expect("it holds only text")
}

/// Gives the columns their noted types, where the stored types agree.
pub fn apply_note(note: &[u8], columns: &mut [Column]) {
    let Ok(Note { version: VERSION, columns: names }) = serde_json::from_slice(note) else { return };
    for Column { name, column_type, .. } in columns {
        let Some(noted) = names.get(name).and_then(|name| parse(name)) else { continue };
        match (column_type.element(), noted.element()) {
            (Some(stored), Some(noted)) if is_stored_as(noted.kind(), stored.kind()) => {
                let element = Column { column_type: noted.column_type.clone(), ..stored.clone() };
                *column_type = ColumnType::nested(Shape::List(element));
            }
            _ if column_type.shape.is_some() || noted.shape.is_some() => {}
            _ if is_stored_as(&noted.kind, &column_type.kind) => *column_type = noted,
            _ => {}
        }
    }
}

fn is_stored_as(noted: &Kind, stored: &Kind) -> bool {
    match (noted, stored) {
        (Kind::Decimal { precision, scale }, &Kind::TEXT) => !super::types::is_narrow(*precision, *scale),
        (Kind::Int { bits, signed }, Kind::Int { bits: stored_bits, signed: true }) => {
            bits + u8::from(!signed) <= *stored_bits
        }
        (Kind::Int { bits: 64, signed: false }, Kind::Decimal { precision: 20, scale: 0 })
        | (
            Kind::Text { .. } | Kind::Json { .. } | Kind::Numeric | Kind::Bits { .. } | Kind::Uuid,
            &Kind::TEXT,
        )
        | (Kind::Time { .. } | Kind::Duration { .. }, &Kind::TEXT)
        | (Kind::Json { .. }, Kind::Json { .. })
        | (Kind::Bytes { .. }, &Kind::BYTES)
        | (Kind::Time { .. }, Kind::Time { precision: 6 })
        | (Kind::Timestamp { .. } | Kind::Instant { .. }, Kind::Timestamp { precision: 6 })
        | (Kind::Instant { .. }, Kind::Instant { precision: 6 }) => true,
        _ => false,
    }
}

/// Of nested types, only a plain list has a name.
pub fn name_of(column_type: &ColumnType) -> Option<String> {
    if column_type.shape.is_some() {
        return Some(name_of(&column_type.element()?.column_type)? + "[]");
    }
    let sized =
        |name: &str, size: Option<u32>| size.map_or(name.to_owned(), |size| format!("{name}({size})"));
    Some(match column_type.kind {
        Kind::Int { bits, signed } => {
            let (name, _) = INTEGERS.iter().find(|(_, most)| bits <= *most)?;
            format!("{name}{}", if signed { "" } else { " unsigned" })
        }
        Kind::Float32 => "real".into(),
        Kind::Float64 => "double".into(),
        Kind::Text { max_chars: size @ Some(_), padded } => {
            sized(if padded { "char" } else { "varchar" }, size)
        }
        Kind::Bytes { max_bytes, padded } => sized(if padded { "binary" } else { "varbinary" }, max_bytes),
        Kind::Bits { width, varying } => sized(if varying { "varbit" } else { "bit" }, width),
        Kind::Time { precision } => format!("time({precision})"),
        Kind::Duration { precision } => format!("duration({precision})"),
        Kind::Timestamp { precision } => format!("timestamp({precision})"),
        Kind::Instant { precision } => format!("timestamptz({precision})"),
        Kind::Json { normalized: true } => "jsonb".into(),
        ref plain => plain.to_string(),
    })
}

pub fn parse(text: &str) -> Option<ColumnType> {
    let text = text.trim().to_ascii_lowercase();
    Some(match text.strip_suffix("[]") {
        Some(element) => {
            ColumnType::nested(Shape::List(Column::new("element", ColumnType::new(kind_named(element)?))))
        }
        None => ColumnType::new(kind_named(&text)?),
    })
}

fn kind_named(text: &str) -> Option<Kind> {
    let (name, sizes): (&str, Vec<u32>) = match text.split_once('(') {
        Some((name, sizes)) => {
            let sizes = sizes.strip_suffix(')')?.split(',').map(|size| size.trim().parse().ok());
            (name.trim_end(), sizes.collect::<Option<_>>()?)
        }
        None => (text, Vec::new()),
    };
    let size = sizes.first().copied();
    let precision = size.unwrap_or(6) as u8;
    Some(match (name, &sizes[..]) {
        ("boolean" | "bool", []) => Kind::Bool,
        ("real", []) => Kind::Float32,
        ("double" | "double precision", []) => Kind::Float64,
        ("decimal" | "numeric", []) => Kind::Numeric,
        ("decimal" | "numeric", &[precision @ 1..=1000]) => {
            Kind::Decimal { precision: precision as u16, scale: 0 }
        }
        ("decimal" | "numeric", &[precision @ 1..=1000, scale]) if scale <= precision => {
            Kind::Decimal { precision: precision as u16, scale: scale as i16 }
        }
        ("text" | "string", []) | ("varchar", [] | [_]) => Kind::Text { max_chars: size, padded: false },
        ("char", [_]) => Kind::Text { max_chars: size, padded: true },
        ("bytea" | "binary", []) | ("varbinary", [] | [_]) => Kind::Bytes { max_bytes: size, padded: false },
        ("binary", [..=0xffff]) => Kind::Bytes { max_bytes: size, padded: true },
        ("bit", [..=0xffff]) | ("varbit", [] | [_]) => Kind::Bits { width: size, varying: name == "varbit" },
        ("date", []) => Kind::Date,
        ("time", [] | [..=6]) => Kind::Time { precision },
        ("duration", [] | [..=6]) => Kind::Duration { precision },
        ("timestamp", [] | [..=6]) => Kind::Timestamp { precision },
        ("timestamptz", [] | [..=6]) => Kind::Instant { precision },
        ("uuid", []) => Kind::Uuid,
        ("json" | "jsonb", []) => Kind::Json { normalized: name == "jsonb" },
        (_, []) => {
            let unsigned = name.strip_suffix(" unsigned");
            let (_, bits) = INTEGERS.iter().find(|(own, _)| *own == unsigned.unwrap_or(name))?;
            Kind::Int { bits: *bits, signed: unsigned.is_none() }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_reads_back_as_itself() {
        let names = "boolean;tinyint;bigint unsigned;real;double;decimal;decimal(65,30);text;varchar(4);char(5);\
                     varbinary;binary(4);bit(10);varbit;date;time(0);duration(2);timestamp(3);timestamptz(6);uuid;\
                     json;jsonb;integer[]";
        for name in names.split(';') {
            assert_eq!(parse(name).as_ref().and_then(name_of).as_deref(), Some(name));
        }
        for wrong in ["", "int(3)", "timestamp(7)", "decimal(2,3)", "char", "text[][]", "date("] {
            assert!(parse(wrong).is_none(), "{wrong}");
        }
    }

    #[test]
    fn a_note_counts_only_where_the_stored_type_agrees() {
        let column = |name: &str, kind| Column::new(name, ColumnType::new(kind));
        let note = note(&[column("a", Kind::Numeric), column("b", Kind::Numeric)]);
        let mut columns = [column("a", Kind::TEXT), column("b", Kind::Float64)];
        apply_note(note.as_bytes(), &mut columns);
        assert_eq!(columns.map(|column| column.kind().clone()), [Kind::Numeric, Kind::Float64]);
    }
}
