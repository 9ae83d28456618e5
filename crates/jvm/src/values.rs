//! Cells to values and back. A value that is finer than a microsecond, or not of its column's kind, goes on as
//! text, which the sink's column then holds exactly or refuses.

use std::io::Write;
use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::{
    Date, Decimal, EPOCH_DAYS, EPOCH_SECONDS, MICROS_PER_SECOND, Parsed, Time, Timestamp, parse_bool,
    parse_non_finite, parse_uuid,
};
use rowferry_core::{Collector, ColumnType, Kind, Value};

use crate::frame::{Cell, Frame, Tag};

/// The commonest cells have a call each, so that all else in `push` falls away.
#[inline(always)]
pub fn push(cell: Cell<'_>, kind: &Kind, column: usize, out: &mut Collector<'_>, scratch: &mut Vec<u8>) {
    match (cell, kind) {
        (Cell::Long(value), _) => out.push(column, Value::Int(value)),
        (Cell::Sized(_, text), Kind::Text { .. }) => out.push(column, Value::Text(text)),
        _ => out.push(column, value(cell, kind, scratch)),
    }
}

#[inline]
pub fn value<'a>(cell: Cell<'a>, kind: &Kind, scratch: &'a mut Vec<u8>) -> Value<'a> {
    match cell {
        Cell::Null => Value::Null,
        Cell::Boolean(value) => Value::Bool(value),
        Cell::Long(value) => Value::Int(value),
        Cell::Float(value) => Value::Float32(value),
        Cell::Double(value) if *kind == Kind::Float32 => narrowed(value),
        Cell::Double(value) => Value::Float64(value),
        Cell::Decimal(value, 0) if matches!(kind, Kind::Int { .. }) => Value::Int(value),
        Cell::Decimal(unscaled, scale) => Value::Decimal(Decimal { unscaled: unscaled.into(), scale }),
        Cell::Sized(Tag::Bytes, bytes) if matches!(kind, Kind::Bytes { .. }) => Value::Bytes(bytes),
        Cell::Sized(_, text) => parsed(text, kind, scratch).unwrap_or(Value::Text(text)),
        Cell::Date(days) => {
            let date = i32::try_from(days - EPOCH_DAYS).ok().map(Date).filter(|date| date.is_real());
            date.map_or_else(|| far_away(days, "days", scratch), Value::Date)
        }
        Cell::Moment(tag, seconds, nanos) => moment(tag, seconds, nanos, scratch),
    }
}

/// A driver may call a double a REAL, and may widen a float by its bits or by its digits.
fn narrowed(wide: f64) -> Value<'static> {
    let narrow = wide as f32;
    let is_same = f64::from(narrow) == wide || wide.is_nan() || narrow.to_string().parse() == Ok(wide);
    if is_same { Value::Float32(narrow) } else { Value::Float64(wide) }
}

fn parsed<'a>(text: &'a [u8], kind: &Kind, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let number = || Decimal::parse(text).map(Value::Decimal);
    match kind {
        Kind::Bool => parse_bool(text).map(Value::Bool),
        Kind::Float32 => str::from_utf8(text).ok()?.parse().ok().map(Value::Float32),
        Kind::Float64 => str::from_utf8(text).ok()?.parse().ok().map(Value::Float64),
        Kind::Int { .. } | Kind::Decimal { .. } | Kind::Numeric => {
            number().or_else(|| (!text.contains(&b'E')).then_some(Value::Number(text)))
        }
        Kind::Uuid => parse_uuid(text).map(Value::Uuid),
        Kind::Bits { .. } => text.iter().all(|digit| b"01".contains(digit)).then_some(Value::Bits(text)),
        Kind::Date => Date::parse(text).map(Value::Date),
        Kind::Time { .. } => {
            let time =
                Time::parse(text).filter(|time| time.offset.is_none() && time.finer_digit.is_none())?;
            Some(Value::Time(time.value))
        }
        Kind::Timestamp { .. } => parsed_moment(text, Tag::Timestamp, scratch),
        Kind::Instant { .. } => parsed_moment(text, Tag::Instant, scratch),
        _ => None,
    }
}

