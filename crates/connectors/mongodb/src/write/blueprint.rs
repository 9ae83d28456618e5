//! The options and indexes of a collection that is to be created.

use mongodb::bson::{Document, doc};
use rowferry_core::design::{Fit, IndexDesign, Omission};
use rowferry_core::{Column, Result};

use super::layout::{Layout, is_path};
use crate::ENGINE;
use crate::bson::{self, tag};
use crate::read::fields::ID;
use crate::server::to_document;

const NO_EQUIVALENT: &str = "MongoDB has no equivalent";

#[derive(Default)]
pub struct Blueprint {
    pub options: Document,
    pub indexes: Vec<Document>,
    pub omissions: Vec<Omission>,
}

impl Blueprint {
    /// `columns` are the source's, under their names at the sink.
    pub fn new(fit: Option<&Fit<'_>>, columns: &[Column], layout: &Layout) -> Result<Self> {
        let mut blueprint = Self::default();
        if !layout.matched.is_empty() && layout.matched != [ID] {
            let key: Document = layout.matched.iter().map(|name| (name.clone(), 1.into())).collect();
            blueprint.indexes.push(doc! {"key": key, "name": "key", "unique": true});
        }
        let Some(fit @ Fit { design, .. }) = fit else { return Ok(blueprint) };
        let read = |text: &str| to_document(&bson::parse(text, tag::DOCUMENT)?);
        let is_own = design.flavour == ENGINE;
        if let Some(options) = design.types.first().filter(|_| is_own) {
            blueprint.options = read(&options.statement.text)?;
        }
        for index in &design.indexes {
            let built = match is_own {
                _ if index.is_unique && fit.is_merged => Err("its rows come from several tables"),
                true => Ok(read(&index.definition.text)?),
                false => translate(index, fit, columns),
            };
            match built {
                Ok(built)
                    if blueprint.indexes.iter().any(|own| !is_own && own.get("key") == built.get("key")) => {}
                Ok(built) => blueprint.indexes.push(built),
                Err(reason) => blueprint.omit(format!("index {}", index.name), reason),
            }
        }
        design.left_behind.iter().for_each(|what| blueprint.omit(what.clone(), Omission::NEVER));
        design.checks.iter().for_each(|check| blueprint.omit(format!("check {}", check.name), NO_EQUIVALENT));
        design
            .references
            .iter()
            .for_each(|key| blueprint.omit(format!("foreign key to {}", key.parent), NO_EQUIVALENT));
        Ok(blueprint)
    }

    fn omit(&mut self, what: String, reason: &'static str) {
        self.omissions.push(Omission { what, reason });
    }

    pub fn create(&self, collection: &str) -> Document {
        let mut command = doc! {"create": collection};
        command.extend(self.options.clone());
        if let Ok(series) = command.get_document_mut("timeseries") {
            // The server lists what it derives from the granularity, and does not take both.
            series.contains_key("granularity").then(|| series.remove("bucketMaxSpanSeconds"));
        }
        command
    }

    pub fn create_indexes(&self, collection: &str) -> Option<Document> {
        let mut indexes = self.indexes.clone();
        if self.options.contains_key("collation") {
            // An index that lists none has none, and a new one would take the collection's.
            for index in &mut indexes {
                index.entry("collation").or_insert(doc! {"locale": "simple"}.into());
            }
        }
        (!indexes.is_empty()).then(|| doc! {"createIndexes": collection, "indexes": indexes})
    }
}

/// An SQL table's index on plain columns.
fn translate(index: &IndexDesign, fit: &Fit<'_>, columns: &[Column]) -> Result<Document, &'static str> {
    if index.parts.is_empty() || index.filter.is_some() || index.method.is_some() {
        return Err(NO_EQUIVALENT);
    }
    let mut key = Document::new();
    for part in &index.parts {
        let placed = fit.columns.get(part.column.as_str()).ok_or("one of its columns is not copied")?;
        let column = &columns[placed.position];
        match column.kind() {
            _ if !is_path(&column.name) || column.name == ID => return Err(NO_EQUIVALENT),
            rowferry_core::Kind::Json { .. } => return Err(NO_EQUIVALENT),
            _ if index.is_unique && column.nullable => return Err("a unique index would take only one null"),
            _ if index.is_unique && placed.is_altered => return Err("its values may change on the way"),
            _ => key.insert(&column.name, if part.is_descending { -1 } else { 1 }),
        };
    }
    let name = Some(index.name.clone()).filter(|name| !name.is_empty() && name != "key");
    let name =
        name.unwrap_or_else(|| key.keys().map(|name| format!("{name}_1")).collect::<Vec<_>>().join("_"));
    let mut built = doc! {"key": key, "name": name};
    index.is_unique.then(|| built.insert("unique", true));
    Ok(built)
}
