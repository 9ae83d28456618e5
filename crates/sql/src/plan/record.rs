//! The table in the sink that says how to restore the indexes and constraints that a load has dropped.

use rowferry_core::{Error, Result, Step, StepKind};

use super::{OwnTable, Planner, run, step};
use crate::{Dialect, Rebuildable, Row, TableId};

const FORMAT_VERSION: &str = "1";

impl<D: Dialect> Planner<'_, D> {
    /// Records and drops `dropped` before the load, and plans their restoration for a failure. Returns the step
    /// that removes the record once they are rebuilt.
    ///
    /// The record is written first, so it is complete even where each DDL statement commits by itself.
    pub(super) fn drop_with_record(&mut self, dropped: &[&Rebuildable]) -> Option<Step> {
        if dropped.is_empty() {
            return None;
        }
        let (dialect, record) = (self.dialect, OwnTable::Record.id(&self.target.id));
        let row = |(number, index): (usize, &&Rebuildable)| {
            let [table, name, restore] =
                [&self.target.id.name, &index.name, &index.restore].map(|text| dialect.literal(text));
            format!("({number}, {FORMAT_VERSION}, {table}, {name}, {restore})")
        };
        let rows: Vec<String> = dropped.iter().enumerate().map(row).collect();
        let columns = "step integer PRIMARY KEY, format_version integer, table_name text, object_name text, restore_sql text";
        let options = dialect.table_options(&[], &[]);
        self.plan.before.extend([
            run(dialect.begin()),
            run(format!("CREATE TABLE {} ({columns}) {options}", dialect.table(&record)).trim_end()),
            run(format!("INSERT INTO {} VALUES\n  {}", dialect.table(&record), rows.join(",\n  "))),
        ]);
        self.plan.before.extend(dropped.iter().rev().map(|index| run(&index.drop)).chain([run("COMMIT")]));
        self.plan.undo.extend(dropped.iter().map(|index| restore(index.name.clone(), &index.restore)));
        self.plan.undo.push(run(self.drop_table(&record)));
        Some(run(self.drop_table(&record)))
    }
}

fn restore(name: String, statement: &str) -> Step {
    step(statement, StepKind::Restore { name })
}

pub(crate) fn select_record(dialect: &impl Dialect, record: &TableId) -> String {
    format!("SELECT format_version, object_name, restore_sql FROM {} ORDER BY step", dialect.table(record))
}

pub(crate) fn read_record(rows: Vec<Row>, record: &TableId) -> Result<Vec<Step>> {
    let read = |row: Row| match row.as_slice() {
        [Some(version), Some(name), Some(statement)] if version == FORMAT_VERSION => {
            Ok(restore(name.clone(), statement))
        }
        _ => Err(Error::usage(format!("{record} is not in a format that this release reads"))
            .with_hint("run the release that wrote it, or run its statements yourself and drop it")),
    };
    rows.into_iter().map(read).collect()
}
