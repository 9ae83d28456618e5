//! The hash of text. It is never longer than the text, so it fits every column that the text fits, and it can
//! depend on the text alone.
//!
//! Long text becomes letters and digits drawn from its hash. Short text has no room for a hash that would not
//! collide, so it is permuted among the texts of its own shape.

use std::ops::RangeInclusive;

use super::permutation::permute;
use super::{HashKey, hash_number, hash_uuid};
use crate::Value;
use crate::value::{Decimal, parse_uuid};

/// From here on, a hash has over 80 bits.
const LONG_CHARS: usize = 16;
const MOST_CHARS: usize = 32;
/// So many characters of the largest alphabet make a number of under 128 bits.
const CHARS_PER_NUMBER: usize = 8;

pub(super) fn hash_text(key: &HashKey, text: &str, out: &mut Vec<u8>) {
    // Files and some engines keep integers and UUIDs as text, which must agree with the typed ones.
    if let Some(integer) = plain_integer(text) {
        return hash_number(key, integer).write(out);
    }
    let has = |test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    if let Some(uuid) = parse_uuid(text.as_bytes()).filter(|_| text.len() == 36)
        && !(has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase))
    {
        Value::Uuid(hash_uuid(key, uuid)).write_text(out);
        if has(u8::is_ascii_uppercase) {
            out.make_ascii_uppercase();
        }
        return;
    }
    let mut chars: Vec<char> = text.chars().take(MOST_CHARS).collect();
    if chars.len() >= LONG_CHARS {
        let mut noise = [0; 2 * MOST_CHARS];
        key.hasher(b't').update(text.as_bytes()).finalize_xof().fill(&mut noise);
        let pick = |pair: &[u8; 2]| {
            b"0123456789abcdefghijklmnopqrstuvwxyz"[usize::from(u16::from_le_bytes(*pair) % 36)]
        };
        return out.extend(noise.as_chunks().0.iter().take(chars.len()).map(pick));
    }
    loop {
        (0..chars.len()).step_by(CHARS_PER_NUMBER).for_each(|start| permute_chars(key, &mut chars, start));
        let masked = String::from_iter(&chars);
        // Plain integers are the hashes of other integers.
        if plain_integer(&masked).is_none() {
            return out.extend_from_slice(masked.as_bytes());
        }
    }
}

/// An integer that is spelt the one way in which it would be printed.
fn plain_integer(text: &str) -> Option<Decimal> {
    let integer = Decimal::parse(text.as_bytes()).filter(|number| number.scale == 0)?;
    (itoa::Buffer::new().format(integer.unscaled) == text).then_some(integer)
}

/// Permutes the characters from `start` that make one number, in a way that depends on all the others.
fn permute_chars(key: &HashKey, chars: &mut [char], start: usize) {
    let range = start..chars.len().min(start + CHARS_PER_NUMBER);
    let (mut tweak, mut count, mut number) = (vec![b't', start as u8], 1, 0);
    for (position, &character) in chars.iter().enumerate() {
        // Letter case is passed through, so that texts which a collation takes as equal still are.
        let mut code = u32::from(character.to_ascii_lowercase());
        if range.contains(&position) {
            let (first, size) = first_and_size(character);
            (count, number) = (count * size, number * size + u128::from(u32::from(character) - first));
            code -= u32::from(character) - first;
        }
        tweak.extend(code.to_le_bytes());
    }
    number = permute(key, &tweak, count, number);
    for character in chars[range].iter_mut().rev() {
        let (first, size) = first_and_size(*character);
        *character = char::from_u32(first + (number % size) as u32).expect("no alphabet holds a surrogate");
        number /= size;
    }
}

fn first_and_size(character: char) -> (u32, u128) {
    let (first, last) = alphabet(character.into()).into_inner();
    (first, u128::from(last - first + 1))
}

/// The characters that may take this one's place. All have the same length in UTF-8.
fn alphabet(code: u32) -> RangeInclusive<u32> {
    const DIGITS_LETTERS_LATIN_CHINESE_KOREAN: [RangeInclusive<u32>; 6] =
        [0x30..=0x39, 0x41..=0x5a, 0x61..=0x7a, 0xc0..=0xff, 0x4e00..=0x9fff, 0xac00..=0xd7ff];
    let named = DIGITS_LETTERS_LATIN_CHINESE_KOREAN.into_iter().find(|alphabet| alphabet.contains(&code));
    named.unwrap_or(if code < 0x100 { code..=code } else { code & !0x7f..=code | 0x7f })
}
