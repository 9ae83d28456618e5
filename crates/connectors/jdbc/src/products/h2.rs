//! H2, from version 2.

use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::Digits;
use rowferry_core::{Column, ColumnType, Kind, Result, Value};
use rowferry_sql::{Dialect, Lexis, Table, TableId, Token, tokens};

use super::{Facts, Product, Trust, identity_of, isolation, restart_beyond_rows};
use crate::created::{Offer, offers};
use crate::dialect::JdbcDialect;
use crate::session::Jdbc;
use crate::types::code::*;
use crate::types::{Declared, JavaLimits, Manner, Passage, Tag, UNBOUNDED};

const MOST_DIGITS: i64 = 100_000;
const NOT_AN_ADMINISTRATOR: &str = "90040";

pub struct H2;

impl Product for H2 {
    fn facts(&self) -> &'static Facts {
        &Facts {
            engine: "jdbc:h2",
            snapshot_isolation: Some(isolation::SERIALIZABLE),
            has_if_exists: true,
            has_long_keys: true,
            takes_indexes: true,
            // In the modes DB2 and Derby, it takes WITH for the start of an isolation level.
            without_rows: " WHERE 1 = 0)",
            units_per_character: 2,
            long_text: "CHARACTER VARYING",
            analyze: Some("ANALYZE TABLE"),
            after_insert: " OVERRIDING SYSTEM VALUE",
            ..Facts::STANDARD
        }
    }

    /// In the modes that imitate other databases, it imitates their losses too.
    fn prepare(&self, session: &mut Jdbc) -> Result<Trust> {
        session.run("SET TIME ZONE 'UTC'")?;
        let mode = session
            .value("SELECT setting_value FROM information_schema.settings WHERE setting_name = 'MODE'")?;
        let is_plain = matches!(mode.as_deref(), Some("REGULAR" | "STRICT" | "LEGACY"));
        Ok(if is_plain { Trust::Exact } else { Trust::Unproven })
    }

    fn column_type(&self, declared: &Declared) -> ColumnType {
        let kind = match &*declared.name {
            "JSON" => Kind::Json { normalized: true },
            // It would take a label in any letter case.
            name if name.starts_with("ENUM(") && !declared.lacks_text() => {
                let label = |(token, _)| if let Token::Text(label) = token { Some(label) } else { None };
                Kind::Enum {
                    labels: tokens(name, Lexis::STANDARD).into_iter().flatten().filter_map(label).collect(),
                }
            }
            _ => declared.kind(),
        };
        let mut column_type = declared.standard(self.facts().engine, kind.clone());
        JavaLimits { has_negative_zero: false, has_calendar_gap: false }.add_to(&mut column_type);
        column_type.limits.no_non_finite = !matches!(kind, Kind::Float32 | Kind::Float64 | Kind::Numeric);
        if kind.has_date() {
            column_type.limits.range = None;
        }
        if kind == Kind::Numeric && declared.precision < MOST_DIGITS {
            let most = declared.precision as usize;
            column_type.limits.guard = Some(Arc::new(move |value| match value {
                Value::Number(text)
                    if Digits::parse(text).is_some_and(|digits| digits.significant_digits() > most) =>
                {
                    Err(Refusal::unless(Loss::Round, "has more digits than fit"))
                }
                _ => Ok(()),
            }));
            return column_type.with_native(self.facts().engine, format!("DECFLOAT({most})"));
        }
        column_type
    }

    fn passage(&self, declared: &Declared) -> Option<Passage> {
        let passage = declared.passage(&declared.kind(), Manner::Modern)?;
        match &*declared.name {
            // Text would become a JSON string.
            "JSON" => Some(Passage { tag: Tag::Bytes, ..passage }),
            "DECFLOAT" => Some(Passage { tag: Tag::Text, ..passage }),
            name => Some(passage).filter(|_| !name.starts_with("ROW")),
        }
    }

    fn offers(&self, _: &mut Jdbc) -> Result<Vec<Offer>> {
        Ok(offers(&[
            (BOOLEAN, "BOOLEAN", 1, 0),
            (SMALLINT, "SMALLINT", 16, 0),
            (INTEGER, "INTEGER", 32, 0),
            (BIGINT, "BIGINT", 64, 0),
            (REAL, "REAL", 24, 0),
            (DOUBLE, "DOUBLE PRECISION", 53, 0),
            (NUMERIC, "NUMERIC", MOST_DIGITS, MOST_DIGITS),
            (VARCHAR, "CHARACTER VARYING", UNBOUNDED, 0),
            (VARBINARY, "BINARY VARYING", UNBOUNDED, 0),
            (DATE, "DATE", 0, 0),
            (TIME, "TIME", 0, 9),
            (TIMESTAMP, "TIMESTAMP", 0, 9),
            (TIMESTAMP_WITH_TIMEZONE, "TIMESTAMP WITH TIME ZONE", 0, 9),
            (BINARY, "UUID", 16, 0),
        ]))
    }

    fn any_number(&self) -> Option<Offer> {
        offers(&[(NUMERIC, "DECFLOAT", MOST_DIGITS, 0)]).pop()
    }

    fn identity(&self, session: &mut Jdbc) -> Result<String> {
        let url = session.settings.url.split(';').next().unwrap_or_default().to_owned();
        let path = if url.contains("//") { None } else { session.value("SELECT DATABASE_PATH()")? };
        Ok(identity_of(session, &path.unwrap_or(url)))
    }

    fn complete(&self, session: &mut Jdbc, table: &mut Table) -> Result<()> {
        let [schema, name] = [&table.id.schema, &table.id.name].map(|name| session.dialect.literal(name));
        let query = format!(
            "SELECT row_count_estimate FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {name}"
        );
        table.estimated_rows =
            session.value(&query)?.and_then(|count| count.parse().ok()).filter(|_| table.is_stored);
        Ok(())
    }

    fn number_beyond_rows(&self, dialect: &JdbcDialect, table: &TableId, column: &str) -> Option<String> {
        let [schema, name, own] = [&table.schema, &table.name, column].map(|name| dialect.literal(name));
        let next = format!(
            "(SELECT identity_base FROM information_schema.columns \
             WHERE table_schema = {schema} AND table_name = {name} AND column_name = {own} AND identity_increment > 0)"
        );
        Some(restart_beyond_rows(dialect, table, column, &next))
    }

    /// Text may ignore case, or have a collation.
    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        match column.kind() {
            Kind::Text { .. } | Kind::Other => {
                let [left, right] =
                    [left, right].map(|text| format!("STRINGTOUTF8(CAST({text} AS VARCHAR))"));
                format!("({left} IS DISTINCT FROM {right})")
            }
            _ => format!("({left} IS DISTINCT FROM {right})"),
        }
    }

    /// By itself it writes a commit up to a second later, or when it closes.
    fn make_durable(&self, session: &mut Jdbc) -> Result<()> {
        session.run("CHECKPOINT SYNC").or_else(|error| match error.code() {
            Some(NOT_AN_ADMINISTRATOR) => Ok(()),
            _ => Err(error),
        })
    }
}
