//! CSV, in a dialect that is either declared (ReplicaDB's formats) or detected.
//!
//! Reading goes `split` → `records` → `table` → `reading`; `layout` finds the dialect and the header, and
//! `survey` the types. Writing goes `encode` → `quoting`.

mod dates;
mod declared;
mod detect;
mod dialect;
mod encode;
mod evidence;
mod java;
mod layout;
mod marks;
mod numbers;
mod quoting;
mod reader;
mod reading;
mod records;
mod settings;
mod split;
mod survey;
mod table;
mod writer;

use self::reader::CsvReader;
use self::settings::Settings;
use self::writer::CsvWriter;
use crate::format::Format;

pub const FORMAT: Format = Format {
    name: "csv",
    extensions: &["csv", "tsv"],
    has_types: false,
    reader: |endpoint, input| {
        let settings = Settings::new(endpoint, &input.location)?;
        Ok(Box::new(CsvReader::new(input, settings)))
    },
    writer: |endpoint, location| Ok(Box::new(CsvWriter::new(Settings::new(endpoint, location)?)?)),
};

/// A field as a message shows it.
fn shown(text: &[u8]) -> String {
    rowferry_core::Value::Text(text).display()
}
