//! Names for indexes and constraints, where the sink wants each to be the only one in its schema.

use std::collections::{BTreeSet, HashSet};

use rowferry_core::Result;
use rowferry_core::design::NameLimit;

use crate::plan::Task;
use crate::{Catalog, Dialect, TableId};

pub(super) struct Names {
    limit: NameLimit,
    /// By scope, in lower case.
    taken: HashSet<(String, String)>,
}

impl Names {
    pub fn look_up(session: &mut impl Catalog, tasks: &[Task<'_>]) -> Result<Self> {
        let mut names = Self { limit: session.dialect().features().name_limit, taken: HashSet::new() };
        let needs_names = |task: &&Task<'_>| {
            task.request.fit.as_ref().map(|fit| fit.design).is_some_and(|design| {
                design.key_name.is_some()
                    || !(design.indexes.is_empty()
                        && design.checks.is_empty()
                        && design.references.is_empty())
                    || design.columns.iter().any(|column| column.identity.is_some())
            })
        };
        let schemas: BTreeSet<&String> =
            tasks.iter().filter(needs_names).map(|task| &task.target.id.schema).collect();
        // A table that is replaced frees its names, where it is dropped before the new one gets them.
        let frees_names =
            |task: &&Task<'_>| task.request.recreates && session.dialect().features().transactional_ddl;
        let replaced: HashSet<&TableId> =
            tasks.iter().filter(frees_names).map(|task| &task.target.id).collect();
        for schema in schemas {
            for (name, table) in session.taken_names(schema)? {
                if !replaced.contains(&TableId { schema: schema.clone(), name: table }) {
                    names.reserve(schema, &name);
                }
            }
        }
        for Task { target, .. } in tasks {
            names.reserve(&target.id.schema, &target.id.name);
            names.reserve(&target.id.schema, &format!("{}_pkey", target.id.name));
        }
        Ok(names)
    }

    /// Returns whether the name was free.
    fn reserve(&mut self, scope: &str, name: &str) -> bool {
        self.taken.insert((scope.to_owned(), name.to_lowercase()))
    }

    /// The name itself if it is free in the schema; otherwise with the table's name before it.
    pub fn in_schema(&mut self, table: &TableId, name: &str) -> String {
        self.claim(&table.schema, table, name)
    }

    /// For what need only differ from the table's others of its `sort`.
    pub fn in_table(&mut self, table: &TableId, sort: &str, name: &str) -> String {
        self.claim(&format!("{table}\0{sort}"), table, name)
    }

    fn claim(&mut self, scope: &str, table: &TableId, name: &str) -> String {
        let (limit, prefixed) = (self.limit, format!("{}_{name}", table.name));
        let numbered = (2..).map(|number| format!("{prefixed}_{number}"));
        let candidates = [name.to_owned(), prefixed.clone()].into_iter().chain(numbered);
        candidates.map(|name| limit.fit(&name)).find(|name| self.reserve(scope, name)).unwrap_or_default()
    }
}

/// A name for what has none: the table, the columns and the ending.
pub(super) fn made_up<'a>(
    table: &'a TableId,
    columns: impl IntoIterator<Item = &'a str>,
    ending: &'a str,
) -> String {
    [table.name.as_str()].into_iter().chain(columns).chain([ending]).collect::<Vec<_>>().join("_")
}
