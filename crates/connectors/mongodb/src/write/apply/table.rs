//! One collection's changes, as few commands as their order allows.

use std::collections::HashSet;

use mongodb::bson::doc;
use rowferry_core::change::{Cell, Op, OpenTable, Row, TableRequest};
use rowferry_core::{Column, ColumnType, Error, JournalNames, Kind, OnConflict, Rejected, Result};

use super::Group;
use crate::bson::{self, Raw};
use crate::read::fields::ID;
use crate::server::{extended, number};
use crate::write::blueprint::Blueprint;
use crate::write::chunk::{Chunk, Reply, Update, Verb, key_filter, row_filter};
use crate::write::encode::Encoder;
use crate::write::layout::{Layout, Present, Rows};
use crate::write::plan::Place;
use crate::write::writer::MongoWriter;

/// A larger collection is emptied outside the transaction.
const MOST_TRUNCATED: u64 = 20_000;
/// In a journal, `_id` is the entry's own.
const SOURCE_ID: &str = "_source_id";

type Refuse<'a> = &'a mut dyn FnMut(Rejected) -> Result<()>;

pub struct Table {
    name: String,
    label: String,
    layout: Layout,
    /// Makes no `_id`, and so needs no key.
    loose: Encoder,
    source_wins: bool,
}

/// The statements that wait. The deletes go first, so none may concern a document that an update here does.
struct Run<'a> {
    table: &'a Table,
    group: &'a mut Group,
    refuse: Refuse<'a>,
    deletes: Chunk,
    writes: Chunk,
    /// For each of the writes, whether it is a new row's.
    are_new: Vec<bool>,
    written: HashSet<Vec<u8>>,
    present: u64,
    missing: u64,
}

impl Table {
    pub fn open(
        writer: &MongoWriter,
        place: &Place,
        request: &TableRequest<'_>,
        on_conflict: OnConflict,
    ) -> Result<(Self, OpenTable)> {
        let (server, label) = (&writer.server, writer.server.label(&place.name));
        if !request.cascades.is_empty() {
            return Err(Error::usage(format!("{label} cannot follow a cascade that is set off by another"))
                .with_hint("go on without with --ignore-cascades"));
        }
        if let Some(collection) = place.collection.as_ref().filter(|own| !own.has_id_index()) {
            return Err(Error::usage(format!("{label} is a {}, which cannot take changes", collection.kind)));
        }
        let mut columns = request.columns.clone();
        if request.is_journal {
            columns
                .iter_mut()
                .filter(|column| column.name == ID)
                .for_each(|column| column.name = SOURCE_ID.to_owned());
            columns[JournalNames::USUAL.len() - 1].column_type = ColumnType::new(Kind::TEXT);
        }
        let present =
            place.collection.as_ref().map(|own| Present::read(server, own, !request.refits)).transpose()?;
        // A row must be found by what its changes name it by.
        let rows = Rows { columns: &columns, key: &request.key, key_is_named: true, types: &request.types };
        let mut layout = Layout::new(&rows, present.as_ref(), server.facts.is_plain)?;
        if request.is_journal {
            // The time of the commit is cut to milliseconds, and not refused.
            let is_moment = |column: &&mut Column| column.kind().has_date();
            let own = layout.columns.iter_mut().take(JournalNames::USUAL.len());
            own.filter(is_moment).for_each(|column| column.column_type.kind = Kind::Instant { precision: 6 });
        }
        if !request.key.is_empty() {
            layout.needs_key(&label)?;
        }
        if place.collection.is_none() {
            let blueprint = Blueprint::new(None, &columns, &layout)?;
            [blueprint.create(&place.name)]
                .into_iter()
                .chain(blueprint.create_indexes(&place.name))
                .try_for_each(|command| writer.run_command(command))?;
        }
        let named = |(column, requested): (&Column, &Column)| Column {
            name: requested.name.clone(),
            ..column.clone()
        };
        let columns = layout.columns.iter().zip(&request.columns).map(named).collect();
        let loose = Encoder::new(&layout.columns, Vec::new(), server.facts.is_plain);
        let source_wins = on_conflict == OnConflict::SourceWins || request.is_journal;
        let table = Self { name: place.name.clone(), label: label.clone(), layout, loose, source_wins };
        Ok((table, OpenTable { label, columns, notes: Vec::new() }))
    }

