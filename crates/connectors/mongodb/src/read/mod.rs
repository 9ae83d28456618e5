//! MongoDB as a source.

pub mod decode;
pub mod fields;
mod query;
mod quiet;
mod scan;
mod slices;

use std::sync::Arc;
use std::time::Instant;

use decode::Decoder;
use fields::{Field, Fields, ID, Purpose};
use mongodb::bson::doc;
use query::Query;
use rowferry_core::change::Capture;
use rowferry_core::design::{Design, Expression, IndexDesign, TypeDesign};
use rowferry_core::{
    Collector, Cut, Destination, Error, Isolation, Listed, ListedKind, LoadPlan, Narrowed, ReadOptions,
    Reader, Relation, Result, Selection, Slice, Slices, Source, SourceTraits, Wanted, Watermark,
    window_factor,
};
use scan::{Range, Snapshot};

use crate::changes::MongoCapture;
use crate::changes::marks::{self, Bookmark};
use crate::server::{Collection, Server, number, spell, to_document};
use crate::{ENGINE, OWN_PREFIX, most_workers};

/// A smaller collection is read in one go, in the order in which it is stored.
const ORDERED_BYTES: u64 = 4 << 20;
/// The server would send 16 MiB at once, to each reader.
const BATCH_BYTES: u64 = 2 << 20;

pub struct MongoSource {
    server: Server,
    purpose: Purpose,
    /// What a copy has written to each collection that is about to be described.
    written: Option<Vec<LoadPlan>>,
    reader: Option<MongoReader>,
}

#[derive(Clone)]
struct MongoReader {
    server: Server,
    snapshot: Arc<Snapshot>,
    /// By the position of the selection.
    queries: Arc<Vec<Option<Query>>>,
}

impl MongoReader {
    fn query(&self, relation: &Relation) -> &Query {
        self.queries[relation.position].as_ref().expect("a relation comes from a query")
    }
}

impl Reader for MongoReader {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        let query = self.query(relation);
        let mut decoder = Decoder::new(&relation.columns, self.server.facts.is_plain, query.skips_unknown);
        self.snapshot
            .scan(&self.server, query, slices::range(slice)?, &mut |document| decoder.push(document, out))
    }
}

impl MongoSource {
    pub fn new(server: Server) -> Self {
        Self { server, purpose: Purpose::Table, written: None, reader: None }
    }

    fn described(&self) -> &MongoReader {
        self.reader.as_ref().expect("relations have been described")
    }

    fn describe_one(
        &self,
        position: usize,
        mut query: Query,
        snapshot: &Snapshot,
        options: &ReadOptions,
    ) -> Result<(Relation, Query)> {
        let server = &self.server;
        let mut relation = relation_of(server, &query.collection);
        if query.pipeline.is_none() {
            (relation.estimated_rows, relation.estimated_bytes) = self.measure(&mut query, options)?;
        }
        // Part of a document must not take the place of a whole one in a merge.
        let is_part = self.purpose == Purpose::Documents && query.projection.is_some();
        let purpose = if is_part { Purpose::Fields } else { self.purpose };
        if let Some(plan) = self.written.as_ref().map(|plans| &plans[position]) {
            let columns = plan.columns.iter().enumerate();
            relation.columns = columns
                .map(|(at, column)| fields::as_written(column, plan.key.contains(&at), server.facts.is_plain))
                .collect();
            query.skips_unknown = true;
        } else if purpose == Purpose::Documents {
            relation.columns = Fields::default().columns(purpose);
        } else {
            if server.facts.is_plain && purpose != Purpose::Fields {
                query.drop_unlisted_id();
            }
            query.fields = survey(server, &query, snapshot)?;
            relation.columns = query.fields.columns(purpose);
        }
        let is_untraced = |&position: &usize| query.may_compute(&relation.columns[position].name);
        relation.untraced = (0..relation.columns.len()).filter(is_untraced).collect();
        let id = relation.columns.iter().position(|column| column.name == ID).filter(|_| query.keeps_id());
        Ok((
            Relation { position, key: id.into_iter().collect(), enforces_key: id.is_some(), ..relation },
            query,
        ))
    }

