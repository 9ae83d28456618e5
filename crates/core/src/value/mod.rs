//! One cell, borrowed, and its text form.

mod decimal;
mod interval;
mod json;
mod temporal;

pub use decimal::{Decimal, Digits, power_of_ten};
pub use interval::{Interval, IntervalFormat};
pub use json::{Scalar, check_json_keys};
pub use temporal::{
    Clock, Date, EPOCH_DAYS, EPOCH_MICROS, EPOCH_SECONDS, MICROS_PER_DAY, MICROS_PER_SECOND, Parsed, Time,
    Timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float32(f32),
    Float64(f64),
    Decimal(Decimal),
    /// A decimal of any width without an exponent, or `NaN`, `Infinity` or `-Infinity`.
    Number(&'a [u8]),
    Date(Date),
    Time(Time),
    Timestamp(Timestamp),
    /// A point in time, as a timestamp in UTC.
    Instant(Timestamp),
    Uuid([u8; 16]),
    /// The digits `0` and `1`.
    Bits(&'a [u8]),
    /// Meant to be UTF-8; conversion checks that it is.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    /// Appends the lossless text form, which conversion reads back. NULL appends nothing.
    #[inline]
    pub fn write_text(self, out: &mut Vec<u8>) {
        match self {
            Value::Null => {}
            Value::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Value::Int(value) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
            Value::Float32(value) => write_float(value, value.into(), out),
            Value::Float64(value) => write_float(value, value, out),
            Value::Decimal(value) => value.write(out),
            Value::Date(value) => value.write(out),
            Value::Time(value) => value.write(out),
            Value::Timestamp(value) => value.write(b"", out),
            Value::Instant(value) => value.write(b"+00:00", out),
            Value::Uuid(bytes) => {
                let mut digits = [0; 32];
                encode_hex(&bytes, &mut digits);
                for group in [0..8, 8..12, 12..16, 16..20] {
                    out.extend_from_slice(&digits[group]);
                    out.push(b'-');
                }
                out.extend_from_slice(&digits[20..]);
            }
            Value::Number(text) | Value::Bits(text) | Value::Text(text) => out.extend_from_slice(text),
            Value::Bytes(bytes) => {
                out.extend_from_slice(b"\\x");
                write_hex(bytes, out);
            }
        }
    }

    /// The value as a message shows it: on one line, and cut short if it is long.
    pub fn display(self) -> String {
        const MOST_BYTES: usize = 80;
        let (shown, is_cut) = match self {
            Value::Null => return "NULL".to_owned(),
            Value::Bytes(all) if all.len() > MOST_BYTES => (Value::Bytes(&all[..MOST_BYTES / 2]), true),
            Value::Text(all) | Value::Number(all) | Value::Bits(all) if all.len() > MOST_BYTES => {
                (Value::Text(&all[..MOST_BYTES]), true)
            }
            _ => (self, false),
        };
        let mut text = Vec::new();
        shown.write_text(&mut text);
        let text = String::from_utf8_lossy(&text) + if is_cut { "…" } else { "" };
        if matches!(shown, Value::Text(_)) { format!("{text:?}") } else { text.into_owned() }
    }
}

/// The shortest digits that read back as the same float.
fn write_float(value: impl ryu::Float, widened: f64, out: &mut Vec<u8>) {
    if widened.is_finite() {
        out.extend_from_slice(ryu::Buffer::new().format_finite(value).as_bytes());
    } else {
        out.extend_from_slice(non_finite_text(widened));
    }
}

pub(crate) fn non_finite_text(value: f64) -> &'static [u8] {
    match value {
        f64::INFINITY => b"Infinity",
        f64::NEG_INFINITY => b"-Infinity",
        _ => b"NaN",
    }
}

/// Reads NaN or an infinity in any common spelling.
pub fn parse_non_finite(text: &[u8]) -> Option<f64> {
    let (sign, word) = match text {
        [b'-', word @ ..] => (-1.0, word),
        [b'+', word @ ..] | word => (1.0, word),
    };
    if word.eq_ignore_ascii_case(b"infinity") || word.eq_ignore_ascii_case(b"inf") {
        Some(sign * f64::INFINITY)
    } else {
        word.eq_ignore_ascii_case(b"nan").then_some(f64::NAN)
    }
}

pub fn parse_bool(text: &[u8]) -> Option<bool> {
    let is_one_of = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_one_of(["true", "t", "1", "yes", "y", "on"]) {
        Some(true)
    } else {
        is_one_of(["false", "f", "0", "no", "n", "off"]).then_some(false)
    }
}

/// Reads 32 hex digits, with the usual four hyphens or with none.
pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let mut digits = [0; 32];
    if text.len() == 36 && [8, 13, 18, 23].iter().all(|&position| text[position] == b'-') {
        digits[..8].copy_from_slice(&text[..8]);
        digits[8..12].copy_from_slice(&text[9..13]);
        digits[12..16].copy_from_slice(&text[14..18]);
        digits[16..20].copy_from_slice(&text[19..23]);
        digits[20..].copy_from_slice(&text[24..]);
    } else {
        digits = text.try_into().ok()?;
    }
    let mut bytes = [0; 16];
    faster_hex::hex_decode(&digits, &mut bytes).ok().map(|()| bytes)
}

/// Appends two lower-case hex digits for each byte.
pub fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len() * 2, 0);
    encode_hex(bytes, &mut out[start..]);
}

fn encode_hex(bytes: &[u8], digits: &mut [u8]) {
    faster_hex::hex_encode(bytes, digits).expect("the caller made room for two digits a byte");
}

/// Reads the text form of bytes, `\x` and hex digits, into `scratch`.
pub fn parse_bytes<'a>(text: &[u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let digits = text.strip_prefix(b"\\x").filter(|digits| digits.len() % 2 == 0)?;
    scratch.clear();
    scratch.resize(digits.len() / 2, 0);
    (digits.is_empty() || faster_hex::hex_decode(digits, scratch).is_ok()).then_some(scratch)
}
