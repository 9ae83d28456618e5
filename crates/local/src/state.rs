//! Two private files in the state folder, named after the pipeline and the sink.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowferry_core::{
    Cancel, Entry, Error, Result, StateChange, StateId, damaged_state, short_hash, state_folder,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::journal::{self, Changes, Heading, Judge, Line};
use crate::platform::create_private_folder;
use crate::{LockFile, folder_of, sync_folder, write_whole};

const START_AGAIN: &str = "forget it with rowferry reset, and copy afresh";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// The file grows with each change, until it is written afresh.
const LINES_BETWEEN_COMPACTIONS: u64 = 512;

pub struct LocalState {
    /// `None` for a stream, which cannot be gone on with and so has no state.
    sink: Option<String>,
    /// Stands for the sink in the state that [all pipelines share](StateId::is_shared).
    shared_sink: Option<String>,
    judge: Box<Judge>,
    inner: Mutex<Inner>,
    next_intent: AtomicU64,
}

#[derive(Default)]
struct Inner {
    /// Known once a pipeline has been named, unless there is no state folder.
    file: Option<(PathBuf, Heading)>,
    lock: Option<LockFile>,
    /// Why the user's own state folder cannot be used. That stops only the runs that depend on it.
    obstacle: Option<Error>,
    journal: Option<Arc<File>>,
    line_count: u64,
}

impl LocalState {
    /// `sink` tells the sink from all others. It is stored, so it must hold no secret.
    pub fn new(sink: Option<String>) -> Self {
        let (shared_sink, inner, next_intent) = Default::default();
        Self { sink, shared_sink, judge: Box::new(|_| Ok(false)), inner, next_intent }
    }

    pub fn shared_as(self, shared_sink: Option<String>) -> Self {
        Self { shared_sink, ..self }
    }

    /// Says how to tell whether a trace of [`record_with`](Self::record_with) is there.
    pub fn with_traces<T: DeserializeOwned>(
        self,
        is_there: impl Fn(T) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        let judge = move |trace| is_there(serde_json::from_value(trace).map_err(|_| damaged_state())?);
        Self { judge: Box::new(judge), ..self }
    }

    pub fn has_sink(&self) -> bool {
        self.sink.is_some()
    }

    fn name(&self, id: &StateId, inner: &mut Inner) {
        let Some(sink) = &self.sink else { return };
        let sink = self.shared_sink.as_ref().filter(|_| id.is_shared).unwrap_or(sink);
        let (pipeline, sink) = (id.pipeline.clone(), sink.clone());
        match state_folder(id.folder.as_deref()) {
            Ok(folder) => {
                let path = folder.join(format!("{}.state", short_hash([&*pipeline, &*sink])));
                inner.journal.take_if(|_| inner.file.as_ref().is_none_or(|(named, _)| *named != path));
                inner.file = Some((path, Heading { version: journal::VERSION, pipeline, sink }));
            }
            Err(error) => inner.obstacle = Some(error),
        }
    }

    pub fn lock(&self, id: &StateId, waits: bool, cancel: &Cancel) -> Result<bool> {
        let inner = &mut *self.inner.lock();
        self.name(id, inner);
        match inner.take_lock(if waits { LOCK_PATIENCE } else { Duration::ZERO }, cancel) {
            Err(error) if id.folder.is_none() && error.kind() == rowferry_core::ErrorKind::Io => {
                inner.obstacle = Some(error);
                Ok(true)
            }
            outcome => outcome,
        }
    }

    pub fn unlock(&self) {
        self.inner.lock().lock = None;
    }

    pub fn lock_again(&self) -> Result<()> {
        let inner = &mut *self.inner.lock();
        if inner.obstacle.is_some() || inner.take_lock(LOCK_PATIENCE, &Cancel::default())? {
            Ok(())
        } else {
            Err(Error::usage("another run of this pipeline has begun to write to the sink"))
        }
    }

    /// `would_help` says that the user should hear of it if the answer is no.
    pub fn can_keep(&self, would_help: bool) -> bool {
        let inner = self.inner.lock();
        if let Some(obstacle) = inner.obstacle.as_ref().filter(|_| would_help) {
            tracing::warn!("this run cannot be resumed without --state-dir: {}", obstacle.message());
        }
        self.has_sink() && inner.obstacle.is_none()
    }

    pub fn read(&self, id: &StateId) -> Result<Vec<Entry>> {
        let inner = &mut *self.inner.lock();
        self.name(id, inner);
        inner.entries(&*self.judge)
    }

