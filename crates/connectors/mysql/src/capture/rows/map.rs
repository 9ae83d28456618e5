//! Checks a table map against the table's definition, and chooses how to read each column.

use rowferry_core::Result;

use super::cells::{Decoder, Form, Plan};
use super::numbers::DecimalForm;
use super::text::{Encoding, most_bytes_per_character};
use crate::capture::shape::{Field, Shape, same_name};
use crate::protocol::{Fields, malformed, wire_type};
use crate::types::{Declared, FixedFloat};

mod log_type {
    pub const TIMESTAMP: u8 = 17;
    pub const DATETIME: u8 = 18;
    pub const TIME: u8 = 19;
    pub const COMPRESSED_BLOB: u8 = 140;
    pub const COMPRESSED_VARCHAR: u8 = 141;
    pub const VECTOR: u8 = 242;
    pub const ENUM: u8 = 247;
    pub const SET: u8 = 248;
    pub const BLOB: u8 = 252;
}

/// A column as a table map describes it.
struct Logged<'a> {
    log_type: u8,
    details: [u8; 2],
    /// This and the labels come only with full row metadata.
    name: Option<&'a [u8]>,
    labels: Option<Vec<&'a [u8]>>,
}

impl Logged<'_> {
    fn is(&self, real_type: u8) -> bool {
        self.log_type == wire_type::STRING && self.details[0] == real_type
    }
}

fn columns(map: &[u8]) -> Result<Vec<Logged<'_>>> {
    const NAMES: u8 = 4;
    const SET_LABELS: u8 = 5;
    const ENUM_LABELS: u8 = 6;
    let mut fields = Fields(map);
    let (types, mut details) = (fields.sized()?, Fields(fields.sized()?));
    let _nullable = fields.bytes(types.len().div_ceil(8))?;
    let column = |&log_type: &u8| {
        let width = match log_type {
            wire_type::VARCHAR | wire_type::BIT | wire_type::DECIMAL | wire_type::STRING => 2,
            log_type::COMPRESSED_VARCHAR => 2,
            wire_type::FLOAT | wire_type::DOUBLE | wire_type::JSON | wire_type::GEOMETRY => 1,
            log_type::TIMESTAMP..=log_type::TIME | log_type::COMPRESSED_BLOB | log_type::VECTOR => 1,
            log_type::BLOB => 1,
            _ => 0,
        };
        Ok(Logged {
            log_type,
            details: (details.little(width)? as u16).to_le_bytes(),
            name: None,
            labels: None,
        })
    };
    let mut columns = types.iter().map(column).collect::<Result<Vec<_>>>()?;
    while !fields.0.is_empty() {
        let (topic, mut values) = (fields.u8()?, Fields(fields.sized()?));
        for column in &mut columns {
            if topic == NAMES {
                column.name = Some(values.sized()?);
            } else if topic == SET_LABELS && column.is(log_type::SET)
                || topic == ENUM_LABELS && column.is(log_type::ENUM)
            {
                column.labels = Some((0..values.length()?).map(|_| values.sized()).collect::<Result<_>>()?);
            }
        }
    }
    Ok(columns)
}

impl Plan {
    /// `map` is a table map from its count of columns on. The inner error says how it differs from the shape.
    pub fn new(map: &[u8], shape: &Shape) -> Result<Result<Self, String>> {
        let logged = columns(map)?;
        if logged.is_empty() {
            return Err(malformed());
        }
        let (visible, hidden) = logged.split_at(shape.fields.len().min(logged.len()));
        let mut decoders = Vec::new();
        for (field, logged) in shape.fields.iter().zip(visible) {
            let is_named = |name| same_name(&String::from_utf8_lossy(name), &field.name);
            match decoder(field, logged).filter(|_| logged.name.is_none_or(is_named)) {
                Some(decoder) => decoders.push(decoder),
                None => return Ok(Err(format!("its column {} is not as the log has it", field.name))),
            }
        }
        // MariaDB hides the period of a versioned table at the end, and then the hashes of long unique keys.
        let mut row_end = shape.fields.iter().position(|field| field.ends_version);
        let period = if shape.is_versioned && row_end.is_none() { 2 } else { 0 };
        let is_expected = |(position, logged): (usize, &Logged<'_>)| match logged.log_type {
            _ if position < period => (logged.log_type, logged.details[0]) == (log_type::TIMESTAMP, 6),
            wire_type::LONGLONG => {
                shape.may_hash && logged.name.is_none_or(|name| name.starts_with(b"DB_ROW_HASH"))
            }
            _ => false,
        };
        if logged.len() < shape.fields.len() + period || !hidden.iter().enumerate().all(is_expected) {
            return Ok(Err("the log has another number of columns for it".to_owned()));
        }
        row_end = row_end.or((period > 0).then_some(visible.len() + 1));
        decoders.extend((0..hidden.len()).map(|position| match position < period {
            true => Decoder::Instant(6),
            false => Decoder::Int { bytes: 8, is_signed: true },
        }));
        Ok(Ok(Self { decoders, visible_count: visible.len(), row_end }))
    }
}

