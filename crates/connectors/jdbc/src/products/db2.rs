//! Db2 for Linux, UNIX and Windows, and Db2 for i. Neither has snapshots.

use rowferry_core::{Column, ColumnType, Endpoint, Kind, Result};
use rowferry_sql::triggers::stamped::Words;
use rowferry_sql::{Dialect, Table, TableId};

use super::{Facts, Product, Trust, differs_padded, restart_beyond_rows};
use crate::created::{Offer, offers};
use crate::dialect::JdbcDialect;
use crate::session::Jdbc;
use crate::triggers::Capturing;
use crate::types::code::*;
use crate::types::{Declared, JavaLimits, Manner, Passage, Tag};

/// Without it, a message is little more than a number.
pub const LUW_PROPERTIES: [(&str, &str); 1] = [("retrieveMessagesFromServerOnGetMessage", "true")];
/// By itself the driver reads uncommitted rows, and gives NULL for a date outside 1940 to 2039.
pub const I_PROPERTIES: [(&str, &str); 7] = [
    ("transaction isolation", "read committed"),
    // Or that level would hold only inside a transaction.
    ("true autocommit", "true"),
    ("date format", "iso"),
    ("time format", "jis"),
    ("decimal separator", "."),
    ("keep alive", "true"),
    ("prompt", "false"),
];

/// The labels of a date and a time that are selected as text.
const DATE_LABEL: &str = "_rowferry_date";
const TIME_LABEL: &str = "_rowferry_time";

const WORDS: Words = Words {
    now: "CURRENT TIMESTAMP - CURRENT TIMEZONE",
    sequence_options: "AS BIGINT START WITH 1 CACHE 1000 ORDER",
    ..Words::STANDARD
};

const LUW: Facts = Facts {
    engine: "jdbc:db2",
    locks_what_it_reads: true,
    reads_beside_locks: true,
    transactional_ddl: true,
    joins_by_hash: true,
    warns_of_lost_values: true,
    // What an index on pages of 4 KB takes.
    longest_key: 1020,
    long_text: "CLOB(16M)",
    without_table: " FROM SYSIBM.SYSDUMMY1",
    after_savepoint: " ON ROLLBACK RETAIN CURSORS",
    // LUW's driver pads the name with blanks.
    current_schema: Some("SELECT CURRENT_SCHEMA FROM SYSIBM.SYSDUMMY1"),
    share_lock: Some(["LOCK TABLE ", " IN SHARE MODE"]),
    value_options: &[Endpoint::TRIM_PADDING, Endpoint::UNDECODABLE_TEXT],
    capturing: Some(&Capturing {
        words: WORDS,
        has_local_clock: false,
        // An invalid trigger is compiled again when it next fires. An inoperative one never fires.
        triggers: "SELECT trigschema, trigname, tabschema, tabname, CASE valid WHEN 'X' THEN 0 ELSE 1 END, create_time \
            FROM syscat.triggers WHERE trigname",
        sequences: "SELECT seqschema, seqname FROM syscat.sequences WHERE seqname",
        impatience: Some("SET CURRENT LOCK TIMEOUT 2"),
        mode: "",
        refuses_truncation: false,
    }),
    ..Facts::STANDARD
};

const I: Facts = Facts {
    engine: "jdbc:as400",
    longest_key: 8000,
    long_text: "CLOB(16M) CCSID 1208",
    after_insert: " OVERRIDING SYSTEM VALUE",
    overrides_only_generated: true,
    current_schema: None,
    value_options: &[Endpoint::TRIM_PADDING],
    capturing: Some(&Capturing {
        words: WORDS,
        has_local_clock: false,
        triggers: "SELECT trigger_schema, trigger_name, event_object_schema, event_object_table, \
            CASE WHEN enabled = 'Y' AND operative = 'Y' THEN 1 ELSE 0 END, created FROM qsys2.systriggers WHERE trigger_name",
        sequences: "SELECT sequence_schema, sequence_name FROM qsys2.syssequences WHERE sequence_name",
        impatience: None,
        // So that it fires with each row, and not after the statement's last.
        mode: " MODE DB2ROW",
        refuses_truncation: false,
    }),
    ..LUW
};

