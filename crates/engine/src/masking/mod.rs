//! Decides which columns are masked, and stops a run that could let a clear value through.

mod derived;
mod known;
mod marks;
mod overlap;

use std::collections::HashSet;

pub(crate) use derived::{derived_from_masked, may_derive_from_masked};
use marks::Marks;
pub use marks::RememberedMask;
pub(crate) use marks::remembered;
use rowferry_core::{
    Error, ErrorKind, Intake, Mask, Masking, Name, Pipeline, Rehearsal, Relation, Result, RunPlan, Selection,
    Sink, StateChange, StateId, TableCopy,
};

use crate::planning::Load;
use crate::state::Saved;

/// What the sink remembers about masks, and what this run adds to that.
pub(crate) struct Masks {
    pub marks: Marks,
    known_columns: Vec<StateChange>,
}

impl Masks {
    /// The pipeline's own state must be read after this.
    pub fn read(sink: &mut dyn Sink, own: &StateId) -> Result<Self> {
        Ok(Self { marks: Marks::read(sink, own)?, known_columns: Vec::new() })
    }

    /// Makes every check that needs the plan, for a pipeline without masks too.
    pub fn plan(
        &mut self,
        pipeline: &Pipeline,
        loads: &[Load<'_>],
        plan: &RunPlan,
        saved: &Saved,
    ) -> Result<()> {
        // A stream's masks may have grown with its tables, and comparing writes nothing.
        if pipeline.following.is_some() && pipeline.rehearsal == Some(Rehearsal::Compare) {
            return Ok(());
        }
        if is_masked(pipeline) {
            if !plan.can_keep_state && pipeline.rehearsal != Some(Rehearsal::Compare) {
                return Err(Error::usage(
                    "masks need a sink that can keep state, to remember the columns and the key",
                )
                .with_hint("write to a file rather than a pipe, or let the sink's user create tables"));
            }
            check_fit(pipeline, loads, plan)?;
            derived::check(pipeline, loads, plan)?;
            // A stream keeps track of its columns itself.
            if pipeline.following.is_none() {
                self.known_columns = known::known_columns(loads, saved)?;
            }
        }
        self.marks.plan(pipeline, loads, plan)
    }

    /// Comes before the first row, once the pipeline has a place for its state.
    pub fn save(&self, sink: &mut dyn Sink) -> Result<()> {
        if !self.known_columns.is_empty() {
            sink.record(&self.known_columns)?;
        }
        self.marks.save(sink)
    }
}

pub(crate) fn is_masked(pipeline: &Pipeline) -> bool {
    pipeline.tables.include.iter().any(|entry| !entry.masks.is_empty())
}

/// Fills in each relation's masks: its own entry's, then those of every wildcard entry that its name matches.
pub(crate) fn assign(pipeline: &Pipeline, loads: &mut [Load<'_>]) -> Result<()> {
    // By address, since entries may mask columns of the same name.
    let mut used: HashSet<*const Name> = HashSet::new();
    for part in loads.iter_mut().flat_map(|load| &mut load.parts) {
        let (own, selection, relation) = (part.chosen.entry, &part.chosen.selection, &mut part.relation);
        let inherited: Vec<&TableCopy> =
            wildcards(pipeline).filter(|entry| covers(entry, relation)).collect();
        for (name, mask) in &own.masks {
            // One that a wildcard has too, as a default does, need only match in some table.
            let is_shared = inherited.iter().flat_map(|entry| &entry.masks).any(|(other, _)| other == name);
            if !apply(pipeline, name, mask, relation)? && !is_shared {
                return Err(matches_nothing(name, &relation.label));
            }
        }
        for (name, mask) in inherited.iter().flat_map(|entry| &entry.masks) {
            if apply(pipeline, name, mask, relation)? {
                used.insert(name);
            }
        }
        if is_masked(pipeline) {
            let masks = inherited.iter().chain([&own]).flat_map(|entry| &entry.masks);
            let kept: Vec<&Name> =
                masks.filter(|(_, mask)| *mask == Mask::Keep).map(|(name, _)| name).collect();
            check_untraced(selection, relation, &kept)?;
        }
    }
    match wildcards(pipeline)
        .flat_map(|entry| &entry.masks)
        .find(|(name, _)| !used.contains(&std::ptr::from_ref(name)))
    {
        Some((name, _)) => Err(matches_nothing(name, "any table")),
        None if is_masked(pipeline) => overlap::check(pipeline, loads),
        None => Ok(()),
    }
}

fn wildcards(pipeline: &Pipeline) -> impl Iterator<Item = &TableCopy> {
    pipeline.tables.include.iter().filter(|entry| !entry.masks.is_empty() && entry.selection.is_pattern())
}

/// The same for a table as a log has it at some moment, when a mask's column may not be there.
pub(crate) fn assign_matching(pipeline: &Pipeline, own: &TableCopy, relation: &mut Relation) -> Result<()> {
    let is_inherited = |entry: &&TableCopy| entry.selection.is_pattern() && covers(entry, relation);
    let inherited: Vec<&TableCopy> = pipeline.tables.include.iter().filter(is_inherited).collect();
    let mut masks = std::iter::once(own).chain(inherited).flat_map(|entry| &entry.masks);
    masks.try_for_each(|(name, mask)| apply(pipeline, name, mask, relation).map(drop))
}

/// Tells one mask from another, and one key from another, without giving either away.
pub(crate) fn describe(masking: &Masking) -> String {
    match masking {
        Masking::Hash(key) => format!("hash {}", key.fingerprint()),
        Masking::Null => "null".to_owned(),
        Masking::Constant(text) => format!("constant {}", rowferry_core::short_hash([text.as_str()])),
    }
}

/// A query may read any table.
fn covers(wildcard: &TableCopy, relation: &Relation) -> bool {
    covers_table(wildcard, relation.schema.as_deref(), relation.table.as_deref())
}

fn covers_table(wildcard: &TableCopy, schema: Option<&str>, table: Option<&str>) -> bool {
    let fits = |pattern: Option<&Name>, name: Option<&str>| {
        pattern.zip(name).is_none_or(|(pattern, name)| pattern.matches(name))
    };
    let pattern = wildcard.selection.table.as_ref();
    fits(pattern.map(|pattern| &pattern.table), table)
        && fits(pattern.and_then(|pattern| pattern.schema.as_ref()), schema)
}

fn matches_nothing(name: &Name, place: &str) -> Error {
    Error::usage(format!("the mask on {name} matches no column of {place}"))
        .with_hint("name the column as the source does; nothing is copied until every mask matches")
}

/// Masks the columns that the name matches, unless they have a mask already. Returns whether there are any.
fn apply(pipeline: &Pipeline, name: &Name, mask: &Mask, relation: &mut Relation) -> Result<bool> {
    let has_match = relation.columns.iter().any(|column| name.matches(&column.name));
    if *mask == Mask::Keep {
        return Ok(has_match);
    }
    let masking = Masking::new(mask, pipeline.hash_key.as_ref()).ok_or_else(|| {
        Error::usage(format!("the mask on {name} is a hash, which needs a key"))
            .with_hint("set ROWFERRY_HASH_KEY, or a pipeline file's hash-key, to a long random secret")
    })?;
    for (position, column) in relation.columns.iter_mut().enumerate() {
        if !name.matches(&column.name) {
            continue;
        }
        let masking = relation.masks.entry(position).or_insert_with(|| masking.clone());
        column.nullable |= matches!(masking, Masking::Null);
        column.column_type.wire = None;
    }
    Ok(has_match)
}

/// Refuses a clear column that might be computed from a masked one, unless the user vouches for it.
fn check_untraced(selection: &Selection, relation: &Relation, kept: &[&Name]) -> Result<()> {
    let clear = relation.untraced.iter().filter(|position| !relation.masks.contains_key(position));
    let is_doubtful =
        |column: &&str| !kept.iter().copied().chain(&selection.without).any(|name| name.matches(column));
    let names: Vec<&str> =
        clear.map(|&position| &*relation.columns[position].name).filter(is_doubtful).collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "a masked value could reach the sink under another name, as it is not known what these columns of {} are \
         computed from: {}",
        relation.label,
        names.join(", ")
    ))
    .with_selection_hint("mask each, leave it out, or vouch for it with --mask COLUMN=keep; rename with --rename-column"))
}

