//! What decides how a sink table may be loaded.

use rowferry_core::Result;
use rowferry_sql::{Dialect, ForeignKey, LoadFacts, Rights, Session, Table, TableId};

use crate::catalog::{STORAGES, Storage, first_cells};
use crate::foreign_keys::{FOREIGN_KEY_COLUMNS, ONLY_FOREIGN_KEYS, Referrers, foreign_keys};
use crate::grants::Grants;
use crate::indexes::{Index, rebuildable, show_indexes};
use crate::many::PerTable;
use crate::protocol::{text, unless_denied, unless_refused};
use crate::session::MySql;

/// The engines whose tables hold their rows themselves, so that a twin is a table of its own.
const PLAIN_ENGINES: [&str; 3] = ["innodb", "myisam", "aria"];
/// What CREATE TABLE LIKE leaves out.
const NOT_COPIED: [&str; 3] = ["DATA DIRECTORY", "INDEX DIRECTORY", "TABLESPACE"];
const KEYS: PerTable<'_> =
    PerTable { rest: ONLY_FOREIGN_KEYS, ..PerTable::new("key_column_usage", FOREIGN_KEY_COLUMNS) };
const TRIGGERS: PerTable<'_> =
    PerTable { names: ["event_object_schema", "event_object_table"], ..PerTable::new("triggers", "1") };
const NUMBERED: PerTable<'_> =
    PerTable { rest: "AND extra LIKE '%auto_increment%'", ..PerTable::new("columns", "column_name") };

fn show_definition(table: String) -> String {
    format!("SHOW CREATE TABLE {table}")
}

/// What the catalog says about one stored table.
struct Gathered {
    storage: Storage,
    /// `None` if the user may not see it.
    definition: Option<String>,
    indexes: Vec<Index>,
    foreign_keys: Vec<ForeignKey>,
    references: Referrers,
    has_triggers: bool,
    /// The AUTO_INCREMENT column, with which some index must start.
    numbered: Vec<String>,
}

impl MySql {
    pub fn grants(&mut self) -> Result<Option<Grants>> {
        Ok(unless_refused(self.query("SHOW GRANTS"))?.map(|rows| Grants::parse(&first_cells(rows))))
    }

