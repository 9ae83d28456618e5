//! What stands on the sink's tables, and which of it can be dropped and made again exactly as it was.

use std::collections::{HashMap, HashSet};

use rowferry_core::Result;
use rowferry_sql::{Dialect, ForeignKey, LoadFacts, Rebuildable, Rights, Row, Session, Table, TableId};

use crate::catalog::{Storage, by_table, literal, rows_of};
use crate::dialect::PostgresDialect;
use crate::sequences::SEQUENCES;
use crate::session::{Postgres, is_true, number, text};

/// Separates the column names of a key.
const SEPARATOR: &str = "\u{1}";

/// Each query is about the tables whose oids are `$1`, and has a table's oid in its first cell.
const RIGHTS: &str = "\
    SELECT oid, has_schema_privilege(relnamespace, 'CREATE'), has_database_privilege(current_database(), 'TEMP'), \
           has_any_column_privilege(oid, 'SELECT'), has_any_column_privilege(oid, 'INSERT'), \
           has_any_column_privilege(oid, 'UPDATE'), has_table_privilege(oid, 'DELETE'), \
           has_table_privilege(oid, 'TRUNCATE'), relhastriggers OR relhassubclass OR relhasrules, \
           pg_has_role(relowner, 'USAGE') AND NOT relispartition AND current_setting('default_tablespace') = '', \
           EXISTS (SELECT FROM pg_publication) \
    FROM pg_class WHERE oid = ANY ($1)";

/// Tables that a waiting transaction has locked, such as this run's own source. To ask for all of one would
/// only stall, along with everyone who queues behind the request.
const HELD: &str = "\
    SELECT relation FROM pg_lock_status() l, pg_stat_get_activity(l.pid) a \
    WHERE relation >= 16384 AND l.pid <> pg_backend_pid() \
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
      AND (state = 'idle in transaction' OR application_name = 'rowferry')";

/// Without its key, a published table's subscribers could not follow it.
const PUBLISHED: &str =
    "SELECT format('%I.%I', schemaname, tablename)::regclass::oid FROM pg_publication_tables";

/// A rule on a change, and a trigger on a partition, can do all that the table's own trigger can.
const TRIGGERS: &str = "\
    SELECT id FROM unnest($1) AS id JOIN pg_trigger \
      ON tgrelid = ANY (id || ARRAY(SELECT relid::oid FROM pg_partition_tree(id))) \
    WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') \
    UNION SELECT ev_class FROM pg_rewrite WHERE ev_class = ANY ($1) AND ev_type <> '1' AND ev_enabled IN ('O', 'A')";

/// Leaves out any index with a property that its printed definition lacks, or that something depends on.
const INDEXES: &str = "\
    SELECT indrelid, c.relname, pg_get_indexdef(c.oid), obj_description(c.oid, 'pg_class'), \
           k.conname, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint') \
    FROM pg_index i JOIN pg_class c ON c.oid = indexrelid \
    LEFT JOIN pg_constraint k ON k.conindid = c.oid AND k.conrelid = indrelid AND k.contype IN ('p', 'u', 'x') \
    WHERE indrelid = ANY ($1) AND indisvalid AND NOT indisreplident AND NOT indisclustered AND c.reltablespace = 0 \
      AND (k.oid IS NULL OR c.reloptions IS NULL) \
      AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attstattarget >= 0) \
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid) \
      AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_constraint'::regclass AND refobjid = k.oid \
                      AND deptype <> 'i') \
    ORDER BY NOT indisprimary, NOT indisunique, c.oid";

/// A table's own keys, and those of other tables that refer to it or to one of its partitions.
const FOREIGN_KEYS: &str = "\
    WITH RECURSIVE tree(root, member) AS \
      (SELECT id, id FROM unnest($1) AS id UNION SELECT root, inhrelid FROM pg_inherits, tree WHERE inhparent = member), \
    links(root, link) AS \
      (SELECT conrelid, oid FROM pg_constraint WHERE conrelid = ANY ($1) \
       UNION SELECT root, oid FROM tree JOIN pg_constraint ON confrelid = member \
       WHERE (root, conrelid) NOT IN (TABLE tree) AND (conparentid = 0 OR member = root)) \
    SELECT root, conname, cn.nspname, c.relname, \
           (SELECT string_agg(attname, chr(1) ORDER BY position) FROM unnest(conkey) WITH ORDINALITY AS part(number, position) \
            JOIN pg_attribute ON attrelid = conrelid AND attnum = number), \
           pn.nspname, p.relname, \
           (SELECT string_agg(attname, chr(1) ORDER BY position) FROM unnest(confkey) WITH ORDINALITY AS part(number, position) \
            JOIN pg_attribute ON attrelid = confrelid AND attnum = number), \
           pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'), confrelid, \
           has_table_privilege(confrelid, 'REFERENCES') AND has_schema_privilege(pn.oid, 'USAGE'), \
           condeferred AND confdeltype = 'a', convalidated \
    FROM links JOIN pg_constraint k ON k.oid = link \
    JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace \
    JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace \
    WHERE contype = 'f' AND (conparentid = 0 OR conrelid <> root AND NOT c.relispartition) ORDER BY k.oid";

