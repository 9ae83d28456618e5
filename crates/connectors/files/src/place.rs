//! What an endpoint names: one table, or a folder of them.

use rowferry_core::{Cancel, Endpoint, Result};

use crate::bytes::{Location, Sort};
use crate::folder::Folder;
use crate::format::Format;

pub enum Place {
    /// A file, a folder of its parts or, as a source, a pattern.
    Table(Location),
    Folder(Folder),
}

impl Place {
    pub fn of_source(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let location = locate(endpoint, Location::of_source, cancel)?;
        let is_one = is_one_table(endpoint, &location) || is_pattern(&location);
        Ok(if is_one { Place::Table(location) } else { Place::Folder(Folder(location)) })
    }

    pub fn of_sink(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        let location = locate(endpoint, Location::of_sink, cancel)?;
        let is_implied = endpoint.parameter("file.format").is_some()
            && location.path().is_some_and(|path| path.extension().is_none())
            && !matches!(&location, Location::Path(path) if path.exists());
        let is_one = match () {
            _ if endpoint.parameter(crate::ENDPOINT_IN_URL).is_some()
                || crate::target::are_rows_objects(endpoint)? =>
            {
                true
            }
            _ => is_one_table(endpoint, &location) && (!is_implied || is_declared(endpoint)),
        };
        Ok(if is_one { Place::Table(location) } else { Place::Folder(Folder(location)) })
    }

    pub fn location(&self) -> &Location {
        let (Place::Table(location) | Place::Folder(Folder(location))) = self;
        location
    }
}

/// ReplicaDB's command line, which declares a `format`, names a file whatever its extension.
pub fn is_declared(endpoint: &Endpoint) -> bool {
    endpoint.parameter("format").is_some()
}

fn is_s3(url: &str) -> bool {
    url.trim().get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("s3://"))
}

fn locate(endpoint: &Endpoint, local: fn(&str) -> Result<Location>, cancel: &Cancel) -> Result<Location> {
    endpoint.refuse_login_options("a file")?;
    if is_s3(&endpoint.url) { open_s3(endpoint, cancel) } else { local(&endpoint.url) }
}

#[cfg(feature = "s3")]
fn open_s3(endpoint: &Endpoint, cancel: &Cancel) -> Result<Location> {
    crate::s3::open(endpoint, cancel).map(Location::Object)
}

#[cfg(not(feature = "s3"))]
fn open_s3(_: &Endpoint, _: &Cancel) -> Result<Location> {
    Err(rowferry_core::Error::usage("S3 was left out of this build"))
}

fn is_one_table(endpoint: &Endpoint, location: &Location) -> bool {
    let is_file = match location {
        Location::Object(object) => {
            location.has_extension() || is_declared(endpoint) && !object.key.is_empty()
        }
        _ => !matches!(location.sort(), Ok(Some(Sort::Folder))),
    };
    !endpoint.url.trim_end().ends_with('/') && (is_file || Format::in_name(location).is_some())
}

/// Whether it has wildcards, and is not a local file's very name.
pub fn is_pattern(location: &Location) -> bool {
    let has_wildcard = location.path().and_then(|path| path.to_str()).is_some_and(has_wildcard);
    has_wildcard && !matches!(location, Location::Path(path) if path.symlink_metadata().is_ok())
}

pub fn has_wildcard(name: &str) -> bool {
    name.contains(['*', '?', '['])
}

/// Whether a source at this URL is a single table, which has no tables to choose among. No server is asked.
pub fn is_one_source_table(url: &str) -> bool {
    if is_s3(url) {
        let key = url.trim()["s3://".len()..].split_once('/').map_or("", |(_, key)| key);
        return has_wildcard(key) || !key.ends_with('/') && Location::Path(key.into()).has_extension();
    }
    let is_one = |location| is_one_table(&Endpoint::new(url), &location) || is_pattern(&location);
    Location::of_source(url).map_or(true, is_one)
}

/// Whether a sink at this URL writes to standard output.
pub fn is_standard_output(url: &str) -> bool {
    Location::of_sink(url).is_ok_and(|location| location.is_standard_output())
}
