//! The driver is asynchronous. Its runtime starts on first use, and callers' threads wait for it.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, Result};
use tokio::runtime::{Builder, Runtime};

const UNANSWERED_HINT: &str =
    "if db.currentOp() shows a wait for a lock, end its holder; else raise --inactivity-timeout";

const CANCEL_POLL: Duration = Duration::from_millis(50);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_multi_thread().worker_threads(2).thread_name("mongodb").enable_all().build();
    built.expect("the process can start two threads")
});

/// How long a call is waited for.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    pub in_all: Option<Duration>,
    /// A write that is given up may still arrive, and then after the clean-up.
    pub after_cancel: Duration,
}

pub fn wait<T>(cancel: &Cancel, patience: Patience, work: impl IntoFuture<Output = T>) -> Result<T> {
    RUNTIME.block_on(async {
        let (mut work, started_at, mut cancelled_at) = (Box::pin(work.into_future()), Instant::now(), None);
        loop {
            if cancel.is_cancelled()
                && cancelled_at.get_or_insert_with(Instant::now).elapsed() >= patience.after_cancel
            {
                return Err(Error::cancelled());
            }
            if let Ok(outcome) = tokio::time::timeout(CANCEL_POLL, &mut work).await {
                return Ok(outcome);
            }
            if let Some(most) = patience.in_all.filter(|&most| started_at.elapsed() > most) {
                return Err(Error::connection(format!("the server has not answered for {most:?}"))
                    .with_hint(UNANSWERED_HINT));
            }
        }
    })
}

/// A value of the driver's, which starts a task when it is dropped and so needs the runtime then.
#[derive(Clone)]
pub struct Driven<T>(Option<T>);

impl<T> Driven<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Driven<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is there until it is dropped")
    }
}

impl<T> DerefMut for Driven<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is there until it is dropped")
    }
}

impl<T> Drop for Driven<T> {
    fn drop(&mut self) {
        let _entered = RUNTIME.enter();
        self.0 = None;
    }
}
