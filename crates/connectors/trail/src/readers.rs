//! The registered readers of a trail, and purging what they have all passed.
//!
//! A delivery's true position is at its sink. The checkpoint here follows it and may lag, which only keeps files longer.
//! Checkpoints and the number of the first file are overwritten in place, so that they can move on a full disk.

use std::fs::{self, File};
use std::path::PathBuf;

use rowferry_core::{Error, Result};
use rowferry_local::platform::Positioned;
use serde::Serialize;

use crate::format::Position;
use crate::trail::{Trail, create_folder, create_whole, failed, optional, private};

/// Wide enough for any position.
const LINE_BYTES: usize = 48;

fn line(text: impl ToString) -> String {
    format!("{:1$}\n", text.to_string(), LINE_BYTES - 1)
}

#[derive(Clone, Debug, Serialize)]
pub struct Registered {
    pub name: String,
    pub sink: String,
    pub position: String,
    #[serde(skip)]
    file: u32,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Purged {
    pub files: Vec<String>,
    pub bytes: u64,
    pub readers: Vec<Registered>,
}

/// For a new trail, which has none of the readers of an earlier one.
pub fn create(trail: &Trail) -> Result<()> {
    let folder = trail.part("readers");
    optional(fs::remove_dir_all(&folder)).map_err(failed("remove", &folder))?;
    create_folder(&folder)?;
    create_whole(&trail.part("first"), line(0).as_bytes())
}

/// While it lives, nobody else registers, moves a checkpoint or purges.
pub struct Readers<'a> {
    trail: &'a Trail,
    _lock: File,
}

impl<'a> Readers<'a> {
    pub fn lock(trail: &'a Trail) -> Result<Self> {
        let path = trail.part("first");
        let file =
            File::open(&path).and_then(|file| file.lock().map(|()| file)).map_err(failed("lock", &path))?;
        Ok(Self { trail, _lock: file })
    }

    /// The number of the first file that has not been purged.
    pub fn first(&self) -> Result<u32> {
        let path = self.trail.part("first");
        let text = fs::read_to_string(&path).map_err(failed("read", &path))?;
        text.trim().parse().map_err(|_| {
            Error::data(format!("{} is damaged at offset 0", path.display()))
                .with_hint("write the number of the trail's first file into it")
        })
    }

    pub fn check_kept(&self, file: u32) -> Result<()> {
        if file >= self.first()? {
            return Ok(());
        }
        Err(Error::data(format!("{} has been purged", self.trail.file(file).display()))
            .with_hint("to go without its changes, name a later place with --from"))
    }

    pub fn all(&self) -> Result<Vec<Registered>> {
        let (folder, mut all) = (self.trail.part("readers"), Vec::new());
        for entry in optional(fs::read_dir(&folder)).map_err(failed("list", &folder))?.into_iter().flatten() {
            let entry = entry.map_err(failed("list", &folder))?;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            if path.extension().is_some() {
                continue;
            }
            let text = fs::read_to_string(&path).map_err(failed("read", &path))?;
            let (position, sink) = text.split_once('\n').unwrap_or_default();
            let position = Position::parse(position.trim()).ok_or_else(|| {
                Error::data(format!("{} is damaged at offset 0", path.display()))
                    .with_hint("remove it, and run its delivery again before the next purge")
            })?;
            let (sink, file) = (sink.trim().to_owned(), position.frame.file);
            all.push(Registered { name, sink, position: position.to_string(), file });
        }
        all.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(all)
    }

    pub fn register(&self, name: &str, sink: &str, position: Position) -> Result<Checkpoint> {
        self.check_kept(position.frame.file)?;
        let path = self.trail.part("readers").join(name);
        if !path.exists() {
            create_folder(&self.trail.part("readers"))?;
            create_whole(&path, format!("{}{sink}\n", line(position)).as_bytes())?;
        }
        let file = private().open(&path).map_err(failed("open", &path))?;
        let checkpoint = Checkpoint { trail: self.trail.clone(), path, file, position };
        // It may have moved back, which must be durable.
        checkpoint.write()?;
        checkpoint.file.sync_data().map_err(failed("write", &checkpoint.path))?;
        Ok(checkpoint)
    }

    /// Returns whether it was there.
    pub fn forget(&self, name: &str) -> Result<bool> {
        let path = self.trail.part("readers").join(name);
        optional(fs::remove_file(&path)).map(|removed| removed.is_some()).map_err(failed("remove", &path))
    }

    /// With no reader, nothing is known to have been delivered. The `last` file always stays.
    pub fn purge(&self, last: u32, is_rehearsal: bool) -> Result<Purged> {
        let mut purged = Purged { readers: self.all()?, ..Purged::default() };
        let first =
            purged.readers.iter().map(|reader| reader.file).min().unwrap_or(0).max(self.first()?).min(last);
        if !is_rehearsal {
            let path = self.trail.part("first");
            let write =
                |file: File| file.write_all_at(line(first).as_bytes(), 0).and_then(|()| file.sync_data());
            private().open(&path).and_then(write).map_err(failed("write", &path))?;
        }
        for path in
            self.trail.numbers()?.into_iter().filter(|number| *number < first).map(|own| self.trail.file(own))
        {
            purged.bytes += path.metadata().map_err(failed("read", &path))?.len();
            if !is_rehearsal {
                fs::remove_file(&path).map_err(failed("remove", &path))?;
            }
            purged.files.push(path.display().to_string());
        }
        Ok(purged)
    }
}

pub struct Checkpoint {
    trail: Trail,
    path: PathBuf,
    file: File,
    position: Position,
}

impl Checkpoint {
    /// Only to a position that the sink has committed.
    pub fn move_to(&mut self, position: Position) -> Result<()> {
        if std::mem::replace(&mut self.position, position) == position {
            return Ok(());
        }
        let _lock = Readers::lock(&self.trail)?;
        self.write()
    }

    fn write(&self) -> Result<()> {
        self.file.write_all_at(line(self.position).as_bytes(), 0).map_err(failed("write", &self.path))
    }
}
