//! One copy from start to end: attempts until one succeeds, and undoing what the last one left if none does.
//!
//! Where a transfer cannot redo a slice, a retry is a resumed run with a new snapshot. What is finished stays, so
//! no row is doubled: either it committed together with the entry that says so, or it was rolled back with it.

mod attempt;
mod undo;
mod writing;

use std::collections::HashMap;
use std::time::Instant;

use rowferry_core::{
    Cancel, Endpoint, Error, ErrorKind, Pipeline, Rehearsal, Result, RunPlan, Sink, Source, StateId, Step,
    TableName,
};

use crate::compare::Recheck;
use crate::crew::{Crew, Stage};
use crate::follow::Handover;
use crate::planning::Load;
use crate::rejects::RejectsFile;
use crate::retries::Retries;
use crate::state::{Done, Header};
use crate::{Comparison, Phase, Progress, Report, finished, masking};

/// The code of the error that says so.
const LOCKED_OUT: &str = "locked out";

/// Turns endpoints into connectors.
pub trait Connectors: Sync {
    fn source(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>>;
    fn sink(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>>;

    /// Present if the run is one of a cluster's.
    fn crew(&self) -> Option<&dyn Crew> {
        None
    }
}

/// Runs the pipeline. After an error each sink table is complete or as it was, or the error says why not.
pub fn copy(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Result<Report> {
    progress.enter(Phase::Planning);
    copy_with(pipeline, connectors, (progress, cancel), &RejectsFile::new(pipeline)?, Purpose::default())
}

/// What a run is part of, if it is not all that the user has asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Purpose<'a> {
    /// It is the snapshot of a stream.
    pub handover: Option<&'a Handover<'a>>,
    /// It is one of several looks at a sink that a stream is changing.
    pub recheck: Option<&'a Recheck>,
}

pub(crate) fn copy_with(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    (progress, cancel): (&Progress, &Cancel),
    rejects: &RejectsFile,
    Purpose { handover, recheck }: Purpose<'_>,
) -> Result<Report> {
    let started_at = Instant::now();
    let retries = &Retries::new(pipeline.retry);
    let mut run = Run {
        retries,
        rejects,
        handover,
        recheck,
        pipeline,
        connectors,
        progress,
        report: Report { description: pipeline.description.clone(), ..Report::default() },
        finished: HashMap::new(),
        unfinished: HashMap::new(),
        appended: None,
        writing: None,
        has_begun: false,
        owns_state: handover.is_some(),
        may_repeat: true,
        headers: Vec::new(),
    };
    let outcome = loop {
        let ((attempt, _linked), seen) = (cancel.child(), retries.count());
        let fault = match run.attempt(&attempt).inspect_err(|_| attempt.wait_for_hooks()) {
            Err(_) if cancel.is_cancelled() => break Err(Error::cancelled()),
            Err(error) if error.is_transient() && run.has_begun && run.may_repeat => error,
            outcome => break outcome,
        };
        if let Err(error) = retries.pause(fault, seen, cancel) {
            break Err(error);
        }
    };
    run.report.retries = retries.count();
    if outcome.is_err() || !run.unfinished.is_empty() {
        let undone = run.undo().map_err(|cause| {
            format!(
                "the sink could not be put back ({}); it may hold some of the new rows, and the next run on these \
                 tables restores any index or constraint that is missing",
                cause.message()
            )
        });
        match (outcome, undone) {
            (Err(error), Ok(())) => return Err(error),
            (Err(error), Err(note)) => {
                let hint = error.hint().map_or_else(|| note.clone(), |hint| format!("{hint}; {note}"));
                return Err(error.with_hint(hint));
            }
            (Ok(()), undone) => run.report.notes.extend(undone.err()),
        }
    }
    let rows = run.report.tables.iter().map(|table| table.rows).sum();
    (run.report.rejected_rows, run.report.rejects_file) = rejects.summary();
    run.report.differs = pipeline.rehearsal == Some(Rehearsal::Compare)
        && !run.report.compared.iter().all(Comparison::is_equal);
    Ok(Report { rows, seconds: started_at.elapsed().as_secs_f64(), ..run.report })
}

/// Opens both ends side by side.
pub(crate) fn open(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    cancel: &Cancel,
) -> Result<(Box<dyn Source>, Box<dyn Sink>)> {
    crate::assumed::check(pipeline)?;
    std::thread::scope(|scope| {
        let sink = scope.spawn(|| connectors.sink(&pipeline.sink, cancel));
        let source = connectors.source(&pipeline.source, cancel);
        let must_forget = source.is_err() && finished::is_first_try(pipeline);
        if source.is_err() && !must_forget {
            cancel.cancel();
        }
        let mut sink = sink.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if must_forget && let Ok(sink) = &mut sink {
            finished::forget_by_command(pipeline, &mut **sink);
        }
        let mut source = source.map_err(|error| error.context("source"))?;
        let sink = sink.map_err(|error| error.context("sink"))?;
        source.aim_at(crate::mapping::destination(pipeline, sink.traits()));
        Ok((source, sink))
    })
}

/// Keeps other runs of the pipeline out, unless this one is a rehearsal.
pub(crate) fn lock(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    sink: &mut dyn Sink,
    header: &Header,
    is_retry: bool,
) -> Result<()> {
    if pipeline.rehearsal.is_some() {
        return Ok(());
    }
    if let Some((own, earlier)) = connectors.crew().map(Crew::seats) {
        sink.take_seat(&own, &earlier).map_err(|error| error.context("sink"))?;
    }
    if sink.lock_pipeline(&header.state_id(pipeline), true).map_err(|error| error.context("sink"))? {
        return connectors.crew().map_or(Ok(()), |crew| crew.confirm(Stage::Locked));
    }
    // The holder may be this run's last connection, whose end the server has yet to notice.
    Err(Error::usage("another run of this pipeline is writing to the sink")
        .with_code(LOCKED_OUT)
        .with_kind(if is_retry { ErrorKind::Connection } else { ErrorKind::Usage })
        .with_hint("run the command again when it has ended"))
}

/// Whether a run has failed only because another holds the pipeline's lock.
pub fn is_locked_out(error: &Error) -> bool {
    error.code() == Some(LOCKED_OUT)
}

/// What lasts from one attempt to the next.
struct Run<'a> {
    pipeline: &'a Pipeline,
    connectors: &'a dyn Connectors,
    progress: &'a Progress,
    rejects: &'a RejectsFile,
    handover: Option<&'a Handover<'a>>,
    recheck: Option<&'a Recheck>,
    retries: &'a Retries,
    report: Report,
    finished: HashMap<String, Done>,
    /// The undo of each unit that was started and has not finished, by its first table's key.
    unfinished: HashMap<String, Unfinished>,
    /// What an append reads. A pipe is not known to give the same rows again, and has none.
    appended: Option<finished::Tables>,
    /// Present once an attempt has begun to write.
    writing: Option<Writing>,
    /// Whether an attempt has begun to compare or to write. A fault before that is not retried.
    has_begun: bool,
    /// Whether all that the state says was done by this run, or was taken over by it.
    owns_state: bool,
    /// False once another attempt could do something twice.
    may_repeat: bool,
    /// Of the attempts that have begun to write.
    headers: Vec<Header>,
}

impl Run<'_> {
    fn confirm(&self, stage: Stage) -> Result<()> {
        self.connectors.crew().map_or(Ok(()), |crew| crew.confirm(stage))
    }

    /// The user's statements are not known to do no harm if they are run twice.
    fn run_user_sql(&self, sink: &mut dyn Sink, statements: &[String], when: &str) -> Result<()> {
        if !statements.is_empty() {
            self.confirm(Stage::Unrepeatable)?;
        }
        sink.run_sql(statements).map_err(|error| error.context(format!("the SQL to run {when}")))
    }
}

struct Unfinished {
    name: Option<TableName>,
    undo: Vec<Step>,
}

struct Writing {
    /// Closed between attempts.
    sink: Box<dyn Sink>,
    state_id: StateId,
    keeps_state: bool,
}

/// Whether the run saves entries that outlast it.
fn adds_lasting_state(pipeline: &Pipeline, loads: &[Load<'_>]) -> bool {
    masking::is_masked(pipeline) || loads.iter().any(|load| load.watermark.is_saved())
}

/// How many units could run at once.
fn parallel_units(pipeline: &Pipeline, plan: &RunPlan) -> usize {
    if plan.has_parallel_units && pipeline.order == rowferry_core::TableOrder::Any {
        plan.units.len()
    } else {
        1
    }
}
