//! Places in one server's log, and positions, which can also be found on another server.

use std::fmt;

use rowferry_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::gtid::Gtids;

const VERSION: &str = "1";
/// Where the events of a file begin.
pub const FIRST_OFFSET: u64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    /// The number that ends the file's name.
    pub file: u32,
    pub offset: u64,
}

/// A place, with what it takes to find its file and to know it again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    /// The file's name without its number.
    pub stem: String,
    pub place: Place,
    /// When the file was begun, in Unix time. A log that is reset uses the same names again.
    pub begun_at: u32,
}

impl Spot {
    pub fn new(file: &str, offset: u64) -> Option<Self> {
        let (stem, number) = file.rsplit_once('.')?;
        Some(Self { stem: stem.to_owned(), place: Place { file: number.parse().ok()?, offset }, begun_at: 0 })
    }

    /// Reads `file:offset`.
    pub fn parse(text: &str) -> Option<Self> {
        let (file, offset) = text.rsplit_once(':')?;
        Self::new(file, offset.parse().ok()?)
    }

    pub fn at(&self, place: Place) -> Self {
        Self { stem: self.stem.clone(), place, begun_at: 0 }
    }

    pub fn file_start(&self) -> Self {
        self.at(Place { offset: FIRST_OFFSET, ..self.place })
    }

    pub fn file(&self) -> String {
        format!("{}.{:06}", self.stem, self.place.file)
    }
}

impl fmt::Display for Spot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:06}:{}", self.stem, self.place.file, self.place.offset)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    /// MySQL's UUID, or MariaDB's id.
    pub server: String,
    /// Absent while only GTIDs tell what is behind us, since another server's log has it in another order.
    pub spot: Option<Spot>,
    /// Absent if transactions without a GTID are behind us.
    pub gtids: Option<Gtids>,
}

impl Position {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let parts: Vec<&str> = text.splitn(5, ' ').collect();
            let [VERSION, server, gtids, ref rest @ ..] = parts[..] else { return None };
            let spot = match rest {
                [] => None,
                [begun_at, spot] => Some(Spot { begun_at: begun_at.parse().ok()?, ..Spot::parse(spot)? }),
                _ => return None,
            };
            let gtids = if gtids == "-" { None } else { Some(Gtids::parse(gtids)?) };
            Some(Self { server: server.to_owned(), spot, gtids })
        };
        parse().ok_or_else(|| unreadable_state("position"))
    }

    pub fn has_reached(&self, target: &Self) -> bool {
        match (&self.spot, &target.spot) {
            (Some(own), Some(other)) if self.server == target.server => own.place >= other.place,
            _ => self.gtids.as_ref().zip(target.gtids.as_ref()).is_some_and(|(own, other)| own.holds(other)),
        }
    }

    pub fn shown(&self) -> String {
        match (&self.spot, &self.gtids) {
            (Some(spot), _) => spot.to_string(),
            (None, gtids) => gtids.clone().unwrap_or_default().to_string(),
        }
    }
}

/// The text of a [`Position`] with these parts.
pub struct Written<'a>(pub &'a str, pub Option<&'a Spot>, pub Option<&'a Gtids>);

impl fmt::Display for Written<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(server, spot, gtids) = self;
        match gtids {
            Some(gtids) => write!(formatter, "{VERSION} {server} {gtids}")?,
            None => write!(formatter, "{VERSION} {server} -")?,
        }
        spot.map_or(Ok(()), |spot| write!(formatter, " {} {spot}", spot.begun_at))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Written(&self.server, self.spot.as_ref(), self.gtids.as_ref()).fmt(formatter)
    }
}

pub fn unreadable_state(what: &str) -> Error {
    Error::data(format!(
        "the stored {what} is damaged, or is not one that this version made for a binary log"
    ))
    .with_hint("run rowferry reset, and start the pipeline afresh")
}

/// The changes after a position cannot be had.
pub fn gap(cause: impl fmt::Display) -> Error {
    Error::data(format!("the source's binary log cannot be followed from this position: {cause}")).with_hint(
        "changes would be missed, so run rowferry reset, and then copy afresh with rowferry sync --mode complete",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_read_back() {
        for text in
            ["1 7 0-7-12 1800000000 my log.000003:5000000000", "1 7 - 5 b.1000000:4", "1 7 0-1-2", "1 7 "]
        {
            assert_eq!(Position::parse(text).unwrap().to_string(), text);
        }
        assert!(["", "2 7 -", "1 7 x", "1 7 - 5"].iter().all(|text| Position::parse(text).is_err()));
    }
}
