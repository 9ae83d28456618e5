//! Parquet, on Apache's own Rust implementation.

mod chunks;
mod schema;
mod thrift;
mod write;

use std::sync::Arc;

use arrow_schema::{DataType, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataReader, ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescriptor;
use rowferry_core::{Column, Error, Kind, Result};

use self::chunks::Chunks;
use crate::bytes::{Output, Ranges};
use crate::columnar::{
    self, Arrays, BATCH_BYTES, BATCH_ROWS, Calendar, Footer, MOST_FOOTER_BYTES, MOST_VALUE_BYTES, NOTE_KEY,
    Outline, Rows, Settings, fault,
};
use crate::format::Format;

pub const FORMAT: Format = columnar::format::<Parquet>(&["parquet", "parq"]);

pub struct Parquet {
    metadata: Arc<ParquetMetaData>,
    /// The same, with the types in which the columns are decoded.
    reading: ArrowReaderMetadata,
    outline: Outline,
    /// Of the footer's bytes.
    checksum: u32,
}

impl PartialEq for Parquet {
    fn eq(&self, other: &Self) -> bool {
        self.checksum == other.checksum && self.outline.group_rows == other.outline.group_rows
    }
}

impl Parquet {
    /// `stored` is the schema as the file has it, and the metadata's is the one to [decode by](schema::decodable).
    fn describe(metadata: ParquetMetaData, stored: &SchemaDescriptor, checksum: u32) -> Result<Self> {
        let value = |key: &str| {
            let pairs = metadata.file_metadata().key_value_metadata()?;
            pairs.iter().find(|pair| pair.key == key).map(|pair| pair.value.as_deref().unwrap_or_default())
        };
        let fields =
            parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None).map_err(fault)?.fields;
        let mut hints = stored.columns().iter().map(|leaf| schema::hint(leaf));
        let columns = columnar::columns_of(&fields, &mut hints, value(NOTE_KEY).map(str::as_bytes))?;
        let is_fine = |&position: &usize| match fields[position].data_type() {
            DataType::Timestamp(unit, _) | DataType::Time64(unit) => *unit == TimeUnit::Nanosecond,
            _ => matches!(columns[position].kind(), Kind::Timestamp { .. }),
        };
        let is_before =
            |version| value("org.apache.spark.version").is_some_and(|own| own.split('.').lt(version));
        let is_julian = value("org.apache.spark.legacyDateTime").is_some()
            || value("writer.date.proleptic") == Some("false")
            || is_before(["3", "0"]);
        let is_int96_julian =
            is_julian || value("org.apache.spark.legacyINT96").is_some() || is_before(["3", "1"]);
        let group_rows =
            metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).map_err(fault));
        let group_rows: Vec<u64> = group_rows.collect::<Result<_>>()?;
        if group_rows.iter().copied().fold(0, u64::saturating_add)
            != metadata.file_metadata().num_rows() as u64
        {
            return Err(Error::data("it is damaged: its row groups do not add up to its number of rows"));
        }
        let viewed = Schema::new(fields.iter().map(|field| schema::viewed(field)).collect::<Vec<_>>());
        let outline = Outline {
            fine_columns: (0..columns.len()).filter(is_fine).collect(),
            columns,
            fields,
            group_rows,
            reader_bytes: metadata.row_groups().iter().map(reader_bytes).max().unwrap_or(0),
            calendar: Calendar { is_julian, is_int96_julian },
        };
        let (metadata, options) = (Arc::new(metadata), ArrowReaderOptions::new().with_schema(viewed.into()));
        let reading = ArrowReaderMetadata::try_new(Arc::clone(&metadata), options).map_err(fault)?;
        Ok(Self { metadata, reading, outline, checksum })
    }
}

/// A page and a dictionary of each column. A writer that does not list its pages may well have made one of each chunk.
fn reader_bytes(group: &RowGroupMetaData) -> u64 {
    const USUAL_PAGES_BYTES: u64 = 2 << 20;
    let held = |chunk: &ColumnChunkMetaData| match chunk.page_encoding_stats_mask() {
        Some(_) => (chunk.uncompressed_size() as u64).min(USUAL_PAGES_BYTES),
        None => chunk.uncompressed_size().saturating_add(chunk.compressed_size()) as u64,
    };
    group.columns().iter().map(held).fold(0, u64::saturating_add)
}

