//! The leader's side: which tables can be spread, and what came of one that was.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use rowferry_core::{
    Endpoint, Error, OnError, Pipeline, RateLimit, Result, RunPlan, Sink, Source, Tally, Writer,
};

use super::{Copied, Crew, Errand, Order, Shard, Spread};
use crate::Connectors;
use crate::compare::Verdict;
use crate::planning::Load;
use crate::schedule::Schedule;
use crate::state::{self, Saved};
use crate::transfer::{Transfer, Transferred};

/// With more slices than this, an errand has several, so that a crew has little to keep track of.
const USUAL_MOST_ERRANDS: usize = 1000;
/// Each is a lock at the sink, and a server has room for some thousands.
const MOST_LANES: usize = 500;

pub(crate) struct Invitations {
    source_identity: String,
    /// One for each shard.
    texts: Vec<String>,
}

/// For each load, what other machines need to read it. A large one that must stay here gets a note that says why.
pub(crate) fn invite(
    crew: &dyn Crew,
    pipeline: &Pipeline,
    loads: &[Load<'_>],
    plan: &RunPlan,
    source: &mut dyn Source,
    notes: &mut Vec<String>,
) -> Result<Vec<Option<Invitations>>> {
    let mut all = Vec::new();
    for (load, plan) in loads.iter().zip(&plan.loads) {
        all.push(None);
        let is_wanted = load.is_large(pipeline) && pipeline.jobs.is_none_or(|jobs| jobs.get() > 1);
        if !is_wanted || load.is_finished() || matches!(load.verdict, Verdict::Mend(_)) {
            continue;
        }
        let reason = if pipeline.on_error == OnError::SkipRow || plan.chunks.is_some() {
            "its rejected rows go to one file"
        } else if !plan.writers_commit || plan.writers == 1 || plan.commits_batches {
            "the sink takes its rows on one connection, or not slice by slice"
        } else if pipeline.source.parameter(Endpoint::CHARSET).is_some() {
            "it is read with --source-charset"
        } else if crew.is_alone(plan.writers) {
            "the pool has no other"
        } else {
            let texts = load.parts.iter().map(|part| source.invite(&part.relation));
            if let Some(texts) = texts.collect::<Result<_>>().map_err(|error| error.context("source"))? {
                all.pop();
                all.push(Some(Invitations { source_identity: source.identity()?, texts }));
                continue;
            }
            "the source cannot show other machines the same rows, unless --locking all-tables can hold them still"
        };
        let note = format!("{} is copied by one worker: {reason}", plan.label);
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
    Ok(all)
}

pub(crate) struct Guests<'a> {
    crew: &'a dyn Crew,
    seats: Vec<String>,
    /// One table at a time has all the seats.
    turn: Mutex<()>,
}

impl<'a> Guests<'a> {
    /// `None` if no table is to be spread, or the sink has no seats.
    pub fn seat(
        connectors: &'a dyn Connectors,
        schedule: &Schedule<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Option<Self>> {
        let spread =
            schedule.work.iter().zip(&schedule.plan.loads).filter(|(work, _)| work.invitations.is_some());
        let lanes = spread.map(|(work, plan)| plan.writers.min(work.pieces.len())).max();
        let Some((crew, lanes)) = connectors.crew().zip(lanes) else { return Ok(None) };
        let seats = sink.add_seats(lanes.min(MOST_LANES))?;
        Ok((!seats.is_empty()).then(|| Self { crew, seats, turn: Mutex::default() }))
    }

    /// The guests use up a cap on the whole run, so the leader's own tables must take turns with theirs.
    pub fn turn_under_cap(&self, pipeline: &Pipeline) -> Option<MutexGuard<'_, ()>> {
        matches!(pipeline.rate_limit, Some(RateLimit::Total(_))).then(|| self.turn.lock())
    }

    /// Has the crew copy the table's slices. The writer stays idle meanwhile.
    pub fn copy(&self, transfer: &Transfer<'_>, writer: &mut dyn Writer) -> Result<Transferred> {
        let (_turn, started_at) = (self.turn.lock(), Instant::now());
        let (Schedule { progress, cancel, .. }, key) = (transfer.schedule, &transfer.load.key);
        cancel.check()?;
        let spread = self.spread(transfer).ok_or_else(|| Error::usage("this table cannot be spread"))?;
        let lanes = spread.order.lanes();
        writer.record(&[state::admit_guests(key, spread.order.number)])?;
        progress.begin_table(&transfer.plan.label);
        let shown = Cell::new((0, 0));
        let show = |rows: u64, bytes: u64| {
            let (earlier_rows, earlier_bytes) = shown.replace((rows, bytes));
            progress.add(rows as usize, bytes as usize);
            progress.take_back(earlier_rows, earlier_bytes);
            progress.change_table(&transfer.plan.label, |table| table.rows = rows);
        };
        let copied = self.crew.spread(spread, &show, cancel);
        // If this fails, the next attempt or the undo clears the seats when it reads the state.
        writer.record(&[state::forget_guests(key)]).and_then(|()| writer.clear_seats(&self.seats))?;
        let mut copied: HashMap<usize, Copied> = copied?.into_iter().map(|own| (own.slice, own)).collect();
        let saved = Saved::new(writer.entries()?.unwrap_or_default());
        let mut transferred =
            Transferred { writers: lanes, rows_by_reader: vec![0; lanes], ..Transferred::default() };
        for piece in &transfer.work.pieces {
            let rows = saved.slice_rows(key, piece.number)?;
            let rows =
                rows.ok_or_else(|| Error::connection("a slice that a worker had copied has no receipt"))?;
            // A guest may be lost between its commit and its word of it.
            let (lane, bytes, adjusted) = copied
                .remove(&piece.number)
                .map(|own| (own.lane, own.bytes, own.adjusted))
                .unwrap_or_default();
            transferred.rows_by_reader[lane % lanes] += rows;
            transferred.bytes += bytes;
            transferred.tally.add(Tally { adjusted: adjusted.into_iter().collect(), ..Tally::default() });
        }
        show(transferred.rows(), transferred.bytes);
        Ok(Transferred { seconds: started_at.elapsed().as_secs_f64(), ..transferred })
    }

    fn spread(&self, &Transfer { schedule, load, plan, work }: &Transfer<'_>) -> Option<Spread> {
        let Invitations { source_identity, texts } = work.invitations.as_ref()?;
        let length = work.pieces.len().div_ceil(USUAL_MOST_ERRANDS);
        let by_shard = work.pieces.chunk_by(|one, next| one.part == next.part);
        let errands: Vec<Errand> =
            by_shard.flat_map(|pieces| pieces.chunks(length)).map(|pieces| Errand(pieces.to_vec())).collect();
        let seats = self.seats[..self.seats.len().min(errands.len())].to_vec();
        // A guest goes on with a run that has begun.
        let mut pipeline = Pipeline { resume: true, ..schedule.pipeline.clone() };
        if let Some(RateLimit::Total(rate)) = &mut pipeline.rate_limit {
            *rate = NonZeroU64::new(rate.get() / seats.len() as u64).unwrap_or(NonZeroU64::MIN);
        }
        let shards = load.parts.iter().zip(texts).map(|(part, invitation)| Shard {
            invitation: invitation.clone(),
            relation: part.relation.clone(),
            names: part.names.clone(),
        });
        let is_guarded = |&position: &usize| plan.columns[position].column_type.limits.guard.is_some();
        let order = Order {
            number: RandomState::new().hash_one(()),
            pipeline,
            header: schedule.header.clone(),
            source_identity: source_identity.clone(),
            key: load.key.clone(),
            plan: plan.clone(),
            guarded: (0..plan.columns.len()).filter(is_guarded).collect(),
            shards: shards.collect(),
            seats,
        };
        Some(Spread { order, errands })
    }
}
