//! An object's bytes in order, fetched a range at a time, so that no connection waits for a slow sink.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};
use std::ops::Range;

use super::bucket::{HEAD_BYTES, Object, Pending, Stat};

const REQUEST_BYTES: u64 = 4 << 20;
const REQUESTS_AHEAD: usize = 2;

pub struct Download {
    object: Object,
    stat: Stat,
    /// What has not been asked for yet.
    left: Range<u64>,
    requests: VecDeque<Pending<Vec<u8>>>,
    in_hand: Cursor<Vec<u8>>,
}

impl Download {
    pub fn new(object: Object, stat: Stat, range: Range<u64>) -> Self {
        Self { object, stat, left: range, requests: VecDeque::new(), in_hand: Cursor::default() }
    }

    fn request(&mut self, count: usize, most_bytes: u64) {
        while self.requests.len() < count && !self.left.is_empty() {
            let range = self.left.start..self.left.end.min(self.left.start + most_bytes);
            self.left.start = range.end;
            self.requests.push_back(self.object.bucket.get(&self.object.key, &self.stat, range));
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.in_hand.position() == self.in_hand.get_ref().len() as u64 {
            match self.in_hand.position() {
                0 => self.request(1, HEAD_BYTES),
                _ => self.request(1 + REQUESTS_AHEAD, REQUEST_BYTES),
            }
            let Some(answer) = self.requests.pop_front() else { return Ok(0) };
            match answer() {
                Ok(bytes) => self.in_hand = Cursor::new(bytes),
                Err(error) => {
                    // A reader that tries again must not get what follows the gap.
                    let again = error.clone();
                    self.requests.push_front(Box::new(|| Err(again)));
                    return Err(io::Error::other(error));
                }
            }
        }
        self.in_hand.read(buffer)
    }
}
