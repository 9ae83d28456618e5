//! Capture by triggers. The redo log is not read.

use rowferry_core::{Column, Error, ErrorKind, Kind, Lexis, Result, Token, tokens};
use rowferry_jvm::text;
use rowferry_sql::triggers::op;
use rowferry_sql::triggers::stamped::{Stamped, Trigger, Wiring, Words};
use rowferry_sql::{Dialect, Role, Row, Session, Table, TableId};

use crate::decode::known_type;
use crate::dialect::OracleDialect;
use crate::errors::{self, LOCKED_OUT};
use crate::read::Snapshot;
use crate::session::Oracle;
use crate::types::{Type, Zone};

/// New writers queue behind it meanwhile.
fn waiting_for_writers(table: &str) -> String {
    format!("LOCK TABLE {table} IN SHARE MODE WAIT 3")
}

/// A virtual column's expression over a trigger's row. The catalog quotes its columns, and also its functions.
fn over_row(expression: &str, row: &str) -> Option<String> {
    let (all, mut own) = (tokens(expression, Lexis::STANDARD)?, expression.to_owned());
    let is = |place: usize, symbol| all.get(place).is_some_and(|(token, _)| token.is(symbol));
    for (place, (token, span)) in all.iter().enumerate().rev() {
        if matches!(token, Token::Quoted(_))
            && !(is(place.wrapping_sub(1), ".") || is(place + 1, ".") || is(place + 1, "("))
        {
            own.insert_str(span.start, &format!("{row}."));
        }
    }
    Some(own)
}

impl Oracle {
    /// A trigger's rows cannot be relied on to have their virtual columns, so it computes them.
    fn computing(&mut self, mut insert: String, table: &Table) -> Result<String> {
        let rest = "FROM all_tab_cols WHERE {} AND virtual_column = 'YES' AND default_length > 0";
        let found = self.about(&[&table.id], "owner, table_name", "column_name, data_default", rest)?;
        for column in found.of(&table.id) {
            let name = self.dialect.quote(text(column, 1));
            for row in [":OLD", ":NEW"] {
                let expression = over_row(text(column, 2), row).ok_or_else(|| {
                    Error::usage(format!("the expression of the column {name} cannot be read"))
                })?;
                insert = insert.replace(&format!("{row}.{name}"), &format!("({expression})"));
            }
        }
        Ok(insert)
    }

    /// A transaction that began before its table had triggers must end before the snapshot. The run that created
    /// them may have been cut off before it had waited.
    pub fn outlast_writers(&mut self, tables: &[TableId]) -> Result<()> {
        for id in tables {
            self.execute(&waiting_for_writers(&self.dialect.table(id))).map_err(|error| {
                if errors::is_any(&error, &LOCKED_OUT) { error.with_kind(ErrorKind::Conflict) } else { error }
            })?;
        }
        Ok(())
    }
}

impl Stamped for Oracle {
    fn words(&self) -> Words {
        Words {
            integer: "NUMBER(18)",
            moment: "TIMESTAMP(6)",
            now: "SYS_EXTRACT_UTC(SYSTIMESTAMP)",
            sequence_options: "START WITH 1 CACHE 1000 ORDER",
            next_value: ["", ".NEXTVAL"],
            after_drop_sequence: "",
            ..Words::STANDARD
        }
    }

    fn open_writer(&self) -> Result<Self> {
        let mut session = Self::open(&self.settings, Role::Source, &self.cancel)?;
        session.execute("ALTER SESSION SET DDL_LOCK_TIMEOUT = 3").map(|()| session)
    }

    fn check_for_triggers(&mut self) -> Result<()> {
        match (self.settings.is_oceanbase, self.settings.reading.national_charset) {
            (true, _) => Err(rowferry_core::has_no_triggers("oceanbase")),
            (_, Some(_)) => Err(Error::usage("--source-national-charset is only for copies")),
            _ => Ok(()),
        }
    }

    fn refusal(&self, table: &Table) -> Option<Error> {
        let check = |column: &Column| {
            self.check_readable(column)?;
            if !known_type(column)?.is_long() {
                return Ok(());
            }
            Err(Error::usage(format!(
                "it has the column {} ({}), which can be written without firing a trigger",
                column.name, column.column_type
            )))
        };
        let error = table.columns.iter().try_for_each(check).err()?;
        Some(error.with_selection_hint("leave the table out, and copy it with --mode mirror"))
    }