    pub fn is_keyless(&self) -> bool {
        self.layout.matched.is_empty()
    }

    /// Returns how many rows were there though they were new, and how many were missing.
    pub fn apply<'c>(
        &self,
        mut changes: impl Iterator<Item = (Op, Row<'c>, Row<'c>)>,
        group: &mut Group,
        refuse: Refuse<'_>,
    ) -> Result<(u64, u64)> {
        let mut run = Run {
            table: self,
            group,
            refuse,
            deletes: Chunk::new(Verb::Delete),
            writes: Chunk::new(Verb::Update),
            are_new: Vec::new(),
            written: HashSet::new(),
            present: 0,
            missing: 0,
        };
        let all = changes.try_for_each(|(op, before, after)| run.take(op, before, after));
        all.and_then(|()| run.flush()).map_err(|error| error.context(format!("table {}", self.label)))?;
        Ok((run.present, run.missing))
    }

    /// The filter that finds the row's document or, if it `is_pattern`, all that have its values.
    fn filter(&self, row: &[Cell<'_>], is_pattern: bool) -> Result<Vec<u8>> {
        let (mut room, mut filter) = (Vec::new(), Vec::new());
        if is_pattern || self.is_keyless() {
            let missing = self.loose.missing(|column| row[column]);
            row_filter(self.loose.encode(|column| row[column], &mut room)?, &missing, &mut filter);
        } else {
            let key = |column: usize| row[column].filter(|_| self.layout.key.contains(&column));
            key_filter(&self.layout.matched, self.layout.encoder.encode(key, &mut room)?, &mut filter)?;
        }
        Ok(filter)
    }
}

