//! Dates and times in the proleptic Gregorian calendar.
//!
//! They count from 2000-01-01: from 1970, 64 bits of microseconds would not reach PostgreSQL's last year.
//! The extremes of each range stand for the infinities, and the values just above the lowest for dates that
//! no calendar has, such as MySQL's 0000-00-00.

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// From 1970-01-01, where most other formats start, to 2000-01-01.
pub const EPOCH_DAYS: i64 = 10_957;
pub const EPOCH_SECONDS: i64 = EPOCH_DAYS * 86_400;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS * MICROS_PER_DAY;

/// Days from 0000-03-01, where the 400-year cycle starts, to 2000-01-01.
const DAYS_FROM_CYCLE_START: i64 = 730_425;
const DAYS_PER_CYCLE: i64 = 146_097;
/// Zero dates are packed as `year << 9 | month << 5 | day`, with years below 10,000.
const ZERO_DATE_COUNT: i32 = 10_000 << 9;

/// Days since 2000-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date(pub i32);

/// Microseconds since midnight, or a signed length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub i64);

/// Microseconds since 2000-01-01 00:00:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp(pub i64);

/// A [`Time`] taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub negative: bool,
    pub hours: u32,
    pub minutes: u32,
    pub seconds: u32,
    pub micros: u32,
}

/// A time or timestamp read from text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parsed<T> {
    /// As written, before any offset is applied, and cut to microseconds.
    pub value: T,
    /// The offset from UTC in microseconds, if the text has one.
    pub offset: Option<i64>,
    /// The first digit that was cut off, if any of them is not zero.
    pub finer_digit: Option<u8>,
}

impl Date {
    pub const INFINITY: Date = Date(i32::MAX);
    pub const NEG_INFINITY: Date = Date(i32::MIN);
    const FIRST_ZERO_DATE: i32 = i32::MIN + 1;

    /// A real date; year 0 is 1 BC.
    #[inline]
    pub fn from_parts(year: i32, month: u32, day: u32) -> Option<Self> {
        let is_leap = || year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let month_days =
            *[31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].get(month.wrapping_sub(1) as usize)?;
        if day == 0 || day > month_days && !(month == 2 && day == 29 && is_leap()) {
            return None;
        }
        let year = i64::from(year) - i64::from(month <= 2);
        let year_of_cycle = year.rem_euclid(400) as u32;
        let day_of_year = (153 * (if month > 2 { month - 3 } else { month + 9 }) + 2) / 5 + day - 1;
        let day_of_cycle = year_of_cycle * 365 + year_of_cycle / 4 - year_of_cycle / 100 + day_of_year;
        let days = year.div_euclid(400) * DAYS_PER_CYCLE + i64::from(day_of_cycle) - DAYS_FROM_CYCLE_START;
        i32::try_from(days).ok().map(Date).filter(|date| date.is_real())
    }

    /// The real date with these parts, or else a zero date that keeps them; year 0 always gives a zero date.
    #[inline]
    pub fn from_any_parts(year: u16, month: u8, day: u8) -> Self {
        Self::from_parts(year.into(), month.into(), day.into()).filter(|_| year != 0).unwrap_or_else(|| {
            let packed = i32::from(year.min(9999)) << 9 | i32::from(month & 15) << 5 | i32::from(day & 31);
            Date(Self::FIRST_ZERO_DATE + packed)
        })
    }

    pub fn is_infinite(self) -> bool {
        self == Self::INFINITY || self == Self::NEG_INFINITY
    }

    pub fn is_zero_date(self) -> bool {
        (Self::FIRST_ZERO_DATE..Self::FIRST_ZERO_DATE + ZERO_DATE_COUNT).contains(&self.0)
    }

    #[inline]
    pub fn is_real(self) -> bool {
        (Self::FIRST_ZERO_DATE + ZERO_DATE_COUNT..i32::MAX).contains(&self.0)
    }