    /// Of the pipeline that was named last.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.inner.lock().entries(&*self.judge)
    }

    /// Has the next change write the file afresh, if it has grown long. No change
    /// [with a trace](Self::record_with) may be under way.
    pub fn compact(&self) {
        let inner = &mut *self.inner.lock();
        if inner.line_count >= LINES_BETWEEN_COMPACTIONS {
            (inner.journal, inner.line_count) = (None, 0);
        }
    }

    pub fn record(&self, changes: &[StateChange]) -> Result<()> {
        self.add(&Line::Changed(Changes::new(changes)), true)
    }

    /// Makes the changes take effect if and only if `publish` leaves the trace.
    pub fn record_with(
        &self,
        changes: &[StateChange],
        trace: impl Serialize,
        publish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let number = self.next_intent.fetch_add(1, Ordering::Relaxed);
        let trace = serde_json::to_value(trace).expect("a trace holds only text and numbers");
        self.add(&Line::Intended { number, trace, changes: Changes::new(changes) }, true)?;
        publish()?;
        rowferry_core::failpoint("before confirming");
        // The file is in place, and without this line its trace says so.
        let _ = self.add(&Line::Confirmed(number), false);
        Ok(())
    }

    fn add(&self, line: &Line, must_last: bool) -> Result<()> {
        let mut inner = self.inner.lock();
        let (path, journal) = inner.journal(&*self.judge)?;
        inner.line_count += 1;
        // No line may follow one that was written in part.
        let written =
            (&*journal).write_all(journal::line(line).as_bytes()).inspect_err(|_| inner.journal = None);
        drop(inner);
        written
            .and_then(|()| if must_last { journal.sync_data() } else { Ok(()) })
            .map_err(|cause| unusable(&path, cause))
    }

    pub fn remove(&self) -> Result<()> {
        let inner = &mut *self.inner.lock();
        inner.journal = None;
        let Some((path, _)) = inner.file.as_ref().filter(|(path, _)| path.exists()) else { return Ok(()) };
        fs::remove_file(path).map(|()| sync_folder(path)).map_err(|cause| unusable(path, cause))
    }
}

impl Inner {
    fn take_lock(&mut self, patience: Duration, cancel: &Cancel) -> Result<bool> {
        let (Some((path, _)), None) = (&self.file, &self.lock) else { return Ok(true) };
        self.lock = wait_for_lock(&path.with_extension("lock"), patience, cancel)?;
        Ok(self.lock.is_some())
    }

    fn entries(&self, judge: &Judge) -> Result<Vec<Entry>> {
        let Some((path, heading)) = self.file.as_ref().filter(|(path, _)| path.exists()) else {
            return Ok(Vec::new());
        };
        let content = match fs::read(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            content => content.map_err(|cause| unusable(path, cause))?,
        };
        let lines = journal::parse(&content, heading).map_err(|fault| {
            Error::data(format!("the state file {} {fault}", path.display())).with_hint(START_AGAIN)
        })?;
        journal::replay(lines, judge)
    }

    fn journal(&mut self, judge: &Judge) -> Result<(PathBuf, Arc<File>)> {
        let (Some((path, heading)), None) = (&self.file, &self.obstacle) else {
            return Err(self.obstacle.clone().unwrap_or_else(|| Error::usage("a stream cannot keep state")));
        };
        let journal = match &self.journal {
            Some(journal) => Arc::clone(journal),
            None => {
                let content = journal::print(heading, self.entries(judge)?);
                let written = write_whole(path, &path.with_extension("new"), content.as_bytes());
                let file = written.map_err(|cause| unusable(path, cause))?;
                sync_folder(path);
                Arc::new(file)
            }
        };
        self.journal = Some(Arc::clone(&journal));
        Ok((path.clone(), journal))
    }
}

fn wait_for_lock(path: &Path, patience: Duration, cancel: &Cancel) -> Result<Option<LockFile>> {
    let started_at = Instant::now();
    let failed = |cause| unusable(path, cause);
    create_private_folder(folder_of(path)).map_err(failed)?;
    let mut is_waiting = false;
    loop {
        let lock = LockFile::take(path).map_err(failed)?;
        if lock.is_some() || started_at.elapsed() >= patience {
            return Ok(lock);
        }
        if !std::mem::replace(&mut is_waiting, true) {
            tracing::info!("waiting for another run of this pipeline");
        }
        cancel.sleep(Duration::from_millis(50))?;
    }
}

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("keep the pipeline's state in {}", folder_of(path).display()), cause)
        .with_hint("name a folder for it with --state-dir")
}
