//! What pipeline files and ReplicaDB's options files share: a limit on their size, and `${NAME}`.

use std::env::VarError;
use std::fs::File;
use std::io::Read;

use rowferry_core::{Error, Result};

const MOST_BYTES: u64 = 16 << 20;

pub type Environment<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

pub fn read(path: &str, label: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| Error::io(format!("read {label}"), cause))? as u64 > MOST_BYTES {
        return Err(Error::usage(format!("{label} is larger than {} MiB", MOST_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Puts environment variables in place of `${NAME}`, once: what a variable holds is not looked at.
///
/// Any other `${` stays as written if `unresolved` agrees, which is given the name where there is one.
pub fn expand(
    value: &str,
    environment: Environment<'_>,
    mut unresolved: impl FnMut(Option<&str>) -> Result<()>,
) -> Result<String> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c));
    let mut pieces = value.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let reference = piece.split_once('}').filter(|(name, _)| is_name(name));
        match reference.map(|(name, rest)| (name, environment(name), rest)) {
            Some((_, Ok(text), rest)) => expanded.extend([&text, rest]),
            Some((name, Err(VarError::NotUnicode(_)), _)) => {
                return Err(Error::usage(format!("the environment variable {name} is not UTF-8")));
            }
            other => {
                unresolved(other.map(|(name, ..)| name))?;
                expanded.extend(["${", piece]);
            }
        }
    }
    Ok(expanded)
}
