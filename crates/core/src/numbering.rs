//! Gives equal strings of bytes the same number, counting from zero.

use std::hash::BuildHasher;
use std::ops::Index;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Distinct strings, end to end, by their numbers.
pub struct Numbered {
    bytes: Vec<u8>,
    /// Where each starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Numbered {
    pub fn count(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }
}

impl Index<usize> for Numbered {
    type Output = [u8];

    #[inline]
    fn index(&self, number: usize) -> &[u8] {
        &self.bytes[self.bounds[number]..self.bounds[number + 1]]
    }
}

pub struct Numbering {
    pub seen: Numbered,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

impl Numbering {
    pub fn with_capacity(count: usize) -> Self {
        let seen = Numbered { bytes: Vec::new(), bounds: vec![0] };
        Self { seen, numbers: HashTable::with_capacity(count), hasher: RandomState::default() }
    }

    #[inline]
    pub fn number(&mut self, string: &[u8]) -> u32 {
        let Self { seen, numbers, hasher } = self;
        let hash = hasher.hash_one(string);
        if let Some(&known) = numbers.find(hash, |&number| seen[number as usize] == *string) {
            return known;
        }
        let number = u32::try_from(seen.count()).expect("every caller has a limit in bytes");
        seen.bytes.extend_from_slice(string);
        seen.bounds.push(seen.bytes.len());
        numbers.insert_unique(hash, number, |&number| hasher.hash_one(&seen[number as usize]));
        number
    }
}
