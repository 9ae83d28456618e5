//! Packets, and the fields inside them.

use rowferry_core::{Error, Result};
use rowferry_net::Socket;

const HEADER_BYTES: usize = 4;
/// A packet of this length is continued by the next.
const FULL_PACKET_BYTES: usize = 0xff_ffff;
/// The most of a split message that is taken from the socket at once, so that its buffer stays small.
const PIECE_BYTES: usize = 128 << 10;
const NULL: u8 = 0xfb;

pub struct Packets {
    pub socket: Socket,
    sequence: u8,
    /// The last message that came in several packets.
    joined: Vec<u8>,
}

/// A message in the making, after room for a packet's header. Sending it spoils it.
pub struct Outgoing(pub Vec<u8>);

impl Outgoing {
    pub fn new(payload: &[u8]) -> Self {
        Self([&[0; HEADER_BYTES], payload].concat())
    }

    pub(super) fn command(command: u8, argument: &[u8]) -> Self {
        Self([&[0; HEADER_BYTES][..], &[command], argument].concat())
    }

    pub fn byte_count(&self) -> usize {
        self.0.len() - HEADER_BYTES
    }

    /// Becomes a copy of `start`, and keeps its room.
    pub fn restart(&mut self, start: &Outgoing) {
        self.0.clone_from(&start.0);
    }

    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    pub(super) fn put_terminated(&mut self, text: &str) {
        self.put(text.as_bytes());
        self.put(&[0]);
    }

    pub(super) fn put_sized(&mut self, bytes: &[u8]) {
        if bytes.len() < usize::from(NULL) {
            self.put(&[bytes.len() as u8]);
        } else {
            self.put(&[0xfd]);
            self.put(&(bytes.len() as u32).to_le_bytes()[..3]);
        }
        self.put(bytes);
    }
}

impl Packets {
    pub fn new(socket: Socket) -> Self {
        Self { socket, sequence: 0, joined: Vec::new() }
    }

    #[inline]
    pub fn receive(&mut self) -> Result<&[u8]> {
        match self.header()? {
            FULL_PACKET_BYTES => self.receive_split(),
            length => self.socket.take(length),
        }
    }

    #[inline]
    fn header(&mut self) -> Result<usize> {
        let [low, middle, high, sequence] = Fields(self.socket.take(HEADER_BYTES)?).array()?;
        self.sequence = sequence.wrapping_add(1);
        Ok(u32::from_le_bytes([low, middle, high, 0]) as usize)
    }

    #[cold]
    fn receive_split(&mut self) -> Result<&[u8]> {
        self.joined.clear();
        let mut length = FULL_PACKET_BYTES;
        loop {
            for start in (0..length).step_by(PIECE_BYTES) {
                self.joined.extend_from_slice(self.socket.take(PIECE_BYTES.min(length - start))?);
            }
            if length < FULL_PACKET_BYTES {
                return Ok(&self.joined);
            }
            length = self.header()?;
        }
    }

    pub fn send_command(&mut self, command: &mut Outgoing) -> Result<()> {
        self.sequence = 0;
        self.send(command)
    }

    /// Sends the next message of the exchange in hand.
    pub fn send(&mut self, message: &mut Outgoing) -> Result<()> {
        self.send_pieces(message, FULL_PACKET_BYTES)?;
        if message.byte_count().is_multiple_of(FULL_PACKET_BYTES) { self.send_empty() } else { Ok(()) }
    }

    pub fn send_file(&mut self, content: &mut Outgoing, packet_bytes: usize) -> Result<()> {
        self.send_pieces(content, packet_bytes)?;
        self.send_empty()
    }

    /// Each header overwrites the end of the piece before it, so that nothing is copied.
    fn send_pieces(&mut self, message: &mut Outgoing, piece_bytes: usize) -> Result<()> {
        let total = message.byte_count();
        for start in (0..total).step_by(piece_bytes) {
            self.send_packet(&mut message.0[start..HEADER_BYTES + total.min(start + piece_bytes)])?;
        }
        Ok(())
    }

    fn send_empty(&mut self) -> Result<()> {
        self.send_packet(&mut [0; HEADER_BYTES])
    }

    fn send_packet(&mut self, packet: &mut [u8]) -> Result<()> {
        let [low, middle, high, _] = ((packet.len() - HEADER_BYTES) as u32).to_le_bytes();
        packet[..HEADER_BYTES].copy_from_slice(&[low, middle, high, self.sequence]);
        self.sequence = self.sequence.wrapping_add(1);
        self.socket.send(packet)
    }
}

/// The part of a packet that is still to be read.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline(always)]
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// An integer of up to eight bytes, the lowest first.
    #[inline(always)]
    pub fn little(&mut self, count: usize) -> Result<u64> {
        Ok(self.bytes(count)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// An integer of up to eight bytes, the highest first.
    #[inline(always)]
    pub fn big(&mut self, count: usize) -> Result<u64> {
        Ok(self.bytes(count)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// An integer of variable width.
    #[inline(always)]
    pub fn length(&mut self) -> Result<u64> {
        match self.u8()? {
            small @ ..=0xfa => Ok(small.into()),
            0xfc => self.u16().map(u64::from),
            0xfd => self.array().map(|[low, middle, high]| u32::from_le_bytes([low, middle, high, 0]).into()),
            0xfe => self.array().map(u64::from_le_bytes),
            _ => Err(malformed()),
        }
    }

    /// Bytes that follow their length.
    #[inline(always)]
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let length = self.length()?;
        self.bytes(usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// Bytes up to a zero, or to the end.
    pub fn terminated(&mut self) -> &'a [u8] {
        let (bytes, rest) = self.0.split_at(memchr::memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        bytes
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.sized()?).into_owned())
    }

    pub fn nullable_text(&mut self) -> Result<Option<String>> {
        if self.0.first() == Some(&NULL) { self.u8().map(|_| None) } else { self.text().map(Some) }
    }
}

#[cold]
pub fn malformed() -> Error {
    Error::connection("the server's reply does not follow MySQL's protocol")
        .with_hint("check that the port belongs to MySQL or MariaDB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_runs_past_its_packet_is_an_error() {
        assert_eq!(Fields(&[0xfc, 2, 0, b'a', b'b']).sized().unwrap(), b"ab");
        for packet in
            [&[][..], &[3, b'a'], &[0xfc, 1], &[0xfe, 255, 255, 255, 255, 255, 255, 255, 255], &[0xff]]
        {
            assert!(Fields(packet).sized().is_err(), "{packet:?}");
        }
    }
}
