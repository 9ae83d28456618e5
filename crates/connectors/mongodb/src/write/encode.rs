//! From a row's values to a document.

use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::value::MICROS_PER_DAY;
use rowferry_core::{Column, ColumnType, Error, Kind, Limits, Result, Value};

use crate::bson::{
    self, Dialect, EPOCH_MILLIS, MOST_DOCUMENT_BYTES, UUID_SUBTYPE, decimal, parse_object_id, tag,
    write_binary, write_fixed, write_string,
};
use crate::read::fields::ID;
use crate::sort::{Sort, is_null_missing};

/// The column as a writer must get it. `chosen` is the type that the user has named for it.
pub fn sink_column(source: &Column, chosen: Option<&str>) -> Result<Column> {
    if source.name.contains('\0') {
        return Err(Error::usage(format!(
            "the name {:?} holds U+0000, which no field's name can",
            source.name
        )));
    }
    let mut column_type = match (chosen, source.kind()) {
        (Some(name), _) => {
            chosen_type(name, source).map_err(|error| error.context(format!("column {}", source.name)))?
        }
        _ if Sort::of(source).is_some() => source.column_type.clone(),
        (_, Kind::Timestamp { .. }) => ColumnType::new(Kind::Timestamp { precision: 3 }),
        (_, Kind::Instant { .. }) => ColumnType::new(Kind::Instant { precision: 3 }),
        (_, Kind::Json { .. }) => ColumnType::new(Kind::Json { normalized: true }),
        (_, Kind::Text { .. } | Kind::Enum { .. }) => ColumnType::new(Kind::TEXT),
        (_, Kind::Bytes { .. }) => ColumnType::new(Kind::BYTES),
        (_, kind) => ColumnType::new(kind.clone()),
    };
    if column_type.kind.has_date() {
        column_type.limits = Limits { no_non_finite: true, no_zero_dates: true, ..Limits::default() };
    }
    Ok(Column::new(&source.name, column_type))
}

fn chosen_type(name: &str, source: &Column) -> Result<ColumnType> {
    let name = name.trim();
    let sort = Sort::named(name).filter(|_| Sort::choices().any(|choice| choice.eq_ignore_ascii_case(name)));
    let sort = sort.ok_or_else(|| {
        Error::usage(format!("{name} is not a type for a field"))
            .with_hint(format!("use one of {}", Sort::choices().collect::<Vec<_>>().join(", ")))
    })?;
    let is_hex = |value: Value<'_>| match value {
        Value::Text(text) if parse_object_id(text).is_some() => Ok(()),
        _ => Err(Refusal::new("is not the 24 hex digits of an ObjectId")),
    };
    let mut column_type = sort.column_type(false);
    if sort == Sort::List {
        let lists = source
            .column_type
            .array_as_json()
            .ok_or_else(|| Error::usage("only an SQL array can become an array"));
        column_type.shape = lists?.shape.clone();
    }
    column_type.limits.guard = (sort == Sort::ObjectId).then(|| Arc::new(is_hex) as _);
    Ok(column_type)
}

/// What a column's kind leaves open.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    Int,
    ObjectId,
    Json(Dialect),
    /// Only an object becomes a document, and other JSON stays text.
    JsonObject,
    Document,
}

#[derive(Clone)]
struct Field {
    name: String,
    form: Form,
    is_null_missing: bool,
}

#[derive(Clone)]
pub struct Encoder {
    fields: Vec<Field>,
    /// The columns whose values make up `_id`; none if it is a column itself, or is left to the server.
    id_from: Vec<usize>,
    /// The column that holds the whole document.
    whole: Option<usize>,
}

impl Encoder {
    pub fn new(columns: &[Column], id_from: Vec<usize>, is_plain: bool) -> Self {
        let field = |column: &Column| {
            let form = match (Sort::of(column), column.kind()) {
                (Some(Sort::Document), _) => Form::Document,
                (Some(Sort::ObjectId), _) => Form::ObjectId,
                (Some(Sort::Json | Sort::Exact), _) => Form::Json(Dialect::Shell),
                (Some(Sort::List), _) => Form::Json(Dialect::Json),
                (_, Kind::Json { .. }) if is_plain => Form::JsonObject,
                (_, Kind::Json { .. }) => Form::Json(Dialect::Json),
                (_, &Kind::Int { bits, signed }) if bits < 32 + u8::from(signed) => Form::Int,
                _ => Form::Plain,
            };
            let is_null_missing = is_null_missing(column) && !matches!(form, Form::JsonObject);
            Field { name: column.name.clone(), form, is_null_missing }
        };
        let fields: Vec<Field> = columns.iter().map(field).collect();
        let whole = fields.iter().position(|field| matches!(field.form, Form::Document));
        Self { fields, id_from, whole }
    }

