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
mod waiting;
mod write;

use rowferry_core::{Cancel, Endpoint, Relation, Result, Sink, Source};

const ENGINE: &str = "mongodb";
/// The start of the names of our own collections.
const OWN_PREFIX: &str = "_rowferry_";

/// How many readers, or writers, the relation's documents leave room for. Each holds several copies of one.
fn most_workers(relation: &Relation) -> usize {
    const DOCUMENTS_BYTES: u64 = 4 << 20;
    let each =
        relation.estimated_bytes.zip(relation.estimated_rows).and_then(|(all, rows)| all.checked_div(rows));
    (DOCUMENTS_BYTES / each.unwrap_or(0).max(1)).max(1) as usize
}

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    Ok(Box::new(read::MongoSource::new(server::Server::connect(endpoint, cancel)?)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(write::MongoSink::new(server::Server::connect(endpoint, cancel)?)?))
}
