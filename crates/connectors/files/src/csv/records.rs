//! Reads one record after another, each borrowed from a buffer that is used again.

use std::io::Read;

use rowferry_core::{Error, ErrorKind, Result};

use super::Settings;
use super::dialect::Dialect;
use super::split::{Fault, Span, Split, Splitter, ends_line};
use crate::bytes::{Decoded, Input, Pass};
use crate::format::MOST_COLUMNS;

const FIRST_BUFFER_BYTES: usize = 128 << 10;

pub struct Records<'a> {
    input: &'a Input,
    text: Decoded<'a>,
    splitter: Splitter,
    buffer: Vec<u8>,
    /// Where the next record starts.
    start: usize,
    /// Where the last whole line in the buffer ends.
    lines_end: usize,
    filled: usize,
    /// How the text ended, once it has. A failure waits until the records before it have been read.
    ending: Option<Result<()>>,
    most_record_bytes: usize,
    spans: Vec<Span>,
    current: Split,
    line: u64,
    next_line: u64,
    is_empty_line: bool,
    bytes_dropped: u64,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    text: &'a [u8],
    spans: &'a [Span],
    /// Where it starts, counting from 1.
    pub line: u64,
    pub is_empty_line: bool,
}

impl<'a> Record<'a> {
    #[inline(always)]
    pub fn field_count(&self) -> usize {
        self.spans.len()
    }

    /// `None` is NULL.
    #[inline(always)]
    pub fn value(&self, field: usize) -> Option<&'a [u8]> {
        self.spans[field].value(self.text)
    }

    /// The value, or nothing for NULL.
    #[inline(always)]
    pub fn bytes(&self, field: usize) -> &'a [u8] {
        self.spans[field].bytes(self.text)
    }

    #[inline(always)]
    pub fn is_quoted(&self, field: usize) -> bool {
        self.spans[field].is_quoted()
    }
}

impl<'a> Records<'a> {
    pub fn new(input: &'a Input, pass: Pass, settings: &Settings, dialect: &Dialect) -> Result<Self> {
        Self::with_buffer(input, pass, settings, dialect, FIRST_BUFFER_BYTES)
    }

    fn with_buffer(
        input: &'a Input,
        pass: Pass,
        settings: &Settings,
        dialect: &Dialect,
        buffer_bytes: usize,
    ) -> Result<Self> {
        Ok(Self {
            input,
            text: Decoded::new(input.read(pass)?, settings.encoding),
            splitter: Splitter::new(dialect),
            buffer: vec![0; buffer_bytes + Decoded::LEAST_ROOM],
            start: 0,
            lines_end: 0,
            filled: 0,
            ending: None,
            most_record_bytes: settings.most_record_bytes,
            spans: vec![Span::default(); 64],
            current: Split::default(),
            line: 0,
            next_line: 1,
            is_empty_line: false,
            bytes_dropped: 0,
        })
    }

    /// Moves to the next record, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            self.is_empty_line = matches!(self.buffer[self.start], b'\r' | b'\n');
            match self.splitter.split(&mut self.buffer[..self.lines_end], self.start, &mut self.spans) {
                Ok(split) => {
                    (self.current, self.start, self.line) = (split, split.end, self.next_line);
                    self.next_line += 1 + split.line_breaks;
                    return Ok(true);
                }
                Err(fault) if self.recover(fault)? => {}
                Err(_) => return Ok(false),
            }
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Record<'_> {
        Record {
            text: &self.buffer,
            spans: &self.spans[..self.current.field_count],
            line: self.line,
            is_empty_line: self.is_empty_line,
        }
    }

    /// The length of the text up to the next record.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_dropped + self.start as u64
    }

    /// Makes another try worth while, or returns false at the end of the text.
    #[cold]
    fn recover(&mut self, fault: Fault) -> Result<bool> {
        const QUOTE_HINT: &str = "a quote inside a quoted field must be doubled; \
            if quotes mean nothing in this file, add --quote none";
        let pending = &self.buffer[self.start..self.filled];
        let error = match (fault, &self.ending) {
            (Fault::TooManyFields, _) if self.spans.len() < MOST_COLUMNS => {
                self.spans.resize(self.spans.len() * 2, Span::default());
                return Ok(true);
            }
            (Fault::TooManyFields, _) => {
                Error::data(format!("the record has more than {MOST_COLUMNS} fields"))
            }
            (Fault::TextAfterQuote, _) => {
                Error::data("text follows the quote that closes a field").with_hint(QUOTE_HINT)
            }
            (_, None) if pending.len() < self.most_record_bytes => {
                self.refill();
                return Ok(true);
            }
            (_, None) => Error::data(format!("the record is over {} MiB long", self.most_record_bytes >> 20))
                .with_hint("that is the limit; look for a quote that is never closed"),
            (_, Some(Err(error))) if error.kind() != ErrorKind::Data => return Err(error.clone()),
            (_, Some(Err(error))) => {
                let line_breaks = (0..pending.len()).filter(|&at| ends_line(&pending[at..])).count();
                return Err(error.clone().context(place(self.input, self.next_line + line_breaks as u64)));
            }
            (_, Some(Ok(()))) if pending.is_empty() => return Ok(false),
            (Fault::OpenQuote, _) => Error::data("a quote is opened and never closed").with_hint(QUOTE_HINT),
            (Fault::Incomplete, _) => Error::data("the file ends in the middle of an escape"),
        };
        Err(error.context(place(self.input, self.next_line)))
    }

    /// At least doubles the text in hand, so that splitting a long record again and again stays linear.
    fn refill(&mut self) {
        self.buffer.copy_within(self.start..self.filled, 0);
        self.bytes_dropped += self.start as u64;
        (self.filled, self.start) = (self.filled - self.start, 0);
        let wanted = (self.filled * 2).min(self.most_record_bytes) + Decoded::LEAST_ROOM + 1;
        if self.buffer.len() < wanted {
            self.buffer.reserve_exact(wanted - self.buffer.len());
            self.buffer.resize(wanted, 0);
        }
        // The last byte is kept for a missing final line break.
        let room = self.buffer.len() - 1;
        while self.ending.is_none() && room - self.filled >= Decoded::LEAST_ROOM {
            match self.text.read(&mut self.buffer[self.filled..room - 1]) {
                Ok(0) => self.ending = Some(Ok(())),
                Ok(count) => self.filled += count,
                Err(cause) => self.ending = Some(Err(self.input.error(cause))),
            }
        }
        let mut text = &self.buffer[..self.filled];
        match (&self.ending, text.last()) {
            // Its line feed may be next.
            (None, Some(b'\r')) => text = &text[..text.len() - 1],
            (Some(Ok(())), Some(last)) if !matches!(last, b'\r' | b'\n') => {
                self.buffer[self.filled] = b'\n';
                self.filled += 1;
                text = &self.buffer[..self.filled];
            }
            _ => {}
        }
        self.lines_end = memchr::memrchr2(b'\n', b'\r', text).map_or(0, |last| last + 1);
    }
}

/// Starts a message about a line.
pub fn place(input: &Input, line: u64) -> String {
    format!("{}, line {line}", input.location)
}

#[cfg(test)]
mod tests;
