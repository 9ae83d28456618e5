//! One column of a stripe, as Arrow arrays.
//!
//! A column stores a value only where it has one, and says whether it has only where its parent is not NULL.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, DictionaryArray, FixedSizeBinaryArray,
    ListArray, MapArray, PrimitiveArray, StructArray, UInt32Array,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};
use rowferry_core::{Error, Result};

use super::clock::Clock;
use super::proto::{Encoding, EncodingKind, StreamKind, Type, TypeKind};
use super::runs::{Bits, ByteRuns, Integers};
use super::schema::map_type;
use super::stream::{Stream, damaged};
use crate::columnar::{INT96_BYTES, MOST_VALUE_BYTES, fault, too_large, write_scaled};

/// About what any value takes once it is decoded, apart from its text.
const CELL_BYTES: u64 = 16;
const MOST_DICTIONARY_BYTES: u64 = 1 << 30;

/// What a stripe holds of the columns that are read.
pub struct Stripe<'a> {
    pub types: &'a [Type],
    pub encodings: Vec<Encoding>,
    pub streams: HashMap<(u32, StreamKind), Stream>,
    pub clock: Result<Clock>,
}

impl Stripe<'_> {
    pub fn presence(&mut self, id: u32) -> Option<Bits> {
        self.streams.remove(&(id, StreamKind::Present)).map(Bits::new)
    }
}

pub struct Decoder {
    presence: Option<Bits>,
    body: Body,
    parts: Vec<Decoder>,
}

enum Body {
    Bool(Bits),
    Byte(ByteRuns),
    Int(Integers),
    Date(Integers),
    Float(Stream),
    Double(Stream),
    Strings {
        lengths: Integers,
        bytes: Stream,
    },
    Words {
        indexes: Integers,
        words: ArrayRef,
    },
    /// With no `scale`, each value keeps its own.
    Decimal {
        digits: Stream,
        scales: Integers,
        scale: Option<i8>,
    },
    Timestamp {
        seconds: Integers,
        nanos: Integers,
        clock: Clock,
    },
    /// A list, or with two parts a map.
    Items {
        lengths: Integers,
    },
    Struct,
    Union {
        tags: ByteRuns,
    },
}

impl Decoder {
    pub fn new(id: u32, stripe: &mut Stripe<'_>) -> Result<Self> {
        use StreamKind::{Data, DictionaryData, Length, Secondary};
        let (own, clock) = (&stripe.types[id as usize], &stripe.clock);
        let encoding =
            stripe.encodings.get(id as usize).ok_or_else(|| damaged("a column has no encoding"))?;
        let kind = EncodingKind::try_from(encoding.kind).map_err(|_| damaged("an encoding is unknown"))?;
        let is_v2 = matches!(kind, EncodingKind::DirectV2 | EncodingKind::DictionaryV2);
        let mut stream = |kind| stripe.streams.remove(&(id, kind)).unwrap_or_default();
        let signed = |stream| Integers::new(stream, is_v2, true);
        let unsigned = |stream| Integers::new(stream, is_v2, false);
        let body = match own.kind() {
            TypeKind::Boolean => Body::Bool(Bits::new(stream(Data))),
            TypeKind::Byte => Body::Byte(ByteRuns::new(stream(Data))),
            TypeKind::Short | TypeKind::Int | TypeKind::Long => Body::Int(signed(stream(Data))),
            TypeKind::Date => Body::Date(signed(stream(Data))),
            TypeKind::Float => Body::Float(stream(Data)),
            TypeKind::Double => Body::Double(stream(Data)),
            TypeKind::String | TypeKind::Varchar | TypeKind::Char | TypeKind::Binary => match kind {
                EncodingKind::Direct | EncodingKind::DirectV2 => {
                    Body::Strings { lengths: unsigned(stream(Length)), bytes: stream(Data) }
                }
                _ => {
                    let (mut lengths, size) = (unsigned(stream(Length)), encoding.dictionary_size() as usize);
                    if size as u64 * CELL_BYTES > MOST_DICTIONARY_BYTES
                        || sum(lengths.peek(size)?) > MOST_DICTIONARY_BYTES
                    {
                        return Err(Error::data("a dictionary is over the limit of 1 GiB"));
                    }
                    let words = strings(lengths.take(size)?, &mut stream(DictionaryData), None)?;
                    Body::Words { indexes: unsigned(stream(Data)), words }
                }
            },
            TypeKind::Decimal => {
                let scale = (own.precision() > 0).then_some(own.scale() as i8);
                Body::Decimal { digits: stream(Data), scales: signed(stream(Secondary)), scale }
            }
            TypeKind::Timestamp | TypeKind::Instant => Body::Timestamp {
                seconds: signed(stream(Data)),
                nanos: unsigned(stream(Secondary)),
                clock: if own.kind() == TypeKind::Instant { Clock::UTC } else { clock.clone()? },
            },
            TypeKind::List | TypeKind::Map => Body::Items { lengths: unsigned(stream(Length)) },
            TypeKind::Struct => Body::Struct,
            TypeKind::Union => Body::Union { tags: ByteRuns::new(stream(Data)) },
        };
        let parts = own.subtypes.iter().map(|&part| Self::new(part, stripe)).collect::<Result<_>>()?;
        Ok(Self { presence: stripe.presence(id), body, parts })
    }

