//! What a run did or, in a rehearsal, would do. Its serialised form is the output of `--json`.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub rows: u64,
    pub seconds: f64,
    pub tables: Vec<TableReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableReport {
    pub source: String,
    pub sink: String,
    /// Rows that the sink confirmed; in a rehearsal, rows that were checked.
    pub rows: u64,
    pub bytes: u64,
    pub estimated_rows: Option<u64>,
    pub created: bool,
    pub strategy: &'static str,
    pub readers: usize,
    pub writers: usize,
    pub rows_by_reader: Vec<u64>,
    /// Whether rows travel undecoded.
    pub passthrough: bool,
    pub columns: Vec<ColumnMapping>,
    /// The sink's statements before and after the load.
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub adjusted: Vec<Adjusted>,
    /// Only a rehearsal that checks values gets past a refusal.
    pub refused: Vec<Refused>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ColumnMapping {
    pub source: String,
    pub source_type: String,
    pub sink: String,
    pub sink_type: String,
}

/// Values changed by a loss that the user allowed.
#[derive(Clone, Debug, Serialize)]
pub struct Adjusted {
    pub column: String,
    pub kind: &'static str,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refused {
    pub column: String,
    pub reason: &'static str,
    pub count: u64,
    /// The message for the first such value.
    pub example: String,
    pub hint: Option<String>,
}
