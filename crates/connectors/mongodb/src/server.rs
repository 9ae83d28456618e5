//! One database on a server, and the commands that both reading and writing need.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, Document, RawDocumentBuf, Timestamp, doc};
use mongodb::options::{RunCursorCommandOptions, SelectionCriteria};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use mongodb::{Client, Database};
use rowferry_core::{Cancel, Endpoint, Error, Result, TableName};

use crate::bson::{self, Raw};
use crate::error::{self, code, has_code};
use crate::runtime::{Driven, Patience, RUNTIME, wait};
use crate::settings::Settings;

/// The wire versions of the releases that brought something that we use.
pub mod release {
    pub const V5: i32 = 13;
    pub const V6: i32 = 17;
    pub const V7: i32 = 21;
    pub const V8: i32 = 25;
}

#[derive(Clone)]
pub struct Server {
    pub database: Driven<Database>,
    pub facts: Arc<Facts>,
    pub cancel: Cancel,
}

pub struct Facts {
    pub release: i32,
    pub is_sharded: bool,
    /// Whether it has snapshots, transactions and change streams, as all but a standalone server do.
    pub is_replicated: bool,
    /// The replica set's name, or else the address.
    pub name: String,
    /// The members of the set, or else the address.
    pub hosts: String,
    /// Our connections' name at the server, which no other client has.
    pub application: String,
    pub is_plain: bool,
    pub write_concern: Document,
    pub inactivity_timeout: Option<Duration>,
    read_preference: Option<SelectionCriteria>,
}

/// A collection or a view.
#[derive(Clone)]
pub struct Collection {
    pub name: String,
    /// `collection`, `view` or `timeseries`.
    pub kind: String,
    pub options: Document,
    pub uuid: Option<Bson>,
}

impl Collection {
    /// Whether every document has an `_id` of its own, with an index on it.
    pub fn has_id_index(&self) -> bool {
        self.kind == "collection"
    }

    /// Whether the order of its documents is that of their arrival.
    pub fn is_capped(&self) -> bool {
        self.options.get_bool("capped").unwrap_or(false)
    }

    pub fn uuid_text(&self) -> String {
        match &self.uuid {
            Some(Bson::Binary(uuid)) => faster_hex::hex_string(&uuid.bytes),
            _ => String::new(),
        }
    }
}

pub struct Cursor {
    batches: Driven<RawBatchCursor>,
    server: Server,
}

impl Server {
    pub fn connect(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let Settings { mut options, database, is_plain } = Settings::read(endpoint, cancel)?;
        let application =
            format!("{:.100} {}", options.app_name.as_deref().unwrap_or("rowferry"), ObjectId::new());
        options.app_name = Some(application.clone());
        let client = {
            let _entered = RUNTIME.enter();
            Driven::new(Client::with_options(options.clone()).map_err(error::of_driver)?)
        };
        let database = Driven::new(client.database(&database));
        let mut hello = database.run_command(doc! {"isMaster": 1});
        if let Some(criteria) = options.selection_criteria.clone() {
            hello = hello.selection_criteria(criteria);
        }
        let hello = wait(cancel, Patience::default(), hello)?.map_err(error::of_driver)?;
        let release = hello.get_i32("maxWireVersion").unwrap_or(0);
        let is_sharded = hello.get_str("msg").is_ok_and(|message| message == "isdbgrid");
        let mut hosts: Vec<String> = match hello.get_array("hosts") {
            Ok(members) => members.iter().filter_map(Bson::as_str).map(str::to_owned).collect(),
            Err(_) => options.hosts.iter().map(ToString::to_string).collect(),
        };
        hosts.sort();
        let concern = options.write_concern.as_ref().map(mongodb::bson::serialize_to_document);
        let mut write_concern =
            concern.transpose().map_err(|cause| Error::usage(cause.to_string()))?.unwrap_or_default();
        write_concern.entry("w").or_insert("majority".into());
        let facts = Facts {
            release,
            is_sharded,
            is_replicated: is_sharded || hello.contains_key("setName"),
            name: hello.get_str("setName").map_or(hosts.join(","), str::to_owned),
            hosts: hosts.join(","),
            application,
            is_plain,
            write_concern,
            inactivity_timeout: endpoint.inactivity_timeout.filter(|timeout| !timeout.is_zero()),
            read_preference: options.selection_criteria,
        };
        Ok(Self { database, facts: Arc::new(facts), cancel: cancel.clone() })
    }

    pub fn name(&self) -> &str {
        self.database.name()
    }

    pub fn admin(&self) -> Self {
        Self { database: Driven::new(self.database.client().database("admin")), ..self.clone() }
    }

    /// For clean-up, which must run after cancellation too.
    pub fn uncancelled(&self) -> Self {
        Self { cancel: Cancel::default(), ..self.clone() }
    }

    pub fn label(&self, collection: &str) -> String {
        format!("{}.{collection}", self.name())
    }

    pub fn identity(&self, collection: &Collection) -> String {
        format!("mongodb {} {} {}", self.facts.hosts, self.label(&collection.name), collection.uuid_text())
    }

    /// A collection's name may hold dots, so what stands before one is a database only if it is ours.
    pub fn collection_name(&self, name: &TableName) -> String {
        match &name.schema {
            Some(schema) if schema.text != self.name() => name.to_string(),
            _ => name.table.text.clone(),
        }
    }

    /// Runs a command on the primary.
    pub fn run(&self, command: Document) -> Result<Document> {
        self.wait(self.database.run_command(command))
    }

