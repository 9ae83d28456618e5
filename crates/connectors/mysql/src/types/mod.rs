//! MySQL's types in the shared model. Tables, results and created columns all go by way of a declaration.

mod altered;
mod collation;
mod created;
mod guards;
mod json;
mod named;
mod result;

pub use altered::altered;
pub use collation::{Charset, spelt_out};
pub use created::created;
pub use guards::FixedFloat;
pub use named::{exactly_compared, named};
pub use result::result_declaration;
use rowferry_core::value::{Date, MICROS_PER_DAY, MICROS_PER_SECOND};
use rowferry_core::{ColumnType, Error, Kind, Limits, Result};

use crate::ENGINE;
use crate::server::Server;

/// 0001-01-01 and 9999-12-31.
const FIRST_DAY: Date = Date(-730_119);
const LAST_DAY: Date = Date(2_921_939);
/// 1970-01-01 in seconds, from which TIMESTAMP counts.
pub const UNIX_EPOCH: i64 = -rowferry_core::value::EPOCH_SECONDS;
/// 838:59:59.
const LONGEST_TIME: i64 = 3_020_399 * MICROS_PER_SECOND;

/// A type as DDL spells it: `name[(arguments)] [attributes] [COLLATE collation]`.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    /// All but the collation.
    pub body: &'a str,
    pub name: &'a str,
    arguments: &'a str,
    attributes: &'a str,
    pub collation: Option<&'a str>,
}

impl<'a> Declared<'a> {
    pub fn parse(declaration: &'a str) -> Self {
        let (body, collation) = match declaration.rsplit_once(" COLLATE ") {
            Some((body, collation)) if !collation.contains(')') => (body, Some(collation)),
            _ => (declaration, None),
        };
        let (name, rest) = body.split_at(body.find(['(', ' ']).unwrap_or(body.len()));
        let bracketed = rest.strip_prefix('(').and_then(|rest| rest.rsplit_once(')'));
        let (arguments, attributes) = bracketed.unwrap_or(("", rest));
        Self { body, name, arguments, attributes, collation }
    }

    /// The declaration of a column that comes from MySQL or MariaDB.
    pub fn of(column_type: &'a ColumnType) -> Option<Self> {
        column_type.native_in(ENGINE).map(Self::parse)
    }

    pub fn charset(&self) -> Option<Charset<'a>> {
        self.collation.map(Charset::of)
    }

    pub fn is_geometry(&self) -> bool {
        let shape = self.name.trim_start_matches("multi");
        matches!(shape, "point" | "linestring" | "polygon") || shape.starts_with("geom")
    }

    pub fn number<T: std::str::FromStr>(&self, position: usize) -> Option<T> {
        self.arguments.split(',').nth(position)?.parse().ok()
    }

    pub fn is_unsigned(&self) -> bool {
        self.attributes.contains("unsigned")
    }

    /// The labels of an ENUM or a SET.
    pub fn labels(&self) -> Vec<String> {
        let (mut labels, mut characters) = (Vec::new(), self.arguments.chars().peekable());
        while characters.any(|character| character == '\'') {
            let mut label = String::new();
            while let Some(character) = characters.next() {
                label.push(match character {
                    '\'' if characters.next_if_eq(&'\'').is_none() => break,
                    '\\' => match characters.next() {
                        Some('0') => '\0',
                        Some('n') => '\n',
                        Some('r') => '\r',
                        escaped => escaped.unwrap_or('\\'),
                    },
                    _ => character,
                });
            }
            labels.push(label);
        }
        labels
    }

    /// The catalog shows `?` for a character past U+FFFF, and bytes in a form of its own.
    pub fn has_uncertain_labels(&self) -> bool {
        matches!(self.name, "enum" | "set")
            && self.charset().is_none_or(|charset| charset.0 == "binary" || self.arguments.contains('?'))
    }

    /// The most bytes of a BLOB or TEXT type; none for the largest, which holds more than any packet.
    fn capacity(&self) -> Option<u32> {
        match self.name {
            "tinytext" | "tinyblob" => Some(0xff),
            "text" | "blob" => Some(0xffff),
            "mediumtext" | "mediumblob" => Some(0xff_ffff),
            _ => None,
        }
    }

    fn kind(&self, server: &Server) -> Kind {
        let int = |bits| Kind::Int { bits, signed: !self.is_unsigned() };
        let precision = self.number(0).unwrap_or(0).min(6);
        match self.name {
            "tinyint" => int(8),
            "smallint" | "year" => int(16),
            "mediumint" => int(24),
            "int" => int(32),
            "bigint" => int(64),
            "decimal" => {
                Kind::Decimal { precision: self.number(0).unwrap_or(10), scale: self.number(1).unwrap_or(0) }
            }
            "float" => Kind::Float32,
            "double" => Kind::Float64,
            "bit" => Kind::Bits { width: self.number(0).or(Some(1)), varying: false },
            "date" => Kind::Date,
            "time" => Kind::Duration { precision },
            "datetime" => Kind::Timestamp { precision },
            "timestamp" => Kind::Instant { precision },
            "char" | "varchar" => Kind::Text { max_chars: self.number(0), padded: self.name == "char" },
            "tinytext" | "text" | "mediumtext" | "longtext" | "set" => Kind::TEXT,
            "enum" if self.has_uncertain_labels() => Kind::TEXT,
            "enum" => Kind::Enum { labels: self.labels() },
            "json" => Kind::Json { normalized: !server.is_mariadb },
            "uuid" => Kind::Uuid,
            "binary" | "varbinary" => {
                Kind::Bytes { max_bytes: self.number(0), padded: self.name == "binary" }
            }
            "tinyblob" | "blob" | "mediumblob" | "longblob" => {
                Kind::Bytes { max_bytes: self.capacity(), padded: false }
            }
            "vector" => {
                let max_bytes = self.number::<u16>(0).map(|floats| u32::from(floats) * 4);
                Kind::Bytes { max_bytes, padded: false }
            }
            _ if self.is_geometry() => Kind::BYTES,
            _ => Kind::Other,
        }
    }

    fn limits(&self, kind: &Kind, server: &Server) -> Limits {
        let (first_day, last_day) = (i64::from(FIRST_DAY.0), i64::from(LAST_DAY.0));
        let all_days = first_day * MICROS_PER_DAY..=(last_day + 1) * MICROS_PER_DAY - 1;
        let range = match kind {
            Kind::Date => Some(first_day..=last_day),
            Kind::Timestamp { .. } => Some(all_days),
            Kind::Instant { .. } if server.is_oceanbase => Some(all_days),
            Kind::Instant { .. } => {
                let seconds = if server.is_mariadb_from([11, 5, 0]) { 1 << 32 } else { 1 << 31 };
                Some((UNIX_EPOCH + 1) * MICROS_PER_SECOND..=(UNIX_EPOCH + seconds) * MICROS_PER_SECOND - 1)
            }
            Kind::Duration { .. } => {
                let longest = LONGEST_TIME + if server.is_mariadb { MICROS_PER_SECOND - 1 } else { 0 };
                Some(-longest..=longest)
            }
            _ => None,
        };
        Limits {
            no_non_finite: true,
            // In another character set only the server knows a text's size, and it warns of any cut.
            max_bytes: self
                .capacity()
                .filter(|_| self.charset().is_some_and(Charset::is_utf8))
                .map(u64::from),
            range,
            guard: guards::guard(self, server),
            ..Limits::default()
        }
    }
}

