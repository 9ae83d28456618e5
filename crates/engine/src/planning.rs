//! From an open source and sink to a plan for every table. Nothing in here writes a row.

use std::collections::HashMap;

use rowferry_core::{
    Column, Error, Found, LoadRequest, Lookup, Mode, OnError, Pipeline, ReadOptions, Relation, Result,
    RunPlan, Selection, Sending, Sink, SinkTraits, Source, Standing, TableName, TableOrder, Wanted,
};

use crate::compare::Verdict;
use crate::filter::Filter;
use crate::selection::{self, Chosen};
use crate::state::{self, Done, Saved};
use crate::watermark::{self, Advance};
use crate::{Failed, design, drift, mapping, masking, slicing};

/// From here on slices and rebuilt indexes pay off. An unknown size counts as small.
const LARGE_BYTES: u64 = 8 << 20;

/// One sink table, and the source tables that go to it.
pub(crate) struct Load<'a> {
    /// Names it in the state.
    pub key: String,
    pub name: Option<TableName>,
    /// Several are shards.
    pub parts: Vec<Part<'a>>,
    pub standing: Standing,
    /// What an earlier run left of it.
    pub earlier_rows: u64,
    /// The position of its lookup.
    lookup: usize,
    pub found: Found,
    /// Whether a new table replaces one that is there, which `found` then leaves out.
    pub recreates: bool,
    /// Whether the sink table has rows, even if it is to be recreated.
    pub has_old_rows: bool,
    pub watermark: Advance,
    pub verdict: Verdict,
}

pub(crate) struct Part<'a> {
    pub chosen: Chosen<'a>,
    pub relation: Relation,
    /// The sink's name for each column; `None` for one that is not copied.
    pub names: Vec<Option<String>>,
}

impl Part<'_> {
    pub fn filter(&self) -> Option<&str> {
        self.chosen.selection.filter.as_deref().filter(|_| self.chosen.selection.query.is_none())
    }
}

impl Load<'_> {
    /// Of its first shard.
    pub fn filter(&self) -> Option<&str> {
        self.parts[0].filter()
    }

    pub fn mode(&self, pipeline: &Pipeline) -> Mode {
        let entry = self.parts[0].chosen.entry;
        watermark::implied_mode(entry, entry.mode.unwrap_or(pipeline.load.mode))
    }

    pub fn estimated_bytes(&self) -> u64 {
        self.parts.iter().filter_map(|part| part.relation.estimated_bytes).fold(0, u64::saturating_add)
    }

    pub fn estimated_rows(&self) -> Option<u64> {
        self.parts.iter().filter_map(|part| part.relation.estimated_rows).reduce(u64::saturating_add)
    }

    pub fn is_large(&self, pipeline: &Pipeline) -> bool {
        let has_slices =
            self.estimated_rows().zip(pipeline.read.slice_rows).is_some_and(|(rows, most)| rows > most.get());
        let is_mirrored = matches!(self.verdict, Verdict::Mend(_)) && self.mode(pipeline) == Mode::Mirror;
        !is_mirrored && (has_slices || self.estimated_bytes() >= LARGE_BYTES)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.standing, Standing::Finished { .. })
    }

    pub fn source_label(&self) -> String {
        self.parts.iter().map(|part| part.relation.label.as_str()).collect::<Vec<_>>().join(", ")
    }
}

pub(crate) struct Planning<'a> {
    pub pipeline: &'a Pipeline,
    pub saved: &'a Saved,
    /// Whether saved progress is gone on from.
    pub resumes: bool,
    /// Tables that earlier attempts of this run finished, which a sink with no state cannot tell.
    pub finished: &'a HashMap<String, Done>,
    pub most_writers: usize,
    /// Tables that cannot be copied, where the run goes on without them.
    pub failed: Vec<Failed>,
}

impl<'a> Planning<'a> {
    /// Passes the error on, unless the run is to go on to the next table.
    fn set_aside(&mut self, table: String, error: Error) -> Result<()> {
        if self.pipeline.on_error != OnError::NextTable || !Failed::can_record(&error) {
            return Err(error);
        }
        self.failed.push(Failed::new(table, &error));
        Ok(())
    }

    pub fn set_aside_uncompared(&mut self, loads: &mut Vec<Load<'_>>) -> Result<()> {
        for load in loads.iter() {
            if let Verdict::Failed(error) = &load.verdict {
                self.set_aside(load.source_label(), error.clone())?;
            }
        }
        loads.retain(|load| !matches!(load.verdict, Verdict::Failed(_)));
        Ok(())
    }

