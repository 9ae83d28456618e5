//! How each kind of column is laid out in Arrow arrays, for writing ([`Store`]) and for reading back.
//!
//! Four layouts serve all kinds: Int64, Float64, Decimal128 and Binary.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, Decimal128Array, Float64Array, Int64Array};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};

use crate::value::{Decimal, power_of_ten};
use crate::{Kind, Value};

/// Offsets within a column have 31 bits.
pub(crate) const MAX_VALUE_BYTES: usize = (1 << 31) - (64 << 20);

/// No decimal of 38 digits is this large, so it can stand for NaN.
pub(crate) const DECIMAL_NAN: i128 = i128::MAX;

/// The first byte of a dynamic cell.
pub(crate) mod tag {
    pub const INT: u8 = 0;
    pub const FLOAT: u8 = 1;
    pub const TEXT: u8 = 2;
    pub const BYTES: u8 = 3;
}

/// The [`Value`] that a column of some kind holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Bool,
    Int,
    Date,
    Time,
    Timestamp,
    Instant,
    Float32,
    Float64,
    Decimal { scale: u8 },
    Number,
    Uuid,
    Bits,
    Text,
    Bytes,
    Dynamic,
}

impl Form {
    pub fn of(kind: &Kind) -> Self {
        if let Some((_, scale)) = decimal_form(kind) {
            return Form::Decimal { scale };
        }
        match kind {
            Kind::Bool => Form::Bool,
            Kind::Int { .. } => Form::Int,
            Kind::Float32 => Form::Float32,
            Kind::Float64 => Form::Float64,
            Kind::Decimal { .. } | Kind::Numeric => Form::Number,
            Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other => Form::Text,
            Kind::Bytes { .. } => Form::Bytes,
            Kind::Bits { .. } => Form::Bits,
            Kind::Date => Form::Date,
            Kind::Time { .. } | Kind::Duration { .. } => Form::Time,
            Kind::Timestamp { .. } => Form::Timestamp,
            Kind::Instant { .. } => Form::Instant,
            Kind::Uuid => Form::Uuid,
            Kind::Dynamic => Form::Dynamic,
        }
    }

    /// Bytes that every cell takes, whatever it holds.
    pub fn fixed_bytes(self) -> usize {
        match self {
            Form::Decimal { .. } => 16,
            Form::Uuid => 20,
            Form::Number | Form::Bits | Form::Text | Form::Bytes => 4,
            _ => 8,
        }
    }
}

/// The range of unscaled values and the scale, if the kind is held as a [`Decimal`].
pub(crate) fn decimal_form(kind: &Kind) -> Option<(RangeInclusive<i128>, u8)> {
    match *kind {
        Kind::Int { bits: 64, signed: false } => Some((int_range(64, false), 0)),
        Kind::Decimal { precision, scale }
            if precision <= Decimal::MAX_DIGITS.into() && (0..=precision as i16).contains(&scale) =>
        {
            let largest = power_of_ten(precision as u8) - 1;
            Some((-largest..=largest, scale as u8))
        }
        _ => None,
    }
}

pub(crate) fn int_range(bits: u8, signed: bool) -> RangeInclusive<i128> {
    if signed { -(1 << (bits - 1))..=(1 << (bits - 1)) - 1 } else { 0..=(1 << bits) - 1 }
}

/// The microseconds in the last of `precision` fraction digits.
pub(crate) fn fraction_unit(precision: u8) -> i64 {
    power_of_ten(6u8.saturating_sub(precision)) as i64
}

/// One column of a batch in the making. Only the vectors of its form's layout are used.
pub(crate) struct Store {
    pub form: Form,
    ints: Vec<i64>,
    floats: Vec<f64>,
    decimals: Vec<i128>,
    /// Where each cell ends in `bytes`, after a first 0.
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    null_rows: Vec<usize>,
}

impl Store {
    pub fn new(form: Form) -> Self {
        Self {
            form,
            ints: Vec::new(),
            floats: Vec::new(),
            decimals: Vec::new(),
            offsets: vec![0],
            bytes: Vec::new(),
            null_rows: Vec::new(),
        }
    }

