//! Text encodings. Nothing is ever replaced by a substitute.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use rowferry_core::{Error, Result};

/// Reads any encoding as valid UTF-8. A byte-order mark beats the given encoding, and is dropped.
pub struct Decoded<'a> {
    bytes: BufReader<Box<dyn Read + 'a>>,
    decoder: Decoder,
    state: State,
}

enum State {
    Reading,
    Malformed,
    Ended,
}

impl<'a> Decoded<'a> {
    /// A read needs this much room to be sure of progress.
    pub const LEAST_ROOM: usize = 16;

    pub fn new(bytes: Box<dyn Read + 'a>, encoding: &'static Encoding) -> Self {
        let bytes = BufReader::with_capacity(64 << 10, bytes);
        Self { bytes, decoder: encoding.new_decoder(), state: State::Reading }
    }
}

impl Read for Decoded<'_> {
    /// Hands out all the text before a malformed sequence, and only then fails.
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.state {
                State::Reading => {}
                State::Ended => return Ok(0),
                State::Malformed => {
                    let error =
                        Error::data(format!("the text is not valid {}", self.decoder.encoding().name()))
                            .with_hint("name the file's encoding, as in --encoding windows-1252");
                    return Err(io::Error::other(error));
                }
            }
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, taken, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, text, is_last);
            self.bytes.consume(taken);
            match result {
                DecoderResult::Malformed(..) => self.state = State::Malformed,
                DecoderResult::InputEmpty if is_last => self.state = State::Ended,
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
    }
}

/// What a new file starts with. Only UTF-16 needs a mark to be read.
pub fn byte_order_mark(encoding: &'static Encoding) -> &'static str {
    if encoding == UTF_16LE || encoding == UTF_16BE { "\u{feff}" } else { "" }
}

/// Encodes whole lines of valid UTF-8, or returns the first character that the encoding lacks.
pub fn encode<'a>(lines: &'a [u8], encoding: &'static Encoding) -> Result<Cow<'a, [u8]>, char> {
    if encoding == UTF_8 {
        return Ok(lines.into());
    }
    let text = str::from_utf8(lines).map_err(|_| char::REPLACEMENT_CHARACTER)?;
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(to_bytes).collect());
    }
    // Reading it back also catches the look-alikes that some encoders put in without saying so.
    let bytes = encoding.encode(text).0;
    let lacking = {
        let (read_back, _) = encoding.decode_without_bom_handling(&bytes);
        let mut read_back = read_back.chars();
        text.chars().find(|&character| read_back.next() != Some(character))
    };
    lacking.map_or(Ok(bytes), Err)
}
