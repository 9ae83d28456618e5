//! What the files of changes keep in the pipeline's state, beside the engine's own entries.

use rowferry_core::{Entry, Error, Result, StateChange, damaged_state, failpoint};
use rowferry_local::LocalState;
use serde::{Deserialize, Serialize};

use crate::bytes::{Location, Parked};

const NAME: &str = "change files";

#[derive(Serialize, Deserialize)]
pub struct Ledger {
    /// It is kept, so that no name comes twice even if a consumer removes the parts.
    pub next_part: u64,
    /// The parts that are committed, and may not have appeared yet.
    pub staged: Vec<Staged>,
}

#[derive(Serialize, Deserialize)]
pub struct Staged {
    /// The table's folder in the sink, unless the sink is that folder.
    pub folder: Option<String>,
    pub name: String,
    pub ticket: String,
}

pub fn is_own_entry(entry: &Entry) -> bool {
    entry.table.is_empty() && entry.name == NAME
}

impl Ledger {
    pub fn read(state: &LocalState) -> Result<Self> {
        let Some(entry) = state.entries()?.into_iter().find(is_own_entry) else {
            return Ok(Self { next_part: 1, staged: Vec::new() });
        };
        serde_json::from_str(&entry.value).map_err(|_| damaged_state())
    }

    pub fn put(&self) -> StateChange {
        let value = serde_json::to_string(self).expect("it holds only text and numbers");
        StateChange::Put(Entry { table: String::new(), name: NAME.to_owned(), value })
    }

    /// Makes the staged parts appear in order, and has the state say so.
    pub fn redeem(&mut self, root: &Location, state: &LocalState) -> Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        for Staged { folder, name, ticket } in self.staged.drain(..) {
            failpoint("before publishing");
            let file = folder.map_or_else(|| root.clone(), |folder| root.join(&folder)).join(&name);
            if !Parked::redeem(&file, &ticket)? && file.sort()?.is_none() {
                return Err(Error::data(format!("{file} was committed, and is now neither staged nor there"))
                    .with_hint(
                        "a consumer or a clean-up has removed it; put an empty file of that name there to go on, and \
                         add --recopy TABLE unless a consumer has had its changes",
                    ));
            }
        }
        failpoint("after publishing");
        state.record(&[self.put()])
    }
}
