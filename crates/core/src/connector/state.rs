//! What a pipeline keeps with its sink between runs: named texts, which only the engine reads.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// Where local state and rejects files go: the `given` folder, or else the user's own. It may not exist yet.
pub fn state_folder(given: Option<&Path>) -> Result<PathBuf> {
    let own = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let own = own.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    given.map(Path::to_owned).or_else(|| Some(own?.join("rowferry"))).ok_or_else(|| {
        Error::usage("there is no home folder to keep state in").with_hint("name a folder with --state-dir")
    })
}

/// For saved state that cannot be parsed.
pub fn damaged_state() -> Error {
    Error::data("the pipeline's saved state is damaged")
        .with_hint("forget it with rowferry reset, and start again")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateId {
    pub pipeline: String,
    /// Where a sink without tables keeps it; the user's state folder if there is none.
    pub folder: Option<PathBuf>,
    /// Whether it is for all pipelines. A file then has its folder's, as either may be named as the sink.
    pub is_shared: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The table that it is about; empty for the pipeline as a whole.
    pub table: String,
    /// At most 64 of the letters a to z, digits and spaces.
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateChange {
    /// Takes the place of an entry of the same table and name.
    Put(Entry),
    /// Removes the entries whose names start like this, of one table or of all.
    Forget { table: Option<String>, prefix: &'static str },
}
