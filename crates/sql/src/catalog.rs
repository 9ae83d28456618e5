//! What a database's catalog says about a table.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

use rowferry_core::{Case, Column, Error, Listed, Name, Result, Spelling, TableName, split_list};

use crate::{Catalog, Dialect};

/// A table's name exactly as it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableId {
    pub schema: String,
    pub name: String,
}

impl TableId {
    /// Another table of the same schema.
    pub fn sibling(&self, name: String) -> Self {
        Self { schema: self.schema.clone(), name }
    }
}

impl fmt::Display for TableId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct Table {
    pub id: TableId,
    /// Every column that holds data, hidden ones included.
    pub columns: Vec<Column>,
    /// Positions of the primary key's columns, in key order.
    pub key: Vec<usize>,
    /// For a source without a primary key, the same of a unique index whose columns take no NULL.
    pub unique_key: Vec<usize>,
    /// False for a view or a foreign table, which is never sliced.
    pub is_stored: bool,
    /// Whether its columns are computed from other tables, even if it stores them.
    pub is_view: bool,
    /// See [`Relation::identity`](rowferry_core::Relation::identity).
    pub identity: String,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
    /// Whether other tables inherit from it, so that their rows show in it too.
    pub has_heirs: bool,
    /// Why this user cannot read all of its rows, if the catalog tells.
    pub unreadable: Option<Error>,
}

impl Table {
    /// The columns that tell its rows apart, if any do.
    pub fn slicing_key(&self) -> &[usize] {
        if self.key.is_empty() { &self.unique_key } else { &self.key }
    }

    /// For each column of a query on it, the table's column that it is. Drivers disagree on this, so the query's own
    /// words decide, and only a plain name counts.
    pub fn origins(&self, dialect: &impl Dialect, query: &str, labels: &[&str]) -> Vec<Option<usize>> {
        let from = format!("FROM {}", dialect.table(&self.id));
        let list =
            query.strip_prefix("SELECT ").and_then(|rest| rest.split_once(&from)).unwrap_or_default().0;
        let (names, case) =
            (self.columns.iter().map(|column| column.name.as_str()), dialect.features().default_case);
        let named =
            |item: &&str| Name::parse(item, Spelling::Folded).find(names.clone(), case).ok().flatten();
        let origins: Vec<Option<usize>> = match &split_list(list, ',')[..] {
            ["*"] => (0..self.columns.len()).map(Some).collect(),
            items => items.iter().map(named).collect(),
        };
        let origin = |(position, label): (usize, &&str)| {
            let origin = (origins.len() == labels.len()).then(|| origins[position])??;
            (self.columns[origin].name.to_lowercase() == label.to_lowercase()).then_some(origin)
        };
        labels.iter().enumerate().map(origin).collect()
    }

    /// The table as a statement that looks at its rows names it.
    pub(crate) fn scope(&self, dialect: &impl Dialect, own_rows_only: bool) -> String {
        format!("{}{}", if own_rows_only && self.has_heirs { "ONLY " } else { "" }, dialect.table(&self.id))
    }
}

#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub column: Column,
    /// The position of the described table's column that this one repeats unchanged.
    pub origin: Option<usize>,
}

/// An index or constraint that can be dropped and made again exactly as it was.
#[derive(Clone, Debug)]
pub struct Rebuildable {
    pub name: String,
    pub drop: String,
    /// Takes effect whole or not at all.
    pub restore: String,
}

#[derive(Clone, Debug)]
pub struct ForeignKey {
    pub name: String,
    pub child: TableId,
    pub child_columns: Vec<String>,
    pub parent: TableId,
    pub parent_columns: Vec<String>,
    /// Whether it lets a parent row be missing until the commit.
    pub is_deferred: bool,
    /// Present where checking all rows at once beats checking each.
    pub rebuild: Option<Rebuildable>,
    /// In its place for a key that binds only new rows, and so is restored without a look at any.
    pub unchecked: Option<Rebuildable>,
}

impl ForeignKey {
    pub(crate) fn droppable(&self) -> Option<&Rebuildable> {
        self.rebuild.as_ref().or(self.unchecked.as_ref())
    }
}

/// What the user may do to a table, or beside it. Where a catalog cannot tell, say yes: the statement will.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    pub select: bool,
    pub insert: bool,
    pub update: bool,
    pub delete: bool,
    /// Also false where the table itself does not allow it.
    pub truncate: bool,
    /// Create, rename and drop tables in the same schema.
    pub manage_tables: bool,
    pub create_temporary: bool,
}

impl Rights {
    pub const ALL: Rights = Rights {
        select: true,
        insert: true,
        update: true,
        delete: true,
        truncate: true,
        manage_tables: true,
        create_temporary: true,
    };
}

/// A counter that numbers a column's new rows, and that the user may not set.
#[derive(Clone, Debug)]
pub struct GuardedCounter {
    pub column: String,
    /// The statement that gives the right.
    pub grant: String,
    /// A query for a key that the counter may give out again; `None` if the user cannot read the keys.
    pub overrun: Option<String>,
    /// Where the counter cannot be read, a further condition that spares the keys up to the table's present ones.
    pub unless_old: Option<String>,
}

impl GuardedCounter {
    pub(crate) fn problem(&self, table: &TableId) -> String {
        format!(
            "the user may not set the sequence of {table}.{}, so new rows could get copied keys",
            self.column
        )
    }
}

