//! Tables, columns and types, from the system catalogs.

use rowferry_core::{Column, ColumnType, Error, Kind, Result};
use rowferry_sql::{Catalog, Dialect, LoadFacts, Session, Table, TableId};

use crate::ENGINE;
use crate::dialect::PostgresDialect;
use crate::session::{Postgres, is_true, number, text};
use crate::types::{self, oid};

/// What only this connector needs to know about a table.
#[derive(Clone, Default)]
pub struct Storage {
    pub oid: u32,
    /// Each column's number in the catalog.
    pub column_numbers: Vec<i16>,
    /// Of the table, or of the largest of its partitions and children.
    pub page_count: u64,
    pub has_children: bool,
    /// An ordinary table: not a view, not partitioned, not foreign.
    pub is_ordinary: bool,
    /// Whether row-level security applies to this user.
    pub hides_rows: bool,
}

pub fn literal(text: &str) -> String {
    PostgresDialect.literal(text)
}

/// The table's id, as an SQL expression.
pub fn regclass(id: &TableId) -> String {
    format!("{}::regclass", literal(&PostgresDialect.table(id)))
}

impl Postgres {
    pub fn storage_of(&self, id: &TableId) -> Storage {
        self.storage.get(&PostgresDialect.table(id)).cloned().unwrap_or_default()
    }

    /// `name` is the type as DDL spells it, which for a domain is not its base type's name.
    pub fn column_type(&mut self, type_oid: u32, modifier: i32, name: &str) -> Result<ColumnType> {
        if type_oid == oid::MONEY {
            return Ok(types::built_in(
                type_oid,
                number(&self.row("SELECT scale(0::money::numeric)")?, 0),
                name,
            ));
        }
        if type_oid < oid::FIRST_UNSTABLE {
            return Ok(types::built_in(type_oid, modifier, name));
        }
        let row = self.row(&format!(
            "SELECT typtype, typbasetype, typtypmod, format_type(typbasetype, typtypmod), typname, \
                    typcategory <> 'A' AND typsend <> 0 AND typreceive <> 0 \
             FROM pg_type WHERE oid = {type_oid}"
        ))?;
        Ok(match text(&row, 0) {
            "d" => {
                self.has_seen_domain = true;
                self.column_type(number(&row, 1), number(&row, 2), text(&row, 3))?.with_native(ENGINE, name)
            }
            "e" => {
                let query = format!(
                    "SELECT enumlabel FROM pg_enum WHERE enumtypid = {type_oid} ORDER BY enumsortorder"
                );
                let labels: Vec<String> = self.query(&query)?.into_iter().flatten().flatten().collect();
                let binary_form = format!("enum {labels:?}");
                types::user_defined(Kind::Enum { labels }, name, Some(binary_form))
            }
            // An extension's own type has one binary form; arrays, ranges and composites embed type ids.
            sort => {
                let is_portable = sort == "b" && is_true(&row, 5);
                types::user_defined(
                    Kind::Other,
                    name,
                    is_portable.then(|| format!("type {} {modifier}", text(&row, 4))),
                )
            }
        })
    }
}

