//! Numbers as people write them, and the narrowest exact type for a column of numbers.

use rowferry_core::convert::Converter;
use rowferry_core::value::{Decimal, Digits};
use rowferry_core::{Column, ColumnType, Kind, Value};

use super::evidence::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub const BOTH: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
}

/// Puts a number such as `1.234,5` into `out` as `1234.5`, if it is well formed with that mark.
pub fn respell(text: &[u8], mark: DecimalMark, out: &mut Vec<u8>) -> bool {
    let (mark, other_mark) = if mark == DecimalMark::Point { (b".", ",") } else { (b",", ".") };
    out.clear();
    let mut rest = text;
    if let Some(unsigned) = rest.strip_prefix(b"-").or_else(|| rest.strip_prefix("\u{2212}".as_bytes())) {
        out.push(b'-');
        rest = unsigned;
    }
    let starts_with_zero = rest.starts_with(b"0");
    let leading = take_digits(&mut rest, out);
    let separators = [other_mark, " ", "\u{a0}", "\u{202f}", "'", "\u{2019}"].map(str::as_bytes);
    if let Some(separator) = separators.into_iter().find(|separator| rest.starts_with(separator)) {
        while let Some(group) = rest.strip_prefix(separator) {
            rest = group;
            if take_digits(&mut rest, out) != 3 || !(1..=3).contains(&leading) || starts_with_zero {
                return false;
            }
        }
    }
    if let Some(fraction) = rest.strip_prefix(mark) {
        out.push(b'.');
        rest = fraction;
        if take_digits(&mut rest, out) == 0 {
            return false;
        }
    } else if leading == 0 {
        return false;
    }
    out.extend_from_slice(rest);
    rest.is_empty() || matches!(rest[0], b'e' | b'E') && Digits::parse(out).is_some()
}

fn take_digits(rest: &mut &[u8], out: &mut Vec<u8>) -> usize {
    let count = count_digits(rest);
    out.extend_from_slice(&rest[..count]);
    *rest = &rest[count..];
    count
}

#[inline(always)]
fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Whether the point could also be one between thousands, as in `1.234`.
#[inline]
pub fn may_be_grouped(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"-").unwrap_or(text);
    matches!(text, [b'1'..=b'9', .., b'.', _, _, _]) && text.len() <= 7
}

/// What a column's numbers have in common.
#[derive(Default)]
pub struct NumberFacts {
    pub evidence: Evidence,
    /// Of the values that are digits alone.
    whole: Extent,
    /// Of the others, as each [`DecimalMark`] reads them.
    marked: [Extent; 2],
    /// Whether some value is not in the form that programs write.
    pub is_respelt: bool,
    pub has_comma: bool,
    scratch: Vec<u8>,
}

impl NumberFacts {
    /// Whether the value is a number and not a code such as `007`, `+1` or `1.`.
    #[inline]
    pub fn observe(&mut self, text: &[u8], line: u64) -> bool {
        match Shape::of(text) {
            Some(shape) if shape.scale == 0 => self.whole.add(shape, text),
            Some(shape) if self.evidence.is_proven(0) => self.marked[0].add(shape, text),
            shape => return self.observe_both_ways(text, line, shape.is_some()),
        }
        true
    }

    fn observe_both_ways(&mut self, text: &[u8], line: u64, is_plain: bool) -> bool {
        let Self { marked, scratch, .. } = self;
        let mut is_number = false;
        let is_readable = DecimalMark::BOTH.map(|mark| {
            let is_readable = respell(text, mark, scratch);
            if let Some(shape) = Shape::of(scratch).filter(|_| is_readable) {
                marked[mark as usize].add(shape, scratch);
                is_number = true;
            }
            is_readable
        });
        self.is_respelt |= !is_plain;
        self.has_comma |= text.contains(&b',');
        if text.contains(&b',') || text.contains(&b'.') {
            self.evidence.note(is_readable, line, text);
        }
        is_number
    }

    pub fn has_fraction(&self, mark: DecimalMark) -> bool {
        self.marked[mark as usize].scales > 1
    }

