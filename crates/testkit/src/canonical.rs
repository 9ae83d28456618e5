//! Rules that give equal values one spelling, whichever client printed them.
//!
//! A rule removes only differences of notation. Text that it does not understand stays as it is, and so
//! shows up as a difference.

use std::fmt::Write;

pub type Rule = fn(&str) -> String;

pub fn text(value: &str) -> String {
    value.into()
}

/// Fixed-length text, which some engines pad and others do not.
pub fn padded(value: &str) -> String {
    value.trim_end_matches(' ').into()
}

/// An exact number, without the zeros that only show a scale.
pub fn number(value: &str) -> String {
    if value.contains('.') && !value.contains(['e', 'E']) {
        value.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        value.into()
    }
}

/// A 32-bit float. Distinct floats, the two zeros included, keep distinct spellings.
pub fn real(value: &str) -> String {
    value.parse::<f32>().map_or_else(|_| value.into(), |float| format!("{float:e}"))
}

/// A 64-bit float.
pub fn double(value: &str) -> String {
    value.parse::<f64>().map_or_else(|_| value.into(), |float| format!("{float:e}"))
}

pub fn boolean(value: &str) -> String {
    match value {
        "t" | "1" => "true",
        "f" | "0" => "false",
        other => other,
    }
    .into()
}

/// A date, time or timestamp, without its `T`, trailing zeros in its fraction or zero minutes in its offset.
pub fn temporal(value: &str) -> String {
    let value = &*value.replacen('T', " ", 1);
    let (value, era) = value.strip_suffix(" BC").map_or((value, ""), |value| (value, " BC"));
    let Some(clock_at) = value.find(':') else { return format!("{value}{era}") };
    let offset_at = value[clock_at..].find(['+', '-']).map_or(value.len(), |at| clock_at + at);
    let (moment, offset) = value.split_at(offset_at);
    format!("{}{}{era}", number(moment), offset.trim_end_matches(":00"))
}

/// A timestamp in UTC, with or without its offset.
pub fn instant(value: &str) -> String {
    let value = temporal(value);
    match value.strip_suffix("+00 BC") {
        Some(moment) => format!("{moment} BC"),
        None => value.strip_suffix("+00").unwrap_or(&value).into(),
    }
}

/// JSON without the blanks between its tokens. Numbers and the order of keys are kept as written.
pub fn json(value: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let keep = |&character: &char| {
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        in_string || !character.is_ascii_whitespace()
    };
    value.chars().filter(keep).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut digits, byte| {
        write!(digits, "{byte:02x}").expect("a string takes any text");
        digits
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notations_of_one_value_agree() {
        let cases: &[(Rule, &str, &str)] = &[
            (number, "12.500", "12.5"),
            (number, "100.00", "100"),
            (real, "0.10000000149011612", "0.1"),
            (double, "1.23123123E8", "123123123"),
            (double, "Infinity", "inf"),
            (temporal, "16:26:10.120000+01:00", "16:26:10.12+01"),
            (instant, "2021-08-20 16:26:00.000000", "2021-08-20 16:26:00+00:00"),
            (json, r#"{"a": [1, "\" b"]}"#, r#"{"a":[1,"\" b"]}"#),
        ];
        for (rule, left, right) in cases {
            assert_eq!(rule(left), rule(right));
        }
    }

    #[test]
    fn different_values_stay_apart() {
        let cases: &[(Rule, &str, &str)] = &[
            (number, "100", "1"),
            (number, "9007199254740993", "9007199254740992"),
            (double, "-0", "0"),
            (double, "0.30000000000000004", "0.3"),
            (temporal, "16:26:10", "16:26:10+00"),
            (temporal, "0044-03-15 BC", "0044-03-15"),
            (instant, "2021-08-20 16:26:11+05:30", "2021-08-20 16:26:11"),
            (json, r#"["a b"]"#, r#"["ab"]"#),
            (json, r#"["\\", "a b"]"#, r#"["\\", "ab"]"#),
        ];
        for (rule, left, right) in cases {
            assert_ne!(rule(left), rule(right));
        }
    }
}
