//! Integers are written in version 2, in widths that compress well and without its patched runs.

use super::{WIDTHS, run};

/// The most integers in one run.
pub const RUN_LENGTH: usize = 512;
const MOST_REPEATS: usize = 130;
const MOST_LITERALS: usize = 128;

pub fn write_bytes(mut bytes: &[u8], out: &mut Vec<u8>) {
    while let Some(&first) = bytes.first() {
        let mut count = bytes.iter().take(MOST_REPEATS).take_while(|&&byte| byte == first).count();
        if count >= 3 {
            out.extend([count as u8 - 3, first]);
        } else {
            let repeat = bytes.windows(3).take(MOST_LITERALS).position(|three| three[1..] == [three[0]; 2]);
            count = repeat.unwrap_or(bytes.len().min(MOST_LITERALS));
            out.push((count as u8).wrapping_neg());
            out.extend_from_slice(&bytes[..count]);
        }
        bytes = &bytes[count..];
    }
}

/// Takes the bits as Arrow packs them, the lowest first.
pub fn write_bits(packed: &[u8], out: &mut Vec<u8>) {
    write_bytes(&packed.iter().map(|byte| byte.reverse_bits()).collect::<Vec<_>>(), out);
}

pub fn write_integers(values: &[i64], is_signed: bool, out: &mut Vec<u8>) {
    let stored = |value: i64| if is_signed { (value << 1 ^ value >> 63) as u64 } else { value as u64 };
    for values in values.chunks(RUN_LENGTH) {
        let width = width_for(values.iter().fold(0, |bits, &value| bits | stored(value)));
        match steps_of(values).filter(|&(_, step_width)| step_width < width) {
            Some((first_step, step_width)) => {
                write_header(run::DELTA, step_width.max(1), values.len(), out);
                write_varint(stored(values[0]).into(), out);
                write_signed_varint(first_step.into(), out);
                if step_width > 0 {
                    pack(values[1..].windows(2).map(|pair| pair[1].abs_diff(pair[0])), step_width, out);
                }
            }
            None => {
                write_header(run::DIRECT, width, values.len(), out);
                pack(values.iter().map(|&value| stored(value)), width, out);
            }
        }
    }
}

/// If the values only rise or only fall: the first step, and the width of the others, or 0 if all are equal.
fn steps_of(values: &[i64]) -> Option<(i64, u32)> {
    let [first, second, _, ..] = *values else { return None };
    let (first_step, mut bits, mut are_equal) = (second.checked_sub(first)?, 0, true);
    for pair in values[1..].windows(2) {
        // Readers take the direction from the first step, and a first step of zero for a rise.
        let step =
            pair[1].checked_sub(pair[0]).filter(|&step| step == 0 || (step < 0) == (first_step < 0))?;
        bits |= step.unsigned_abs();
        are_equal &= step == first_step;
    }
    // The code for a width of 1 is the one that says that the steps are equal.
    Some((first_step, if are_equal { 0 } else { width_for(bits).max(2) }))
}

fn width_for(bits: u64) -> u32 {
    match u64::BITS - bits.leading_zeros() {
        needed @ ..=8 => needed.next_power_of_two(),
        needed => needed.next_multiple_of(8),
    }
}

fn write_header(kind: u8, width: u32, count: usize, out: &mut Vec<u8>) {
    let code = WIDTHS.partition_point(|&narrower| narrower < width) as u16;
    out.extend((u16::from(kind) << 14 | code << 9 | (count as u16 - 1)).to_be_bytes());
}

/// The width divides a byte or is of whole bytes.
fn pack(values: impl ExactSizeIterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (start, width) = (out.len(), width as usize);
    let end = start + (values.len() * width).div_ceil(8);
    out.resize(end + 8, 0);
    for (index, value) in values.enumerate() {
        let (byte, bit) = (start + index * width / 8, index * width % 8);
        if width < 8 {
            out[byte] |= (value as u8) << (8 - width - bit);
        } else {
            out[byte..byte + 8].copy_from_slice(&(value << (64 - width)).to_be_bytes());
        }
    }
    out.truncate(end);
}

#[inline]
pub fn write_signed_varint(number: i128, out: &mut Vec<u8>) {
    write_varint((number << 1 ^ number >> 127) as u128, out);
}

#[inline]
fn write_varint(mut number: u128, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
