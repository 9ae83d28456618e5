//! Where a sink's bytes go. A file or an object changes only when they are complete; a stream gets them as they come.

use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rowferry_core::{Cancel, Error, Result, SinkTable};
use rowferry_local::platform::{check_writable, stamp, standard_output};

use super::bucket::Upload;
use super::compression::Compressor;
use super::folder_of;
use super::location::identity;
use super::pipe::{Pipe, io_error};
use super::work_file::WorkFile;
use super::{Input, Location, Parked, Trace};

pub struct Output {
    pub location: Location,
    /// The regular file to write, after following links.
    file: Option<PathBuf>,
    channel: Option<Channel>,
    compressor: Option<Compressor>,
    /// How the file was when it was [let go](Self::let_go), which may be missing.
    left_as: Option<Option<String>>,
    appends: bool,
    /// The size at which a part of split output should end. A format that gathers rows before it writes them
    /// should gather no more than this.
    pub most_bytes: Option<u64>,
    /// The bytes that have been stored so far, for whoever feeds its writer.
    pub byte_count: Arc<AtomicU64>,
    cancel: Cancel,
}

enum Channel {
    Work(WorkFile),
    Upload(Box<dyn Upload>),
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
            appends: false,
            most_bytes: None,
            byte_count: Arc::default(),
            cancel: cancel.clone(),
        };
        if let Location::Path(path) = &output.location
            && !output.location.is_descriptor()
            && output.metadata()?.is_none_or(|found| found.is_file())
        {
            let file = follow_links(path);
            if file.exists() {
                check_writable(&file).map_err(|cause| output.error(cause))?;
            }
            output.file = Some(file);
        }
        Ok(output)
    }

    pub fn check_folder(&self) -> Result<()> {
        let Some(folder) = self.file.as_deref().map(folder_of) else { return Ok(()) };
        check_writable(folder).map_err(|cause| {
            Error::io(format!("write {} in the folder {}", self.location, folder.display()), cause)
        })
    }

    /// Gives the lock up until the [start](Self::start), which then fails if the file has changed. An object has
    /// no lock, so it is looked at again just before it is published.
    pub fn let_go(&mut self) -> Result<()> {
        self.left_as = Some(self.version()?);
        self.discard();
        Ok(())
    }

    fn version(&self) -> Result<Option<String>> {
        Ok(match &self.location {
            Location::Object(object) => object.bucket.stat(&object.key)?.map(|stat| format!("{stat:?}")),
            _ => self.metadata()?.map(|metadata| format!("{:?}", stamp(&metadata))),
        })
    }

    fn check_unchanged(&self) -> Result<()> {
        match &self.left_as {
            Some(before) if *before != self.version()? => Err(written_meanwhile(&self.location)),
            _ => Ok(()),
        }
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
        let found = match &self.location {
            Location::Object(object) => {
                object.bucket.stat(&object.key)?.map(|stat| (Some(object.identity()), stat.byte_count))
            }
            _ => self.metadata()?.map(|metadata| (identity(&metadata), metadata.len())),
        };
        Ok(found.map(|(identity, byte_count)| SinkTable {
            label: self.location.to_string(),
            identity,
            has_rows: self.lasts() && byte_count > 0,
            ..SinkTable::default()
        }))
    }

    /// False for a stream.
    pub fn lasts(&self) -> bool {
        self.file.is_some() || matches!(self.location, Location::Object(_))
    }

    /// What the file holds now, if anything.
    pub fn old_content(&self) -> Result<Option<Input>> {
        let has_content = self.inspect()?.is_some_and(|table| table.has_rows);
        has_content.then(|| Input::open(self.location.clone(), &self.cancel)).transpose()
    }

    /// The bytes will follow the old content, or else take its place.
    pub fn start(&mut self, appends: bool) -> Result<()> {
        self.appends = appends;
        self.lock()?;
        let stream = |pipe: io::Result<Pipe>| pipe.map(Channel::Stream).map_err(|cause| self.error(cause));
        let channel = match &self.location {
            _ if self.file.is_some() => self.check_unchanged().map(|()| None)?,
            Location::Object(object) => {
                Some(Channel::Upload(self.with_old(object.bucket.upload(&object.key)?)?))
            }
            Location::Path(path) => Some(stream(Pipe::open_for_writing(path, &self.cancel))?),
            _ => Some(stream(standard_output().map(|file| Pipe::inherited(file, &self.cancel)))?),
        };
        self.channel = channel.or(self.channel.take());
        let compressor = self.location.compression().map(|compression| compression.compressor());
        self.compressor = compressor.transpose().map_err(|cause| self.error(cause))?;
        Ok(())
    }

    /// An object cannot grow, so the new one starts with all of the old.
    fn with_old(&self, mut upload: Box<dyn Upload>) -> Result<Box<dyn Upload>> {
        if self.appends {
            let old = Input::open(self.location.clone(), &self.cancel)?.ranges()?;
            let mut reader = BufReader::with_capacity(256 << 10, old.reader(0..old.byte_count())?);
            while let bytes @ [_, ..] = reader.fill_buf().map_err(|cause| old.error(cause))? {
                let count = bytes.len();
                upload.write(bytes)?;
                reader.consume(count);
            }
        }
        Ok(upload)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.cancel.check()?;
        let channel = self.channel.as_mut().expect("the output has been started");
        let mut store = |bytes: &[u8]| {
            self.byte_count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            channel.write(bytes)
        };
        let written = match &mut self.compressor {
            Some(compressor) => {
                compressor.compress(bytes).and_then(|ready| store(ready).map(|()| ready.clear()))
            }
            None => store(bytes),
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
    pub fn trace(&self) -> Result<Trace> {
        match (&self.channel, &self.location) {
            (Some(Channel::Work(work)), _) => work.trace(self.appends).map_err(|cause| self.error(cause)),
            (Some(Channel::Upload(upload)), Location::Object(object)) => {
                Ok(Trace::Object { key: object.key.clone(), mark: upload.mark().to_owned() })
            }
            _ => Err(self.not_a_file("no state can be kept for it")),
        }
    }

    /// Makes the sealed bytes durable and visible.
    pub fn publish(&mut self) -> Result<()> {
        let published = match self.channel.take().expect("the output has been started") {
            Channel::Work(work) if self.appends => work.append_to_target(),
            Channel::Work(work) => work.replace_target(),
            Channel::Upload(upload) => return self.check_unchanged().and_then(|()| upload.publish()),
            Channel::Stream(_) => Ok(()),
        };
        published.map_err(|cause| self.error(cause))
    }

    /// Puts the sealed bytes aside. The caller must keep other runs away by a lock of its own.
    pub fn park(mut self) -> Result<Parked> {
        match self.channel.take().expect("the output has been started") {
            Channel::Work(work) => work.park().map(Parked::File).map_err(|cause| self.error(cause)),
            Channel::Upload(mut upload) => upload.park().map(|()| Parked::Upload(upload)),
            Channel::Stream(_) => Err(self.not_a_file("it cannot be a part")),
        }
    }

    /// Drops what was written to a file. Dropping the output does the same.
    pub fn discard(&mut self) {
        (self.channel, self.compressor) = (None, None);
    }

    fn metadata(&self) -> Result<Option<Metadata>> {
        let metadata = match &self.location {
            Location::Path(path) => path.metadata(),
            _ => standard_output().and_then(|file| file.metadata()),
        };
        match metadata {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some).map_err(|cause| self.error(cause)),
        }
    }

    fn not_a_file(&self, consequence: &str) -> Error {
        Error::usage(format!("{} is not a regular file, so {consequence}", self.location))
    }

    fn error(&self, cause: io::Error) -> Error {
        io_error(format!("write {}", self.location), cause)
    }
}

pub fn written_meanwhile(location: &Location) -> Error {
    let message = format!("something else has written to {location} since this run began");
    Error::new(rowferry_core::ErrorKind::Conflict, message)
}

impl Channel {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Channel::Work(work) => work.write(bytes),
            Channel::Upload(upload) => upload.write(bytes).map_err(io::Error::other),
            Channel::Stream(pipe) => pipe.write_all(bytes),
        }
    }
}

/// Follows links even to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|target| folder_of(path).join(target));
    std::iter::successors(Some(path.to_owned()), next).take(MOST_LINKS + 1).last().unwrap_or_default()
}
