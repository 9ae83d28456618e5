//! An endpoint's parameters, checked.

use encoding_rs::Encoding;
use rowferry_core::{Endpoint, Error, Kind, Result};

use super::dates::DateOrder;
use super::declared;
use super::dialect::{Dialect, Padding, QuoteMode, Symbol};
use super::numbers::DecimalMark;
use crate::bytes::Location;
use crate::settings;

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
        let is_declared = crate::place::is_declared(endpoint);
        let base = match parameters.parse("format", Dialect::NAMES, Dialect::named)? {
            Some(dialect) => dialect,
            None if is_declared => Dialect::named("DEFAULT").expect("it is one of the names"),
            None if matches!(location.extension().as_deref(), Some("tsv" | "tab")) => Dialect::plain('\t'),
            None => Dialect::plain(','),
        };
        Ok(Self {
            is_declared,
            dialect: parameters.applied_to(base, is_declared)?,
            has_fixed_delimiter: parameters.text("format.delimiter").is_some(),
            header: parameters.flag("format.firstRecordAsHeader")?.or(is_declared.then_some(false)),
            encoding: settings::encoding(endpoint)?,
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
            most_record_bytes: settings::most_record_bytes(endpoint)?,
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

    fn text(&self, key: &str) -> Option<&str> {
        settings::text(self.0, key)
    }

    fn parse<T>(&self, key: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        settings::parse(self.0, key, expected, parse)
    }

    fn flag(&self, key: &str) -> Result<Option<bool>> {
        settings::flag(self.0, key)
    }

    fn symbol(&self, key: &str) -> Result<Option<Symbol>> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let error = |_| Error::usage(format!("{key} must be exactly one character, not {text:?}"));
        // A tab is hard to type on a command line.
        let character = if matches!(text, "\\t" | "tab") { '\t' } else { text.parse().map_err(error)? };
        Ok(Some(Symbol::new(character)))
    }
}
