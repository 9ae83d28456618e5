//! Keyed one-to-one maps of numbers.
//!
//! NIST's FF1 is not defined for fewer than a million values, and narrow columns have fewer. So this is the same
//! construction, a Feistel network walked until it lands in range, over keyed BLAKE3.

use super::HashKey;
use crate::value::power_of_ten;

const ROUNDS: u8 = 8;

/// Moves each number below `count` to another one, if there is another. Each `tweak` gives an unrelated map.
pub(super) fn permute(key: &HashKey, tweak: &[u8], count: u128, number: u128) -> u128 {
    if count < 2 {
        return number;
    }
    let round_key = *key.hasher(b'p').update(&count.to_le_bytes()).update(tweak).finalize().as_bytes();
    let half_bits = (u128::BITS - (count - 1).leading_zeros()).div_ceil(2);
    let half = u64::MAX >> (u64::BITS - half_bits);
    let mix = |round: u8, side: u64| {
        let hash =
            blake3::keyed_hash(&round_key, &(u128::from(round) << 64 | u128::from(side)).to_le_bytes());
        u64::from_le_bytes(std::array::from_fn(|position| hash.as_bytes()[position])) & half
    };
    let walk = |mut number: u128, is_forward: bool| loop {
        let mut sides = [(number >> half_bits) as u64, number as u64 & half];
        for step in 0..ROUNDS {
            let round = if is_forward { step } else { ROUNDS - 1 - step };
            let changed = usize::from(round % 2);
            sides[changed] ^= mix(round, sides[1 - changed]);
        }
        number = u128::from(sides[0]) << half_bits | u128::from(sides[1]);
        if number < count {
            break number;
        }
    };
    // The next number in the shuffled order, which unlike the shuffle itself leaves none in place.
    walk((walk(number, true) + 1) % count, false)
}

/// Maps an integer's magnitude, which is below 10^38, to one that fits exactly the same integer and decimal types.
pub(super) fn permute_magnitude(key: &HashKey, is_negative: bool, magnitude: u128) -> u128 {
    // Where a signed or an unsigned type of each width ends. Negative numbers reach one further.
    let binary = [7, 8, 15, 16, 23, 24, 31, 32, 63, 64].map(|bits| (1u128 << bits) + u128::from(is_negative));
    let starts = (0..=38).map(|digits| power_of_ten(digits) as u128).chain(binary);
    let start = starts.clone().filter(|&start| start <= magnitude).max().unwrap_or(0);
    let end = starts.filter(|&start| start > magnitude).min().unwrap_or(magnitude + 1);
    let tweak = [b"integer", &start.to_le_bytes()[..], &[is_negative.into()]].concat();
    start + permute(key, &tweak, end - start, magnitude - start)
}
