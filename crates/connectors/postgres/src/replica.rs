//! PostgreSQL's part in applying changes.

use rowferry_core::{Column, Error, ErrorKind, Kind, Result, Value};
use rowferry_sql::{
    ChangeSyntax, Dialect, Join, LoadFacts, Replica, ReplicaFacts, Scratch, Session, Table, TableId,
};

use crate::catalog::literal;
use crate::dialect::PostgresDialect;
use crate::protocol::{row_count, tag};
use crate::session::{Postgres, is_true, text};
use crate::types::{base_oid, oid};

/// About the table whose oid is `$1`, and its partitions. A trigger or a rule fires always, or in one role.
const FACTS: &str = "\
    WITH tree(id) AS (SELECT $1::oid UNION SELECT relid::oid FROM pg_partition_tree($1::oid::regclass)), \
    role(letter) AS (SELECT CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END) \
    SELECT EXISTS (SELECT FROM pg_trigger, role WHERE tgrelid IN (TABLE tree) AND NOT tgisinternal \
                   AND tgenabled::text IN ('A', letter)) \
        OR EXISTS (SELECT FROM pg_rewrite, role WHERE ev_class = $1 AND ev_enabled::text IN ('A', letter)), \
           EXISTS (SELECT FROM pg_index WHERE indrelid = $1 AND NOT indimmediate), \
           EXISTS (SELECT FROM pg_constraint, role WHERE conrelid = $1 AND contype = 'f' AND letter = 'O' \
                   AND (confupdtype IN ('c', 'n', 'd') OR confdeltype IN ('n', 'd')))";

impl Replica for Postgres {
    fn act_as_replica(&mut self, is_on: bool) -> Result<bool> {
        let statement =
            if is_on { "SET session_replication_role = replica" } else { "RESET session_replication_role" };
        match self.execute(statement) {
            // The user's own default may be that role all the same.
            Err(error) if error.kind() == ErrorKind::Server => {
                Ok(is_true(&self.row("SELECT current_setting('session_replication_role') = 'replica'")?, 0))
            }
            outcome => outcome.map(|()| is_on),
        }
    }

    fn replica_facts(&mut self, table: &Table, _: &LoadFacts) -> Result<ReplicaFacts> {
        let row = self.row(&FACTS.replace("$1", &self.storage_of(&table.id).oid.to_string()))?;
        let address = ["tableoid", "ctid"].map(str::to_owned).into();
        Ok(ReplicaFacts {
            fires_triggers: is_true(&row, 0),
            defers_uniqueness: is_true(&row, 1),
            is_set_by_parents: is_true(&row, 2),
            address,
        })
    }

    fn count_all(&mut self, statements: &[&str]) -> Result<Vec<u64>> {
        self.cancel.check()?;
        self.connection.send_query(&statements.join(";\n"))?;
        let mut counts = Vec::new();
        let outcome = self.connection.until_ready(|tag, body| {
            counts.extend((tag == tag::COMMAND_COMPLETE).then(|| row_count(body).unwrap_or(0)));
            Ok(())
        });
        outcome.or_else(|error| self.cancel.check().and(Err(error))).map(|()| counts)
    }

    fn is_locked_out(error: &Error) -> bool {
        error.code() == Some("55P03")
    }

    fn breaks_constraint(error: &Error) -> bool {
        matches!(error.code(), Some("23503" | "23514" | "23P01"))
    }

    fn drop_key(&mut self, table: &Table) -> Result<Option<String>> {
        let oid = self.storage_of(&table.id).oid;
        let names = self
            .query(&format!("SELECT conname FROM pg_constraint WHERE conrelid = {oid} AND contype = 'p'"))?;
        let table = PostgresDialect.table(&table.id);
        Ok(names.first().map(|row| {
            format!("ALTER TABLE {table} DROP CONSTRAINT {}", PostgresDialect.quote(text(row, 0)))
        }))
    }

    fn add_labels(&mut self, column: &Column, labels: &[String]) -> Result<()> {
        let Kind::Enum { labels: known } = column.kind() else { return Ok(()) };
        for statement in self.label_additions(&column.column_type, known, labels)? {
            self.execute(&statement)?;
        }
        self.types.clear();
        Ok(())
    }
}

