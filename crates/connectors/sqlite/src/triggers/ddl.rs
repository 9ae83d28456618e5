//! The backlog, and a table's triggers.
//!
//! REPLACE deletes the rows in its way without firing a trigger, unless the writer has turned `recursive_triggers` on.
//! So before a write, its *rivals*, the rows that it conflicts with, are copied to a small table. Those that are gone
//! after it are entered as deleted. The others stay, are kept up to date, and count only during their own statement.
//!
//! Newer triggers and the actions of foreign keys run before ours. If they have changed the row again, the entries
//! are out of order, and ours says so.

use std::hash::{BuildHasher, RandomState};

use rowferry_core::change::SourceTable;
use rowferry_core::{Error, Result, Token};
use rowferry_sql::Dialect;
use rowferry_sql::triggers::{Site, op};

use super::schema::{Schema, Shape};
use super::unique::UniqueIndex;
use crate::connection::Connection;
use crate::snapshot::numbered_columns;

pub(super) const TRIGGER_COUNT: usize = 5;
/// Ends the name of the table of rivals.
pub(super) const RIVALS: &str = "rivals";
/// The alias of the table inside its triggers.
pub(super) const ROW: &str = "_rowferry_row";
/// The same throughout one statement and its triggers.
const NOW: &str = "julianday('now')";
/// So many rivals of earlier writes stay, in case those writes have set this one off.
const KEPT_RIVALS: usize = 16;

pub(super) fn creation(backlog: &str, width: usize) -> Vec<String> {
    vec![
        format!(
            "CREATE TABLE {backlog} (id INTEGER PRIMARY KEY, label, op, made_at, {})",
            numbered_columns(width)
        ),
        format!("INSERT INTO {backlog} (label, op, made_at) VALUES (-1, '-', {NOW})"),
    ]
}

pub(super) struct SubjectColumn {
    name: String,
    pub quoted: String,
    /// The default that REPLACE puts in place of a NULL that it does not take.
    stand_in: Option<String>,
    is_key: bool,
    is_generated: bool,
}

impl SubjectColumn {
    pub fn is_named_by(&self, word: &Token) -> bool {
        word.name().is_some_and(|name| name.eq_ignore_ascii_case(&self.name))
    }

    /// Its value in the row that is about to be written.
    pub fn incoming(&self) -> String {
        match &self.stand_in {
            Some(default) => format!("coalesce(NEW.{}, {default})", self.quoted),
            None => format!("NEW.{}", self.quoted),
        }
    }
}

/// A column that helps to tell rows apart.
#[derive(Clone)]
struct Part {
    column: String,
    /// Its name in the table of rivals.
    copy: String,
    collation: String,
}

/// A table that gets triggers. Its names are quoted.
pub(super) struct Subject {
    name: String,
    stem: String,
    label: i64,
    backlog: String,
    rivals: String,
    columns: Vec<SubjectColumn>,
    rowid: Option<&'static str>,
    key: Vec<Part>,
    /// The rowid, or else the key.
    address: Vec<Part>,
    conflicts: Vec<String>,
}

impl Subject {
    pub fn read(connection: &Connection, site: &Site, table: &SourceTable, schema: &Schema) -> Result<Self> {
        let (dialect, stem) = (&connection.dialect, site.stem(table));
        let literal = dialect.literal(&table.name);
        let column = |[name, not_null, default, key_place, hidden]: [String; 5]| SubjectColumn {
            quoted: dialect.quote(&name),
            name,
            stand_in: constant(&default, dialect).filter(|_| not_null == "1"),
            is_key: key_place != "0",
            is_generated: hidden != "0",
        };
        let columns = connection.records(&format!(
            "SELECT name, \"notnull\", dflt_value, pk, hidden FROM pragma_table_xinfo({literal})"
        ))?;
        let columns: Vec<SubjectColumn> = columns.into_iter().map(column).collect();
        let sql_of = |index: &str| {
            let mut objects = schema.of(&table.name).iter();
            objects
                .find(|own| own.name == index && !own.is_trigger())
                .map(|own| own.sql.clone())
                .unwrap_or_default()
        };
        let indexes = UniqueIndex::all(connection, &table.name, sql_of)?;
        let mut conflicts: Vec<String> =
            indexes.iter().map(|index| index.conflict(dialect, &columns)).collect::<Result<_>>()?;

        let key_part = |(position, column): (usize, &SubjectColumn)| {
            let mut parts = indexes.iter().filter(|index| index.is_primary).flat_map(|index| &index.parts);
            let collation =
                parts.find(|(name, _)| name.as_ref() == Some(&column.quoted)).map(|part| &*part.1);
            let (column, copy) = (column.quoted.clone(), format!("c{position}"));
            Part { column, copy, collation: collation.unwrap_or("BINARY").to_owned() }
        };
        let key: Vec<Part> =
            columns.iter().enumerate().filter(|(_, column)| column.is_key).map(key_part).collect();
        let is_free = |name: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let free = ["_rowid_", "rowid", "oid"].into_iter().find(is_free);
        let rowid = match connection.integer(&format!("SELECT wr FROM pragma_table_list({literal})"))? {
            Some(0) => Some(free.ok_or_else(|| Error::usage("its columns hide every name of the rowid"))?),
            _ => None,
        };
        conflicts.extend(rowid.map(|rowid| format!("{ROW}.{rowid} = NEW.{rowid}")));
        let by_rowid =
            |rowid: &str| Part { column: rowid.into(), copy: "address".into(), collation: "BINARY".into() };
        Ok(Self {
            name: dialect.quote(&table.name),
            label: Site::label(table),
            backlog: dialect.quote(&site.backlog.name),
            rivals: format!("{stem}{RIVALS}"),
            address: rowid.map_or_else(|| key.clone(), |rowid| vec![by_rowid(rowid)]),
            stem,
            columns,
            rowid,
            key,
            conflicts,
        })
    }

