//! Asking for the binary log, as a replica does.

use std::time::Duration;

use rowferry_core::{Error, Result};

use super::{Connection, END, ERROR, OK, Outgoing, malformed, server_error};

const COM_BINLOG_DUMP: u8 = 0x12;
const COM_BINLOG_DUMP_GTID: u8 = 0x1e;
const THROUGH_GTID: u16 = 4;

impl Connection {
    pub fn dump_from_file(&mut self, replica_id: u32, file: &str, offset: u32) -> Result<()> {
        let request = [&offset.to_le_bytes()[..], &[0; 2], &replica_id.to_le_bytes(), file.as_bytes()];
        self.start(&mut Outgoing::command(COM_BINLOG_DUMP, &request.concat()))
    }

    /// Asks MySQL for all that is not in the encoded set of GTIDs.
    pub fn dump_beyond(&mut self, replica_id: u32, gtids: &[u8]) -> Result<()> {
        let (no_file, offset, length) = ([0; 4], 4u64.to_le_bytes(), (gtids.len() as u32).to_le_bytes());
        let request =
            [&THROUGH_GTID.to_le_bytes()[..], &replica_id.to_le_bytes(), &no_file, &offset, &length, gtids];
        self.start(&mut Outgoing::command(COM_BINLOG_DUMP_GTID, &request.concat()))
    }

    /// Whether an event has begun to arrive within this time.
    #[inline]
    pub fn has_event(&mut self, wait: Duration) -> Result<bool> {
        self.packets.socket.has_input(wait)
    }

    #[inline]
    pub fn event(&mut self) -> Result<&[u8]> {
        match self.packets.receive()? {
            [OK, event @ ..] => Ok(event),
            [ERROR, rest @ ..] => Err(server_error(rest)),
            [END, ..] => Err(Error::connection("the server stopped sending its binary log")),
            _ => Err(malformed()),
        }
    }
}
