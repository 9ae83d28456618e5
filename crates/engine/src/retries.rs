//! A run's allowance of retries, which its slices and its attempts draw on.

use std::time::Instant;

use parking_lot::Mutex;
use rowferry_core::{Cancel, Error, Result, Retry};

pub(crate) struct Retries {
    limits: Retry,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    count: u32,
    first_fault_at: Option<Instant>,
    is_spent: bool,
}

impl Retries {
    pub fn new(limits: Retry) -> Self {
        Self { limits, state: Mutex::default() }
    }

    pub fn count(&self) -> u32 {
        self.state.lock().count
    }

    /// Waits for the next try, or returns the fault if there is none. `seen` is the count from when the failed
    /// work began, so that one fault costs one retry however many tables it hits.
    pub fn pause(&self, fault: Error, seen: u32, cancel: &Cancel) -> Result<()> {
        let (Retry { count: most, pause, within }, mut state) = (self.limits, self.state.lock());
        let elapsed = state.first_fault_at.get_or_insert_with(Instant::now).elapsed();
        state.is_spent |= seen >= most || elapsed + pause > within;
        if state.is_spent {
            return Err(fault);
        }
        state.count = state.count.max(seen + 1);
        tracing::warn!("{}; retry {} of {most} follows", fault.message(), state.count);
        drop(state);
        cancel.sleep(pause)
    }
}