#[derive(PartialEq, Eq)]
pub enum Db2 {
    Luw,
    I,
}

/// On IBM i, a binary field that was defined in DDS may have decimal places, which `getLong` drops.
fn is_scaled_integer(declared: &Declared) -> bool {
    matches!(declared.code, SMALLINT | INTEGER) && declared.scale > 0
}

fn kind(declared: &Declared) -> Kind {
    match &*declared.name {
        _ if declared.label == DATE_LABEL => Kind::Date,
        _ if declared.label == TIME_LABEL => Kind::Time { precision: 0 },
        _ if is_scaled_integer(declared) => Declared { code: DECIMAL, ..declared.clone() }.kind(),
        "DECFLOAT" => Kind::Numeric,
        "XML" => Kind::Other,
        _ => declared.kind(),
    }
}

impl Product for Db2 {
    fn facts(&self) -> &'static Facts {
        if *self == Self::Luw { &LUW } else { &I }
    }

    /// Under a collation that ignores case or accents, nothing tells all texts apart.
    fn prepare(&self, session: &mut Jdbc) -> Result<Trust> {
        let is_loose =
            session.value("SELECT 1 FROM SYSIBM.SYSDUMMY1 WHERE 'a' = 'A' OR 'e' = 'é'")?.is_some();
        Ok(if is_loose { Trust::Unknown } else { Trust::Unproven })
    }

    fn column_type(&self, declared: &Declared) -> ColumnType {
        let name = match declared.name.split_once(" FOR BIT DATA") {
            Some((start @ ("CHAR" | "VARCHAR"), _)) => format!("{start} () FOR BIT DATA"),
            _ if is_scaled_integer(declared) => "DECIMAL".to_owned(),
            _ => declared.name.clone(),
        };
        let (declared, engine) =
            (Declared { name, is_signed: true, ..declared.clone() }, self.facts().engine);
        let mut column_type = declared.standard(engine, kind(&declared));
        if column_type.kind.has_date() {
            JavaLimits { has_negative_zero: true, has_calendar_gap: true }.add_to(&mut column_type);
        }
        column_type.limits.no_non_finite = column_type.kind != Kind::Numeric;
        match &*declared.name {
            "DECFLOAT" => column_type.with_native(engine, format!("DECFLOAT({})", declared.precision)),
            "TIME" | "XML" => column_type.with_native(engine, &declared.name),
            _ => column_type,
        }
    }

    /// As text, a time keeps twelve fraction digits, and a `DECFLOAT` its infinities.
    fn passage(&self, declared: &Declared) -> Option<Passage> {
        let passage = declared.passage(&kind(declared), Manner::Modern)?;
        let is_text =
            matches!(passage.tag, Tag::Date | Tag::Time | Tag::Timestamp) || declared.name == "DECFLOAT";
        Some(if is_text { Passage { code: VARCHAR, tag: Tag::Text, ..passage } } else { passage })
    }

    /// Even as text, the drivers move 5 to 14 October 1582 by ten days, and LUW's reads the hour 24 as 0.
    fn selected(&self, name: &str, column: &Column) -> String {
        match column.kind() {
            Kind::Date => format!("CHAR({name}, JIS) AS \"{DATE_LABEL}\""),
            Kind::Time { .. } => format!("CHAR({name}, JIS) AS \"{TIME_LABEL}\""),
            _ => name.to_owned(),
        }
    }

    /// On IBM i, text is in the job's code page unless it says otherwise, and a row's large objects share 3.5 GB.
    fn offers(&self, _: &mut Jdbc) -> Result<Vec<Offer>> {
        let (digits, [text, long_text], largest) = match self {
            Self::Luw => (31, ["VARCHAR", "CLOB"], 1 << 30),
            Self::I => (63, ["VARCHAR () CCSID 1208", "CLOB () CCSID 1208"], 1 << 28),
        };
        // All of a row's other columns must fit in 32 KB there.
        let longest = if *self == Self::Luw { 32_672 } else { 8000 };
        Ok(offers(&[
            (SMALLINT, "SMALLINT", 5, 0),
            (INTEGER, "INTEGER", 10, 0),
            (BIGINT, "BIGINT", 19, 0),
            (REAL, "REAL", 24, 0),
            (DOUBLE, "DOUBLE", 53, 0),
            (DECIMAL, "DECIMAL", digits, digits),
            (VARCHAR, text, longest, 0),
            (CLOB, long_text, largest, 0),
            (VARBINARY, "VARCHAR () FOR BIT DATA", longest, 0),
            (BLOB, "BLOB", largest, 0),
            (DATE, "DATE", 0, 0),
            (TIME, "TIME", 0, 0),
            (TIMESTAMP, "TIMESTAMP", 0, 12),
        ]))
    }

    /// The driver does not tell a column's code page.
    fn can_repeat(&self, source: &ColumnType) -> bool {
        source.kind != Kind::Other && !(*self == Self::I && matches!(source.kind, Kind::Text { .. }))
    }

    fn complete(&self, session: &mut Jdbc, table: &mut Table) -> Result<()> {
        let [schema, name] = [&table.id.schema, &table.id.name].map(|name| session.dialect.literal(name));
        table.estimated_rows = session.statistic(&match self {
            Self::Luw => format!("SELECT card FROM syscat.tables WHERE tabschema = {schema} AND tabname = {name}"),
            Self::I => {
                format!("SELECT number_rows FROM qsys2.systablestat WHERE table_schema = {schema} AND table_name = {name}")
            }
        })?;
        Ok(())
    }

    fn triggers(&self, schema: &str, table: &str) -> Option<String> {
        Some(match self {
            Self::Luw => {
                format!("SELECT 1 FROM syscat.triggers WHERE tabschema = {schema} AND tabname = {table}")
            }
            Self::I => format!(
                "SELECT 1 FROM qsys2.systriggers WHERE event_object_schema = {schema} AND event_object_table = {table}"
            ),
        })
    }

    /// The catalog tells only where the cache of numbers ends.
    fn number_beyond_rows(&self, dialect: &JdbcDialect, table: &TableId, column: &str) -> Option<String> {
        let [schema, name] = [&table.schema, &table.name].map(|name| dialect.literal(name));
        let next = match self {
            Self::Luw => format!(
                "(SELECT nextcachefirstvalue - cache * increment FROM syscat.colidentattributes \
                 WHERE tabschema = {schema} AND tabname = {name} AND increment > 0)"
            ),
            Self::I => format!(
                "(SELECT MIN(next_identity_value) FROM qsys2.syspartitionstat \
                 WHERE table_schema = {schema} AND table_name = {name})"
            ),
        };
        Some(restart_beyond_rows(dialect, table, column, &next))
    }

    fn rename_table(&self, dialect: &JdbcDialect, from: &TableId, to: &TableId) -> Option<String> {
        Some(format!("RENAME TABLE {} TO {}", dialect.table(from), dialect.quote(&to.name)))
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        differs_padded(left, right, column, "LENGTH")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_with_decimal_places_is_a_decimal() {
        for (scale, spelling, tag) in [(0, "INTEGER", Tag::Long), (2, "DECIMAL(10,2)", Tag::Decimal)] {
            let name = "INTEGER".to_owned();
            let declared = Declared { code: INTEGER, name, precision: 10, scale, ..Declared::default() };
            assert_eq!(Db2::I.column_type(&declared).native_in(I.engine), Some(spelling));
            assert_eq!(Db2::I.passage(&declared).map(|passage| passage.tag), Some(tag));
        }
    }
}
