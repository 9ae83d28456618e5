//! The sink's tables, opened as a source.

use std::collections::HashSet;

use rowferry_core::{
    Column, ColumnType, Error, KeySet, Kind, LoadPlan, Name, ReadOptions, Relation, Result, Selection,
    SinkTraits, Source, Spelling, Wanted,
};

use super::is_compared;
use crate::filter::Filter;
use crate::planning::{Load, Part};

/// What a sink table holds now.
pub(super) struct Stored {
    pub relation: Relation,
    /// Where among its columns each of the plan's is; `None` for one that is not compared.
    pub order: Vec<Option<usize>>,
}

impl Stored {
    /// The column that holds the plan's column at this position.
    pub fn column(&self, position: usize) -> Option<&Column> {
        Some(&self.relation.columns[self.order[position]?])
    }
}

/// A table's rows, or why there are none to compare with.
pub(super) type Held = Result<Stored, String>;

/// Takes one snapshot of the loads' tables, which all exist.
pub(super) fn describe(
    sink: &mut dyn Source,
    traits: SinkTraits,
    tables: &[(&Load<'_>, &LoadPlan)],
    options: &ReadOptions,
) -> Result<Vec<Held>> {
    let selections: Vec<Selection> =
        tables.iter().map(|(load, plan)| selection(load, plan, traits)).collect();
    sink.expect_written(&tables.iter().map(|(_, plan)| *plan).collect::<Vec<_>>());
    let relations = sink.describe(&selections, options)?;
    let held =
        |((relation, selection), (load, plan)): ((Result<Relation>, &Selection), &(&Load<'_>, &LoadPlan))| {
            match relation {
                Ok(relation) if relation.is_sparse => Ok(match_columns(
                    picked_alike(filled_in(sink, relation, plan)?, load, plan, traits),
                    load,
                    plan,
                )),
                Ok(relation) => Ok(match_columns(picked_alike(relation, load, plan, traits), load, plan)),
                Err(error) if super::is_sifted(load) => Ok(Err(error.message().to_owned())),
                Err(error) if selection.filter.is_some() => Err(unusable_filter(plan, error.message())),
                Err(error) => Err(error),
            }
        };
    relations.into_iter().zip(&selections).zip(tables).map(held).collect()
}

/// A file of JSON lacks the columns that none of its rows has, and spells a value by its column's type.
fn filled_in(sink: &mut dyn Source, mut relation: Relation, plan: &LoadPlan) -> Result<Relation> {
    let known: HashSet<String> = relation.columns.iter().map(|column| column.name.to_lowercase()).collect();
    let absent = plan.columns.iter().filter(|column| !known.contains(&column.name.to_lowercase()));
    relation.columns.extend(absent.map(|column| Column::new(&column.name, ColumnType::new(Kind::TEXT))));
    let planned = |own: &Column| {
        let position = Name::new(&own.name, Spelling::AsWritten)
            .find(plan.columns.iter().map(|column| &*column.name), None);
        Some(&plan.columns[position.ok()??])
    };
    let columns: Vec<Option<&Column>> = relation.columns.iter().map(planned).collect();
    sink.settle(&mut relation, Wanted::Columns(&columns)).map(|()| relation)
}

fn selection(load: &Load<'_>, plan: &LoadPlan, traits: SinkTraits) -> Selection {
    let declared = load.found.table.iter().flat_map(|table| &table.columns);
    let unmapped = declared.filter(|column| {
        let position = plan.columns.iter().position(|mapped| mapped.name == column.name);
        !position.is_some_and(|position| is_compared(load, plan, position))
    });
    Selection {
        table: load.found.table.as_ref().and_then(|table| table.name.clone()).or_else(|| load.name.clone()),
        filter: load
            .filter()
            .filter(|_| traits.typed && load.parts[0].relation.filter.is_none())
            .map(str::to_owned),
        without: unmapped.map(|column| Name::new(&column.name, Spelling::Exact)).collect(),
        own_rows_only: load.parts[0].relation.own_rows_only,
        spares_hidden_columns: true,
        ..Selection::default()
    }
}

/// Has the engine pick the sink's rows as it does the source's.
fn picked_alike(relation: Relation, load: &Load<'_>, plan: &LoadPlan, traits: SinkTraits) -> Relation {
    let Part { relation: source, names, .. } = &load.parts[0];
    let among = source.among.as_ref().and_then(|keys| {
        let position = source.columns.iter().position(|column| column.name == keys.column)?;
        Some(KeySet { column: names[position].clone()?, ..KeySet::clone(keys) }.into())
    });
    let is_usable = |text: &String| {
        check_filter(load, plan, traits, true).is_ok() && Filter::new(text, &relation).is_ok()
    };
    let filter = source.filter.clone().filter(is_usable);
    match among {
        Some(_) => Relation { filter, among, estimated_rows: None, estimated_bytes: None, ..relation },
        None => Relation { filter, ..relation },
    }
}

/// A file's columns are known only now, and their names may be made up.
fn match_columns(relation: Relation, load: &Load<'_>, plan: &LoadPlan) -> Held {
    let names = || relation.columns.iter().map(|column| column.name.as_str());
    let position = |name: &str| Name::new(name, Spelling::AsWritten).find(names(), None).ok().flatten();
    let place = |(at, column): (usize, &Column)| match is_compared(load, plan, at) {
        true => position(&column.name).map(Some),
        false => Some(None),
    };
    let by_name: Option<Vec<Option<usize>>> = plan.columns.iter().enumerate().map(place).collect();
    let by_place = (relation.unnamed && relation.columns.len() == plan.columns.len())
        .then(|| (0..plan.columns.len()).map(Some).collect());
    let order = by_name.or(by_place);
    let order =
        order.ok_or_else(|| format!("has other columns ({})", names().collect::<Vec<_>>().join(", ")))?;
    Ok(Stored { relation, order })
}

/// Refuses a filter that would pick other rows at the sink than at the source.
pub(super) fn check_filter(load: &Load<'_>, plan: &LoadPlan, traits: SinkTraits, mends: bool) -> Result<()> {
    if load.parts.iter().any(|part| part.filter() != load.filter()) {
        return Err(unusable_filter(plan, "its shards have different filters"));
    }
    let Some(filter) = load.filter() else { return Ok(()) };
    if !traits.typed {
        let problem = "a file cannot be filtered, and replacing it would remove the rows outside the filter";
        return if mends { Err(unusable_filter(plan, problem)) } else { Ok(()) };
    }
    for Part { relation, names, chosen } in &load.parts {
        for (position, (column, name)) in relation.columns.iter().zip(names).enumerate() {
            let is_renamed = name.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case(&column.name));
            let change = match () {
                _ if relation.masks.contains_key(&position) => "masked",
                _ if is_renamed => "renamed",
                _ if name.is_none() && relation.filter.is_some() => "left out",
                _ => continue,
            };
            if mentions(filter, &column.name) {
                return Err(unusable_filter(plan, &format!("it reads {}, which is {change}", column.name)));
            }
        }
        if let Some(left_out) = chosen.selection.without.iter().find(|name| mentions(filter, &name.text)) {
            return Err(unusable_filter(plan, &format!("it reads {left_out}, which is left out")));
        }
    }
    Ok(())
}

/// Whether the name stands in the condition as a whole word, outside its string literals.
fn mentions(filter: &str, name: &str) -> bool {
    let (name, is_letter) = (name.to_lowercase(), |letter: char| letter.is_alphanumeric() || letter == '_');
    filter.to_lowercase().split('\'').step_by(2).any(|code| {
        let stands_alone =
            |(at, _)| !code[..at].ends_with(is_letter) && !code[at + name.len()..].starts_with(is_letter);
        code.match_indices(&name).any(stands_alone)
    })
}

fn unusable_filter(plan: &LoadPlan, problem: &str) -> Error {
    Error::usage(format!("the filter cannot be applied to {}: {problem}", plan.label)).with_hint(
        "it must pick the same rows on both sides, so write it over columns that are copied as they are; or use \
         --query, whose result is compared with the whole table",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_mentioned_only_as_a_word_of_code() {
        assert!(mentions("lower(\"EMail\") = 'x'", "email"));
        assert!(!mentions("email_id = 1 AND kind = 'email'", "email"));
    }
}
