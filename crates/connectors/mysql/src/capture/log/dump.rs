//! One connection's run of events: verified, unpacked, and each with its place.

use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Cursor, Read};
use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_sql::Session;

use super::event::{Event, HEADER_BYTES, MOST_EVENT_BYTES, kind};
use super::{blame, damaged};
use crate::capture::gtid::Gtids;
use crate::capture::position::{FIRST_OFFSET, Spot, gap};
use crate::protocol::{Fields, malformed};
use crate::session::MySql;

const HEARTBEAT: Duration = Duration::from_secs(1);
const CHECKSUM_BYTES: usize = 4;
const CANNOT_READ_LOG: &str = "1236";

type Payload = BufReader<zstd::Decoder<'static, Cursor<Vec<u8>>>>;

pub enum Start<'a> {
    At(&'a Spot),
    After(&'a Gtids),
}

pub struct Dump {
    session: MySql,
    /// Where the last event ends.
    pub spot: Spot,
    /// The events of the first file up to here are not wanted. A request cannot name an offset past 4 GiB.
    unwanted: u64,
    has_checksums: bool,
    /// The rest of a compressed transaction.
    payload: Option<Payload>,
    unpacked: Vec<u8>,
    silence: Duration,
}

impl Dump {
    /// Returns once the server has found the place, and has described its file.
    pub fn open(mut session: MySql, start: Start<'_>) -> Result<Self> {
        // A server drops a replica when another comes with its id, and people choose small ones.
        let replica_id = RandomState::new().hash_one(0) as u32 >> 1 | 1 << 31;
        let period = HEARTBEAT.as_nanos();
        session.execute(&format!(
            "SET @master_binlog_checksum = 'CRC32', @source_binlog_checksum = 'CRC32', \
             @master_heartbeat_period = {period}, @source_heartbeat_period = {period}, \
             @mariadb_slave_capability = 4"
        ))?;
        let mut unwanted = 0;
        match start {
            Start::At(spot) => {
                let offset = u32::try_from(spot.place.offset).ok();
                unwanted = if offset.is_some() { 0 } else { spot.place.offset };
                session.connection.dump_from_file(replica_id, &spot.file(), offset.unwrap_or(4))?;
            }
            Start::After(gtids) if session.server().is_mariadb => {
                session
                    .execute(&format!("SET @slave_connect_state = '{gtids}', @slave_gtid_strict_mode = 1"))?;
                session.connection.dump_from_file(replica_id, "", 4)?;
            }
            Start::After(gtids) => session.connection.dump_beyond(replica_id, &gtids.encode())?,
        }
        let (spot, unpacked, silence) = Default::default();
        let mut dump =
            Self { session, spot, unwanted, has_checksums: true, payload: None, unpacked, silence };
        while dump.next(HEARTBEAT)?.is_none_or(|(event, _)| event.kind != kind::FORMAT) {}
        while dump.spot.place.offset < dump.unwanted {
            dump.next(HEARTBEAT)?;
            dump.payload = None;
        }
        dump.unwanted = 0;
        Ok(dump)
    }

    /// The next event, if one comes in time, and where it ends.
    #[inline]
    pub fn next(&mut self, wait: Duration) -> Result<Option<(Event<'_>, &Spot)>> {
        if let Some(payload) = &mut self.payload {
            if unpack(payload, &mut self.unpacked).map_err(|error| blame(error, &self.spot))? {
                return Ok(Some((Event::parse(&self.unpacked)?, &self.spot)));
            }
            self.payload = None;
        }
        if !self.session.connection.has_event(wait)? {
            return self.bear_silence(wait).map(|()| None);
        }
        let Self { session, spot, has_checksums, payload, silence, unwanted, .. } = self;
        *silence = Duration::ZERO;
        let bytes = session.connection.event().map_err(|error| match error.code() {
            Some(CANNOT_READ_LOG) => gap(error.message()),
            _ => error,
        })?;
        let mut read = || {
            let event = verified(bytes, has_checksums, spot)?;
            advance(spot, &event)?;
            if event.kind == kind::PAYLOAD {
                *payload = Some(open_payload(event.body)?);
            } else if event.kind == kind::HEARTBEAT && spot.place.offset < *unwanted {
                return Err(gap("its file is shorter than it was"));
            }
            Ok(event)
        };
        let event = read().map_err(|error| blame(error, spot))?;
        Ok(Some((event, spot)))
    }

    fn bear_silence(&mut self, waited: Duration) -> Result<()> {
        self.silence += waited;
        match self.session.settings.access.inactivity_timeout {
            Some(limit) if self.silence > limit.max(HEARTBEAT * 3) => {
                Err(Error::connection(format!("the source sent no heartbeat for {limit:?}"))
                    .with_hint("check the network; if the server is only slow, raise --inactivity-timeout"))
            }
            _ => Ok(()),
        }
    }
}

#[inline]
fn verified<'a>(bytes: &'a [u8], has_checksums: &mut bool, spot: &Spot) -> Result<Event<'a>> {
    let mut event = Event::parse(bytes)?;
    let parts = event.body.split_last_chunk::<CHECKSUM_BYTES>();
    if event.kind == kind::FORMAT {
        *has_checksums = *parts.and_then(|(body, _)| body.last()).ok_or_else(malformed)? == 1;
    }
    if *has_checksums {
        let (body, checksum) = parts.ok_or_else(malformed)?;
        let mut crc = flate2::Crc::new();
        crc.update(&bytes[..bytes.len() - CHECKSUM_BYTES]);
        if crc.sum() != u32::from_le_bytes(*checksum) {
            return Err(damaged("an event does not match its checksum", spot));
        }
        event.body = body;
    }
    Ok(event)
}

