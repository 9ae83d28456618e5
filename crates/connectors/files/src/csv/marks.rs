//! Finds a few special bytes in text, 64 bytes at a time.

use wide::u8x16;

const BLOCK: usize = 64;

/// The positions of the needles in a text, in order.
pub struct Marks<'a, const N: usize> {
    text: &'a [u8],
    needles: &'a Needles<N>,
    /// Where the block in hand starts.
    block: usize,
    /// One bit for each needle in that block that is still to come.
    mask: u64,
}

/// Each needle, repeated to the width of a vector register.
pub struct Needles<const N: usize>([u8x16; N]);

impl<const N: usize> Needles<N> {
    pub fn new(bytes: [u8; N]) -> Self {
        Self(bytes.map(u8x16::splat))
    }

    #[inline(always)]
    pub fn find<'a>(&'a self, text: &'a [u8], start: usize) -> Marks<'a, N> {
        Marks { text, needles: self, block: start, mask: self.mask(&text[start..]) }
    }

    #[inline(always)]
    fn mask(&self, text: &[u8]) -> u64 {
        match text.first_chunk() {
            Some(block) => self.block_mask(block),
            None => self.short_mask(text),
        }
    }

    #[inline(never)]
    fn short_mask(&self, text: &[u8]) -> u64 {
        let mut block = [0; BLOCK];
        block[..text.len()].copy_from_slice(text);
        self.block_mask(&block) & ((1 << text.len()) - 1)
    }

    #[inline(always)]
    fn block_mask(&self, block: &[u8; BLOCK]) -> u64 {
        block.as_chunks::<16>().0.iter().enumerate().fold(0, |mask, (index, &bytes)| {
            let bytes = u8x16::from(bytes);
            let hits = self.0.iter().fold(u8x16::ZERO, |hits, &needle| hits | bytes.simd_eq(needle));
            mask | u64::from(hits.to_bitmask()) << (index * 16)
        })
    }
}

impl<const N: usize> Marks<'_, N> {
    /// Passes over the marks before `position`, which is at most the text's length.
    #[inline(always)]
    pub fn skip_to(&mut self, position: usize) {
        match position.checked_sub(self.block) {
            Some(offset @ ..BLOCK) => self.mask &= u64::MAX << offset,
            Some(_) => *self = self.needles.find(self.text, position),
            None => {}
        }
    }
}

impl<const N: usize> Iterator for Marks<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.mask == 0 {
            self.block += BLOCK;
            self.mask = self.needles.mask(self.text.get(self.block..)?);
        }
        let position = self.block + self.mask.trailing_zeros() as usize;
        self.mask &= self.mask - 1;
        Some(position)
    }
}
