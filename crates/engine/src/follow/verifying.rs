//! `verify` for a pipeline that may be following changes just now, and `cutover`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, FollowKind, Following, Pipeline, Rehearsal, Result, Sink, StateId};

use super::changed::{Changed, Request};
use super::state::{Checkpoint, Standing, StreamState, TableState};
use super::takeover;
use crate::compare::Recheck;
use crate::copy::{Purpose, copy_with};
use crate::ends::in_source;
use crate::rejects::RejectsFile;
use crate::state::{Header, Saved, hash_selection};
use crate::{Comparison, Connectors, Phase, Progress, Report};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A stream lets go of its lock for a moment between two epochs.
const POLLS_TO_SEEM_STOPPED: u32 = 5;
const MOST_LOOKS: u32 = 6;
/// While the source is being written, a difference counts once it has been seen this often more, unchanged.
const CONFIRMATIONS: u32 = 3;
/// A cutover watches the source for at least this long.
const QUIET_TIME: Duration = Duration::from_secs(2);

/// Compares the sink with the source, or mends it. `pipeline` is the mirror that would do that.
pub fn verify(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    let Some(mut stream) = Stream::find(pipeline, connectors, (progress, cancel))? else {
        return crate::copy(pipeline, connectors, progress, cancel);
    };
    if pipeline.rehearsal.is_none() {
        return Err(Error::usage(format!(
            "the pipeline {} follows changes, which a repair would run ahead of",
            stream.id.pipeline
        ))
        .with_hint("copy the tables that differ afresh, by running it with --recopy"));
    }
    if !stream.is_whole {
        return stream.look(Recheck::everything());
    }
    let verification = Some(RandomState::new().hash_one(()));
    let asked = stream.request(|request| (request.verification, request.has_passed) = (verification, false));
    if let Err(error) = &asked {
        tracing::warn!(
            "a cutover will compare everything again, as this cannot be noted at the sink: {}",
            error.message()
        );
    } else {
        stream.wait(|_, state| Ok(state.verification == verification))?;
    }
    let report = stream.look(Recheck::everything())?;
    if asked.is_ok() && !report.is_incomplete() {
        stream.request(|request| request.has_passed = request.verification == verification)?;
    }
    Ok(report)
}

/// Proves that the sink can take the source's place, and makes it ready to. `mirror` is the pipeline as for
/// [`verify`].
pub fn cutover(
    (pipeline, mirror): (&Pipeline, &Pipeline),
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    let started_at = Instant::now();
    let mut stream = Stream::find(mirror, connectors, (progress, cancel))?.ok_or_else(|| {
        Error::usage("the sink has no pipeline of these tables that follows changes")
            .with_hint("give the arguments of its sync, or its --name")
    })?;
    if !stream.is_whole {
        return Err(Error::usage(format!(
            "the pipeline {} has other tables, columns or filters",
            stream.id.pipeline
        ))
        .with_hint("give the arguments of its sync"));
    }
    let (drained, drained_at) = (stream.drain(pipeline)?, Instant::now());
    let request = Request::read(&mut *stream.sink, &stream.id)?;
    let saved = stream.saved()?;
    let is_verified = request.has_passed
        && StreamState::read(&saved)?.is_some_and(|own| own.verification == request.verification);
    let tables =
        TableState::read_all(&saved)?.into_iter().filter(|table| table.standing == Standing::Following);
    let known: HashSet<_> = tables.map(|table| (table.schema, table.name)).collect();
    let recheck = if is_verified {
        Recheck::only(Changed::read(&saved)?.into_keys(), known)
    } else {
        Recheck::everything()
    };
    let compared = stream.compare(&recheck);
    cancel.sleep(QUIET_TIME.saturating_sub(drained_at.elapsed()))?;
    if let count @ 1.. = stream.drain(pipeline)?.saturating_sub(drained) {
        return Err(Error::data(format!(
            "the source is still being written: transactions since the cutover began: {count}"
        ))
        .with_hint("stop all that writes to it, and run the cutover again"));
    }
    let mut report = compared?;
    report.notes.push(match is_verified {
        true => "only what has changed since the last verify was compared".to_owned(),
        false => "everything was compared, as no verify has passed while the pipeline ran".to_owned(),
    });
    if !report.is_incomplete() {
        stream.sink.restore_keys().map_err(|error| error.context("sink"))?;
        takeover::prepare(&stream.pipeline, &saved, &mut report, connectors, cancel)?;
        report.notes.push(match report.is_incomplete() {
            true => "the sink lacks constraints of the source; mend what the warnings name, and run the cutover again".to_owned(),
            false => "the sink can take over; then stop the pipeline, and release it with rowferry reset".to_owned(),
        });
    }
    Ok(Report { seconds: started_at.elapsed().as_secs_f64(), ..report })
}

/// A pipeline that follows changes, seen from outside.
struct Stream<'a> {
    /// Compares, and has the stream's kind.
    pipeline: Pipeline,
    connectors: &'a dyn Connectors,
    progress: &'a Progress,
    cancel: &'a Cancel,
    sink: Box<dyn Sink>,
    id: StateId,
    state: StreamState,
    /// Whether the selection is the pipeline's own, and not some other that goes by its name.
    is_whole: bool,
}

