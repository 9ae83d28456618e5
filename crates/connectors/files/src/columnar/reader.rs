//! One file's columns and rows. Its groups of rows can be read side by side.

use std::sync::Arc;

use arrow_schema::DataType;
use parking_lot::Mutex;
use rowferry_core::{
    Collector, ColumnType, Error, ErrorKind, Kind, Relation, Result, Run, Selection, Wanted,
};

use super::containment::decoding;
use super::values::Values;
use super::window::{AHEAD_BYTES, WINDOW_BYTES};
use super::{Footer, Outline, Settings};
use crate::bytes::{Input, Ranges};
use crate::format::{self, Piece, ReadTable, WHOLE};

/// What a cell takes in a batch, at the least.
const CELL_BYTES: u64 = 8;
/// Rows go in column by column in runs of this many, which stay in the processor's first cache.
const RUN_ROWS: usize = 64;

pub struct Reader<F> {
    input: Input,
    settings: Settings,
    /// Once the file rests, it is held only from the first group that is read until the last.
    footer: Mutex<Option<Arc<F>>>,
    rests: bool,
    /// For each of the relation's columns, its position in the file.
    selected: Vec<usize>,
    summary: Summary,
}

/// What is needed of the footer before any row is read. Columns go by their positions in the relation.
#[derive(Default)]
struct Summary {
    group_count: u64,
    reader_bytes: u64,
    fine_columns: Vec<usize>,
    untyped_columns: Vec<usize>,
}

impl Summary {
    fn new(outline: &Outline, selected: &[usize], file_bytes: u64) -> Self {
        let those = |is: &dyn Fn(usize) -> bool| (0..selected.len()).filter(|&at| is(selected[at])).collect();
        let is_untyped = |position: usize| {
            let (column, field) = (&outline.columns[position], &*outline.fields[position]);
            let (column, field) = match (column.column_type.element(), field.data_type()) {
                (Some(element), DataType::List(items)) => (element, &**items),
                _ => (column, field),
            };
            field.data_type().is_null() && *column.kind() == Kind::TEXT
        };
        let ahead_bytes = AHEAD_BYTES.max(2 * WINDOW_BYTES.start * selected.len() as u64).min(file_bytes);
        let share = outline.reader_bytes / outline.columns.len() as u64;
        Self {
            group_count: outline.group_rows.len() as u64,
            reader_bytes: share.saturating_mul(selected.len() as u64).saturating_add(ahead_bytes),
            fine_columns: those(&|position| outline.fine_columns.binary_search(&position).is_ok()),
            untyped_columns: those(&is_untyped),
        }
    }
}

impl<F: Footer> Reader<F> {
    pub fn new(input: Input, settings: Settings) -> Self {
        let (footer, summary) = (Mutex::default(), Summary::default());
        Self { input, settings, footer, rests: false, selected: Vec::new(), summary }
    }

    fn footer_for(&self, piece: &Piece) -> Result<Arc<F>> {
        let mut held = self.footer.lock();
        let footer = match held.take() {
            Some(footer) => footer,
            None => Arc::new(footer_of::<F>(&self.input)?.0),
        };
        *held = (!self.rests || piece.end < self.summary.group_count).then(|| Arc::clone(&footer));
        Ok(footer)
    }

    /// Gives `take` the values of the columns and their number of rows, a batch at a time.
    fn scan(
        &self,
        piece: Piece,
        columns: &[usize],
        mut take: impl FnMut(&[Values<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        let (file, footer) = (self.input.ranges()?, self.footer_for(&piece)?);
        let (outline, location) = (footer.outline(), &self.input.location);
        let mut stored = columns.to_vec();
        stored.sort_unstable();
        stored.dedup();
        let groups = outline.group_rows.iter().enumerate();
        for (group, &rows) in groups.filter(|&(group, &rows)| rows > 0 && piece.contains(&(group as u64))) {
            let mut batches = decoding::<F, _>(location, || footer.read_group(&file, group, &stored))?;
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
        let doubted = &self.summary.fine_columns;
        let mut found = vec![false; doubted.len()];
        if !doubted.is_empty() {
            let columns: Vec<usize> = doubted.iter().map(|&position| self.selected[position]).collect();
            self.scan(WHOLE, &columns, |values, _| {
                found.iter_mut().zip(values).for_each(|(found, values)| *found |= values.has_nanos());
                Ok(())
            })?;
        }
        Ok(doubted.iter().zip(found).filter_map(|(&position, found)| found.then_some(position)).collect())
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
        let outline @ Outline { columns, group_rows, .. } =
            self.footer.get_mut().insert(footer.into()).outline();
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        self.selected = format::selected_columns(&selection, &names, &label)?;
        self.summary = Summary::new(outline, &self.selected, file.byte_count());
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

    fn rest(&mut self) {
        self.input.rest();
        (*self.footer.get_mut(), self.rests) = (None, true);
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
        self.summary.untyped_columns.binary_search(&column).is_ok()
    }

    fn reader_bytes(&self) -> u64 {
        self.summary.reader_bytes
    }

    fn cut(&self, count: usize) -> Vec<Piece> {
        let groups = self.summary.group_count;
        let count = groups.min(count as u64).max(1);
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
    // One run is turned down at the end of each batch. After two in a row, some column needs converting.
    let mut misses = 0;
    for start in (0..row_count).step_by(RUN_ROWS) {
        let rows = start..row_count.min(start + RUN_ROWS);
        let push = |run: &mut Run<'_, '_>| {
            columns.iter().enumerate().all(|(column, values)| values.push_run(rows.clone(), column, run))
        };
        if misses < 2 && out.try_run(rows.len(), push) {
            misses = 0;
            continue;
        }
        misses += 1;
        for row in rows {
            for (column, values) in columns.iter().enumerate() {
                out.push(column, values.get(row));
            }
            out.end_row()?;
        }
    }
    Ok(())
}
