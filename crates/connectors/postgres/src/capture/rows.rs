//! The old and the new row of a change, as cells.

use rowferry_core::change::{Changes, Op, Span};
use rowferry_core::{Error, Result, Value};

use super::binding::Binding;
use super::message::{Field, Heading, Tuples};
use super::position::Transaction;
use super::table::{Lane, Table, needs_copy};
use super::tables::Tables;
use super::values;

/// The rows of one change, by the columns of one table.
pub struct Rows<'a> {
    pub message: &'a [u8],
    pub tuples: &'a Tuples,
    pub heading: &'a Heading,
    pub binding: &'a Binding,
}

/// A cell that is given: a text, or NULL.
type Given<'a> = Option<Option<&'a [u8]>>;

impl<'a> Rows<'a> {
    #[inline(always)]
    fn given(&self, field: Option<&Field>) -> Given<'a> {
        match field? {
            Field::Null => Some(None),
            Field::Unchanged => None,
            Field::Text(range) => Some(Some(&self.message[range.clone()])),
        }
    }

    #[inline(always)]
    fn old(&self, source: usize) -> Given<'a> {
        let is_given = self.tuples.is_old_whole || self.heading.columns[source].is_identity;
        self.given(self.tuples.old.get(source).filter(|_| is_given))
    }

    #[inline(always)]
    fn newer(&self, source: usize) -> Given<'a> {
        self.given(self.tuples.new.get(source)).or_else(|| self.old(source))
    }

    /// The first column whose definition does not allow the new row's value, and that value.
    #[inline]
    fn misfit(&self, lanes: &[Lane]) -> Option<(usize, Option<&'a [u8]>)> {
        lanes.iter().zip(&self.binding.sources).enumerate().find_map(|(position, (lane, source))| {
            let value = self.given(self.tuples.new.get((*source)?))?;
            let fits = match value {
                None => lane.nullable,
                Some(text) => lane.labels.as_ref().is_none_or(|labels| labels.contains(text)),
            };
            (!fits).then_some((position, value))
        })
    }

    /// Widens the table to take the change, or stops it. Returns whether it goes on.
    #[inline]
    pub fn make_fit(
        &self,
        op: Op,
        number: usize,
        tables: &mut Tables,
        transaction: Transaction,
        out: &mut Changes,
    ) -> Result<bool> {
        let table = &mut tables.all[number];
        let lacks_value =
            || self.binding.sources.iter().flatten().any(|&source| self.newer(source).is_none());
        if op != Op::Insert && !self.binding.names_rows
            || op == Op::Update && table.followed.needs_whole_rows && lacks_value()
        {
            table.unless_stopped::<()>(
                needs_copy("its replica identity no longer gives the values that are needed"),
                out,
            )?;
            return Ok(false);
        }
        if self.misfit(&table.lanes).is_none() {
            return Ok(true);
        }
        tables.catch_up(number, transaction, out)?;
        let table = &mut tables.all[number];
        while let Some((position, value)) = self.misfit(&table.lanes).filter(|_| !table.is_stopped) {
            let verdict = table.admit(&mut tables.session, position, value, out);
            table.unless_stopped(verdict, out)?;
        }
        Ok(!table.is_stopped)
    }

    /// Returns the old row and the new.
    #[inline]
    pub fn write(&self, table: &Table, scratch: &mut Vec<u8>, out: &mut Changes) -> Result<(Span, Span)> {
        let (mut before, mut after) = Default::default();
        if !self.tuples.old.is_empty() {
            before = self.push(table, Self::old, scratch, out)?;
        }
        if !self.tuples.new.is_empty() {
            after = self.push(table, Self::newer, scratch, out)?;
        }
        Ok((before, after))
    }

    #[inline(always)]
    fn push(
        &self,
        table: &Table,
        side: impl Fn(&Self, usize) -> Given<'a>,
        scratch: &mut Vec<u8>,
        out: &mut Changes,
    ) -> Result<Span> {
        for (position, (lane, source)) in table.lanes.iter().zip(&self.binding.sources).enumerate() {
            match source.and_then(|source| side(self, source)) {
                None => out.push_cell(None),
                Some(None) => out.push_cell(Some(Value::Null)),
                Some(Some(text)) => {
                    let value = values::parse(lane.decoder, text, scratch)
                        .ok_or_else(|| unreadable_value(table, position))?;
                    out.push_cell(Some(value));
                }
            }
        }
        Ok(out.end_row())
    }
}

#[cold]
fn unreadable_value(table: &Table, position: usize) -> Error {
    let column = &table.bookmark.layout.columns[position];
    Error::data(format!(
        "table {}: the log has a value for the column {} that is not a valid {}",
        table.followed.table, column.name, column.type_name
    ))
}
