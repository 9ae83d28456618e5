//! The options that choose tables, and those that say what becomes of each.

use clap::Args;
use rowferry_core::{
    Error, Mask, Mode, Name, Result, Selection, Since, TableCopy, TableName, Tables, Watermark,
};

use crate::cli::{names, values};

#[derive(Args)]
#[command(next_help_heading = "Which tables")]
pub struct SelectionArguments {
    /// A table to copy, in place of all; * and ? are wildcards. SRC=DST gives it another name in the sink,
    /// where * stands for its own. With --query or a file as the source, the sink table (for a file, its stem
    /// by default)
    #[arg(long, value_name = "TABLE", value_parser = names::table_mapping)]
    table: Vec<(TableName, Option<TableName>)>,

    /// A table to leave out, unless it is named without a wildcard; * and ? are wildcards
    #[arg(long, value_name = "TABLE", value_parser = names::table)]
    exclude: Vec<TableName>,

    /// Put the tables of a source schema into this sink schema
    #[arg(long, value_name = "SRC=DST", value_parser = names::renaming)]
    schema: Vec<(Name, Name)>,

    /// Also copy temporary tables
    #[arg(long)]
    with_temporary: bool,

    /// Leave out foreign and external tables
    #[arg(long)]
    without_foreign: bool,
}

#[derive(Args)]
#[command(next_help_heading = "For each table")]
pub struct MappingArguments {
    /// What happens to rows already in the sink. With no mode, the table must be missing or empty
    #[arg(long, ignore_case = true, value_parser = values::mode())]
    pub mode: Option<Mode>,

    /// The columns to copy, as a select list in the source's SQL
    #[arg(long, value_name = "LIST", value_parser = values::text)]
    columns: Option<String>,

    /// Copy only rows that meet this condition, in the source's SQL
    #[arg(long = "where", value_name = "CONDITION", value_parser = values::text)]
    filter: Option<String>,

    /// Copy the result of this query
    #[arg(long, value_name = "SQL", conflicts_with_all = ["columns", "filter"], value_parser = values::text)]
    query: Option<String>,

    /// The source columns that identify a row, in place of its primary key; a created table gets this key
    #[arg(long, value_name = "LIST", value_parser = names::list)]
    // Written in full, so that clap takes the list for one value.
    key: Option<std::vec::Vec<Name>>,

    /// A column to leave out; * and ? are wildcards
    #[arg(long, value_name = "COLUMN", value_parser = names::name)]
    exclude_column: Vec<Name>,

    /// Give a column another name in the sink
    #[arg(long, value_name = "OLD=NEW", value_parser = names::renaming)]
    rename_column: Vec<(Name, Name)>,

    /// The type to create for a source column, in the sink's SQL
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = names::column_type)]
    column_type: Vec<(Name, String)>,

    /// Replace a source column's values: hash, null or constant:TEXT; keep lets a computed column pass. The key for
    /// hash comes from ROWFERRY_HASH_KEY
    #[arg(long, value_name = "COLUMN=MASK", value_parser = names::mask)]
    mask: Vec<(Name, Mask)>,

    /// Read only the rows that are new or changed since the last run, going by this rising column
    #[arg(long, value_name = "COLUMN", value_parser = names::name)]
    watermark: Option<Name>,

    /// How far below the last run's watermark to read again
    #[arg(long, value_name = "AMOUNT", value_parser = values::text)]
    look_back: Option<String>,
}

impl SelectionArguments {
    pub fn tables(&self, mapping: &MappingArguments, from_one_file: bool) -> Result<Tables> {
        let reads_tables = !from_one_file && mapping.query.is_none();
        let chooses =
            self.table.len() > 1 || !self.exclude.is_empty() || self.with_temporary || self.without_foreign;
        if chooses && !reads_tables {
            return Err(Error::usage("a query or a single file has no tables to choose among")
                .with_hint("give one --table at most, which names the sink table"));
        }
        let entry = |(table, target): &(TableName, Option<TableName>)| match target {
            _ if reads_tables => mapping.entry(Some(table.clone()), target.clone()),
            None => mapping.entry(None, Some(table.clone())),
            Some(_) => Err(Error::usage("--table SRC=DST needs a table as the source")
                .with_hint("with --query or a file, write --table DST")),
        };
        let include = match self.table.as_slice() {
            [] => vec![mapping.entry(None, None)?],
            named => named.iter().map(entry).collect::<Result<_>>()?,
        };
        Ok(Tables {
            include,
            exclude: self.exclude.clone(),
            schemas: latest(&self.schema),
            with_temporary: self.with_temporary,
            without_foreign: self.without_foreign,
        })
    }
}

impl MappingArguments {
    pub fn entry(&self, table: Option<TableName>, sink_table: Option<TableName>) -> Result<TableCopy> {
        if self.look_back.is_some() && self.watermark.is_none() {
            return Err(Error::usage("--look-back needs --watermark"));
        }
        let watermark =
            |column| Watermark { column, since: Since::LastRun(None), look_back: self.look_back.clone() };
        Ok(TableCopy {
            selection: Selection {
                table,
                columns: self.columns.clone(),
                filter: self.filter.clone(),
                query: self.query.clone(),
                without: self.exclude_column.clone(),
                watermark: self.watermark.clone().map(watermark),
                ..Selection::default()
            },
            sink_table,
            renames: latest(&self.rename_column),
            key: self.key.clone(),
            types: latest(&self.column_type),
            masks: latest(&self.mask),
            mode: self.mode,
            ..TableCopy::default()
        })
    }
}

/// Of the pairs that have the same name, the last.
fn latest<T: Clone>(pairs: &[(Name, T)]) -> Vec<(Name, T)> {
    let mut seen = std::collections::HashSet::new();
    let mut kept: Vec<_> = pairs.iter().rev().filter(|(name, _)| seen.insert(&name.text)).cloned().collect();
    kept.reverse();
    kept
}
