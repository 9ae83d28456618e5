//! Exact decimals: [`Decimal`] for up to 38 digits, [`Digits`] for text of any width.

/// `unscaled / 10^scale`, of at most 38 digits and a scale of at most 38.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    pub unscaled: i128,
    pub scale: u8,
}

/// Panics above 38.
#[inline]
pub fn power_of_ten(exponent: u8) -> i128 {
    const POWERS: [i128; 39] = {
        let mut powers = [1; 39];
        let mut index = 1;
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

impl Decimal {
    pub const MAX_DIGITS: u8 = 38;

    /// Reads `[-]digits[.digits]` of at most 38 digits, not counting a zero before the point.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, body) = match text {
            [b'-', body @ ..] => (true, body),
            body => (false, body),
        };
        let (magnitude, scale) = if body.len() <= 18 {
            let (magnitude, scale) = accumulate::<u64>(body)?;
            (i128::from(magnitude), scale)
        } else {
            accumulate_long(body)?
        };
        Some(Self { unscaled: if negative { -magnitude } else { magnitude }, scale })
    }

    /// The decimal of at most 15 digits and this scale that the float stands for, if there is one.
    #[inline]
    pub fn from_short_float(float: f64, scale: u8) -> Option<Self> {
        // Both operands of the division are exact, so it rounds as parsing the decimal would.
        let factor = power_of_ten(scale.min(15)) as i64 as f64;
        let scaled = float * factor;
        let unscaled = (scaled + 0.5f64.copysign(scaled)) as i64;
        (scaled.abs() < 1e15 && unscaled as f64 / factor == float)
            .then(|| Self { unscaled: unscaled.into(), scale: scale.min(15) })
    }

    /// The same number at another scale, if that loses no digit and does not overflow.
    #[inline(always)]
    pub fn rescale(self, scale: u8) -> Option<Self> {
        let unscaled = if scale == self.scale {
            self.unscaled
        } else if scale > self.scale {
            let factor = power_of_ten(scale - self.scale);
            match (i64::try_from(self.unscaled), i64::try_from(factor)) {
                // A product of two 64-bit numbers needs no overflow check, which is slow at 128 bits.
                (Ok(unscaled), Ok(factor)) => i128::from(unscaled) * i128::from(factor),
                _ => self.unscaled.checked_mul(factor)?,
            }
        } else {
            let divisor = power_of_ten(self.scale - scale);
            (self.unscaled % divisor == 0).then(|| self.unscaled / divisor)?
        };
        Some(Self { unscaled, scale })
    }

    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        if self.unscaled < 0 {
            out.push(b'-');
        }
        match u32::try_from(self.unscaled.unsigned_abs()) {
            Ok(magnitude @ ..100_000_000) if self.scale < 8 => write_short(magnitude, self.scale.into(), out),
            _ => self.write_magnitude(out),
        }
    }

    #[inline(never)]
    fn write_magnitude(self, out: &mut Vec<u8>) {
        let mut buffer = itoa::Buffer::new();
        let magnitude = self.unscaled.unsigned_abs();
        let digits = match u64::try_from(magnitude) {
            Ok(small) => buffer.format(small),
            Err(_) => buffer.format(magnitude),
        };
        let (digits, scale) = (digits.as_bytes(), usize::from(self.scale));
        if digits.len() > scale {
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            out.extend_from_slice(whole);
            if scale > 0 {
                out.push(b'.');
                out.extend_from_slice(fraction);
            }
        } else {
            out.extend_from_slice(b"0.");
            out.resize(out.len() + scale - digits.len(), b'0');
            out.extend_from_slice(digits);
        }
    }
}

