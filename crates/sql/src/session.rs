//! One connection to a database, as the shared code needs it.

use std::collections::BTreeSet;

use rowferry_core::change::Capture;
use rowferry_core::{
    Batches, Cancel, Charset, Collector, Column, ColumnType, Error, ErrorKind, Listed, LoadPlan, ReadOptions,
    Relation, Result, Wanted, WireFormat, has_no_changes,
};

use crate::{ChangeSyntax, Dialect, LoadFacts, Replica, ResultColumn, Rights, Table, TableId};

/// A result row in the engine's text form.
pub type Row = Vec<Option<String>>;

/// A cell of a row; empty for NULL.
pub fn text(row: &Row, position: usize) -> &str {
    row.get(position).and_then(Option::as_deref).unwrap_or_default()
}

/// Turns the server's refusal into `None`, for a statement that we can do without.
pub fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Server => {
            tracing::debug!("going on despite: {}", error.message());
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

pub type CountedUpdate<S> = fn(&mut S, &str) -> Result<u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Sink,
}

/// Dropping a session closes it, which rolls back its transaction and frees its locks.
pub trait Session: Send + Sized + 'static {
    type Settings: Clone + Send + Sync + 'static;
    type Dialect: ChangeSyntax;

    /// Connects, and pins every setting that could change a value. Waits for locks get a time limit.
    /// Cancelling must stop the server's work as well as ours.
    fn open(settings: &Self::Settings, role: Role, cancel: &Cancel) -> Result<Self>;

    fn dialect(&self) -> &Self::Dialect;

    /// Runs a statement of ours. It fails if the engine changed or dropped a value to make it work.
    fn execute(&mut self, statement: &str) -> Result<()>;

    /// Runs several, and stops at the first that fails. An engine that can, sends them at once.
    fn execute_all(&mut self, statements: &[&str]) -> Result<()> {
        statements.iter().try_for_each(|statement| self.execute(statement))
    }

    /// Whether it is known to have no transaction open, so that a statement would commit by itself.
    fn is_outside_transaction(&self) -> bool {
        false
    }

    /// Runs the user's own SQL outside any transaction of ours.
    fn execute_for_user(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// Commits the transaction that the user's SQL has left open, if any.
    fn commit_for_user(&mut self) -> Result<()> {
        // Without a transaction, a COMMIT by itself draws a warning.
        self.execute("BEGIN").and_then(|()| self.execute("COMMIT"))
    }

    /// Runs a query of ours that has few rows. A LIMIT may stand only at its end, where an engine that has none finds it.
    fn query(&mut self, query: &str) -> Result<Vec<Row>>;
}

pub trait Catalog: Session + crate::Designs {
    /// See [`Source::identity`](rowferry_core::Source::identity).
    fn identity(&mut self) -> Result<String>;

    /// See [`Source::list`](rowferry_core::Source::list); `schema` may be in any letter case.
    fn list_tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>>;

    /// The tables and views with this name in any letter case: in a schema of that name in any case or,
    /// with no schema, those that an unqualified name would reach.
    fn find_tables(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<TableId>>;

    /// The partitions and heirs of a table that has been described, at any depth, where they are tables too.
    fn members(&mut self, _table: &TableId) -> Result<Vec<TableId>> {
        Ok(Vec::new())
    }

    /// Whether each of these tables exists.
    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        ids.iter().map(|id| Ok(self.find_tables(Some(&id.schema), &id.name)?.contains(id))).collect()
    }

    /// Whether each of these tables, which exist, holds a row.
    fn have_rows(&mut self, ids: &[&TableId]) -> Result<Vec<bool>> {
        const PROBES_PER_QUERY: usize = 200;
        let mut answers = Vec::new();
        for chunk in ids.chunks(PROBES_PER_QUERY) {
            let probes: Vec<String> = chunk
                .iter()
                .map(|id| format!("(SELECT 1 FROM {} LIMIT 1)", self.dialect().table(id)))
                .collect();
            answers.extend(
                self.query(&format!("SELECT {}", probes.join(", ")))?.concat().iter().map(Option::is_some),
            );
        }
        Ok(answers)
    }

