//! Pipes and devices, whose waits end when the run is cancelled.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use rowferry_core::{Cancel, Error};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::io::Errno;

/// How long a wait lasts before it looks for a cancellation.
const PATIENCE: Duration = Duration::from_millis(50);

pub struct Pipe {
    file: File,
    cancel: Cancel,
}

impl Pipe {
    pub fn new(file: File, cancel: &Cancel) -> Self {
        Self { file, cancel: cancel.clone() }
    }

    /// Waits for a named pipe to get its reader.
    pub fn open_for_writing(path: &Path, cancel: &Cancel) -> io::Result<Self> {
        loop {
            match without_blocking().append(true).open(path) {
                Err(error)
                    if Errno::from_io_error(&error) == Some(Errno::NXIO)
                        && path.metadata()?.file_type().is_fifo() =>
                {
                    pause(cancel)?
                }
                opened => return Ok(Self::new(opened?, cancel)),
            }
        }
    }

    /// A write to an inherited pipe blocks while its reader stalls, and the flag that prevents this would be
    /// shared with other processes. Linux can open the pipe afresh, with flags of our own.
    pub fn inherited(file: File, cancel: &Cancel) -> Self {
        let is_pipe = file.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo());
        let reopen =
            || without_blocking().write(true).open(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        Self::new(is_pipe.then(reopen).flatten().unwrap_or(file), cancel)
    }

    fn when_ready<T>(&self, event: PollFlags, mut act: impl FnMut(&File) -> io::Result<T>) -> io::Result<T> {
        let timeout = Timespec { tv_sec: 0, tv_nsec: PATIENCE.subsec_nanos().into() };
        loop {
            check(&self.cancel)?;
            match poll(&mut [PollFd::new(&self.file, event)], Some(&timeout)) {
                Ok(0) | Err(Errno::INTR) => continue,
                ready => ready?,
            };
            match act(&self.file) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                // Ctrl-C ends the program at the other end too, and that must not pass for the end of the data.
                outcome => return check(&self.cancel).and(outcome),
            }
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |mut file| file.read(buffer))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Opening a named pipe would otherwise wait for its other end. Regular files ignore the flag.
pub fn without_blocking() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.custom_flags(OFlags::NONBLOCK.bits() as i32);
    options
}

pub fn pause(cancel: &Cancel) -> io::Result<()> {
    std::thread::sleep(PATIENCE);
    check(cancel)
}

pub fn check(cancel: &Cancel) -> io::Result<()> {
    cancel.check().map_err(io::Error::other)
}

/// The error that travelled inside `cause`, if any; otherwise a failure of `action`.
pub fn io_error(action: impl std::fmt::Display, cause: io::Error) -> Error {
    cause.downcast::<Error>().unwrap_or_else(|cause| Error::io(action, cause))
}
