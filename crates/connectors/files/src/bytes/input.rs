//! A source of bytes that can be read from its start more than once.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rowferry_core::{Cancel, Error, ErrorKind, Result};
use rowferry_local::platform::{Opening, Stamp, stamp, standard_input};

use super::location::identity;
use super::pipe::{Pipe, io_error};
use super::ranges::Stored;
use super::{Location, Object, Ranges};

/// How much smaller than its text a compressed table usually is.
const USUAL_COMPRESSION: u64 = 4;

pub struct Input {
    pub location: Location,
    pub identity: Option<String>,
    bytes: Bytes,
    cancel: Cancel,
}

enum Bytes {
    Open(Ranges),
    Stream(Mutex<Stream>),
    /// A file that is open only while it is read.
    Resting(Option<Stamp>),
}

struct Stream {
    /// What samples have taken from the pipe.
    head: Vec<u8>,
    pipe: Pipe,
    has_ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Reads a little, and keeps what it took from a pipe.
    Sample,
    /// Uses a pipe up, unless it was [spooled](Input::spool).
    Whole,
}

impl Input {
    pub fn open(location: Location, cancel: &Cancel) -> Result<Self> {
        if let Location::Object(object) = &location {
            let (identity, bytes) = (Some(object.identity()), Bytes::Open(ranges_of_object(object, cancel)?));
            return Ok(Self { location, identity, bytes, cancel: cancel.clone() });
        }
        let open = || {
            let mut file = match &location {
                Location::Path(path) => File::options().read(true).without_blocking().open(path)?,
                _ => standard_input()?,
            };
            let identity = identity(&file.metadata()?);
            let bytes = match identity {
                Some(_) => Bytes::Open(ranges_of(file.stream_position()?, file, &location, cancel)?),
                None => {
                    let stream = Stream { head: Vec::new(), pipe: Pipe::new(file, cancel), has_ended: false };
                    Bytes::Stream(Mutex::new(stream))
                }
            };
            Ok((identity, bytes))
        };
        let (identity, bytes) = open().map_err(|cause| Error::io(format!("open {location}"), cause))?;
        Ok(Self { location, identity, bytes, cancel: cancel.clone() })
    }

    pub fn is_repeatable(&self) -> bool {
        !matches!(self.bytes, Bytes::Stream(_))
    }

    /// Changes whenever the file or the object is replaced or written to.
    pub fn version(&self) -> String {
        let stamp = match &self.bytes {
            Bytes::Open(Ranges { stored: Stored::Object(object, stat), .. }) => {
                return format!("{} {} {:?}", object.identity(), stat.byte_count, stat.version);
            }
            Bytes::Open(Ranges { stored: Stored::File { file, .. }, .. }) => {
                file.metadata().ok().as_ref().map(stamp)
            }
            Bytes::Resting(stamp) => *stamp,
            Bytes::Stream(_) => None,
        };
        format!("{stamp:?}")
    }

    /// Closes a file that was opened by its path. Each later reader opens it again, and fails if it has changed.
    pub fn rest(&mut self) {
        if let Bytes::Open(Ranges { stored: Stored::File { file, .. }, .. }) = &self.bytes {
            self.bytes = Bytes::Resting(file.metadata().ok().as_ref().map(stamp));
        }
    }

    /// The stored bytes, not decompressed. A pipe must have been [spooled](Self::spool).
    pub fn ranges(&self) -> Result<Ranges> {
        match &self.bytes {
            Bytes::Open(ranges) => Ok(ranges.clone()),
            Bytes::Stream(_) => Err(Error::usage(format!("{} can be read only in order", self.location))),
            Bytes::Resting(before) => {
                let mut again = Self::open(self.location.clone(), &self.cancel)?;
                let ranges = again.ranges();
                again.rest();
                match again.bytes {
                    Bytes::Resting(now) if now == *before => ranges,
                    _ => Err(changed_meanwhile(&self.location)),
                }
            }
        }
    }

    /// The size after decompression, roughly; a pipe's is unknown.
    pub fn estimated_bytes(&self) -> Option<u64> {
        Some(self.ranges().ok()?.byte_count() * self.location.compression().map_or(1, |_| USUAL_COMPRESSION))
    }

