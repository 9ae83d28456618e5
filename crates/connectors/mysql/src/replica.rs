//! MySQL's and MariaDB's part in applying changes. No session can keep their triggers from firing.

use rowferry_core::{Column, Error, Kind, Result, Value};
use rowferry_sql::{
    ChangeSyntax, Dialect, Join, LoadFacts, Replica, ReplicaFacts, Scratch, Session, Table, TableId,
};

use crate::dialect::MySqlDialect;
use crate::encode::write_constant;
use crate::session::MySql;
use crate::types::Declared;

impl Replica for MySql {
    fn act_as_replica(&mut self, is_on: bool) -> Result<bool> {
        if self.server().is_oceanbase {
            return Err(Error::usage(
                "changes cannot be applied to OceanBase, which has no temporary tables",
            )
            .with_hint("run rowferry copy again and again, with --mode mirror or --watermark"));
        }
        self.execute(&format!("SET foreign_key_checks = {}", u8::from(!is_on))).map(|()| is_on)
    }

    fn replica_facts(&mut self, _: &Table, facts: &LoadFacts) -> Result<ReplicaFacts> {
        Ok(ReplicaFacts { fires_triggers: facts.has_triggers, ..ReplicaFacts::default() })
    }

    fn count_all(&mut self, statements: &[&str]) -> Result<Vec<u64>> {
        statements.iter().map(|statement| self.count(statement)).collect()
    }

    fn is_locked_out(error: &Error) -> bool {
        error.code() == Some("1205")
    }

    fn breaks_constraint(error: &Error) -> bool {
        matches!(error.code(), Some("3819" | "4025"))
    }

    /// A column that numbers new rows must stay in an index.
    fn drop_key(&mut self, table: &Table) -> Result<Option<String>> {
        let first = table.key.first().map(|&part| &table.columns[part]);
        let numbered = first.filter(|column| matches!(column.kind(), Kind::Int { .. }));
        let index = numbered.map(|column| format!(", ADD INDEX ({})", self.dialect.quote(&column.name)));
        Ok(Some(format!(
            "ALTER TABLE {} DROP PRIMARY KEY{}",
            self.dialect.table(&table.id),
            index.unwrap_or_default()
        )))
    }
}

impl ChangeSyntax for MySqlDialect {
    const MOST_SINGLE_STATEMENTS: usize = 12;
    const TEMPORARY_RIGHT: &str = "CREATE TEMPORARY TABLES";

    fn constant(&self, value: Value<'_>, column: &Column) -> String {
        let mut text = Vec::new();
        write_constant(value, column, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// A number in quotes would be compared as a double, and a text by its bytes in the column's character set.
    fn comparand(&self, value: Value<'_>, column: &Column) -> Option<String> {
        let declared = Declared::of(&column.column_type)?;
        match (value, column.kind()) {
            (Value::Int(_) | Value::Decimal(_), _) => Some(value.display()),
            (Value::Text(text), Kind::Text { padded, .. }) => {
                let charset = declared.charset()?.0;
                let is_alike = matches!(charset, "utf8mb3" | "utf8" | "latin1" | "ascii") && text.is_ascii();
                (charset == "utf8mb4" || is_alike).then_some(())?;
                (!(*padded && text.ends_with(b" "))).then(|| self.constant(value, column))
            }
            (Value::Bytes(_), _) if !declared.is_geometry() => Some(self.constant(value, column)),
            (Value::Date(_) | Value::Timestamp(_) | Value::Instant(_) | Value::Uuid(_), _) => {
                Some(self.constant(value, column))
            }
            _ => None,
        }
    }

    fn hash(&self, values: &[String]) -> String {
        let sums: Vec<String> =
            values.iter().map(|value| format!("CRC32(CAST({value} AS BINARY))")).collect();
        format!("(CRC32(CONCAT_WS(',', {})) >> 1)", sums.join(", "))
    }

    fn open_scratch(&self, Scratch { name, model, index, .. }: &Scratch<'_>) -> Vec<String> {
        let index = index.map(|column| format!("(KEY ({column})) ")).unwrap_or_default();
        vec![format!("CREATE TEMPORARY TABLE IF NOT EXISTS {name} {index}ENGINE=InnoDB AS {model}")]
    }

    /// TRUNCATE would commit.
    fn close_scratch(&self, name: &str) -> String {
        format!("DROP TEMPORARY TABLE {name}")
    }

    fn joined(&self, Join { table, scratch, condition, is_lookup, .. }: &Join<'_>) -> String {
        format!(
            "{scratch} AS s {}JOIN {table} AS t ON {condition}",
            if *is_lookup { "STRAIGHT_" } else { "" }
        )
    }

    fn delete_joined(&self, join: &Join<'_>) -> String {
        format!("DELETE t FROM {}", self.joined(join))
    }

    fn update_joined(&self, join: &Join<'_>, assignments: &[(String, String)]) -> String {
        let assignments: Vec<String> =
            assignments.iter().map(|(column, value)| format!("t.{column} = {value}")).collect();
        format!("UPDATE {} SET {}", self.joined(join), assignments.join(", "))
    }

    fn one_row(&self, _: &str, _: &[String], condition: &str) -> String {
        format!("{condition} LIMIT 1")
    }

    fn fills_by_default(&self, column: &Column) -> bool {
        let is_large = |declared: Declared<'_>| {
            declared.is_geometry() || ["text", "blob", "json"].iter().any(|end| declared.name.ends_with(end))
        };
        self.server.is_mariadb || !Declared::of(&column.column_type).is_some_and(is_large)
    }

    /// MODIFY also ends its numbering, and its habit of taking the time of each update.
    fn drop_default(&self, table: &TableId, column: &Column) -> Option<[Vec<String>; 2]> {
        let (table, name) = (self.table(table), self.quote(&column.name));
        Some([Vec::new(), vec![format!("ALTER TABLE {table} MODIFY {name} {} NULL", column.column_type)]])
    }

    fn retype(&self, table: &TableId, column: &Column, is_key: bool) -> Vec<String> {
        let (table, name, new) = (self.table(table), self.quote(&column.name), &column.column_type);
        vec![match is_key {
            true => format!("ALTER TABLE {table} MODIFY {name} {new} NOT NULL"),
            false => format!("ALTER TABLE {table} DROP COLUMN {name}, ADD COLUMN {name} {new} NULL"),
        }]
    }
}
