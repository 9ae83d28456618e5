use crate::{NULL, Rows, Store};

/// Reads a comma-separated file that has a header.
pub fn read(store: &Store, file: &str) -> Rows {
    let mut command = store.client_program();
    command.args(["-I", "-S", "-c", include_str!("read_csv.py")]).arg(store.path(file));
    let output =
        super::output(command, "").unwrap_or_else(|error| panic!("Python cannot read {file}: {error}"));
    let records: Vec<Vec<Option<String>>> = serde_json::from_str(&output).expect("the reader prints JSON");
    let mut records = records
        .into_iter()
        .map(|record| record.into_iter().map(|field| field.unwrap_or_else(|| NULL.into())).collect());
    Rows { columns: records.next().unwrap_or_default(), cells: records.collect() }
}
