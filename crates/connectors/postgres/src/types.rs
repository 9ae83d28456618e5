//! PostgreSQL's types in the shared model, in both directions.

use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::value::{Date, MICROS_PER_DAY};
use rowferry_core::{Charset, Column, ColumnType, Guard, Kind, Limits, Shape, Value};

use crate::ENGINE;
use crate::parsed::{self, Moment};

pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const XML: u32 = 142;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const MONEY: u32 = 790;
    pub const INET: u32 = 869;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const TIMETZ: u32 = 1266;
    pub const BIT: u32 = 1560;
    pub const VARBIT: u32 = 1562;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
    /// From here on, ids differ between servers.
    pub const FIRST_UNSTABLE: u32 = 10_000;
}

/// A type modifier that holds a length counts this header too.
const HEADER: i32 = 4;
const FIRST_DAY: Date = Date(-2_451_545);
const LAST_DAY: Date = Date(2_145_031_948);
const LAST_TIMESTAMP: i64 = 9_223_371_331_199_999_999;
const MAX_VARCHAR: u32 = 10 << 20;

/// The arrays whose elements have a kind of their own, and the types of those.
const ARRAYS: [(u32, u32); 16] = [
    (1000, oid::BOOL),
    (1001, oid::BYTEA),
    (1005, oid::INT2),
    (1007, oid::INT4),
    (1009, oid::TEXT),
    (1014, oid::BPCHAR),
    (1015, oid::VARCHAR),
    (1016, oid::INT8),
    (1021, oid::FLOAT4),
    (1022, oid::FLOAT8),
    (1115, oid::TIMESTAMP),
    (1182, oid::DATE),
    (1183, oid::TIME),
    (1185, oid::TIMESTAMPTZ),
    (1231, oid::NUMERIC),
    (2951, oid::UUID),
];

/// A type that every server has, under the name that the column's DDL gives it. The modifier of `money` is its scale.
pub fn built_in(type_oid: u32, modifier: i32, name: &str) -> ColumnType {
    let size = u32::try_from(modifier).ok();
    let precision = size.map_or(6, |digits| digits.min(6) as u8);
    let kind = match type_oid {
        oid::BOOL => Kind::Bool,
        oid::INT2 => Kind::Int { bits: 16, signed: true },
        oid::INT4 => Kind::Int { bits: 32, signed: true },
        oid::INT8 => Kind::INT64,
        oid::OID => Kind::Int { bits: 32, signed: false },
        oid::FLOAT4 => Kind::Float32,
        oid::FLOAT8 => Kind::Float64,
        oid::NUMERIC if modifier >= HEADER => {
            Kind::Decimal { precision: ((modifier - HEADER) >> 16) as u16, scale: numeric_scale(modifier) }
        }
        oid::NUMERIC => Kind::Numeric,
        oid::MONEY => Kind::Decimal { precision: 19, scale: modifier as i16 },
        oid::TEXT | oid::NAME => Kind::TEXT,
        oid::VARCHAR | oid::BPCHAR => Kind::Text {
            max_chars: size.map(|size| size.saturating_sub(HEADER as u32)),
            padded: type_oid == oid::BPCHAR && size.is_some(),
        },
        oid::BYTEA => Kind::BYTES,
        oid::BIT | oid::VARBIT => {
            Kind::Bits { width: size, varying: type_oid == oid::VARBIT || size.is_none() }
        }
        oid::DATE => Kind::Date,
        oid::TIME => Kind::Time { precision },
        oid::TIMESTAMP => Kind::Timestamp { precision },
        oid::TIMESTAMPTZ => Kind::Instant { precision },
        oid::UUID => Kind::Uuid,
        oid::JSON | oid::JSONB => Kind::Json { normalized: type_oid == oid::JSONB },
        _ => Kind::Other,
    };
    let mut column_type =
        user_defined(kind, name, has_portable_binary(name).then(|| format!("{type_oid} {modifier}")));
    let limits = &mut column_type.limits;
    match type_oid {
        oid::DATE => limits.range = Some(FIRST_DAY.0.into()..=LAST_DAY.0.into()),
        oid::TIMESTAMP | oid::TIMESTAMPTZ => {
            limits.range = Some(i64::from(FIRST_DAY.0) * MICROS_PER_DAY..=LAST_TIMESTAMP)
        }
        oid::NAME => limits.max_bytes = Some(63),
        oid::MONEY => limits.no_non_finite = true,
        _ => {}
    }
    limits.guard = guard(type_oid, modifier, name);
    // Boxes alone are not separated by commas.
    if let Some(element) = name.strip_suffix("[]").filter(|element| *element != "box") {
        let known = ARRAYS.iter().find(|(array, _)| *array == type_oid);
        column_type.shape = list_of(
            known.map_or_else(|| for_kind(&Kind::TEXT), |known| built_in(known.1, modifier, element)),
        );
    }
    column_type
}

pub fn list_of(element: ColumnType) -> Option<Arc<Shape>> {
    Some(Arc::new(Shape::List(Column::new("", element))))
}

/// The natural type that holds every value of another engine's type: an array for a plain list in JSON.
pub fn for_type(foreign: &ColumnType) -> ColumnType {
    let array = |element: ColumnType| {
        let (array, _) = ARRAYS.iter().find(|(_, own)| Some(*own) == base_oid(&element))?;
        let modifier = element.wire.as_ref()?.rsplit(' ').next()?.parse().ok()?;
        Some(built_in(*array, modifier, &format!("{element}[]")))
    };
    let element = foreign.element().filter(|_| matches!(foreign.kind, Kind::Json { .. }));
    element.and_then(|element| array(for_kind(element.kind()))).unwrap_or_else(|| for_kind(&foreign.kind))
}

