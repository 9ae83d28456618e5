//! The distinct values of a text column in one stripe, for as long as they are few.

use rowferry_core::numbering::Numbering;

use super::encode::Pending;

/// Beyond these the look-ups cost more than compression would have left to save.
const MOST_WORDS: usize = 8192;
const MOST_BYTES: usize = 256 << 10;

pub struct Dictionary {
    words: Numbering,
    rows: Vec<u32>,
}

impl Dictionary {
    pub fn new() -> Self {
        Self { words: Numbering::with_capacity(0), rows: Vec::new() }
    }

    #[inline]
    pub fn add(&mut self, word: &[u8]) {
        self.rows.push(self.words.number(word));
    }

    pub fn is_full(&self) -> bool {
        self.words.seen.count() > MOST_WORDS || self.words.seen.byte_count() > MOST_BYTES
    }

    pub fn is_useful(&self) -> bool {
        self.words.seen.count() < self.rows.len() / 2
    }

    /// Writes each row's own text, as if there had been no dictionary.
    pub fn spell_out(self, bytes: &mut Pending, lengths: &mut Pending) {
        self.write_words(self.rows.iter().map(|&number| number as usize), bytes, lengths);
    }

    /// Writes the words in the order of their bytes, as the format asks, and returns their number.
    pub fn store(self, indexes: &mut Pending, bytes: &mut Pending, lengths: &mut Pending) -> u32 {
        let mut numbers = Vec::from_iter(0..self.words.seen.count());
        numbers.sort_unstable_by_key(|&number| &self.words.seen[number]);
        let mut places = vec![0; numbers.len()];
        (0..).zip(&numbers).for_each(|(place, &number)| places[number] = place);
        indexes.integers.extend(self.rows.iter().map(|&number| places[number as usize]));
        self.write_words(numbers.into_iter(), bytes, lengths);
        places.len() as u32
    }

    fn write_words(&self, numbers: impl Iterator<Item = usize>, bytes: &mut Pending, lengths: &mut Pending) {
        for word in numbers.map(|number| &self.words.seen[number]) {
            bytes.bytes.extend_from_slice(word);
            lengths.integers.push(word.len() as i64);
        }
    }
}
