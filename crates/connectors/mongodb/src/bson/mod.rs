//! BSON as it lies in a buffer: reading it without copying, and appending it.

pub mod decimal;
pub mod json;
mod parse;
mod typed;

pub use parse::{Dialect, parse, parse_into};
use rowferry_core::value::Timestamp;
use rowferry_core::{Error, Result};

/// The server stores nothing that is nested deeper.
pub const MOST_DEPTH: usize = 180;
pub const MOST_DOCUMENT_BYTES: usize = 16 << 20;
/// From 1970, where BSON counts from, to 2000, where our dates do.
pub const EPOCH_MILLIS: i64 = rowferry_core::value::EPOCH_SECONDS * 1000;

pub mod tag {
    pub const DOUBLE: u8 = 0x01;
    pub const STRING: u8 = 0x02;
    pub const DOCUMENT: u8 = 0x03;
    pub const ARRAY: u8 = 0x04;
    pub const BINARY: u8 = 0x05;
    pub const UNDEFINED: u8 = 0x06;
    pub const OBJECT_ID: u8 = 0x07;
    pub const BOOL: u8 = 0x08;
    pub const DATE: u8 = 0x09;
    pub const NULL: u8 = 0x0a;
    pub const REGEX: u8 = 0x0b;
    pub const POINTER: u8 = 0x0c;
    pub const CODE: u8 = 0x0d;
    pub const SYMBOL: u8 = 0x0e;
    pub const SCOPED_CODE: u8 = 0x0f;
    pub const INT: u8 = 0x10;
    pub const TIMESTAMP: u8 = 0x11;
    pub const LONG: u8 = 0x12;
    pub const DECIMAL: u8 = 0x13;
    pub const MAX_KEY: u8 = 0x7f;
    pub const MIN_KEY: u8 = 0xff;
}

pub const UUID_SUBTYPE: u8 = 4;

/// One value, whose bytes are as many as its type needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a> {
    pub tag: u8,
    pub bytes: &'a [u8],
}

impl<'a> Raw<'a> {
    pub fn document(bytes: &'a [u8]) -> Self {
        Self { tag: tag::DOCUMENT, bytes }
    }

    /// The value of this type at the start of `rest`.
    #[inline]
    fn at(tag: u8, rest: &'a [u8]) -> Option<Self> {
        let counted = |least: usize| {
            usize::try_from(i32::from_le_bytes(*rest.first_chunk()?)).ok().filter(|&count| count >= least)
        };
        let length = match tag {
            tag::NULL | tag::UNDEFINED | tag::MIN_KEY | tag::MAX_KEY => 0,
            tag::BOOL => 1,
            tag::INT => 4,
            tag::DOUBLE | tag::DATE | tag::TIMESTAMP | tag::LONG => 8,
            tag::OBJECT_ID => 12,
            tag::DECIMAL => 16,
            tag::STRING | tag::CODE | tag::SYMBOL => counted(1)? + 4,
            tag::DOCUMENT | tag::ARRAY | tag::SCOPED_CODE => counted(5)?,
            tag::BINARY => counted(0)? + 5,
            tag::POINTER => counted(1)? + 16,
            tag::REGEX => memchr::memchr_iter(0, rest).nth(1)? + 1,
            _ => return None,
        };
        Some(Self { tag, bytes: rest.get(..length)? })
    }

    #[inline]
    pub fn fixed<const N: usize>(self) -> [u8; N] {
        *self.bytes.first_chunk().expect("the caller has looked at the type")
    }

    #[inline]
    pub fn integer(self) -> Option<i64> {
        match self.tag {
            tag::INT => Some(i32::from_le_bytes(self.fixed()).into()),
            tag::LONG => Some(i64::from_le_bytes(self.fixed())),
            _ => None,
        }
    }

