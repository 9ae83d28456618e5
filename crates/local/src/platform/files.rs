//! Who may read a file, which file it is, and access to it by position.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};
use tempfile::TempDir;

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

/// More ways to open a file. Of the last two, only the one called last holds.
pub trait Opening {
    /// A file that this creates is private to its owner.
    fn private(&mut self) -> &mut Self;
    /// Fails if the path is a symbolic link, which another user may have put there.
    fn refusing_links(&mut self) -> &mut Self;
    /// Opening a named pipe would otherwise wait for its other end. Regular files are unaffected.
    fn without_blocking(&mut self) -> &mut Self;
}

impl Opening for OpenOptions {
    fn private(&mut self) -> &mut Self {
        self.mode(PRIVATE_FILE)
    }

    fn refusing_links(&mut self) -> &mut Self {
        self.custom_flags(OFlags::NOFOLLOW.bits() as i32)
    }

    fn without_blocking(&mut self) -> &mut Self {
        self.custom_flags(OFlags::NONBLOCK.bits() as i32)
    }
}

/// Reads and writes that threads can make side by side, and that leave the file's own position alone.
pub trait Positioned {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

impl Positioned for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, offset)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }
}

/// The same for every path and link that leads to one file. Its text is stored in pipelines' state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(path: &Path) -> io::Result<Self> {
        path.metadata().map(|metadata| Self::from(&metadata))
    }

    /// Tells the file from the others on its disk, and lasts when the disk is mounted again.
    pub fn number(self) -> u64 {
        self.inode
    }
}

impl From<&Metadata> for FileId {
    fn from(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.device, self.inode)
    }
}

/// Changes whenever the file is replaced or written to. Its debug text is stored in pipelines' state.
pub type Stamp = (u64, u64, i64, i64);

pub fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

/// Creates the folders above it too. Those that exist keep their permissions.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path)
}

pub fn make_folder_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(PRIVATE_FOLDER))
}

pub fn private_temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("rowferry-").permissions(Permissions::from_mode(PRIVATE_FOLDER)).tempdir()
}

/// Whether nobody but its owner has any right to it.
pub fn is_private(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.mode() & 0o077 == 0)
}

/// Fails as a write to the file, or in the folder, would. Changes nothing.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::WRITE_OK)?)
}

/// Gives the file the model's owner and group, as far as that is allowed.
pub fn copy_owner(model: &Metadata, file: &File) {
    let _ =
        fchown(file, Some(model.uid()), Some(model.gid())).or_else(|_| fchown(file, None, Some(model.gid())));
}

/// Whether the file is ours, or belongs to the owner of the one that it speaks for.
pub fn has_trusted_owner(file: &Metadata, speaks_for: &Metadata) -> bool {
    [speaks_for.uid(), rustix::process::geteuid().as_raw()].contains(&file.uid())
}

/// The reverse of `OsStr::as_encoded_bytes`, for any bytes.
pub fn path_from_bytes(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}

/// Lets the disk work on what follows the offset, which leaves a later sync little to do. Only Linux can.
#[cfg(target_os = "linux")]
pub fn start_writeback(file: &File, offset: u64) {
    let _ = rustix::fs::fadvise(file, offset, None, rustix::fs::Advice::DontNeed);
}

#[cfg(not(target_os = "linux"))]
pub fn start_writeback(_: &File, _: u64) {}
