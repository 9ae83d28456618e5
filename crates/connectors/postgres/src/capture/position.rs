//! Places in the write-ahead log, and which transactions a snapshot holds.

use std::fmt;

use rowferry_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::protocol::malformed;
use crate::session::text;

/// A byte's address in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lsn(pub u64);

impl Lsn {
    pub fn parse(text: &str) -> Option<Self> {
        let (high, low) = text.split_once('/')?;
        let [high, low] = [high, low].map(|half| u32::from_str_radix(half, 16).ok().map(u64::from));
        Some(Self(high? << 32 | low?))
    }

    pub fn in_row(row: &rowferry_sql::Row, position: usize) -> Result<Self> {
        Self::parse(text(row, position)).ok_or_else(malformed)
    }

    pub fn bytes_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

/// All that must stay the same for an address to mean the same changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// A hash of the server's and the database's identity.
    pub database: String,
    pub timeline: u32,
    /// The publication's id.
    pub publication: u32,
}

/// Ends the text of every position.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, " v1 {} {} {}", self.database, self.timeline, self.publication)
    }
}

/// A stream from here gives the transactions whose commit records start at the address or after it.
pub struct Position {
    pub lsn: Lsn,
    pub origin: Origin,
}

impl Position {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let [lsn, "v1", database, timeline, publication] = text.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (timeline, publication) = (timeline.parse().ok()?, publication.parse().ok()?);
            let origin = Origin { database: database.to_owned(), timeline, publication };
            Some(Self { lsn: Lsn::parse(lsn)?, origin })
        };
        parse().ok_or_else(|| unreadable("position"))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.lsn, self.origin)
    }
}

pub fn unreadable(what: &str) -> Error {
    Error::data(format!("the stored {what} is damaged, or is not one that this version wrote for PostgreSQL"))
        .with_hint("start again after rowferry reset")
}

/// A committed transaction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transaction {
    pub xid: u32,
    /// Where its commit record starts.
    pub lsn: Lsn,
}

/// Whether one transaction got its id before the other. Ids wrap around.
pub fn precedes(xid: u32, other: u32) -> bool {
    (xid.wrapping_sub(other) as i32) < 0
}

/// Transactions become visible in another order than that of their commit records, so no address alone tells
/// which of them a snapshot holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The end of the log just after it was taken. It keeps ids from being compared across a wraparound.
    pub lsn: Lsn,
    first_unborn: u32,
    /// Sorted.
    running: Vec<u32>,
}

impl Snapshot {
    /// Gives the row that [`in_row`](Self::in_row) reads.
    pub const COLUMNS: &str = "txid_current_snapshot(), pg_current_wal_insert_lsn()";

    pub fn in_row(row: &rowferry_sql::Row) -> Result<Self> {
        let ids = text(row, 0).split([':', ',']).filter(|id| !id.is_empty()).skip(1);
        let ids: Option<Vec<u32>> = ids.map(|id| Some(id.parse::<u64>().ok()? as u32)).collect();
        let (&first_unborn, running) = ids.as_deref().and_then(<[u32]>::split_first).ok_or_else(malformed)?;
        let mut running = running.to_vec();
        running.sort_unstable();
        Ok(Self { lsn: Lsn::in_row(row, 1)?, first_unborn, running })
    }

    #[inline]
    pub fn holds(&self, transaction: Transaction) -> bool {
        transaction.lsn < self.lsn
            && precedes(transaction.xid, self.first_unborn)
            && self.running.binary_search(&transaction.xid).is_err()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_holds_what_was_visible_across_a_wraparound() {
        let row = ["4294967290:4294967301:4294967290,4294967299", "1/0"].map(|cell| Some(cell.to_owned()));
        let snapshot = Snapshot::in_row(&row.to_vec()).unwrap();
        let holds = |xid, lsn| snapshot.holds(Transaction { xid, lsn: Lsn::parse(lsn).unwrap() });
        assert!(holds(4_294_967_289, "0/1") && holds(4_294_967_291, "0/1") && holds(4, "0/FFFFFFFF"));
        assert!(!holds(4_294_967_290, "0/1") && !holds(3, "0/1") && !holds(5, "0/1"));
        assert!(!holds(4, "1/0"), "an id that has come round again");
    }
}