impl Postgres {
    pub fn gather_load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        let oids: Vec<u32> = tables.iter().map(|table| self.storage_of(&table.id).oid).collect();
        let [rights, held] = self.results(&format!("{}; {HELD}", about(RIGHTS, &oids)))?;
        let any = |position| rights.iter().any(|row| is_true(row, position));
        // Planning these takes longer than copying ten rows, so each is run only where it can find something.
        // Foreign keys work by triggers, and a sequence needs a default.
        let mut ask = |is_needed: bool, query: &str| self.ask(query, if is_needed { &oids } else { &[] });
        let (published, triggers, keys) =
            (ask(any(10), PUBLISHED)?, ask(any(8), TRIGGERS)?, ask(any(8), FOREIGN_KEYS)?);
        let has_default = tables.iter().flat_map(|table| &table.columns).any(|column| column.has_default);
        let sequences = ask(has_default, SEQUENCES)?;
        let (rights, held) =
            (by_table(rights), held.iter().map(|row| number(row, 0)).collect::<HashSet<u32>>());

        let facts = |(table, oid): (&Table, u32)| {
            let (id, storage, row) = (&table.id, self.storage_of(&table.id), &rows_of(&rights, oid).concat());
            let is_held = held.contains(&oid);
            let mut facts = LoadFacts::bare(Rights {
                manage_tables: is_true(row, 1),
                create_temporary: is_true(row, 2),
                select: is_true(row, 3),
                insert: is_true(row, 4),
                update: is_true(row, 5),
                delete: is_true(row, 6),
                truncate: is_true(row, 7) && table.is_stored && !(is_held && is_true(row, 6)),
            });
            let may_drop = is_true(row, 9)
                && storage.is_ordinary
                && !storage.has_children
                && !is_held
                && !published.contains_key(&oid);
            facts.has_triggers = triggers.contains_key(&oid);
            self.storage.insert(PostgresDialect.table(id), Storage { may_drop, ..storage });
            let key = |row: &Row| foreign_key(row, may_drop && !held.contains(&number(row, 10)));
            (facts.foreign_keys, facts.referenced_by) =
                rows_of(&keys, oid).iter().map(key).partition(|key| key.child == *id);
            rows_of(&sequences, oid).iter().try_for_each(|row| self.add_sequence(id, row, &mut facts))?;
            Ok(facts)
        };
        tables.iter().zip(oids).map(facts).collect()
    }

    pub fn gather_indexes(&mut self, tables: &mut [(&TableId, &mut LoadFacts)]) -> Result<()> {
        let storages: Vec<Storage> = tables.iter().map(|(id, _)| self.storage_of(id)).collect();
        let oids: Vec<u32> = storages.iter().filter(|own| own.may_drop).map(|own| own.oid).collect();
        let indexes = self.ask(INDEXES, &oids)?;
        for ((id, facts), storage) in tables.iter_mut().zip(storages) {
            facts.indexes = rows_of(&indexes, storage.oid).iter().map(|row| index(id, row)).collect();
        }
        Ok(())
    }

    /// The query's rows for each of these tables. The names in definitions come qualified.
    fn ask(&mut self, query: &str, oids: &[u32]) -> Result<HashMap<u32, Vec<Row>>> {
        if oids.is_empty() {
            return Ok(HashMap::new());
        }
        self.query(&format!("SET LOCAL search_path = pg_catalog; {}", about(query, oids))).map(by_table)
    }
}

fn about(query: &str, oids: &[u32]) -> String {
    let oids: Vec<String> = oids.iter().map(u32::to_string).collect();
    query.replace("$1", &format!("'{{{}}}'::oid[]", oids.join(",")))
}

fn index(id: &TableId, row: &Row) -> Rebuildable {
    let name = PostgresDialect.table(&id.sibling(text(row, 1).to_owned()));
    let mut index = match &row[4] {
        Some(constraint_name) => constraint(id, constraint_name, text(row, 5), &row[6]),
        None => Rebuildable {
            name: text(row, 1).to_owned(),
            drop: format!("DROP INDEX {name}"),
            restore: text(row, 2).to_owned(),
        },
    };
    index
        .restore
        .extend(row[3].iter().map(|comment| format!("; COMMENT ON INDEX {name} IS {}", literal(comment))));
    index
}

fn foreign_key(row: &Row, may_drop: bool) -> ForeignKey {
    let table =
        |first| TableId { schema: text(row, first).to_owned(), name: text(row, first + 1).to_owned() };
    let list = |position| text(row, position).split(SEPARATOR).map(str::to_owned).collect();
    let rebuild = |is_valid| {
        (may_drop && is_true(row, 11) && is_true(row, 13) == is_valid)
            .then(|| constraint(&table(2), text(row, 1), text(row, 8), &row[9]))
    };
    ForeignKey {
        name: text(row, 1).to_owned(),
        child: table(2),
        child_columns: list(4),
        parent: table(5),
        parent_columns: list(7),
        is_deferred: is_true(row, 12),
        rebuild: rebuild(true),
        unchecked: rebuild(false),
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
