//! ORC, read and written by our own code.
//!
//! The one Rust library cannot write decimals or lists. In reading it holds a whole stripe, cuts digits off
//! decimals without a word, and misreads the times before 1970 that Apache Arrow writes.

mod clock;
mod codec;
mod decode;
mod dictionary;
mod encode;
mod lzo;
mod proto;
mod read;
mod runs;
mod schema;
mod stream;
mod write;

use arrow_schema::DataType;
use prost::Message;
use rowferry_core::{Column, ColumnType, Error, Kind, Result, Shape};

use self::codec::{Codec, Compression, MOST_BLOCK_BYTES};
use self::proto::{CalendarKind, Postscript, Statistics, TypeKind};
use self::stream::damaged;
use crate::bytes::{Output, Ranges};
use crate::columnar::{self, Arrays, Calendar, Footer, NOTE_KEY, Outline, Rows, Settings};
use crate::format::Format;

pub const FORMAT: Format = columnar::format::<Orc>(&["orc"]);

const MAGIC: &str = "ORC";
const BLOCK_BYTES: u64 = 256 << 10;
const USUAL_COMPRESSION: u64 = 4;
/// That of a writer which the format's makers have given no number, with none of the early writers' faults.
const OTHER_WRITER: u32 = i32::MAX as u32;
const WRITER_VERSION: u32 = 6;

pub struct Orc {
    postscript: Postscript,
    footer: proto::Footer,
    compression: Compression,
    outline: Outline,
}

impl PartialEq for Orc {
    fn eq(&self, other: &Self) -> bool {
        self.postscript == other.postscript && self.footer == other.footer
    }
}

impl Orc {
    fn describe(postscript: Postscript, footer: proto::Footer) -> Result<Self> {
        let (fields, hints) = schema::fields_of(&footer.types)?;
        let note = footer.metadata.iter().find(|pair| pair.name == NOTE_KEY).map(|pair| &*pair.value);
        // Apache's Java library counted in the Julian calendar long before files had a way to say so.
        let is_julian = match footer.calendar() {
            CalendarKind::Unknown => footer.writer() == 0,
            calendar => calendar == CalendarKind::Julian,
        };
        let may_be_fine = |&position: &usize| {
            footer.writer() != OTHER_WRITER && matches!(fields[position].data_type(), DataType::Timestamp(..))
        };
        // A block of each stream, of which a column has about two, unless the stripes are smaller than that.
        let compression = compression_of(&postscript)?;
        let stripe_bytes = footer.stripes.iter().map(|stripe| stripe.data_length).max().unwrap_or(0);
        let block_bytes = (2 * footer.types.len() * compression.block_bytes) as u64;
        let outline = Outline {
            reader_bytes: block_bytes.min(stripe_bytes.saturating_mul(USUAL_COMPRESSION)),
            columns: columnar::columns_of(&fields, &mut hints.into_iter(), note)?,
            fine_columns: (0..fields.len()).filter(may_be_fine).collect(),
            fields,
            group_rows: footer.stripes.iter().map(|stripe| stripe.row_count).collect(),
            calendar: Calendar { is_julian, is_int96_julian: is_julian },
        };
        Ok(Self { compression, postscript, footer, outline })
    }
}

fn compression_of(postscript: &Postscript) -> Result<Compression> {
    let codec = Codec::numbered(postscript.compression()).ok_or_else(|| {
        Error::data(format!("its codec number {} is not supported", postscript.compression()))
    })?;
    match postscript.block_size.filter(|_| codec != Codec::None).unwrap_or(BLOCK_BYTES) {
        size @ 1..=MOST_BLOCK_BYTES => Ok(Compression { codec, block_bytes: size as usize }),
        _ => Err(damaged("its size of a block is out of range")),
    }
}

