//! What stands on a sink table, and which of it can be dropped and made again exactly as it was.

use rowferry_core::Result;
use rowferry_sql::{Dialect, ForeignKey, LoadFacts, Rebuildable, Rights, Row, Session, Table, TableId};

use crate::catalog::{literal, regclass};
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, is_true, number, text};

/// Separates the column names of a key.
const SEPARATOR: &str = "\u{1}";

impl Postgres {
    pub fn gather_load_facts(&mut self, id: &TableId, table: Option<&Table>) -> Result<LoadFacts> {
        let place = format!(
            "has_schema_privilege({}, 'CREATE'), has_database_privilege(current_database(), 'TEMP')",
            literal(&id.schema)
        );
        let at = |row: &Row| Rights {
            manage_tables: is_true(row, 0),
            create_temporary: is_true(row, 1),
            ..Rights::ALL
        };
        let Some(table) = table else {
            return Ok(LoadFacts::bare(at(&self.row(&format!("SELECT {place}"))?)));
        };
        let (oid, storage) = (regclass(id), self.storage_of(id));
        let row = self.row(&format!(
            "SELECT {place}, has_any_column_privilege(oid, 'SELECT'), has_any_column_privilege(oid, 'INSERT'), \
                    has_any_column_privilege(oid, 'UPDATE'), has_table_privilege(oid, 'DELETE'), \
                    has_table_privilege(oid, 'TRUNCATE'), relhastriggers OR relhassubclass, \
                    pg_has_role(relowner, 'USAGE') AND NOT relispartition AND current_setting('default_tablespace') = '' \
             FROM pg_class WHERE oid = {oid}"
        ))?;
        let mut facts = LoadFacts::bare(Rights {
            select: is_true(&row, 2),
            insert: is_true(&row, 3),
            update: is_true(&row, 4),
            delete: is_true(&row, 5),
            truncate: is_true(&row, 6) && table.is_stored,
            ..at(&row)
        });
        let held = self.held_tables()?;
        let is_held = held.contains(&storage.oid);
        facts.rights.truncate &= !(is_held && facts.rights.delete);
        let may_drop = is_true(&row, 8)
            && storage.is_ordinary
            && !storage.has_children
            && !is_held
            && !self.is_published(id)?;
        // Foreign keys work by triggers, so a table without any has neither.
        if is_true(&row, 7) {
            let query = format!(
                "SELECT FROM pg_trigger WHERE tgrelid = {oid} AND NOT tgisinternal AND tgenabled IN ('O', 'A')"
            );
            facts.has_triggers = !self.query(&query)?.is_empty();
            self.add_foreign_keys(id, may_drop, &held, &mut facts)?;
        }
        if may_drop {
            facts.indexes = self.indexes(id)?;
        }
        if table.columns.iter().any(|column| column.has_default) {
            facts.sequence_updates = self.sequence_updates(id)?;
        }
        Ok(facts)
    }

    /// Tables that a waiting transaction has locked, such as this run's own source. To ask for all of one
    /// would only stall, along with everyone who queues behind the request.
    fn held_tables(&mut self) -> Result<Vec<u32>> {
        let rows = self.query(
            "SELECT relation FROM pg_lock_status() l, pg_stat_get_activity(l.pid) a \
             WHERE relation >= 16384 AND l.pid <> pg_backend_pid() AND \
               database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
               AND (state = 'idle in transaction' OR application_name = 'rowferry')",
        )?;
        Ok(rows.iter().map(|row| number(row, 0)).collect())
    }

    /// Without its key, a published table's subscribers could not follow it.
    fn is_published(&mut self, id: &TableId) -> Result<bool> {
        let (schema, name) = (literal(&id.schema), literal(&id.name));
        let query =
            format!("SELECT FROM pg_publication_tables WHERE schemaname = {schema} AND tablename = {name}");
        Ok(!self.query("SELECT FROM pg_publication LIMIT 1")?.is_empty() && !self.query(&query)?.is_empty())
    }

    /// Runs a query with every name in the definitions that it prints fully qualified.
    fn definitions(&mut self, query: &str) -> Result<Vec<Row>> {
        self.query(&format!("SET LOCAL search_path = pg_catalog; {query}"))
    }

    /// Leaves out any index with a property that its printed definition lacks, or that something depends on.
    fn indexes(&mut self, id: &TableId) -> Result<Vec<Rebuildable>> {
        let rows = self.definitions(&format!(
            "SELECT c.relname, pg_get_indexdef(c.oid), obj_description(c.oid, 'pg_class'), \
                    k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint') \
             FROM pg_index i JOIN pg_class c ON c.oid = indexrelid \
             LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.conrelid = indrelid AND k.contype IN ('p', 'u', 'x') \
             WHERE indrelid = {} AND indisvalid AND NOT indisreplident AND NOT indisclustered AND c.reltablespace = 0 \
               AND (k.oid IS NULL OR c.reloptions IS NULL) \
               AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attstattarget >= 0) \
               AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid) \
               AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_constraint'::regclass AND refobjid = k.oid AND deptype <> 'i') \
             ORDER BY NOT indisprimary, NOT indisunique, c.oid",
            regclass(id)
        ))?;
        let index = |row: &Row| {
            let name = PostgresDialect.table(&id.sibling(text(row, 0).to_owned()));
            let mut index = match &row[3] {
                Some(constraint_name) => constraint(id, constraint_name, text(row, 4), &row[5]),
                None => Rebuildable {
                    name: text(row, 0).to_owned(),
                    drop: format!("DROP INDEX {name}"),
                    restore: text(row, 1).to_owned(),
                },
            };
            index.restore.extend(
                row[2].iter().map(|comment| format!("; COMMENT ON INDEX {name} IS {}", literal(comment))),
            );
            index
        };
        Ok(rows.iter().map(index).collect())
    }

