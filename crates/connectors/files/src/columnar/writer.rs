//! One file's types and rows.
//!
//! The footer comes last, so an append writes a whole new file that starts with the old groups as they are
//! stored. A reader, or a kill, meets either the old file or the new.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::{Batches, Column, Error, Kind, LoadPlan, LoadRequest, Result, Value};
use serde::de::IgnoredAny;

use super::reader::footer_of;
use super::{Footer, Rows, Settings, type_names, types};
use crate::bytes::{Input, Output, Ranges};
use crate::format::WriteTable;

pub struct Writer<F> {
    settings: Settings,
    /// That of the file to which the rows are added, which is empty unless the run `appends`.
    footer: Option<F>,
    appends: bool,
}

impl<F: Footer> Writer<F> {
    pub fn new(settings: Settings) -> Self {
        Self { settings, footer: None, appends: false }
    }

    fn check_append(&self, old: &F, columns: &[Column], request: &LoadRequest<'_>) -> Result<()> {
        let names =
            |columns: &[Column]| columns.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
        let stored = &old.outline().columns;
        let is_same = |(old, new): (&Column, &Column)| old.name.to_lowercase() == new.name.to_lowercase();
        if stored.len() != columns.len() || !stored.iter().zip(columns).all(is_same) {
            return Err(Error::usage(format!(
                "it has the columns {}, not {}",
                names(stored),
                names(columns)
            ))
            .with_hint("select the same columns in the same order, or write to another file"));
        }
        for &(position, text) in &request.types {
            let [old, new] =
                [stored, columns].map(|columns| type_names::name_of(&columns[position].column_type));
            if old != new {
                return Err(Error::usage(format!(
                    "its column {} is not of the type {text}",
                    stored[position].name
                ))
                .with_hint("a type is chosen for a new file: leave it out"));
            }
        }
        // ReplicaDB's jobs count on another schema being refused, where we would convert each value.
        if self.settings.is_declared {
            let new = F::new(columns.to_vec(), &self.settings)?;
            let fields = old.outline().fields.iter().zip(&new.outline().fields);
            for ((old, new), column) in
                fields.map(|(old, new)| (old.data_type(), new.data_type())).zip(columns)
            {
                if discriminant(old) != discriminant(new) && !(old.is_numeric() && column.kind().is_number())
                {
                    return Err(Error::usage(format!(
                        "its column {} is not of the type {}",
                        column.name,
                        column.kind()
                    ))
                    .with_hint("select columns of the same types, or write to another file"));
                }
            }
        }
        old.check_append(&self.settings)
    }
}

/// The columns of a new file, with the types that the user has chosen.
fn wanted_columns(request: &LoadRequest<'_>) -> Result<Vec<Column>> {
    let mut columns: Vec<Column> = request.columns.iter().map(types::storable).collect();
    for &(position, text) in &request.types {
        columns[position].column_type = type_names::parse(text).ok_or_else(|| {
            let column = &columns[position].name;
            Error::usage(format!("{text:?}, given for the column {column}, is not a type of the sink"))
                .with_hint(format!("write a type such as {}", type_names::EXAMPLES))
        })?;
    }
    let mut seen = HashSet::new();
    if let Some(Column { name, .. }) = columns.iter().find(|column| !seen.insert(&column.name)) {
        return Err(Error::usage(format!("two source columns would go to the sink column {name}"))
            .with_hint("rename one of them with --columns 'old AS new'"));
    }
    Ok(columns)
}

/// No server looks at a file's JSON, so text that may be none is checked here.
fn require_json(column: &mut Column) {
    column.column_type.limits.guard = Some(Arc::new(|value| match value {
        Value::Text(text) if serde_json::from_slice::<IgnoredAny>(text).is_err() => {
            Err(Refusal::new("is not JSON"))
        }
        _ => Ok(()),
    }));
}

impl<F: Footer> WriteTable for Writer<F> {
    fn takes_chosen_types(&self) -> bool {
        true
    }

    fn has_codecs(&self) -> bool {
        true
    }

    fn plan(&mut self, request: &LoadRequest<'_>, label: String, old: Option<&Input>) -> Result<LoadPlan> {
        let (wanted, refused) = (wanted_columns(request)?, format!("cannot append to {label}"));
        let footer = match old {
            Some(old) => {
                let (footer, _) = footer_of::<F>(old)?;
                self.check_append(&footer, &wanted, request).map_err(|error| error.context(&refused))?;
                footer
            }
            None => F::new(wanted, &self.settings)?,
        };
        self.appends = old.is_some();
        let outline = self.footer.insert(footer).outline();
        let mut columns = Vec::new();
        for ((stored, field), source) in outline.columns.iter().zip(&outline.fields).zip(&request.columns) {
            let mut column = types::limited(stored, field, outline.calendar).ok_or_else(|| {
                Error::usage(format!("{refused}: its column {} is of a type that is only read", stored.name))
                    .with_hint("write to another file, or first copy this one to a new file")
            })?;
            let is_json = |column: &Column| matches!(column.kind(), Kind::Json { .. });
            if is_json(&column) && !is_json(source) {
                require_json(&mut column);
            }
            columns.push(Column { name: source.name.clone(), ..column });
        }
        Ok(LoadPlan {
            starts_empty: true,
            ..LoadPlan::direct(label.clone(), label, columns, request.key.clone())
        })
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>, output: &mut Output) -> Result<u64> {
        let footer = self.footer.as_ref().expect("the file has been planned");
        let old = if self.appends { Some(unchanged_file(footer, output)?) } else { None };
        let fields = &footer.outline().fields;
        let rows = Rows { batches, columns: &plan.columns, fields, most_bytes: output.most_bytes };
        footer.write(old.as_ref(), rows, &self.settings, output)
    }
}

/// The planned footer must still describe the file: a retry may follow another program's write.
fn unchanged_file<F: Footer>(planned: &F, output: &Output) -> Result<Ranges> {
    match output.old_content()?.as_ref().map(footer_of::<F>).transpose()? {
        Some((footer, file)) if footer == *planned => Ok(file),
        _ => Err(Error::data(format!("{} has changed since this run began", output.location))
            .with_hint("run the command again when nothing is writing to it")),
    }
}
