//! A file is a preamble and then frames. A frame's checksum covers where it lies, so none can pass for another.

use std::fs::File;
use std::ops::Range;

use rowferry_core::{Error, Result};
use rowferry_local::platform::Positioned;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};

use super::{Address, Head, Header, Id, MAGIC, VERSION};
use crate::trail::{Trail, failed, optional};

pub const PREAMBLE_BYTES: u64 = 32;
const FRAME_HEAD_BYTES: usize = 13;
const COMPRESSION_LEVEL: i32 = 1;
/// Less than this gains too little for the time that it takes.
const LEAST_COMPRESSED_BYTES: usize = 512;
const READ_AHEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Header = b'H' as isize,
    Changes = b'R' as isize,
    Table = b'T' as isize,
    Commit = b'C' as isize,
    /// The next file goes on.
    End = b'E' as isize,
}

fn preamble(id: &Id, number: u32) -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes(), id, &number.to_le_bytes()].concat()
}

fn checksum(id: &Id, at: Address, fields: &[u8], stored: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    for part in [&id[..], &at.file.to_le_bytes(), &at.offset.to_le_bytes(), fields, stored] {
        hasher.update(part);
    }
    hasher.finalize().to_le_bytes()
}

/// Gathers the bytes that are to be appended to a file.
pub struct Packer {
    id: Id,
    /// Where the next frame will lie.
    pub at: Address,
    pub bytes: Vec<u8>,
    compressor: Compressor<'static>,
    compressed: Vec<u8>,
}

impl Packer {
    pub fn new(id: Id, at: Address) -> Result<Self> {
        let compressor = Compressor::new(COMPRESSION_LEVEL).map_err(|cause| Error::io("compress", cause))?;
        Ok(Self { id, at, bytes: Vec::new(), compressor, compressed: Vec::new() })
    }

    pub fn start_file(&mut self, number: u32) {
        (self.at, self.bytes) = (Address::first_in(number), preamble(&self.id, number));
    }

    pub fn add(&mut self, kind: Kind, plain: &[u8]) -> Result<()> {
        let plain_length = u32::try_from(plain.len()).map_err(|_| {
            Error::data("a change is over a trail's limit of 4 GiB")
                .with_selection_hint("leave its largest column out")
        })?;
        let mut stored = plain;
        if plain.len() >= LEAST_COMPRESSED_BYTES {
            self.compressed.clear();
            self.compressed.reserve(zstd::zstd_safe::compress_bound(plain.len()));
            self.compressor
                .compress_to_buffer(plain, &mut self.compressed)
                .map_err(|cause| Error::io("compress", cause))?;
            stored = if self.compressed.len() < plain.len() { &self.compressed } else { plain };
        }
        let start = self.bytes.len();
        self.bytes.push(kind as u8);
        self.bytes.extend((stored.len() as u32).to_le_bytes().into_iter().chain(plain_length.to_le_bytes()));
        self.bytes.extend(checksum(&self.id, self.at, &self.bytes[start..], stored));
        self.bytes.extend_from_slice(stored);
        self.at.offset += (FRAME_HEAD_BYTES + stored.len()) as u64;
        Ok(())
    }
}

/// One whose checksum is right. Its content is at hand until the next is read.
pub struct Frame {
    pub kind: Kind,
    pub at: Address,
    pub next: Address,
    stored: Range<usize>,
    plain_length: usize,
}

/// Reads the frames of a trail's files, one file at a time.
pub struct Segment {
    pub trail: Trail,
    id: Id,
    open: Option<(u32, File)>,
    buffer: Vec<u8>,
    /// The offset of the buffer's first byte.
    buffered_from: u64,
    decompressor: Decompressor<'static>,
}

impl Segment {
    pub fn new(trail: &Trail, id: Id) -> Result<Self> {
        let decompressor = Decompressor::new().map_err(|cause| Error::io("decompress", cause))?;
        Ok(Self { trail: trail.clone(), id, open: None, buffer: Vec::new(), buffered_from: 0, decompressor })
    }

    fn turn_to(&mut self, number: u32) -> Result<()> {
        let (path, mut start) = (self.trail.file(number), [0; 64]);
        let file = optional(File::open(&path)).map_err(failed("open", &path))?.ok_or_else(|| {
            Error::data(format!("{} is missing, and is needed from offset 0", path.display()))
                .with_hint("put it back, or capture to a new trail")
        })?;
        let length = file.read_at(&mut start, 0).map_err(failed("read", &path))?;
        super::check_magic(&path, &start[..length])?;
        if !start[..length].starts_with(&preamble(&self.id, number)) {
            let at = Address { file: number, offset: 12 };
            return Err(self.trail.damage(at, "it is another trail's file, or has another number"));
        }
        self.buffer.clear();
        self.open = Some((number, file));
        Ok(())
    }

