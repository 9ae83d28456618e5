//! Whether MySQL's JSON type, which stores a parsed document, would keep all that a text says.

use rowferry_core::Value;
use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::{Digits, check_json_keys};

const INVALID: Refusal = Refusal::new("is not valid JSON");
const MOST_DEPTH: usize = 100;

pub fn check(text: &str, misreads_floats: bool) -> Result<(), Refusal> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|_| INVALID)?;
    let mut rounding = Ok(());
    check_json_keys(text.as_bytes(), MOST_DEPTH, |number| {
        if !str::from_utf8(number).is_ok_and(|number| is_kept(number, misreads_floats)) {
            rounding = Err(Refusal::unless(Loss::Round, "holds a number that MySQL's JSON would round"));
        }
    })?;
    rounding
}

/// A number is stored as an integer of 64 bits, or else as a double.
fn is_kept(number: &str, misreads_floats: bool) -> bool {
    if number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok() {
        return true;
    }
    let (Some(digits), Ok(float)) = (Digits::parse(number.as_bytes()), number.parse::<f64>()) else {
        return false;
    };
    let is_spelt_back = || {
        let mut shortest = Vec::new();
        Value::Float64(float).write_text(&mut shortest);
        Digits::parse(&shortest).is_some_and(|shortest| shortest.equals(&digits))
    };
    (float.is_normal() && digits.significant_digits() <= f64::DIGITS as usize || is_spelt_back())
        && (!misreads_floats || read_roughly(number) == Some(float.abs()))
}

/// The magnitude that older servers arrive at: the digits as a double, scaled by a power of ten in one step.
fn read_roughly(number: &str) -> Option<f64> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).filter(u8::is_ascii_digit);
    // They gather digits in an integer only while a double could still hold it.
    let gather =
        |gathered: u64, digit: u8| (gathered < 1 << 53).then(|| gathered * 10 + u64::from(digit - b'0'));
    let significand = digits.try_fold(0, gather)? as f64;
    let exponent = exponent.parse::<i64>().ok()? - fraction.len() as i64;
    let power: f64 = format!("1e{}", exponent.unsigned_abs()).parse().ok()?;
    Some(if exponent < 0 { significand / power } else { significand * power })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_parsing_would_lose_is_refused() {
        let kept =
            [r#"{"a": {"a": 1}, "b\"": ["a", "a", true]}"#, "[18446744073709551615, 0.1, 1.50, -0.0, 1E2]"];
        kept.iter().for_each(|text| assert_eq!(check(text, false), Ok(()), "{text}"));
        for text in [
            r#"{"a": 1, "\u0061" : 2}"#,
            "18446744073709551617",
            "[1.0000000000000000001]",
            "1e-400",
            "{",
            "",
        ] {
            assert!(check(text, false).is_err(), "{text}");
        }
        assert!(check("-1.1030161663305387", false).is_ok() && check("-1.1030161663305387", true).is_err());
        assert!(check("[19.99, 0.5e3]", true).is_ok());
    }
}