    /// Year, month and day of a real or a zero date.
    #[inline]
    pub fn parts(self) -> (i32, u32, u32) {
        if self.is_zero_date() {
            let packed = self.0 - Self::FIRST_ZERO_DATE;
            return (packed >> 9, (packed >> 5 & 15) as u32, (packed & 31) as u32);
        }
        let days = i64::from(self.0) + DAYS_FROM_CYCLE_START;
        let (year, month, day) = parts_since_march(days.rem_euclid(DAYS_PER_CYCLE) as u32);
        (days.div_euclid(DAYS_PER_CYCLE) as i32 * 400 + year as i32, month, day)
    }

    /// Reads `y-m-d` with a year of four or more digits, perhaps ` BC`; or an infinity.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::parse_usual(text).or_else(|| Self::parse_any(text))
    }

    /// Reads `yyyy-mm-dd` from year 1 on, other than 29 February, in arithmetic that needs no signs.
    #[inline(always)]
    fn parse_usual(text: &[u8]) -> Option<Self> {
        /// For each month, its length and the days from 1 March to its start.
        const MONTHS: [(u8, u16); 12] = [
            (31, 306),
            (28, 337),
            (31, 0),
            (30, 31),
            (31, 61),
            (30, 92),
            (31, 122),
            (31, 153),
            (30, 184),
            (31, 214),
            (30, 245),
            (31, 275),
        ];
        let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *text else { return None };
        let year = two_digits(y0, y1)? * 100 + two_digits(y2, y3)?;
        let (month, day) = (two_digits(m0, m1)?, two_digits(d0, d1)?);
        let (length, start) = *MONTHS.get(month.wrapping_sub(1) as usize)?;
        if year == 0 || day.wrapping_sub(1) >= length.into() {
            return None;
        }
        let year = year - u32::from(month <= 2);
        let days = year * 365 + year / 4 - year / 100 + year / 400 + u32::from(start) + day - 1;
        Some(Date(days as i32 - DAYS_FROM_CYCLE_START as i32))
    }

    #[inline(never)]
    fn parse_any(text: &[u8]) -> Option<Self> {
        let (mut cursor, is_bc) = Cursor::without_era(text);
        cursor.date(is_bc).filter(|_| cursor.0.is_empty()).or_else(|| parse_infinity(text))
    }

    #[inline]
    fn from_written(year: u32, month: u32, day: u32, is_bc: bool) -> Option<Self> {
        if year == 0 || month == 0 || day == 0 {
            return (!is_bc && year < 10_000 && month <= 12 && day <= 31)
                .then(|| Self::from_any_parts(year as u16, month as u8, day as u8));
        }
        Self::from_parts(if is_bc { 1 - year as i32 } else { year as i32 }, month, day)
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        self.write_around(out, |_| {});
    }

    /// Writes the date, then whatever goes before the era, then the era.
    #[inline(always)]
    fn write_around(self, out: &mut Vec<u8>, middle: impl FnOnce(&mut Vec<u8>)) {
        // From 0001-01-01 to 9999-12-31.
        if let -730_119..=2_921_939 = self.0 {
            let (year, month, day) = parts_since_march((self.0 + DAYS_FROM_CYCLE_START as i32) as u32);
            write_parts(year, month, day, out);
            middle(out);
        } else {
            self.write_unusual(out, middle);
        }
    }

    #[cold]
    fn write_unusual(self, out: &mut Vec<u8>, middle: impl FnOnce(&mut Vec<u8>)) {
        if self.is_infinite() {
            return out.extend_from_slice(if self.0 > 0 { b"infinity" } else { b"-infinity" });
        }
        let (year, month, day) = self.parts();
        let is_bc = year <= 0 && self.is_real();
        let year = if is_bc { 1 - year } else { year } as u32;
        if year >= 10_000 {
            out.extend_from_slice(itoa::Buffer::new().format(year / 10_000).as_bytes());
        }
        write_parts(year, month, day, out);
        middle(out);
        if is_bc {
            out.extend_from_slice(b" BC");
        }
    }
}

