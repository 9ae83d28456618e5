//! Filters the rows of a snapshot.

use rowferry_core::{Batch, Collector, Column, ColumnType, Intake, Kind, Reader, Relation, Result, Slice};

use super::Filter;
use crate::intake::BATCH_BYTES;

/// Reads the slice into `out`, without the rows that fail the relation's [filter](Relation::filter) or
/// are not [among](Relation::among) its keys.
pub(crate) fn read(
    reader: &mut dyn Reader,
    relation: &Relation,
    slice: &Slice,
    out: &mut Collector<'_>,
) -> Result<()> {
    if relation.filter.is_none() && relation.among.is_none() {
        return reader.read(relation, slice, out);
    }
    let mut filter = relation.filter.as_ref().map(|text| Filter::new(text, relation)).transpose()?;
    let keys = relation
        .among
        .as_ref()
        .and_then(|keys| Some((keys, relation.columns.iter().position(|own| own.name == keys.column)?)));
    let intake = as_they_are(relation);
    let mut pass_on = |batch: Batch| {
        let columns = batch.columns();
        for row in 0..batch.row_count {
            let cell = |position: usize| Some(columns[position].get(row));
            if keys.is_none_or(|(keys, position)| keys.contains(columns[position].get(row)))
                && filter.as_mut().map_or(Ok(true), |filter| filter.passes(&cell))?
            {
                columns.iter().enumerate().for_each(|(position, cells)| push(out, position, cells.get(row)));
                out.end_row()?;
            }
        }
        Ok(())
    };
    let mut all = Collector::new(&intake, &mut pass_on);
    reader.read(relation, slice, &mut all).and_then(|()| all.flush())
}

#[inline(never)]
fn push(out: &mut Collector<'_>, position: usize, value: rowferry_core::Value<'_>) {
    out.push(position, value);
}

/// An intake that takes every value of the relation, and changes none.
pub(crate) fn as_they_are(relation: &Relation) -> Intake {
    let holder = |column: &Column| match column.kind() {
        Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other => Kind::Dynamic,
        Kind::Bytes { .. } => Kind::BYTES,
        kind => kind.clone(),
    };
    let column = |column: &Column| Column::new(&column.name, ColumnType::new(holder(column)));
    Intake::unchanged(&relation.columns.iter().map(column).collect::<Vec<_>>(), BATCH_BYTES)
}
