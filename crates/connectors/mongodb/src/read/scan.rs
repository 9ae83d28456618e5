//! Reads a range of a collection, under the run's snapshot, which the server keeps only for a while.
//!
//! A range is given by `min` and `max`, which follow the order of the index on `_id` across all types. A filter with
//! `$gte` would match ids of one type only.

use std::sync::atomic::{AtomicBool, Ordering};

use mongodb::bson::{Document, Timestamp, doc};
use mongodb::options::RunCursorCommandOptions;
use rowferry_core::{Error, Isolation, Locking, ReadOptions, Result};

use super::fields::ID;
use super::query::Query;
use super::quiet::Quiet;
use crate::bson::{self, Raw, tag};
use crate::error::{code, has_code};
use crate::server::{Server, documents, extended, release};

/// `{_id: MaxKey}`.
const GREATEST_ID: &[u8] = b"\x0a\0\0\0\x7f_id\0\0";

/// Bounds as documents with just an `_id`. The lower one is inside the range, and the upper one is not.
#[derive(Clone, Default)]
pub struct Range {
    pub from: Option<Vec<u8>>,
    pub to: Option<Vec<u8>>,
}

pub struct Snapshot {
    pub at: Option<Timestamp>,
    /// How to read without it.
    level: &'static str,
    /// Whether reading goes on without it only where nothing has changed.
    is_required: bool,
    /// Whether the changes since are to be followed, which mends what is read too late.
    is_bookmarked: bool,
    is_lost: AtomicBool,
    quiet: Quiet,
}

impl Snapshot {
    pub fn take(server: &Server, options: &ReadOptions) -> Result<Self> {
        if options.locking != Locking::Snapshot {
            return Err(Error::usage("MongoDB cannot lock a collection against writers")
                .with_hint("leave that option out"));
        }
        let is_named = matches!(options.isolation, Isolation::RepeatableRead | Isolation::Serializable);
        let is_offered = server.facts.is_replicated && server.facts.release >= release::V5;
        if is_named && !is_offered {
            return Err(Error::usage(
                "only a replica set or a sharded cluster of MongoDB 5.0 or later has snapshots",
            )
            .with_hint("leave the isolation level out"));
        }
        let is_wanted = is_named || options.is_bookmarked || options.isolation == Isolation::Snapshot;
        let at = (is_wanted && is_offered).then(|| server.now()).transpose()?;
        let is_local = !server.facts.is_replicated || options.isolation == Isolation::ReadUncommitted;
        Ok(Self {
            at,
            level: if is_local { "local" } else { "majority" },
            is_required: is_named || !(options.is_bookmarked || options.may_lose_snapshot),
            is_bookmarked: options.is_bookmarked,
            is_lost: false.into(),
            quiet: Quiet::default(),
        })
    }

    /// The read concern, and whether it is the snapshot's.
    fn concern(&self, server: &Server, query: &Query) -> (Document, bool) {
        let is_refused = query.collection.is_capped() && server.facts.release < release::V8;
        let is_worth_the_risk = self.is_required || self.is_bookmarked || can_go_on(query);
        match self.at {
            Some(at) if !is_refused && is_worth_the_risk && !self.is_lost.load(Ordering::Relaxed) => {
                (doc! {"level": "snapshot", "atClusterTime": at}, true)
            }
            Some(at) => (doc! {"level": "majority", "afterClusterTime": at}, false),
            None => (doc! {"level": self.level}, false),
        }
    }

