//! From the user's names and wildcards to the source's tables, and to the names that they get at the sink.

use std::collections::{BTreeSet, HashMap, HashSet};

use rowferry_core::{
    Error, Listed, ListedKind, Name, Pipeline, Relation, Result, Selection, SinkTraits, Spelling, TableCopy,
    TableName,
};

use crate::LeftOut;

/// One source table or query, with the entry that chose it.
#[derive(Clone)]
pub(crate) struct Chosen<'a> {
    pub entry: &'a TableCopy,
    pub selection: Selection,
    /// Present if a wildcard found it.
    pub listed: Option<Listed>,
    /// Whether the tables found lie in several schemas.
    pub spans_schemas: bool,
}

/// See [`Source::list`](rowferry_core::Source::list).
pub(crate) type List<'a> = &'a mut dyn FnMut(Option<&str>) -> Result<Option<Vec<Listed>>>;

/// `everything` stands in where the pipeline has no entry.
pub(crate) fn choose<'a>(
    pipeline: &'a Pipeline,
    everything: &'a TableCopy,
    list: List<'_>,
) -> Result<(Vec<Chosen<'a>>, Vec<LeftOut>)> {
    let tables = &pipeline.tables;
    let entries = if tables.include.is_empty() { std::slice::from_ref(everything) } else { &tables.include };
    let named: Vec<&TableName> = entries
        .iter()
        .filter(|entry| !entry.selection.is_pattern())
        .filter_map(|entry| entry.selection.table.as_ref())
        .collect();
    let is_excluded = |listed: &Listed| tables.exclude.iter().any(|pattern| matches(pattern, listed));
    let is_asked_for = |listed: &Listed| {
        let mut selections = entries.iter().map(|entry| &entry.selection).filter(|each| each.query.is_none());
        selections.any(|selection| selection.table.as_ref().is_none_or(|pattern| matches(pattern, listed)))
    };
    let (mut chosen, mut left_out, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut named_among_listed = Vec::new();
    for entry in entries {
        let as_named =
            Chosen { entry, selection: entry.selection.clone(), listed: None, spans_schemas: false };
        let pattern = entry.selection.table.as_ref();
        let schema = pattern.and_then(|name| name.schema.as_ref()).filter(|schema| !schema.has_wildcard());
        let listing = entry.selection.is_pattern().then(|| list(schema.map(|schema| schema.text.as_str())));
        let Some(all) = listing.transpose()?.flatten() else {
            chosen.push(as_named);
            continue;
        };
        let by_name: HashMap<(&str, &str), &Listed> =
            all.iter().map(|listed| ((&*listed.schema, &*listed.name), listed)).collect();
        let parent = |listed: &Listed| match &listed.kind {
            ListedKind::Partition { schema, table } => by_name.get(&(&**schema, &**table)).copied(),
            _ => None,
        };
        let mut listing: Vec<&Listed> =
            all.iter().filter(|listed| pattern.is_none_or(|pattern| matches(pattern, listed))).collect();
        if let (Some(pattern), true) = (pattern, listing.is_empty()) {
            return Err(Error::usage(format!("no table matches {pattern}"))
                .with_hint("check the name and its schema"));
        }
        listing.sort_by(|left, right| (&left.schema, &left.name).cmp(&(&right.schema, &right.name)));
        for listed in listing {
            let means_it =
                |name: &&&TableName| (name.schema.is_some() || listed.is_visible) && matches(name, listed);
            if let Some(&name) = named.iter().find(means_it) {
                named_among_listed.push(name);
                continue;
            }
            if !seen.insert((listed.schema.clone(), listed.name.clone())) {
                continue;
            }
            let wholes: Vec<&Listed> = std::iter::successors(parent(listed), |whole| parent(whole)).collect();
            let is_within_excluded = wholes.iter().any(|whole| is_excluded(whole));
            let copied_whole = wholes.iter().find(|whole| !is_within_excluded && is_asked_for(whole));
            if let Some(whole) = copied_whole.filter(|_| is_excluded(listed)) {
                return Err(Error::usage(format!(
                    "{} cannot be excluded: it is a partition of {}, which is copied",
                    listed.name, whole.name
                ))
                .with_selection_hint("leave its rows out with a filter on that table"));
            }
            let reason = match listed.kind {
                _ if is_excluded(listed) || is_within_excluded => "excluded",
                _ if copied_whole.is_some() => "a partition, whose rows are copied with its table",
                ListedKind::NoTable(reason) => reason,
                ListedKind::View => "a view, which is copied only if it is named",
                ListedKind::Temporary if !tables.with_temporary => "a temporary table",
                ListedKind::Foreign if tables.without_foreign => "a foreign table",
                ListedKind::Internal => "an internal table",
                ListedKind::Table
                | ListedKind::Temporary
                | ListedKind::Foreign
                | ListedKind::Partition { .. } => {
                    let table = Some(exact_name(&listed.schema, &listed.name));
                    let selection = Selection { table, own_rows_only: true, ..entry.selection.clone() };
                    chosen.push(Chosen { selection, listed: Some(listed.clone()), ..as_named.clone() });
                    continue;
                }
            };
            let table = if listed.schema.is_empty() {
                listed.name.clone()
            } else {
                format!("{}.{}", listed.schema, listed.name)
            };
            left_out.push(LeftOut { table, reason });
        }
    }
    if chosen.is_empty() {
        return Err(Error::usage("there is no table to copy")
            .with_hint("check the database in the URL, and what is excluded"));
    }
    let schemas: BTreeSet<&str> =
        chosen.iter().filter_map(|chosen| Some(&*chosen.listed.as_ref()?.schema)).collect();
    let spans_schemas = schemas.len() > 1;
    for Chosen { selection, spans_schemas: spans, .. } in &mut chosen {
        *spans = spans_schemas;
        // The wildcard copies the tables that inherit from it.
        selection.own_rows_only |=
            selection.table.as_ref().is_some_and(|name| named_among_listed.contains(&name));
    }
    Ok((chosen, left_out))
}

/// Names the table that is stored under these names, of which the schema may be empty.
pub(crate) fn exact_name(schema: &str, table: &str) -> TableName {
    let [schema, table] = [schema, table].map(|text| Name::new(text, Spelling::Exact));
    TableName { schema: Some(schema).filter(|schema| !schema.text.is_empty()), table }
}

/// Refuses two tables that go to one sink table, unless the user has said so of both.
pub(crate) fn check_shards(
    chosen: [&Chosen<'_>; 2],
    both: &str,
    sink_table: &str,
    sink: SinkTraits,
) -> Result<()> {
    match sink.has_tables {
        _ if chosen.iter().all(|chosen| chosen.has_fixed_sink_name()) => Ok(()),
        true => Err(Error::usage(format!("{both} would both go to {sink_table}"))
            .with_hint("rename one with --table SOURCE=SINK, or give both that sink name to merge them")),
        false => Err(Error::usage(format!("the sink is a single file, and cannot take both {both}"))
            .with_hint("choose one with --table, or make the sink a folder")),
    }
}

/// A pattern with no schema matches in every schema.
fn matches(pattern: &TableName, listed: &Listed) -> bool {
    pattern.table.matches(&listed.name)
        && pattern.schema.as_ref().is_none_or(|schema| schema.matches(&listed.schema))
}

impl Chosen<'_> {
    /// Whether the user gave the sink name in full, as the shards of one table have it.
    pub fn has_fixed_sink_name(&self) -> bool {
        self.entry.sink_table.as_ref().is_some_and(|name| !name.table.has_wildcard())
    }

    /// `None` for a sink without tables.
    pub fn sink_name(
        &self,
        pipeline: &Pipeline,
        relation: &Relation,
        source_has_schemas: bool,
        sink: SinkTraits,
    ) -> Result<Option<TableName>> {
        if !sink.has_tables {
            return Ok(None);
        }
        let cased = |name: &str| pipeline.name_case.apply(name, relation.default_case);
        let own_name = || {
            relation
                .table
                .as_deref()
                .ok_or_else(|| Error::usage("the sink table has no name").with_hint("name it with --table"))
        };
        let given = self.entry.sink_table.as_ref();
        let given_schema = given.and_then(|name| name.schema.clone()).filter(|schema| !schema.has_wildcard());
        let mapped = |schema: &String| pipeline.tables.schemas.iter().find(|(from, _)| from.matches(schema));
        let mut schema = given_schema.or_else(|| Some(relation.schema.as_ref().and_then(mapped)?.1.clone()));

        let is_qualified = match &self.listed {
            Some(listed) => !listed.in_default_schema,
            None => self.selection.table.as_ref().is_some_and(|name| name.schema.is_some()),
        };
        let keeps_schema = given.is_some_and(|name| name.schema.as_ref().is_some_and(Name::has_wildcard));
        let mut prefix = String::new();
        match &relation.schema {
            Some(own)
                if schema.is_none() && is_qualified && (keeps_schema || !self.has_fixed_sink_name()) =>
            {
                if source_has_schemas && sink.has_schemas {
                    schema = Some(cased(own));
                } else if self.spans_schemas {
                    prefix = format!("{own}_");
                }
            }
            _ => {}
        }
        let table = match given {
            Some(TableName { table, .. }) if !table.has_wildcard() => table.clone(),
            Some(TableName { table, .. }) => {
                let own = cased(&(prefix + own_name()?));
                Name::new(table.text.replacen('*', &own.stored(sink.default_case), 1), Spelling::AsWritten)
            }
            None => cased(&(prefix + own_name()?)),
        };
        Ok(Some(TableName { schema, table }))
    }
}
