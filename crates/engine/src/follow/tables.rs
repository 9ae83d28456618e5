//! The tables that a pipeline follows: those that its selection matches now, and those that it did and the stream
//! has yet to see dropped.

use std::collections::{BTreeMap, HashMap, HashSet};

use rowferry_core::change::{Definition, Followed, SourceTable};
use rowferry_core::{
    Case, Error, Listed, ListedKind, Mode, Name, Pipeline, Relation, Result, Selection, SinkTraits, Source,
    TableCopy, TableName, short_hash,
};

use super::state::{Standing, TableState};
use crate::filter::Filter;
use crate::planning::Part;
use crate::selection::{self, Chosen};
use crate::{LeftOut, mapping, masking, state};

pub(super) struct Table<'a> {
    pub chosen: Chosen<'a>,
    pub state: TableState,
    /// Whether the state had it before this epoch.
    pub is_known: bool,
    pub exists: bool,
    /// The sink table's name, and what names it in the state.
    pub sink_name: Option<TableName>,
    pub sink_key: String,
    /// The position of the first table that goes to the same sink table.
    pub target: usize,
    pub is_shard: bool,
    /// See [`Followed::needs_old`].
    pub needs_old: Vec<String>,
    /// The columns by which its changes name a row, which need not be those of its primary key.
    pub logged_key: Vec<String>,
}

pub(super) fn choose<'a>(
    pipeline: &'a Pipeline,
    everything: &'a TableCopy,
    source: &mut dyn Source,
    known: &[TableState],
) -> Result<(Vec<Table<'a>>, Vec<LeftOut>)> {
    let has_schemas = source.traits().has_schemas;
    let (mut existing, mut listings) = (HashSet::new(), HashMap::new());
    let mut list = |schema: Option<&str>| -> Result<Option<Vec<Listed>>> {
        let schema = schema.filter(|_| !has_schemas).map(str::to_owned);
        if !listings.contains_key(&schema) {
            let mut all = source.list(schema.as_deref())?.unwrap_or_default();
            existing.extend(all.iter().map(|listed| (listed.schema.clone(), listed.name.clone())));
            let is_here = |table: &&TableState| match &schema {
                Some(schema) => table.schema.eq_ignore_ascii_case(schema),
                None => has_schemas || table.in_default_schema,
            };
            let is_gone =
                |table: &&TableState| !existing.contains(&(table.schema.clone(), table.name.clone()));
            all.extend(known.iter().filter(is_here).filter(is_gone).map(as_listed));
            listings.insert(schema.clone(), all);
        }
        Ok(listings.get(&schema).cloned())
    };
    let (chosen, left_out) = selection::choose(pipeline, everything, &mut list)?;
    let mut found = Vec::new();
    for chosen in chosen {
        found.push((chosen.listed.clone().map_or_else(|| find(&chosen, &mut list), Ok)?, chosen));
    }
    let known: HashMap<(&str, &str), &TableState> =
        known.iter().map(|table| ((&*table.schema, &*table.name), table)).collect();
    let (mut tables, mut seen) = (Vec::new(), HashSet::new());
    for (listed, mut chosen) in found {
        let name = (listed.schema, listed.name);
        if !seen.insert(name.clone()) {
            return Err(Error::usage(format!("the table {}.{} is named twice", name.0, name.1))
                .with_hint("a pipeline follows a table once; give the other its own pipeline"));
        }
        let stored = known.get(&(&*name.0, &*name.1)).copied();
        chosen.spans_schemas = stored.map_or(chosen.spans_schemas, |stored| stored.spans_schemas);
        let state = stored.cloned().unwrap_or_else(|| TableState {
            schema: name.0.clone(),
            name: name.1.clone(),
            in_default_schema: listed.in_default_schema,
            is_visible: listed.is_visible,
            spans_schemas: chosen.spans_schemas,
            mapping: String::new(),
            standing: Standing::ToCopy,
            bookmark: None,
            columns: None,
            left_out: Default::default(),
            lacks_keys: false,
        });
        let (sink_name, sink_key, target, is_shard, needs_old, logged_key) = Default::default();
        let (is_known, exists) = (stored.is_some(), existing.contains(&name));
        tables.push(Table {
            chosen,
            state,
            is_known,
            exists,
            sink_name,
            sink_key,
            target,
            is_shard,
            needs_old,
            logged_key,
        });
    }
    Ok((tables, left_out))
}

