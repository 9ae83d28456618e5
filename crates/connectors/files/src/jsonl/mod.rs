//! JSON Lines: one object on each line, whose keys are the columns.
//!
//! No value passes through a parser's own types. `lines` finds each member's text, `survey` learns the keys and
//! their `types` from all lines, and `reader` hands the text on. In a column of JSON, `null` is JSON's own null
//! and a missing key is NULL; in any other, both are NULL.

mod lines;
mod members;
mod reader;
mod survey;
mod types;
mod writer;

use rowferry_core::{Endpoint, Error, Result};

use crate::bytes::Location;
use crate::format::Format;

pub const FORMAT: Format = Format {
    name: "jsonl",
    extensions: &["jsonl", "ndjson"],
    has_types: true,
    reader: |endpoint, input| {
        refuse_csv_options(endpoint, &input.location)?;
        Ok(Box::new(reader::JsonReader::new(endpoint, input)?))
    },
    writer: |endpoint, location| {
        refuse_csv_options(endpoint, location)?;
        Ok(Box::new(writer::JsonWriter::new(endpoint)?))
    },
};

/// ReplicaDB's options file may keep the parameters of a format that it no longer uses.
fn refuse_csv_options(endpoint: &Endpoint, location: &Location) -> Result<()> {
    let options = [
        ("format.delimiter", "a delimiter"),
        ("format.ignoreEmptyLines", "--skip-empty-rows"),
        ("date.order", "--date-order"),
        ("decimal.mark", "--decimal-mark"),
    ];
    match options.into_iter().find(|(key, _)| endpoint.parameter(key).is_some()) {
        Some((_, option)) if !crate::place::is_declared(endpoint) => {
            Err(Error::usage(format!("{option} describes CSV, and {location} is JSON Lines")))
        }
        _ => Ok(()),
    }
}
