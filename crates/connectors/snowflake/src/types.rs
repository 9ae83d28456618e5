//! Snowflake's types in the shared model. All go by way of a declaration, as DESCRIBE TABLE prints it.

use std::sync::Arc;

use arrow_schema::{DataType, TimeUnit};
use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::{Date, Digits, MICROS_PER_DAY};
use rowferry_core::{ColumnType, Guard, Kind, Lexis, Limits, Token, Value, tokens};

use crate::ENGINE;

/// What a VARCHAR holds, in bytes, unless it is declared longer. A BINARY holds half as much.
const USUAL_TEXT_BYTES: u32 = 16 << 20;
const MOST_TEXT_BYTES: u32 = 128 << 20;
const MOST_DIGITS: i32 = 38;
/// 0001-01-01 and 9999-12-31.
const DAYS: [Date; 2] = [Date(-730_119), Date(2_921_939)];

/// The type's name, and the numbers after it.
fn parse(declaration: &str) -> (&str, Vec<u32>) {
    let (name, rest) = declaration.split_at(declaration.find(['(', ' ']).unwrap_or(declaration.len()));
    let arguments =
        rest.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or("", |(arguments, _)| arguments);
    (name, arguments.split(',').filter_map(|number| number.parse().ok()).collect())
}

pub fn column_type(declaration: &str) -> ColumnType {
    let (name, numbers) = parse(declaration);
    let first = numbers.first().copied();
    let precision = first.unwrap_or(9).min(6) as u8;
    let [first_day, last_day] = DAYS.map(|day| i64::from(day.0));
    let all_days = Some(first_day * MICROS_PER_DAY..=(last_day + 1) * MICROS_PER_DAY - 1);
    let mut limits = Limits { no_non_finite: name != "FLOAT", no_zero_dates: true, ..Limits::default() };
    let (kind, range) = match name {
        "BOOLEAN" => (Kind::Bool, None),
        "NUMBER" => {
            let [precision, scale] =
                [first.unwrap_or(38), numbers.get(1).copied().unwrap_or(0)].map(|count| count.min(38));
            (Kind::Decimal { precision: precision as u16, scale: scale as i16 }, None)
        }
        "FLOAT" => (Kind::Float64, None),
        "VARCHAR" => {
            let length = first.unwrap_or(USUAL_TEXT_BYTES);
            limits.max_bytes =
                Some(if length > USUAL_TEXT_BYTES { MOST_TEXT_BYTES } else { USUAL_TEXT_BYTES }.into());
            let is_bounded = ![USUAL_TEXT_BYTES, MOST_TEXT_BYTES].contains(&length);
            (Kind::Text { max_chars: is_bounded.then_some(length), padded: false }, None)
        }
        "BINARY" => (Kind::Bytes { max_bytes: first.or(Some(USUAL_TEXT_BYTES / 2)), padded: false }, None),
        "DATE" => (Kind::Date, Some(first_day..=last_day)),
        "TIME" => (Kind::Time { precision }, Some(0..=MICROS_PER_DAY - 1)),
        "TIMESTAMP_NTZ" => (Kind::Timestamp { precision }, all_days),
        "TIMESTAMP_TZ" | "TIMESTAMP_LTZ" => (Kind::Instant { precision }, all_days),
        "VARIANT" => {
            limits.guard = Some(Arc::new(check_document));
            (Kind::Json { normalized: true }, None)
        }
        _ => {
            let refuse: Guard =
                Arc::new(|_| Err(Refusal::new("cannot be loaded into this type; use VARCHAR or VARIANT")));
            limits.guard = Some(refuse);
            (Kind::Other, None)
        }
    };
    ColumnType::new(kind).with_limits(Limits { range, ..limits }).with_native(ENGINE, declaration)
}

/// A VARIANT keeps a number exactly if it is plain and fits NUMBER. Any other becomes a float.
fn check_document(value: Value<'_>) -> Result<(), Refusal> {
    let Value::Text(text) = value else { return Ok(()) };
    let (mut is_in_string, mut is_escaped) = (false, false);
    let ends_number = |&byte: &u8| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_in_string || !(byte.is_ascii_digit() || b"+-.eE".contains(&byte))
    };
    let is_kept = |number: &[u8]| match number.iter().any(|byte| b"eE".contains(byte)) {
        false => number.iter().filter(|byte| byte.is_ascii_digit()).count() <= MOST_DIGITS as usize,
        true => Digits::parse(number).is_none_or(|digits| {
            digits.significant_digits() <= 15
                && digits.span().is_none_or(|(first, last)| first.abs().max(last.abs()) < 300)
        }),
    };
    match text.split(ends_number).all(is_kept) {
        true => Ok(()),
        false => Err(Refusal::unless(Loss::Round, "holds a number that a VARIANT would round")),
    }
}

