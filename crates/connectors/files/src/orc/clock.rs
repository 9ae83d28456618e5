//! Timestamps, which ORC stores as the time that has passed since the writer's clock showed the start of 2015.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use rowferry_core::{Error, Result};

use crate::columnar::{INT96_BYTES, to_int96};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// In seconds from 1970, in UTC.
const START_OF_2015: i64 = 1_420_070_400;
const START_OF_1900: i64 = -2_208_988_800;
/// A second before 1970 is stored rounded up if its fraction has this many nanoseconds, as Java divides.
const ONE_MILLISECOND: i64 = 1_000_000;

/// What a stripe's writer had for a clock.
#[derive(Clone)]
pub struct Clock {
    zone: Option<TimeZone>,
    start: i64,
    /// The offset before 1900, where the writer had no history of its zone.
    early_offset: Option<i64>,
}

impl Clock {
    pub const UTC: Self = Self { zone: None, start: START_OF_2015, early_offset: None };

    pub fn in_zone(name: &str, is_java: bool) -> Result<Self> {
        let name = match name.strip_prefix("GMT").filter(|offset| offset.contains(':')).unwrap_or(name) {
            "" | "UTC" | "GMT" | "Etc/UTC" => return Ok(Self::UTC),
            name => name,
        };
        let zone = DateTimeParser::new().parse_time_zone(name).map_err(|_| {
            Error::data(format!("its timestamps are in the time zone {name:?}, which this system lacks"))
                .with_hint("install the packages tzdata and, for names such as US/Pacific, tzdata-legacy")
        })?;
        let offset = |second| offset_at(&zone, second);
        let start = START_OF_2015 - offset(START_OF_2015 - offset(START_OF_2015));
        // Java goes by today's standard time: that of January or of July 2040, whichever is not summer.
        let early_offset = is_java.then(|| offset(2_208_988_800).min(offset(2_224_713_600)));
        Ok(Self { zone: Some(zone), start, early_offset })
    }

    /// What the clock showed. The lowest three bits of `stored_nanos` count zeros that were cut off.
    #[inline]
    pub fn read(&self, stored_seconds: i64, stored_nanos: i64) -> Option<[u8; INT96_BYTES]> {
        const FACTORS: [i64; 8] = [1, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = (stored_nanos >> 3).checked_mul(FACTORS[stored_nanos as usize & 7])?;
        let second = stored_seconds.checked_add(self.start)?;
        if nanos.unsigned_abs() >= NANOS_PER_SECOND as u64 || second.unsigned_abs() > 1 << 50 {
            return None;
        }
        let second = second - i64::from(nanos < 0 || second < 0 && nanos >= ONE_MILLISECOND);
        let offset = match (&self.zone, self.early_offset) {
            (None, _) => 0,
            (_, Some(offset)) if second < START_OF_1900 => offset,
            (Some(zone), _) => offset_at(zone, second),
        };
        to_int96(second + offset, nanos.rem_euclid(NANOS_PER_SECOND))
    }
}

fn offset_at(zone: &TimeZone, second: i64) -> i64 {
    let second = second.clamp(jiff::Timestamp::MIN.as_second(), jiff::Timestamp::MAX.as_second());
    zone.to_offset(jiff::Timestamp::from_second(second).expect("it is within range")).seconds().into()
}

/// The seconds and nanoseconds to store for microseconds since 1970, by a clock in UTC.
#[inline]
pub fn stored(micros: i64) -> (i64, i64) {
    let (mut second, mut nanos) = (micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) * 1000);
    if second < 0 && nanos >= ONE_MILLISECOND {
        second += 1;
        // Rounded up, the last second of 1969 would pass for the first of 1970. As Apache Arrow does, count back.
        nanos -= if second == 0 { NANOS_PER_SECOND } else { 0 };
    }
    let (mut digits, mut zeros) = (nanos / 1000, 3);
    while digits != 0 && digits % 10 == 0 {
        (digits, zeros) = (digits / 10, zeros + 1);
    }
    (second - START_OF_2015, if digits == 0 { 0 } else { digits << 3 | (zeros - 1) })
}
