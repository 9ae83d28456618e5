//! The PostgreSQL connector, for version 12 and later.

mod capture;
mod catalog;
mod ddl;
mod design;
mod dialect;
mod load_facts;
mod nested;
mod numeric;
mod parsed;
mod protocol;
mod read;
mod replica;
mod sequences;
mod session;
mod settings;
mod snapshot;
mod types;
mod write;

use rowferry_core::{Cancel, Charset, Endpoint, Result, Sink, Source};
use rowferry_sql::{Role, Session, SqlSink, SqlSource};

use crate::session::Postgres;
use crate::settings::Settings;

const ENGINE: &str = "postgres";

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    let charset = Charset::of(endpoint)?;
    let mut settings = Settings::parse(endpoint)?;
    settings.charset = charset;
    Ok(Box::new(SqlSource::<Postgres>::open(&settings, cancel)?.with_charset(charset)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    Ok(Box::new(SqlSink::<Postgres>::open(&Settings::parse(endpoint)?, cancel)?))
}

/// A plain connection, for a program's own tables.
pub fn open_session(endpoint: &Endpoint) -> Result<impl Session + use<>> {
    Postgres::open(&Settings::parse(endpoint)?, Role::Source, &Cancel::default())
}
