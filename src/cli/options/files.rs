//! The options that describe files, and the end of the copy to which each belongs.

use std::num::{NonZeroU64, NonZeroUsize};

use clap::Args;
use rowferry_core::{Endpoint, Error, Result};

use crate::cli::values;

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileArguments {
    /// The format, where the file's name does not say
    #[arg(long, ignore_case = true, value_parser = ["csv", "jsonl", "parquet", "orc"])]
    format: Option<String>,

    /// The codec inside a Parquet or ORC file: snappy by default, zstd, lz4, none; gzip or brotli for Parquet, zlib or
    /// lzo for ORC
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,

    /// The character between fields, or "tab"; a source's is otherwise found in the file. Between two files,
    /// the sink's
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    delimiter: Option<char>,

    /// Between two files, the source's delimiter
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    source_delimiter: Option<char>,

    /// The character around quoted fields, in place of the double quote; "none" if quotes mean nothing
    #[arg(long, value_name = "CHAR", value_parser = values::quote)]
    quote: Option<String>,

    /// The text that stands for NULL, in place of an empty field without quotes
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Option<String>,

    /// The first line holds column names, even if they look like values
    #[arg(long, conflicts_with = "no_header")]
    header: bool,

    /// The first line holds values, not column names
    #[arg(long)]
    no_header: bool,

    /// Leave out a source's empty lines, and its rows that hold only delimiters
    #[arg(long)]
    skip_empty_rows: bool,

    /// The text encoding, in place of UTF-8, such as windows-1252. Between two files, the source's
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// Whether the day or the month comes first in a date like 03/04/2024. Between two files, in the source
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,

    /// The mark before a number's fraction. Between two files, in the source
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = ["point", "comma"])]
    decimal_mark: Option<String>,

    /// The longest record that is read, in MiB, from 1 to 2047; 128 by default
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::count)]
    max_record_mib: Option<NonZeroUsize>,

    /// Write each table as a folder of parts of about this size, such as 128M
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true, value_parser = values::bytes)]
    max_file_size: Option<NonZeroU64>,

    /// Write each row to S3 as an object of its own, named by this column
    #[arg(long, value_name = "COLUMN", requires = "object_content", conflicts_with_all = ["max_file_size", "format"])]
    object_key: Option<String>,

    /// The column that such an object holds
    #[arg(long, value_name = "COLUMN", requires = "object_key")]
    object_content: Option<String>,
}

/// Which end an option describes when both are files.
#[derive(Clone, Copy, PartialEq)]
enum Describes {
    /// The layout, which a copy keeps.
    Both,
    /// A peculiarity, which is named in order to be rid of it.
    Source,
    /// What the source shows by itself, so that naming it can only be a wish to change it.
    Sink,
}

impl FileArguments {
    /// Hands each option to the endpoints that are files.
    pub fn apply(&self, mut source: Option<&mut Endpoint>, mut sink: Option<&mut Endpoint>) -> Result<()> {
        let are_both_files = source.is_some() && sink.is_some();
        match (self.delimiter, self.source_delimiter) {
            (_, Some(_)) if source.is_none() => {
                return Err(Error::usage("--source-delimiter describes a file, and the source is not one"));
            }
            (Some(_), None) if are_both_files => {
                tracing::info!(
                    "between two files --delimiter is the sink's; --source-delimiter is the source's"
                );
            }
            _ => {}
        }
        if let (Some(source), Some(sink)) = (&mut source, &mut sink) {
            let paired = (Endpoint::PAIRED.to_owned(), "true".to_owned());
            source.parameters.push(paired.clone());
            sink.parameters.push(paired);
        }
        for (flag, parameter, value) in self.sink_options() {
            let Some(value) = value else { continue };
            let sink = sink
                .as_mut()
                .ok_or_else(|| Error::usage(format!("{flag} describes a file, and the sink is not one")))?;
            sink.parameters.push((parameter.to_owned(), value));
        }
        for (flag, parameter, value, describes) in self.options() {
            let Some(value) = value else { continue };
            if source.is_none() && sink.is_none() {
                return Err(Error::usage(format!("{flag} describes a file, and neither end is one")));
            }
            let reading = source.as_deref_mut().filter(|_| !(are_both_files && describes == Describes::Sink));
            let writing = sink.as_deref_mut().filter(|_| !(are_both_files && describes == Describes::Source));
            for endpoint in reading.into_iter().chain(writing) {
                endpoint.parameters.push((parameter.to_owned(), value.clone()));
            }
        }
        Ok(())
    }

    /// The flags that only a sink can heed.
    fn sink_options(&self) -> [(&'static str, &'static str, Option<String>); 5] {
        [
            ("--compression", "file.compression", self.compression.clone()),
            ("--max-file-size", "file.maxBytes", self.max_file_size.map(|most| most.to_string())),
            ("--object-key", "row.isObject", self.object_key.as_ref().map(|_| "true".to_owned())),
            ("--object-key", "row.keyColumn", self.object_key.clone()),
            ("--object-content", "row.contentColumn", self.object_content.clone()),
        ]
    }

    /// Each flag with its connector parameter and its value.
    fn options(&self) -> [(&'static str, &'static str, Option<String>, Describes); 12] {
        use Describes::{Both, Sink, Source};
        let lowered = |word: &Option<String>| word.as_deref().map(str::to_ascii_lowercase);
        [
            ("--format", "file.format", lowered(&self.format), Both),
            ("--delimiter", "format.delimiter", self.delimiter.map(String::from), Sink),
            ("--source-delimiter", "format.delimiter", self.source_delimiter.map(String::from), Source),
            ("--quote", "format.quote", self.quote.clone(), Both),
            ("--null", "format.nullString", self.null.clone(), Both),
            ("--no-header", "format.firstRecordAsHeader", self.no_header.then(|| "false".to_owned()), Both),
            ("--header", "format.firstRecordAsHeader", self.header.then(|| "true".to_owned()), Both),
            (
                "--skip-empty-rows",
                "format.ignoreEmptyLines",
                self.skip_empty_rows.then(|| "true".into()),
                Source,
            ),
            ("--encoding", "encoding", self.encoding.clone(), Source),
            ("--date-order", "date.order", lowered(&self.date_order), Source),
            ("--decimal-mark", "decimal.mark", lowered(&self.decimal_mark), Source),
            (
                "--max-record-mib",
                "format.maxRecordMiB",
                self.max_record_mib.map(|most| most.to_string()),
                Source,
            ),
        ]
    }
}
