//! Hands a pipeline to the workers, and stays with it until it ends.

use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, Pipeline, Result};
use rowferry_engine::Progress;
use rowferry_net::random;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{Client, WorkflowStartOptions};
use temporalio_sdk::WorkerOptions;

use crate::connect::{Member, Settings, block_on, cancelled, failed, release};
use crate::desk::Desk;
use crate::line::terminate;
use crate::message::Ending;
use crate::workflows::{RowferryRun, RowferrySlices, Terms};

const USUAL_WAIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_secs(1);
/// For how many of a worker's timeouts a copy waits for Temporal to come back.
const OUTAGE_TIMEOUTS: u32 = 6;

/// A worker that is silent for `timeout` counts as lost. The run ends if this process does.
pub fn submit(
    settings: &Settings,
    timeout: Duration,
    pipeline: Pipeline,
    progress: &Arc<Progress>,
    cancel: &Cancel,
) -> Result<Ending> {
    block_on(async |runtime| {
        let member = Member::connect(settings, None).await?;
        let terms = Terms {
            run: format!("rowferry-{:016x}", u64::from_ne_bytes(random()?)),
            pool: settings.queue.clone(),
            timeout,
            retries: pipeline.retry.count,
            pause: pipeline.retry.pause,
            is_stream: pipeline.following.is_some(),
        };
        let seal = member.seal.for_run(&terms.run);
        let desk = Arc::new(Desk::new(seal, pipeline, Arc::clone(progress), cancel.clone()));
        let shared = Arc::clone(&desk);
        let options = WorkerOptions::new(terms.run.clone())
            .deployment_options(release())
            .register_workflow_with_factory(move || RowferryRun::at(&shared))
            .and_then(|options| options.register_workflow::<RowferrySlices>())
            .map_err(|cause| failed("set up the run", &cause))?;
        // The SDK's thread panics if its worker is dropped under it, and shutting it down would wait for Temporal.
        let mut host = ManuallyDrop::new(member.worker(runtime, options.build())?);
        let ending = tokio::select! {
            biased;
            ending = conduct(&member.client, &terms, &desk, cancel) => ending,
            Err(cause) = host.run() => Err(failed(format!("use the namespace {}", settings.namespace), &cause)),
        };
        // A leader that ends by itself has closed it.
        if let Some(spread) = desk.last_spread().filter(|_| desk.ending(false).is_none_or(|own| own.is_err()))
        {
            terminate(&member.client, &spread).await;
        }
        ending
    })
}

async fn conduct(client: &Client, terms: &Terms, desk: &Desk, cancel: &Cancel) -> Result<Ending> {
    let options = WorkflowStartOptions::new(terms.run.clone(), terms.run.clone())
        .enable_eager_workflow_start(true)
        .build();
    let started = client.start_workflow(RowferryRun::run, terms.clone(), options).await;
    let workflow = started.map_err(|cause| failed("start a workflow in Temporal", &cause))?;
    tracing::info!("the run is Temporal's workflow {}", terms.run);
    let closed = async {
        loop {
            match workflow.get_result(Default::default()).await {
                Err(WorkflowGetResultError::Rpc(status)) => {
                    tracing::warn!("Temporal does not answer ({}); asking again", status.message());
                    tokio::time::sleep(PAUSE).await;
                }
                closed => break closed,
            }
        }
    };
    let passing_on = async {
        cancelled(cancel).await;
        while workflow.cancel(Default::default()).await.is_err() {
            tokio::time::sleep(PAUSE).await;
        }
    };
    let wondering = async {
        tokio::time::sleep(USUAL_WAIT).await;
        if !desk.has_leader() {
            tracing::info!("waiting for a free `rowferry worker` on the queue {}", terms.pool);
        }
    };
    // By the time that this ends, each worker has stopped by itself.
    let outage = async {
        let mut heard_at = Instant::now();
        loop {
            tokio::time::sleep(terms.timeout / 2).await;
            if let Ok(Ok(_)) =
                tokio::time::timeout(terms.timeout, workflow.describe(Default::default())).await
            {
                heard_at = Instant::now();
            }
            let silence = heard_at.elapsed();
            if cancel.is_cancelled() && silence > terms.patience()
                || !terms.is_stream && silence > terms.timeout * OUTAGE_TIMEOUTS
            {
                break;
            }
        }
    };
    let meanwhile = async {
        tokio::join!(passing_on, wondering);
        std::future::pending::<Infallible>().await
    };
    let closed = tokio::select! {
        closed = closed => Some(closed),
        () = outage => None,
        never = meanwhile => match never {},
    };
    let by_request =
        cancel.is_cancelled() || matches!(closed, Some(Err(WorkflowGetResultError::Cancelled { .. })));
    desk.ending(by_request).unwrap_or_else(|| {
        let error = match closed {
            _ if by_request => Error::cancelled(),
            None => Error::connection("Temporal has stopped answering, and the run is given up"),
            Some(Err(WorkflowGetResultError::NotFound(_))) => {
                Error::connection("Temporal no longer knows the run")
            }
            Some(Err(WorkflowGetResultError::Terminated { .. })) => {
                Error::connection("the run was terminated in Temporal")
            }
            _ => Error::connection("no worker has carried the run to its end, and no retry is left"),
        };
        Err(match desk.has_leader() {
            true => {
                error.with_hint("the sink may hold some of the new rows: run the command again with --resume")
            }
            false => error,
        })
    })
}
