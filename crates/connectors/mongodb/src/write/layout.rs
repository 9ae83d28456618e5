//! How a table's rows lie in a collection, and by which fields a row finds its document.
//!
//! A row's key becomes its `_id`, and stays among its fields too. A collection whose documents came by their `_id`
//! otherwise keeps to that, and its rows are matched by a unique index.

use mongodb::bson::{Bson, Document, doc};
use rowferry_core::{Column, Error, Rejected, Result, Value, row_label};

use super::encode::{Encoder, sink_column};
use crate::bson::json::{self, Style};
use crate::bson::{self, Raw};
use crate::read::fields::ID;
use crate::server::{Collection, Server};
use crate::sort::Sort;

pub struct Rows<'a> {
    pub columns: &'a [Column],
    pub key: &'a [usize],
    pub key_is_named: bool,
    pub types: &'a [(usize, &'a str)],
}

/// What matters of a collection that is there.
#[derive(Default)]
pub struct Present {
    pub indexes: Vec<Document>,
    /// Its first and last documents, if they stay.
    pub samples: Vec<Document>,
}

impl Present {
    pub fn read(server: &Server, collection: &Collection, keeps_documents: bool) -> Result<Self> {
        let mut samples = Vec::new();
        for direction in [1, -1].into_iter().filter(|_| keeps_documents && collection.has_id_index()) {
            samples.extend(
                server.list(&doc! {"find": &collection.name, "sort": {ID: direction}, "limit": 1}, true)?,
            );
        }
        Ok(Self { indexes: server.indexes(&collection.name, true)?, samples })
    }

    /// The fields of each index under which no two documents are alike.
    fn unique_keys(&self) -> impl Iterator<Item = Vec<String>> {
        let binds_all = |index: &&Document| {
            index.get_bool("unique").unwrap_or(false) && !index.contains_key("partialFilterExpression")
        };
        let keys = self.indexes.iter().filter(binds_all).filter_map(|index| index.get_document("key").ok());
        keys.map(|key| key.keys().cloned().collect::<Vec<_>>())
            .filter(|names| names.iter().all(|name| is_path(name)))
    }
}

/// Whether the name, used as a path, means the top-level field of that name.
pub fn is_path(name: &str) -> bool {
    !(name.is_empty() || name.starts_with('$') || name.contains('.'))
}

#[derive(Clone)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// Positions in `columns` of the key that names a row.
    pub key: Vec<usize>,
    /// The fields by which a document is found; none if there is no key with a unique index.
    pub matched: Vec<String>,
    /// Whether `_id` is made of the key.
    pub derives_id: bool,
    pub encoder: Encoder,
}

impl Layout {
    /// With no collection `present`, one is to be created, with a unique index on the matched fields.
    pub fn new(rows: &Rows<'_>, present: Option<&Present>, is_plain: bool) -> Result<Self> {
        let chosen = |position| rows.types.iter().find(|(own, _)| *own == position).map(|(_, name)| *name);
        let columns =
            rows.columns.iter().enumerate().map(|(position, column)| sink_column(column, chosen(position)));
        let columns: Vec<Column> = columns.collect::<Result<_>>()?;
        let positions = |names: &[String]| -> Option<Vec<usize>> {
            names.iter().map(|name| columns.iter().position(|column| column.name == *name)).collect()
        };
        let is_whole = columns.iter().any(|column| Sort::of(column) == Some(Sort::Document));
        let has_id = columns.iter().any(|column| column.name == ID);
        let key: Vec<String> = rows.key.iter().map(|&part| columns[part].name.clone()).collect();
        let unique_keys = present.into_iter().flat_map(Present::unique_keys);
        let unique_keys: Vec<_> =
            unique_keys.filter(|names| is_whole || positions(names).is_some()).collect();

        let samples = present.map_or(&[][..], |present| &present.samples);
        let has_own_ids = match samples {
            [] => is_plain && !unique_keys.is_empty(),
            _ => !samples.iter().all(|sample| has_derived_id(sample, &key)),
        };
        let derives_id = !(has_id || key.is_empty() || has_own_ids);
        let is_key =
            |names: &Vec<String>| names.len() == key.len() && names.iter().all(|name| key.contains(name));
        let is_key_indexed = match present {
            Some(_) => unique_keys.iter().any(is_key),
            None => !key.is_empty() && key.iter().all(|name| is_path(name)),
        };
        let matched = match unique_keys.first() {
            _ if derives_id || key == [ID] => vec![ID.to_owned()],
            _ if is_key_indexed => key,
            _ if rows.key_is_named => Vec::new(),
            Some(first) => first.clone(),
            None => has_id.then(|| ID.to_owned()).into_iter().collect(),
        };
        let own_key = positions(&matched).filter(|own| !own.is_empty() && !derives_id && !is_whole);
        Ok(Self {
            encoder: Encoder::new(
                &columns,
                if derives_id { rows.key.to_vec() } else { Vec::new() },
                is_plain,
            ),
            key: own_key.unwrap_or_else(|| rows.key.to_vec()),
            columns,
            matched,
            derives_id,
        })
    }

