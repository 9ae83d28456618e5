//! Everything that a run will do at the sink, as data: `--dry-run` prints it, and writers carry it out.

use serde::{Deserialize, Serialize};

use crate::design::{Fit, Omission};
use crate::{Column, LoadOptions, Mode, Relation, Strategy};

/// A table that the engine has matched to the sink.
#[derive(Clone, Debug)]
pub struct LoadRequest<'a> {
    /// The position of its [`Lookup`](crate::Lookup).
    pub table: usize,
    /// Of shards, the first.
    pub relation: &'a Relation,
    /// Whether all its shards together are worth slices and rebuilt indexes.
    pub is_large: bool,
    /// The columns to write, with the source's types and the sink's names.
    pub columns: Vec<Column>,
    /// Positions in `columns` of the source's key.
    pub key: Vec<usize>,
    /// Whether the user named the key, which then beats the sink table's own.
    pub key_is_named: bool,
    /// Positions in `columns`, and the types that the user chose for them, in the sink's own language.
    pub types: Vec<(usize, &'a str)>,
    /// Present if a created table is to get more than its columns and its primary key.
    pub fit: Option<Fit<'a>>,
    /// Whether a new table is to take the place of the one that is there.
    pub recreates: bool,
    /// Beats the one in `options`.
    pub mode: Mode,
    pub options: &'a LoadOptions,
    pub standing: Standing,
    pub sending: Sending<'a>,
    /// The source's filter, outside which a mirror deletes nothing.
    pub filter: Option<&'a str>,
    /// Whether no two rows can have the same values in the columns of `key`.
    pub key_is_unique: bool,
    /// Whether slices should commit one by one even where that is no faster.
    pub wants_resumable: bool,
    /// Whether it may share a transaction with unrelated tables, and so fail with them.
    pub may_share_unit: bool,
    pub most_writers: usize,
    /// Whether the run's other tables would keep the other writers busy while one loads this one.
    pub has_company: bool,
    /// Whether rows that the sink refuses are left out. It must then check each as it arrives.
    pub skips_rows: bool,
}

impl LoadRequest<'_> {
    /// The strategy that is asked for, if any.
    pub fn strategy(&self) -> Option<Strategy> {
        if self.skips_rows { Some(Strategy::ThroughIndexes) } else { self.options.strategy }
    }
}

/// Which of the source's rows the sink will get.
#[derive(Clone, Copy, Debug)]
pub enum Sending<'a> {
    All,
    /// None: the plan is wanted only for its columns and its key, and the user may have no right to write.
    Nothing,
    /// Those that differ, and the keys of the rows to remove. `removed` has the key's columns as the sink gave them
    /// when it was read, and is empty if no row is to be removed.
    Changes {
        removed: &'a [Column],
    },
}

/// What an earlier run has done for a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Nothing worth keeping. Any own rows are removed.
    #[default]
    New,
    /// Its own rows are intact, and the plan should [go on](LoadPlan::continues) from them if it can.
    Partial,
    /// It is loaded and needs no unit.
    Finished { created: bool },
}

#[derive(Clone, Debug, Default)]
pub struct RunPlan {
    /// One for each request.
    pub loads: Vec<LoadPlan>,
    /// Run before any unit and after all of them. Each step can be run again.
    pub before: Vec<Step>,
    pub after: Vec<Step>,
    /// Of the foreign keys of created tables, to be rejected once all units have committed.
    pub orphans: Vec<Orphans>,
    /// In the order of their first loads.
    pub units: Vec<Unit>,
    /// Whether the user may make a place for the state.
    pub can_keep_state: bool,
    /// Whether several units can be carried out at once.
    pub has_parallel_units: bool,
}

/// Loads that succeed or fail together. One writer prepares, writes them in turn, and finishes.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    /// Positions among the plan's loads. If one's writers commit, it is alone.
    pub loads: Vec<usize>,
    pub before: Vec<Step>,
    pub after: Vec<Step>,
    /// To be rejected between the loads and `after`.
    pub orphans: Vec<Orphans>,
    /// Puts the sink back as it was, once the open transactions have been rolled back.
    pub undo: Vec<Step>,
}

/// The loaded rows that break a foreign key which could not be checked as they arrived.
#[derive(Clone, Debug)]
pub struct Orphans {
    /// A position among the plan's loads.
    pub load: usize,
    pub problem: String,
    pub columns: Vec<String>,
    /// Gives those columns as text, and can be followed by a LIMIT.
    pub select: String,
    /// Deletes them or, in a merge, gives those that were there their old values.
    pub removal: Vec<String>,
}

/// What a source table's copy goes without if the sink refuses a step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Forgone {
    pub table: String,
    pub what: String,
    /// Present if it binds the rows, as all but a plain index do.
    pub constraint: Option<Box<Constraint>>,
}

/// How to try a refused constraint again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub schema: String,
    pub table: String,
    /// Empty unless the statement adds something of a known name.
    pub name: String,
    pub statement: String,
    /// Its name at the source, if it has one there.
    pub origin: Option<String>,
}

