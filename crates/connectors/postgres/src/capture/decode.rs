//! Turns pgoutput's messages into the followed tables' changes.

use std::collections::BTreeMap;

use rowferry_core::Result;
use rowferry_core::change::{Begin, Changes, Event, Op, Span};
use rowferry_core::value::Timestamp;

use super::binding::Binding;
use super::message::{self, Heading, Message, Tuples};
use super::position::{Lsn, Transaction};
use super::rows::Rows;
use super::table::{Table, needs_copy};
use super::tables::Tables;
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
            let (before, after) = rows.write(&tables.all[*number], &mut self.scratch, out)?;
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
