//! MySQL's binary JSON, spelt as the server spells it.

use std::io::Write;

use rowferry_core::Result;

use super::numbers::{DecimalForm, calendar, clock};
use crate::protocol::{Fields, malformed, wire_type};

const MOST_DEPTH: usize = 200;
/// No part of a document is spelt this many times longer than it is stored, unless parts overlap.
const MOST_GROWTH: usize = 16;
const BASE64_LINE_BYTES: usize = 57;

mod tag {
    pub const SMALL_OBJECT: u8 = 0;
    pub const LARGE_OBJECT: u8 = 1;
    pub const LARGE_ARRAY: u8 = 3;
    pub const LITERAL: u8 = 4;
    pub const INT16: u8 = 5;
    pub const UINT16: u8 = 6;
    pub const INT32: u8 = 7;
    pub const UINT32: u8 = 8;
    pub const INT64: u8 = 9;
    pub const UINT64: u8 = 10;
    pub const DOUBLE: u8 = 11;
    pub const STRING: u8 = 12;
    pub const OPAQUE: u8 = 15;
}

pub fn spell(document: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    let mut speller = Speller { out, most_bytes: document.len() * MOST_GROWTH };
    match document {
        // What a column that takes no NULL holds in rows that are older than it.
        [] => speller.put(format_args!("null")),
        [tag, value @ ..] => speller.value(*tag, value, 0)?,
    }
    Ok(())
}

struct Speller<'a> {
    out: &'a mut Vec<u8>,
    most_bytes: usize,
}

impl Speller<'_> {
    fn put(&mut self, text: std::fmt::Arguments<'_>) {
        self.out.write_fmt(text).expect("a vector takes any text");
    }

    fn value(&mut self, tag: u8, bytes: &[u8], depth: usize) -> Result<()> {
        if depth > MOST_DEPTH || self.out.len() > self.most_bytes {
            return Err(malformed());
        }
        let mut fields = Fields(bytes);
        match tag {
            tag::SMALL_OBJECT..=tag::LARGE_ARRAY => self.container(tag, bytes, depth)?,
            tag::LITERAL => {
                let literal =
                    ["null", "true", "false"].get(usize::from(fields.u8()?)).ok_or_else(malformed)?;
                self.out.extend_from_slice(literal.as_bytes());
            }
            tag::INT16 => self.put(format_args!("{}", fields.u16()? as i16)),
            tag::UINT16 => self.put(format_args!("{}", fields.u16()?)),
            tag::INT32 => self.put(format_args!("{}", fields.u32()? as i32)),
            tag::UINT32 => self.put(format_args!("{}", fields.u32()?)),
            tag::INT64 => self.put(format_args!("{}", fields.little(8)? as i64)),
            tag::UINT64 => self.put(format_args!("{}", fields.little(8)?)),
            tag::DOUBLE => self.double(f64::from_le_bytes(fields.array()?))?,
            tag::STRING => self.string(sized(&mut fields)?),
            tag::OPAQUE => self.opaque(fields.u8()?, sized(&mut fields)?)?,
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn container(&mut self, tag: u8, bytes: &[u8], depth: usize) -> Result<()> {
        let (is_object, width) = (tag <= tag::LARGE_OBJECT, if tag & 1 == 1 { 4 } else { 2 });
        let mut entries = Fields(bytes);
        let (count, _size) = (entries.little(width)? as usize, entries.little(width)?);
        let mut keys = Fields(entries.bytes(if is_object { count * (width + 2) } else { 0 })?);
        let from = |offset: u64| bytes.get(offset as usize..).ok_or_else(malformed);
        self.out.push(if is_object { b'{' } else { b'[' });
        for position in 0..count {
            self.out.extend_from_slice(if position > 0 { b", " } else { b"" });
            if is_object {
                let mut key = Fields(from(keys.little(width)?)?);
                self.string(key.bytes(keys.u16()?.into())?);
                self.out.extend_from_slice(b": ");
            }
            let (tag, slot) = (entries.u8()?, entries.bytes(width)?);
            let is_inline =
                matches!((tag, width), (tag::LITERAL..=tag::UINT16, _) | (tag::INT32 | tag::UINT32, 4));
            self.value(tag, if is_inline { slot } else { from(Fields(slot).little(width)?)? }, depth + 1)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                8..=10 | 12 | 13 => self.out.extend([b'\\', b"btn fr"[usize::from(byte - 8)]]),
                ..b' ' => self.put(format_args!("\\u{byte:04x}")),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    /// The shortest digits, with an exponent only if the point is far from them.
    fn double(&mut self, double: f64) -> Result<()> {
        let start = self.out.len();
        self.put(format_args!("{double:e}"));
        let spelt = str::from_utf8(&self.out[start..]).ok().and_then(|text| text.split_once('e'));
        let (mantissa, exponent) = spelt.ok_or_else(malformed)?;
        let digit_count = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
        let point = exponent.parse::<i32>().map_err(|_| malformed())? + 1;
        if point >= -14 && (point <= 15 || digit_count > point) {
            self.out.truncate(start);
            self.put(format_args!("{double}{}", if digit_count > point { "" } else { ".0" }));
        }
        Ok(())
    }

    /// A value of one of SQL's own types.
    fn opaque(&mut self, sql_type: u8, bytes: &[u8]) -> Result<()> {
        let mut fields = Fields(bytes);
        match sql_type {
            wire_type::DECIMAL => {
                let form = DecimalForm::new(fields.u8()?, fields.u8()?).ok_or_else(malformed)?;
                return form.write(&mut fields, self.out);
            }
            wire_type::VAR_STRING => self.string(bytes),
            wire_type::DATE | wire_type::TIME | wire_type::DATETIME | wire_type::TIMESTAMP => {
                self.temporal(sql_type, fields.little(8)? as i64);
            }
            _ => {
                self.put(format_args!("\"base64:type{sql_type}:"));
                for (position, line) in bytes.chunks(BASE64_LINE_BYTES).enumerate() {
                    let line_break = if position > 0 { r"\n" } else { "" };
                    self.put(format_args!("{line_break}{}", openssl::base64::encode_block(line)));
                }
                self.out.push(b'"');
            }
        }
        Ok(())
    }

    fn temporal(&mut self, sql_type: u8, packed: i64) {
        let (mut time, micros) = (packed.unsigned_abs() >> 24, packed.unsigned_abs() as u32 & 0xff_ffff);
        self.out.push(b'"');
        if sql_type != wire_type::TIME {
            let (year, month, day);
            (year, month, day, time) = calendar(time);
            let space = if sql_type == wire_type::DATE { "" } else { " " };
            self.put(format_args!("{year:04}-{month:02}-{day:02}{space}"));
        }
        if sql_type != wire_type::DATE {
            let (clock, sign) = (clock(false, time, micros), if packed < 0 { "-" } else { "" });
            self.put(format_args!(
                "{sign}{:02}:{:02}:{:02}.{micros:06}",
                clock.hours, clock.minutes, clock.seconds
            ));
        }
        self.out.push(b'"');
    }
}

/// Bytes that follow their length, which comes seven bits at a time.
fn sized<'a>(fields: &mut Fields<'a>) -> Result<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = fields.u8()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return fields.bytes(length);
        }
    }
    Err(malformed())
}
