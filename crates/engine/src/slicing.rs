//! Cuts each table into slices for the connections that there are.

use rowferry_core::{
    Cut, Error, Intake, KeyBounds, LoadPlan, Pipeline, Result, Slice, Source, Strategy, TableOrder,
};
use serde::{Deserialize, Serialize};

use crate::crew::Invitations;
use crate::intake::intake;
use crate::planning::Load;
use crate::state::Saved;

/// With one writer, a whole slice waits in memory while earlier ones are written.
const ORDERED_SLICE_BYTES: u64 = 4 << 20;
/// Writers that commit load long runs of neighbouring keys fastest, and lose at most one each to a kill.
const COMMITTED_SLICE_BYTES: u64 = 128 << 20;
/// A table this large is cut by key even where that reads slower, since to start it again would cost more.
const ALWAYS_RESUMABLE_BYTES: u64 = 2 << 30;
const MOST_SLICES: u64 = 1 << 16;

/// What is left to do for one table.
pub(crate) struct Work {
    /// One for each part.
    pub intakes: Vec<Intake>,
    pub pieces: Vec<Piece>,
    /// Where each part was cut, if all were cut by key.
    pub bounds: Option<Vec<KeyBounds>>,
    /// Whether the state tells of an earlier start on this table.
    pub has_saved_progress: bool,
    /// Present if other machines can copy its slices.
    pub invitations: Option<Invitations>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Piece {
    /// Among all the table's slices, finished ones too.
    pub number: usize,
    pub part: usize,
    pub slice: Slice,
}

impl Work {
    pub fn without_slices(pipeline: &Pipeline, load: &Load<'_>, plan: &LoadPlan) -> Self {
        Self {
            intakes: load.parts.iter().map(|part| intake(pipeline, part, plan)).collect(),
            pieces: Vec::new(),
            bounds: None,
            has_saved_progress: false,
            invitations: None,
        }
    }
}

/// The size below which a table is not much more than one writer's share of the run, nor more than a kill may cost.
pub(crate) fn one_writer_bytes(pipeline: &Pipeline, loads: &[Load<'_>], writers: usize) -> u64 {
    if pipeline.order != TableOrder::Any || writers == 1 {
        return 0;
    }
    let to_do = loads.iter().filter(|load| !load.is_finished());
    let share = to_do.map(Load::estimated_bytes).fold(0, u64::saturating_add) / writers as u64;
    share.saturating_add(share / 2).min(COMMITTED_SLICE_BYTES)
}

pub(crate) fn is_worth_slicing(pipeline: &Pipeline, load: &Load<'_>, plan: &LoadPlan) -> bool {
    load.is_large(pipeline) || plan.strategy == Strategy::Parallel
}

pub(crate) fn cut(
    pipeline: &Pipeline,
    (load, plan): (&Load<'_>, &LoadPlan),
    saved: &Saved,
    readers: usize,
    source: &mut dyn Source,
) -> Result<Work> {
    let mut work = Work::without_slices(pipeline, load, plan);
    let earlier = if plan.continues { saved.bounds(&load.key)? } else { None };
    let mut all_bounds = Vec::new();
    for (position, part) in load.parts.iter().enumerate().filter(|_| !load.is_finished()) {
        let bytes = part.relation.estimated_bytes.unwrap_or(0);
        let by_rows = part
            .relation
            .estimated_rows
            .zip(pipeline.read.slice_rows)
            .map(|(rows, most)| rows.div_ceil(most.get()));
        let wants_resumable =
            plan.writers_commit && (pipeline.resume || by_rows.is_some() || bytes >= ALWAYS_RESUMABLE_BYTES);
        let (readers, writers) = (readers as u64, plan.writers as u64);
        let count = by_rows.unwrap_or(match () {
            _ if !is_worth_slicing(pipeline, load, plan) || readers == 1 && !wants_resumable => 1,
            _ if !plan.writers_commit => (bytes / ORDERED_SLICE_BYTES).max(readers),
            _ => writers * (bytes / COMMITTED_SLICE_BYTES / writers).max(if pipeline.resume { 8 } else { 1 }),
        });
        let count = count.min(MOST_SLICES) as usize;
        let again = earlier.as_ref().map(|shards| &shards[position]);
        let cut = again
            .map_or(if wants_resumable { Cut::Resumable(count) } else { Cut::Fastest(count) }, Cut::Again);
        let slices = source.slice(&part.relation, cut).map_err(|error| error.context("source"))?;
        if again.is_some() && slices.bounds.as_ref() != again {
            return Err(Error::usage(format!(
                "{} can no longer be cut as the interrupted run cut it",
                part.relation.label
            ))
            .with_hint("run the copy again without --resume"));
        }
        // Bounds are saved, and would give away values of a masked key.
        let is_key_masked = part.relation.masks.keys().any(|&masked| {
            slices.bounds.as_ref().is_some_and(|bounds| bounds.column == part.relation.columns[masked].name)
        });
        all_bounds.push(slices.bounds.filter(|_| !is_key_masked));
        let numbered = (work.pieces.len()..).zip(slices.slices);
        work.pieces.extend(numbered.map(|(number, slice)| Piece { number, part: position, slice }));
    }
    work.has_saved_progress = saved.has_progress_of(&load.key);
    work.bounds = all_bounds.into_iter().collect();
    if let Some(finished) = saved.finished_slices(&load.key).filter(|_| plan.continues) {
        work.pieces.retain(|piece| !finished.contains(&piece.number));
    }
    Ok(work)
}
