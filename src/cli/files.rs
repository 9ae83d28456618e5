//! The options that describe files, and the end of the copy to which each belongs.

use clap::Args;
use rowferry_core::{Endpoint, Error, Result};

use super::values;

#[derive(Args)]
#[command(next_help_heading = "Files")]
pub struct FileArguments {
    /// The format, where the file's name does not say
    #[arg(long, ignore_case = true, value_parser = ["csv"])]
    format: Option<String>,

    /// The character between fields, or "tab". A source's is found in the file. Between two files it
    /// describes both, unless --sink-delimiter is given
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    delimiter: Option<char>,

    /// The character between the fields of the sink alone
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    sink_delimiter: Option<char>,

    /// The character around quoted fields, in place of "
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    quote: Option<char>,

    /// The text that stands for NULL, in place of an empty field without quotes
    #[arg(long, value_name = "TEXT", allow_negative_numbers = true)]
    null: Option<String>,

    /// The first line holds values, not column names
    #[arg(long)]
    no_header: bool,

    /// The text encoding, in place of UTF-8, such as windows-1252. Between two files, the source's
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,

    /// Whether the day or the month comes first in a date like 03/04/2024. Between two files, in the source
    #[arg(long, value_name = "ORDER", ignore_case = true, value_parser = ["dmy", "mdy"])]
    date_order: Option<String>,

    /// The mark before a number's fraction. Between two files, in the source
    #[arg(long, value_name = "MARK", ignore_case = true, value_parser = ["point", "comma"])]
    decimal_mark: Option<String>,
}

/// Which end an option describes when both are files.
#[derive(Clone, Copy, PartialEq)]
enum Describes {
    /// The layout, which a copy keeps.
    Both,
    /// A local spelling, which is named in order to get the standard one.
    Source,
    /// Never the source, even if that is the only file.
    Sink,
}

impl FileArguments {
    /// Hands each option to the endpoints that are files.
    pub fn apply(&self, mut source: Option<&mut Endpoint>, mut sink: Option<&mut Endpoint>) -> Result<()> {
        let lowered = |word: &Option<String>| word.as_deref().map(str::to_ascii_lowercase);
        let no_header = self.no_header.then(|| "false".to_owned());
        for (flag, parameter, value, describes) in [
            ("--format", "file.format", lowered(&self.format), Describes::Both),
            ("--delimiter", "format.delimiter", self.delimiter.map(String::from), Describes::Both),
            ("--sink-delimiter", "format.delimiter", self.sink_delimiter.map(String::from), Describes::Sink),
            ("--quote", "format.quote", self.quote.map(String::from), Describes::Both),
            ("--null", "format.nullString", self.null.clone(), Describes::Both),
            ("--no-header", "format.firstRecordAsHeader", no_header, Describes::Both),
            ("--encoding", "encoding", self.encoding.clone(), Describes::Source),
            ("--date-order", "date.order", lowered(&self.date_order), Describes::Source),
            ("--decimal-mark", "decimal.mark", lowered(&self.decimal_mark), Describes::Source),
        ] {
            let Some(value) = value else { continue };
            let reading = source.as_deref_mut().filter(|_| describes != Describes::Sink);
            let writing = sink.as_deref_mut().filter(|_| describes != Describes::Source || reading.is_none());
            if reading.is_none() && writing.is_none() {
                let why = if describes == Describes::Sink { "the sink is not" } else { "neither end is" };
                return Err(Error::usage(format!("{flag} describes a file, and {why} one")));
            }
            for endpoint in reading.into_iter().chain(writing) {
                endpoint.parameters.push((parameter.to_owned(), value.clone()));
            }
        }
        Ok(())
    }
}
