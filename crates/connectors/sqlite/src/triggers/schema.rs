//! What the schema table says about followed tables and their triggers.

use std::collections::{BTreeMap, HashMap};

use rowferry_core::change::SourceTable;
use rowferry_core::{Error, Result, short_hash, tokens};
use rowferry_sql::Dialect;
use rowferry_sql::triggers::{Look, Site, TableShape};
use serde::{Deserialize, Serialize};

use super::ddl::{RIVALS, TRIGGER_COUNT};
use crate::LEXIS;
use crate::connection::Connection;

/// Hashes of the statements that made a table and its unique indexes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Shape {
    table: String,
    unique_indexes: String,
}

impl Shape {
    pub fn mark(&self) -> String {
        short_hash([&*self.table, &*self.unique_indexes])
    }
}

impl TableShape for Shape {
    fn change_to(&self, now: &Self) -> Option<&'static str> {
        match () {
            _ if self.table != now.table => Some("it was altered"),
            _ if self.unique_indexes != now.unique_indexes => Some("its unique indexes were altered"),
            _ => None,
        }
    }
}

pub(super) struct Object {
    kind: String,
    pub name: String,
    pub table: String,
    pub sql: String,
}

impl Object {
    pub fn is_trigger(&self) -> bool {
        self.kind == "trigger"
    }

    /// Whether it can keep the triggers that fire after it from firing, and yet leave the row changed.
    fn can_cut_short(&self) -> bool {
        tokens(&self.sql, LEXIS).unwrap_or_default().windows(3).any(|words| {
            words[0].0.is("RAISE") && ["IGNORE", "FAIL"].iter().any(|action| words[2].0.is(action))
        })
    }
}

/// By the name in lower case of the table that they belong to, in the order of their making.
pub(super) struct Schema(HashMap<String, Vec<Object>>);

impl Schema {
    pub fn read(connection: &Connection) -> Result<Self> {
        let mut all: HashMap<String, Vec<Object>> = HashMap::new();
        for [kind, name, table, sql] in
            connection.records("SELECT type, name, tbl_name, sql FROM main.sqlite_schema ORDER BY rowid")?
        {
            all.entry(table.to_ascii_lowercase()).or_default().push(Object { kind, name, table, sql });
        }
        Ok(Self(all))
    }

    pub fn of(&self, table: &str) -> &[Object] {
        self.0.get(&table.to_ascii_lowercase()).map_or(&[], Vec::as_slice)
    }

    /// The user's triggers that are newer than ours, and so fire first.
    fn newer_triggers(&self, site: &Site, table: &SourceTable) -> impl Iterator<Item = &Object> + use<'_> {
        let stem = site.stem(table);
        let later = self.of(&table.name).iter().skip_while(move |object| !object.name.starts_with(&stem));
        later.filter(|object| object.is_trigger() && !object.name.starts_with("_rowferry_"))
    }

    pub fn has_newer_trigger(&self, site: &Site, table: &SourceTable) -> bool {
        self.newer_triggers(site, table).next().is_some()
    }

    pub fn look(&self, site: &Site, table: &SourceTable) -> Option<Look<Shape>> {
        let (objects, stem) = (self.of(&table.name), site.stem(table));
        let own =
            objects.iter().find(|own| own.name == table.name && matches!(&*own.kind, "table" | "view"))?;
        let statements = objects.iter().map(|object| &*object.sql);
        let mut unique: Vec<&str> = statements.filter(|sql| sql.starts_with("CREATE UNIQUE INDEX")).collect();
        unique.sort_unstable();
        let shape = Shape { table: short_hash([&*own.sql]), unique_indexes: short_hash(unique) };

        let rivals = self.of(&format!("{stem}{RIVALS}"));
        let ours = objects.iter().filter(|object| object.name.starts_with(&stem)).chain(rivals);
        let stamps: BTreeMap<String, String> =
            ours.map(|object| (object.name[stem.len()..].to_owned(), short_hash([&*object.sql]))).collect();
        Some(Look {
            triggers: (stamps.len() == TRIGGER_COUNT + 1).then_some(stamps),
            is_outdated: !rivals.iter().any(|object| object.sql.contains(&shape.mark()))
                || self.newer_triggers(site, table).any(Object::can_cut_short),
            refusal: (!own.sql.starts_with("CREATE TABLE")).then(|| {
                Error::usage("it is not an ordinary table, so no trigger sees its changes")
                    .with_selection_hint("leave it out")
            }),
            shape,
        })
    }

    /// Triggers come first, since they use the tables.
    pub fn drops(&self, dialect: &impl Dialect, is_unwanted: impl Fn(&Object) -> bool) -> Vec<String> {
        let mut unwanted: Vec<&Object> = self.0.values().flatten().filter(|own| is_unwanted(own)).collect();
        unwanted.sort_by_key(|object| (!object.is_trigger(), &object.name));
        let drop =
            |own: &Object| format!("DROP {} IF EXISTS {}", own.kind.to_uppercase(), dialect.quote(&own.name));
        unwanted.into_iter().map(drop).collect()
    }
}
