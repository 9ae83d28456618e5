//! What an endpoint says about the file and how to open it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use rowferry_core::value::parse_bool;
use rowferry_core::{Endpoint, Error, Result};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub path: PathBuf,
    pub read_only: bool,
    /// Whether the user vouches that nothing writes to the file, so that it needs no locks.
    pub immutable: bool,
    pub busy_timeout: Duration,
    /// Whether the user's SQL is kept from other files, which `ATTACH` and `VACUUM INTO` would open.
    pub is_one_file: bool,
    /// The file, if it was missing when this connection or one before it came to open it.
    pub created: Arc<OnceLock<PathBuf>>,
}

impl Settings {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        endpoint.refuse_login_options("an SQLite file")?;
        let after_jdbc = strip_scheme(endpoint.url.trim_start(), "jdbc:");
        let url = after_jdbc.unwrap_or(endpoint.url.trim_start());
        let (location, query) = match strip_scheme(url, "sqlite:") {
            Some(rest) => rest.split_once('?').filter(|(_, query)| query.contains('=')).unwrap_or((rest, "")),
            None => (url, ""),
        };
        let mut settings = Self {
            path: parse_path(location)?,
            read_only: false,
            immutable: false,
            busy_timeout: Duration::from_secs(30),
            is_one_file: false,
            created: Arc::default(),
        };
        let written = query.split('&').filter(|pair| !pair.is_empty());
        let written = written.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let beside = endpoint.connector_parameters().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in written.chain(beside) {
            settings.set(&name.to_ascii_lowercase(), value, after_jdbc.is_some())?;
        }
        Ok(settings)
    }

    /// A JDBC URL may carry any of its driver's pragmas. They are ignored, since many trade safety for speed.
    fn set(&mut self, name: &str, value: &str, is_jdbc: bool) -> Result<()> {
        let takes = |what: &str| Error::usage(format!("the SQLite parameter {name} takes {what}"));
        match (name, value) {
            ("mode", "ro" | "rw" | "rwc") => self.read_only = value == "ro",
            ("mode", _) => return Err(takes("ro, rw or rwc")),
            ("immutable", _) => {
                self.immutable = parse_bool(value.as_bytes()).ok_or_else(|| takes("1 or 0"))?
            }
            ("busy_timeout", _) => {
                let millis = value.parse().map_err(|_| takes("a number of milliseconds"))?;
                self.busy_timeout = Duration::from_millis(millis);
            }
            ("rowferry.one_file", _) => self.is_one_file = true,
            ("key" | "hexkey" | "cipher", _) => {
                return Err(Error::usage("encrypted SQLite databases are not supported"));
            }
            _ if is_jdbc => tracing::debug!("ignoring the SQLite parameter {name}"),
            _ => {
                return Err(Error::usage(format!("the SQLite parameter {name} is not supported"))
                    .with_hint("the parameters are mode, immutable and busy_timeout"));
            }
        }
        Ok(())
    }

    /// The name under which SQLite opens the file, in which no character of the path means anything.
    pub fn uri(&self) -> String {
        let path = percent_encode(self.path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        format!("file:{path}?immutable={}", u8::from(self.immutable))
    }
}

fn strip_scheme<'a>(url: &'a str, scheme: &str) -> Option<&'a str> {
    let (start, rest) = url.split_at_checked(scheme.len())?;
    start.eq_ignore_ascii_case(scheme).then_some(rest)
}

/// Only a `file:` URI has escapes; any other path is taken as it is written.
fn parse_path(location: &str) -> Result<PathBuf> {
    let path = match strip_scheme(location, "file:") {
        Some(uri) => {
            let path = uri.strip_prefix("//localhost").or_else(|| uri.strip_prefix("//")).unwrap_or(uri);
            let decoded = percent_decode_str(path).decode_utf8();
            decoded.map_err(|_| Error::usage("a % escape in the SQLite URL is not UTF-8"))?
        }
        None => location.strip_prefix("//").unwrap_or(location).into(),
    };
    if matches!(&*path, "" | ":memory:") || path.contains('\0') {
        return Err(Error::usage("the SQLite URL names no file").with_hint("write sqlite:PATH"));
    }
    Ok(PathBuf::from(&*path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Settings> {
        Settings::parse(&Endpoint::new(url))
    }

    #[test]
    fn every_form_names_its_file() {
        for (url, path) in [
            ("sqlite:shop.db", "shop.db"),
            ("sqlite://data/shop.db", "data/shop.db"),
            ("sqlite:///data/shop.db", "/data/shop.db"),
            ("sqlite:100%25 why?.db", "100%25 why?.db"),
            ("JDBC:SQLite:/data/shop.db?journal_mode=OFF&synchronous=OFF", "/data/shop.db"),
            ("jdbc:sqlite:file:my%20shop.db?cache=shared", "my shop.db"),
            ("sqlite:file://localhost/data/shop.db?mode=ro", "/data/shop.db"),
            ("shop.db", "shop.db"),
        ] {
            assert_eq!(parse(url).unwrap().path, PathBuf::from(path), "{url}");
        }
    }

    #[test]
    fn what_would_lose_or_expose_rows_is_refused() {
        for url in [
            "sqlite:",
            "sqlite::memory:",
            "jdbc:sqlite:file:shop?mode=memory",
            "jdbc:sqlite:shop.db?key=hunter2",
            "sqlite:shop.db?synchronous=OFF",
        ] {
            assert!(!parse(url).unwrap_err().to_string().contains("hunter2"), "{url}");
        }
    }
}
