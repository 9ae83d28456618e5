//! The binary form of `numeric`: four 16-bit fields, then digits in base 10,000, the first of which counts
//! `10000^weight`.

use rowferry_core::value::{Decimal, Digits, power_of_ten};

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const SPECIALS: [(u16, &[u8]); 3] = [(0xc000, b"NaN"), (0xd000, b"Infinity"), (0xf000, b"-Infinity")];
const MAX_SCALE: i64 = 0x3fff;

pub struct Numeric<'a> {
    weight: i16,
    sign: u16,
    scale: u16,
    groups: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let ([_count, weight, sign, scale], groups) = bytes.as_chunks().0.split_first_chunk()?;
        let (weight, sign, scale) =
            (i16::from_be_bytes(*weight), u16::from_be_bytes(*sign), u16::from_be_bytes(*scale));
        Some(Self { weight, sign, scale, groups })
    }

    /// `None` unless it is finite and surely within 38 digits.
    #[inline(always)]
    pub fn to_decimal(&self) -> Option<Decimal> {
        let (whole_digits, scale) = ((i32::from(self.weight) + 1) * 4, i32::from(self.scale));
        if self.sign > NEGATIVE || self.groups.len() > 9 || whole_digits.max(0) + scale > 38 {
            return None;
        }
        // The power of ten that takes the groups, read as one integer, to the scale.
        let shift = whole_digits - self.groups.len() as i32 * 4 + scale;
        let groups = self.groups.iter().map(|group| u16::from_be_bytes(*group));
        let magnitude = if self.groups.len() <= 4 {
            let all = groups.fold(0u64, |all, group| all * 10_000 + u64::from(group));
            match shift {
                0 => all.into(),
                -1 => (all / 10).into(),
                -2 => (all / 100).into(),
                -3 => (all / 1000).into(),
                _ => i128::from(all).wrapping_mul(power_of_ten(u8::try_from(shift).ok()?)),
            }
        } else {
            let all = groups.fold(0i128, |all, group| all * 10_000 + i128::from(group));
            let factor = power_of_ten(shift.unsigned_abs().min(38) as u8);
            if shift < 0 { all / factor } else { all.wrapping_mul(factor) }
        };
        Some(Decimal {
            unscaled: if self.sign == NEGATIVE { -magnitude } else { magnitude },
            scale: scale as u8,
        })
    }

    /// Appends the text that the server would print.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        if let Some((_, word)) = SPECIALS.iter().find(|(sign, _)| *sign == self.sign) {
            return out.extend_from_slice(word);
        }
        let digit = |power: i32| {
            let index = usize::try_from(i32::from(self.weight) - power.div_euclid(4)).ok();
            let group =
                index.and_then(|index| self.groups.get(index)).map_or(0, |group| u16::from_be_bytes(*group));
            b'0' + (group / [1, 10, 100, 1000][power.rem_euclid(4) as usize] % 10) as u8
        };
        out.extend((self.sign == NEGATIVE).then_some(b'-'));
        let highest =
            (1..(i32::from(self.weight) + 1) * 4).rev().find(|&power| digit(power) != b'0').unwrap_or(0);
        out.extend((0..=highest).rev().map(digit));
        out.extend((self.scale > 0).then_some(b'.'));
        out.extend((1..=i32::from(self.scale)).map(|place| digit(-place)));
    }
}

/// Appends a COPY cell, its length included.
#[inline(always)]
pub fn write_decimal(decimal: Decimal, scratch: &mut Vec<u8>, out: &mut Vec<u8>) {
    // Padding the fraction to whole groups must not overflow.
    let Some(magnitude) =
        u64::try_from(decimal.unscaled.unsigned_abs()).ok().filter(|&small| small < 10u64.pow(16))
    else {
        scratch.clear();
        decimal.write(scratch);
        return write_number(scratch, out).expect("a decimal is a number that fits");
    };
    let mut rest = magnitude * [1, 1000, 100, 10][usize::from(decimal.scale % 4)];
    // Each group found pushes the earlier ones one place to the right.
    let (mut groups, mut count) = (0u128, 0u16);
    while rest != 0 {
        groups = groups >> 16 | u128::from(rest % 10_000) << 112;
        (rest, count) = (rest / 10_000, count + 1);
    }
    let weight = count as i16 - 1 - i16::from(decimal.scale.div_ceil(4));
    let end = out.len() + 12 + usize::from(count) * 2;
    out.extend_from_slice(&header(
        count,
        weight,
        if decimal.unscaled < 0 { NEGATIVE } else { POSITIVE },
        decimal.scale.into(),
    ));
    out.extend_from_slice(&groups.to_be_bytes());
    out.truncate(end);
}

/// Appends a COPY cell for the text of a `Number`; `None` if no `numeric` can hold it.
pub fn write_number(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let Some(digits) = Digits::parse(text) else {
        let (sign, _) = SPECIALS.iter().find(|(_, word)| *word == text)?;
        out.extend_from_slice(&header(0, 0, *sign, 0));
        return Some(());
    };
    let (first, last) =
        digits.span().map_or((0, 0), |(highest, lowest)| (highest.div_euclid(4), lowest.div_euclid(4)));
    let scale = Some(digits.scale()).filter(|&scale| scale <= MAX_SCALE)? as u16;
    let sign = if digits.negative { NEGATIVE } else { POSITIVE };
    out.extend_from_slice(&header((first - last + 1).try_into().ok()?, first.try_into().ok()?, sign, scale));
    for weight in (last..=first).rev() {
        let group =
            (0..4).rev().fold(0u16, |group, place| group * 10 + u16::from(digits.digit(weight * 4 + place)));
        out.extend_from_slice(&group.to_be_bytes());
    }
    Some(())
}

#[inline(always)]
fn header(count: u16, weight: i16, sign: u16, scale: u16) -> [u8; 12] {
    let [l0, l1, l2, l3] = (8 + u32::from(count) * 2).to_be_bytes();
    let [[c0, c1], [w0, w1], [s0, s1], [d0, d1]] = [count, weight as u16, sign, scale].map(u16::to_be_bytes);
    [l0, l1, l2, l3, c0, c1, w0, w1, s0, s1, d0, d1]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn matches_the_bytes_of_numeric_send() {
        let mut cell = Vec::new();
        write_decimal(Decimal { unscaled: -1_234_567, scale: 2 }, &mut Vec::new(), &mut cell);
        assert_eq!(cell[4..], [0, 3, 0, 1, 0x40, 0, 0, 2, 0, 1, 0x09, 0x29, 0x1a, 0x2c]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn both_encoders_and_both_decoders_agree(text in r"-?(0|[1-9][0-9]{0,22}0{0,20})(\.0{0,9}[0-9]{1,20})?") {
            prop_assume!(!text.starts_with('-') || text.bytes().any(|byte| (b'1'..=b'9').contains(&byte)));
            let mut cells = vec![Vec::new()];
            write_number(text.as_bytes(), &mut cells[0]).unwrap();
            if let Some(decimal) = Decimal::parse(text.as_bytes()) {
                cells.push(Vec::new());
                write_decimal(decimal, &mut Vec::new(), &mut cells[1]);
            }
            for cell in cells {
                let numeric = Numeric::parse(&cell[4..]).unwrap();
                let mut printed = Vec::new();
                numeric.write_text(&mut printed);
                prop_assert_eq!(str::from_utf8(&printed).unwrap(), &text);
                if let Some(decimal) = numeric.to_decimal() {
                    prop_assert_eq!(Some(decimal), Decimal::parse(text.as_bytes()));
                }
            }
        }
    }
}
