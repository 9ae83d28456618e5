//! How a later run tells whether a killed one had put its bytes into a file.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use rowferry_core::Result;
use rowferry_local::platform::{FileId, Positioned, path_from_bytes};
use serde::{Deserialize, Serialize};

use super::Location;

const MOST_TAIL_BYTES: u64 = 4096;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Trace {
    File(FileTrace),
    Object {
        key: String,
        mark: String,
    },
    /// The last of several parts, once the file of this name beside it is gone.
    Parts {
        last: Box<Trace>,
        unless: String,
    },
}

impl Trace {
    /// `sink` is anything in the same store.
    pub fn is_there(&self, sink: &Location) -> Result<bool> {
        Ok(match (self, self.location(sink)) {
            (Trace::File(file), _) => file.is_there(),
            (Trace::Object { mark, .. }, Some(Location::Object(object))) => {
                object.bucket.stat(&object.key)?.is_some_and(|stat| stat.mark.as_ref() == Some(mark))
            }
            (Trace::Parts { last, unless }, Some(part)) => match part.parent() {
                Some(folder) => last.is_there(sink)? && folder.join(unless).sort()?.is_none(),
                None => false,
            },
            _ => false,
        })
    }

    fn location(&self, sink: &Location) -> Option<Location> {
        match (self, sink) {
            (Trace::File(file), _) => Some(Location::Path(file.path())),
            (Trace::Object { key, .. }, Location::Object(sink)) => Some(Location::Object(sink.at(key))),
            (Trace::Object { .. }, _) => None,
            (Trace::Parts { last, .. }, _) => last.location(sink),
        }
    }
}

/// A file as it will be: which one it is, where the new bytes end, and what the last of them are.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileTrace {
    path: String,
    inode: u64,
    end: u64,
    tail_bytes: u64,
    tail_checksum: u32,
}

impl FileTrace {
    /// Of `target` once it has been replaced by `new`, or has had all of it appended.
    pub(super) fn ahead(target: &Path, new: &File, appends: bool) -> io::Result<Self> {
        let added = new.metadata()?;
        let old = appends.then(|| target.metadata()).transpose()?;
        let inode = FileId::from(old.as_ref().unwrap_or(&added)).number();
        let start = old.map_or(0, |old| old.len());
        let tail_bytes = added.len().min(MOST_TAIL_BYTES);
        Ok(Self {
            path: percent_encode(std::path::absolute(target)?.as_os_str().as_encoded_bytes(), ESCAPED)
                .to_string(),
            inode,
            end: start + added.len(),
            tail_bytes,
            tail_checksum: checksum(new, added.len(), tail_bytes)?,
        })
    }

    fn path(&self) -> PathBuf {
        path_from_bytes(percent_decode_str(&self.path).collect())
    }

    fn is_there(&self) -> bool {
        let path = &self.path();
        let found = || checksum(&File::open(path)?, self.end, self.tail_bytes);
        path.metadata().is_ok_and(|file| file.is_file() && FileId::from(&file).number() == self.inode)
            && found().is_ok_and(|found| found == self.tail_checksum)
    }
}

fn checksum(file: &File, end: u64, count: u64) -> io::Result<u32> {
    let mut tail = vec![0; count.min(MOST_TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, end.saturating_sub(count))?;
    let mut checksum = flate2::Crc::new();
    checksum.update(&tail);
    Ok(checksum.sum())
}
