//! The type that holds all the values of one key.

use rowferry_core::Kind;

use super::members::content;
use crate::typing::{Extent, Shape, is_bytes, is_time, is_uuid, iso_kind, widen};

/// JSON has no such numbers, so they are written as strings.
const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

#[derive(Clone, Default)]
pub struct Profile {
    numbers: Option<Extent>,
    /// What all the strings spell, those for numbers aside.
    strings: Option<Kind>,
    has_non_finite: bool,
    has_bool: bool,
    has_nested: bool,
}

impl Profile {
    #[inline]
    pub fn observe(&mut self, value: &str) {
        match value.as_bytes()[0] {
            b'n' => {}
            b't' | b'f' => self.has_bool = true,
            b'{' | b'[' => self.has_nested = true,
            b'"' if self.strings == Some(Kind::TEXT) => {}
            b'"' => self.observe_string(&content(value).unwrap_or_default()),
            _ => match Shape::of(value.as_bytes()) {
                Some(shape) => self.numbers.get_or_insert_default().add(shape, value.as_bytes()),
                // A negative zero.
                None => self.numbers.get_or_insert_default().require_float(),
            },
        }
    }

    fn observe_string(&mut self, text: &str) {
        let kind = match text.as_bytes() {
            _ if NON_FINITE.contains(&text) => return self.has_non_finite = true,
            text if is_time(text) => Kind::Time { precision: 6 },
            text if is_uuid(text) => Kind::Uuid,
            text if is_bytes(text) => Kind::BYTES,
            text => iso_kind(text).unwrap_or(Kind::TEXT),
        };
        self.add_strings(&kind);
    }

    fn add_strings(&mut self, kind: &Kind) {
        self.strings = Some(widen(self.strings.as_ref().unwrap_or(kind), kind));
    }

    pub fn merge(&mut self, other: &Self) {
        other.numbers.iter().for_each(|numbers| self.numbers.get_or_insert_default().merge(numbers));
        other.strings.iter().for_each(|kind| self.add_strings(kind));
        self.has_non_finite |= other.has_non_finite;
        self.has_bool |= other.has_bool;
        self.has_nested |= other.has_nested;
    }

    /// Whether strings, numbers and booleans share the key, and so all become text.
    pub fn is_mixed(&self) -> bool {
        let sorts = [self.numbers.is_some(), self.strings.is_some(), self.has_bool];
        !self.has_nested && sorts.into_iter().filter(|&has| has).count() > 1
    }

    /// `None` if it has had nothing but null.
    pub fn kind(&self) -> Option<Kind> {
        match self.numbers {
            _ if self.has_nested => Some(Kind::Json { normalized: false }),
            _ if self.is_mixed() => Some(Kind::TEXT),
            Some(mut numbers) => {
                if self.has_non_finite {
                    numbers.require_float();
                }
                Some(numbers.kind().unwrap_or(Kind::Numeric))
            }
            None if self.has_non_finite => Some(Kind::TEXT),
            None => self.strings.clone().or(self.has_bool.then_some(Kind::Bool)),
        }
    }
}
