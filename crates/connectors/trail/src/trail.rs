//! The files that make up a trail.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rowferry_core::{Endpoint, Error, Result};
use rowferry_local::platform::{Opening, create_private_folder};
use rowferry_local::{try_sync_folder, write_whole};

use crate::format::Address;

pub const SCHEME: &str = "trail:";
const NUMBER_DIGITS: usize = 9;

/// Whether a trail has been begun under this path.
pub fn is_trail(path: &str) -> bool {
    Trail::new(path).is_ok_and(|trail| trail.part("head").is_file())
}

#[derive(Clone, Debug)]
pub struct Trail {
    folder: PathBuf,
    /// What the names of its files start with.
    stem: String,
}

impl std::fmt::Display for Trail {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.folder.join(&self.stem).display().fmt(formatter)
    }
}

impl Trail {
    pub fn new(url: &str) -> Result<Self> {
        let path = url.strip_prefix(SCHEME).unwrap_or(url);
        let (folder, stem) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if stem.is_empty() || Path::new(path).is_dir() {
            return Err(Error::usage(format!("{path} is a folder, and not a trail"))
                .with_hint("add the start of its files' names, as in dirdat/aa"));
        }
        Ok(Self { folder: folder.into(), stem: stem.to_owned() })
    }

    /// `parameter` is the one that this end takes.
    pub fn of(endpoint: &Endpoint, parameter: &str) -> Result<Self> {
        endpoint.refuse_login_options("a trail")?;
        let is_known = |name: &str| name == parameter || name == Endpoint::TIME_ZONE;
        match endpoint.parameters.iter().find(|(name, _)| !is_known(name)) {
            Some((name, _)) => Err(Error::usage(format!("a trail does not take the setting {name}"))),
            None => Self::new(&endpoint.url),
        }
    }

    pub fn folder(&self) -> &Path {
        if self.folder.as_os_str().is_empty() { Path::new(".") } else { &self.folder }
    }

    pub fn file(&self, number: u32) -> PathBuf {
        self.folder.join(format!("{}{number:0NUMBER_DIGITS$}", self.stem))
    }

    pub fn part(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.stem))
    }

    /// The same whatever the working folder, and whether or not the trail's own exists yet.
    pub fn identity(&self) -> Result<String> {
        let path =
            std::path::absolute(self.folder().join(&self.stem)).map_err(failed("find", self.folder()))?;
        let resolved = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
        Ok(format!("trail {}", path.ancestors().find_map(resolved).unwrap_or(path.clone()).display()))
    }

    /// The digits of each file that is named as one of a trail's.
    fn suffixes(&self) -> Result<Vec<String>> {
        let Some(entries) = optional(fs::read_dir(self.folder())).map_err(failed("list", self.folder()))?
        else {
            return Ok(Vec::new());
        };
        let entries: Vec<_> = entries.collect::<io::Result<_>>().map_err(failed("list", self.folder()))?;
        let suffix =
            |entry: &fs::DirEntry| Some(entry.file_name().to_str()?.strip_prefix(&self.stem)?.to_owned());
        Ok(entries
            .iter()
            .filter_map(suffix)
            .filter(|own| own.bytes().all(|byte| byte.is_ascii_digit()))
            .collect())
    }

    /// Those of the files that are there, rising.
    pub fn numbers(&self) -> Result<Vec<u32>> {
        let ours = self.suffixes()?.into_iter().filter(|digits| digits.len() == NUMBER_DIGITS);
        let mut numbers: Vec<u32> = ours.filter_map(|digits| digits.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// For a trail without a head. GoldenGate numbers its files with six digits or nine.
    pub fn refuse_stray_files(&self) -> Result<()> {
        let is_numbered = |digits: &String| [6, NUMBER_DIGITS].contains(&digits.len());
        let Some(digits) = self.suffixes()?.into_iter().filter(is_numbered).min() else { return Ok(()) };
        let (path, mut start) = (self.folder.join(format!("{}{digits}", self.stem)), Vec::new());
        File::open(&path)
            .and_then(|file| file.take(64).read_to_end(&mut start))
            .map_err(failed("read", &path))?;
        crate::format::check_magic(&path, &start)?;
        Err(Error::data(format!(
            "{} is missing, which says where the trail ends",
            self.part("head").display()
        ))
        .with_hint("put it back, or capture to a new trail"))
    }

    pub fn damage(&self, at: Address, what: impl std::fmt::Display) -> Error {
        let file = self.file(at.file);
        Error::data(format!("{} is damaged at offset {}: {what}", file.display(), at.offset))
            .with_hint("put a sound copy of the file in its place, or capture to a new trail")
    }
}

pub fn failed<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |cause| Error::io(format_args!("{action} {}", path.display()), cause)
}

/// `None` for what does not exist.
pub fn optional<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome
        .map(Some)
        .or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// Opens for writing. A file that this creates is private to its owner. Links are followed, since files may have
/// been moved to another disk.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).private();
    options
}

pub fn create_folder(folder: &Path) -> Result<()> {
    let missing: Vec<&Path> =
        folder.ancestors().take_while(|own| !own.as_os_str().is_empty() && !own.exists()).collect();
    let created = create_private_folder(folder);
    created.and_then(|()| missing.into_iter().try_for_each(try_sync_folder)).map_err(failed("create", folder))
}

/// The file appears whole or not at all. Only one process may be doing this for a path.
pub fn create_whole(path: &Path, content: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("new");
    write_whole(path, &draft, content).and_then(|_| try_sync_folder(path)).map_err(failed("create", path))
}
