//! Foreign keys that are dropped while one of their tables is altered.
//!
//! The two ends of a key change one after the other, so neither their types nor their rows need match in between.
//! The state keeps each key until the sink has taken it back, which is tried after every such change and every start.

use rowferry_core::{Entry, Error, Result, StateChange, Writer};
use serde::{Deserialize, Serialize};

use super::intent::Intents;
use super::link::Link;
use crate::create::key_definition;
use crate::sink::{SET_ASIDE, SqlWriter};
use crate::{Ddl, Dialect, ForeignKey, Layout, Load, TableId};

#[derive(Serialize, Deserialize)]
struct Key {
    name: String,
    /// The schema and the name.
    child: (String, String),
    parent: (String, String),
    /// Any one of them adds it.
    additions: Vec<String>,
    validation: Option<String>,
}

pub(crate) struct KeysAside {
    keys: Vec<Key>,
    /// Whether the sink may take one now that it did not before.
    pub is_due: bool,
}

impl KeysAside {
    pub fn read<S: Load>(writer: &mut SqlWriter<S>) -> Result<Self> {
        let entry = Writer::entries(writer)?.into_iter().flatten().find(|entry| entry.name == SET_ASIDE);
        let keys = entry.map(|entry| serde_json::from_str(&entry.value)).transpose().map_err(|_| {
            Error::usage("foreign keys were set aside by another release")
                .with_hint("run that release until it has caught up")
        })?;
        Ok(Self { keys: keys.unwrap_or_default(), is_due: true })
    }

    /// Records the keys, and returns the statements that drop them.
    pub(super) fn add<S: Load>(
        &mut self,
        link: &mut Link<'_, S>,
        keys: &[ForeignKey],
    ) -> Result<Vec<String>> {
        let (dialect, mut drops) = (link.dialect.clone(), Vec::new());
        let is_separate = dialect.style().layout == Layout::Separate;
        let drops_any = !is_separate || !dialect.features().transactional_ddl;
        for key in keys.iter().filter(|key| drops_any || key.droppable().is_some()) {
            let designs = link.look(|writer| {
                let tables = writer.session()?.tables(std::slice::from_ref(&key.child))?;
                writer.session()?.designs(&tables.iter().collect::<Vec<_>>())
            })?;
            let mut references = designs.iter().flat_map(|design| &design.references);
            let Some(own) = references.find(|own| own.name == key.name) else { continue };
            let (alter, name) =
                (format!("ALTER TABLE {}", dialect.table(&key.child)), dialect.quote(&key.name));
            let drop =
                format!("{alter} DROP {} {name}", if is_separate { "CONSTRAINT" } else { "FOREIGN KEY" });
            if drops.contains(&drop) {
                continue;
            }
            drops.push(drop);
            let [columns, parent_columns] = [&own.columns, &own.parent_columns]
                .map(|names| dialect.list(names.iter().map(String::as_str)));
            let definition = key_definition(&dialect, own, &columns, (&key.parent, &parent_columns));
            let add = format!("{alter} ADD CONSTRAINT {name} {definition}");
            let [child, parent] = [&key.child, &key.parent].map(|id| (id.schema.clone(), id.name.clone()));
            let earlier = self.keys.iter().position(|own| own.child == child && own.name == key.name);
            let validation = earlier.and_then(|position| self.keys.remove(position).validation);
            let is_validated = is_separate && !own.is_unchecked;
            self.keys.push(Key {
                name: key.name.clone(),
                child,
                parent,
                // A partitioned table may take no key that is not checked at once.
                additions: is_separate.then(|| format!("{add} NOT VALID")).into_iter().chain([add]).collect(),
                validation: is_validated
                    .then(|| format!("{alter} VALIDATE CONSTRAINT {name}"))
                    .or(validation),
            });
        }
        if !drops.is_empty() && dialect.features().transactional_ddl {
            link.begin();
            link.add_all(link.writer.state_statements(&[self.state()]));
        } else if !drops.is_empty() {
            Writer::record(link.writer, &[self.state()])?;
        }
        Ok(drops)
    }

    /// What the user should know of the keys from and to a table.
    pub fn notes(&self, table: &TableId) -> impl Iterator<Item = String> {
        let own = self.keys.iter().filter(move |key| [id(&key.child), id(&key.parent)].contains(table));
        own.map(|Key { name, child, .. }| {
            format!(
                "the foreign key {name} of {} is set aside until the types and rows at its ends match",
                id(child)
            )
        })
    }

    /// Puts back those that the sink takes. No transaction may be open.
    pub(super) fn restore<S: Load>(&mut self, link: &mut Link<'_, S>, intents: &Intents) -> Result<()> {
        let is_altered =
            |key: &Key| [&key.child, &key.parent].iter().any(|end| intents.is_under_way(&id(end)));
        if !self.is_due || self.keys.is_empty() || self.keys.iter().any(is_altered) {
            return Ok(());
        }
        self.is_due = false;
        self.put_back(link.session()?)?;
        Writer::record(link.writer, &[self.state()])
    }

    /// Tries them all, and returns what the sink refused. The state is left as it is.
    pub fn put_back(&mut self, session: &mut impl Load) -> Result<Option<Error>> {
        let mut refusals = Vec::new();
        for position in (0..self.keys.len()).rev() {
            match self.keys[position].restore(session)? {
                Some(refusal) => refusals.push(refusal),
                None => drop(self.keys.remove(position)),
            }
        }
        let problem = format!("a foreign key that was set aside cannot be put back: {}", refusals.join("; "));
        Ok((!refusals.is_empty()).then(|| Error::data(problem)))
    }

    pub fn state(&self) -> StateChange {
        if self.keys.is_empty() {
            return StateChange::Forget { table: Some(String::new()), prefix: SET_ASIDE };
        }
        let value = serde_json::to_string(&self.keys).expect("texts have a JSON form");
        StateChange::Put(Entry { table: String::new(), name: SET_ASIDE.to_owned(), value })
    }
}

impl Key {
    /// Returns the statement that is left to run, and why it was refused.
    fn restore(&self, session: &mut impl Load) -> Result<Option<String>> {
        if session.have_tables(&[id(&self.child), id(&self.parent)])?.contains(&false) {
            return Ok(None);
        }
        let tables = session.tables(&[id(&self.child)])?;
        let facts = session.load_facts(&tables)?;
        let is_there = facts.iter().flat_map(|facts| &facts.foreign_keys).any(|key| key.name == self.name);
        let mut refusal_of = |statement: &str| match session.execute(statement) {
            Err(error) if error.is_transient() => Err(error),
            outcome => Ok(outcome.err().map(|error| format!("{statement} fails with: {}", error.message()))),
        };
        let mut refusal = None;
        for addition in self.additions.iter().filter(|_| !is_there) {
            refusal = refusal_of(addition)?;
            if refusal.is_none() {
                break;
            }
        }
        match &self.validation {
            Some(validation) if refusal.is_none() => refusal_of(validation),
            _ => Ok(refusal),
        }
    }
}

fn id((schema, name): &(String, String)) -> TableId {
    TableId { schema: schema.clone(), name: name.clone() }
}
