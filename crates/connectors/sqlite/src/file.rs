//! The database file as the operating system sees it.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use parking_lot::Mutex;

/// The same for every path and link that leads to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileId {
    device: u64,
    inode: u64,
}

/// The files whose write lock a sink of this process holds.
static CLAIMED: Mutex<Vec<FileId>> = Mutex::new(Vec::new());

/// Tells this process's sources, for as long as it lives, that a sink is about to write to the file.
pub(crate) struct Claim(FileId);

impl FileId {
    pub fn of(path: &Path) -> std::io::Result<Self> {
        path.metadata().map(|metadata| Self { device: metadata.dev(), inode: metadata.ino() })
    }

    pub fn claim(self) -> Claim {
        CLAIMED.lock().push(self);
        Claim(self)
    }

    pub fn is_claimed(self) -> bool {
        CLAIMED.lock().contains(&self)
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.device, self.inode)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claimed = CLAIMED.lock();
        if let Some(position) = claimed.iter().position(|file| *file == self.0) {
            claimed.swap_remove(position);
        }
    }
}
