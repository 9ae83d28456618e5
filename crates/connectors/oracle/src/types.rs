//! Oracle's types: how they are spelt, what they mean, and what they would change without a word.

use std::fmt;
use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::Digits;
use rowferry_core::{ColumnType, Guard, Kind, Lexis, Limits, Token, Value, tokens};

use crate::charset::Repertoire;
use crate::temporal;

pub const ENGINE: &str = "oracle";

const EMPTY: Refusal = Refusal::unless(Loss::Empty, "is empty, which Oracle would store as NULL");
const OUT_OF_RANGE: Refusal = Refusal::new("is out of range");
const TOO_FINE: Refusal = Refusal::unless(Loss::Round, "has more digits than fit");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    None,
    /// Each value has an offset or a region.
    Own,
    /// Values are instants.
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Number,
    Decimal {
        precision: u16,
        scale: i16,
    },
    /// A NUMBER of so many binary digits.
    Float(u16),
    BinaryFloat,
    BinaryDouble,
    Boolean,
    Text {
        size: u32,
        is_fixed: bool,
        is_national: bool,
        counts_bytes: bool,
    },
    Clob {
        is_national: bool,
    },
    Long,
    Raw(u32),
    Blob,
    LongRaw,
    Date,
    Timestamp {
        digits: u8,
        zone: Zone,
    },
    Months {
        leading: u8,
    },
    Days {
        leading: u8,
        digits: u8,
    },
    Rowid,
    Xml,
    Json,
    Geometry,
}

impl Type {
    pub const CLOB: Self = Self::Clob { is_national: false };

    pub fn varchar(size: u32) -> Self {
        Self::Text { size, is_fixed: false, is_national: false, counts_bytes: false }
    }

    /// `None` for a type that is not copied, such as an object's.
    pub fn of(column: &ColumnType) -> Option<Self> {
        Self::parse(column.native_in(ENGINE)?)
    }

