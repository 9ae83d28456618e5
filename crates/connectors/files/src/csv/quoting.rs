//! Spells one field so that reading it in the same dialect gives the same value.

use rowferry_core::{Error, Result};

use super::Settings;
use super::dialect::{Dialect, QuoteMode, Symbol, USUAL_DELIMITERS, is_blank, trimmed};
use super::marks::Needles;

pub struct Quoting {
    pub dialect: Dialect,
    /// The first bytes of all that needs quotes or an escape wherever it stands.
    pub needles: Needles<8>,
    /// Whether to quote all that ReplicaDB does, and not only what needs it.
    is_declared: bool,
    /// Whether a reader will have nothing but the rows to detect the delimiter by.
    hides_delimiters: bool,
    is_only_column: bool,
    /// Whether a field without special characters can go without quotes.
    is_sparing: bool,
    /// Text that starts or ends with a lower byte may need quotes or trimming.
    least_first_byte: u8,
    least_last_byte: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Number,
    Text,
    /// Text that detection would misread without quotes.
    Misleading,
}

/// The dialect has no way to write the value.
pub struct Unwritable;

impl Unwritable {
    pub fn explain(self, what: String) -> Error {
        Error::data(format!(
            "{what} cannot be written without quotes, as it would read back as something else"
        ))
        .with_hint("give the format a quote character, or another NULL text")
    }
}

impl Quoting {
    pub fn check(settings: &Settings) -> Result<()> {
        if settings.dialect.quote_mode == QuoteMode::None && settings.dialect.escape.is_none() {
            return Err(Error::usage("the quote mode NONE needs an escape character other than the quote")
                .with_hint("set format.escape, or choose another format.quoteMode"));
        }
        Ok(())
    }

    pub fn new(settings: &Settings, column_count: usize) -> Self {
        let dialect = settings.dialect.clone();
        let hides_delimiters = !settings.is_declared
            && !settings.has_fixed_delimiter
            && (column_count == 1 || settings.header == Some(false));
        let mut needles = [b'\n'; 8];
        needles[..5].copy_from_slice(&dialect.special_bytes());
        let others = USUAL_DELIMITERS.into_iter().filter(|&other| other != dialect.delimiter.character);
        for (needle, other) in needles[5..].iter_mut().zip(others.filter(|_| hides_delimiters)) {
            *needle = other as u8;
        }
        let minds_ends = settings.is_declared || dialect.trims;
        Self {
            needles: Needles::new(needles),
            is_declared: settings.is_declared,
            hides_delimiters,
            is_only_column: column_count == 1,
            is_sparing: dialect.quote.is_none()
                || matches!(dialect.quote_mode, QuoteMode::Minimal | QuoteMode::None),
            least_first_byte: if minds_ends { b'#' + 1 } else { 0 },
            least_last_byte: if minds_ends { b' ' + 1 } else { 0 },
            dialect,
        }
    }

    /// Whether all text made of such characters, which are no blanks at its ends, is written as it is.
    pub fn spares_all(&self, is_possible: impl Fn(char) -> bool) -> bool {
        let null = &self.dialect.null;
        self.is_sparing
            && !self.dialect.symbols().any(|symbol| is_possible(symbol.character))
            && (null.is_empty() || !null.chars().all(is_possible))
    }

    /// Whether text that holds none of the needles is surely written as it is.
    #[inline(always)]
    pub fn spares(&self, text: &[u8]) -> bool {
        let (Some(&first), Some(&last)) = (text.first(), text.last()) else { return false };
        self.is_sparing
            && first >= self.least_first_byte
            && last >= self.least_last_byte
            && text != self.dialect.null.as_bytes()
            && !self.ends_data(text)
    }

    /// Whether PostgreSQL would take it for the end of the data.
    #[inline(always)]
    fn ends_data(&self, text: &[u8]) -> bool {
        self.is_only_column && text == b"\\."
    }

    /// `ALL` quotes the NULL text only where that cannot be mistaken for text.
    pub fn write_null(&self, out: &mut Vec<u8>) {
        let dialect = &self.dialect;
        let quote =
            dialect.quote.filter(|_| dialect.quote_mode == QuoteMode::All && dialect.has_escaped_null());
        quote.inspect(|quote| quote.write(out));
        out.extend_from_slice(dialect.null.as_bytes());
        quote.inspect(|quote| quote.write(out));
    }

    #[inline(never)]
    pub fn write(&self, text: &[u8], content: Content, out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let dialect = &self.dialect;
        let text = if dialect.trims { &text[trimmed(text)] } else { text };
        let looks_null = match text {
            [] => dialect.empty_is_null,
            _ => text == dialect.null.as_bytes() && !dialect.has_escaped_null(),
        };
        let holds_separator = || self.needles.find(text, 0).any(|at| self.needs_quotes_at(&text[at..]));
        let is_quoted = looks_null
            || content == Content::Misleading
            || match dialect.quote_mode {
                QuoteMode::All | QuoteMode::AllNonNull => true,
                QuoteMode::NonNumeric => content != Content::Number || holds_separator(),
                QuoteMode::Minimal => {
                    text.is_empty()
                        || self.is_declared && (text[0] <= b'#' || is_blank(text[text.len() - 1]))
                        || self.ends_data(text) && dialect.escape.is_none()
                        || holds_separator()
                }
                QuoteMode::None => false,
            };
        match dialect.quote {
            Some(quote) if is_quoted => self.write_quoted(text, quote, out),
            _ if looks_null => return Err(Unwritable),
            _ => return self.write_escaped(text, out),
        }
        Ok(())
    }

    fn needs_quotes_at(&self, rest: &[u8]) -> bool {
        matches!(rest[0], b'\r' | b'\n')
            || self.dialect.delimiter.begins(rest)
            || self.dialect.quote.is_some_and(|quote| quote.begins(rest))
            || self.hides_delimiters && USUAL_DELIMITERS.contains(&rest[0].into())
    }

    fn write_quoted(&self, text: &[u8], quote: Symbol, out: &mut Vec<u8>) {
        let doubled = [quote, self.dialect.escape.unwrap_or(quote)];
        let mut written = 0;
        quote.write(out);
        for at in self.needles.find(text, 0) {
            if let Some(symbol) = doubled.iter().find(|symbol| symbol.begins(&text[at..])) {
                out.extend_from_slice(&text[written..at]);
                symbol.write(out);
                written = at;
            }
        }
        out.extend_from_slice(&text[written..]);
        quote.write(out);
    }

    fn write_escaped(&self, text: &[u8], out: &mut Vec<u8>) -> Result<(), Unwritable> {
        let Dialect { delimiter, quote, escape, .. } = self.dialect;
        // A quote means something only where it would open the field.
        let start = trimmed(text).start;
        let mut written = 0;
        for at in self.needles.find(text, 0) {
            let symbols = [Some(delimiter), escape, quote.filter(|_| at == start)];
            let letter = match text[at] {
                b'\r' => Some(b'r'),
                b'\n' => Some(b'n'),
                _ if symbols.iter().flatten().any(|symbol| symbol.begins(&text[at..])) => None,
                _ => continue,
            };
            out.extend_from_slice(&text[written..at]);
            escape.ok_or(Unwritable)?.write(out);
            out.extend(letter);
            written = at + usize::from(letter.is_some());
        }
        out.extend_from_slice(&text[written..]);
        Ok(())
    }
}