    /// Runs a command on the member that the URL prefers.
    pub fn ask(&self, command: Document) -> Result<Document> {
        let action = self.database.run_command(command);
        self.wait(match self.facts.read_preference.clone() {
            Some(criteria) => action.selection_criteria(criteria),
            None => action,
        })
    }

    /// The time of the last write. It is the primary's, so that a later answer is never an earlier time.
    pub fn now(&self) -> Result<Timestamp> {
        let reply = self.run(doc! {"listCollections": 1, "filter": {"name": ""}, "nameOnly": true, "authorizedCollections": true})?;
        reply.get_timestamp("operationTime").map_err(|_| Error::server("the server does not tell its time"))
    }

    /// Opens a cursor on the member that the URL prefers, unless `is_for_writing`.
    pub fn cursor(
        &self,
        command: RawDocumentBuf,
        mut options: RunCursorCommandOptions,
        is_for_writing: bool,
    ) -> Result<Cursor> {
        options.selection_criteria = self.facts.read_preference.clone().filter(|_| !is_for_writing);
        let batches =
            self.wait(self.database.run_raw_cursor_command(command).with_options(options).batch())?;
        Ok(Cursor { batches: Driven::new(batches), server: self.clone() })
    }

    /// All that a command with a small result gives.
    pub fn list(&self, command: &Document, is_for_writing: bool) -> Result<Vec<Document>> {
        let mut cursor = self.cursor(to_raw(command)?, RunCursorCommandOptions::default(), is_for_writing)?;
        let mut all = Vec::new();
        while let Some(batch) = cursor.next()? {
            for document in documents(&batch)? {
                all.push(to_document(document?)?);
            }
        }
        Ok(all)
    }

    pub fn collections(&self, is_for_writing: bool) -> Result<Vec<Collection>> {
        let listed = self.list(&doc! {"listCollections": 1}, is_for_writing).or_else(|error| {
            let own = doc! {"listCollections": 1, "nameOnly": true, "authorizedCollections": true};
            if has_code(&error, &[code::UNAUTHORIZED]) { self.list(&own, is_for_writing) } else { Err(error) }
        })?;
        let collection = |entry: &Document| Collection {
            name: entry.get_str("name").unwrap_or_default().to_owned(),
            kind: entry.get_str("type").unwrap_or("collection").to_owned(),
            options: entry.get_document("options").cloned().unwrap_or_default(),
            uuid: entry.get_document("info").ok().and_then(|info| info.get("uuid").cloned()),
        };
        Ok(listed.iter().map(collection).collect())
    }

    /// Each as `createIndexes` takes it, but for the one that every collection gets.
    pub fn indexes(&self, collection: &str, is_for_writing: bool) -> Result<Vec<Document>> {
        let mut all = self.list(&doc! {"listIndexes": collection}, is_for_writing)?;
        all.retain(|index| {
            index.get_str("name").is_ok_and(|name| name != "_id_") && !index.contains_key("clustered")
        });
        all.iter_mut().for_each(|index| drop(index.remove("ns")));
        Ok(all)
    }
}

impl Cursor {
    pub fn next(&mut self) -> Result<Option<RawBatch>> {
        let patience = Patience { in_all: self.server.facts.inactivity_timeout, ..Patience::default() };
        wait(&self.server.cancel, patience, self.batches.next())?.transpose().map_err(error::of_driver)
    }
}

pub fn documents(batch: &RawBatch) -> Result<impl Iterator<Item = Result<&[u8]>>> {
    let all = batch.doc_slices().map_err(error::of_driver)?;
    Ok(bson::fields(all.as_bytes()).map(|field| field.map(|(_, document)| document.bytes)))
}

/// False only if both are known, and differ.
pub fn is_uuid(text: &str, uuid: Option<Raw<'_>>) -> bool {
    uuid.and_then(Raw::binary)
        .is_none_or(|(_, bytes)| text.is_empty() || text == faster_hex::hex_string(bytes))
}

pub fn to_raw(document: &Document) -> Result<RawDocumentBuf> {
    RawDocumentBuf::try_from(document)
        .map_err(|cause| Error::usage(format!("cannot write a command: {cause}")))
}

pub fn to_document(bytes: &[u8]) -> Result<Document> {
    Document::from_reader(bytes).map_err(|cause| Error::data(format!("cannot read a document: {cause}")))
}

/// A command with further fields, which `fill` appends as raw BSON.
pub fn extended(command: &Document, fill: impl FnOnce(&mut Vec<u8>)) -> Result<RawDocumentBuf> {
    let (start, mut bytes) = (to_raw(command)?, Vec::new());
    bson::nest(&mut bytes, |out| {
        out.extend_from_slice(&start.as_bytes()[4..start.as_bytes().len() - 1]);
        fill(out);
    });
    RawDocumentBuf::from_bytes(bytes).map_err(|cause| Error::data(format!("cannot write a command: {cause}")))
}

/// As text that [`bson::parse`] reads back.
pub fn spell(document: &Document) -> Result<String> {
    Ok(bson::json::spell(Raw::document(to_raw(document)?.as_bytes()), bson::json::Style::Exact))
}

/// A count or a size, which the server gives in whatever type holds it.
pub fn number(document: &Document, name: &str) -> Option<u64> {
    match document.get(name)? {
        Bson::Int32(number) => u64::try_from(*number).ok(),
        Bson::Int64(number) => u64::try_from(*number).ok(),
        Bson::Double(number) => Some(*number as u64),
        _ => None,
    }
}