    /// For rows that have only the key's columns.
    pub fn of_key(&self, is_plain: bool) -> Self {
        let columns: Vec<Column> = self.key.iter().map(|&part| self.columns[part].clone()).collect();
        let key: Vec<usize> = (0..columns.len()).collect();
        let encoder =
            Encoder::new(&columns, if self.derives_id { key.clone() } else { Vec::new() }, is_plain);
        Self { columns, key, matched: self.matched.clone(), derives_id: self.derives_id, encoder }
    }

    pub fn needs_key(&self, collection: &str) -> Result<()> {
        if !self.matched.is_empty() {
            return Ok(());
        }
        let parts: Vec<String> =
            self.key.iter().map(|&part| format!("{:?}: 1", self.columns[part].name)).collect();
        let error = Error::usage(format!("{collection} has no key to match rows by"));
        Err(error.with_hint(match parts.is_empty() {
            true => "name one with --key, or give the collection a unique index".to_owned(),
            false => {
                format!("give it a unique index: createIndex({{{}}}, {{unique: true}})", parts.join(", "))
            }
        }))
    }

    /// A row that has no document.
    #[cold]
    pub fn reject_row<'a>(&self, error: Error, cell: impl Fn(usize) -> Option<Value<'a>>) -> Rejected {
        let label =
            row_label(&self.columns, &self.key, |column| cell(column).map_or("?".to_owned(), Value::display));
        let values = self.columns.iter().enumerate();
        let values =
            values.filter_map(|(at, column)| Some((column.name.clone(), Rejected::spell(cell(at)?))));
        Rejected { reason: error.context(label), values: values.collect() }
    }

    /// A row whose document the server has refused.
    #[cold]
    pub fn reject_document(&self, error: Error, document: &[u8]) -> Rejected {
        let spell = |value| json::spell(value, Style::Extended);
        let shown = |column: usize| {
            Raw::document(document).get(&self.columns[column].name).map_or("?".to_owned(), spell)
        };
        let label = row_label(&self.columns, &self.key, |column| format!("{:.200}", shown(column)));
        let values = bson::fields(document).map_while(Result::ok);
        let values =
            values.map(|(name, value)| (String::from_utf8_lossy(name).into_owned(), Some(spell(value))));
        Rejected { reason: error.context(label), values: values.collect() }
    }
}

fn has_derived_id(document: &Document, key: &[String]) -> bool {
    // A key may have grown from an int to a long.
    let widened = |value: &Bson| value.as_i32().map_or_else(|| value.clone(), |int| Bson::Int64(int.into()));
    let is_in_document = |name: &String, part: &Bson| document.get(name).map(widened) == Some(widened(part));
    match (key, document.get(ID)) {
        ([only], Some(id)) => is_in_document(only, id),
        (_, Some(Bson::Document(id))) => {
            id.keys().eq(key) && id.iter().all(|(name, part)| is_in_document(name, part))
        }
        _ => false,
    }
}
