//! Decimal128: a sign, up to 34 digits, and a power of ten.

use rowferry_core::Value;
use rowferry_core::value::{Decimal, parse_non_finite, power_of_ten};

const MOST_DIGITS: usize = 34;
const LEAST_EXPONENT: i64 = -6176;
const MOST_EXPONENT: i64 = 6111;
const COEFFICIENT_BITS: u32 = 113;
const SPECIAL_SHIFT: u32 = 122;
const INFINITY: u128 = 0b11110;
const NAN: u128 = 0b11111;

#[inline]
fn pack(is_negative: bool, coefficient: u128, exponent: i64) -> [u8; 16] {
    let biased = (exponent - LEAST_EXPONENT) as u128;
    (u128::from(is_negative) << 127 | biased << COEFFICIENT_BITS | coefficient).to_le_bytes()
}

/// `None` if it would lose a digit other than a trailing zero.
#[inline]
pub fn from_decimal(Decimal { unscaled, scale }: Decimal) -> Option<[u8; 16]> {
    let (mut coefficient, mut exponent) = (unscaled.unsigned_abs(), -i64::from(scale));
    while coefficient >= power_of_ten(MOST_DIGITS as u8) as u128 {
        coefficient = (coefficient % 10 == 0).then_some(coefficient / 10)?;
        exponent += 1;
    }
    Some(pack(unscaled < 0, coefficient, exponent))
}

/// `None` if it is no number, or would not be held exactly. Its scale is kept where there is room.
pub fn from_text(text: &[u8]) -> Option<[u8; 16]> {
    if let Some(float) = parse_non_finite(text) {
        let bits = if float.is_nan() { NAN } else { u128::from(float < 0.0) << 5 | INFINITY };
        return Some((bits << SPECIAL_SHIFT).to_le_bytes());
    }
    let text = str::from_utf8(text).ok()?;
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = || whole.bytes().chain(fraction.bytes());
    if all().next().is_none() || !all().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let written = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
    let is_negative = number.starts_with('-');
    let Some(leading_zeros) = all().position(|byte| byte != b'0') else {
        return Some(pack(is_negative, 0, written.clamp(LEAST_EXPONENT, MOST_EXPONENT)));
    };
    let trailing_zeros = all().rev().position(|byte| byte != b'0')?;
    let count = whole.len() + fraction.len() - leading_zeros - trailing_zeros;
    let highest = written + trailing_zeros as i64;
    let lowest = highest - MOST_DIGITS.checked_sub(count)? as i64;
    let (least, most) = (lowest.max(LEAST_EXPONENT), highest.min(MOST_EXPONENT));
    let exponent = (least <= most).then(|| written.clamp(least, most))?;
    let digits = all().skip(leading_zeros).take(count);
    let coefficient = digits.fold(0, |sum, byte| sum * 10 + u128::from(byte - b'0'));
    Some(pack(is_negative, coefficient * power_of_ten((highest - exponent) as u8) as u128, exponent))
}

/// The sign, the digits and the power of ten; or the name of what is not finite.
pub fn unpack(bytes: [u8; 16]) -> Result<(bool, u128, i64), &'static [u8]> {
    let bits = u128::from_le_bytes(bytes);
    let is_negative = bits >> 127 == 1;
    let (coefficient, shift) = match bits >> SPECIAL_SHIFT & NAN {
        NAN => return Err(b"NaN"),
        INFINITY => return Err(if is_negative { b"-Infinity" } else { b"Infinity" }),
        // The standard takes every coefficient of more than 34 digits for zero.
        0b11000.. => (0, COEFFICIENT_BITS - 2),
        _ => (bits & ((1 << COEFFICIENT_BITS) - 1), COEFFICIENT_BITS),
    };
    let coefficient = if coefficient < power_of_ten(MOST_DIGITS as u8) as u128 { coefficient } else { 0 };
    Ok((is_negative, coefficient, (bits >> shift & 0x3fff) as i64 + LEAST_EXPONENT))
}

pub fn is_finite(bytes: [u8; 16]) -> bool {
    unpack(bytes).is_ok()
}

/// Appends text that [`from_text`] reads back. It is a JSON number if it is finite.
pub fn write(bytes: [u8; 16], out: &mut Vec<u8>) {
    let (is_negative, coefficient, exponent) = match unpack(bytes) {
        Ok(parts) => parts,
        Err(word) => return out.extend_from_slice(word),
    };
    out.extend(is_negative.then_some(b'-'));
    let scale = u8::try_from(-exponent).ok().filter(|&scale| scale <= Decimal::MAX_DIGITS);
    Decimal { unscaled: coefficient as i128, scale: scale.unwrap_or(0) }.write(out);
    if scale.is_none() {
        out.push(b'E');
        Value::Int(exponent).write_text(out);
    }
}

pub fn to_value(bytes: [u8; 16], room: &mut Vec<u8>) -> Value<'_> {
    let (is_negative, coefficient, exponent) = match unpack(bytes) {
        Ok(parts) => parts,
        Err(word) => return Value::Number(word),
    };
    if let Some(scale) = u8::try_from(-exponent).ok().filter(|&scale| scale <= Decimal::MAX_DIGITS) {
        let unscaled = if is_negative { -(coefficient as i128) } else { coefficient as i128 };
        return Value::Decimal(Decimal { unscaled, scale });
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(coefficient).as_bytes();
    room.extend(is_negative.then_some(b'-'));
    if exponent < 0 {
        room.extend_from_slice(b"0.");
        room.resize(room.len() + exponent.unsigned_abs() as usize - digits.len(), b'0');
    }
    room.extend_from_slice(digits);
    if exponent > 0 && coefficient > 0 {
        room.resize(room.len() + exponent as usize, b'0');
    }
    Value::Number(room)
}
