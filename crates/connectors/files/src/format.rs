//! What a file format implements, and which format a file has.

use rowferry_core::{
    Batches, Cancel, Collector, Endpoint, Error, LoadPlan, LoadRequest, Relation, Result, Selection, Wanted,
};

use crate::bytes::{Input, Location, Output};
use crate::csv;

/// The extensions, under any compression, of the files that are tables in a folder.
pub const EXTENSIONS: [&str; 2] = ["csv", "tsv"];
pub const NEW_EXTENSION: &str = "csv";

/// Reads the one table of a file. The calls come in the order in which they are listed.
pub trait ReadTable: Send {
    fn input(&mut self) -> &mut Input;

    fn describe(&mut self, selection: &Selection) -> Result<Relation>;

    /// See [`Source::settle`](rowferry_core::Source::settle).
    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()>;

    fn read(&mut self, out: &mut Collector<'_>) -> Result<()>;
}

/// Writes the one table of a file.
pub trait WriteTable: Send {
    /// The rows are to follow the `old` content, if there is any. The plan says whether they do, by `starts_empty`.
    fn plan(&mut self, request: &LoadRequest<'_>, label: String, old: Option<&Input>) -> Result<LoadPlan>;

    /// Returns the number of rows.
    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>, output: &mut Output) -> Result<u64>;
}

pub fn reader(endpoint: &Endpoint, location: Location, cancel: &Cancel) -> Result<Box<dyn ReadTable>> {
    require_csv(endpoint, &location)?;
    let settings = csv::Settings::new(endpoint, &location)?;
    Ok(Box::new(csv::CsvReader::new(Input::open(location, cancel)?, settings)))
}

pub fn writer(endpoint: &Endpoint, location: &Location) -> Result<Box<dyn WriteTable>> {
    require_csv(endpoint, location)?;
    Ok(Box::new(csv::CsvWriter::new(csv::Settings::new(endpoint, location)?)?))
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
