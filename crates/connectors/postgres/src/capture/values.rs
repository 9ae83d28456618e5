//! Values from the text in which the log spells them.
//!
//! The log's binary form is an option of the whole stream, and cannot be had as text for the types that only the
//! server can read, which any table may gain at any time. The session's pinned settings make the text exact.

use rowferry_core::Value;
use rowferry_core::value::{Date, Decimal, Time, Timestamp, parse_bytes, parse_uuid};

use crate::read::Decoder;

/// The value that the decoder would give for the binary form.
#[inline(always)]
pub fn parse<'a>(decoder: Decoder, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<Value<'a>> {
    Some(match decoder {
        Decoder::Bool => Value::Bool(text == b"t"),
        Decoder::Int16 | Decoder::Int32 | Decoder::Int64 | Decoder::Oid => {
            Value::Int(Decimal::parse(text)?.unscaled.try_into().ok()?)
        }
        Decoder::Float32 => Value::Float32(str::from_utf8(text).ok()?.parse().ok()?),
        Decoder::Float64 => Value::Float64(str::from_utf8(text).ok()?.parse().ok()?),
        Decoder::Decimal => Decimal::parse(text).map_or(Value::Number(text), Value::Decimal),
        Decoder::Number => Value::Number(text),
        Decoder::Money { scale } => Value::Decimal(Decimal { unscaled: smallest_units(text)?, scale }),
        Decoder::Date => Value::Date(Date::parse(text)?),
        Decoder::Time => Value::Time(Time::parse(text)?.value),
        Decoder::Timestamp => Value::Timestamp(Timestamp::parse(text)?.value),
        Decoder::Instant => Value::Instant(Timestamp::parse(text)?.value),
        Decoder::Uuid => Value::Uuid(parse_uuid(text)?),
        Decoder::Bits => Value::Bits(text),
        Decoder::Jsonb | Decoder::Text => Value::Text(text),
        Decoder::Bytes => Value::Bytes(parse_bytes(text, scratch)?),
    })
}

/// Every locale prints all the digits of an amount, and marks a debt with a sign or with brackets.
fn smallest_units(money: &[u8]) -> Option<i128> {
    let mut digits = money.iter().filter(|byte| byte.is_ascii_digit());
    let units =
        digits.try_fold(0u64, |all, digit| all.checked_mul(10)?.checked_add((digit - b'0').into()))?;
    let is_debt = money.iter().any(|byte| b"-(".contains(byte));
    Some(if is_debt { -i128::from(units) } else { units.into() })
}