impl Constraint {
    pub fn step(self) -> Step {
        let Self { schema, table, name, statement, .. } = self;
        let kind = if name.is_empty() {
            StepKind::Run
        } else {
            StepKind::Restore { schema, table, name, must_bind: true }
        };
        Step { statement, kind }
    }
}

impl Forgone {
    /// The entry in which a writer lists what a unit has gone without, beside those that say that it is done.
    pub const ENTRY: &str = "progress done without";
}

/// How one table's rows are written. Its serialised form is enough to write slices that have no chunks.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Requested columns that the created table computes. They are not among `columns`, and are not sent.
    pub computed: Vec<String>,
    /// What the created table does not get.
    #[serde(skip)]
    pub omissions: Vec<Omission>,
    pub strategy: Strategy,
    pub writers: usize,
    /// Whether each writer commits its rows, instead of leaving that to a step.
    pub writers_commit: bool,
    /// Whether the destination is created or emptied in the very transaction that loads it.
    pub starts_empty: bool,
    /// Whether the destination keeps the rows of an earlier run's finished slices.
    pub continues: bool,
    /// False if a failure may leave rows that cannot be told from the table's old ones.
    pub is_repeatable: bool,
    /// Whether the sink can be sent [changes](Sending::Changes) by `key`.
    pub can_mend: bool,
    /// Whether a merge would be quicker without the rows that the table has just so, and would do the same.
    pub wants_sifting: bool,
    /// Where the keys of the rows to remove are written.
    #[serde(skip)]
    pub removals: Option<Box<LoadPlan>>,
    /// What the user should know, such as triggers that will fire.
    pub notes: Vec<String>,
    /// Present if the rows are written in chunks, each of which can be taken back if the sink refuses a row.
    #[serde(skip)]
    pub chunks: Option<Chunks>,
    /// Whether the writers may take the sink's fast-load path, in batches of [`LOAD_MODE_ROWS`](Self::LOAD_MODE_ROWS).
    pub load_mode: bool,
    /// Whether that path commits each batch, so that a slice which fails leaves rows and cannot be redone by itself.
    pub commits_batches: bool,
}

/// The statements for each chunk of rows.
#[derive(Clone, Debug, Default)]
pub struct Chunks {
    /// Moves its rows on from the destination, if that is a staging table.
    pub apply: Vec<Step>,
    /// Empties that staging table, and frees its room.
    pub renew: Vec<String>,
}

impl LoadPlan {
    pub const LOAD_MODE_ROWS: usize = 100_000;

    /// A load by one writer, straight into a table that is there.
    pub fn direct(label: String, destination: String, columns: Vec<Column>, key: Vec<usize>) -> Self {
        Self {
            label,
            destination,
            columns,
            key,
            creates: false,
            computed: Vec::new(),
            omissions: Vec::new(),
            strategy: Strategy::ThroughIndexes,
            writers: 1,
            writers_commit: false,
            starts_empty: false,
            continues: false,
            is_repeatable: true,
            can_mend: false,
            wants_sifting: false,
            removals: None,
            notes: Vec::new(),
            chunks: None,
            load_mode: false,
            commits_batches: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub statement: String,
    pub kind: StepKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepKind {
    Run,
    /// Once it has run the unit stands, and nothing is undone.
    Publish,
    /// Its failure is only worth a warning.
    Optional,
    /// The same, for one that refreshes statistics.
    Statistics,
    /// Drops a table that another has replaced, which is [optional](Self::Optional) unless a foreign key has
    /// followed it. `swap_back` is then run, and the unit fails.
    Retire {
        swap_back: String,
        problem: String,
    },
    /// Inside a transaction, builds something that the server may refuse without failing the run.
    Tentative(Forgone),
    /// After the commit, which its failure cannot undo: the run then goes without it.
    Belated(Forgone),
    /// Outside any, checks a table's rows against a foreign key. Tables may be checked side by side, and rows
    /// that break the key do not fail the run.
    Validate {
        table: usize,
        is_slow: bool,
        forgone: Forgone,
    },
    /// An UPDATE that a trigger may cancel for some rows. If it reaches fewer than the `count` query gave just
    /// before, `check` is run.
    Update {
        count: String,
        check: Box<Step>,
    },
    /// Run only if the named index or constraint is missing from the table.
    Restore {
        schema: String,
        table: String,
        name: String,
        /// Whether a plain index of that name does not count.
        must_bind: bool,
    },
    /// A query that must return no row. Its columns are the named ones, and `problem` says what a row means.
    ExpectNoRow {
        problem: String,
        columns: Vec<String>,
    },
    /// Runs `steps`, which the statement lists. If they fail on a duplicate key, takes them back and runs the others.
    /// It runs those at once if a query in `unless` returns a row.
    Attempt {
        unless: Vec<String>,
        steps: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// In an undo: throws away committed slices that could be resumed from.
    Discard,
    /// As `Discard`, for a table that others may write to. It is run only if the `count` query shows that the
    /// table holds just the `own_rows`, which the engine fills in from the state.
    RemoveOwnRows {
        count: String,
        own_rows: u64,
    },
}
