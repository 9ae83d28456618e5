//! Turns pgoutput's messages into the followed tables' changes.

use std::collections::BTreeMap;

use rowferry_core::change::{Begin, Changes, Event, Op, Span};
use rowferry_core::value::Timestamp;
use rowferry_core::{Error, Result, Value};

use super::message::{self, Field, Heading, Message, Tuples};
use super::position::{Lsn, Transaction};
use super::table::{Binding, Lane, Table, needs_copy};
use super::tables::Tables;
use super::values;
use crate::protocol::malformed;

/// A table of the log. Its heading is sent only once, perhaps in a transaction that is left out, so it is bound to
/// a followed table only when a change needs that.
struct Logged {
    heading: Heading,
    /// The followed tables that its rows belong to.
    routes: Vec<(usize, Option<Binding>)>,
}

struct Open {
    transaction: Transaction,
    committed_at: Timestamp,
    has_begun: bool,
}

pub struct LogDecoder {
    pub tables: Tables,
    /// Everything that commits before it has been decoded.
    pub position: Lsn,
    /// What ends the text of a position.
    origin: String,
    /// Whether the engine has had the position.
    pub is_told: bool,
    open: Option<Open>,
    logged: BTreeMap<u32, Logged>,
    tuples: Tuples,
    scratch: Vec<u8>,
}

impl LogDecoder {
    pub fn new(tables: Tables, position: Lsn, origin: String) -> Self {
        let (open, logged, tuples, scratch) = Default::default();
        Self { tables, position, origin, is_told: true, open, logged, tuples, scratch }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.open.is_some()
    }

    pub fn pass(&mut self, lsn: Lsn) {
        if lsn > self.position && self.open.is_none() {
            (self.position, self.is_told) = (lsn, false);
        }
    }

    pub fn tell(&mut self, out: &mut Changes) -> Span {
        self.is_told = true;
        out.add_text(format_args!("{}{}", self.position, self.origin))
    }

    #[inline]
    pub fn decode(&mut self, message: &[u8], out: &mut Changes) -> Result<()> {
        match message::parse(message, &mut self.tuples)? {
            Message::Begin(transaction, committed_at) => {
                self.open = Some(Open { transaction, committed_at, has_begun: false });
            }
            Message::Commit(end) => {
                let open = self.open.take().ok_or_else(malformed)?;
                self.pass(end);
                if open.has_begun {
                    let position = self.tell(out);
                    out.events.push(Event::Commit(position));
                }
            }
            Message::Relation(oid, heading) => {
                drop(self.logged.insert(oid, Logged { heading: *heading, routes: Vec::new() }))
            }
            Message::Remark => {}
            Message::Change(oid, op) => self.change(oid, op, message, out)?,
            Message::Truncate(oids) => self.truncate(&oids, out)?,
        }
        Ok(())
    }

    #[inline]
    fn change(&mut self, oid: u32, op: Op, message: &[u8], out: &mut Changes) -> Result<()> {
        let (Some(open), Some(logged)) = (&mut self.open, self.logged.get_mut(&oid)) else {
            return Err(malformed());
        };
        let (tables, tuples, transaction) = (&mut self.tables, &self.tuples, open.transaction);
        if transaction.lsn < self.position {
            return Ok(());
        }
        if [&tuples.old, &tuples.new]
            .iter()
            .any(|row| !row.is_empty() && row.len() != logged.heading.columns.len())
        {
            return Err(malformed());
        }
        logged.route(oid, tables, transaction, out)?;
        for (number, binding) in &logged.routes {
            let Some(binding) = binding.as_ref().filter(|_| takes(&tables.all[*number], transaction)) else {
                continue;
            };
            let rows = Rows { message, tuples, heading: &logged.heading, binding };
            if !rows.make_fit(op, *number, tables, transaction, out)? {
                continue;
            }
            open.begin(out);
            let (table, scratch) = (&tables.all[*number], &mut self.scratch);
            let before = if tuples.old.is_empty() {
                Span::default()
            } else {
                rows.push(table, Rows::old, scratch, out)?
            };
            let after = if tuples.new.is_empty() {
                Span::default()
            } else {
                rows.push(table, Rows::newer, scratch, out)?
            };
            out.add_change(*number, op, before, after);
        }
        Ok(())
    }

    fn truncate(&mut self, oids: &[u32], out: &mut Changes) -> Result<()> {
        let open = self.open.as_mut().ok_or_else(malformed)?;
        let (tables, transaction) = (&mut self.tables, open.transaction);
        if transaction.lsn < self.position {
            return Ok(());
        }
        let mut numbers = Vec::new();
        for oid in oids {
            let logged = self.logged.get_mut(oid).ok_or_else(malformed)?;
            logged.route(*oid, tables, transaction, out)?;
            numbers.extend(logged.routes.iter().map(|route| route.0));
        }
        numbers.sort_unstable();
        numbers.dedup();
        let mut emptied = Vec::new();
        for number in numbers {
            if takes(&tables.all[number], transaction) {
                tables.catch_up(number, transaction, out)?;
            }
            let table = &mut tables.all[number];
            if !takes(table, transaction) {
                continue;
            }
            let members = &mut table.bookmark.layout.members;
            if members
                .iter()
                .any(|(oid, member)| member.file != 0 && !member.is_unused && !oids.contains(oid))
            {
                table.unless_stopped::<()>(needs_copy("a part of it was truncated"), out)?;
                continue;
            }
            for (_, member) in members.iter_mut().filter(|(oid, _)| oids.contains(oid)) {
                member.truncated_by = Some(transaction.xid);
            }
            table.bookmark.unproven_fill = None;
            open.begin(out);
            table.store(out);
            emptied.push(number);
        }
        emptied
            .into_iter()
            .for_each(|number| out.add_change(number, Op::Truncate, Span::default(), Span::default()));
        Ok(())
    }
}