impl Catalog for Postgres {
    fn find_tables(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<TableId>> {
        let scope = match schema {
            Some(schema) => format!("lower(nspname::text COLLATE \"default\") = lower({})", literal(schema)),
            None => "pg_table_is_visible(c.oid)".to_owned(),
        };
        let rows = self.query(&format!(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE lower(relname::text COLLATE \"default\") = lower({}) AND relkind IN ('r', 'p', 'v', 'm', 'f') AND {scope}",
            literal(name)
        ))?;
        Ok(rows
            .iter()
            .map(|row| TableId { schema: text(row, 0).to_owned(), name: text(row, 1).to_owned() })
            .collect())
    }

    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        let exists =
            |id: &TableId| format!("to_regclass({}) IS NOT NULL", literal(&PostgresDialect.table(id)));
        let row = self.row(&format!("SELECT {}", ids.iter().map(exists).collect::<Vec<_>>().join(", ")))?;
        Ok((0..ids.len()).map(|position| is_true(&row, position)).collect())
    }

    fn default_schema(&mut self) -> Result<String> {
        self.row("SELECT current_schema()")?.pop().flatten().ok_or_else(|| {
            Error::usage("no schema of the search path exists").with_hint("name the table as schema.table")
        })
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT FROM pg_namespace WHERE nspname = {}", literal(schema)))?.is_empty())
    }

    fn table(&mut self, id: &TableId) -> Result<Table> {
        let table = regclass(id);
        let mut results = self.connection.results(&format!(
            "SELECT oid, relkind, relhassubclass, row_security_active(oid), \
                    concat_ws(' ', pg_postmaster_start_time(), current_database(), oid), \
                    reltuples::int8, pg_table_size(oid), pg_relation_size(oid) / current_setting('block_size')::int8 \
             FROM pg_class WHERE oid = {table}; \
             SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = {table} AND indisprimary; \
             SELECT attnum, attname, atttypid, atttypmod, format_type(atttypid, atttypmod), attnotnull, \
                    atthasdef OR attidentity <> '', attgenerated <> '' \
             FROM pg_attribute WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        ))?;
        let attributes = results.pop().unwrap_or_default();
        let (primary_key, class) = (results.pop().unwrap_or_default().concat(), results.concat().concat());
        let mut columns = Vec::new();
        for row in &attributes {
            let column_type = self.column_type(number(row, 2), number(row, 3), text(row, 4))?;
            let (nullable, has_default, generated) = (!is_true(row, 5), is_true(row, 6), is_true(row, 7));
            columns.push(Column {
                nullable,
                has_default,
                generated,
                ..Column::new(text(row, 1), column_type)
            });
        }
        let key_numbers = text(&primary_key, 0).split(' ').take(number(&primary_key, 1));
        let key =
            key_numbers.filter_map(|part| attributes.iter().position(|row| text(row, 0) == part)).collect();

        let (kind, has_children) = (text(&class, 1), is_true(&class, 2));
        let mut is_stored = matches!(kind, "r" | "p" | "m");
        let mut size = class.get(5..).unwrap_or_default().to_vec();
        if has_children {
            size = self.row(&format!(
                "WITH RECURSIVE tree(oid) AS (SELECT {table}::oid UNION SELECT inhrelid FROM pg_inherits, tree WHERE inhparent = oid) \
                 SELECT sum(reltuples::int8) FILTER (WHERE relkind = 'r'), sum(pg_table_size(oid)), \
                        max(pg_relation_size(oid)) / current_setting('block_size')::int8, bool_or(relkind = 'f') \
                 FROM tree JOIN pg_class USING (oid)"
            ))?;
            is_stored &= !is_true(&size, 3);
        }
        let storage = Storage {
            oid: number(&class, 0),
            column_numbers: attributes.iter().map(|row| number(row, 0)).collect(),
            page_count: number(&size, 2),
            has_children,
            is_ordinary: kind == "r",
            hides_rows: is_true(&class, 3),
        };
        self.storage.insert(PostgresDialect.table(id), storage);
        Ok(Table {
            id: id.clone(),
            columns,
            key,
            is_stored,
            identity: format!("{ENGINE} {}", text(&class, 4)),
            estimated_rows: Some(number(&size, 0)).filter(|&rows| rows > 0),
            estimated_bytes: Some(number(&size, 1)),
        })
    }

    fn adopt_types(&mut self, columns: &mut [Column]) -> Result<()> {
        let names: Vec<String> =
            columns.iter().filter_map(|column| column.column_type.native_in(ENGINE)).map(literal).collect();
        if names.is_empty() {
            return Ok(());
        }
        // A pseudo-type, such as a query's anonymous record, cannot be a column's.
        let found = self.query(&format!(
            "SELECT t.oid FROM unnest(ARRAY[{}]) WITH ORDINALITY AS wanted(name, position) \
             LEFT JOIN pg_type t ON t.oid = to_regtype(name) AND typtype <> 'p' ORDER BY position",
            names.join(", ")
        ))?;
        let own = columns.iter_mut().filter(|column| column.column_type.native_in(ENGINE).is_some());
        for (column, row) in own.zip(found) {
            let name = column.column_type.to_string();
            match number(&row, 0) {
                0 => column.column_type.native = None,
                // The same name may mean another type here. Only an extension's type takes a modifier.
                type_oid
                    if (type_oid == oid::MONEY || type_oid >= oid::FIRST_UNSTABLE)
                        && !name.ends_with(')') =>
                {
                    column.column_type = self.column_type(type_oid, -1, &name)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn load_facts(&mut self, id: &TableId, table: Option<&Table>) -> Result<LoadFacts> {
        self.gather_load_facts(id, table)
    }

    fn constraint_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        let rows = self.query(&format!(
            "SELECT conname FROM pg_constraint WHERE conrelid = {0} \
             UNION SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {0}",
            regclass(id)
        ))?;
        Ok(rows.into_iter().flatten().flatten().collect())
    }

    fn may_trust(&mut self, record: &TableId, table: &TableId) -> Result<bool> {
        let row = self.row(&format!(
            "SELECT pg_has_role(r.relowner, t.relowner, 'USAGE') FROM pg_class r, pg_class t WHERE r.oid = {} AND t.oid = {}",
            regclass(record),
            regclass(table)
        ))?;
        Ok(is_true(&row, 0))
    }
}
