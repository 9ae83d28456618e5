//! A source of bytes that can be read from its start more than once.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use rowferry_core::{Cancel, Error, ErrorKind, Result};

use super::Location;
use super::location::{Stamp, identity, stamp};
use super::pipe::{self, Pipe, io_error};

/// How much smaller than its text a compressed table usually is.
const USUAL_COMPRESSION: u64 = 4;

pub struct Input {
    pub location: Location,
    pub identity: Option<String>,
    bytes: Bytes,
    cancel: Cancel,
}

enum Bytes {
    /// Standard input may be a file of which the caller has read a part.
    File {
        file: File,
        start: u64,
    },
    Stream(RefCell<Stream>),
    /// A file that is closed until it is needed again.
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
        let open = || {
            let mut file = match &location {
                Location::Path(path) => pipe::without_blocking().read(true).open(path)?,
                _ => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            };
            let identity = identity(&file.metadata()?);
            let bytes = match identity {
                Some(_) => Bytes::File { start: file.stream_position()?, file },
                None => {
                    let stream = Stream { head: Vec::new(), pipe: Pipe::new(file, cancel), has_ended: false };
                    Bytes::Stream(RefCell::new(stream))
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

    /// Closes a file that was opened by its path.
    pub fn rest(&mut self) {
        if let Bytes::File { file, .. } = &self.bytes {
            self.bytes = Bytes::Resting(file.metadata().ok().as_ref().map(stamp));
        }
    }

    /// Opens the file again if it is resting, and says whether it was. What is known of it must still hold.
    pub fn wake(&mut self) -> Result<bool> {
        let Bytes::Resting(before) = self.bytes else { return Ok(false) };
        let opened = Self::open(self.location.clone(), &self.cancel)?;
        match &opened.bytes {
            Bytes::File { file, .. } if file.metadata().is_ok_and(|now| Some(stamp(&now)) == before) => {
                *self = opened;
                Ok(true)
            }
            _ => Err(Error::data(format!("{} has changed since this run began", self.location))
                .with_hint("run the command again when nothing is writing to it")),
        }
    }

    /// The size after decompression, roughly; a pipe's is unknown.
    pub fn estimated_bytes(&self) -> Option<u64> {
        let Bytes::File { file, start } = &self.bytes else { return None };
        let length = file.metadata().ok()?.len().saturating_sub(*start);
        Some(length * self.location.compression().map_or(1, |_| USUAL_COMPRESSION))
    }

    /// Moves what a pipe holds into a temporary file that has no name.
    pub fn spool(&mut self) -> Result<()> {
        if self.is_repeatable() {
            return Ok(());
        }
        let spool = || {
            let mut file = io::BufWriter::with_capacity(256 << 10, tempfile::tempfile()?);
            io::copy(&mut Cursor { input: self, offset: 0, pass: Pass::Whole }, &mut file)?;
            file.flush()?;
            Ok(file.into_parts().0)
        };
        let folder = std::env::temp_dir();
        let file = spool().map_err(|cause| {
            io_error(format!("save {} to a temporary file in {}", self.location, folder.display()), cause)
        })?;
        self.bytes = Bytes::File { file, start: 0 };
        Ok(())
    }

    /// The bytes from the start, decompressed.
    pub fn read(&self, pass: Pass) -> Result<Box<dyn Read + '_>> {
        let cursor = Cursor { input: self, offset: 0, pass };
        match self.location.compression() {
            Some(compression) => compression.reader(cursor).map_err(|cause| self.error(cause)),
            None => Ok(Box::new(cursor)),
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
        let mut reader = match (self.location.compression(), self.estimated_bytes()) {
            (None, Some(length)) => Box::new(Cursor {
                input: self,
                offset: length.saturating_sub(count as u64),
                pass: Pass::Whole,
            }),
            _ => self.read(Pass::Whole)?,
        };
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

/// One reader's own position.
struct Cursor<'a> {
    input: &'a Input,
    offset: u64,
    pass: Pass,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        pipe::check(&self.input.cancel)?;
        let count = match &self.input.bytes {
            Bytes::File { file, start } => file.read_at(buffer, start + self.offset)?,
            Bytes::Stream(stream) => stream.borrow_mut().read_at(buffer, self.offset, self.pass)?,
            Bytes::Resting(_) => return Err(io::Error::other("it is closed")),
        };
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
