//! Apache Derby.

use rowferry_core::{Column, ColumnType, Result};
use rowferry_sql::triggers::stamped::Words;
use rowferry_sql::{Dialect, TableId};

use super::{Facts, Product, Trust, differs_padded, isolation, restart_beyond_rows};
use crate::created::{Offer, offers};
use crate::dialect::JdbcDialect;
use crate::session::{Jdbc, unless_refused};
use crate::triggers::Capturing;
use crate::types::code::*;
use crate::types::{Declared, JavaLimits, Manner, Passage};

const LONGEST_VARCHAR: i64 = 32_672;
const LONGEST_LOB: i64 = i32::MAX as i64;

const CAPTURING: Capturing = Capturing {
    words: Words::STANDARD,
    has_local_clock: true,
    triggers: "SELECT gs.schemaname, triggername, ts.schemaname, tablename, state = 'E', triggerid \
        FROM sys.systriggers AS g JOIN sys.sysschemas AS gs ON gs.schemaid = g.schemaid \
        JOIN sys.systables AS t ON t.tableid = g.tableid JOIN sys.sysschemas AS ts ON ts.schemaid = t.schemaid \
        WHERE CAST(triggername AS VARCHAR(128))",
    sequences: "SELECT schemaname, sequencename FROM sys.syssequences AS q \
        JOIN sys.sysschemas AS s ON s.schemaid = q.schemaid WHERE CAST(sequencename AS VARCHAR(128))",
    impatience: None,
    mode: "",
    refuses_truncation: true,
};

pub struct Derby;

impl Product for Derby {
    fn facts(&self) -> &'static Facts {
        &Facts {
            engine: "jdbc:derby",
            snapshot_isolation: Some(isolation::SERIALIZABLE),
            locks_what_it_reads: true,
            transactional_ddl: true,
            units_per_character: 2,
            long_text: "VARCHAR(32672)",
            after_savepoint: " ON ROLLBACK RETAIN CURSORS",
            share_lock: Some(["LOCK TABLE ", " IN SHARE MODE"]),
            capturing: Some(&CAPTURING),
            ..Facts::STANDARD
        }
    }

    /// Under a territory's collation, nothing tells all texts apart.
    fn prepare(&self, session: &mut Jdbc) -> Result<Trust> {
        let query = "VALUES SYSCS_UTIL.SYSCS_GET_DATABASE_PROPERTY('derby.database.collation')";
        let is_plain = unless_refused(session.value(query))?
            .is_some_and(|name| name.is_none_or(|name| name == "UCS_BASIC"));
        Ok(if is_plain { Trust::Exact } else { Trust::Unknown })
    }

    fn column_type(&self, declared: &Declared) -> ColumnType {
        let is_fixed = matches!(declared.code, TIME | TIMESTAMP);
        let declared = &Declared {
            scale: if declared.code == TIMESTAMP { 9 } else { declared.scale },
            ..declared.clone()
        };
        let mut column_type = declared.standard(self.facts().engine, declared.kind());
        JavaLimits { has_negative_zero: false, has_calendar_gap: true }.add_to(&mut column_type);
        if is_fixed { column_type.with_native(self.facts().engine, &declared.name) } else { column_type }
    }

    fn passage(&self, declared: &Declared) -> Option<Passage> {
        declared.passage(&declared.kind(), Manner::ByCalendar)
    }

    fn offers(&self, _: &mut Jdbc) -> Result<Vec<Offer>> {
        Ok(offers(&[
            (BOOLEAN, "BOOLEAN", 1, 0),
            (SMALLINT, "SMALLINT", 5, 0),
            (INTEGER, "INTEGER", 10, 0),
            (BIGINT, "BIGINT", 19, 0),
            (REAL, "REAL", 7, 0),
            (DOUBLE, "DOUBLE", 15, 0),
            (DECIMAL, "DECIMAL", 31, 31),
            (VARCHAR, "VARCHAR", LONGEST_VARCHAR, 0),
            (CLOB, "CLOB", LONGEST_LOB, 0),
            (VARBINARY, "VARCHAR () FOR BIT DATA", LONGEST_VARCHAR, 0),
            (BLOB, "BLOB", LONGEST_LOB, 0),
            (DATE, "DATE", 0, 0),
            (TIME, "TIME", 0, 0),
            (TIMESTAMP, "TIMESTAMP", 0, 9),
        ]))
    }

    fn triggers(&self, schema: &str, table: &str) -> Option<String> {
        Some(format!(
            "SELECT 1 FROM sys.systriggers AS g JOIN sys.systables AS t ON t.tableid = g.tableid \
             JOIN sys.sysschemas AS s ON s.schemaid = t.schemaid \
             WHERE CAST(schemaname AS VARCHAR(128)) = {schema} AND CAST(tablename AS VARCHAR(128)) = {table}"
        ))
    }

    fn number_beyond_rows(&self, dialect: &JdbcDialect, table: &TableId, column: &str) -> Option<String> {
        let [schema, name] = [&table.schema, &table.name].map(|name| dialect.literal(name));
        let next = format!("SYSCS_UTIL.SYSCS_PEEK_AT_IDENTITY({schema}, {name})");
        Some(restart_beyond_rows(dialect, table, column, &next))
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        differs_padded(left, right, column, "LENGTH")
    }
}