fn parsed_moment<'a>(text: &[u8], tag: Tag, scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    let Parsed { value, offset, finer_digit } = Timestamp::parse(text).or_else(|| {
        // An offset's hour may have just one digit.
        let (start, offset @ [_, b':', _, _]) = text.split_last_chunk()? else { return None };
        Timestamp::parse(&[start, b"0", offset].concat())
    })?;
    if !value.is_real() {
        return Some(if tag == Tag::Instant { Value::Instant(value) } else { Value::Timestamp(value) });
    }
    let micros =
        value.0.checked_sub(offset.unwrap_or(0)).filter(|_| tag == Tag::Instant || offset.is_none())?;
    if finer_digit.is_some() && fraction(text).iter().skip(9).any(|&digit| digit != b'0') {
        return None;
    }
    let finer = if finer_digit.is_some() { finer_nanos(text) } else { 0 };
    let (seconds, nanos) = split(micros, finer);
    (finer > 0 || finer_digit.is_none()).then(|| moment(tag, seconds + EPOCH_SECONDS, nanos, scratch))
}

#[inline(always)]
fn split(micros: i64, finer_nanos: u32) -> (i64, u32) {
    (micros.div_euclid(MICROS_PER_SECOND), micros.rem_euclid(MICROS_PER_SECOND) as u32 * 1000 + finer_nanos)
}

fn moment(tag: Tag, seconds: i64, nanos: u32, scratch: &mut Vec<u8>) -> Value<'_> {
    let whole = if tag == Tag::Time { seconds } else { seconds - EPOCH_SECONDS };
    let micros =
        whole.checked_mul(MICROS_PER_SECOND).and_then(|micros| micros.checked_add((nanos / 1000).into()));
    let Some(micros) = micros.filter(|&micros| Timestamp(micros).is_real()) else {
        return far_away(seconds, "seconds", scratch);
    };
    if nanos.is_multiple_of(1000) {
        return match tag {
            Tag::Time => Value::Time(Time(micros)),
            Tag::Timestamp => Value::Timestamp(Timestamp(micros)),
            _ => Value::Instant(Timestamp(micros)),
        };
    }
    let fraction = format!(".{nanos:09}");
    let rest = [fraction.trim_end_matches('0'), if tag == Tag::Instant { "+00:00" } else { "" }].concat();
    scratch.clear();
    if tag == Tag::Time {
        Time(whole * MICROS_PER_SECOND).write(scratch);
        scratch.extend_from_slice(rest.as_bytes());
    } else {
        Timestamp(whole * MICROS_PER_SECOND).write(rest.as_bytes(), scratch);
    }
    Value::Text(scratch)
}

/// Hundreds of thousands of years away.
#[cold]
fn far_away<'a>(count: i64, unit: &str, scratch: &'a mut Vec<u8>) -> Value<'a> {
    scratch.clear();
    let _ = write!(scratch, "{count} {unit} after 1970-01-01");
    Value::Text(scratch)
}

/// `tag` is that of the column's [`Passage`](crate::Passage).
#[inline(always)]
pub fn put(value: Value<'_>, tag: Tag, frame: &mut Frame, scratch: &mut Vec<u8>) {
    let at = |tag, micros: i64, epoch, finer| {
        let (seconds, nanos) = split(micros, finer);
        Cell::Moment(tag, seconds + epoch, nanos)
    };
    let (value, finer) = match (value, tag) {
        (Value::Text(text), Tag::Time | Tag::Timestamp | Tag::Instant) => {
            finely(text, tag).unwrap_or((value, 0))
        }
        _ => (value, 0),
    };
    let cell = match value {
        Value::Null => Cell::Null,
        Value::Bool(value) => Cell::Boolean(value),
        Value::Int(value) => Cell::Long(value),
        Value::Bytes(bytes) => Cell::Sized(Tag::Bytes, bytes),
        Value::Text(text) => Cell::Sized(if tag == Tag::Bytes { Tag::Bytes } else { Tag::Text }, text),
        _ if tag == Tag::Text => spelt(Tag::Text, value, scratch),
        Value::Float32(value) => Cell::Float(value),
        Value::Float64(value) => Cell::Double(value),
        Value::Decimal(Decimal { unscaled, scale }) => match i64::try_from(unscaled) {
            Ok(unscaled) => Cell::Decimal(unscaled, scale),
            Err(_) => spelt(Tag::Number, value, scratch),
        },
        Value::Number(text) => {
            Cell::Sized(if parse_non_finite(text).is_some() { Tag::Text } else { Tag::Number }, text)
        }
        Value::Date(date) => Cell::Date(i64::from(date.0) + EPOCH_DAYS),
        Value::Time(time) => at(Tag::Time, time.0, 0, finer),
        Value::Timestamp(moment) => at(Tag::Timestamp, moment.0, EPOCH_SECONDS, finer),
        Value::Instant(moment) => at(Tag::Instant, moment.0, EPOCH_SECONDS, finer),
        Value::Uuid(_) | Value::Bits(_) => spelt(Tag::Text, value, scratch),
    };
    frame.push(cell);
}

