//! An endpoint's parameters, checked.

use encoding_rs::{Encoding, UTF_8};
use rowferry_core::value::parse_bool;
use rowferry_core::{Endpoint, Error, Kind, Result};

use super::dates::DateOrder;
use super::declared;
use super::dialect::{Dialect, Padding, QuoteMode, Symbol};
use super::numbers::DecimalMark;
use crate::bytes::Location;

const DEFAULT_RECORD_MIB: usize = 128;
const MOST_RECORD_MIB: usize = 2047;

const FORMAT_KEYS: [&str; 11] = [
    "delimiter",
    "quote",
    "escape",
    "recordSeparator",
    "nullString",
    "firstRecordAsHeader",
    "ignoreEmptyLines",
    "ignoreSurroundingSpaces",
    "trim",
    "quoteMode",
    "maxRecordMiB",
];

#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether the dialect is one of ReplicaDB's formats, so that nothing is detected.
    pub is_declared: bool,
    pub dialect: Dialect,
    pub has_fixed_delimiter: bool,
    /// Whether the first record holds names; `None` if that is to be detected.
    pub header: Option<bool>,
    pub encoding: &'static Encoding,
    pub types: Option<Vec<Kind>>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    pub most_record_bytes: usize,
    /// As the selection that is being read says.
    pub hides_values: bool,
    pub skips_malformed: bool,
}

impl Settings {
    pub fn new(endpoint: &Endpoint, location: &Location) -> Result<Self> {
        for (key, _) in &endpoint.parameters {
            if key.strip_prefix("format.").is_some_and(|name| !FORMAT_KEYS.contains(&name)) {
                tracing::warn!("the CSV parameter {key} is unknown and has no effect");
            }
        }
        let parameters = Parameters(endpoint);
        let is_declared = endpoint.parameter("format").is_some();
        let base = match parameters.parse("format", Dialect::NAMES, Dialect::named)? {
            Some(dialect) => dialect,
            None if is_declared => Dialect::named("DEFAULT").expect("it is one of the names"),
            None if matches!(location.extension().as_deref(), Some("tsv" | "tab")) => Dialect::plain('\t'),
            None => Dialect::plain(','),
        };
        let record_mib = parameters.parse("format.maxRecordMiB", "a number from 1 to 2047", |text| {
            text.parse().ok().filter(|mib| (1..=MOST_RECORD_MIB).contains(mib))
        })?;
        let encoding_key =
            if endpoint.parameter(Endpoint::CHARSET).is_some() { Endpoint::CHARSET } else { "encoding" };
        let encoding =
            parameters.parse(encoding_key, "a name such as utf-8, windows-1252 or utf-16le", |label| {
                Encoding::for_label_no_replacement(label.as_bytes())
            })?;
        Ok(Self {
            is_declared,
            dialect: parameters.applied_to(base, is_declared)?,
            has_fixed_delimiter: parameters.text("format.delimiter").is_some(),
            header: parameters.flag("format.firstRecordAsHeader")?.or(is_declared.then_some(false)),
            encoding: encoding.unwrap_or(UTF_8),
            types: parameters.text("columns.types").map(declared::parse_types),
            date_order: parameters.parse("date.order", "dmy or mdy", |word| match word {
                "DMY" => Some(DateOrder::DayFirst),
                "MDY" => Some(DateOrder::MonthFirst),
                _ => None,
            })?,
            decimal_mark: parameters.parse("decimal.mark", "point or comma", |word| match word {
                "POINT" => Some(DecimalMark::Point),
                "COMMA" => Some(DecimalMark::Comma),
                _ => None,
            })?,
            hides_values: false,
            skips_malformed: false,
            most_record_bytes: record_mib.unwrap_or(DEFAULT_RECORD_MIB) << 20,
        })
    }
}

struct Parameters<'a>(&'a Endpoint);

impl Parameters<'_> {
    fn applied_to(&self, base: Dialect, is_declared: bool) -> Result<Dialect> {
        let quote = match self.0.parameter("format.quote") {
            Some("" | "none") if !is_declared => None,
            _ => self.symbol("format.quote")?.or(base.quote),
        };
        let null = self.text("format.nullString").map_or(base.null, str::to_owned);
        let modes = "ALL, ALL_NON_NULL, NON_NUMERIC, MINIMAL or NONE";
        let quote_mode = self.parse("format.quoteMode", modes, |word| match word {
            "ALL" => Some(QuoteMode::All),
            "ALL_NON_NULL" => Some(QuoteMode::AllNonNull),
            "NON_NUMERIC" => Some(QuoteMode::NonNumeric),
            "MINIMAL" => Some(QuoteMode::Minimal),
            "NONE" => Some(QuoteMode::None),
            _ => None,
        })?;
        let dialect = Dialect {
            delimiter: self.symbol("format.delimiter")?.unwrap_or(base.delimiter),
            quote,
            escape: self.symbol("format.escape")?.or(base.escape).filter(|&escape| Some(escape) != quote),
            // ReplicaDB's rule holds wherever quotes give empty text another spelling.
            empty_is_null: null.is_empty() || is_declared && quote.is_some(),
            null,
            line_end: self.text("format.recordSeparator").map_or(base.line_end, str::to_owned),
            quote_mode: quote_mode.unwrap_or(base.quote_mode),
            skips_empty_lines: self.flag("format.ignoreEmptyLines")?.unwrap_or(base.skips_empty_lines),
            padding: match self.flag("format.ignoreSurroundingSpaces")? {
                Some(true) => Padding::Surrounding,
                Some(false) => Padding::None,
                None => base.padding,
            },
            trims: self.flag("format.trim")?.unwrap_or(base.trims),
        };
        dialect.check().map(|()| dialect)
    }

    /// An empty value counts as none.
    fn text(&self, key: &str) -> Option<&str> {
        self.0.parameter(key).filter(|text| !text.is_empty())
    }

    /// `parse` gets the value trimmed and in upper case.
    fn parse<T>(&self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(text) = self.text(key).map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let error = || Error::usage(format!("{key} must be {expected}, not {text:?}"));
        parse(&text.to_ascii_uppercase()).map(Some).ok_or_else(error)
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        self.parse(key, "true or false", |word| parse_bool(word.as_bytes()))
    }

    fn symbol(&self, key: &str) -> Result<Option<Symbol>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let error = |_| Error::usage(format!("{key} must be exactly one character, not {text:?}"));
        // A tab is hard to type on a command line.
        let character = if matches!(text, "\\t" | "tab") { '\t' } else { text.parse().map_err(error)? };
        Ok(Some(Symbol::new(character)))
    }
}
