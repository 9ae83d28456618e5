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

pub use reader::CsvReader;
pub use settings::Settings;
pub use writer::CsvWriter;

/// A field as a message shows it.
fn shown(text: &[u8]) -> String {
    rowferry_core::Value::Text(text).display()
}
