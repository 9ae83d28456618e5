//! How Snowflake spells things. It has no indexes and enforces no key, so a table gets only its columns and its primary key.

use rowferry_core::design::NameLimit;
use rowferry_core::{Case, Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Constant, Ddl, Dialect, Features, Layout, Style, TableId};

use crate::{ENGINE, types};

#[derive(Clone, Copy, Debug)]
pub struct SnowflakeDialect;

impl Dialect for SnowflakeDialect {
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: Some(Case::Upper),
            has_schemas: true,
            name_limit: NameLimit { most: 255, counts_characters: true },
            transactional_ddl: false,
            adds_key_later: false,
            parallel_writers: true,
        }
    }

    fn created_types(&self, columns: &[Column], _: &[usize]) -> Result<Vec<ColumnType>> {
        Ok(columns.iter().map(|column| types::created(&column.column_type)).collect())
    }

    /// Integers take half the room of decimals in a staged file.
    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        match (&source.kind, &sink.kind) {
            (
                Kind::Int { signed: true, .. } | Kind::Int { bits: ..64, .. },
                Kind::Decimal { precision: 19.., scale: 0 },
            ) => sink.clone().with_kind(Kind::INT64),
            _ => sink.clone(),
        }
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        match column.kind() {
            // The two zeros compare as equal, but lie at different angles.
            Kind::Float64 => format!(
                "({left} IS DISTINCT FROM {right} OR COALESCE({left} = 0 AND ATAN2({left}, -1) <> ATAN2({right}, -1), FALSE))"
            ),
            Kind::Text { .. } if column.column_type.to_string().contains(" COLLATE ") => {
                format!("(COLLATE({left}, 'utf8') IS DISTINCT FROM COLLATE({right}, 'utf8'))")
            }
            _ => format!("({left} IS DISTINCT FROM {right})"),
        }
    }

    fn is_duplicate(&self, _: &Error) -> bool {
        false
    }

    fn analyze(&self, _: &TableId) -> String {
        String::new()
    }

    fn literal(&self, text: &str) -> String {
        let quoted = text.replace('\\', r"\\").replace('\'', "''");
        match quoted.contains('\0') {
            true => format!("('{}')", quoted.replace('\0', "' || CHR(0) || '")),
            false => format!("'{quoted}'"),
        }
    }

    fn begin(&self) -> &'static str {
        "BEGIN"
    }

    fn has_savepoints(&self) -> bool {
        false
    }

    fn merge(
        &self,
        table: &str,
        staging: &str,
        join: &str,
        update: Option<(&[(String, String)], &str)>,
        columns: &[String],
    ) -> Option<String> {
        let update = update.map(|(assignments, filter)| {
            let assignments: Vec<String> =
                assignments.iter().map(|(column, value)| format!("{column} = {value}")).collect();
            format!("WHEN MATCHED AND ({filter}) THEN UPDATE SET {} ", assignments.join(", "))
        });
        Some(format!(
            "MERGE INTO {table} AS t USING {staging} AS s ON {join} {}WHEN NOT MATCHED THEN INSERT ({}) VALUES (s.{})",
            update.unwrap_or_default(),
            columns.join(", "),
            columns.join(", s.")
        ))
    }

    fn delete_matching(&self, table: &str, rows: &str, join: &str, filter: &str) -> String {
        format!("DELETE FROM {table} USING {rows} WHERE {join} AND {filter}")
    }

    fn put_state(&self, table: &str, rows: &str) -> String {
        let columns = ["table_hash", "entry", "table_name", "content"].map(str::to_owned);
        let staging = format!(
            "(SELECT column1 AS table_hash, column2 AS entry, column3 AS table_name, column4 AS content FROM (VALUES {rows}))"
        );
        let update = [("content".to_owned(), "s.content".to_owned())];
        let join = "t.table_hash = s.table_hash AND t.entry = s.entry";
        self.merge(table, &staging, join, Some((&update, "1 = 1")), &columns).unwrap_or_default()
    }

    /// An unqualified name would move the table to the session's schema.
    fn rename_table(&self, from: &TableId, to: &TableId) -> String {
        format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.table(to))
    }

    fn swap_tables(&self, table: &TableId, twin: &TableId, retired: &TableId) -> String {
        let swap = format!("ALTER TABLE {} SWAP WITH {}", self.table(table), self.table(twin));
        format!(
            "EXECUTE IMMEDIATE {}",
            self.literal(&format!("BEGIN {swap}; {}; END", self.rename_table(twin, retired)))
        )
    }

    fn enforces_primary_keys(&self) -> bool {
        false
    }

    fn enforces_foreign_keys(&self) -> bool {
        false
    }
}

impl Ddl for SnowflakeDialect {
    fn style(&self) -> Style {
        Style {
            flavour: ENGINE,
            layout: Layout::Fixed,
            is_untyped: false,
            has_shared_check_names: false,
            reserves_index_name: |_| false,
        }
    }

    fn takes_constraints(&self) -> bool {
        false
    }

    fn can_refer(&self, _: &ColumnType, _: &ColumnType) -> bool {
        false
    }

    fn index_prefixes(&self, _: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        None
    }

    fn default_value(&self, _: Constant, _: &ColumnType) -> Option<String> {
        None
    }
}
