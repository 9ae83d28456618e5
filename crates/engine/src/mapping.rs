//! Matches the source's table and columns to the sink's, and refuses what cannot work before any write.

use rowferry_core::convert::Loss;
use rowferry_core::{
    AllowanceScope, Column, Error, LoadPlan, Mode, Name, Pipeline, Relation, Result, Route, SinkTable,
    SinkTraits, TableName,
};

/// The sink table's name; a sink that is not typed needs none.
pub(crate) fn sink_table_name(
    pipeline: &Pipeline,
    relation: &Relation,
    sink: SinkTraits,
) -> Result<Option<TableName>> {
    let named = |name: &String| pipeline.name_case.apply(name, relation.default_case);
    match (&pipeline.table.sink_table, &relation.table) {
        _ if !sink.typed => Ok(None),
        (Some(name), _) => Ok(Some(name.clone())),
        (None, Some(table)) => {
            let schema = relation.schema.as_ref().filter(|_| sink.has_schemas).map(named);
            Ok(Some(TableName { schema, table: named(table) }))
        }
        (None, None) => Err(Error::usage("the sink table has no name").with_hint("name it with --table")),
    }
}

/// Refuses a sink table that this run must not write to, or must not create.
pub(crate) fn check_sink(
    pipeline: &Pipeline,
    relation: &Relation,
    name: Option<&TableName>,
    existing: Option<&SinkTable>,
) -> Result<()> {
    match (existing, name) {
        (Some(table), _) if table.identity.is_some() && table.identity == relation.identity => {
            Err(Error::usage(format!("the source and the sink are the same: {}", table.label))
                .with_hint("name another sink"))
        }
        (Some(table), _) if table.has_rows && pipeline.load.mode == Mode::Fresh => {
            Err(Error::usage(format!("{} is not empty", table.label)).with_hint(
                "say what happens to its rows with --mode: complete or complete-atomic (replace them), \
                 incremental (merge by key) or append",
            ))
        }
        (None, Some(name)) if !pipeline.load.create_missing => {
            Err(Error::usage(format!("the sink table {name} does not exist"))
                .with_hint("create it, or add --sink-auto-create"))
        }
        _ => Ok(()),
    }
}

/// Puts the key that the user named in place of the source's own.
pub(crate) fn override_key(pipeline: &Pipeline, relation: &mut Relation) -> Result<()> {
    let Some(names) = &pipeline.table.key else { return Ok(()) };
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

/// The sink's name for each source column; `None` for one that the sink computes itself.
pub(crate) fn sink_column_names(
    pipeline: &Pipeline,
    relation: &Relation,
    existing: Option<&SinkTable>,
    sink: SinkTraits,
) -> Result<Vec<Option<String>>> {
    let existing = existing.filter(|_| sink.typed);
    let wanted: Vec<Name> = match (&pipeline.table.sink_columns, existing) {
        (Some(names), _) => names.clone(),
        (None, Some(table)) if relation.unnamed => {
            let takes_all = table.columns.len() == relation.columns.len();
            let filled = table.columns.iter().filter(|column| takes_all || !column.generated);
            filled.map(|column| Name::new(&column.name, rowferry_core::Spelling::Exact)).collect()
        }
        (None, _) => relation
            .columns
            .iter()
            .map(|column| pipeline.name_case.apply(&column.name, relation.default_case))
            .collect(),
    };
    if wanted.len() != relation.columns.len() {
        let (given, needed) = (relation.columns.len(), wanted.len());
        return Err(Error::usage(format!(
            "{} has {given} columns, but there are {needed} sink columns",
            relation.label
        ))
        .with_hint("name one sink column for each source column"));
    }
    let names: Vec<Option<String>> = match existing {
        Some(table) => wanted.iter().map(|name| existing_name(table, name, sink)).collect::<Result<_>>()?,
        None => wanted.iter().map(|name| Some(name.stored(sink.default_case))).collect(),
    };
    let mut seen = std::collections::HashSet::new();
    if let Some(name) = names.iter().flatten().find(|name| sink.typed && !seen.insert(*name)) {
        return Err(Error::usage(format!("two source columns would go to the sink column {name}"))
            .with_hint("rename one of them with --columns 'old AS new'"));
    }
    if let Some(table) = existing {
        if seen.is_empty() {
            return Err(Error::usage(format!("{} computes every column that would be copied", table.label)));
        }
        // An incremental copy may only ever update, and then needs no value for the other columns.
        let is_required = |column: &&Column| !(column.nullable || column.has_default || column.generated);
        let unfilled = table.columns.iter().filter(is_required).find(|column| !seen.contains(&column.name));
        if let Some(column) = unfilled.filter(|_| pipeline.load.mode != Mode::Incremental) {
            return Err(Error::usage(format!(
                "column {} of {} needs a value, and no source column gives one",
                column.name, table.label
            ))
            .with_hint("add it to the source's columns, or give it a default"));
        }
    }
    Ok(names)
}

fn existing_name(table: &SinkTable, name: &Name, sink: SinkTraits) -> Result<Option<String>> {
    let Some(position) = table.find(name, sink.default_case)? else {
        let names: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
        return Err(Error::usage(format!("{} has no column {name}", table.label)).with_hint(format!(
            "choose or rename the source's columns to match its own: {}",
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
) -> Result<(Vec<Column>, Vec<usize>)> {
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
    for allowance in &pipeline.allow {
        let all_names = || relation.columns.iter().map(|column| &column.name).chain(names.iter().flatten());
        if let AllowanceScope::Column(name) = &allowance.scope
            && !all_names().any(|column| is_named(name, column))
        {
            return Err(Error::usage(format!("--allow names the column {name}, which is not copied")));
        }
    }
    let among_copied = |&part: &usize| names[part].as_ref().map(|_| names[..part].iter().flatten().count());
    Ok((columns, relation.key.iter().map(among_copied).collect::<Option<_>>().unwrap_or_default()))
}

pub(crate) fn routes(
    pipeline: &Pipeline,
    relation: &Relation,
    names: &[Option<String>],
    plan: &LoadPlan,
) -> Vec<Route> {
    let mut positions = 0..;
    let route = |(source, name): (&Column, &Option<String>)| {
        let target = name.as_ref().and_then(|_| positions.next());
        let is_existing_non_key =
            !plan.creates && target.is_some_and(|position| !plan.key.contains(&position));
        let allowed = allowed(pipeline, source, name.as_deref().unwrap_or_default(), is_existing_non_key);
        Route { source: source.kind().clone(), target, allowed }
    };
    relation.columns.iter().zip(names).map(route).collect()
}

fn allowed(pipeline: &Pipeline, source: &Column, sink_name: &str, is_existing_non_key: bool) -> Vec<Loss> {
    let applying = pipeline.allow.iter().filter(|allowance| match &allowance.scope {
        AllowanceScope::Everywhere => true,
        AllowanceScope::ExistingNonKeys => is_existing_non_key,
        AllowanceScope::Column(name) => is_named(name, &source.name) || is_named(name, sink_name),
    });
    applying.map(|allowance| allowance.loss).collect()
}

fn is_named(name: &Name, column: &str) -> bool {
    matches!(name.find(std::iter::once(column), None), Ok(Some(_)))
}
