//! Capture by triggers, for the products that say how theirs are spelt.

use rowferry_core::value::{MICROS_PER_SECOND, Timestamp};
use rowferry_core::{Column, Error, Kind, Result, has_no_triggers};
use rowferry_sql::triggers::op;
use rowferry_sql::triggers::stamped::{Stamped, Trigger, Wiring, Words};
use rowferry_sql::{Dialect, Role, Session, Table, TableId};

use crate::dialect::JdbcDialect;
use crate::products::isolation;
use crate::session::{Jdbc, is_true, text};
use crate::types::fine_time;

const ONE_ROW: &str = "SYSIBM.SYSDUMMY1";
/// Every zone's offset is a multiple of this.
const QUARTER_HOUR: i64 = 900 * MICROS_PER_SECOND;

pub struct Capturing {
    pub words: Words,
    /// Whether [`Words::now`] is in the server's own zone.
    pub has_local_clock: bool,
    /// A query for each trigger's schema and name, its table's, whether it is enabled, and its version. It ends in
    /// the expression for the trigger's name.
    pub triggers: &'static str,
    /// A query for each sequence's schema and name, which ends in the same way.
    pub sequences: &'static str,
    /// Shortens the session's waits for locks.
    pub impatience: Option<&'static str>,
    /// What follows `FOR EACH ROW`.
    pub mode: &'static str,
    /// Whether `TRUNCATE` is refused for a table that has a trigger on deletes.
    pub refuses_truncation: bool,
}

impl Jdbc {
    fn capturing(&self) -> Result<&'static Capturing> {
        let facts = self.product().facts();
        facts.capturing.ok_or_else(|| has_no_triggers(facts.engine))
    }

    /// The rows of such a query whose names start with the prefix, which has no `%`.
    fn named(&mut self, query: &str, prefix: &str) -> Result<Vec<rowferry_sql::Row>> {
        let mut rows =
            self.query(&format!("{query} LIKE {}", self.dialect.literal(&format!("{prefix}%"))))?;
        rows.retain(|row| text(row, 2).starts_with(prefix));
        Ok(rows)
    }
}

/// Db2 pads the names of schemas.
fn id_at(row: &rowferry_sql::Row, first: usize) -> TableId {
    TableId { schema: text(row, first).trim_end().to_owned(), name: text(row, first + 1).to_owned() }
}

impl Stamped for Jdbc {
    const WATCHES_KEYS: bool = true;

    fn words(&self) -> Words {
        self.capturing().map_or(Words::STANDARD, |own| own.words)
    }

    fn open_writer(&self) -> Result<Self> {
        let (capturing, mut session) =
            (self.capturing()?, Self::open(&self.settings, Role::Source, &self.cancel)?);
        session.connection.set_isolation(isolation::READ_COMMITTED)?;
        capturing.impatience.map_or(Ok(()), |statement| session.run(statement)).map(|()| session)
    }

    fn check_for_triggers(&mut self) -> Result<()> {
        if self.dialect.has_transactions {
            return Ok(());
        }
        Err(Error::usage("without transactions, changes that have not been committed would be captured")
            .with_hint("leave the transaction isolation out of the source's URL"))
    }

    fn refusal(&self, table: &Table) -> Option<Error> {
        let column =
            table.columns.iter().find(|column| column.column_type.to_string().eq_ignore_ascii_case("XML"))?;
        Some(
            Error::usage(format!("no trigger can read the XML column {}", column.name))
                .with_selection_hint("leave the table out"),
        )
    }

    fn truncation_gap(&self, _: &Table) -> Option<&'static str> {
        self.capturing()
            .is_ok_and(|own| !own.refuses_truncation)
            .then_some("this database runs it without firing triggers")
    }

    fn list_triggers(&mut self, prefix: &str) -> Result<Vec<Trigger>> {
        let trigger = |row: &rowferry_sql::Row| Trigger {
            id: id_at(row, 1),
            table: id_at(row, 3),
            is_enabled: is_true(row, 5),
            version: text(row, 6).to_owned(),
            storage: String::new(),
        };
        Ok(self.named(self.capturing()?.triggers, prefix)?.iter().map(trigger).collect())
    }

    fn has_sequence(&mut self, id: &TableId) -> Result<bool> {
        Ok(self.named(self.capturing()?.sequences, &id.name)?.iter().any(|row| id_at(row, 1) == *id))
    }

    fn create_entries(&mut self, wiring: &Wiring<'_, JdbcDialect>) -> Result<Vec<String>> {
        Ok(wiring.derived(ONE_ROW))
    }

    fn create_trigger(&mut self, wiring: &Wiring<'_, JdbcDialect>, letter: u8) -> Result<Vec<String>> {
        let (event, rows) = match letter {
            op::INSERT => ("INSERT", "NEW AS n"),
            op::UPDATE => ("UPDATE", "OLD AS o NEW AS n"),
            _ => ("DELETE", "OLD AS o"),
        };
        let (name, mode) = (self.dialect.table(&wiring.trigger(letter)), self.capturing()?.mode);
        let (table, insert) = (&wiring.subject, wiring.insert_watching_keys(letter, "o", "n"));
        Ok(vec![format!(
            "CREATE TRIGGER {name} AFTER {event} ON {table} REFERENCING {rows} FOR EACH ROW{mode} {insert}"
        )])
    }

    /// None of these products has snapshots, so writers wait for the copy.
    fn hold_for_bookmarks(&mut self, tables: &[&Table]) -> Result<()> {
        if self.connection.is_in_transaction() {
            self.lock_tables(&tables.iter().map(|table| table.id.clone()).collect::<Vec<_>>())?;
            self.holds_still = true;
        }
        Ok(())
    }

    /// Nanoseconds pass only as text.
    fn reading(&self, name: &str, column: &Column) -> (String, Column) {
        let mut read = column.clone();
        if fine_time(&column.column_type).is_some() {
            read.column_type.kind = Kind::Other;
        }
        (self.product().selected(name, column), read)
    }

    fn clock_offset(&mut self) -> Result<i64> {
        let Capturing { has_local_clock: true, words, .. } = self.capturing()? else { return Ok(0) };
        let local = self.value(&format!("SELECT {} FROM {ONE_ROW}", words.now))?.unwrap_or_default();
        let ahead = Timestamp::parse(local.as_bytes()).map_or(0, |local| local.value.0 - Timestamp::now().0);
        Ok((ahead + QUARTER_HOUR / 2).div_euclid(QUARTER_HOUR) * QUARTER_HOUR)
    }
}
