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
mod reading;
mod records;
mod settings;
mod sink;
mod source;
mod split;
mod survey;
mod table;

pub use settings::Settings;
pub use sink::CsvSink;
pub use source::CsvSource;

/// A field as a message shows it.
fn shown(text: &[u8]) -> String {
    rowferry_core::Value::Text(text).display()
}
