use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use crate::platform::{FileId, Opening};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn is_named_by(file: &File, path: &Path) -> bool {
    let (Ok(open), Ok(named)) = (file.metadata(), path.symlink_metadata()) else { return false };
    FileId::from(&open) == FileId::from(&named)
}

/// Makes the path's name durable.
pub fn try_sync_folder(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// Not every file system can do this, and by now the file is in place.
pub fn sync_folder(path: &Path) {
    let _ = try_sync_folder(path);
}

/// Puts a private file at `path`, whole or not at all, and returns it open at its end. The caller syncs the folder.
/// Only one process may be using the `draft`.
pub fn write_whole(path: &Path, draft: &Path, content: &[u8]) -> io::Result<File> {
    match fs::remove_file(draft) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(cause),
        _ => {}
    }
    let mut file = File::options().write(true).create_new(true).private().open(draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    Ok(file)
}

pub fn temporary_file_failure(cause: io::Error) -> rowferry_core::Error {
    rowferry_core::Error::io(format!("use a temporary file in {}", std::env::temp_dir().display()), cause)
        .with_hint("make room there, or set TMPDIR to another folder")
}