    /// Whether every document comes whole, so that it takes the place of an old one.
    pub fn is_whole(&self) -> bool {
        self.whole.is_some()
    }

    /// The row's document, which is put together in `room` unless it comes whole. A cell that is `None` is left out.
    #[inline]
    pub fn encode<'a>(
        &self,
        cell: impl Fn(usize) -> Option<Value<'a>>,
        room: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        if let Some(Value::Bytes(document)) = self.whole.and_then(&cell) {
            return Ok(document);
        }
        room.clear();
        bson::nest(room, |out| {
            let key_part = |column: usize| {
                let missing =
                    || Error::data(format!("its key has no value for {}", self.fields[column].name));
                cell(column).filter(|value| *value != Value::Null).ok_or_else(missing)
            };
            match self.id_from[..] {
                [] => {}
                [only] => self.fields[only].put(ID, key_part(only)?, out)?,
                _ => bson::put_document(out, ID, |out| {
                    let mut parts = self.id_from.iter().map(|&column| (column, &self.fields[column]));
                    parts.try_for_each(|(column, field)| field.put(&field.name, key_part(column)?, out))
                })?,
            }
            for (column, field) in self.fields.iter().enumerate() {
                match cell(column) {
                    Some(Value::Null) if field.is_null_missing => {}
                    Some(value) => field.put(&field.name, value, out)?,
                    None => {}
                }
            }
            Ok(())
        })?;
        if room.len() > MOST_DOCUMENT_BYTES {
            return Err(Error::data(format!(
                "its document has {} bytes, and MongoDB's limit is 16 MiB",
                room.len()
            ))
            .with_selection_hint("leave the large column out, or skip such rows with --on-error skip-row"));
        }
        Ok(room)
    }

    /// The fields that the row says are missing.
    pub fn missing<'a>(&self, cell: impl Fn(usize) -> Option<Value<'a>>) -> Vec<&str> {
        let fields = self.fields.iter().enumerate();
        let missing =
            fields.filter(|(column, field)| field.is_null_missing && cell(*column) == Some(Value::Null));
        missing.map(|(_, field)| field.name.as_str()).collect()
    }
}

impl Field {
    #[inline]
    fn put(&self, name: &str, value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
        let tag_at = out.len();
        bson::put_name(out, 0, name);
        let date = |out: &mut Vec<u8>, millis: i64| {
            write_fixed(out, tag::DATE, (millis + EPOCH_MILLIS).to_le_bytes())
        };
        out[tag_at] = match (value, self.form) {
            (Value::Null, _) => tag::NULL,
            (Value::Bool(truth), _) => write_fixed(out, tag::BOOL, [u8::from(truth)]),
            (Value::Int(int), Form::Int) => write_fixed(out, tag::INT, (int as i32).to_le_bytes()),
            (Value::Int(long), _) => write_fixed(out, tag::LONG, long.to_le_bytes()),
            (Value::Float32(float), _) => write_fixed(out, tag::DOUBLE, f64::from(float).to_le_bytes()),
            (Value::Float64(float), _) => write_fixed(out, tag::DOUBLE, float.to_le_bytes()),
            (Value::Decimal(number), _) if let Some(bytes) = decimal::from_decimal(number) => {
                write_fixed(out, tag::DECIMAL, bytes)
            }
            (Value::Number(text), _) if let Some(bytes) = decimal::from_text(text) => {
                write_fixed(out, tag::DECIMAL, bytes)
            }
            (Value::Date(day), _) => date(out, i64::from(day.0) * (MICROS_PER_DAY / 1000)),
            (Value::Timestamp(at) | Value::Instant(at), _) => date(out, at.0 / 1000),
            (Value::Uuid(bytes), _) => write_binary(out, UUID_SUBTYPE, &bytes),
            (Value::Bytes(bytes), _) => write_binary(out, 0, bytes),
            (Value::Text(text), Form::ObjectId) if let Some(id) = parse_object_id(text) => {
                write_fixed(out, tag::OBJECT_ID, id)
            }
            (Value::Text(text), Form::Json(dialect)) => self.parse(text, dialect, out)?,
            (Value::Text(text), Form::JsonObject) if text.trim_ascii_start().starts_with(b"{") => {
                self.parse(text, Dialect::Json, out)?
            }
            (Value::Text(text), _) => write_string(out, text),
            _ => {
                let mut text = Vec::new();
                value.write_text(&mut text);
                write_string(out, &text)
            }
        };
        Ok(())
    }

    fn parse(&self, text: &[u8], dialect: Dialect, out: &mut Vec<u8>) -> Result<u8> {
        bson::parse_into(text, dialect, out).map_err(|error| {
            let hint = format!("keep its JSON as text with --column-type {}=string", self.name);
            error.context(format!("column {}", self.name)).with_hint(hint)
        })
    }
}
