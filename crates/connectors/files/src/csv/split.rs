//! Splits one record into fields, in place.
//!
//! Splitting only finds where the fields are, so it can be repeated when a record turns out to go on past
//! the text in hand. Quotes and escapes are undone afterwards, and only in fields that have any.

use super::dialect::{Dialect, Padding, is_blank, trimmed};
use super::marks::{Marks, Needles};

/// Where a field's value is in the text.
#[derive(Clone, Copy, Default)]
pub struct Span {
    start: u32,
    end: u32,
    flags: u8,
}

const QUOTED: u8 = 1;
/// It holds an escape or a doubled quote.
const ESCAPED: u8 = 2;
/// If empty, it is empty text and not NULL.
const PRESENT: u8 = 4;

impl Span {
    #[inline(always)]
    fn new(start: usize, end: usize, flags: u8) -> Self {
        Self { start: start as u32, end: end as u32, flags }
    }

    /// `None` is NULL.
    #[inline(always)]
    pub fn value(self, text: &[u8]) -> Option<&[u8]> {
        (self.start != self.end || self.flags & PRESENT != 0).then(|| self.bytes(text))
    }

    #[inline(always)]
    pub fn bytes(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }

    #[inline(always)]
    pub fn is_quoted(self) -> bool {
        self.flags & QUOTED != 0
    }
}

#[derive(Clone, Copy, Default)]
pub struct Split {
    pub field_count: usize,
    /// Where the next record starts.
    pub end: usize,
    /// The line breaks inside its fields.
    pub line_breaks: u64,
    has_escapes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The text ends first.
    Incomplete,
    OpenQuote,
    TextAfterQuote,
    TooManyFields,
}

pub struct Splitter {
    dialect: Dialect,
    needles: Needles<5>,
    /// Whether a field without escapes is its own value.
    is_literal: bool,
}

impl Splitter {
    pub fn new(dialect: &Dialect) -> Self {
        Self {
            needles: Needles::new(dialect.special_bytes()),
            is_literal: dialect.null.is_empty() && dialect.padding == Padding::None && !dialect.trims,
            dialect: dialect.clone(),
        }
    }

    /// Reads the record at `start`. The text ends with a whole line break, so nothing is ever seen in part.
    #[inline]
    pub fn split(&self, text: &mut [u8], start: usize, spans: &mut [Span]) -> Result<Split, Fault> {
        let split = self.find_fields(text, start, spans)?;
        if split.has_escapes || !self.is_literal {
            for span in &mut spans[..split.field_count] {
                self.decode(text, span);
            }
        }
        Ok(split)
    }

    #[inline(never)]
    fn find_fields(&self, text: &[u8], mut start: usize, spans: &mut [Span]) -> Result<Split, Fault> {
        let Dialect { delimiter, quote, escape, padding, .. } = &self.dialect;
        // No valid UTF-8 holds this byte.
        let short_delimiter = if delimiter.width() == 1 { delimiter.first_byte() } else { 0xFF };
        let mut marks = self.needles.find(text, start);
        let mut split = Split::default();
        let mut count = 0;
        loop {
            let mut at = marks.next().ok_or(Fault::Incomplete)?;
            while text[at] == short_delimiter {
                *spans.get_mut(count).ok_or(Fault::TooManyFields)? = Span::new(start, at, 0);
                (count, start) = (count + 1, at + 1);
                at = marks.next().ok_or(Fault::Incomplete)?;
            }
            let is_at_start =
                || at == start || *padding != Padding::None && trimmed(&text[start..at]).is_empty();
            let span = match quote {
                Some(quote) if quote.begins(&text[at..]) && is_at_start() => {
                    let span = self.find_closing_quote(text, at + quote.width(), &mut marks, &mut split)?;
                    at = span.end as usize + quote.width();
                    while !self.ends_field(&text[at..]) {
                        at += is_blank(text[at]).then_some(1).ok_or(Fault::TextAfterQuote)?;
                    }
                    span
                }
                _ => {
                    let mut flags = 0;
                    while !self.ends_field(&text[at..]) {
                        if let Some(escape) = escape.filter(|escape| escape.begins(&text[at..])) {
                            flags = ESCAPED;
                            skip_escaped(text, at + escape.width(), &mut marks, &mut split);
                        }
                        at = marks.next().ok_or(Fault::Incomplete)?;
                    }
                    Span::new(start, at, flags)
                }
            };
            *spans.get_mut(count).ok_or(Fault::TooManyFields)? = span;
            count += 1;
            split.has_escapes |= span.flags & ESCAPED != 0;
            let end = match text[at..] {
                [b'\r', b'\n', ..] => at + 2,
                [b'\r' | b'\n', ..] => at + 1,
                _ => {
                    start = at + delimiter.width();
                    marks.skip_to(start);
                    continue;
                }
            };
            return Ok(Split { field_count: count, end, ..split });
        }
    }