fn as_listed(table: &TableState) -> Listed {
    Listed {
        schema: table.schema.clone(),
        in_default_schema: table.in_default_schema,
        is_visible: table.is_visible,
        name: table.name.clone(),
        kind: ListedKind::Table,
    }
}

/// The table that an entry names without a wildcard.
fn find(chosen: &Chosen<'_>, list: selection::List<'_>) -> Result<Listed> {
    let name = chosen.selection.table.as_ref().ok_or_else(|| Error::usage("the source has no tables"))?;
    let mut all = list(name.schema.as_ref().map(|schema| schema.text.as_str()))?.unwrap_or_default();
    all.retain(|listed| {
        name.schema.as_ref().map_or(listed.is_visible, |schema| schema.matches(&listed.schema))
    });
    let position = name.table.find(all.iter().map(|listed| listed.name.as_str()), None)?;
    position.map(|position| all.swap_remove(position)).ok_or_else(|| {
        Error::usage(format!("the table {name} does not exist"))
            .with_hint("check its name, its schema and the database in the URL")
    })
}

/// Finds each table's sink table.
pub(super) fn place(
    pipeline: &Pipeline,
    tables: &mut [Table<'_>],
    (has_schemas, default_case): (bool, Option<Case>),
    sink: SinkTraits,
) -> Result<()> {
    let mut targets = HashMap::new();
    for position in 0..tables.len() {
        let table = &mut tables[position];
        let (schema, name) = (Some(table.state.schema.clone()), Some(table.state.name.clone()));
        let relation = Relation { schema, table: name, default_case, ..Relation::default() };
        let name = table.chosen.sink_name(pipeline, &relation, has_schemas, sink)?;
        (table.sink_key, table.sink_name) =
            (state::table_key(name.as_ref()), mapping::fit_table(name.as_ref(), sink));
        let target = *targets.entry(table.sink_key.clone()).or_insert(position);
        table.target = target;
        if target != position {
            let [first, other] = [target, position].map(|position| &tables[position]);
            let both = format!("{} and {}", first.state.table(), other.state.table());
            selection::check_shards([&first.chosen, &other.chosen], &both, &first.sink_key, sink)?;
            (tables[target].is_shard, tables[position].is_shard) = (true, true);
        }
    }
    Ok(())
}

impl<'a> Table<'a> {
    /// Whether the stream is to give its changes.
    pub fn is_followed(&self) -> bool {
        !matches!(self.state.standing, Standing::ToDrop | Standing::Kept | Standing::Dropped)
    }

    pub fn mode(&self, pipeline: &Pipeline) -> Mode {
        self.chosen.entry.mode.unwrap_or(pipeline.load.mode)
    }

    pub fn followed(&self, needs_whole_rows: bool) -> Followed {
        Followed {
            table: self.state.table(),
            own_rows_only: self.chosen.selection.own_rows_only,
            bookmark: self.state.bookmark.clone(),
            needs_whole_rows: needs_whole_rows || self.chosen.selection.filter.is_some(),
            needs_old: self.needs_old.clone(),
        }
    }

    /// All its rows and columns.
    pub fn whole(&self, pipeline: &Pipeline) -> Selection {
        Selection {
            table: Some(selection::exact_name(&self.state.schema, &self.state.name)),
            own_rows_only: self.chosen.selection.own_rows_only,
            hides_values: masking::is_masked(pipeline),
            ..Selection::default()
        }
    }

    pub fn is(&self, table: &SourceTable) -> bool {
        self.state.schema == table.schema && self.state.name == table.name
    }

    pub fn is_named_by(&self, pattern: &TableName) -> bool {
        pattern.table.matches(&self.state.name)
            && pattern.schema.as_ref().is_none_or(|schema| schema.matches(&self.state.schema))
    }

    /// It is stored, so it must stay the same in every release.
    pub fn mapping(&self) -> String {
        let key = self.chosen.entry.key.iter().flatten().map(|name| name.text.as_str());
        short_hash(
            [&*self.sink_key, self.chosen.selection.filter.as_deref().unwrap_or("")].into_iter().chain(key),
        )
    }

    /// The table as a definition has it, with the user's key and masks. Its columns have the names that they would
    /// get in a new sink table.
    pub fn part(&self, pipeline: &Pipeline, definition: &Definition, sink: SinkTraits) -> Result<Part<'a>> {
        let (chosen, mut relation) = (self.chosen.clone(), definition.relation.clone());
        mapping::override_key(chosen.entry, &mut relation)?;
        masking::assign_matching(pipeline, chosen.entry, &mut relation)?;
        let wanted =
            |column: &rowferry_core::Column| self.wanted_name(pipeline, &relation, &column.name, sink);
        let names = relation.columns.iter().map(wanted).map(|name| Some(name?.stored(sink.default_case)));
        Ok(Part { names: names.collect(), chosen, relation })
    }

    /// `None` for a column that is not copied.
    pub fn wanted_name(
        &self,
        pipeline: &Pipeline,
        relation: &Relation,
        column: &str,
        sink: SinkTraits,
    ) -> Option<Name> {
        mapping::wanted_name(pipeline, self.chosen.entry, (column, relation.default_case), sink)
    }

    /// Works out whose old values its changes must give.
    pub fn find_needs(&mut self, part: &Part<'_>) -> Result<()> {
        let mut positions =
            if part.chosen.entry.key.is_some() { part.relation.key.clone() } else { Vec::new() };
        if let Some(text) = part.filter() {
            positions.extend(Filter::new(text, &part.relation)?.columns);
        }
        self.needs_old =
            positions.into_iter().map(|position| part.relation.columns[position].name.clone()).collect();
        Ok(())
    }
}

