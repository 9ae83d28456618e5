//! Reads the cells of a row image, with no allocation.

use std::io::Write;
use std::net::Ipv4Addr;

use rowferry_core::change::Cell;
use rowferry_core::value::{Decimal, MICROS_PER_SECOND};
use rowferry_core::{Result, Value};

use super::json;
use super::numbers::{self, DecimalForm, from_unix_micros};
use super::text::{Encoding, Pages, Recoder};
use crate::capture::log::inflate;
use crate::decode::bits;
use crate::protocol::{Fields, malformed};
use crate::types::FixedFloat;

pub(super) enum Decoder {
    Int { bytes: usize, is_signed: bool },
    Year,
    Float,
    Double(Option<FixedFloat>),
    Decimal(DecimalForm),
    Date,
    Time(u8),
    DateTime(u8),
    Instant(u8),
    Bits { width: usize },
    Enum { bytes: usize, labels: Vec<Option<String>> },
    Set { bytes: usize, labels: Vec<Option<String>> },
    String { prefix_bytes: usize, is_compressed: bool, form: Form },
}

/// What a string of bytes stands for. The log leaves out the spaces or zeros that fill a fixed width.
pub(super) enum Form {
    Bytes { least_bytes: usize },
    Text { encoding: Encoding, is_padded: bool },
    Json,
    Uuid,
    Inet4,
    Inet6,
}

/// How the rows of one table are read.
pub struct Plan {
    pub(super) decoders: Vec<Decoder>,
    /// The columns after these are the server's own.
    pub(super) visible_count: usize,
    /// The column that says until when a row of a versioned table was current.
    pub(super) row_end: Option<usize>,
}

#[derive(Default)]
pub struct Scratch {
    pub recoder: Recoder,
    inflated: Vec<u8>,
    spelt: Vec<u8>,
}

/// What there is to say about a row, beside its cells.
#[derive(Clone, Copy, Default)]
pub struct Image {
    /// Whether it is a row of a versioned table's history, which no snapshot shows.
    pub is_history: bool,
    pub lacks_columns: bool,
    pub lacks_label: bool,
}

impl Plan {
    pub fn column_count(&self) -> usize {
        self.decoders.len()
    }

    pub fn is_versioned(&self) -> bool {
        self.row_end.is_some()
    }

    /// `given` has a bit for each of the plan's columns.
    #[inline]
    pub fn read(
        &self,
        fields: &mut Fields<'_>,
        given: &[u8],
        scratch: &mut Scratch,
        pages: &mut dyn Pages,
        mut push: impl FnMut(Cell<'_>),
    ) -> Result<Image> {
        let has = |bits: &[u8], position: usize| bits[position / 8] >> (position % 8) & 1 == 1;
        let given_count = (0..self.decoders.len()).filter(|&column| has(given, column)).count();
        let nulls = fields.bytes(given_count.div_ceil(8))?;
        let (mut image, mut read_count) = (Image::default(), 0);
        for (column, decoder) in self.decoders.iter().enumerate() {
            let is_given = has(given, column);
            read_count += usize::from(is_given);
            let cell = match is_given {
                false => None,
                true if has(nulls, read_count - 1) => Some(Value::Null),
                true => decoder.read(fields, scratch, pages)?,
            };
            image.lacks_label |= is_given && cell.is_none();
            if self.row_end == Some(column) {
                image.is_history = !is_end_of_time(cell);
                image.lacks_columns |= !is_given;
            }
            if column < self.visible_count {
                image.lacks_columns |= !is_given;
                push(cell);
            }
        }
        Ok(image)
    }
}

fn is_end_of_time(cell: Cell<'_>) -> bool {
    let last = |seconds: i64| Some(Value::Instant(from_unix_micros(seconds * MICROS_PER_SECOND - 1)));
    cell == last(1 << 31) || cell == last(1 << 32)
}

impl Decoder {
    /// Gives nothing for a label that is not known.
    #[inline(always)]
    fn read<'a, 'row: 'a>(
        &'a self,
        fields: &mut Fields<'row>,
        scratch: &'a mut Scratch,
        pages: &mut dyn Pages,
    ) -> Result<Cell<'a>> {
        Ok(Some(match self {
            Decoder::Int { bytes, is_signed: true } => {
                let unused_bits = 64 - 8 * bytes;
                Value::Int((fields.little(*bytes)? << unused_bits) as i64 >> unused_bits)
            }
            Decoder::Int { bytes, is_signed: false } => {
                let unsigned = fields.little(*bytes)?;
                let wide = Value::Decimal(Decimal { unscaled: unsigned.into(), scale: 0 });
                i64::try_from(unsigned).map_or(wide, Value::Int)
            }
            Decoder::Year => Value::Int(match fields.u8()? {
                0 => 0,
                since_1900 => 1900 + i64::from(since_1900),
            }),
            Decoder::Float => Value::Float32(f32::from_le_bytes(fields.array()?)),
            Decoder::Double(fixed) => {
                let stored = f64::from_le_bytes(fields.array()?);
                Value::Float64(fixed.map_or(stored, |fixed| fixed.meant(stored)))
            }
            Decoder::Decimal(form) => form.read(fields, &mut scratch.spelt)?,
            Decoder::Date => Value::Date(numbers::date(fields)?),
            Decoder::Time(precision) => Value::Time(numbers::time(fields, *precision)?),
            Decoder::DateTime(precision) => Value::Timestamp(numbers::datetime(fields, *precision)?),
            Decoder::Instant(precision) => Value::Instant(numbers::instant(fields, *precision)?),
            Decoder::Bits { width } => {
                let mut digits = [0; 64];
                let digits = bits(fields.bytes(width.div_ceil(8))?, *width, &mut digits);
                scratch.spelt.clear();
                scratch.spelt.extend_from_slice(digits.map_err(|_| malformed())?);
                Value::Bits(&scratch.spelt)
            }
            Decoder::Enum { bytes, labels } => match fields.little(*bytes)?.checked_sub(1) {
                None => Value::Text(b""),
                Some(position) => {
                    let label = labels.get(position as usize).and_then(Option::as_ref);
                    return Ok(label.map(|label| Value::Text(label.as_bytes())));
                }
            },
            Decoder::Set { bytes, labels } => {
                return Ok(members(fields.little(*bytes)?, labels, &mut scratch.spelt).map(Value::Text));
            }
            Decoder::String { prefix_bytes, is_compressed, form } => {
                let length = fields.little(*prefix_bytes)?;
                let bytes = match fields.bytes(length as usize)? {
                    [0, stored @ ..] if *is_compressed => stored,
                    packed @ [_, ..] if *is_compressed => inflate(packed, &mut scratch.inflated)?,
                    bytes => bytes,
                };
                form.read(bytes, &mut scratch.spelt, &mut scratch.recoder, pages)?
            }
        }))
    }
}

