//! The store of a single node.

use std::fs::File;
use std::path::PathBuf;

use rowferry_core::{Error, Result};
use rowferry_local::platform::Opening;
use rusqlite::types::{Value, ValueRef};

use super::{Cell, Connection, Opener, Row};

const SETUP: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";

pub fn opener(path: PathBuf) -> Opener {
    // SQLite gives its other files the permissions of this one. If it exists or cannot be made, opening it tells.
    let _ = File::options().write(true).create_new(true).private().open(&path);
    Box::new(move || {
        let connection = rusqlite::Connection::open(&path).map_err(failed)?;
        connection.execute_batch(SETUP).map_err(failed)?;
        Ok(Box::new(connection))
    })
}

fn failed(cause: rusqlite::Error) -> Error {
    Error::server(cause.to_string())
}

fn value(cell: &Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Integer(number) => Value::Integer(*number),
        Cell::Text(text) => Value::Text(text.clone()),
    }
}

impl Connection for rusqlite::Connection {
    fn query(&mut self, sql: &str, arguments: &[Cell]) -> Result<Vec<Row>> {
        let mut statement = self.prepare(sql).map_err(failed)?;
        let width = statement.column_count();
        let cell = |value: ValueRef<'_>| match value {
            ValueRef::Integer(number) => Cell::Integer(number),
            ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
            _ => Cell::Null,
        };
        let rows = statement.query_map(rusqlite::params_from_iter(arguments.iter().map(value)), |row| {
            (0..width).map(|column| row.get_ref(column).map(cell)).collect()
        });
        rows.and_then(Iterator::collect).map_err(failed)
    }

    fn begin(&mut self) -> Result<()> {
        self.execute_batch("BEGIN IMMEDIATE").map_err(failed)
    }
}