    /// Appends a value that conversion has put into this column's form, as row `row`.
    #[inline(always)]
    pub fn push(&mut self, row: usize, value: Value<'_>) {
        match value {
            Value::Null => self.push_null(row),
            _ if self.form == Form::Dynamic => self.push_dynamic(value),
            Value::Bool(value) => self.ints.push(value.into()),
            Value::Int(value) => self.ints.push(value),
            Value::Date(value) => self.ints.push(value.0.into()),
            Value::Time(value) => self.ints.push(value.0),
            Value::Timestamp(value) | Value::Instant(value) => self.ints.push(value.0),
            Value::Float32(value) => self.floats.push(value.into()),
            Value::Float64(value) => self.floats.push(value),
            Value::Decimal(value) => self.decimals.push(value.unscaled),
            Value::Number(_) if self.form != Form::Number => self.decimals.push(DECIMAL_NAN),
            Value::Uuid(bytes) => self.push_bytes(&bytes),
            Value::Number(bytes) | Value::Bits(bytes) | Value::Text(bytes) | Value::Bytes(bytes) => {
                self.push_bytes(bytes);
            }
        }
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.offsets.push(self.bytes.len() as i32);
    }

    #[inline]
    fn push_null(&mut self, row: usize) {
        self.null_rows.push(row);
        match self.form {
            Form::Bool | Form::Int | Form::Date | Form::Time | Form::Timestamp | Form::Instant => {
                self.ints.push(0)
            }
            Form::Float32 | Form::Float64 => self.floats.push(0.0),
            Form::Decimal { .. } => self.decimals.push(0),
            _ => self.push_bytes(&[]),
        }
    }

    fn push_dynamic(&mut self, value: Value<'_>) {
        let (tag, payload): (u8, &[u8]) = match value {
            Value::Int(int) => (tag::INT, &int.to_ne_bytes()),
            Value::Float64(float) => (tag::FLOAT, &float.to_ne_bytes()),
            Value::Text(text) => (tag::TEXT, text),
            Value::Bytes(bytes) => (tag::BYTES, bytes),
            _ => unreachable!("conversion gives a dynamic column nothing else"),
        };
        self.bytes.push(tag);
        self.push_bytes(payload);
    }

    /// Drops the cells after the first `row_count`.
    pub fn truncate(&mut self, row_count: usize) {
        self.ints.truncate(row_count);
        self.floats.truncate(row_count);
        self.decimals.truncate(row_count);
        self.offsets.truncate(row_count + 1);
        self.bytes.truncate(self.offsets.last().map_or(0, |&end| end as usize));
        self.null_rows.truncate(self.null_rows.partition_point(|&row| row < row_count));
    }

    /// Takes the cells as an array of `row_count` rows, and leaves room for as many again.
    pub fn take(&mut self, row_count: usize) -> ArrayRef {
        fn take<T>(vector: &mut Vec<T>) -> Vec<T> {
            std::mem::replace(vector, Vec::with_capacity((vector.len() + vector.len() / 8).min(2 << 20)))
        }
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(row_count);
            valid.append_n(row_count, true);
            self.null_rows.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        match self.form {
            Form::Bool | Form::Int | Form::Date | Form::Time | Form::Timestamp | Form::Instant => {
                Arc::new(Int64Array::new(take(&mut self.ints).into(), nulls))
            }
            Form::Float32 | Form::Float64 => {
                Arc::new(Float64Array::new(take(&mut self.floats).into(), nulls))
            }
            Form::Decimal { .. } => Arc::new(Decimal128Array::new(take(&mut self.decimals).into(), nulls)),
            _ => {
                let offsets = OffsetBuffer::new(take(&mut self.offsets).into());
                self.offsets.push(0);
                Arc::new(BinaryArray::new(offsets, take(&mut self.bytes).into(), nulls))
            }
        }
    }
}