#[inline(never)]
fn spelt<'a>(tag: Tag, value: Value<'_>, scratch: &'a mut Vec<u8>) -> Cell<'a> {
    scratch.clear();
    value.write_text(scratch);
    Cell::Sized(tag, scratch)
}

fn fraction(text: &[u8]) -> &[u8] {
    let digits = text.split(|&byte| byte == b'.').nth(1).unwrap_or_default();
    &digits[..digits.iter().take_while(|digit| digit.is_ascii_digit()).count()]
}

/// A time in text as a value, and the nanoseconds that this leaves out.
#[inline(never)]
fn finely(text: &[u8], tag: Tag) -> Option<(Value<'static>, u32)> {
    let value = match tag {
        Tag::Time => Value::Time(Time::parse(text).filter(|time| time.offset.is_none())?.value),
        _ => {
            let moment = Timestamp::parse(text).filter(|moment| moment.offset.unwrap_or(0) == 0)?.value;
            if tag == Tag::Instant { Value::Instant(moment) } else { Value::Timestamp(moment) }
        }
    };
    Some((value, finer_nanos(text)))
}

/// The seventh to ninth digits of a fraction.
fn finer_nanos(text: &[u8]) -> u32 {
    let digit = |place| fraction(text).get(place).map_or(0, |digit| u32::from(digit - b'0'));
    digit(6) * 100 + digit(7) * 10 + digit(8)
}

/// The type that takes times as text to a column of more than six fraction digits, within that column's limits.
pub fn as_fine_text(sink: &ColumnType, digits: usize) -> ColumnType {
    let tag = match sink.kind {
        Kind::Time { .. } => Tag::Time,
        Kind::Timestamp { .. } => Tag::Timestamp,
        _ => Tag::Instant,
    };
    let (limits, mut delivered) = (sink.limits.clone(), sink.clone().with_kind(Kind::Other));
    delivered.limits.guard = Some(Arc::new(move |value| {
        let Value::Text(text) = value else { return Ok(()) };
        let (value, _) = finely(text, tag).ok_or(Refusal::new("is not a valid date or time"))?;
        if let Value::Time(Time(micros))
        | Value::Timestamp(Timestamp(micros))
        | Value::Instant(Timestamp(micros)) = value
            && limits.range.as_ref().is_some_and(|range| !range.contains(&micros))
        {
            return Err(Refusal::new("is out of range"));
        }
        limits.guard.as_ref().map_or(Ok(()), |guard| guard(value))?;
        match fraction(text).iter().skip(digits.min(9)).all(|&digit| digit == b'0') {
            true => Ok(()),
            false => Err(Refusal::unless(Loss::Round, "has more fraction digits than fit")),
        }
    }));
    delivered
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picoseconds_stay_text() {
        let text = b"2000-01-01 00:00:00.123456789012";
        let (cell, kind) = (Cell::Sized(Tag::Text, text), Kind::Timestamp { precision: 6 });
        assert_eq!(value(cell, &kind, &mut Vec::new()), Value::Text(text));
    }

    #[test]
    fn nanoseconds_go_as_text_and_come_back() {
        for (tag, seconds, nanos, text) in [
            (Tag::Time, 3723, 89, "01:02:03.000000089"),
            (Tag::Timestamp, -1, 999_999_990, "1969-12-31 23:59:59.99999999"),
            (Tag::Instant, -62_135_596_800, 1, "0001-01-01 00:00:00.000000001+00:00"),
        ] {
            assert_eq!(moment(tag, seconds, nanos, &mut Vec::new()), Value::Text(text.as_bytes()));
            let (value, finer) = finely(text.as_bytes(), tag).unwrap();
            assert_eq!(
                (value, finer),
                (moment(tag, seconds, nanos / 1000 * 1000, &mut Vec::new()), nanos % 1000)
            );
        }
    }
}
