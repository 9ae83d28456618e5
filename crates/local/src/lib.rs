//! What Rowferry has on this machine: private files, locks, the state of a sink without tables, child programs, and
//! all code that depends on the operating system.

mod journal;
mod lock;
mod paths;
pub mod platform;
mod program;
mod seen;
mod state;

pub use lock::{LocalLocks, LockFile};
pub use paths::{folder_of, is_named_by, sync_folder, temporary_file_failure, try_sync_folder, write_whole};
pub use program::{Program, spawn};
pub use seen::SeenKeys;
pub use state::LocalState;