    /// TRUNCATE gives a table or a partition another data object.
    fn list_triggers(&mut self, prefix: &str) -> Result<Vec<Trigger>> {
        let rows = self.link.query(&format!(
            "SELECT t.owner, t.trigger_name, t.table_owner, t.table_name, t.status, o.object_id, \
               TO_CHAR(o.last_ddl_time, 'YYYYMMDDHH24MISS'), \
               (SELECT SUM(s.data_object_id) FROM all_objects s \
                WHERE s.owner = t.table_owner AND s.object_name = t.table_name AND s.object_type LIKE 'TABLE%') \
             FROM all_triggers t JOIN all_objects o ON o.owner = t.owner AND o.object_name = t.trigger_name \
             WHERE o.object_type = 'TRIGGER' AND t.owner = {} AND INSTR(t.trigger_name, {}) = 1",
            self.dialect.literal(&self.schema),
            self.dialect.literal(prefix)
        ))?;
        let id = |row: &Row, place| TableId {
            schema: text(row, place).to_owned(),
            name: text(row, place + 1).to_owned(),
        };
        let trigger = |row: &Row| Trigger {
            id: id(row, 1),
            table: id(row, 3),
            is_enabled: text(row, 5) == "ENABLED",
            version: format!("{} {}", text(row, 6), text(row, 7)),
            storage: text(row, 8).to_owned(),
        };
        Ok(rows.iter().map(trigger).collect())
    }

    fn has_sequence(&mut self, id: &TableId) -> Result<bool> {
        Ok(!self
            .about(&[id], "sequence_owner, sequence_name", "1", "FROM all_sequences WHERE {}")?
            .of(id)
            .is_empty())
    }

    fn create_entries(&mut self, wiring: &Wiring<'_, OracleDialect>) -> Result<Vec<String>> {
        wiring.declared(|column| Ok(known_type(column)?.to_string()))
    }

    /// One that does not compile would fail every write, so it is enabled only once it has.
    fn create_trigger(&mut self, wiring: &Wiring<'_, OracleDialect>, letter: u8) -> Result<Vec<String>> {
        let event = match letter {
            op::INSERT => "INSERT",
            op::UPDATE => "UPDATE",
            _ => "DELETE",
        };
        let (name, table) = (self.dialect.table(&wiring.trigger(letter)), &wiring.subject);
        let insert = self.computing(wiring.insert(letter, ":OLD", ":NEW"), wiring.table)?;
        let mut statements = vec![
            format!(
                "CREATE TRIGGER {name} AFTER {event} ON {table} FOR EACH ROW DISABLE BEGIN {insert}; END;"
            ),
            format!(
                "DECLARE faults INTEGER; BEGIN SELECT COUNT(*) INTO faults FROM all_errors WHERE attribute = 'ERROR' AND name = {}; \
                 IF faults > 0 THEN RAISE_APPLICATION_ERROR(-20732, 'the trigger does not compile; see ALL_ERRORS'); END IF; END;",
                self.dialect.literal(&wiring.trigger(letter).name)
            ),
            format!("ALTER TRIGGER {name} ENABLE"),
        ];
        statements.extend((Self::LETTERS.last() == Some(&letter)).then(|| waiting_for_writers(table)));
        Ok(statements)
    }

    fn as_of_snapshot(&self, table: &str) -> String {
        match &self.snapshot {
            Snapshot::AsOf { scn, .. } => format!("{table} AS OF SCN {scn}"),
            _ => table.to_owned(),
        }
    }

    /// Zones, and text that is yet to be decoded, must get through as they are.
    fn reading(&self, name: &str, column: &Column) -> (String, Column) {
        let mut read = Column { name: name.to_uppercase(), ..column.clone() };
        match Type::of(&column.column_type) {
            Some(Type::Timestamp { zone: Zone::Own, .. }) => read.column_type.kind = Kind::Other,
            Some(Type::Text { .. }) => read.column_type.kind = Kind::Dynamic,
            _ => {}
        }
        (name.to_owned(), read)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_columns_are_taken_from_the_row() {
        let own = super::over_row(r#""ANN"."F"("A",'"B"')||"G"("B")"#, ":NEW");
        assert_eq!(own.as_deref(), Some(r#""ANN"."F"(:NEW."A",'"B"')||"G"(:NEW."B")"#));
    }
}
