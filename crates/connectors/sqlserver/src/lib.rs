//! The SQL Server and Azure SQL connector.

mod browser;
mod catalog;
mod codec;
mod ddl;
mod design;
mod dialect;
mod facts;
pub mod offline;
mod protocol;
mod read;
mod replica;
mod session;
mod settings;
mod snapshot;
mod statement;
mod triggers;
mod types;
mod url;
mod write;

use rowferry_core::{Cancel, Charset, Endpoint, Lexis, Result, Sink, Source};
use rowferry_sql::{SqlSink, SqlSource};

use crate::session::SqlServer;
use crate::settings::Settings;
pub use crate::url::{for_driver, parse as parse_url};

const ENGINE: &str = "sqlserver";
const LEXIS: Lexis = Lexis::BRACKETS;

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    let source = SqlSource::<SqlServer>::open(&Settings::parse(endpoint)?, cancel)?;
    Ok(Box::new(source.with_charset(Charset::of(endpoint)?)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(SqlSink::<SqlServer>::open(&Settings::parse(endpoint)?, cancel)?))
}
