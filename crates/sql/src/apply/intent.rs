//! Alters a table exactly once where each DDL statement commits by itself.
//!
//! Before each statement, the state says which are left and what the table's columns look like. After a kill, columns
//! that look otherwise show that the statement has run. One that leaves them as they are can be run twice.

use std::collections::HashMap;

use rowferry_core::change::Alteration;
use rowferry_core::{Entry, Error, Result, StateChange, failpoint, short_hash};
use serde::{Deserialize, Serialize};

use super::link::Link;
use crate::sink::{INTENT, SqlWriter};
use crate::{Load, TableId};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Intent {
    version: u32,
    /// Those that have been made once the statements have run.
    alterations: Vec<String>,
    statements: Vec<String>,
    /// A hash of the columns before the first of the statements.
    columns: String,
}

pub(super) struct Intents {
    /// By table.
    saved: HashMap<String, Intent>,
    /// The tables whose intents the next commit makes needless.
    fulfilled: Vec<String>,
}

/// A name is spelt as the sink has it only while the sink has it.
fn spell(alteration: &Alteration) -> String {
    let spelt = match alteration {
        Alteration::Added(name) => format!("add {name}"),
        Alteration::Dropped(name) => format!("drop {name}"),
        Alteration::Renamed { from, to } => format!("rename {from} to {to}"),
        Alteration::Widened(name) => format!("widen {name}"),
    };
    spelt.to_lowercase()
}

impl Intents {
    pub fn read<S: Load>(writer: &mut SqlWriter<S>) -> Result<Self> {
        let parse = |Entry { table, value, .. }| match serde_json::from_str::<Intent>(&value) {
            Ok(intent) if intent.version == FORMAT_VERSION => Ok((table, intent)),
            _ => Err(Error::usage(format!("{table} was being altered by another release"))
                .with_hint("run that release until it has caught up")),
        };
        let entries = rowferry_core::Writer::entries(writer)?.into_iter().flatten();
        let saved = entries.filter(|entry| entry.name == INTENT).map(parse).collect::<Result<_>>()?;
        Ok(Self { saved, fulfilled: Vec::new() })
    }

    /// Whether the table may be ahead of the stream.
    pub fn has(&self, table: &TableId) -> bool {
        self.saved.contains_key(&table.to_string())
    }

    /// Whether statements of an earlier run wait to be [resumed](Self::resume).
    pub fn is_under_way(&self, table: &TableId) -> bool {
        let intent = self.saved.get(&table.to_string());
        intent.is_some_and(|intent| !intent.alterations.is_empty() && !intent.statements.is_empty())
    }

    /// Finishes what an earlier run began for the first of these alterations, and returns their number.
    pub fn resume<S: Load>(
        &mut self,
        link: &mut Link<'_, S>,
        id: &TableId,
        asked: &[Alteration],
    ) -> Result<usize> {
        let spelt: Vec<String> = asked.iter().map(spell).collect();
        let is_asked =
            |intent: &&Intent| !intent.alterations.is_empty() && spelt.starts_with(&intent.alterations);
        let Some(intent) = self.saved.get(&id.to_string()).filter(is_asked) else { return Ok(0) };
        let (count, has_run) = (intent.alterations.len(), intent.columns != columns(link, id)?);
        let statements = intent.statements.iter().skip(has_run.into()).cloned().collect();
        self.carry_out(link, id, &asked[..count], statements)?;
        Ok(count)
    }

    pub fn carry_out<S: Load>(
        &mut self,
        link: &mut Link<'_, S>,
        id: &TableId,
        alterations: &[Alteration],
        statements: Vec<String>,
    ) -> Result<()> {
        for done in 0..=statements.len() {
            let intent = Intent {
                version: FORMAT_VERSION,
                alterations: alterations.iter().map(spell).collect(),
                statements: statements[done..].to_vec(),
                columns: columns(link, id)?,
            };
            let value = serde_json::to_string(&intent).expect("texts and numbers have a JSON form");
            rowferry_core::Writer::record(
                link.writer,
                &[StateChange::Put(Entry { table: id.to_string(), name: INTENT.to_owned(), value })],
            )?;
            self.saved.insert(id.to_string(), intent);
            if let Some(statement) = statements.get(done) {
                failpoint("before alter");
                tracing::debug!("sink: {statement}");
                link.session()?.execute(statement)?;
                failpoint("after alter");
            }
        }
        self.fulfilled.push(id.to_string());
        Ok(())
    }

    pub fn take_fulfilled(&mut self) -> Vec<StateChange> {
        let forget = |table: String| {
            self.saved.remove(&table);
            StateChange::Forget { table: Some(table), prefix: INTENT }
        };
        self.fulfilled.drain(..).map(forget).collect()
    }

    /// The same alterations will be asked for again.
    pub fn keep_all(&mut self) {
        self.fulfilled.clear();
    }
}

fn columns<S: Load>(link: &mut Link<'_, S>, id: &TableId) -> Result<String> {
    let tables = link.session()?.tables(std::slice::from_ref(id))?;
    let columns = tables.iter().flat_map(|table| &table.columns);
    let described: Vec<String> =
        columns.map(|column| format!("{} {} {}", column.name, column.column_type, column.nullable)).collect();
    Ok(short_hash(described.iter().map(String::as_str)))
}