    /// Gives every document in the range once. An ordered read goes on from its last `_id` if the snapshot is lost.
    pub fn scan(
        &self,
        server: &Server,
        query: &Query,
        mut range: Range,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut has_begun = false;
        loop {
            let (concern, is_snapshot) = self.concern(server, query);
            let is_open_ended = query.is_ordered && range.from.is_some() && range.to.is_none();
            let mut given = range.from.clone().filter(|_| has_begun);
            let outcome = read(server, query, &range.clone(), concern, &mut |documents| {
                let mut last = None;
                for document in documents {
                    let document = document?;
                    if given.take().is_none_or(|given| given != bound(document)) {
                        take(document)?;
                    }
                    last = Some(document);
                }
                has_begun |= last.is_some();
                range.from = last.map(bound).or(range.from.take());
                Ok(())
            });
            match outcome {
                Err(error)
                    if is_snapshot
                        && has_code(&error, &[code::SNAPSHOT_TOO_OLD, code::SNAPSHOT_UNAVAILABLE]) =>
                {
                    if has_begun && !can_go_on(query) {
                        return Err(self.given_up(error));
                    }
                    self.check_unchanged(server, query)?;
                    if !self.is_lost.swap(true, Ordering::Relaxed) && !self.is_required {
                        tracing::warn!(
                            "the server has given up the snapshot, so the other documents are read as they are now; \
                             raise its minSnapshotHistoryWindowInSeconds for a longer one"
                        );
                    }
                }
                // With `min` alone the server stops short of the very last key.
                Ok(()) if is_open_ended && range.from.as_deref() != Some(GREATEST_ID) => {
                    return self.scan(server, &query.restricted(GREATEST_ID), Range::default(), take);
                }
                Ok(()) if !is_snapshot && self.is_lost.load(Ordering::Relaxed) => {
                    return self.check_unchanged(server, query);
                }
                outcome => return outcome,
            }
        }
    }

    fn check_unchanged(&self, server: &Server, query: &Query) -> Result<()> {
        match self.at.filter(|_| self.is_required) {
            Some(at) if !self.quiet.holds(server, query, at)? => {
                Err(self.given_up(Error::data("the collection may have changed since")))
            }
            _ => Ok(()),
        }
    }

    fn given_up(&self, cause: Error) -> Error {
        let other_way = ", or use --isolation read-committed, which reads each document as it is then";
        cause.context("the server has given up the snapshot").with_hint(format!(
            "raise its minSnapshotHistoryWindowInSeconds above the time that the run takes{}",
            if self.is_bookmarked { "" } else { other_way }
        ))
    }
}

/// Whether a read that has begun can do without the snapshot from there on.
fn can_go_on(query: &Query) -> bool {
    query.may_repeat || query.is_ordered && query.keeps_id()
}

/// A document with nothing but this one's `_id`.
fn bound(document: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    bson::nest(&mut out, |out| Raw::document(document).get(ID).map(|id| bson::put(out, ID, id)));
    out
}

type Documents<'a, 'b> = &'a mut dyn Iterator<Item = Result<&'b [u8]>>;

fn read(
    server: &Server,
    query: &Query,
    range: &Range,
    concern: Document,
    take: &mut dyn FnMut(Documents<'_, '_>) -> Result<()>,
) -> Result<()> {
    let (name, rows) = (&query.collection.name, query.batch_rows as i32);
    let mut command = match query.pipeline {
        Some(_) => doc! {"aggregate": name, "cursor": {"batchSize": rows}, "allowDiskUse": true},
        None => doc! {"find": name, "batchSize": rows},
    };
    command.insert("readConcern", concern);
    if query.is_ordered {
        command.extend(doc! {"hint": {ID: 1}, "sort": {ID: 1}});
    }
    // A collection that has been dropped would read as empty.
    let is_checked = server.facts.release >= release::V6 && query.collection.has_id_index();
    if let Some(uuid) = query.collection.uuid.as_ref().filter(|_| is_checked) {
        command.insert("collectionUUID", uuid);
    }
    let command = extended(&command, |out| {
        let [from, to] = [&range.from, &range.to].map(|bound| bound.as_ref().filter(|_| query.is_ordered));
        let parts = [
            ("filter", query.filter.as_ref()),
            ("projection", query.projection.as_ref()),
            ("min", from),
            ("max", to),
        ];
        for (name, bytes) in parts {
            bytes.inspect(|bytes| bson::put(out, name, Raw::document(bytes)));
        }
        query.pipeline.as_ref().inspect(|bytes| bson::put(out, "pipeline", Raw { tag: tag::ARRAY, bytes }));
    })?;
    let options = RunCursorCommandOptions::builder().batch_size(query.batch_rows).build();
    let mut cursor = server.cursor(command, options, false)?;
    while let Some(batch) = cursor.next()? {
        take(&mut documents(&batch)?)?;
    }
    Ok(())
}
