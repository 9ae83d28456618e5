//! The judges: each database's own client, Python's CSV and JSON readers, and pyarrow.

pub mod columnar;
pub mod csv;
pub mod jsonl;
pub mod mongodb;
mod mysql;
mod postgres;
mod sqlite;

use std::io::{Seek, Write};
use std::process::Command;

use crate::{Family, Rows, Store};

/// What differs between the databases' clients and catalogs.
pub trait Client {
    /// A client that runs the statements on its standard input, stops at an error and prints in UTC.
    fn command(&self, store: &Store) -> Command;
    fn query(&self, store: &Store, sql: &str) -> Vec<Vec<String>>;
    /// Every cell of a table, without loss.
    fn read(&self, store: &Store, table: &str) -> Rows;
    /// A query for the names of all tables.
    fn tables_query(&self) -> &'static str;
    /// A query for the columns of the primary key in order, given the table's name as a literal.
    fn key_query(&self, table: &str) -> String;
    /// A line for each table, column, index, constraint, trigger, comment and grant.
    fn schema(&self, store: &Store) -> Vec<String>;
}

pub fn of(family: Family) -> &'static dyn Client {
    match family {
        Family::Postgres => &postgres::Psql,
        Family::MySql => &mysql::MySqlClient,
        Family::MongoDb => &mongodb::PyMongo,
        Family::Sqlite => &sqlite::SqliteShell,
        Family::Csv => panic!("a folder of CSV files runs no SQL"),
    }
}

/// What the command printed, or what it complained of.
pub fn output(mut command: Command, input: &str) -> Result<String, String> {
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).expect("room for the client's input");
    let output = command.stdin(file).output().expect("the client starts");
    if output.status.success() {
        String::from_utf8(output.stdout).map_err(|error| error.to_string())
    } else {
        let complaint = String::from_utf8_lossy(&output.stderr);
        Err(format!("{complaint:.1000}\nin: {input:.1000}"))
    }
}

/// Runs a script that prints a file as JSON: the column names, and then each row, with null for NULL.
fn read_with_python(script: &str, path: &str, arguments: &[String]) -> Rows {
    let mut command = Command::new(crate::Engine::Csv.client().expect("the test declares its engines"));
    command.env_clear().args(["-I", "-S", "-c", script, path]).args(arguments);
    let output = output(command, "").unwrap_or_else(|error| panic!("Python cannot read {path}: {error}"));
    rows_of_json(&output)
}

fn rows_of_json(output: &str) -> Rows {
    let records: Vec<Vec<Option<String>>> = serde_json::from_str(output).expect("the reader prints JSON");
    let mut records = records
        .into_iter()
        .map(|record| record.into_iter().map(|field| field.unwrap_or_else(|| crate::NULL.into())).collect());
    Rows { columns: records.next().unwrap_or_default(), cells: records.collect() }
}

/// Splits tab-separated lines with backslash escapes, which is what both servers' clients print.
fn split_escaped(output: &str, null: &str) -> Vec<Vec<String>> {
    let cell = |field: &str| if field == null { crate::NULL.into() } else { unescape(field) };
    output.split_terminator('\n').map(|line| line.split('\t').map(cell).collect()).collect()
}

fn unescape(mut field: &str) -> String {
    let mut text = String::with_capacity(field.len());
    while let Some((before, after)) = field.split_once('\\') {
        text.push_str(before);
        text.push(match after.as_bytes()[0] {
            b'0' => '\0',
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            b'v' => '\x0b',
            other => other.into(),
        });
        field = &after[1..];
    }
    text + field
}
