//! Tells whether a key has come before, however many there are.
//!
//! A key is known by a hash of 128 bits. The latest hashes are in memory. The others lie in sorted runs in temporary
//! files, which are merged as they reach one size, so that a key costs one read in each of a few.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use rowferry_core::Result;

use crate::paths::temporary_file_failure;
use crate::platform::Positioned;

/// They fill a table of 9 MB.
const HASHES_IN_MEMORY: usize = 450_000;
const HASHES_IN_PAGE: usize = 256;

type Hash = [u8; 16];

pub struct SeenKeys {
    hashers: [RandomState; 2],
    latest: HashSet<Hash>,
    room: usize,
    /// The longest comes first.
    runs: Vec<Run>,
}

impl Default for SeenKeys {
    fn default() -> Self {
        Self { hashers: Default::default(), latest: HashSet::new(), room: HASHES_IN_MEMORY, runs: Vec::new() }
    }
}

impl SeenKeys {
    /// Returns false if the key has been added before.
    pub fn add(&mut self, key: &[u8]) -> Result<bool> {
        let [high, low] = self.hashers.each_ref().map(|hasher| u128::from(hasher.hash_one(key)));
        self.add_hash((high << 64 | low).to_ne_bytes()).map_err(temporary_file_failure)
    }

    fn add_hash(&mut self, hash: Hash) -> io::Result<bool> {
        for run in &self.runs {
            if run.holds(&hash)? {
                return Ok(false);
            }
        }
        let is_new = self.latest.insert(hash);
        if self.latest.len() >= self.room {
            self.spill()?;
        }
        Ok(is_new)
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut sorted: Vec<Hash> = self.latest.drain().collect();
        sorted.sort_unstable();
        let mut run = Run::write(sorted.into_iter().map(Ok))?;
        while let Some(older) = self.runs.pop_if(|older| older.count <= run.count) {
            run = run.merge(older)?;
        }
        self.runs.push(run);
        Ok(())
    }
}

struct Run {
    file: File,
    count: usize,
    /// The first hash of each page.
    starts: Vec<Hash>,
}

impl Run {
    fn write(sorted: impl Iterator<Item = io::Result<Hash>>) -> io::Result<Self> {
        let (mut out, mut count, mut starts) = (BufWriter::new(tempfile::tempfile()?), 0, Vec::new());
        for hash in sorted {
            let hash = hash?;
            starts.extend((count % HASHES_IN_PAGE == 0).then_some(hash));
            out.write_all(&hash)?;
            count += 1;
        }
        Ok(Self { file: out.into_inner()?, count, starts })
    }

    fn read(mut self) -> io::Result<impl Iterator<Item = io::Result<Hash>>> {
        self.file.rewind()?;
        let (mut input, mut hash) = (BufReader::new(self.file), Hash::default());
        Ok((0..self.count).map(move |_| input.read_exact(&mut hash).map(|()| hash)))
    }

    fn merge(self, other: Self) -> io::Result<Self> {
        let (mut left, mut right) = (self.read()?.peekable(), other.read()?.peekable());
        Self::write(std::iter::from_fn(|| match (left.peek(), right.peek()) {
            (Some(Ok(own)), Some(Ok(other))) if other < own => right.next(),
            _ => left.next().or_else(|| right.next()),
        }))
    }

    fn holds(&self, hash: &Hash) -> io::Result<bool> {
        let Some(number) = self.starts.partition_point(|start| start <= hash).checked_sub(1) else {
            return Ok(false);
        };
        let (first, mut page) = (number * HASHES_IN_PAGE, [Hash::default(); HASHES_IN_PAGE]);
        let page = &mut page[..HASHES_IN_PAGE.min(self.count - first)];
        self.file.read_exact_at(page.as_flattened_mut(), (first * size_of::<Hash>()) as u64)?;
        Ok(page.binary_search(hash).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_in_memory_and_in_every_run() {
        let mut seen = SeenKeys { room: 300, ..SeenKeys::default() };
        for is_new in [true, false] {
            assert!((0..2200_u32).all(|key| seen.add(&key.to_ne_bytes()).unwrap() == is_new));
        }
        assert_eq!(Vec::from_iter(seen.runs.iter().map(|run| run.count)), [1200, 600, 300]);
    }
}
