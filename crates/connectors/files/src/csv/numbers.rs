//! Numbers as people write them.

use rowferry_core::Kind;
use rowferry_core::value::Digits;

use super::evidence::Evidence;
use crate::typing::{Extent, Shape, count_digits};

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
        self.marked[mark as usize].has_fraction()
    }

    pub fn kind(&self, mark: DecimalMark) -> Option<Kind> {
        let mut all = self.whole;
        all.merge(&self.marked[mark as usize]);
        all.kind()
    }
}