    /// Reads a type as DDL or the catalog spells it.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut words, mut numbers, mut sign) = (Vec::new(), Vec::new(), 1);
        for (token, _) in tokens(text, Lexis::STANDARD)? {
            match token {
                Token::Word(word) => words.push(word.to_ascii_uppercase()),
                Token::Number(digits) => {
                    numbers.push(std::mem::replace(&mut sign, 1) * digits.parse::<i32>().ok()?)
                }
                _ if token.is("*") => numbers.push(38),
                _ if token.is("-") => sign = -1,
                _ if ["(", ")", ","].iter().any(|symbol| token.is(symbol)) => {}
                _ => return None,
            }
        }
        let words = words.join(" ");
        let small = |place: usize, usual| {
            numbers
                .get(place)
                .map_or(Some(usual), |&given| u8::try_from(given).ok().filter(|&given| given <= 9))
        };
        let size = || u32::try_from(*numbers.first()?).ok().map(|size| size.max(1));
        let text = |is_fixed: bool, is_national: bool| {
            let counts_bytes = !is_national && !words.ends_with(" CHAR");
            Some(Self::Text { size: size().or(is_fixed.then_some(1))?, is_fixed, is_national, counts_bytes })
        };
        let timestamp = |zone| Some(Self::Timestamp { digits: small(0, 6)?, zone });
        let decimal = |precision: i32, scale: i32| {
            let fits = (1..=38).contains(&precision) && (-84..=127).contains(&scale);
            fits.then_some(Self::Decimal { precision: precision as u16, scale: scale as i16 })
        };
        Some(match (&*words, &numbers[..]) {
            ("NUMBER", []) => Self::Number,
            ("INTEGER" | "INT", []) => decimal(38, 0)?,
            ("NUMBER" | "DECIMAL" | "NUMERIC", &[precision]) => decimal(precision, 0)?,
            ("NUMBER" | "DECIMAL" | "NUMERIC", &[precision, scale]) => decimal(precision, scale)?,
            ("FLOAT", []) => Self::Float(126),
            ("FLOAT", &[bits @ 1..=126]) => Self::Float(bits as u16),
            ("BINARY_FLOAT", []) => Self::BinaryFloat,
            ("BINARY_DOUBLE", []) => Self::BinaryDouble,
            ("BOOLEAN", []) => Self::Boolean,
            ("CHAR" | "CHAR BYTE" | "CHAR CHAR", _) => text(true, false)?,
            ("VARCHAR" | "VARCHAR2" | "VARCHAR2 BYTE" | "VARCHAR2 CHAR", _) => text(false, false)?,
            ("NCHAR", _) => text(true, true)?,
            ("NVARCHAR2", _) => text(false, true)?,
            ("CLOB", []) => Self::CLOB,
            ("NCLOB", []) => Self::Clob { is_national: true },
            ("LONG", []) => Self::Long,
            ("RAW", _) => Self::Raw(size()?),
            ("BLOB", []) => Self::Blob,
            ("LONG RAW", []) => Self::LongRaw,
            ("DATE", []) => Self::Date,
            ("TIMESTAMP", _) => timestamp(Zone::None)?,
            ("TIMESTAMP WITH TIME ZONE", _) => timestamp(Zone::Own)?,
            ("TIMESTAMP WITH LOCAL TIME ZONE", _) => timestamp(Zone::Local)?,
            ("INTERVAL YEAR TO MONTH", _) => Self::Months { leading: small(0, 2)? },
            ("INTERVAL DAY TO SECOND", [] | [_, _]) => {
                Self::Days { leading: small(0, 2)?, digits: small(1, 6)? }
            }
            ("ROWID" | "UROWID", _) => Self::Rowid,
            ("XMLTYPE", []) => Self::Xml,
            ("JSON", []) => Self::Json,
            ("SDO_GEOMETRY", []) => Self::Geometry,
            _ => return None,
        })
    }

    /// Whether it tells an empty value from NULL.
    pub fn is_lob(self) -> bool {
        matches!(self, Self::Clob { .. } | Self::Blob)
    }

    /// Whether its values may be of any size.
    pub fn is_long(self) -> bool {
        self.is_lob() || self.is_document() || matches!(self, Self::Long | Self::LongRaw)
    }

    /// Whether the server makes it of text, and text of it.
    pub fn is_document(self) -> bool {
        matches!(self, Self::Xml | Self::Json | Self::Geometry)
    }

    pub fn is_national(self) -> bool {
        matches!(self, Self::Text { is_national: true, .. } | Self::Clob { is_national: true })
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Decimal { precision: ..=4, scale: 0 } => Kind::Int { bits: 16, signed: true },
            Self::Decimal { precision: ..=9, scale: 0 } => Kind::Int { bits: 32, signed: true },
            Self::Decimal { precision: ..=18, scale: 0 } => Kind::INT64,
            Self::Decimal { precision, scale } => Kind::Decimal { precision, scale },
            Self::Number | Self::Float(_) => Kind::Numeric,
            Self::BinaryFloat => Kind::Float32,
            Self::BinaryDouble => Kind::Float64,
            Self::Boolean => Kind::Bool,
            Self::Text { size, is_fixed, .. } => Kind::Text { max_chars: Some(size), padded: is_fixed },
            Self::Clob { .. } | Self::Long => Kind::TEXT,
            Self::Rowid => Kind::Text { max_chars: Some(4000), padded: false },
            Self::Raw(size) => Kind::Bytes { max_bytes: Some(size), padded: false },
            Self::Blob | Self::LongRaw => Kind::BYTES,
            Self::Date => Kind::Timestamp { precision: 0 },
            Self::Timestamp { digits: precision @ ..=6, zone: Zone::None } => Kind::Timestamp { precision },
            Self::Timestamp { digits: precision @ ..=6, .. } => Kind::Instant { precision },
            Self::Json => Kind::Json { normalized: true },
            Self::Timestamp { .. } | Self::Months { .. } | Self::Days { .. } | Self::Xml | Self::Geometry => {
                Kind::Other
            }
        }
    }

    pub fn column_type(self, repertoire: Repertoire) -> ColumnType {
        let kind = self.kind();
        let limits = Limits {
            no_non_finite: !matches!(self, Self::BinaryFloat | Self::BinaryDouble),
            no_zero_dates: true,
            max_bytes: match self {
                Self::Text { size, counts_bytes: true, .. } if repertoire.is_utf8() => Some(size.into()),
                _ => None,
            },
            guard: self.guard(repertoire),
            ..Limits::default()
        };
        ColumnType::new(kind).with_limits(limits).with_native(ENGINE, self.to_string())
    }

    fn guard(self, repertoire: Repertoire) -> Option<Guard> {
        let unless = |holds: bool, refusal| if holds { Ok(()) } else { Err(refusal) };
        Some(match self {
            Self::Decimal { precision: precision @ ..=18, scale: 0 } => {
                let bound = 10u64.pow(precision.into());
                Arc::new(move |value| {
                    unless(!matches!(value, Value::Int(int) if int.unsigned_abs() >= bound), OUT_OF_RANGE)
                })
            }
            Self::Number => Arc::new(|value| check_number(value, 40)),
            Self::Float(bits) => {
                Arc::new(move |value| check_number(value, (i64::from(bits) * 30_103 + 99_999) / 100_000))
            }
            Self::BinaryFloat | Self::BinaryDouble => Arc::new(move |value| {
                let float = match value {
                    Value::Float32(float) => float.into(),
                    Value::Float64(float) => float,
                    _ => 0.0,
                };
                unless(
                    float != 0.0 || float.is_sign_positive(),
                    Refusal::unless(Loss::Round, "would lose its sign"),
                )
            }),
            Self::Date => Arc::new(|value| temporal::check_moment(value, 0)),
            Self::Timestamp { digits, .. } => Arc::new(move |value| temporal::check_moment(value, digits)),
            Self::Months { .. } | Self::Days { .. } => {
                Arc::new(move |value| temporal::check_interval(value, self))
            }
            Self::Decimal { .. } | Self::Boolean | Self::Blob => return None,
            _ => {
                let holds_all = matches!(self, Self::Text { is_national: true, .. });
                Arc::new(move |value| match value {
                    Value::Text([]) | Value::Bytes([]) => unless(self.is_lob(), EMPTY),
                    Value::Text(text) => unless(
                        holds_all || repertoire.holds(text),
                        Refusal::new("has a character that the database's character set may lack"),
                    ),
                    _ => Ok(()),
                })
            }
        })
    }
}

