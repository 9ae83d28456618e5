//! A few threads for what must be learnt before a copy can start.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rowferry_core::Result;

/// Each may hold several downloads in memory.
pub const MOST_THREADS: usize = 4;

thread_local! {
    static IS_WORKER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// The outcomes in order, or the first item's error that has one. Work that is itself such an item gets no threads.
pub fn map<T: Send, U: Send>(items: &mut [T], work: impl Fn(&mut T) -> Result<U> + Sync) -> Result<Vec<U>> {
    if items.len() < 2 || IS_WORKER.get() {
        return items.iter_mut().map(work).collect();
    }
    let mut outcomes: Vec<Option<Result<U>>> = items.iter().map(|_| None).collect();
    let thread_count = items.len().min(MOST_THREADS);
    let (queue, has_failed) = (Mutex::new(items.iter_mut().zip(&mut outcomes)), AtomicBool::new(false));
    let next = || if has_failed.load(Ordering::Relaxed) { None } else { queue.lock().next() };
    std::thread::scope(|scope| {
        for _ in 0..thread_count {
            scope.spawn(|| {
                IS_WORKER.set(true);
                while let Some((item, outcome)) = next() {
                    has_failed.fetch_or(outcome.insert(work(item)).is_err(), Ordering::Relaxed);
                }
            });
        }
    });
    outcomes.into_iter().flatten().collect()
}
