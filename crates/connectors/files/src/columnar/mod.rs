//! What Parquet and ORC share: typed columns, in groups of rows that a footer lists.
//!
//! Each format maps its own types to Arrow's, and `types` maps those to ours. Reading goes format → `values` →
//! `reader`; writing goes `writer` → `groups` → `arrays` → format.

mod arrays;
mod containment;
mod groups;
mod nested;
mod reader;
mod settings;
mod times;
mod type_names;
mod types;
mod values;
mod window;
mod writer;

use arrow_array::ArrayRef;
use arrow_schema::Fields;
use rowferry_core::{Column, Error, Result};

pub use self::groups::{Group, Rows};
pub use self::settings::Settings;
pub use self::times::{Calendar, INT96_BYTES};
pub use self::type_names::{NOTE_KEY, note};
pub use self::types::{columns_of, field_for};
pub use self::window::Window;
#[cfg(feature = "orc")]
pub use self::{times::to_int96, values::write_scaled};
use crate::bytes::{Output, Ranges};
use crate::format::Format;

pub const MOST_VALUE_BYTES: usize = 256 << 20;
pub const MOST_FOOTER_BYTES: u64 = 256 << 20;
/// Of lists, maps and structs in one another.
pub const MOST_DEPTH: usize = 32;
/// What a reader decodes at once, unless a single row is larger.
pub const BATCH_BYTES: u64 = 1 << 20;
pub const BATCH_ROWS: usize = 2048;

/// One array for each of some columns, all of the same length.
pub type Arrays = Vec<ArrayRef>;

/// A file's footer, and the means to read the rows that it lists or to add to them.
///
/// An error of the kind `Data` says only what is wrong: the caller names the file.
pub trait Footer: PartialEq + Sized + Send + Sync + 'static {
    const NAME: &'static str;
    /// In lower case. The first is the default.
    const CODECS: &'static [&'static str];

    fn read(file: &Ranges) -> Result<Self>;

    /// That of a new file, which has no rows yet.
    fn new(columns: Vec<Column>, settings: &Settings) -> Result<Self>;

    fn outline(&self) -> &Outline;

    /// The `columns` are positions, rising.
    fn read_group(
        &self,
        file: &Ranges,
        group: usize,
        columns: &[usize],
    ) -> Result<impl Iterator<Item = Result<Arrays>>>;

    /// Refuses to add rows where the format, apart from the columns' types, rules that out.
    fn check_append(&self, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Writes a whole file: the groups of the `old` one as they are stored, then the rows. Returns their number.
    fn write(
        &self,
        old: Option<&Ranges>,
        rows: Rows<'_>,
        settings: &Settings,
        output: &mut Output,
    ) -> Result<u64>;
}

/// What a footer says in any format.
pub struct Outline {
    pub columns: Vec<Column>,
    /// The arrays in which the format wants new rows.
    pub fields: Fields,
    /// The columns whose values may have nanoseconds, rising.
    pub fine_columns: Vec<usize>,
    pub group_rows: Vec<u64>,
    /// About the most that one reader holds of decoded pages or blocks.
    pub reader_bytes: u64,
    pub calendar: Calendar,
}

pub const fn format<F: Footer>(extensions: &'static [&'static str]) -> Format {
    Format {
        name: extensions[0],
        extensions,
        has_types: true,
        reader: |endpoint, input| {
            let settings = Settings::new::<F>(endpoint, &input.location)?;
            Ok(Box::new(reader::Reader::<F>::new(input, settings)))
        },
        writer: |endpoint, location| {
            Ok(Box::new(writer::Writer::<F>::new(Settings::new::<F>(endpoint, location)?)))
        },
    }
}

pub fn too_deep() -> Error {
    Error::data(format!("a column is nested deeper than the limit of {MOST_DEPTH} levels"))
}

pub fn too_large() -> Error {
    Error::data(format!("a value is over the limit of {} MiB", MOST_VALUE_BYTES >> 20))
}

/// Says what a library has found wrong.
pub fn fault(cause: impl std::fmt::Display) -> Error {
    Error::data(cause.to_string())
}
