//! Turns changes into the rows of a journal.

use rowferry_core::change::{Op, OwnedRow, Row, RowConverter, RowJson};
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
        .with_selection_hint(
            "rename the journal's with --journal-column, or the table's with --rename-column",
        ));
    }
    let own = names.0.iter().zip(own_kinds()).enumerate().map(|(position, (name, kind))| Column {
        nullable: position == OWN_COLUMNS - 1,
        ..Column::new(name, ColumnType::new(kind))
    });
    Ok(own.chain(of_table.into_iter().map(|column| Column::new(column.name, column.column_type))).collect())
}

pub(super) struct Journal {
    converter: RowConverter,
    keys: RowJson,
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
            let name = table.columns[route.target?].name.as_str();
            Some((name, route.mask.is_none() && matches!(route.source, Kind::Json { .. })))
        };
        Self {
            converter: RowConverter::new(Intake {
                routes,
                columns: own.to_vec(),
                key: vec![0],
                ..table.clone()
            }),
            keys: RowJson::new(table.routes.iter().filter_map(key)),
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
        self.json.clear();
        self.keys.write(before, &mut self.json);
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
        let cells = values.cells().chain(std::iter::repeat(None)).take(self.keys.column_count());
        cells.for_each(|cell| out.push(cell.or(Some(Value::Null))));
        Ok(())
    }
}
