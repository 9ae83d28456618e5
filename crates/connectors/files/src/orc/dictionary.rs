//! The distinct values of a text column in one stripe, for as long as they are few.

use std::collections::HashMap;

use super::encode::Pending;

/// Beyond these the look-ups cost more than compression would have left to save.
const MOST_WORDS: usize = 8192;
const MOST_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Dictionary {
    /// Numbered in the order in which they came.
    words: HashMap<Box<[u8]>, u32, ahash::RandomState>,
    byte_count: usize,
    rows: Vec<u32>,
}

impl Dictionary {
    #[inline]
    pub fn add(&mut self, word: &[u8]) {
        let number = self.words.get(word).copied().unwrap_or_else(|| {
            self.byte_count += word.len();
            self.words.insert(word.into(), self.words.len() as u32);
            self.words.len() as u32 - 1
        });
        self.rows.push(number);
    }

    pub fn is_full(&self) -> bool {
        self.words.len() > MOST_WORDS || self.byte_count > MOST_BYTES
    }

    pub fn is_useful(&self) -> bool {
        self.words.len() < self.rows.len() / 2
    }

    /// Writes each row's own text, as if there had been no dictionary.
    pub fn spell_out(self, bytes: &mut Pending, lengths: &mut Pending) {
        let mut words: Vec<&[u8]> = vec![&[]; self.words.len()];
        self.words.iter().for_each(|(word, &number)| words[number as usize] = word);
        for word in self.rows.iter().map(|&number| words[number as usize]) {
            bytes.bytes.extend_from_slice(word);
            lengths.integers.push(word.len() as i64);
        }
    }

    /// Writes the words in the order of their bytes, as the format asks, and returns their number.
    pub fn store(self, indexes: &mut Pending, bytes: &mut Pending, lengths: &mut Pending) -> u32 {
        let mut words = Vec::from_iter(self.words);
        words.sort_unstable();
        let mut places = vec![0; words.len()];
        for (place, (word, number)) in words.iter().enumerate() {
            places[*number as usize] = place as i64;
            bytes.bytes.extend_from_slice(word);
            lengths.integers.push(word.len() as i64);
        }
        indexes.integers.extend(self.rows.iter().map(|&number| places[number as usize]));
        words.len() as u32
    }
}
