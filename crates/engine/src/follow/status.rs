//! What `status` and `reset` do for a pipeline that follows changes.

use rowferry_core::change::{Capture, Released};
use rowferry_core::{Cancel, Pipeline, Result, Sink, StateId};
use serde::Serialize;

use super::changed::Request;
use super::epoch::capture_name;
use super::report::{Retained, seconds_since};
use super::state::{Checkpoint, Standing, StreamState, TableState, open_capture};
use crate::Connectors;
use crate::ends::in_source;
use crate::state::Saved;

#[derive(Clone, Debug, Default, Serialize)]
pub struct StreamStatus {
    pub kind: &'static str,
    /// `starting`, `snapshot`, `catching up` (with foreign keys yet to be built) or `streaming`.
    pub phase: &'static str,
    pub position: Option<String>,
    pub followed_tables: usize,
    pub tables_to_copy: Vec<String>,
    pub lag_seconds: Option<f64>,
    pub bytes_behind: Option<u64>,
    pub retained: Option<Retained>,
    /// Why the source could not be asked, or why the stream cannot go on.
    pub problem: Option<String>,
    /// Whether the problem is a gap, which a newer position may not have.
    #[serde(skip)]
    pub(crate) is_overtaken: bool,
}

pub(crate) fn is_stream(saved: &Saved) -> bool {
    !matches!(StreamState::read(saved), Ok(None))
}

fn capture(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    (name, by_triggers): (&str, bool),
    cancel: &Cancel,
) -> Result<Box<dyn Capture>> {
    open_capture(&mut *connectors.source(&pipeline.source, cancel)?, name, by_triggers)
}

pub(crate) fn stream_status(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    saved: &Saved,
    cancel: &Cancel,
) -> Result<Option<StreamStatus>> {
    let Some(stream) = StreamState::read(saved)? else { return Ok(None) };
    let (checkpoint, tables) = (Checkpoint::read(saved)?, TableState::read_all(saved)?);
    let waits = |table: &&TableState| table.standing.waits_for_rows();
    let mut status = StreamStatus {
        kind: stream.kind().name(),
        followed_tables: tables.iter().filter(|table| table.standing == Standing::Following).count(),
        tables_to_copy: tables.iter().filter(waits).map(|table| table.table().to_string()).collect(),
        ..StreamStatus::default()
    };
    status.phase = match () {
        _ if checkpoint.is_none() => "starting",
        _ if !status.tables_to_copy.is_empty() => "snapshot",
        _ if saved.has_progress() => "catching up",
        _ => "streaming",
    };
    let Some(Checkpoint { position, current_at, .. }) = checkpoint else { return Ok(Some(status)) };
    let asked = capture(pipeline, connectors, (&stream.capture, stream.by_triggers), cancel).and_then(
        |mut capture| {
            status.position = Some(capture.show(&position));
            let (backlog, head) = (capture.backlog(&position)?, capture.head()?);
            status.lag_seconds = if capture.has_reached(&position, &head)? {
                Some(0.0)
            } else {
                current_at.map(seconds_since)
            };
            (status.bytes_behind, status.retained) =
                (backlog.bytes_behind, backlog.retained.map(|(by, bytes)| Retained { by, bytes }));
            Ok(())
        },
    );
    status.is_overtaken = asked.as_ref().is_err_and(|error| error.kind() == rowferry_core::ErrorKind::Data);
    status.problem = asked.err().map(|error| error.to_string());
    Ok(Some(status))
}

/// Removes what the source keeps for the pipeline. With no state to tell of a stream, the source need not answer.
pub(crate) fn release(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    (sink, id, saved): (&mut dyn Sink, &StateId, &Saved),
    cancel: &Cancel,
) -> Result<Released> {
    let mut capture = match StreamState::read(saved) {
        Ok(Some(stream)) => {
            capture(pipeline, connectors, (&stream.capture, stream.by_triggers), cancel).map_err(in_source)?
        }
        _ => {
            let name = sink.change_traits().map(|(_, identity)| capture_name(&id.pipeline, &identity));
            let Ok((name, mut source)) =
                name.and_then(|name| Ok((name, connectors.source(&pipeline.source, cancel)?)))
            else {
                return Ok(Vec::new());
            };
            let existing = |by_triggers| {
                let mut capture = open_capture(&mut *source, &name, by_triggers).ok()?;
                capture.exists().ok()?.then_some(capture)
            };
            let Some(capture) = [false, true].into_iter().find_map(existing) else { return Ok(Vec::new()) };
            capture
        }
    };
    let released = capture.release().map_err(in_source)?;
    Request::forget(sink, id).map_err(|error| error.context("sink"))?;
    Ok(released)
}
