//! Rows as lines of JSON.

use std::collections::HashSet;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use rowferry_core::convert::Refusal;
use rowferry_core::{
    Batches, Column, ColumnType, Endpoint, Error, Kind, LoadPlan, LoadRequest, Result, Value,
};

use super::members::is_too_deep;
use crate::bytes::{Input, Output};
use crate::format::WriteTable;

/// Text is handed on in pieces that stay in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;

pub struct JsonWriter {
    /// Whether the rows follow a last line that has no end.
    follows_open_line: bool,
}

/// Spells rows as objects.
pub struct Objects {
    /// For each column, its name in quotes with a colon, and whether it holds JSON.
    keys: Vec<(Vec<u8>, bool)>,
}

impl Objects {
    /// The types in which the values of these columns must come.
    pub fn columns(given: &[Column], label: &str) -> Result<Vec<Column>> {
        let mut seen = HashSet::new();
        if let Some(Column { name, .. }) = given.iter().find(|column| !seen.insert(&column.name)) {
            return Err(Error::usage(format!("two columns would have the key {name} in {label}"))
                .with_hint("rename one of them with --columns 'old AS new'"));
        }
        let column = |column: &Column| {
            if let Some(lists) = column.column_type.array_as_json() {
                return Column::new(&column.name, lists);
            }
            let kind = if *column.kind() == Kind::Dynamic { Kind::TEXT } else { column.kind().clone() };
            let mut own = ColumnType::new(kind);
            // A normalized document has been through its engine's parser.
            if let Kind::Json { normalized } = own.kind {
                own.limits.guard = Some(Arc::new(move |value| check_json(value, normalized)));
            }
            Column::new(&column.name, own)
        };
        Ok(given.iter().map(column).collect())
    }

    pub fn new(columns: &[Column]) -> Self {
        let key = |column: &Column| {
            let key = serde_json::Value::from(column.name.as_str()).to_string() + ":";
            (key.into_bytes(), matches!(column.kind(), Kind::Json { .. }))
        };
        Self { keys: columns.iter().map(key).collect() }
    }

    /// A value that is `None` gets no key.
    #[inline]
    pub fn write<'a>(&self, values: impl Iterator<Item = Option<Value<'a>>>, out: &mut Vec<u8>) {
        out.push(b'{');
        for ((key, is_json), value) in self.keys.iter().zip(values) {
            let Some(value) = value.filter(|&value| !(*is_json && value == Value::Null)) else { continue };
            out.extend_from_slice(key);
            match value {
                // Between its tokens a document may have line breaks, and nowhere else.
                Value::Text(json) if *is_json => out.extend(
                    json.trim_ascii()
                        .iter()
                        .map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }),
                ),
                Value::Null => out.extend_from_slice(b"null"),
                _ => write_value(value, out),
            }
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }
}

fn check_json(value: Value<'_>, is_parsed: bool) -> Result<(), Refusal> {
    match value {
        Value::Text(text) if !is_parsed && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err() => {
            Err(Refusal::new("is not JSON"))
        }
        Value::Text(text) if is_too_deep(text.trim_ascii()) => {
            Err(Refusal::new("is nested more than 1000 deep"))
        }
        _ => Ok(()),
    }
}

/// Timestamps get the `T` of ISO 8601.
#[inline]
fn write_value(value: Value<'_>, out: &mut Vec<u8>) {
    let start = out.len();
    value.write_json(out).expect("conversion has checked that text is UTF-8");
    if let Value::Timestamp(_) | Value::Instant(_) = value
        && let Some(space) = out[start..].iter_mut().find(|byte| **byte == b' ')
    {
        *space = b'T';
    }
}

impl JsonWriter {
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        match crate::settings::encoding(endpoint)? == UTF_8 {
            true => Ok(Self { follows_open_line: false }),
            false => {
                Err(Error::usage("JSON Lines is written in UTF-8 alone").with_hint("leave the encoding out"))
            }
        }
    }
}

impl WriteTable for JsonWriter {
    fn plan(&mut self, request: &LoadRequest<'_>, label: String, old: Option<&Input>) -> Result<LoadPlan> {
        if let Some(old) = old {
            let head = old.head(4096)?;
            let mark_bytes =
                Encoding::for_bom(&head).filter(|(found, _)| *found == UTF_8).map_or(0, |(_, count)| count);
            let tail = old.tail(4096)?;
            let is_whole = |byte: Option<&u8>, brace| byte.is_none_or(|&byte| byte == brace);
            let end = if tail.len() == mark_bytes { None } else { tail.trim_ascii().last() };
            if !is_whole(head[mark_bytes..].trim_ascii().first(), b'{') || !is_whole(end, b'}') {
                return Err(Error::data(format!(
                    "cannot append to {label}: it is cut short, or is not JSON Lines in UTF-8"
                )));
            }
            self.follows_open_line = tail.last().is_some_and(|&last| last != b'\n');
        }
        let columns = Objects::columns(&request.columns, &label)?;
        Ok(LoadPlan {
            starts_empty: old.is_none(),
            ..LoadPlan::direct(label.clone(), label, columns, request.key.clone())
        })
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>, output: &mut Output) -> Result<u64> {
        let (objects, mut row_count) = (Objects::new(&plan.columns), 0);
        let mut text = Vec::from_iter(self.follows_open_line.then_some(b'\n'));
        for batch in batches {
            let batch = batch?;
            let columns = batch.columns();
            for row in 0..batch.row_count {
                objects.write(columns.iter().map(|cells| Some(cells.get(row))), &mut text);
                text.push(b'\n');
                if text.len() >= CHUNK_BYTES || row + 1 == batch.row_count {
                    output.write(&text)?;
                    text.clear();
                }
            }
            row_count += batch.row_count as u64;
        }
        Ok(row_count)
    }
}
