//! Binary rows into values, with no copy and no allocation.

use rowferry_core::value::{Clock, Date, Decimal, Time, Timestamp, parse_uuid};
use rowferry_core::{Collector, Column, Error, Kind, Result, Value};

use crate::protocol::{Definition, Fields, flag, malformed, wire_type};
use crate::types::FixedFloat;

/// How one column's cells are read.
#[derive(Clone, Copy)]
enum Decoder {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    Float,
    Double,
    FixedDouble(FixedFloat),
    Decimal,
    Date,
    DateTime,
    Timestamp,
    Time,
    Bits {
        width: usize,
    },
    Uuid,
    Text,
    /// Text in which a `?` may stand for something that the server could not convert.
    DoubtfulText,
    Bytes,
}

impl Decoder {
    fn new(sent: &Definition, column: &Column, is_doubtful: bool) -> Self {
        let by_sign = |signed, unsigned| if sent.has(flag::UNSIGNED) { unsigned } else { signed };
        match (sent.wire_type, column.kind()) {
            (wire_type::TINY, _) => by_sign(Decoder::I8, Decoder::U8),
            (wire_type::SHORT | wire_type::YEAR, _) => by_sign(Decoder::I16, Decoder::U16),
            (wire_type::INT24 | wire_type::LONG, _) => by_sign(Decoder::I32, Decoder::U32),
            (wire_type::LONGLONG, _) => by_sign(Decoder::I64, Decoder::U64),
            (wire_type::FLOAT, _) => Decoder::Float,
            (wire_type::DOUBLE, _) => {
                sent.fixed_decimals().map(FixedFloat::new).map_or(Decoder::Double, Decoder::FixedDouble)
            }
            (wire_type::DECIMAL, _) => Decoder::Decimal,
            (wire_type::DATE, _) => Decoder::Date,
            (wire_type::DATETIME, _) => Decoder::DateTime,
            (wire_type::TIMESTAMP, _) => Decoder::Timestamp,
            (wire_type::TIME, _) => Decoder::Time,
            (_, Kind::Bits { width, .. }) => Decoder::Bits { width: width.unwrap_or(64).min(64) as usize },
            (_, Kind::Bytes { .. }) => Decoder::Bytes,
            (_, Kind::Uuid) => Decoder::Uuid,
            _ if is_doubtful => Decoder::DoubtfulText,
            _ => Decoder::Text,
        }
    }
}

pub struct RowDecoder {
    decoders: Vec<Decoder>,
    /// For each column, whether it was doubtful and held a `?`.
    pub saw_question_mark: Vec<bool>,
}

impl RowDecoder {
    pub fn new(
        sent: &[Definition],
        columns: &[Column],
        is_doubtful: impl Fn(&Column) -> bool,
    ) -> Result<Self> {
        if sent.len() != columns.len() {
            return Err(
                Error::data("the source's columns changed as the copy began").with_hint("run it again")
            );
        }
        let decoder = |(sent, column)| Decoder::new(sent, column, is_doubtful(column));
        Ok(Self {
            decoders: sent.iter().zip(columns).map(decoder).collect(),
            saw_question_mark: vec![false; sent.len()],
        })
    }

    #[inline]
    pub fn decode(&mut self, row: &[u8], out: &mut Collector<'_>) -> Result<()> {
        // The bitmap of NULLs starts with two unused bits.
        let mut fields = Fields(row);
        let nulls = fields.bytes((self.decoders.len() + 2).div_ceil(8))?;
        for (column, decoder) in self.decoders.iter().enumerate() {
            if nulls[(column + 2) / 8] >> ((column + 2) % 8) & 1 == 1 {
                out.push(column, Value::Null);
                continue;
            }
            let int = match *decoder {
                Decoder::I8 => (fields.u8()? as i8).into(),
                Decoder::U8 => fields.u8()?.into(),
                Decoder::I16 => (fields.u16()? as i16).into(),
                Decoder::U16 => fields.u16()?.into(),
                Decoder::I32 => (fields.u32()? as i32).into(),
                Decoder::U32 => fields.u32()?.into(),
                Decoder::I64 => i64::from_le_bytes(fields.array()?),
                _ => {
                    push_other(*decoder, &mut fields, column, out, &mut self.saw_question_mark)?;
                    continue;
                }
            };
            out.push(column, Value::Int(int));
        }
        if !fields.0.is_empty() {
            return Err(malformed());
        }
        out.end_row()
    }
}

