//! PostgreSQL's types in the shared model, in both directions.

use std::sync::Arc;

use rowferry_core::convert::{Converter, Loss, Refusal};
use rowferry_core::value::{Date, MICROS_PER_DAY};
use rowferry_core::{Charset, Column, ColumnType, Guard, Kind, Limits, Shape, Value};

use crate::ENGINE;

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
    pub const FLOAT4_ARRAY: u32 = 1021;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMP_ARRAY: u32 = 1115;
    pub const DATE_ARRAY: u32 = 1182;
    pub const TIME_ARRAY: u32 = 1183;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const TIMESTAMPTZ_ARRAY: u32 = 1185;
    pub const INTERVAL: u32 = 1186;
    pub const INTERVAL_ARRAY: u32 = 1187;
    pub const NUMERIC_ARRAY: u32 = 1231;
    pub const TIMETZ: u32 = 1266;
    pub const TIMETZ_ARRAY: u32 = 1270;
    pub const BIT: u32 = 1560;
    pub const VARBIT: u32 = 1562;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
    pub const DATE_RANGE: u32 = 3912;
    pub const DATE_MULTIRANGE: u32 = 4535;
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
    (oid::FLOAT4_ARRAY, oid::FLOAT4),
    (1022, oid::FLOAT8),
    (oid::TIMESTAMP_ARRAY, oid::TIMESTAMP),
    (oid::DATE_ARRAY, oid::DATE),
    (oid::TIME_ARRAY, oid::TIME),
    (oid::TIMESTAMPTZ_ARRAY, oid::TIMESTAMPTZ),
    (oid::NUMERIC_ARRAY, oid::NUMERIC),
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

/// Types that travel as text are parsed by the server, which rounds to their modifier without a word.
fn guard(type_oid: u32, modifier: i32, name: &str) -> Option<Guard> {
    const TOO_FINE: Refusal = Refusal::unless(Loss::Round, "has finer parts than fit");
    const DAY_FIELD: usize = 2;
    let second_digits = (modifier & 0xffff).min(6) as usize;
    let (fraction_digits, last_field) = match type_oid {
        oid::MONEY => {
            return Some(Arc::new(|value| match value {
                Value::Decimal(amount) if i64::try_from(amount.unscaled).is_err() => {
                    Err(Refusal::new("is out of range"))
                }
                _ => Ok(()),
            }));
        }
        oid::CHAR => return Some(Arc::new(fits_one_byte)),
        oid::FLOAT4_ARRAY => return Some(Arc::new(fits_reals)),
        oid::DATE_ARRAY | oid::DATE_RANGE | oid::DATE_MULTIRANGE => (0, Some(DAY_FIELD)),
        oid::NUMERIC_ARRAY if modifier >= 0 => (numeric_scale(modifier).max(0) as usize, None),
        oid::TIMETZ | oid::TIMETZ_ARRAY | oid::TIME_ARRAY | oid::TIMESTAMP_ARRAY | oid::TIMESTAMPTZ_ARRAY => {
            (second_digits, None)
        }
        oid::INTERVAL | oid::INTERVAL_ARRAY => {
            let fields = ["year", "month", "day", "hour", "minute"];
            (second_digits, fields.iter().position(|field| name.trim_end_matches("[]").ends_with(field)))
        }
        _ => return None,
    };
    let is_calendar = !matches!(type_oid, oid::NUMERIC_ARRAY | oid::INTERVAL | oid::INTERVAL_ARRAY);
    Some(Arc::new(move |value| {
        let Value::Text(text) = value else { return Ok(()) };
        // An array may start with its bounds, as in `[0:1]={…}`.
        let text = text.rsplit(|&byte| byte == b'=').next().unwrap_or(text);
        if is_calendar && !is_iso(text) {
            return Err(Refusal::new("has a date or time that is not of the form 2021-08-20 16:26:11"));
        }
        let has_excess = |after_point: &[u8]| {
            after_point
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .skip(fraction_digits)
                .any(|&digit| digit != b'0')
        };
        let is_too_fine = text.split(|&byte| byte == b'.').skip(1).any(has_excess)
            || last_field.is_some_and(|last| has_field_after(text, last));
        if is_too_fine { Err(TOO_FINE) } else { Ok(()) }
    }))
}

