//! Both vendors' names for transactions, which outlast a change of server.

use std::fmt;
use std::ops::Range;

use rowferry_core::Result;
use rowferry_core::value::parse_uuid;

use crate::protocol::{Fields, malformed};

const MOST_TAG_BYTES: usize = 32;
/// In the first and the last byte of an encoded set's count, if its origins have tags.
const TAGGED_FORMAT: u64 = 1 << 56 | 1;

/// The server on which MySQL's transactions began, and the tag under which it counts them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub uuid: [u8; 16],
    pub tag: String,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let uuid = u128::from_be_bytes(self.uuid);
        let [a, b, c, d] = [uuid >> 96, uuid >> 80 & 0xffff, uuid >> 64 & 0xffff, uuid >> 48 & 0xffff];
        write!(formatter, "{a:08x}-{b:04x}-{c:04x}-{d:04x}-{:012x}", uuid & 0xffff_ffff_ffff)?;
        if self.tag.is_empty() { Ok(()) } else { write!(formatter, ":{}", self.tag) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MariaGtid {
    pub domain: u32,
    pub server: u32,
    pub number: u64,
}

impl MariaGtid {
    fn parse(text: &str) -> Option<Self> {
        let [domain, server, number] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            domain: domain.parse().ok()?,
            server: server.parse().ok()?,
            number: number.parse().ok()?,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gtid {
    MySql(Origin, u64),
    MariaDb(MariaGtid),
}

impl fmt::Display for Gtid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Gtid::MySql(origin, number) => write!(formatter, "{origin}:{number}"),
            Gtid::MariaDb(gtid) => write!(formatter, "{}-{}-{}", gtid.domain, gtid.server, gtid.number),
        }
    }
}

/// The transactions that are behind us: for MySQL all of them, for MariaDB the last of each domain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gtids {
    /// In order, each with ranges that are in order and apart.
    origins: Vec<(Origin, Vec<Range<u64>>)>,
    lasts: Vec<MariaGtid>,
}

impl Gtids {
    pub fn parse(text: &str) -> Option<Self> {
        let mut all = Self::default();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let Some((uuid, ranges)) = part.split_once(':') else {
                all.lasts.push(MariaGtid::parse(part)?);
                continue;
            };
            let mut origin = Origin { uuid: parse_uuid(uuid.as_bytes())?, tag: String::new() };
            for range in ranges.split(':') {
                if !range.starts_with(|first: char| first.is_ascii_digit()) {
                    origin.tag = tag(range.as_bytes()).filter(|tag| !tag.is_empty())?;
                    continue;
                }
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let range = first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?;
                all.add_range(&origin, Some(range).filter(|range| !range.is_empty())?);
            }
        }
        Some(all)
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty() && self.lasts.is_empty()
    }

    pub fn add(&mut self, gtid: &Gtid) {
        match gtid {
            Gtid::MySql(origin, number) => self.add_range(origin, *number..number.saturating_add(1)),
            Gtid::MariaDb(gtid) => match self.lasts.iter_mut().find(|last| last.domain == gtid.domain) {
                Some(last) => *last = *gtid,
                None => self.lasts.push(*gtid),
            },
        }
    }

    fn add_range(&mut self, origin: &Origin, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let position = self.origins.binary_search_by(|own| own.0.cmp(origin)).unwrap_or_else(|position| {
            self.origins.insert(position, (origin.clone(), Vec::new()));
            position
        });
        let ranges = &mut self.origins[position].1;
        let first = ranges.partition_point(|range| range.end < new.start);
        let touched = first..ranges.partition_point(|range| range.start <= new.end);
        for range in &ranges[touched.clone()] {
            new = new.start.min(range.start)..new.end.max(range.end);
        }
        ranges.splice(touched, [new]);
    }

    pub fn holds(&self, other: &Self) -> bool {
        let holds_range = |origin: &Origin, range: &Range<u64>| {
            let mut own = self.origins.iter().filter(|own| own.0 == *origin).flat_map(|own| &own.1);
            own.any(|own| own.start <= range.start && range.end <= own.end)
        };
        let has_passed = |last: &MariaGtid| {
            self.lasts.iter().any(|own| own.domain == last.domain && own.number >= last.number)
        };
        other.lasts.iter().all(has_passed)
            && other.origins.iter().all(|(origin, all)| all.iter().all(|range| holds_range(origin, range)))
    }

    /// Whether MariaDB's state, which has the last GTID of each server in each domain, covers these.
    pub fn are_known_to(&self, state: &Self) -> bool {
        self.lasts.iter().all(|last| {
            let mut of_server = state.lasts.iter().filter(|own| own.server == last.server);
            of_server.any(|own| own.domain == last.domain && own.number >= last.number)
        })
    }

    /// As MySQL's dump request and its log have it.
    pub fn encode(&self) -> Vec<u8> {
        let has_tags = self.origins.iter().any(|(origin, _)| !origin.tag.is_empty());
        let count = self.origins.len() as u64;
        let mut bytes = if has_tags { count << 8 | TAGGED_FORMAT } else { count }.to_le_bytes().to_vec();
        for (origin, ranges) in &self.origins {
            bytes.extend(origin.uuid);
            if has_tags {
                bytes.push((origin.tag.len() as u8) << 1);
                bytes.extend(origin.tag.bytes());
            }
            bytes.extend((ranges.len() as u64).to_le_bytes());
            bytes.extend(ranges.iter().flat_map(|range| [range.start, range.end]).flat_map(u64::to_le_bytes));
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut fields, mut all) = (Fields(bytes), Self::default());
        let count = fields.little(8)?;
        let has_tags = count >> 56 == 1;
        for _ in 0..if has_tags { count << 8 >> 16 } else { count } {
            let uuid = fields.array()?;
            let origin = Origin { uuid, tag: if has_tags { read_tag(&mut fields)? } else { String::new() } };
            for _ in 0..fields.little(8)? {
                all.add_range(&origin, fields.little(8)?..fields.little(8)?);
            }
        }
        Ok(all)
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut comma = "";
        for (origin, ranges) in &self.origins {
            write!(formatter, "{}{origin}", std::mem::replace(&mut comma, ","))?;
            for range in ranges {
                write!(formatter, ":{}", range.start)?;
                if range.end - range.start > 1 {
                    write!(formatter, "-{}", range.end - 1)?;
                }
            }
        }
        let mut lasts = self.lasts.iter().map(|last| Gtid::MariaDb(*last));
        lasts.try_for_each(|last| write!(formatter, "{}{last}", std::mem::replace(&mut comma, ",")))
    }
}

