//! Writes one column's values. Conversion has refused all that its type cannot hold.

use std::io::Write;

use num_bigint::BigInt;
use rowferry_core::Value;
use rowferry_core::convert::Converter;
use rowferry_core::value::{
    Clock, Decimal, Digits, EPOCH_DAYS, EPOCH_MICROS, Scalar, Timestamp, parse_bytes,
};
use serde_json::value::RawValue;

use super::Syntax;

pub enum Codec {
    /// As the syntax itself would.
    Natural,
    /// The same, but with timestamps in ISO 8601.
    Flat,
    /// The digits as one integer, in two's complement.
    Decimal {
        scale: i16,
    },
    VariableScale,
    Bit,
    /// With the last bit lowest in the first byte.
    Bits,
    /// Days or units of so many microseconds, since 1970 or since midnight.
    Count {
        micros: i64,
    },
    Zoned {
        digits: u8,
    },
    /// It comes as JSON.
    List {
        elements: Box<(Converter, Codec)>,
        are_bytes: bool,
    },
}

impl Codec {
    /// For any value but NULL.
    #[inline]
    pub fn write(&mut self, syntax: Syntax, value: Value<'_>, out: &mut Vec<u8>) {
        match (self, value) {
            (Codec::Count { .. }, Value::Date(date)) => {
                syntax.int(i64::from(date.0) + EPOCH_DAYS, out);
            }
            (Codec::Count { micros }, Value::Time(time)) => syntax.int(time.0 / *micros, out),
            (Codec::Count { micros }, Value::Timestamp(at)) => {
                syntax.int((at.0 + EPOCH_MICROS) / *micros, out)
            }
            (Codec::Zoned { digits }, Value::Instant(at)) => {
                syntax.spelt(out, |out| write_iso(at, *digits, out))
            }
            (Codec::Flat, Value::Timestamp(at) | Value::Instant(at)) => {
                syntax.spelt(out, |out| write_iso(at, if at.0 % 1000 == 0 { 3 } else { 6 }, out));
            }
            (Codec::Decimal { .. }, Value::Decimal(decimal)) => write_unscaled(syntax, decimal.unscaled, out),
            (Codec::Decimal { scale }, Value::Number(text)) => write_wide(syntax, text, (*scale).into(), out),
            (Codec::VariableScale, Value::Number(text)) => write_variable(syntax, text, out),
            (Codec::Bit, Value::Bits(digit)) => syntax.value(Value::Bool(digit == b"1"), out),
            (Codec::Bits, Value::Bits(digits)) => {
                let pack = |digits: &[u8]| digits.iter().fold(0, |byte, digit| byte << 1 | digit & 1);
                syntax.bytes(&digits.rchunks(8).map(pack).collect::<Vec<u8>>(), out);
            }
            (Codec::List { elements, are_bytes }, Value::Text(json)) => {
                write_list(syntax, json, elements, *are_bytes, out)
                    .expect("conversion has checked each element");
            }
            (Codec::Natural | Codec::Flat, _) => syntax.value(value, out),
            _ => unreachable!("conversion gives a column only values of its own type"),
        }
    }
}

/// In UTC. Years count as ISO 8601 has them, with a year 0. An infinity or a zero date keeps its text form.
fn write_iso(at: Timestamp, digits: u8, out: &mut Vec<u8>) {
    if !at.is_real() {
        return at.write(b"", out);
    }
    let (date, time) = at.parts();
    match date.parts() {
        (1..=9999, ..) => date.write(out),
        (year, month, day) => {
            let sign = ["-", "", "+"][(year.signum() + 1) as usize];
            write!(out, "{sign}{:04}-{month:02}-{day:02}", year.abs()).expect("a vector takes any text");
        }
    }
    out.push(b'T');
    let (start, Clock { micros, .. }) = (out.len(), time.clock());
    time.write(out);
    if digits > 0 {
        out.extend((micros == 0).then_some(b'.'));
        out.resize(out.len().max(start + "00:00:00.".len() + usize::from(digits)), b'0');
    }
    out.push(b'Z');
}

