//! SQLite's part in capture by triggers.
//!
//! There is one writer at a time, so entries commit in the order of their ids. Their values lie in columns without
//! affinity, which keep each as it is.

mod ddl;
mod schema;
mod unique;

use std::collections::HashSet;

use rowferry_core::change::{Changes, Followed};
use rowferry_core::value::Timestamp;
use rowferry_core::{Column, Error, Kind, Result};
use rowferry_local::platform::FileId;
use rowferry_sql::triggers::{Coverage, Entry, Look, PushRow, Site, Triggers, Window};
use rowferry_sql::{Dialect, Role, Session, Table, TableId};

use self::schema::{Schema, Shape};
use crate::connection::{Cells, Connection};
use crate::dialect::SCHEMA;
use crate::statement::Cell;
use crate::survey::Settled;
use crate::types::Declared;

/// The backlog's `id`, `label`, `op` and `made_at`, which come before the values.
const OWN_COLUMNS: usize = 4;
const JULIAN_DAY_OF_2000: f64 = 2_451_544.5;

/// Each read is a query of its own, since with a rollback journal an open one keeps writers out.
pub(crate) struct Cursor {
    backlog: String,
    last_id: i64,
    rank: i64,
}

pub(crate) fn needs_triggers() -> Error {
    Error::usage("SQLite has no log of changes to follow, but triggers can capture them")
        .with_hint("add --capture triggers, which alters the source; --dry-run shows how")
}

fn cannot_chain() -> Error {
    Error::usage(
        "an SQLite file cannot be both captured by triggers and a stream's sink, where triggers are off",
    )
    .with_hint("feed both sinks from the first source, or end the other pipeline with rowferry reset")
}

impl Connection {
    /// For a table that a stream is about to write to.
    pub fn refuse_if_captured(&self, table: &TableId) -> Result<()> {
        let found = self.value(&format!(
            "SELECT 1 FROM main.sqlite_schema WHERE type = 'trigger' AND name GLOB '_rowferry_*' AND tbl_name = {}",
            self.dialect.literal(&table.name)
        ))?;
        found.map_or(Ok(()), |_| Err(cannot_chain()))
    }

    fn column_count(&self, table: &str) -> Result<usize> {
        let query = format!("SELECT count(*) FROM pragma_table_xinfo({})", self.dialect.literal(table));
        Ok(self.integer(&query)?.unwrap_or(0) as usize)
    }
}

impl Triggers for Connection {
    type Shape = Shape;
    type Decoder = Option<Settled>;
    type Cursor = Cursor;

    const NUMBER: &'static str = "id";
    const OPEN_NUMBERS: &'static str = "''";