    /// At least the bytes that the next `count` values take. The sum ends once it is over the limit for one.
    pub fn weigh(&mut self, count: u64) -> Result<u64> {
        let (mut bytes, most) = (count.saturating_mul(CELL_BYTES), MOST_VALUE_BYTES as u64);
        let mut part_count = count;
        match &mut self.body {
            _ if bytes > most => return Ok(bytes),
            Body::Strings { lengths, .. } => bytes = bytes.max(sum(lengths.peek(count as usize)?)),
            Body::Items { lengths } => part_count = sum(lengths.peek(count as usize)?),
            _ => {}
        }
        for part in &mut self.parts {
            if bytes <= most {
                bytes = bytes.saturating_add(part.weigh(part_count)?);
            }
        }
        Ok(bytes)
    }

    /// The values must have been [weighed](Self::weigh). Where the `parent` is NULL, they are too.
    pub fn read(&mut self, count: usize, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
        let nulls = nulls_of(self.presence.as_mut(), count, parent)?;
        let stored = count - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let out_of_range = |what: &str| Error::data(format!("a {what} is out of range"));
        Ok(match &mut self.body {
            Body::Bool(bits) => {
                let truths = spread(bits.take(stored)?.iter().collect(), nulls.as_ref());
                Arc::new(BooleanArray::new(truths.into(), nulls))
            }
            Body::Byte(bytes) => primitive::<Int64Type>(
                bytes.take(stored)?.into_iter().map(|byte| (byte as i8).into()).collect(),
                nulls,
            ),
            Body::Int(ints) => primitive::<Int64Type>(ints.take(stored)?.to_vec(), nulls),
            Body::Date(days) => primitive::<Date32Type>(
                narrowed(days.take(stored)?).ok_or_else(|| out_of_range("date"))?,
                nulls,
            ),
            Body::Float(stream) => {
                primitive::<Float32Type>(floats(stream, stored, f32::from_le_bytes)?, nulls)
            }
            Body::Double(stream) => {
                primitive::<Float64Type>(floats(stream, stored, f64::from_le_bytes)?, nulls)
            }
            Body::Strings { lengths, bytes } => strings(lengths.take(stored)?, bytes, nulls)?,
            Body::Words { indexes, words } => {
                let indexes = narrowed(indexes.take(stored)?)
                    .ok_or_else(|| damaged("a word is not in its dictionary"))?;
                let indexes = UInt32Array::new(spread(indexes, nulls.as_ref()).into(), nulls);
                let array = DictionaryArray::try_new(indexes, Arc::clone(words));
                Arc::new(array.map_err(|_| damaged("a word is not in its dictionary"))?)
            }
            Body::Decimal { digits, scales, scale } => decimals(digits, scales.take(stored)?, *scale, nulls)?,
            Body::Timestamp { seconds, nanos, clock } => {
                let pairs = seconds.take(stored)?.iter().zip(nanos.take(stored)?);
                let all: Option<Vec<_>> =
                    pairs.map(|(&seconds, &nanos)| clock.read(seconds, nanos)).collect();
                let all =
                    spread(all.ok_or_else(|| out_of_range("timestamp"))?, nulls.as_ref()).into_flattened();
                Arc::new(FixedSizeBinaryArray::new(INT96_BYTES as i32, all.into(), nulls))
            }
            Body::Items { lengths } => {
                items(offsets(lengths.take(stored)?, nulls.as_ref()), &mut self.parts, nulls)?
            }
            Body::Struct => {
                let parts = self.parts.iter_mut().map(|part| part.read(count, nulls.as_ref()));
                structs(parts.collect::<Result<_>>()?, nulls, count)?
            }
            Body::Union { tags } => unions(tags.take(stored)?, &mut self.parts, nulls, count)?,
        })
    }
}

pub fn nulls_of(
    presence: Option<&mut Bits>,
    count: usize,
    parent: Option<&NullBuffer>,
) -> Result<Option<NullBuffer>> {
    let nulls = match (presence, parent) {
        (None, _) => parent.cloned(),
        (Some(bits), None) => Some(bits.take(count)?.into()),
        (Some(bits), Some(parent)) => {
            Some(spread(bits.take(count - parent.null_count())?.iter().collect(), Some(parent)).into())
        }
    };
    Ok(nulls.filter(|nulls| nulls.null_count() > 0))
}

/// Gives each NULL a place among the values.
fn spread<T: Copy + Default>(stored: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return stored };
    let mut all = vec![T::default(); nulls.len()];
    nulls.valid_indices().zip(stored).for_each(|(row, value)| all[row] = value);
    all
}

