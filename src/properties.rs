//! Reads the text of a Java properties file as `java.util.Properties` does.

use rowferry_core::{Error, Result};

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

#[derive(Debug, PartialEq, Eq)]
pub struct Property {
    /// Where it starts, counted from 1.
    pub line: usize,
    pub key: String,
    pub value: String,
}

/// Every entry in order, repeated keys included.
pub fn parse(text: &str) -> Result<Vec<Property>> {
    let text = text.replace("\r\n", "\n");
    let mut properties = Vec::new();
    let (mut entry, mut first_line) = (String::new(), 0);
    // The empty line at the end closes an entry whose last line asks for another.
    for (line, number) in text.split(['\n', '\r']).chain([""]).zip(1..) {
        let line = line.trim_start_matches(BLANKS);
        if entry.is_empty() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            first_line = number;
        }
        entry.push_str(line);
        let backslashes = line.len() - line.trim_end_matches('\\').len();
        if backslashes % 2 == 1 {
            entry.pop();
            continue;
        }
        let (key, value) = split(&entry);
        let (key, value) = unescape(key).zip(unescape(value)).ok_or_else(|| {
            Error::usage(format!(
                "line {first_line}: a \\u escape is not four hex digits that name a character"
            ))
            .with_hint("write a backslash of its own as \\\\")
        })?;
        properties.push(Property { line: first_line, key, value });
        entry.clear();
    }
    Ok(properties)
}

fn split(entry: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let ends_key = |character: char| {
        let is_separator = !is_escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        is_escaped = !is_escaped && character == '\\';
        is_separator
    };
    let (key, rest) = entry.split_at(entry.find(ends_key).unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

/// Goes by way of UTF-16, because two `\u` escapes may make one character.
fn unescape(text: &str) -> Option<String> {
    let mut units = Vec::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                't' => '\t',
                'n' => '\n',
                'r' => '\r',
                'f' => '\x0c',
                'u' => {
                    let mut digits = (0..4).map(|_| characters.next()?.to_digit(16));
                    units.push(digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))?);
                    continue;
                }
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pairs(text: &str) -> Vec<(String, String)> {
        parse(text).unwrap().into_iter().map(|property| (property.key, property.value)).collect()
    }

    #[test]
    fn separators_comments_continuations_and_escapes() {
        let cases: &[(&str, &[(&str, &str)])] = &[
            (
                "a=1\rb:2\r\nc 3\n \t d = : 4 \ne",
                &[("a", "1"), ("b", "2"), ("c", "3"), ("d", ": 4 "), ("e", "")],
            ),
            ("# a=1\n ! b=2\\\nc='3' # kept", &[("c", "'3' # kept")]),
            ("q=SELECT \\\r\n    1\\\n#2\\\n\nr=x\\", &[("q", "SELECT 1#2"), ("r", "x")]),
            ("a=x\\\\\nb=y\\\\\\\nz", &[("a", "x\\"), ("b", "y\\z")]),
            (r"a\=b\ c\\=\ \t\n\r\f\N", &[("a=b c\\", " \t\n\r\x0cN")]),
            (r"a=\u00e9\uD83D\ude00é", &[("a", "é😀é")]),
            ("a=\\u00\\\n  41\n=b", &[("a", "A"), ("", "b")]),
        ];
        for (text, expected) in cases {
            let expected: Vec<_> = expected.iter().map(|&(key, value)| (key.into(), value.into())).collect();
            assert_eq!(pairs(text), expected, "{text:?}");
        }
    }

    #[test]
    fn a_bad_escape_is_named_by_its_line() {
        for value in [r"C:\users", r"\u12", r"\u+123", r"\ud83d"] {
            assert!(
                parse(&format!("# one\r\n\r\nkey={value}")).unwrap_err().message().starts_with("line 3:")
            );
        }
    }

    /// Spells each character in one of the ways that the format has, as `choices` say.
    fn written(text: &str, choices: &mut impl Iterator<Item = u8>) -> String {
        let spell = |character: char| match (choices.next().unwrap_or_default(), character) {
            (0, _) => {
                character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
            }
            (_, '\n') => "\\n".to_owned(),
            (_, '\r') => "\\r".to_owned(),
            (_, ' ' | '\t' | '\x0c' | '\\' | '=' | ':' | '#' | '!') => format!("\\{character}"),
            (1, _) => format!("\\\r\n \t{character}"),
            _ => character.to_string(),
        };
        text.chars().map(spell).collect()
    }

    proptest! {
        #[test]
        fn any_entries_come_back_however_they_are_spelt(
            entries in prop::collection::vec(("[a-u =:#!\\\\\n😀]{1,6}", "[a-u =:#\\\\\n\r\t\x0cé😀]{0,12}"), 0..5),
            choices in prop::collection::vec(0..5u8, 1..16),
            separator in "[ \t]{0,2}[=: ][ \t]{0,2}",
            line_end in "(\n|\r|\r\n)( *[#!]x\\\\?\n| *\n)?",
        ) {
            let mut choices = choices.into_iter().cycle();
            let mut text = String::new();
            for (key, value) in &entries {
                text += &format!("{}{separator}{}{line_end}", written(key, &mut choices), written(value, &mut choices));
            }
            prop_assert_eq!(pairs(&text), entries);
        }

        #[test]
        fn any_text_is_read_or_refused_for_an_escape(text in "[au0d8 =:#\\\\\n\r😀]{0,24}") {
            prop_assert!(parse(&text).is_ok() || text.contains('u'));
        }
    }
}