/// Writes up to eight digits, all worked out at once in one word, with no copy of varying length.
#[inline(always)]
fn write_short(magnitude: u32, scale: usize, out: &mut Vec<u8>) {
    // Each step splits every lane in two: into lanes of four digits, then of two, then of one.
    let fours = u64::from(magnitude / 10_000) | u64::from(magnitude % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007F_0000_007F;
    let twos = hundreds | (fours - hundreds * 100) << 16;
    let tens = (twos * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens | (twos - tens * 10) << 8;
    let leading_zeros = (digits.trailing_zeros() as usize / 8).min(7 - scale);
    let text = digits | u64::from_ne_bytes([b'0'; 8]);
    let append = |out: &mut Vec<u8>, from: usize, to: usize| {
        let end = out.len() + to - from;
        out.extend_from_slice(&(text >> (from * 8)).to_le_bytes());
        out.truncate(end);
    };
    append(out, leading_zeros, 8 - scale);
    if scale > 0 {
        out.push(b'.');
        append(out, 8 - scale, 8);
    }
}

#[inline(never)]
fn accumulate_long(body: &[u8]) -> Option<(i128, u8)> {
    let body = if body.starts_with(b"0.") { &body[1..] } else { body };
    let digit_count = body.len() - usize::from(body.contains(&b'.'));
    (digit_count <= usize::from(Decimal::MAX_DIGITS)).then(|| accumulate(body))?
}

/// The digits as one integer, and how many follow the point. The caller rules out overflow.
#[inline(always)]
fn accumulate<T>(body: &[u8]) -> Option<(T, u8)>
where
    T: From<u8> + std::ops::Mul<Output = T> + std::ops::Add<Output = T>,
{
    let mut magnitude = T::from(0);
    let mut point = None;
    for (position, &byte) in body.iter().enumerate() {
        let digit = byte.wrapping_sub(b'0');
        if digit < 10 {
            magnitude = magnitude * T::from(10) + T::from(digit);
        } else if byte != b'.' || point.replace(position).is_some() {
            return None;
        }
    }
    let scale = point.map_or(0, |position| body.len() - position - 1);
    (body.len() > usize::from(point.is_some())).then_some((magnitude, scale as u8))
}

/// A decimal number in text, of any width, perhaps with an exponent.
#[derive(Clone, Copy, Debug)]
pub struct Digits<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Digits<'a> {
    /// Past this an exponent would spell out to more digits than any engine stores.
    const MAX_EXPONENT: i64 = 150_000;

    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, rest) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] | rest => (false, rest),
        };
        let (whole, rest) = split_digits(rest);
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let exponent: i64 = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse::<i32>().ok()?.into(),
            _ => return None,
        };
        (whole.len() + fraction.len() > 0 && exponent.abs() <= Self::MAX_EXPONENT).then_some(Self {
            negative,
            whole,
            fraction,
            exponent,
        })
    }

    /// The digit that counts `10^power`.
    #[inline]
    pub fn digit(&self, power: i64) -> u8 {
        let place = power - self.exponent;
        let byte = if place >= 0 {
            self.whole.len().checked_sub(place as usize + 1).map(|index| self.whole[index])
        } else {
            self.fraction.get((-place - 1) as usize).copied()
        };
        byte.map_or(0, |byte| byte - b'0')
    }

    /// The powers of ten of the first and the last digit that is not zero; `None` for zero.
    pub fn span(&self) -> Option<(i64, i64)> {
        let all = || self.whole.iter().chain(self.fraction);
        let leading_zeros = all().position(|&byte| byte != b'0')? as i64;
        let trailing_zeros = all().rev().position(|&byte| byte != b'0')? as i64;
        Some((
            self.exponent + self.whole.len() as i64 - 1 - leading_zeros,
            self.exponent - self.fraction.len() as i64 + trailing_zeros,
        ))
    }

    pub fn significant_digits(&self) -> usize {
        self.span().map_or(0, |(highest, lowest)| (highest - lowest + 1) as usize)
    }

    /// The number of digits after the point, as written.
    pub fn scale(&self) -> i64 {
        (self.fraction.len() as i64 - self.exponent).max(0)
    }

    /// Whether the two are the same number, however they are spelt.
    pub fn equals(&self, other: &Digits<'_>) -> bool {
        let span = self.span();
        span == other.span()
            && span.is_none_or(|(highest, lowest)| {
                self.negative == other.negative
                    && (lowest..=highest).all(|power| self.digit(power) == other.digit(power))
            })
    }

    /// Appends the number without an exponent, at `scale`, rounded half away from zero.
    pub fn write_plain(&self, scale: i64, out: &mut Vec<u8>) {
        let start = out.len();
        let highest = self.span().map_or(0, |(highest, _)| highest).max(-scale).max(0);
        // One spare digit in front takes the carry.
        out.extend((-scale..=highest + 1).rev().map(|power| b'0' + self.digit(power)));
        if self.digit(-scale - 1) >= 5 {
            for byte in out[start..].iter_mut().rev() {
                *byte = if *byte == b'9' { b'0' } else { *byte + 1 };
                if *byte != b'0' {
                    break;
                }
            }
        }
        out.resize(out.len() + (-scale).max(0) as usize, b'0');
        let point = out.len() - scale.max(0) as usize;
        let first_nonzero = out[start..].iter().position(|&byte| byte != b'0').map(|offset| start + offset);
        if scale > 0 {
            out.insert(point, b'.');
        }
        let sign = (self.negative && first_nonzero.is_some()).then_some(b'-');
        out.splice(start..first_nonzero.unwrap_or(point).min(point - 1), sign);
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_decimals_are_written_as_long_ones_are() {
        let halves = (0..10_000).flat_map(|half| [half, half * 10_000, half * 10_001]);
        for unscaled in halves.chain([100_000_000]) {
            for scale in 0..=8 {
                let (decimal, mut short, mut long) = (Decimal { unscaled, scale }, Vec::new(), Vec::new());
                decimal.write(&mut short);
                decimal.write_magnitude(&mut long);
                assert_eq!(short, long, "{decimal:?}");
            }
        }
    }
}
