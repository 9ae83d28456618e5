use parking_lot::{Condvar, Mutex};

/// Connections that tables borrow.
pub(crate) struct Pool<T> {
    idle: Mutex<Vec<T>>,
    has_idle: Condvar,
}

impl<T> Pool<T> {
    pub fn new(mut members: Vec<T>) -> Self {
        members.reverse();
        Self { idle: Mutex::new(members), has_idle: Condvar::new() }
    }

    /// Waits for `least`, and takes up to `most`. Taking what there is keeps every connection at work.
    pub fn take(&self, least: usize, most: usize) -> Vec<T> {
        let mut idle = self.idle.lock();
        self.has_idle.wait_while(&mut idle, |idle| idle.len() < least);
        let kept = idle.len().saturating_sub(most);
        idle.drain(kept..).rev().collect()
    }

    pub fn give(&self, members: impl IntoIterator<Item = T>) {
        self.idle.lock().extend(members);
        self.has_idle.notify_all();
    }
}
