//! Change streams: transactions in commit order, with news of the tables in band.
//!
//! A [`ChangeStream`] fills [`Changes`] with rows in the source's types. The engine filters them, passes each
//! through a [`RowConverter`], and hands a [`ChangeWriter`] `Changes` in the sink's types.
//!
//! Why nothing is lost or doubled:
//!
//! - The stream's *position* and each table's *bookmark* commit at the sink together with the rows before them, and
//!   the source hears of a position only after that commit.
//! - A bookmark comes from the table's own snapshot. It tells the stream which transactions that snapshot holds, and
//!   what the table looked like in it. Starting, resuming, adding a table and copying one afresh are thus all alike.
//!
//! Positions and bookmarks are texts that only their own source reads. They are stored, so each has a version.

mod convert;
mod fold;
mod json;
mod log;
mod row;
mod sink;
mod source;

pub use convert::RowConverter;
pub use fold::{Fate, Fold, Folded, Net};
pub use json::RowJson;
pub use log::{Begin, Change, Changes, Event, News, Op, SNAPSHOT, Span};
pub use row::{Cell, OwnedRow, Row, write_cell};
pub use sink::{
    Applied, ApplyOptions, ChangeTraits, ChangeWriter, OpenTable, RejectChange, Shape, SinkCascade,
    TableRequest,
};
pub use source::{
    Alteration, Backlog, Capture, Cascade, ChangeStream, Definition, Followed, Origin, Readiness, Released,
    SourceTable,
};