#[inline]
fn advance(spot: &mut Spot, event: &Event<'_>) -> Result<()> {
    // Events hold only the low half of an offset, and the server leaves some events out.
    let ahead = event.end.wrapping_sub(spot.place.offset as u32) as i32;
    match event.kind {
        // The file is over, but only the server's own announcement of the next one is followed by its description.
        kind::ROTATE if event.is_artificial() || event.end == 0 => {
            let mut fields = Fields(event.body);
            let offset = fields.little(8)?.max(FIRST_OFFSET);
            let next = Spot::new(&String::from_utf8_lossy(fields.0), offset).ok_or_else(malformed)?;
            if !spot.stem.is_empty() && (next.stem != spot.stem || next.place.file < spot.place.file) {
                return Err(gap(format!("it goes on under another name, in {}", next.file())));
            }
            *spot = next;
        }
        kind::FORMAT => {
            spot.begun_at = event.timestamp;
            spot.place.offset = spot.place.offset.max(event.end.into());
        }
        kind::HEARTBEAT if event.end == 0 || ahead < 0 || event.body != spot.file().as_bytes() => {}
        _ if event.end != 0 => spot.place.offset = spot.place.offset.saturating_add_signed(ahead.into()),
        other if kind::is_remark(other) => {}
        _ => spot.place.offset = spot.place.offset.saturating_add(event.length.into()),
    }
    Ok(())
}

fn open_payload(body: &[u8]) -> Result<Payload> {
    const COMPRESSION: u64 = 2;
    const ZSTD: &[u8] = &[0];
    let mut fields = Fields(body);
    loop {
        match fields.length()? {
            0 => break,
            name => {
                if fields.sized()? != ZSTD && name == COMPRESSION {
                    return Err(malformed());
                }
            }
        }
    }
    zstd::Decoder::with_buffer(Cursor::new(fields.0.to_vec())).map(BufReader::new).map_err(|_| malformed())
}

/// Reads the payload's next event, if it has one.
fn unpack(payload: &mut Payload, out: &mut Vec<u8>) -> Result<bool> {
    if payload.fill_buf().map_err(|_| malformed())?.is_empty() {
        return Ok(false);
    }
    out.resize(HEADER_BYTES, 0);
    payload.read_exact(out).map_err(|_| malformed())?;
    let length = Event::length(out)?;
    let rest = length.min(MOST_EVENT_BYTES).saturating_sub(HEADER_BYTES);
    payload.take(rest as u64).read_to_end(out).map_err(|_| malformed())?;
    if out.len() == length { Ok(true) } else { Err(malformed()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_is_noticed() {
        let mut bytes = Vec::new();
        Event { kind: kind::XID, body: &[7; 8], ..Event::default() }.keep(&mut bytes);
        let mut crc = flate2::Crc::new();
        crc.update(&bytes);
        bytes.extend(crc.sum().to_le_bytes());
        assert_eq!(verified(&bytes, &mut true, &Spot::default()).unwrap().body, [7; 8]);
        bytes[20] ^= 1;
        assert!(verified(&bytes, &mut true, &Spot::default()).unwrap_err().message().contains("checksum"));
    }

    #[test]
    fn offsets_go_on_past_four_gibibytes() {
        let mut spot = Spot::new("log.000001", u64::from(u32::MAX) - 9).unwrap();
        let event = Event { kind: kind::XID, end: 21, ..Event::default() };
        advance(&mut spot, &event).unwrap();
        assert_eq!(spot.place.offset, (1 << 32) + 21);
    }
}
