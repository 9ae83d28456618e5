//! Lists, maps and structs between Arrow's arrays and the JSON in which they travel.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use rowferry_core::value::{Scalar, parse_bytes};
use rowferry_core::{
    Assumed, Batch, Collector, Column, Error, Intake, Kind, OnRefusal, Result, Route, Shape, Value,
};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::values::{Texts, Values};
use super::{Calendar, MOST_VALUE_BYTES, arrays, fault, too_large, types};

/// One of the columns that a nested value is made of.
struct Part<'a> {
    column: &'a Column,
    values: Values<'a>,
}

impl Part<'_> {
    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        match self.values.get(row) {
            Value::Text(json) if self.column.column_type.shape.is_some() => out.extend_from_slice(json),
            value => write_json(value, out)?,
        }
        Ok(())
    }

    fn write_key(&self, row: usize, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        scratch.clear();
        self.values.get(row).write_text(scratch);
        write_json(Value::Text(scratch), out)?;
        out.push(b':');
        Ok(())
    }
}

fn write_json(value: Value<'_>, out: &mut Vec<u8>) -> Result<()> {
    value.write_json(out).ok_or_else(|| Error::data("it holds text that is not valid UTF-8"))
}

/// The JSON of each row. A union comes as a struct of its tags and then its variants.
pub fn spell(shape: &Shape, array: &dyn Array, calendar: Calendar) -> Result<Texts> {
    let (arrays, offsets): (&[ArrayRef], &[i32]) = match shape {
        Shape::List(_) => {
            let lists = array.as_list::<i32>();
            (std::slice::from_ref(lists.values()), lists.value_offsets())
        }
        Shape::Map(_) => (array.as_map().entries().columns(), array.as_map().value_offsets()),
        Shape::Struct(_) => (array.as_struct().columns(), &[]),
        Shape::Union(_) => (&array.as_struct().columns()[1..], &[]),
    };
    let mut parts = Vec::new();
    for (column, array) in shape.parts().iter().zip(arrays) {
        parts.push(Part { column, values: Values::new(column, array.as_ref(), calendar)? });
    }
    let mut scratch = Vec::new();
    Texts::of(array, |row, out| {
        let items = || offsets[row] as usize..offsets[row + 1] as usize;
        match shape {
            Shape::List(_) => enclose(*b"[]", items(), out, |item, out| parts[0].write(item, out)),
            Shape::Map(_) => enclose(*b"{}", items(), out, |item, out| {
                parts[0].write_key(item, &mut scratch, out)?;
                parts[1].write(item, out)
            }),
            Shape::Struct(_) => enclose(*b"{}", parts.iter(), out, |part, out| {
                write_json(Value::Text(part.column.name.as_bytes()), out)?;
                out.push(b':');
                part.write(row, out)
            }),
            Shape::Union(_) => {
                let tag = array.as_struct().column(0).as_primitive::<Int64Type>().value(row);
                enclose(*b"{}", [tag].into_iter(), out, |tag, out| {
                    out.extend_from_slice(format!(r#""tag":{tag},"value":"#).as_bytes());
                    parts[tag as usize].write(row, out)
                })
            }
        }
    })
}

fn enclose<T>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = out.len();
    out.push(open);
    for item in items {
        write(item, out)?;
        out.push(b',');
        if out.len() - start > MOST_VALUE_BYTES {
            return Err(too_large());
        }
    }
    out.pop_if(|last| *last == b',');
    out.push(close);
    Ok(())
}

/// A value in JSON; `None` is NULL.
type Item<'a> = Option<&'a RawValue>;

/// The array of a batch's column of JSON.
pub fn build(column: &Column, field: &Field, batch: &Batch, position: usize) -> Result<ArrayRef> {
    let parse = |json| serde_json::from_slice(json).map_err(|_| Error::data("a value is not JSON"));
    let texts = batch.array(position).as_binary::<i32>().iter();
    let items: Vec<Item<'_>> = texts.map(|json| json.map_or(Ok(None), parse)).collect::<Result<_>>()?;
    build_part(column, field, &items)
}

fn build_part(column: &Column, field: &Field, items: &[Item<'_>]) -> Result<ArrayRef> {
    let Some(shape) = column.column_type.shape.as_deref() else { return build_leaf(column, field, items) };
    let (mut parts, mut lengths) = (vec![Vec::new(); shape.parts().len()], Vec::new());
    for (row, item) in items.iter().enumerate() {
        let before = parts[0].len();
        if let Shape::Struct(_) = shape {
            parts.iter_mut().for_each(|part| part.push(None));
        }
        if let Some(json) = item {
            split(shape, json.get(), row, &mut parts)?;
        }
        lengths.push(parts[0].len() - before);
    }
    let columns = shape.parts().iter().zip(types::parts_of(field.data_type())).zip(&parts);
    let arrays = columns.map(|((column, field), items)| build_part(column, field, items));
    let mut arrays: Vec<ArrayRef> = arrays.collect::<Result<_>>()?;
    let nulls = Some(NullBuffer::from_iter(items.iter().map(Option::is_some)));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(match field.data_type() {
        DataType::List(element) => {
            Arc::new(ListArray::try_new(element.clone(), offsets, arrays.remove(0), nulls).map_err(fault)?)
        }
        DataType::Map(entry, is_sorted) => {
            let fields = types::parts_of(field.data_type()).into_iter().cloned().collect();
            let entries = StructArray::try_new(fields, arrays, None).map_err(fault)?;
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted).map_err(fault)?)
        }
        other => {
            let fields = types::parts_of(other).into_iter().cloned().collect();
            Arc::new(StructArray::try_new(fields, arrays, nulls).map_err(fault)?)
        }
    })
}

