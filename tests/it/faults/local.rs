//! Sinks without a server. Their runs are held at the source instead.

use rowferry_testkit::{Address, Rows, Run, Store};
use serde_json::Value;

use super::store::Stored;
use super::trial::{Sink, WAYS, Way, copy_bulky, old_rows};
use crate::handlers;

pub struct SqliteFile<'a> {
    source: &'a Store,
    file: &'a Store,
}

impl<'a> SqliteFile<'a> {
    pub fn new(source: &'a Store, file: &'a Store) -> Self {
        Self { source, file }
    }

    fn stored(&self) -> Stored<'_> {
        Stored { store: self.file, login: self.address(), is_driven: false }
    }
}

impl Sink for SqliteFile<'_> {
    fn address(&self) -> Address {
        self.source.address()
    }

    /// A second run, which is never held, does not wait long for the file.
    fn run(&self, _: &Store, address: &Address) -> Run {
        let patience = if address.port == self.address().port { "?busy_timeout=50" } else { "" };
        copy_bulky(&address.to_string(), &(self.file.endpoint("") + patience))
    }

    fn prepare(&self, way: Way) {
        self.stored().prepare(way);
    }

    fn rows(&self) -> Rows {
        self.stored().rows()
    }

    fn schema(&self) -> Vec<String> {
        self.file.schema()
    }

    fn refusal(&self) -> &'static str {
        "by another connection"
    }
}

/// The example in Python, in the source's folder.
pub struct Handler<'a>(pub &'a Store);

impl Sink for Handler<'_> {
    fn address(&self) -> Address {
        self.0.address()
    }

    fn run(&self, source: &Store, address: &Address) -> Run {
        let handler =
            format!("handler:python3 {}", handlers::file_in_repository("handlers/python/json_lines.py"));
        handlers::rowferry(source).args(["copy", &address.to_string(), &handler, "--table=bulky"])
    }

    fn prepare(&self, _: Way) {
        self.0.write_file("changes.jsonl", "");
    }

    /// Those since the last truncation.
    fn rows(&self) -> Rows {
        let mut rows = old_rows().emptied().rows;
        for line in self.0.read_file("changes.jsonl").lines() {
            let change: Value = serde_json::from_str(line).unwrap();
            let cell = |column: &String| change["after"][column].as_str().unwrap().to_owned();
            match change["op"].as_str() {
                Some("truncate") => rows.cells.clear(),
                _ => rows.cells.push(rows.columns.iter().map(cell).collect()),
            }
        }
        rows
    }

    fn schema(&self) -> Vec<String> {
        Vec::new()
    }

    fn ways(&self) -> &'static [Way] {
        &WAYS[4..]
    }
}