    /// Gives a backlog that has this many columns for values enough of them.
    pub fn widening(&self, width: usize) -> impl Iterator<Item = String> {
        (width..self.columns.len()).map(|position| format!("ALTER TABLE {} ADD c{position}", self.backlog))
    }

    /// Its comment says what the triggers were made for, and tells them from any that were dropped before.
    pub fn rivals_creation(&self, shape: &Shape) -> String {
        let (columns, edition) = (numbered_columns(self.columns.len()), RandomState::new().hash_one(()));
        format!(
            "CREATE TABLE {} (id INTEGER PRIMARY KEY, at, address, {columns} /* {} {edition:x} */)",
            self.rivals,
            shape.mark()
        )
    }

    fn values(&self, row: &str) -> String {
        self.columns.iter().map(|column| format!("{row}.{}", column.quoted)).collect::<Vec<_>>().join(", ")
    }

    /// The values of a rival's `address` and copied columns.
    fn rival_values(&self, row: &str) -> String {
        format!(
            "{}, {}",
            self.rowid.map_or("NULL".to_owned(), |rowid| format!("{row}.{rowid}")),
            self.values(row)
        )
    }

    /// Whether two rows, of the table or of the rivals, are equal in these parts.
    fn same(&self, parts: &[Part], left: &str, right: &str) -> String {
        let value = |row: &str, part: &Part| {
            format!("{row}.{}", if row == self.rivals { &part.copy } else { &part.column })
        };
        let equal = |part: &Part| {
            format!("{} = {} COLLATE {}", value(left, part), value(right, part), part.collation)
        };
        format!("({})", parts.iter().map(equal).collect::<Vec<_>>().join(" AND "))
    }

    fn has_row(&self, condition: &str) -> String {
        format!("EXISTS (SELECT 1 FROM {} AS {ROW} WHERE {condition})", self.name)
    }

    fn entry_head(&self) -> String {
        format!("INSERT INTO {} (label, op, made_at, {})", self.backlog, numbered_columns(self.columns.len()))
    }

    fn entry(&self, op: u8, row: &str, proofs: &[String]) -> String {
        let (op, overtaken) = (char::from(op), char::from(op::OVERTAKEN));
        let op = match proofs {
            [] => format!("'{op}'"),
            proofs => format!("CASE WHEN {} THEN '{op}' ELSE '{overtaken}' END", proofs.join(" AND ")),
        };
        format!("{} VALUES ({}, {op}, {NOW}, {})", self.entry_head(), self.label, self.values(row))
    }

    /// That the new row is still as it was written.
    fn is_intact(&self) -> String {
        let stored =
            || self.columns.iter().filter(|column| !column.is_generated).map(|column| &column.quoted);
        let found: Vec<String> = stored().map(|name| format!("+{ROW}.{name}")).collect();
        let written: Vec<String> = stored().map(|name| format!("+NEW.{name} COLLATE BINARY")).collect();
        let is_it = self.same(&self.address, ROW, "NEW");
        format!(
            "(SELECT ({}) IS ({}) FROM {} AS {ROW} WHERE {is_it})",
            found.join(", "),
            written.join(", "),
            self.name
        )
    }

