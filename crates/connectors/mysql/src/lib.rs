//! The connector for MySQL, MariaDB and OceanBase's MySQL mode.

mod capture;
mod catalog;
mod ddl;
mod decode;
mod design;
mod dialect;
mod encode;
mod facts;
mod foreign_keys;
mod grants;
mod indexes;
mod many;
mod oceanbase;
mod protocol;
mod read;
mod replica;
mod server;
mod session;
mod settings;
mod snapshot;
mod transactions;
mod types;
mod write;

use rowferry_core::{Cancel, Charset, Endpoint, Lexis, Result, Sink, Source};
use rowferry_sql::{SqlSink, SqlSource};

use crate::session::MySql;
use crate::settings::Settings;

/// All of these servers go by this name, since they share most of their types.
const ENGINE: &str = "mysql";
const LEXIS: Lexis = Lexis::ESCAPES;

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    let charset = Charset::of(endpoint)?;
    let settings = Settings { assumed_charset: charset, ..Settings::parse(endpoint)? };
    Ok(Box::new(SqlSource::<MySql>::open(&settings, cancel)?.with_charset(charset)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(SqlSink::<MySql>::open(&Settings::parse(endpoint)?, cancel)?))
}
