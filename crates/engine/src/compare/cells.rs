//! Values as bytes, losslessly. Each says where it ends, so no two rows are spelt alike.

use rowferry_core::Value;
use rowferry_core::value::{Date, Decimal, Time, Timestamp};

#[inline(always)]
pub(super) fn put(value: Value<'_>, out: &mut Vec<u8>) {
    #[inline(always)]
    fn word(tag: u8, word: i64, out: &mut Vec<u8>) {
        let mut bytes = [tag; 9];
        bytes[1..].copy_from_slice(&word.to_ne_bytes());
        out.extend_from_slice(&bytes);
    }
    #[inline(always)]
    fn run(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
        let [a, b, c, d] = (bytes.len() as u32).to_ne_bytes();
        out.extend_from_slice(&[tag, a, b, c, d]);
        out.extend_from_slice(bytes);
    }
    match value {
        Value::Null => out.push(b'0'),
        Value::Bool(truth) => out.push(if truth { b'Y' } else { b'N' }),
        Value::Int(int) => word(b'i', int, out),
        Value::Float32(float) => word(b'f', float.to_bits().into(), out),
        Value::Float64(float) => word(b'F', float.to_bits() as i64, out),
        Value::Date(date) => word(b'D', date.0.into(), out),
        Value::Time(time) => word(b'T', time.0, out),
        Value::Timestamp(at) => word(b'S', at.0, out),
        Value::Instant(at) => word(b'Z', at.0, out),
        Value::Decimal(Decimal { unscaled, scale }) => {
            out.extend_from_slice(&[b'd', scale]);
            out.extend_from_slice(&unscaled.to_ne_bytes());
        }
        Value::Uuid(bytes) => run(b'u', &bytes, out),
        Value::Number(text) => run(b'n', text, out),
        Value::Bits(bits) => run(b'b', bits, out),
        Value::Text(text) => run(b't', text, out),
        Value::Bytes(bytes) => run(b'x', bytes, out),
    }
}

/// The values that [`put`] wrote.
pub(super) fn values(mut bytes: &[u8]) -> impl Iterator<Item = Value<'_>> {
    std::iter::from_fn(move || take(&mut bytes))
}

fn take<'a>(bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    fn array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
        bytes.split_off(..N)?.try_into().ok()
    }
    let word = |bytes: &mut &[u8]| array(bytes).map(i64::from_ne_bytes);
    let run = |bytes: &mut &'a [u8]| {
        let length = u32::from_ne_bytes(array(bytes)?);
        bytes.split_off(..length as usize)
    };
    Some(match *bytes.split_off_first()? {
        b'0' => Value::Null,
        b'Y' => Value::Bool(true),
        b'N' => Value::Bool(false),
        b'i' => Value::Int(word(bytes)?),
        b'f' => Value::Float32(f32::from_bits(word(bytes)? as u32)),
        b'F' => Value::Float64(f64::from_bits(word(bytes)? as u64)),
        b'D' => Value::Date(Date(word(bytes)? as i32)),
        b'T' => Value::Time(Time(word(bytes)?)),
        b'S' => Value::Timestamp(Timestamp(word(bytes)?)),
        b'Z' => Value::Instant(Timestamp(word(bytes)?)),
        b'd' => {
            let scale = *bytes.split_off_first()?;
            Value::Decimal(Decimal { unscaled: i128::from_ne_bytes(array(bytes)?), scale })
        }
        b'u' => Value::Uuid(run(bytes)?.try_into().ok()?),
        b'n' => Value::Number(run(bytes)?),
        b'b' => Value::Bits(run(bytes)?),
        b't' => Value::Text(run(bytes)?),
        _ => Value::Bytes(run(bytes)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn every_value_comes_back(int: i64, unscaled: i128, scale: u8, uuid: [u8; 16], bytes: Vec<u8>) {
            let row = [
                Value::Text(&bytes), Value::Null, Value::Bool(int > 0), Value::Int(int), Value::Bits(&bytes),
                Value::Float32(int as f32), Value::Float64(int as f64), Value::Date(Date(int as i32)),
                Value::Time(Time(int)), Value::Timestamp(Timestamp(int)), Value::Instant(Timestamp(int)),
                Value::Decimal(Decimal { unscaled, scale }), Value::Uuid(uuid), Value::Number(&bytes),
                Value::Bytes(&bytes),
            ];
            let mut out = Vec::new();
            row.iter().for_each(|value| put(*value, &mut out));
            prop_assert_eq!(values(&out).collect::<Vec<_>>(), row);
        }
    }
}
