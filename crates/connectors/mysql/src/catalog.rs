//! Tables and their columns, as information_schema shows them.

use rowferry_core::{Column, Error, Listed, ListedKind, Result};
use rowferry_sql::{Catalog, Dialect, LoadFacts, Rights, Role, Row, Session, Table, TableId};

use crate::capture::is_working_table;
use crate::indexes::Index;
use crate::many::PerTable;
use crate::protocol::{number, text, unless_refused};
use crate::session::MySql;
use crate::{indexes, oceanbase, types};

const TRANSACTIONAL_ENGINES: [&str; 4] = ["innodb", "rocksdb", "tokudb", "ndbcluster"];
pub const STORAGES: PerTable<'_> = PerTable::new("tables", "table_type, engine, table_rows, data_length");

/// How a table is stored.
#[derive(Default)]
pub struct Storage {
    pub is_view: bool,
    pub is_versioned: bool,
    /// In lower case.
    pub engine: String,
    pub row_count: u64,
    pub byte_count: u64,
}

impl Storage {
    pub fn is_transactional(&self) -> bool {
        self.is_view || TRANSACTIONAL_ENGINES.contains(&self.engine.as_str())
    }
}

impl MySql {
    pub fn storages(&mut self, ids: &[&TableId]) -> Result<Vec<Storage>> {
        let found = self.per_table(ids, STORAGES)?;
        let is_oceanbase = self.server().is_oceanbase;
        let storage = |(id, rows): (&&TableId, Vec<Row>)| {
            let row =
                rows.first().ok_or_else(|| Error::usage(format!("the table {id} has just been dropped")))?;
            Ok(Storage {
                is_view: text(row, 0).contains("VIEW"),
                is_versioned: text(row, 0) == "SYSTEM VERSIONED",
                // OceanBase has one engine, which works as InnoDB does, under a name that varies with its release.
                engine: if is_oceanbase { "innodb".to_owned() } else { text(row, 1).to_lowercase() },
                row_count: number(row, 2).unwrap_or(0),
                byte_count: number(row, 3).unwrap_or(0),
            })
        };
        ids.iter().zip(found).map(storage).collect()
    }

    fn table(&self, id: &TableId, storage: &Storage, columns: Vec<Column>, indexes: &[Index]) -> Table {
        let position = |part: &indexes::Part| columns.iter().position(|column| column.name == part.column);
        // A versioned table's key ends in the time at which the row was replaced, which is the same for all we see.
        let is_period = |part: &&indexes::Part| {
            storage.is_versioned && position(part).is_none_or(|position| columns[position].generated)
        };
        let parts =
            |index: &Index| index.parts.iter().filter(|part| !is_period(part)).map(position).collect();
        let [key, unique_key] = [true, false].map(|is_primary| {
            let index = Index::clustered(indexes).filter(|index| index.is_primary() == is_primary);
            index.and_then(parts).unwrap_or_default()
        });
        Table {
            id: id.clone(),
            key,
            unique_key,
            columns,
            is_stored: !storage.is_view,
            is_view: storage.is_view,
            identity: format!("{} {}", self.server().identity, self.dialect.table(id)),
            estimated_rows: None,
            estimated_bytes: None,
            has_heirs: false,
            unreadable: self.reading.refusals.get(id).cloned(),
        }
    }

