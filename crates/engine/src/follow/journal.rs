//! Turns changes into the rows of a journal.

use rowferry_core::change::{Op, OwnedRow, Row, RowConverter};
use rowferry_core::value::Timestamp;
use rowferry_core::{
    Assumed, Column, ColumnType, Error, Intake, JournalNames, Kind, Rejected, Result, Route, Value,
};

/// A journal's own columns come before the table's.
pub(super) const OWN_COLUMNS: usize = JournalNames::USUAL.len();

/// The source transaction in hand.
#[derive(Default)]
pub(super) struct Transaction {
    pub id: String,
    pub position: String,
    pub committed_at: i64,
}

fn own_kinds() -> [Kind; OWN_COLUMNS] {
    let op = Kind::Text { max_chars: Some(8), padded: false };
    [
        Kind::INT64,
        op,
        Kind::Instant { precision: 6 },
        Kind::TEXT,
        Kind::TEXT,
        Kind::Json { normalized: false },
    ]
}

/// The columns of the journal for a table with these. Its key is the first.
pub(super) fn columns(names: &JournalNames, of_table: Vec<Column>) -> Result<Vec<Column>> {
    let is_taken = |column: &&Column| names.0.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
    if let Some(column) = of_table.iter().find(is_taken) {
        return Err(Error::usage(format!(
            "the column {} has the name of one of the journal's own",
            column.name
        ))
        .with_hint("rename the journal's with --journal-column, or the table's with --rename-column"));
    }
    let own = names.0.iter().zip(own_kinds()).enumerate().map(|(position, (name, kind))| Column {
        nullable: position == OWN_COLUMNS - 1,
        ..Column::new(name, ColumnType::new(kind))
    });
    Ok(own.chain(of_table.into_iter().map(|column| Column::new(column.name, column.column_type))).collect())
}

pub(super) struct Journal {
    converter: RowConverter,
    /// For each of the table's columns, its name as a key in JSON, and whether its values are JSON themselves.
    keys: Vec<(String, bool)>,
    own: OwnedRow,
    json: Vec<u8>,
}

impl Journal {
    /// `own` are the journal's own columns as the sink has them, and `table` is the intake of the others.
    pub fn new(own: &[Column], table: &Intake) -> Self {
        let route = |(position, source)| Route {
            source,
            target: Some(position),
            allowed: Vec::new(),
            mask: None,
            assumed: Assumed::default(),
        };
        let routes = own_kinds().into_iter().enumerate().map(route).collect();
        let key = |route: &Route| {
            let name = serde_json::Value::from(&*table.columns[route.target?].name).to_string();
            Some((name, route.mask.is_none() && matches!(route.source, Kind::Json { .. })))
        };
        Self {
            converter: RowConverter::new(Intake {
                routes,
                columns: own.to_vec(),
                key: vec![0],
                ..table.clone()
            }),
            keys: table.routes.iter().filter_map(key).collect(),
            own: OwnedRow::default(),
            json: Vec::new(),
        }
    }

    /// Appends the journal's row for a change whose rows are converted already. A delete's has the old values.
    pub fn write(
        &mut self,
        (sequence, transaction): (i64, &Transaction),
        (op, before, after): (Op, Row<'_>, Row<'_>),
        out: &mut OwnedRow,
    ) -> Result<(), Box<Rejected>> {
        let (name, values) = match op {
            Op::Insert | Op::Read => ("insert", after),
            Op::Update | Op::UpdateMatching => ("update", after),
            Op::Delete | Op::DeleteMatching => ("delete", before),
            Op::Truncate => ("truncate", Row::default()),
        };
        self.write_json(before);
        self.own.clear();
        for value in [
            Value::Int(sequence),
            Value::Text(name.as_bytes()),
            Value::Instant(Timestamp(transaction.committed_at)),
            Value::Text(transaction.id.as_bytes()),
            Value::Text(transaction.position.as_bytes()),
            if before.is_empty() { Value::Null } else { Value::Text(&self.json) },
        ] {
            self.own.push(Some(value));
        }
        self.converter.convert(self.own.row(), out)?;
        let cells = values.cells().chain(std::iter::repeat(None)).take(self.keys.len());
        cells.for_each(|cell| out.push(cell.or(Some(Value::Null))));
        Ok(())
    }

    fn write_json(&mut self, row: Row<'_>) {
        let (out, mut text) = (&mut self.json, Vec::new());
        out.clear();
        out.push(b'{');
        for ((key, is_json), cell) in self.keys.iter().zip(row.cells()) {
            let Some(value) = cell else { continue };
            out.extend_from_slice(if out.len() > 1 { b"," } else { b"" });
            out.extend_from_slice(key.as_bytes());
            out.push(b':');
            text.clear();
            value.write_text(&mut text);
            let is_bare = match value {
                Value::Bool(_) | Value::Int(_) | Value::Decimal(_) => true,
                Value::Float32(_) | Value::Float64(_) | Value::Number(_) => {
                    text.last().is_some_and(u8::is_ascii_digit)
                }
                Value::Text(_) => *is_json,
                _ => false,
            };
            match value {
                Value::Null => out.extend_from_slice(b"null"),
                _ if is_bare => out.extend_from_slice(&text),
                _ => serde_json::to_writer(&mut *out, &Rejected::spell(value))
                    .expect("a vector takes any text"),
            }
        }
        out.push(b'}');
    }
}
