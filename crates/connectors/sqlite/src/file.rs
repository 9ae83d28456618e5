//! What this process's connections to one database file have in common.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rowferry_local::platform::FileId;

static OPEN_FILES: Mutex<Vec<Shared>> = Mutex::new(Vec::new());

struct Shared {
    id: FileId,
    connection_count: usize,
    claim_count: usize,
    /// Closing any descriptor drops all of a process's locks on the file, so it outlives the last connection.
    descriptor: Option<Arc<File>>,
}

/// One connection's share. It is taken before the connection's first lock, and dropped after its last.
pub(crate) struct OpenFile {
    pub id: FileId,
    has_claimed: bool,
}

impl OpenFile {
    pub fn new(id: FileId) -> Self {
        let mut files = OPEN_FILES.lock();
        match files.iter_mut().find(|file| file.id == id) {
            Some(file) => file.connection_count += 1,
            None => files.push(Shared { id, connection_count: 1, claim_count: 0, descriptor: None }),
        }
        Self { id, has_claimed: false }
    }

    /// Tells the other connections that this one holds the write lock and is about to load.
    pub fn claim(&mut self) {
        if !std::mem::replace(&mut self.has_claimed, true) {
            self.shared().claim_count += 1;
        }
    }

    pub fn is_claimed(&self) -> bool {
        self.shared().claim_count > 0
    }

    /// A descriptor beside SQLite's own. The caller lets go of it before this share.
    pub fn descriptor(&self, path: &Path) -> Option<Arc<File>> {
        let mut shared = self.shared();
        if shared.descriptor.is_none() && FileId::of(path).ok() == Some(self.id) {
            shared.descriptor = File::open(path).ok().map(Arc::new);
        }
        shared.descriptor.clone()
    }

    fn shared(&self) -> MappedMutexGuard<'_, Shared> {
        MutexGuard::map(OPEN_FILES.lock(), |files| {
            files.iter_mut().find(|file| file.id == self.id).expect("a file is listed while it has a share")
        })
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        OPEN_FILES.lock().retain_mut(|file| {
            if file.id == self.id {
                file.connection_count -= 1;
                file.claim_count -= usize::from(self.has_claimed);
            }
            file.connection_count > 0
        });
    }
}