/// Each copied column, with its mask or with nothing.
pub(super) fn masks_by_column(part: &Part<'_>) -> BTreeMap<String, String> {
    let copied =
        part.relation.columns.iter().enumerate().filter(|(position, _)| part.names[*position].is_some());
    let mask = |position| part.relation.masks.get(&position).map(masking::describe).unwrap_or_default();
    copied.map(|(position, column)| (column.name.clone(), mask(position))).collect()
}

/// Refuses a column that could leak, or whose values would not match those that the sink holds. Returns what the
/// state is to say of the columns from now on.
pub(super) fn check_masks(
    pipeline: &Pipeline,
    state: &TableState,
    part: &Part<'_>,
) -> Result<Option<BTreeMap<String, String>>> {
    let is_masked = masking::is_masked(pipeline);
    if !is_masked && state.columns.is_none() {
        return Ok(None);
    }
    let unmasked = pipeline.following.iter().flat_map(|following| &following.unmasked);
    let keeps_rows = !matches!(state.standing, Standing::ToCopy | Standing::ToReplace);
    let (table, now) = (state.table(), masks_by_column(part));
    for (column, mask) in &now {
        let earlier =
            state.columns.as_ref().map_or(Some(""), |columns| columns.get(column).map(String::as_str));
        let is_accepted = || !is_masked || unmasked.clone().any(|name| name.matches(column));
        match earlier {
            None if mask.is_empty() && !is_accepted() => {
                return Err(Error::usage(format!(
                    "the column {column} of {table} is new to this masked pipeline, and has no mask"
                ))
                .with_selection_hint("give it a mask, leave it out, or accept it as it is with --unmasked"));
            }
            Some(earlier) if earlier != mask && (keeps_rows || mask.is_empty() && !is_accepted()) => {
                return Err(Error::usage(format!(
                    "the column {column} of {table} would not be masked as it has been so far"
                ))
                .with_hint(format!(
                    "give it its mask and key again, or copy the table afresh with --recopy {table} and, if it is to \
                     have no mask, --unmasked"
                )));
            }
            _ => {}
        }
    }
    let mut columns = state.columns.clone().unwrap_or_default();
    columns.extend(now);
    Ok(Some(columns))
}
