//! What the state knows of each table's earlier messages, so that later ones are sure to take their place.
//!
//! If a row's key were spelt anew, or went to another partition, neither of its messages would compact the other
//! away, and a consumer could be left with the old row.

use std::collections::{BTreeSet, HashMap};

use rowferry_core::{Entry, Result, StateChange, damaged_state};
use rowferry_local::LocalState;

const PREFIX: &str = "messages of ";

pub fn is_own_entry(entry: &Entry) -> bool {
    entry.table.is_empty() && entry.name.starts_with(PREFIX)
}

/// Of a table's messages since it was last truncated.
struct Earlier {
    /// A hash of how their keys are spelt and placed. An empty one goes with any other.
    form: String,
    /// Whether the brokers have acknowledged any.
    has_arrived: bool,
}

pub struct Ledger<'a> {
    state: &'a LocalState,
    /// A table that has just been truncated has nothing.
    by_table: HashMap<String, Option<Earlier>>,
    /// The tables whose entries wait for the next commit.
    changed: BTreeSet<String>,
}

impl<'a> Ledger<'a> {
    pub fn read(state: &'a LocalState) -> Result<Self> {
        let parse = |entry: Entry| {
            let stored: Option<(String, bool)> =
                serde_json::from_str(&entry.value).map_err(|_| damaged_state())?;
            let earlier = stored.map(|(form, has_arrived)| Earlier { form, has_arrived });
            Ok((entry.name[PREFIX.len()..].to_owned(), earlier))
        };
        let by_table = state.entries()?.into_iter().filter(is_own_entry).map(parse).collect::<Result<_>>()?;
        Ok(Self { state, by_table, changed: BTreeSet::new() })
    }

    pub fn has_other_than(&self, table: &str) -> bool {
        self.by_table.keys().any(|other| other != table)
    }

    /// As of the last commit. What has been sent since then says nothing of the topic yet.
    pub fn has_arrived(&self, table: &str) -> bool {
        !self.changed.contains(table) && self.earlier(table).is_some_and(|earlier| earlier.has_arrived)
    }

    pub fn has_other_form(&self, table: &str, form: &str) -> bool {
        self.earlier(table)
            .is_some_and(|earlier| earlier.form != form && !earlier.form.is_empty() && !form.is_empty())
    }

    fn earlier(&self, table: &str) -> Option<&Earlier> {
        self.by_table.get(table)?.as_ref()
    }

    /// Comes before a message of this form is sent, since that stays even if no commit follows.
    pub fn admit(&mut self, table: &str, form: &str) -> Result<()> {
        if self.earlier(table).is_some() {
            return Ok(());
        }
        self.by_table.insert(table.to_owned(), Some(Earlier { form: form.to_owned(), has_arrived: false }));
        // Until a truncation is committed, what came before it may be sent again, in the old form.
        if self.changed.contains(table) { Ok(()) } else { self.state.record(&[self.entry(table)]) }
    }

    /// Comes once a message of the admitted form has been sent.
    pub fn count_message(&mut self, table: &str) {
        if let Some(Some(earlier @ Earlier { has_arrived: false, .. })) = self.by_table.get_mut(table) {
            earlier.has_arrived = true;
            self.changed.insert(table.to_owned());
        }
    }

    pub fn truncate(&mut self, table: &str) {
        self.by_table.insert(table.to_owned(), None);
        self.changed.insert(table.to_owned());
    }

    /// What to store once all that was sent is acknowledged.
    pub fn take_changes(&mut self) -> Vec<StateChange> {
        std::mem::take(&mut self.changed).iter().map(|table| self.entry(table)).collect()
    }

    fn entry(&self, table: &str) -> StateChange {
        let stored = self.earlier(table).map(|earlier| (&earlier.form, earlier.has_arrived));
        let value = serde_json::json!(stored).to_string();
        StateChange::Put(Entry { table: String::new(), name: format!("{PREFIX}{table}"), value })
    }
}