/// Integers and times get the most digits, which cost nothing and could not all be added later.
pub fn created(source: &ColumnType) -> ColumnType {
    if let Some(own) = source.native_in(ENGINE) {
        return column_type(own);
    }
    let declaration = match source.kind {
        Kind::Bool => "BOOLEAN".to_owned(),
        Kind::Int { .. } => "NUMBER(38,0)".to_owned(),
        Kind::Float32 | Kind::Float64 => "FLOAT".to_owned(),
        Kind::Decimal { precision, scale } => {
            let fraction = i32::from(scale).max(0);
            let digits = (i32::from(precision) - i32::from(scale)).max(0) + fraction;
            if digits <= MOST_DIGITS && fraction < MOST_DIGITS {
                format!("NUMBER({digits},{fraction})")
            } else {
                text(USUAL_TEXT_BYTES)
            }
        }
        Kind::Text { max_chars: Some(length @ 1..USUAL_TEXT_BYTES), .. } => text(length),
        Kind::Uuid => text(36),
        Kind::Bytes { .. } => format!("BINARY({})", USUAL_TEXT_BYTES / 2),
        Kind::Date => "DATE".to_owned(),
        Kind::Time { .. } => "TIME(6)".to_owned(),
        Kind::Timestamp { .. } => "TIMESTAMP_NTZ(6)".to_owned(),
        Kind::Instant { .. } => "TIMESTAMP_TZ(6)".to_owned(),
        _ => text(USUAL_TEXT_BYTES),
    };
    column_type(&declaration)
}

fn text(length: u32) -> String {
    format!("VARCHAR({length})")
}

/// Reads `name[(numbers)]`, and spells it anew as the catalog would.
pub fn named(written: &str) -> Option<ColumnType> {
    let all: Vec<Token> = tokens(written, Lexis::STANDARD)?.into_iter().map(|(token, _)| token).collect();
    let [Token::Word(name), rest @ ..] = &all[..] else { return None };
    let numbers: Vec<u32> = match rest {
        [] => Vec::new(),
        [open, inner @ .., close] if open.is("(") && close.is(")") => {
            let number = |tokens: &[Token]| {
                if let [Token::Number(digits)] = tokens { digits.parse().ok() } else { None }
            };
            inner.split(|token| token.is(",")).map(number).collect::<Option<_>>()?
        }
        _ => return None,
    };
    let number = |position: usize, usual: u32| numbers.get(position).copied().unwrap_or(usual);
    Some(column_type(&match &*name.to_uppercase() {
        "NUMBER" | "DECIMAL" | "NUMERIC" | "INT" | "INTEGER" | "BIGINT" | "SMALLINT" => {
            format!("NUMBER({},{})", number(0, 38), number(1, 0))
        }
        "FLOAT" | "DOUBLE" | "REAL" => "FLOAT".to_owned(),
        "VARCHAR" | "TEXT" | "STRING" => text(number(0, USUAL_TEXT_BYTES)),
        "BINARY" | "VARBINARY" => format!("BINARY({})", number(0, USUAL_TEXT_BYTES / 2)),
        name @ ("TIME" | "TIMESTAMP_NTZ" | "TIMESTAMP_TZ" | "TIMESTAMP_LTZ") => {
            format!("{name}({})", number(0, 9))
        }
        name @ ("BOOLEAN" | "DATE" | "VARIANT") => name.to_owned(),
        _ => return None,
    }))
}

/// How a staged file holds the values.
pub fn staged(kind: &Kind) -> DataType {
    match *kind {
        Kind::Bool => DataType::Boolean,
        Kind::Int { .. } => DataType::Int64,
        Kind::Float64 => DataType::Float64,
        Kind::Decimal { precision, scale } => DataType::Decimal128(precision as u8, scale as i8),
        Kind::Bytes { .. } => DataType::Binary,
        Kind::Date => DataType::Date32,
        Kind::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
        Kind::Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::Instant { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        _ => DataType::Utf8,
    }
}

/// Gives a staged value or a constant the column's type. Lengths are left to the column, which never cuts.
pub fn cast(value: &str, column_type: &ColumnType) -> String {
    let declaration = column_type.native_in(ENGINE).unwrap_or("NUMBER(38,0)");
    match parse(declaration).0 {
        "NUMBER" => format!("{value}::{declaration}"),
        "VARIANT" => format!("PARSE_JSON({value}::VARCHAR)"),
        _ if column_type.kind == Kind::Other => "NULL".to_owned(),
        name => format!("{value}::{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_takes_only_numbers_that_it_keeps() {
        let passes = |text: &str| check_document(Value::Text(text.as_bytes())).is_ok();
        let long = "1".repeat(39);
        assert!(passes(&format!(
            r#"{{"a\"{long}": [true, -0.1234567890123456789012, 1.5e10, "\\"], "{long}": false}}"#
        )));
        assert!(
            !passes(&format!(r#"["\\", {long}]"#)) && !passes("1.2345678901234567891e5") && !passes("1e400")
        );
    }

    #[test]
    fn a_named_type_is_only_a_type() {
        assert_eq!(named("decimal(12, 2)").unwrap().to_string(), "NUMBER(12,2)");
        assert!(named("int); DROP TABLE t").is_none() && named("geography").is_none());
    }
}
