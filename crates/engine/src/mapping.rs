//! Matches the source's table and columns to the sink's, and refuses what cannot work before any write.

use std::collections::{BTreeMap, HashSet};

use rowferry_core::convert::Loss;
use rowferry_core::{
    AllowanceScope, Case, Column, ColumnType, Destination, Error, FollowKind, Found, Kind, LoadPlan, Mode,
    Name, NameCase, Pipeline, Relation, Remedy, Result, Route, SinkTable, SinkTraits, Spelling, TableCopy,
    TableName, split_list,
};

use crate::planning::Part;

/// What the source is told of where its rows go.
pub(crate) fn destination(pipeline: &Pipeline, sink: SinkTraits) -> Destination {
    let following = pipeline.following.as_ref();
    let names_no_column = |entry: &TableCopy| {
        let TableCopy { selection, sink_columns, renames, key, types, masks, .. } = entry;
        // A stream's rows are filtered by the engine.
        (following.is_none() || selection.filter.is_none() && selection.columns.is_none())
            && selection.without.is_empty()
            && sink_columns.is_none()
            && key.is_none()
            && renames.len() + types.len() + masks.len() == 0
    };
    Destination {
        engine: sink.engine,
        takes_rows_as_they_are: pipeline.tables.include.iter().all(names_no_column)
            && !matches!(pipeline.name_case, NameCase::Lower | NameCase::Upper)
            && following.is_none_or(|following| following.kind != FollowKind::Audit),
        follows: following.is_some(),
    }
}

/// Refuses to write to a table that the run also reads.
pub(crate) fn check_distinct<'a>(
    relations: impl Iterator<Item = &'a Relation>,
    found: &[Found],
) -> Result<()> {
    let read: HashSet<&String> =
        relations.flat_map(|relation| relation.identity.iter().chain(&relation.other_identities)).collect();
    let mut tables = found.iter().filter_map(|found| found.table.as_ref());
    match tables.find(|table| table.identity.as_ref().is_some_and(|identity| read.contains(identity))) {
        Some(table) => Err(Error::usage(format!("the source and the sink are the same: {}", table.label))
            .with_hint("name another sink")),
        None => Ok(()),
    }
}

/// Refuses a sink table that this run must not write to, or must not create.
pub(crate) fn check_sink(
    pipeline: &Pipeline,
    mode: Mode,
    name: Option<&TableName>,
    existing: Option<&SinkTable>,
) -> Result<()> {
    match (existing, name) {
        (Some(table), _) if table.has_rows && mode == Mode::Fresh => {
            Err(Error::usage(format!("{} is not empty", table.label))
                .with_hint(
                    "say what happens to its rows with --mode: complete or complete-atomic (replace them), \
                 incremental, overwrite, missing or mirror (merge by key), or append",
                )
                .with_remedy(Remedy::Mode))
        }
        (None, Some(name)) if !pipeline.load.create_missing => {
            Err(Error::usage(format!("the sink table {name} does not exist"))
                .with_hint("create it, or add --sink-auto-create"))
        }
        _ => Ok(()),
    }
}

/// Gives a source that has no rows to show its columns those of the sink, or those that the user has named.
pub(crate) fn give_columns(
    entry: &TableCopy,
    relation: &mut Relation,
    existing: Option<&SinkTable>,
) -> Result<()> {
    if !relation.is_sparse || !relation.columns.is_empty() {
        return Ok(());
    }
    let column = |name: &String| Column::new(name, ColumnType::new(Kind::TEXT));
    relation.columns = match (&entry.sink_columns, existing) {
        _ if relation.estimated_rows != Some(0) => Vec::new(),
        (Some(names), _) => names.iter().map(|name| column(&name.text)).collect(),
        (None, table) => table.iter().flat_map(|table| &table.columns).map(|own| column(&own.name)).collect(),
    };
    relation.unnamed = true;
    match relation.columns.is_empty() {
        true => Err(Error::data(format!("{} has no values, so it has no columns", relation.label))
            .with_hint("name them with --columns")),
        false => Ok(()),
    }
}