    /// Of a string, a symbol or code.
    #[inline]
    pub fn text(self) -> Option<&'a [u8]> {
        matches!(self.tag, tag::STRING | tag::CODE | tag::SYMBOL)
            .then(|| &self.bytes[4..self.bytes.len() - 1])
    }

    /// The subtype and the bytes.
    #[inline]
    pub fn binary(self) -> Option<(u8, &'a [u8])> {
        (self.tag == tag::BINARY).then(|| (self.bytes[4], &self.bytes[5..]))
    }

    /// `None` also for a date some 290,000 years away.
    #[inline]
    pub fn instant(self) -> Option<Timestamp> {
        let millis = (self.tag == tag::DATE).then(|| i64::from_le_bytes(self.fixed()))?;
        Some(Timestamp(millis.checked_sub(EPOCH_MILLIS)?.checked_mul(1000)?)).filter(|at| at.is_real())
    }

    /// The first field of this name, if this is a document that has one.
    pub fn get(self, name: impl AsRef<[u8]>) -> Option<Raw<'a>> {
        let all = fields(if self.tag == tag::DOCUMENT { self.bytes } else { &[] });
        all.map_while(Result::ok).find(|(own, _)| *own == name.as_ref()).map(|(_, value)| value)
    }
}

/// The names and values in a document or an array. It ends after an error.
#[inline]
pub fn fields(document: &[u8]) -> impl Iterator<Item = Result<(&[u8], Raw<'_>)>> {
    let mut rest = document.get(4..document.len().saturating_sub(1)).unwrap_or_default();
    std::iter::from_fn(move || {
        let (&tag, after) = std::mem::take(&mut rest).split_first()?;
        let field = after.iter().position(|&byte| byte == 0).and_then(|end| {
            let value = Raw::at(tag, &after[end + 1..])?;
            rest = &after[end + 1 + value.bytes.len()..];
            Some((&after[..end], value))
        });
        Some(field.ok_or_else(malformed))
    })
}

#[cold]
fn malformed() -> Error {
    Error::data("a document is not valid BSON").with_hint("run the validate command on its collection")
}

/// Appends a document or an array, whose fields `fill` appends.
#[inline]
pub fn nest<T>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let outcome = fill(out);
    out.push(0);
    let length = u32::try_from(out.len() - start).unwrap_or(u32::MAX);
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    outcome
}

/// Appends all of a field that comes before its value.
#[inline]
pub fn put_name(out: &mut Vec<u8>, tag: u8, name: impl AsRef<[u8]>) {
    out.push(tag);
    out.extend_from_slice(name.as_ref());
    out.push(0);
}

#[inline]
pub fn put(out: &mut Vec<u8>, name: impl AsRef<[u8]>, value: Raw<'_>) {
    put_name(out, value.tag, name);
    out.extend_from_slice(value.bytes);
}

#[inline]
pub fn put_document<T>(out: &mut Vec<u8>, name: impl AsRef<[u8]>, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_name(out, tag::DOCUMENT, name);
    nest(out, fill)
}

pub fn put_array<T>(out: &mut Vec<u8>, name: &str, fill: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_name(out, tag::ARRAY, name);
    nest(out, fill)
}

pub fn put_text(out: &mut Vec<u8>, name: &str, text: &str) {
    put_name(out, tag::STRING, name);
    write_string(out, text.as_bytes());
}

#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) -> u8 {
    out.extend_from_slice(&(text.len() as u32 + 1).to_le_bytes());
    out.extend_from_slice(text);
    out.push(0);
    tag::STRING
}

#[inline]
pub fn write_binary(out: &mut Vec<u8>, subtype: u8, bytes: &[u8]) -> u8 {
    out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
    out.push(subtype);
    out.extend_from_slice(bytes);
    tag::BINARY
}

/// Appends a value of a fixed size, and returns its type.
#[inline]
pub fn write_fixed<const N: usize>(out: &mut Vec<u8>, tag: u8, bytes: [u8; N]) -> u8 {
    out.extend_from_slice(&bytes);
    tag
}

pub fn parse_object_id(text: &[u8]) -> Option<[u8; 12]> {
    let mut bytes = [0; 12];
    (text.len() == 24 && faster_hex::hex_decode(text, &mut bytes).is_ok()).then_some(bytes)
}

#[cfg(test)]
mod tests;
