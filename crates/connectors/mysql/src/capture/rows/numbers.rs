//! Decimals, dates and times, in the forms in which the server stores them.

use std::io::Write;

use rowferry_core::value::{Clock, Date, Decimal, MICROS_PER_SECOND, Time, Timestamp};
use rowferry_core::{Result, Value};

use crate::protocol::{Fields, malformed};
use crate::types::UNIX_EPOCH;

const GROUP_DIGITS: u8 = 9;
const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

#[derive(Clone, Copy, Debug)]
pub struct DecimalForm {
    precision: u8,
    scale: u8,
}

impl DecimalForm {
    pub fn new(precision: u8, scale: u8) -> Option<Self> {
        ((1..=81).contains(&precision) && scale <= precision).then_some(Self { precision, scale })
    }

    /// Hands over each group of up to nine digits, with how many it has. Returns whether the number is negative.
    #[inline]
    fn groups(self, fields: &mut Fields<'_>, mut take: impl FnMut(u32, u8)) -> Result<bool> {
        let whole = self.precision - self.scale;
        let is_negative = *fields.0.first().ok_or_else(malformed)? < 0x80;
        let full = std::iter::repeat_n(GROUP_DIGITS, usize::from(whole / 9 + self.scale / 9));
        let mut sign = 0x80;
        for digits in [whole % 9].into_iter().chain(full).chain([self.scale % 9]).filter(|digits| *digits > 0)
        {
            let bytes = GROUP_BYTES[usize::from(digits)];
            let inversion = if is_negative { (1 << (8 * bytes)) - 1 } else { 0 };
            let group = fields.big(bytes)? ^ inversion ^ std::mem::take(&mut sign) << (8 * (bytes - 1));
            if group >= 10u64.pow(digits.into()) {
                return Err(malformed());
            }
            take(group as u32, digits);
        }
        Ok(is_negative)
    }

    #[inline]
    pub fn read<'a>(self, fields: &mut Fields<'_>, text: &'a mut Vec<u8>) -> Result<Value<'a>> {
        if self.precision > Decimal::MAX_DIGITS {
            text.clear();
            self.write(fields, text)?;
            return Ok(Decimal::parse(text).map_or(Value::Number(text), Value::Decimal));
        }
        let mut size = 0;
        let add = |group, digits: u8| size = size * i128::from(10u32.pow(digits.into())) + i128::from(group);
        let unscaled = if self.groups(fields, add)? { -size } else { size };
        Ok(Value::Decimal(Decimal { unscaled, scale: self.scale }))
    }

    pub fn write(self, fields: &mut Fields<'_>, out: &mut Vec<u8>) -> Result<()> {
        let mut buffer = [0; 81];
        let mut room = &mut buffer[..];
        let put = |group, digits: u8| drop(write!(room, "{group:0width$}", width = usize::from(digits)));
        let is_negative = self.groups(fields, put)?;
        let digits = &buffer[..self.precision.into()];
        let (whole, fraction) = digits.split_at((self.precision - self.scale).into());
        out.extend((is_negative && digits.iter().any(|digit| *digit != b'0')).then_some(b'-'));
        let first = whole.iter().position(|digit| *digit != b'0');
        out.extend_from_slice(first.map_or(b"0", |first| &whole[first..]));
        out.extend((!fraction.is_empty()).then_some(b'.'));
        out.extend_from_slice(fraction);
        Ok(())
    }
}

pub fn from_unix_micros(micros: i64) -> Timestamp {
    Timestamp(micros + UNIX_EPOCH * MICROS_PER_SECOND)
}

#[inline]
pub fn date(fields: &mut Fields<'_>) -> Result<Date> {
    let packed = fields.little(3)?;
    Ok(Date::from_any_parts((packed >> 9) as u16, (packed >> 5 & 15) as u8, (packed & 31) as u8))
}

/// Whether a number is negative, its whole part, and its microseconds. The two parts are one number in two's
/// complement, less the sign bit.
#[inline]
fn fixed_point(fields: &mut Fields<'_>, whole_bytes: usize, precision: u8) -> Result<(bool, u64, u32)> {
    let fraction_bytes = usize::from(precision.div_ceil(2));
    let bytes = whole_bytes + fraction_bytes;
    let signed = fields.big(bytes)?.wrapping_sub(1 << (8 * bytes - 1)) as i64;
    let (size, bits) = (signed.unsigned_abs(), 8 * fraction_bytes);
    Ok((signed < 0, size >> bits, micros(size & ((1 << bits) - 1), fraction_bytes)))
}

#[inline]
fn micros(fraction: u64, bytes: usize) -> u32 {
    fraction as u32 * [0, 10_000, 100, 1][bytes]
}

#[inline]
pub fn clock(negative: bool, packed: u64, micros: u32) -> Clock {
    let [hours, minutes, seconds] =
        [packed >> 12 & 0x3ff, packed >> 6 & 63, packed & 63].map(|part| part as u32);
    Clock { negative, hours, minutes, seconds, micros }
}

/// The year, month and day of a packed date and time, and its time, still packed.
#[inline]
pub fn calendar(packed: u64) -> (u16, u8, u8, u64) {
    let months = packed >> 22;
    ((months / 13) as u16, (months % 13) as u8, (packed >> 17 & 31) as u8, packed & 0x1ffff)
}

#[inline]
pub fn time(fields: &mut Fields<'_>, precision: u8) -> Result<Time> {
    let (negative, packed, micros) = fixed_point(fields, 3, precision)?;
    Ok(Time::from_clock(clock(negative, packed, micros)))
}

#[inline]
pub fn datetime(fields: &mut Fields<'_>, precision: u8) -> Result<Timestamp> {
    let (_, packed, micros) = fixed_point(fields, 5, precision)?;
    let (year, month, day, time) = calendar(packed);
    let time = Time::from_clock(clock(false, time, micros));
    Timestamp::from_parts(Date::from_any_parts(year, month, day), time).ok_or_else(malformed)
}

#[inline]
pub fn instant(fields: &mut Fields<'_>, precision: u8) -> Result<Timestamp> {
    let bytes = usize::from(precision.div_ceil(2));
    match (fields.big(4)?, micros(fields.big(bytes)?, bytes)) {
        (0, 0) => Timestamp::from_parts(Date::from_any_parts(0, 0, 0), Time(0)).ok_or_else(malformed),
        (seconds, micros) => Ok(from_unix_micros(seconds as i64 * MICROS_PER_SECOND + i64::from(micros))),
    }
}
