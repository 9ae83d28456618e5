//! What the user says about a source's values because the source cannot: their character set and time zone,
//! and what is to become of padding and of text that cannot be decoded.

use encoding_rs::{DecoderResult, Encoding, WINDOWS_1252};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::convert::Refusal;
use crate::value::{EPOCH_SECONDS, MICROS_PER_SECOND, Timestamp};
use crate::{Endpoint, Error, Result, Value};

/// How one column's values are to be understood.
#[derive(Clone, Debug, Default)]
pub struct Assumed {
    pub charset: Option<Charset>,
    pub zone: Option<Zone>,
    /// Whether text loses the spaces at its end.
    pub trims: bool,
    /// What takes the place of text that cannot be decoded, if anything may: this text, or else NULL.
    pub undecodable: Option<Option<String>>,
}

impl Assumed {
    /// Whether values mean what they say.
    pub fn is_nothing(&self) -> bool {
        self.charset.is_none() && self.zone.is_none() && !self.trims && self.undecodable.is_none()
    }

    /// The value as the user wants it read, and whether it had to be replaced.
    pub(crate) fn apply<'a>(
        &'a self,
        value: Value<'a>,
        room: &'a mut String,
    ) -> Result<(Value<'a>, bool), Refusal> {
        let decoded = self.charset.map_or(Ok(value), |charset| charset.decode(value, room));
        let is_valid = || match decoded {
            Ok(Value::Text(text)) => simdutf8::basic::from_utf8(text).is_ok(),
            _ => decoded.is_ok(),
        };
        if let Some(replacement) = self.undecodable.as_ref().filter(|_| !is_valid()) {
            return Ok((replacement.as_ref().map_or(Value::Null, |text| Value::Text(text.as_bytes())), true));
        }
        Ok(match decoded? {
            Value::Text(text) if self.trims => {
                // One space stays of a value that has nothing else, as some databases take empty text for NULL.
                let end = text.iter().rposition(|&byte| byte != b' ').unwrap_or(0) + 1;
                (Value::Text(&text[..end.min(text.len())]), false)
            }
            value => (value, false),
        })
    }
}

/// The encoding of text that a source hands over as it is stored.
#[derive(Clone, Copy, Debug)]
pub struct Charset {
    encoding: &'static Encoding,
    /// Whether the server has taken the bytes for Latin-1, and converted that to UTF-8.
    through_latin1: bool,
}

impl Charset {
    pub fn of(source: &Endpoint) -> Result<Option<Self>> {
        let parse = |label: &str| {
            let encoding = Encoding::for_label(label.as_bytes()).filter(|found| found.is_ascii_compatible());
            encoding.map(|encoding| Self { encoding, through_latin1: false }).ok_or_else(|| {
                Error::usage(format!("--source-charset {label:?} is not supported for a database"))
                    .with_hint("write a name such as utf-8, windows-1252, windows-1251, shift_jis or gbk")
            })
        };
        source.parameter(Endpoint::CHARSET).map(parse).transpose()
    }

    /// Of national text, which may be in UTF-16.
    pub fn national(source: &Endpoint) -> Result<Option<Self>> {
        let parse = |label: &str| {
            let known = if label.eq_ignore_ascii_case("AL16UTF16") { "utf-16be" } else { label };
            let encoding = Encoding::for_label_no_replacement(known.as_bytes());
            encoding.map(|encoding| Self { encoding, through_latin1: false }).ok_or_else(|| {
                Error::usage(format!("--source-national-charset {label:?} is not supported"))
                    .with_hint("write a name such as utf-16be, utf-8 or shift_jis")
            })
        };
        source.parameter(Endpoint::NATIONAL_CHARSET).map(parse).transpose()
    }

    pub fn through_latin1(self) -> Self {
        Self { through_latin1: true, ..self }
    }

    /// The value with its text in UTF-8.
    pub fn decode<'a>(self, value: Value<'a>, buffer: &'a mut String) -> Result<Value<'a>, Refusal> {
        const INVALID: Refusal = Refusal::new("is not valid text in the --source-charset");
        let Value::Text(text) = value else { return Ok(value) };
        let stored = match self.through_latin1 {
            true => match WINDOWS_1252.encode(str::from_utf8(text).map_err(|_| INVALID)?) {
                (bytes, _, false) => bytes,
                _ => return Err(INVALID),
            },
            false => text.into(),
        };
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        buffer.clear();
        buffer.reserve(decoder.max_utf8_buffer_length_without_replacement(stored.len()).ok_or(INVALID)?);
        match decoder.decode_to_string_without_replacement(&stored, buffer, true).0 {
            DecoderResult::InputEmpty => Ok(Value::Text(buffer.as_bytes())),
            _ => Err(INVALID),
        }
    }
}

/// The time zone of timestamps that name none.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    pub fn of(source: &Endpoint) -> Result<Option<Self>> {
        let parse = |name: &str| {
            // POSIX reads `UTC+3` as three hours west, which hardly anybody means.
            let is_plain = |zone: &TimeZone| zone.iana_name().is_some() || name.starts_with(['+', '-']);
            DateTimeParser::new().parse_time_zone(name).ok().filter(is_plain).map(Self).ok_or_else(|| {
                Error::usage(format!(
                    "--source-time-zone {name:?} is not in this system's time zone database"
                ))
                .with_hint("write a name such as Europe/Paris, or an offset such as +05:30")
            })
        };
        source.parameter(Endpoint::TIME_ZONE).map(parse).transpose()
    }

    /// How many microseconds its clocks were ahead of UTC when they showed this time.
    pub(crate) fn offset_at(&self, shown: Timestamp) -> Result<i64, Refusal> {
        let as_if_utc =
            jiff::Timestamp::from_second(shown.0.div_euclid(MICROS_PER_SECOND) + EPOCH_SECONDS)
                .map_err(|_| Refusal::new("is beyond the years that the --source-time-zone covers"))?;
        match self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(as_if_utc)).offset() {
            AmbiguousOffset::Unambiguous { offset } => Ok(i64::from(offset.seconds()) * MICROS_PER_SECOND),
            AmbiguousOffset::Gap { .. } => {
                Err(Refusal::new("never occurred in the --source-time-zone, whose clocks went forward then"))
            }
            AmbiguousOffset::Fold { .. } => {
                Err(Refusal::new("occurred twice in the --source-time-zone, whose clocks went back then"))
            }
        }
    }
}