    /// Where these bytes lie in the buffer. Nothing past `end` is read, since a writer may yet replace it.
    fn fetch(&mut self, at: Address, length: usize, end: Address) -> Result<Range<usize>> {
        if self.open.as_ref().is_none_or(|(number, _)| *number != at.file) {
            self.turn_to(at.file)?;
        }
        let start = at.offset.checked_sub(self.buffered_from).and_then(|start| usize::try_from(start).ok());
        if let Some(start) = start.filter(|start| start.saturating_add(length) <= self.buffer.len()) {
            return Ok(start..start + length);
        }
        let ((_, file), path) =
            (self.open.as_ref().expect("it has just been opened"), self.trail.file(at.file));
        let size = file.metadata().map_err(failed("read", &path))?.len();
        let left = (if at.file < end.file { size } else { size.min(end.offset) }).saturating_sub(at.offset);
        if left < length as u64 {
            return Err(self.trail.damage(at, "the frame there is missing or cut short"));
        }
        self.buffer.resize(left.min((length + READ_AHEAD_BYTES) as u64) as usize, 0);
        self.buffered_from = at.offset;
        let read = file.read_exact_at(&mut self.buffer, at.offset).map_err(failed("read", &path));
        read.inspect_err(|_| self.buffer.clear()).map(|()| 0..length)
    }

    /// The frame must lie wholly before `end`.
    pub fn frame(&mut self, at: Address, end: Address) -> Result<Frame> {
        let head = self.fetch(at, FRAME_HEAD_BYTES, end)?;
        let field = |start: usize| {
            u32::from_le_bytes(*self.buffer[head.start + start..].first_chunk().expect("it is there"))
        };
        let (stored_length, plain_length) = (field(1) as usize, field(5) as usize);
        let whole = self.fetch(at, FRAME_HEAD_BYTES + stored_length, end)?;
        let (head, stored) = self.buffer[whole.clone()].split_at(FRAME_HEAD_BYTES);
        if checksum(&self.id, at, &head[..9], stored) != head[9..] {
            return Err(self.trail.damage(at, "the checksum of the frame there is wrong"));
        }
        let kinds = [Kind::Changes, Kind::Commit, Kind::Table, Kind::Header, Kind::End];
        let is_first = at.offset == PREAMBLE_BYTES;
        let is_it = |kind: &Kind| *kind as u8 == head[0] && is_first == (*kind == Kind::Header);
        let (kind, next) = match kinds.into_iter().find(is_it) {
            Some(Kind::End) if at.file < end.file => (Kind::End, Address::first_in(at.file + 1)),
            Some(Kind::End) | None => return Err(self.trail.damage(at, "the frame there is out of place")),
            Some(kind) => (kind, Address { offset: at.offset + whole.len() as u64, ..at }),
        };
        Ok(Frame { kind, at, next, stored: whole.start + FRAME_HEAD_BYTES..whole.end, plain_length })
    }

    pub fn unpack(&mut self, frame: &Frame, plain: &mut Vec<u8>) -> Result<()> {
        let stored = &self.buffer[frame.stored.clone()];
        plain.clear();
        if stored.len() == frame.plain_length {
            plain.extend_from_slice(stored);
        } else if plain.try_reserve(frame.plain_length).is_err()
            || self.decompressor.decompress_to_buffer(stored, plain).ok() != Some(frame.plain_length)
        {
            return Err(self.trail.damage(frame.at, "the frame there cannot be decompressed"));
        }
        Ok(())
    }

    pub fn parse<T: DeserializeOwned>(&mut self, frame: &Frame) -> Result<T> {
        let mut plain = Vec::new();
        self.unpack(frame, &mut plain)?;
        serde_json::from_slice(&plain).map_err(|_| self.malformed(frame.at))
    }

    pub fn malformed(&self, at: Address) -> Error {
        self.trail.damage(at, "the content of the frame there is malformed")
    }

    pub fn header(&mut self, number: u32, head: &Head) -> Result<Header> {
        let frame = self.frame(Address::first_in(number), head.end)?;
        let header: Header = self.parse(&frame)?;
        if header.catalog.is_sound() { Ok(header) } else { Err(self.malformed(frame.at)) }
    }
}