/// The postscript, and where it starts. The file's last byte is its length.
fn read_postscript(file: &Ranges) -> Result<(Postscript, u64)> {
    let tail = file.read(file.byte_count().saturating_sub(256)..file.byte_count())?;
    let decode = |(&length, rest): (&u8, &[u8])| {
        let postscript = Postscript::decode(&rest[rest.len().checked_sub(length.into())?..]).ok()?;
        Some((postscript, file.byte_count() - 1 - u64::from(length)))
    };
    // The first version has the letters only at the start.
    let starts_right = || file.read(0..MAGIC.len() as u64).is_ok_and(|start| start == MAGIC.as_bytes());
    let is_orc = |(postscript, _): &(Postscript, u64)| {
        postscript.footer_length > 0
            && postscript.magic.as_deref().map_or_else(starts_right, |magic| magic == MAGIC)
    };
    let found = tail.split_last().and_then(decode).filter(is_orc);
    found.ok_or_else(|| Error::data("it is cut short or of another format: it does not end in a postscript"))
}

fn check_stripes(footer: &proto::Footer, footer_start: u64) -> Result<()> {
    let (mut end, mut row_count) = (0u64, 0u64);
    for stripe in &footer.stripes {
        let lengths = [stripe.index_length, stripe.data_length, stripe.footer_length];
        let next = lengths.into_iter().fold(stripe.offset, u64::saturating_add);
        if stripe.offset < end || next > footer_start {
            return Err(damaged("a stripe is out of place"));
        }
        (end, row_count) = (next, row_count.saturating_add(stripe.row_count));
    }
    if footer.row_count.is_some_and(|all| all != row_count) {
        return Err(damaged("its stripes do not add up to its number of rows"));
    }
    Ok(())
}

impl Footer for Orc {
    const NAME: &'static str = "ORC";
    const CODECS: &'static [&'static str] = &["snappy", "zstd", "zlib", "lz4", "lzo", "none"];

    fn read(file: &Ranges) -> Result<Self> {
        let (postscript, end) = read_postscript(file)?;
        if postscript.version.first().is_some_and(|&major| major > 0) {
            return Err(Error::data("it is of a version after 0.12, which is not supported"));
        }
        let start =
            end.checked_sub(postscript.footer_length).ok_or_else(|| damaged("its footer is out of place"))?;
        let footer: proto::Footer = read::message(file, start..end, compression_of(&postscript)?)?;
        // Without the key, such a file gives stand-ins for its values.
        if !footer.encryption.is_empty() {
            return Err(Error::data("it is encrypted, which is not supported"));
        }
        check_stripes(&footer, start)?;
        Self::describe(postscript, footer)
    }

    fn new(mut columns: Vec<Column>, settings: &Settings) -> Result<Self> {
        for column in
            columns.iter_mut().filter(|column| settings.is_declared && column.column_type.element().is_some())
        {
            column.column_type =
                ColumnType::nested(Shape::List(Column::new("", ColumnType::new(Kind::TEXT))));
        }
        let codec = settings.codec.unwrap_or(if settings.is_declared { "zlib" } else { Self::CODECS[0] });
        let postscript = Postscript {
            compression: Codec::named(codec).map(|codec| codec as i32),
            block_size: Some(BLOCK_BYTES),
            writer_version: Some(WRITER_VERSION),
            ..Postscript::default()
        };
        let types = schema::types_for(&columns, settings.is_declared);
        let footer = proto::Footer {
            statistics: vec![Statistics { value_count: 0, has_null: Some(false) }; types.len()],
            types,
            metadata: vec![proto::Pair { name: NOTE_KEY.into(), value: columnar::note(&columns).into() }],
            writer: Some(OTHER_WRITER),
            calendar: CalendarKind::Gregorian.into(),
            software_version: concat!("rowferry ", env!("CARGO_PKG_VERSION")).into(),
            ..proto::Footer::default()
        };
        Self::describe(postscript, footer)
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
        read::Batches::new(self, file, &self.footer.stripes[group], columns)
    }

    fn check_append(&self, settings: &Settings) -> Result<()> {
        let stored = self.compression.codec.name();
        match settings.codec {
            _ if self.footer.types[0].kind() != TypeKind::Struct => {
                Err(Error::usage("its rows have no columns"))
            }
            Some(wanted) if wanted != stored => Err(Error::usage(format!(
                "its compression is {stored}, not {wanted}, and a file has only one"
            ))
            .with_hint("leave the compression out, or write to another file")),
            _ => Ok(()),
        }
    }

    fn write(&self, old: Option<&Ranges>, rows: Rows<'_>, _: &Settings, output: &mut Output) -> Result<u64> {
        write::file(self, old, rows, output)
    }
}
