//! What a driver's types mean, as far as JDBC itself says.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::value::{Date, MICROS_PER_DAY};
use rowferry_core::{ColumnType, Error, Guard, Kind, Limits, Result};
use rowferry_sql::Row;

use crate::{Tag, integer, is_true, text};

/// As in `java.sql.Types`.
pub mod code {
    pub const BIT: i64 = -7;
    pub const BOOLEAN: i64 = 16;
    pub const TINYINT: i64 = -6;
    pub const SMALLINT: i64 = 5;
    pub const INTEGER: i64 = 4;
    pub const BIGINT: i64 = -5;
    pub const REAL: i64 = 7;
    pub const FLOAT: i64 = 6;
    pub const DOUBLE: i64 = 8;
    pub const NUMERIC: i64 = 2;
    pub const DECIMAL: i64 = 3;
    pub const CHAR: i64 = 1;
    pub const NCHAR: i64 = -15;
    pub const VARCHAR: i64 = 12;
    pub const NVARCHAR: i64 = -9;
    pub const LONGVARCHAR: i64 = -1;
    pub const LONGNVARCHAR: i64 = -16;
    pub const CLOB: i64 = 2005;
    pub const NCLOB: i64 = 2011;
    pub const BINARY: i64 = -2;
    pub const VARBINARY: i64 = -3;
    pub const LONGVARBINARY: i64 = -4;
    pub const BLOB: i64 = 2004;
    pub const DATE: i64 = 91;
    pub const TIME: i64 = 92;
    pub const TIMESTAMP: i64 = 93;
    pub const TIMESTAMP_WITH_TIMEZONE: i64 = 2014;
    pub const OTHER: i64 = 1111;
    /// A Java object, a struct, an array, a reference and a cursor, whose text says nothing sure about them.
    pub const WITHOUT_TEXT: [i64; 5] = [2000, 2002, 2003, 2006, 2012];
}

/// A size from which a type counts as unbounded.
pub const UNBOUNDED: i64 = 1_000_000_000;

/// A column as `ResultSetMetaData` has it.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub label: String,
    pub code: i64,
    pub name: String,
    pub precision: i64,
    pub scale: i64,
    pub is_signed: bool,
}

/// Which of the getters and setters for a [`Tag`] are used, as in `Column.java`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// The plain ones. Dates and times are `java.time` objects, as in all manners but the next two.
    Modern,
    /// They are `java.sql` objects, with a calendar that is in UTC and Gregorian for all time.
    ByCalendar,
    /// For an unknown driver, which is tried both ways.
    Cautious,
    /// Text is set by `setNString`.
    National,
    /// Text and bytes are got from a `Clob` or `Blob`, which is then freed, and are set as streams.
    Large,
    /// Text is got and set as `SQLXML`.
    Xml,
    /// Each value is set by `setObject` with the passage's code, which may be a vendor's own.
    ByCode,
    /// Text is got by `getBytes`, from a driver that then hands over the UTF-8 that it received.
    Utf8,
}

/// How a column's values pass the driver.
#[derive(Clone, Copy, Debug)]
pub struct Passage {
    /// One of [`code`], for binding NULL.
    pub code: i64,
    /// Chooses the getter. With `Text`, numbers and times are bound as text too.
    pub tag: Tag,
    pub manner: Manner,
}

/// How a connector understands a driver's columns.
pub trait Types {
    /// What text from the driver is parsed as.
    fn kind(&self, declared: &Declared) -> Kind;

    /// `None` if its values cannot pass exactly.
    fn passage(&self, declared: &Declared) -> Option<Passage>;

    /// Whether a warning that a row's value was cut or lost stops the read. Asking for them slows some drivers.
    fn heeds_warnings(&self) -> bool {
        false
    }

    fn passages(&self, declared: &[Declared]) -> Result<Vec<Passage>> {
        let passage = |declared: &Declared| {
            self.passage(declared).ok_or_else(|| {
                let Declared { label, name, .. } = declared;
                Error::usage(format!(
                    "the column {label} is of the type {name}, which has no exact form in JDBC"
                ))
                .with_selection_hint(
                    "leave it out with --exclude-column, or turn it into text with --columns",
                )
            })
        };
        declared.iter().map(passage).collect()
    }
}

/// Takes a driver at its word.
pub struct Standard;

impl Types for Standard {
    fn kind(&self, declared: &Declared) -> Kind {
        declared.kind()
    }

    fn passage(&self, declared: &Declared) -> Option<Passage> {
        declared.passage(&declared.kind(), Manner::Modern)
    }
}

impl Declared {
    pub(crate) fn of(row: &Row) -> Self {
        let [label, name] = [1, 3].map(|number| text(row, number).to_owned());
        let [code, precision, scale] = [2, 4, 5].map(|number| integer(row, number));
        Self { label, code, name, precision, scale, is_signed: is_true(row, 6) }
    }

    pub fn size(&self) -> Option<u32> {
        Some(self.precision).filter(|size| (1..UNBOUNDED).contains(size)).map(|size| size as u32)
    }

