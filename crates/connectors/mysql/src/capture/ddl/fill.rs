//! The value that a table's old rows get in a new column, where that needs none of the server's own conversions.

use rowferry_core::change::OwnedRow;
use rowferry_core::value::{Date, Decimal, MICROS_PER_SECOND, Parsed, Time, Timestamp};
use rowferry_core::{Kind, Value};

use super::column::{ColumnSpec, Literal};
use super::parser::Logged;
use crate::capture::rows::from_unix_micros;
use crate::capture::shape::Field;
use crate::server::Server;
use crate::types::{Declared, column_type};

pub fn fill(field: &Field, column: &ColumnSpec, logged: &Logged, server: &Server) -> Option<OwnedRow> {
    let (declared, kind) =
        (Declared::parse(&field.declaration), column_type(&field.declaration, server).kind.clone());
    let row = |value: Value<'_>| OwnedRow::from_iter([Some(value)]);
    // Whether such a TIMESTAMP is NULL or the present time depends on the session.
    let is_implicit = declared.name == "timestamp" && !column.says_null && column.default.is_none();
    if field.is_generated || field.is_numbered || is_implicit {
        return None;
    }
    let text = match (&column.default, &kind) {
        (None | Some(Literal::Null), _) if field.nullable => return Some(row(Value::Null)),
        (None, _) => implicit(&declared, &kind)?,
        (Some(Literal::Now), Kind::Instant { precision }) => {
            let (seconds, micros) = logged.began_at;
            let micros = if *precision == 0 { 0 } else { i64::from(micros?) };
            let whole = i64::from(seconds) * MICROS_PER_SECOND;
            return Some(row(Value::Instant(from_unix_micros(whole + micros - micros % unit(*precision)))));
        }
        (Some(Literal::Number(bits)), Kind::Bits { .. }) => bits.trim_start_matches('b').to_owned(),
        (Some(Literal::Number(digits)), kind) if kind.is_number() => digits.clone(),
        (Some(Literal::Number(digits)), Kind::Text { .. }) if declared.name != "set" && is_plain(digits) => {
            digits.clone()
        }
        (Some(Literal::Text(text)), kind) if !matches!(kind, Kind::Bits { .. }) => text.clone(),
        _ => return None,
    };
    let mut scratch = Vec::new();
    value(&text, &declared, &kind, &mut scratch).map(row)
}

fn is_plain(digits: &str) -> bool {
    digits.parse::<i64>().is_ok_and(|number| number.to_string() == digits)
}

/// The microseconds that the last digit of a fraction counts.
fn unit(precision: u8) -> i64 {
    10i64.pow(6 - u32::from(precision))
}

/// What a column that takes no NULL has in place of a default.
fn implicit(declared: &Declared<'_>, kind: &Kind) -> Option<String> {
    Some(match kind {
        _ if declared.name == "enum" => declared.labels().into_iter().next()?,
        _ if declared.is_geometry() || declared.name == "vector" => return None,
        Kind::Text { .. } | Kind::Bytes { .. } => String::new(),
        Kind::Date | Kind::Timestamp { .. } => "0000-00-00".into(),
        Kind::Duration { .. } => "00:00:00".into(),
        Kind::Bits { .. } => "0".into(),
        kind if kind.is_number() => "0".into(),
        _ => return None,
    })
}

fn value<'a>(
    text: &'a str,
    declared: &Declared<'_>,
    kind: &Kind,
    scratch: &'a mut Vec<u8>,
) -> Option<Value<'a>> {
    fn exact<T>(parsed: Option<Parsed<T>>) -> Option<T> {
        parsed
            .filter(|parsed| parsed.offset.is_none() && parsed.finer_digit.is_none())
            .map(|parsed| parsed.value)
    }
    let bytes = text.as_bytes();
    Some(match *kind {
        // A short year is taken for one near the present, even the text "0".
        _ if declared.name == "year" => Value::Int(text.parse().ok().filter(|year| *year > 1900)?),
        _ if matches!(declared.name, "enum" | "set") => {
            let is_label = declared.labels().iter().any(|label| label == text);
            (is_label || declared.name == "set" && text.is_empty()).then_some(Value::Text(bytes))?
        }
        Kind::Int { .. } => Value::Int(text.parse().ok()?),
        Kind::Decimal { precision: ..=38, scale } => {
            Value::Decimal(Decimal::parse(bytes)?.rescale(scale as u8)?)
        }
        Kind::Float32 | Kind::Float64 => {
            let is_rounded = declared.number::<u8>(1).is_some();
            let is_kept = |float: &f64| if *float == 0.0 { float.is_sign_positive() } else { !is_rounded };
            let float = text.parse().ok().filter(is_kept)?;
            if *kind == Kind::Float32 { Value::Float32(float as f32) } else { Value::Float64(float) }
        }
        Kind::Bits { width, .. } => {
            scratch.extend(format!("{:01$b}", text.parse::<u64>().ok()?, width?.min(64) as usize).bytes());
            Value::Bits(scratch)
        }
        Kind::Text { padded: true, .. } => Value::Text(text.trim_end_matches(' ').as_bytes()),
        // Spaces that do not fit are cut off.
        Kind::Text { max_chars, .. } => max_chars
            .is_none_or(|most| text.chars().count() <= most as usize)
            .then_some(Value::Text(bytes))?,
        Kind::Bytes { max_bytes, padded } if text.is_ascii() => {
            scratch.extend(bytes);
            scratch.resize(if padded { max_bytes?.min(255) as usize } else { bytes.len() }, 0);
            Value::Bytes(scratch)
        }
        Kind::Date => Value::Date(Date::parse(bytes)?),
        Kind::Duration { precision } => {
            Value::Time(exact(Time::parse(bytes)).filter(|time| time.0 % unit(precision) == 0)?)
        }
        Kind::Timestamp { precision } => Value::Timestamp(
            exact(Timestamp::parse(bytes))
                .filter(|timestamp| timestamp.parts().1.0 % unit(precision) == 0)?,
        ),
        _ => return None,
    })
}