    fn begin_altering(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn own_table(&mut self, prefix: &str, purpose: &str) -> Result<TableId> {
        Ok(TableId { schema: SCHEMA.to_owned(), name: format!("{prefix}_{purpose}") })
    }

    fn open_for_backlog(&self) -> Result<Self> {
        let mut connection = Self::open(&self.settings, Role::Source, &self.cancel)?;
        connection.execute("PRAGMA query_only = OFF").map(|()| connection)
    }

    fn check_database(&mut self) -> Result<()> {
        let is_read_only = self.db.is_readonly(SCHEMA).map_err(|error| self.explain(error.into()))?;
        if is_read_only || self.settings.immutable {
            return Err(Error::usage(format!(
                "{} is read-only, and needs triggers",
                self.settings.path.display()
            ))
            .with_hint("check the rights on it, and take mode=ro and immutable=1 out of the URL"));
        }
        let states =
            "SELECT name FROM main.sqlite_schema WHERE type = 'table' AND name GLOB '_rowferry_state_*'";
        for [state] in self.records(states)? {
            let query = format!("SELECT 1 FROM {} WHERE entry = 'stream'", self.dialect.quote(&state));
            self.value(&query)?.map_or(Ok(()), |_| Err(cannot_chain()))?;
        }
        Ok(())
    }

    fn creation(&mut self, site: &Site, tables: &[Followed]) -> Result<Vec<String>> {
        let counts = tables.iter().map(|followed| self.column_count(&followed.table.name));
        let width = counts.collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(0);
        Ok(ddl::creation(&self.dialect.quote(&site.backlog.name), width.max(1)))
    }

    fn arming(&mut self, site: &Site, followed: &Followed) -> Result<Vec<String>> {
        let schema = Schema::read(self)?;
        let Some(look) = schema.look(site, &followed.table) else { return Ok(Vec::new()) };
        let is_sound = look.triggers.is_some() && !look.is_outdated;
        if is_sound && !schema.has_newer_trigger(site, &followed.table) {
            return Ok(Vec::new());
        }
        let table = ddl::Subject::read(self, site, &followed.table, &schema)?;
        let mut statements = schema.drops(&self.dialect, |object| {
            object.name.starts_with(&site.stem(&followed.table)) && (object.is_trigger() || !is_sound)
        });
        if let Some(width) = self.column_count(&site.backlog.name)?.checked_sub(OWN_COLUMNS) {
            statements.extend(table.widening(width));
        }
        statements.extend((!is_sound).then(|| table.rivals_creation(&look.shape)));
        statements.extend(table.triggers());
        Ok(statements)
    }

    fn disarming(&mut self, site: &Site, kept: &[Followed]) -> Result<Vec<Vec<String>>> {
        let stems: Vec<String> = kept.iter().map(|own| site.stem(&own.table)).collect();
        let places: HashSet<(&str, &str)> =
            stems.iter().zip(kept).map(|(stem, own)| (&**stem, &*own.table.name)).collect();
        let stems: HashSet<&str> = stems.iter().map(String::as_str).collect();
        let drops = Schema::read(self)?.drops(&self.dialect, |object| {
            let stem = &object.name[..object.name.rfind('_').map_or(0, |at| at + 1)];
            let is_kept = if object.is_trigger() {
                places.contains(&(stem, &*object.table))
            } else {
                stems.contains(stem)
            };
            let is_shared = [&site.backlog.name, &site.released.name].contains(&&object.name);
            object.name.starts_with(&site.prefix) && !is_kept && !is_shared
        });
        Ok(if drops.is_empty() { Vec::new() } else { vec![drops] })
    }

    fn look(&mut self, site: &Site, tables: &[Followed]) -> Result<Vec<Option<Look<Shape>>>> {
        if FileId::of(&self.settings.path).ok() != self.file_id() {
            return Err(Error::connection(format!("{} has been replaced", self.settings.path.display())));
        }
        let schema = Schema::read(self)?;
        Ok(tables.iter().map(|followed| schema.look(site, &followed.table)).collect())
    }

    /// The primary key of an ordinary table takes NULL, unless it is the rowid or says NOT NULL.
    fn coverage(&mut self, table: &Table, _: &Shape) -> Result<Coverage> {
        for column in table.key.iter().map(|&part| &table.columns[part]).filter(|column| column.nullable) {
            let (table, column) = (self.dialect.table(&table.id), self.dialect.quote(&column.name));
            if self.value(&format!("SELECT 1 FROM {table} WHERE {column} IS NULL LIMIT 1"))?.is_some() {
                return Ok(Coverage::default());
            }
        }
        Ok(Coverage { key: table.key.clone(), unlogged: Vec::new() })
    }

    /// Text in another character set has no usual form until it is decoded.
    fn decoder(column: &Column, settled: Option<&Kind>) -> Option<Settled> {
        let natural = Declared::of(&column.column_type).unwrap_or_default().natural_kind();
        Settled::new(settled.filter(|_| column.column_type.charset.is_none())?, natural)
    }

    fn open_batch(&mut self, site: &Site, window: &Window<'_>) -> Result<Cursor> {
        let (backlog, condition, end) = (self.dialect.table(&site.backlog), &window.condition, window.end);
        let first = self.integer(&format!("SELECT min(id) FROM {backlog} WHERE {condition}"))?;
        Ok(Cursor { backlog, last_id: first.unwrap_or(end) - 1, rank: end - 1 })
    }

    fn read_batch(
        &mut self,
        Cursor { backlog, last_id, rank }: &mut Cursor,
        mut visit: impl FnMut(Entry, PushRow<'_, Option<Settled>>) -> Result<bool>,
    ) -> Result<bool> {
        let mut goes_on = true;
        self.scan(
            &format!("SELECT * FROM {backlog} WHERE id > {last_id} AND id <= {rank} ORDER BY id"),
            |cells| {
                let (Cell::Integer(number), Cell::Integer(label), Cell::Text(&[op]), Cell::Real(day)) =
                    (cells.get(0)?, cells.get(1)?, cells.get(2)?, cells.get(3)?)
                else {
                    return Err(Error::data(format!("the entry after {last_id} in {backlog} is damaged")));
                };
                let at =
                    Timestamp((((day - JULIAN_DAY_OF_2000) * 86_400e3).round() as i64).saturating_mul(1000));
                *last_id = number;
                goes_on =
                    visit(Entry { number, rank: *rank, at, label, part: 0, op }, &mut |columns, out| {
                        push_row(cells, columns, out)
                    })?;
                Ok(goes_on)
            },
        )?;
        Ok(goes_on)
    }
}

#[inline]
fn push_row(cells: Cells<'_>, columns: &mut [Option<Option<Settled>>], out: &mut Changes) -> Result<bool> {
    if OWN_COLUMNS + columns.len() > cells.count() {
        return Ok(false);
    }
    for (position, column) in columns.iter_mut().enumerate() {
        let cell = cells.get(OWN_COLUMNS + position)?;
        if column.iter_mut().flatten().any(|settled| !settled.holds(cell)) {
            return Ok(false);
        }
        out.push_cell(Some(cell.value()));
    }
    Ok(true)
}
