//! The rules by which fields are spelt.

use rowferry_core::{Error, Result};

/// The delimiters that detection tries.
pub const USUAL_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: Symbol,
    pub quote: Option<Symbol>,
    /// An escape equal to the quote only says that quotes are doubled, as they always are.
    pub escape: Option<Symbol>,
    pub null: String,
    /// Whether an empty field without quotes is NULL, whatever `null` is.
    pub empty_is_null: bool,
    pub line_end: String,
    pub quote_mode: QuoteMode,
    pub skips_empty_lines: bool,
    pub padding: Padding,
    /// Whether blanks are taken off each value, inside quotes too.
    pub trims: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuoteMode {
    All,
    AllNonNull,
    NonNumeric,
    Minimal,
    None,
}

/// Which blanks outside quotes are no part of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    None,
    Leading,
    Surrounding,
}

/// One character, as UTF-8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub character: char,
    bytes: [u8; 4],
    length: u8,
}

impl Symbol {
    pub fn new(character: char) -> Self {
        let mut bytes = [0; 4];
        let length = character.encode_utf8(&mut bytes).len() as u8;
        Self { character, bytes, length }
    }

    #[inline(always)]
    pub fn width(self) -> usize {
        self.length.into()
    }

    #[inline(always)]
    pub fn first_byte(self) -> u8 {
        self.bytes[0]
    }

    #[inline(always)]
    pub fn begins(&self, text: &[u8]) -> bool {
        text.first() == Some(&self.bytes[0]) && (self.length == 1 || text.starts_with(self.bytes()))
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        if self.length == 1 { out.push(self.bytes[0]) } else { out.extend_from_slice(self.bytes()) }
    }

    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.width()]
    }
}

impl Dialect {
    /// RFC 4180 with Unix line ends, which is also what PostgreSQL's COPY reads.
    pub fn plain(delimiter: char) -> Self {
        Self {
            delimiter: Symbol::new(delimiter),
            quote: Some(Symbol::new('"')),
            escape: None,
            null: String::new(),
            empty_is_null: true,
            line_end: "\n".into(),
            quote_mode: QuoteMode::Minimal,
            skips_empty_lines: false,
            padding: Padding::None,
            trims: false,
        }
    }

    /// One of ReplicaDB's formats, by its name in upper case.
    pub fn named(name: &str) -> Option<Self> {
        use QuoteMode::{AllNonNull, Minimal};
        let (quote, backslash) = (Some('"'), Some('\\'));
        let (delimiter, quote, escape, null, line_end, quote_mode, skips_empty_lines) = match name {
            "DEFAULT" => (',', quote, None, "", "\r\n", Minimal, true),
            "RFC4180" | "EXCEL" => (',', quote, None, "", "\r\n", Minimal, false),
            "TDF" => ('\t', quote, None, "", "\r\n", Minimal, true),
            "INFORMIX_UNLOAD" => ('|', quote, backslash, "", "\n", Minimal, true),
            "INFORMIX_UNLOAD_CSV" => (',', quote, None, "", "\n", Minimal, true),
            "MONGODB_CSV" | "MONGO_CSV" => (',', quote, quote, "", "\r\n", Minimal, true),
            "MONGODB_TSV" | "MONGO_TSV" => ('\t', quote, quote, "", "\r\n", Minimal, true),
            "MYSQL" => ('\t', None, backslash, "\\N", "\n", AllNonNull, false),
            "ORACLE" => (',', quote, backslash, "\\N", "\n", Minimal, false),
            "POSTGRESQL_CSV" => (',', quote, quote, "", "\n", AllNonNull, false),
            "POSTGRESQL_TEXT" => ('\t', quote, backslash, "\\N", "\n", AllNonNull, false),
            _ => return None,
        };
        Some(Self {
            quote: quote.map(Symbol::new),
            escape: escape.map(Symbol::new),
            null: null.into(),
            line_end: line_end.into(),
            quote_mode,
            skips_empty_lines,
            padding: if name == "TDF" { Padding::Surrounding } else { Padding::None },
            trims: name == "ORACLE",
            ..Self::plain(delimiter)
        })
    }

    pub const NAMES: &str = "DEFAULT, RFC4180, EXCEL, TDF, INFORMIX_UNLOAD, INFORMIX_UNLOAD_CSV, MONGODB_CSV, \
        MONGODB_TSV, MYSQL, ORACLE, POSTGRESQL_CSV or POSTGRESQL_TEXT";

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        [Some(self.delimiter), self.quote, self.escape].into_iter().flatten()
    }

    /// The first byte of everything that has a meaning in a record.
    pub fn special_bytes(&self) -> [u8; 5] {
        let first_byte = |symbol: Option<Symbol>| symbol.map_or(b'\n', Symbol::first_byte);
        [b'\n', b'\r', self.delimiter.first_byte(), first_byte(self.quote), first_byte(self.escape)]
    }

    /// Whether the NULL text is NULL even in quotes, since text that looks the same has its escape doubled.
    pub fn has_escaped_null(&self) -> bool {
        self.escape.is_some_and(|escape| escape.begins(self.null.as_bytes()))
    }

    /// Refuses rules under which a file could not be read.
    pub fn check(&self) -> Result<()> {
        let holds =
            |symbol: Option<Symbol>| symbol.is_some_and(|symbol| self.null.contains(symbol.character));
        let problem = if self.symbols().any(|symbol| matches!(symbol.character, '\r' | '\n')) {
            "the delimiter, the quote and the escape cannot be a line break"
        } else if [self.quote, self.escape].contains(&Some(self.delimiter)) {
            "the delimiter cannot be the same as the quote or the escape"
        } else if self.escape.is_some() && self.symbols().any(|symbol| "rntbf".contains(symbol.character)) {
            "where there is an escape, the letters r, n, t, b and f cannot be the delimiter, quote or escape"
        } else if holds(Some(self.delimiter)) || holds(self.quote) || self.null.contains(['\r', '\n']) {
            "the NULL text cannot hold the delimiter, the quote or a line break"
        } else if self.escape.is_some_and(|escape| self.null.ends_with(escape.character)) {
            "the NULL text cannot end with the escape"
        } else {
            return Ok(());
        };
        Err(Error::usage(problem))
    }
}

/// A space or a control character, as Java's `trim` has it.
#[inline(always)]
pub fn is_blank(byte: u8) -> bool {
    byte <= b' '
}

/// Where the text starts and ends without its blanks.
pub fn trimmed(text: &[u8]) -> std::ops::Range<usize> {
    let start = text.iter().position(|&byte| !is_blank(byte)).unwrap_or(text.len());
    start..text.iter().rposition(|&byte| !is_blank(byte)).map_or(start, |last| last + 1)
}
