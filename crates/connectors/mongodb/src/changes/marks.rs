//! Positions and bookmarks. Both are cluster times, which outlive a dropped database as a resume token does not,
//! and which a snapshot can be compared with.

use mongodb::bson::Timestamp;
use mongodb::raw_batch_cursor::RawBatch;
use rowferry_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bson::{EPOCH_MILLIS, Raw, tag};
use crate::read::fields::{Field, Purpose};

const VERSION: u32 = 1;

/// Seconds in the upper half, and a count within the second in the lower.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterTime(pub u64);

impl ClusterTime {
    pub fn of(value: Raw<'_>) -> Option<Self> {
        (value.tag == tag::TIMESTAMP).then(|| Self(u64::from_le_bytes(value.fixed())))
    }

    /// How far a change stream has read by the end of this batch. Its resume token's data is in hex, and starts
    /// with a type byte and the time.
    pub fn after(batch: &RawBatch) -> Option<Self> {
        let cursor = Raw::document(batch.as_raw_document().as_bytes()).get("cursor")?;
        let token = cursor.get("postBatchResumeToken")?;
        let digits = token.get("_data")?.text()?.strip_prefix(b"82")?.get(..16)?;
        u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().map(Self)
    }

    /// Reads `SECONDS,COUNT`, by itself or in `Timestamp(…)`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let inside = text.strip_prefix("Timestamp(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
        let (time, increment) = inside.split_once(',')?;
        Some(Timestamp { time: time.trim().parse().ok()?, increment: increment.trim().parse().ok()? }.into())
    }

    pub fn instant(self) -> rowferry_core::value::Timestamp {
        rowferry_core::value::Timestamp(((self.0 >> 32) as i64 * 1000 - EPOCH_MILLIS) * 1000)
    }
}

impl From<Timestamp> for ClusterTime {
    fn from(Timestamp { time, increment }: Timestamp) -> Self {
        Self(u64::from(time) << 32 | u64::from(increment))
    }
}

impl From<ClusterTime> for Timestamp {
    fn from(ClusterTime(both): ClusterTime) -> Self {
        Self { time: (both >> 32) as u32, increment: both as u32 }
    }
}

impl std::fmt::Display for ClusterTime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{},{}", self.0 >> 32, self.0 as u32)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Position {
    /// All changes up to and at this time have been given.
    pub at: ClusterTime,
    /// The replica set's own id, if the user may see it.
    pub set: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bookmark {
    /// The snapshot holds all changes up to and at this time.
    pub at: ClusterTime,
    /// Tells the collection from a later one of its name.
    pub uuid: String,
    pub purpose: Purpose,
    pub fields: Vec<Field>,
}

pub fn write(mark: &impl Serialize) -> String {
    serde_json::to_string(&(VERSION, mark)).expect("a mark holds only text, numbers and lists")
}

pub fn read<T: DeserializeOwned>(text: &str) -> Result<T> {
    match serde_json::from_str(text) {
        Ok((VERSION, mark)) => Ok(mark),
        _ => Err(Error::data("the saved position is damaged, or is another release's")
            .with_hint("start again after rowferry reset")),
    }
}
