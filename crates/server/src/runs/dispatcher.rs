//! Each node's loop: it fires schedules, takes back lost runs, and starts those that wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rowferry_core::{Cancel, Result};

use super::watch::{self, STOP_GRACE};
use super::{Run, Status, queue, upkeep};
use crate::App;
use crate::audit::Event;
use crate::clock::{MINUTE, Moment};
use crate::cron::Cron;
use crate::order::{Action, Ending};
use crate::store::{Db, args};

const TICK: Duration = Duration::from_millis(250);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(600);
/// A node that has just started must not skip a firing that another is about to take.
const START_GRACE: Duration = Duration::from_secs(1);

pub struct Dispatcher {
    pub(super) stop: Cancel,
    started_at: Moment,
    has_news: Mutex<bool>,
    news: Condvar,
    /// The runs on this node that are no streams, and those that are.
    watched: [AtomicUsize; 2],
}

impl Dispatcher {
    pub fn new(stop: &Cancel) -> Self {
        let (has_news, news, watched) = Default::default();
        Self { stop: stop.clone(), started_at: Moment::now(), has_news, news, watched }
    }

    pub fn wake(&self) {
        *self.has_news.lock() = true;
        self.news.notify_one();
    }

    fn wait(&self) {
        let mut has_news = self.has_news.lock();
        self.news.wait_while_for(&mut has_news, |has_news| !*has_news, TICK);
        *has_news = false;
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }
}

/// Counts a run for as long as it is watched.
struct Place(Arc<App>, usize);

impl Place {
    fn take(app: &Arc<App>, run: &Run) -> Self {
        app.dispatcher.watched[usize::from(run.is_stream)].fetch_add(1, Ordering::SeqCst);
        Self(Arc::clone(app), run.is_stream.into())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.dispatcher.watched[self.1].fetch_sub(1, Ordering::SeqCst);
        self.0.dispatcher.wake();
    }
}

/// Returns once the server is to stop, and its runs have stopped or have had their time.
pub fn dispatch(app: &Arc<App>) {
    let (own, mut upkeep_at, mut was_failing) =
        (&app.dispatcher, Instant::now() + Duration::from_secs(5), false);
    while !own.is_stopping() {
        let mut outcome = tick(app);
        if outcome.is_ok() && upkeep_at <= Instant::now() {
            upkeep_at = Instant::now() + UPKEEP_INTERVAL;
            outcome = upkeep::prune(app).map(|has_more| {
                if has_more {
                    upkeep_at = Instant::now();
                }
            });
        }
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::error!("{error}");
        }
        was_failing = outcome.is_err();
        own.wait();
    }
    tracing::info!("stopping");
    let deadline = Instant::now() + STOP_GRACE + Duration::from_secs(5);
    while own.watched.iter().any(|count| count.load(Ordering::SeqCst) > 0) && Instant::now() < deadline {
        own.wait();
    }
}

/// Looks before it writes, so that an idle node takes no lock.
fn tick(app: &Arc<App>) -> Result<()> {
    let db = app.store.connect()?;
    if db.has("schedules WHERE next_at <= ?", args![Moment::now()])? {
        db.transaction(|| fire_schedules(app, &db))?;
    }
    let lapsed = || Run::active(&db, "r.lease_until < ?", args![Moment::now()]);
    if !lapsed()?.is_empty() {
        take_back(app, &db, lapsed, "the run's node stopped answering")?;
    }
    let room = app.settings.most_runs.saturating_sub(app.dispatcher.watched[0].load(Ordering::SeqCst));
    if queue::startable(&db, room)?.is_empty() {
        return Ok(());
    }
    let claim = |run: &Run| queue::claim(&db, run, &app.home.node, app.settings.lease);
    let claimed: Vec<Run> =
        db.transaction(|| queue::startable(&db, room)?.iter().map(claim).collect::<Result<_>>())?;
    for run in claimed {
        let place = Place::take(app, &run);
        rowferry_local::spawn("run", move || {
            watch::watch(&place.0, run);
            drop(place);
        })?;
    }
    Ok(())
}

/// Takes back the runs that died with this node, without waiting for their leases.
pub fn recover_own(app: &App) -> Result<()> {
    let db = app.store.connect()?;
    let own = || Run::active(&db, "r.node = ?", args![&app.home.node]);
    take_back(app, &db, own, "the server ended during the run")
}

fn take_back(app: &App, db: &Db<'_>, lost: impl Fn() -> Result<Vec<Run>>, why: &str) -> Result<()> {
    let settle = |run: &Run| queue::settle(db, run, &Ending::lost(why));
    let settled: Vec<Run> = db.transaction(|| lost()?.iter().map(settle).collect::<Result<_>>())?;
    settled.iter().for_each(|run| announce(app, run));
    Ok(())
}

pub(super) fn announce(app: &App, run: &Run) {
    let error = run.error_message.as_deref().unwrap_or_default();
    // The error may quote a row, which is for those who may view the job.
    tracing::info!("run {} of {}: {}", run.id, run.job_name, crate::store::to_word(&run.status));
    match run.status {
        Status::Failed => app.webhooks.send("failed", run, &format!("failed: {error}")),
        Status::RetryScheduled if run.is_stream && !app.dispatcher.is_stopping() => {
            app.webhooks.send("restarting", run, &format!("is restarted: {error}"));
        }
        _ => {}
    }
}

/// Moving a schedule on and queueing its run commit together, so each firing is taken once.
fn fire_schedules(app: &App, db: &Db<'_>) -> Result<()> {
    let now = Moment::now();
    // A verification that is due at the same time must not take the run's place.
    let sql =
        "SELECT job_id, action, expression, zone, next_at FROM schedules WHERE next_at <= ? ORDER BY action";
    let due: Vec<(String, Action, (String, String), Moment)> = db.all(sql, args![now])?;
    for (job_id, action, (expression, zone), at) in due {
        let next_at = Cron::parse(&expression, &zone).ok().and_then(|cron| cron.after(now));
        db.run(
            "UPDATE schedules SET next_at = ? WHERE job_id = ? AND action = ?",
            args![next_at, &job_id, action],
        )?;
        if at.plus(MINUTE) < now || at.plus(START_GRACE) < app.dispatcher.started_at {
            continue;
        }
        match queue::enqueue(db, &job_id, action, at) {
            Ok(run) => Event::new("RUN_TRIGGERED", ("RUN", &run.id), &run.job_name).record(db, None, None)?,
            Err(problem) if problem.status < 500 => {
                tracing::debug!("a firing is skipped: {}", problem.detail)
            }
            Err(problem) => return Err(problem.into()),
        }
    }
    Ok(())
}