impl ChangeSyntax for PostgresDialect {
    const MOST_SINGLE_STATEMENTS: usize = 32;
    const TEMPORARY_RIGHT: &str = "TEMPORARY";
    const HAS_ENUM_TYPES: bool = true;
    /// No vacuum reaches them, so they hold back the database's oldest transaction id.
    const DROP_ALL_SCRATCH: Option<&str> = Some("DISCARD TEMP");
    /// Always true, but the planner expects one row to pass. It then goes by the index whatever the statistics say,
    /// and does not scan a large table for each part of a long transaction.
    const AS_LOOKUP: &str =
        " AND s.tableoid::int8 * 0 = 0 AND s.tableoid::int8 & 0 = 0 AND s.tableoid::int8 % 1 = 0";

    fn constant(&self, value: Value<'_>, column: &Column) -> String {
        if value == Value::Null {
            return "NULL".to_owned();
        }
        let mut text = Vec::new();
        value.write_text(&mut text);
        let text = literal(&String::from_utf8_lossy(&text));
        // As text, an amount would be read by the server's locale.
        if base_oid(&column.column_type) == Some(oid::MONEY) {
            format!("CAST({text} AS numeric)")
        } else {
            text
        }
    }

    /// A cast would cut the elements of an array down to size.
    fn comparand(&self, value: Value<'_>, column: &Column) -> Option<String> {
        let name = column.column_type.to_string();
        let may_cut = *column.kind() == Kind::Other && name.ends_with(")[]");
        (!may_cut).then(|| format!("CAST({} AS {name})", self.constant(value, column)))
    }

    fn hash(&self, values: &[String]) -> String {
        format!("hashtext(ROW({})::text COLLATE \"C\")", values.join(", "))
    }

    /// A table that is dropped would keep its locks until the commit. A hash join needs no index.
    fn open_scratch(&self, scratch: &Scratch<'_>) -> Vec<String> {
        vec![format!("CREATE TEMPORARY TABLE IF NOT EXISTS {} AS {}", scratch.name, scratch.model)]
    }

    fn close_scratch(&self, name: &str) -> String {
        format!("TRUNCATE {name}")
    }

    /// Statistics from when a table was empty would have it read the temporary one again for each of its rows.
    fn steer(&self, join: &Join<'_>) -> [Vec<String>; 2] {
        if join.is_lookup {
            return Default::default();
        }
        let set = |value| (!join.has_index).then(|| format!("SET LOCAL enable_nestloop TO {value}"));
        let analyze = format!("ANALYZE {}", join.scratch);
        [set("off").into_iter().chain([analyze]).collect(), set("DEFAULT").into_iter().collect()]
    }

    /// Foreign keys are checked at the end of a statement.
    fn empty_together(&self, tables: &[&str]) -> Vec<String> {
        let delete = |(number, table)| format!("_rowferry_{number} AS (DELETE FROM {table})");
        let deletes: Vec<String> = tables.iter().enumerate().map(delete).collect();
        match tables {
            [table] => vec![format!("DELETE FROM {table}")],
            _ => vec![format!("WITH {} SELECT", deletes.join(", "))],
        }
    }

    fn drop_default(&self, table: &TableId, column: &Column) -> Option<[Vec<String>; 2]> {
        let alter = format!("ALTER TABLE {} ALTER {}", self.table(table), self.quote(&column.name));
        Some([vec![format!("{alter} DROP IDENTITY IF EXISTS"), format!("{alter} DROP DEFAULT")], Vec::new()])
    }

    fn retype(&self, table: &TableId, column: &Column, is_key: bool) -> Vec<String> {
        let (name, new) = (self.quote(&column.name), &column.column_type);
        let change = match is_key {
            true => format!("ALTER {name} TYPE {new} USING CAST({name}::text AS {new})"),
            false => format!("ALTER {name} DROP NOT NULL, ALTER {name} TYPE {new} USING NULL"),
        };
        let change = format!("ALTER TABLE {} {change}", self.table(table));
        self.drop_default(table, column).into_iter().flatten().flatten().chain([change]).collect()
    }
}
