//! How the values inside a list or a struct are spelt in JSON, and what parsing a document would lose.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::Value;
use crate::convert::Refusal;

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

/// Refuses an object that repeats a key, and shows each number. Whether the text is JSON at all is not looked at.
pub fn check_json_keys(
    mut rest: &[u8],
    most_depth: usize,
    mut see_number: impl FnMut(&[u8]),
) -> Result<(), Refusal> {
    // The keys of all open objects, and where those of each open object or array start.
    let (mut keys, mut starts) = (Vec::<Cow<'_, [u8]>>::new(), Vec::new());
    while let Some(&first) = rest.first() {
        let length = match first {
            b'"' => string_length(rest),
            b'-' | b'0'..=b'9' => rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count(),
            _ => 1,
        };
        let token;
        (token, rest) = rest.split_at(length);
        match first {
            b'{' | b'[' if starts.len() == most_depth => return Err(Refusal::new("is nested too deeply")),
            b'{' | b'[' => starts.push(keys.len()),
            b'}' | b']' => {
                let start = starts.pop().unwrap_or(0);
                keys[start..].sort_unstable();
                if keys[start..].windows(2).any(|pair| pair[0] == pair[1]) {
                    return Err(Refusal::new("repeats a key, of which only one would be kept"));
                }
                keys.truncate(start);
            }
            b'"' if rest.trim_ascii_start().starts_with(b":") => {
                let unescaped =
                    token.contains(&b'\\').then(|| serde_json::from_slice::<String>(token).ok()).flatten();
                keys.push(
                    unescaped.map_or(Cow::Borrowed(&token[1..length - 1]), |key| key.into_bytes().into()),
                );
            }
            b'-' | b'0'..=b'9' => see_number(token),
            _ => {}
        }
    }
    Ok(())
}

/// With both quotes, or all that is left.
fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(offset) = text.get(position..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        position += offset + 1;
        if text[position - 1] == b'"' {
            return position;
        }
        position += 1;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_is_no_json_is_left_to_its_parser() {
        for text in ["\"", "{\"a\\", "}]", "{\"\\ud800\": 1, \"\":", "-"] {
            assert_eq!(check_json_keys(text.as_bytes(), 9, |_| ()), Ok(()), "{text}");
        }
    }
}
