//! A run's further connections. A login takes several round trips, so they log in early and side by side.

use std::panic::resume_unwind;
use std::thread::JoinHandle;

use rowferry_core::{Cancel, Result};

use crate::{Role, Session};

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
    logins: Vec<JoinHandle<Result<S>>>,
}

impl<S: Session> Spares<S> {
    pub fn new(settings: &S::Settings, role: Role, cancel: &Cancel) -> Self {
        Self { settings: settings.clone(), role, cancel: cancel.clone(), logins: Vec::new() }
    }

    /// Brings their number to `count`, and does not wait.
    pub fn start(&mut self, count: usize) {
        while self.logins.len() < count {
            let (settings, role, cancel) = (self.settings.clone(), self.role, self.cancel.clone());
            self.logins.push(std::thread::spawn(move || S::open(&settings, role, &cancel)));
        }
    }

    /// Up to `most` sessions, whether or not they were started. Any others are closed.
    pub fn take(&mut self, most: usize) -> Result<Vec<S>> {
        self.start(most);
        let logins =
            self.logins.drain(..).map(|login| login.join().unwrap_or_else(|panic| resume_unwind(panic)));
        let mut sessions = granted(logins, &self.cancel)?;
        sessions.truncate(most);
        Ok(sessions)
    }
}

impl<S: Session> Drop for Spares<S> {
    /// MySQL shuts a host out after too many logins that were broken off.
    fn drop(&mut self) {
        self.logins.drain(..).for_each(|login| drop(login.join()));
    }
}