    fn add_foreign_keys(
        &mut self,
        id: &TableId,
        may_drop: bool,
        held: &[u32],
        facts: &mut LoadFacts,
    ) -> Result<()> {
        let names = |table: &str, numbers: &str| {
            format!(
                "(SELECT string_agg(attname, '{SEPARATOR}' ORDER BY position) FROM unnest({numbers}) WITH ORDINALITY AS part(number, position) \
                  JOIN pg_attribute ON attrelid = {table} AND attnum = number)"
            )
        };
        let rows = self.definitions(&format!(
            "WITH RECURSIVE tree(oid) AS (SELECT {oid}::oid UNION SELECT inhrelid FROM pg_inherits, tree WHERE inhparent = oid) \
             SELECT conname, cn.nspname, c.relname, {}, pn.nspname, p.relname, {}, \
                    pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), confrelid, \
                    convalidated AND has_table_privilege(confrelid, 'REFERENCES') AND has_schema_privilege(pn.oid, 'USAGE'), \
                    condeferred AND confdeltype = 'a' \
             FROM pg_constraint k \
             JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace \
             JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace \
             WHERE contype = 'f' AND (conrelid = {oid} AND conparentid = 0 \
                   OR confrelid IN (TABLE tree) AND conrelid NOT IN (TABLE tree)) \
             ORDER BY k.oid",
            names("conrelid", "conkey"),
            names("confrelid", "confkey"),
            oid = regclass(id),
        ))?;
        for row in &rows {
            let table = |first| TableId {
                schema: text(row, first).to_owned(),
                name: text(row, first + 1).to_owned(),
            };
            let list = |position| text(row, position).split(SEPARATOR).map(str::to_owned).collect();
            let mut key = ForeignKey {
                name: text(row, 0).to_owned(),
                child: table(1),
                child_columns: list(3),
                parent: table(4),
                parent_columns: list(6),
                rebuild: None,
            };
            if key.child == *id {
                let can_rebuild = may_drop && is_true(row, 10) && !held.contains(&number(row, 9));
                key.rebuild = can_rebuild.then(|| constraint(id, &key.name, text(row, 7), &row[8]));
                facts.foreign_keys.push(key);
            } else {
                facts.rights.truncate = false;
                // A deferred check is content if the rows are back by the commit.
                facts.referenced_by.extend((!is_true(row, 11)).then_some(key));
            }
        }
        Ok(())
    }

    /// Sequences only ever move forward, since another table may draw on the same one.
    fn sequence_updates(&mut self, id: &TableId) -> Result<Vec<String>> {
        let rows = self.definitions(&format!(
            "SELECT attname, seqrelid::regclass, seqincrement > 0, seqmin, seqmax \
             FROM (SELECT refobjid, adnum FROM pg_attrdef JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = oid \
                   WHERE adrelid = {oid} AND refclassid = 'pg_class'::regclass \
                   UNION SELECT objid, refobjsubid FROM pg_depend \
                   WHERE refclassid = 'pg_class'::regclass AND refobjid = {oid} AND deptype = 'i') AS used(sequence, number) \
             JOIN pg_sequence ON seqrelid = sequence JOIN pg_attribute ON attrelid = {oid} AND attnum = number \
             JOIN pg_type t ON t.oid = atttypid \
             WHERE typcategory = 'N' AND has_table_privilege(seqrelid, 'SELECT') AND has_table_privilege(seqrelid, 'UPDATE') \
               AND has_column_privilege(attrelid, attnum, 'SELECT')",
            oid = regclass(id)
        ))?;
        let update = |row: &Row| {
            let (column, sequence, table) =
                (PostgresDialect.quote(text(row, 0)), text(row, 1), PostgresDialect.table(id));
            let (extreme, beyond) = if is_true(row, 2) { ("max", ">=") } else { ("min", "<=") };
            format!(
                "SELECT setval({}, used::int8) FROM {sequence}, (SELECT {extreme}({column}) AS used FROM {table} \
                 WHERE {column} BETWEEN {} AND {}) AS t WHERE used {beyond} last_value",
                literal(sequence),
                text(row, 3),
                text(row, 4)
            )
        };
        Ok(rows.iter().map(update).collect())
    }
}

fn constraint(id: &TableId, name: &str, definition: &str, comment: &Option<String>) -> Rebuildable {
    let (table, quoted) = (PostgresDialect.table(id), PostgresDialect.quote(name));
    let mut restore = format!("ALTER TABLE {table} ADD CONSTRAINT {quoted} {definition}");
    restore.extend(
        comment
            .iter()
            .map(|comment| format!("; COMMENT ON CONSTRAINT {quoted} ON {table} IS {}", literal(comment))),
    );
    Rebuildable {
        name: name.to_owned(),
        drop: format!("ALTER TABLE {table} DROP CONSTRAINT {quoted}"),
        restore,
    }
}
