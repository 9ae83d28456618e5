//! A run's further connections. A login takes several round trips, so they log in early and side by side.

use std::panic::resume_unwind;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Result};

use crate::{Role, Session};

/// A proxy may drop a connection that has been idle for longer.
const MOST_IDLE: Duration = Duration::from_secs(20);

/// Does the work for each item on a thread of its own, so that their waits for the server overlap.
pub fn side_by_side<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(move || work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

/// The connections that could be had. A server that refuses some only slows the run.
pub fn granted<S>(outcomes: impl IntoIterator<Item = Result<S>>, cancel: &Cancel) -> Result<Vec<S>> {
    let mut refusal = None;
    let sessions =
        outcomes.into_iter().filter_map(|outcome| outcome.map_err(|error| refusal = Some(error)).ok());
    let sessions = sessions.collect();
    cancel.check()?;
    if let Some(error) = refusal {
        tracing::info!("going on with fewer connections: {}", error.message());
    }
    Ok(sessions)
}

/// Opens up to `count` further connections.
pub fn open_several<S: Send>(
    count: usize,
    cancel: &Cancel,
    open: impl Fn() -> Result<S> + Sync,
) -> Result<Vec<S>> {
    granted(side_by_side(0..count, |_| open()), cancel)
}

/// Sessions that log in while the run is busy with something else.
pub struct Spares<S: Session> {
    settings: S::Settings,
    role: Role,
    cancel: Cancel,
    logins: Vec<(Instant, JoinHandle<Result<S>>)>,
}

impl<S: Session> Spares<S> {
    pub fn new(settings: &S::Settings, role: Role, cancel: &Cancel) -> Self {
        Self { settings: settings.clone(), role, cancel: cancel.clone(), logins: Vec::new() }
    }

    /// Brings their number to `count`, and does not wait for new ones. One that is too many is let end its login,
    /// since MySQL shuts a host out after too many that were broken off.
    pub fn keep(&mut self, count: usize) {
        self.logins.retain(|(started_at, login)| started_at.elapsed() < MOST_IDLE || !login.is_finished());
        self.logins.drain(count.min(self.logins.len())..).for_each(|(_, login)| drop(login.join()));
        while self.logins.len() < count {
            let (settings, role, cancel) = (self.settings.clone(), self.role, self.cancel.clone());
            self.logins.push((Instant::now(), std::thread::spawn(move || S::open(&settings, role, &cancel))));
        }
    }

    /// Up to `most` sessions, whether or not they were kept. None is left.
    pub fn take(&mut self, most: usize) -> Result<Vec<S>> {
        self.keep(most);
        let ended = self.logins.drain(..).map(|(_, login)| login.join());
        granted(ended.map(|outcome| outcome.unwrap_or_else(|panic| resume_unwind(panic))), &self.cancel)
    }
}

impl<S: Session> Drop for Spares<S> {
    fn drop(&mut self) {
        self.keep(0);
    }
}