/// Hands the items of one value to the parts. Those of a struct have a NULL in `row` already.
fn split<'a>(shape: &Shape, json: &'a str, row: usize, parts: &mut [Vec<Item<'a>>]) -> Result<()> {
    if let Shape::List(_) = shape {
        let items: Vec<Item<'a>> =
            serde_json::from_str(json).map_err(|_| Error::data("a value is not a list"))?;
        parts[0].extend(items);
        return Ok(());
    }
    let members = serde_json::Deserializer::from_str(json).deserialize_map(Members);
    for (position, (key, item)) in
        members.map_err(|_| Error::data("a value is not an object"))?.into_iter().enumerate()
    {
        if let Shape::Struct(columns) = shape {
            let name = Scalar::of(key).and_then(|name| name.0);
            let is_free =
                |&part: &usize| Some(&*columns[part].name) == name.as_deref() && parts[part][row].is_none();
            let part = (position..columns.len()).chain(0..position.min(columns.len())).find(is_free);
            parts[part.ok_or_else(|| Error::data("a value has a member that the struct lacks"))?][row] = item;
        } else {
            parts[0].push(Some(key));
            parts[1].push(item);
        }
    }
    Ok(())
}

/// Takes an object's members in order, repeated keys too.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(&'a RawValue, Item<'a>)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}

/// Converts the items as any column's values are. Whether one may be NULL is for its parent to say.
fn build_leaf(column: &Column, field: &Field, items: &[Item<'_>]) -> Result<ArrayRef> {
    let intake = Intake {
        routes: vec![Route {
            source: Kind::TEXT,
            target: Some(0),
            allowed: Vec::new(),
            mask: None,
            assumed: Assumed::default(),
        }],
        columns: vec![Column { nullable: true, ..column.clone() }],
        key: Vec::new(),
        wire: false,
        on_refusal: OnRefusal::Stop,
        batch_bytes: usize::MAX,
        batch_rows: usize::MAX,
    };
    let (mut array, mut scratch) = (arrow_array::new_empty_array(field.data_type()), Vec::new());
    let mut deliver = |batch: Batch| arrays::leaf(column, field, &batch, 0).map(|made| array = made);
    let mut out = Collector::new(&intake, &mut deliver);
    let are_bytes = matches!(column.kind(), Kind::Bytes { .. });
    for item in items {
        let text =
            item.map(|json| Scalar::of(json).ok_or_else(|| Error::data("a string is not valid Unicode")));
        let text = text.transpose()?.and_then(|text| text.0);
        let text = text.as_deref().map(str::as_bytes);
        let bytes = text.filter(|_| are_bytes).and_then(|text| parse_bytes(text, &mut scratch));
        out.push(0, bytes.map(Value::Bytes).or(text.map(Value::Text)).unwrap_or(Value::Null));
        out.end_row()?;
    }
    out.flush()?;
    drop(out);
    Ok(array)
}
