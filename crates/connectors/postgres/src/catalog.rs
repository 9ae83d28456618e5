//! Tables, columns and types, from the system catalogs.

use std::collections::{BTreeSet, HashMap};

use rowferry_core::{Column, ColumnType, Error, ErrorKind, Kind, Listed, ListedKind, Result};
use rowferry_sql::{Catalog, Dialect, LoadFacts, Rights, Row, Session, Table, TableId};

use crate::ENGINE;
use crate::dialect::PostgresDialect;
use crate::nested::guarding_fields;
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
    /// Whether a load may drop its indexes, once its facts have been gathered.
    pub may_drop: bool,
}

pub fn literal(text: &str) -> String {
    PostgresDialect.literal(text)
}

/// The table's id, as an SQL expression.
pub fn regclass(id: &TableId) -> String {
    format!("{}::regclass", literal(&PostgresDialect.table(id)))
}

/// The tables' ids, as an SQL array. Unlike a cast, this needs no right over their schemas.
pub fn regclasses<'a>(ids: impl IntoIterator<Item = &'a TableId>) -> String {
    let (schemas, names): (Vec<String>, Vec<String>) =
        ids.into_iter().map(|id| (literal(&id.schema), literal(&id.name))).unzip();
    format!(
        "ARRAY(SELECT (SELECT oid FROM pg_class WHERE relname = w.name AND relnamespace = \
                         (SELECT oid FROM pg_namespace WHERE nspname = w.schema)) \
               FROM unnest(ARRAY[{}]::name[], ARRAY[{}]::name[]) WITH ORDINALITY AS w(schema, name, place) \
               ORDER BY place)::regclass[]",
        schemas.join(", "),
        names.join(", ")
    )
}

/// Groups rows whose first cell is a table's oid.
pub fn by_table(rows: Vec<Row>) -> HashMap<u32, Vec<Row>> {
    let mut groups: HashMap<u32, Vec<Row>> = HashMap::new();
    rows.into_iter().for_each(|row| groups.entry(number(&row, 0)).or_default().push(row));
    groups
}

pub fn rows_of(groups: &HashMap<u32, Vec<Row>>, oid: u32) -> &[Row] {
    groups.get(&oid).map_or(&[], Vec::as_slice)
}

impl Postgres {
    pub fn storage_of(&self, id: &TableId) -> Storage {
        self.storage.get(&PostgresDialect.table(id)).cloned().unwrap_or_default()
    }

    fn table(&mut self, id: &TableId, class: &Row, attributes: &[Row]) -> Result<Table> {
        let mut columns = Vec::new();
        for row in attributes {
            let column_type = self.column_type(number(row, 3), number(row, 4), text(row, 5))?;
            let (nullable, has_default, generated) = (!is_true(row, 6), is_true(row, 7), is_true(row, 8));
            columns.push(Column {
                nullable,
                has_default,
                generated,
                ..Column::new(text(row, 2), column_type)
            });
        }
        let key_numbers = text(class, 6).split(' ').take(number(class, 7));
        let parts =
            key_numbers.filter_map(|part| attributes.iter().position(|row| text(row, 1) == part)).collect();
        let (key, unique_key) = if is_true(class, 11) { (parts, Vec::new()) } else { (Vec::new(), parts) };

        let (kind, has_children) = (text(class, 1), is_true(class, 2));
        let mut is_stored = matches!(kind, "r" | "p" | "m");
        let mut size = class.get(8..).unwrap_or_default().to_vec();
        if has_children {
            size = self.row(&format!(
                "WITH RECURSIVE tree(oid) AS (SELECT {}::oid UNION SELECT inhrelid FROM pg_inherits, tree WHERE inhparent = oid) \
                 SELECT sum(reltuples::int8) FILTER (WHERE relkind = 'r'), sum(pg_table_size(oid)), \
                        max(pg_relation_size(oid)) / current_setting('block_size')::int8, bool_or(relkind = 'f') \
                 FROM tree JOIN pg_class USING (oid)",
                regclass(id)
            ))?;
            is_stored &= !is_true(&size, 3);
        }
        let storage = Storage {
            oid: number(class, 0),
            column_numbers: attributes.iter().map(|row| number(row, 1)).collect(),
            page_count: number(&size, 2),
            has_children,
            is_ordinary: kind == "r",
            may_drop: false,
        };
        self.storage.insert(PostgresDialect.table(id), storage);
        let hidden = is_true(class, 3).then(|| {
            Error::usage("row-level security may hide some of its rows from this user").with_hint(
                "use a role with BYPASSRLS or, to copy just the visible rows, read them with a query",
            )
        });
        let denied = (!is_true(class, 4)).then(|| {
            Error::usage("permission denied: the user lacks SELECT on it")
                .with_selection_hint("grant it, or leave the table out")
        });
        let temporary = is_true(class, 12).then(|| {
            Error::usage("it is a temporary table of another session, which only that session can read")
                .with_selection_hint("leave it out, or have that session store its rows in an ordinary table")
        });
        Ok(Table {
            id: id.clone(),
            columns,
            key,
            unique_key,
            is_stored,
            is_view: matches!(kind, "v" | "m"),
            identity: format!("{ENGINE} {}", text(class, 5)),
            estimated_rows: Some(number(&size, 0)).filter(|&rows| rows > 0),
            estimated_bytes: Some(number(&size, 1)),
            has_heirs: has_children && kind == "r",
            unreadable: temporary.or(denied).or(hidden),
        })
    }

