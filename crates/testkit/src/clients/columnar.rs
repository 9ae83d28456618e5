use serde_json::json;

use crate::{NULL, Rows, Store, Table};

/// Runs lines of Python in the store's folder, after those of `columnar.py`, and returns what they print.
#[track_caller]
pub fn run(store: &Store, lines: &str, input: &str) -> String {
    let mut command = store.client_program();
    let script = format!("{}\nEXTENSION = '.{}'\n{lines}", include_str!("columnar.py"), store.engine.name());
    command.args(["-I", "-c", &script]).current_dir(store.path(""));
    match super::output(command, input) {
        Ok(output) => output,
        Err(error) => panic!("pyarrow failed: {error}"),
    }
}

pub fn read(store: &Store, file: &str) -> Rows {
    super::rows_of_json(&run(store, &format!("print(json.dumps(spell_rows({})))", json!(file)), ""))
}

pub fn create(store: &Store, file: &str, table: &Table) {
    let column = |(position, name): (usize, &String)| {
        let cells = table.rows.cells.iter().map(|row| Some(&row[position]).filter(|cell| *cell != NULL));
        json!([name, format!("{:?}", table.types[position]), cells.collect::<Vec<_>>()])
    };
    let columns: Vec<_> = table.rows.columns.iter().enumerate().map(column).collect();
    run(store, &format!("create({})", json!(file)), &json!(columns).to_string());
}