    #[inline(always)]
    fn find_closing_quote(
        &self,
        text: &[u8],
        start: usize,
        marks: &mut Marks<'_, 5>,
        split: &mut Split,
    ) -> Result<Span, Fault> {
        let mut flags = QUOTED | PRESENT;
        loop {
            let at = marks.next().ok_or(Fault::OpenQuote)?;
            if let Some(quote) = self.dialect.quote.filter(|quote| quote.begins(&text[at..])) {
                if !quote.begins(&text[at + quote.width()..]) {
                    return Ok(Span::new(start, at, flags));
                }
                flags |= ESCAPED;
                marks.next();
            } else if let Some(escape) = self.dialect.escape.filter(|escape| escape.begins(&text[at..])) {
                flags |= ESCAPED;
                skip_escaped(text, at + escape.width(), marks, split);
            } else {
                split.line_breaks += u64::from(ends_line(&text[at..]));
            }
        }
    }

    #[inline(always)]
    fn ends_field(&self, rest: &[u8]) -> bool {
        matches!(rest, [b'\n' | b'\r', ..]) || self.dialect.delimiter.begins(rest)
    }

    /// Narrows the span to the field's value.
    fn decode(&self, text: &mut [u8], span: &mut Span) {
        let dialect = &self.dialect;
        if !span.is_quoted() && (dialect.padding != Padding::None || dialect.trims) {
            let kept = trimmed(span.bytes(text));
            if dialect.padding == Padding::Surrounding || dialect.trims {
                span.end = span.start + kept.end as u32;
            }
            span.start += kept.start as u32;
        }
        if (!span.is_quoted() || dialect.has_escaped_null()) && span.bytes(text) == dialect.null.as_bytes() {
            *span = Span::default();
            return;
        }
        if span.start != span.end || !dialect.empty_is_null {
            span.flags |= PRESENT;
        }
        if span.flags & ESCAPED != 0 {
            let field = &mut text[span.start as usize..span.end as usize];
            span.end = span.start + self.unescape(field, span.is_quoted()) as u32;
        }
        if dialect.trims {
            let kept = trimmed(span.bytes(text));
            (span.start, span.end) = (span.start + kept.start as u32, span.start + kept.end as u32);
        }
    }

    /// Moves the value to the front of the field, and returns its length.
    fn unescape(&self, field: &mut [u8], is_quoted: bool) -> usize {
        let (quote, escape) = (self.dialect.quote.filter(|_| is_quoted), self.dialect.escape);
        let [.., quote_byte, escape_byte] = self.dialect.special_bytes();
        let (mut read, mut length) = (0, 0);
        while let Some(&(mut byte)) = field.get(read) {
            if byte == quote_byte || byte == escape_byte {
                if let Some(quote) = quote.filter(|quote| quote.begins(&field[read..])) {
                    read += quote.width();
                } else if let Some(escape) = escape.filter(|escape| escape.begins(&field[read..]))
                    && let Some(meant) = self.escaped_byte(&field[read + escape.width()..])
                {
                    read += escape.width();
                    byte = meant;
                }
            }
            field[length] = byte;
            (read, length) = (read + 1, length + 1);
        }
        length
    }

    /// What the start of `rest` means after an escape; `None` leaves both as they are.
    fn escaped_byte(&self, rest: &[u8]) -> Option<u8> {
        match *rest.first()? {
            b'r' => Some(b'\r'),
            b'n' => Some(b'\n'),
            b't' => Some(b'\t'),
            b'b' => Some(0x08),
            b'f' => Some(0x0C),
            byte @ (b'\r' | b'\n') => Some(byte),
            byte => self.dialect.symbols().any(|symbol| symbol.begins(rest)).then_some(byte),
        }
    }
}

#[inline(always)]
fn skip_escaped(text: &[u8], at: usize, marks: &mut Marks<'_, 5>, split: &mut Split) {
    split.line_breaks += u64::from(ends_line(&text[at..]));
    marks.skip_to(at + 1);
}

/// Whether the first byte is the last one of a line break.
#[inline(always)]
pub fn ends_line(rest: &[u8]) -> bool {
    matches!(rest, [b'\n' | b'\r', ..]) && !matches!(rest, [b'\r', b'\n', ..])
}