    /// `name` is the type as DDL spells it, which for a domain is not its base type's name.
    pub fn column_type(&mut self, type_oid: u32, modifier: i32, name: &str) -> Result<ColumnType> {
        if !self.types.contains_key(&(type_oid, modifier)) {
            let column_type = self.look_up_type(type_oid, modifier, name)?;
            self.types.insert((type_oid, modifier), column_type);
        }
        Ok(self.types[&(type_oid, modifier)].clone().with_native(ENGINE, name))
    }

    fn look_up_type(&mut self, type_oid: u32, modifier: i32, name: &str) -> Result<ColumnType> {
        if type_oid == oid::MONEY {
            return Ok(types::built_in(
                type_oid,
                number(&self.row("SELECT scale(0::money::numeric)")?, 0),
                name,
            ));
        }
        if type_oid < oid::FIRST_UNSTABLE {
            let mut column_type = types::built_in(type_oid, modifier, name);
            if name.ends_with("[]") || name.ends_with("range") {
                self.add_members(&mut column_type, type_oid, modifier)?;
            }
            return Ok(column_type);
        }
        let row = self.row(&format!(
            "SELECT typtype, typbasetype, typtypmod, format_type(typbasetype, typtypmod), typname, \
                    typcategory <> 'A' AND typsend <> 0 AND typreceive <> 0, typcategory = 'A' AND typdelim = ',' \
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
                let binary_form = is_portable.then(|| format!("type {} {modifier}", text(&row, 4)));
                let mut column_type = types::user_defined(Kind::Other, name, binary_form);
                self.add_members(&mut column_type, type_oid, modifier)?;
                if is_true(&row, 6) {
                    column_type.shape = types::list_of(types::for_kind(&Kind::TEXT));
                }
                column_type
            }
        })
    }
}

impl Catalog for Postgres {
    /// A standby shares its primary's system identifier, so a pipeline can move between the two.
    fn identity(&mut self) -> Result<String> {
        let known = "SELECT concat_ws(' ', 'postgres', system_identifier, current_database()) FROM pg_control_system()";
        match self.row(known) {
            Err(error) if error.kind() == ErrorKind::Server => {
                Ok(format!("{ENGINE} {} {}", self.settings.addresses[0], self.settings.database))
            }
            row => Ok(text(&row?, 0).to_owned()),
        }
    }

    fn list_tables(&mut self, _: Option<&str>) -> Result<Vec<Listed>> {
        let rows = self.query(
            "SELECT nspname, relname, nspname = current_schema(), pg_table_is_visible(c.oid), relkind, relpersistence, \
                    relispartition, c.oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'), \
                    parent_schema, parent_name \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
             LEFT JOIN (SELECT inhrelid, nspname AS parent_schema, relname AS parent_name FROM pg_inherits \
                        JOIN pg_class p ON p.oid = inhparent AND relkind = 'p' \
                        JOIN pg_namespace pn ON pn.oid = relnamespace) parents ON inhrelid = c.oid \
             WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname NOT IN ('pg_catalog', 'information_schema')",
        )?;
        let listed = |row: &Row| Listed {
            schema: text(row, 0).to_owned(),
            name: text(row, 1).to_owned(),
            in_default_schema: is_true(row, 2),
            is_visible: is_true(row, 3),
            kind: match (text(row, 4), text(row, 5)) {
                _ if is_true(row, 7) => ListedKind::Internal,
                _ if is_true(row, 6) => {
                    ListedKind::Partition { schema: text(row, 8).to_owned(), table: text(row, 9).to_owned() }
                }
                ("v" | "m", _) => ListedKind::View,
                ("f", _) => ListedKind::Foreign,
                (_, "t") => ListedKind::Temporary,
                _ => ListedKind::Table,
            },
        };
        Ok(rows.iter().map(listed).collect())
    }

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