    pub fn kind(&self, mark: DecimalMark) -> Option<Kind> {
        /// Decimals of up to this many digits are exact in every database, SQLite's floats included.
        const SHORT_DIGITS: usize = 15;
        let (whole, marked) = (&self.whole, &self.marked[mark as usize]);
        let (flags, scales) = (whole.flags | marked.flags, whole.scales | marked.scales);
        let scale = scales.max(1).ilog2() as usize;
        let digits = whole.whole_digits.max(marked.whole_digits) + scale;
        let as_float = (flags & NOT_A_FLOAT == 0).then_some(Kind::Float64);
        if flags & NEEDS_FLOAT != 0 {
            // Without a fraction or a signed exponent anywhere, 1e5 may as well be a code.
            as_float.filter(|_| scale > 0 || flags & SIGNED_EXPONENT != 0)
        } else if scale == 0 && flags & NOT_AN_INT == 0 {
            Some(Kind::INT64)
        } else if digits > Decimal::MAX_DIGITS.into() {
            as_float.filter(|_| scale > 0)
        } else if !scales.is_power_of_two() && flags & TRAILING_ZERO != 0 {
            // One scale for all would make 1.1 and 1.10 the same.
            Some(Kind::Numeric)
        } else {
            let precision =
                if digits <= SHORT_DIGITS { SHORT_DIGITS as u16 } else { Decimal::MAX_DIGITS.into() };
            Some(Kind::Decimal { precision, scale: scale as i16 })
        }
    }
}

const NOT_AN_INT: u8 = 1;
const NOT_A_FLOAT: u8 = 2;
const NEEDS_FLOAT: u8 = 4;
const SIGNED_EXPONENT: u8 = 8;
const TRAILING_ZERO: u8 = 16;

#[derive(Default)]
struct Extent {
    whole_digits: usize,
    /// One bit for each number of fraction digits, where the last stands for all beyond.
    scales: u64,
    flags: u8,
}

impl Extent {
    #[inline(always)]
    fn add(&mut self, shape: Shape, text: &[u8]) {
        self.whole_digits = self.whole_digits.max(shape.whole_digits);
        self.scales |= 1 << shape.scale.min(63);
        self.flags |= shape.flags;
        if shape.whole_digits + shape.scale > f64::DIGITS as usize || shape.flags & NEEDS_FLOAT != 0 {
            self.add_long(text);
        }
    }

    fn add_long(&mut self, text: &[u8]) {
        thread_local! {
            static TO_FLOAT: std::cell::RefCell<Converter> =
                Converter::new(&Kind::TEXT, &Column::new("", ColumnType::new(Kind::Float64)), &[]).into();
        }
        if Decimal::parse(text).is_none_or(|number| i64::try_from(number.unscaled).is_err()) {
            self.flags |= NOT_AN_INT;
        }
        if self.flags & NOT_A_FLOAT == 0
            && TO_FLOAT.with_borrow_mut(|converter| converter.convert(Value::Text(text)).is_err())
        {
            self.flags |= NOT_A_FLOAT;
        }
    }
}

/// A number in the form that programs write.
#[derive(Clone, Copy)]
struct Shape {
    whole_digits: usize,
    scale: usize,
    flags: u8,
}

impl Shape {
    #[inline(always)]
    fn of(text: &[u8]) -> Option<Self> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let whole_digits = count_digits(unsigned);
        let mut shape = Self { whole_digits, scale: 0, flags: 0 };
        let mut rest = &unsigned[whole_digits..];
        if let [b'.', fraction @ ..] = rest {
            shape.scale = Some(count_digits(fraction)).filter(|&count| count > 0)?;
            shape.flags =
                if shape.scale > 1 && fraction[shape.scale - 1] == b'0' { TRAILING_ZERO } else { 0 };
            rest = &fraction[shape.scale..];
        }
        if whole_digits + shape.scale == 0 || whole_digits > 1 && unsigned[0] == b'0' {
            return None;
        }
        match rest {
            // Not every database has a negative zero.
            _ if unsigned.len() < text.len()
                && unsigned[..unsigned.len() - rest.len()].iter().all(|byte| b"0.".contains(byte)) =>
            {
                return None;
            }
            [] => {}
            [b'e' | b'E', sign, ..] if Digits::parse(text).is_some() => {
                shape.flags |= NEEDS_FLOAT | if sign.is_ascii_digit() { 0 } else { SIGNED_EXPONENT };
            }
            _ => return None,
        }
        Some(shape)
    }
}
