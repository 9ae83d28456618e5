//! One stream of a stripe, decompressed a chunk at a time.

use bytes::Bytes;
use rowferry_core::{Error, Result};

use super::codec::{Codec, Compression, HEADER_BYTES};
use crate::columnar::Window;

#[derive(Default)]
pub struct Stream {
    /// A writer may leave out a stream that would be empty.
    source: Option<(Window, Compression)>,
    /// Where in the file the next chunk starts.
    offset: u64,
    chunk: Bytes,
    position: usize,
}

pub fn damaged(detail: &str) -> Error {
    Error::data(format!("it is damaged: {detail}"))
}

pub fn ends_early() -> Error {
    damaged("a column's data ends too early")
}

impl Stream {
    pub fn new(window: Window, compression: Compression) -> Self {
        Self { offset: window.extent.start, source: Some((window, compression)), ..Self::default() }
    }

    /// The bytes that are at hand, which are none only at the stream's end.
    #[inline]
    pub fn ahead(&mut self) -> Result<&[u8]> {
        if self.position == self.chunk.len() {
            self.load()?;
        }
        Ok(&self.chunk[self.position..])
    }

    #[cold]
    fn load(&mut self) -> Result<()> {
        (self.chunk, self.position) = (Bytes::new(), 0);
        let Some((window, compression)) = &mut self.source else { return Ok(()) };
        while self.chunk.is_empty() && self.offset < window.extent.end {
            if compression.codec == Codec::None {
                self.chunk = window.at(self.offset, 1)?;
                self.offset += self.chunk.len() as u64;
                continue;
            }
            let header = window.at(self.offset, HEADER_BYTES)?;
            let header = u32::from_le_bytes([header[0], header[1], header[2], 0]);
            let (length, is_as_it_is) = (u64::from(header >> 1), header & 1 == 1);
            let stored = window.at(self.offset + HEADER_BYTES, length)?.slice(..length as usize);
            self.chunk = if is_as_it_is { stored } else { compression.unpack(&stored)?.into() };
            self.offset += HEADER_BYTES + length;
        }
        Ok(())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        let byte = *self.ahead()?.first().ok_or_else(ends_early)?;
        self.position += 1;
        Ok(byte)
    }

    /// Appends up to `count` bytes, and says whether there were that many. Room is made only as they come.
    pub fn append_some(&mut self, mut count: usize, out: &mut Vec<u8>) -> Result<bool> {
        while count > 0 {
            let ahead = self.ahead()?;
            let taken = ahead.len().min(count);
            if taken == 0 {
                return Ok(false);
            }
            out.extend_from_slice(&ahead[..taken]);
            (self.position, count) = (self.position + taken, count - taken);
        }
        Ok(true)
    }

    pub fn append(&mut self, count: usize, out: &mut Vec<u8>) -> Result<()> {
        self.append_some(count, out)?.then_some(()).ok_or_else(ends_early)
    }

    /// A number in groups of 7 bits, the lowest first.
    #[inline]
    pub fn varint(&mut self) -> Result<u128> {
        let mut number = 0;
        for shift in (0..u128::BITS).step_by(7) {
            let byte = self.byte()?;
            let group = u128::from(byte & 0x7f);
            number |= group << shift;
            if byte < 0x80 && group.leading_zeros() >= shift {
                return Ok(number);
            }
        }
        Err(damaged("a number is too long"))
    }

    #[inline]
    pub fn signed_varint(&mut self) -> Result<i128> {
        self.varint().map(|zigzag| (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
    }
}
