//! A database's change stream as a source of changes. The server keeps nothing for it but its oplog.

mod collection;
pub mod marks;
mod stream;

use std::collections::HashMap;

use collection::Tracked;
use marks::{Bookmark, ClusterTime, Position};
use mongodb::bson::{Document, doc};
use rowferry_core::change::{Backlog, Capture, ChangeStream, Followed, Readiness, Released};
use rowferry_core::{Error, Result};
use stream::MongoStream;

use crate::error::{code, has_code};
use crate::read::fields::{ID, Purpose};
use crate::read::survey_now;
use crate::server::{Collection, Server, release};

pub struct MongoCapture {
    server: Server,
    purpose: Purpose,
    set: Option<String>,
    /// By name, the collections that have been surveyed for want of a bookmark.
    surveyed: HashMap<String, Bookmark>,
}

impl MongoCapture {
    pub fn new(server: &Server, purpose: Purpose) -> Result<Self> {
        if !server.facts.is_replicated {
            return Err(Error::usage("a standalone MongoDB server has no change streams")
                .with_hint("restart it with --replSet and run rs.initiate(); one member is enough"));
        }
        if server.facts.release < release::V6 {
            return Err(Error::usage("following changes needs MongoDB 6.0 or later"));
        }
        let set = match server.admin().run(doc! {"replSetGetConfig": 1}) {
            Err(error) if error.is_transient() => return Err(error),
            reply => reply.ok().and_then(|reply| {
                let settings = reply.get_document("config").ok()?.get_document("settings").ok()?;
                Some(settings.get_object_id("replicaSetId").ok()?.to_hex())
            }),
        };
        Ok(Self { server: server.clone(), purpose, set, surveyed: HashMap::new() })
    }

    fn position(&self, at: ClusterTime) -> String {
        marks::write(&Position { at, set: self.set.clone() })
    }

    /// One by which no change is skipped.
    fn bookmark_now(&mut self, collection: &Collection) -> Result<Bookmark> {
        let uuid = collection.uuid_text();
        if let Some(known) = self.surveyed.get(&collection.name).filter(|known| known.uuid == uuid) {
            return Ok(known.clone());
        }
        let fields = survey_now(&self.server, collection, self.purpose)?;
        let bookmark = Bookmark { at: ClusterTime::default(), uuid, purpose: self.purpose, fields };
        self.surveyed.insert(collection.name.clone(), bookmark.clone());
        Ok(bookmark)
    }

    /// The server finds that a stream cannot start as soon as it reads the oplog, so a time-out is a success.
    fn check_log(&self, at: ClusterTime) -> Result<()> {
        if at > self.server.now()?.into() {
            return Err(gap(format!(
                "the position {at} is ahead of the server, which is another one or was restored"
            )));
        }
        let command = doc! {
            "aggregate": 1, "cursor": {"batchSize": 1}, "maxTimeMS": 1000,
            "pipeline": [{"$changeStream": {"startAtOperationTime": mongodb::bson::Timestamp::from(at)}}, {"$project": {ID: 1}}],
        };
        match self.server.cursor(crate::server::to_raw(&command)?, Default::default(), false) {
            Err(error) if !has_code(&error, &[code::TIME_LIMIT]) => Err(explain(error, at)),
            _ => Ok(()),
        }
    }
}

fn gap(message: String) -> Error {
    Error::data(message).with_hint("start again after rowferry reset; a larger oplog allows a longer pause")
}

fn explain(error: Error, at: ClusterTime) -> Error {
    match has_code(&error, &[code::HISTORY_LOST, code::CAPPED_POSITION_LOST]) {
        true => gap(format!("the oplog no longer reaches back to {at}, so changes have been lost")),
        false => error,
    }
}

/// Whether the stream must give the documents from before and after each change.
fn needs_images(table: &Followed) -> bool {
    table.needs_whole_rows || table.needs_old.iter().any(|name| name != ID)
}

fn has_images(collection: &Collection) -> bool {
    let setting = collection.options.get_document("changeStreamPreAndPostImages");
    setting.is_ok_and(|setting: &Document| setting.get_bool("enabled").unwrap_or(false))
}

fn keep_images(name: &str) -> String {
    format!(
        "db.runCommand({{collMod: {}, changeStreamPreAndPostImages: {{enabled: true}}}})",
        serde_json::json!(name)
    )
}

impl Capture for MongoCapture {
    fn logs_new_tables(&self) -> bool {
        false
    }

