//! Guards for text that the server parses, and would round, cut or guess at without a word.

use std::sync::Arc;

use rowferry_core::convert::{Converter, Loss, Refusal};
use rowferry_core::value::Date;
use rowferry_core::{Column, ColumnType, Guard, Kind, Value};

const TOO_FINE: Refusal = Refusal::unless(Loss::Round, "has finer parts than fit");
/// Among an interval's fields, where years are 0.
const DAY_FIELD: usize = 2;

pub fn on_text(check: impl Fn(&[u8]) -> Result<(), Refusal> + Send + Sync + 'static) -> Guard {
    Arc::new(move |value| if let Value::Text(text) = value { check(text) } else { Ok(()) })
}

/// For a type that is converted before it is sent, unless it is part of another. What is not a value of the type
/// at all is left to the server.
pub fn as_member(member: &ColumnType) -> Option<Guard> {
    Some(match member.kind {
        Kind::Date => moment(0, Moment::Day),
        Kind::Time { precision } => time_of_day(precision.into(), Moment::WithoutZone),
        Kind::Timestamp { precision } => moment(precision.into(), Moment::WithoutZone),
        Kind::Instant { precision } => moment(precision.into(), Moment::WithZone),
        Kind::Text { max_chars: None, .. } if member.limits.max_bytes.is_none() => return None,
        Kind::Text { .. } | Kind::Decimal { .. } | Kind::Float32 | Kind::Float64 => {
            let (column, is_text) =
                (Column::new("", member.clone()), matches!(member.kind, Kind::Text { .. }));
            on_text(move |text| {
                let text = if is_text { text } else { text.trim_ascii() };
                let refusal = Converter::new(&Kind::TEXT, &column, &[]).convert(Value::Text(text)).err();
                refusal.filter(|refusal| is_text || refusal.loss.is_some()).map_or(Ok(()), Err)
            })
        }
        Kind::Other => return member.limits.guard.clone(),
        _ => return None,
    })
}

/// `point` is the decimal mark of the server's locale.
pub fn money(scale: usize, point: u8) -> Guard {
    on_text(move |text| if has_more_digits(text, point, scale) { Err(TOO_FINE) } else { Ok(()) })
}

