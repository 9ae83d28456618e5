//! The text of values in ReplicaDB's files.

use std::fmt::UpperExp;
use std::io::Write;

use rowferry_core::Value;

/// Floats and timestamps as Java prints them; everything else in its usual text form.
pub fn write_text(value: Value<'_>, out: &mut Vec<u8>) {
    let is_scientific = |float: f64| float.is_finite() && float != 0.0 && !(1e-3..1e7).contains(&float.abs());
    let start = out.len();
    match value {
        Value::Float32(float) if is_scientific(float.into()) => write_scientific(float, out),
        Value::Float64(float) if is_scientific(float) => write_scientific(float, out),
        Value::Timestamp(_) | Value::Instant(_) => {
            value.write_text(out);
            if let Some(colon) = out[start..].iter().position(|&byte| byte == b':') {
                ensure_fraction(out, start, colon + ":mm:ss".len());
            }
        }
        _ => value.write_text(out),
    }
}

fn write_scientific(float: impl UpperExp, out: &mut Vec<u8>) {
    let start = out.len();
    write!(out, "{float:E}").expect("writing to memory succeeds");
    if let Some(exponent) = out[start..].iter().position(|&byte| byte == b'E') {
        ensure_fraction(out, start, exponent);
    }
}

/// Puts `.0` at `offset` in the value that begins at `start`, unless it has a fraction.
fn ensure_fraction(out: &mut Vec<u8>, start: usize, offset: usize) {
    if !out[start..].contains(&b'.') {
        out.splice(start + offset..start + offset, *b".0");
    }
}

#[cfg(test)]
mod tests {
    use rowferry_core::value::Timestamp;

    use super::*;

    #[test]
    fn floats_and_timestamps_always_have_a_fraction() {
        let at = |text: &str| Timestamp::parse(text.as_bytes()).unwrap().value;
        for (value, expected) in [
            (Value::Float64(1.0), "1.0"),
            (Value::Float64(-0.0), "-0.0"),
            (Value::Float64(9_999_999.5), "9999999.5"),
            (Value::Float64(1e7), "1.0E7"),
            (Value::Float64(123_123_123.0), "1.23123123E8"),
            (Value::Float64(0.001), "0.001"),
            (Value::Float32(-0.0001), "-1.0E-4"),
            (Value::Float32(12.5), "12.5"),
            (Value::Float32(f32::NEG_INFINITY), "-Infinity"),
            (Value::Timestamp(at("2021-08-20 16:26:11")), "2021-08-20 16:26:11.0"),
            (Value::Timestamp(at("2021-08-20 16:26:11.1234")), "2021-08-20 16:26:11.1234"),
            (Value::Instant(at("2021-08-20 16:26:11")), "2021-08-20 16:26:11.0+00:00"),
            (Value::Timestamp(Timestamp::INFINITY), "infinity"),
        ] {
            let mut out = b"1.5,".to_vec();
            write_text(value, &mut out);
            assert_eq!(String::from_utf8_lossy(&out[4..]), expected);
        }
    }
}
