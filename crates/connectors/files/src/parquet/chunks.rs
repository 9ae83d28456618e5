//! One row group's column chunks, as the library wants to read them.

use std::fmt::Display;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use rowferry_core::{Error, Result};

use crate::bytes::Ranges;
use crate::columnar::{MOST_VALUE_BYTES, Window, too_large};

/// Our own error, of which the library would pass on only the text.
#[derive(Clone, Default)]
pub struct Failure(Arc<OnceLock<Error>>);

impl Failure {
    pub fn keep(&self, error: Error) -> io::Error {
        io::Error::other(self.0.get_or_init(|| error).clone())
    }

    pub fn or(&self, cause: impl Display) -> Error {
        self.0.get().cloned().unwrap_or_else(|| Error::data(cause.to_string()))
    }
}

#[derive(Clone)]
pub struct Chunks {
    /// In the order in which they lie.
    windows: Arc<Mutex<Vec<Window>>>,
    byte_count: u64,
    pub failure: Failure,
}

impl Chunks {
    pub fn new(file: &Ranges, chunks: &[&ColumnChunkMetaData]) -> Result<Self> {
        if chunks.iter().any(|chunk| chunk.file_path().is_some_and(|path| !path.is_empty())) {
            return Err(Error::data("its rows are in other files"));
        }
        let mut extents: Vec<_> = chunks.iter().map(|chunk| chunk.byte_range()).collect();
        extents.sort_unstable();
        let windows =
            Window::over(file, extents.into_iter().map(|(start, length)| start..start + length).collect())?;
        Ok(Self {
            windows: Arc::new(windows.into()),
            byte_count: file.byte_count(),
            failure: Failure::default(),
        })
    }

    fn at(&self, offset: u64, count: usize) -> io::Result<Bytes> {
        if count > 4 * MOST_VALUE_BYTES {
            return Err(self.failure.keep(too_large()));
        }
        let mut windows = self.windows.lock();
        let last = windows.partition_point(|window| window.extent.start <= offset).saturating_sub(1);
        windows[last].at(offset, count as u64).map_err(|error| self.failure.keep(error))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.byte_count
    }
}

impl ChunkReader for Chunks {
    type T = Cursor;

    fn get_read(&self, offset: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { chunks: self.clone(), offset, ahead: Bytes::new() })
    }

    fn get_bytes(&self, offset: u64, count: usize) -> Result<Bytes, ParquetError> {
        Ok(self.at(offset, count)?.slice(..count))
    }
}

pub struct Cursor {
    chunks: Chunks,
    offset: u64,
    ahead: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && !buffer.is_empty() {
            self.ahead = self.chunks.at(self.offset, 1)?;
        }
        let count = buffer.len().min(self.ahead.len());
        self.ahead.copy_to_slice(&mut buffer[..count]);
        self.offset += count as u64;
        Ok(count)
    }
}
