//! One column of a stripe in the making. Its streams are compressed as they fill.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, BinaryArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use rowferry_core::Result;

use super::clock;
use super::codec::Compression;
use super::dictionary::Dictionary;
use super::proto::{self, Encoding, EncodingKind, Statistics, StreamKind, Type, TypeKind};
use super::runs::{RUN_LENGTH, write_bits, write_bytes, write_integers, write_signed_varint};

/// A finished stripe. Its footer's encodings and its statistics go by the columns' numbers.
#[derive(Default)]
pub struct Encoded {
    pub streams: Vec<Vec<u8>>,
    pub footer: proto::StripeFooter,
    pub statistics: Vec<Statistics>,
    /// Whether a timestamp is stored with [negative nanoseconds](clock::stored).
    pub counts_back: bool,
}

/// One stream on its way from integers to bytes to chunks.
#[derive(Default)]
pub struct Pending {
    pub integers: Vec<i64>,
    pub bytes: Vec<u8>,
    chunks: Vec<u8>,
}

impl Pending {
    /// Moves on whole runs and blocks or, `at_end`, everything.
    fn advance(&mut self, is_signed: bool, compression: Compression, at_end: bool) -> Result<()> {
        let whole = |count: usize, unit: usize| if at_end { count } else { count - count % unit };
        let count = whole(self.integers.len(), RUN_LENGTH);
        write_integers(self.integers.drain(..count).as_slice(), is_signed, &mut self.bytes);
        let count = whole(self.bytes.len(), compression.block_bytes);
        compression.compress(self.bytes.drain(..count).as_slice(), &mut self.chunks)
    }
}

pub struct Encoder {
    kind: TypeKind,
    scale: i64,
    compression: Compression,
    presence: BooleanBufferBuilder,
    value_count: usize,
    counts_back: bool,
    truths: BooleanBufferBuilder,
    data: Pending,
    /// Lengths, scales or nanoseconds.
    second: Pending,
    /// Until a text column turns out to have too many words.
    dictionary: Option<Dictionary>,
    parts: Vec<Encoder>,
}

impl Encoder {
    pub fn new(types: &[Type], id: u32, compression: Compression) -> Self {
        let own = &types[id as usize];
        let is_text = matches!(own.kind(), TypeKind::String | TypeKind::Varchar | TypeKind::Char);
        Self {
            kind: own.kind(),
            scale: own.scale().into(),
            compression,
            presence: BooleanBufferBuilder::new(0),
            value_count: 0,
            counts_back: false,
            truths: BooleanBufferBuilder::new(0),
            data: Pending::default(),
            second: Pending::default(),
            dictionary: is_text.then(Dictionary::new),
            parts: own.subtypes.iter().map(|&part| Self::new(types, part, compression)).collect(),
        }
    }

    /// Takes the rows of the file's root, which is a struct of these columns.
    pub fn write_rows(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.value_count += columns[0].len();
        self.write_parts(columns, None)
    }

    fn write_parts(&mut self, arrays: &[ArrayRef], nulls: Option<&NullBuffer>) -> Result<()> {
        self.parts.iter_mut().zip(arrays).try_for_each(|(part, array)| part.write(array.as_ref(), nulls))
    }

    /// Nothing is stored where the `parent` is NULL.
    fn write(&mut self, array: &dyn Array, parent: Option<&NullBuffer>) -> Result<()> {
        match (parent, array.nulls()) {
            (None, None) => self.presence.append_n(array.len(), true),
            (None, Some(own)) => self.presence.append_buffer(own.inner()),
            (Some(parent), _) => {
                parent.valid_indices().for_each(|row| self.presence.append(array.is_valid(row)))
            }
        }
        let nulls = NullBuffer::union(parent, array.nulls());
        let (nulls, data, second) = (nulls.as_ref(), &mut self.data, &mut self.second);
        self.value_count += array.len() - nulls.map_or(0, NullBuffer::null_count);
        match self.kind {
            TypeKind::Boolean => {
                let truths = array.as_boolean();
                each_row(array, nulls, |row| self.truths.append(truths.value(row)));
            }
            TypeKind::Byte => {
                let mut bytes = Vec::new();
                each_value::<Int8Type>(array, nulls, |int| bytes.push(int as u8));
                write_bytes(&bytes, &mut data.bytes);
            }
            TypeKind::Short => each_value::<Int16Type>(array, nulls, |int| data.integers.push(int.into())),
            TypeKind::Int => each_value::<Int32Type>(array, nulls, |int| data.integers.push(int.into())),
            TypeKind::Long => each_value::<Int64Type>(array, nulls, |int| data.integers.push(int)),
            TypeKind::Date => each_value::<Date32Type>(array, nulls, |days| data.integers.push(days.into())),
            TypeKind::Float => {
                each_value::<Float32Type>(array, nulls, |float| data.bytes.extend(float.to_le_bytes()))
            }
            TypeKind::Double => {
                each_value::<Float64Type>(array, nulls, |float| data.bytes.extend(float.to_le_bytes()))
            }
            TypeKind::Decimal => each_value::<Decimal128Type>(array, nulls, |unscaled| {
                write_signed_varint(unscaled, &mut data.bytes);
                second.integers.push(self.scale);
            }),
            TypeKind::Timestamp | TypeKind::Instant => {
                each_value::<TimestampMicrosecondType>(array, nulls, |micros| {
                    let (seconds, nanos) = clock::stored(micros);
                    self.counts_back |= nanos < 0;
                    data.integers.push(seconds);
                    second.integers.push(nanos);
                })
            }
            TypeKind::Binary => self.write_strings(array.as_binary(), nulls),
            TypeKind::String | TypeKind::Varchar | TypeKind::Char => {
                self.write_strings(&array.as_string::<i32>().clone().into(), nulls)
            }
            // Its arrays are made for it, so a NULL has no items and the items start at 0.
            TypeKind::List => {
                let lists = array.as_list::<i32>();
                each_row(array, nulls, |row| second.integers.push(lists.value_length(row).into()));
                self.write_parts(std::slice::from_ref(lists.values()), None)?;
            }
            TypeKind::Map => {
                let maps = array.as_map();
                each_row(array, nulls, |row| second.integers.push(maps.value_length(row).into()));
                self.write_parts(maps.entries().columns(), None)?;
            }
            TypeKind::Struct => self.write_parts(array.as_struct().columns(), nulls)?,
            TypeKind::Union => unreachable!("a plan refuses a union"),
        }
        self.advance(false)
    }

