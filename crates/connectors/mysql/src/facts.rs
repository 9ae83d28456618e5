//! What decides how a sink table may be loaded.

use rowferry_core::Result;
use rowferry_sql::{Dialect, ForeignKey, LoadFacts, Rights, Row, Session, Table, TableId};

use crate::catalog::first_cells;
use crate::grants::Grants;
use crate::indexes::rebuildable;
use crate::protocol::{text, unless_denied, unless_refused};
use crate::session::MySql;

/// The engines whose tables hold their rows themselves, so that a twin is a table of its own.
const PLAIN_ENGINES: [&str; 3] = ["innodb", "myisam", "aria"];
/// What CREATE TABLE LIKE leaves out.
const NOT_COPIED: [&str; 3] = ["DATA DIRECTORY", "INDEX DIRECTORY", "TABLESPACE"];

impl MySql {
    pub fn facts(&mut self, id: &TableId, table: Option<&Table>) -> Result<LoadFacts> {
        let grants = unless_refused(self.query("SHOW GRANTS"))?.map(|rows| Grants::parse(&first_cells(rows)));
        let mut facts = LoadFacts::bare(self.rights(grants.as_ref(), id));
        if table.is_none_or(|table| !table.is_stored) {
            facts.rights.truncate = false;
            return Ok(facts);
        }
        let storage = self.storage(id)?;
        let shown = unless_denied(self.query(&format!("SHOW CREATE TABLE {}", self.dialect.table(id))))?;
        let definition = shown.as_ref().and_then(|rows| rows.first()).map(|row| text(row, 1));
        if definition.is_none_or(|definition| definition.contains("FOREIGN KEY")) {
            facts.foreign_keys = self.foreign_keys(&self.about(id))?;
        }
        let references = self.references_to(id)?;
        let has_hidden_children = references.is_none();
        let references = references.unwrap_or_default();
        facts.referenced_by = references.iter().filter(|key| key.child != *id).cloned().collect();
        facts.rights.truncate &= references.is_empty() && !has_hidden_children && !storage.is_versioned;
        facts.is_transactional = storage.is_transactional();
        facts.has_triggers = self.has_triggers(id)?;

        let Some(definition) = definition.filter(|_| facts.rights.manage_tables) else { return Ok(facts) };
        if storage.is_versioned || has_hidden_children {
            return Ok(facts);
        }
        if storage.engine == "innodb" {
            let children = facts.foreign_keys.iter().map(|key| key.child_columns.clone());
            let parents = references.iter().map(|key| key.parent_columns.clone());
            let needed: Vec<_> =
                children.chain(parents).chain(self.numbered_column(id, definition)?).collect();
            let indexes = self.indexes(id)?;
            facts.indexes = rebuildable(&self.dialect, id, definition, &indexes, &needed);
        }
        let sees_triggers = grants.is_some_and(|grants| grants.allow("TRIGGER", &id.schema, Some(&id.name)));
        // MySQL gives the twin's checks new names.
        let loses_checks = !self.server().is_mariadb && definition.contains(" CHECK (");
        facts.is_replaceable = PLAIN_ENGINES.contains(&storage.engine.as_str())
            && sees_triggers
            && !facts.has_triggers
            && facts.foreign_keys.is_empty()
            && references.is_empty()
            && !loses_checks
            && !NOT_COPIED.iter().any(|clause| definition.contains(clause));
        let carry_on = |number| format!("ALTER TABLE {} AUTO_INCREMENT = {number}", self.dialect.table(id));
        facts.twin_setup.extend(next_number(definition).map(carry_on));
        Ok(facts)
    }

    fn rights(&self, grants: Option<&Grants>, id: &TableId) -> Rights {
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
            create_temporary: (self.settings.database.as_ref())
                .is_some_and(|database| grants.allow("CREATE TEMPORARY TABLES", database, None)),
        }
    }

    /// The foreign keys that point at the table, its own included; `None` if the user cannot see them all.
    fn references_to(&mut self, id: &TableId) -> Result<Option<Vec<ForeignKey>>> {
        let known_count = self.count_references_quickly(id)?;
        if known_count == Some(0) {
            return Ok(Some(Vec::new()));
        }
        let [schema, name] = [&id.schema, &id.name].map(|name| self.dialect.literal(name));
        let mut keys = self.foreign_keys(&format!(
            "referenced_table_schema = {schema} AND referenced_table_name = {name} \
             AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
        ))?;
        keys.retain(|key| key.parent == *id);
        Ok(Some(keys).filter(|keys| !keys.is_empty() || known_count.is_none()))
    }

    /// Without a data dictionary, information_schema finds references by opening every table on the server.
    /// InnoDB's own list is quick, but needs PROCESS and encodes all but plain names.
    fn count_references_quickly(&mut self, id: &TableId) -> Result<Option<usize>> {
        let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if self.server().is_mysql_from([8, 0, 0]) || !is_plain(&id.schema) || !is_plain(&id.name) {
            return Ok(None);
        }
        let reply = unless_refused(self.connection.run(&format!(
            "SELECT 1 FROM information_schema.innodb_sys_foreign WHERE BINARY ref_name = '{}/{}'",
            id.schema, id.name
        )))?;
        Ok(reply.filter(|reply| reply.warning_count == 0).map(|reply| reply.rows.len()))
    }

    fn foreign_keys(&mut self, condition: &str) -> Result<Vec<ForeignKey>> {
        let mut rows = self.query(&format!(
            "SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, \
             referenced_table_name, referenced_column_name FROM information_schema.key_column_usage \
             WHERE {condition} AND referenced_table_name IS NOT NULL ORDER BY ordinal_position"
        ))?;
        rows.sort_by(|left, right| left.iter().take(3).cmp(right.iter().take(3)));
        let key = |parts: &[Row]| {
            let cell = |position| text(&parts[0], position).to_owned();
            let cells = |position| parts.iter().map(|part| text(part, position).to_owned()).collect();
            ForeignKey {
                name: cell(2),
                child: TableId { schema: cell(0), name: cell(1) },
                child_columns: cells(3),
                parent: TableId { schema: cell(4), name: cell(5) },
                parent_columns: cells(6),
                is_deferred: false,
                // Adding a checked foreign key copies the table, which is slower than loading through it.
                rebuild: None,
            }
        };
        Ok(rows.chunk_by(|left, right| left.iter().take(3).eq(right.iter().take(3))).map(key).collect())
    }

    fn has_triggers(&mut self, id: &TableId) -> Result<bool> {
        let [schema, name] = [&id.schema, &id.name].map(|name| self.dialect.literal(name));
        let query = format!(
            "SELECT 1 FROM information_schema.triggers \
             WHERE event_object_schema = {schema} AND event_object_table = {name}"
        );
        Ok(!self.query(&query)?.is_empty())
    }

    /// The AUTO_INCREMENT column, with which some index must start.
    fn numbered_column(&mut self, id: &TableId, definition: &str) -> Result<Option<Vec<String>>> {
        if !definition.contains("AUTO_INCREMENT") {
            return Ok(None);
        }
        let query = format!(
            "SELECT column_name FROM information_schema.columns WHERE {} AND extra LIKE '%auto_increment%'",
            self.about(id)
        );
        Ok(Some(first_cells(self.query(&query)?)).filter(|columns| !columns.is_empty()))
    }
}

/// The table's AUTO_INCREMENT counter, once it has moved.
fn next_number(definition: &str) -> Option<u64> {
    let options = definition.split('\n').find(|line| line.starts_with(") ENGINE="))?;
    options.split(' ').find_map(|option| option.strip_prefix("AUTO_INCREMENT=")?.parse().ok())
}
