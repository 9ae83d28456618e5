//! What events of several kinds have in common.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use rowferry_core::Result;

use crate::protocol::{Fields, malformed};

pub const HEADER_BYTES: usize = 19;
/// No server takes a larger value or sends a larger event.
pub const MOST_EVENT_BYTES: usize = (1 << 30) + (1 << 20);
const TABLE_ID_BYTES: usize = 6;

pub mod kind {
    pub const QUERY: u8 = 2;
    pub const ROTATE: u8 = 4;
    pub const FORMAT: u8 = 15;
    pub const XID: u8 = 16;
    pub const EXECUTE_LOAD: u8 = 18;
    pub const TABLE_MAP: u8 = 19;
    pub const INCIDENT: u8 = 26;
    pub const HEARTBEAT: u8 = 27;
    pub const GTID: u8 = 33;
    pub const ANONYMOUS_GTID: u8 = 34;
    pub const PREVIOUS_GTIDS: u8 = 35;
    pub const XA_PREPARE: u8 = 38;
    pub const PAYLOAD: u8 = 40;
    pub const TAGGED_GTID: u8 = 42;
    pub const MARIADB_GTID: u8 = 162;
    pub const COMPRESSED_QUERY: u8 = 165;

    /// Values and files for a statement that follows, statements' texts, and the log's own bookkeeping.
    pub fn is_remark(kind: u8) -> bool {
        matches!(kind, 3..=5 | 9 | 11 | 13..=15 | 17 | 27..=29 | 35..=37 | 41 | 160 | 161 | 163 | 164)
    }

    pub fn is_query(kind: u8) -> bool {
        matches!(kind, QUERY | EXECUTE_LOAD | COMPRESSED_QUERY)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub kind: u8,
    pub flags: u16,
    /// When its statement began, in Unix time.
    pub timestamp: u32,
    pub server_id: u32,
    /// With its header and its checksum.
    pub length: u32,
    /// The low half of the offset at which it ends; 0 if it does not say.
    pub end: u32,
    pub body: &'a [u8],
}

impl<'a> Event<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut fields = Fields(bytes);
        let (timestamp, kind, server_id) = (fields.u32()?, fields.u8()?, fields.u32()?);
        let (length, end, flags) = (fields.u32()?, fields.u32()?, fields.u16()?);
        Ok(Self { kind, flags, timestamp, server_id, length, end, body: fields.0 })
    }

    /// Appends it in the form that [`take`](Self::take) reads.
    #[inline]
    pub fn keep(&self, out: &mut Vec<u8>) {
        let mut header = [0; HEADER_BYTES];
        header[..4].copy_from_slice(&self.timestamp.to_le_bytes());
        header[4] = self.kind;
        header[9..13].copy_from_slice(&((HEADER_BYTES + self.body.len()) as u32).to_le_bytes());
        header[17..].copy_from_slice(&self.flags.to_le_bytes());
        out.extend_from_slice(&header);
        out.extend_from_slice(self.body);
    }

    #[inline]
    pub fn take(fields: &mut Fields<'a>) -> Result<Self> {
        Self::parse(fields.bytes(Self::length(fields.0)?)?)
    }

    /// That of the whole event which starts with this header.
    #[inline]
    pub fn length(header: &[u8]) -> Result<usize> {
        Ok(Fields(header.get(9..).unwrap_or_default()).u32()? as usize)
    }

    /// Whether it is of no matter to a reader that does not know its kind.
    pub fn is_ignorable(&self) -> bool {
        self.flags & 0x80 != 0
    }

    /// Whether the server made it up for this connection.
    pub fn is_artificial(&self) -> bool {
        self.flags & 0x20 != 0
    }

    /// The number by which a table map and its rows name their table.
    #[inline]
    pub fn table_id(&self) -> Result<u64> {
        Fields(self.body).little(TABLE_ID_BYTES)
    }
}

/// A table map's database and table, and the rest of it.
#[inline]
pub fn mapped_name<'a>(event: &Event<'a>) -> Result<([&'a [u8]; 2], &'a [u8])> {
    let mut fields = Fields(event.body);
    fields.bytes(TABLE_ID_BYTES + 2)?;
    let mut name = || {
        let name = fields.sized()?;
        fields.u8().map(|_| name)
    };
    Ok(([name()?, name()?], fields.0))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowsKind {
    Insert,
    Update,
    Delete,
    /// An update that may give only the changed parts of JSON values.
    PartialUpdate,
}

impl RowsKind {
    #[inline]
    pub fn of(kind: u8) -> Option<Self> {
        match kind {
            23 | 30 | 166 | 169 => Some(Self::Insert),
            24 | 31 | 167 | 170 => Some(Self::Update),
            25 | 32 | 168 | 171 => Some(Self::Delete),
            39 => Some(Self::PartialUpdate),
            _ => None,
        }
    }
}

/// An event of rows, up to the first of them.
pub struct RowsHead<'a> {
    pub kind: RowsKind,
    flags: u16,
    pub column_count: usize,
    /// A bit for each column that is given: in a row, and in the second row of an update.
    pub given: [&'a [u8]; 2],
    pub rows: &'a [u8],
}

impl<'a> RowsHead<'a> {
    #[inline]
    pub fn parse(event: &Event<'a>, kind: RowsKind, inflated: &'a mut Vec<u8>) -> Result<Self> {
        let mut fields = Fields(event.body);
        let (_table_id, flags) = (fields.bytes(TABLE_ID_BYTES)?, fields.u16()?);
        if matches!(event.kind, 30..=39 | 169..) {
            let extra_bytes = usize::from(fields.u16()?).saturating_sub(2);
            fields.bytes(extra_bytes)?;
        }
        let column_count = fields.length()? as usize;
        let first = fields.bytes(column_count.div_ceil(8))?;
        let has_two = matches!(kind, RowsKind::Update | RowsKind::PartialUpdate);
        let second = if has_two { fields.bytes(first.len())? } else { first };
        let rows = if event.kind >= 166 { inflate(fields.0, inflated)? } else { fields.0 };
        Ok(Self { kind, flags, column_count, given: [first, second], rows })
    }

    /// Whether foreign keys were acted on, and the log does not show the outcome.
    pub fn hides_cascades(&self, is_mariadb: bool) -> bool {
        const NO_FOREIGN_KEY_CHECKS: u16 = 2;
        const CASCADES_ARE_LOGGED: u16 = 16;
        self.flags & NO_FOREIGN_KEY_CHECKS == 0 && (is_mariadb || self.flags & CASCADES_ARE_LOGGED == 0)
    }
}

/// Expands what MariaDB has compressed, be it part of an event or a column's value.
pub fn inflate<'a>(bytes: &[u8], out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    const IS_UNWRAPPED: u8 = 8;
    let mut fields = Fields(bytes);
    let header = fields.u8()?;
    let length = fields.big(usize::from(header & 7))?;
    if header & 0xf0 != 0x80 || length > MOST_EVENT_BYTES as u64 {
        return Err(malformed());
    }
    out.clear();
    let read = match header & IS_UNWRAPPED {
        0 => ZlibDecoder::new(fields.0).take(length + 1).read_to_end(out),
        _ => DeflateDecoder::new(fields.0).take(length + 1).read_to_end(out),
    };
    if read.is_ok_and(|read| read as u64 == length) { Ok(out) } else { Err(malformed()) }
}