pub fn column_type(declaration: &str, server: &Server) -> ColumnType {
    let declared = Declared::parse(declaration);
    let kind = declared.kind(server);
    let limits = declared.limits(&kind, server);
    ColumnType::new(kind).with_limits(limits).with_native(ENGINE, declaration)
}

/// A lenient server stores an invalid member of an ENUM as the empty text, which can be read but not written.
pub fn source_type(declaration: &str, server: &Server) -> ColumnType {
    let mut column_type = column_type(declaration, server);
    if let Kind::Enum { labels } = &mut column_type.kind
        && !labels.iter().any(String::is_empty)
    {
        labels.push(String::new());
    }
    column_type
}

pub fn is_latin1(column_type: &ColumnType) -> bool {
    Declared::of(column_type).and_then(|declared| declared.charset()).is_some_and(|own| own.0 == "latin1")
}

/// Has a latin1 column's bytes read in the character set that they are really in.
pub fn relabel(column_type: &mut ColumnType, charset: rowferry_core::Charset) {
    // Neither latin1 nor the labels that the catalog shows would fit the true text.
    let kind = Some(column_type.kind.clone()).filter(|kind| matches!(kind, Kind::Text { .. }));
    *column_type = ColumnType::new(kind.unwrap_or(Kind::TEXT));
    column_type.charset = Some(charset.through_latin1());
}

/// Names are stored in three-byte UTF-8, where other characters would turn into `?`.
pub fn check_name(name: &str) -> Result<()> {
    if name.chars().any(is_supplementary) {
        return Err(Error::usage(format!("the name {name:?} holds a character that MySQL's names cannot"))
            .with_hint("rename a table with --table SOURCE=SINK, and a column with --columns 'old AS new'"));
    }
    Ok(())
}

fn is_supplementary(character: char) -> bool {
    character > '\u{ffff}'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_may_look_like_the_rest_of_a_declaration() {
        let declared = Declared::parse(r"enum('a) unsigned COLLATE b','it''s, \\n\n','') COLLATE latin1_bin");
        assert_eq!(declared.labels(), ["a) unsigned COLLATE b", "it's, \\n\n", ""]);
        assert_eq!((declared.collation, declared.is_unsigned()), (Some("latin1_bin"), false));
    }

    #[test]
    fn the_calendar_runs_from_year_1_to_year_9999() {
        assert_eq!([FIRST_DAY.parts(), LAST_DAY.parts()], [(1, 1, 1), (9999, 12, 31)]);
        assert_eq!(Date((UNIX_EPOCH / 86_400) as i32).parts(), (1970, 1, 1));
    }
}
