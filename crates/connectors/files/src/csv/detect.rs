//! Judges, from a file's first records, where its table starts and whether it has a header.

use rowferry_core::{Error, Result};

use super::Settings;
use super::dialect::Dialect;
use super::records::Records;
use super::survey::Class;
use crate::bytes::{Input, Pass};

const SAMPLE_RECORDS: usize = 200;
const SAMPLE_BYTES: u64 = 1 << 20;
const MOST_TITLE_RECORDS: usize = 20;

/// A file's first records, as one dialect reads them.
pub struct Sample {
    pub rows: Vec<Row>,
    /// What stopped it early.
    pub failure: Option<Error>,
    pub byte_count: u64,
    pub is_whole_file: bool,
}

pub struct Row {
    pub cells: Vec<Cell>,
    pub line: u64,
    pub is_empty_line: bool,
}

pub struct Cell {
    pub text: String,
    pub is_quoted: bool,
}

impl Cell {
    fn is_filled(&self) -> bool {
        self.is_quoted || !self.text.trim().is_empty()
    }

    fn class(&self) -> Class {
        Class::of(self.text.trim().as_bytes())
    }

    fn is_padded(&self) -> bool {
        !self.is_quoted && self.text.starts_with(' ')
    }

    fn is_year(&self) -> bool {
        self.text.trim().parse::<u16>().is_ok_and(|year| (1900..=2100).contains(&year))
    }
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_filled()).count()
    }

    /// The number of cells up to the last one that holds anything.
    pub fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.text.trim().is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether a space follows each of its delimiters.
    pub fn is_padded(&self) -> bool {
        self.used() > 1 && self.cells[1..self.used()].iter().all(Cell::is_padded)
    }

    pub fn is_blank_line(&self) -> bool {
        self.cells.len() == 1 && self.filled() == 0
    }
}

impl Sample {
    pub fn read(input: &Input, settings: &Settings, dialect: &Dialect) -> Result<Self> {
        // A name that spells the NULL text is a name all the same.
        let dialect = Dialect { null: String::new(), empty_is_null: true, ..dialect.clone() };
        let mut records = Records::new(input, Pass::Sample, settings, &dialect)?;
        let mut sample = Self { rows: Vec::new(), failure: None, byte_count: 0, is_whole_file: false };
        while sample.rows.len() < SAMPLE_RECORDS && sample.byte_count < SAMPLE_BYTES {
            match records.advance() {
                Ok(true) => {}
                ended => {
                    (sample.is_whole_file, sample.failure) = (ended.is_ok(), ended.err());
                    break;
                }
            }
            let record = records.current();
            let cell = |field| {
                // Enough for any name, and to tell what kind of value it is.
                let bytes = record.bytes(field);
                let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]).into_owned();
                Cell { text, is_quoted: record.is_quoted(field) }
            };
            let cells = (0..record.field_count()).map(cell).collect();
            sample.rows.push(Row { cells, line: record.line, is_empty_line: record.is_empty_line });
            sample.byte_count = records.bytes_read();
        }
        Ok(sample)
    }
}

/// The number of rows above the header: empty ones, a title or export details.
///
/// Rows that hold anything are passed over only if they cannot be a part of the table: they are narrower than
/// a row of names below them, and either an empty row parts them from it or typed values follow it.
pub fn title_rows(rows: &[Row]) -> usize {
    let first = rows.iter().position(|row| row.filled() > 0).unwrap_or(0);
    let width = rows.iter().map(Row::used).max().unwrap_or(0);
    let Some(header) = rows.iter().take(MOST_TITLE_RECORDS).position(|row| row.filled() >= width) else {
        return first;
    };
    if header <= first || rows[header].cells[..width].iter().any(|cell| cell.class() != Class::Text) {
        return first;
    }
    let (above, below) = (&rows[first..header], &rows[header + 1..]);
    let is_set_apart = rows[header - 1].filled() == 0 && fit(below, &rows[header]);
    // As over a column of row numbers.
    let lacks_first_name = |row: &Row| row.filled() + 1 == width && !row.cells[0].is_filled();
    let is_sparse = |row: &Row| {
        (row.filled() <= 1 || row.filled() * 2 <= width && row.cells.len() >= width) && !lacks_first_name(row)
    };
    let has_typed_column = || (0..width).any(|field| column_class(below, field).is_some());
    if is_set_apart || above.iter().all(is_sparse) && has_typed_column() { header } else { first }
}

/// Whether rows are another table rather than a file's details: their first has only names of the header, or
/// is all text above typed values.
pub fn is_table(rows: &[Row], header: &Row) -> bool {
    let rows: Vec<&Row> = rows.iter().filter(|row| row.filled() > 1).collect();
    let [first, below @ ..] = &rows[..] else { return false };
    let is_name = |cell: &Cell| header.cells.iter().any(|name| name.text.trim() == cell.text.trim());
    let is_typed = |field: usize| {
        let mut classes = below.iter().map(|row| row.cells.get(field).map_or(Class::Text, Cell::class));
        classes.next().is_some_and(|class| class != Class::Text && classes.all(|other| other == class))
    };
    let names = &first.cells[..first.used()];
    !below.is_empty() && names.iter().all(is_name)
        || below.len() > 1
            && names.iter().all(|cell| cell.class() == Class::Text)
            && (0..names.len()).any(is_typed)
}

/// Whether the rows have the fields of `first`, give or take empty ones at the end.
pub fn fit(rows: &[Row], first: &Row) -> bool {
    let fits = |row: &Row| row.cells.len() >= first.used() && row.used() <= first.cells.len();
    rows.iter().all(|row| row.is_blank_line() || fits(row))
}

/// Whether a space follows the delimiters of a table, read as if none did. That reading takes a quote after a
/// space for text, so only a row's first delimiter is sure to be one.
pub fn is_padded(rows: &[Row]) -> bool {
    rows.first().is_some_and(Row::is_padded) && column(rows, 1).all(Cell::is_padded)
}

pub enum FirstRow {
    Names,
    Values,
    /// Years above numbers that are not years.
    Unclear,
}

/// The first row is taken for values only if it agrees with every column that has a type.
pub fn judge_first_row(first: &Row, below: &[Row]) -> FirstRow {
    let cells = first.cells.iter().enumerate().filter(|(_, cell)| !cell.text.trim().is_empty());
    if below.iter().all(Row::is_blank_line) {
        let has_value = cells.clone().any(|(_, cell)| !cell.is_quoted && cell.class() != Class::Text);
        return if has_value { FirstRow::Values } else { FirstRow::Names };
    }
    let mut verdict = FirstRow::Names;
    for (field, cell) in cells {
        let Some(class) = column_class(below, field) else { continue };
        let mut values = column(below, field);
        if cell.class() != class || cell.is_quoted && !values.clone().any(|value| value.is_quoted) {
            return FirstRow::Names;
        }
        if !cell.is_year() || values.any(Cell::is_year) {
            verdict = FirstRow::Values;
        } else if matches!(verdict, FirstRow::Names) {
            verdict = FirstRow::Unclear;
        }
    }
    verdict
}

fn column(rows: &[Row], field: usize) -> impl Iterator<Item = &Cell> + Clone {
    rows.iter().filter_map(move |row| row.cells.get(field)).filter(|cell| !cell.text.trim().is_empty())
}

/// The class that all of a column's values share, unless that is text.
fn column_class(rows: &[Row], field: usize) -> Option<Class> {
    let mut classes = column(rows, field).map(Cell::class);
    classes.next().filter(|&first| first != Class::Text && classes.all(|class| class == first))
}
