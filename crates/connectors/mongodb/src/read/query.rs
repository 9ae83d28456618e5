//! What a selection asks of a collection: a filter and a projection, or a pipeline.

use rowferry_core::{Error, Name, Result, Selection, Spelling, TableName, split_list};

use super::fields::{Fields, ID};
use crate::bson::{self, Raw, tag};
use crate::server::{Collection, Server};

#[derive(Clone)]
pub struct Query {
    pub collection: Collection,
    pub filter: Option<Vec<u8>>,
    pub projection: Option<Vec<u8>>,
    pub pipeline: Option<Vec<u8>>,
    /// Whether it is read along the index on `_id`, so that a read can start and end anywhere.
    pub is_ordered: bool,
    /// Whether it may start again, and so give a document twice.
    pub may_repeat: bool,
    /// How many documents to ask for at once.
    pub batch_rows: u32,
    /// Whether fields that have no column are passed over.
    pub skips_unknown: bool,
    /// What a survey has found, if there was one.
    pub fields: Fields,
}

impl Query {
    pub fn new(server: &Server, selection: &Selection, collections: &[Collection]) -> Result<Self> {
        let (called, pipeline) = selection.query.as_deref().map(split_call).unzip();
        let name = called.flatten().or_else(|| selection.table.clone()).ok_or_else(|| {
            Error::usage("the pipeline names no collection").with_hint("write it as db.orders.aggregate([…])")
        })?;
        let wanted = Name::new(server.collection_name(&name), name.table.spelling);
        let position = wanted.find(collections.iter().map(|collection| collection.name.as_str()), None)?;
        let missing = || {
            Error::usage(format!("the collection {} does not exist", server.label(&wanted.text)))
                .with_hint("check its name, and the database in the URL")
        };
        let filter = selection.filter.as_deref().filter(|_| pipeline.is_none());
        let columns = selection.columns.as_deref().filter(|text| pipeline.is_none() && text.trim() != "*");
        let explained = |what: &'static str, example: &'static str| {
            move |error: Error| {
                error.context(what).with_hint(format!("write it as in MongoDB's shell: {example}"))
            }
        };
        Ok(Self {
            filter: (filter.map(|text| bson::parse(text, tag::DOCUMENT)).transpose())
                .map_err(explained("the filter", "{total: {$gt: 5}}"))?,
            projection: columns
                .map(projection)
                .transpose()
                .map_err(explained("the projection", "{name: 1, _id: 0}"))?,
            pipeline: pipeline
                .map(stages)
                .transpose()
                .map_err(explained("the pipeline", "[{$match: {total: 5}}]"))?,
            ..Self::all_of(&collections[position.ok_or_else(missing)?])
        })
    }

    pub fn all_of(collection: &Collection) -> Self {
        Self {
            collection: collection.clone(),
            filter: None,
            projection: None,
            pipeline: None,
            is_ordered: false,
            may_repeat: false,
            batch_rows: 1000,
            skips_unknown: false,
            fields: Fields::default(),
        }
    }

    /// For just those of its documents that meet this filter too.
    pub fn restricted(&self, filter: &[u8]) -> Self {
        let (mut both, own) = (Vec::new(), self.filter.as_deref().unwrap_or(filter));
        let parts = |out: &mut Vec<u8>| {
            bson::put(out, "0", Raw::document(filter));
            bson::put(out, "1", Raw::document(own));
        };
        bson::nest(&mut both, |out| bson::put_array(out, "$and", parts));
        Self { filter: Some(both), is_ordered: false, ..self.clone() }
    }

    fn projected(&self) -> impl Iterator<Item = (&[u8], Raw<'_>)> {
        bson::fields(self.projection.as_deref().unwrap_or_default()).map_while(Result::ok)
    }

    /// The top-level fields that the projection asks for, in its order.
    pub fn listed(&self) -> impl Iterator<Item = &[u8]> {
        let included = self.projected().filter(|(_, value)| flag(*value) != Some(false));
        included.filter_map(|(path, _)| path.split(|&byte| byte == b'.').next())
    }

    /// Whether the result's field of this name may be something other than the stored one.
    pub fn may_compute(&self, name: &str) -> bool {
        let computes = |(path, value): (&[u8], Raw<'_>)| {
            flag(value).is_none() && path.split(|&byte| byte == b'.').next() == Some(name.as_bytes())
        };
        self.pipeline.is_some() || self.collection.kind == "view" || self.projected().any(computes)
    }

    /// Whether each result has the `_id` of its own document.
    pub fn keeps_id(&self) -> bool {
        let changes_id = |(path, value): (&[u8], Raw<'_>)| {
            path.starts_with(b"_id.") || path == ID.as_bytes() && flag(value) != Some(true)
        };
        self.collection.has_id_index() && self.pipeline.is_none() && !self.projected().any(changes_id)
    }

    /// Leaves `_id` out of a projection that asks for other fields and does not name it.
    pub fn drop_unlisted_id(&mut self) {
        if self.listed().next().is_none()
            || self.projected().any(|(path, _)| path.starts_with(b"_id.") || path == ID.as_bytes())
        {
            return;
        }
        let mut projection = Vec::new();
        bson::nest(&mut projection, |out| {
            self.projected().for_each(|(path, value)| bson::put(out, path, value));
            bson::put(out, ID, Raw { tag: tag::BOOL, bytes: &[0] });
        });
        self.projection = Some(projection);
    }
}

/// Whether a projection's value takes its field or leaves it out; `None` if it computes it.
fn flag(value: Raw<'_>) -> Option<bool> {
    match value.tag {
        tag::BOOL => Some(value.bytes[0] != 0),
        tag::DOUBLE => Some(f64::from_le_bytes(value.fixed()) != 0.0),
        _ => value.integer().map(|number| number != 0),
    }
}

/// The collection and the pipeline in `db.NAME.aggregate(PIPELINE)`, or just a pipeline.
fn split_call(text: &str) -> (Option<TableName>, &str) {
    let call = text.trim().trim_end_matches(';').strip_prefix("db.").and_then(|call| call.strip_suffix(')'));
    match call.and_then(|call| call.split_once(".aggregate(")) {
        Some((name, pipeline)) => {
            (Some(TableName { schema: None, table: Name::new(name, Spelling::Exact) }), pipeline)
        }
        None => (None, text),
    }
}

/// From a document, or from a list of names, which gives `_id` only if it is listed.
fn projection(text: &str) -> Result<Vec<u8>> {
    if text.trim_start().starts_with('{') {
        return bson::parse(text, tag::DOCUMENT);
    }
    let names: Vec<String> =
        split_list(text, ',').iter().map(|name| Name::parse(name, Spelling::Exact).text).collect();
    let mut entries: Vec<String> =
        names.iter().map(|name| format!("{}: 1", serde_json::json!(name))).collect();
    entries.extend((!names.iter().any(|name| name == ID)).then(|| "_id: 0".to_owned()));
    bson::parse(&format!("{{{}}}", entries.join(", ")), tag::DOCUMENT)
}

fn stages(text: &str) -> Result<Vec<u8>> {
    let pipeline = bson::parse(text, tag::ARRAY)?;
    let writes = |(_, stage): (_, Raw<'_>)| stage.get("$out").or(stage.get("$merge")).is_some();
    if bson::fields(&pipeline).map_while(Result::ok).any(writes) {
        return Err(Error::usage("$out and $merge would write to the source"));
    }
    Ok(pipeline)
}