fn members<'a>(mut mask: u64, labels: &[Option<String>], out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    out.clear();
    while mask != 0 {
        let label = labels.get(mask.trailing_zeros() as usize)?.as_ref()?;
        out.extend((!out.is_empty()).then_some(b','));
        out.extend_from_slice(label.as_bytes());
        mask &= mask - 1;
    }
    Some(out)
}

impl Form {
    #[inline(always)]
    fn read<'a>(
        &self,
        bytes: &'a [u8],
        out: &'a mut Vec<u8>,
        recoder: &mut Recoder,
        pages: &mut dyn Pages,
    ) -> Result<Value<'a>> {
        let filled = || std::array::from_fn(|position| bytes.get(position).copied().unwrap_or(0));
        Ok(match self {
            Form::Bytes { least_bytes } if bytes.len() >= *least_bytes => Value::Bytes(bytes),
            Form::Bytes { least_bytes } => {
                bytes.clone_into(out);
                out.resize(*least_bytes, 0);
                Value::Bytes(out)
            }
            Form::Text { encoding, is_padded } => {
                let mut text = recoder.recode(encoding, bytes, out, pages)?;
                while let (true, [start @ .., b' ']) = (is_padded, text) {
                    text = start;
                }
                Value::Text(text)
            }
            Form::Json => {
                json::spell(bytes, out)?;
                Value::Text(out)
            }
            Form::Uuid => Value::Uuid(filled()),
            Form::Inet4 | Form::Inet6 => {
                out.clear();
                let address = u128::from_be_bytes(filled());
                let written = match self {
                    Form::Inet4 => write!(out, "{}", Ipv4Addr::from((address >> 96) as u32)),
                    _ => write_inet6(address, out),
                };
                written.expect("a vector takes any text");
                Value::Text(out)
            }
        })
    }
}

/// Unlike the standard, MariaDB shortens a single group of zeros too.
fn write_inet6(address: u128, out: &mut Vec<u8>) -> std::io::Result<()> {
    let groups = std::net::Ipv6Addr::from(address).segments();
    let zeros_from = |start: usize| groups[start..].iter().take_while(|group| **group == 0).count();
    let start = (0..8).rev().max_by_key(|&start| zeros_from(start)).unwrap_or(0);
    let gap = start..start + zeros_from(start);
    if gap == (0..6) || gap == (0..5) && groups[5] == 0xffff {
        return write!(
            out,
            "::{}{}",
            if gap.end == 5 { "ffff:" } else { "" },
            Ipv4Addr::from(address as u32)
        );
    }
    for (position, group) in groups.iter().enumerate() {
        if !gap.contains(&position) {
            write!(out, "{}{group:x}", if position == 0 || position == gap.end { "" } else { ":" })?;
        } else if position == gap.start {
            write!(out, "::")?;
        }
    }
    Ok(())
}