    /// Moves what a pipe holds into a temporary file that has no name. That is refused if some values
    /// `are_masked`.
    pub fn spool(&mut self, are_masked: bool) -> Result<()> {
        let Bytes::Stream(stream) = &self.bytes else { return Ok(()) };
        if are_masked {
            let message = "would have to be saved to a temporary file, unmasked, and read twice";
            return Err(Error::usage(format!("{} {message}", self.location)).with_hint("read it from a file"));
        }
        let spool = || {
            let mut file = io::BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
            io::copy(&mut Cursor { stream, offset: 0, pass: Pass::Whole }, &mut file)?;
            file.flush()?;
            ranges_of(0, file.into_parts().0, &self.location, &self.cancel)
        };
        let folder = std::env::temp_dir();
        self.bytes = Bytes::Open(spool().map_err(|cause| {
            io_error(format!("save {} to a temporary file in {}", self.location, folder.display()), cause)
        })?);
        Ok(())
    }

    /// The bytes from the start, decompressed.
    pub fn read(&self, pass: Pass) -> Result<Box<dyn Read + '_>> {
        let stored: Box<dyn Read> = match &self.bytes {
            Bytes::Stream(stream) => Box::new(Cursor { stream, offset: 0, pass }),
            _ => self.ranges().and_then(|ranges| ranges.reader(0..ranges.byte_count()))?,
        };
        match self.location.compression() {
            Some(compression) => compression.reader(stored).map_err(|cause| self.error(cause)),
            None => Ok(stored),
        }
    }

    /// The first `count` bytes after decompression, or as many as there are.
    pub fn head(&self, count: usize) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        let outcome = self.read(Pass::Sample)?.take(count as u64).read_to_end(&mut head);
        outcome.map(|_| head).map_err(|cause| self.whole_error(cause))
    }

    /// The last `count` bytes after decompression, or as many as there are.
    pub fn tail(&self, count: usize) -> Result<Vec<u8>> {
        if self.is_repeatable() && !self.location.is_compressed() {
            let ranges = self.ranges()?;
            return ranges.read(ranges.byte_count().saturating_sub(count as u64)..ranges.byte_count());
        }
        let mut reader = self.read(Pass::Whole)?;
        let mut tail = Vec::new();
        let failed = |cause| self.whole_error(cause);
        while reader.by_ref().take(1 << 20).read_to_end(&mut tail).map_err(failed)? > 0 {
            tail.drain(..tail.len().saturating_sub(count));
        }
        Ok(tail)
    }

    fn whole_error(&self, cause: io::Error) -> Error {
        let error = self.error(cause);
        if error.kind() == ErrorKind::Data { error.context(&self.location) } else { error }
    }

    /// Explains a failure of one of its readers. The caller says where, if the fault is in the data.
    pub fn error(&self, cause: io::Error) -> Error {
        if self.location.compression().is_some() && cause.kind() == io::ErrorKind::UnexpectedEof {
            return Error::data("the file is cut short: its compressed data has no end");
        }
        io_error(format!("read {}", self.location), cause)
    }
}

pub fn changed_meanwhile(file: impl std::fmt::Display) -> Error {
    Error::data(format!("{file} has changed since this run began"))
        .with_hint("run the command again when nothing is writing to it")
}

fn ranges_of(start: u64, file: File, location: &Location, cancel: &Cancel) -> io::Result<Ranges> {
    let byte_count = file.metadata()?.len().saturating_sub(start);
    let stored = Stored::File { file: Arc::new(file), start };
    Ok(Ranges { location: Arc::new(location.clone()), stored, byte_count, cancel: cancel.clone() })
}

fn ranges_of_object(object: &Object, cancel: &Cancel) -> Result<Ranges> {
    let stat =
        object.stat.clone().map_or_else(|| object.bucket.stat(&object.key), |listed| Ok(Some(listed)))?;
    let stat = stat.ok_or_else(|| Error::usage(format!("cannot open {object}: there is no such object")))?;
    let (location, byte_count) = (Arc::new(Location::Object(object.clone())), stat.byte_count);
    Ok(Ranges { location, stored: Stored::Object(object.clone(), stat), byte_count, cancel: cancel.clone() })
}

/// One reader's own position in a pipe.
struct Cursor<'a> {
    stream: &'a Mutex<Stream>,
    offset: u64,
    pass: Pass,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.lock().read_at(buffer, self.offset, self.pass)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Stream {
    fn read_at(&mut self, buffer: &mut [u8], offset: u64, pass: Pass) -> io::Result<usize> {
        if offset < self.head.len() as u64 {
            return (&self.head[offset as usize..]).read(buffer);
        }
        // A terminal reports its end only once.
        if self.has_ended || buffer.is_empty() {
            return Ok(0);
        }
        let count = self.pipe.read(buffer)?;
        self.has_ended = count == 0;
        if pass == Pass::Sample {
            self.head.extend_from_slice(&buffer[..count]);
        }
        Ok(count)
    }
}
