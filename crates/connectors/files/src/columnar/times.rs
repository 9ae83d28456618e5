//! Dates and timestamps as files have them: from 1970, in several units, and in two calendars.

use std::ops::RangeInclusive;

use arrow_schema::TimeUnit;
use rowferry_core::value::{Date, MICROS_PER_DAY, MICROS_PER_SECOND, Time, Timestamp};
pub use rowferry_core::value::{EPOCH_DAYS, EPOCH_MICROS};

/// Nanoseconds of the day in 8 bytes, then the Julian day number in 4. It holds any timestamp of either format.
pub const INT96_BYTES: usize = 12;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;
/// 1582-10-15, from 2000.
const FIRST_GREGORIAN_DAY: i64 = -152_384;

/// Which values count days in the Julian calendar before 1582-10-15, as older Java programs did.
#[derive(Clone, Copy, Default)]
pub struct Calendar {
    pub is_julian: bool,
    pub is_int96_julian: bool,
}

/// A timestamp, and the nanoseconds beyond its last microsecond.
pub type Fine = (Timestamp, u16);

/// The extremes are DuckDB's infinities.
pub fn date(days: i32, is_julian: bool) -> Option<Date> {
    match days {
        i32::MAX => Some(Date::INFINITY),
        ..=-2_147_483_647 => Some(Date::NEG_INFINITY),
        _ => as_written(i64::from(days) - EPOCH_DAYS, is_julian),
    }
}

/// The date with the year, month and day that the writer meant.
#[inline]
fn as_written(day: i64, is_julian: bool) -> Option<Date> {
    if !is_julian || day >= FIRST_GREGORIAN_DAY {
        return i32::try_from(day).ok().map(Date).filter(|date| date.is_real());
    }
    // From 1 March of the year -4800, every four years are of equal length.
    let quarters = (day + EPOCH_DAYS + JULIAN_DAY_OF_1970 + 32_082) * 4 + 3;
    let (years, day_of_year) = (quarters.div_euclid(1461), quarters.rem_euclid(1461) as u32 / 4);
    let months = (5 * day_of_year + 2) / 153;
    let year = years as i32 - 4800 + i32::from(months >= 10);
    Date::from_parts(year, (months + 2) % 12 + 1, day_of_year - (153 * months + 2) / 5 + 1)
}

/// Microseconds, and the nanoseconds beyond them.
#[inline]
pub fn micros(count: i64, unit: TimeUnit) -> Option<(i64, u16)> {
    match unit {
        TimeUnit::Second => Some((count.checked_mul(MICROS_PER_SECOND)?, 0)),
        TimeUnit::Millisecond => Some((count.checked_mul(1000)?, 0)),
        TimeUnit::Microsecond => Some((count, 0)),
        TimeUnit::Nanosecond => Some((count.div_euclid(1000), count.rem_euclid(1000) as u16)),
    }
}

#[inline]
pub fn timestamp(count: i64, unit: TimeUnit, is_julian: bool) -> Option<Fine> {
    if count.unsigned_abs() == i64::MAX as u64 {
        return Some((if count > 0 { Timestamp::INFINITY } else { Timestamp::NEG_INFINITY }, 0));
    }
    let (micros, nanos) = micros(count, unit)?;
    let at = Some(Timestamp(micros.checked_sub(EPOCH_MICROS)?)).filter(|at| at.is_real())?;
    if !is_julian || at.0 >= FIRST_GREGORIAN_DAY * MICROS_PER_DAY {
        return Some((at, nanos));
    }
    let (day, time) = at.parts();
    Some((Timestamp::from_parts(as_written(day.0.into(), true)?, time)?, nanos))
}

#[inline]
pub fn from_int96(bytes: &[u8], is_julian: bool) -> Option<Fine> {
    let nanos = i64::from_le_bytes(*bytes.first_chunk()?);
    let days = i64::from(i32::from_le_bytes(*bytes.last_chunk()?)) - JULIAN_DAY_OF_1970;
    // Spark lets its microseconds wrap around when it writes the latest timestamps, and again when it reads them.
    let micros = match nanos {
        ..0 => days.wrapping_mul(MICROS_PER_DAY).wrapping_add(nanos.div_euclid(1000)),
        _ => days.checked_mul(MICROS_PER_DAY)?.checked_add(nanos / 1000)?,
    };
    Some((timestamp(micros, TimeUnit::Microsecond, is_julian)?.0, nanos.rem_euclid(1000) as u16))
}

/// From seconds since 1970, and the nanoseconds after them.
#[cfg(feature = "orc")]
#[inline]
pub fn to_int96(seconds: i64, nanos: i64) -> Option<[u8; INT96_BYTES]> {
    let day = i32::try_from(seconds.div_euclid(86_400) + JULIAN_DAY_OF_1970).ok()?;
    let mut bytes = [0; INT96_BYTES];
    bytes[..8].copy_from_slice(&(seconds.rem_euclid(86_400) * 1_000_000_000 + nanos).to_le_bytes());
    bytes[8..].copy_from_slice(&day.to_le_bytes());
    Some(bytes)
}

/// Appends a time or, with a `zone` to follow it, a timestamp.
pub fn write_fine((at, nanos): Fine, zone: Option<&str>, out: &mut Vec<u8>) {
    if zone.is_none() && at.0 < 0 {
        out.push(b'-');
        let length = (Timestamp(at.0.saturating_neg() - i64::from(nanos > 0)), (1000 - nanos) % 1000);
        return write_fine(length, None, out);
    }
    let micros = if at.is_real() { at.0.rem_euclid(MICROS_PER_SECOND) } else { 0 };
    let fraction = format!(".{micros:06}{nanos:03}");
    let ending = [fraction.trim_end_matches('0').trim_end_matches('.'), zone.unwrap_or_default()].concat();
    if zone.is_some() {
        Timestamp(at.0 - micros).write(ending.as_bytes(), out);
    } else {
        Time(at.0 - micros).write(out);
        out.extend_from_slice(ending.as_bytes());
    }
}

/// In days from 2000. Before 1582, a Julian file's readers would take a new row for another date.
pub fn writable_days(calendar: Calendar) -> RangeInclusive<i64> {
    let least = if calendar.is_julian { FIRST_GREGORIAN_DAY } else { i32::MIN.into() };
    least..=i64::from(i32::MAX) - 1 - EPOCH_DAYS
}

/// In microseconds from 2000.
pub fn writable_micros(unit: TimeUnit, calendar: Calendar) -> RangeInclusive<i64> {
    let most = if unit == TimeUnit::Nanosecond { i64::MAX / 1000 } else { i64::MAX - 1 };
    let least = if calendar.is_julian { FIRST_GREGORIAN_DAY * MICROS_PER_DAY } else { i64::MIN };
    least.max((-most).saturating_sub(EPOCH_MICROS))..=most - EPOCH_MICROS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_year_month_and_day() {
        let parts = |days| date(days, true).map(Date::parts);
        assert_eq!(parts(-141_427), Some((1582, 10, 15)));
        assert_eq!(parts(-141_428), Some((1582, 10, 4)));
        assert_eq!(parts(-719_164), Some((1, 1, 1)));
        assert_eq!(date(-719_162, false).map(Date::parts), Some((1, 1, 1)));
        // 1500-02-29, which only the Julian calendar has.
        assert_eq!((parts(-171_597), parts(-171_596)), (Some((1500, 2, 28)), None));
    }
}
