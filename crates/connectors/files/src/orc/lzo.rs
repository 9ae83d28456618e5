//! Writes LZO with only its plainest instructions: Apache ORC's decoder fails on what the LZO crate writes.
//!
//! LZ4 finds the matches, and they are spelt again.

/// The furthest that the two kinds of match reach back.
const NEAR: usize = 0x4000;
const FAR: usize = 0xbfff;
const END: [u8; 3] = [17, 0, 0];

/// The block must not be empty.
pub fn compress(block: &[u8]) -> Vec<u8> {
    let (lz4, mut out) = (lz4_flex::block::compress(block), Vec::new());
    let (mut rest, mut position, mut written) = (&lz4[..], 0, 0);
    while let Some(&token) = rest.split_off_first() {
        let literal_count = lz4_length(token >> 4, &mut rest);
        // The last sequence has no match.
        let Some((distance, after)) = rest[literal_count..].split_first_chunk() else { break };
        rest = after;
        let (distance, length) =
            (u16::from_le_bytes(*distance).into(), lz4_length(token & 15, &mut rest) + 4);
        position += literal_count;
        if distance <= FAR {
            write_literals(&block[written..position], &mut out);
            write_match(distance, length, &mut out);
            written = position + length;
        }
        position += length;
    }
    write_literals(&block[written..], &mut out);
    out.extend(END);
    out
}

fn lz4_length(start: u8, rest: &mut &[u8]) -> usize {
    let (mut length, mut goes_on) = (usize::from(start), start == 15);
    while goes_on && let Some(&more) = rest.split_off_first() {
        (length, goes_on) = (length + usize::from(more), more == 255);
    }
    length
}

fn write_literals(literals: &[u8], out: &mut Vec<u8>) {
    match (out.len(), literals.len()) {
        (0, count @ ..238) => out.push(17 + count as u8),
        // The match before them has room for their number.
        (end, count @ ..=3) => out[end - 2] |= count as u8,
        (_, count) => write_instruction(0, 15, count - 3, out),
    }
    out.extend_from_slice(literals);
}

fn write_match(distance: usize, length: usize, out: &mut Vec<u8>) {
    let stored = if distance <= NEAR {
        write_instruction(32, 31, length - 2, out);
        distance - 1
    } else {
        write_instruction(if distance < 2 * NEAR { 16 } else { 24 }, 7, length - 2, out);
        distance % NEAR
    };
    out.extend(((stored << 2) as u16).to_le_bytes());
}

/// A length beyond the `most` that the instruction holds follows it, with a zero for each 255.
fn write_instruction(code: u8, most: usize, length: usize, out: &mut Vec<u8>) {
    let Some(beyond) = length.checked_sub(most + 1) else { return out.push(code | length as u8) };
    out.push(code);
    out.resize(out.len() + beyond / 255, 0);
    out.push((beyond % 255 + 1) as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_of_every_reach_and_length_are_read_back() {
        let noise = |count: usize| {
            (0..count as u64).map(|index| (index.wrapping_mul(0x9e37_79b9).wrapping_pow(3) >> 29) as u8)
        };
        for distance in [1, 5, 237, 238, 300, NEAR, NEAR + 1, 2 * NEAR - 1, 2 * NEAR, FAR, FAR + 1] {
            for length in [0, 4, 9, 10, 33, 34, 264, 265, 288, 289, 5000] {
                let repeated = noise(distance.min(300)).chain(std::iter::repeat(0)).take(distance);
                let block: Vec<u8> =
                    repeated.cycle().take(distance + length).chain(noise(20).rev()).collect();
                let read = lzokay_native::decompress_all(&compress(&block), None).unwrap();
                assert!(read == block, "{length} bytes from {distance} back");
            }
        }
    }
}
