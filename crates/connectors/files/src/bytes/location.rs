//! The file or stream that an endpoint names.

use std::fmt;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use rowferry_core::{Error, Result};
use rowferry_local::platform::{FileId, path_from_bytes};

use super::bucket::Object;
use super::compression::Compression;

#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    Stdin,
    Stdout,
    Path(PathBuf),
    #[cfg_attr(not(feature = "s3"), allow(dead_code))]
    Object(Object),
}

impl Location {
    pub fn of_source(url: &str) -> Result<Self> {
        Self::parse(url, ["/dev/stdin", "/dev/fd/0"], Location::Stdin)
    }

    pub fn of_sink(url: &str) -> Result<Self> {
        Self::parse(url, ["/dev/stdout", "/dev/fd/1"], Location::Stdout)
    }

    fn parse(url: &str, aliases: [&str; 2], standard: Location) -> Result<Self> {
        let path = match url.get(..5) {
            Some(scheme) if scheme.eq_ignore_ascii_case("file:") => path_of_url(&url[5..]),
            _ => PathBuf::from(url),
        };
        if url == "-" || aliases.iter().any(|alias| path == Path::new(alias)) {
            Ok(standard)
        } else if path.as_os_str().is_empty() {
            Err(Error::usage("the file's path is empty"))
        } else {
            Ok(Location::Path(path))
        }
    }

    /// The path, or the object's key as one.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Location::Path(path) => Some(path),
            Location::Object(object) => Some(Path::new(&object.key)),
            _ => None,
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.path()?.file_name()?.to_str()
    }

    pub(super) fn compression(&self) -> Option<Compression> {
        Compression::of_extension(&lowercase_extension(self.path()?)?)
    }

    pub fn is_compressed(&self) -> bool {
        self.compression().is_some()
    }

    /// The file's name without the extension of its compression.
    fn inner_name(&self) -> Option<&Path> {
        let path = self.path()?;
        if self.compression().is_some() { path.file_stem() } else { path.file_name() }.map(Path::new)
    }

    /// In lower case: `csv` for `orders.CSV.gz`.
    pub fn extension(&self) -> Option<String> {
        lowercase_extension(self.inner_name()?)
    }

    /// `orders` for `orders.csv.gz`; none for a stream, whose name says nothing.
    pub fn stem(&self) -> Option<String> {
        let stem = self.inner_name().filter(|_| !self.is_descriptor())?.file_stem()?;
        Some(stem.to_string_lossy().into_owned())
    }

    /// Whether its name ends in a dot and a word, which `v1.2` and `2024.01.31` do not.
    pub fn has_extension(&self) -> bool {
        let extension = self.path().and_then(lowercase_extension);
        extension.is_some_and(|word| word.starts_with(|letter: char| letter.is_ascii_alphabetic()))
    }

    /// `.csv.gz` for `orders.csv.gz`.
    pub fn ending(&self) -> String {
        let (name, stem) = (self.name().unwrap_or_default(), self.stem().unwrap_or_default());
        name.strip_prefix(&stem).unwrap_or_default().to_owned()
    }

    /// The name of the table that a folder holds, even if it is written as `.`.
    pub fn folder_stem(&self) -> Option<String> {
        self.stem().or_else(|| Location::Path(self.canonical()?).stem())
    }

    pub fn is_standard_output(&self) -> bool {
        *self == Location::Stdout
            || matches!(self, Location::Path(path) if path == Path::new("/proc/self/fd/1"))
    }

    /// Whether it names something that the caller has opened, and that must never be replaced.
    pub(super) fn is_descriptor(&self) -> bool {
        let Location::Path(path) = self else { return !matches!(self, Location::Object(_)) };
        ["/dev/fd", "/dev/stderr", "/proc/self/fd"].iter().any(|prefix| path.starts_with(prefix))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Stdin => formatter.write_str("standard input"),
            Location::Stdout => formatter.write_str("standard output"),
            Location::Path(path) => path.display().fmt(formatter),
            Location::Object(object) => object.fmt(formatter),
        }
    }
}

/// Tells a regular file from every other, whatever path leads to it.
pub(super) fn identity(metadata: &Metadata) -> Option<String> {
    metadata.is_file().then(|| format!("file:{}", FileId::from(metadata)))
}

fn lowercase_extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// Reads what follows `file:`. Whatever stands in the place of a host, other than `localhost`, starts the path.
fn path_of_url(rest: &str) -> PathBuf {
    let rest = rest.strip_prefix("//").map_or(rest, |rest| {
        rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest)
    });
    let rest = match rest.as_bytes() {
        [b'/', drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => &rest[1..],
        _ => rest,
    };
    path_from_bytes(percent_decode_str(rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_and_paths_name_files() {
        for (url, path) in [
            ("file:///dir/f.csv", "/dir/f.csv"),
            ("FILE:/dir/a%20b.csv", "/dir/a b.csv"),
            ("file://localhost/dir/f.csv", "/dir/f.csv"),
            ("file:/C:/dir/f.csv", "C:/dir/f.csv"),
            (r"file://C:\dir\f.csv", r"C:\dir\f.csv"),
            ("file://./f.csv", "./f.csv"),
            ("a%20b.csv", "a%20b.csv"),
        ] {
            assert_eq!(Location::of_source(url).unwrap(), Location::Path(path.into()));
        }
        assert_eq!(Location::of_sink("file:///dev/stdout").unwrap(), Location::Stdout);
    }

    #[test]
    fn the_stem_and_extension_look_past_compression() {
        let location = Location::of_source("dir/Orders.TSV.gz").unwrap();
        assert_eq!(
            (location.stem().unwrap(), location.extension().unwrap()),
            ("Orders".into(), "tsv".into())
        );
        assert_eq!(Location::of_source("/dev/fd/63").unwrap().stem(), None);
    }
}