/// The server would guess the order of `01/02/03`, and put its own clock in place of `now`.
fn is_iso(text: &[u8]) -> bool {
    let is_known = |word: &[u8]| match word {
        [] => true,
        _ if word.contains(&b':') => true,
        _ if word.iter().any(u8::is_ascii_digit) => {
            Date::parse(word).is_some() || word.starts_with(b"+") || word.starts_with(b"-")
        }
        _ => ["null", "empty", "infinity", "-infinity", "bc", "utc"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known.as_bytes())),
    };
    text.split(|byte| b"{}[](),\"\\ ".contains(byte)).all(is_known)
}

/// `"char"` keeps the first byte of any text. One that is not ASCII is spelt in octal.
fn fits_one_byte(value: Value<'_>) -> Result<(), Refusal> {
    match value {
        Value::Text([] | [_] | [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7']) => Ok(()),
        _ => Err(Refusal::new("is too long")),
    }
}

/// What is not a number at all is left to the server.
fn fits_reals(value: Value<'_>) -> Result<(), Refusal> {
    let Value::Text(text) = value else { return Ok(()) };
    let mut converter = Converter::new(&Kind::TEXT, &Column::new("", ColumnType::new(Kind::Float32)), &[]);
    text.split(|byte| b"{},\"".contains(byte))
        .find_map(|element| {
            converter.convert(Value::Text(element)).err().filter(|refusal| refusal.loss.is_some())
        })
        .map_or(Ok(()), Err)
}

/// Whether an interval such as `1 year 2 mons 3 days 04:05:06` has a part finer than field `last`, where years are 0.
fn has_field_after(text: &[u8], last: usize) -> bool {
    let is_not_zero = |part: &[u8]| part.iter().any(|byte| (b'1'..=b'9').contains(byte));
    text.split(|byte| b" ,".contains(byte)).any(|word| {
        last < 1 && word.starts_with(b"mon")
            || last < 2 && word.starts_with(b"day")
            || word.contains(&b':')
                && word.split(|&byte| byte == b':').skip(last.saturating_sub(2)).any(is_not_zero)
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_the_server_would_round_is_refused() {
        let any_fields = 0x7fff << 16;
        for (type_oid, modifier, name, fits, too_fine) in [
            (oid::TIMETZ, 1, "time(1) with time zone", "10:00:00.50+02", "10:00:00.51+02"),
            (oid::DATE_ARRAY, -1, "date[]", r#"{2003-02-01,NULL,"0044-03-15 BC",-infinity}"#, "{01/02/03}"),
            (oid::TIMETZ, -1, "time with time zone", "2000-01-01 10:00:00 +02", "now"),
            (oid::INTERVAL, any_fields, "interval(0)", "1 day 10:00:01", "10:00:01.5"),
            (oid::INTERVAL, 0xffff, "interval year to month", "1 year 2 mons", "1 year 1 day"),
            (oid::INTERVAL, 0xffff, "interval day to hour", "3 days 04:00:00", "3 days 04:01:00"),
            (oid::INTERVAL, -1, "interval", "10:00:00.123456", "10:00:00.1234567"),
            (oid::CHAR, -1, "\"char\"", "\\377", "200"),
            (oid::FLOAT4_ARRAY, -1, "real[]", "{0.1,NULL,NaN,3.4028235e+38}", "{1,0.123456789012}"),
            (oid::DATE_ARRAY, -1, "date[]", "[0:1]={2020-01-01,infinity}", "{\"2020-01-01 10:00:00\"}"),
            (oid::NUMERIC_ARRAY, (5 << 16 | 2) + HEADER, "numeric(5,2)[]", "{1.25,3}", "{1.25,3.001}"),
        ] {
            let guard = built_in(type_oid, modifier, name).limits.guard.clone().unwrap();
            assert!(guard(Value::Text(fits.as_bytes())).is_ok(), "{name}");
            assert!(guard(Value::Text(too_fine.as_bytes())).is_err(), "{name}");
        }
    }
}
