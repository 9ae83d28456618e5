//! The statements of one write command, and what the server makes of them.

use std::ops::Range;

use mongodb::bson::{Document, RawDocumentBuf, doc};
use rowferry_core::{Error, Result};

use super::layout::is_path;
use crate::bson::{self, Raw, put, put_array, put_document, put_text, tag};
use crate::error;
use crate::read::fields::ID;
use crate::server::{Server, extended, release};

/// Enough to hide the wait for the journal, and little for all writers to hold.
const CHUNK_BYTES: usize = 1 << 20;
/// The reply must have room for an error about each.
const MOST_STATEMENTS: usize = 10_000;
const TRUE: Raw<'static> = Raw { tag: tag::BOOL, bytes: &[1] };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
}

impl Verb {
    /// The names of the command and of its list.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Verb::Insert => ("insert", "documents"),
            Verb::Update => ("update", "updates"),
            Verb::Delete => ("delete", "deletes"),
        }
    }
}

/// What an update does to the document that it finds.
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// The fields to remove while the others stay; `None` if none stays.
    pub removed: Option<&'a [&'a str]>,
    /// Whether a document is added if none is found.
    pub adds: bool,
}

pub struct Chunk {
    pub verb: Verb,
    statements: Vec<u8>,
    /// Where in each statement its document lies.
    documents: Vec<Range<usize>>,
}

/// What came of a chunk.
pub struct Reply<'a> {
    /// The documents that were added, found or removed.
    pub count: u64,
    /// The positions of the updates that have added a document.
    pub upserted: Vec<usize>,
    /// The statement's position, the error, and all that the server says of it.
    pub refusals: Vec<(usize, Error, Raw<'a>)>,
}