/// `binary_form` names the type's binary form, if that means the same on every server.
pub fn user_defined(kind: Kind, name: &str, binary_form: Option<String>) -> ColumnType {
    let limits = Limits { no_nul: true, no_zero_dates: true, ..Limits::default() };
    let mut column_type = ColumnType::new(kind).with_limits(limits).with_native(ENGINE, name);
    column_type.wire = binary_form.map(|form| format!("{ENGINE} {form}"));
    column_type
}

/// Marks a type whose values are text as being in this encoding.
pub fn assume_charset(column_type: &mut ColumnType, charset: Charset) {
    if matches!(column_type.kind, Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other) {
        column_type.charset = Some(charset);
    }
}

/// The built-in type, looking through domains, if its binary form is portable.
pub fn base_oid(column_type: &ColumnType) -> Option<u32> {
    column_type.wire.as_ref()?.strip_prefix(ENGINE)?.split(' ').nth(1)?.parse().ok()
}

/// These either have no binary form, or send ids that only their own server understands.
fn has_portable_binary(name: &str) -> bool {
    let local =
        ["reg", "aclitem", "pg_", "record", "any", "gtsvector", "int2vector", "oidvector", "void", "cstring"];
    name.starts_with("pg_lsn") || !local.iter().any(|prefix| name.starts_with(prefix))
}

/// The scale is an 11-bit signed number.
fn numeric_scale(modifier: i32) -> i16 {
    ((((modifier - HEADER) & 0x7ff) ^ 0x400) - 0x400) as i16
}

fn guard(type_oid: u32, modifier: i32, name: &str) -> Option<Guard> {
    let second_digits = (modifier & 0xffff).min(6) as usize;
    match type_oid {
        oid::MONEY => Some(Arc::new(|value| match value {
            Value::Decimal(amount) if i64::try_from(amount.unscaled).is_err() => {
                Err(Refusal::new("is out of range"))
            }
            _ => Ok(()),
        })),
        oid::JSONB => {
            Some(parsed::on_text(|text| rowferry_core::value::check_json_keys(text, usize::MAX, |_| ())))
        }
        oid::CHAR => Some(Arc::new(parsed::fits_one_byte)),
        oid::TIMETZ => Some(parsed::time_of_day(second_digits, Moment::WithZone)),
        oid::INTERVAL => Some(parsed::interval(second_digits, name)),
        _ => None,
    }
}

/// The natural type that holds every value of this kind.
pub fn for_kind(kind: &Kind) -> ColumnType {
    let plain = |type_oid, name: &str| built_in(type_oid, -1, name);
    let sized = |type_oid, name: &str, size: u32, header| {
        built_in(type_oid, size as i32 + header, &format!("{name}({size})"))
    };
    let timed = |type_oid, name: &str, precision: u8| match precision {
        6.. => plain(type_oid, name),
        _ => sized(type_oid, name, precision.into(), 0),
    };
    match *kind {
        Kind::Bool => plain(oid::BOOL, "boolean"),
        Kind::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => plain(oid::INT2, "smallint"),
            17..=32 => plain(oid::INT4, "integer"),
            33..=64 => plain(oid::INT8, "bigint"),
            _ => for_kind(&Kind::Decimal { precision: 20, scale: 0 }),
        },
        Kind::Float32 => plain(oid::FLOAT4, "real"),
        Kind::Float64 => plain(oid::FLOAT8, "double precision"),
        Kind::Decimal { precision: precision @ 1..=1000, scale }
            if (0..=precision as i16).contains(&scale) =>
        {
            let modifier = (i32::from(precision) << 16 | i32::from(scale)) + HEADER;
            built_in(oid::NUMERIC, modifier, &format!("numeric({precision},{scale})"))
        }
        Kind::Decimal { .. } | Kind::Numeric => plain(oid::NUMERIC, "numeric"),
        Kind::Text { max_chars: Some(size @ 1..=MAX_VARCHAR), padded } => match padded {
            true => sized(oid::BPCHAR, "character", size, HEADER),
            false => sized(oid::VARCHAR, "character varying", size, HEADER),
        },
        Kind::Text { .. } | Kind::Enum { .. } | Kind::Other | Kind::Dynamic => plain(oid::TEXT, "text"),
        Kind::Bytes { .. } => plain(oid::BYTEA, "bytea"),
        Kind::Bits { width: Some(width), varying: false } => sized(oid::BIT, "bit", width, 0),
        Kind::Bits { .. } => plain(oid::VARBIT, "bit varying"),
        Kind::Date => plain(oid::DATE, "date"),
        Kind::Time { precision } => timed(oid::TIME, "time", precision),
        Kind::Duration { .. } => plain(oid::INTERVAL, "interval"),
        Kind::Timestamp { precision } => timed(oid::TIMESTAMP, "timestamp", precision),
        Kind::Instant { precision } => timed(oid::TIMESTAMPTZ, "timestamptz", precision),
        Kind::Uuid => plain(oid::UUID, "uuid"),
        Kind::Json { normalized: true } => plain(oid::JSONB, "jsonb"),
        Kind::Json { normalized: false } => plain(oid::JSON, "json"),
    }
}
