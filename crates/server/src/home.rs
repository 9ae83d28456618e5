//! The server's own folder, whose files are private and which only one server can use.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_local::platform::{ask_to_stop, create_private_folder, make_folder_private};

const LOCK: &str = "server.pid";
const PAUSE: Duration = Duration::from_millis(20);

pub struct Home {
    path: PathBuf,
    /// Stays the same across restarts, so that a node knows the runs that died with it.
    pub node: String,
    _lock: File,
}

impl Home {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::io(format!("use the folder {}", path.display()), cause);
        // A folder that holds other things keeps its permissions.
        if fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none()) {
            make_folder_private(path).map_err(failed)?;
        }
        create_private_folder(&path.join("work")).map_err(failed)?;
        let mut lock = File::options().append(true).create(true).open(path.join(LOCK)).map_err(failed)?;
        // `running_process` holds the lock for an instant.
        let is_ours = (0..10).any(|_| lock.try_lock().inspect_err(|_| std::thread::sleep(PAUSE)).is_ok());
        if !is_ours {
            return Err(Error::usage(format!("another server uses the folder {}", path.display()))
                .with_hint("stop it with rowferry serve stop, or give this one its own --home"));
        }
        lock.set_len(0).and_then(|()| write!(lock, "{}", std::process::id())).map_err(failed)?;
        let path = path.canonicalize().map_err(failed)?;
        let mut home = Self { path, node: String::new(), _lock: lock };
        home.node = home.read_or_make("node", || Ok(format!("node-{}", crate::new_id())))?;
        Ok(home)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The home folder of every run.
    pub fn work(&self) -> PathBuf {
        self.file("work")
    }

    pub fn rejects(&self, run: &str) -> PathBuf {
        self.work().join(format!("rejects-{run}.jsonl"))
    }

    /// A new file is private, and appears whole or not at all.
    pub fn read_or_make(&self, name: &str, make: impl FnOnce() -> Result<String>) -> Result<String> {
        let path = self.file(name);
        let failed = |cause| Error::io(format!("use {}", path.display()), cause);
        match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            read => return read.map(|text| text.trim().to_owned()).map_err(failed),
        }
        let text = make()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.path).map_err(failed)?;
        writeln!(file, "{text}").and_then(|()| file.as_file().sync_all()).map_err(failed)?;
        file.persist(&path).map_err(|fault| failed(fault.error))?;
        rowferry_local::sync_folder(&path);
        Ok(text)
    }
}

/// The id of the server's process, if one uses this folder.
pub fn running_process(home: &Path) -> Result<Option<u32>> {
    let failed = |cause| Error::io(format!("look into {}", home.display()), cause);
    let file = match File::open(home.join(LOCK)) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(failed)?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => {
            Ok(io::read_to_string(file).map_err(failed)?.parse().ok().filter(|&id| id > 0))
        }
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}

/// Returns once the server that uses this folder has ended; false if there is none.
pub fn stop_process(home: &Path) -> Result<bool> {
    let Some(process) = running_process(home)? else { return Ok(false) };
    ask_to_stop(process).map_err(|cause| Error::io("signal the server", cause))?;
    while running_process(home)? == Some(process) {
        std::thread::sleep(PAUSE);
    }
    Ok(true)
}
