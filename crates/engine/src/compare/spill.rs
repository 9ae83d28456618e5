//! Bytes that are kept for later: the first few in memory, the rest in a file that has no name, that only its
//! owner can read, and that not even a kill leaves behind.

use std::fs::File;
use std::sync::OnceLock;

use parking_lot::Mutex;
use rowferry_core::Result;
use rowferry_local::platform::Positioned;
use rowferry_local::temporary_file_failure as failure;

const MEMORY_BYTES: usize = 1 << 20;
const LENGTH_BYTES: usize = size_of::<u64>();

/// Several threads can append at once.
#[derive(Default)]
pub(super) struct Spill {
    head: Mutex<Head>,
    file: OnceLock<File>,
}

#[derive(Default)]
struct Head {
    memory: Vec<u8>,
    length: u64,
}

impl Spill {
    pub fn length(&self) -> u64 {
        self.head.lock().length
    }

    /// Returns where the bytes start.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let mut head = self.head.lock();
        let offset = head.length;
        head.length += bytes.len() as u64;
        if head.length <= MEMORY_BYTES as u64 {
            head.memory.extend_from_slice(bytes);
            return Ok(offset);
        }
        let file = match self.file.get() {
            Some(file) => file,
            None => tempfile::tempfile().map(|file| self.file.get_or_init(|| file)).map_err(failure)?,
        };
        drop(head);
        file.write_all_at(bytes, offset).map(|()| offset).map_err(failure)
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let head = self.head.lock();
        let held = head.memory.get(offset as usize..).unwrap_or_default();
        let (from_memory, from_file) = out.split_at_mut(held.len().min(out.len()));
        from_memory.copy_from_slice(&held[..from_memory.len()]);
        drop(head);
        let rest = offset + from_memory.len() as u64;
        self.file.get().map_or(Ok(()), |file| file.read_exact_at(from_file, rest).map_err(failure))
    }

    /// Reads the content of what [`frame`] wrote at `offset`, and returns where the next frame starts.
    pub fn read_frame(&self, offset: u64, out: &mut Vec<u8>) -> Result<u64> {
        let mut length = [0; LENGTH_BYTES];
        self.read(offset, &mut length)?;
        out.resize(u64::from_ne_bytes(length) as usize, 0);
        let start = offset + LENGTH_BYTES as u64;
        self.read(start, out).map(|()| start + out.len() as u64)
    }
}

/// Appends what `write` does, after its length.
#[inline]
pub(super) fn frame(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    let start = out.len();
    write(out);
    let length = (out.len() - start) as u64;
    out[start - LENGTH_BYTES..start].copy_from_slice(&length.to_ne_bytes());
}

/// The contents of the frames that `bytes` consists of.
pub(super) fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let content;
        (content, bytes) = rest.split_at(u64::from_ne_bytes(*length) as usize);
        Some(content)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_back_from_memory_from_the_file_and_from_both() {
        let (spill, all) = (Spill::default(), (0..3 * MEMORY_BYTES).map(|at| (at % 251) as u8));
        let all: Vec<u8> = all.collect();
        all.chunks(300_001).try_for_each(|chunk| spill.append(chunk).map(drop)).unwrap();
        for range in [5..100, 900_000..900_010, 0..all.len(), 2 * MEMORY_BYTES..all.len()] {
            let mut read = vec![0; range.len()];
            spill.read(range.start as u64, &mut read).unwrap();
            assert!(read == all[range]);
        }
    }
}
