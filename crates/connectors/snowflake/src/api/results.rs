//! A statement's rows. Those of a SELECT come in Arrow and others in JSON, and all but the first are fetched from storage.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
};
use arrow_array::{Array, RecordBatch};
use arrow_ipc::reader::StreamReader;
use arrow_schema::DataType;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rowferry_core::value::{Date, Decimal, EPOCH_DAYS};
use rowferry_core::{Error, Result, Value};
use rowferry_sql::Row;
use serde::Deserialize;

use super::http::{self, Repeat};
use super::{Client, malformed};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(default, rename = "rowtype")]
    pub columns: Vec<Described>,
    total: Option<u64>,
    query_result_format: Option<String>,
    rowset: Option<Vec<Row>>,
    rowset_base64: Option<String>,
    chunks: Option<Vec<Chunk>>,
    chunk_headers: Option<HashMap<String, String>>,
    /// The key to the chunks, where there are no headers for them.
    qrmk: Option<String>,
}

#[derive(Deserialize)]
pub struct Described {
    pub name: String,
    #[serde(rename = "type")]
    family: String,
    precision: Option<u32>,
    scale: Option<u8>,
    length: Option<u64>,
}

#[derive(Deserialize)]
struct Chunk {
    url: String,
}

impl Described {
    /// As DDL would have it.
    pub fn declaration(&self) -> String {
        let (scale, length) =
            (self.scale.unwrap_or(0), self.length.map(|length| format!("({length})")).unwrap_or_default());
        match &*self.family.to_uppercase() {
            "FIXED" => format!("NUMBER({},{scale})", self.precision.unwrap_or(38)),
            "REAL" => "FLOAT".to_owned(),
            "TEXT" => format!("VARCHAR{length}"),
            "BINARY" => format!("BINARY{length}"),
            time if time.starts_with("TIME") => format!("{time}({scale})"),
            other => other.to_owned(),
        }
    }
}

/// One column of a part of a result.
pub struct Cells<'a> {
    array: &'a dyn Array,
    /// `Some` for numbers, which come in the narrowest integers that hold their digits.
    scale: Option<u8>,
}

impl<'a> Cells<'a> {
    /// `None` for a time, which queries ask for as text.
    pub fn get(&self, row: usize) -> Option<Value<'a>> {
        let array = self.array;
        let number = |unscaled: i128| Some(Value::Decimal(Decimal { unscaled, scale: self.scale? }));
        match array.data_type() {
            _ if array.is_null(row) => Some(Value::Null),
            DataType::Null => Some(Value::Null),
            DataType::Utf8 => Some(Value::Text(array.as_string::<i32>().value(row).as_bytes())),
            DataType::Binary => Some(Value::Bytes(array.as_binary::<i32>().value(row))),
            DataType::Boolean => Some(Value::Bool(array.as_boolean().value(row))),
            DataType::Float64 => Some(Value::Float64(array.as_primitive::<Float64Type>().value(row))),
            DataType::Date32 => Some(Value::Date(Date(
                array.as_primitive::<Date32Type>().value(row).checked_sub(EPOCH_DAYS as i32)?,
            ))),
            DataType::Int8 => number(array.as_primitive::<Int8Type>().value(row).into()),
            DataType::Int16 => number(array.as_primitive::<Int16Type>().value(row).into()),
            DataType::Int32 => number(array.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => number(array.as_primitive::<Int64Type>().value(row).into()),
            DataType::Decimal128(..) => number(array.as_primitive::<Decimal128Type>().value(row)),
            _ => None,
        }
    }

    fn text(&self, row: usize) -> Option<String> {
        let mut text = Vec::new();
        match self.get(row) {
            Some(Value::Null) => return None,
            Some(value) => value.write_text(&mut text),
            None => text.extend(b"(a time)"),
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}

impl Answer {
    fn is_arrow(&self) -> bool {
        self.query_result_format.as_deref().is_some_and(|format| format.eq_ignore_ascii_case("arrow"))
    }

    fn fetch(&self, client: &Client, chunk: &Chunk) -> Result<Vec<u8>> {
        const KEY: &str = "x-amz-server-side-encryption-customer";
        http::send("Snowflake's storage", Repeat::Freely, &client.cancel, |_| {
            let request = client.http().get(&chunk.url);
            match (&self.chunk_headers, &self.qrmk) {
                (Some(headers), _) => {
                    headers.iter().fold(request, |request, (name, value)| request.header(name, value))
                }
                (None, Some(key)) => {
                    request.header(format!("{KEY}-algorithm"), "AES256").header(format!("{KEY}-key"), key)
                }
                (None, None) => request,
            }
        })
    }

    /// Hands over each part's columns and its number of rows. JSON is refused, since its floats lack digits.
    pub fn each_part(
        &self,
        client: &Client,
        mut take: impl FnMut(&[Cells<'_>], usize) -> Result<()>,
    ) -> Result<()> {
        if !self.is_arrow() && self.total != Some(0) {
            return Err(Error::server("Snowflake sent rows as JSON, in which floats lack digits"));
        }
        let first =
            BASE64_STANDARD.decode(self.rowset_base64.as_deref().unwrap_or_default()).map_err(malformed);
        let mut row_count = 0;
        for stream in
            [first].into_iter().chain(self.chunks.iter().flatten().map(|chunk| self.fetch(client, chunk)))
        {
            let stream = stream?;
            if stream.is_empty() {
                continue;
            }
            for part in StreamReader::try_new(&stream[..], None).map_err(malformed)? {
                let part = part.map_err(malformed)?;
                take(&self.cells(&part)?, part.num_rows())?;
                row_count += part.num_rows() as u64;
            }
        }
        match self.total.filter(|&total| total != row_count) {
            Some(total) => Err(malformed(format!("it has {row_count} of {total} rows"))),
            None => Ok(()),
        }
    }

    fn cells<'a>(&self, part: &'a RecordBatch) -> Result<Vec<Cells<'a>>> {
        if part.num_columns() != self.columns.len() {
            return Err(malformed("it has other columns than it says"));
        }
        let scale = |column: &Described| {
            column
                .family
                .eq_ignore_ascii_case("fixed")
                .then(|| column.scale.unwrap_or(0).min(Decimal::MAX_DIGITS))
        };
        Ok(part
            .columns()
            .iter()
            .zip(&self.columns)
            .map(|(array, column)| Cells { array, scale: scale(column) })
            .collect())
    }

    pub fn rows(mut self, client: &Client) -> Result<Vec<Row>> {
        let mut rows = self.rowset.take().unwrap_or_default();
        if self.is_arrow() {
            self.each_part(client, |columns, row_count| {
                rows.extend((0..row_count).map(|row| columns.iter().map(|cells| cells.text(row)).collect()));
                Ok(())
            })?;
            return Ok(rows);
        }
        for chunk in self.chunks.iter().flatten() {
            let list = [b"[", &self.fetch(client, chunk)?[..], b"]"].concat();
            rows.extend(serde_json::from_slice::<Vec<Row>>(&list).map_err(malformed)?);
        }
        Ok(rows)
    }

    /// The named columns of each row. One that the result lacks, like NULL, is empty.
    pub fn named<const N: usize>(self, client: &Client, names: [&str; N]) -> Result<Vec<[String; N]>> {
        let positions =
            names.map(|name| self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)));
        let pick = |row: Row| {
            positions.map(|position| position.and_then(|at| row.get(at)?.clone()).unwrap_or_default())
        };
        Ok(self.rows(client)?.into_iter().map(pick).collect())
    }
}