impl Run<'_> {
    fn take(&mut self, op: Op, before: Row<'_>, after: Row<'_>) -> Result<()> {
        if op == Op::Truncate {
            return self.truncate();
        }
        let (table, layout) = (self.table, &self.table.layout);
        let is_pattern = matches!(op, Op::DeleteMatching | Op::UpdateMatching);
        let [mut old, mut new] = [before, after].map(|row| row.cells().collect::<Vec<_>>());
        [&mut old, &mut new].into_iter().for_each(|row| row.resize(layout.columns.len(), None));
        for (column, (old, new)) in old.iter_mut().zip(&mut new).enumerate().filter(|_| !is_pattern) {
            *new = new.or(*old);
            *old = old.or(new.filter(|_| before.is_empty() || layout.key.contains(&column)));
        }
        let mut room = Vec::new();
        let encoded = table.filter(&old, is_pattern).and_then(|filter| {
            let document = match op {
                Op::Delete | Op::DeleteMatching => &[],
                Op::UpdateMatching => table.loose.encode(|column| new[column], &mut room)?,
                _ => layout.encoder.encode(|column| new[column], &mut room)?,
            };
            Ok((filter, document))
        });
        let (filter, document) = match encoded {
            Ok(encoded) => encoded,
            Err(error) => {
                return (self.refuse)(layout.reject_row(error, |column| new[column].or(old[column])));
            }
        };
        let missing = layout.encoder.missing(|column| new[column]);
        let removed = (!layout.encoder.is_whole()).then_some(&missing[..]);
        let is_whole = new.iter().all(Option::is_some);
        let changes_key = layout.key.iter().any(|&part| new[part].is_some() && new[part] != old[part]);
        self.group.is_indivisible |= table.is_keyless() && op != Op::Read;
        match op {
            Op::Delete => self.delete(filter),
            Op::Insert | Op::Read if table.is_keyless() => self.write(Vec::new(), document, None),
            Op::Insert | Op::Read if !table.source_wins && self.find(&filter)?.is_some() => {
                self.present += 1;
                Ok(())
            }
            Op::Insert | Op::Read => {
                self.write(filter, document, Some((Update { removed: None, adds: true }, true)))
            }
            Op::Update if changes_key && layout.matched == [ID] => {
                self.rekey(filter, document, &missing, is_whole)
            }
            Op::Update => {
                let update = Update { removed, adds: is_whole && table.source_wins };
                self.write(filter, document, Some((update, false)))?;
                if changes_key { self.flush() } else { Ok(()) }
            }
            Op::UpdateMatching if changes_key && layout.matched == [ID] && old != new => {
                while let Some(old) = self.find(&filter)?.filter(|old| overlaid(old, document, &[]) != *old) {
                    self.rekey_matching(&old, document)?;
                }
                Ok(())
            }
            _ => self.change_all(&filter, (op == Op::UpdateMatching).then_some((document, &missing[..]))),
        }
    }

    fn delete(&mut self, filter: Vec<u8>) -> Result<()> {
        if !self.deletes.has_room_for(&filter)
            || self.written.contains(&filter)
            || self.table.is_keyless() && self.writes.len() > 0
        {
            self.flush()?;
        }
        self.deletes.delete(&filter, false);
        Ok(())
    }

    /// An update, and whether its row is new; or else a plain insert.
    fn write(&mut self, filter: Vec<u8>, document: &[u8], update: Option<(Update<'_>, bool)>) -> Result<()> {
        let verb = if update.is_some() { Verb::Update } else { Verb::Insert };
        if !self.writes.has_room_for(document) || self.writes.verb != verb && self.writes.len() > 0 {
            self.flush()?;
        }
        self.writes.verb = verb;
        match update {
            Some((update, _)) => {
                self.writes.update(&filter, document, update, self.table.layout.matched != [ID], false)
            }
            None => self.writes.insert(document),
        }
        self.are_new.push(update.is_none_or(|(_, is_new)| is_new));
        self.written.insert(filter);
        Ok(())
    }

    /// `_id` cannot change, so the document is taken out and put in again, with the fields that the row does not give.
    fn rekey(&mut self, filter: Vec<u8>, document: &[u8], removed: &[&str], is_whole: bool) -> Result<()> {
        let old = self.find(&filter)?;
        if old.is_none() {
            self.missing += 1;
            if !(is_whole && self.table.source_wins) {
                return Ok(());
            }
        }
        let moved = overlaid(old.as_deref().unwrap_or_default(), document, removed);
        let mut new_filter = Vec::new();
        key_filter(&self.table.layout.matched, &moved, &mut new_filter)?;
        if !self.table.source_wins && self.find(&new_filter)?.is_some() {
            self.present += 1;
            return Ok(());
        }
        if old.is_some() {
            self.delete(filter)?;
        }
        self.write(new_filter, &moved, Some((Update { removed: None, adds: true }, true)))
    }

    /// Gives a document the new values of some of its key's columns.
    fn rekey_matching(&mut self, old: &[u8], values: &[u8]) -> Result<()> {
        let (layout, mut filter, mut id) = (&self.table.layout, Vec::new(), Vec::new());
        let moved = overlaid(old, values, &[]);
        let names = layout.key.iter().map(|&part| &layout.columns[part].name);
        let parts: Vec<_> = names.filter_map(|name| Some((name, Raw::document(&moved).get(name)?))).collect();
        bson::nest(&mut id, |out| match parts[..] {
            [(_, only)] => bson::put(out, ID, only),
            _ => bson::put_document(out, ID, |out| {
                parts.iter().for_each(|(name, value)| bson::put(out, name, *value))
            }),
        });
        key_filter(&layout.matched, old, &mut filter)?;
        self.delete(filter.clone())?;
        key_filter(&layout.matched, &id, &mut filter)?;
        self.write(filter, &overlaid(&moved, &id, &[]), Some((Update { removed: None, adds: true }, true)))
    }

    /// Updates or deletes all the documents that match, of which there may be none.
    fn change_all(&mut self, filter: &[u8], update: Option<(&[u8], &[&str])>) -> Result<()> {
        self.flush()?;
        let mut chunk = Chunk::new(if update.is_some() { Verb::Update } else { Verb::Delete });
        match update {
            Some((values, removed)) => {
                chunk.update(filter, values, Update { removed: Some(removed), adds: false }, false, true)
            }
            None => chunk.delete(filter, true),
        }
        self.send(&chunk).map(drop)
    }

    fn truncate(&mut self) -> Result<()> {
        self.flush()?;
        let (name, channel) = (&self.table.name, &mut self.group.channel);
        let is_large = number(&channel.server.run(doc! {"count": name})?, "n")
            .is_some_and(|count| count > MOST_TRUNCATED);
        if is_large && !self.group.is_indivisible { channel.commit() } else { self.group.begin() }?;
        self.group.channel.run(&doc! {"delete": name, "deletes": [{"q": {}, "limit": 0}]}).map(drop)
    }

    /// The first document that matches, after all that waits.
    fn find(&mut self, filter: &[u8]) -> Result<Option<Vec<u8>>> {
        self.flush()?;
        let command = doc! {"find": &self.table.name, "limit": 1, "singleBatch": true};
        let reply = self
            .group
            .channel
            .ask(extended(&command, |out| bson::put(out, "filter", Raw::document(filter)))?)?;
        let batch = Raw::document(reply.as_bytes()).get("cursor").and_then(|cursor| cursor.get("firstBatch"));
        let first = bson::fields(batch.map_or(&[], |batch| batch.bytes)).next().transpose()?;
        Ok(first.map(|(_, document)| document.bytes.to_vec()))
    }

    fn flush(&mut self) -> Result<()> {
        let deletes = std::mem::replace(&mut self.deletes, Chunk::new(Verb::Delete));
        self.missing += self.send(&deletes)?.0;
        let writes = std::mem::replace(&mut self.writes, Chunk::new(Verb::Update));
        let (unmatched, upserted) = self.send(&writes)?;
        let upserted_new =
            upserted.iter().filter(|&&position| self.are_new.get(position) == Some(&true)).count() as u64;
        if writes.verb == Verb::Update {
            self.present += self.are_new.iter().filter(|is_new| **is_new).count() as u64 - upserted_new;
            self.missing += unmatched + upserted.len() as u64 - upserted_new;
        }
        self.are_new.clear();
        self.written.clear();
        Ok(())
    }

    /// Returns how many statements met no document, and the positions of those that added one.
    fn send(&mut self, chunk: &Chunk) -> Result<(u64, Vec<usize>)> {
        if chunk.len() == 0 {
            return Ok((0, Vec::new()));
        }
        self.group.begin()?;
        let channel = &mut self.group.channel;
        // An ordered command stops at a refusal. Without that, a server still runs one document's statements in turn.
        let options = doc! {"ordered": !self.group.skips_changes};
        let reply = channel.send(chunk.command(&channel.server, &self.table.name, &options)?)?;
        let Reply { count, upserted, refusals } = Reply::read(&reply)?;
        let unmatched =
            (chunk.len() - refusals.len()) as u64 - count.min((chunk.len() - refusals.len()) as u64);
        for (position, error, _) in refusals {
            if error.is_transient() {
                return Err(error);
            }
            self.are_new.get_mut(position).filter(|_| chunk.verb != Verb::Delete).map(std::mem::take);
            (self.refuse)(self.table.layout.reject_document(error, chunk.document(position)))?;
        }
        self.group.grow(chunk.byte_count()).map(|()| (unmatched, upserted))
    }
}

/// The old document's fields in their order, with the new one's values, and then its other fields.
fn overlaid(old: &[u8], new: &[u8], removed: &[&str]) -> Vec<u8> {
    let mut merged = Vec::new();
    bson::nest(&mut merged, |out| {
        let kept = bson::fields(old)
            .map_while(Result::ok)
            .filter(|(name, _)| !removed.iter().any(|own| own.as_bytes() == *name));
        kept.for_each(|(name, value)| bson::put(out, name, Raw::document(new).get(name).unwrap_or(value)));
        let added = bson::fields(new)
            .map_while(Result::ok)
            .filter(|(name, _)| Raw::document(old).get(name).is_none());
        added.for_each(|(name, value)| bson::put(out, name, value));
    });
    merged
}
