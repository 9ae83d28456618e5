//! Joins the command lines to the cluster's crate.

use std::num::NonZeroUsize;

use rowferry_cluster::{Ending, Runner, Settings, Slots};
use rowferry_core::{Cancel, Error, ErrorKind, Pipeline, Result, Secret};
use rowferry_engine::{Connectors, Progress};
use rowferry_local::platform::on_stop_signal;
use rowferry_local::spawn;

use crate::cli::worker::{ClusterArguments, TemporalArguments, WorkerArguments};
use crate::output::progress::Meter;
use crate::output::stream::Streamed;
use crate::output::{Conclusion, json};
use crate::registry::{self, Registry};
use crate::run::{self, Exit, Outcome, Stop};

fn settings(arguments: &TemporalArguments) -> Settings {
    let own = arguments.clone();
    Settings {
        address: own.temporal.unwrap_or_default(),
        namespace: own.temporal_namespace,
        queue: own.temporal_queue,
        ca: own.temporal_ca,
        certificate_and_key: own.temporal_cert.zip(own.temporal_key),
        api_key: own.api_key,
        cluster_key: own.cluster_key.unwrap_or(Secret(String::new())),
    }
}

/// Refuses ends that another machine could not reach, or could not take over.
pub fn check(pipeline: &Pipeline) -> Result<()> {
    let (source, sink) = (registry::find(&pipeline.source.url)?, registry::find(&pipeline.sink.url)?);
    let reason = if !source.is_server() {
        "the source is a file, a pipe or a trail, which only this machine has"
    } else if !sink.is_server() {
        "the sink is a file, a pipe, a trail or a program, which only this machine has"
    } else if !sink.can_be_taken_over() {
        "only a PostgreSQL, MySQL or MariaDB sink can shut out a worker that has hung"
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("the run cannot take several machines: {reason}"))
        .with_hint("leave --temporal out"))
}

/// Finds what is wrong with the settings, without connecting.
#[cfg(feature = "server")]
pub fn check_settings(arguments: &TemporalArguments) -> Result<()> {
    settings(arguments).check()
}

pub fn submit(
    arguments: &ClusterArguments,
    mut pipelines: Vec<Pipeline>,
    meter: Meter,
) -> Result<Box<dyn Conclusion>, Stop> {
    pipelines.iter().try_for_each(check)?;
    // Only a trail makes several.
    let mut pipeline = pipelines.pop().ok_or_else(|| Error::usage("there is no pipeline to run"))?;
    let (settings, timeout) = (settings(&arguments.temporal), arguments.worker_timeout);
    let submitted = run::supervise(meter, move |progress, cancel| {
        run::serve_metrics(&pipeline, progress)?;
        pipeline.state_folder = None;
        rowferry_cluster::submit(&settings, timeout, pipeline, progress, cancel)
    });
    match submitted {
        Err(Stop::Failed(error)) if error.kind() == ErrorKind::Cancelled => Err(Stop::Cancelled(error)),
        ending => Ok(Box::new(ending?)),
    }
}

pub fn serve(arguments: &WorkerArguments) -> Result<Box<dyn Conclusion>, Stop> {
    let stop = Cancel::default();
    on_stop_signal({
        let stop = stop.clone();
        move || {
            if stop.is_cancelled() {
                std::process::exit(Exit::Cancelled as i32);
            }
            tracing::info!("handing the work back; a second signal exits at once");
            let stop = stop.clone();
            drop(spawn("cancel", move || stop.cancel()));
        }
    })?;
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let slots = Slots { runs: arguments.runs, slices: arguments.slices.unwrap_or(cores) };
    let runner = Runner { connectors: &Registry, run: carry_out };
    rowferry_cluster::serve(&settings(&arguments.temporal), arguments.name.as_deref(), slots, runner, &stop)?;
    let json = json::done(&serde_json::Map::new());
    Ok(Box::new(Ending { text: None, json, exit: Exit::Success as u8, error: None }))
}

fn carry_out(
    pipeline: &Pipeline,
    connectors: &dyn Connectors,
    progress: &Progress,
    cancel: &Cancel,
) -> Ending {
    let ended = match pipeline.following {
        None => rowferry_engine::copy(pipeline, connectors, progress, cancel)
            .map(|report| ending(&Outcome::of(report, pipeline.rehearsal))),
        Some(_) => rowferry_engine::follow(pipeline, connectors, progress, cancel)
            .map(|report| ending(&Streamed::new(report, pipeline.rehearsal))),
    };
    ended.unwrap_or_else(|error| match cancel.is_cancelled() {
        true => ending(&Outcome::Cancelled(error)),
        false => ending(&Outcome::from(error)),
    })
}

fn ending(conclusion: &dyn Conclusion) -> Ending {
    let (exit, error) = (conclusion.exit() as u8, conclusion.error().cloned());
    Ending { text: conclusion.text(), json: conclusion.json(), exit, error }
}

impl Conclusion for Ending {
    fn text(&self) -> Option<String> {
        self.text.clone()
    }

    fn json(&self) -> String {
        self.json.clone()
    }

    fn exit(&self) -> Exit {
        let all = [Exit::Success, Exit::Cancelled, Exit::Incomplete];
        all.into_iter().find(|&exit| exit as u8 == self.exit).unwrap_or(Exit::Failure)
    }

    fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }
}
