//! The types, values, conversions and traits that every part of Rowferry shares.
//!
//! A row's way: a [`Reader`] pushes borrowed [`Value`]s into a [`Collector`], which converts each to the
//! sink column's type or refuses it, and gathers them into a [`Batch`] for a [`Writer`] to encode.

pub mod arrays;
mod assumed;
mod batch;
mod cancel;
pub mod change;
mod collect;
mod connector;
pub mod convert;
pub mod design;
mod error;
mod failpoint;
mod graph;
mod hash;
mod keys;
mod mask;
mod name;
pub mod numbering;
mod pipeline;
mod rejected;
mod schema;
mod store;
pub mod stored;
mod tokens;
pub mod value;

pub use assumed::{Assumed, Charset, Zone};
pub use batch::{Batch, Cells, row_label};
pub use cancel::{Cancel, CancelHook};
pub use collect::{Collector, Intake, OnRefusal, Route, Run, Tally};
pub use connector::*;
pub use error::{Error, ErrorKind, Remedy, Result};
pub use failpoint::failpoint;
pub use graph::linked_groups;
pub use hash::short_hash;
pub use keys::KeySet;
pub use mask::{HIDDEN_VALUE, HashKey, Masking};
pub use name::{Case, Name, NameCase, Spelling, TableName, split_list};
pub use pipeline::*;
pub use rejected::{Reject, Rejected};
pub use schema::{Column, ColumnType, Guard, Kind, Limits, Native, Relation, Shape, TypeFacts};
pub use tokens::{Lexis, Token, tokens};
pub use value::Value;