impl Chunk {
    pub fn new(verb: Verb) -> Self {
        Self { verb, statements: Vec::new(), documents: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.documents.len()
    }

    pub fn byte_count(&self) -> usize {
        self.statements.len()
    }

    #[inline]
    pub fn has_room_for(&self, document: &[u8]) -> bool {
        self.len() == 0
            || self.len() < MOST_STATEMENTS && self.statements.len() + document.len() <= CHUNK_BYTES
    }

    pub fn document(&self, position: usize) -> &[u8] {
        self.documents.get(position).map_or(&[], |place| &self.statements[place.clone()])
    }

    /// The statements at the positions that are marked.
    pub fn only(&self, marks: &[bool]) -> Self {
        let (mut kept, mut list) = (Self::new(self.verb), Vec::new());
        bson::nest(&mut list, |out| out.extend_from_slice(&self.statements));
        let mut end = 0;
        for (((name, statement), place), &is_kept) in
            bson::fields(&list).map_while(Result::ok).zip(&self.documents).zip(marks)
        {
            end += name.len() + 2 + statement.bytes.len();
            if is_kept {
                put(&mut kept.statements, itoa::Buffer::new().format(kept.documents.len()), statement);
                let moved = |offset: usize| offset + kept.statements.len() - end;
                kept.documents.push(moved(place.start)..moved(place.end));
            }
        }
        kept
    }

    /// `fill` appends a statement's fields, and returns where its document lies.
    fn add(&mut self, fill: impl FnOnce(&mut Vec<u8>) -> Range<usize>) {
        let place =
            put_document(&mut self.statements, itoa::Buffer::new().format(self.documents.len()), fill);
        self.documents.push(place);
    }

    #[inline]
    pub fn insert(&mut self, document: &[u8]) {
        let place =
            put_placed(&mut self.statements, itoa::Buffer::new().format(self.documents.len()), document);
        self.documents.push(place);
    }

    pub fn delete(&mut self, filter: &[u8], is_for_all: bool) {
        self.add(|out| {
            put(out, "limit", Raw { tag: tag::INT, bytes: &i32::from(!is_for_all).to_le_bytes() });
            put_placed(out, "q", filter)
        });
    }

    /// `keeps_id` says that the document that is found has an `_id` of its own.
    ///
    /// All but a plain replacement is a pipeline over a literal. `$set` would take a dot in a name for a path, and
    /// would sort new fields by name.
    pub fn update(
        &mut self,
        filter: &[u8],
        document: &[u8],
        Update { removed, adds }: Update<'_>,
        keeps_id: bool,
        is_for_all: bool,
    ) {
        let is_plain_name =
            |(name, _): (&[u8], _)| !(name.starts_with(b"$") || keeps_id && name == ID.as_bytes());
        let is_plain = removed.is_none() && bson::fields(document).map_while(Result::ok).all(is_plain_name);
        self.add(|out| {
            put(out, "q", Raw::document(filter));
            adds.then(|| put(out, "upsert", TRUE));
            is_for_all.then(|| put(out, "multi", TRUE));
            if is_plain {
                return put_placed(out, "u", document);
            }
            let merged = |out: &mut Vec<u8>| {
                put_kept(out, "0", removed);
                let place = put_document(out, "1", |out| put_placed(out, "$literal", document));
                keeps_id.then(|| put_document(out, "2", |out| put_text(out, ID, "$_id")));
                place
            };
            let stage = |out: &mut Vec<u8>| {
                put_document(out, "$replaceWith", |out| put_array(out, "$mergeObjects", merged))
            };
            put_array(out, "u", |out| put_document(out, "0", stage))
        });
    }

    /// `options` are further fields of the command.
    pub fn command(&self, server: &Server, collection: &str, options: &Document) -> Result<RawDocumentBuf> {
        let (verb, list) = self.verb.names();
        let mut command = doc! {verb: collection};
        command.extend(options.clone());
        // The server would put the time of day in place of a Timestamp(0, 0).
        if self.verb != Verb::Delete && server.facts.release >= release::V8 {
            command.insert("bypassEmptyTsReplacement", true);
        }
        extended(&command, |out| put_array(out, list, |out| out.extend_from_slice(&self.statements)))
    }
}

fn put_placed(out: &mut Vec<u8>, name: &str, document: &[u8]) -> Range<usize> {
    put(out, name, Raw::document(document));
    out.len() - document.len()..out.len()
}

/// An expression for what stays of the old document.
fn put_kept(out: &mut Vec<u8>, name: &str, removed: Option<&[&str]>) {
    match removed {
        None => put_document(out, name, |_| ()),
        Some([]) => put_text(out, name, "$$ROOT"),
        Some(names) => {
            let others = doc! {"$not": {"$in": ["$$this.k", {"$literal": names}]}};
            let kept =
                doc! {"$arrayToObject": {"$filter": {"input": {"$objectToArray": "$$ROOT"}, "cond": others}}};
            put(out, name, Raw::document(&kept.to_vec().expect("no name in it holds U+0000")));
        }
    }
}

/// The filter for the document's values in these fields. Behind `$eq`, no value is taken for an operator.
pub fn key_filter(names: &[String], document: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    bson::nest(out, |out| {
        for name in names {
            let value =
                Raw::document(document).get(name).filter(|value| value.tag != tag::NULL || name == ID);
            let value = value.ok_or_else(|| Error::data(format!("its key has no value for {name}")))?;
            put_document(out, name, |out| put(out, "$eq", value));
        }
        Ok(())
    })
}

/// The filter for documents that have all of this one's values, whatever its names, and null for the `missing`.
pub fn row_filter(document: &[u8], missing: &[&str], out: &mut Vec<u8>) {
    let equal = |out: &mut Vec<u8>, name: &[u8], value: Raw<'_>| {
        if str::from_utf8(name).is_ok_and(is_path) {
            return put_document(out, name, |out| put(out, "$eq", value));
        }
        let field =
            doc! {"$ifNull": [{"$getField": {"$literal": String::from_utf8_lossy(name).as_ref()}}, null]};
        let both = |out: &mut Vec<u8>| {
            put(out, "0", Raw::document(&field.to_vec().expect("no name in it holds U+0000")));
            put_document(out, "1", |out| put(out, "$literal", value));
        };
        put_document(out, "$expr", |out| put_array(out, "$eq", both));
    };
    out.clear();
    bson::nest(out, |out| {
        put_array(out, "$and", |out| {
            put_document(out, "0", |_| ());
            let nulls = missing.iter().map(|name| (name.as_bytes(), Raw { tag: tag::NULL, bytes: &[] }));
            for (position, (name, value)) in
                (1..).zip(bson::fields(document).map_while(Result::ok).chain(nulls))
            {
                put_document(out, itoa::Buffer::new().format::<usize>(position), |out| {
                    equal(out, name, value)
                });
            }
        })
    });
}

impl<'a> Reply<'a> {
    pub fn read(reply: &'a RawDocumentBuf) -> Result<Self> {
        let reply = Raw::document(reply.as_bytes());
        if let Some(entry) = reply.get("writeConcernError") {
            return Err(error::of_entry(entry).context("the write is not confirmed"));
        }
        let entries = |name| {
            let all = bson::fields(reply.get(name).map_or(&[], |list: Raw<'a>| list.bytes));
            all.map_while(Result::ok).map(|(_, entry)| entry)
        };
        let number = |value: Option<Raw<'_>>| value.and_then(Raw::integer).unwrap_or(0) as u64;
        let refusal = |entry: Raw<'a>| (number(entry.get("index")) as usize, error::of_entry(entry), entry);
        let refusals = entries("writeErrors").map(refusal).collect();
        let upserted = entries("upserted").map(|entry| number(entry.get("index")) as usize).collect();
        Ok(Self { count: number(reply.get("n")), upserted, refusals })
    }
}
