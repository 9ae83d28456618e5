//! Random access to a file's bytes as they are stored.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rowferry_core::{Cancel, Error, Result};

use super::Location;
use super::pipe::{self, io_error};

/// An open file. Its clones share it, and any thread may read. Each range may cost a request to a server, so
/// they should be few and long.
#[derive(Clone)]
pub struct Ranges {
    pub(super) location: Arc<Location>,
    pub(super) file: Arc<File>,
    /// Standard input may be a file of which the caller has read a part.
    pub(super) start: u64,
    pub(super) byte_count: u64,
    pub(super) cancel: Cancel,
}

impl Ranges {
    pub fn byte_count(&self) -> u64 {
        self.byte_count
    }

    /// All the bytes of the range. One that does not lie within the file is refused before any is read.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut reader = self.reader(range.clone())?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        reader.read_exact(&mut bytes).map_err(|cause| self.error(cause))?;
        Ok(bytes)
    }

    /// As [`read`](Self::read), a little at a time.
    pub fn reader(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        if range.start > range.end || range.end > self.byte_count {
            return Err(self.cut_short());
        }
        Ok(Box::new(FileReader { ranges: self.clone(), left: range }))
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
    left: Range<u64>,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self { ranges, left } = self;
        pipe::check(&ranges.cancel)?;
        let wanted = (left.end - left.start).min(buffer.len() as u64) as usize;
        let count = ranges.file.read_at(&mut buffer[..wanted], ranges.start + left.start)?;
        if count == 0 && wanted > 0 {
            return Err(io::Error::other(ranges.cut_short()));
        }
        left.start += count as u64;
        Ok(count)
    }
}