    pub fn gather_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        let grants = self.grants()?;
        let stored: Vec<&TableId> =
            tables.iter().filter(|table| table.is_stored).map(|table| &table.id).collect();
        let (views, statements) = ([STORAGES, KEYS, TRIGGERS, NUMBERED], [show_definition, show_indexes]);
        let mut gathered =
            self.foreseeing(&stored, &views, &statements, |session| session.gather(&stored))?.into_iter();
        let facts = |table: &Table| match table.is_stored.then(|| gathered.next()).flatten() {
            Some(gathered) => self.facts(&table.id, gathered, grants.as_ref()),
            None => LoadFacts::bare(Rights { truncate: false, ..self.rights(grants.as_ref(), &table.id) }),
        };
        Ok(tables.iter().map(facts).collect())
    }

    fn gather(&mut self, ids: &[&TableId]) -> Result<Vec<Gathered>> {
        let storages = self.storages(ids)?;
        let mut definitions = self.ask_each(ids, show_definition)?.into_iter();
        let mut indexes = self.indexes_of(ids)?.into_iter();
        let mut keys = self.per_table(ids, KEYS)?.into_iter();
        let triggers: Vec<bool> =
            self.per_table(ids, TRIGGERS)?.iter().map(|rows| !rows.is_empty()).collect();
        let (mut references, mut triggers) =
            (self.references_to(ids, &triggers)?.into_iter(), triggers.into_iter());
        let mut numbered = self.per_table(ids, NUMBERED)?.into_iter();
        let gathered = |storage| {
            let shown = unless_denied(definitions.next().transpose())?.flatten().unwrap_or_default();
            Ok(Gathered {
                storage,
                definition: shown.first().map(|row| text(row, 1).to_owned()),
                indexes: indexes.next().transpose()?.unwrap_or_default(),
                foreign_keys: foreign_keys(keys.next().unwrap_or_default()),
                references: references.next().unwrap_or_default(),
                has_triggers: triggers.next().unwrap_or_default(),
                numbered: first_cells(numbered.next().unwrap_or_default()),
            })
        };
        storages.into_iter().map(gathered).collect()
    }

    fn facts(&self, id: &TableId, gathered: Gathered, grants: Option<&Grants>) -> LoadFacts {
        let Gathered { storage, definition, indexes, foreign_keys, references, has_triggers, numbered } =
            gathered;
        let mut facts = LoadFacts { foreign_keys, has_triggers, ..LoadFacts::bare(self.rights(grants, id)) };
        let Referrers { seen: references, hidden } = references;
        let has_hidden_children = !hidden.is_empty();
        facts.hidden_referrers = hidden;
        facts.referenced_by = references.iter().filter(|key| key.child != *id).cloned().collect();
        facts.rights.truncate &= references.is_empty() && !has_hidden_children && !storage.is_versioned;
        facts.is_transactional = storage.is_transactional();
        facts.may_hide_triggers =
            !grants.is_some_and(|grants| grants.allow("TRIGGER", &id.schema, Some(&id.name)));

        let Some(definition) = definition.as_deref().filter(|_| facts.rights.manage_tables) else {
            return facts;
        };
        if storage.is_versioned || has_hidden_children {
            return facts;
        }
        if storage.engine == "innodb" {
            let children = facts.foreign_keys.iter().map(|key| key.child_columns.clone());
            let parents = references.iter().map(|key| key.parent_columns.clone());
            let needed: Vec<_> =
                children.chain(parents).chain((!numbered.is_empty()).then_some(numbered)).collect();
            facts.indexes = rebuildable(&self.dialect, id, definition, &indexes, &needed);
        }
        // MySQL gives the twin's checks new names.
        let loses_checks = !self.server().is_mariadb && definition.contains(" CHECK (");
        facts.is_replaceable = PLAIN_ENGINES.contains(&storage.engine.as_str())
            && !facts.may_hide_triggers
            && !facts.has_triggers
            && facts.foreign_keys.is_empty()
            && references.is_empty()
            && !loses_checks
            && !NOT_COPIED.iter().any(|clause| definition.contains(clause));
        let carry_on = |number| format!("ALTER TABLE {} AUTO_INCREMENT = {number}", self.dialect.table(id));
        facts.twin_setup.extend(next_number(definition).map(carry_on));
        facts
    }

    pub fn rights(&self, grants: Option<&Grants>, id: &TableId) -> Rights {
        let Some(grants) = grants else {
            return Rights { truncate: false, manage_tables: false, ..Rights::ALL };
        };
        let on_table = |privilege| grants.allow(privilege, &id.schema, Some(&id.name));
        let on_database = |privilege| grants.allow(privilege, &id.schema, None);
        Rights {
            select: on_table("SELECT"),
            insert: on_table("INSERT"),
            update: on_table("UPDATE"),
            delete: on_table("DELETE"),
            truncate: on_table("DROP"),
            manage_tables: ["CREATE", "ALTER", "DROP", "INSERT", "SELECT"].into_iter().all(on_database),
            // A temporary table goes into the connection's own database.
            create_temporary: (self.settings.database.as_ref().filter(|_| !self.server().is_oceanbase))
                .is_some_and(|database| grants.allow("CREATE TEMPORARY TABLES", database, None)),
        }
    }
}

/// The table's AUTO_INCREMENT counter, once it has moved.
fn next_number(definition: &str) -> Option<u64> {
    // OceanBase puts blanks around the sign.
    let options = definition.split('\n').find(|line| line.starts_with(") "))?.replace(" = ", "=");
    options.split(' ').find_map(|option| option.strip_prefix("AUTO_INCREMENT=")?.parse().ok())
}
