//! One CSV file's header and rows, alone or after what it holds already.

use encoding_rs::Encoding;
use rowferry_core::{Batch, Batches, Column, ColumnType, Error, Kind, LoadPlan, LoadRequest, Result};

use super::Settings;
use super::encode::Encoder;
use super::layout::Layout;
use super::quoting::Quoting;
use crate::bytes::{Input, Location, Output, byte_order_mark, encode};
use crate::format::WriteTable;

pub struct CsvWriter {
    settings: Settings,
    start: Start,
}

/// What the rows follow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    NewFile,
    WholeLine,
    /// Old content whose last line has no end.
    OpenLine,
}

impl CsvWriter {
    pub fn new(settings: Settings) -> Result<Self> {
        Quoting::check(&settings)?;
        Ok(Self { settings, start: Start::NewFile })
    }

    /// Checks that the columns can be added to the old content, and takes up the way in which it is written.
    fn follow(&mut self, old: &Input, columns: &[Column]) -> Result<Start> {
        let settings = &mut self.settings;
        let head = old.head(3)?;
        let (encoding, mark_bytes) = Encoding::for_bom(&head).unwrap_or((settings.encoding, 0));
        settings.encoding = encoding;
        // Even, and long enough for the end of a line in any encoding.
        let tail = old.tail(8 + 4 * settings.dialect.line_end.len())?;
        if tail.len() <= mark_bytes {
            return Ok(Start::NewFile);
        }
        let ends_with = |text: &str| encode(text.as_bytes(), encoding).is_ok_and(|end| tail.ends_with(&end));
        let line_end = ["\r\n", "\n", "\r"].into_iter().find(|line_end| ends_with(line_end));
        if !settings.dialect.line_end.chars().all(|character| matches!(character, '\r' | '\n')) {
            // Its records cannot be told apart, so there is nothing to check.
            return Ok(if ends_with(&settings.dialect.line_end) {
                Start::WholeLine
            } else {
                Start::OpenLine
            });
        }
        let layout = Layout::find(old, settings)?;
        check_columns(&layout, columns, &old.location)?;
        if !settings.is_declared {
            settings.dialect.delimiter = layout.dialect.delimiter;
            settings.dialect.line_end = line_end.unwrap_or(&settings.dialect.line_end).to_owned();
        }
        Ok(if line_end.is_some() { Start::WholeLine } else { Start::OpenLine })
    }
}

fn check_columns(layout: &Layout, columns: &[Column], location: &Location) -> Result<()> {
    let names: Vec<&str> = columns.iter().map(|column| column.name.as_str()).collect();
    let is_same = |(old, new): (&String, &&str)| old.trim().to_lowercase() == new.trim().to_lowercase();
    let old = match &layout.header {
        Some(header) if header.len() == names.len() && header.iter().zip(&names).all(is_same) => {
            return Ok(());
        }
        Some(header) => format!("its header has the columns {}", header.join(", ")),
        // One column of NULL may be written with a spare delimiter.
        None if [0, names.len()].contains(&layout.width) || layout.width == 2 && layout.starts_hollow => {
            return Ok(());
        }
        None => format!("its rows have {} fields", layout.width),
    };
    Err(Error::usage(format!("cannot append the columns {} to {location}: {old}", names.join(", ")))
        .with_hint("select the same columns in the same order, or write to another file"))
}

impl WriteTable for CsvWriter {
    fn plan(&mut self, request: &LoadRequest<'_>, label: String, old: Option<&Input>) -> Result<LoadPlan> {
        if let Some(old) = old {
            self.start = self.follow(old, &request.columns)?;
        }
        let column = |column: &Column| {
            let kind = if *column.kind() == Kind::Dynamic { Kind::TEXT } else { column.kind().clone() };
            Column::new(&column.name, ColumnType::new(kind))
        };
        let columns = request.columns.iter().map(column).collect();
        Ok(LoadPlan {
            starts_empty: self.start == Start::NewFile,
            ..LoadPlan::direct(label.clone(), label, columns, request.key.clone())
        })
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>, output: &mut Output) -> Result<u64> {
        let Self { settings, start } = self;
        let encoder = Encoder::new(settings, plan);
        let mut text = Vec::new();
        match start {
            Start::NewFile => {
                text.extend_from_slice(byte_order_mark(settings.encoding).as_bytes());
                if settings.header != Some(false) {
                    encoder.header(&mut text)?;
                }
            }
            Start::OpenLine => text.extend_from_slice(settings.dialect.line_end.as_bytes()),
            Start::WholeLine => {}
        }
        let mut flush = |text: &mut Vec<u8>, batch: Option<&Batch>| {
            let bytes = encode(text, settings.encoding).map_err(|lacking| {
                let holder = batch.and_then(|batch| encoder.find(batch, lacking));
                let (holder, name) =
                    (holder.as_deref().unwrap_or("the header or the format"), settings.encoding.name());
                Error::data(format!(
                    "{holder} holds {lacking:?} (U+{:04X}), which {name} lacks",
                    u32::from(lacking)
                ))
                .with_hint("choose another encoding; UTF-8 has every character")
            })?;
            output.write(&bytes)?;
            text.clear();
            Ok(())
        };
        flush(&mut text, None)?;
        let mut row_count = 0;
        for batch in batches {
            let batch = batch?;
            encoder.rows(&batch, &mut text, &mut |text| flush(text, Some(&batch)))?;
            row_count += batch.row_count as u64;
        }
        Ok(row_count)
    }
}
