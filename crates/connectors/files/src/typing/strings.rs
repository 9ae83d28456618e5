//! Text that spells a value of another type, which every database gives back as it went in.

use rowferry_core::Kind;
use rowferry_core::value::{Date, MICROS_PER_DAY, Time, Timestamp, parse_uuid};

/// 0001-01-01 to 9999-12-31, which every database holds.
const PORTABLE_DAYS: std::ops::RangeInclusive<i64> = -730_119..=2_921_939;

/// A date, a timestamp or an instant in the form of ISO 8601.
#[inline]
pub fn iso_kind(text: &[u8]) -> Option<Kind> {
    match text {
        [_, _, _, _, b'-', _, _, b'-', _, _] => {
            Date::parse(text).is_some_and(Date::is_real).then_some(Kind::Date)
        }
        [_, _, _, _, b'-', _, _, b'-', _, _, ..] => {
            let parsed = Timestamp::parse(text).filter(|parsed| parsed.value.is_real())?;
            let day = (parsed.value.0 - parsed.offset.unwrap_or(0)).div_euclid(MICROS_PER_DAY);
            let kind =
                parsed.offset.map_or(Kind::Timestamp { precision: 6 }, |_| Kind::Instant { precision: 6 });
            (parsed.finer_digit.is_none() && PORTABLE_DAYS.contains(&day)).then_some(kind)
        }
        _ => None,
    }
}

#[inline]
pub fn is_time(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'2', _, b':', _, _, b':', _, _, ..])
        && [text[0], text[1]] < *b"24"
        && Time::parse(text).is_some_and(|time| time.offset.is_none() && time.finer_digit.is_none())
}

#[inline]
pub fn is_uuid(text: &[u8]) -> bool {
    text.len() == 36 && !text.iter().any(u8::is_ascii_uppercase) && parse_uuid(text).is_some()
}

#[inline]
pub fn is_bytes(text: &[u8]) -> bool {
    let is_hex = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    text.strip_prefix(b"\\x").is_some_and(|digits| {
        // Without an early exit the compiler checks many digits at once.
        digits.len() % 2 == 0 && digits.iter().fold(true, |all, byte| all & is_hex(byte))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_days_are_the_years_of_four_digits() {
        let day = |year, month, day| i64::from(Date::from_parts(year, month, day).unwrap().0);
        assert_eq!(PORTABLE_DAYS, day(1, 1, 1)..=day(9999, 12, 31));
    }
}