/// Puts the key that the user named in place of the source's own.
pub(crate) fn override_key(entry: &TableCopy, relation: &mut Relation) -> Result<()> {
    let Some(names) = &entry.key else { return Ok(()) };
    relation.key.clear();
    for name in names {
        let position =
            name.find(relation.columns.iter().map(|column| column.name.as_str()), relation.default_case)?;
        let position = position.filter(|position| !relation.key.contains(position));
        let unknown = || {
            Error::usage(format!(
                "the key column {name} is repeated, or is not a column of {}",
                relation.label
            ))
        };
        relation.key.push(position.ok_or_else(unknown)?);
    }
    Ok(())
}

/// Refuses a column to leave out or rename that none of its tables has: after a slip, it would be copied as it is.
pub(crate) fn check_named_columns<'a>(parts: impl Iterator<Item = &'a Part<'a>>) -> Result<()> {
    let mut is_found: BTreeMap<(&str, &str), bool> = BTreeMap::new();
    for Part { chosen, relation, .. } in parts {
        let columns = || relation.columns.iter().map(|column| &column.name);
        for name in &chosen.selection.without {
            *is_found.entry((&name.text, "leave out")).or_default() |=
                columns().chain(&relation.left_out).any(|column| name.matches(column));
        }
        for (name, _) in &chosen.entry.renames {
            *is_found.entry((&name.text, "rename")).or_default() |=
                columns().any(|column| is_named(name, column));
        }
    }
    match is_found.into_iter().find(|(_, is_found)| !is_found) {
        Some(((name, action), _)) => Err(Error::usage(format!("there is no column {name} to {action}"))
            .with_hint("name the column as the source does")),
        None => Ok(()),
    }
}

/// The sink's name for each source column; `None` for one that the sink computes itself.
pub(crate) fn sink_column_names(
    pipeline: &Pipeline,
    entry: &TableCopy,
    mode: Mode,
    relation: &Relation,
    existing: Option<&SinkTable>,
    sink: SinkTraits,
) -> Result<Vec<Option<String>>> {
    let existing = existing.filter(|table| sink.typed && !table.columns.is_empty());
    let by_position = |table: &SinkTable| -> Vec<Name> {
        let takes_all = table.columns.len() == relation.columns.len();
        let filled = table.columns.iter().filter(|column| takes_all || !column.generated);
        filled.map(|column| Name::new(&column.name, Spelling::Exact)).collect()
    };
    let mut wanted: Vec<Name> = match (&entry.sink_columns, existing) {
        (Some(names), _) => names.clone(),
        (None, Some(table)) if relation.unnamed => by_position(table),
        (None, _) => relation
            .columns
            .iter()
            .map(|column| pipeline.name_case.apply(&column.name, relation.default_case))
            .collect(),
    };
    if let Some(table) = existing.filter(|_| entry.may_fill_by_position)
        && wanted.iter().any(|name| matches!(table.find(name, sink.default_case), Ok(None)))
        && by_position(table).len() == wanted.len()
    {
        wanted = by_position(table);
    }
    if wanted.len() != relation.columns.len() {
        let (given, needed) = (relation.columns.len(), wanted.len());
        return Err(Error::usage(format!(
            "{} has {given} columns, but there are {needed} sink columns",
            relation.label
        ))
        .with_hint("name one sink column for each source column"));
    }
    for (from, to) in &entry.renames {
        if let Some(position) =
            from.find(relation.columns.iter().map(|column| column.name.as_str()), relation.default_case)?
        {
            wanted[position] = to.clone();
        }
    }
    wanted.iter_mut().for_each(|name| *name = sink.name_limit.fit_name(name, sink.default_case));
    let may_alter = pipeline.load.drift == rowferry_core::Drift::Alter;
    let sink_name = |(column, name): (&Column, &Name)| match existing {
        _ if is_left_out(pipeline, entry, &column.name) => Ok(None),
        Some(table) if !may_alter || table.find(name, sink.default_case)?.is_some() => {
            existing_name(pipeline, table, name, sink)
        }
        _ => Ok(Some(name.stored(sink.default_case))),
    };
    let names: Vec<Option<String>> =
        relation.columns.iter().zip(&wanted).map(sink_name).collect::<Result<_>>()?;
    if names.iter().all(Option::is_none) {
        return Err(Error::usage(format!("no column of {} is left to copy", relation.label)));
    }
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().flatten().find(|name| sink.typed && !seen.insert(*name)) {
        return Err(Error::usage(format!("two source columns would go to the sink column {name}"))
            .with_hint("rename one of them with --columns 'old AS new'"));
    }
    if let Some(table) = existing.filter(|_| !may_alter) {
        // A merge may only ever update, and then needs no value for the other columns.
        let is_required = |column: &&Column| !(column.nullable || column.has_default || column.generated);
        let unfilled = table.columns.iter().filter(is_required).find(|column| !seen.contains(&column.name));
        if let Some(column) = unfilled.filter(|_| !mode.merges()) {
            return Err(Error::usage(format!(
                "column {} of {} needs a value, and no source column gives one",
                column.name, table.label
            ))
            .with_hint(
                "add it to the source's columns, give it a default, or use --on-drift alter or recreate",
            ));
        }
    }
    Ok(names)
}

