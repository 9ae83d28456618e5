use super::{Entry, Forgone, LoadPlan, LoadRequest, Orphans, RunPlan, StateChange, StateId, Step, Unit};
use crate::change::{ApplyOptions, ChangeTraits, ChangeWriter};
use crate::{Batch, Case, Column, Error, Name, Reject, Rejected, Result, TableName};

/// The batches of one writer. An error means that the run has failed and nothing may be committed.
pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<Batch>>;

/// A table's copied columns, each with the next number that it would give at the source, if it numbers new rows.
pub type NextNumbers = Vec<(String, Option<i128>)>;

/// One connection's worth of writing. Any of a sink's writers can carry out any unit.
pub trait Writer: Send {
    fn prepare(&mut self, unit: &Unit) -> Result<()>;

    /// Writes every batch and returns the number of rows that the sink confirmed.
    ///
    /// If the plan's writers commit, the rows are durable on return, together with the `receipt`, whose value
    /// becomes their number. Otherwise they need not be durable or visible before [`finish`](Self::finish).
    /// If the plan has chunks, a row that the sink refuses is left out and handed to `reject`.
    fn write(
        &mut self,
        plan: &LoadPlan,
        batches: Batches<'_>,
        receipt: Option<&Entry>,
        reject: Reject<'_>,
    ) -> Result<u64>;

    /// Up to `most` of the rows. Only a sink that plans for orphans is asked for them, or to remove them.
    fn find_orphans(&mut self, _: &Orphans, _most: u64) -> Result<Vec<Rejected>> {
        Ok(Vec::new())
    }

    fn remove_orphans(&mut self, _: &Orphans) -> Result<()> {
        Ok(())
    }

    /// What the steps since the last call have had to go without.
    fn take_forgone(&mut self) -> Vec<Forgone> {
        Vec::new()
    }

    /// Makes the unit's rows durable and visible. The changes take effect with them or, at worst, just before.
    fn finish(&mut self, unit: &Unit, changes: &[StateChange]) -> Result<()>;

    /// Changes the state durably, outside any unit.
    fn record(&mut self, changes: &[StateChange]) -> Result<()>;

    /// The state as it is now, or `None` if a writer cannot read it. A failed slice is then not redone by itself.
    fn entries(&mut self) -> Result<Option<Vec<Entry>>> {
        Ok(None)
    }

    /// Ends the sessions that sit in these [seats](Sink::take_seat), and waits until they are gone.
    fn clear_seats(&mut self, _seats: &[String]) -> Result<()> {
        Ok(())
    }

    /// Drops whatever is unfinished and lets go of every lock. It cannot fail, so it works on a dead connection.
    fn close(&mut self);

    /// After [`close`](Self::close), connects and locks again. It works after cancellation too.
    fn reopen(&mut self) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct SinkTraits {
    /// The connector's name, as in [`Native::engine`](crate::Native::engine).
    pub engine: &'static str,
    pub default_case: Option<Case>,
    pub name_limit: crate::design::NameLimit,
    /// Whether its columns have types. A CSV file's have none.
    pub typed: bool,
    /// False for a single file, which takes one table whatever its name.
    pub has_tables: bool,
    /// False for a pipe, which cannot take rows back.
    pub is_repeatable: bool,
    /// Whether a database holds several schemas.
    pub has_schemas: bool,
}

/// What is at the sink already.
#[derive(Clone, Debug, Default)]
pub struct SinkTable {
    /// Its name as it is stored, where that may not be the one that it was looked up by.
    pub name: Option<TableName>,
    pub label: String,
    /// See [`Relation::identity`](crate::Relation::identity).
    pub identity: Option<String>,
    /// Empty for a sink that is not typed, and for a table that takes any column.
    pub columns: Vec<Column>,
    pub has_rows: bool,
}

impl SinkTable {
    /// The column that `name` means.
    pub fn find(&self, name: &Name, default_case: Option<Case>) -> Result<Option<usize>> {
        name.find(self.columns.iter().map(|column| column.name.as_str()), default_case)
    }
}

#[derive(Clone, Debug)]
pub struct Lookup {
    /// `None` only for a sink without tables.
    pub name: Option<TableName>,
    /// The rows that an interrupted run of this pipeline committed for the table.
    pub own_rows: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Its `has_rows` does not count own rows that are intact.
    pub table: Option<SinkTable>,
    /// Whether the interrupted run's rows are all there, and alone, so that they can be kept or removed.
    pub own_rows_are_intact: bool,
    /// Whether a load was cut off before it took the table's name, whatever the state says.
    pub is_unpublished: bool,
    /// Whether values keep their types here although the sink is not [typed](SinkTraits::typed), as in JSON.
    pub wants_types: bool,
    /// Whether the user may choose them too, as in a Parquet file.
    pub takes_chosen_types: bool,
}

/// An open sink, which is also its own first writer. The calls come in the order in which they are listed.
pub trait Sink: Writer {
    fn traits(&self) -> SinkTraits;

