//! Which values each column takes, and the type that Debezium would give it.

use std::collections::HashMap;

use rowferry_core::convert::Converter;
use rowferry_core::value::{EPOCH_DAYS, EPOCH_MICROS};
use rowferry_core::{Column, ColumnType, Error, Kind, Limits, Result, Shape};

use super::Format;
use super::codec::Codec;
use super::schema::{DECIMAL, PRECISION, Schema, avro_name};

/// The types in which the values of these columns must come. Any but a key's may be null, so that an old row can
/// go without it and a new column is compatible with old messages.
pub fn sink_columns(
    (given, key): (&[Column], &[usize]),
    chosen: &[(usize, &str)],
    format: Format,
    spells_decimals: bool,
) -> Result<Vec<Column>> {
    let mut names = HashMap::new();
    for Column { name, .. } in given {
        let field = if format == Format::Avro { avro_name(name) } else { name.clone() };
        if let Some(other) = names.insert(field.clone(), name) {
            return Err(Error::usage(format!(
                "the columns {other} and {name} would both be the field {field}"
            ))
            .with_selection_hint("rename one of them with --rename-column"));
        }
    }
    if let Some((_, other)) = chosen.iter().find(|(_, name)| !name.trim().eq_ignore_ascii_case("text")) {
        return Err(
            Error::usage(format!("a message has no type {other}")).with_hint("only text can be chosen")
        );
    }
    let column = |(position, column): (usize, &Column)| {
        // A key's schema is among its bytes, and must not change with each new label.
        let is_enum_key = key.contains(&position) && matches!(column.kind(), Kind::Enum { .. });
        let own = match is_enum_key || chosen.iter().any(|(other, _)| *other == position) {
            true => ColumnType::new(Kind::TEXT),
            false => sink_type(&column.column_type, format, spells_decimals),
        };
        Column { nullable: !key.contains(&position), ..Column::new(&column.name, own) }
    };
    Ok(given.iter().enumerate().map(column).collect())
}

fn sink_type(given: &ColumnType, format: Format, spells_decimals: bool) -> ColumnType {
    let kind = match given.kind {
        Kind::Dynamic => Kind::TEXT,
        Kind::Decimal { .. } | Kind::Numeric if spells_decimals => Kind::TEXT,
        _ if format == Format::Flat => return ColumnType::new(given.kind.clone()),
        Kind::Other if let Some(element) = given.element() => {
            let element = sink_type(&element.column_type, format, spells_decimals);
            let limits = Limits { only_lists: true, ..Limits::default() };
            return ColumnType::nested(Shape::List(Column::new("", element))).with_limits(limits);
        }
        // Avro's scale lies between zero and the precision.
        Kind::Decimal { precision, scale: scale @ ..0 } => {
            Kind::Decimal { precision: precision + scale.unsigned_abs(), scale: 0 }
        }
        Kind::Decimal { precision, scale } => Kind::Decimal { precision: precision.max(scale as u16), scale },
        _ => given.kind.clone(),
    };
    // Numbers of days and of microseconds count from 1970.
    let range = match kind {
        Kind::Date => Some(i64::MIN..=i64::from(i32::MAX) - EPOCH_DAYS),
        Kind::Timestamp { .. } => Some(i64::MIN..=i64::MAX - EPOCH_MICROS),
        _ => None,
    };
    let no_non_finite = match kind {
        // Debezium writes "NaN", which Kafka Connect's own converter reads as zero.
        Kind::Float32 | Kind::Float64 => format == Format::Debezium,
        _ => range.is_some() || kind.is_number(),
    };
    ColumnType::new(kind).with_limits(Limits {
        no_non_finite,
        no_zero_dates: true,
        range,
        ..Limits::default()
    })
}

/// For a type that [`sink_columns`] has given.
pub fn describe(own: &ColumnType) -> (Schema, Codec) {
    let simple = Schema::simple;
    let logical = |base, name: &str| simple(base).named(&format!("io.debezium.{name}"));
    let decimal = |precision: u16, scale: i16| {
        (
            simple("bytes").named(DECIMAL).with("scale", scale).with(PRECISION, precision),
            Codec::Decimal { scale },
        )
    };
    if let Some(element) = own.element() {
        let (schema, codec) = describe(&element.column_type);
        let are_bytes = matches!(element.kind(), Kind::Bytes { .. });
        let elements = Box::new((Converter::new(&Kind::TEXT, element, &[]), codec));
        return (Schema::array(schema.optional(true)), Codec::List { elements, are_bytes });
    }
    let schema = match own.kind {
        Kind::Bool => simple("boolean"),
        Kind::Int { bits: 64, signed: false } => return decimal(20, 0),
        Kind::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => simple("int16"),
            17..=32 => simple("int32"),
            _ => simple("int64"),
        },
        Kind::Float32 => simple("float"),
        Kind::Float64 => simple("double"),
        Kind::Decimal { precision, scale } => return decimal(precision, scale),
        Kind::Numeric => {
            let fields = vec![("scale".to_owned(), simple("int32")), ("value".to_owned(), simple("bytes"))];
            let schema = Schema::record("io.debezium.data.VariableScaleDecimal".to_owned(), fields);
            return (schema.version(1), Codec::VariableScale);
        }
        Kind::Bytes { .. } => simple("bytes"),
        Kind::Bits { width: Some(1), varying: false } => return (simple("boolean"), Codec::Bit),
        Kind::Bits { width: Some(width), varying: false } => {
            return (logical("bytes", "data.Bits").with("length", width), Codec::Bits);
        }
        Kind::Date => return (logical("int32", "time.Date"), Codec::Count { micros: 1 }),
        Kind::Time { precision: ..=3 } => {
            return (logical("int32", "time.Time"), Codec::Count { micros: 1000 });
        }
        Kind::Time { .. } | Kind::Duration { .. } => {
            return (logical("int64", "time.MicroTime"), Codec::Count { micros: 1 });
        }
        Kind::Timestamp { precision: ..=3 } => {
            return (logical("int64", "time.Timestamp"), Codec::Count { micros: 1000 });
        }
        Kind::Timestamp { .. } => {
            return (logical("int64", "time.MicroTimestamp"), Codec::Count { micros: 1 });
        }
        Kind::Instant { precision } => {
            return (logical("string", "time.ZonedTimestamp"), Codec::Zoned { digits: precision.min(6) });
        }
        Kind::Uuid => logical("string", "data.Uuid"),
        Kind::Json { .. } => logical("string", "data.Json"),
        Kind::Enum { ref labels } => logical("string", "data.Enum").with("allowed", labels.join(",")),
        Kind::Text { .. } | Kind::Bits { .. } | Kind::Other | Kind::Dynamic => simple("string"),
    };
    (schema, Codec::Natural)
}
