//! Turns one collection's events into changes, and keeps its columns abreast of its documents.

use mongodb::bson::{Timestamp, doc};
use rowferry_core::change::{Alteration, Changes, Definition, Followed, News, Op, OwnedRow, Span};
use rowferry_core::{Column, Error, Relation, Result, Value};

use super::marks::{self, Bookmark, ClusterTime};
use crate::bson::{self, Raw, tag};
use crate::error::{code, has_code};
use crate::read::decode::Decoder;
use crate::read::fields::{Fields, ID, Purpose};
use crate::server::{Server, documents, extended};
use crate::sort::Sort;

pub struct Tracked {
    server: Server,
    pub name: String,
    /// Its fields are those in `fields`.
    pub bookmark: Bookmark,
    pub needs_images: bool,
    /// Whether it is dropped or must be copied afresh, so that its further events mean nothing.
    pub has_ended: bool,
    fields: Fields,
    columns: Vec<Column>,
    decoder: Decoder,
}

/// What an event tells of a document.
enum Told<'a> {
    Nothing,
    Whole(&'a [u8]),
    /// Some of its fields, and the names of those that it has lost.
    Part(&'a [u8], Vec<&'a [u8]>),
}

impl Tracked {
    pub fn new(server: &Server, followed: &Followed, mut bookmark: Bookmark) -> Self {
        let fields = Fields::of(std::mem::take(&mut bookmark.fields));
        let columns = fields.columns(bookmark.purpose);
        Self {
            decoder: Decoder::new(&columns, server.facts.is_plain, false),
            server: server.clone(),
            name: followed.table.name.clone(),
            needs_images: super::needs_images(followed),
            has_ended: false,
            bookmark,
            fields,
            columns,
        }
    }

    pub fn definition(&self) -> Definition {
        let relation = Relation {
            label: self.server.label(&self.name),
            table: Some(self.name.clone()),
            schema: Some(self.server.name().to_owned()),
            key: self.columns.iter().position(|column| column.name == ID).into_iter().collect(),
            enforces_key: true,
            columns: self.columns.clone(),
            ..Relation::default()
        };
        Definition { relation, ..Definition::default() }
    }

    pub fn end(&mut self, table: usize, news: News, out: &mut Changes) {
        self.has_ended = true;
        out.add_news(table, news);
    }

    /// Takes an insert, an update, a replace or a delete.
    pub fn take(
        &mut self,
        table: usize,
        (op, at): (Op, ClusterTime),
        event: Raw<'_>,
        out: &mut Changes,
    ) -> Result<()> {
        let image =
            |name| event.get(name).filter(|value| value.tag == tag::DOCUMENT).map(|value| value.bytes);
        let (old, new) =
            (image("fullDocumentBeforeChange").filter(|_| self.needs_images), image("fullDocument"));
        if self.needs_images && (op != Op::Insert && old.is_none() || op != Op::Delete && new.is_none()) {
            let reason = "the server has not kept a document's images from before and after a change";
            self.end(table, News::NeedsCopy(reason.to_owned()), out);
            return Ok(());
        }
        let id = event.get("documentKey").and_then(|key| key.get(ID));
        let id = id.ok_or_else(|| Error::data("a change names no document"))?;
        let (mut key, mut part) = (Vec::new(), Vec::new());
        bson::nest(&mut key, |out| bson::put(out, ID, id));
        let before = match old {
            Some(old) => Told::Whole(old),
            None if op == Op::Delete => Told::Part(&key, Vec::new()),
            None => Told::Nothing,
        };
        let looked_up;
        let after = match new {
            _ if op == Op::Delete => Told::Nothing,
            Some(new) => Told::Whole(new),
            None if let Some(removed) = self.changed_fields(id, event, &mut part) => {
                Told::Part(&part, removed)
            }
            None => {
                looked_up = self.look_up(id, at)?;
                // Its delete follows.
                let Some(document) = &looked_up else { return Ok(()) };
                Told::Whole(document)
            }
        };
        if self.observe(&before)? | self.observe(&after)? {
            self.redefine(table, out);
        }
        if !self.has_ended {
            let (before, after) = (self.push_row(&before, out)?, self.push_row(&after, out)?);
            out.add_change(table, op, before, after);
        }
        Ok(())
    }