    fn columns_query(&self) -> PerTable<'static> {
        let columns = match self.server().is_mysql_from([8, 0, 3]) {
            true => {
                "column_name, column_type, collation_name, is_nullable, column_default IS NOT NULL, extra, srs_id"
            }
            false => {
                "column_name, column_type, collation_name, is_nullable, column_default IS NOT NULL, extra, NULL"
            }
        };
        PerTable { rest: "ORDER BY ordinal_position", ..PerTable::new("columns", columns) }
    }

    pub fn columns_of(&mut self, ids: &[&TableId]) -> Result<Vec<Vec<Column>>> {
        let found = self.per_table(ids, self.columns_query())?;
        let mut checks = Vec::new();
        if self.server().is_mariadb && found.iter().flatten().any(may_be_json) {
            let names = ["constraint_schema", "table_name"];
            let query = PerTable { names, ..PerTable::new("check_constraints", "check_clause") };
            checks = unless_refused(self.per_table(ids, query))?.unwrap_or_default();
        }
        let mut checks = checks.into_iter().map(first_cells);
        Ok(found.iter().map(|rows| self.columns(rows, &checks.next().unwrap_or_default())).collect())
    }

    fn columns(&self, rows: &[Row], checks: &[String]) -> Vec<Column> {
        let column = |row: &Row| {
            let (name, extra) = (text(row, 0), text(row, 5).to_lowercase());
            let body = match self.server().is_oceanbase {
                true => oceanbase::with_escaped_labels(text(row, 1)),
                false => text(row, 1).to_owned(),
            };
            let declaration = match (text(row, 2), text(row, 6)) {
                // MariaDB's JSON is text with a check.
                _ if may_be_json(row) && checks.iter().any(|check| is_json_check(check, name)) => {
                    "json".to_owned()
                }
                ("", "") => body,
                ("", srid) => format!("{body} SRID {srid}"),
                (collation, _) if self.role == Role::Sink => {
                    format!("{body} COLLATE {}", types::spelt_out(collation))
                }
                (collation, _) => format!("{body} COLLATE {collation}"),
            };
            let is_numbered = extra.contains("auto_increment");
            let column_type = match self.role {
                Role::Source => types::source_type(&declaration, self.server()),
                Role::Sink => types::column_type(&declaration, self.server()),
            };
            Column {
                name: name.to_owned(),
                column_type,
                // NULL asks an AUTO_INCREMENT column for the next number.
                nullable: text(row, 3) == "YES" && !(is_numbered && self.role == Role::Sink),
                has_default: text(row, 4) == "1" || is_numbered,
                generated: ["virtual", "stored", "persistent", "row start", "row end"]
                    .iter()
                    .any(|word| extra.contains(word)),
            }
        };
        rows.iter().map(column).collect()
    }

    fn schemas_meant(&mut self, schema: Option<&str>) -> Result<Vec<String>> {
        match schema {
            Some(schema) => self.schemas_like(schema),
            None => Ok(vec![self.default_schema()?]),
        }
    }

    /// The databases with this name in any letter case.
    fn schemas_like(&mut self, schema: &str) -> Result<Vec<String>> {
        if self.settings.database.as_deref() == Some(schema) {
            return Ok(vec![schema.to_owned()]);
        }
        let mut schemas = first_cells(self.query("SELECT schema_name FROM information_schema.schemata")?);
        schemas.retain(|name| name.to_lowercase() == schema.to_lowercase());
        Ok(schemas)
    }
}

impl Catalog for MySql {
    fn identity(&mut self) -> Result<String> {
        Ok(format!("{} {}", self.server().identity, self.settings.database.as_deref().unwrap_or_default()))
    }

