//! Turns batches into lines. One search through each column's text finds the few cells that need a closer look.

use rowferry_core::value::Decimal;
use rowferry_core::{Batch, Cells, LoadPlan, Result, Value, row_label};

use super::dialect::USUAL_DELIMITERS;
use super::marks::Marks;
use super::quoting::{Content, Quoting, Unwritable};
use super::survey::Class;
use super::{Settings, java};

/// Text is handed on in pieces that stay in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;

const SHORT_TEXT_BYTES: usize = 48;

pub struct Encoder<'a> {
    plan: &'a LoadPlan,
    quoting: Quoting,
    is_declared: bool,
    /// Whether numbers, dates and the like never need quotes or escapes.
    has_bare_values: bool,
    has_bare_bytes: bool,
}

/// One column of a batch, with the search for special characters that runs through all its text.
struct Lane<'a> {
    cells: &'a Cells<'a>,
    marks: Marks<'a, 8>,
    /// The cell that holds this position is looked at closely.
    next_mark: usize,
    /// Where the next cell's text starts.
    offset: usize,
}

impl<'a> Encoder<'a> {
    pub fn new(settings: &Settings, plan: &'a LoadPlan) -> Self {
        let quoting = Quoting::new(settings, plan.columns.len());
        Self {
            plan,
            is_declared: settings.is_declared,
            has_bare_values: quoting
                .spares_all(|next| next.is_ascii_alphanumeric() || " +-.:".contains(next)),
            has_bare_bytes: quoting.spares_all(|next| next.is_ascii_hexdigit() || "\\x".contains(next)),
            quoting,
        }
    }

    /// Quotes any name that detection would not take for one as it stands.
    pub fn header(&self, out: &mut Vec<u8>) -> Result<()> {
        for (position, column) in self.plan.columns.iter().enumerate() {
            if position > 0 {
                self.quoting.dialect.delimiter.write(out);
            }
            let name = &column.name;
            let is_odd = name.contains(USUAL_DELIMITERS)
                || name.trim() != name
                || Class::of(name.as_bytes()) != Class::Text;
            let content = if is_odd && !self.is_declared {
                Content::Misleading
            } else {
                self.at_start(name.as_bytes())
            };
            let written = self.quoting.write(name.as_bytes(), content, out);
            written.map_err(|unwritable| unwritable.explain(format!("the column name {name:?}")))?;
        }
        out.extend_from_slice(self.quoting.dialect.line_end.as_bytes());
        Ok(())
    }

