//! A guest's side: copies some slices of a run that another machine leads.

use rowferry_core::{
    Cancel, Entry, Error, Intake, LoadPlan, Lookup, Reader, Result, Sink, Spelling, TableName, failpoint,
};

use super::{Copied, Errand, Order, Shard};
use crate::intake::intake_of;
use crate::state::Saved;
use crate::throttle::Throttled;
use crate::transfer::{Passage, Round, Rounded, check_count};
use crate::{Connectors, Progress};

/// Copies those of the errand's slices that have not been committed, and tells `copied` of each. A lane that
/// `is_taken_over` may still have its last guest's session in its seat.
pub fn run_errand(
    (order, Errand(pieces)): (&Order, &Errand),
    (lane, is_taken_over): (usize, bool),
    connectors: &dyn Connectors,
    (progress, cancel): (&Progress, &Cancel),
    copied: &mut dyn FnMut(Copied),
) -> Result<()> {
    let (Order { pipeline, key, shards, .. }, (cancel, _linked)) = (order, cancel.child());
    let shard = pieces.first().and_then(|piece| shards.get(piece.part));
    let (shard, seat) =
        shard.zip(order.seats.get(lane)).ok_or_else(|| Error::data("the errand is damaged"))?;
    let (mut source, mut sink) = crate::copy::open(pipeline, connectors, &cancel)?;
    let plan = with_guards(order, &mut *sink).map_err(|error| error.context("sink"))?;
    let saved = sit(order, seat, is_taken_over, &mut *sink).map_err(|error| error.context("sink"))?;
    if source.identity().map_err(|error| error.context("source"))? != order.source_identity {
        return Err(Error::usage(
            "the source's URL leads to another server than it does on the leading worker",
        )
        .with_hint("name one server, by a name that means the same on every worker"));
    }
    // The snapshot is gone with its holder's connection, and a new attempt takes another.
    source.accept(&shard.invitation).map_err(|error| {
        Error::connection(format!("source: the run's snapshot cannot be joined: {}", error.message()))
    })?;
    let intake = |shard: &Shard| intake_of(pipeline, &shard.relation, &shard.names, &plan);
    let intakes: Vec<Intake> = shards.iter().map(intake).collect();
    let passage = &Passage {
        pipeline,
        key,
        plan: &plan,
        relations: shards.iter().map(|shard| &shard.relation).collect(),
        intakes: &intakes,
        keeps_state: true,
        reject: &|rejected| Err(rejected.reason),
        progress,
        cancel: &cancel,
    };
    let mut readers = Throttled::all(vec![source as Box<dyn Reader>], pipeline.rate_limit);
    for piece in pieces {
        if let Some(rows) = saved.slice_rows(key, piece.number)? {
            progress.add(rows as usize, 0);
            continue;
        }
        let round = Round::new(passage, std::slice::from_ref(&piece), false, false);
        let Rounded { reads, confirmed, .. } = round.run(&mut readers, &mut [&mut *sink])?;
        failpoint("guest-committed");
        for read in reads {
            check_count(read.rows, confirmed)?;
            let adjusted = read.tally.adjusted.into_iter().collect();
            copied(Copied { slice: piece.number, lane, bytes: read.bytes, adjusted });
        }
    }
    Ok(())
}

/// Takes the seat, and returns the state as it is from then on.
fn sit(order: &Order, seat: &String, is_taken_over: bool, sink: &mut dyn Sink) -> Result<Saved> {
    let admitted = |entries: Vec<Entry>| {
        let saved = Saved::new(entries);
        match saved.admits_guests(&order.header, &order.key, order.number)? {
            true => Ok(saved),
            false => {
                Err(Error::connection("the run no longer waits for this slice, or is at another server"))
            }
        }
    };
    // Once before too, so that a guest which is itself stale ends nobody's session.
    admitted(sink.read_state(&order.header.state_id(&order.pipeline))?)?;
    sink.take_seat(seat, if is_taken_over { std::slice::from_ref(seat) } else { &[] })?;
    admitted(sink.entries()?.unwrap_or_default())
}

/// The plan, with the guards of the table that the rows go to.
fn with_guards(order: &Order, sink: &mut dyn Sink) -> Result<LoadPlan> {
    let mut plan = order.plan.clone();
    if order.guarded.is_empty() {
        return Ok(plan);
    }
    let name = Some(TableName::parse(&plan.destination, Spelling::Exact)?);
    let found = sink.inspect(&[Lookup { name, own_rows: 0 }], true)?.pop();
    let columns = found.and_then(|found| found.table).map(|table| table.columns).unwrap_or_default();
    for (_, column) in plan.columns.iter_mut().enumerate().filter(|(own, _)| order.guarded.contains(own)) {
        let stored = columns.iter().find(|stored| stored.name == column.name);
        let guard = stored.and_then(|stored| stored.column_type.limits.guard.clone());
        let changed =
            || Error::connection(format!("the column {} is no longer as it was planned", column.name));
        column.column_type.limits.guard = Some(guard.ok_or_else(changed)?);
    }
    Ok(plan)
}