fn tag(bytes: &[u8]) -> Option<String> {
    let is_word = bytes.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_word && bytes.len() <= MOST_TAG_BYTES).then(|| String::from_utf8_lossy(bytes).to_lowercase())
}

pub fn read_tag(fields: &mut Fields<'_>) -> Result<String> {
    let length = stretchy(fields)?;
    tag(fields.bytes(length as usize)?).ok_or_else(malformed)
}

/// An integer of MySQL's newer format, whose lowest run of ones counts its further bytes.
pub fn stretchy(fields: &mut Fields<'_>) -> Result<u64> {
    let further = fields.0.first().ok_or_else(malformed)?.trailing_ones() as usize;
    match further {
        8 => fields.u8().and_then(|_| fields.little(8)),
        _ => Ok(fields.little(further + 1)? >> (further + 1)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    #[test]
    fn sets_merge_and_read_back() {
        let mut set = Gtids::parse(&format!("{UUID}:5-7:1-3:nightly:2")).unwrap();
        let before = set.clone();
        set.add(&Gtid::MySql(set.origins[0].0.clone(), 4));
        assert_eq!(set.to_string(), format!("{UUID}:1-7,{UUID}:nightly:2"));
        assert!(set.holds(&before) && !before.holds(&set));
        assert_eq!(Gtids::decode(&set.encode()).unwrap(), set);
        assert_eq!(Gtids::parse(&set.to_string()), Some(set));
    }

    #[test]
    fn a_domain_keeps_its_last() {
        let mut set = Gtids::parse("0-1-5,7-1-2").unwrap();
        set.add(&Gtid::MariaDb(MariaGtid { domain: 0, server: 2, number: 6 }));
        assert_eq!(set.to_string(), "0-2-6,7-1-2");
        assert!(set.are_known_to(&Gtids::parse("0-1-5,0-2-9,7-1-2").unwrap()));
        assert!(!set.are_known_to(&Gtids::parse("0-1-9,7-1-2").unwrap()));
    }
}
