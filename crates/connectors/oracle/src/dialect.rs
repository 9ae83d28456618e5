//! How Oracle spells things.

use rowferry_core::design::NameLimit;
use rowferry_core::{Case, Column, ColumnType, Error, Kind, LoadRequest, Result, Sending};
use rowferry_sql::{Dialect, Features, TableId};

use crate::charset::Repertoire;
use crate::encode::pieces;
use crate::types::{ENGINE, Type, Zone};
use crate::{created, errors};

/// It is never sent, as any statement starts a transaction.
pub const BEGIN: &str = "SET TRANSACTION READ WRITE";
pub const MOST_LITERAL_BYTES: usize = 4000;

#[derive(Clone)]
pub struct OracleDialect {
    pub repertoire: Repertoire,
    /// The schema in which the user may create sequences, as an identity column needs one.
    pub home_of_sequences: Option<String>,
}

/// The text of a document, or else the value itself.
pub fn comparable(value: &str, column: Option<Type>) -> String {
    match column {
        Some(Type::Xml) => format!("XMLSERIALIZE(CONTENT {value} AS CLOB NO INDENT)"),
        Some(Type::Geometry) => comparable(&format!("XMLTYPE({value})"), Some(Type::Xml)),
        Some(Type::Json) => format!("JSON_SERIALIZE({value} RETURNING CLOB)"),
        _ => value.to_owned(),
    }
}

pub fn set_list(assignments: &[&(String, String)]) -> String {
    assignments.iter().map(|(column, value)| format!("t.{column} = {value}")).collect::<Vec<_>>().join(", ")
}

impl Dialect for OracleDialect {
    /// A schema is a user's, so it is to Oracle what a database is to MySQL: one is listed, and none is created.
    fn features(&self) -> Features {
        Features {
            engine: ENGINE,
            default_case: Some(Case::Upper),
            has_schemas: false,
            name_limit: NameLimit { most: 128, counts_characters: false },
            transactional_ddl: false,
            adds_key_later: false,
            parallel_writers: true,
        }
    }

    fn check_request(&self, request: &LoadRequest<'_>) -> Result<()> {
        if request.recreates && !matches!(request.sending, Sending::Nothing) {
            return Err(Error::usage("Oracle cannot put a new table in the place of an old one in one step")
                .with_hint("drop the sink table yourself"));
        }
        match request
            .columns
            .iter()
            .find(|column| column.name.contains('"') || !self.repertoire.holds(column.name.as_bytes()))
        {
            Some(column) => Err(Error::usage(format!("Oracle cannot store the name {:?}", column.name))
                .with_selection_hint("give the column another with --rename-column")),
            None => Ok(()),
        }
    }

    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>> {
        Ok(created::types(columns, key).into_iter().map(|own| own.column_type(self.repertoire)).collect())
    }

    /// Between two columns with zones, text keeps the zone that an instant would lose.
    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        let has_zones = |own| matches!(Type::of(own), Some(Type::Timestamp { zone: Zone::Own, .. }));
        if has_zones(source) && has_zones(sink) { sink.clone().with_kind(Kind::Other) } else { sink.clone() }
    }

    /// Only DECODE takes two NULLs for equal, and it pads no text.
    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        match Type::of(&column.column_type) {
            Some(own) if own.is_long() => {
                let [one, other] = [left, right].map(|value| comparable(value, Some(own)));
                format!(
                    "(CASE WHEN {left} IS NULL AND {right} IS NULL THEN 0 WHEN {left} IS NULL OR {right} IS NULL THEN 1 \
                     ELSE NVL(DBMS_LOB.COMPARE({one}, {other}), 1) END <> 0)"
                )
            }
            Some(Type::Timestamp { zone: Zone::Own, .. }) if *column.kind() == Kind::Other => format!(
                "(DECODE({left}, {right}, 0, 1) = 1 OR DECODE(TO_CHAR({left}, 'TZR'), TO_CHAR({right}, 'TZR'), 0, 1) = 1)"
            ),
            _ => format!("(DECODE({left}, {right}, 0, 1) = 1)"),
        }
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        errors::is_any(error, &[errors::DUPLICATE])
    }

    fn lacks_means(&self, error: &Error) -> bool {
        errors::is_any(error, &errors::NO_ROOM_OR_RIGHT)
    }

    fn analyze(&self, table: &TableId) -> String {
        let [schema, name] = [&table.schema, &table.name].map(|name| self.literal(&self.quote(name)));
        format!("BEGIN DBMS_STATS.GATHER_TABLE_STATS({schema}, {name}); END;")
    }

    fn literal(&self, text: &str) -> String {
        let quoted = |piece: &[u8]| format!("'{}'", String::from_utf8_lossy(piece).replace('\'', "''"));
        match text.len() {
            ..=MOST_LITERAL_BYTES => quoted(text.as_bytes()),
            _ => pieces(text.as_bytes())
                .map(|piece| format!("TO_CLOB({})", quoted(piece)))
                .collect::<Vec<_>>()
                .join(" || "),
        }
    }

    fn without_table(&self) -> &'static str {
        " FROM DUAL"
    }

    fn begin(&self) -> &'static str {
        BEGIN
    }

    fn create_staging(&self, staging: &str, like: &str, columns: &[Column], _: bool) -> String {
        let columns = self.list(columns.iter().map(|column| column.name.as_str()));
        format!("CREATE TABLE {staging} NOLOGGING AS SELECT {columns} FROM {like} WHERE 1 = 0")
    }

    /// MERGE cannot set a column that it joins on. It need not, as keys are compared byte for byte.
    fn update_from(
        &self,
        table: &str,
        staging: &str,
        assignments: &[(String, String)],
        join: &str,
        filter: &str,
    ) -> String {
        let free: Vec<_> =
            assignments.iter().filter(|(column, _)| !join.contains(&format!("t.{column} = "))).collect();
        match (&free[..], assignments) {
            ([], [(key, _), ..]) => format!("UPDATE {table} SET {key} = {key} WHERE 1 = 0"),
            _ => format!(
                "MERGE INTO {table} t USING {staging} s ON ({join}) WHEN MATCHED THEN UPDATE SET {} WHERE {filter}",
                set_list(&free)
            ),
        }
    }

    /// Each driver spells zones in its own way.
    fn legible(&self, value: &str, column: &Column) -> String {
        match column.kind() {
            Kind::Instant { .. } => {
                format!("TO_CHAR({value} AT TIME ZONE '+00:00', 'YYYY-MM-DD HH24:MI:SS.FF6')")
            }
            _ => value.to_owned(),
        }
    }

    fn long_text(&self) -> &'static str {
        "CLOB"
    }

    fn has_upsert(&self) -> bool {
        false
    }

    /// A transaction cannot touch a table again once it has loaded it by the direct path.
    fn commits_in_load_mode(&self) -> bool {
        true
    }

    fn has_session_tables(&self) -> bool {
        false
    }

    fn most_listed_values(&self) -> usize {
        1000
    }
}