    /// Where a table with an unqualified name would be created.
    fn default_schema(&mut self) -> Result<String>;

    /// Whether a schema of exactly this name exists.
    fn has_schema(&mut self, schema: &str) -> Result<bool>;

    /// One for each id, in as few queries as can be.
    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>>;

    /// Before a table is created: replaces each native type that users can define with this database's own
    /// type of that name, and removes the name where there is none.
    fn adopt_types(&mut self, _columns: &mut [&mut Column]) -> Result<()> {
        Ok(())
    }

    /// One for each table, in as few queries as can be.
    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>>;

    /// Adds the [indexes](LoadFacts::indexes) of tables that may be rebuilt, where it pays to ask only for those.
    fn add_indexes(&mut self, _tables: &mut [(&TableId, &mut LoadFacts)]) -> Result<()> {
        Ok(())
    }

    /// What the user could do with a table that is yet to be created, in a schema that exists.
    fn rights_to_create(&mut self, id: &TableId) -> Result<Rights>;

    /// The names of the table's indexes and constraints.
    fn constraint_names(&mut self, id: &TableId) -> Result<Vec<String>>;

    /// The same without plain indexes, where one of those can have a constraint's name.
    fn binding_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        self.constraint_names(id)
    }

    /// Whether whoever made `record` could have changed `table` anyway, so that its statements may be run.
    fn may_trust(&mut self, record: &TableId, table: &TableId) -> Result<bool>;
}

/// Names that mean the same to a later connection, and are never used again.
#[derive(Clone, Debug, Default)]
pub struct OpenTransactions {
    pub running: BTreeSet<String>,
    /// Those that await a second phase, under names that they did not have while running.
    pub prepared: BTreeSet<String>,
    /// Whether one that is not listed may yet commit a value that it has taken already.
    pub is_partial: bool,
}

pub trait Extract: Catalog {
    const WIRE_FORMAT: Option<WireFormat> = None;
    /// Present if it implements [`Triggers`](crate::triggers::Triggers).
    const TRIGGERS: Option<crate::triggers::TriggerSupport<Self>> = None;

