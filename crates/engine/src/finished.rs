//! The record that an append has run to its end.
//!
//! A run can be killed after its last commit, however little it has left to do, and whoever started it cannot
//! tell that from an earlier kill. So an append leaves a record before it forgets its progress, and `--resume`
//! then adds nothing. A run without that flag removes the record before it does anything else.

use std::time::{SystemTime, UNIX_EPOCH};

use rowferry_core::{ErrorKind, Mode, Pipeline, Result, Sink, StateChange, StateId};
use serde::{Deserialize, Serialize};

use crate::state::{self, Header, Saved};

const SHARED_STATE: &str = "(finished appends)";
const ENTRY: &str = "finished";

#[derive(Serialize, Deserialize)]
pub(crate) struct Finished {
    header: Header,
    /// In seconds since 1970.
    ended_at: u64,
}

impl Finished {
    pub fn note(&self) -> String {
        let minutes = now().saturating_sub(self.ended_at) / 60;
        format!(
            "nothing is added, because this append ran to its end {} h {} min ago; without --resume it appends again",
            minutes / 60,
            minutes % 60
        )
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// In any other mode, to run again is harmless or is refused.
pub(crate) fn is_needed(pipeline: &Pipeline) -> bool {
    let mut modes = pipeline.tables.include.iter().filter_map(|entry| entry.mode);
    pipeline.following.is_none()
        && (pipeline.load.mode == Mode::Append || modes.any(|mode| mode == Mode::Append))
}

/// A database has one table for all pipelines, so that a new file to append each day does not add one each day.
fn place(sink: &dyn Sink, own: &StateId) -> StateId {
    let pipeline =
        if sink.traits().typed { SHARED_STATE.to_owned() } else { format!("{} ({ENTRY})", own.pipeline) };
    StateId { pipeline, ..own.clone() }
}

/// The pipeline's own state must be read after this.
pub(crate) fn read(sink: &mut dyn Sink, own: &StateId) -> Result<Option<Finished>> {
    match sink.read_state(&place(sink, own)) {
        // The table is another user's, so this one has not written to it either.
        Err(error) if error.kind() == ErrorKind::Server => Ok(None),
        entries => Saved::new(entries?).get(&own.pipeline, ENTRY),
    }
}

/// Returns whether there was a record. The pipeline's own state must be read after this.
pub(crate) fn forget(sink: &mut dyn Sink, own: &StateId) -> Result<bool> {
    match read(sink, own) {
        Ok(None) => return Ok(false),
        Err(error) if error.kind() != ErrorKind::Data => return Err(error),
        _ if sink.traits().typed => {
            sink.record(&[StateChange::Forget { table: Some(own.pipeline.clone()), prefix: ENTRY }])?;
        }
        _ => sink.drop_state()?,
    }
    Ok(true)
}

/// The record that a run must honour, if any. The pipeline's own state must be read after this.
pub(crate) fn look_up(pipeline: &Pipeline, sink: &mut dyn Sink, header: &Header) -> Result<Option<Finished>> {
    let own = header.state_id(pipeline);
    match (is_needed(pipeline), pipeline.resume, pipeline.rehearsal) {
        (true, true, _) => Ok(read(sink, &own)?.filter(|last| last.header.copies_as(header))),
        (true, false, None) => forget(sink, &own).map(|_| None),
        _ => Ok(None),
    }
}

/// Returns false if the sink refuses the record. The run's progress must then stay, and stand in for it.
pub(crate) fn record(sink: &mut dyn Sink, own: &StateId, header: &Header) -> Result<bool> {
    let entry = state::put(&own.pipeline, ENTRY, &Finished { header: header.clone(), ended_at: now() });
    let outcome = sink
        .read_state(&place(sink, own))
        .and_then(|_| sink.create_state())
        .and_then(|()| sink.record(&[entry]));
    match outcome {
        Ok(()) => sink.read_state(own).map(|_| true),
        Err(error) if crate::Failed::can_record(&error) => {
            tracing::info!("the pipeline's state stays, to show that it has finished: {}", error.message());
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