/// A NUMBER has twenty digits to the base 100, and lies from 1e-130 to below 1e126.
fn check_number(value: Value<'_>, most_digits: i64) -> Result<(), Refusal> {
    let Value::Number(text) = value else { return Ok(()) };
    match Digits::parse(text).and_then(|digits| digits.span()) {
        Some((126.., _) | (..-130, _)) => Err(OUT_OF_RANGE),
        Some((highest, lowest))
            if highest - lowest >= most_digits || highest.div_euclid(2) - lowest.div_euclid(2) >= 20 =>
        {
            Err(TOO_FINE)
        }
        _ => Ok(()),
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number => write!(out, "NUMBER"),
            Self::Decimal { precision, scale: 0 } => write!(out, "NUMBER({precision})"),
            Self::Decimal { precision, scale } => write!(out, "NUMBER({precision},{scale})"),
            Self::Float(bits) => write!(out, "FLOAT({bits})"),
            Self::BinaryFloat => write!(out, "BINARY_FLOAT"),
            Self::BinaryDouble => write!(out, "BINARY_DOUBLE"),
            Self::Boolean => write!(out, "BOOLEAN"),
            Self::Text { size, is_fixed, is_national, counts_bytes } => {
                let name = if is_fixed { "CHAR" } else { "VARCHAR2" };
                match is_national {
                    true => write!(out, "N{name}({size})"),
                    false => write!(out, "{name}({size} {})", if counts_bytes { "BYTE" } else { "CHAR" }),
                }
            }
            Self::Clob { is_national } => write!(out, "{}CLOB", if is_national { "N" } else { "" }),
            Self::Long => write!(out, "LONG"),
            Self::Raw(size) => write!(out, "RAW({size})"),
            Self::Blob => write!(out, "BLOB"),
            Self::LongRaw => write!(out, "LONG RAW"),
            Self::Date => write!(out, "DATE"),
            Self::Timestamp { digits, zone: Zone::None } => write!(out, "TIMESTAMP({digits})"),
            Self::Timestamp { digits, zone: Zone::Own } => write!(out, "TIMESTAMP({digits}) WITH TIME ZONE"),
            Self::Timestamp { digits, zone: Zone::Local } => {
                write!(out, "TIMESTAMP({digits}) WITH LOCAL TIME ZONE")
            }
            Self::Months { leading } => write!(out, "INTERVAL YEAR({leading}) TO MONTH"),
            Self::Days { leading, digits } => write!(out, "INTERVAL DAY({leading}) TO SECOND({digits})"),
            Self::Rowid => write!(out, "UROWID"),
            Self::Xml => write!(out, "XMLTYPE"),
            Self::Json => write!(out, "JSON"),
            Self::Geometry => write!(out, "SDO_GEOMETRY"),
        }
    }
}

