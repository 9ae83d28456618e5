use arrow_buffer::BooleanBuffer;
use rowferry_core::Result;

use super::{WIDTHS, run};
use crate::orc::stream::{Stream, damaged, ends_early};

pub struct ByteRuns {
    stream: Stream,
    ready: Vec<u8>,
}

impl ByteRuns {
    pub fn new(stream: Stream) -> Self {
        Self { stream, ready: Vec::new() }
    }

    pub fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        while self.ready.len() < count {
            match self.stream.byte()? as i8 {
                literals @ ..0 => self.stream.append(literals.unsigned_abs().into(), &mut self.ready)?,
                repeats => self.ready.resize(self.ready.len() + repeats as usize + 3, self.stream.byte()?),
            }
        }
        let rest = self.ready.split_off(count);
        Ok(std::mem::replace(&mut self.ready, rest))
    }
}

/// Eight to a byte, the highest first.
pub struct Bits {
    bytes: ByteRuns,
    last_byte: u8,
    /// How many of its bits are still to be taken.
    left: usize,
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: ByteRuns::new(stream), last_byte: 0, left: 0 }
    }

    pub fn take(&mut self, count: usize) -> Result<BooleanBuffer> {
        let new = self.bytes.take(count.saturating_sub(self.left).div_ceil(8))?;
        let bytes: Vec<u8> = [self.last_byte].iter().chain(&new).map(|byte| byte.reverse_bits()).collect();
        let start = 8 - self.left;
        (self.last_byte, self.left) =
            (*new.last().unwrap_or(&self.last_byte), self.left + 8 * new.len() - count);
        Ok(BooleanBuffer::new(bytes.into(), start, count))
    }
}

pub struct Integers {
    stream: Stream,
    is_v2: bool,
    is_signed: bool,
    values: Vec<i64>,
    /// How many of them have been taken.
    taken: usize,
    packed: Vec<u8>,
}

impl Integers {
    pub fn new(stream: Stream, is_v2: bool, is_signed: bool) -> Self {
        Self { stream, is_v2, is_signed, values: Vec::new(), taken: 0, packed: Vec::new() }
    }

    /// The next `count` values, or as many as there are, without taking them.
    pub fn peek(&mut self, count: usize) -> Result<&[i64]> {
        if self.values.len() - self.taken < count {
            self.values.drain(..std::mem::take(&mut self.taken));
            while self.values.len() < count && !self.stream.ahead()?.is_empty() {
                if self.is_v2 { self.read_v2() } else { self.read_v1() }?;
            }
        }
        Ok(&self.values[self.taken..self.values.len().min(self.taken + count)])
    }

    pub fn take(&mut self, count: usize) -> Result<&[i64]> {
        if self.peek(count)?.len() < count {
            return Err(ends_early());
        }
        self.taken += count;
        Ok(&self.values[self.taken - count..self.taken])
    }

    fn read_v1(&mut self) -> Result<()> {
        match self.stream.byte()? as i8 {
            literals @ ..0 => {
                for _ in literals..0 {
                    let value = self.varint()?;
                    self.values.push(value);
                }
            }
            repeats => {
                let (step, first) = (self.stream.byte()? as i8, self.varint()?);
                self.push_steps(first, step.into(), repeats as usize + 3);
            }
        }
        Ok(())
    }

    fn read_v2(&mut self) -> Result<()> {
        let header = self.stream.byte()?;
        if header >> 6 == run::SHORT_REPEAT {
            let stored = self.big_endian((header >> 3) + 1)?;
            self.push_steps(signed_if(self.is_signed, stored), 0, usize::from(header & 7) + 3);
            return Ok(());
        }
        let count = (usize::from(header & 1) << 8 | usize::from(self.stream.byte()?)) + 1;
        let (width, start) = (WIDTHS[usize::from(header >> 1 & 31)], self.values.len());
        match header >> 6 {
            run::DIRECT => {
                self.unpack(count, width)?;
                if self.is_signed {
                    self.values[start..].iter_mut().for_each(|value| *value = signed_if(true, *value as u64));
                }
            }
            run::PATCHED_BASE => self.read_patched(count, width)?,
            _ => {
                let (first, step) = (self.varint()?, self.stream.signed_varint()? as i64);
                // Here the first code means that all steps are equal.
                if width == 1 || count < 2 {
                    self.push_steps(first, step, count);
                    return Ok(());
                }
                self.push_steps(first, step, 2);
                self.unpack(count - 2, width)?;
                let mut last = self.values[start + 1];
                for value in &mut self.values[start + 2..] {
                    last = if step < 0 { last.wrapping_sub(*value) } else { last.wrapping_add(*value) };
                    *value = last;
                }
            }
        }
        Ok(())
    }

    /// The low bits of each value's distance from a base, then the high bits of the few that have more.
    fn read_patched(&mut self, count: usize, width: u32) -> Result<()> {
        let (sizes, patching, start) = (self.stream.byte()?, self.stream.byte()?, self.values.len());
        let (base_bytes, patch_width) = ((sizes >> 5) + 1, WIDTHS[usize::from(sizes & 31)]);
        let entry_width = WIDTHS.into_iter().find(|&width| width > patch_width + u32::from(patching >> 5));
        let entry_width = entry_width.ok_or_else(|| damaged("a patch is too wide"))?;
        let (stored, sign) = (self.big_endian(base_bytes)?, 1 << (base_bytes * 8 - 1));
        let base = if stored & sign == 0 { stored as i64 } else { -((stored ^ sign) as i64) };
        self.unpack(count, width)?;
        self.unpack(usize::from(patching & 31), entry_width)?;
        let (values, entries) = self.values[start..].split_at_mut(count);
        let mut position = 0;
        for &mut entry in entries {
            position += (entry as u64 >> patch_width) as usize;
            let value = values.get_mut(position).ok_or_else(|| damaged("a patch is out of place"))?;
            *value |= (entry & ((1 << patch_width) - 1)).unbounded_shl(width);
        }
        values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
        self.values.truncate(start + count);
        Ok(())
    }

    fn push_steps(&mut self, first: i64, step: i64, count: usize) {
        self.values.extend((0..count as i64).map(|steps| first.wrapping_add(step.wrapping_mul(steps))));
    }

    /// Any width above 32 is of whole bytes, so each value lies within one word.
    fn unpack(&mut self, count: usize, width: u32) -> Result<()> {
        self.packed.clear();
        self.stream.append((count * width as usize).div_ceil(8), &mut self.packed)?;
        self.packed.extend([0; 8]);
        self.values.extend((0..count).map(|index| {
            let bit = index * width as usize;
            let word = self.packed[bit / 8..].first_chunk().expect("a word of zeros follows");
            (u64::from_be_bytes(*word) << (bit % 8) >> (64 - width)) as i64
        }));
        Ok(())
    }

    fn varint(&mut self) -> Result<i64> {
        Ok(signed_if(self.is_signed, self.stream.varint()? as u64))
    }

    fn big_endian(&mut self, byte_count: u8) -> Result<u64> {
        (0..byte_count).try_fold(0, |number, _| Ok(number << 8 | u64::from(self.stream.byte()?)))
    }
}

#[inline(always)]
fn signed_if(is_signed: bool, stored: u64) -> i64 {
    if is_signed { (stored >> 1) as i64 ^ -((stored & 1) as i64) } else { stored as i64 }
}
