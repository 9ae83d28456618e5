//! Reading and loading SQL tables, written once over a dialect.
//!
//! A connector supplies a [`Session`] (protocol, catalog, bulk paths) and a [`Dialect`] (spelling and types).
//! [`SqlSource`] and [`SqlSink`] make a source and a sink of them.

mod apply;
mod catalog;
mod connections;
mod create;
mod ddl;
mod dialect;
mod plan;
mod sent_rows;
mod session;
mod sink;
pub mod slicing;
mod source;
pub mod triggers;

pub use apply::{ChangeSyntax, Join, Replica, ReplicaFacts, Scratch};
pub use catalog::{
    ForeignKey, GuardedCounter, HiddenKey, LoadFacts, Rebuildable, ResultColumn, Rights, Table, TableId,
};
pub use connections::{Spares, granted, open_several, side_by_side};
pub use ddl::{Constant, Ddl, Designs, Layout, Numbered, Numbering, Style};
pub use dialect::{Dialect, Features};
pub use rowferry_core::{Lexis, Token, tokens};
pub use sent_rows::SentRows;
pub use session::{
    Catalog, CountedUpdate, Extract, Load, OpenTransactions, Role, Row, Session, text, unless_refused,
};
pub use sink::SqlSink;
pub use source::SqlSource;
