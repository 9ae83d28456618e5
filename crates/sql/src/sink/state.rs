//! A pipeline's state, as a table of the sink, so that it commits with the rows that it describes.

use rowferry_core::{Entry, Forgone, StateChange, short_hash};

use crate::{Dialect, Row, TableId};

pub(super) fn table_name(pipeline: &str) -> String {
    format!("_rowferry_state_{}", short_hash([pipeline]))
}

/// The entry that names the locks of the last run's further writers. The engine never sees it.
///
/// A commit can take effect after its client has gone. Only when those locks are free is the state final.
pub(super) const WRITERS: &str = "writers";

/// The entry that says how a table is being altered, which the engine never sees either.
pub(crate) const INTENT: &str = "altering";

/// The same for the foreign keys that are to be added again.
pub(crate) const SET_ASIDE: &str = "keys set aside";

/// The key holds a hash of the table's name, since engines limit a key's length and may ignore letter case.
pub(super) fn create(dialect: &impl Dialect, table: &TableId) -> String {
    let text = dialect.long_text();
    let columns = format!(
        "table_hash char(16) NOT NULL, entry varchar(64) NOT NULL, table_name {text}, content {text}, \
         PRIMARY KEY (table_hash, entry)"
    );
    format!(
        "CREATE TABLE IF NOT EXISTS {} ({columns}) {}",
        dialect.table(table),
        dialect.table_options(&[], &[])
    )
}

pub(super) fn select(dialect: &impl Dialect, table: &TableId) -> String {
    format!("SELECT table_name, entry, content FROM {}", dialect.table(table))
}

pub(super) fn entry(row: Row) -> Entry {
    let mut cells = row.into_iter().map(Option::unwrap_or_default);
    let [table, name, value] = std::array::from_fn(|_| cells.next().unwrap_or_default());
    Entry { table, name, value }
}

/// Keeps what a unit goes without beside one of its own `changes`, for a run that resumes after it.
pub(super) fn forgone(all: &[Forgone], changes: &[StateChange]) -> Option<StateChange> {
    let table = changes.iter().filter(|_| !all.is_empty()).find_map(|change| match change {
        StateChange::Put(entry) if !entry.table.is_empty() => Some(entry.table.clone()),
        _ => None,
    })?;
    let value = serde_json::to_string(all).expect("texts have a JSON form");
    Some(StateChange::Put(Entry { table, name: Forgone::ENTRY.to_owned(), value }))
}

/// All forgetting comes before all putting.
pub(super) fn apply(dialect: &impl Dialect, state: &TableId, changes: &[StateChange]) -> Vec<String> {
    let (state, mut statements, mut rows) = (dialect.table(state), Vec::new(), Vec::new());
    let mut keys = Vec::new();
    for change in changes {
        match change {
            StateChange::Forget { table, prefix } => {
                let of_table = table
                    .as_ref()
                    .map(|table| format!("table_hash = '{}' AND ", short_hash([table.as_str()])));
                statements.push(format!(
                    "DELETE FROM {state} WHERE {}entry LIKE '{prefix}%'",
                    of_table.unwrap_or_default()
                ));
            }
            StateChange::Put(Entry { table, name, value }) => {
                let [hash, name, table, value] =
                    [&short_hash([table.as_str()]), name, table, value].map(|text| dialect.literal(text));
                keys.push(format!("table_hash = {hash} AND entry = {name}"));
                rows.push(format!("({hash}, {name}, {table}, {value})"));
            }
        }
    }
    if dialect.has_upsert() {
        statements.extend(rows.chunks(500).map(|rows| dialect.put_state(&state, &rows.join(", "))));
    } else {
        let put = |(key, row)| {
            [format!("DELETE FROM {state} WHERE {key}"), format!("INSERT INTO {state} VALUES {row}")]
        };
        statements.extend(keys.iter().zip(&rows).flat_map(put));
    }
    statements
}