    /// If the update gives each top-level field that it changes in full: writes those, and returns the removed ones.
    fn changed_fields<'e>(&self, id: Raw<'_>, event: Raw<'e>, part: &mut Vec<u8>) -> Option<Vec<&'e [u8]>> {
        let description =
            event.get("updateDescription").filter(|_| self.bookmark.purpose != Purpose::Documents)?;
        let list = |name| {
            bson::fields(description.get(name).map_or(&[], |list: Raw<'e>| list.bytes)).map_while(Result::ok)
        };
        let removed: Vec<&[u8]> = list("removedFields").filter_map(|(_, name)| name.text()).collect();
        let mut paths = list("updatedFields").map(|(name, _)| name).chain(removed.iter().copied());
        if list("truncatedArrays").next().is_some()
            || paths.any(|path| path.contains(&b'.') || path == ID.as_bytes())
        {
            return None;
        }
        bson::nest(part, |out| {
            bson::put(out, ID, id);
            list("updatedFields").for_each(|(name, value)| bson::put(out, name, value));
        });
        Some(removed)
    }

    /// The document as the change's transaction left it. Once the server has forgotten that, it is the present one,
    /// which the changes that follow lead to again.
    fn look_up(&self, id: Raw<'_>, at: ClusterTime) -> Result<Option<Vec<u8>>> {
        let find = |concern| {
            let command = doc! {"find": &self.name, "limit": 1, "singleBatch": true, "readConcern": concern};
            let filter = |out: &mut Vec<u8>| bson::put_document(out, ID, |out| bson::put(out, "$eq", id));
            let command = extended(&command, |out| bson::put_document(out, "filter", filter))?;
            let Some(batch) = self.server.cursor(command, Default::default(), false)?.next()? else {
                return Ok(None);
            };
            documents(&batch)?.next().transpose().map(|document| document.map(<[u8]>::to_vec))
        };
        let at = Timestamp::from(at);
        match find(doc! {"level": "snapshot", "atClusterTime": at}) {
            Err(error)
                if has_code(
                    &error,
                    &[code::SNAPSHOT_TOO_OLD, code::SNAPSHOT_UNAVAILABLE, code::INVALID_OPTIONS],
                ) =>
            {
                find(doc! {"level": "majority", "afterClusterTime": at})
            }
            found => found,
        }
    }

    /// Returns whether it shows anything new of the fields.
    fn observe(&mut self, told: &Told<'_>) -> Result<bool> {
        match told {
            _ if self.bookmark.purpose == Purpose::Documents => Ok(false),
            Told::Nothing => Ok(false),
            Told::Whole(document) => self.fields.observe(document, true),
            Told::Part(part, removed) => {
                Ok(self.fields.observe(part, false)? | self.fields.observe_removed(removed))
            }
        }
    }

    fn redefine(&mut self, table: usize, out: &mut Changes) {
        let columns = self.fields.columns(self.bookmark.purpose);
        let (mut alterations, mut fills) = (Vec::new(), Vec::new());
        for (position, new) in columns.iter().enumerate() {
            match self.columns.get(position) {
                None => {
                    alterations.push(Alteration::Added(new.name.clone()));
                    fills.push((new.name.clone(), OwnedRow::from_iter([Some(Value::Null)])));
                }
                Some(old) if old.column_type.native == new.column_type.native => {}
                // Another MongoDB has no columns to alter, and a column of NULLs is one of text, which takes anything.
                Some(old)
                    if self.bookmark.purpose == Purpose::Fields || Sort::of(old) == Some(Sort::Null) => {}
                Some(old) => {
                    let reason = format!(
                        "its field {} was {}, and now needs {}",
                        new.name, old.column_type, new.column_type
                    );
                    return self.end(table, News::NeedsCopy(reason), out);
                }
            }
        }
        self.decoder = Decoder::new(&columns, self.server.facts.is_plain, false);
        self.columns = columns;
        out.add_news(table, News::Defined(Definition { alterations, fills, ..self.definition() }));
        out.add_news(
            table,
            News::Bookmark(marks::write(&Bookmark {
                fields: self.fields.all.clone(),
                ..self.bookmark.clone()
            })),
        );
    }

    fn push_row(&mut self, told: &Told<'_>, out: &mut Changes) -> Result<Span> {
        let (columns, is_whole_documents) = (&self.columns, self.bookmark.purpose == Purpose::Documents);
        match told {
            Told::Nothing => {}
            Told::Whole(document) => {
                self.decoder.decode(document, |_, value| out.push_cell(value.or(Some(Value::Null))))?
            }
            Told::Part(part, removed) => self.decoder.decode(part, |column, value| {
                let name = &columns[column].name;
                let value = value.filter(|_| !is_whole_documents || name == ID);
                out.push_cell(value.or_else(|| removed.contains(&name.as_bytes()).then_some(Value::Null)));
            })?,
        }
        Ok(out.end_row())
    }
}
