use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowferry_core::{Cancel, RateLimit, Result};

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
        cancel.sleep(due_at.saturating_duration_since(Instant::now()))
    }
}

/// A reader, and the cap that it is under.
pub(crate) struct Throttled<T> {
    pub inner: T,
    pub throttle: Option<Arc<Throttle>>,
}

impl<T> Throttled<T> {
    pub fn all(readers: Vec<T>, limit: Option<RateLimit>) -> Vec<Self> {
        let mut shared = None;
        let mut throttle = |limit| match limit {
            RateLimit::Total(rate) => Arc::clone(shared.get_or_insert_with(|| Arc::new(Throttle::new(rate)))),
            RateLimit::PerReader(rate) => Arc::new(Throttle::new(rate)),
        };
        readers.into_iter().map(|inner| Self { inner, throttle: limit.map(&mut throttle) }).collect()
    }
}
