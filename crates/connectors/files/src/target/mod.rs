//! Where one table's rows go: into one file, into parts, or each into an object of its own.

mod numbered;
mod rows;
mod single;
mod split;
mod staging;

use rowferry_core::{Batches, Cancel, Endpoint, Error, Found, LoadPlan, LoadRequest, Mode, Result};

pub use self::rows::are_rows_objects;
pub use self::staging::{Feed, Limit, Staging};
use crate::bytes::{Location, Sort, Trace, is_denied};
use crate::format::{Format, WriteTable};
use crate::settings;

/// The calls come in the order in which they are listed. Nothing is seen before the last but one.
pub trait Target: Send {
    /// False for a stream.
    fn lasts(&self) -> bool {
        true
    }

    fn inspect(&mut self, hold: Hold) -> Result<Found>;

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan>;

    fn start(&mut self) -> Result<()>;

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64>;

    /// What publishing will leave behind; `None` if the rows are out already.
    fn trace(&self) -> Result<Option<Trace>>;

    fn publish(&mut self) -> Result<()>;

    /// Drops what is not published, and lets go of any lock.
    fn discard(&mut self);
}

/// How other runs are kept away from a target between its inspection and its start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    /// A rehearsal leaves no trace.
    Never,
    /// So that few files are open at once, it is let go, and refused later if it has changed.
    Briefly,
    Throughout,
}

pub fn open(endpoint: &Endpoint, location: Location, cancel: &Cancel) -> Result<Box<dyn Target>> {
    if are_rows_objects(endpoint)? {
        return Ok(Box::new(rows::RowObjects::new(endpoint, location)?));
    }
    if let Some(count) = settings::count(endpoint, crate::OBJECT_COUNT)? {
        return Ok(Box::new(numbered::Numbered::new(endpoint, location, count, cancel)?));
    }
    let most_bytes = settings::count(endpoint, crate::MOST_FILE_BYTES)?;
    let sort = match location.sort() {
        Err(error) if is_denied(&error) => None,
        sort => sort?,
    };
    match (sort, most_bytes) {
        (Some(Sort::Folder), _) | (None, Some(_)) => {
            Ok(Box::new(split::Split::new(endpoint, location, most_bytes, cancel)?))
        }
        (Some(_), Some(_)) => Err(Error::usage(format!(
            "{location} is a single file, and its parts need a folder of that name"
        ))
        .with_hint("remove it, or leave --max-file-size out")),
        (_, None) => Ok(Box::new(single::Single::new(endpoint, location, cancel)?)),
    }
}

/// A format's writer.
struct Encoder {
    table: Box<dyn WriteTable>,
    has_types: bool,
}

impl Encoder {
    fn new(endpoint: &Endpoint, file: &Location) -> Result<Self> {
        let format = Format::of(endpoint, file)?;
        let table = (format.writer)(endpoint, file)?;
        if endpoint.parameter("file.compression").is_some() && !table.has_codecs() {
            return Err(Error::usage(format!(
                "--compression is for Parquet and ORC, and {file} is {}",
                format.name
            ))
            .with_hint("to compress it as a whole, end its name in .gz or .zst"));
        }
        Ok(Self { table, has_types: format.has_types })
    }

    fn found(&self) -> Found {
        Found {
            wants_types: self.has_types,
            takes_chosen_types: self.table.takes_chosen_types(),
            ..Found::default()
        }
    }
}

fn check_request(request: &LoadRequest<'_>, label: &str) -> Result<()> {
    if request.mode.merges() && request.mode != Mode::Mirror {
        return Err(Error::usage(format!(
            "the mode {} merges rows by key, and {label} has no key",
            request.mode.name()
        ))
        .with_hint("use --mode append to add rows, or --mode complete to replace the file"));
    }
    if request.columns.is_empty() {
        return Err(Error::usage(format!("there are no columns to write to {label}")));
    }
    Ok(())
}

/// Keys that may only write cannot tell what is there. The inner error says so, and matters to some modes alone.
fn unless_denied<T>(outcome: Result<T>) -> Result<Result<T>> {
    match outcome {
        Err(error) if !is_denied(&error) => Err(error),
        outcome => Ok(outcome),
    }
}
