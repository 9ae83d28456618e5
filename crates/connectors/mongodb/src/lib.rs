//! The MongoDB connector, on the official driver.
//!
//! Documents are read and written as raw BSON. On their way to another MongoDB they stay whole; for any other sink,
//! each top-level field is a column (`sort`, `read::fields`).

mod bson;
mod changes;
mod error;
mod read;
mod runtime;
mod server;
mod settings;
mod sort;
mod write;

use rowferry_core::{Cancel, Endpoint, Result, Sink, Source};

const ENGINE: &str = "mongodb";
/// The start of the names of our own collections.
const OWN_PREFIX: &str = "_rowferry_";

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    Ok(Box::new(read::MongoSource::new(server::Server::connect(endpoint, cancel)?)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(write::MongoSink::new(server::Server::connect(endpoint, cancel)?)?))
}
