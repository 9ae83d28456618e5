//! Random access to a file's bytes as they are stored.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use rowferry_core::{Cancel, Error, Result};
use rowferry_local::platform::Positioned;

use super::Location;
use super::bucket::{Object, Stat};
use super::download::Download;
use super::pipe::{self, io_error};

/// An open file. Its clones share it, and any thread may read. Each range may cost a request to a server, so
/// they should be few and long.
#[derive(Clone)]
pub struct Ranges {
    pub(super) location: Arc<Location>,
    pub(super) stored: Stored,
    pub(super) byte_count: u64,
    pub(super) cancel: Cancel,
}

#[derive(Clone)]
pub(super) enum Stored {
    /// Standard input may be a file of which the caller has read a part.
    File {
        file: Arc<File>,
        start: u64,
    },
    Object(Object, Stat),
}

impl Ranges {
    pub fn byte_count(&self) -> u64 {
        self.byte_count
    }

    /// All the bytes of the range. One that does not lie within the file is refused before any is read.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.check(&range)?;
        if let Stored::Object(object, stat) = &self.stored
            && !range.is_empty()
        {
            return object.bucket.get(&object.key, stat, range)();
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.reader(range)?.read_exact(&mut bytes).map_err(|cause| self.error(cause))?;
        Ok(bytes)
    }

    /// As [`read`](Self::read), a little at a time.
    pub fn reader(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.check(&range)?;
        Ok(match self.stored.clone() {
            Stored::File { file, start } => Box::new(FileReader {
                ranges: self.clone(),
                file,
                left: start + range.start..start + range.end,
            }),
            Stored::Object(object, stat) => Box::new(Download::new(object, stat, range)),
        })
    }

    fn check(&self, range: &Range<u64>) -> Result<()> {
        if range.start > range.end || range.end > self.byte_count { Err(self.cut_short()) } else { Ok(()) }
    }

    /// Explains a failure of one of its readers.
    pub fn error(&self, cause: io::Error) -> Error {
        io_error(format!("read {}", self.location), cause)
    }

    fn cut_short(&self) -> Error {
        Error::data(format!("{} is cut short or damaged: it ends before its data does", self.location))
    }
}

struct FileReader {
    ranges: Ranges,
    file: Arc<File>,
    left: Range<u64>,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { ranges, file, left } = self;
        pipe::check(&ranges.cancel)?;
        let wanted = (left.end - left.start).min(buffer.len() as u64) as usize;
        let count = file.read_at(&mut buffer[..wanted], left.start)?;
        if count == 0 && wanted > 0 {
            return Err(io::Error::other(ranges.cut_short()));
        }
        left.start += count as u64;
        Ok(count)
    }
}