    /// Spells the batch's rows in `out`, which `flush` empties of whole rows from time to time and at the end.
    pub fn rows(
        &self,
        batch: &Batch,
        out: &mut Vec<u8>,
        flush: &mut dyn FnMut(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let cells = batch.columns();
        // The first cell is always looked at, since it may be the start of the file.
        let lane = |cells| Lane {
            cells,
            marks: self.quoting.needles.find(Cells::all_bytes(cells), 0),
            next_mark: 0,
            offset: 0,
        };
        let mut lanes: Vec<Lane<'_>> = cells.iter().map(lane).collect();
        let dialect = &self.quoting.dialect;
        let (delimiter, line_end) = (dialect.delimiter, dialect.line_end.as_bytes());
        let loses_empty_lines = lanes.len() == 1 && dialect.skips_empty_lines;
        let mut scratch = Vec::new();
        for row in 0..batch.row_count {
            let row_start = out.len();
            for (position, lane) in lanes.iter_mut().enumerate() {
                if let Err(unwritable) = self.write_cell(lane, row, &mut scratch, out) {
                    return Err(unwritable.explain(self.describe(&cells, row, position)));
                }
                delimiter.write(out);
            }
            // Where an empty line would be skipped, a spare delimiter keeps the row and reads as nothing.
            if !(loses_empty_lines && out.len() == row_start + delimiter.width()) {
                out.truncate(out.len() - delimiter.width());
            }
            match line_end {
                [byte] => out.push(*byte),
                _ => out.extend_from_slice(line_end),
            }
            if out.len() >= CHUNK_BYTES || row + 1 == batch.row_count {
                flush(out)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_cell(
        &self,
        lane: &mut Lane<'_>,
        row: usize,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unwritable> {
        match lane.cells.get(row) {
            Value::Null if self.quoting.dialect.null.is_empty() => {}
            Value::Text(text) => {
                let onward = &lane.cells.all_bytes()[lane.offset..];
                lane.offset += text.len();
                if lane.next_mark < lane.offset || !self.quoting.spares(text) {
                    return self.write_marked(lane, row, text, out);
                }
                // Copying a fixed length and cutting it back needs neither a call nor a branch on the length.
                let end = out.len() + text.len();
                match onward.first_chunk::<SHORT_TEXT_BYTES>() {
                    Some(chunk) if text.len() <= SHORT_TEXT_BYTES => out.extend_from_slice(chunk),
                    _ => out.extend_from_slice(text),
                }
                out.truncate(end);
            }
            Value::Int(int) if self.has_bare_values => Decimal { unscaled: int.into(), scale: 0 }.write(out),
            Value::Decimal(decimal) if self.has_bare_values => decimal.write(out),
            Value::Date(date) if self.has_bare_values => date.write(out),
            _ => return self.write_value(lane.cells, row, scratch, out),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_marked(
        &self,
        lane: &mut Lane<'_>,
        row: usize,
        text: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Unwritable> {
        if lane.next_mark < lane.offset {
            lane.marks.skip_to(lane.offset);
            lane.next_mark = lane.marks.next().unwrap_or(usize::MAX);
        }
        self.quoting.write(text, if row == 0 { self.at_start(text) } else { Content::Text }, out)
    }

    #[inline(never)]
    fn write_value(
        &self,
        cells: &Cells<'_>,
        row: usize,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), Unwritable> {
        let value = cells.get(row);
        let (is_bare, content) = match value {
            Value::Null => {
                self.quoting.write_null(out);
                return Ok(());
            }
            Value::Int(_) | Value::Float32(_) | Value::Float64(_) | Value::Decimal(_) | Value::Number(_) => {
                (self.has_bare_values, Content::Number)
            }
            Value::Bits([]) => (false, Content::Text),
            Value::Bytes(_) => (self.has_bare_bytes, Content::Text),
            _ => (self.has_bare_values, Content::Text),
        };
        let spell = |out| if self.is_declared { java::write_text(value, out) } else { value.write_text(out) };
        if is_bare {
            spell(out);
            return Ok(());
        }
        scratch.clear();
        spell(scratch);
        self.quoting.write(scratch, content, out)
    }

    /// At the start of a file, a reader looks for a byte-order mark and a `sep=` line.
    fn at_start(&self, text: &[u8]) -> Content {
        let misleads =
            text.starts_with("\u{feff}".as_bytes()) || !self.is_declared && text.starts_with(b"sep=");
        if misleads { Content::Misleading } else { Content::Text }
    }

    /// Describes the first cell that holds the character.
    pub fn find(&self, batch: &Batch, character: char) -> Option<String> {
        let cells = batch.columns();
        let mut places =
            (0..batch.row_count).flat_map(|row| (0..cells.len()).map(move |position| (row, position)));
        let (row, position) = places.find(|&(row, position)| {
            matches!(cells[position].get(row), Value::Text(text) if String::from_utf8_lossy(text).contains(character))
        })?;
        Some(self.describe(&cells, row, position))
    }

    #[cold]
    fn describe(&self, cells: &[Cells<'_>], row: usize, position: usize) -> String {
        let shown = |position: usize| cells[position].get(row).display();
        let label = row_label(&self.plan.columns, &self.plan.key, shown);
        format!("column {}, {label}: {}", self.plan.columns[position].name, shown(position))
    }
}