#[inline]
fn takes(table: &Table, transaction: Transaction) -> bool {
    !table.is_stopped && !table.bookmark.snapshot.holds(transaction)
}

impl Open {
    #[inline]
    fn begin(&mut self, out: &mut Changes) {
        if !std::mem::replace(&mut self.has_begun, true) {
            let (id, position) = (out.add_text(self.transaction.xid), out.add_text(self.transaction.lsn));
            out.events.push(Event::Begin(Begin { id, position, committed_at: self.committed_at }));
        }
    }
}

impl Logged {
    /// Finds and binds the tables that take the transaction's changes.
    #[inline]
    fn route(
        &mut self,
        oid: u32,
        tables: &mut Tables,
        transaction: Transaction,
        out: &mut Changes,
    ) -> Result<()> {
        if self.routes.is_empty() {
            if tables.owners(oid).next().is_none() {
                tables.place_stray((oid, &self.heading), transaction, out)?;
            }
            self.routes = tables.owners(oid).map(|number| (number, None)).collect();
        }
        for (number, binding) in &mut self.routes {
            let table = &tables.all[*number];
            if binding.as_ref().is_some_and(|binding| binding.edition == table.edition)
                || !takes(table, transaction)
            {
                continue;
            }
            tables.catch_up(*number, transaction, out)?;
            let table = &mut tables.all[*number];
            if !table.is_stopped && table.bookmark.layout.members.contains_key(&oid) {
                let verdict = table.bind(&mut tables.session, (oid, &self.heading), transaction.xid, out);
                *binding = table.unless_stopped(verdict, out)?;
            } else {
                *binding = None;
            }
        }
        Ok(())
    }
}

/// The rows of one change, by the columns of one table.
struct Rows<'a> {
    message: &'a [u8],
    tuples: &'a Tuples,
    heading: &'a Heading,
    binding: &'a Binding,
}

/// A cell that is given: a text, or NULL.
type Given<'a> = Option<Option<&'a [u8]>>;

impl<'a> Rows<'a> {
    #[inline(always)]
    fn given(&self, field: Option<&Field>) -> Given<'a> {
        match field? {
            Field::Null => Some(None),
            Field::Unchanged => None,
            Field::Text(range) => Some(Some(&self.message[range.clone()])),
        }
    }

    #[inline(always)]
    fn old(&self, source: usize) -> Given<'a> {
        let is_given = self.tuples.is_old_whole || self.heading.columns[source].is_identity;
        self.given(self.tuples.old.get(source).filter(|_| is_given))
    }

    #[inline(always)]
    fn newer(&self, source: usize) -> Given<'a> {
        self.given(self.tuples.new.get(source)).or_else(|| self.old(source))
    }

    /// The first column whose definition does not allow the new row's value, and that value.
    #[inline]
    fn misfit(&self, lanes: &[Lane]) -> Option<(usize, Option<&'a [u8]>)> {
        lanes.iter().zip(&self.binding.sources).enumerate().find_map(|(position, (lane, source))| {
            let value = self.given(self.tuples.new.get((*source)?))?;
            let fits = match value {
                None => lane.nullable,
                Some(text) => lane.labels.as_ref().is_none_or(|labels| labels.contains(text)),
            };
            (!fits).then_some((position, value))
        })
    }

    /// Widens the table to take the change, or stops it. Returns whether it goes on.
    #[inline]
    fn make_fit(
        &self,
        op: Op,
        number: usize,
        tables: &mut Tables,
        transaction: Transaction,
        out: &mut Changes,
    ) -> Result<bool> {
        let table = &mut tables.all[number];
        let lacks_value =
            || self.binding.sources.iter().flatten().any(|&source| self.newer(source).is_none());
        if op != Op::Insert && !self.binding.names_rows
            || op == Op::Update && table.followed.needs_whole_rows && lacks_value()
        {
            table.unless_stopped::<()>(
                needs_copy("its replica identity no longer gives the values that are needed"),
                out,
            )?;
            return Ok(false);
        }
        if self.misfit(&table.lanes).is_none() {
            return Ok(true);
        }
        tables.catch_up(number, transaction, out)?;
        let table = &mut tables.all[number];
        while let Some((position, value)) = self.misfit(&table.lanes).filter(|_| !table.is_stopped) {
            let verdict = table.admit(&mut tables.session, position, value, out);
            table.unless_stopped(verdict, out)?;
        }
        Ok(!table.is_stopped)
    }

    #[inline(always)]
    fn push(
        &self,
        table: &Table,
        side: impl Fn(&Self, usize) -> Given<'a>,
        scratch: &mut Vec<u8>,
        out: &mut Changes,
    ) -> Result<Span> {
        for (position, (lane, source)) in table.lanes.iter().zip(&self.binding.sources).enumerate() {
            match source.and_then(|source| side(self, source)) {
                None => out.push_cell(None),
                Some(None) => out.push_cell(Some(Value::Null)),
                Some(Some(text)) => {
                    let value = values::parse(lane.decoder, text, scratch)
                        .ok_or_else(|| unreadable_value(table, position))?;
                    out.push_cell(Some(value));
                }
            }
        }
        Ok(out.end_row())
    }
}

#[cold]
fn unreadable_value(table: &Table, position: usize) -> Error {
    let column = &table.bookmark.layout.columns[position];
    Error::data(format!(
        "table {}: the log has a value for the column {} that is not a valid {}",
        table.followed.table, column.name, column.type_name
    ))
}