    fn list_tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let mut all = Vec::new();
        for schema in self.schemas_meant(schema)? {
            let rows = self.query(&format!(
                "SELECT table_name, table_type, engine FROM information_schema.tables WHERE table_schema = {}",
                self.dialect.literal(&schema)
            ))?;
            let in_default_schema = self.settings.database.as_ref() == Some(&schema);
            let exists = |name: &str| rows.iter().any(|row| text(row, 0) == name);
            all.extend(rows.iter().map(|row| Listed {
                schema: schema.clone(),
                in_default_schema,
                is_visible: in_default_schema,
                name: text(row, 0).to_owned(),
                kind: match (text(row, 1), &*text(row, 2).to_lowercase()) {
                    ("VIEW" | "SYSTEM VIEW", _) => ListedKind::View,
                    ("TEMPORARY", _) => ListedKind::Temporary,
                    ("SEQUENCE", _) => ListedKind::Internal,
                    (_, "mrg_myisam") => ListedKind::View,
                    (_, "federated" | "connect" | "spider") => ListedKind::Foreign,
                    _ if is_working_table(text(row, 0), exists) => {
                        ListedKind::NoTable("named like the working table of an online schema tool")
                    }
                    _ => ListedKind::Table,
                },
            }));
        }
        Ok(all)
    }

    fn find_tables(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<TableId>> {
        types::check_name(name)?;
        let schemas = self.schemas_meant(schema)?;
        let mut found = Vec::new();
        for schema in schemas {
            // Only a plain comparison keeps MariaDB from opening every database's folder.
            let rows = self.query(&format!(
                "SELECT table_schema, table_name FROM information_schema.tables \
                 WHERE table_schema = {} AND LOWER(table_name) = LOWER({})",
                self.dialect.literal(&schema),
                self.dialect.literal(name)
            ))?;
            found.extend(
                rows.iter().map(|row| TableId { schema: text(row, 0).into(), name: text(row, 1).into() }),
            );
        }
        Ok(found)
    }

    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        let found = self.per_table(&ids.iter().collect::<Vec<_>>(), PerTable::new("tables", "1"))?;
        Ok(found.iter().map(|rows| !rows.is_empty()).collect())
    }

    fn default_schema(&mut self) -> Result<String> {
        self.settings.database.clone().ok_or_else(|| {
            Error::usage("the URL names no database")
                .with_hint("add one, or write the table as database.table")
        })
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        Ok(self.schemas_like(schema)?.iter().any(|name| name == schema))
    }

    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>> {
        let ids: Vec<&TableId> = ids.iter().collect();
        let (storages, columns, indexes) =
            self.foreseeing(&ids, &[STORAGES, self.columns_query()], &[indexes::show_indexes], |session| {
                Ok((session.storages(&ids)?, session.columns_of(&ids)?, session.indexes_of(&ids)?))
            })?;
        let (mut tables, mut all_indexes) = (Vec::new(), Vec::new());
        for (((id, storage), columns), indexes) in ids.iter().zip(&storages).zip(columns).zip(indexes) {
            // Where a source table cannot be opened, the attempt to read it tells why.
            let indexes = if storage.is_view || self.role == Role::Source {
                indexes.unwrap_or_default()
            } else {
                indexes?
            };
            tables.push(self.table(id, storage, columns, &indexes));
            all_indexes.push(indexes);
        }
        if self.role == Role::Source {
            self.survey(&mut tables, &storages, &all_indexes)?;
        }
        Ok(tables)
    }

    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        self.gather_facts(tables)
    }

    fn rights_to_create(&mut self, id: &TableId) -> Result<Rights> {
        let grants = self.grants()?;
        Ok(Rights { truncate: false, ..self.rights(grants.as_ref(), id) })
    }

    fn constraint_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        Ok(self.indexes(id)?.into_iter().map(|index| index.name).collect())
    }

    fn binding_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        Ok(first_cells(
            self.per_table(&[id], PerTable::new("table_constraints", "constraint_name"))?.concat(),
        ))
    }

    /// Tables have no owners here, so a record is judged by what it holds: it may only add indexes to the table.
    fn may_trust(&mut self, record: &TableId, table: &TableId) -> Result<bool> {
        let statements =
            first_cells(self.query(&format!("SELECT restore_sql FROM {}", self.dialect.table(record)))?);
        Ok(statements.iter().all(|statement| indexes::only_adds_index(statement, &self.dialect.table(table))))
    }
}

pub fn first_cells(rows: Vec<Row>) -> Vec<String> {
    rows.iter().map(|row| text(row, 0).to_owned()).collect()
}

fn may_be_json(row: &Row) -> bool {
    text(row, 1) == "longtext" && text(row, 2) == "utf8mb4_bin"
}

fn is_json_check(check: &str, column: &str) -> bool {
    ["`", "\""].iter().any(|quote| {
        check == format!("json_valid({quote}{}{quote})", column.replace(quote, &quote.repeat(2)))
    })
}
