//! The SQLite connector, on the bundled library.

mod catalog;
mod connection;
mod ddl;
mod design;
mod dialect;
mod estimate;
mod file;
mod read;
mod redefine;
mod replica;
mod settings;
mod snapshot;
mod statement;
mod storage;
mod survey;
mod triggers;
mod types;
mod write;

use rowferry_core::{Cancel, Charset, Endpoint, Lexis, Result, Sink, Source};
use rowferry_sql::{SqlSink, SqlSource};

use crate::connection::Connection;
use crate::settings::Settings;

const ENGINE: &str = "sqlite";
const LEXIS: Lexis = Lexis::BRACKETS;

/// The file must exist.
pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    let charset = Charset::of(endpoint)?;
    Ok(Box::new(SqlSource::<Connection>::open(&Settings::parse(endpoint)?, cancel)?.with_charset(charset)))
}

/// A missing file is created for the load, and stays only if that commits.
pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(SqlSink::<Connection>::open(&Settings::parse(endpoint)?, cancel)?))
}
