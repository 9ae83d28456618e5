//! A file's rows: the records after the header, each with every field.

use rowferry_core::{Error, HIDDEN_VALUE, Rejected, Result, Value};

use super::layout::Layout;
use super::records::{Record, Records, place};
use super::{Settings, shown};
use crate::bytes::{Input, Pass};

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub input: &'a Input,
    pub settings: &'a Settings,
    pub layout: &'a Layout,
}

pub struct Rows<'a> {
    table: Table<'a>,
    pub records: Records<'a>,
    /// The number of rows that hold only delimiters, and the line of the first.
    pub hollow: Option<(u64, u64)>,
}

impl<'a> Table<'a> {
    /// A value, spelt as messages show it, unless it may be masked.
    pub fn show(self, shown: &str) -> &str {
        if self.settings.hides_values { HIDDEN_VALUE } else { shown }
    }

    /// A record that is no row. Which of its fields are masked cannot be told, so then none is given.
    pub fn rejected(self, reason: Error, record: Record<'_>) -> Rejected {
        let fields = 0..if self.settings.hides_values { 0 } else { record.field_count() };
        let spell = |field| Rejected::spell(Value::Text(record.value(field)?));
        Rejected {
            reason,
            values: fields.map(|field| (format!("field {}", field + 1), spell(field))).collect(),
        }
    }

    pub fn rows(self, pass: Pass) -> Result<Rows<'a>> {
        let mut records = Records::new(self.input, pass, self.settings, &self.layout.dialect)?;
        for _ in 0..self.layout.skipped {
            records.advance()?;
        }
        Ok(Rows { table: self, records, hollow: None })
    }
}

impl Rows<'_> {
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Record<'_>>> {
        let skips = self.table.settings.skips_malformed;
        self.next_row_or(|error, _| if skips { Ok(()) } else { Err(error) })
    }

    /// Shows `malformed` each record with too few or too many fields, after which the next can still be found.
    #[inline]
    pub fn next_row_or(
        &mut self,
        mut malformed: impl FnMut(Error, Record<'_>) -> Result<()>,
    ) -> Result<Option<Record<'_>>> {
        while self.records.advance()? {
            let record = self.records.current();
            let is_usual = record.field_count() == self.table.layout.width && record.value(0).is_some();
            if is_usual && !record.is_empty_line
                || self.is_row().or_else(|error| malformed(error, self.records.current()).map(|()| false))?
            {
                return Ok(Some(self.records.current()));
            }
        }
        Ok(None)
    }

    /// Whether the record in hand is a row, is to be passed over, or is malformed.
    fn is_row(&mut self) -> Result<bool> {
        let Table { input, settings, layout } = self.table;
        let record = self.records.current();
        let count = record.field_count();
        let is_void = |field| record.bytes(field).trim_ascii().is_empty();
        if record.is_empty_line && layout.dialect.skips_empty_lines {
            return Ok(false);
        }
        if !settings.is_declared && layout.width > 1 {
            if count == 1 && is_void(0) && !record.is_quoted(0) {
                return Ok(false);
            }
            // A spreadsheet's empty row looks just like a row of NULLs, so only the user can drop it.
            if layout.dialect.null.is_empty() && (0..count).all(|field| record.value(field).is_none()) {
                if layout.dialect.skips_empty_lines || count < layout.width {
                    return Ok(false);
                }
                self.hollow.get_or_insert((0, record.line)).0 += 1;
            }
        }
        let surplus = (layout.width..count).find(|&field| !is_void(field));
        if count >= layout.width && surplus.is_none() {
            return Ok(true);
        }
        let fields = if count == 1 { "field" } else { "fields" };
        let mut message = format!("the record has {count} {fields}, not {}", layout.width);
        if let Some(field) = surplus {
            message += &format!(": {} is left over", self.table.show(&shown(record.bytes(field))));
        }
        let delimiter = layout.dialect.delimiter.character;
        Err(Error::data(message)
            .with_hint(format!(
                "the delimiter is taken to be {delimiter:?}; a value that holds it or a line break must be in quotes"
            ))
            .context(place(input, record.line)))
    }
}
