//! Dates as people write them, and what a column of dates has in common.

use rowferry_core::Kind;
use rowferry_core::value::Date;

use super::evidence::Evidence;
use crate::typing::iso_kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

impl DateOrder {
    pub const BOTH: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// A date with a year of four digits, such as `25/12/2024`, `2024/12/25` or `Dec 25, 2024 4:30 PM`.
pub struct WrittenDate<'a> {
    /// The date under each [`DateOrder`].
    dates: [Option<Date>; 2],
    time: &'a [u8],
}

impl<'a> WrittenDate<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (first, rest) = split_part(text);
        let (&separator, rest) = rest.split_first().filter(|(separator, _)| b"/.- ".contains(separator))?;
        let (second, rest) = split_part(rest);
        let after_comma = rest.strip_prefix(b", ").filter(|_| separator == b' ');
        let (third, rest) = split_part(after_comma.or_else(|| rest.strip_prefix(&[separator]))?);
        let time = match rest {
            [] => rest,
            [b',', b' ', time @ ..] | [b' ' | b'T', time @ ..] if !time.is_empty() => time,
            _ => return None,
        };
        let date = |year, month: Option<u32>, day| {
            Date::from_parts(
                number(year, 4..=4).filter(|&year| year > 0)? as i32,
                month?,
                number(day, 1..=2)?,
            )
        };
        let dates = if let Some(month) = month_named(first) {
            [date(third, Some(month), second); 2]
        } else if let Some(month) = month_named(second) {
            [date(third, Some(month), first).or_else(|| date(first, Some(month), third)); 2]
        } else if separator == b' ' || separator == b'.' && first.len() == 4 && second.len() + third.len() < 4
        {
            // The second is how software numbers its versions.
            return None;
        } else if first.len() == 4 {
            [date(first, number(second, 1..=2), third); 2]
        } else {
            [date(third, number(second, 1..=2), first), date(third, number(first, 1..=2), second)]
        };
        dates.iter().any(Option::is_some).then_some(Self { dates, time })
    }

    pub fn depends_on_order(&self) -> bool {
        self.dates[0] != self.dates[1]
    }

    /// Puts the date into `out` in ISO form, if it exists in that order. The time is not checked.
    pub fn respell(&self, order: DateOrder, out: &mut Vec<u8>) -> bool {
        let Some(date) = self.dates[order as usize] else { return false };
        out.clear();
        date.write(out);
        if !self.time.is_empty() {
            out.push(b' ');
            match twelve_hour_time(self.time) {
                Some((hour, rest)) => out.extend([b'0' + hour / 10, b'0' + hour % 10].iter().chain(rest)),
                None => out.extend_from_slice(self.time),
            }
        }
        true
    }
}

/// The hour from 0 to 23, and what follows it without the AM or PM.
fn twelve_hour_time(time: &[u8]) -> Option<(u8, &[u8])> {
    let (clock, half) = time.split_last_chunk::<2>()?;
    let is_late = half.eq_ignore_ascii_case(b"pm");
    let (hour, rest) = split_part(clock.trim_ascii_end());
    let hour = number(hour, 1..=2).filter(|hour| (1..=12).contains(hour))? as u8;
    (is_late || half.eq_ignore_ascii_case(b"am")).then_some((hour % 12 + if is_late { 12 } else { 0 }, rest))
}

/// Splits after a run of digits or of letters.
fn split_part(text: &[u8]) -> (&[u8], &[u8]) {
    let is_number = text.first().is_some_and(u8::is_ascii_digit);
    let belongs = if is_number { u8::is_ascii_digit } else { u8::is_ascii_alphabetic };
    text.split_at(text.iter().take_while(|byte| belongs(byte)).count())
}

fn number(part: &[u8], lengths: std::ops::RangeInclusive<usize>) -> Option<u32> {
    (lengths.contains(&part.len()) && part[0].is_ascii_digit())
        .then(|| part.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')))
}

fn month_named(part: &[u8]) -> Option<u32> {
    let is_meant = |name: &str| {
        part.len() >= 3
            && name.as_bytes().get(..part.len()).is_some_and(|name| name.eq_ignore_ascii_case(part))
    };
    MONTHS.into_iter().position(is_meant).map(|index| index as u32 + 1)
}

/// What a column's dates have in common.
#[derive(Default)]
pub struct DateFacts {
    pub evidence: Evidence,
    has_time: bool,
    has_zone: bool,
    lacks_zone: bool,
    scratch: Vec<u8>,
}

impl DateFacts {
    /// Whether the value is a date that every database keeps exactly.
    #[inline]
    pub fn observe(&mut self, text: &[u8], line: u64) -> bool {
        self.observe_iso(text) || self.observe_written(text, line)
    }

    #[inline]
    fn observe_iso(&mut self, text: &[u8]) -> bool {
        let Some(kind) = iso_kind(text) else { return false };
        let has_zone = matches!(kind, Kind::Instant { .. });
        self.has_time |= !matches!(kind, Kind::Date);
        self.has_zone |= has_zone;
        self.lacks_zone |= !has_zone;
        true
    }

    fn observe_written(&mut self, text: &[u8], line: u64) -> bool {
        let Some(written) = WrittenDate::parse(text) else { return false };
        if written.depends_on_order() {
            self.evidence.note(written.dates.map(|date| date.is_some()), line, text);
        }
        let mut iso = std::mem::take(&mut self.scratch);
        let is_date =
            DateOrder::BOTH.iter().any(|&order| written.respell(order, &mut iso)) && self.observe_iso(&iso);
        self.scratch = iso;
        is_date
    }

    /// None fits a mix of times with and without a zone.
    pub fn kind(&self) -> Option<Kind> {
        match (self.has_zone, self.lacks_zone) {
            (true, true) => None,
            (true, false) => Some(Kind::Instant { precision: 6 }),
            _ if self.has_time => Some(Kind::Timestamp { precision: 6 }),
            _ => Some(Kind::Date),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelt(text: &str, order: DateOrder) -> Option<String> {
        let mut out = Vec::new();
        WrittenDate::parse(text.as_bytes())?.respell(order, &mut out).then(|| String::from_utf8(out).unwrap())
    }

    #[test]
    fn written_dates_become_iso() {
        for text in
            ["25/12/2024", "25.12.2024", "2024/12/25", "25-Dec-2024", "25 december 2024", "Dec 25, 2024"]
        {
            assert_eq!(respelt(text, DateOrder::DayFirst).unwrap(), "2024-12-25", "{text}");
        }
        assert_eq!(respelt("1/2/2024 12:05 AM", DateOrder::MonthFirst).unwrap(), "2024-01-02 00:05");
        assert_eq!(respelt("1/2/2024, 12:05:09pm", DateOrder::DayFirst).unwrap(), "2024-02-01 12:05:09");
        assert_eq!(respelt("1/2/2024 1:05 PM", DateOrder::DayFirst).unwrap(), "2024-02-01 13:05");
        for text in
            ["20/8/21", "12/25/2024", "30/02/2024", "2024.1.5", "1 2 2024", "1/2-2024", "1/2/20245", ""]
        {
            assert_eq!(respelt(text, DateOrder::DayFirst), None, "{text}");
        }
    }
}