impl Time {
    #[inline]
    pub fn from_clock(clock: Clock) -> Self {
        let seconds =
            i64::from(clock.hours) * 3600 + i64::from(clock.minutes) * 60 + i64::from(clock.seconds);
        let micros = seconds.saturating_mul(MICROS_PER_SECOND).saturating_add(clock.micros.into());
        Time(if clock.negative { -micros } else { micros })
    }

    #[inline]
    pub fn clock(self) -> Clock {
        let micros = self.0.unsigned_abs();
        let seconds = micros / MICROS_PER_SECOND as u64;
        Clock {
            negative: self.0 < 0,
            hours: (seconds / 3600) as u32,
            minutes: (seconds / 60 % 60) as u32,
            seconds: (seconds % 60) as u32,
            micros: (micros % MICROS_PER_SECOND as u64) as u32,
        }
    }

    /// Reads `[-]h:mm[:ss[.f]]`, perhaps with an offset.
    pub fn parse(text: &[u8]) -> Option<Parsed<Self>> {
        let mut cursor = Cursor(text);
        let negative = cursor.skip(b"-");
        let parsed = cursor.time_to_end()?;
        Some(Parsed { value: Time(if negative { -parsed.value.0 } else { parsed.value.0 }), ..parsed })
    }

    /// Writes a fraction only if there is one, without trailing zeros.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let Clock { negative, hours, minutes, seconds, micros } = self.clock();
        if negative {
            out.push(b'-');
        }
        if hours >= 100 {
            out.extend_from_slice(itoa::Buffer::new().format(hours / 100).as_bytes());
        }
        let [[h0, h1], [m0, m1], [s0, s1]] = [hours % 100, minutes, seconds].map(digit_pair);
        out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
        if micros != 0 {
            let [[f0, f1], [f2, f3], [f4, f5]] =
                [micros / 10_000, micros / 100 % 100, micros % 100].map(digit_pair);
            out.extend_from_slice(&[b'.', f0, f1, f2, f3, f4, f5]);
            while out.last() == Some(&b'0') {
                out.pop();
            }
        }
    }
}

impl Timestamp {
    pub const INFINITY: Timestamp = Timestamp(i64::MAX);
    pub const NEG_INFINITY: Timestamp = Timestamp(i64::MIN);
    const FIRST_ZERO_DATE: i64 = i64::MIN + 1;
    const FIRST_REAL: i64 = Self::FIRST_ZERO_DATE + ZERO_DATE_COUNT as i64 * MICROS_PER_DAY;

    /// In UTC, by this machine's clock.
    pub fn now() -> Self {
        Self(std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64 - EPOCH_MICROS)
    }

    /// `None` if the date is too far away. The time must be within a day.
    #[inline]
    pub fn from_parts(date: Date, time: Time) -> Option<Self> {
        match date {
            Date::INFINITY => Some(Self::INFINITY),
            Date::NEG_INFINITY => Some(Self::NEG_INFINITY),
            _ if date.is_zero_date() => {
                let packed = i64::from(date.0 - Date::FIRST_ZERO_DATE);
                (0..MICROS_PER_DAY)
                    .contains(&time.0)
                    .then(|| Timestamp(Self::FIRST_ZERO_DATE + packed * MICROS_PER_DAY + time.0))
            }
            _ => {
                let micros = i64::from(date.0).checked_mul(MICROS_PER_DAY)?.checked_add(time.0)?;
                Some(Timestamp(micros)).filter(|timestamp| timestamp.is_real())
            }
        }
    }

    #[inline]
    pub fn is_real(self) -> bool {
        (Self::FIRST_REAL..i64::MAX).contains(&self.0)
    }