/// A foreign key to a table, of which the user can see no more than this.
#[derive(Clone, Debug)]
pub struct HiddenKey {
    /// `None` if not even that can be seen.
    pub child: Option<TableId>,
    /// Whether deleting a parent row changes the child's rows.
    pub acts_on_delete: bool,
}

impl HiddenKey {
    pub(crate) fn refusal(&self, action: &str, parent: &TableId) -> Error {
        let (child, grant) = match &self.child {
            Some(child) => (child.to_string(), format!("SELECT ON {child}")),
            None => ("a table".to_owned(), "PROCESS ON *.*".to_owned()),
        };
        Error::usage(format!(
            "cannot {action} {parent}: {child} refers to it by a foreign key that the user cannot see"
        ))
        .with_hint(format!("use --mode incremental, or GRANT {grant} to the sink's user"))
    }
}

/// What decides how a sink table is loaded.
#[derive(Clone, Debug)]
pub struct LoadFacts {
    pub rights: Rights,
    /// In the order of rebuilding. Leaves out what the user may not drop, and what others depend on.
    pub indexes: Vec<Rebuildable>,
    /// The table's own foreign keys.
    pub foreign_keys: Vec<ForeignKey>,
    /// Its own foreign keys that nothing checks during a load: the engine never does, or their parent is recreated.
    pub idle_keys: Vec<ForeignKey>,
    /// The foreign keys of other tables that refer to it.
    pub referenced_by: Vec<ForeignKey>,
    pub hidden_referrers: Vec<HiddenKey>,
    pub has_triggers: bool,
    /// Whether the user lacks the right to see them.
    pub may_hide_triggers: bool,
    /// Whether its constraints may drop or replace a conflicting row instead of failing.
    pub hides_conflicts: bool,
    /// Whether a rollback undoes writes to it.
    pub is_transactional: bool,
    /// Whether nothing is lost if a table made by [`Dialect::create_like`] takes its place.
    pub is_replaceable: bool,
    /// Statements on the table that give such a twin what it would lack, such as the next automatic number.
    pub twin_setup: Vec<String>,
    /// Each column's default, where an UPDATE cannot ask for it by the word DEFAULT.
    pub defaults: Vec<(String, String)>,
    /// Statements that move its sequences past the keys in it.
    pub sequence_updates: Vec<String>,
    pub guarded_counters: Vec<GuardedCounter>,
}

impl LoadFacts {
    /// A plain table with nothing on it, or one that does not exist yet.
    pub fn bare(rights: Rights) -> Self {
        Self {
            rights,
            indexes: Vec::new(),
            foreign_keys: Vec::new(),
            idle_keys: Vec::new(),
            referenced_by: Vec::new(),
            hidden_referrers: Vec::new(),
            has_triggers: false,
            may_hide_triggers: false,
            hides_conflicts: false,
            is_transactional: true,
            is_replaceable: false,
            twin_setup: Vec::new(),
            defaults: Vec::new(),
            sequence_updates: Vec::new(),
            guarded_counters: Vec::new(),
        }
    }
}

/// The existing table that a user's name means.
pub(crate) fn find_table(session: &mut impl Catalog, name: &TableName) -> Result<Option<TableId>> {
    let schema = name.schema.as_ref().map(|schema| schema.text.as_str());
    choose(session.find_tables(schema, &name.table.text)?, name, session.dialect().features().default_case)
}

/// The same for many names, from one listing for each schema.
pub(crate) fn find_tables(
    session: &mut impl Catalog,
    names: &[&TableName],
) -> Result<Vec<Result<Option<TableId>>>> {
    if let [name] = names {
        return Ok(vec![find_table(session, name)]);
    }
    let features = session.dialect().features();
    let mut listings: HashMap<Option<&str>, HashMap<String, Vec<Listed>>> = HashMap::new();
    let mut found = Vec::new();
    for name in names {
        let schema = name.schema.as_ref().map(|schema| schema.text.as_str());
        let listed_schema = schema.filter(|_| !features.has_schemas);
        let listing = match listings.entry(listed_schema) {
            Entry::Occupied(listing) => listing.into_mut(),
            Entry::Vacant(vacant) => {
                let by_name = vacant.insert(HashMap::new());
                for listed in session.list_tables(listed_schema)? {
                    by_name.entry(listed.name.to_lowercase()).or_default().push(listed);
                }
                by_name
            }
        };
        let similar = listing.get(&name.table.text.to_lowercase()).into_iter().flatten();
        let reached = similar.filter(|listed| schema.is_some() || listed.is_visible);
        let ids = reached.map(|listed| TableId { schema: listed.schema.clone(), name: listed.name.clone() });
        found.push(choose(ids.collect(), name, features.default_case));
    }
    Ok(found)
}

/// Chooses among tables whose names differ from `name` only by case.
fn choose(mut found: Vec<TableId>, name: &TableName, default_case: Option<Case>) -> Result<Option<TableId>> {
    if let Some(schema) = &name.schema {
        let mut schemas: Vec<String> = found.iter().map(|id| id.schema.clone()).collect();
        schemas.sort();
        schemas.dedup();
        let chosen = schema.find(schemas.iter().map(String::as_str), default_case)?;
        found.retain(|id| chosen.is_some_and(|position| id.schema == schemas[position]));
    }
    let chosen = name.table.find(found.iter().map(|id| id.name.as_str()), default_case)?;
    Ok(chosen.map(|position| found.swap_remove(position)))
}

pub(crate) fn no_such_table(name: &TableName) -> Error {
    Error::usage(format!("the table {name} does not exist"))
        .with_hint("check its name, its schema and the database in the URL")
}
