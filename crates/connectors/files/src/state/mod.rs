//! A pipeline's state and lock, for a sink that has no table to keep them in: two private files in the state
//! folder, named after the pipeline and the sink.

mod journal;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rowferry_core::{Cancel, Entry, Error, Result, StateChange, StateId, short_hash, state_folder};

use self::journal::{Changes, Heading, Line};
use crate::bytes::{Location, Trace, folder_of, is_named_by, sync_folder};

const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct State {
    location: Location,
    /// `None` for a stream, which cannot be gone on with and so has no state.
    sink: Option<PathBuf>,
    is_folder: bool,
    inner: Mutex<Inner>,
    next_intent: AtomicU64,
}

#[derive(Default)]
struct Inner {
    /// Known once a pipeline has been named, unless there is no state folder.
    file: Option<(PathBuf, Heading)>,
    lock: Option<Lock>,
    /// Why the user's own state folder cannot be used. That stops only the runs that depend on it.
    obstacle: Option<Error>,
    journal: Option<Arc<File>>,
}

struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn acquire(path: PathBuf, patience: Duration, cancel: &Cancel) -> Result<Option<Self>> {
        let started_at = Instant::now();
        let failed = |cause| unusable(&path, cause);
        DirBuilder::new().recursive(true).mode(0o700).create(folder_of(&path)).map_err(failed)?;
        loop {
            let file = private().create(true).open(&path).map_err(failed)?;
            match file.try_lock() {
                // The run before may have removed the file while it was being opened.
                Ok(()) if is_named_by(&file, &path) => return Ok(Some(Self { path, _file: file })),
                Ok(()) => {}
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if started_at.elapsed() >= patience => return Ok(None),
                Err(TryLockError::WouldBlock) => cancel.sleep(Duration::from_millis(50))?,
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl State {
    pub fn new(location: &Location, lasts: bool, is_folder: bool) -> Self {
        let sink = location.canonical().filter(|_| lasts);
        Self {
            location: location.clone(),
            sink,
            is_folder,
            inner: Mutex::default(),
            next_intent: AtomicU64::new(0),
        }
    }

    pub fn has_sink(&self) -> bool {
        self.sink.is_some()
    }

    fn name(&self, id: &StateId, inner: &mut Inner) {
        let Some(sink) = &self.sink else { return };
        let sink = if id.is_shared && !self.is_folder { folder_of(sink) } else { sink };
        let (pipeline, sink) = (id.pipeline.clone(), sink.to_string_lossy().into_owned());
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
        inner.entries(&self.location)
    }

    /// Of the pipeline that was named last.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.inner.lock().entries(&self.location)
    }

    /// Has the next change write the file afresh. No change [with a trace](Self::record_with) may be under way.
    pub fn compact(&self) {
        self.inner.lock().journal = None;
    }

    pub fn record(&self, changes: &[StateChange]) -> Result<()> {
        self.add(&Line::Changed(Changes::new(changes)), true)
    }

    /// Makes the changes take effect if and only if `publish` leaves the trace.
    pub fn record_with(
        &self,
        changes: &[StateChange],
        trace: Trace,
        publish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let number = self.next_intent.fetch_add(1, Ordering::Relaxed);
        self.add(&Line::Intended { number, trace, changes: Changes::new(changes) }, true)?;
        publish()?;
        rowferry_core::failpoint("before confirming");
        // The file is in place, and without this line its trace says so.
        let _ = self.add(&Line::Confirmed(number), false);
        Ok(())
    }

    fn add(&self, line: &Line, must_last: bool) -> Result<()> {
        let mut inner = self.inner.lock();
        let (path, journal) = inner.journal(&self.location)?;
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
        self.lock = Lock::acquire(path.with_extension("lock"), patience, cancel)?;
        Ok(self.lock.is_some())
    }

    fn entries(&self, sink: &Location) -> Result<Vec<Entry>> {
        let Some((path, heading)) = self.file.as_ref().filter(|(path, _)| path.exists()) else {
            return Ok(Vec::new());
        };
        let content = match fs::read(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            content => content.map_err(|cause| unusable(path, cause))?,
        };
        let lines = journal::parse(&content, heading).map_err(|fault| {
            Error::data(format!("the state file {} {fault}", path.display()))
                .with_hint("forget it with rowferry reset, and copy afresh")
        })?;
        journal::replay(lines, sink)
    }

    fn journal(&mut self, sink: &Location) -> Result<(PathBuf, Arc<File>)> {
        let (Some((path, heading)), None) = (&self.file, &self.obstacle) else {
            return Err(self.obstacle.clone().unwrap_or_else(|| Error::usage("a stream cannot keep state")));
        };
        let journal = match &self.journal {
            Some(journal) => Arc::clone(journal),
            None => {
                let content = journal::print(heading, self.entries(sink)?);
                Arc::new(replace(path, &content).map_err(|cause| unusable(path, cause))?)
            }
        };
        self.journal = Some(Arc::clone(&journal));
        Ok((path.clone(), journal))
    }
}

/// Returns the new file, open at its end.
fn replace(path: &Path, content: &str) -> io::Result<File> {
    let new_path = path.with_extension("new");
    let _ = fs::remove_file(&new_path);
    let mut file = private().create_new(true).open(&new_path)?;
    file.write_all(content.as_bytes())?;
    file.sync_all()?;
    fs::rename(new_path, path)?;
    sync_folder(path);
    Ok(file)
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600).custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    options
}

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("keep the pipeline's state in {}", folder_of(path).display()), cause)
        .with_hint("name a folder for it with --state-dir")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::Output;

    /// Whether the next run sees a change whose run died just before or just after it published its file.
    fn survives(appends: bool, is_published: bool) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.csv");
        fs::write(&path, "row\n").unwrap();
        let id =
            StateId { pipeline: "p".into(), folder: Some(folder.path().join("state")), is_shared: false };
        let sink = Location::Path(path);
        let state = State::new(&sink, true, false);
        assert!(state.lock(&id, false, &Cancel::default()).unwrap());
        assert!(!State::new(&sink, true, false).lock(&id, false, &Cancel::default()).unwrap());
        let mut output = Output::new(sink.clone(), &Cancel::default()).unwrap();
        output.start(appends).and_then(|()| output.write(b"row\n")).and_then(|()| output.seal()).unwrap();
        let done = StateChange::Put(Entry { table: "t".into(), name: "done".into(), value: "1".into() });
        let died = state.record_with(&[done], output.trace().unwrap(), || {
            if is_published {
                output.publish().unwrap();
            }
            Err(Error::cancelled())
        });
        assert!(died.is_err());
        (&*state.inner.lock().journal(&sink).unwrap().1).write_all(b"{\"confirmed\":0").unwrap();
        !State::new(&sink, true, false).read(&id).unwrap().is_empty()
    }

    #[test]
    fn a_change_takes_effect_exactly_with_its_file() {
        for appends in [false, true] {
            assert!(survives(appends, true) && !survives(appends, false));
        }
    }
}
