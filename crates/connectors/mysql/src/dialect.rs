//! How MySQL and MariaDB spell things.

use rowferry_core::design::NameLimit;
use rowferry_core::value::write_hex;
use rowferry_core::{Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Dialect, Features, TableId};

use crate::server::Server;
use crate::{ENGINE, types};

#[derive(Clone, Debug)]
pub struct MySqlDialect {
    pub server: Server,
}

impl Dialect for MySqlDialect {
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: None,
            has_schemas: false,
            name_limit: NameLimit { most: 64, counts_characters: true },
            transactional_ddl: false,
            adds_key_later: false,
            parallel_writers: true,
        }
    }

    fn reads_back_cheaply(&self, _only_keys: bool) -> bool {
        !self.server.is_oceanbase
    }

    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>> {
        columns.iter().try_for_each(|column| types::check_name(&column.name))?;
        Ok(types::created(columns, key, &self.server))
    }

    /// A UUID for a text column is spelt out by the encoder, which is quicker than converting it first.
    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        match (&source.kind, &sink.kind) {
            (Kind::Uuid, Kind::Text { max_chars: Some(36..), .. }) if sink.limits.guard.is_none() => {
                sink.clone().with_kind(Kind::Uuid)
            }
            _ => sink.clone(),
        }
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        let is_geometry =
            types::Declared::of(&column.column_type).is_some_and(|declared| declared.is_geometry());
        match column.kind() {
            // The two zeros compare as equal, but lie at different angles.
            Kind::Float32 | Kind::Float64 => format!(
                "(NOT ({left} <=> {right}) OR {left} = 0 AND ATAN2({left}, -1) <> ATAN2({right}, -1))"
            ),
            kind if is_geometry
                || matches!(
                    kind,
                    Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other
                ) =>
            {
                format!("NOT (CAST({left} AS BINARY) <=> CAST({right} AS BINARY))")
            }
            _ => format!("NOT ({left} <=> {right})"),
        }
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        matches!(error.code(), Some("1062" | "1586"))
    }

    fn is_referred_to(&self, error: &Error) -> bool {
        matches!(error.code(), Some("1217" | "1451" | "3730"))
    }

    fn lacks_means(&self, error: &Error) -> bool {
        const ROOM: [u16; 11] = [3, 14, 28, 1021, 1026, 1030, 1037, 1038, 1041, 1114, 1878];
        const RIGHTS: [u16; 6] = [1036, 1044, 1142, 1143, 1227, 1290];
        let code = error.code().and_then(|code| code.parse().ok());
        code.is_some_and(|code| ROOM.contains(&code) || RIGHTS.contains(&code))
    }

    /// Only in this form is a join used, and the derived table has no index, so it must be the outer one.
    fn delete_matching(&self, table: &str, rows: &str, join: &str, filter: &str) -> String {
        format!("DELETE {table} FROM {rows} STRAIGHT_JOIN {table} ON {join} WHERE {filter}")
    }

    fn analyze(&self, table: &TableId) -> String {
        format!("ANALYZE TABLE {}", self.table(table))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// Means the same with and without NO_BACKSLASH_ESCAPES.
    fn literal(&self, text: &str) -> String {
        if !text.contains('\\') {
            return format!("'{}'", text.replace('\'', "''"));
        }
        let mut digits = Vec::new();
        write_hex(text.as_bytes(), &mut digits);
        format!("_utf8mb4 X'{}'", String::from_utf8_lossy(&digits))
    }

    /// A default of its own keeps a TIMESTAMP from being set whenever its row is updated.
    fn not_null(&self, _table_name: &str, column: &Column, _is_renamed_later: bool) -> String {
        let is_automatic =
            self.server.has_implicit_timestamps && matches!(column.kind(), Kind::Instant { .. });
        if is_automatic && !column.has_default { "NOT NULL DEFAULT 0" } else { "NOT NULL" }.to_owned()
    }

    fn table_options(&self, _columns: &[Column], _key: &[usize]) -> String {
        "ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4".to_owned()
    }

    fn create_staging(&self, staging: &str, like: &str, columns: &[Column], temporary: bool) -> String {
        // OceanBase fills a table AS SELECT by a statement of its own, in which it fails to quote names.
        if self.server.is_oceanbase {
            let define =
                |column: &Column| format!("{} {} NULL", self.quote(&column.name), column.column_type);
            return format!(
                "CREATE TABLE {staging} ({})",
                columns.iter().map(define).collect::<Vec<_>>().join(", ")
            );
        }
        let columns = self.list(columns.iter().map(|column| column.name.as_str()));
        let kind = if temporary { "TEMPORARY TABLE" } else { "TABLE" };
        format!("CREATE {kind} {staging} ENGINE=InnoDB AS SELECT {columns} FROM {like} LIMIT 0")
    }

    /// TRUNCATE would commit, and deleted rows would be scanned again for every chunk.
    fn clear_staging(&self, staging: &str, create: &str, temporary: bool) -> Vec<String> {
        match temporary {
            true => vec![format!("DROP TEMPORARY TABLE {staging}"), create.to_owned()],
            false => vec![format!("DELETE FROM {staging}")],
        }
    }

    fn joins_only_by_index(&self) -> bool {
        true
    }

    /// The staging table has no index, so it must be the outer one.
    fn update_from(
        &self,
        table: &str,
        staging: &str,
        assignments: &[(String, String)],
        join: &str,
        filter: &str,
    ) -> String {
        let assignments: Vec<String> =
            assignments.iter().map(|(column, value)| format!("t.{column} = {value}")).collect();
        let assignments = assignments.join(", ");
        format!("UPDATE {staging} AS s STRAIGHT_JOIN {table} AS t ON {join} SET {assignments} WHERE {filter}")
    }

    fn legible(&self, value: &str, column: &Column) -> String {
        match column.kind() {
            Kind::Bytes { .. } => format!("CONCAT({}, LOWER(HEX({value})))", self.literal("\\x")),
            Kind::Bits { width, .. } => format!("LPAD(BIN({value}), {}, '0')", width.unwrap_or(64)),
            _ => value.to_owned(),
        }
    }

    fn long_text(&self) -> &'static str {
        "longtext CHARACTER SET utf8mb4"
    }

    fn put_state(&self, table: &str, rows: &str) -> String {
        format!("REPLACE INTO {table} VALUES {rows}")
    }

    fn rename_table(&self, from: &TableId, to: &TableId) -> String {
        format!("RENAME TABLE {} TO {}", self.table(from), self.table(to))
    }

    fn suspend_foreign_keys(&self) -> Option<[&'static str; 2]> {
        Some(["SET foreign_key_checks = 0", "SET foreign_key_checks = 1"])
    }
}
