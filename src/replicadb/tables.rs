//! What ReplicaDB's table, column and query options select, and where it goes.

use rowferry_core::{Error, Name, Result, Selection, Spelling, TableCopy, TableName, split_list};

use super::options::{Id, Side};
use super::settings::{Setting, Settings};

/// The settings that name one run's tables.
#[derive(Clone, Copy, Default)]
pub struct TablePair<'a> {
    pub source: Option<&'a Setting>,
    pub sink: Option<&'a Setting>,
}

pub fn table_copy(
    settings: &Settings,
    pair: TablePair<'_>,
    from_file: bool,
    to_file: bool,
) -> Result<TableCopy> {
    let named_table = pair.source.filter(|table| from_file || is_table_name(&table.value));
    let selection = selection(settings, from_file, pair.source, named_table)?;
    let sink_table = match pair.sink.or(named_table) {
        _ if to_file => None,
        Some(table) => Some(table_name(table)?),
        None => return Err(Error::usage("the sink table has no name").with_hint("name it with --sink-table")),
    };
    // With expressions in the select list, the sink columns are named as the result's are.
    let is_plain = |list: &&Setting| from_file || split_list(&list.value, ',').into_iter().all(is_name);
    let source_names =
        settings.get(Id::Columns(Side::Source)).filter(|list| list.value.trim() != "*").filter(is_plain);
    let sink_columns =
        settings.get(Id::Columns(Side::Sink)).or(source_names).map(column_names).transpose()?;
    let sink = settings.text(Id::Connect(Side::Sink)).and_then(|url| crate::registry::find(url).ok());
    let may_fill_by_position =
        settings.get(Id::Columns(Side::Sink)).is_none() && sink.is_some_and(|sink| sink.is_sql_server());
    Ok(TableCopy { selection, sink_table, sink_columns, may_fill_by_position, ..TableCopy::default() })
}

pub fn table_name(setting: &Setting) -> Result<TableName> {
    TableName::parse(&setting.value, Spelling::Folded).map_err(|error| error.context(&setting.name))
}

fn selection(
    settings: &Settings,
    from_file: bool,
    source_table: Option<&Setting>,
    named_table: Option<&Setting>,
) -> Result<Selection> {
    let text = |id| settings.text(id).map(str::to_owned);
    let (columns, filter) = (text(Id::Columns(Side::Source)), text(Id::Where));
    let query = match (text(Id::Query), named_table, source_table.map(|table| table.value.trim())) {
        (query, ..) if from_file => return Ok(Selection { columns, filter, query, ..Selection::default() }),
        (Some(query), ..) => query,
        (None, Some(table), _) => {
            return Ok(Selection {
                table: Some(table_name(table)?),
                columns,
                filter,
                ..Selection::default()
            });
        }
        // An alias, a join or a subquery. A line break follows each fragment, in case it ends in a comment.
        (None, None, Some(from)) => {
            let filter = filter.map(|filter| format!("\nWHERE {filter}")).unwrap_or_default();
            format!("SELECT {}\nFROM {from}{filter}", columns.as_deref().unwrap_or("*"))
        }
        (None, None, None) => {
            return Err(
                Error::usage("there is nothing to read").with_hint("give --source-table or --source-query")
            );
        }
    };
    Ok(Selection { query: Some(query), ..Selection::default() })
}

fn column_names(setting: &Setting) -> Result<Vec<Name>> {
    let names = split_list(&setting.value, ',').into_iter().map(|name| Name::parse(name, Spelling::Folded));
    let checked =
        names.map(|name| if name.text.is_empty() { Err(setting.wrong("a list of names")) } else { Ok(name) });
    checked.collect()
}

fn is_table_name(text: &str) -> bool {
    split_list(text, '.').into_iter().all(is_name)
}

/// Whether this is one SQL name, in quotes or not, and no more.
pub fn is_name(text: &str) -> bool {
    let name = Name::parse(text, Spelling::Folded);
    match text.chars().next_back() {
        Some(close) if name.spelling == Spelling::Exact => {
            let inside = &text[1..text.len() - 1];
            !inside.replace(&format!("{close}{close}"), "").contains(close)
        }
        _ => {
            text.chars().all(|character| character.is_alphanumeric() || "_$".contains(character))
                && !text.chars().all(|character| character.is_ascii_digit())
        }
    }
}
