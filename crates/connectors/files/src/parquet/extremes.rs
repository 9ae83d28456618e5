//! The statistics of a column of text. The library calls `memcmp` twice for each value, which is a sixth of its work.

use std::sync::Arc;

use arrow_array::{Array, StringArray};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnWriterImpl;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

#[derive(Default)]
pub struct Extremes {
    /// The least and the greatest value, once there is one.
    range: Option<[Vec<u8>; 2]>,
    null_count: u64,
    byte_count: i64,
}

impl Extremes {
    pub fn add(&mut self, texts: &StringArray) {
        self.null_count += texts.null_count() as u64;
        let (bytes, mut byte_count) = (texts.value_data(), 0);
        let mut values = (texts.value_offsets().windows(2).enumerate())
            .filter(|(row, _)| texts.is_valid(*row))
            .map(|(_, ends)| Keyed::of(&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize))
            .inspect(|value| byte_count += value.text.len() as i64);
        let Some(first) = values.next() else { return };
        let (least, greatest) = values.fold((first, first), |(least, greatest), value| {
            (
                if value.is_before(least) { value } else { least },
                if greatest.is_before(value) { value } else { greatest },
            )
        });
        self.byte_count += byte_count;
        let [min, max] = self.range.get_or_insert_with(|| [least.text.to_vec(), greatest.text.to_vec()]);
        if least.text < min.as_slice() {
            least.text.clone_into(min);
        }
        if greatest.text > max.as_slice() {
            greatest.text.clone_into(max);
        }
    }

    /// For a chunk that was written without statistics.
    pub fn note_in(self, chunk: &mut ArrowColumnChunk) -> Result<()> {
        let metadata = &mut chunk.close_mut().metadata;
        // A chunk of just these two values has the library shorten them, so that they still bound the rest.
        let range: Vec<ByteArray> = self.range.into_iter().flatten().map(ByteArray::from).collect();
        let mut nowhere = TrackedWrite::new(std::io::sink());
        let pages = Box::new(SerializedPageWriter::new(&mut nowhere));
        let mut twin =
            ColumnWriterImpl::<ByteArrayType>::new(metadata.column_descr_ptr(), Arc::default(), pages);
        twin.write_batch(&range, Some(&vec![1; range.len()]), None)?;
        let Some(Statistics::ByteArray(bounds)) = twin.close()?.metadata.statistics().cloned() else {
            return Ok(());
        };
        let (min, max) = (bounds.min_opt().cloned(), bounds.max_opt().cloned());
        let statistics = ValueStatistics::new(min, max, None, Some(self.null_count), false)
            .with_min_is_exact(bounds.min_is_exact())
            .with_max_is_exact(bounds.max_is_exact());
        let builder = metadata.clone().into_builder().set_statistics(Statistics::ByteArray(statistics));
        *metadata = builder.set_unencoded_byte_array_data_bytes(Some(self.byte_count)).build()?;
        Ok(())
    }
}

/// A text with its first eight bytes as a number, which settles most comparisons.
#[derive(Clone, Copy)]
struct Keyed<'a> {
    key: u64,
    text: &'a [u8],
}

impl<'a> Keyed<'a> {
    #[inline(always)]
    fn of(from_start: &'a [u8], length: usize) -> Self {
        let text = &from_start[..length];
        let word = from_start
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|place| from_start.get(place).copied().unwrap_or(0)));
        let beyond = u64::MAX.checked_shr(8 * length.min(8) as u32).unwrap_or(0);
        Self { key: u64::from_be_bytes(word) & !beyond, text }
    }

    #[inline(always)]
    fn is_before(self, other: Self) -> bool {
        match self.key == other.key {
            false => self.key < other.key,
            true if self.text.len().min(other.text.len()) <= 8 => self.text.len() < other.text.len(),
            true => self.text < other.text,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn they_are_those_of_a_plain_comparison(
            batches in prop::collection::vec(prop::collection::vec(prop::option::of("(aaaaaa)?[\0aé]{0,5}"), 0..9), 0..4),
        ) {
            let mut extremes = Extremes::default();
            batches.iter().for_each(|batch| extremes.add(&StringArray::from(batch.clone())));
            let all = batches.concat();
            let texts = || all.iter().flatten().map(|text| text.as_bytes().to_vec());
            prop_assert_eq!(extremes.range, texts().min().zip(texts().max()).map(Into::into));
            prop_assert_eq!(extremes.null_count as usize, all.len() - texts().count());
            prop_assert_eq!(extremes.byte_count as usize, texts().flatten().count());
        }
    }
}
