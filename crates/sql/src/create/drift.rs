//! Brings an existing table in line with a source whose columns have changed.

use rowferry_core::{Column, ColumnType, Drift, Kind, LoadRequest, Result, Shape, Standing, Step};

use super::{run, types};
use crate::plan::Task;
use crate::{Catalog, Ddl, Dialect, TableId};

/// Returns the statements that alter the table, and has the task see it as it will then be.
pub(super) fn follow(session: &mut impl Catalog, task: &mut Task<'_>) -> Result<Vec<Step>> {
    let is_to_do = !matches!(task.request.standing, Standing::Finished { .. });
    if task.request.options.drift != Drift::Alter || !is_to_do {
        return Ok(Vec::new());
    }
    let (dialect, chosen) = (session.dialect().clone(), types::chosen(session, task)?);
    let (request, Some(table)) = (&task.request, &mut task.target.table) else { return Ok(Vec::new()) };
    let mut statements = Vec::new();
    for (place, old) in table.columns.iter_mut().enumerate().filter(|(_, column)| !column.generated) {
        let (mut new, is_key) = (old.clone(), table.key.contains(&place));
        let position = request.columns.iter().position(|column| column.name == old.name);
        match position {
            Some(position) if chosen.iter().all(|(own, _)| *own != position) => {
                let source = &request.columns[position];
                let mut wide = widened(&dialect, old, source, is_key)?;
                if let Some(kind) = with_labels_of(old.kind(), source.kind()) {
                    let plain = Column::new(&old.name, ColumnType::new(kind.clone()));
                    wide = dialect
                        .created_types(&[plain], &[])?
                        .pop()
                        .filter(|spelt_out| spelt_out.kind == kind);
                    (new.column_type.kind, new.column_type.wire) = (kind, None);
                }
                let altered = dialect.altered_type(&old.column_type, &source.column_type, wide, is_key);
                new.column_type = altered.unwrap_or(new.column_type);
                statements.extend(add_labels(
                    session,
                    &table.id,
                    inner_labels(&old.column_type, &source.column_type),
                )?);
            }
            Some(_) => {}
            None => new.nullable |= !old.has_default && !is_key,
        }
        new.nullable |= !is_key && position.is_some_and(|position| is_optional(request, position));
        if new.nullable != old.nullable
            || new.kind() != old.kind()
            || new.column_type.native != old.column_type.native
        {
            statements.extend(session.alter_column(&table.id, old, &new)?);
            *old = new;
        }
    }
    for (position, source) in request.columns.iter().enumerate() {
        if table.columns.iter().all(|column| column.name != source.name) {
            let column_type = match chosen.iter().find(|(own, _)| *own == position) {
                Some((_, chosen)) => chosen.clone(),
                None => added_type(session, source)?,
            };
            // The old rows have no value for it.
            let column = Column::new(&source.name, column_type);
            statements.push(add_column(&dialect, &table.id, &column));
            table.columns.push(column);
        }
    }
    Ok(statements.into_iter().map(run).collect())
}

/// Gives the sink's own type, which a column has adopted, the labels that the `source` column has.
pub(super) fn grow_adopted(
    session: &mut impl Catalog,
    table: &TableId,
    adopted: &mut Column,
    source: &Column,
) -> Result<Vec<String>> {
    let statements = add_labels(session, table, missing_labels(adopted, source))?;
    if let Some(kind) = with_labels_of(adopted.kind(), source.kind()) {
        (adopted.column_type.kind, adopted.column_type.wire) = (kind, None);
    }
    Ok(statements)
}

fn add_labels(
    session: &mut impl Catalog,
    table: &TableId,
    enums: Vec<(Column, Vec<String>)>,
) -> Result<Vec<String>> {
    let mut statements = Vec::new();
    for (own, labels) in enums {
        let grown =
            Column { column_type: own.column_type.clone().with_kind(Kind::Enum { labels }), ..own.clone() };
        statements.extend(session.alter_column(table, &own, &grown)?);
    }
    Ok(statements)
}

/// Whether the source declares that the column takes NULL. A file or a query just cannot rule it out.
fn is_optional(request: &LoadRequest<'_>, position: usize) -> bool {
    let (source, relation) = (&request.columns[position], &request.relation);
    let is_untraced = |&place: &usize| relation.columns[place].name.eq_ignore_ascii_case(&source.name);
    source.nullable
        && source.column_type.native.is_some()
        && !request.key.contains(&position)
        && !relation.untraced.iter().any(is_untraced)
}

/// A larger type of the column's own sort, if it needs one to hold the source's values too.
pub(crate) fn widened(
    dialect: &impl Dialect,
    old: &Column,
    source: &Column,
    is_key: bool,
) -> Result<Option<ColumnType>> {
    if let (Kind::Other, Some(own), Some(wanted)) =
        (old.kind(), old.column_type.element(), source.column_type.element())
    {
        let Some(element) = widened(dialect, own, wanted, false)? else { return Ok(None) };
        let list = ColumnType::nested(Shape::List(Column::new("", element)));
        return Ok(dialect
            .created_types(&[Column::new(&old.name, list)], &[])?
            .pop()
            .filter(|wide| wide.kind == Kind::Other));
    }
    let kind = old.column_type.widened_for(&source.column_type).filter(|_| !dialect.style().is_untyped);
    let Some(kind) = kind else { return Ok(None) };
    let plain = Column::new(&old.name, ColumnType::new(kind));
    let wide = dialect.created_types(&[plain], if is_key { &[0] } else { &[] })?.remove(0);
    // The sink may have no wider type of that sort.
    Ok(old.kind().widened_for(&wide.kind).map(|_| wide))
}

pub(crate) fn added_type(session: &mut impl Catalog, source: &Column) -> Result<ColumnType> {
    let mut source = source.clone();
    session.adopt_types(&mut [&mut source])?;
    Ok(session.dialect().created_types(&[source], &[])?.remove(0))
}

pub(crate) fn add_column(dialect: &impl Dialect, table: &TableId, column: &Column) -> String {
    let native = column.column_type.native.as_ref().map_or("", |native| &native.name);
    format!("ALTER TABLE {} ADD COLUMN {} {native}", dialect.table(table), dialect.quote(&column.name))
}

/// The enums inside an array, a range or a composite that lack some of the source's labels, and all that they need.
pub(crate) fn inner_labels(own: &ColumnType, source: &ColumnType) -> Vec<(Column, Vec<String>)> {
    own.members
        .iter()
        .zip(&source.members)
        .filter(|(own, source)| own.name == source.name)
        .flat_map(|(own, source)| missing_labels(own, source))
        .collect()
}

/// The same, for a column that may be an enum itself.
fn missing_labels(own: &Column, source: &Column) -> Vec<(Column, Vec<String>)> {
    match with_labels_of(own.kind(), source.kind()) {
        Some(Kind::Enum { labels }) => vec![(own.clone(), labels)],
        _ => inner_labels(&own.column_type, &source.column_type),
    }
}

/// An enum with the labels that only the source's has, each in front of the one that follows it there.
fn with_labels_of(own: &Kind, source: &Kind) -> Option<Kind> {
    let (Kind::Enum { labels: old }, Kind::Enum { labels: wanted }) = (own, source) else { return None };
    let (mut labels, mut place) = (old.clone(), old.len());
    // The empty label stands for an invalid member.
    for label in wanted.iter().rev().filter(|label| !label.is_empty()) {
        match labels.iter().position(|own| own == label) {
            Some(position) => place = position,
            None => labels.insert(place, label.clone()),
        }
    }
    (labels.len() > old.len()).then_some(Kind::Enum { labels })
}
