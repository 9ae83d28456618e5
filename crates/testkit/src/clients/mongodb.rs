//! pymongo, driven by `judge_mongodb.py`.

use std::process::Command;

use serde_json::json;

use super::Client;
use crate::{NULL, Rows, Store, Table};

pub struct PyMongo;

impl Client for PyMongo {
    fn command(&self, store: &Store) -> Command {
        let mut command = store.client_program();
        command.args(["-I", "-c", include_str!("judge_mongodb.py")]).env("MONGODB_URL", store.endpoint(""));
        command
    }

    /// Takes an expression for a list of rows or of single cells.
    fn query(&self, store: &Store, expression: &str) -> Vec<Vec<String>> {
        let rows: Vec<Vec<Option<String>>> =
            serde_json::from_str(&store.sql(&format!("show({expression})"))).expect("the judge prints JSON");
        rows.into_iter()
            .map(|row| row.into_iter().map(|cell| cell.unwrap_or(NULL.into())).collect())
            .collect()
    }

    /// Every field but `_id`.
    fn read(&self, store: &Store, table: &str) -> Rows {
        let mut rows = self.query(store, &format!("read({})", json!(table))).into_iter();
        Rows { columns: rows.next().unwrap_or_default(), cells: rows.collect() }
    }

    fn tables_query(&self) -> &'static str {
        "tables()"
    }

    fn key_query(&self, table: &str) -> String {
        format!("key({table})")
    }

    fn schema(&self, store: &Store) -> Vec<String> {
        store.list("schema()")
    }
}

/// Creates the collection if it is missing. The key becomes `_id`, as it does in a copy.
pub fn insert(table: &Table) -> String {
    let types: Vec<String> = table.types.iter().map(|kind| format!("{kind:?}")).collect();
    let all = json!([table.name, table.rows.columns, types, table.key, table.rows.cells]);
    format!("insert(*json.loads({}))", json!(all.to_string()))
}

/// A collection has only the fields that its documents have, and in no certain order.
pub fn read_as(store: &Store, table: &Table) -> Rows {
    let mut rows = PyMongo
        .query(store, &format!("read({}, {})", json!(table.name), json!(table.rows.columns)))
        .into_iter();
    Rows { columns: rows.next().unwrap_or_default(), cells: rows.collect() }
}