/// Whether the user leaves the column out by name or, in a stream, picks others.
pub(crate) fn is_left_out(pipeline: &Pipeline, entry: &TableCopy, column: &str) -> bool {
    let picked = picked_columns(entry).filter(|_| pipeline.following.is_some());
    entry.selection.without.iter().any(|left_out| left_out.matches(column))
        || picked.is_some_and(|picked| !picked.iter().any(|name| is_named(name, column)))
}

fn picked_columns(entry: &TableCopy) -> Option<Vec<Name>> {
    let list = entry.selection.columns.as_ref().filter(|list| list.trim() != "*")?;
    Some(split_list(list, ',').iter().map(|item| Name::parse(item, Spelling::Folded)).collect())
}

/// A log has only a table's own columns.
pub(crate) fn check_picked_columns(entry: &TableCopy, relation: &Relation) -> Result<()> {
    let is_unknown = |name: &Name| !relation.columns.iter().any(|column| is_named(name, &column.name));
    match picked_columns(entry).into_iter().flatten().find(is_unknown) {
        Some(name) => Err(Error::usage(format!("{name} is not a column of {}", relation.label))
            .with_selection_hint(
                "for a stream, --columns takes only names; --rename-column gives them others",
            )),
        None => Ok(()),
    }
}

/// The name that the user's options give a source column at the sink; `None` if it is left out.
pub(crate) fn wanted_name(
    pipeline: &Pipeline,
    entry: &TableCopy,
    (column, source_case): (&str, Option<Case>),
    sink: SinkTraits,
) -> Option<Name> {
    let renamed = entry.renames.iter().rev().find(|(from, _)| is_named(from, column));
    let name = renamed.map_or_else(|| pipeline.name_case.apply(column, source_case), |(_, to)| to.clone());
    (!is_left_out(pipeline, entry, column)).then(|| sink.name_limit.fit_name(&name, sink.default_case))
}

/// For a table that a stream fills, and that may be some alterations behind: the columns that it has.
pub(crate) fn names_so_far(
    pipeline: &Pipeline,
    entry: &TableCopy,
    relation: &Relation,
    table: &SinkTable,
    sink: SinkTraits,
) -> Result<Vec<Option<String>>> {
    let name = |column: &Column| {
        let wanted = wanted_name(pipeline, entry, (&column.name, relation.default_case), sink);
        let found = wanted.map(|name| table.find(&name, sink.default_case)).transpose()?.flatten();
        Ok(found
            .map(|position| &table.columns[position])
            .filter(|own| !own.generated)
            .map(|own| own.name.clone()))
    };
    relation.columns.iter().map(name).collect()
}

/// The name, shortened where the sink needs that.
pub(crate) fn fit_table(name: Option<&TableName>, sink: SinkTraits) -> Option<TableName> {
    let fit = |name| sink.name_limit.fit_name(name, sink.default_case);
    name.map(|name| TableName { schema: name.schema.as_ref().map(fit), table: fit(&name.table) })
}

fn existing_name(
    pipeline: &Pipeline,
    table: &SinkTable,
    name: &Name,
    sink: SinkTraits,
) -> Result<Option<String>> {
    let Some(position) = table.find(name, sink.default_case)? else {
        let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        let is_verifying = pipeline.rehearsal == Some(rowferry_core::Rehearsal::Compare);
        let by_drift = if is_verifying { "" } else { "use --on-drift alter or recreate, or " };
        return Err(Error::usage(format!("{} has no column {name}", table.label)).with_hint(format!(
            "{by_drift}choose or rename the source's columns to match its own: {}",
            names.join(", ")
        )));
    };
    let column = &table.columns[position];
    Ok((!column.generated).then(|| column.name.clone()))
}

