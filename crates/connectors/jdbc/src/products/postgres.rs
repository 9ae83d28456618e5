//! PostgreSQL through its own driver. The driver's objects lose infinities, years BC and 24:00, so values pass as text.

use rowferry_core::{Column, ColumnType, Error, Kind, Limits, Result};
use rowferry_sql::{Dialect, Session, Table, TableId};

use super::{Facts, Product, Trust, identity_of, isolation};
use crate::created::{Offer, offers};
use crate::dialect::JdbcDialect;
use crate::session::{Jdbc, integer, is_true, text};
use crate::types::code::*;
use crate::types::{Declared, Manner, Passage, Tag};

pub const PROPERTIES: [(&str, &str); 4] = [
    ("stringtype", "unspecified"),
    ("binaryTransfer", "false"),
    ("tcpKeepAlive", "true"),
    ("ApplicationName", "rowferry"),
];

const PINNED: &str = "SET IntervalStyle = postgres; SET TimeZone = 'UTC'; SET extra_float_digits = 3; \
    SET standard_conforming_strings = on; SET array_nulls = on; SET synchronize_seqscans = off; \
    SET lock_timeout = '30s'; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";

pub struct Postgres;

fn regclass(dialect: &JdbcDialect, id: &TableId) -> String {
    format!("{}::regclass", dialect.literal(&dialect.table(id)))
}