    fn members(&mut self, table: &TableId) -> Result<Vec<TableId>> {
        let Storage { oid: root, has_children: true, .. } = self.storage_of(table) else {
            return Ok(Vec::new());
        };
        let rows = self.query(&format!(
            "WITH RECURSIVE tree(id) AS (SELECT {root}::oid UNION SELECT inhrelid FROM pg_inherits, tree WHERE inhparent = id) \
             SELECT nspname, relname FROM tree JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace \
             WHERE id <> {root}::oid"
        ))?;
        Ok(rows
            .iter()
            .map(|row| TableId { schema: text(row, 0).to_owned(), name: text(row, 1).to_owned() })
            .collect())
    }

    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        let names: Vec<String> =
            ids.iter().map(|id| format!("({}, {})", literal(&id.schema), literal(&id.name))).collect();
        let found = self.query(&format!(
            "SELECT nspname, relname FROM (VALUES {}) AS wanted(schema, name) \
             JOIN pg_class ON relname = name::name JOIN pg_namespace n ON n.oid = relnamespace AND nspname = schema::name",
            names.join(", ")
        ))?;
        Ok(ids
            .iter()
            .map(|id| found.iter().any(|row| text(row, 0) == id.schema && text(row, 1) == id.name))
            .collect())
    }

    fn default_schema(&mut self) -> Result<String> {
        self.row("SELECT current_schema()")?.pop().flatten().ok_or_else(|| {
            Error::usage("no schema of the search path exists").with_hint("name the table as schema.table")
        })
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        Ok(!self.query(&format!("SELECT FROM pg_namespace WHERE nspname = {}", literal(schema)))?.is_empty())
    }

    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>> {
        let all = regclasses(ids);
        let [classes, attributes] = self.results(&format!(
            "SELECT oid, relkind, relhassubclass, row_security_active(oid), \
                    has_any_column_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'), \
                    concat_ws(' ', pg_postmaster_start_time(), current_database(), oid), \
                    indkey, indnkeyatts, reltuples::int8, pg_table_size(oid), \
                    pg_relation_size(oid) / current_setting('block_size')::int8, indisprimary, relpersistence = 't' \
             FROM unnest({all}) WITH ORDINALITY AS wanted(id, position) JOIN pg_class ON oid = id \
             LEFT JOIN LATERAL ( \
                 SELECT indkey, indnkeyatts, indisprimary FROM pg_index WHERE indrelid = oid AND (indisprimary \
                     OR indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL AND NOT EXISTS ( \
                         SELECT FROM pg_attribute WHERE attrelid = indrelid AND NOT attnotnull \
                         AND attnum = ANY (indkey[:indnkeyatts - 1]))) \
                 ORDER BY indisprimary DESC, indnkeyatts, indexrelid LIMIT 1) AS key ON true ORDER BY position; \
             SELECT attrelid, attnum, attname, atttypid, atttypmod, format_type(atttypid, atttypmod), attnotnull, \
                    atthasdef OR attidentity <> '', attgenerated <> '' \
             FROM pg_attribute WHERE attrelid = ANY ({all}::oid[]) AND attnum > 0 AND NOT attisdropped \
             ORDER BY attrelid, attnum"
        ))?;
        if classes.len() < ids.len() {
            return Err(Error::new(ErrorKind::Conflict, "one of the tables has just been dropped"));
        }
        let attributes = by_table(attributes);
        let table =
            |(id, class): (&TableId, &Row)| self.table(id, class, rows_of(&attributes, number(class, 0)));
        ids.iter().zip(&classes).map(table).collect()
    }

    fn adopt_types(&mut self, columns: &mut [&mut Column]) -> Result<()> {
        let names: BTreeSet<&str> =
            columns.iter().filter_map(|column| column.column_type.native_in(ENGINE)).collect();
        if names.is_empty() {
            return Ok(());
        }
        // A pseudo-type, such as a query's anonymous record, cannot be a column's.
        let found = self.query(&format!(
            "SELECT name, t.oid FROM unnest(ARRAY[{}]) AS name JOIN pg_type t ON t.oid = to_regtype(name) AND typtype <> 'p'",
            names.into_iter().map(literal).collect::<Vec<_>>().join(", ")
        ))?;
        let oids: HashMap<&str, u32> = found.iter().map(|row| (text(row, 0), number(row, 1))).collect();
        for column in columns.iter_mut().filter(|column| column.column_type.native_in(ENGINE).is_some()) {
            let name = column.column_type.to_string();
            match oids.get(&*name).copied().unwrap_or(0) {
                0 => column.column_type.native = None,
                // The same name may mean another type here. Only an extension's type takes a modifier.
                type_oid
                    if (type_oid == oid::MONEY || type_oid >= oid::FIRST_UNSTABLE)
                        && !name.ends_with(')') =>
                {
                    let own = self.column_type(type_oid, -1, &name)?;
                    column.column_type = guarding_fields(&column.column_type, own);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        self.gather_load_facts(tables)
    }

    fn add_indexes(&mut self, tables: &mut [(&TableId, &mut LoadFacts)]) -> Result<()> {
        self.gather_indexes(tables)
    }

    fn rights_to_create(&mut self, id: &TableId) -> Result<Rights> {
        let row = self.row(&format!("SELECT has_schema_privilege({}, 'CREATE')", literal(&id.schema)))?;
        Ok(Rights { manage_tables: is_true(&row, 0), ..Rights::ALL })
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
