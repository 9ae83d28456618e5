//! The types of created columns: the source's own, the natural ones, or those that the user chose.

use std::collections::HashSet;

use rowferry_core::design::{Design, Omission, TypeDesign};
use rowferry_core::{Column, ColumnType, Error, Kind, Result, Standing, Step};

use super::{Blueprint, NO_EQUIVALENT, drift, run};
use crate::plan::Task;
use crate::{Catalog, Ddl, Dialect};

fn needs(design: &Design) -> impl Iterator<Item = &str> {
    let of_columns = design.columns.iter().flat_map(|column| column.default.iter().chain(&column.generated));
    let expressions = (of_columns.chain(design.indexes.iter().map(|index| &index.definition)))
        .chain(design.checks.iter().map(|check| &check.condition))
        .chain(design.types.iter().map(|defined| &defined.statement));
    expressions.flat_map(|expression| &expression.needs).map(String::as_str)
}

/// Adds steps for the enums and domains that the sink lacks, and has other columns adopt its own types.
/// Returns the needs that the sink then meets.
pub(super) fn define(
    session: &mut impl Catalog,
    tasks: &mut [Task<'_>],
    steps: &mut Vec<Step>,
) -> Result<HashSet<String>> {
    let dialect = session.dialect().clone();
    let (engine, flavour) = (dialect.features().engine, dialect.style().flavour);
    let fits =
        tasks.iter().filter(|task| task.target.table.is_none()).filter_map(|task| task.request.fit.as_ref());
    let designs: Vec<&Design> =
        fits.map(|fit| fit.design).filter(|design| design.flavour == flavour).collect();
    let wanted: HashSet<&str> = designs.iter().flat_map(|design| needs(design)).collect();
    let mut met = if wanted.is_empty() { HashSet::new() } else { session.met_needs(&wanted)? };

    let mut seen = HashSet::new();
    let types: Vec<&TypeDesign> = designs
        .iter()
        .flat_map(|design| &design.types)
        .filter(|defined| seen.insert(&defined.name))
        .collect();
    let probe = |defined: &&TypeDesign| {
        Column::new("", ColumnType::new(Kind::Other).with_native(engine, &defined.name))
    };
    let mut probes: Vec<Column> = types.iter().map(probe).collect();
    session.adopt_types(&mut probes.iter_mut().collect::<Vec<_>>())?;
    let (mut defined_here, mut schemas) = (HashSet::new(), HashSet::new());
    for (defined, probe) in types.into_iter().zip(probes) {
        if probe.column_type.native.is_none() {
            if !defined.statement.needs.iter().all(|need| met.contains(need)) {
                continue;
            }
            if let Some(schema) = &defined.schema
                && schemas.insert(schema)
                && !session.has_schema(schema)?
            {
                steps.push(run(format!("CREATE SCHEMA IF NOT EXISTS {}", dialect.quote(schema))));
            }
            steps.push(run(&defined.statement.text));
            defined_here.insert(defined.name.as_str());
        }
        met.insert(defined.provides.clone());
    }

    let recreating = tasks.iter().filter(|task| task.request.recreates);
    let originals: Vec<Vec<Column>> = recreating.map(|task| task.request.columns.clone()).collect();
    let mut adopting = Vec::new();
    for Task { request, .. } in tasks.iter_mut().filter(|task| task.target.table.is_none()) {
        let placed = request.fit.iter().flat_map(|fit| fit.columns.values());
        let altered: HashSet<usize> =
            placed.filter(|placed| placed.is_altered).map(|placed| placed.position).collect();
        for (position, column) in request.columns.iter_mut().enumerate() {
            let name = column.column_type.native_in(engine).unwrap_or_default().trim_end_matches("[]");
            if !defined_here.contains(name) {
                adopting.push(column);
            } else if altered.contains(&position) {
                // A domain's checks were not written for the new values.
                column.column_type.native = None;
            }
        }
    }
    session.adopt_types(&mut adopting)?;
    // An enum outlasts the table that is recreated for the sake of its new labels.
    for (Task { request, target, .. }, originals) in
        tasks.iter_mut().filter(|task| task.request.recreates).zip(originals)
    {
        for (adopted, source) in request.columns.iter_mut().zip(&originals) {
            steps.extend(drift::grow_adopted(session, &target.id, adopted, source)?.into_iter().map(run));
        }
    }
    Ok(met)
}

/// Starts the blueprint of a table that is created, and holds an existing one to the types that the user chose.
pub(super) fn choose(session: &mut impl Catalog, task: &mut Task<'_>) -> Result<()> {
    let (dialect, Task { request, target, .. }) = (session.dialect().clone(), &*task);
    let chosen = chosen(session, task)?;
    if let Some(table) = &target.table {
        let existing = |column: &Column| table.columns.iter().find(|own| own.name == column.name);
        for (position, wanted) in chosen {
            if let Some(Column { name, column_type, .. }) = existing(&request.columns[position])
                && column_type.kind != wanted.kind
            {
                return Err(Error::usage(format!("column {name} of {} is {column_type}, and not {wanted}", table.id))
                    .with_hint("a type is chosen for a table that is created: alter or drop this one, or leave the type out"));
            }
        }
        if request.standing == (Standing::Finished { created: true }) {
            let columns: Option<Vec<Column>> =
                request.columns.iter().map(|column| existing(column).cloned()).collect();
            task.blueprint = columns.map(|columns| Blueprint { columns, ..Blueprint::default() });
        }
        return Ok(());
    }

    let mut types = dialect.created_types(&request.columns, &request.key)?;
    for (position, wanted) in chosen {
        types[position] = wanted;
    }
    let mut omissions = Vec::new();
    if let Some(fit) = &request.fit {
        let parts = fit.design.indexes.iter().filter(|index| index.is_unique).flat_map(|index| &index.parts);
        let positions = parts.filter_map(|part| fit.columns.get(&*part.column)).map(|placed| placed.position);
        for position in
            positions.filter(|position| request.types.iter().all(|(chosen, _)| chosen != position))
        {
            types[position] =
                dialect.for_unique_key(&request.columns[position].column_type, &types[position]);
        }
        let is_in = |column_type: &ColumnType, name: &str| {
            column_type.native_in(fit.design.flavour).is_some_and(|own| own.trim_end_matches("[]") == name)
        };
        for TypeDesign { name, .. } in &fit.design.types {
            let mut pairs = request
                .relation
                .columns
                .iter()
                .filter_map(|column| Some((column, fit.columns.get(&*column.name)?)));
            if pairs.any(|(source, placed)| {
                is_in(&source.column_type, name) && !is_in(&types[placed.position], name)
            }) {
                omissions.push(Omission { what: format!("type {name}"), reason: NO_EQUIVALENT });
            }
        }
    }
    let column = |(source, created): (&Column, _)| Column {
        nullable: source.nullable,
        ..Column::new(&source.name, created)
    };
    let columns: Vec<Column> = request.columns.iter().zip(types).map(column).collect();
    let clauses = vec![Default::default(); columns.len()];
    task.blueprint = Some(Blueprint { columns, clauses, omissions, ..Blueprint::default() });
    Ok(())
}

/// The types that the user chose, by the column's position.
pub(super) fn chosen(session: &mut impl Catalog, task: &Task<'_>) -> Result<Vec<(usize, ColumnType)>> {
    let look_up = |&(position, text): &(usize, &str)| {
        Ok((position, named_type(session, text, &task.request.columns[position].name)?))
    };
    task.request.types.iter().map(look_up).collect()
}

pub(crate) fn named_type(session: &mut impl Catalog, text: &str, column: &str) -> Result<ColumnType> {
    session.named_type(text)?.ok_or_else(|| {
        Error::usage(format!("{text:?}, given for the column {column}, is not a type of the sink"))
            .with_hint("write just a type, such as decimal(12,2), with no constraint or default")
    })
}