/// Refuses masks that cannot fill the planned columns.
fn check_fit(pipeline: &Pipeline, loads: &[Load<'_>], plan: &RunPlan) -> Result<()> {
    for (load, plan) in loads.iter().zip(&plan.loads).filter(|(load, _)| !load.is_finished()) {
        for part in load.parts.iter().filter(|part| !part.relation.masks.is_empty()) {
            check_routes(&part.relation, &crate::intake::intake(pipeline, part, plan))?;
        }
    }
    Ok(())
}

pub(crate) fn check_routes(relation: &Relation, intake: &Intake) -> Result<()> {
    for (route, source) in intake.routes.iter().zip(&relation.columns) {
        let Some((mask, target)) = route.mask.as_ref().zip(route.target) else { continue };
        let fit = match mask {
            Masking::Null | Masking::Constant(_) if intake.key.contains(&target) => {
                Err("it is part of the key, which only a hash keeps unique".to_owned())
            }
            _ => mask.check(&route.source, &intake.columns[target]),
        };
        fit.map_err(|reason| {
            Error::usage(format!("cannot mask column {} of {}: {reason}", source.name, relation.label))
                .with_selection_hint("choose another mask, or leave the column out")
        })?;
    }
    Ok(())
}

/// A source that fails in the middle of its rows may quote one of their values.
pub(crate) fn without_values(relation: &Relation, error: Error) -> Error {
    match error.code() {
        Some(code)
            if !relation.masks.is_empty() && matches!(error.kind(), ErrorKind::Data | ErrorKind::Server) =>
        {
            Error::new(error.kind(), format!("the source failed with its error {code}")).with_hint(
                "its message could quote a masked value: run the query in the source's own client to see it",
            )
        }
        _ => error,
    }
}
