//! What a pipeline keeps with its sink between runs: named texts, which only the engine reads.

use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateId {
    pub pipeline: String,
    /// Where a sink without tables keeps it; the user's state folder if there is none.
    pub folder: Option<PathBuf>,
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