    /// Decides how the collection is read, and returns about how many documents and bytes it has.
    fn measure(&self, query: &mut Query, options: &ReadOptions) -> Result<(Option<u64>, Option<u64>)> {
        let (name, started_at) = (&query.collection.name, Instant::now());
        let statistics = match self.server.ask(doc! {"collStats": name}) {
            Err(error) if error.code().is_some() && !error.is_transient() => return Ok((None, None)),
            outcome => outcome?,
        };
        let batch_bytes = BATCH_BYTES * window_factor(started_at.elapsed()) as u64;
        let [rows, bytes, each] = ["count", "size", "avgObjSize"].map(|name| number(&statistics, name));
        let is_large = bytes.is_some_and(|bytes| bytes >= ORDERED_BYTES) || options.slice_rows.is_some();
        query.is_ordered = is_large && query.collection.has_id_index() && !query.collection.is_capped();
        if let Some(filter) = query.filter.as_deref().filter(|_| query.is_ordered) {
            // An index that serves the filter beats any number of readers.
            let find = doc! {"find": name, "filter": to_document(filter)?};
            let plan = self.server.ask(doc! {"explain": find, "verbosity": "queryPlanner"})?;
            query.is_ordered =
                plan.get("queryPlanner").is_some_and(|plan| plan.to_string().contains("\"COLLSCAN\""));
        }
        if let Some(each) = each.filter(|&each| each > 0) {
            query.batch_rows = (batch_bytes / each).max(1) as u32;
        }
        Ok((rows, bytes))
    }

    fn design_of(&self, query: &Query) -> Result<Design> {
        let indexes = self.server.indexes(&query.collection.name, false)?;
        let name = |index: &mongodb::bson::Document| index.get_str("name").unwrap_or_default().to_owned();
        let mut design = Design { flavour: ENGINE, ..Design::default() };
        let options = &query.collection.options;
        // They speak of fields by name, and hold only for the documents as they are.
        if self.purpose != Purpose::Documents || query.projection.is_some() {
            design.left_behind = indexes.iter().map(|index| format!("index {}", name(index))).collect();
            design.left_behind.extend(options.keys().map(|option| format!("option {option}")));
            return Ok(design);
        }
        for index in &indexes {
            let (definition, is_unique) =
                (Expression::new(spell(index)?), index.get_bool("unique").unwrap_or(false));
            design.indexes.push(IndexDesign {
                name: name(index),
                is_unique,
                definition,
                ..IndexDesign::default()
            });
        }
        let statement = Expression::new(spell(options)?);
        design.types.push(TypeDesign {
            name: "options".to_owned(),
            schema: None,
            provides: String::new(),
            statement,
        });
        Ok(design)
    }
}

/// Without its columns.
fn relation_of(server: &Server, collection: &Collection) -> Relation {
    Relation {
        label: server.label(&collection.name),
        table: Some(collection.name.clone()),
        schema: Some(server.name().to_owned()),
        identity: Some(server.identity(collection)),
        ..Relation::default()
    }
}

/// Reads every document, as a sample would miss the rare field.
fn survey(server: &Server, query: &Query, snapshot: &Snapshot) -> Result<Fields> {
    let mut fields = Fields::default();
    if query.keeps_id() && !query.listed().any(|name| name == ID.as_bytes()) {
        fields.add(ID.as_bytes())?;
    }
    query.listed().try_for_each(|name| fields.add(name).map(drop))?;
    // As they are stored, the documents cost the server less than along an index.
    let query = Query { is_ordered: false, may_repeat: true, ..query.clone() };
    snapshot
        .scan(server, &query, Range::default(), &mut |document| fields.observe(document, true).map(drop))?;
    if fields.all.is_empty() {
        fields.add(ID.as_bytes())?;
    }
    Ok(fields)
}

/// The fields that a collection has now.
pub fn survey_now(server: &Server, collection: &Collection, purpose: Purpose) -> Result<Vec<Field>> {
    if purpose == Purpose::Documents {
        return Ok(Vec::new());
    }
    let options = ReadOptions { isolation: Isolation::ReadCommitted, ..ReadOptions::default() };
    let fields = survey(server, &Query::all_of(collection), &Snapshot::take(server, &options)?);
    fields.map(|fields| fields.all).map_err(|error| error.context(server.label(&collection.name)))
}

impl Reader for MongoSource {
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()> {
        self.described().clone().read(relation, slice, out)
    }
}

impl Source for MongoSource {
    fn traits(&self) -> SourceTraits {
        SourceTraits { engine: ENGINE, has_schemas: false, is_repeatable: true }
    }

