//! `rowferry copy`: its arguments, and the pipeline that they describe.

use std::num::{NonZeroU64, NonZeroUsize};

use clap::Args;
use rowferry_core::{
    Endpoint, Error, LoadOptions, Mode, Name, NameCase, Pipeline, RateLimit, Result, Selection, Spelling,
    Strategy, TableCopy, TableName, split_list,
};

use super::files::FileArguments;
use super::{OutputArguments, values};
use crate::{allow, registry, run};

const EXAMPLES: &str = "\
Examples:
  rowferry copy orders.csv sqlite:shop.db
  rowferry copy mysql://ann@db1/shop postgres://ann@db2/shop --table orders --mode incremental
  rowferry copy postgres://ann@db2/shop - --query 'SELECT id, total FROM orders'

Exit status: 0 done, 1 failed or wrongly called, 2 cancelled.";

/// Copy a table, or the result of a query
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct CopyArguments {
    /// Where to read: postgres://USER@HOST:PORT/DB, mysql://…, mariadb://…, sqlite:PATH, their jdbc: forms,
    /// a file, or - for standard input
    source: String,

    /// Where to write, in the same forms; - is standard output
    pub(super) sink: String,

    #[command(flatten)]
    selection: SelectionArguments,

    #[command(flatten)]
    load: LoadArguments,

    #[command(flatten)]
    files: FileArguments,

    #[command(flatten)]
    pub(super) output: OutputArguments,
}

#[derive(Args)]
#[command(next_help_heading = "What to copy")]
struct SelectionArguments {
    /// The table, or SRC=DST to give it another name in the sink. With --query or a file as the source, the
    /// sink table (for a file, its stem by default)
    #[arg(long, value_name = "TABLE")]
    table: Vec<String>,

    /// The columns to copy, as a select list in the source's SQL
    #[arg(long, value_name = "LIST", value_parser = values::sql)]
    columns: Option<String>,

    /// Copy only rows that meet this condition, in the source's SQL
    #[arg(long = "where", value_name = "CONDITION", value_parser = values::sql)]
    filter: Option<String>,

    /// Copy the result of this query
    #[arg(long, value_name = "SQL", conflicts_with_all = ["columns", "filter"], value_parser = values::sql)]
    query: Option<String>,

    /// The source columns that identify a row, in place of its primary key; a created table gets this key
    #[arg(long, value_name = "LIST")]
    key: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "How to load")]
struct LoadArguments {
    /// What happens to rows already in the sink. With no mode, the table must be missing or empty
    #[arg(long, ignore_case = true, value_parser = values::mode())]
    mode: Option<Mode>,

    /// Permit a lossy conversion, everywhere or in one column: round, zero-dates, non-finite, strip-nul or
    /// pad. Each changed value is counted
    #[arg(long, value_name = "KIND[:COLUMN],…")]
    allow: Vec<String>,

    /// The letter case of names taken from the source
    #[arg(long, value_name = "CASE", default_value = "auto", ignore_case = true)]
    #[arg(value_parser = values::name_case())]
    name_case: NameCase,

    /// How the sink's indexes and constraints are treated during the load, where it is safe
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = values::strategy())]
    // Written in full, so that clap takes `None` for a value instead of for an absent option.
    strategy: std::option::Option<Strategy>,

    /// Most connections on each side; by default one for each core, from 2 to 8
    #[arg(short, long, value_name = "N", allow_negative_numbers = true, value_parser = values::count)]
    jobs: Option<NonZeroUsize>,

    /// Most rows in a batch, beside the limit in bytes that always applies
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = values::count)]
    batch_rows: Option<NonZeroUsize>,

    /// Most bytes of row data a second, over all connections; k, M and G are powers of 1024
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true, value_parser = values::bytes)]
    max_rate: Option<NonZeroU64>,

    /// Print the plan, its statements and each type mapping; write nothing
    #[arg(long)]
    dry_run: bool,

    /// A dry run that also reads every row and counts the values that would be refused; exits 1 if any would
    #[arg(long)]
    check_values: bool,
}

impl CopyArguments {
    pub(super) fn pipeline(&self) -> Result<Pipeline> {
        let from_file = registry::find(&self.source).map_err(|error| error.context("source"))?.is_files();
        let to_file = registry::find(&self.sink).map_err(|error| error.context("sink"))?.is_files();
        let (mut source, mut sink) = (Endpoint::new(&self.source), Endpoint::new(&self.sink));
        self.files.apply(from_file.then_some(&mut source), to_file.then_some(&mut sink))?;

        let load = &self.load;
        let allowances = load.allow.iter().map(|list| allow::parse(list, Spelling::AsWritten));
        Ok(Pipeline {
            load: LoadOptions {
                mode: load.mode.unwrap_or_default(),
                strategy: load.strategy,
                ..LoadOptions::default()
            },
            name_case: load.name_case,
            allow: allowances.collect::<Result<Vec<_>>>()?.concat(),
            jobs: load.jobs,
            batch_rows: load.batch_rows,
            rate_limit: load.max_rate.map(RateLimit::Total),
            rehearsal: run::rehearsal(load.dry_run, load.check_values),
            ..Pipeline::new(source, sink, self.selection.table_copy(from_file)?)
        })
    }
}

impl SelectionArguments {
    fn table_copy(&self, from_file: bool) -> Result<TableCopy> {
        let reads_table = !from_file && self.query.is_none();
        let names = match self.table.as_slice() {
            [] => Vec::new(),
            [written] => split_list(written, '='),
            _ => return Err(one_table_only("--table is given more than once")),
        };
        let (table, sink_table) = match names[..] {
            [] => (None, None),
            [name] if reads_table => (Some(table_name(name)?), None),
            [name] => (None, Some(table_name(name)?)),
            [source, sink] if reads_table => (Some(table_name(source)?), Some(table_name(sink)?)),
            [_, _] => {
                return Err(Error::usage("--table SRC=DST needs a table as the source")
                    .with_hint("with --query or a file, write --table DST"));
            }
            _ => {
                return Err(Error::usage("--table has more than one \"=\"")
                    .with_hint("write SRC=DST, with double quotes around a name that holds one"));
            }
        };
        let (columns, filter, query) = (self.columns.clone(), self.filter.clone(), self.query.clone());
        Ok(TableCopy {
            selection: Selection { table, columns, filter, query, ..Selection::default() },
            sink_table,
            sink_columns: None,
            key: self.key.as_deref().map(key).transpose()?,
            ..TableCopy::default()
        })
    }
}

fn table_name(written: &str) -> Result<TableName> {
    let name = TableName::parse(written, Spelling::AsWritten)?;
    let has = |marks: &[char]| {
        name.schema
            .iter()
            .chain([&name.table])
            .any(|part| part.spelling != Spelling::Exact && part.text.contains(marks))
    };
    if has(&[',']) {
        return Err(one_table_only("--table has a list"));
    }
    Ok(name)
}

fn one_table_only(problem: &str) -> Error {
    Error::usage(format!("{problem}, and copying several tables or a whole database is not supported yet"))
        .with_hint("name one table with --table (in double quotes if its name holds * ? or a comma), or give --query")
}

fn key(list: &str) -> Result<Vec<Name>> {
    let names: Vec<Name> =
        split_list(list, ',').iter().map(|name| Name::parse(name, Spelling::AsWritten)).collect();
    if names.iter().any(|name| name.text.is_empty()) {
        return Err(Error::usage("--key has an empty name").with_hint("write --key id, or --key a,b"));
    }
    Ok(names)
}
