//! What a connector implements. All calls block; the engine supplies the threads.

use crate::{
    Batch, Case, Collector, Column, LoadOptions, Name, Relation, Result, Selection, Strategy, TableName,
};

/// One part of a relation, in a form that only its own source reads: a statement, a range of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slice(pub String);

/// One connection's worth of reading.
pub trait Reader: Send {
    /// Pushes each row of the slice into `out`, one value for each of the relation's columns.
    ///
    /// `Ok` means that the slice was read to its true end. After an error the reader is not used again.
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()>;
}

/// What the sink will do with a relation's values.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// It will create a table from the relation's types, so every value must fit them.
    Types,
    /// It has these columns, one for each of the relation's; `None` is a column that is not copied.
    Columns(&'a [Option<&'a Column>]),
    /// It takes whatever comes.
    Anything,
}

/// An open source, which is also its own first reader. It never changes what it reads.
pub trait Source: Reader {
    /// The connector's name, as in [`Native::engine`](crate::Native::engine).
    fn engine(&self) -> &'static str;

    /// Checks that the selection can be read, and describes it. Reads few rows or none.
    fn describe(&mut self, selection: &Selection) -> Result<Relation>;

    /// Lets a source whose columns have no fixed types decide them, reading every row if it must.
    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()>;

    /// Opens up to `most` more readers that see the very same rows as this one; none if they would not help.
    fn more_readers(&mut self, relation: &Relation, most: usize) -> Result<Vec<Box<dyn Reader>>>;

    /// Cuts the relation into about `count` slices, at least one, that hold each row once, in the source's order.
    fn slice(&mut self, relation: &Relation, count: usize) -> Result<Vec<Slice>>;
}

/// The batches of one writer. An error means that the run has failed and nothing may be committed.
pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<Batch>>;

/// One connection's worth of writing.
pub trait Writer: Send {
    /// Writes every batch and returns the number of rows that the sink confirmed. Called once per plan.
    ///
    /// The rows need not be durable or visible before [`Sink::finish`].
    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64>;
}

#[derive(Clone, Copy, Debug)]
pub struct SinkTraits {
    /// The connector's name, as in [`Native::engine`](crate::Native::engine).
    pub engine: &'static str,
    pub default_case: Option<Case>,
    /// Whether its columns have types, and its tables names. A CSV file has neither.
    pub typed: bool,
    /// Whether a database holds several schemas.
    pub has_schemas: bool,
}

/// What is at the sink already.
#[derive(Clone, Debug, Default)]
pub struct SinkTable {
    pub label: String,
    /// See [`Relation::identity`].
    pub identity: Option<String>,
    /// Empty for a sink that is not typed.
    pub columns: Vec<Column>,
    pub has_rows: bool,
}

/// A load that the engine has matched to the sink.
#[derive(Clone, Debug)]
pub struct LoadRequest<'a> {
    /// `None` only for a sink that is not typed.
    pub table: Option<&'a TableName>,
    pub relation: &'a Relation,
    /// The columns to write, with the source's types and the sink's names.
    pub columns: Vec<Column>,
    /// Positions in `columns` of the source's key.
    pub key: Vec<usize>,
    pub options: &'a LoadOptions,
    pub most_writers: usize,
}

/// Everything that a load will do, as data: `--dry-run` prints it, and the sink carries it out.
#[derive(Clone, Debug)]
pub struct LoadPlan {
    /// Names the sink table in messages and reports.
    pub label: String,
    /// Where the writers put rows, in the sink's own spelling; a staging table, perhaps.
    pub destination: String,
    /// For each requested column, the name and type in which the writers must get it.
    pub columns: Vec<Column>,
    /// Positions in `columns` of the key that names a row in messages.
    pub key: Vec<usize>,
    pub creates: bool,
    pub strategy: Strategy,
    pub writers: usize,
    /// Whether each writer commits its rows, instead of leaving that to a step.
    pub writers_commit: bool,
    /// Whether the destination is created or emptied in the very transaction that loads it.
    pub starts_empty: bool,
    pub before: Vec<Step>,
    pub after: Vec<Step>,
    /// Puts the sink back as it was, once the load's open transactions have been rolled back.
    pub undo: Vec<Step>,
    /// What the user should know, such as triggers that will fire.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub statement: String,
    pub kind: StepKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepKind {
    Run,
    /// Once it has run the load stands, and nothing is undone.
    Publish,
    /// Its failure is only worth a warning.
    Optional,
    /// Run only if the named index or constraint is missing from the table.
    Restore {
        name: String,
    },
    /// Empties the table, and is run only if it holds just the rows that this load committed.
    RemoveOwnRows,
    /// A query that must return no row. Its columns are the named ones, and `problem` says what a row means.
    ExpectNoRow {
        problem: String,
        columns: Vec<String>,
    },
}

/// An open sink, which is also its own first writer. The calls come in the order in which they are listed.
pub trait Sink: Writer {
    fn traits(&self) -> SinkTraits;

    /// Looks the table up. Unless this is a rehearsal, it also keeps other runs away from the table and
    /// restores what a killed run left dropped.
    fn inspect(&mut self, table: Option<&TableName>, rehearsal: bool) -> Result<Option<SinkTable>>;

    /// Checks the mode, the types and the rights, and decides how to load. Writes nothing.
    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan>;

    /// Makes the sink ready, and returns up to `plan.writers - 1` more writers.
    fn prepare(&mut self, plan: &LoadPlan) -> Result<Vec<Box<dyn Writer>>>;

    /// Makes the rows durable and visible. The source has been closed by now.
    fn finish(&mut self, plan: &LoadPlan) -> Result<()>;

    /// After a failure in or after `prepare`, puts back what was there. It must work after cancellation too.
    fn abandon(&mut self, plan: &LoadPlan) -> Result<()>;
}

impl SinkTable {
    /// The column that `name` means.
    pub fn find(&self, name: &Name, default_case: Option<Case>) -> Result<Option<usize>> {
        name.find(self.columns.iter().map(|column| column.name.as_str()), default_case)
    }
}
