//! The file connector: CSV files and pipes.
//!
//! `bytes` knows where bytes come from and go to, and nothing of what they mean; each format knows the reverse.

mod bytes;
mod csv;

use rowferry_core::{Cancel, Endpoint, Error, Result, Sink, Source};

use crate::bytes::{Input, Location};

const ENGINE: &str = "file";

pub fn open_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
    let location = Location::of_source(&endpoint.url)?;
    require_csv(endpoint, &location)?;
    let settings = csv::Settings::new(endpoint, &location)?;
    Ok(Box::new(csv::CsvSource::new(Input::open(location, cancel)?, settings)))
}

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    let location = Location::of_sink(&endpoint.url)?;
    require_csv(endpoint, &location)?;
    let settings = csv::Settings::new(endpoint, &location)?;
    Ok(Box::new(csv::CsvSink::new(location, settings, cancel)?))
}

fn require_csv(endpoint: &Endpoint, location: &Location) -> Result<()> {
    let unsupported = || Error::usage(format!("{location} is not a CSV file, and only csv is supported"));
    match (endpoint.parameter("file.format").map(str::trim), location.extension().as_deref()) {
        (Some(format), _) if format.eq_ignore_ascii_case("csv") => Ok(()),
        (Some(format), _) => {
            Err(Error::usage(format!("cannot use the file format \"{format}\": only csv is supported")))
        }
        (None, Some("db" | "sqlite" | "sqlite3")) => {
            Err(unsupported().with_hint(format!("for an SQLite database, write sqlite:{location}")))
        }
        (None, Some("parquet" | "orc" | "json" | "jsonl" | "ndjson" | "avro" | "xlsx" | "xls" | "zip")) => {
            Err(unsupported())
        }
        (None, Some("bz2" | "xz" | "lz4")) => {
            Err(Error::usage(format!("{location} is compressed in a way that is not supported"))
                .with_hint("use .gz or .zst, or - to go through a pipe"))
        }
        (None, _) => Ok(()),
    }
}
