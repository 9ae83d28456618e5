//! Rows as LOAD DATA reads them, or as the values of an INSERT.

use rowferry_core::value::write_hex;
use rowferry_core::{Batch, Cells, Column, Value};

use crate::types::Declared;

/// One batch, with what holds for whole columns decided once.
pub struct Encoder<'a> {
    lanes: Vec<Lane<'a>>,
}

struct Lane<'a> {
    cells: Cells<'a>,
    needs_escapes: bool,
    is_year: bool,
}

/// The bytes that get a backslash in front.
type Specials = [u8; 3];
const IN_LINES: Specials = *b"\\\t\n";
const IN_QUOTES: Specials = *b"\\'\0";

impl<'a> Encoder<'a> {
    pub fn for_lines(batch: &'a Batch, columns: &[Column]) -> Self {
        Self::new(batch, columns, IN_LINES)
    }

    pub fn for_tuples(batch: &'a Batch, columns: &[Column]) -> Self {
        Self::new(batch, columns, IN_QUOTES)
    }

    fn new(batch: &'a Batch, columns: &[Column], [first, second, third]: Specials) -> Self {
        let lane = |(cells, column): (Cells<'a>, &Column)| Lane {
            needs_escapes: memchr::memchr3(first, second, third, cells.all_bytes()).is_some(),
            is_year: is_year(column),
            cells,
        };
        Self { lanes: batch.columns().into_iter().zip(columns).map(lane).collect() }
    }

    #[inline]
    pub fn write_line(&self, row: usize, out: &mut Vec<u8>) {
        for lane in &self.lanes {
            match lane.cells.get(row) {
                Value::Null => out.extend_from_slice(b"\\N"),
                Value::Text(bytes) | Value::Bytes(bytes) if !lane.needs_escapes => {
                    out.extend_from_slice(bytes)
                }
                Value::Text(bytes) | Value::Bytes(bytes) => write_escaped(bytes, IN_LINES, out),
                Value::Bits(digits) => write_escaped(packed(digits, &mut [0; 8]), IN_LINES, out),
                value => write_plain(value, lane.is_year, out),
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
    }

    /// Writes the tuple and a comma. Values are quoted, so that the server reads them just as it does in a line.
    pub fn write_tuple(&self, row: usize, out: &mut Vec<u8>) {
        out.push(b'(');
        for lane in &self.lanes {
            write_quoted(lane.cells.get(row), lane.needs_escapes, lane.is_year, out);
            out.push(b',');
        }
        out.pop();
        out.extend_from_slice(b"),");
    }
}

fn is_year(column: &Column) -> bool {
    Declared::of(&column.column_type).is_some_and(|declared| declared.name == "year")
}

/// Writes one value as it would be in a tuple.
pub fn write_constant(value: Value<'_>, column: &Column, out: &mut Vec<u8>) {
    write_quoted(value, true, value == Value::Int(0) && is_year(column), out);
}

#[inline(always)]
fn write_quoted(value: Value<'_>, needs_escapes: bool, is_year: bool, out: &mut Vec<u8>) {
    let write_bytes = |bytes: &[u8], out: &mut Vec<u8>| {
        out.extend_from_slice(b"X'");
        write_hex(bytes, out);
        out.push(b'\'');
    };
    match value {
        Value::Null => out.extend_from_slice(b"NULL"),
        Value::Bytes(bytes) => write_bytes(bytes, out),
        Value::Bits(digits) => write_bytes(packed(digits, &mut [0; 8]), out),
        value => {
            out.push(b'\'');
            match value {
                Value::Text(text) if needs_escapes => write_escaped(text, IN_QUOTES, out),
                _ => write_plain(value, is_year, out),
            }
            out.push(b'\'');
        }
    }
}

#[inline(always)]
fn write_plain(value: Value<'_>, is_year: bool, out: &mut Vec<u8>) {
    match value {
        // "0" would mean 2000.
        Value::Int(0) if is_year => out.extend_from_slice(b"0000"),
        Value::Int(_) => value.write_text(out),
        Value::Decimal(decimal) => decimal.write(out),
        Value::Date(date) => date.write(out),
        Value::Timestamp(at) | Value::Instant(at) => at.write(b"", out),
        // The server reads a double and narrows it. At the ends of a float's range, its shortest digits
        // would then overflow or round to a neighbour.
        Value::Float32(float) if !(1e-20..1e38).contains(&float.abs()) => {
            Value::Float64(float.into()).write_text(out);
        }
        _ => value.write_text(out),
    }
}

fn write_escaped(bytes: &[u8], [first, second, third]: Specials, out: &mut Vec<u8>) {
    let mut start = 0;
    for position in memchr::memchr3_iter(first, second, third, bytes) {
        out.extend_from_slice(&bytes[start..position]);
        out.push(b'\\');
        out.push(if bytes[position] == 0 { b'0' } else { bytes[position] });
        start = position + 1;
    }
    out.extend_from_slice(&bytes[start..]);
}

/// At most 64 binary digits as big-endian bytes.
fn packed<'a>(digits: &[u8], bytes: &'a mut [u8; 8]) -> &'a [u8] {
    *bytes = digits.iter().fold(0u64, |number, digit| number << 1 | u64::from(digit & 1)).to_be_bytes();
    &bytes[8 - digits.len().div_ceil(8).clamp(1, 8)..]
}
