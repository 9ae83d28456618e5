//! One file's columns and rows. Its groups of rows can be read side by side.

use rowferry_core::{Collector, ColumnType, Error, ErrorKind, Kind, Relation, Result, Selection, Wanted};

use super::containment::decoding;
use super::values::Values;
use super::{Footer, Outline, Settings};
use crate::bytes::{Input, Ranges};
use crate::format::{self, Piece, ReadTable, WHOLE};

/// What a cell takes in a batch, at the least.
const CELL_BYTES: u64 = 8;
/// Readers that each hold more than the first are so few that together they hold no more than the second.
const HEAVY_READER_BYTES: u64 = 24 << 20;
const HEAVY_READERS_BYTES: u64 = 160 << 20;

pub struct Reader<F> {
    input: Input,
    settings: Settings,
    footer: Option<F>,
    /// For each of the relation's columns, its position in the file.
    selected: Vec<usize>,
}

impl<F: Footer> Reader<F> {
    pub fn new(input: Input, settings: Settings) -> Self {
        Self { input, settings, footer: None, selected: Vec::new() }
    }

    fn footer(&self) -> &F {
        self.footer.as_ref().expect("the file has been described")
    }

    /// Gives `take` the values of the columns and their number of rows, a batch at a time.
    fn scan(
        &self,
        piece: Piece,
        columns: &[usize],
        mut take: impl FnMut(&[Values<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        let (file, outline, location) = (self.input.ranges()?, self.footer().outline(), &self.input.location);
        let mut stored = columns.to_vec();
        stored.sort_unstable();
        stored.dedup();
        let groups = outline.group_rows.iter().enumerate();
        for (group, &rows) in groups.filter(|&(group, &rows)| rows > 0 && piece.contains(&(group as u64))) {
            let mut batches = decoding::<F, _>(location, || self.footer().read_group(&file, group, &stored))?;
            let mut rows_read = 0;
            while let Some(arrays) = decoding::<F, _>(location, || batches.next().transpose())? {
                let values = |column: &usize| {
                    let array = arrays[stored.partition_point(|other| other < column)].as_ref();
                    let column = &outline.columns[*column];
                    Values::new(column, array, outline.calendar)
                        .map_err(|error| error.context(format!("column {}", column.name)))
                };
                let values: Vec<_> = decoding::<F, _>(location, || columns.iter().map(values).collect())?;
                take(&values, arrays[0].len())?;
                rows_read += arrays[0].len() as u64;
            }
            if rows_read != rows {
                let problem = format!("it is damaged: a group of {rows} rows holds {rows_read}");
                return decoding::<F, _>(location, || Err(Error::data(problem)));
            }
        }
        Ok(())
    }

    /// The positions among the selected columns of those that do have nanoseconds.
    fn columns_with_nanos(&self) -> Result<Vec<usize>> {
        let may_have =
            |position: &usize| self.footer().outline().fine_columns.contains(&self.selected[*position]);
        let doubted: Vec<usize> = (0..self.selected.len()).filter(may_have).collect();
        let mut found = vec![false; doubted.len()];
        if !doubted.is_empty() {
            let columns: Vec<usize> = doubted.iter().map(|&position| self.selected[position]).collect();
            self.scan(WHOLE, &columns, |values, _| {
                found.iter_mut().zip(values).for_each(|(found, values)| *found |= values.has_nanos());
                Ok(())
            })?;
        }
        Ok(doubted.into_iter().zip(found).filter_map(|(position, found)| found.then_some(position)).collect())
    }
}

pub fn footer_of<F: Footer>(input: &Input) -> Result<(F, Ranges)> {
    let file = input.ranges()?;
    let footer = decoding::<F, _>(&input.location, || match F::read(&file)? {
        footer if footer.outline().columns.is_empty() => Err(Error::data("it has no columns")),
        footer => Ok(footer),
    })?;
    Ok((footer, file))
}

impl<F: Footer> ReadTable for Reader<F> {
    fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    fn describe(&mut self, selection: &Selection) -> Result<Relation> {
        let label = self.input.location.to_string();
        let mut selection = selection.clone();
        if self.settings.is_declared && selection.filter.take().or(selection.query.take()).is_some() {
            tracing::warn!("source.where and source.query do not apply to a file: all of {label} is read");
        }
        // The footer comes last.
        self.input.spool(selection.hides_values)?;
        let (footer, file) = footer_of::<F>(&self.input)?;
        let Outline { columns, group_rows, .. } = self.footer.insert(footer).outline();
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        self.selected = format::selected_columns(&selection, &names, &label)?;
        let rows = group_rows.iter().copied().fold(0, u64::saturating_add);
        let cell_bytes = rows.saturating_mul(CELL_BYTES * self.selected.len() as u64);
        Ok(Relation {
            label,
            table: self.input.location.stem(),
            columns: self.selected.iter().map(|&position| columns[position].clone()).collect(),
            identity: self.input.identity.clone(),
            estimated_rows: Some(rows),
            estimated_bytes: Some(cell_bytes.max(file.byte_count())),
            ..Relation::default()
        })
    }

    /// No sink's timestamps hold nanoseconds, so a column that has some is text.
    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        if !matches!(wanted, Wanted::Columns(_)) {
            for position in self.columns_with_nanos()? {
                let column = &mut relation.columns[position];
                tracing::info!(
                    "{}: column {} has nanoseconds, so it is read as text",
                    relation.label,
                    column.name
                );
                column.column_type = ColumnType::new(Kind::TEXT);
            }
        }
        Ok(())
    }

    fn lacks_type(&self, column: usize) -> bool {
        let (Outline { columns, fields, .. }, position) = (self.footer().outline(), self.selected[column]);
        fields[position].data_type().is_null() && *columns[position].kind() == Kind::TEXT
    }

    fn cut(&self, count: usize) -> Vec<Piece> {
        let Outline { group_rows, reader_bytes, .. } = self.footer().outline();
        let groups = group_rows.len() as u64;
        let most =
            if *reader_bytes > HEAVY_READER_BYTES { HEAVY_READERS_BYTES / reader_bytes } else { groups };
        let count = groups.min(most).min(count as u64).max(1);
        (0..count).map(|piece| piece * groups / count..(piece + 1) * groups / count).collect()
    }

    fn read(&self, piece: Piece, out: &mut Collector<'_>) -> Result<()> {
        // A value that is refused may well be a damaged one.
        let named = |error: Error| match error.kind() {
            ErrorKind::Data => error.context(&self.input.location),
            _ => error,
        };
        self.scan(piece, &self.selected, |columns, row_count| {
            push_rows(columns, row_count, out).map_err(named)
        })
    }
}

/// Not generic, so that the collector's code is inlined once for both formats.
fn push_rows(columns: &[Values<'_>], row_count: usize, out: &mut Collector<'_>) -> Result<()> {
    for row in 0..row_count {
        for (column, values) in columns.iter().enumerate() {
            out.push(column, values.get(row));
        }
        out.end_row()?;
    }
    Ok(())
}
