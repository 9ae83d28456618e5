//! A trail as a sink. It takes only changes, from one pipeline, whose state it holds.

pub mod appender;
mod changes;

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use rowferry_core::change::{ApplyOptions, ChangeTraits, ChangeWriter, Shape};
use rowferry_core::design::NameLimit;
use rowferry_core::{
    Batches, Cancel, Endpoint, Entry, Error, Found, LoadPlan, LoadRequest, Lookup, Reject, Result, RunPlan,
    Sink, SinkTraits, StateChange, StateId, Step, Unit, Writer,
};
use rowferry_local::platform::Opening;

use self::appender::Appender;
pub use self::appender::check_tail;
use crate::format::{Commit, HeadFile, Header};
use crate::read::Reader;
use crate::trail::{Trail, create_folder, failed, optional, private};

/// The parameter that gives the size at which a file is ended.
pub const FILE_BYTES: &str = "trail.fileBytes";
const USUAL_FILE_BYTES: u64 = 64 << 20;
/// A run that has just been killed may take a moment to let go.
const LOCK_WAIT: Duration = Duration::from_secs(2);

pub fn open_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
    let file_bytes = endpoint.parameter(FILE_BYTES).map_or(Ok(USUAL_FILE_BYTES), str::parse);
    Ok(Box::new(TrailSink {
        trail: Trail::of(endpoint, FILE_BYTES)?,
        file_bytes: file_bytes.map_err(|_| Error::usage(format!("{FILE_BYTES} must be a number")))?,
        pipeline: String::new(),
        summary: None,
        appender: None,
        lock: None,
        cancel: cancel.clone(),
    }))
}

/// Whether a capture is running.
pub fn is_being_written(trail: &Trail) -> bool {
    File::open(trail.part("lock"))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

struct TrailSink {
    trail: Trail,
    file_bytes: u64,
    /// The one whose state was read last.
    pipeline: String,
    /// What the trail held when it was looked at, for as long as there is no appender.
    summary: Option<Header>,
    /// It comes before the lock, so that it is dropped first.
    appender: Option<Appender>,
    lock: Option<File>,
    cancel: Cancel,
}

impl TrailSink {
    #[inline]
    fn appender(&mut self) -> Result<&mut Appender> {
        match self.appender {
            Some(ref mut appender) => Ok(appender),
            None if self.lock.is_none() => Err(Error::usage("the trail is not locked for writing")),
            None => {
                self.summary = None;
                Ok(self.appender.insert(Appender::open(&self.trail, self.file_bytes)?))
            }
        }
    }

    fn header(&mut self) -> Result<&Header> {
        if let Some(appender) = &self.appender {
            return Ok(&appender.header);
        }
        if self.summary.is_none()
            && HeadFile::find(&self.trail, false)?.is_some_and(|own| !own.head.is_empty())
        {
            self.summary = Some(Reader::summary(&self.trail)?);
        }
        Ok(self.summary.get_or_insert_default())
    }

    fn check_owner(&mut self) -> Result<()> {
        let (trail, pipeline) = (self.trail.clone(), self.pipeline.clone());
        let Header { state, catalog, .. } = self.header()?;
        match state.is_empty() {
            true if catalog.origin.is_some() => Err(Error::usage(format!(
                "the capture to {trail} has been reset, so more changes would come after a gap"
            ))
            .with_hint("capture to a new trail")),
            false if state.pipeline != pipeline => {
                Err(Error::usage(format!("the trail {trail} belongs to the pipeline {}", state.pipeline))
                    .with_hint("go on with that --name, or capture to a new trail"))
            }
            _ => Ok(()),
        }
    }

    fn commit(&mut self, changes: &[StateChange]) -> Result<()> {
        let commit = Commit::new(&self.pipeline, changes);
        self.appender()?.commit(commit)
    }
}

fn only_changes<T>() -> Result<T> {
    Err(Error::usage("a trail takes only a stream of changes").with_hint("write it with rowferry capture"))
}

impl Writer for TrailSink {
    fn prepare(&mut self, _: &Unit) -> Result<()> {
        only_changes()
    }

    fn write(&mut self, _: &LoadPlan, _: Batches<'_>, _: Option<&Entry>, _: Reject<'_>) -> Result<u64> {
        only_changes()
    }

    fn finish(&mut self, _: &Unit, _: &[StateChange]) -> Result<()> {
        only_changes()
    }

    fn record(&mut self, changes: &[StateChange]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.check_owner().and_then(|()| self.commit(changes))
    }

    fn close(&mut self) {
        (self.appender, self.summary) = (None, None);
        self.lock = None;
    }

    fn reopen(&mut self) -> Result<()> {
        only_changes()
    }
}

impl Sink for TrailSink {
    fn traits(&self) -> SinkTraits {
        SinkTraits {
            engine: "trail",
            default_case: None,
            name_limit: NameLimit::NONE,
            typed: true,
            has_tables: true,
            is_repeatable: true,
            has_schemas: true,
        }
    }

    /// Whatever its name, a second pipeline is kept out.
    fn lock_pipeline(&mut self, _: &StateId, waits: bool) -> Result<bool> {
        let (path, started_at) = (self.trail.part("lock"), Instant::now());
        if waits {
            HeadFile::find(&self.trail, false)?;
            create_folder(self.trail.folder())?;
        }
        self.close();
        let Some(file) =
            optional(private().refusing_links().create(waits).open(&path)).map_err(failed("open", &path))?
        else {
            return Ok(true);
        };
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(failed("lock", &path)(cause)),
                Err(_) if waits && started_at.elapsed() < LOCK_WAIT => self.cancel.sleep(LOCK_WAIT / 100)?,
                Err(_) => return Ok(false),
            }
        }
        self.lock = Some(file);
        Ok(true)
    }

    fn read_state(&mut self, id: &StateId) -> Result<Vec<Entry>> {
        self.pipeline.clone_from(&id.pipeline);
        Ok(self.header()?.state.entries_of(&id.pipeline))
    }

    fn run_sql(&mut self, _: &[String]) -> Result<()> {
        only_changes()
    }

    fn inspect(&mut self, _: &[Lookup], _: bool) -> Result<Vec<Found>> {
        only_changes()
    }

    fn plan(&mut self, _: &[LoadRequest<'_>]) -> Result<RunPlan> {
        only_changes()
    }

    fn create_state(&mut self) -> Result<()> {
        self.check_owner()
    }

    fn more_writers(&mut self, _: usize) -> Result<Vec<Box<dyn Writer>>> {
        only_changes()
    }

    fn run(&mut self, _: &[Step]) -> Result<()> {
        only_changes()
    }

    /// The changes stay, and can still be delivered.
    fn drop_state(&mut self) -> Result<()> {
        let pipeline = self.pipeline.clone();
        if self.header()?.state.entries_of(&pipeline).is_empty() {
            return Ok(());
        }
        self.commit(&[StateChange::Forget { table: None, prefix: "" }])
    }

    fn change_traits(&mut self) -> Result<(ChangeTraits, String)> {
        let traits = ChangeTraits {
            shape: Shape::Log,
            is_transactional: true,
            has_transactional_ddl: true,
            checks_foreign_keys: false,
            flush_interval: Duration::ZERO,
        };
        Ok((traits, self.trail.identity()?))
    }

    fn change_writer(&mut self, _: &ApplyOptions) -> Result<Box<dyn ChangeWriter + '_>> {
        self.appender()?;
        Ok(Box::new(changes::TrailWriter::new(self)))
    }
}
