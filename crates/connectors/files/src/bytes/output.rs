//! Where a sink's bytes go. A file changes only when they are complete; a stream gets them as they come.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rowferry_core::{Cancel, Error, Result, SinkTable};
use rustix::fs::{Access, access};

use super::compression::Compressor;
use super::location::{Stamp, identity, stamp};
use super::pipe::{Pipe, io_error};
use super::work_file::{WorkFile, folder_of};
use super::{Input, Location, Trace};

pub struct Output {
    pub location: Location,
    /// The regular file to write, after following links; `None` for a stream.
    file: Option<PathBuf>,
    channel: Option<Channel>,
    compressor: Option<Compressor>,
    /// How the file was when it was [let go](Self::let_go), which may be missing.
    left_as: Option<Option<Stamp>>,
    /// The size at which a part of split output should end. A format that gathers rows before it writes them
    /// should gather no more than this.
    pub most_bytes: Option<u64>,
    cancel: Cancel,
}

enum Channel {
    Work(WorkFile),
    Stream(Pipe),
}

impl Output {
    /// Checks that a file that exists can be written, and changes nothing.
    pub fn new(location: Location, cancel: &Cancel) -> Result<Self> {
        let mut output = Self {
            location,
            file: None,
            channel: None,
            compressor: None,
            left_as: None,
            most_bytes: None,
            cancel: cancel.clone(),
        };
        if let Location::Path(path) = &output.location
            && !output.location.is_descriptor()
            && output.metadata().map_err(|cause| output.error(cause))?.is_none_or(|found| found.is_file())
        {
            let file = follow_links(path);
            if file.exists() {
                access(&file, Access::WRITE_OK).map_err(|cause| output.error(cause.into()))?;
            }
            output.file = Some(file);
        }
        Ok(output)
    }

    pub fn check_folder(&self) -> Result<()> {
        let Some(folder) = self.file.as_deref().map(folder_of) else { return Ok(()) };
        access(folder, Access::WRITE_OK).map_err(|cause| {
            Error::io(format!("write {} in the folder {}", self.location, folder.display()), cause.into())
        })
    }

    /// Gives the lock up until the [start](Self::start), which then fails if the file has changed.
    pub fn let_go(&mut self) -> Result<()> {
        self.left_as = Some(self.stamp()?);
        self.discard();
        Ok(())
    }

    fn stamp(&self) -> Result<Option<Stamp>> {
        Ok(self.metadata().map_err(|cause| self.error(cause))?.as_ref().map(stamp))
    }

    /// Keeps other runs away from a file until this one ends.
    pub fn lock(&mut self) -> Result<()> {
        if let (Some(file), None) = (&self.file, &self.channel) {
            let work = WorkFile::acquire(file, &self.cancel).map_err(|cause| self.error(cause))?;
            self.channel = Some(Channel::Work(work));
        }
        Ok(())
    }

    pub fn inspect(&self) -> Result<Option<SinkTable>> {
        Ok(self.metadata().map_err(|cause| self.error(cause))?.map(|metadata| SinkTable {
            name: None,
            label: self.location.to_string(),
            identity: identity(&metadata),
            columns: Vec::new(),
            has_rows: self.file.is_some() && metadata.len() > 0,
        }))
    }

    pub fn is_file(&self) -> bool {
        self.file.is_some()
    }

    /// What the file holds now, if anything.
    pub fn old_content(&self) -> Result<Option<Input>> {
        let has_content = self.inspect()?.is_some_and(|table| table.has_rows);
        has_content.then(|| Input::open(self.location.clone(), &self.cancel)).transpose()
    }

    pub fn start(&mut self) -> Result<()> {
        self.lock()?;
        if self.file.is_some() && self.left_as.is_some() && self.left_as != Some(self.stamp()?) {
            let message = format!("something else has written to {} since this run began", self.location);
            return Err(Error::new(rowferry_core::ErrorKind::Conflict, message));
        }
        if self.file.is_none() {
            let pipe = match &self.location {
                Location::Path(path) => Pipe::open_for_writing(path, &self.cancel),
                _ => stdout().map(|file| Pipe::inherited(file, &self.cancel)),
            };
            self.channel = Some(Channel::Stream(pipe.map_err(|cause| self.error(cause))?));
        }
        let compressor = self.location.compression().map(|compression| compression.compressor());
        self.compressor = compressor.transpose().map_err(|cause| self.error(cause))?;
        Ok(())
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.cancel.check()?;
        let channel = self.channel.as_mut().expect("the output has been started");
        let written = match &mut self.compressor {
            Some(compressor) => {
                compressor.compress(bytes).and_then(|ready| channel.write(ready).map(|()| ready.clear()))
            }
            None => channel.write(bytes),
        };
        written.map_err(|cause| self.error(cause))
    }

    /// Ends the bytes.
    pub fn seal(&mut self) -> Result<()> {
        let channel = self.channel.as_mut().expect("the output has been started");
        let Some(compressor) = self.compressor.take() else { return Ok(()) };
        compressor.finish().and_then(|end| channel.write(&end)).map_err(|cause| self.error(cause))
    }

    /// What publishing the sealed bytes will leave behind.
    pub fn trace(&self, appends: bool) -> Result<Trace> {
        match &self.channel {
            Some(Channel::Work(work)) => work.trace(appends).map_err(|cause| self.error(cause)),
            _ => Err(Error::usage(format!(
                "{} is not a regular file, so no state can be kept for it",
                self.location
            ))),
        }
    }

    /// Makes the sealed bytes durable and visible, after the file's old content or in its place.
    pub fn publish(&mut self, appends: bool) -> Result<()> {
        let published = match self.channel.take().expect("the output has been started") {
            Channel::Work(work) if appends => work.append_to_target(),
            Channel::Work(work) => work.replace_target(),
            Channel::Stream(_) => Ok(()),
        };
        published.map_err(|cause| self.error(cause))
    }

    /// Drops what was written to a file. Dropping the output does the same.
    pub fn discard(&mut self) {
        (self.channel, self.compressor) = (None, None);
    }

    fn metadata(&self) -> io::Result<Option<Metadata>> {
        let metadata = match &self.location {
            Location::Path(path) => path.metadata(),
            _ => stdout()?.metadata(),
        };
        match metadata {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    fn error(&self, cause: io::Error) -> Error {
        io_error(format!("write {}", self.location), cause)
    }
}

impl Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Channel::Work(work) => work.write(bytes),
            Channel::Stream(pipe) => pipe.write_all(bytes),
        }
    }
}

/// Standard output without its line buffer.
fn stdout() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

/// Follows links even to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|target| folder_of(path).join(target));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS + 1).last().unwrap_or_default()
}
