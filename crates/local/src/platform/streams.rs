//! Pipes, the standard streams, and channels to child programs.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::io::Errno;

use super::Opening;

/// A connected socket that no other process can reach. Callers use only what a `TcpStream` has too.
pub type Duplex = UnixStream;

/// Our end, and the one to give a child as its standard input or output.
pub fn channel_to_child() -> io::Result<(Duplex, File)> {
    let (ours, theirs) = UnixStream::pair()?;
    Ok((ours, OwnedFd::from(theirs).into()))
}

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

/// Waits until the stream can be used without blocking, or has ended. A signal may cut the wait short.
pub fn is_ready(stream: &File, direction: Direction, patience: Duration) -> io::Result<bool> {
    let event = match direction {
        Direction::Read => PollFlags::IN,
        Direction::Write => PollFlags::OUT,
    };
    let timeout = Timespec::try_from(patience).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(stream, event)], Some(&timeout)) {
        Err(Errno::INTR) => Ok(false),
        count => Ok(count? > 0),
    }
}

/// It is private to its owner.
pub fn create_named_pipe(path: &Path) -> io::Result<()> {
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

/// Opens a pipe or a device for writes that never block; `None` for a named pipe that has no reader yet.
pub fn open_unless_unread(path: &Path) -> io::Result<Option<File>> {
    match File::options().append(true).without_blocking().open(path) {
        Err(error)
            if Errno::from_io_error(&error) == Some(Errno::NXIO)
                && path.metadata()?.file_type().is_fifo() =>
        {
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// A write to an inherited pipe blocks while its reader stalls, and the flag that prevents this would be
/// shared with other processes. Linux can open the pipe afresh, with flags of our own.
pub fn unblocked_output(file: File) -> File {
    let is_pipe = file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo());
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let reopen = || File::options().write(true).without_blocking().open(path).ok();
    is_pipe.then(reopen).flatten().unwrap_or(file)
}

/// Without the standard library's buffer.
pub fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Without the standard library's buffer.
pub fn standard_output() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}