/// The source's columns under their sink names, and the positions of its key among them.
pub(crate) fn requested_columns(
    pipeline: &Pipeline,
    relation: &Relation,
    names: &[Option<String>],
) -> (Vec<Column>, Vec<usize>) {
    let mut columns = Vec::new();
    for (position, (source, name)) in relation.columns.iter().zip(names).enumerate() {
        let Some(name) = name else { continue };
        let is_key = relation.key.contains(&position);
        let may_be_nulled =
            allowed(pipeline, source, name, false).iter().any(|loss| loss.may_null(source.kind()));
        columns.push(Column {
            name: name.clone(),
            nullable: !is_key && (source.nullable || may_be_nulled),
            ..source.clone()
        });
    }
    let among_copied = |&part: &usize| names[part].as_ref().map(|_| names[..part].iter().flatten().count());
    (columns, relation.key.iter().map(among_copied).collect::<Option<_>>().unwrap_or_default())
}

/// Makes a column of one shard fit to be created for another's values too.
pub(crate) fn cover(column: &mut Column, other: &Column) {
    column.nullable |= other.nullable;
    if column.kind() != other.kind() {
        let is_exact = |kind: &Kind| matches!(kind, Kind::Int { .. } | Kind::Decimal { .. } | Kind::Numeric);
        column.column_type = ColumnType::new(match (column.kind(), other.kind()) {
            (Kind::Int { signed: true, .. }, Kind::Int { signed: true, .. }) => Kind::INT64,
            (left, right) if is_exact(left) && is_exact(right) => Kind::Numeric,
            (Kind::Float32 | Kind::Float64, Kind::Float32 | Kind::Float64) => Kind::Float64,
            (Kind::Timestamp { .. }, Kind::Timestamp { .. }) => Kind::Timestamp { precision: 6 },
            (Kind::Instant { .. }, Kind::Instant { .. }) => Kind::Instant { precision: 6 },
            (Kind::Bytes { .. }, Kind::Bytes { .. }) => Kind::BYTES,
            _ => Kind::TEXT,
        });
    }
}

pub(crate) fn check_allowances<'a>(
    pipeline: &Pipeline,
    parts: impl Iterator<Item = &'a Part<'a>> + Clone,
) -> Result<()> {
    for allowance in &pipeline.allow {
        let AllowanceScope::Column(name) = &allowance.scope else { continue };
        let mut names = parts.clone().flat_map(|part| {
            part.relation.columns.iter().map(|column| &column.name).chain(part.names.iter().flatten())
        });
        if !names.any(|column| is_named(name, column)) {
            return Err(Error::usage(format!("--allow names the column {name}, which is not copied")));
        }
    }
    Ok(())
}

pub(crate) fn routes(
    pipeline: &Pipeline,
    relation: &Relation,
    names: &[Option<String>],
    plan: &LoadPlan,
) -> Vec<Route> {
    let mut positions = 0..;
    let route = |(position, (source, name)): (usize, (&Column, &Option<String>))| {
        let target =
            name.as_ref().filter(|name| !plan.computed.contains(name)).and_then(|_| positions.next());
        let is_existing_non_key =
            !plan.creates && target.is_some_and(|position| !plan.key.contains(&position));
        let allowed = allowed(pipeline, source, name.as_deref().unwrap_or_default(), is_existing_non_key);
        let assumed = crate::assumed::for_route(pipeline, source, target.map(|target| &plan.columns[target]));
        Route {
            source: source.kind().clone(),
            target,
            allowed,
            assumed,
            mask: relation.masks.get(&position).cloned(),
        }
    };
    relation.columns.iter().zip(names).enumerate().map(route).collect()
}

pub(crate) fn allowed(
    pipeline: &Pipeline,
    source: &Column,
    sink_name: &str,
    is_existing_non_key: bool,
) -> Vec<Loss> {
    let applying = pipeline.allow.iter().filter(|allowance| match &allowance.scope {
        AllowanceScope::Everywhere => true,
        AllowanceScope::ExistingNonKeys => is_existing_non_key,
        AllowanceScope::Column(name) => is_named(name, &source.name) || is_named(name, sink_name),
    });
    applying.map(|allowance| allowance.loss).collect()
}

pub(crate) fn is_named(name: &Name, column: &str) -> bool {
    matches!(name.find(std::iter::once(column), None), Ok(Some(_)))
}