    /// That no other row has taken the old row's key.
    fn is_vacant(&self, unless: &str) -> Option<String> {
        (!self.key.is_empty())
            .then(|| format!("NOT {}", self.has_row(&(self.same(&self.key, ROW, "OLD") + unless))))
    }

    fn noting_rivals(&self, event: &str, unless: &str) -> (String, Vec<String>) {
        let Self { name, rivals, .. } = self;
        let conflicts = || self.conflicts.iter().map(|conflict| format!("{conflict}{unless}"));
        let any: Vec<String> = conflicts().map(|conflict| self.has_row(&conflict)).collect();
        let mut body = vec![format!(
            "DELETE FROM {rivals} WHERE at <> {NOW} OR id <= (SELECT max(id) FROM {rivals}) - {KEPT_RIVALS}"
        )];
        body.extend(conflicts().map(|conflict| {
            format!(
                "INSERT INTO {rivals} SELECT NULL, {NOW}, {} FROM {name} AS {ROW} WHERE {conflict} \
                 AND NOT EXISTS (SELECT 1 FROM {rivals} WHERE {})",
                self.rival_values(ROW),
                self.same(&self.address, rivals, ROW)
            )
        }));
        // SQLite computes a generated column from just those that the trigger names.
        if self.columns.iter().any(|column| column.is_generated) {
            body.push(format!("SELECT {}", self.values("NEW")));
        }
        (format!("BEFORE {event} ON {name} WHEN {}", any.join(" OR ")), body)
    }

    fn entering_rivals(&self, unless: &str) -> Vec<String> {
        let (rivals, columns) = (&self.rivals, numbered_columns(self.columns.len()));
        let is_gone = format!(
            "at = {NOW} AND ({} OR NOT {}){unless}",
            self.same(&self.address, rivals, "NEW"),
            self.has_row(&self.same(&self.address, ROW, rivals))
        );
        let (head, label, delete) = (self.entry_head(), self.label, char::from(op::DELETE));
        vec![
            format!("{head} SELECT {label}, '{delete}', at, {columns} FROM {rivals} WHERE {is_gone}"),
            format!("DELETE FROM {rivals} WHERE {is_gone}"),
        ]
    }

    pub fn triggers(&self) -> [String; TRIGGER_COUNT] {
        let Self { name, rivals, address, .. } = self;
        let unless = |left: &str, right: &str| format!(" AND NOT {}", self.same(address, left, right));
        let was_rival = self.same(address, rivals, "OLD");

        let mut inserted = self.entering_rivals("");
        inserted.push(self.entry(op::INSERT, "NEW", &[self.is_intact()]));

        let mut updated = self.entering_rivals(&unless(rivals, "OLD"));
        let proofs: Vec<String> =
            self.is_vacant(&unless(ROW, "NEW")).into_iter().chain([self.is_intact()]).collect();
        let (columns, values) = (numbered_columns(self.columns.len()), self.rival_values("NEW"));
        updated.extend([
            format!("UPDATE {rivals} SET (address, {columns}) = ({values}) WHERE {was_rival}"),
            self.entry(op::OLD, "OLD", &[]),
            self.entry(op::UPDATE, "NEW", &proofs),
        ]);

        let deleted = vec![
            format!("DELETE FROM {rivals} WHERE {was_rival}"),
            self.entry(op::DELETE, "OLD", self.is_vacant("").as_slice()),
        ];
        [
            ("inserting", self.noting_rivals("INSERT", "")),
            ("updating", self.noting_rivals("UPDATE", &unless(ROW, "OLD"))),
            ("insert", (format!("AFTER INSERT ON {name}"), inserted)),
            ("update", (format!("AFTER UPDATE ON {name}"), updated)),
            ("delete", (format!("AFTER DELETE ON {name}"), deleted)),
        ]
        .map(|(suffix, (firing, body))| {
            format!(
                "CREATE TRIGGER {}{suffix} {firing} BEGIN\n    {};\n  END",
                self.stem,
                body.join(";\n    ")
            )
        })
    }
}

/// A default as an expression, if it is a plain constant. A quoted name there stands for a string.
fn constant(default: &str, dialect: &impl Dialect) -> Option<String> {
    match &rowferry_core::tokens(default, crate::LEXIS)?[..] {
        [(Token::Text(text) | Token::Quoted(text), _)] => Some(dialect.literal(text)),
        [(Token::Number(number), _)] => Some(number.clone()),
        [(sign, _), (Token::Number(number), _)] if sign.is("-") => Some(format!("-{number}")),
        _ => None,
    }
}
