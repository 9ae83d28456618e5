//! The words of SQL as catalogs print it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Where an engine's SQL departs from the standard's way to quote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lexis {
    /// Whether a backslash escapes within a text. Two dashes are then two signs, not a comment.
    pub has_escapes: bool,
    /// Whether a name may stand between square brackets.
    pub has_brackets: bool,
}

impl Lexis {
    pub const STANDARD: Self = Self { has_escapes: false, has_brackets: false };
    pub const ESCAPES: Self = Self { has_escapes: true, ..Self::STANDARD };
    pub const BRACKETS: Self = Self { has_brackets: true, ..Self::STANDARD };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    Word(String),
    /// A name that was in quotes.
    Quoted(String),
    Text(String),
    Number(String),
    Symbol(String),
}

impl Token {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(wanted))
    }

    pub fn name(&self) -> Option<&str> {
        match self {
            Token::Word(name) | Token::Quoted(name) => Some(name),
            _ => None,
        }
    }
}

/// Each token with its place, comments left out; `None` if a quote stays open or an escape is unknown.
pub fn tokens(sql: &str, Lexis { has_escapes, has_brackets }: Lexis) -> Option<Vec<(Token, Range<usize>)>> {
    let is_in_word = |character: char| {
        character.is_ascii_alphanumeric() || "_$".contains(character) || !character.is_ascii()
    };
    let (mut all, mut start) = (Vec::new(), 0);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let run = |belongs: &dyn Fn(char) -> bool| rest.find(|next| !belongs(next)).unwrap_or(rest.len());
        let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| 2 + at + end.len());
        let (token, length) = match first {
            _ if first.is_ascii_whitespace() => (None, 1),
            _ if rest.starts_with("--") && !has_escapes => (None, through("\n")),
            _ if rest.starts_with("/*") => (None, through("*/")),
            '\'' => {
                quoted(rest, '\'', has_escapes).map(|(text, length)| (Some(Token::Text(text)), length))?
            }
            '"' | '`' | '[' if first != '[' || has_brackets => {
                let (name, length) = quoted(rest, if first == '[' { ']' } else { first }, false)?;
                (Some(Token::Quoted(name)), length)
            }
            '0'..='9' => {
                let length = run(&|next| is_in_word(next) || next == '.');
                (Some(Token::Number(rest[..length].to_owned())), length)
            }
            _ if is_in_word(first) => {
                let length = run(&is_in_word);
                (Some(Token::Word(rest[..length].to_owned())), length)
            }
            _ => {
                let is_pair = ["<=", ">=", "<>", "!=", "==", "::"].iter().any(|pair| rest.starts_with(pair));
                let length = 1 + usize::from(is_pair);
                (Some(Token::Symbol(rest[..length].to_owned())), length)
            }
        };
        all.extend(token.map(|token| (token, start..start + length)));
        start += length;
    }
    Some(all)
}

/// The text between the quote that `sql` starts with and its end, and the length of all that.
fn quoted(sql: &str, close: char, has_escapes: bool) -> Option<(String, usize)> {
    let (mut text, mut characters) = (String::new(), sql.char_indices().skip(1).peekable());
    loop {
        let (position, character) = characters.next()?;
        match character {
            '\\' if has_escapes => text.push(match characters.next()?.1 {
                'n' => '\n',
                'r' => '\r',
                same @ ('\\' | '\'' | '"') => same,
                _ => return None,
            }),
            _ if character == close && characters.next_if(|&(_, next)| next == close).is_none() => {
                return Some((text, position + 1));
            }
            _ => text.push(character),
        }
    }
}
