//! The file connector: files, patterns and folders of them, on a disk or in S3, and pipes.
//!
//! `bytes` knows where bytes come from and go to, and nothing of what they mean; each format knows the reverse.
//! `source` reads a table from one file or many, and `sink` gives each table to a `target`. A `folder` is a
//! database of such tables, and `changes` writes a stream into one.

mod bytes;
mod changes;
#[cfg(any(feature = "parquet", feature = "orc"))]
mod columnar;
mod csv;
mod folder;
mod format;
mod jsonl;
#[cfg(feature = "orc")]
mod orc;
mod parallel;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod place;
#[cfg(feature = "s3")]
mod s3;
mod settings;
mod sink;
mod source;
mod state;
mod target;
mod typing;

use rowferry_core::{Cancel, Endpoint, Result, Sink, Source};

use crate::place::Place;
pub use crate::place::{is_one_source_table, is_standard_output};

const ENGINE: &str = "file";

/// A parameter that is present if an S3 URL names the server before the bucket, as ReplicaDB's does.
const ENDPOINT_IN_URL: &str = "s3.endpointInUrl";
/// The parameter for the number of objects that a table is dealt into, as ReplicaDB's tasks do.
const OBJECT_COUNT: &str = "s3.objectCount";
const MOST_FILE_BYTES: &str = "file.maxBytes";

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    Ok(Box::new(source::FileSource::open(Place::of_source(endpoint, cancel)?, endpoint, cancel)?))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(sink::FileSink::open(Place::of_sink(endpoint, cancel)?, endpoint, cancel)?))
}