fn footer_bytes(file: &Ranges) -> Result<Vec<u8>> {
    const TRAILER_BYTES: u64 = 8;
    let end = file.byte_count().saturating_sub(TRAILER_BYTES);
    let length = match file.read(end..file.byte_count())?.as_chunks().0 {
        [length, [b'P', b'A', b'R', b'1']] => u64::from(u32::from_le_bytes(*length)),
        [_, [b'P', b'A', b'R', b'E']] => return Err(Error::data("it is encrypted, which is not supported")),
        _ => return Err(Error::data("it is cut short or of another format: it does not end in PAR1")),
    };
    if length > end.min(MOST_FOOTER_BYTES) {
        return Err(Error::data("its footer is damaged, or over the limit of 256 MiB"));
    }
    file.read(end - length..end)
}

/// Statistics are of no use for reading every row, and are most of a footer.
fn decode_footer(footer: &[u8], schema: SchemaDescriptor, has_statistics: bool) -> Result<ParquetMetaData> {
    let policy =
        if has_statistics { ParquetStatisticsPolicy::KeepAll } else { ParquetStatisticsPolicy::SkipAll };
    let options = ParquetMetaDataOptions::new()
        .with_schema(schema.into())
        .with_column_stats_policy(policy.clone())
        .with_size_stats_policy(policy);
    ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options)).map_err(fault)
}

impl Footer for Parquet {
    const NAME: &'static str = "Parquet";
    const CODECS: &'static [&'static str] = &["snappy", "zstd", "gzip", "lz4", "brotli", "none"];

    fn read(file: &Ranges) -> Result<Self> {
        let footer = footer_bytes(file)?;
        thrift::check(&footer)?;
        let stored = ParquetMetaDataReader::decode_schema(&footer).map_err(fault)?;
        let mut checksum = flate2::Crc::new();
        checksum.update(&footer);
        Self::describe(decode_footer(&footer, schema::decodable(&stored)?, false)?, &stored, checksum.sum())
    }

    fn new(columns: Vec<Column>, _: &Settings) -> Result<Self> {
        let schema = Arc::new(schema::for_columns(&columns)?);
        let note = vec![KeyValue::new(NOTE_KEY.to_owned(), columnar::note(&columns))];
        let file = FileMetaData::new(1, 0, None, Some(note), Arc::clone(&schema), None);
        Self::describe(ParquetMetaData::new(file, Vec::new()), &schema, 0)
    }

    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn read_group(
        &self,
        file: &Ranges,
        group: usize,
        columns: &[usize],
    ) -> Result<impl Iterator<Item = Result<Arrays>>> {
        let schema = self.metadata.file_metadata().schema_descr();
        let mask = ProjectionMask::roots(schema, columns.iter().copied());
        let leaves = self.metadata.row_group(group).columns().iter().enumerate();
        let leaves: Vec<_> =
            leaves.filter_map(|(leaf, chunk)| mask.leaf_included(leaf).then_some(chunk)).collect();
        let decoded =
            leaves.iter().map(|leaf| leaf.uncompressed_size().max(leaf.num_values().saturating_mul(8)));
        let row_bytes = decoded.fold(0, i64::saturating_add) as u64 / self.outline.group_rows[group];
        if row_bytes / leaves.len().max(1) as u64 > 2 * MOST_VALUE_BYTES as u64 {
            return Err(columnar::too_large());
        }
        let chunks = Chunks::new(file, &leaves)?;
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), self.reading.clone())
                .with_row_groups(vec![group])
                .with_projection(mask)
                .with_batch_size((BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_ROWS as u64) as usize)
                .build()
                .map_err(fault)?;
        Ok(batches.map(move |batch| Ok(batch.map_err(|cause| chunks.failure.or(cause))?.into_parts().1)))
    }

    fn write(
        &self,
        old: Option<&Ranges>,
        rows: Rows<'_>,
        settings: &Settings,
        output: &mut Output,
    ) -> Result<u64> {
        write::file(self, old, rows, settings.codec.unwrap_or(Self::CODECS[0]), output)
    }
}
