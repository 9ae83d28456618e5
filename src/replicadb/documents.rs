//! What ReplicaDB's options mean where one side is MongoDB.

use rowferry_core::convert::Loss;
use rowferry_core::{
    Allowance, AllowanceScope, Endpoint, Error, Mode, Name, NameCase, Pipeline, Result, Selection, Spelling,
    TableCopy, TableName, split_list,
};

use super::options::{Id, Side};
use super::settings::{Setting, Settings};
use super::tables::{TablePair, is_name};
use crate::registry;

pub fn adapt(
    settings: &Settings,
    pair: TablePair<'_>,
    pipeline: &mut Pipeline,
    entry: &mut TableCopy,
) -> Result<()> {
    let [is_source, is_sink] = [&mut pipeline.source, &mut pipeline.sink].map(take_plain_style);
    if is_source {
        let text = |id| settings.text(id).map(str::to_owned);
        let table =
            pair.source.ok_or_else(|| Error::usage("MongoDB needs --source-table, with a query too"))?;
        let (columns, filter, query) = (text(Id::Columns(Side::Source)), text(Id::Where), text(Id::Query));
        entry.selection =
            Selection { table: Some(collection(table)), columns, filter, query, ..entry.selection.clone() };
    }
    if !is_sink {
        return Ok(());
    }
    entry.sink_table = pair.sink.or(pair.source).map(collection);
    pipeline.load.create_missing = true;
    if pipeline.load.mode == Mode::Incremental {
        pipeline.load.mode = Mode::Overwrite;
    }
    pipeline.allow.push(Allowance { loss: Loss::Round, scope: AllowanceScope::Everywhere });
    // Fields are named by the source's result, in lower case unless they are quoted.
    let Selection { columns, query, .. } = &entry.selection;
    let list = columns.as_deref().filter(|list| !is_source && query.is_none() && list.trim() != "*");
    entry.sink_columns = list.and_then(|list| split_list(list, ',').into_iter().map(field_name).collect());
    if !is_source && query.is_none() && list.is_none() {
        pipeline.name_case = NameCase::Lower;
    }
    Ok(())
}

/// Returns whether the endpoint is MongoDB.
fn take_plain_style(endpoint: &mut Endpoint) -> bool {
    let is_mongodb = registry::find(&endpoint.url).is_ok_and(registry::Connector::is_mongodb);
    if is_mongodb {
        endpoint.parameters.insert(0, ("rowferry.style".to_owned(), "plain".to_owned()));
        (endpoint.user, endpoint.password) = (None, None);
    }
    is_mongodb
}

/// A collection's name is no SQL: it may hold dots and hyphens.
fn collection(setting: &Setting) -> TableName {
    TableName { schema: None, table: Name::parse(&setting.value, Spelling::AsWritten) }
}

/// The name or the alias of one item of a select list; `None` for an expression without one.
fn field_name(item: &str) -> Option<Name> {
    let last = match split_list(item, ' ')[..] {
        [only] => split_list(only, '.').pop()?,
        [.., word, alias] if word.eq_ignore_ascii_case("as") => alias,
        _ => return None,
    };
    let name = is_name(last).then(|| Name::parse(last, Spelling::AsWritten))?;
    Some(if name.spelling == Spelling::Exact {
        name
    } else {
        Name::new(name.text.to_lowercase(), Spelling::AsWritten)
    })
}