/// Everything but the integers that fit 64 signed bits.
#[inline(always)]
fn push_other(
    decoder: Decoder,
    fields: &mut Fields<'_>,
    column: usize,
    out: &mut Collector<'_>,
    saw_question_mark: &mut [bool],
) -> Result<()> {
    match decoder {
        Decoder::U64 => {
            let unsigned = u64::from_le_bytes(fields.array()?);
            match i64::try_from(unsigned) {
                Ok(int) => out.push(column, Value::Int(int)),
                Err(_) => out.push(column, Value::Decimal(Decimal { unscaled: unsigned.into(), scale: 0 })),
            }
        }
        Decoder::Float => out.push(column, Value::Float32(f32::from_le_bytes(fields.array()?))),
        Decoder::Double => out.push(column, Value::Float64(f64::from_le_bytes(fields.array()?))),
        Decoder::FixedDouble(fixed) => {
            out.push(column, Value::Float64(fixed.meant(f64::from_le_bytes(fields.array()?))))
        }
        Decoder::Decimal => {
            let digits = fields.sized()?;
            match Decimal::parse(digits) {
                Some(decimal) => out.push(column, Value::Decimal(decimal)),
                None => out.push(column, Value::Number(without_zero_fill(digits))),
            }
        }
        Decoder::Date => out.push(column, Value::Date(date(&filled::<11>(fields)?))),
        Decoder::DateTime => out.push(column, Value::Timestamp(timestamp(fields)?)),
        Decoder::Timestamp => out.push(column, Value::Instant(timestamp(fields)?)),
        Decoder::Time => out.push(column, Value::Time(time(fields)?)),
        Decoder::Bits { width } => out.push(column, Value::Bits(bits(fields.sized()?, width, &mut [0; 64])?)),
        Decoder::Uuid => out.push(column, Value::Uuid(parse_uuid(fields.sized()?).ok_or_else(malformed)?)),
        Decoder::Bytes => out.push(column, Value::Bytes(fields.sized()?)),
        _ => {
            let text = fields.sized()?;
            if matches!(decoder, Decoder::DoubtfulText) && text.contains(&b'?') {
                saw_question_mark[column] = true;
            }
            out.push(column, Value::Text(text));
        }
    }
    Ok(())
}

fn without_zero_fill(mut digits: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    digits
}

/// A date or a time, with the zeros at its end that the server leaves out.
#[inline(always)]
fn filled<const N: usize>(fields: &mut Fields<'_>) -> Result<[u8; N]> {
    let sent = fields.sized()?;
    Ok(std::array::from_fn(|position| sent.get(position).copied().unwrap_or(0)))
}

#[inline(always)]
fn date(&[low, high, month, day, ..]: &[u8; 11]) -> Date {
    Date::from_any_parts(u16::from_le_bytes([low, high]), month, day)
}

#[inline(always)]
fn clock(negative: bool, days: u32, [hours, minutes, seconds, micros @ ..]: [u8; 7]) -> Time {
    Time::from_clock(Clock {
        negative,
        hours: days.saturating_mul(24).saturating_add(hours.into()),
        minutes: minutes.into(),
        seconds: seconds.into(),
        micros: u32::from_le_bytes(micros),
    })
}

#[inline(always)]
fn timestamp(fields: &mut Fields<'_>) -> Result<Timestamp> {
    let parts @ [_, _, _, _, time @ ..] = filled::<11>(fields)?;
    Timestamp::from_parts(date(&parts), clock(false, 0, time)).ok_or_else(malformed)
}

#[inline(always)]
fn time(fields: &mut Fields<'_>) -> Result<Time> {
    let [sign, d0, d1, d2, d3, time @ ..] = filled::<12>(fields)?;
    Ok(clock(sign != 0, u32::from_le_bytes([d0, d1, d2, d3]), time))
}

pub fn bits<'a>(bytes: &[u8], width: usize, digits: &'a mut [u8; 64]) -> Result<&'a [u8]> {
    let number = bytes.iter().fold(0u128, |number, &byte| number << 8 | u128::from(byte));
    if bytes.len() != width.div_ceil(8) || number >> width != 0 {
        return Err(Error::data(
            "the server sent a computed BIT value in a form that cannot be read reliably",
        )
        .with_hint("add + 0 to it, to copy it as a number"));
    }
    for (place, digit) in digits[..width].iter_mut().rev().enumerate() {
        *digit = b'0' + (number >> place & 1) as u8;
    }
    Ok(&digits[..width])
}
