//! Brings a table to the columns and the key that a heading in the log shows.

use rowferry_core::Result;
use rowferry_core::change::Changes;

use super::align;
use super::layout::{Attribute, Layout};
use super::message::{Heading, Heard};
use super::table::{Table, Verdict, needs_copy};
use crate::session::{Postgres, text};

/// How the rows under one heading become the table's.
pub struct Binding {
    /// See [`Table::edition`].
    pub edition: u64,
    /// For each of the table's columns, its position in the heading.
    pub sources: Vec<Option<usize>>,
    /// Whether updates and deletes give all the old values that are needed.
    pub names_rows: bool,
}

impl Table {
    /// Brings it to where a member had this heading. The catalog must have been read after the transaction `xid`.
    pub fn bind(
        &mut self,
        session: &mut Postgres,
        (oid, heading): (u32, &Heading),
        xid: u32,
        out: &mut Changes,
    ) -> Verdict<Binding> {
        let (known, name) = (&self.bookmark.layout, &self.followed.table);
        let is_renamed = oid == known.oid && (&heading.schema, &heading.name) != (&name.schema, &name.name);
        let numbers = match self.same_now() {
            Some(now) if oid == known.oid => {
                align::numbers(known, now, &heading.columns.iter().collect::<Vec<_>>(), xid, true)
                    .map(|numbers| numbers.into_iter().map(Some).collect())
            }
            Some(now) => align::numbers_by_name(known, now, &heading.columns, xid),
            None if is_renamed => return Err(self.lost()),
            None => numbers_without_catalog(known, heading, oid == known.oid && self.now.is_none()),
        };
        let Some(numbers) = numbers else {
            return match self.same_now() {
                Some(_) => needs_copy("its columns were altered in ways that the log leaves open"),
                None => Err(self.lost()),
            };
        };
        let heard =
            || numbers.iter().zip(&heading.columns).filter_map(|(number, heard)| Some(((*number)?, heard)));
        let mut target: Vec<Attribute> =
            known.columns.iter().filter(|column| !column.is_logged).cloned().collect();
        for (number, heard) in heard() {
            target.push(self.column_as_heard(session, number, heard)?);
        }
        target.sort_by_key(|column| column.number);
        let identity: Vec<i16> =
            heard().filter(|(_, heard)| heard.is_identity).map(|(number, _)| number).collect();
        let key = self.key_under(heading, &identity, &target);
        self.alter(session, target, key, out)?;

        let layout = &mut self.bookmark.layout;
        let is_given = |number: &i16| identity.contains(number);
        let mut needed = self.followed.needs_old.iter().filter_map(|name| layout.named(name));
        let names_rows = heading.logs_whole_rows
            || !layout.key.is_empty()
                && layout.key.iter().all(is_given)
                && needed.all(|column| is_given(&column.number));
        let source = |column: &Attribute| numbers.iter().position(|&number| number == Some(column.number));
        let sources = layout.columns.iter().map(source).collect();
        if layout.members.get_mut(&oid).is_some_and(|member| std::mem::take(&mut member.is_unused)) {
            self.store(out);
        }
        Ok(Binding { edition: self.edition, sources, names_rows })
    }

    fn column_as_heard(&self, session: &mut Postgres, number: i16, heard: &Heard) -> Result<Attribute> {
        let (known, now) =
            (self.bookmark.layout.column(number), self.same_now().and_then(|now| now.column(number)));
        let unknown = Attribute { number, nullable: true, is_logged: true, ..Attribute::default() };
        let mut column = Attribute { name: heard.name.clone(), ..known.or(now).cloned().unwrap_or(unknown) };
        let (type_oid, modifier) = (heard.type_oid, heard.modifier);
        if (column.type_oid, column.modifier) != (type_oid, modifier) {
            let type_name =
                text(&session.row(&format!("SELECT format_type({type_oid}, {modifier})"))?, 0).to_owned();
            column = Attribute { type_oid, modifier, type_name, ..column };
        }
        Ok(column)
    }

    /// The columns that were surely unique under the heading.
    fn key_under(&self, heading: &Heading, identity: &[i16], columns: &[Attribute]) -> Vec<i16> {
        let known = &self.bookmark.layout;
        let current = self.same_now().map_or(&known.key, |now| &now.key);
        let is_identity =
            |key: &&Vec<i16>| key.len() == identity.len() && key.iter().all(|part| identity.contains(part));
        let has_part = |part: &i16| columns.iter().any(|column| column.number == *part);
        if !heading.logs_whole_rows && !identity.is_empty() {
            match [&known.key, current].into_iter().find(is_identity) {
                Some(key) => return key.clone(),
                None if known.is_alone() => return identity.to_vec(),
                None => {}
            }
        }
        if known.key == *current && known.key.iter().all(has_part) { known.key.clone() } else { Vec::new() }
    }
}

/// For a table that has since lost its name, only the columns' names are left to go by.
fn numbers_without_catalog(known: &Layout, heading: &Heading, may_alter: bool) -> Option<Vec<Option<i16>>> {
    let mut unused = known.last_number + 1..;
    let number = |heard: &Heard| {
        known.named(&heard.name).map(|column| column.number).or_else(|| unused.next().filter(|_| may_alter))
    };
    let numbers: Vec<Option<i16>> = heading.columns.iter().map(number).collect();
    let is_heard = |column: &Attribute| !column.is_logged || numbers.contains(&Some(column.number));
    (may_alter || known.columns.iter().all(is_heard)).then_some(numbers)
}