    /// For a run on several machines. A seat is a lock that names one session, so that it can be ended if its
    /// machine hangs or is gone. This ends the sessions in the `stale` seats, and sits in `seat` until it closes.
    fn take_seat(&mut self, _seat: &str, _stale: &[String]) -> Result<()> {
        Ok(())
    }

    /// Keeps other runs of the pipeline out until this sink closes. Returns false if one is running, which
    /// with `waits` it does only after a while.
    fn lock_pipeline(&mut self, id: &StateId, waits: bool) -> Result<bool>;

    /// The pipeline's saved state, to which all later changes apply.
    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>>;

    /// Says that about so many more writers will be asked for, so that they can log in meanwhile.
    fn connect_ahead(&mut self, _count: usize) {}

    /// Runs the user's own statements, and commits any transaction that they leave open.
    fn run_sql(&mut self, statements: &[String]) -> Result<()>;

    /// Looks the tables up. Unless this is a rehearsal, it also keeps other runs away from them and restores
    /// what a killed run left dropped.
    fn inspect(&mut self, tables: &[Lookup], rehearsal: bool) -> Result<Vec<Found>>;

    /// Checks modes, types and rights, and decides how to load. Writes nothing. An error that concerns one
    /// request is [about](crate::Error::about) its position.
    fn plan(&mut self, requests: &[LoadRequest<'_>]) -> Result<RunPlan>;

    /// Makes a place for the state, if there is none yet.
    fn create_state(&mut self) -> Result<()>;

    /// Saves the names of new seats for writers on other machines, so that a later run can tell when the state is
    /// final. It gives none if the sink cannot take such writers.
    fn add_seats(&mut self, _count: usize) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Opens up to `most` more writers.
    fn more_writers(&mut self, most: usize) -> Result<Vec<Box<dyn Writer>>>;

    /// Runs a plan's steps that belong to no unit, or a unit's undo.
    fn run(&mut self, steps: &[Step]) -> Result<()>;

    /// It fails, having dropped all else, if the state is the only record of a foreign key that the sink lacks.
    fn drop_state(&mut self) -> Result<()>;

    /// Puts back the foreign keys that a stream has set aside, as the state last read has them, or fails.
    fn restore_keys(&mut self) -> Result<()> {
        Ok(())
    }

    /// Moves the counters of the inspected tables on, at least beyond their rows. Returns how many of `tables`'
    /// columns have one.
    fn advance_numbers(&mut self, _tables: &[NextNumbers]) -> Result<usize> {
        Ok(0)
    }

    /// How it takes changes, and what tells it from any other sink: a text that stays the same across restarts.
    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        Err(takes_no_changes())
    }

    /// Comes after the pipeline is locked, and its state is read and has a place.
    fn change_writer(&mut self, _options: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        Err(takes_no_changes())
    }
}

pub fn takes_no_changes() -> Error {
    Error::usage("this sink cannot take a stream of changes").with_hint("name a database")
}
