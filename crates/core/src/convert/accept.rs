//! The short cut past conversion, for values that already are what their column wants.

use crate::store::{MAX_VALUE_BYTES, decimal_form, fraction_unit, int_range};
use crate::value::{Decimal, MICROS_PER_DAY};
use crate::{Column, Kind, Value};

/// The values that a column surely takes as they are. Whatever this turns down, the [`Converter`](super::Converter) decides.
#[derive(Clone, Copy)]
pub(crate) enum Accept {
    Nothing,
    Bool,
    Int { least: i64, most: i64 },
    Float32,
    Float64,
    Decimal { least: i128, most: i128, scale: u8 },
    Number,
    Date { least: i64, most: i64 },
    Time { least: i64, most: i64, unit: i64 },
    Timestamp { least: i64, most: i64, unit: i64, zoned: bool },
    Uuid,
    Text { most_bytes: usize },
    Bytes { most_bytes: usize },
    Dynamic,
}

impl Accept {
    pub fn of(column: &Column) -> Self {
        let limits = &column.column_type.limits;
        let (least, most) = limits.range.clone().map_or((i64::MIN, i64::MAX), |range| range.into_inner());
        let at_most = |size: Option<u32>| {
            let limit = limits.max_bytes.unwrap_or(u64::MAX).min(size.map_or(u64::MAX, u64::from));
            limit.min(MAX_VALUE_BYTES as u64) as usize
        };
        if let Some((range, scale)) = decimal_form(column.kind()) {
            return Accept::Decimal { least: *range.start(), most: *range.end(), scale };
        }
        match *column.kind() {
            Kind::Bool => Accept::Bool,
            Kind::Int { bits, signed } => {
                let range = int_range(bits, signed);
                Accept::Int { least: *range.start() as i64, most: *range.end() as i64 }
            }
            Kind::Float32 => Accept::Float32,
            Kind::Float64 => Accept::Float64,
            Kind::Numeric if !limits.no_non_finite => Accept::Number,
            Kind::Date => Accept::Date { least, most },
            Kind::Time { precision } => Accept::Time {
                least: least.max(0),
                most: most.min(MICROS_PER_DAY),
                unit: fraction_unit(precision),
            },
            Kind::Duration { precision } => Accept::Time { least, most, unit: fraction_unit(precision) },
            Kind::Timestamp { precision } | Kind::Instant { precision } => {
                let zoned = matches!(column.kind(), Kind::Instant { .. });
                Accept::Timestamp { least, most, unit: fraction_unit(precision), zoned }
            }
            Kind::Uuid => Accept::Uuid,
            Kind::Text { max_chars, .. } => Accept::Text { most_bytes: at_most(max_chars) },
            Kind::Json { .. } | Kind::Other => Accept::Text { most_bytes: at_most(None) },
            Kind::Bytes { max_bytes, padded: false } => Accept::Bytes { most_bytes: at_most(max_bytes) },
            Kind::Dynamic => Accept::Dynamic,
            _ => Accept::Nothing,
        }
    }

    /// The value in the column's form, if it surely fits.
    #[inline(always)]
    pub fn exactly<'v>(&self, value: Value<'v>) -> Option<Value<'v>> {
        let is_whole = |micros: i64, unit: i64| unit == 1 || micros % unit == 0;
        let fits = match (value, self) {
            (Value::Bool(_), Accept::Bool) | (Value::Uuid(_), Accept::Uuid) => true,
            (Value::Int(int), Accept::Int { least, most }) => (*least..=*most).contains(&int),
            (Value::Int(int @ (0 | 1)), Accept::Bool) => return Some(Value::Bool(int == 1)),
            (Value::Int(int), Accept::Decimal { .. }) => {
                return self.decimal(Decimal { unscaled: int.into(), scale: 0 });
            }
            (Value::Bool(truth), Accept::Int { .. }) => return Some(Value::Int(truth.into())),
            (Value::Float32(float), Accept::Float32) => float.is_finite(),
            (Value::Float64(float), Accept::Float64) => float.is_finite(),
            (Value::Float64(float), Accept::Decimal { scale, .. }) => {
                return self.decimal(Decimal::from_short_float(float, *scale)?);
            }
            (Value::Decimal(decimal), Accept::Decimal { .. }) => return self.decimal(decimal),
            (Value::Number(text), Accept::Number) => text.len() <= MAX_VALUE_BYTES,
            (Value::Date(date), Accept::Date { least, most }) => {
                date.is_real() && (*least..=*most).contains(&date.0.into())
            }
            (Value::Time(time), Accept::Time { least, most, unit }) => {
                (*least..=*most).contains(&time.0) && is_whole(time.0, *unit)
            }
            (Value::Timestamp(at) | Value::Instant(at), Accept::Timestamp { least, most, unit, zoned }) => {
                let fits = at.is_real() && (*least..=*most).contains(&at.0) && is_whole(at.0, *unit);
                return fits.then_some(if *zoned { Value::Instant(at) } else { Value::Timestamp(at) });
            }
            (Value::Text(text), Accept::Text { most_bytes }) => {
                text.len() <= *most_bytes && is_plain_text(text)
            }
            (Value::Bytes(bytes), Accept::Bytes { most_bytes }) => bytes.len() <= *most_bytes,
            (Value::Int(_) | Value::Float64(_), Accept::Dynamic) => true,
            (Value::Text(bytes) | Value::Bytes(bytes), Accept::Dynamic) => bytes.len() <= MAX_VALUE_BYTES,
            _ => false,
        };
        fits.then_some(value)
    }

    #[inline(always)]
    fn decimal(&self, decimal: Decimal) -> Option<Value<'static>> {
        let Accept::Decimal { least, most, scale } = self else { return None };
        decimal
            .rescale(*scale)
            .filter(|decimal| (*least..=*most).contains(&decimal.unscaled))
            .map(Value::Decimal)
    }
}

/// Whether it is UTF-8 without NUL.
#[inline(always)]
fn is_plain_text(text: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // Sets the top bit of some byte if one of the eight is zero or not ASCII.
    let suspect = |word: &[u8; 8]| u64::from_ne_bytes(*word) | u64::from_ne_bytes(*word).wrapping_sub(ONES);
    let is_ascii = match text.last_chunk::<8>() {
        Some(last) => {
            text.as_chunks::<8>().0.iter().fold(suspect(last), |all, word| all | suspect(word)) & ONES << 7
                == 0
        }
        None => text.iter().all(|&byte| byte as i8 > 0),
    };
    is_ascii || memchr::memchr(0, text).is_none() && simdutf8::basic::from_utf8(text).is_ok()
}
