//! One CSV file's columns, their types and its rows.

use std::collections::HashSet;

use parking_lot::Mutex;
use rowferry_core::{Collector, Column, ColumnType, Error, Kind, Name, Relation, Result, Selection, Wanted};

use super::layout::{Layout, distinct_names};
use super::reading::{self, Reading};
use super::survey::{Profile, survey};
use super::table::Table;
use super::{Settings, declared};
use crate::bytes::Input;
use crate::format::{self, Piece, ReadTable};

pub struct CsvReader {
    input: Input,
    settings: Settings,
    layout: Option<Layout>,
    /// One for each of the relation's columns.
    readings: Mutex<Vec<Reading>>,
    /// Whether the survey found only NULL in each column.
    is_blank: Vec<bool>,
}

impl CsvReader {
    pub fn new(input: Input, settings: Settings) -> Self {
        Self { input, settings, layout: None, readings: Mutex::default(), is_blank: Vec::new() }
    }

    fn table(&self) -> Table<'_> {
        let layout = self.layout.as_ref().expect("the file has been described");
        Table { input: &self.input, settings: &self.settings, layout }
    }

    fn check_selection(&self, selection: &Selection) -> Result<()> {
        let location = &self.input.location;
        match format::refuse_filters(selection, &location.to_string()) {
            Err(_) if self.settings.is_declared => {
                tracing::warn!(
                    "source.where and source.query do not apply to a file: all of {location} is read"
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The name of each field, and whether those are too weak to find a sink's columns by.
    fn name_fields(&self, layout: &mut Layout, listed: Option<&[Name]>) -> Result<(Vec<String>, bool)> {
        let Settings { is_declared, types, .. } = &self.settings;
        let location = &self.input.location;
        let given = listed.filter(|_| *is_declared);
        let known_width =
            given.map(<[Name]>::len).or((!is_declared && layout.width > 0).then_some(layout.width));
        if let (Some(types), Some(width)) = (types, known_width)
            && types.len() != width
        {
            let count = types.len();
            return Err(Error::usage(format!(
                "columns.types lists {count} types for {width} columns of {location}"
            )));
        }
        layout.width = known_width.or(types.as_ref().map(Vec::len)).unwrap_or(layout.width);
        if layout.width == 0 {
            return Err(Error::data(format!("{location} is empty, so it has no columns")));
        }
        if let Some(given) = given {
            return Ok((given.iter().map(|name| name.text.clone()).collect(), false));
        }
        let lists_types = |names: &[String]| names.iter().all(|name| declared::kind_named(name).is_some());
        Ok(match &layout.header {
            Some(names) if !is_declared => (distinct_names(names), false),
            // ReplicaDB never looks at a header, so its users' headers need not match their tables.
            Some(names) if names.len() == layout.width && !lists_types(names) => {
                (distinct_names(names), true)
            }
            _ => (distinct_names(&vec![String::new(); layout.width]), true),
        })
    }

    fn describe_rows(&mut self, selection: &Selection) -> Result<Relation> {
        self.check_selection(selection)?;
        self.settings.hides_values = selection.hides_values;
        self.settings.skips_malformed = selection.skips_malformed;
        let listed = format::listed_columns(selection);
        let mut layout = Layout::find(&self.input, &self.settings)?;
        layout.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let (names, unnamed) = self.name_fields(&mut layout, listed.as_deref())?;
        let fields: Vec<usize> = match self.settings.is_declared {
            true => (0..layout.width).collect(),
            false => format::selected_columns(selection, &names, &self.input.location.to_string())?,
        };
        let kind =
            |field: usize| self.settings.types.as_ref().map_or(Kind::TEXT, |types| types[field].clone());
        let relation = Relation {
            label: self.input.location.to_string(),
            table: self.input.location.stem(),
            columns: fields
                .iter()
                .map(|&field| Column::new(&names[field], ColumnType::new(kind(field))))
                .collect(),
            unnamed,
            identity: self.input.identity.clone(),
            estimated_rows: layout.estimated_rows,
            estimated_bytes: layout.estimated_bytes,
            ..Relation::default()
        };
        self.layout = Some(layout);
        let reading = |(&field, column): (&usize, &Column)| {
            Reading::new(self.table(), field, &column.name, Some(column.kind()))
        };
        self.readings = Mutex::new(fields.iter().zip(&relation.columns).map(reading).collect());
        Ok(relation)
    }

    fn spool(&mut self) -> Result<()> {
        let hint =
            "read it from a file, or create the sink table and give any --date-order and --decimal-mark";
        let are_masked = self.settings.hides_values;
        self.input.spool(are_masked).map_err(|error| if are_masked { error.with_hint(hint) } else { error })
    }

    fn infer_types(&mut self, relation: &mut Relation) -> Result<()> {
        self.spool()?;
        let old = std::mem::take(self.readings.get_mut());
        let table = self.table();
        let mut profiles: Vec<_> = old.iter().map(|reading| Profile::new(reading.field, None)).collect();
        let (row_count, byte_count) = survey(table, &mut profiles)?;
        (relation.estimated_rows, relation.estimated_bytes) = (Some(row_count), Some(byte_count));
        let mut readings = Vec::new();
        for ((column, profile), old) in relation.columns.iter_mut().zip(&profiles).zip(&old) {
            let (kind, spelling) = profile.infer(table, &column.name)?;
            readings.push(Reading::new(table, old.field, &column.name, Some(&kind)).spelt(spelling));
            column.column_type = ColumnType::new(kind);
        }
        self.readings = Mutex::new(readings);
        self.is_blank = profiles.iter().map(Profile::is_blank).collect();
        Ok(())
    }

    fn read_for(&mut self, relation: &Relation, sinks: &[Option<&Column>]) -> Result<()> {
        let old = std::mem::take(self.readings.get_mut());
        let columns = old.iter().zip(&relation.columns).zip(sinks);
        let mut readings: Vec<Reading> = columns
            .map(|((old, column), sink)| {
                Reading::new(self.table(), old.field, &column.name, sink.map(Column::kind))
            })
            .collect();
        if relation.unnamed && self.table().layout.header.is_some() {
            refuse_swaps(relation, sinks)?;
        }
        let is_in_doubt = reading::sample_is_in_doubt(self.table(), &readings)?;
        if is_in_doubt.contains(&true) {
            self.spool()?;
            let doubted = readings.iter_mut().zip(is_in_doubt).filter(|(_, is_in_doubt)| *is_in_doubt);
            reading::settle_spellings(self.table(), doubted.map(|(reading, _)| reading).collect())?;
        }
        self.readings = Mutex::new(readings);
        Ok(())
    }
}

/// A header that is not used for matching may still show that the order is wrong.
fn refuse_swaps(relation: &Relation, sinks: &[Option<&Column>]) -> Result<()> {
    let sink_names: HashSet<String> = sinks.iter().flatten().map(|sink| sink.name.to_lowercase()).collect();
    let mut pairs =
        relation.columns.iter().zip(sinks).filter_map(|(column, sink)| Some((&column.name, &(*sink)?.name)));
    let swap = pairs.find(|(name, sink)| {
        name.to_lowercase() != sink.to_lowercase() && sink_names.contains(&name.to_lowercase())
    });
    let Some((name, sink)) = swap else { return Ok(()) };
    Err(Error::usage(format!(
        "the fields of {} go by position, so the one headed {name} would go to the column {sink}",
        relation.label
    ))
    .with_hint("list the columns that they are meant for in source.columns, in the file's order"))
}

impl ReadTable for CsvReader {
    fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    fn describe(&mut self, selection: &Selection) -> Result<Relation> {
        self.describe_rows(selection)
    }

    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        match wanted {
            Wanted::Types if self.settings.types.is_none() => self.infer_types(relation),
            Wanted::Columns(sinks) => self.read_for(relation, sinks),
            Wanted::Types | Wanted::Anything => Ok(()),
        }
    }

    fn lacks_type(&self, column: usize) -> bool {
        self.is_blank.get(column) == Some(&true)
    }

    /// Where a record starts depends on every quote before it, so a file is one piece.
    fn read(&self, _: Piece, out: &mut Collector<'_>) -> Result<()> {
        reading::copy_rows(self.table(), &mut self.readings.lock(), out)
    }
}