    fn aim_at(&mut self, destination: Destination) {
        self.purpose = match destination {
            Destination { engine: ENGINE, takes_rows_as_they_are: true, .. } => Purpose::Documents,
            Destination { engine: ENGINE, .. } => Purpose::Fields,
            Destination { follows: true, .. } => Purpose::FollowedTable,
            Destination { .. } => Purpose::Table,
        };
    }

    fn expect_written(&mut self, plans: &[&LoadPlan]) {
        self.written = Some(plans.iter().copied().cloned().collect());
    }

    fn identity(&mut self) -> Result<String> {
        Ok(format!("mongodb {}/{}", self.server.facts.name, self.server.name()))
    }

    fn list(&mut self, _: Option<&str>) -> Result<Option<Vec<Listed>>> {
        let listed = |Collection { name, kind, .. }| Listed {
            schema: self.server.name().to_owned(),
            in_default_schema: true,
            is_visible: true,
            kind: match () {
                _ if name.starts_with("system.") || name.starts_with(OWN_PREFIX) => ListedKind::Internal,
                _ if kind == "view" => ListedKind::View,
                _ => ListedKind::Table,
            },
            name,
        };
        Ok(Some(self.server.collections(false)?.into_iter().map(listed).collect()))
    }

    fn describe(&mut self, selections: &[Selection], options: &ReadOptions) -> Result<Vec<Result<Relation>>> {
        let collections = self.server.collections(false)?;
        let snapshot = Snapshot::take(&self.server, options)?;
        let (mut relations, mut queries) = (Vec::new(), Vec::new());
        for (position, selection) in selections.iter().enumerate() {
            let described = Query::new(&self.server, selection, &collections).and_then(|query| {
                let label = self.server.label(&query.collection.name);
                self.describe_one(position, query, &snapshot, options).map_err(|error| error.context(label))
            });
            queries.push(described.as_ref().ok().map(|(_, query)| query.clone()));
            relations.push(described.map(|(relation, _)| relation));
        }
        self.reader = Some(MongoReader {
            server: self.server.clone(),
            snapshot: snapshot.into(),
            queries: queries.into(),
        });
        Ok(relations)
    }

    fn narrow(&mut self, _: &mut Relation, _: &Watermark) -> Result<Narrowed> {
        Err(Error::usage("a collection cannot be read by a watermark").with_hint(
            "follow it with rowferry sync, or merge part of it with --where and --mode incremental",
        ))
    }

    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()> {
        let Wanted::Columns(sink_columns) = wanted else { return Ok(()) };
        for (column, sink) in relation.columns.iter_mut().zip(sink_columns) {
            sink.inspect(|sink| fields::fit_to(column, sink, self.server.facts.is_plain));
        }
        Ok(())
    }

    fn design(&mut self, relations: &mut [&mut Relation], _: bool) -> Result<Vec<String>> {
        for relation in relations {
            let query = self.described().query(relation);
            if query.pipeline.is_none() && query.collection.kind != "view" {
                relation.design = Some(self.design_of(query)?.into());
            }
        }
        Ok(Vec::new())
    }

    fn more_readers(&mut self, relations: &[&Relation], most: usize) -> Result<Vec<Box<dyn Reader>>> {
        let most = relations.iter().map(|relation| most_workers(relation) - 1).fold(most, usize::min);
        Ok((0..most).map(|_| Box::new(self.described().clone()) as Box<dyn Reader>).collect())
    }

    fn slice(&mut self, relation: &Relation, cut: Cut<'_>) -> Result<Slices> {
        slices::cut(&self.server, self.described().query(relation), cut)
    }

    fn bookmarks(&mut self, relations: &[&Relation]) -> Result<Vec<String>> {
        let reader = self.described();
        let at = reader
            .snapshot
            .at
            .ok_or_else(|| Error::usage("the server has no snapshot to follow changes from"))?;
        let bookmark = |relation: &&Relation| {
            let Query { collection, fields, .. } = reader.query(relation);
            let fields = fields.clone().settled(&relation.columns).all;
            marks::write(&Bookmark {
                at: at.into(),
                uuid: collection.uuid_text(),
                purpose: self.purpose,
                fields,
            })
        };
        Ok(relations.iter().map(bookmark).collect())
    }

    fn capture(&mut self, _: &str) -> Result<Box<dyn Capture>> {
        Ok(Box::new(MongoCapture::new(&self.server, self.purpose)?))
    }
}
