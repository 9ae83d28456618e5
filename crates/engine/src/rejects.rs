//! The file that skipped rows go to, one JSON object a line, and the cap on their number.
//!
//! A table that skips rows is never gone on from: it is finished, or it starts again. So each attempt keeps the
//! lines of the finished tables and no others, and no row is listed twice.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rowferry_core::{Error, OnError, Pipeline, Rejected, Result, state_folder};
use rowferry_local::platform::create_private_folder;
use serde::{Deserialize, Serialize, Serializer};

pub(crate) struct RejectsFile {
    /// `None` if no row may be skipped.
    path: Option<PathBuf>,
    most_rows: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    file: Option<BufWriter<File>>,
    row_count: u64,
    /// Those whose old lines stay, and count. With `None` all lines stay, as a stream never starts again.
    finished_tables: Option<HashSet<String>>,
}

#[derive(Serialize)]
struct Line<'a> {
    table: &'a str,
    reason: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    statement: Option<&'a str>,
    #[serde(serialize_with = "as_object")]
    row: &'a [(String, Option<String>)],
}

#[derive(Deserialize)]
struct OldLine {
    table: String,
    #[serde(rename = "reason")]
    _reason: String,
}

fn as_object<S: Serializer>(row: &[(String, Option<String>)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(row.iter().map(|(name, value)| (name, value)))
}

impl RejectsFile {
    pub fn new(pipeline: &Pipeline) -> Result<Self> {
        let path = match &pipeline.rejects.file {
            _ if pipeline.on_error != OnError::SkipRow || pipeline.rehearsal.is_some() => None,
            Some(path) => Some(path.clone()),
            None => {
                let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
                // A process may run several pipelines.
                static COUNT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
                let number = COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                let name = format!("rejects-{seconds}-{}-{number}.jsonl", std::process::id());
                Some(state_folder(pipeline.state_folder.as_deref())?.join(name))
            }
        };
        Ok(Self { path, most_rows: pipeline.rejects.most_rows, state: Mutex::default() })
    }

    /// Drops the lines of all but these tables, which an earlier attempt or run has finished.
    pub fn start_attempt(&self, finished_tables: impl Iterator<Item = String>) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        self.sync()?;
        let mut state = self.state.lock();
        *state = State { finished_tables: Some(finished_tables.collect()), ..State::default() };
        if path.exists() {
            state.open(path).map_err(|cause| unwritable(path, cause))?;
        }
        Ok(())
    }

    pub fn add(&self, table: &str, rejected: Rejected) -> Result<()> {
        self.add_line(table, None, rejected)
    }

    /// A change, with the statement that the sink refused.
    pub fn add_change(&self, table: &str, statement: &str, rejected: Rejected) -> Result<()> {
        self.add_line(table, Some(statement), rejected)
    }

    fn add_line(
        &self,
        table: &str,
        statement: Option<&str>,
        Rejected { reason, values }: Rejected,
    ) -> Result<()> {
        let Some(path) = &self.path else { return Err(reason) };
        let mut state = self.state.lock();
        if state.row_count >= self.most_rows {
            let others = if state.row_count > 0 {
                format!("look at the others in {}, and ", path.display())
            } else {
                String::new()
            };
            return Err(Error::data(format!(
                "more than {} rows are rejected; the last: {}",
                self.most_rows,
                reason.message()
            ))
            .with_hint(format!("{others}correct the cause or raise --max-rejects")));
        }
        let mut write = || {
            let file = state.open(path)?;
            serde_json::to_writer(
                &mut *file,
                &Line { table, reason: reason.message(), statement, row: &values },
            )?;
            file.write_all(b"\n")
        };
        write().map_err(|cause| unwritable(path, cause))?;
        state.row_count += 1;
        Ok(())
    }

    /// Comes before the commit, so that no row is missing from both the sink and the file.
    pub fn sync(&self) -> Result<()> {
        let mut state = self.state.lock();
        let Some((file, path)) = state.file.as_mut().zip(self.path.as_ref()) else { return Ok(()) };
        file.flush().and_then(|()| file.get_ref().sync_data()).map_err(|cause| unwritable(path, cause))
    }

    /// The number of rows and the file, if there are any.
    pub fn summary(&self) -> (u64, Option<String>) {
        let row_count = self.state.lock().row_count;
        (row_count, self.path.as_ref().filter(|_| row_count > 0).map(|path| path.display().to_string()))
    }
}

impl State {
    /// Puts a file that only its owner can read in the place of any that an earlier attempt or run wrote.
    fn open(&mut self, path: &Path) -> io::Result<&mut BufWriter<File>> {
        if let Some(file) = self.file.take() {
            return Ok(self.file.insert(file));
        }
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        let foreign = || io::Error::other("it exists, and is not a rejects file");
        let exists = path.exists();
        if exists && !path.symlink_metadata()?.is_file() {
            return Err(foreign());
        }
        create_private_folder(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        for line in exists
            .then(|| File::open(&path))
            .transpose()?
            .into_iter()
            .flat_map(|old| BufReader::new(old).split(b'\n'))
        {
            let line = line?;
            match serde_json::from_slice::<OldLine>(&line) {
                Ok(old) if self.finished_tables.as_ref().is_none_or(|tables| tables.contains(&old.table)) => {
                    new.write_all(&[&line[..], b"\n"].concat())?;
                    self.row_count += u64::from(self.finished_tables.is_some());
                }
                // A kill may have cut the last line short.
                Err(fault) if !(fault.is_eof() && line.starts_with(b"{\"")) => return Err(foreign()),
                _ => {}
            }
        }
        new.as_file().sync_data()?;
        Ok(self.file.insert(BufWriter::new(new.persist(&path)?)))
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("write the rejects file {}", path.display()), cause)
        .with_hint("name another with --rejects")
}