    fn write_strings(&mut self, strings: &BinaryArray, nulls: Option<&NullBuffer>) {
        let Some(dictionary) = &mut self.dictionary else {
            return each_row(strings, nulls, |row| {
                self.data.bytes.extend_from_slice(strings.value(row));
                self.second.integers.push(strings.value_length(row).into());
            });
        };
        each_row(strings, nulls, |row| dictionary.add(strings.value(row)));
        if let Some(dictionary) = self.dictionary.take_if(|dictionary| dictionary.is_full()) {
            dictionary.spell_out(&mut self.data, &mut self.second);
        }
    }

    fn advance(&mut self, at_end: bool) -> Result<()> {
        let are_indexes = matches!(self.kind, TypeKind::String | TypeKind::Varchar | TypeKind::Char);
        self.data.advance(!are_indexes, self.compression, at_end)?;
        self.second.advance(self.kind == TypeKind::Decimal, self.compression, at_end)
    }

    /// Adds this column, and then its parts.
    pub fn finish(mut self, stripe: &mut Encoded) -> Result<()> {
        use TypeKind::*;
        let (mut presence, mut words, mut dictionary_size) = (Pending::default(), Pending::default(), None);
        match self.dictionary.take() {
            Some(dictionary) if dictionary.is_useful() => {
                dictionary_size = Some(dictionary.store(&mut self.data, &mut words, &mut self.second));
            }
            Some(dictionary) => dictionary.spell_out(&mut self.data, &mut self.second),
            None => write_bits(self.truths.as_slice(), &mut self.data.bytes),
        }
        let has_null = self.presence.len() > self.value_count;
        if has_null {
            write_bits(self.presence.as_slice(), &mut presence.bytes);
        }
        self.advance(true)?;
        presence.advance(false, self.compression, true)?;
        words.advance(false, self.compression, true)?;

        let second_kind = match self.kind {
            Decimal | Timestamp | Instant => Some(StreamKind::Secondary),
            String | Varchar | Char | Binary | List | Map => Some(StreamKind::Length),
            _ => None,
        };
        let streams = [
            (has_null.then_some(StreamKind::Present), presence),
            ((!matches!(self.kind, List | Map | Struct)).then_some(StreamKind::Data), self.data),
            (second_kind, self.second),
            (dictionary_size.map(|_| StreamKind::DictionaryData), words),
        ];
        let column = stripe.statistics.len() as u32;
        for (kind, Pending { chunks, .. }) in
            streams.into_iter().filter_map(|(kind, stream)| Some((kind?, stream)))
        {
            stripe.footer.streams.push(proto::Stream {
                kind: kind.into(),
                column,
                length: chunks.len() as u64,
            });
            stripe.streams.push(chunks);
        }
        let kind = match self.kind {
            Boolean | Byte | Float | Double | Struct => EncodingKind::Direct,
            _ if dictionary_size.is_some() => EncodingKind::DictionaryV2,
            _ => EncodingKind::DirectV2,
        };
        stripe.counts_back |= self.counts_back;
        stripe.footer.encodings.push(Encoding { kind: kind.into(), dictionary_size });
        stripe.statistics.push(Statistics { value_count: self.value_count as u64, has_null: Some(has_null) });
        self.parts.into_iter().try_for_each(|part| part.finish(stripe))
    }
}

#[inline(always)]
fn each_row(array: &dyn Array, nulls: Option<&NullBuffer>, take: impl FnMut(usize)) {
    match nulls {
        Some(nulls) => nulls.valid_indices().for_each(take),
        None => (0..array.len()).for_each(take),
    }
}

#[inline(always)]
fn each_value<T: ArrowPrimitiveType>(
    array: &dyn Array,
    nulls: Option<&NullBuffer>,
    mut take: impl FnMut(T::Native),
) {
    let values = array.as_primitive::<T>().values();
    each_row(array, nulls, |row| take(values[row]));
}