    #[inline]
    pub fn parts(self) -> (Date, Time) {
        let (first_day, micros) = match self {
            Self::INFINITY => return (Date::INFINITY, Time(0)),
            Self::NEG_INFINITY => return (Date::NEG_INFINITY, Time(0)),
            _ if self.is_real() => (0, self.0),
            _ => (Date::FIRST_ZERO_DATE, self.0 - Self::FIRST_ZERO_DATE),
        };
        (Date(first_day + micros.div_euclid(MICROS_PER_DAY) as i32), Time(micros.rem_euclid(MICROS_PER_DAY)))
    }

    /// Parts the text of a timestamp from the region that may follow its offset, as in `+01:00[Europe/Paris]`.
    pub fn split_region(text: &[u8]) -> (&[u8], Option<&[u8]>) {
        let open = text.strip_suffix(b"]").and_then(|text| text.iter().rposition(|&byte| byte == b'['));
        let has_offset = |&open: &usize| Self::parse(&text[..open]).is_some_and(|time| time.offset.is_some());
        open.filter(has_offset)
            .map_or((text, None), |open| (&text[..open], Some(&text[open + 1..text.len() - 1])))
    }

    /// Reads a date, then perhaps a space or `T`, a time and an offset, then perhaps ` BC`; or an infinity.
    pub fn parse(text: &[u8]) -> Option<Parsed<Self>> {
        let midnight = Parsed { value: Time(0), offset: None, finer_digit: None };
        let (mut cursor, is_bc) = Cursor::without_era(text);
        let (date, time) = match cursor.date(is_bc) {
            None => (parse_infinity(text)?, midnight),
            Some(date) if cursor.0.is_empty() => (date, midnight),
            Some(date) if cursor.skip(b" ") || cursor.skip(b"T") => (date, cursor.time_to_end()?),
            Some(_) => return None,
        };
        let value = Self::from_parts(date, time.value).filter(|_| time.value.0 <= MICROS_PER_DAY)?;
        Some(Parsed { value, offset: time.offset, finer_digit: time.finer_digit })
    }

    /// `zone` follows the time.
    #[inline]
    pub fn write(self, zone: &[u8], out: &mut Vec<u8>) {
        let (date, time) = self.parts();
        date.write_around(out, |out| {
            out.push(b' ');
            time.write(out);
            out.extend_from_slice(zone);
        });
    }
}

/// Year, month and day of the date that is so many days, below 2^30, after 0000-03-01.
#[inline(always)]
fn parts_since_march(days: u32) -> (u32, u32, u32) {
    // Counted in quarter days, centuries and the years within one are of equal length.
    let quarters = days * 4 + 3;
    let (century, in_century) = (quarters / DAYS_PER_CYCLE as u32, (quarters % DAYS_PER_CYCLE as u32) | 3);
    let (year, day_of_year) = (century * 100 + in_century / 1461, in_century % 1461 / 4);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_since_march + 2) / 5 + 1;
    let is_next_year = u32::from(months_since_march >= 10);
    (year + is_next_year, months_since_march + 3 - 12 * is_next_year, day)
}

/// Writes the last four digits of the year, the month and the day.
#[inline(always)]
fn write_parts(year: u32, month: u32, day: u32, out: &mut Vec<u8>) {
    let ([y0, y1], [y2, y3]) = (digit_pair(year / 100 % 100), digit_pair(year % 100));
    let ([m0, m1], [d0, d1]) = (digit_pair(month), digit_pair(day));
    out.extend_from_slice(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]);
}

fn parse_infinity(text: &[u8]) -> Option<Date> {
    match super::parse_non_finite(text)? {
        f64::INFINITY => Some(Date::INFINITY),
        f64::NEG_INFINITY => Some(Date::NEG_INFINITY),
        _ => None,
    }
}

/// The value must be below 100.
#[inline(always)]
fn digit_pair(value: u32) -> [u8; 2] {
    const PAIRS: [[u8; 2]; 128] = {
        let mut pairs = [[0; 2]; 128];
        let mut value = 0;
        while value < 100 {
            pairs[value as usize] = [b'0' + value / 10, b'0' + value % 10];
            value += 1;
        }
        pairs
    };
    PAIRS[value as usize % PAIRS.len()]
}

