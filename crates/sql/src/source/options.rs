//! What the reading options ask of a source, whatever its engine.

use std::sync::{Arc, Mutex, PoisonError};

use rowferry_core::{Error, Isolation, Locking, ReadOptions, Relation, Result, Selection};

use super::SqlSource;
use super::select::Select;
use crate::{Extract, TableId};

/// A connection that keeps writers out of some tables until its last user lets go.
pub(super) struct Hold<S>(Arc<Mutex<S>>);

impl<S: Extract> Hold<S> {
    pub fn take(session: &mut S, tables: &[TableId]) -> Result<Self> {
        let holder = session.lock_out_writers(tables).map_err(|error| error.context("--locking"))?;
        Ok(Self(Arc::new(Mutex::new(holder))))
    }

    pub fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Only an answer shows that the connection, and so the lock, has lasted until now.
    pub fn confirm(&self) -> Result<()> {
        let answer = self.0.lock().unwrap_or_else(PoisonError::into_inner).query("SELECT 1");
        answer.map(drop).map_err(|error| error.context("the connection that held the locks"))
    }
}

pub(super) fn check(options: &ReadOptions, selections: &[Selection]) -> Result<()> {
    if options.locking != Locking::Snapshot && selections.iter().any(|selection| selection.query.is_some()) {
        return Err(Error::usage("--locking needs tables, and those that a query reads are not known")
            .with_hint("choose the rows with --table, --columns and --where"));
    }
    match against_slices(options).filter(|_| options.slice_rows.is_some()) {
        Some(option) => {
            Err(Error::usage(format!("--slice-rows cannot be met, as {option} reads each table whole"))
                .with_hint("leave one of the two out"))
        }
        None => Ok(()),
    }
}

/// Between two statements that see different moments, a row could move from one slice to another.
pub(super) fn against_slices(options: &ReadOptions) -> Option<&'static str> {
    match (options.locking, options.isolation) {
        (Locking::EachTable, _) => Some("--locking each-table"),
        (Locking::Snapshot, Isolation::ReadUncommitted) => Some("--isolation read-uncommitted"),
        (Locking::Snapshot, Isolation::ReadCommitted) => Some("--isolation read-committed"),
        _ => None,
    }
}

impl<S: Extract> SqlSource<S> {
    /// Counts rows where an option needs more than statistics can tell.
    pub(super) fn measure(&mut self, relation: &mut Relation, select: &Select) -> Result<()> {
        let Select { query, table: Some(table), is_sliceable, .. } = select else { return Ok(()) };
        if let Some(most) = self.options.most_keyless_rows.filter(|_| table.slicing_key().is_empty())
            && !(*is_sliceable && self.session.has_addresses(table)?)
        {
            let offset = most.min(i64::MAX.unsigned_abs());
            if !self
                .session
                .query(&format!("SELECT 1 FROM ({query}\n) AS q LIMIT 1 OFFSET {offset}"))?
                .is_empty()
            {
                return Err(Error::usage(format!(
                    "it has no primary or unique key to be sliced by, and more than {most} rows"
                ))
                .with_selection_hint("give it a key, leave it out, or raise --max-keyless-rows"));
            }
        }
        if self.options.slice_rows.is_some() && *is_sliceable && relation.estimated_rows.is_none() {
            let count = self.session.query(&format!("SELECT COUNT(*) FROM ({query}\n) AS q"))?.concat().pop();
            relation.estimated_rows = count.flatten().and_then(|count| count.parse().ok());
        }
        Ok(())
    }
}
