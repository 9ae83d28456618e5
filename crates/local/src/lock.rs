//! Keeps a second run of a pipeline out between the commits of the first, where the sink has no lock for that.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use rowferry_core::{Error, Result, short_hash, state_folder};

use crate::is_named_by;
use crate::platform::{Opening, create_private_folder};

/// A locked, empty, private file, which goes when it is dropped. One that a killed run leaves is taken over by the next.
pub struct LockFile {
    path: PathBuf,
    _file: File,
}

impl LockFile {
    /// `None` if another run has it.
    pub(crate) fn take(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .private()
                .refusing_links()
                .open(path)?;
            match file.try_lock() {
                Ok(()) if is_named_by(&file, path) => {
                    return Ok(Some(Self { path: path.to_owned(), _file: file }));
                }
                // Its last holder removed the file after it was opened here.
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
    }

    /// Beside a database, or a path that stands for one. `None` if another run has it.
    pub fn beside(database: &Path, name: &str) -> Result<Option<Self>> {
        let mut path = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
        path.push(format!("-{name}"));
        Self::take(path.as_ref()).map_err(|cause| Error::io(format!("lock {}", path.display()), cause))
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_file(&self.path) {
            tracing::debug!("leaving {} in place: {error}", self.path.display());
        }
    }
}

/// A session's locks on a server that has none to give. They keep out only the runs on this machine.
#[derive(Default)]
pub struct LocalLocks(Vec<(String, LockFile)>);

impl LocalLocks {
    /// Takes all of them, or none.
    pub fn try_lock(&mut self, identity: &str, names: &[String]) -> Result<bool> {
        let made = state_folder(None).map(|state| state.join("locks")).and_then(|folder| {
            create_private_folder(&folder)
                .map_err(|cause| Error::io(format!("make {}", folder.display()), cause))?;
            Ok(folder)
        });
        let folder = made.map_err(|error| error.with_hint("name a folder for locks in XDG_STATE_HOME"))?;
        let (database, mut taken) = (folder.join(short_hash([identity])), Vec::new());
        for name in names.iter().filter(|&name| self.0.iter().all(|(held, _)| held != name)) {
            let Some(lock) = LockFile::beside(&database, name)? else { return Ok(false) };
            taken.push((name.clone(), lock));
        }
        self.0.extend(taken);
        Ok(true)
    }

    pub fn unlock(&mut self, name: &str) {
        self.0.retain(|(held, _)| held != name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::is_private;

    #[test]
    fn a_lock_is_private_keeps_others_out_and_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let take = || LockFile::beside(&folder.path().join("shop.db"), "run").unwrap();
        let path = folder.path().join("shop.db-run");
        let held = take().unwrap();
        assert!(is_private(&path).unwrap() && take().is_none());
        drop(held);
        assert!(!path.exists());
        fs::write(&path, "").unwrap();
        assert!(take().is_some(), "a killed run's file is taken over");
    }
}