    fn check(&mut self, tables: &[Followed]) -> Result<Readiness> {
        let collections = self.server.collections(false)?;
        let (mut readiness, mut lacking) = (Readiness::default(), Vec::new());
        for followed @ Followed { table, bookmark, .. } in tables {
            let Some(collection) = collections.iter().find(|collection| collection.name == table.name) else {
                readiness.definitions.push(None);
                continue;
            };
            if !collection.has_id_index() {
                return Err(Error::usage(format!(
                    "{table} is a {}, and so has no change stream",
                    collection.kind
                ))
                .with_hint(format!("leave it out with --exclude {}", table.name)));
            }
            if collection.is_capped() {
                readiness.notes.push(format!(
                    "{table} is capped, and the stream may not tell of the documents that age out"
                ));
            }
            lacking.extend(
                (needs_images(followed) && !has_images(collection)).then(|| keep_images(&table.name)),
            );
            let bookmark = match bookmark.as_deref().map(marks::read::<Bookmark>).transpose()? {
                Some(bookmark)
                    if bookmark.purpose == self.purpose && bookmark.uuid == collection.uuid_text() =>
                {
                    bookmark
                }
                _ => self.bookmark_now(collection)?,
            };
            readiness.definitions.push(Some(Tracked::new(&self.server, followed, bookmark).definition()));
        }
        if !lacking.is_empty() {
            return Err(Error::usage(
                "whole documents are needed for each change, and the server does not keep them",
            )
            .with_hint(format!("run at the source: {}", lacking.join("; "))));
        }
        self.check_log(self.server.now()?.into())?;
        Ok(readiness)
    }

    fn exists(&mut self) -> Result<bool> {
        Ok(false)
    }

    fn start(&mut self, _: &[Followed]) -> Result<String> {
        self.head()
    }

    fn locate(&mut self, text: &str) -> Result<String> {
        let at = ClusterTime::parse(text).ok_or_else(|| {
            Error::usage(format!("{text} is not a cluster time"))
                .with_hint("write SECONDS,COUNT, as rowferry status shows it")
        })?;
        self.check_log(at).map(|()| self.position(at))
    }

    fn include(&mut self, _: &[Followed]) -> Result<()> {
        Ok(())
    }

    fn bookmarks(&mut self, tables: &[Followed]) -> Result<Vec<String>> {
        let collections = self.server.collections(false)?;
        let bookmark = |Followed { table, .. }: &Followed| {
            let gone =
                || Error::new(rowferry_core::ErrorKind::Conflict, format!("{table} has just been dropped"));
            let collection =
                collections.iter().find(|collection| collection.name == table.name).ok_or_else(gone)?;
            self.bookmark_now(collection).map(|bookmark| marks::write(&bookmark))
        };
        tables.iter().map(bookmark).collect()
    }

    fn backlog(&mut self, position: &str) -> Result<Backlog> {
        let Position { at, set } = marks::read(position)?;
        if set.as_ref().zip(self.set.as_ref()).is_some_and(|(saved, own)| saved != own) {
            return Err(gap("the saved position is that of another replica set".to_owned()));
        }
        self.check_log(at).map(|()| Backlog::default())
    }

    fn head(&mut self) -> Result<String> {
        Ok(self.position(self.server.now()?.into()))
    }

    fn has_reached(&self, position: &str, target: &str) -> Result<bool> {
        Ok(marks::read::<Position>(position)?.at >= marks::read::<Position>(target)?.at)
    }

    fn show(&self, position: &str) -> String {
        marks::read::<Position>(position)
            .map_or_else(|_| position.to_owned(), |position| position.at.to_string())
    }

    fn stream(&mut self, position: &str, tables: &[Followed], ends: bool) -> Result<Box<dyn ChangeStream>> {
        let tracked = |followed: &Followed| {
            let bookmark = marks::read(followed.bookmark.as_deref().unwrap_or_default())?;
            Ok(Tracked::new(&self.server, followed, bookmark))
        };
        let tables = tables.iter().map(tracked).collect::<Result<_>>()?;
        let position = Position { set: self.set.clone(), ..marks::read(position)? };
        let end = ends.then(|| self.server.now().map(ClusterTime::from)).transpose()?;
        Ok(Box::new(MongoStream::open(&self.server, self.purpose, position, tables, end)?))
    }

    fn release(&mut self) -> Result<Released> {
        Ok(Vec::new())
    }
}