    /// Takes the source's snapshot, and gathers the tables by their names at the sink.
    pub fn describe<'c>(
        &mut self,
        mut chosen: Vec<Chosen<'c>>,
        source: &mut dyn Source,
        sink: SinkTraits,
    ) -> Result<Vec<Load<'c>>> {
        let hides_values = masking::is_masked(self.pipeline);
        let skips_malformed = self.pipeline.on_error == OnError::SkipRow;
        // For a stream the engine picks the rows and the columns, as it must from the log.
        let follows = self.pipeline.following.is_some();
        chosen.iter_mut().filter(|_| follows).for_each(|chosen| chosen.selection.columns = None);
        let selection = |chosen: &Chosen<'_>| {
            let mut selection = Selection { hides_values, skips_malformed, ..chosen.selection.clone() };
            if selection.filter.take_if(|_| follows).is_some() {
                selection.without.clear();
            }
            selection
        };
        let selections: Vec<Selection> = chosen.iter().map(selection).collect();
        // A stream's comparisons allow for rows that change meanwhile.
        let may_lose_snapshot = follows || self.pipeline.read.may_lose_snapshot;
        let options = ReadOptions { may_lose_snapshot, ..self.pipeline.read.clone() };
        let relations = source.describe(&selections, &options).map_err(|error| error.context("source"))?;
        // A sink table that lacks a shard must not pass for complete.
        let broken: Vec<&TableName> = (chosen.iter().zip(&relations))
            .filter(|(chosen, relation)| relation.is_err() && chosen.has_fixed_sink_name())
            .filter_map(|(chosen, _)| chosen.entry.sink_table.as_ref())
            .collect();
        let (mut loads, mut positions) = (Vec::<Load<'_>>::new(), HashMap::new());
        for (chosen, relation) in chosen.into_iter().zip(relations) {
            let relation = match relation.and_then(|relation| with_own_filter(relation, &chosen, follows)) {
                Ok(relation) => relation,
                Err(error) => {
                    let table =
                        chosen.selection.table.as_ref().map_or("query".to_owned(), TableName::to_string);
                    self.set_aside(table, error.context("source"))?;
                    continue;
                }
            };
            if let Some(name) = chosen.entry.sink_table.as_ref().filter(|name| broken.contains(name)) {
                if self.pipeline.on_error == OnError::NextTable {
                    let error = Error::usage(format!("another shard of {name} cannot be read"));
                    self.failed.push(Failed::new(relation.label, &error));
                }
                continue;
            }
            let name = chosen.sink_name(self.pipeline, &relation, source.traits().has_schemas, sink)?;
            let (key, part) = (state::table_key(name.as_ref()), Part { chosen, relation, names: Vec::new() });
            let name = mapping::fit_table(name.as_ref(), sink);
            let lookup = *positions.entry(key.clone()).or_insert(loads.len());
            match loads.get_mut(lookup) {
                None => {
                    let (standing, found) = Default::default();
                    loads.push(Load {
                        key,
                        name,
                        parts: vec![part],
                        standing,
                        earlier_rows: 0,
                        lookup,
                        found,
                        recreates: false,
                        has_old_rows: false,
                        watermark: Advance::default(),
                        verdict: Verdict::default(),
                    });
                }
                Some(load) => {
                    let both = format!("{} and {}", load.parts[0].relation.label, part.relation.label);
                    selection::check_shards([&load.parts[0].chosen, &part.chosen], &both, &key, sink)?;
                    load.parts.push(part);
                }
            }
        }
        mapping::check_named_columns(loads.iter().flat_map(|load| &load.parts))?;
        masking::assign(self.pipeline, &mut loads)?;
        Ok(loads)
    }

    /// Looks at the sink's tables, and matches each load's columns and types to them.
    pub fn inspect<'c>(
        &mut self,
        loads: Vec<Load<'c>>,
        source: &mut dyn Source,
        sink: &mut dyn Sink,
    ) -> Result<Vec<Load<'c>>> {
        let lookup = |load: &Load<'_>| {
            Ok(Lookup { name: load.name.clone(), own_rows: self.saved.own_rows(&load.key)? })
        };
        let lookups: Vec<Lookup> = loads.iter().map(lookup).collect::<Result<_>>()?;
        let found = sink
            .inspect(&lookups, self.pipeline.rehearsal.is_some())
            .map_err(|error| error.context("sink"))?;
        mapping::check_distinct(
            loads.iter().flat_map(|load| &load.parts).map(|part| &part.relation),
            &found,
        )?;
        let mut matched = Vec::new();
        for (mut load, found) in loads.into_iter().zip(found) {
            load.has_old_rows = found.table.as_ref().is_some_and(|table| table.has_rows);
            load.found = found;
            match self
                .find_standing(&mut load)
                .and_then(|()| drift::recreate_if_wanted(self.pipeline, &mut load, sink.traits()))
                .and_then(|()| watermark::narrow(self.pipeline, &mut load, self.saved, source, sink.traits()))
                .and_then(|()| self.match_columns(&mut load, source, sink.traits()))
            {
                Ok(()) => matched.push(load),
                Err(error) => self.set_aside(load.source_label(), error)?,
            }
        }
        mapping::check_allowances(self.pipeline, matched.iter().flat_map(|load| &load.parts))?;
        if self.failed.is_empty() {
            design::check_chosen_types(&matched, sink.traits())?;
        }
        Ok(matched)
    }

    fn find_standing(&self, load: &mut Load<'_>) -> Result<()> {
        let Found { table, own_rows_are_intact, is_unpublished, .. } = &load.found;
        let saved_done = self.saved.done(&load.key)?.filter(|_| table.is_some() && !is_unpublished);
        if let Some(done) = self.finished.get(&load.key).copied().or(saved_done.filter(|_| self.resumes)) {
            (load.standing, load.earlier_rows) = (Standing::Finished { created: done.created }, done.rows);
            return Ok(());
        }
        if self.resumes && *own_rows_are_intact {
            let has_bounds =
                self.saved.bounds(&load.key)?.is_some_and(|shards| shards.len() == load.parts.len());
            // The rejects file lists rows by table, and a stream has one bookmark for a table.
            let can_go_on =
                has_bounds && self.pipeline.on_error != OnError::SkipRow && self.pipeline.following.is_none();
            if can_go_on && self.saved.finished_slices(&load.key).is_some() {
                (load.standing, load.earlier_rows) = (Standing::Partial, self.saved.own_rows(&load.key)?);
            } else if self.pipeline.read.refuses_keyless_restart
                && load.parts.iter().any(|part| part.relation.key.is_empty() && !part.relation.has_unique_key)
            {
                return Err(Error::usage(format!(
                    "{} has no key, so its interrupted copy cannot be gone on from",
                    load.source_label()
                ))
                .with_hint(
                    "let it be cleared and copied again, by leaving out the option that refuses that",
                ));
            }
        }
        let has_rows = table.as_ref().is_some_and(|table| table.has_rows);
        let has_lost_track = self.saved.own_rows(&load.key)? > 0 && !own_rows_are_intact && !is_unpublished;
        if has_rows && has_lost_track && load.mode(self.pipeline) == Mode::Append {
            return Err(Error::usage(format!(
                "{} holds rows of an interrupted run and has changed since, so appending would repeat some",
                load.key
            ))
            .with_hint("remove those rows, forget the state with rowferry reset, and copy again"));
        }
        let checked =
            mapping::check_sink(self.pipeline, load.mode(self.pipeline), load.name.as_ref(), table.as_ref());
        checked.map_err(|error| match saved_done {
            Some(_) => {
                error.with_hint("an interrupted run of this copy filled it: add --resume to go on from there")
            }
            None => error,
        })
    }

    fn match_columns(&self, load: &mut Load<'_>, source: &mut dyn Source, sink: SinkTraits) -> Result<()> {
        let (mode, is_finished) = (load.mode(self.pipeline), load.is_finished());
        let existing = load.found.table.as_ref();
        let is_foreign = sink.typed && sink.engine != source.traits().engine;
        for Part { chosen, relation, names } in &mut load.parts {
            if let Some(table) = existing.filter(|_| is_finished && self.pipeline.following.is_some()) {
                *names = mapping::names_so_far(self.pipeline, chosen.entry, relation, table, sink)?;
                continue;
            }
            mapping::give_columns(chosen.entry, relation, existing)?;
            mapping::override_key(chosen.entry, relation)?;
            *names = mapping::sink_column_names(self.pipeline, chosen.entry, mode, relation, existing, sink)?;
            let sink_columns: Vec<Option<&Column>>;
            let wanted = match existing {
                _ if is_finished => continue,
                // Columns are to be added for these values.
                Some(table)
                    if is_foreign
                        && names
                            .iter()
                            .flatten()
                            .any(|name| table.columns.iter().all(|own| own.name != *name)) =>
                {
                    Wanted::Types
                }
                Some(table) if sink.typed => {
                    let named = |name: &Option<String>| {
                        table.columns.iter().find(|column| Some(&column.name) == name.as_ref())
                    };
                    sink_columns = names.iter().map(named).collect();
                    Wanted::Columns(&sink_columns)
                }
                None if is_foreign => Wanted::Types,
                _ if load.found.wants_types => Wanted::Types,
                _ => Wanted::Anything,
            };
            source.settle(relation, wanted).map_err(|error| error.context("source"))?;
        }
        let first = &load.parts[0];
        match load
            .parts
            .iter()
            .filter(|_| !is_finished)
            .find(|part| !part.names.iter().flatten().eq(first.names.iter().flatten()))
        {
            Some(other) => Err(Error::usage(format!(
                "the shards {} and {} have different columns",
                first.relation.label, other.relation.label
            ))
            .with_hint("select the same columns, in the same order, from each")),
            None => Ok(()),
        }
    }

    /// Has the sink plan the loads, leaving out any that it refuses where the run goes on without them.
    pub fn plan(&mut self, loads: &mut Vec<Load<'_>>, sink: &mut dyn Sink) -> Result<RunPlan> {
        loop {
            let homes = design::homes(loads);
            let one_writer_bytes = slicing::one_writer_bytes(self.pipeline, loads, self.most_writers);
            let request = |load| LoadRequest {
                has_company: Load::estimated_bytes(load) < one_writer_bytes,
                fit: design::fit(self.pipeline, load, loads, &homes),
                ..self.request(load)
            };
            let requests: Vec<LoadRequest<'_>> = loads.iter().map(request).collect();
            match sink.plan(&requests).map_err(|error| error.context("sink")) {
                Ok(plan) => {
                    watermark::check_sink(loads, plan.can_keep_state)?;
                    return Ok(plan);
                }
                Err(error) => {
                    let position = error.subject().ok_or_else(|| error.clone())?;
                    self.set_aside(loads.remove(position).source_label(), error)?;
                }
            }
        }
    }

    fn request<'r>(&self, load: &'r Load<'_>) -> LoadRequest<'r>
    where
        'a: 'r,
    {
        let (pipeline, first) = (self.pipeline, &load.parts[0]);
        let (mut columns, key) = mapping::requested_columns(pipeline, &first.relation, &first.names);
        for shard in &load.parts[1..] {
            let (others, _) = mapping::requested_columns(pipeline, &shard.relation, &shard.names);
            columns.iter_mut().zip(others).for_each(|(column, other)| mapping::cover(column, &other));
        }
        LoadRequest {
            table: load.lookup,
            relation: &first.relation,
            is_large: load.is_large(pipeline),
            columns,
            key,
            key_is_named: first.chosen.entry.key.is_some(),
            types: design::chosen_types(first),
            fit: None,
            recreates: load.recreates,
            mode: load.mode(pipeline),
            options: &pipeline.load,
            standing: load.standing,
            sending: match &load.verdict {
                Verdict::SendAll | Verdict::Sifting { .. } => Sending::All,
                Verdict::Pending | Verdict::Equal | Verdict::Failed(_) => Sending::Nothing,
                Verdict::Mend(changes) => Sending::Changes { removed: changes.removed_columns() },
            },
            filter: load.filter(),
            key_is_unique: first.relation.enforces_key
                && load.parts.len() == 1
                && first.chosen.entry.key.is_none()
                && first.relation.masks.is_empty(),
            wants_resumable: pipeline.resume || pipeline.read.slice_rows.is_some(),
            may_share_unit: pipeline.on_error == OnError::Stop && pipeline.order == TableOrder::Any,
            most_writers: self.most_writers,
            has_company: false,
            skips_rows: pipeline.on_error == OnError::SkipRow,
        }
    }
}

fn with_own_filter(mut relation: Relation, chosen: &Chosen<'_>, follows: bool) -> Result<Relation> {
    if let Some(text) = chosen.selection.filter.as_ref().filter(|_| follows) {
        Filter::new(text, &relation)?;
        relation.filter = Some(text.clone());
    }
    Ok(relation)
}

/// Makes the checks of names and masks that need no sink table.
pub(crate) fn check_mappings(
    pipeline: &Pipeline,
    chosen: Vec<Chosen<'_>>,
    source: &mut dyn Source,
    sink: SinkTraits,
) -> Result<()> {
    let (saved, finished) = (&Saved::default(), &HashMap::new());
    let mut planning =
        Planning { pipeline, saved, resumes: false, finished, most_writers: 1, failed: Vec::new() };
    planning.describe(chosen, source, sink).map(drop)
}
