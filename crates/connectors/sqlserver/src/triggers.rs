//! SQL Server's part in capture by triggers, which fire once for a statement and see its rows as two tables.

use rowferry_core::{Column, Error, Kind, Result};
use rowferry_sql::triggers::op;
use rowferry_sql::triggers::stamped::{Stamped, Trigger, Wiring, Words};
use rowferry_sql::{Catalog, Dialect, Row, Session, Table, TableId};

use crate::catalog::id_at;
use crate::dialect::{SqlServerDialect, bare_type, quote};
use crate::session::{SqlServer, is_true, text};
use crate::types::Declared;

/// Starts the names of the columns of a [`truncation_guard`].
const GUARD: &str = "guard";

/// TRUNCATE fires no trigger, but is refused for a table that a foreign key refers to, even a disabled one. This key's
/// columns stay NULL, so that no writer fails if someone enables it.
fn truncation_guard(wiring: &Wiring<'_, SqlServerDialect>) -> Vec<String> {
    let Wiring { table, subject, entries, .. } = wiring;
    let key = if table.key.is_empty() { &table.unique_key } else { &table.key };
    if key.is_empty() {
        return Vec::new();
    }
    let (alter, name) = (format!("ALTER TABLE {entries}"), quote(&wiring.trigger(b'T').name));
    let (mut statements, mut own, mut referred) = (Vec::new(), Vec::new(), Vec::new());
    for (place, column) in key.iter().map(|&part| &table.columns[part]).enumerate() {
        statements.push(format!("{alter} ADD {GUARD}{place} {}", bare_type(column)));
        own.push(format!("{GUARD}{place}"));
        referred.push(quote(&column.name));
    }
    let (own, referred) = (own.join(", "), referred.join(", "));
    statements
        .push(format!("{alter} ADD CONSTRAINT {name} FOREIGN KEY ({own}) REFERENCES {subject} ({referred})"));
    statements.push(format!("{alter} NOCHECK CONSTRAINT {name}"));
    statements
}

/// An update's rows are paired by their key. The others count as deleted and inserted.
fn entries(wiring: &Wiring<'_, SqlServerDialect>, letter: u8) -> Vec<String> {
    let add = |op: u8, rows: &str| {
        let (old, new) = ((op != op::INSERT).then_some("o"), (op != op::DELETE).then_some("n"));
        format!("{} FROM {rows}", wiring.select(&wiring.next_id, &format!("'{}'", char::from(op)), old, new))
    };
    let equal = |&part: &usize| format!("o.{0} = n.{0}", quote(&wiring.table.columns[part].name));
    let join = wiring.table.key.iter().map(equal).collect::<Vec<_>>().join(" AND ");
    match letter {
        op::INSERT => vec![add(op::INSERT, "inserted n")],
        op::DELETE if join.is_empty() => vec![add(op::DELETE, "deleted o")],
        // A MERGE may delete a row and insert its equal, and fire the trigger for the insert first.
        op::DELETE => vec![
            add(op::DELETE, "deleted o"),
            add(op::INSERT, &format!("deleted o JOIN {} n ON {join}", wiring.subject)),
        ],
        _ if join.is_empty() => vec![add(op::DELETE, "deleted o"), add(op::INSERT, "inserted n")],
        _ => vec![
            add(op::DELETE, &format!("deleted o WHERE NOT EXISTS (SELECT 1 FROM inserted n WHERE {join})")),
            add(op::UPDATE, &format!("deleted o JOIN inserted n ON {join}")),
            add(op::INSERT, &format!("inserted n WHERE NOT EXISTS (SELECT 1 FROM deleted o WHERE {join})")),
        ],
    }
}

impl Stamped for SqlServer {
    fn words(&self) -> Words {
        Words {
            moment: "datetime2(6)",
            now: "SYSUTCDATETIME()",
            sequence_options: "AS bigint START WITH 1",
            after_drop_sequence: "",
            ..Words::STANDARD
        }
    }

    fn open_writer(&self) -> Result<Self> {
        let mut session = self.beside()?;
        session.execute("SET LOCK_TIMEOUT 1000; SET DEADLOCK_PRIORITY LOW").map(|()| session)
    }

