//! What is selected for each column, and how its fields become values.

use memchr::memmem;
use rowferry_core::value::{Interval, IntervalFormat, Timestamp};
use rowferry_core::{Charset, Collector, Column, Endpoint, Error, Result, Value};

use crate::charset::Repertoire;
use crate::dialect::comparable;
use crate::encode::constructor;
use crate::link::{Fields, Form};
use crate::temporal::{self, DATE_FORMAT, TIMESTAMP_FORMAT, ZONED_FORMAT};
use crate::types::{Type, Zone};

/// What a server or a driver puts for bytes that it cannot decode.
const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();
const INEXACT: &str = "inexact";

/// The user's options for values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub national_charset: Option<Charset>,
    pub replaces_undecodable: bool,
    pub intervals: IntervalFormat,
    pub zones_as_offsets: bool,
}

impl Reading {
    pub fn of(source: &Endpoint) -> Result<Self> {
        Ok(Self {
            national_charset: Charset::national(source)?,
            replaces_undecodable: source.parameter(Endpoint::UNDECODABLE_TEXT).is_some(),
            intervals: IntervalFormat::of(source)?,
            zones_as_offsets: source.switch(Endpoint::ZONES_AS_OFFSETS)?,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    AsItIs,
    Boolean,
    Text(Decoding),
    /// It is followed by its length, since a driver may give NULL for an empty one.
    Clob(Decoding),
    Blob,
    Moment,
    /// One with a zone, or finer than a microsecond.
    MomentAsText,
    Interval,
    Geometry,
}

/// What a replacement character in text means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Decoding {
    /// That it is stored: the bytes come as they are, or are kept in a form that holds no invalid ones.
    Stored,
    /// It cannot have been stored.
    Failed,
    Doubtful,
}

pub struct Decoder {
    /// What to select, over the query's own columns, and in which form each comes.
    pub fields: Vec<(String, Form)>,
    ways: Vec<Way>,
    names: Vec<String>,
    reading: Reading,
    replacements: memmem::Finder<'static>,
    /// Whether the driver puts a replacement character for bytes that it cannot decode, instead of failing.
    pub is_driver_lenient: bool,
    scratch: Vec<u8>,
}

pub fn known_type(column: &Column) -> Result<Type> {
    Type::of(&column.column_type).ok_or_else(|| {
        Error::usage(format!(
            "the column {} is of the type {}, which is not copied",
            column.name, column.column_type
        ))
        .with_selection_hint("leave it out with --exclude-column, or turn it into text with --columns")
    })
}

/// Its JSON, if the server makes the same geometry of that again: the form may round ordinates and reorder elements.
fn exact_geometry(name: &str) -> String {
    let json = format!("SDO_UTIL.TO_JSON({name})");
    let again = format!("{}({json})", constructor(Type::Geometry));
    let [stored, again] = [name, &again].map(|value| comparable(value, Some(Type::Geometry)));
    format!(
        "CASE WHEN {name} IS NULL THEN NULL WHEN DBMS_LOB.COMPARE({stored}, {again}) = 0 THEN {json} ELSE TO_CLOB('{INEXACT}') END"
    )
}

impl Decoder {
    /// `names` are those of the columns in the query, quoted.
    pub fn new(
        columns: &[Column],
        names: &[String],
        repertoire: Repertoire,
        reading: Reading,
    ) -> Result<Self> {
        let (mut fields, mut ways) = (Vec::new(), Vec::new());
        for (column, name) in columns.iter().zip(names) {
            let (own, plain) = (known_type(column)?, name.clone());
            let decoding = match own {
                _ if own.is_national() => Decoding::Stored,
                _ if !repertoire.is_unicode() => Decoding::Failed,
                Type::Clob { .. } => Decoding::Stored,
                _ => Decoding::Doubtful,
            };
            let is_checked_here = reading.replaces_undecodable && repertoire.is_utf8() && !own.is_national();
            let text = |expression| (expression, Form::Text);
            let (field, way) = match own {
                Type::Decimal { precision: ..=18, scale: 0 } => ((plain, Form::Integer), Way::AsItIs),
                Type::Number | Type::Decimal { .. } | Type::Float(_) => ((plain, Form::Number), Way::AsItIs),
                Type::BinaryFloat => ((plain, Form::Float), Way::AsItIs),
                Type::BinaryDouble => ((plain, Form::Double), Way::AsItIs),
                Type::Boolean => (
                    (format!("CASE WHEN {name} THEN 1 WHEN NOT {name} THEN 0 END"), Form::Integer),
                    Way::Boolean,
                ),
                Type::Text { .. } if column.column_type.charset.is_some() || is_checked_here => {
                    ((format!("UTL_RAW.CAST_TO_RAW({name})"), Form::Bytes), Way::Text(Decoding::Stored))
                }
                Type::Text { .. } | Type::Long => (text(plain), Way::Text(decoding)),
                Type::Clob { .. } => ((plain, Form::Clob), Way::Clob(decoding)),
                Type::Raw(_) | Type::LongRaw => ((plain, Form::Bytes), Way::AsItIs),
                Type::Blob => ((plain, Form::Blob), Way::Blob),
                Type::Date => (text(format!("TO_CHAR({name}, {DATE_FORMAT})")), Way::Moment),
                Type::Timestamp { zone: Zone::Own, .. } => (
                    text(format!("TO_CHAR({name}, {ZONED_FORMAT}) || TO_CHAR({name}, ' TZR')")),
                    Way::MomentAsText,
                ),
                Type::Timestamp { zone: Zone::Local, .. } => (
                    text(format!("TO_CHAR(CAST({name} AS TIMESTAMP(9) WITH TIME ZONE), {ZONED_FORMAT})")),
                    Way::MomentAsText,
                ),
                Type::Timestamp { digits, .. } => {
                    let way = if digits > 6 { Way::MomentAsText } else { Way::Moment };
                    (text(format!("TO_CHAR({name}, {TIMESTAMP_FORMAT})")), way)
                }
                Type::Months { .. } | Type::Days { .. } => (text(format!("TO_CHAR({name})")), Way::Interval),
                Type::Rowid => (text(format!("CAST({name} AS VARCHAR2(4000))")), Way::AsItIs),
                Type::Geometry => ((exact_geometry(name), Form::Clob), Way::Geometry),
                Type::Xml | Type::Json => ((comparable(name, Some(own)), Form::Clob), Way::AsItIs),
            };
            fields.push(field);
            fields.extend(own.is_lob().then(|| (format!("LENGTH({name})"), Form::Integer)));
            ways.push(way);
        }
        let replacements = memmem::Finder::new(REPLACEMENT);
        Ok(Self {
            fields,
            ways,
            names: names.to_vec(),
            reading,
            replacements,
            is_driver_lenient: false,
            scratch: Vec::new(),
        })
    }

    /// Takes one field for each of [`fields`](Self::fields). The row is not ended.
    #[inline]
    pub fn push_row(&mut self, fields: &mut impl Fields, out: &mut Collector<'_>) -> Result<()> {
        for position in 0..self.ways.len() {
            let way = self.ways[position];
            self.scratch.clear();
            match (way, fields.take()?) {
                (Way::Clob(_) | Way::Blob, Value::Null) => out.push(
                    position,
                    match (way, fields.take()?) {
                        (_, Value::Null) => Value::Null,
                        (Way::Blob, Value::Int(0)) => Value::Bytes(&[]),
                        (_, Value::Int(0)) => Value::Text(&[]),
                        _ => {
                            return Err(Error::data(
                                "the driver gave nothing for a large object that has content",
                            ));
                        }
                    },
                ),
                (Way::Clob(decoding), Value::Text(text)) => {
                    self.push_text(position, text, decoding, out)?;
                    fields.take()?;
                }
                (Way::Blob, value) => {
                    out.push(position, value);
                    fields.take()?;
                }
                (Way::Text(decoding), Value::Text(text) | Value::Bytes(text)) => {
                    self.push_text(position, text, decoding, out)?
                }
                (Way::Geometry, Value::Text(text)) if text == INEXACT.as_bytes() => {
                    let name = &self.names[position];
                    return Err(Error::data(format!(
                        "the column {name} has a geometry that Oracle's JSON form would change"
                    ))
                    .with_selection_hint(
                        "leave it out with --exclude-column, or choose another form with --columns",
                    ));
                }
                (Way::Boolean, Value::Int(int)) => out.push(position, Value::Bool(int != 0)),
                (Way::Moment | Way::MomentAsText, Value::Text(text)) => {
                    temporal::respell(text, !self.reading.zones_as_offsets, &mut self.scratch);
                    match (way == Way::Moment).then(|| Timestamp::parse(&self.scratch)).flatten() {
                        Some(parsed) => out.push(position, Value::Timestamp(parsed.value)),
                        None => out.push(position, Value::Text(&self.scratch)),
                    }
                }
                (Way::Interval, Value::Text(text)) => {
                    let interval =
                        str::from_utf8(text).ok().and_then(|text| Interval::parse_sql(text.trim()));
                    let interval = interval
                        .ok_or_else(|| Error::data("the server spelt an interval in an unknown way"))?;
                    interval.write(self.reading.intervals, &mut self.scratch);
                    out.push(position, Value::Text(&self.scratch));
                }
                (_, Value::Int(int)) => out.push(position, Value::Int(int)),
                (_, Value::Decimal(decimal)) => out.push(position, Value::Decimal(decimal)),
                (_, value) => out.push(position, value),
            }
        }
        Ok(())
    }

    #[inline]
    fn push_text(
        &mut self,
        position: usize,
        text: &[u8],
        decoding: Decoding,
        out: &mut Collector<'_>,
    ) -> Result<()> {
        let is_suspect = decoding != Decoding::Stored && !text.is_ascii();
        match is_suspect.then(|| self.replacements.find(text)).flatten() {
            Some(place) if decoding == Decoding::Failed => {
                // It is no longer UTF-8 then, and so is refused or replaced as any such text is.
                self.scratch.extend_from_slice(text);
                self.scratch[place] = 0xff;
                out.push(position, Value::Text(&self.scratch));
            }
            Some(_) if self.is_driver_lenient => {
                return Err(Error::data(format!(
                    "the column {} has the character U+FFFD, which the driver also puts for bytes that it cannot decode",
                    self.names[position]
                ))
                .with_hint(
                    "tell the two apart with --source-charset utf-8 or an oracle:// URL, or accept the character \
                     by selecting TO_CLOB of the column",
                ));
            }
            _ => out.push(position, Value::Text(text)),
        }
        Ok(())
    }
}