/// `name` ends in the interval's last field, if it has one.
pub fn interval(second_digits: usize, name: &str) -> Guard {
    let last_field =
        ["year", "month", "day", "hour", "minute"].iter().position(|field| name.ends_with(field));
    on_text(move |text| {
        let is_too_fine = has_more_digits(text, b'.', second_digits)
            || last_field.is_some_and(|last| has_field_after(text, last));
        if is_too_fine { Err(TOO_FINE) } else { Ok(()) }
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    Day,
    WithoutZone,
    WithZone,
}

pub fn moment(second_digits: usize, sort: Moment) -> Guard {
    on_text(move |text| {
        let text = text.trim_ascii();
        match () {
            _ if !is_iso(text) => {
                Err(Refusal::new("has a date or time that is not of the form 2021-08-20 16:26:11"))
            }
            _ if sort != Moment::WithZone && has_offset(text) => {
                Err(Refusal::new("has an offset from UTC, which the server would drop"))
            }
            _ if has_more_digits(text, b'.', second_digits) => Err(TOO_FINE),
            _ if sort == Moment::Day && has_field_after(text, DAY_FIELD) => Err(TOO_FINE),
            _ => Ok(()),
        }
    })
}

/// The server would drop a date. SQLite's functions put a bare time on 2000-01-01, so that day adds nothing to it.
pub fn time_of_day(second_digits: usize, sort: Moment) -> Guard {
    let as_moment = moment(second_digits, sort);
    on_text(move |text| {
        let mut before_minutes = text.iter().take_while(|&&byte| byte != b':');
        if before_minutes.any(|&byte| byte == b'-') && !text.trim_ascii().starts_with(b"2000-01-01") {
            return Err(Refusal::new("has a date, which the server would drop"));
        }
        as_moment(Value::Text(text))
    })
}

/// `"char"` keeps the first byte of any text. One that is not ASCII is spelt in octal.
pub fn fits_one_byte(value: Value<'_>) -> Result<(), Refusal> {
    match value {
        Value::Text([] | [_] | [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7']) => Ok(()),
        _ => Err(Refusal::new("is too long")),
    }
}

fn has_more_digits(text: &[u8], point: u8, most: usize) -> bool {
    let has_excess = |after_point: &[u8]| {
        after_point.iter().take_while(|byte| byte.is_ascii_digit()).skip(most).any(|&digit| digit != b'0')
    };
    text.split(|&byte| byte == point).skip(1).any(has_excess)
}

/// The server would guess the order of `01/02/03`, and put its own clock in place of `now`.
fn is_iso(text: &[u8]) -> bool {
    let is_known = |word: &[u8]| match word {
        [] => true,
        _ if word.contains(&b':') => true,
        _ if word.iter().any(u8::is_ascii_digit) => {
            Date::parse(word).is_some() || word.starts_with(b"+") || word.starts_with(b"-")
        }
        _ => ["infinity", "-infinity", "bc", "utc"]
            .iter()
            .any(|known| word.eq_ignore_ascii_case(known.as_bytes())),
    };
    text.split(|&byte| byte == b' ').all(is_known)
}

/// Whether a zone other than UTC follows the date or the time of day.
fn has_offset(text: &[u8]) -> bool {
    let find = |wanted: u8| text.iter().position(|&byte| byte == wanted);
    let rest = find(b':').or(find(b' ')).map_or(&[][..], |start| &text[start..]);
    let mut zone = rest.iter().skip_while(|byte| byte.is_ascii_digit() || b":.".contains(byte));
    zone.any(|byte| !b"+-0: zutcb".contains(&byte.to_ascii_lowercase()))
}

/// Whether an interval such as `1 year 2 mons 3 days 04:05:06` has a part finer than field `last`.
fn has_field_after(text: &[u8], last: usize) -> bool {
    let is_not_zero = |part: &[u8]| part.iter().any(|byte| (b'1'..=b'9').contains(byte));
    text.split(|&byte| byte == b' ').any(|word| {
        last < 1 && word.starts_with(b"mon")
            || last < DAY_FIELD && word.starts_with(b"day")
            || word.contains(&b':')
                && word.split(|&byte| byte == b':').skip(last.saturating_sub(DAY_FIELD)).any(is_not_zero)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{built_in, oid};

    #[test]
    fn text_that_the_server_would_change_is_refused() {
        let any_fields = 0x7fff << 16;
        for (type_oid, modifier, name, fits, too_much) in [
            (oid::TIMETZ, 1, "time(1) with time zone", "10:00:00.50+02", "10:00:00.51+02"),
            (oid::TIMETZ, -1, "time with time zone", "2000-01-01 10:00:00 +02", "now"),
            (oid::DATE, -1, "date", "0044-03-15 BC", "01/02/03"),
            (oid::DATE, -1, "date", "-infinity", "2020-01-01 10:00:00"),
            (oid::TIMESTAMP, -1, "timestamp", "2020-01-01 10:00:00+00:00", "2020-01-01T10:00:00-00:30"),
            (oid::TIME, -1, "time", "10:00:00.5Z", "10:00:00CET"),
            (oid::INTERVAL, any_fields, "interval(0)", "1 day 10:00:01", "10:00:01.5"),
            (oid::INTERVAL, 0xffff, "interval year to month", "1 year 2 mons", "1 year 1 day"),
            (oid::INTERVAL, 0xffff, "interval day to hour", "3 days 04:00:00", "3 days 04:01:00"),
            (oid::INTERVAL, -1, "interval", "10:00:00.123456", "10:00:00.1234567"),
            (oid::CHAR, -1, "\"char\"", "\\377", "200"),
            (oid::FLOAT4, -1, "real", "3.4028235e+38", "0.123456789012"),
            (oid::NUMERIC, (5 << 16 | 2) + 4, "numeric(5,2)", "1.250", "1e-3"),
            (oid::VARCHAR, 2 + 4, "character varying(2)", "é ", "ab "),
        ] {
            let guard = as_member(&built_in(type_oid, modifier, name)).unwrap();
            assert!(guard(Value::Text(fits.as_bytes())).is_ok(), "{name}");
            assert!(guard(Value::Text(too_much.as_bytes())).is_err(), "{name}");
        }
    }
}
