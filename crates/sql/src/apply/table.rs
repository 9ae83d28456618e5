//! A sink table that is open for changes.

use rowferry_core::change::{Row, SinkCascade};
use rowferry_core::{Column, Kind};

use super::ReplicaFacts;
use crate::{Dialect, LoadFacts, Table};

pub(super) struct Opened {
    pub table: Table,
    pub facts: LoadFacts,
    pub replica: ReplicaFacts,
    /// Quoted, for inserts.
    pub name: String,
    /// The same, for statements that look at its rows.
    pub scope: String,
    /// Those of the changes, in the types in which they come.
    pub columns: Vec<Column>,
    /// Quoted, one for each of `columns`.
    pub names: Vec<String>,
    /// Positions in `columns` of those by which a change names its row: all of them, if there is no key.
    pub sought: Vec<usize>,
    pub has_key: bool,
    pub is_journal: bool,
    /// Whether the sink itself refuses a second row with the same key.
    pub is_unique: bool,
    /// Whether an index finds a row by its key.
    pub is_indexed: bool,
    /// For each index that starts with any of `columns`, their positions.
    pub indexes: Vec<Vec<usize>>,
    /// Positions in `columns` of those that an UPDATE may not set.
    pub always_numbered: Vec<usize>,
    pub cascades: Vec<SinkCascade>,
}

impl Opened {
    pub fn key(&self) -> &[usize] {
        if self.has_key { &self.sought } else { &[] }
    }

    /// Whether a row holds nothing but the values that changes give, and nothing hangs on it.
    pub fn is_plain(&self) -> bool {
        self.table.columns.iter().filter(|column| !column.generated).count() == self.columns.len()
            && !self.replica.fires_triggers
            && self.facts.referenced_by.is_empty()
    }

    /// Makes an INSERT or an UPDATE fail on a conflict that the table would hide.
    pub fn strict(&self, dialect: &impl Dialect, statement: String) -> String {
        if self.facts.hides_conflicts { dialect.failing_on_conflict(statement) } else { statement }
    }

    /// Adds assignments that keep the engine from stamping the time on columns that an update leaves alone.
    pub fn keep_times(&self, assignments: &mut Vec<(String, String)>) {
        for (column, name) in self.columns.iter().zip(&self.names) {
            let is_stamped = matches!(column.kind(), Kind::Timestamp { .. } | Kind::Instant { .. });
            if is_stamped && assignments.iter().all(|(assigned, _)| assigned != name) {
                assignments.push((name.clone(), name.clone()));
            }
        }
    }

    pub fn update(
        &self,
        dialect: &impl Dialect,
        assignments: &[(String, String)],
        condition: &str,
    ) -> String {
        self.strict(dialect, format!("UPDATE {} SET {} WHERE {condition}", self.scope, set_list(assignments)))
    }
}

pub(super) fn set_list(assignments: &[(String, String)]) -> String {
    assignments.iter().map(|(column, value)| format!("{column} = {value}")).collect::<Vec<_>>().join(", ")
}

/// The positions of the cells that a row gives.
pub(super) fn given(row: Row<'_>) -> impl Iterator<Item = usize> {
    row.cells().enumerate().filter_map(|(position, cell)| cell.map(|_| position))
}

/// The cells at these positions, which rise.
pub(super) fn pick<'a>(row: Row<'a>, positions: &[usize]) -> impl Iterator<Item = Row<'a>> {
    let mut wanted = positions.iter().peekable();
    row.split().enumerate().filter_map(move |(position, cell)| wanted.next_if_eq(&&position).map(|_| cell))
}

/// Joins conditions in groups, since engines limit how deep an expression may be.
pub(super) fn all_of(conditions: &[String]) -> String {
    let groups: Vec<String> = conditions.chunks(100).map(|group| group.join(" AND ")).collect();
    if groups.len() == 1 { groups.concat() } else { format!("({})", groups.join(") AND (")) }
}
