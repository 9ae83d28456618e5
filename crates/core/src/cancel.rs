use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

use crate::{Error, Result};

/// Stops a run: loops poll it, and hooks interrupt whatever is blocked on a server.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    shield: RwLock<()>,
    /// Held while the hooks run.
    cancelling: Mutex<()>,
    next_hook: AtomicU64,
    hooks: Mutex<BTreeMap<u64, Box<dyn FnOnce() + Send>>>,
}

/// Keeps a hook registered until it is dropped.
pub struct CancelHook {
    shared: Arc<Shared>,
    id: u64,
}

impl Cancel {
    /// Sets the flag and runs every hook once, side by side, since each may wait for a server.
    pub fn cancel(&self) {
        let _cancelling = self.0.cancelling.lock();
        let shield = self.0.shield.write();
        self.0.cancelled.store(true, Ordering::SeqCst);
        drop(shield);
        let hooks = std::mem::take(&mut *self.0.hooks.lock());
        std::thread::scope(|scope| {
            for hook in hooks.into_values() {
                scope.spawn(hook);
            }
        });
    }

    /// Waits for the hooks that another thread is running, which the end of the process would cut off.
    pub fn wait_for_hooks(&self) {
        drop(self.0.cancelling.lock());
    }

    /// A token that is cancelled with this one, and can be cancelled alone.
    pub fn child(&self) -> (Cancel, CancelHook) {
        let child = Cancel::default();
        let hook = self.on_cancel({
            let child = child.clone();
            move || child.cancel()
        });
        if self.is_cancelled() {
            child.cancel();
        }
        (child, hook)
    }

    /// Sleeps, unless the run is cancelled meanwhile.
    pub fn sleep(&self, duration: Duration) -> Result<()> {
        let started_at = Instant::now();
        while let Some(left) = duration.checked_sub(started_at.elapsed()) {
            self.check()?;
            std::thread::sleep(left.min(Duration::from_millis(50)));
        }
        Ok(())
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Runs `commit` to its end or not at all: cut off half way, nobody would know whether it took effect.
    pub fn uninterrupted<T>(&self, commit: impl FnOnce() -> Result<T>) -> Result<T> {
        let _shield = self.0.shield.read();
        self.check()?;
        commit()
    }

    /// A hook added after cancellation never runs, so [`check`](Self::check) before each blocking call.
    #[must_use]
    pub fn on_cancel(&self, hook: impl FnOnce() + Send + 'static) -> CancelHook {
        let id = self.0.next_hook.fetch_add(1, Ordering::Relaxed);
        self.0.hooks.lock().insert(id, Box::new(hook));
        CancelHook { shared: Arc::clone(&self.0), id }
    }
}

impl Drop for CancelHook {
    fn drop(&mut self) {
        self.shared.hooks.lock().remove(&self.id);
    }
}
