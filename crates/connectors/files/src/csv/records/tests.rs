//! The block-wise splitter, at every size of buffer, against a reader that takes one character at a time.

use proptest::prelude::*;
use rowferry_core::{Cancel, Endpoint};

use super::*;
use crate::bytes::Location;

/// Each record's line and values, and the line of the record that is malformed, if one is.
type Outcome = (Vec<(u64, Vec<Option<String>>)>, Option<u64>);

fn reference(text: &str, delimiter: char, escape: Option<char>) -> Outcome {
    let mut text: Vec<char> = text.chars().collect();
    if text.last().is_some_and(|last| !"\r\n".contains(*last)) {
        text.push('\n');
    }
    let ends_line = |at: usize| text[at] == '\n' || text[at] == '\r' && text.get(at + 1) != Some(&'\n');
    let ends_field = |character: char| character == delimiter || "\r\n".contains(character);
    let field = |at: &mut usize| -> Option<Option<String>> {
        let is_quoted = *text.get(*at)? == '"';
        let mut value = String::new();
        *at += usize::from(is_quoted);
        loop {
            match (*text.get(*at)?, text.get(*at + 1)) {
                (character, next) if Some(character) == escape => {
                    match *next? {
                        'n' => value.push('\n'),
                        next if ends_field(next) || next == '"' || next == character => value.push(next),
                        next => value.extend([character, next]),
                    }
                    *at += 1;
                }
                ('"', Some('"')) if is_quoted => {
                    value.push('"');
                    *at += 1;
                }
                ('"', _) if is_quoted => break,
                (character, _) if !is_quoted && ends_field(character) => {
                    return Some(Some(value).filter(|value| !value.is_empty()));
                }
                (character, _) => value.push(character),
            }
            *at += 1;
        }
        *at += 1 + text[*at + 1..].iter().take_while(|&&character| character == ' ').count();
        ends_field(text[*at]).then_some(Some(value))
    };
    let (mut records, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let line = 1 + (0..at).filter(|&at| ends_line(at)).count() as u64;
        let mut values = Vec::new();
        loop {
            let Some(value) = field(&mut at) else { return (records, Some(line)) };
            values.push(value);
            at += 1;
            if text[at - 1] != delimiter {
                break;
            }
        }
        at += usize::from(!ends_line(at - 1));
        records.push((line, values));
    }
    (records, None)
}

fn read(input: &Input, settings: &Settings, buffer_bytes: usize) -> Outcome {
    let mut reader =
        Records::with_buffer(input, Pass::Whole, settings, &settings.dialect, buffer_bytes).unwrap();
    let mut records = Vec::new();
    loop {
        match reader.advance() {
            Ok(true) => {}
            ended => return (records, ended.err().map(|_| reader.next_line)),
        }
        let record = reader.current();
        let value = |field| record.value(field).map(|bytes| String::from_utf8(bytes.to_vec()).unwrap());
        records.push((record.line, (0..record.field_count()).map(value).collect()));
    }
}

const PIECES: &[&str] = &[
    ",",
    ",",
    ",",
    "§",
    "§",
    "\n",
    "\n",
    "\r",
    "\r\n",
    "\"",
    "\\",
    " ",
    "n",
    "¨",
    "😀",
    ",\"a\"\"b\",",
    "§\"c,\r\n§\"§",
    "31 bytes of plain text  or so..",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(600))]

    #[test]
    fn splits_as_the_reference_does(
        pieces in prop::collection::vec(prop::sample::select(PIECES), 0..60),
        delimiter in prop::sample::select(&[',', '§'][..]),
        escape in prop::option::of(prop::sample::select(&['\\', '¨'][..])),
    ) {
        let (text, file) = (pieces.concat(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, &text).unwrap();
        let location = Location::Path(file.path().into());
        let parameters = [("format.delimiter", Some(delimiter)), ("format.escape", escape)];
        let parameters = parameters.map(|(key, symbol)| (key.to_owned(), String::from_iter(symbol))).into();
        let settings = Settings::new(&Endpoint { parameters, ..Endpoint::default() }, &location).unwrap();
        let input = Input::open(location, &Cancel::default()).unwrap();
        let expected = reference(&text, delimiter, escape);
        for buffer_bytes in (1..24).chain([64, 100, 4096]) {
            prop_assert_eq!(&read(&input, &settings, buffer_bytes), &expected, "{:?} in {} bytes", text, buffer_bytes);
        }
    }
}
