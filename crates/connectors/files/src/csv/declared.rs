//! The types that `columns.types` gives to fields.

use rowferry_core::convert::{Converter, Loss, Refusal};
use rowferry_core::value::{Decimal, Timestamp};
use rowferry_core::{Column, ColumnType, Kind, Value, split_list};

pub fn parse_types(list: &str) -> Vec<Kind> {
    let kind = |name: &str| {
        let kind = kind_named(name);
        if kind.is_none() {
            tracing::warn!("columns.types: the type {name:?} is unknown, so its field is read as text");
        }
        kind.unwrap_or(Kind::TEXT)
    };
    split_list(list, ',').into_iter().map(kind).collect()
}

pub fn kind_named(name: &str) -> Option<Kind> {
    let int = |bits| Kind::Int { bits, signed: true };
    Some(match name.split_whitespace().collect::<String>().to_ascii_uppercase().as_str() {
        "VARCHAR" | "CHAR" | "LONGVARCHAR" => Kind::TEXT,
        "TINYINT" => int(8),
        "SMALLINT" => int(16),
        "INTEGER" => int(32),
        "BIGINT" => int(64),
        "NUMERIC" | "DECIMAL" => Kind::Numeric,
        "FLOAT" => Kind::Float32,
        "DOUBLE" => Kind::Float64,
        "DATE" => Kind::Date,
        "TIME" => Kind::Time { precision: 6 },
        "TIMESTAMP" => Kind::Timestamp { precision: 6 },
        "BOOLEAN" => Kind::Bool,
        _ => return None,
    })
}

/// Reads a field as its declared type.
pub struct Declared {
    pub kind: Kind,
    converter: Converter,
}

impl Declared {
    pub fn new(kind: &Kind) -> Self {
        // To declare a float is to ask for the nearest one.
        let allowed = if matches!(kind, Kind::Float32 | Kind::Float64) { &[Loss::Round][..] } else { &[] };
        let column = Column::new("", ColumnType::new(kind.clone()));
        Self { kind: kind.clone(), converter: Converter::new(&Kind::TEXT, &column, allowed) }
    }

    /// Whether all text that such a sink column takes exactly is a value of this type too, and the same one.
    pub fn covers(&self, sink: &Kind) -> bool {
        match (&self.kind, sink) {
            (Kind::Int { bits, .. }, Kind::Int { bits: sink_bits, signed }) => *signed && sink_bits <= bits,
            (Kind::Numeric, Kind::Int { .. } | Kind::Decimal { .. }) => true,
            (Kind::Timestamp { .. }, Kind::Timestamp { .. } | Kind::Instant { .. }) => true,
            (kind, sink) => kind == sink,
        }
    }

    pub fn read<'a>(&'a mut self, text: &'a [u8]) -> Result<Value<'a>, Refusal> {
        match self.kind {
            Kind::Int { bits, .. } => {
                let limit = 1 << (bits - 1);
                if let Some(Decimal { unscaled, scale: 0 }) = Decimal::parse(text)
                    && (-limit..limit).contains(&unscaled)
                {
                    return Ok(Value::Int(unscaled as i64));
                }
            }
            // Nanoseconds fit only in text. Whether they may be rounded is for the sink column to say.
            Kind::Timestamp { .. }
                if Timestamp::parse(text).is_some_and(|parsed| parsed.finer_digit.is_some()) =>
            {
                return Ok(Value::Text(text));
            }
            _ => {}
        }
        self.converter.convert(Value::Text(text)).map(|(value, _)| value)
    }
}