fn decoder(field: &Field, logged: &Logged<'_>) -> Option<Decoder> {
    let declared = Declared::parse(&field.declaration);
    let [first, second] = logged.details;
    let int = |bytes| Some(Decoder::Int { bytes, is_signed: !declared.is_unsigned() });
    let precision = Some(first).filter(|&logged| logged <= 6 && logged == declared.number(0).unwrap_or(0));
    match (declared.name, logged.log_type) {
        ("tinyint", wire_type::TINY) => int(1),
        ("smallint", wire_type::SHORT) => int(2),
        ("mediumint", wire_type::INT24) => int(3),
        ("int", wire_type::LONG) => int(4),
        ("bigint", wire_type::LONGLONG) => int(8),
        ("year", wire_type::YEAR) => Some(Decoder::Year),
        ("float", wire_type::FLOAT) => Some(Decoder::Float),
        ("double", wire_type::DOUBLE) => Some(Decoder::Double(declared.number(1).map(FixedFloat::new))),
        ("decimal", wire_type::DECIMAL)
            if [0, 1].map(|part| declared.number(part)) == logged.details.map(Some) =>
        {
            DecimalForm::new(first, second).map(Decoder::Decimal)
        }
        ("date", wire_type::DATE) => Some(Decoder::Date),
        ("time", log_type::TIME) => precision.map(Decoder::Time),
        ("datetime", log_type::DATETIME) => precision.map(Decoder::DateTime),
        ("timestamp", log_type::TIMESTAMP) => precision.map(Decoder::Instant),
        ("bit", wire_type::BIT) => {
            let width = usize::from(second) * 8 + usize::from(first);
            (width <= 64 && declared.number(0) == Some(width)).then_some(Decoder::Bits { width })
        }
        ("enum", _) if logged.is(log_type::ENUM) && second <= 2 => {
            Some(Decoder::Enum { bytes: second.into(), labels: labels(field, logged)? })
        }
        ("set", _) if logged.is(log_type::SET) && second <= 8 => {
            Some(Decoder::Set { bytes: second.into(), labels: labels(field, logged)? })
        }
        _ => string(&declared, logged),
    }
}

fn labels(field: &Field, logged: &Logged<'_>) -> Option<Vec<Option<String>>> {
    let mut labels = field.labels();
    let Some(logged) = &logged.labels else { return Some(labels) };
    let charset = Declared::parse(&field.declaration).charset();
    if charset.is_none_or(|charset| Encoding::of(charset.0) == Encoding::Utf8) {
        for (label, logged) in labels.iter_mut().zip(logged) {
            let logged = str::from_utf8(logged).ok()?;
            if label.get_or_insert_with(|| logged.to_owned()) != logged {
                return None;
            }
        }
    }
    (labels.len() == logged.len()).then_some(labels)
}

fn string(declared: &Declared<'_>, logged: &Logged<'_>) -> Option<Decoder> {
    let [first, second] = logged.details.map(u32::from);
    let charset = declared.charset().map_or("binary", |charset| charset.0);
    let declared_bytes =
        declared.number(0).map(|length: u32| length.saturating_mul(most_bytes_per_character(charset)));
    let text = |is_padded| Form::Text { encoding: Encoding::of(charset), is_padded };
    let is_compressed = matches!(logged.log_type, log_type::COMPRESSED_BLOB | log_type::COMPRESSED_VARCHAR);
    let prefix_for = |most_bytes: u32| if most_bytes > 255 { 2 } else { 1 };
    let (prefix_bytes, form) = match logged.log_type {
        wire_type::VARCHAR | log_type::COMPRESSED_VARCHAR => {
            let most_bytes = second << 8 | first;
            let fits = declared_bytes == most_bytes.checked_sub(is_compressed.into());
            let form = match declared.name {
                "varchar" if fits => text(false),
                "varbinary" if fits => Form::Bytes { least_bytes: 0 },
                "vector" => Form::Bytes { least_bytes: 0 },
                _ => return None,
            };
            (prefix_for(most_bytes), form)
        }
        // Two bits of the real type are borrowed for the length.
        wire_type::STRING if first | 0x30 == u32::from(wire_type::STRING) => {
            let most_bytes = (!first & 0x30) << 4 | second;
            let form = match (declared.name, most_bytes) {
                ("uuid", 16) => Form::Uuid,
                ("inet4", 4) => Form::Inet4,
                ("inet6", 16) => Form::Inet6,
                _ if declared_bytes != Some(most_bytes) => return None,
                ("char", _) => text(true),
                ("binary", _) => Form::Bytes { least_bytes: most_bytes as usize },
                _ => return None,
            };
            (prefix_for(most_bytes), form)
        }
        log_type::BLOB | log_type::COMPRESSED_BLOB => match (declared.name, first) {
            ("tinytext", 1) | ("text", 2) | ("mediumtext", 3) | ("longtext" | "json", 4) => {
                (first, text(false))
            }
            ("tinyblob", 1) | ("blob", 2) | ("mediumblob", 3) | ("longblob", 4) => {
                (first, Form::Bytes { least_bytes: 0 })
            }
            _ => return None,
        },
        wire_type::JSON if declared.name == "json" => (first, Form::Json),
        wire_type::GEOMETRY if declared.is_geometry() => (first, Form::Bytes { least_bytes: 0 }),
        log_type::VECTOR if declared.name == "vector" => (first, Form::Bytes { least_bytes: 0 }),
        _ => return None,
    };
    (prefix_bytes <= 4).then_some(Decoder::String {
        prefix_bytes: prefix_bytes as usize,
        is_compressed,
        form,
    })
}
