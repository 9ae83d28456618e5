//! The hidden file beside a sink file, where new bytes wait until they are complete.
//!
//! Its name follows from the target's, and its owner holds a lock on it. So it keeps a second run waiting,
//! and one that nobody has locked was left by a killed run.
//!
//! An append cannot be one rename without copying all the old content. Instead the work file gets a trailer
//! that records the target's old length, before the first byte is added. If the run is killed while adding,
//! the next one finds the trailer and cuts the incomplete addition off.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rowferry_core::Cancel;
use rowferry_local::platform::{
    Opening, Positioned, copy_owner, has_trusted_owner, path_from_bytes, start_writeback,
};
use rowferry_local::{is_named_by, sync_folder};

use super::pipe::pause;
use super::trace::{FileTrace, Trace};

/// Leaves room for a work file's additions within the usual limit of 255 bytes.
pub const MOST_NAME_BYTES: usize = 230;
pub const WORK_SUFFIX: &str = ".rowferry-work";
const APPEND_TAG: [u8; 16] = *b"rowferry append1";
const TRAILER_BYTES: u64 = 24;
const WRITEBACK_BYTES: u64 = 4 << 20;

pub struct WorkFile {
    file: File,
    path: PathBuf,
    target: PathBuf,
    length: u64,
    /// How much of it the system has been asked to write to disk.
    written_back: u64,
    /// Once it is renamed, its path may be another run's work file.
    owns_path: bool,
}