    /// See [`Source::value_options`](rowferry_core::Source::value_options).
    fn value_options(&self) -> &'static [&'static str] {
        &[]
    }

    /// Every other transaction that could yet write to this database; `None` if they cannot be seen.
    fn open_transactions(&mut self) -> Result<Option<OpenTransactions>> {
        Ok(None)
    }

    /// Opens a session that keeps writers out of the tables for as long as it lasts.
    fn lock_out_writers(&mut self, tables: &[TableId]) -> Result<Self>;

    /// Starts a read-only transaction at the isolation level asked for, and keeps `tables` from being rewritten.
    /// `is_alone` says that just one table or query will be read.
    fn begin_snapshot(&mut self, tables: &[TableId], is_alone: bool, options: &ReadOptions) -> Result<()>;

    /// Whether the catalog may not show all columns of one of the snapshot's tables to this user.
    fn hides_columns(&self, _table: &TableId) -> bool {
        false
    }

    /// Checks a query without reading its rows. If it fails, the snapshot stays usable.
    fn describe(&mut self, query: &str, table: Option<&Table>) -> Result<Vec<ResultColumn>>;

    /// Marks the types whose text the user says is in `charset`, or refuses if this database knows better.
    fn assume_charset(&mut self, types: Vec<&mut ColumnType>, charset: Charset) -> Result<()>;

    /// The planner's guess at the query's rows and bytes, if it has one worth having.
    fn estimate(&mut self, query: &str) -> Result<Option<(u64, u64)>>;

    /// See [`Source::settle`](rowferry_core::Source::settle). Only untyped engines have anything to do.
    fn settle(&mut self, _query: &str, _relation: &mut Relation, _wanted: Wanted<'_>) -> Result<()> {
        Ok(())
    }

    /// See [`Source::connect_ahead`](rowferry_core::Source::connect_ahead).
    fn connect_ahead(&mut self, _count: usize) {}

    /// Opens up to `most` sessions that see exactly what this one sees; none if that cannot be proved.
    /// No row has been read yet, so this session may move to a newer snapshot with them.
    fn share_snapshot(&mut self, tables: &[&Table], most: usize) -> Result<Vec<Self>>;

    /// The statements by which a session on any machine comes to see the table as this one does, if there are such.
    fn invitation(&mut self, _table: &Table) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the sessions that share this one's snapshot are safe without it.
    fn can_be_spared(&self) -> bool {
        true
    }

    /// A session in place of this lost one, if the snapshot that it had joined can be joined again.
    fn rejoined(&self) -> Option<Self> {
        None
    }

    /// Whether several statements see the table's rows alike.
    fn holds_still(&self, table: &Table) -> bool;

    /// Whether the table can be sliced without a key.
    fn has_addresses(&mut self, table: &Table) -> Result<bool>;

    /// At most `count` clauses for after the table's name, each of which picks some of its partitions, and
    /// together all of them once; none if it is better sliced in other ways.
    fn partitions(&mut self, _table: &Table, _count: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// What follows the table's name to make ranges be read as such: those of its key, or else the engine's own.
    fn index_hint(&mut self, table: &Table, is_by_key: bool) -> Result<Option<String>>;

    /// Whether ranges of the slicing key read as fast as any other slices.
    fn is_in_key_order(&mut self, table: &Table) -> Result<bool>;

    /// About `count` conditions, each a range scan, of which every row meets exactly one; none to read it whole.
    fn slice_conditions(&mut self, table: &Table, count: usize) -> Result<Vec<String>>;

    /// Streams the query's rows, whose columns are as described, into `out`.
    fn read(&mut self, query: &str, columns: &[Column], out: &mut Collector<'_>) -> Result<()>;

    /// See [`Relation::database`](rowferry_core::Relation::database).
    fn database(&self) -> Option<String> {
        None
    }

    /// See [`Source::stream_identity`](rowferry_core::Source::stream_identity).
    fn stream_identity(&mut self) -> Result<String> {
        self.identity()
    }

    /// See [`Source::bookmarks`](rowferry_core::Source::bookmarks).
    fn bookmarks(&mut self, _tables: &[&Table]) -> Result<Vec<String>> {
        Err(has_no_changes(self.dialect().features().engine))
    }

    /// See [`Source::capture`](rowferry_core::Source::capture).
    fn capture(&mut self, _name: &str) -> Result<Box<dyn Capture>> {
        Err(has_no_changes(self.dialect().features().engine))
    }
}

pub trait Load: Catalog + Replica {
    /// Runs an UPDATE and returns the number of rows that it reached, where a trigger can cancel it for some.
    const COUNTED_UPDATE: Option<CountedUpdate<Self>> = None;

    /// A lock's name made particular to this database, where locks belong to the whole server.
    fn lock_name(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Whether the database does not exist yet, and taking a lock would create it.
    fn is_absent(&self) -> bool {
        false
    }

    /// Takes locks of these names for as long as the session lasts; false if another session has one of them.
    fn try_lock(&mut self, names: &[String]) -> Result<bool>;

    /// Whether a lock seems to be held, where [`try_lock`](Self::try_lock) would take it from its holder.
    fn look_at_lock(&mut self, _name: &str) -> Result<Option<bool>> {
        Ok(None)
    }

    fn unlock(&mut self, name: &str) -> Result<()>;

    /// Has the server end the other session that holds this lock, if there is one and the engine can.
    fn evict(&mut self, _lock: &str) -> Result<()> {
        Ok(())
    }

    /// Loads the batches into `plan.destination`, inside the open transaction, and returns the server's count.
    fn load(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64>;

    /// Whether a failed load or merge would go through without some of its rows. The session must then be usable.
    fn blames_a_row(error: &Error) -> bool;
}