/// The type of this name. One that is not copied takes only NULL.
pub fn column_type(name: &str, repertoire: Repertoire) -> ColumnType {
    Type::parse(name).map(|known| known.column_type(repertoire)).unwrap_or_else(|| {
        let guard = Some(rowferry_jvm::refusing(Refusal::new("cannot be written to a column of this type")));
        ColumnType::new(Kind::Other)
            .with_limits(Limits { guard, ..Limits::default() })
            .with_native(ENGINE, name)
    })
}

/// Spells a type from the parts that the catalog or a driver gives. `size` is that of text or bytes.
pub fn spell(name: &str, size: i64, precision: Option<i64>, scale: Option<i64>) -> String {
    const FLOATING: i64 = -127;
    let (given, digits) = (precision.filter(|&given| given > 0), scale.unwrap_or(6));
    match (name, given, scale) {
        ("NUMBER", Some(bits), Some(FLOATING)) | ("FLOAT", Some(bits), _) => format!("FLOAT({bits})"),
        ("NUMBER", Some(precision), _) => format!("NUMBER({precision},{})", scale.unwrap_or(0)),
        // Where a driver has no precision it gives 0, and then the scale means nothing.
        ("NUMBER", None, Some(scale)) if precision.is_none() => format!("NUMBER(*,{scale})"),
        ("CHAR" | "VARCHAR2", ..) => format!("{name}({size} CHAR)"),
        ("NCHAR" | "NVARCHAR2" | "RAW", ..) => format!("{name}({size})"),
        ("TIMESTAMP" | "TIMESTAMP WITH TIME ZONE" | "TIMESTAMP WITH LOCAL TIME ZONE", ..) => {
            name.replacen("TIMESTAMP", &format!("TIMESTAMP({digits})"), 1)
        }
        ("INTERVALYM" | "INTERVAL YEAR TO MONTH", ..) => Type::Months { leading: 9 }.to_string(),
        ("INTERVALDS" | "INTERVAL DAY TO SECOND", ..) => Type::Days { leading: 9, digits: 9 }.to_string(),
        ("SYS.XMLTYPE" | "PUBLIC.XMLTYPE", ..) => Type::Xml.to_string(),
        ("MDSYS.SDO_GEOMETRY" | "PUBLIC.SDO_GEOMETRY", ..) => Type::Geometry.to_string(),
        _ => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_it_is_spelt() {
        for name in [
            "NUMBER",
            "NUMBER(5,-2)",
            "FLOAT(63)",
            "CHAR(3 BYTE)",
            "CHAR(3 CHAR)",
            "NVARCHAR2(9)",
            "LONG RAW",
            "TIMESTAMP(9) WITH LOCAL TIME ZONE",
            "INTERVAL DAY(3) TO SECOND(0)",
            "INTERVAL YEAR(4) TO MONTH",
        ] {
            assert_eq!(Type::parse(name).unwrap().to_string(), name);
        }
        assert_eq!(["VECTOR", "DATE); DROP TABLE t", "NUMBER(39)", "VARCHAR2"].map(Type::parse), [None; 4]);
        let number =
            |precision, scale| Type::parse(&spell("NUMBER", 22, precision, scale)).unwrap().to_string();
        let spelt = [
            number(None, None),
            number(None, Some(0)),
            number(Some(0), Some(0)),
            number(Some(9), Some(-127)),
        ];
        assert_eq!(spelt, ["NUMBER", "NUMBER(38)", "NUMBER", "FLOAT(9)"]);
    }

    #[test]
    fn a_number_has_twenty_pairs_of_digits() {
        let nines = "9".repeat(39);
        for (text, outcome) in [
            (format!("{nines}9"), Ok(())),
            (format!("9.{nines}"), Err(TOO_FINE)),
            (format!("0.{nines}9"), Ok(())),
            (format!("1{}", "0".repeat(125)), Ok(())),
            (format!("1{}", "0".repeat(126)), Err(OUT_OF_RANGE)),
            (format!("0.{}1", "0".repeat(129)), Ok(())),
            (format!("0.{}1", "0".repeat(130)), Err(OUT_OF_RANGE)),
        ] {
            assert_eq!(check_number(Value::Number(text.as_bytes()), 40), outcome, "{text}");
        }
    }
}