    pub fn kind(&self) -> Kind {
        use code::*;
        let int = |bits| Kind::Int { bits, signed: self.is_signed };
        let precision = self.scale.clamp(0, 6) as u8;
        match self.code {
            _ if self.name.to_ascii_uppercase().starts_with("INTERVAL") => Kind::Other,
            _ if self.name.eq_ignore_ascii_case("UUID") => Kind::Uuid,
            BOOLEAN => Kind::Bool,
            BIT if self.precision <= 1 => Kind::Bool,
            TINYINT => int(8),
            SMALLINT => int(16),
            INTEGER => int(32),
            BIGINT => int(64),
            REAL => Kind::Float32,
            FLOAT | DOUBLE => Kind::Float64,
            // Oracle gives the scale -127 to a number that has none.
            NUMERIC | DECIMAL if self.precision <= 0 || self.scale == -127 || self.name == "DECFLOAT" => {
                Kind::Numeric
            }
            NUMERIC | DECIMAL => Kind::Decimal {
                precision: self.precision.min(u16::MAX.into()) as u16,
                scale: self.scale.clamp(i16::MIN.into(), i16::MAX.into()) as i16,
            },
            CHAR | NCHAR => Kind::Text { max_chars: self.size(), padded: true },
            VARCHAR | NVARCHAR | LONGVARCHAR | LONGNVARCHAR | CLOB | NCLOB => {
                Kind::Text { max_chars: self.size(), padded: false }
            }
            BINARY => Kind::Bytes { max_bytes: self.size(), padded: self.size().is_some() },
            VARBINARY | LONGVARBINARY | BLOB => Kind::Bytes { max_bytes: self.size(), padded: false },
            DATE => Kind::Date,
            TIME => Kind::Time { precision },
            TIMESTAMP => Kind::Timestamp { precision },
            TIMESTAMP_WITH_TIMEZONE => Kind::Instant { precision },
            _ => Kind::Other,
        }
    }

    /// The type in DDL.
    pub fn spelling(&self, kind: &Kind) -> String {
        use code::*;
        let Self { name, precision, scale, .. } = self;
        let is_sized =
            matches!(self.code, CHAR | NCHAR | VARCHAR | NVARCHAR | BINARY | VARBINARY | CLOB | BLOB);
        match kind {
            Kind::Text { .. } | Kind::Bytes { .. } if name.contains("()") => {
                name.replace("()", &format!("({})", (*precision).max(1)))
            }
            Kind::Text { .. } | Kind::Bytes { .. } if is_sized => format!("{name}({})", (*precision).max(1)),
            Kind::Bits { .. } => format!("{name}({precision})"),
            Kind::Decimal { .. } => format!("{name}({precision},{scale})"),
            Kind::Time { .. } | Kind::Timestamp { .. } | Kind::Instant { .. } => match name.split_once(' ') {
                Some((first, rest)) => format!("{first}({scale}) {rest}"),
                None => format!("{name}({scale})"),
            },
            _ => name.clone(),
        }
    }

    /// With the limits that most databases have.
    pub fn standard(&self, engine: &'static str, kind: Kind) -> ColumnType {
        let days = day(1, 1, 1)..=day(9999, 12, 31);
        let range = match kind {
            Kind::Time { .. } => Some(0..=MICROS_PER_DAY - 1),
            _ => within(&kind, days),
        };
        let guard =
            self.lacks_text().then(|| refusing(Refusal::new("cannot be written to this type through JDBC")));
        let limits = Limits { no_non_finite: true, no_zero_dates: true, range, guard, ..Limits::default() };
        let spelling = self.spelling(&kind);
        ColumnType::new(kind).with_limits(limits).with_native(engine, spelling)
    }

    pub fn lacks_text(&self) -> bool {
        code::WITHOUT_TEXT.contains(&self.code)
    }

    /// By the getter that JDBC has for the kind.
    pub fn passage(&self, kind: &Kind, manner: Manner) -> Option<Passage> {
        let tag = match kind {
            _ if self.lacks_text() => return None,
            Kind::Int { .. } => Tag::Long,
            Kind::Float32 => Tag::Float,
            Kind::Float64 => Tag::Double,
            Kind::Decimal { .. } | Kind::Numeric => Tag::Decimal,
            Kind::Bytes { .. } => Tag::Bytes,
            Kind::Date => Tag::Date,
            Kind::Time { .. } => Tag::Time,
            Kind::Timestamp { .. } => Tag::Timestamp,
            Kind::Instant { .. } => Tag::Instant,
            _ => Tag::Text,
        };
        Some(Passage { code: self.code, tag, manner })
    }
}

pub fn day(year: i32, month: u32, day: u32) -> i64 {
    Date::from_parts(year, month, day).expect("a real date").0.into()
}

/// These days in the kind's own units, if it has a date.
pub fn within(kind: &Kind, days: RangeInclusive<i64>) -> Option<RangeInclusive<i64>> {
    let unit = if *kind == Kind::Date { 1 } else { MICROS_PER_DAY };
    kind.has_date().then(|| days.start() * unit..=(days.end() + 1) * unit - 1)
}

pub fn refusing(refusal: Refusal) -> Guard {
    Arc::new(move |_| Err(refusal))
}
