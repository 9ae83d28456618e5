//! Tests wait for events, never for a length of time.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough that only a hang reaches it, however busy the machine is.
const DEADLINE: Duration = Duration::from_secs(120);

/// Polls until the condition holds, and says whether it did before the deadline.
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let started_at = Instant::now();
    while !condition() {
        let waited = started_at.elapsed();
        if waited > DEADLINE {
            return false;
        }
        thread::sleep((waited / 10).clamp(Duration::from_millis(2), Duration::from_millis(500)));
    }
    true
}

/// Polls until the condition holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(event: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {event}");
}
