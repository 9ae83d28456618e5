//! Runs a pipeline on its own thread, while this one shows progress and answers signals.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, Pipeline, Rehearsal, Result};
use rowferry_engine::{Phase, Progress, Report, StreamReport};
use rowferry_local::platform::on_stop_signal;
use rowferry_local::spawn;

use crate::output::progress::Meter;
use crate::output::stream::Streamed;
use crate::output::{Conclusion, json, metrics, report};
use crate::registry::Registry;
use crate::trail;

const TICK: Duration = Duration::from_millis(100);
/// Connecting and reading standard input cannot be interrupted, and until planning ends nothing is written.
const PLANNING_GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    Failure = 1,
    Cancelled = 2,
    /// The run ended, but rows, tables or constraints were skipped or differ.
    Incomplete = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[allow(clippy::large_enum_variant, reason = "a process has one")]
pub enum Outcome {
    Done(Report),
    Planned(Report, Rehearsal),
    /// A rehearsal that read every row has its report even so.
    Failed(Error, Option<Report>),
    Cancelled(Error),
}

impl Outcome {
    pub fn report(&self) -> Option<&Report> {
        match self {
            Outcome::Done(report) | Outcome::Planned(report, _) => Some(report),
            Outcome::Failed(_, report) => report.as_ref(),
            Outcome::Cancelled(_) => None,
        }
    }

    pub fn of(report: Report, rehearsal: Option<Rehearsal>) -> Self {
        let refused: u64 = report.tables.iter().flat_map(|table| &table.refused).map(|each| each.count).sum();
        match rehearsal {
            None => Outcome::Done(report),
            Some(rehearsal) if refused == 0 => Outcome::Planned(report, rehearsal),
            Some(_) => {
                let message = format!("{} would be refused", crate::output::counted(refused, "value"));
                Outcome::Failed(Error::data(message), Some(report))
            }
        }
    }
}

impl Conclusion for Outcome {
    fn text(&self) -> Option<String> {
        report::render(self)
    }

    fn json(&self) -> String {
        json::render(self)
    }

    fn exit(&self) -> Exit {
        match self {
            Outcome::Done(report) | Outcome::Planned(report, _) if report.is_incomplete() => Exit::Incomplete,
            Outcome::Done(_) | Outcome::Planned(..) => Exit::Success,
            Outcome::Failed(..) => Exit::Failure,
            Outcome::Cancelled(_) => Exit::Cancelled,
        }
    }

    fn error(&self) -> Option<&Error> {
        match self {
            Outcome::Failed(error, _) | Outcome::Cancelled(error) => Some(error),
            Outcome::Done(_) | Outcome::Planned(..) => None,
        }
    }
}

/// Why work ended without a result.
pub enum Stop {
    Failed(Error),
    /// The work may still be running, so the process must end.
    Cancelled(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Stop::Failed(error)
    }
}

impl From<Stop> for Outcome {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed(error) => error.into(),
            Stop::Cancelled(error) => Outcome::Cancelled(error),
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Outcome::Failed(error, None)
    }
}

/// Checking values implies a dry run.
pub fn rehearsal(dry_run: bool, check_values: bool) -> Option<Rehearsal> {
    check_values.then_some(Rehearsal::CheckValues).or(dry_run.then_some(Rehearsal::Plan))
}

pub fn copy(pipeline: Pipeline, meter: Meter) -> Result<Outcome, Stop> {
    let rehearsal = pipeline.rehearsal;
    let copy = move |progress: &Arc<Progress>, cancel: &Cancel| {
        rowferry_engine::copy(&pipeline, &Registry, progress, cancel)
    };
    Ok(Outcome::of(supervise(meter, copy)?, rehearsal))
}

/// Runs a pipeline of any type.
pub fn any(pipeline: Pipeline, meter: Meter) -> Result<Box<dyn Conclusion>, Stop> {
    if pipeline.following.is_none() {
        return Ok(Box::new(copy(pipeline, meter)?));
    }
    let rehearsal = pipeline.rehearsal;
    let report = supervise(meter, move |progress, cancel| follow(&pipeline, progress, cancel))?;
    Ok(Box::new(Streamed::new(report, rehearsal)))
}

/// Starts to serve them, if the pipeline asks for that.
pub fn serve_metrics(pipeline: &Pipeline, progress: &Arc<Progress>) -> Result<()> {
    let address = pipeline.following.as_ref().and_then(|following| following.metrics);
    if let Some(listener) =
        address.filter(|_| pipeline.rehearsal.is_none()).map(metrics::listen).transpose()?
    {
        let progress = Arc::clone(progress);
        spawn("metrics", move || metrics::serve(&listener, &progress))?;
    }
    Ok(())
}

pub fn follow(pipeline: &Pipeline, progress: &Arc<Progress>, cancel: &Cancel) -> Result<StreamReport> {
    trail::check(pipeline)?;
    serve_metrics(pipeline, progress)?;
    let delivery = trail::is_url(&pipeline.source.url).then(|| trail::introduced(pipeline));
    if delivery.is_some() {
        rowferry_trail::wait_for_tables(&pipeline.source.url, cancel)?;
    }
    let pipeline = delivery.as_ref().unwrap_or(pipeline);
    let mut report = rowferry_engine::follow(pipeline, &Registry, progress, cancel)?;
    report.kind = trail::kind(pipeline).unwrap_or(report.kind);
    Ok(report)
}

enum Event<T> {
    Ended(Result<T>),
    Signal,
}

/// Does the work on a thread of its own. Work that is still planning may be abandoned after a signal.
pub fn supervise<T: Send + 'static>(
    mut meter: Meter,
    work: impl FnOnce(&Arc<Progress>, &Cancel) -> Result<T> + Send + 'static,
) -> Result<T, Stop> {
    let (progress, cancel) = (Arc::new(Progress::default()), Cancel::default());
    let (sender, events) = mpsc::channel();
    on_stop_signal({
        let sender = sender.clone();
        move || drop(sender.send(Event::Signal))
    })?;
    (meter.observer)(&progress);
    spawn("work", {
        let (progress, cancel) = (Arc::clone(&progress), cancel.clone());
        move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&progress, &cancel)))
                .unwrap_or_else(|_| Err(Error::data("a fault in Rowferry ended the run")));
            drop(sender.send(Event::Ended(result)));
        }
    })?;

    let mut signalled_at: Option<Instant> = None;
    loop {
        match (events.recv_timeout(TICK), signalled_at) {
            (Ok(Event::Ended(Ok(result))), _) => return Ok(result),
            (Ok(Event::Ended(Err(error))), None) => return Err(Stop::Failed(error)),
            (Ok(Event::Ended(Err(error))), Some(_)) => return Err(Stop::Cancelled(error)),
            (Ok(Event::Signal), None) => {
                signalled_at = Some(Instant::now());
                // Cancelling waits for servers, and a second signal must be heard meanwhile.
                let cancel = cancel.clone();
                spawn("cancel", move || cancel.cancel())?;
                tracing::info!("stopping and cleaning up; a second signal exits at once");
            }
            (Ok(Event::Signal), Some(_)) => {
                return Err(Stop::Cancelled(Error::cancelled().with_hint(
                    "the clean-up was cut short: the sink may hold some of the new rows, and the next run on \
                     this table restores any index or constraint that is missing",
                )));
            }
            (Err(_), Some(at)) if at.elapsed() > PLANNING_GRACE && progress.phase() == Phase::Planning => {
                return Err(Stop::Cancelled(Error::cancelled()));
            }
            (Err(_), _) => meter.show(&progress),
        }
    }
}