#[inline]
fn write_unscaled(syntax: Syntax, unscaled: i128, out: &mut Vec<u8>) {
    let sign_bits = (unscaled ^ (unscaled >> 127)).leading_zeros() as usize;
    syntax.bytes(&unscaled.to_be_bytes()[(sign_bits - 1) / 8..], out);
}

fn digits_of(text: &[u8]) -> Digits<'_> {
    Digits::parse(text).expect("conversion has refused what is not finite")
}

fn write_wide(syntax: Syntax, text: &[u8], scale: i64, out: &mut Vec<u8>) {
    let mut plain = Vec::new();
    digits_of(text).write_plain(scale, &mut plain);
    plain.retain(|&byte| byte != b'.');
    syntax.bytes(&BigInt::parse_bytes(&plain, 10).expect("only digits are left").to_signed_bytes_be(), out);
}

fn write_variable(syntax: Syntax, text: &[u8], out: &mut Vec<u8>) {
    let short = Decimal::parse(text);
    let scale = short.map_or_else(|| digits_of(text).scale(), |decimal| decimal.scale.into());
    syntax.mark(b"{\"scale\":", out);
    syntax.int(scale, out);
    syntax.mark(b",\"value\":", out);
    match short {
        Some(decimal) => write_unscaled(syntax, decimal.unscaled, out),
        None => write_wide(syntax, text, scale, out),
    }
    syntax.mark(b"}", out);
}

fn write_list(
    syntax: Syntax,
    json: &[u8],
    (converter, codec): &mut (Converter, Codec),
    are_bytes: bool,
    out: &mut Vec<u8>,
) -> Option<()> {
    let (items, mut bytes) = (serde_json::from_slice::<Vec<&RawValue>>(json).ok()?, Vec::new());
    syntax.mark(b"[", out);
    if syntax == Syntax::Avro && !items.is_empty() {
        syntax.int(items.len() as i64, out);
    }
    for item in items {
        if let Scalar(Some(text)) = Scalar::of(item)? {
            let text = text.as_bytes();
            let value =
                if are_bytes { Value::Bytes(parse_bytes(text, &mut bytes)?) } else { Value::Text(text) };
            syntax.present(out);
            codec.write(syntax, converter.convert(value).ok()?.0, out);
        } else {
            syntax.null(out);
        }
        syntax.mark(b",", out);
    }
    syntax.close(b']', out);
    out.extend((syntax == Syntax::Avro).then_some(0));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_decimal_has_the_bytes_of_a_long_one() {
        let edges = (0..126).flat_map(|shift| [-1, 0, 1].map(|step| (1i128 << shift) + step));
        for unscaled in edges.flat_map(|edge| [edge, -edge]) {
            let (mut short, mut long) = (Vec::new(), Vec::new());
            write_unscaled(Syntax::Avro, unscaled, &mut short);
            write_wide(Syntax::Avro, unscaled.to_string().as_bytes(), 0, &mut long);
            assert_eq!(short, long, "{unscaled}");
        }
    }

    #[test]
    fn instants_are_spelt_as_java_would() {
        for (text, digits, iso) in [
            ("2020-01-02 03:04:05.12", 6, "2020-01-02T03:04:05.120000Z"),
            ("2020-01-02 03:04:05", 3, "2020-01-02T03:04:05.000Z"),
            ("0044-03-15 00:00:00 BC", 0, "-0043-03-15T00:00:00Z"),
            ("0001-03-15 00:00:00 BC", 0, "0000-03-15T00:00:00Z"),
            ("12345-01-01 00:00:00", 0, "+12345-01-01T00:00:00Z"),
            ("-infinity", 6, "-infinity"),
        ] {
            let mut out = Vec::new();
            write_iso(Timestamp::parse(text.as_bytes()).unwrap().value, digits, &mut out);
            assert_eq!(str::from_utf8(&out), Ok(iso));
        }
    }
}
