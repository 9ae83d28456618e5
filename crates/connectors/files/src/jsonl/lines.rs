//! A file's lines, from its start or from any byte on.

use std::io::{BufRead, BufReader, Read};

use encoding_rs::{Encoding, UTF_8};
use rowferry_core::{Endpoint, Error, Result};

use crate::bytes::{Decoded, Input, Pass};
use crate::settings;

const BUFFER_BYTES: usize = 128 << 10;

/// A file, and how its text is read.
pub struct Text {
    pub input: Input,
    encoding: &'static Encoding,
    most_line_bytes: usize,
    /// Where the text starts, if the stored bytes are the text itself, so that reading can begin anywhere.
    pub start: Option<u64>,
}

pub struct Lines<'a> {
    text: &'a Text,
    bytes: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    /// Where the next line starts.
    pub offset: u64,
}

impl Text {
    pub fn new(endpoint: &Endpoint, input: Input) -> Result<Self> {
        let (encoding, most_line_bytes) =
            (settings::encoding(endpoint)?, settings::most_record_bytes(endpoint)?);
        Ok(Self { input, encoding, most_line_bytes, start: None })
    }

    /// Makes sure that it can be read twice.
    pub fn prepare(&mut self, are_masked: bool) -> Result<()> {
        self.input.spool(are_masked)?;
        let (encoding, mark_bytes) = Encoding::for_bom(&self.input.head(3)?).unwrap_or((self.encoding, 0));
        self.start = (encoding == UTF_8 && !self.input.location.is_compressed()).then_some(mark_bytes as u64);
        Ok(())
    }

    /// The lines of these stored bytes or, where reading cannot begin anywhere, all lines.
    pub fn lines(&self, offset: u64, end: u64) -> Result<Lines<'_>> {
        let bytes: Box<dyn Read> = match self.start {
            Some(_) => {
                self.input.ranges().and_then(|ranges| ranges.reader(offset..end.min(ranges.byte_count())))?
            }
            None => Box::new(Decoded::new(self.input.read(Pass::Whole)?, self.encoding)),
        };
        Ok(Lines {
            text: self,
            bytes: BufReader::with_capacity(BUFFER_BYTES, bytes),
            line: Vec::new(),
            offset,
        })
    }

    /// Says on which line the data is at fault. Other errors have nothing to do with a line.
    #[cold]
    pub fn at_line(&self, error: Error, line: u64) -> Error {
        match error.kind() {
            rowferry_core::ErrorKind::Data => error.context(format!("{}, line {line}", self.input.location)),
            _ => error,
        }
    }
}

impl Lines<'_> {
    /// Goes on to the start of the next line.
    pub fn skip(&mut self) -> Result<()> {
        self.offset += self.bytes.skip_until(b'\n').map_err(|cause| self.text.input.error(cause))? as u64;
        Ok(())
    }

    /// The next line, with no blanks around it.
    #[inline]
    pub fn next(&mut self) -> Result<Option<&[u8]>> {
        let Text { input, most_line_bytes, .. } = self.text;
        self.line.clear();
        let read = self.bytes.by_ref().take(*most_line_bytes as u64 + 1).read_until(b'\n', &mut self.line);
        let count = read.map_err(|cause| input.error(cause))?;
        if count > *most_line_bytes {
            return Err(Error::data(format!("the line is longer than {} MiB", most_line_bytes >> 20))
                .with_hint("each object must have a line of its own; if it has, raise --max-record-mib"));
        }
        self.offset += count as u64;
        Ok((count > 0).then(|| self.line.trim_ascii()))
    }
}