#[inline]
fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    (tens.is_ascii_digit() && ones.is_ascii_digit())
        .then(|| u32::from(tens - b'0') * 10 + u32::from(ones - b'0'))
}

/// Text that is still to be read.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn without_era(text: &'a [u8]) -> (Self, bool) {
        text.strip_suffix(b" BC").map_or((Cursor(text), false), |rest| (Cursor(rest), true))
    }

    #[inline]
    fn skip(&mut self, prefix: &[u8]) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    #[inline]
    fn digit(&mut self) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| first.is_ascii_digit())?;
        self.0 = rest;
        Some(first - b'0')
    }

    /// Reads at least `least` and at most `most` digits.
    #[inline]
    fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (mut value, mut count) = (0, 0);
        while count < most
            && let Some(digit) = self.digit()
        {
            value = value * 10 + u32::from(digit);
            count += 1;
        }
        (count >= least).then_some(value)
    }

    #[inline]
    fn number_after(&mut self, separator: &[u8], least: usize) -> Option<u32> {
        self.skip(separator).then(|| self.number(least, 2))?
    }

    fn date(&mut self, is_bc: bool) -> Option<Date> {
        Date::from_written(
            self.number(4, 7)?,
            self.number_after(b"-", 1)?,
            self.number_after(b"-", 1)?,
            is_bc,
        )
    }

    fn time_to_end(&mut self) -> Option<Parsed<Time>> {
        let (hours, minutes) = (self.number(1, 9)?, self.number_after(b":", 2)?);
        let (mut seconds, mut micros, mut finer_digit) = (0, 0, None);
        if self.skip(b":") {
            seconds = self.number(2, 2)?;
            if self.skip(b".") {
                let length = self.0.len();
                micros = self.number(1, 6)? * 10u32.pow((6 - (length - self.0.len())) as u32);
                let mut first = None;
                while let Some(digit) = self.digit() {
                    let first = *first.get_or_insert(digit);
                    finer_digit = finer_digit.or((digit != 0).then_some(first));
                }
            }
        }
        let offset = if self.0.is_empty() { None } else { Some(self.offset()?) };
        let value = Time::from_clock(Clock { negative: false, hours, minutes, seconds, micros });
        (self.0.is_empty() && minutes < 60 && seconds < 60).then_some(Parsed { value, offset, finer_digit })
    }

    fn offset(&mut self) -> Option<i64> {
        self.skip(b" ");
        if self.skip(b"Z") || self.skip(b"UTC") {
            return Some(0);
        }
        let negative = self.skip(b"-");
        if !negative && !self.skip(b"+") {
            return None;
        }
        let mut parts = [self.number(2, 2)?, 0, 0];
        for part in &mut parts[1..] {
            if !self.0.is_empty() {
                self.skip(b":");
                *part = self.number(2, 2).filter(|&value| value < 60)?;
            }
        }
        let [hours, minutes, seconds] = parts;
        (hours < 24).then(|| Time::from_clock(Clock { negative, hours, minutes, seconds, micros: 0 }).0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_dates_are_read_and_written_as_all_others_are() {
        for year in [-401, -1, 0, 1, 4, 100, 400, 1899, 1900, 1999, 2000, 2023, 2024, 9999, 10_000] {
            for (month, day) in (0..=13).flat_map(|month| (0..=32).map(move |day| (month, day))) {
                let text = format!("{year:04}-{month:02}-{day:02}");
                assert_eq!(Date::parse(text.as_bytes()), Date::parse_any(text.as_bytes()), "{text}");
                let Some(date) = Date::from_parts(year, month, day) else { continue };
                assert_eq!(date.parts(), (year, month, day));
                let (mut usual, mut unusual) = (Vec::new(), Vec::new());
                date.write(&mut usual);
                date.write_unusual(&mut unusual, |_| {});
                assert_eq!((Date::parse(&usual), &usual), (Some(date), &unusual), "{text}");
            }
        }
    }
}
