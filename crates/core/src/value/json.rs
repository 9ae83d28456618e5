//! How the values inside a list or a struct are spelt in JSON.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::Value;

impl Value<'_> {
    /// Appends a finite number, a boolean or NULL as such, and anything else as a string of its text form.
    /// `None` for text that is not UTF-8.
    pub fn write_json(self, out: &mut Vec<u8>) -> Option<()> {
        let is_bare = match self {
            Value::Null => {
                out.extend_from_slice(b"null");
                return Some(());
            }
            Value::Text(text) => return serde_json::to_writer(out, str::from_utf8(text).ok()?).ok(),
            Value::Bool(_) | Value::Int(_) | Value::Decimal(_) => true,
            Value::Float32(float) => float.is_finite(),
            Value::Float64(float) => float.is_finite(),
            Value::Number(text) => text.last().is_some_and(u8::is_ascii_digit),
            _ => false,
        };
        let quote = (!is_bare).then_some(b'"');
        out.extend(quote);
        out.extend(matches!(self, Value::Bytes(_)).then_some(b'\\'));
        self.write_text(out);
        out.extend(quote);
        Some(())
    }
}

/// The text form of a JSON value: a string's content, or anything else as it is written. `None` is null.
pub struct Scalar<'a>(pub Option<Cow<'a, str>>);

impl<'a> Scalar<'a> {
    /// `None` for a string with half of a surrogate pair.
    pub fn of(value: &'a RawValue) -> Option<Self> {
        Some(Self(match value.get() {
            "null" => None,
            text if !text.starts_with('"') => Some(text.into()),
            text if !text.contains('\\') => Some(text[1..text.len() - 1].into()),
            text => Some(serde_json::from_str::<String>(text).ok()?.into()),
        }))
    }
}
