//! The PostgreSQL connector.

use rowferry_core::{Cancel, Endpoint, Error, Result, Sink, Source};

pub fn open_source(_: &Endpoint, _: &Cancel) -> Result<Box<dyn Source>> {
    Err(Error::usage("the PostgreSQL connector cannot read yet"))
}

pub fn open_sink(_: &Endpoint, _: &Cancel) -> Result<Box<dyn Sink>> {
    Err(Error::usage("the PostgreSQL connector cannot write yet"))
}
