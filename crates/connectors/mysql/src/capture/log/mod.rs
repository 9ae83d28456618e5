//! The binary log as it arrives: events, and the groups in which they commit.

mod dump;
mod event;
mod group;
mod query;

pub use dump::{Dump, Start};
pub use event::{Event, RowsHead, RowsKind, inflate, kind, mapped_name};
pub use group::{Ending, Gatherer, Group, Replay, Step, Work};
pub use query::{Query, mode};
use rowferry_core::Error;

use crate::protocol::malformed;

/// Reading a damaged event again would not help, so it must not pass for a broken connection.
pub fn blame(error: Error, spot: &super::position::Spot) -> Error {
    match error.message() == malformed().message() {
        true => damaged("an event is malformed", spot),
        false => error,
    }
}

fn damaged(cause: &str, spot: &super::position::Spot) -> Error {
    Error::data(format!("the binary log cannot be read near {spot}: {cause}"))
        .with_hint("look at it with mysqlbinlog; if it is damaged, run rowferry reset and copy afresh")
}
