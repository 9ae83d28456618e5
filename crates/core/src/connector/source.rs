use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::LoadPlan;
use crate::change::Capture;
use crate::{Collector, Column, Error, ReadOptions, Relation, Result, Selection, Watermark};

/// One part of a relation, in a form that only its own source reads: a statement, a range of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice(pub String);

/// One connection's worth of reading.
pub trait Reader: Send {
    /// Pushes each row of the slice into `out`, one value for each of the relation's columns.
    ///
    /// `Ok` means that the slice was read to its true end. An error from `out` ends the reader's use;
    /// after any other but a lost connection, it can read the next slice.
    fn read(&mut self, relation: &Relation, slice: &Slice, out: &mut Collector<'_>) -> Result<()>;

    /// Whether the other readers go on seeing the same rows if this one's connection is lost.
    fn is_dispensable(&self) -> bool {
        false
    }

    /// After a lost connection, opens one that sees the very same rows. False if that cannot be done.
    fn rejoin(&mut self) -> bool {
        false
    }

    /// Fails if the rows may have changed under those who were [invited](Source::invite) to read them.
    fn confirm_invitations(&mut self) -> Result<()> {
        Ok(())
    }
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

#[derive(Clone, Copy, Debug)]
pub struct SourceTraits {
    /// The connector's name, as in [`Native::engine`](crate::Native::engine).
    pub engine: &'static str,
    /// Whether a database holds several schemas.
    pub has_schemas: bool,
    /// False for a pipe, whose rows come only once.
    pub is_repeatable: bool,
}

/// Where a source's rows are going.
#[derive(Clone, Copy, Debug)]
pub struct Destination {
    /// The sink connector's name.
    pub engine: &'static str,
    /// Whether the pipeline names no column, so that nothing looks into a row on its way.
    pub takes_rows_as_they_are: bool,
    /// Whether the source's changes are followed.
    pub follows: bool,
}

/// Something with rows that a source holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub schema: String,
    pub in_default_schema: bool,
    /// Whether its name alone reaches it.
    pub is_visible: bool,
    pub name: String,
    pub kind: ListedKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListedKind {
    Table,
    View,
    Temporary,
    /// Its rows are stored elsewhere.
    Foreign,
    /// Its rows are also those of this table.
    Partition {
        schema: String,
        table: String,
    },
    /// The engine's, an extension's or our own.
    Internal,
    /// Something else in a folder, and why it is not a table.
    NoTable(&'static str),
}

/// Where a table is cut by an integer key. Unlike a physical address, that means the same to a later snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyBounds {
    pub column: String,
    /// Rising; there is one slice more.
    pub bounds: Vec<i128>,
}

#[derive(Clone, Copy, Debug)]
pub enum Cut<'a> {
    /// Into about this many slices, in whichever way reads fastest.
    Fastest(usize),
    /// Into about this many, by key if it can be.
    Resumable(usize),
    /// Exactly as an earlier run did.
    Again(&'a KeyBounds),
}

/// At least one slice. Together they hold each row once, in the source's order.
#[derive(Clone, Debug)]
pub struct Slices {
    pub slices: Vec<Slice>,
    pub bounds: Option<KeyBounds>,
}

impl Slices {
    pub fn whole(slice: Slice) -> Self {
        Self { slices: vec![slice], bounds: None }
    }
}

/// What came of applying a watermark.
#[derive(Clone, Debug, Default)]
pub struct Narrowed {
    /// The column's greatest value among the rows that will be read, as text.
    pub greatest: Option<String>,
    /// What the next run must be given, once these rows have been committed.
    pub to_save: Option<String>,
    pub notes: Vec<String>,
}

/// How to look into the rows of a source that can deliver them [undecoded](crate::TypeFacts::wire).
#[derive(Clone, Copy)]
pub struct WireFormat {
    /// Lists where each cell of the first of the rows lies, with whatever marks its length or a NULL, and returns
    /// the row's length.
    pub split: fn(&[u8], &mut Vec<Range<usize>>) -> Result<usize>,
    pub is_null: fn(&[u8]) -> bool,
    /// Pushes one row's values. No column may be of [`Kind::Other`](crate::Kind::Other).
    pub decode: fn(&[u8], &[Column], &mut Collector<'_>) -> Result<()>,
}

/// An open source, which is also its own first reader. It never changes what it reads.
pub trait Source: Reader {
    fn traits(&self) -> SourceTraits;

    fn wire_format(&self) -> Option<WireFormat> {
        None
    }

    /// Those of [`Endpoint::VALUE_OPTIONS`](crate::Endpoint::VALUE_OPTIONS) that it has a use for; the others are refused.
    /// The engine itself trims padded text, and replaces text that is not valid.
    fn value_options(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Comes first, so that a source of documents can choose between whole ones and a column for each field.
    fn aim_at(&mut self, _destination: Destination) {}

    /// For a source that is [only a log](crate::Following::is_delivery). It lists and describes each table as it is at
    /// this position, or else as it is first defined after it.
    fn look_from(&mut self, _position: &str) -> Result<()> {
        Err(Error::usage("this source is not a trail"))
    }

    /// For a sink that is read back and declares no columns: how each of the tables to describe was written.
    fn expect_written(&mut self, _plans: &[&LoadPlan]) {}

    /// Tells this database or file from any other, stays the same across restarts, and holds no secret.
    fn identity(&mut self) -> Result<String>;

    /// The same for a stream. It leaves the server out if positions can move to another, and tell when they cannot.
    fn stream_identity(&mut self) -> Result<String> {
        self.identity()
    }

    /// All that it holds, or `None` if it is a single table itself. An engine that lists one schema at a time
    /// lists `schema`, or else its default one.
    fn list(&mut self, schema: Option<&str>) -> Result<Option<Vec<Listed>>>;

    /// Takes one snapshot of all the selections, checks that each can be read, and describes it. Called once.
    fn describe(&mut self, selections: &[Selection], options: &ReadOptions) -> Result<Vec<Result<Relation>>>;

    /// Leaves out the rows that the watermark of the relation's selection shows to be unchanged.
    fn narrow(&mut self, _relation: &mut Relation, _watermark: &Watermark) -> Result<Narrowed> {
        Err(Error::usage("only a database's table can be read by a watermark, and not a file")
            .with_hint("leave the watermark out, and merge all rows with --mode incremental"))
    }

    /// Lets a source whose columns have no fixed types decide them, reading every row if it must.
    fn settle(&mut self, relation: &mut Relation, wanted: Wanted<'_>) -> Result<()>;

    /// Gives the relations that are tables their designs, where the source has such things. If `is_whole`, it
    /// also names the routines and the like that belong to no table.
    fn design(&mut self, _relations: &mut [&mut Relation], _is_whole: bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Says that about so many more readers will be asked for, so that they can log in meanwhile. Zero lets go
    /// of those that were not.
    fn connect_ahead(&mut self, _count: usize) {}

    /// Opens up to `most` more readers that see the very same rows as this one; none if they would not help.
    fn more_readers(&mut self, relations: &[&Relation], most: usize) -> Result<Vec<Box<dyn Reader>>>;

    /// What lets a source on another machine see the relation's very same rows, for as long as this one is open.
    /// `None` if nothing can.
    fn invite(&mut self, _relation: &Relation) -> Result<Option<String>> {
        Ok(None)
    }

    /// Takes the place of [`describe`](Self::describe). It can then read the slices that the inviter has cut.
    fn accept(&mut self, _invitation: &str) -> Result<()> {
        Err(Error::usage("this source cannot join another's snapshot"))
    }

    fn slice(&mut self, relation: &Relation, cut: Cut<'_>) -> Result<Slices>;

    /// Where each of these tables' snapshots stands in the log. It comes after any further readers are opened.
    fn bookmarks(&mut self, _relations: &[&Relation]) -> Result<Vec<String>> {
        Err(has_no_changes(self.traits().engine))
    }

    /// Opens the way to this source's changes. `name` has at most 40 of the letters a to z, digits and
    /// underscores, and no other pipeline has it.
    fn capture(&mut self, _name: &str) -> Result<Box<dyn Capture>> {
        Err(has_no_changes(self.traits().engine))
    }

    /// The same, by triggers that it creates at the source.
    fn capture_by_triggers(&mut self, _name: &str) -> Result<Box<dyn Capture>> {
        Err(has_no_triggers(self.traits().engine))
    }
}

pub fn has_no_triggers(engine: &str) -> Error {
    Error::usage(format!("changes to a source of the kind {engine} cannot be captured by triggers"))
        .with_hint("leave --capture out")
}

pub fn has_no_changes(engine: &str) -> Error {
    Error::usage(format!("a source of the kind {engine} has no log of changes to follow"))
        .with_hint("run rowferry copy again and again, with --mode mirror or --watermark")
}
