//! Conversion to text, bytes, bits and UUIDs.

use super::{Loss, Permits, Refusal};
use crate::value::parse_uuid;
use crate::{ColumnType, Kind, Value};

pub(super) fn to_text<'a>(
    value: Value<'a>,
    target: &ColumnType,
    source_is_padded: bool,
    permits: &mut Permits,
    result: &'a mut Vec<u8>,
) -> Result<Value<'a>, Refusal> {
    let bytes = match value {
        Value::Text(text) if target.limits.no_nul && memchr::memchr(0, text).is_some() => {
            permits
                .ask(Refusal::unless(Loss::StripNul, "holds the character U+0000, which cannot be stored"))?;
            result.extend(text.iter().filter(|&&byte| byte != 0));
            result
        }
        Value::Text(text) => text,
        _ => {
            value.write_text(result);
            result
        }
    };
    let mut text = simdutf8::basic::from_utf8(bytes).map_err(|_| Refusal::new("is not valid UTF-8 text"))?;
    match &target.kind {
        Kind::Text { max_chars: Some(max_chars), padded } if text.len() > *max_chars as usize => {
            if let Some((end, _)) = text.char_indices().nth(*max_chars as usize) {
                let is_padding =
                    (*padded || source_is_padded) && text[end..].bytes().all(|byte| byte == b' ');
                text = is_padding.then(|| &text[..end]).ok_or(Refusal::TOO_LONG)?;
            }
        }
        Kind::Enum { labels } => {
            text = if source_is_padded { text.trim_end_matches(' ') } else { text };
            if !labels.iter().any(|label| label == text) {
                return Err(Refusal::new("is not one of the labels"));
            }
        }
        _ => {}
    }
    if target.limits.max_bytes.is_some_and(|max_bytes| text.len() as u64 > max_bytes) {
        return Err(Refusal::TOO_LONG);
    }
    Ok(Value::Text(text.as_bytes()))
}

pub(super) fn to_bytes<'a>(
    value: Value<'a>,
    max_bytes: Option<u32>,
    padded: bool,
    permits: &mut Permits,
    result: &'a mut Vec<u8>,
) -> Result<Value<'a>, Refusal> {
    let max_bytes = max_bytes.map_or(usize::MAX, |max_bytes| max_bytes as usize);
    match value {
        Value::Bytes(bytes) | Value::Text(bytes) if !padded && bytes.len() <= max_bytes => {
            return Ok(Value::Bytes(bytes));
        }
        Value::Bytes(bytes) => result.extend_from_slice(bytes),
        Value::Uuid(bytes) => result.extend_from_slice(&bytes),
        Value::Bits(bits) => {
            result.extend(
                bits.rchunks(8).rev().map(|chunk| chunk.iter().fold(0, |byte, bit| byte << 1 | bit & 1)),
            );
        }
        _ => value.write_text(result),
    }
    if result.len() > max_bytes {
        return Err(Refusal::TOO_LONG);
    }
    if padded && result.len() < max_bytes {
        permits.ask(Refusal::unless(Loss::Pad, "is shorter than the fixed length"))?;
        result.resize(max_bytes, 0);
    }
    Ok(Value::Bytes(result))
}

pub(super) fn to_bits<'a>(
    value: Value<'a>,
    width: Option<u32>,
    varying: bool,
    result: &'a mut Vec<u8>,
) -> Result<Value<'a>, Refusal> {
    let mut spell = |number: u64| {
        let needed = (u64::BITS - number.leading_zeros()).max(1);
        let count = width.filter(|_| !varying).unwrap_or(0).max(needed);
        result
            .extend((0..count).rev().map(|place| b'0' + (number.checked_shr(place).unwrap_or(0) & 1) as u8));
    };
    let bits = match value {
        Value::Bits(bits) => bits,
        Value::Text(text) if text.iter().all(|byte| matches!(byte, b'0' | b'1')) => text,
        Value::Bool(truth) => {
            spell(truth.into());
            result
        }
        Value::Int(number @ 0..) => {
            spell(number as u64);
            result
        }
        _ => return Err(Refusal::new("is not a string of bits")),
    };
    match width.map(|width| width as usize) {
        Some(width) if bits.len() > width => Err(Refusal::TOO_LONG),
        Some(width) if bits.len() < width && !varying => Err(Refusal::new("has too few bits")),
        _ => Ok(Value::Bits(bits)),
    }
}

pub(super) fn to_uuid(value: Value<'_>) -> Result<Value<'static>, Refusal> {
    let bytes = match value {
        Value::Uuid(bytes) => Some(bytes),
        Value::Bytes(bytes) => bytes.try_into().ok(),
        Value::Text(text) => parse_uuid(text.trim_ascii()),
        _ => None,
    };
    bytes.map(Value::Uuid).ok_or(Refusal::new("is not a UUID"))
}

pub(super) fn to_dynamic<'a>(value: Value<'a>, result: &'a mut Vec<u8>) -> Value<'a> {
    match value {
        Value::Null | Value::Int(_) | Value::Float64(_) | Value::Text(_) | Value::Bytes(_) => value,
        Value::Bool(truth) => Value::Int(truth.into()),
        Value::Float32(float) => Value::Float64(float.into()),
        _ => {
            value.write_text(result);
            Value::Text(result)
        }
    }
}
