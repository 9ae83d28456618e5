//! Where a sink's bytes go. A file changes only when they are complete; a stream gets them as they come.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use rowferry_core::{Cancel, Error, Result, SinkTable};
use rustix::fs::{Access, access};

use super::compression::Compressor;
use super::location::identity;
use super::pipe::{Pipe, io_error};
use super::work_file::{WorkFile, folder_of};
use super::{Input, Location};

pub struct Output {
    pub location: Location,
    /// The regular file to write, after following links; `None` for a stream.
    file: Option<PathBuf>,
    channel: Option<Channel>,
    compressor: Option<Compressor>,
    cancel: Cancel,
}

enum Channel {
    Work(WorkFile),
    Stream(Pipe),
}

impl Output {
    /// Checks that the place can be written, and changes nothing.
    pub fn new(location: Location, cancel: &Cancel) -> Result<Self> {
        let mut output =
            Self { location, file: None, channel: None, compressor: None, cancel: cancel.clone() };
        if let Location::Path(path) = &output.location
            && !output.location.is_descriptor()
            && output.metadata().map_err(|cause| output.error(cause))?.is_none_or(|found| found.is_file())
        {
            let file = follow_links(path);
            let folder = folder_of(&file);
            access(folder, Access::WRITE_OK).map_err(|cause| {
                Error::io(
                    format!("write {} in the folder {}", output.location, folder.display()),
                    cause.into(),
                )
            })?;
            if file.exists() {
                access(&file, Access::WRITE_OK).map_err(|cause| output.error(cause.into()))?;
            }
            output.file = Some(file);
        }
        Ok(output)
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
            label: self.location.to_string(),
            identity: identity(&metadata),
            columns: Vec::new(),
            has_rows: self.file.is_some() && metadata.len() > 0,
        }))
    }

    /// What the file holds now, if anything.
    pub fn is_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn old_content(&self) -> Result<Option<Input>> {
        let has_content = self.inspect()?.is_some_and(|table| table.has_rows);
        has_content.then(|| Input::open(self.location.clone(), &self.cancel)).transpose()
    }

    pub fn start(&mut self) -> Result<()> {
        self.lock()?;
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

    /// Makes what was written durable and visible, after the file's old content or in its place.
    pub fn publish(&mut self, appends: bool) -> Result<()> {
        let mut channel = self.channel.take().expect("the output has been started");
        let compressor = self.compressor.take();
        let publish = || {
            if let Some(compressor) = compressor {
                channel.write(&compressor.finish()?)?;
            }
            match channel {
                Channel::Work(work) if appends => work.append_to_target(),
                Channel::Work(work) => work.replace_target(),
                Channel::Stream(_) => Ok(()),
            }
        };
        publish().map_err(|cause| self.error(cause))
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
