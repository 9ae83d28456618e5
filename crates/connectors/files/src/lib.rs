//! The file connector: CSV files, folders of them, and pipes.
//!
//! `bytes` knows where bytes come from and go to, and nothing of what they mean; each format knows the reverse.
//! `source` and `sink` make a database of one table for each file, whether there is one file or a `folder`.

mod bytes;
#[cfg(any(feature = "parquet", feature = "orc"))]
mod columnar;
mod csv;
mod folder;
mod format;
#[cfg(feature = "orc")]
mod orc;
#[cfg(feature = "parquet")]
mod parquet;
mod sink;
mod source;
mod state;

use rowferry_core::{Cancel, Endpoint, Result, Sink, Source};

use crate::bytes::Location;
use crate::folder::Place;

const ENGINE: &str = "file";

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    endpoint.refuse_login_options("a file")?;
    let place = Place::new(endpoint, Location::of_source(&endpoint.url)?);
    Ok(Box::new(source::FileSource::open(place, endpoint, cancel)?))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    endpoint.refuse_login_options("a file")?;
    let place = Place::new(endpoint, Location::of_sink(&endpoint.url)?);
    Ok(Box::new(sink::FileSink::open(place, endpoint, cancel)?))
}
