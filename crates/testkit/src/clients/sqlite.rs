use std::process::Command;

use super::Client;
use crate::{Family, NULL, Rows, Store};

pub struct SqliteShell;

/// An expression that prints a cell without loss, behind a letter that says how to decode it.
fn lossless(column: &str) -> String {
    let name = Family::Sqlite.quote(column);
    format!(
        "CASE typeof({name}) WHEN 'null' THEN 'n' WHEN 'real' THEN 'r' || hex(ieee754_to_blob({name})) \
         WHEN 'blob' THEN '=\\x' || lower(hex({name})) \
         ELSE iif(instr({name}, char(0)) OR instr({name}, char(30)) OR instr({name}, char(31)), \
                  'h' || hex({name}), '=' || {name}) END"
    )
}

fn decode(cell: &str) -> String {
    let (letter, rest) = cell.split_at(1);
    match letter {
        "n" => NULL.into(),
        "r" => f64::from_bits(u64::from_str_radix(rest, 16).expect("hex digits")).to_string(),
        "h" => {
            let byte = |at| u8::from_str_radix(&rest[at..at + 2], 16).expect("hex digits");
            String::from_utf8((0..rest.len()).step_by(2).map(byte).collect()).expect("SQLite holds UTF-8")
        }
        _ => rest.into(),
    }
}

impl Client for SqliteShell {
    fn command(&self, store: &Store) -> Command {
        let mut command = store.client_program();
        command
            .args(["-init", "/dev/null", "-batch", "-bail", "-ascii", "-nullvalue", NULL])
            .args(["-cmd", ".timeout 60000", "-cmd", "PRAGMA synchronous = OFF"])
            .arg(store.path(Store::SQLITE_FILE));
        command
    }

    fn query(&self, store: &Store, sql: &str) -> Vec<Vec<String>> {
        store
            .sql(sql)
            .split_terminator('\x1e')
            .map(|row| row.split('\x1f').map(String::from).collect())
            .collect()
    }

    fn read(&self, store: &Store, table: &str) -> Rows {
        let columns =
            store.list(&format!("SELECT name FROM pragma_table_xinfo({})", Family::Sqlite.quote_text(table)));
        assert!(!columns.is_empty(), "there is no table {table:?}");
        let list: Vec<_> = columns.iter().map(|column| lossless(column)).collect();
        let mut cells =
            store.query(&format!("SELECT {} FROM {}", list.join(", "), Family::Sqlite.quote(table)));
        for cell in cells.iter_mut().flatten() {
            *cell = decode(cell);
        }
        Rows { columns, cells }
    }

    fn tables_query(&self) -> &'static str {
        "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    }

    fn key_query(&self, table: &str) -> String {
        format!("SELECT name FROM pragma_table_info({table}) WHERE pk ORDER BY pk")
    }

    fn schema(&self, store: &Store) -> Vec<String> {
        store.list(
            "SELECT name || ' ' || coalesce(sql, '') FROM sqlite_master WHERE name NOT GLOB 'sqlite_s*'",
        )
    }
}
