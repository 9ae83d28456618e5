//! Reads JSON, or the shell's looser syntax, straight into BSON.

use std::ops::Range;

use rowferry_core::value::Digits;
use rowferry_core::{Error, Result};

use super::{MOST_DEPTH, Raw, decimal, put_name, tag, typed, write_fixed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// No name has a meaning.
    Json,
    /// Also bare names, single quotes, comments, regular expressions, constructors and Extended JSON.
    Shell,
}

/// Why a text cannot be read.
pub(super) type Problem = &'static str;

/// Appends the value, and returns its type.
pub fn parse_into(text: &[u8], dialect: Dialect, out: &mut Vec<u8>) -> Result<u8> {
    let mut parser = Parser { text, at: 0, is_shell: dialect == Dialect::Shell, names: Vec::new(), out };
    let whole =
        parser.value(0).and_then(|tag| parser.peek().map_or(Ok(tag), |_| Err("there is text after the end")));
    whole.map_err(|problem| {
        let before = &text[..parser.at.min(text.len())];
        let characters = before.iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        Error::data(format!("{problem}, at character {}", characters + 1))
    })
}

/// Reads a user's text, which must be a document or an array as `wanted` says.
pub fn parse(text: &str, wanted: u8) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match parse_into(text.as_bytes(), Dialect::Shell, &mut bytes) {
        Ok(tag) if tag == wanted => Ok(bytes),
        Ok(_) if wanted == tag::ARRAY => Err(Error::usage("it is not a list in square brackets")),
        Ok(_) => Err(Error::usage("it is not a document in braces")),
        Err(error) => Err(error.with_kind(rowferry_core::ErrorKind::Usage)),
    }
}

struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    is_shell: bool,
    /// Where in `out` the names of the open documents lie.
    names: Vec<Range<usize>>,
    out: &'a mut Vec<u8>,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// The next byte that is no blank and in no comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.at += match self.rest() {
                [b' ' | b'\t' | b'\n' | b'\r', ..] => 1,
                rest @ [b'/', b'/', ..] if self.is_shell => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', rest @ ..] if self.is_shell => match memchr::memmem::find(rest, b"*/") {
                    Some(end) => end + 4,
                    None => return Some(b'/'),
                },
                rest => return rest.first().copied(),
            }
        }
    }

    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.rest();
        let length = rest.iter().position(|&byte| !belongs(byte)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn word(&mut self) -> &'a [u8] {
        self.peek();
        self.take_while(|byte| byte.is_ascii_alphanumeric() || b"_$.".contains(&byte) || !byte.is_ascii())
    }

    fn value(&mut self, depth: usize) -> Result<u8, Problem> {
        match self.peek().ok_or("a value is missing")? {
            b'{' => self.document(depth),
            b'[' => self.list(b']', depth).map(|()| tag::ARRAY),
            quote @ (b'"' | b'\'') if quote == b'"' || self.is_shell => {
                let start = self.out.len();
                self.out.extend_from_slice(&[0; 4]);
                self.string(quote)?;
                self.close(start, 4);
                Ok(tag::STRING)
            }
            b'/' if self.is_shell => self.regex(),
            b'-' | b'0'..=b'9' => self.number(),
            b'+' | b'.' if self.is_shell => self.number(),
            _ => self.named(depth),
        }
    }

    /// Ends what began at `start` with its length, which leaves out the first `uncounted` bytes.
    fn close(&mut self, start: usize, uncounted: usize) {
        self.out.push(0);
        let length = u32::try_from(self.out.len() - start - uncounted).unwrap_or(u32::MAX);
        self.out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    /// Reads the members between an opening bracket and `end`. `name` appends each one's name.
    fn members(
        &mut self,
        end: u8,
        depth: usize,
        mut name: impl FnMut(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        if depth >= MOST_DEPTH {
            return Err("it is nested more than 180 levels deep");
        }
        let start = self.out.len();
        self.out.extend_from_slice(&[0; 4]);
        self.at += 1;
        let mut is_open = !self.skip(end);
        while is_open {
            let tag_at = self.out.len();
            name(self)?;
            self.out[tag_at] = self.value(depth + 1)?;
            is_open = match self.skip(b',') {
                true => !(self.is_shell && self.skip(end)),
                false if self.skip(end) => false,
                false => return Err("a comma or a closing bracket is missing"),
            };
        }
        self.close(start, 0);
        Ok(())
    }

    fn list(&mut self, end: u8, depth: usize) -> Result<(), Problem> {
        let mut count = 0usize;
        self.members(end, depth, |parser| {
            put_name(parser.out, 0, itoa::Buffer::new().format(count));
            count += 1;
            Ok(())
        })
    }

    fn document(&mut self, depth: usize) -> Result<u8, Problem> {
        let (start, first_name, mut is_wrapper) = (self.out.len(), self.names.len(), false);
        self.members(b'}', depth, |parser| {
            let is_escaped = parser.peek().is_some() && parser.rest().get(1) == Some(&b'\\');
            let name = parser.name()?;
            let is_first = parser.names.len() == first_name;
            is_wrapper |=
                parser.is_shell && is_first && !is_escaped && typed::is_wrapper(&parser.out[name.clone()]);
            parser.names.push(name);
            if parser.skip(b':') { Ok(()) } else { Err("a colon is missing") }
        })?;
        let (names, out) = (&mut self.names[first_name..], &*self.out);
        names.sort_unstable_by_key(|name| &out[name.clone()]);
        if names.windows(2).any(|pair| out[pair[0].clone()] == out[pair[1].clone()]) {
            return Err("a document has two fields of one name");
        }
        self.names.truncate(first_name);
        if !is_wrapper {
            return Ok(tag::DOCUMENT);
        }
        let wrapper = self.out.split_off(start);
        typed::unwrap(Raw::document(&wrapper), self.out).ok_or("this is not valid Extended JSON")
    }

    fn name(&mut self) -> Result<Range<usize>, Problem> {
        self.out.push(0);
        let start = self.out.len();
        match self.peek() {
            Some(quote @ (b'"' | b'\'')) if quote == b'"' || self.is_shell => self.string(quote)?,
            _ => match self.word() {
                word if self.is_shell && !word.is_empty() => self.out.extend_from_slice(word),
                _ => return Err("a field's name is missing"),
            },
        }
        let name = start..self.out.len();
        self.out.push(0);
        if self.out[name.clone()].contains(&0) { Err("a field's name holds U+0000") } else { Ok(name) }
    }

    /// Appends what stands between the quotes.
    fn string(&mut self, quote: u8) -> Result<(), Problem> {
        self.at += 1;
        loop {
            let rest = self.rest();
            let end = memchr::memchr2(quote, b'\\', rest).ok_or("a string is not closed")?;
            self.out.extend_from_slice(&rest[..end]);
            self.at += end + 1;
            if rest[end] == quote {
                return Ok(());
            }
            let escaped = *rest.get(end + 1).ok_or("a string is not closed")?;
            self.at += 1;
            let character = match escaped {
                b'b' => '\x08',
                b'f' => '\x0c',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                b'u' => self.code_point().ok_or("a \\u escape is no character")?,
                b'"' | b'\'' | b'\\' | b'/' => escaped.into(),
                _ => return Err("a backslash starts no known escape"),
            };
            self.out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }

    fn code_point(&mut self) -> Option<char> {
        let unit = |text: &[u8]| {
            let mut bytes = [0; 2];
            faster_hex::hex_decode(text.get(..4)?, &mut bytes).ok().map(|()| u16::from_be_bytes(bytes))
        };
        let first = unit(self.rest())?;
        let second = self.rest()[4..].strip_prefix(b"\\u").and_then(unit);
        let character = char::decode_utf16([first].into_iter().chain(second)).next()?.ok()?;
        self.at += if character.len_utf16() == 2 { 10 } else { 4 };
        Some(character)
    }

    fn regex(&mut self) -> Result<u8, Problem> {
        let (rest, mut is_escaped, mut is_in_class) = (&self.rest()[1..], false, false);
        let end = rest.iter().position(|&byte| {
            let is_code = !std::mem::take(&mut is_escaped);
            is_escaped = is_code && byte == b'\\';
            if is_code && (byte == b'[' || byte == b']') {
                is_in_class = byte == b'[';
            }
            is_code && !is_in_class && byte == b'/'
        });
        let pattern = &rest[..end.ok_or("a regular expression is not closed")?];
        self.at += pattern.len() + 2;
        let options = self.take_while(|byte| byte.is_ascii_alphabetic());
        typed::write_regex(pattern, options, self.out).ok_or("a regular expression holds U+0000")
    }

    /// The first of an int, a long, a double and a decimal that holds it. A double does if it prints as this number.
    fn number(&mut self) -> Result<u8, Problem> {
        let text = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        if self.is_shell && text == b"-Infinity" {
            return Ok(write_fixed(self.out, tag::DOUBLE, f64::NEG_INFINITY.to_le_bytes()));
        }
        let spelt = str::from_utf8(text).unwrap_or_default();
        if let Some(long) = spelt.parse::<i64>().ok().filter(|_| spelt != "-0") {
            return Ok(match i32::try_from(long) {
                Ok(int) => write_fixed(self.out, tag::INT, int.to_le_bytes()),
                Err(_) => write_fixed(self.out, tag::LONG, long.to_le_bytes()),
            });
        }
        let digits = Digits::parse(text).ok_or("this is not a number")?;
        let prints_alike = |float: &f64| {
            float.is_normal() && digits.significant_digits() <= 15
                || Digits::parse(ryu::Buffer::new().format(*float).as_bytes())
                    .is_some_and(|own| own.equals(&digits))
        };
        if let Some(float) = spelt.parse::<f64>().ok().filter(prints_alike) {
            return Ok(write_fixed(self.out, tag::DOUBLE, float.to_le_bytes()));
        }
        let bytes = decimal::from_text(text).ok_or("a number has more than the 34 digits that BSON holds")?;
        Ok(write_fixed(self.out, tag::DECIMAL, bytes))
    }

    /// A constant or a constructor.
    fn named(&mut self, depth: usize) -> Result<u8, Problem> {
        let word = match self.word() {
            b"null" => return Ok(tag::NULL),
            word @ (b"true" | b"false") => {
                return Ok(write_fixed(self.out, tag::BOOL, [u8::from(word == b"true")]));
            }
            _ if !self.is_shell => return Err("this is not JSON"),
            b"new" => self.word(),
            word => word,
        };
        let start = self.out.len();
        if self.peek() == Some(b'(') {
            self.list(b')', depth)?;
        }
        let arguments = self.out.split_off(start);
        typed::construct(word, &arguments, self.out)
    }
}
