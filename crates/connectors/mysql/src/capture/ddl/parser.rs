//! The words of a statement as a user wrote it, which has more ways to say things than a catalog.

use rowferry_sql::Token;
use serde::{Deserialize, Serialize};

use crate::capture::log::mode;
use crate::capture::shape::Name;
use crate::server::Server;

/// A statement, and what its meaning depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Logged {
    pub text: String,
    /// The session's database.
    pub schema: String,
    pub mode: u64,
    /// When it began, in Unix time, and the fraction of that second if the log has it.
    pub began_at: (u32, Option<u32>),
}

impl Logged {
    pub fn has_mode(&self, bits: u64) -> bool {
        self.mode & bits != 0
    }

    /// The server has turned every conditional comment that it passed over into a plain one.
    pub(super) fn tokens(&self, server: &Server) -> Vec<Token> {
        let (mut all, mut rest, mut follows_name) = (Vec::new(), &*self.text, false);
        let mut is_in_condition = false;
        while let Some(first) = rest.chars().next() {
            let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
            let condition =
                rest.strip_prefix("/*!").or(rest.strip_prefix("/*M!").filter(|_| server.is_mariadb));
            let is_qualified = all.last().is_some_and(|last: &Token| last.is("."));
            let (token, length) = if let Some(inside) = condition {
                is_in_condition = true;
                (None, rest.len() - inside.len() + digit_count(inside).min(6))
            } else if rest.starts_with("*/") && std::mem::take(&mut is_in_condition) {
                (None, 2)
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (None, comment.find("*/").map_or(rest.len(), |at| at + 4))
            } else if first == '#' || matches!(rest.as_bytes(), [b'-', b'-'] | [b'-', b'-', ..=b' ', ..]) {
                (None, through("\n"))
            } else if first <= ' ' || first == ';' {
                (None, 1)
            } else if first == '`' || first == '"' && self.has_mode(mode::ANSI_QUOTES) {
                let (name, length) = quoted(rest, first, false);
                (Some(Token::Quoted(name)), length)
            } else if first == '\'' || first == '"' {
                let (text, length) = quoted(rest, first, !self.has_mode(mode::NO_BACKSLASH_ESCAPES));
                (Some(Token::Text(text)), length)
            } else if let Some(length) = number_length(rest).filter(|_| !(follows_name || is_qualified)) {
                (Some(Token::Number(rest[..length].to_owned())), length)
            } else if is_in_word(first) {
                let length = rest.find(|next| !is_in_word(next)).unwrap_or(rest.len());
                (Some(Token::Word(rest[..length].to_owned())), length)
            } else {
                (Some(Token::Symbol(first.into())), 1)
            };
            follows_name = token.as_ref().is_some_and(|token| token.name().is_some());
            all.extend(token);
            rest = &rest[length..];
        }
        all
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$".contains(character) || !character.is_ascii()
}

fn digit_count(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// A name may start with digits too.
fn number_length(text: &str) -> Option<usize> {
    let mut length = digit_count(text);
    if let Some(fraction) = text[length..].strip_prefix('.') {
        length += 1 + digit_count(fraction);
    }
    if matches!(&text[..length], "" | ".") {
        return None;
    }
    if let Some(exponent) = text[length..].strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        length = text.len() - digits.len() + Some(digit_count(digits)).filter(|count| *count > 0)?;
    }
    (!text[length..].starts_with(is_in_word)).then_some(length)
}

/// The text after the quote that `sql` starts with, and the length of it with both quotes.
fn quoted(sql: &str, quote: char, has_escapes: bool) -> (String, usize) {
    let (mut text, mut characters) = (String::new(), sql.char_indices().skip(1).peekable());
    while let Some((position, character)) = characters.next() {
        match character {
            '\\' if has_escapes => match characters.next().map_or('\\', |(_, escaped)| escaped) {
                '0' => text.push('\0'),
                'b' => text.push('\x08'),
                'n' => text.push('\n'),
                'r' => text.push('\r'),
                't' => text.push('\t'),
                'Z' => text.push('\x1a'),
                wildcard @ ('%' | '_') => text.extend(['\\', wildcard]),
                same => text.push(same),
            },
            _ if character == quote && characters.next_if(|&(_, next)| next == quote).is_none() => {
                return (text, position + 1);
            }
            _ => text.push(character),
        }
    }
    (text, sql.len())
}

/// The part of a statement that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Parser<'a> {
    pub rest: &'a [Token],
    pub logged: &'a Logged,
    pub server: &'a Server,
}

impl<'a> Parser<'a> {
    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self) -> Option<&'a Token> {
        self.rest.split_off_first()
    }

    /// Takes these words and symbols, which spaces divide, if they all come next.
    pub fn eat(&mut self, words: &str) -> bool {
        let mut ahead = *self;
        let is_there = words.split(' ').all(|word| ahead.take().is_some_and(|token| token.is(word)));
        if is_there {
            *self = ahead;
        }
        is_there
    }

    pub fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    pub fn sees(&self, choices: &[&str]) -> bool {
        { *self }.eat_any(choices)
    }

    pub fn name(&mut self) -> Option<String> {
        self.take()?.name().map(str::to_owned)
    }

    /// The value of an option, in lower case.
    pub fn setting(&mut self) -> Option<String> {
        self.eat("=");
        match self.take()? {
            Token::Word(text) | Token::Quoted(text) | Token::Text(text) | Token::Number(text) => {
                Some(text.to_lowercase())
            }
            Token::Symbol(_) => None,
        }
    }

    pub fn table(&mut self) -> Option<Name> {
        self.table_in(&self.logged.schema)
    }

    pub fn table_in(&mut self, schema: &str) -> Option<Name> {
        self.eat(".");
        let first = self.name()?;
        Some(match self.eat(".") {
            true => Name::new(&first, &self.name()?, self.server),
            false => Name::new(schema, &first, self.server),
        })
    }

    /// Takes one token, or all that is in brackets.
    pub fn skip(&mut self) {
        let mut depth = 0;
        while let Some(token) = self.take() {
            depth += i64::from(token.is("(")) - i64::from(token.is(")"));
            if depth <= 0 {
                break;
            }
        }
    }

    /// Takes all up to the first of these words that is outside brackets.
    pub fn until(&mut self, choices: &[&str]) -> Self {
        let start = self.rest;
        while !self.is_done() && !self.sees(choices) {
            self.skip();
        }
        Self { rest: &start[..start.len() - self.rest.len()], ..*self }
    }

    /// What is in the brackets that come next, if any do.
    pub fn bracketed(&mut self) -> Option<Self> {
        let start = Some(self.rest).filter(|_| self.sees(&["("]))?;
        self.skip();
        Some(Self { rest: start.get(1..start.len() - self.rest.len() - 1)?, ..*self })
    }

    /// The parts that commas divide.
    pub fn items(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let item = (!self.is_done()).then(|| self.until(&[","]));
            self.take();
            item
        })
    }

    /// The first name in each part of the list that comes next.
    pub fn columns(&mut self) -> Option<Vec<String>> {
        self.bracketed()?.items().map(|mut item| item.name()).collect()
    }

    /// MariaDB's limit on waiting for a lock.
    pub fn skip_wait(&mut self) {
        if !self.eat("NOWAIT") && self.eat("WAIT") {
            self.take();
        }
    }
}
