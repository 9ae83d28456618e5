//! A row that is left out of a copy.

use crate::{Batch, Column, Error, Result, Value};

#[derive(Clone, Debug)]
pub struct Rejected {
    pub reason: Error,
    /// Names, and values in their text form. Masks have been applied.
    pub values: Vec<(String, Option<String>)>,
}

/// Takes a rejected row. An error means that no more may be left out, and the load has failed.
pub type Reject<'a> = &'a (dyn Fn(Rejected) -> Result<()> + Sync);

impl Rejected {
    pub fn new(reason: Error, columns: &[Column], batch: &Batch, row: usize) -> Self {
        let cells = columns.iter().zip(batch.columns());
        let values = cells.map(|(column, cells)| (column.name.clone(), Self::spell(cells.get(row))));
        Self { reason, values: values.collect() }
    }

    /// The whole value. Text that is not UTF-8 is spelt as bytes.
    pub fn spell(value: Value<'_>) -> Option<String> {
        let mut text = Vec::new();
        value.write_text(&mut text);
        let spelt = String::from_utf8(text).map(Some);
        spelt
            .unwrap_or_else(|invalid| Self::spell(Value::Bytes(invalid.as_bytes())))
            .filter(|_| value != Value::Null)
    }
}
