//! A batch's columns as the Arrow arrays that Parquet and ORC are written from. Most share the batch's own buffers.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, Time32MillisecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, FixedSizeBinaryArray, StringArray, make_array};
use arrow_buffer::{BooleanBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, TimeUnit};

use crate::value::{EPOCH_DAYS, EPOCH_MICROS, MICROS_PER_SECOND};
use crate::{Batch, Column, Error, Kind, Result};

/// For a value that the unit can hold.
#[inline]
fn in_unit(micros: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => micros / MICROS_PER_SECOND,
        TimeUnit::Millisecond => micros / 1000,
        TimeUnit::Microsecond => micros,
        TimeUnit::Nanosecond => micros * 1000,
    }
}

/// A column that is not nested, whose values must all fit the field's type.
pub fn leaf(column: &Column, field: &Field, batch: &Batch, position: usize) -> Result<ArrayRef> {
    fn from_ints<T: ArrowPrimitiveType>(held: &ArrayRef, cast: impl Fn(i64) -> T::Native) -> ArrayRef {
        Arc::new(held.as_primitive::<Int64Type>().unary::<_, T>(cast))
    }
    let (held, nulls) = (batch.array(position), batch.array(position).nulls().cloned());
    let retyped = |array: ArrayRef| {
        let data = array.to_data().into_builder().data_type(field.data_type().clone()).build();
        data.map(make_array).map_err(fault)
    };
    Ok(match *field.data_type() {
        DataType::Boolean => {
            let ints = held.as_primitive::<Int64Type>().values();
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(ints.len(), |row| ints[row] != 0), nulls))
        }
        DataType::Int8 => from_ints::<Int8Type>(held, |int| int as _),
        DataType::Int16 => from_ints::<Int16Type>(held, |int| int as _),
        DataType::Int32 => from_ints::<Int32Type>(held, |int| int as _),
        DataType::UInt8 => from_ints::<UInt8Type>(held, |int| int as _),
        DataType::UInt16 => from_ints::<UInt16Type>(held, |int| int as _),
        DataType::UInt32 => from_ints::<UInt32Type>(held, |int| int as _),
        DataType::UInt64 => {
            Arc::new(held.as_primitive::<Decimal128Type>().unary::<_, UInt64Type>(|int| int as _))
        }
        DataType::Float32 => {
            Arc::new(held.as_primitive::<Float64Type>().unary::<_, Float32Type>(|float| float as _))
        }
        DataType::Decimal128(..) => retyped(Arc::clone(held))?,
        DataType::Date32 => from_ints::<Date32Type>(held, |days| (days + EPOCH_DAYS) as _),
        DataType::Time32(unit) => from_ints::<Time32MillisecondType>(held, |time| in_unit(time, unit) as _),
        DataType::Time64(unit) => retyped(from_ints::<Int64Type>(held, |time| in_unit(time, unit)))?,
        DataType::Timestamp(unit, _) => {
            retyped(from_ints::<Int64Type>(held, |at| in_unit(at + EPOCH_MICROS, unit)))?
        }
        DataType::FixedSizeBinary(size) => {
            let cells = held.as_binary::<i32>().iter();
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(cells, size).map_err(fault)?)
        }
        DataType::Utf8 => {
            let text = match column.kind() {
                Kind::Uuid | Kind::Time { .. } | Kind::Duration { .. } => spelt(batch, position),
                _ => held.as_binary().clone(),
            };
            Arc::new(StringArray::try_from_binary(text).map_err(fault)?)
        }
        _ => Arc::clone(held),
    })
}

fn spelt(batch: &Batch, position: usize) -> BinaryArray {
    let (cells, mut text) = (batch.columns().swap_remove(position), Vec::new());
    let offsets = OffsetBuffer::from_lengths((0..batch.row_count).map(|row| {
        let start = text.len();
        cells.get(row).write_text(&mut text);
        text.len() - start
    }));
    BinaryArray::new(offsets, text.into(), batch.array(position).nulls().cloned())
}

fn fault(cause: arrow_schema::ArrowError) -> Error {
    Error::data(cause.to_string())
}