    fn check_for_triggers(&mut self) -> Result<()> {
        if self.versioning()?.has_snapshots {
            return Ok(());
        }
        Err(Error::usage("the source allows no snapshots, so its changes could not go on from a copy")
            .with_hint(format!("run {}", self.how_to_allow_snapshots())))
    }

    fn refusal(&self, table: &Table) -> Option<Error> {
        let is_old = |column: &&Column| {
            Declared::of(&column.column_type)
                .is_some_and(|own| matches!(&*own.name, "text" | "ntext" | "image"))
        };
        let Column { name, column_type, .. } = table.columns.iter().find(is_old)?;
        Some(
            Error::usage(format!("no trigger can read the {column_type} column {name}"))
                .with_selection_hint("give it a type with (max), or leave the table out"),
        )
    }

    fn truncation_gap(&self, table: &Table) -> Option<&'static str> {
        (table.key.is_empty() && table.unique_key.is_empty()).then_some(
            "it fires no trigger, and only a table with a primary or unique key can be guarded against it",
        )
    }

    fn list_triggers(&mut self, prefix: &str) -> Result<Vec<Trigger>> {
        let rows = self.rows(
            "SELECT OBJECT_SCHEMA_NAME(parent_id), OBJECT_NAME(parent_id), name, is_disabled, object_id, modify_date \
             FROM sys.triggers WHERE name LIKE '_rowferry%' ORDER BY name",
        )?;
        let unguarded = self.rows(&format!(
            "SELECT o.name FROM sys.objects o JOIN sys.columns c ON c.object_id = o.object_id \
             WHERE o.name LIKE '_rowferry%' AND c.name = '{GUARD}0' \
             AND NOT EXISTS (SELECT 1 FROM sys.foreign_keys f WHERE f.parent_object_id = o.object_id)"
        ))?;
        // The names of a table's triggers and of its entries differ only in their last part.
        let unguarded: Vec<&str> =
            unguarded.iter().filter_map(|row| Some(text(row, 0).rsplit_once('_')?.0)).collect();
        let trigger = |row: &Row| Trigger {
            id: id_at(row, 0).sibling(text(row, 2).to_owned()),
            table: id_at(row, 0),
            is_enabled: !is_true(row, 3) && !unguarded.iter().any(|stem| text(row, 2).starts_with(stem)),
            version: format!("{} {}", text(row, 4), text(row, 5)),
            storage: String::new(),
        };
        Ok(rows.iter().filter(|row| text(row, 2).starts_with(prefix)).map(trigger).collect())
    }

    fn has_sequence(&mut self, id: &TableId) -> Result<bool> {
        Ok(self.have_tables(std::slice::from_ref(id))? == [true])
    }

    fn create_entries(&mut self, wiring: &Wiring<'_, SqlServerDialect>) -> Result<Vec<String>> {
        Ok([wiring.declared(|column| Ok(bare_type(column)))?, truncation_guard(wiring)].concat())
    }

    /// It runs with its maker's rights, so that writers need none on the backlog. A writer's ROWCOUNT would rule
    /// the sequence out.
    fn create_trigger(&mut self, wiring: &Wiring<'_, SqlServerDialect>, letter: u8) -> Result<Vec<String>> {
        let event = match letter {
            op::INSERT => "INSERT",
            op::UPDATE => "UPDATE",
            _ => "DELETE",
        };
        Ok(vec![format!(
            "CREATE TRIGGER {} ON {} WITH EXECUTE AS SELF AFTER {event} AS SET NOCOUNT ON; SET ROWCOUNT 0; {};",
            self.dialect().table(&wiring.table.id.sibling(wiring.trigger(letter).name)),
            wiring.subject,
            entries(wiring, letter).join("; ")
        )])
    }

    /// A seventh digit and an offset pass only as text.
    fn reading(&self, name: &str, column: &Column) -> (String, Column) {
        let mut read = column.clone();
        if Declared::of(&column.column_type).is_some_and(|own| own.is_fine()) {
            read.column_type.kind = Kind::Other;
        }
        (name.to_owned(), read)
    }
}