impl<'a> Stream<'a> {
    fn find(
        pipeline: &Pipeline,
        connectors: &'a dyn Connectors,
        (progress, cancel): (&'a Progress, &'a Cancel),
    ) -> Result<Option<Self>> {
        let following = pipeline.following.clone().unwrap_or_default();
        let mut pipeline = Pipeline { following: Some(following.clone()), ..pipeline.clone() };
        let id = Header::new(&pipeline, String::new()).state_id(&pipeline);
        let mut sink = connectors.sink(&pipeline.sink, cancel).map_err(|error| error.context("sink"))?;
        // One who may not read the state can still compare.
        let saved = Saved::new(sink.read_state(&id).unwrap_or_default());
        let Some(state) = StreamState::read(&saved)? else { return Ok(None) };
        if state.kind() == FollowKind::Audit
            || sink.change_traits()?.0.shape != rowferry_core::change::Shape::Tables
        {
            return Err(Error::usage(format!(
                "the pipeline {} records changes, so its sink has no rows to compare",
                id.pipeline
            )));
        }
        pipeline.following = Some(Following { kind: state.kind(), ..following });
        let is_whole = state.selection == hash_selection(&pipeline);
        Ok(Some(Self { is_whole, pipeline, connectors, progress, cancel, sink, id, state }))
    }

    fn saved(&mut self) -> Result<Saved> {
        self.sink.read_state(&self.id).map(Saved::new).map_err(|error| error.context("sink"))
    }

    fn request(&mut self, change: impl FnOnce(&mut Request)) -> Result<()> {
        Request::change(&mut *self.sink, &self.id, change).map_err(|error| error.context("sink"))
    }

    /// Waits for the running pipeline to bring something about. `None` if it is not running, and otherwise the
    /// number of transactions that it has applied.
    fn wait(
        &mut self,
        mut is_done: impl FnMut(&Checkpoint, &StreamState) -> Result<bool>,
    ) -> Result<Option<u64>> {
        let mut idle_polls = 0;
        self.progress.enter(Phase::Waiting);
        while idle_polls < POLLS_TO_SEEM_STOPPED {
            let saved = self.saved()?;
            let state = Checkpoint::read(&saved)?.zip(StreamState::read(&saved)?);
            let is_ready = |table: &TableState| !table.standing.waits_for_rows();
            if let Some((checkpoint, state)) = state
                && is_done(&checkpoint, &state)?
                && TableState::read_all(&saved)?.iter().all(is_ready)
            {
                return Ok(Some(checkpoint.transactions));
            }
            if self.sink.lock_pipeline(&self.id, false)? {
                idle_polls += 1;
                self.sink = self.connectors.sink(&self.pipeline.sink, self.cancel)?;
            } else {
                idle_polls = 0;
            }
            self.cancel.sleep(POLL_INTERVAL)?;
        }
        Ok(None)
    }

    /// Waits until the sink has passed all that the source has committed by now.
    fn wait_for_present(&mut self) -> Result<Option<u64>> {
        let source = self.connectors.source(&self.pipeline.source, self.cancel);
        let mut capture =
            source.and_then(|mut source| self.state.open_capture(&mut *source)).map_err(in_source)?;
        let head = capture.head().map_err(in_source)?;
        self.wait(|checkpoint, _| capture.has_reached(&checkpoint.position, &head))
    }

    /// Has all that is committed applied, schema changes too: by the running pipeline, or else by running it.
    fn drain(&mut self, pipeline: &Pipeline) -> Result<u64> {
        let drain = Some(RandomState::new().hash_one(()));
        self.request(|request| request.drain = drain)?;
        if let Some(count) = self.wait(|checkpoint, _| Ok(checkpoint.drained == drain))? {
            return Ok(count);
        }
        let following = self.pipeline.following.clone().map(|own| Following { until_idle: true, ..own });
        let pipeline = Pipeline { following, ..pipeline.clone() };
        super::follow(&pipeline, self.connectors, self.progress, self.cancel)?;
        Ok(Checkpoint::read(&self.saved()?)?.map_or(0, |checkpoint| checkpoint.transactions))
    }

    fn compare(&self, recheck: &Recheck) -> Result<Report> {
        let pipeline = Pipeline { rehearsal: Some(Rehearsal::Compare), ..self.pipeline.clone() };
        let purpose = Purpose { recheck: Some(recheck), ..Purpose::default() };
        let report = copy_with(
            &pipeline,
            self.connectors,
            (self.progress, self.cancel),
            &RejectsFile::new(&pipeline)?,
            purpose,
        )?;
        Ok(Report { is_of_stream: true, ..report })
    }

    /// Compares, and looks again at what differs each time that the sink has passed it.
    fn look(&mut self, mut recheck: Recheck) -> Result<Report> {
        let started_at = Instant::now();
        let mut applied = self.wait_for_present()?;
        let mut report = self.compare(&recheck)?;
        if applied.is_none() && report.differs {
            report.notes.push(
                "the pipeline is not running, so changes that it has yet to apply are differences".to_owned(),
            );
        }
        for look in 1..MOST_LOOKS {
            if applied.is_none() || !recheck.has_doubts() {
                break;
            }
            let earlier = std::mem::replace(&mut applied, self.wait_for_present()?);
            // With no change meanwhile, both sides were seen at one moment.
            let was_exact = applied == earlier;
            if was_exact && look == 1 {
                break;
            }
            recheck = recheck.again(if was_exact { 1 } else { CONFIRMATIONS });
            for again in self.compare(&recheck)?.compared {
                if let Some(first) = report.compared.iter_mut().find(|first| first.sink == again.sink) {
                    let (source_rows, sink_rows, unfit) =
                        (first.source_rows, first.sink_rows, std::mem::take(&mut first.unfit));
                    *first = Comparison { source_rows, sink_rows, unfit, ..again };
                }
            }
        }
        if let count @ 1.. = recheck.undecided() {
            report
                .notes
                .push(format!("keys that changed again at every look, and are left to the cutover: {count}"));
        }
        report.differs = !report.compared.iter().all(Comparison::is_equal);
        Ok(Report { seconds: started_at.elapsed().as_secs_f64(), ..report })
    }
}
