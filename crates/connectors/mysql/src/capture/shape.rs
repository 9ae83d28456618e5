//! All that the stream must know of a table, at one place in the log.

use std::fmt;

use rowferry_core::change::{Cascade, Definition, SourceTable};
use rowferry_core::design::Action;
use rowferry_core::{Charset, Column, Relation};
use rowferry_sql::TableId;
use serde::{Deserialize, Serialize};

use crate::server::Server;
use crate::types::{self, Declared};

/// A table's name, in lower case if the server ignores case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub schema: String,
    pub table: String,
}

impl Name {
    pub fn new(schema: &str, table: &str, server: &Server) -> Self {
        Self { schema: Self::folded(schema, server), table: Self::folded(table, server) }
    }

    pub fn folded(name: &str, server: &Server) -> String {
        if server.folds_names { name.to_lowercase() } else { name.to_owned() }
    }

    pub fn id(&self) -> TableId {
        TableId { schema: self.schema.clone(), name: self.table.clone() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.schema, self.table)
    }
}

/// Whether two names of columns or constraints mean the same one.
pub fn same_name(left: &str, right: &str) -> bool {
    left == right || left.to_lowercase() == right.to_lowercase()
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Field {
    pub name: String,
    /// As [`Declared`] reads it.
    pub declaration: String,
    #[serde(skip_serializing_if = "is_false")]
    pub nullable: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub has_default: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub is_generated: bool,
    /// Whether it is AUTO_INCREMENT.
    #[serde(skip_serializing_if = "is_false")]
    pub is_numbered: bool,
    /// Whether it is the ROW END of a versioned table.
    #[serde(skip_serializing_if = "is_false")]
    pub ends_version: bool,
    /// Present if the catalog may have garbled the declaration's labels: those that are known for sure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sure_labels: Option<Vec<Option<String>>>,
}

impl Field {
    /// Its collation, if that can call two of its values equal. A CHAR has no trailing spaces to ignore.
    fn loose_collation(&self) -> Option<&str> {
        let Declared { name, collation, .. } = Declared::parse(&self.declaration);
        let is_exact = |collation: &&str| {
            collation.ends_with("_bin")
                && (name == "char" || collation.contains("_nopad_") || collation.contains("_0900_"))
        };
        collation.filter(|collation| matches!(name, "char" | "varchar") && !is_exact(collation))
    }

    pub fn labels(&self) -> Vec<Option<String>> {
        let declared = || Declared::parse(&self.declaration).labels().into_iter().map(Some).collect();
        self.sure_labels.clone().unwrap_or_else(declared)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule(String);

impl Rule {
    pub fn new(words: String) -> Self {
        Self(words.to_uppercase())
    }

    pub fn action(&self) -> Action {
        Action::of(&self.0)
    }

    /// Whether it changes the child's rows.
    pub fn acts(&self) -> bool {
        matches!(self.action(), Action::Cascade | Action::SetNull)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: Name,
    /// Empty stands for the parent's primary key.
    pub parent_columns: Vec<String>,
    pub on_delete: Rule,
    pub on_update: Rule,
}

impl ForeignKey {
    pub fn acts(&self) -> bool {
        self.on_delete.acts() || self.on_update.acts()
    }

    pub fn targets<'a>(&'a self, parent: &'a Shape) -> &'a [String] {
        if self.parent_columns.is_empty() { &parent.key } else { &self.parent_columns }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub fields: Vec<Field>,
    /// The primary key.
    pub key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    /// What a column of text gets unless it names its own.
    pub collation: String,
    pub is_versioned: bool,
    /// Whether MariaDB may keep a hash for one of its unique keys, in a hidden column.
    pub may_hash: bool,
}

/// A table whose changes can cascade to a followed one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub name: Name,
    /// Absent if it does not exist, or is not known.
    pub shape: Option<Shape>,
}

impl Shape {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| same_name(&field.name, name))
    }

    pub fn positions(&self, names: &[String]) -> Option<Vec<usize>> {
        names.iter().map(|name| self.position(name)).collect()
    }

    /// The tables whose changes can cascade to this one, each once.
    pub fn acting_parents(&self) -> Vec<Name> {
        let mut names = Vec::new();
        for key in self.foreign_keys.iter().filter(|key| key.acts()) {
            if !names.contains(&key.parent) {
                names.push(key.parent.clone());
            }
        }
        names
    }

    fn spelt(&self, names: &[String]) -> Vec<String> {
        let own =
            |name: &String| self.position(name).map_or(name, |position| &self.fields[position].name).clone();
        names.iter().map(own).collect()
    }

    fn cascade(&self, key: &ForeignKey, parent: Option<&Shape>) -> Cascade {
        let parent_columns =
            parent.map_or(key.parent_columns.clone(), |parent| parent.spelt(key.targets(parent)));
        let passes_on = |above: &ForeignKey| {
            let is_target = |column: &String| parent_columns.iter().any(|target| same_name(target, column));
            let rekeys = above.on_update.acts() || above.on_delete.action() == Action::SetNull;
            above.on_delete.action() == Action::Cascade && key.on_delete.acts()
                || rekeys && key.on_update.acts() && above.columns.iter().any(is_target)
        };
        let positions = self.positions(&key.columns).unwrap_or_default();
        Cascade {
            loose_columns: (positions.into_iter().map(|position| &self.fields[position]))
                .filter_map(|field| Some((field.name.clone(), types::spelt_out(field.loose_collation()?))))
                .collect(),
            is_chained: parent.is_some_and(|parent| parent.foreign_keys.iter().any(passes_on)),
            columns: self.spelt(&key.columns),
            parent: SourceTable { schema: key.parent.schema.clone(), name: key.parent.table.clone() },
            parent_columns,
            on_delete: key.on_delete.action(),
            on_update: key.on_update.action(),
        }
    }

    pub fn is_chained_to(&self, parent: &Parent) -> bool {
        let mut keys = self.foreign_keys.iter().filter(|key| key.parent == parent.name);
        keys.any(|key| self.cascade(key, parent.shape.as_ref()).is_chained)
    }

    pub fn definition(
        &self,
        table: &SourceTable,
        parents: &[Parent],
        server: &Server,
        charset: Option<Charset>,
    ) -> Definition {
        let column = |field: &Field| {
            let mut column_type = types::source_type(&field.declaration, server);
            if let Some(charset) = charset.filter(|_| types::is_latin1(&column_type)) {
                types::relabel(&mut column_type, charset);
            }
            let &Field { nullable, has_default, is_generated: generated, .. } = field;
            Column { name: field.name.clone(), column_type, nullable, has_default, generated }
        };
        let mut key = self.positions(&self.key).unwrap_or_default();
        key.retain(|&position| !self.fields[position].ends_version);
        let cascade = |key: &ForeignKey| {
            let parent = parents.iter().find(|parent| parent.name == key.parent);
            self.cascade(key, parent.and_then(|parent| parent.shape.as_ref()))
        };
        let hidden = self.foreign_keys.iter().filter(|key| key.acts() && !server.logs_cascades);
        Definition {
            relation: Relation {
                label: table.to_string(),
                table: Some(table.name.clone()),
                schema: Some(table.schema.clone()),
                columns: self.fields.iter().map(column).collect(),
                key,
                enforces_key: true,
                ..Relation::default()
            },
            cascades: hidden.map(cascade).collect(),
            ..Definition::default()
        }
    }
}