impl WorkFile {
    /// Waits until no other run is writing `target`, which must not be a symbolic link.
    pub fn acquire(target: &Path, cancel: &Cancel) -> io::Result<Self> {
        let path = work_path(target);
        let mut has_waited = false;
        loop {
            let mut options = OpenOptions::new();
            options.read(true).write(true).refusing_links();
            // An existing file may be private, so the new one starts out so.
            if target.exists() {
                options.private();
            }
            let (file, is_new) = match options.clone().create_new(true).open(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match options.open(&path) {
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    opened => (opened?, false),
                },
                created => (created?, true),
            };
            while let Err(error) = file.try_lock() {
                if let TryLockError::Error(error) = error {
                    return Err(error);
                }
                if !std::mem::replace(&mut has_waited, true) {
                    tracing::info!("waiting for another run that is writing {}", target.display());
                }
                pause(cancel)?;
            }
            if !is_named_by(&file, &path) {
                continue;
            }
            if is_new {
                let target = target.to_owned();
                return Ok(Self { file, path, target, length: 0, written_back: 0, owns_path: true });
            }
            undo_incomplete_append(&file, target)?;
            fs::remove_file(&path)?;
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.length += bytes.len() as u64;
        if self.length - self.written_back >= WRITEBACK_BYTES {
            start_writeback(&self.file, self.written_back);
            self.written_back = self.length;
        }
        Ok(())
    }

    pub fn trace(&self, appends: bool) -> io::Result<Trace> {
        FileTrace::ahead(&self.target, &self.file, appends).map(Trace::File)
    }

    /// Gives it the target's permissions and, where that is allowed, its owner, and makes it durable.
    fn make_ready(&self) -> io::Result<()> {
        if let Ok(old) = self.target.metadata() {
            copy_owner(&old, &self.file);
            self.file.set_permissions(old.permissions())?;
        }
        self.file.sync_all()
    }

    pub fn park(mut self) -> io::Result<ParkedFile> {
        self.make_ready()?;
        self.owns_path = false;
        Ok(ParkedFile { path: Some(self.path.clone()), target: self.target.clone() })
    }

    pub fn replace_target(mut self) -> io::Result<()> {
        self.make_ready()?;
        fs::rename(&self.path, &self.target)?;
        self.owns_path = false;
        sync_folder(&self.target);
        Ok(())
    }

    pub fn append_to_target(mut self) -> io::Result<()> {
        let mut target = OpenOptions::new().append(true).open(&self.target)?;
        let old_length = target.metadata()?.len();
        self.write_trailer(old_length)?;
        self.file.rewind()?;
        let added =
            io::copy(&mut (&self.file).take(self.length), &mut target).and_then(|_| target.sync_all());
        if added.is_err() && target.set_len(old_length).is_err() {
            // Leave the trailer for the next run.
            self.owns_path = false;
        }
        added
    }

    fn write_trailer(&mut self, old_length: u64) -> io::Result<()> {
        self.file.write_all(&[&APPEND_TAG[..], &old_length.to_le_bytes()].concat())?;
        self.file.sync_all()?;
        sync_folder(&self.path);
        Ok(())
    }
}

impl Drop for WorkFile {
    fn drop(&mut self) {
        if self.owns_path {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A complete work file that is closed, and so no longer locked.
pub struct ParkedFile {
    path: Option<PathBuf>,
    target: PathBuf,
}

impl ParkedFile {
    pub fn leave(mut self) {
        self.path = None;
    }

    pub fn replace_target(mut self) -> io::Result<()> {
        self.path.iter().try_for_each(|path| fs::rename(path, &self.target))?;
        self.path = None;
        Ok(())
    }
}

impl Drop for ParkedFile {
    fn drop(&mut self) {
        let _ = self.path.as_ref().map(fs::remove_file);
    }
}

pub(super) fn work_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().as_encoded_bytes();
    let name = [b".", &name[..name.len().min(MOST_NAME_BYTES)], WORK_SUFFIX.as_bytes()].concat();
    target.with_file_name(path_from_bytes(name))
}

/// Cuts the target back only if all that follows its old end is a part of what was to be added.
fn undo_incomplete_append(mut work: &File, target: &Path) -> io::Result<()> {
    let (work_metadata, Ok(metadata)) = (work.metadata()?, target.metadata()) else { return Ok(()) };
    let Some(staged) = work_metadata.len().checked_sub(TRAILER_BYTES) else { return Ok(()) };
    let (mut tag, mut old_length) = ([0; 16], [0; 8]);
    work.read_exact_at(&mut tag, staged)?;
    work.read_exact_at(&mut old_length, staged + tag.len() as u64)?;
    let old_length = u64::from_le_bytes(old_length);
    let mut unchecked = metadata.len().saturating_sub(old_length);
    if tag != APPEND_TAG || !has_trusted_owner(&work_metadata, &metadata) || !(1..staged).contains(&unchecked)
    {
        return Ok(());
    }
    let mut file = OpenOptions::new().read(true).write(true).open(target)?;
    file.seek(SeekFrom::Start(old_length))?;
    let (mut added, mut meant) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    while unchecked > 0 {
        let count = unchecked.min(added.len() as u64) as usize;
        file.read_exact(&mut added[..count])?;
        work.read_exact(&mut meant[..count])?;
        if added[..count] != meant[..count] {
            return Ok(());
        }
        unchecked -= count as u64;
    }
    tracing::warn!("removing from {} the incomplete rows that a killed run appended", target.display());
    file.set_len(old_length)?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the next run leaves of a file that held `old`, to which a killed run was adding `new rows`.
    fn after_a_killed_append(left_behind: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("t.csv");
        fs::write(&target, left_behind).unwrap();
        let mut killed = WorkFile::acquire(&target, &Cancel::default()).unwrap();
        killed.write(b"new rows\n").unwrap();
        killed.write_trailer(4).unwrap();
        killed.owns_path = false;
        drop(killed);
        drop(WorkFile::acquire(&target, &Cancel::default()).unwrap());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        fs::read_to_string(target).unwrap()
    }

    #[test]
    fn only_our_own_incomplete_append_is_undone() {
        assert_eq!(after_a_killed_append("old\nnew r"), "old\n");
        for kept in ["old\n", "old\nnew rows\n", "old\nedit\n", "x"] {
            assert_eq!(after_a_killed_append(kept), kept);
        }
    }
}
