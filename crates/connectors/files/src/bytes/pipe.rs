//! Pipes and devices, whose waits end when the run is cancelled.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;

use rowferry_core::{Cancel, Error};
use rowferry_local::platform::{Direction, is_ready, open_unless_unread, unblocked_output};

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
            match open_unless_unread(path)? {
                Some(file) => return Ok(Self::new(file, cancel)),
                None => pause(cancel)?,
            }
        }
    }

    /// For writing to a stream that other processes share.
    pub fn inherited(file: File, cancel: &Cancel) -> Self {
        Self::new(unblocked_output(file), cancel)
    }

    fn when_ready<T>(
        &self,
        direction: Direction,
        mut act: impl FnMut(&File) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            check(&self.cancel)?;
            if !is_ready(&self.file, direction, PATIENCE)? {
                continue;
            }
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
        self.when_ready(Direction::Read, |mut file| file.read(buffer))
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(Direction::Write, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