fn primitive<T: ArrowPrimitiveType>(stored: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(spread(stored, nulls.as_ref()).into(), nulls))
}

fn narrowed<T: TryFrom<i64> + Default>(ints: &[i64]) -> Option<Vec<T>> {
    let fit = ints.iter().all(|&int| T::try_from(int).is_ok());
    fit.then(|| ints.iter().map(|&int| T::try_from(int).unwrap_or_default()).collect())
}

fn sum(lengths: &[i64]) -> u64 {
    lengths.iter().fold(0, |sum, &length| sum.saturating_add(length as u64))
}

fn offsets(lengths: &[i64], nulls: Option<&NullBuffer>) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(spread(lengths.iter().map(|&length| length as usize).collect(), nulls))
}

fn floats<T, const N: usize>(
    stream: &mut Stream,
    count: usize,
    parse: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>> {
    let mut bytes = Vec::new();
    stream.append(count * N, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().map(|bytes| parse(*bytes)).collect())
}

fn strings(lengths: &[i64], stream: &mut Stream, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if lengths.iter().any(|&length| length as u64 > MOST_VALUE_BYTES as u64) {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    stream.append(sum(lengths) as usize, &mut bytes)?;
    Ok(Arc::new(BinaryArray::new(offsets(lengths, nulls.as_ref()), bytes.into(), nulls)))
}

fn decimals(
    digits: &mut Stream,
    scales: &[i64],
    scale: Option<i8>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let Some(scale) = scale else {
        let (mut text, mut lengths) = (Vec::new(), Vec::new());
        for &own in scales {
            let start = text.len();
            write_scaled(digits.signed_varint()?, own, &mut text)?;
            lengths.push((text.len() - start) as i64);
        }
        return Ok(Arc::new(BinaryArray::new(offsets(&lengths, nulls.as_ref()), text.into(), nulls)));
    };
    let rescale = |unscaled: i128, own: i64| {
        let factor = 10i128.checked_pow(own.abs_diff(scale.into()).try_into().ok()?)?;
        if own < i64::from(scale) {
            unscaled.checked_mul(factor)
        } else {
            (unscaled % factor == 0).then(|| unscaled / factor)
        }
    };
    let mut all = Vec::with_capacity(scales.len());
    for &own in scales {
        let unscaled = digits.signed_varint()?;
        let unscaled = if own == i64::from(scale) { Some(unscaled) } else { rescale(unscaled, own) };
        all.push(unscaled.ok_or_else(|| Error::data("a decimal has more digits than its column declares"))?);
    }
    let array = PrimitiveArray::<Decimal128Type>::new(spread(all, nulls.as_ref()).into(), nulls);
    Ok(Arc::new(array.with_data_type(DataType::Decimal128(38, scale))))
}

fn field_of(array: &ArrayRef) -> Field {
    Field::new("", array.data_type().clone(), true)
}

fn items(offsets: OffsetBuffer<i32>, parts: &mut [Decoder], nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let count = offsets[offsets.len() - 1] as usize;
    let first = parts[0].read(count, None)?;
    let Some(values) = parts.get_mut(1) else {
        return Ok(Arc::new(
            ListArray::try_new(field_of(&first).into(), offsets, first, nulls).map_err(fault)?,
        ));
    };
    let values = values.read(count, None)?;
    let fields = [field_of(&first).with_nullable(false), field_of(&values)];
    let entries = StructArray::try_new(fields.to_vec().into(), vec![first, values], None)
        .map_err(|_| Error::data("a map has NULL for a key"))?;
    let [keys, values] = fields;
    let DataType::Map(entry, _) = map_type(keys, values) else { unreachable!("it is a map's type") };
    Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false).map_err(fault)?))
}

fn structs(parts: Vec<ArrayRef>, nulls: Option<NullBuffer>, count: usize) -> Result<ArrayRef> {
    let fields = parts.iter().map(field_of).collect();
    Ok(Arc::new(StructArray::try_new_with_length(fields, parts, nulls, count).map_err(fault)?))
}

/// A struct of the tags and then the variants, since Arrow's own unions cannot be NULL.
fn unions(
    tags: Vec<u8>,
    variants: &mut [Decoder],
    nulls: Option<NullBuffer>,
    count: usize,
) -> Result<ArrayRef> {
    if tags.iter().any(|&tag| usize::from(tag) >= variants.len()) {
        return Err(damaged("a union has no such variant"));
    }
    let mut parts = vec![primitive::<Int64Type>(tags.iter().map(|&tag| tag.into()).collect(), nulls.clone())];
    let tags = spread(tags.into_iter().map(Some).collect(), nulls.as_ref());
    for (tag, variant) in variants.iter_mut().enumerate() {
        let is_chosen = BooleanBuffer::collect_bool(count, |row| tags[row] == Some(tag as u8));
        parts.push(variant.read(count, Some(&is_chosen.into()))?);
    }
    structs(parts, nulls, count)
}
