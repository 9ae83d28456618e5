use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowferry_core::{Cancel, Result};

/// Caps the bytes a second of all who share it.
pub(crate) struct Throttle {
    bytes_per_second: NonZeroU64,
    paid_until: Mutex<Instant>,
}

impl Throttle {
    /// How much idle time may be made up for by a burst.
    const CREDIT: Duration = Duration::from_millis(200);

    pub fn new(bytes_per_second: NonZeroU64) -> Self {
        Self { bytes_per_second, paid_until: Mutex::new(Instant::now()) }
    }

    /// Waits until `bytes` more are within the cap.
    pub fn admit(&self, bytes: usize, cancel: &Cancel) -> Result<()> {
        let due_at = {
            let mut paid_until = self.paid_until.lock();
            let unused = paid_until.elapsed().saturating_sub(Self::CREDIT);
            *paid_until +=
                unused + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second.get() as f64);
            *paid_until
        };
        while let Some(left) = due_at.checked_duration_since(Instant::now()) {
            cancel.check()?;
            std::thread::sleep(left.min(Duration::from_millis(50)));
        }
        Ok(())
    }
}