impl Product for Postgres {
    fn facts(&self) -> &'static Facts {
        &Facts {
            engine: "jdbc:postgresql",
            snapshot_isolation: Some(isolation::REPEATABLE_READ),
            fails_whole_transactions: true,
            transactional_ddl: true,
            parallel_writers: true,
            joins_by_hash: true,
            has_if_exists: true,
            has_temporary_tables: true,
            has_user_types: true,
            has_long_keys: true,
            takes_indexes: true,
            units_per_character: 1,
            long_text: "text",
            analyze: Some("ANALYZE"),
            after_insert: " OVERRIDING SYSTEM VALUE",
            ..Facts::STANDARD
        }
    }

    fn prepare(&self, session: &mut Jdbc) -> Result<Trust> {
        session.run(PINNED).map(|()| Trust::Exact)
    }

    fn column_type(&self, declared: &Declared) -> ColumnType {
        let (name, size) = (declared.name.as_str(), declared.size());
        let (precision, int) = (declared.scale.clamp(0, 6) as u8, |bits| Kind::Int { bits, signed: true });
        // The driver takes the eleven bits of a negative scale for a large one.
        let scale = if declared.scale > 1000 { declared.scale - 2048 } else { declared.scale };
        let sized = |name: &str| size.map_or(name.to_owned(), |size| format!("{name}({size})"));
        let plain = |kind| (kind, name.to_owned());
        let (kind, spelling) = match name {
            "bool" => plain(Kind::Bool),
            "int2" | "smallserial" => (int(16), "int2".to_owned()),
            "int4" | "serial" => (int(32), "int4".to_owned()),
            "int8" | "bigserial" => (int(64), "int8".to_owned()),
            "float4" => plain(Kind::Float32),
            "float8" => plain(Kind::Float64),
            "numeric" => match size {
                Some(size) => (
                    Kind::Decimal { precision: size as u16, scale: scale as i16 },
                    format!("numeric({size},{scale})"),
                ),
                None => plain(Kind::Numeric),
            },
            "varchar" | "bpchar" => (Kind::Text { max_chars: size, padded: name == "bpchar" }, sized(name)),
            "text" | "name" | "char" => plain(Kind::TEXT),
            "bytea" => plain(Kind::BYTES),
            "bit" | "varbit" => {
                (Kind::Bits { width: size, varying: name == "varbit" || size.is_none() }, sized(name))
            }
            "date" => plain(Kind::Date),
            "time" => (Kind::Time { precision }, format!("time({precision})")),
            "timestamp" => (Kind::Timestamp { precision }, format!("timestamp({precision})")),
            "timestamptz" => (Kind::Instant { precision }, format!("timestamptz({precision})")),
            "uuid" => plain(Kind::Uuid),
            "json" | "jsonb" => plain(Kind::Json { normalized: name == "jsonb" }),
            _ => plain(Kind::Other),
        };
        let (max_bytes, spelling) = match name {
            "name" => (Some(63), spelling),
            "char" => (Some(1), "\"char\"".to_owned()),
            _ => (None, spelling),
        };
        let limits = Limits { no_nul: true, no_zero_dates: true, max_bytes, ..Limits::default() };
        ColumnType::new(kind).with_limits(limits).with_native(self.facts().engine, spelling)
    }

    fn passage(&self, declared: &Declared) -> Option<Passage> {
        let tag = match self.column_type(declared).kind {
            Kind::Int { .. } => Tag::Long,
            Kind::Bytes { .. } => Tag::Bytes,
            _ => Tag::Text,
        };
        Some(Passage { code: OTHER, tag, manner: Manner::Utf8 })
    }

    fn offers(&self, _: &mut Jdbc) -> Result<Vec<Offer>> {
        Ok(offers(&[
            (BOOLEAN, "bool", 0, 0),
            (SMALLINT, "int2", 0, 0),
            (INTEGER, "int4", 0, 0),
            (BIGINT, "int8", 0, 0),
            (REAL, "float4", 0, 0),
            (DOUBLE, "float8", 0, 0),
            (NUMERIC, "numeric", 1000, 1000),
            (VARCHAR, "varchar", 10_485_760, 0),
            (CLOB, "text", 0, 0),
            (BLOB, "bytea", 0, 0),
            (DATE, "date", 0, 0),
            (TIME, "time", 0, 6),
            (TIMESTAMP, "timestamp", 0, 6),
            (TIMESTAMP_WITH_TIMEZONE, "timestamptz", 0, 6),
            (OTHER, "uuid", 0, 0),
            (OTHER, "json", 0, 0),
        ]))
    }

    fn any_number(&self) -> Option<Offer> {
        offers(&[(NUMERIC, "numeric", 0, 0)]).pop()
    }

    fn can_repeat(&self, _: &ColumnType) -> bool {
        true
    }

    fn may_round(&self, source: &ColumnType, sink: &ColumnType) -> bool {
        let name = sink.to_string();
        (name.contains('(') || name.starts_with("interval ") || name.starts_with("money"))
            && name != source.to_string()
    }

    fn identity(&self, session: &mut Jdbc) -> Result<String> {
        Ok(identity_of(session, session.settings.url.split('?').next().unwrap_or_default()))
    }

    /// A table's identity is the one that Rowferry's own connector gives it.
    fn complete(&self, session: &mut Jdbc, table: &mut Table) -> Result<()> {
        let oid = regclass(&session.dialect, &table.id);
        let class = session.query(&format!(
            "SELECT concat_ws(' ', 'postgres', pg_postmaster_start_time(), current_database(), oid), reltuples::int8, \
             pg_table_size(oid), relhassubclass AND relkind = 'r', row_security_active(oid), relkind IN ('r', 'p') \
             FROM pg_class WHERE oid = {oid}"
        ))?;
        let class = class.concat();
        table.identity = text(&class, 1).to_owned();
        table.estimated_rows = u64::try_from(integer(&class, 2)).ok().filter(|&rows| rows > 0);
        table.estimated_bytes = u64::try_from(integer(&class, 3)).ok();
        (table.has_heirs, table.is_stored) = (is_true(&class, 4), is_true(&class, 6));
        table.unreadable = is_true(&class, 5).then(|| {
            Error::usage("row-level security may hide some of its rows from this user").with_hint(
                "use a role with BYPASSRLS or, to copy just the visible rows, read them with a query",
            )
        });
        let attributes = session.query(&format!(
            "SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '' FROM pg_attribute \
             WHERE attrelid = {oid} AND attnum > 0"
        ))?;
        for column in &mut table.columns {
            let Some(own) = attributes.iter().find(|own| text(own, 1) == column.name) else { continue };
            column.generated = is_true(own, 3);
            if *column.kind() == Kind::Other {
                column.column_type =
                    column.column_type.clone().with_native(self.facts().engine, text(own, 2));
            }
        }
        Ok(())
    }

    /// A table that is rewritten after the snapshot reads as empty. Only a LOCK takes no snapshot itself.
    fn pin(&self, session: &mut Jdbc, tables: &[TableId]) -> Result<()> {
        for id in tables {
            let lock = format!("LOCK TABLE {} IN ACCESS SHARE MODE", session.dialect.table(id));
            match session.guarded(|session| session.run(&lock)) {
                // It is a kind of relation that takes no lock, or the user may read only some of its columns.
                Err(error) if matches!(error.code(), Some("42809" | "42501")) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn share_snapshot(&self, session: &mut Jdbc) -> Result<Option<String>> {
        let name = session.value("SELECT pg_export_snapshot()")?;
        Ok(name.map(|name| format!("SET TRANSACTION SNAPSHOT {}", session.dialect.literal(&name))))
    }

    fn may_create(&self, session: &mut Jdbc, schema: &str) -> Result<bool> {
        let query = format!("SELECT has_schema_privilege({}, 'CREATE')", session.dialect.literal(schema));
        Ok(is_true(&session.query(&query)?.concat(), 1))
    }

    fn number_beyond_rows(&self, dialect: &JdbcDialect, table: &TableId, column: &str) -> Option<String> {
        let table = dialect.table(table);
        let sequence =
            format!("pg_get_serial_sequence({}, {})", dialect.literal(&table), dialect.literal(column));
        Some(format!(
            "SELECT setval(seqrelid, used) FROM pg_sequence, (SELECT max({}) AS used FROM {table}) AS t \
             WHERE seqrelid = {sequence}::regclass AND seqincrement > 0 \
             AND used > coalesce(pg_sequence_last_value(seqrelid), seqstart - 1)",
            dialect.quote(column)
        ))
    }

    fn differs(&self, left: &str, right: &str, _: &Column) -> String {
        format!("({left}::text COLLATE \"C\" IS DISTINCT FROM {right}::text)")
    }

    fn update_from(&self, table: &str, staging: &str, assignments: &str, join: &str, filter: &str) -> String {
        format!("UPDATE {table} AS t SET {assignments} FROM {staging} AS s WHERE {join} AND ({filter})")
    }

    fn try_lock(&self, session: &mut Jdbc, names: &[String]) -> Result<Option<bool>> {
        let names: Vec<String> = names.iter().map(|name| session.dialect.literal(name)).collect();
        let query = format!(
            "SELECT coalesce(bool_and(pg_try_advisory_lock(hashtextextended(name, 0))), true) \
             FROM unnest(ARRAY[{}]::text[]) AS name",
            names.join(", ")
        );
        Ok(Some(is_true(&session.query(&query)?.concat(), 1)))
    }

    fn unlock(&self, session: &mut Jdbc, name: &str) -> Result<()> {
        session.run(&format!(
            "SELECT pg_advisory_unlock(hashtextextended({}, 0))",
            session.dialect.literal(name)
        ))
    }
}
