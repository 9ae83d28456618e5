//! The catalog as `DatabaseMetaData` gives it. Its patterns match too much, so all names are compared here.

use std::collections::HashMap;

use rowferry_core::{Column, ColumnType, Error, Kind, Listed, ListedKind, Result};
use rowferry_sql::{Catalog, Designs, Dialect, LoadFacts, Rights, Row, Session, Table, TableId};

use crate::dialect::Qualifier;
use crate::products::Trust;
use crate::session::{Jdbc, integer, is_true, text, unless_refused};

/// Where the databases keep their own tables, which some drivers list as ordinary ones.
const SYSTEM_SCHEMAS: [&str; 2] = ["information_schema", "pg_catalog"];

/// Matches at least this name, whichever character escapes.
fn pattern(name: &str) -> String {
    name.replace(['\\', '/', '['], "_")
}

impl Jdbc {
    /// The table that a row names by catalog, schema and name, from this column on.
    pub fn id_in(&self, row: &Row, first: usize) -> TableId {
        let schema = match self.dialect.qualifier {
            Qualifier::Schema => text(row, first + 1),
            Qualifier::Catalog => text(row, first),
            Qualifier::Nothing => "",
        };
        TableId { schema: schema.to_owned(), name: text(row, first + 2).to_owned() }
    }

    /// Calls a method whose first arguments are a catalog, a schema and a table.
    fn metadata(
        &mut self,
        method: &str,
        schema: Option<&str>,
        name: &str,
        rest: &[Option<&str>],
    ) -> Result<Vec<Row>> {
        let of = |qualifier| schema.filter(|_| self.dialect.qualifier == qualifier);
        let arguments = [&[of(Qualifier::Catalog), of(Qualifier::Schema), Some(name)], rest].concat();
        self.call(method, &arguments)
    }

    /// The same for one table's keys or indexes, which a driver need not know of.
    pub fn about(&mut self, method: &str, id: &TableId, rest: &[Option<&str>]) -> Result<Vec<Row>> {
        let rows = self.metadata(method, Some(&id.schema), &id.name, rest);
        if self.dialect.trust == Trust::Unknown {
            Ok(unless_refused(rows)?.unwrap_or_default())
        } else {
            rows
        }
    }

    /// The same for a method that takes patterns, and one more argument.
    fn matching(&mut self, method: &str, id: &TableId, last: Option<&str>) -> Result<Vec<Row>> {
        let schema =
            if self.dialect.qualifier == Qualifier::Schema { pattern(&id.schema) } else { id.schema.clone() };
        let mut rows = self.metadata(method, Some(&schema), &pattern(&id.name), &[last])?;
        rows.retain(|row| self.id_in(row, 1) == *id);
        Ok(rows)
    }

    fn listed(&mut self, only: Option<&str>, default: &str) -> Result<Vec<Listed>> {
        let rows = self.metadata("getTables", only, "%", &[None])?;
        let listed = |row: &Row| {
            let TableId { schema, name } = self.id_in(row, 1);
            let is_default = schema == default;
            Some(Listed {
                schema,
                name,
                in_default_schema: is_default,
                is_visible: is_default,
                kind: listed_kind(row)?,
            })
        };
        Ok(rows.iter().filter_map(listed).collect())
    }

    /// The row of `getTables`.
    pub fn table_row(&mut self, id: &TableId) -> Result<Option<Row>> {
        Ok(self.matching("getTables", id, None)?.into_iter().find(|row| listed_kind(row).is_some()))
    }

    /// The rows of `getColumns`.
    pub fn column_rows(&mut self, id: &TableId) -> Result<Vec<Row>> {
        self.matching("getColumns", id, Some("%"))
    }

    fn table(&mut self, id: &TableId) -> Result<Table> {
        let (dialect, product) = (self.dialect.clone(), self.product());
        let is_view = self.table_row(id)?.is_some_and(|row| text(&row, 4).contains("VIEW"));
        let rows = self.column_rows(id)?;
        let list = dialect.list(rows.iter().map(|row| text(row, 4)));
        if rows.is_empty() {
            return Err(Error::usage(format!("the driver lists no column of {id}")));
        }
        let declared = self.declared(&format!("SELECT {list} FROM {}", dialect.table(id)))?;
        let column = |(row, declared)| Column {
            nullable: text(row, 11) != "0",
            has_default: !text(row, 13).is_empty() || is_true(row, 23),
            generated: is_true(row, 24) && !is_true(row, 23),
            ..Column::new(text(row, 4), product.column_type(declared))
        };
        let columns: Vec<Column> = rows.iter().zip(&declared).map(column).collect();
        let mut parts = if is_view { Vec::new() } else { self.about("getPrimaryKeys", id, &[])? };
        parts.sort_by_key(|part| integer(part, 5));
        let key = parts.iter().map(|part| columns.iter().position(|column| column.name == text(part, 4)));
        let mut table = Table {
            id: id.clone(),
            key: key.collect::<Option<_>>().unwrap_or_default(),
            columns,
            unique_key: Vec::new(),
            is_stored: !is_view,
            is_view,
            identity: format!("{} {}", self.identity, dialect.table(id)),
            estimated_rows: None,
            estimated_bytes: None,
            has_heirs: false,
            unreadable: None,
        };
        product.complete(self, &mut table)?;
        Ok(table)
    }

    fn facts_of(&mut self, table: &Table) -> Result<LoadFacts> {
        let (id, dialect, product) = (&table.id, self.dialect.clone(), self.product());
        let mut facts = LoadFacts::bare(self.rights_to_create(id)?);
        facts.is_transactional = dialect.has_transactions;
        if table.is_view {
            return Ok(facts);
        }
        facts.foreign_keys = self.keys("getImportedKeys", id)?.into_iter().map(|(key, _)| key).collect();
        facts.referenced_by = self.keys("getExportedKeys", id)?.into_iter().map(|(key, _)| key).collect();
        facts.referenced_by.retain(|key| key.child != *id);
        if let Some(query) = product.triggers(&dialect.literal(&id.schema), &dialect.literal(&id.name)) {
            facts.has_triggers = unless_refused(self.query(&query))?.is_some_and(|rows| !rows.is_empty());
        }
        let rows = self.column_rows(id)?;
        let numbered = rows
            .iter()
            .zip(&table.columns)
            .filter(|(row, column)| is_true(row, 23) && matches!(column.kind(), Kind::Int { .. }));
        facts.sequence_updates = numbered
            .filter_map(|(_, column)| product.number_beyond_rows(&dialect, id, &column.name))
            .collect();
        Ok(facts)
    }
}

/// `None` for an index, a sequence, a type and the database's own tables.
fn listed_kind(row: &Row) -> Option<ListedKind> {
    let is_system = SYSTEM_SCHEMAS.iter().any(|schema| text(row, 2).eq_ignore_ascii_case(schema));
    Some(match text(row, 4) {
        kind if ["INDEX", "SEQUENCE", "TYPE"].iter().any(|word| kind.contains(word)) || kind.is_empty() => {
            return None;
        }
        kind if is_system || kind.contains("SYSTEM") => return None,
        kind if kind.contains("TEMPORARY") => ListedKind::Temporary,
        "FOREIGN TABLE" => ListedKind::Foreign,
        "TABLE" | "BASE TABLE" => ListedKind::Table,
        // Also a synonym, and a table whose partitions are listed as tables.
        _ => ListedKind::View,
    })
}

impl Catalog for Jdbc {
    fn identity(&mut self) -> Result<String> {
        Ok(self.identity.clone())
    }

    fn list_tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        let default = self.default_schema()?;
        let only = (self.dialect.qualifier == Qualifier::Catalog).then(|| schema.unwrap_or(&default));
        // A large system has hundreds of thousands of tables in its other schemas.
        let own = (self.dialect.qualifier == Qualifier::Schema && schema == Some(&default))
            .then(|| pattern(&default));
        self.listed(only.or(own.as_deref()), &default)
    }

    fn find_tables(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<TableId>> {
        let is_alike = |one: &str, other: &str| one.to_lowercase() == other.to_lowercase();
        let is_meant = |listed: &Listed| {
            is_alike(&listed.name, name)
                && schema.map_or(listed.is_visible, |schema| is_alike(&listed.schema, schema))
        };
        let own = (self.dialect.qualifier == Qualifier::Schema).then(|| self.default_schema()).transpose()?;
        let all = self.list_tables(schema.or(own.as_deref()))?;
        let listed = all.into_iter().filter(is_meant);
        Ok(listed.map(|Listed { schema, name, .. }| TableId { schema, name }).collect())
    }

    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        ids.iter().map(|id| Ok(self.table_row(id)?.is_some())).collect()
    }

    fn have_rows(&mut self, ids: &[&TableId]) -> Result<Vec<bool>> {
        let mut has_rows = |id: &&TableId| {
            let probe = self.query(&format!("SELECT 1 FROM {} LIMIT 1", self.dialect.table(id)));
            Ok(unless_refused(probe)?.is_none_or(|rows| !rows.is_empty()))
        };
        ids.iter().map(&mut has_rows).collect()
    }

    fn default_schema(&mut self) -> Result<String> {
        if let Some(query) = self.product().facts().current_schema {
            return Ok(self.value(query)?.unwrap_or_default().trim_end().to_owned());
        }
        let schema = match self.dialect.qualifier {
            // A driver from before Java 7 cannot tell, and its database most likely goes by the user's name.
            Qualifier::Schema => {
                self.fact("getSchema")?.map_or_else(|| self.fact("getUserName"), |own| Ok(Some(own)))?
            }
            Qualifier::Catalog => self.fact("getCatalog")?,
            Qualifier::Nothing => None,
        };
        Ok(schema.unwrap_or_default())
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        let method = if self.dialect.qualifier == Qualifier::Schema { "getSchemas" } else { "getCatalogs" };
        Ok(self.call(method, &[])?.iter().any(|row| text(row, 1) == schema))
    }

    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>> {
        ids.iter().map(|id| self.table(id).map_err(|error| error.context(format!("table {id}")))).collect()
    }

    fn adopt_types(&mut self, columns: &mut [&mut Column]) -> Result<()> {
        let facts = self.product().facts();
        let mut own: HashMap<String, Option<ColumnType>> = HashMap::new();
        for column in columns.iter_mut().filter(|_| facts.has_user_types) {
            let Some(name) = column.column_type.native_in(facts.engine).map(str::to_owned) else { continue };
            if !own.contains_key(&name) {
                own.insert(name.clone(), self.named_type(&name)?);
            }
            match &own[&name] {
                Some(own) if own.kind == *column.kind() => column.column_type = own.clone(),
                _ => column.column_type.native = None,
            }
        }
        Ok(())
    }

    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        tables.iter().map(|table| self.facts_of(table)).collect()
    }

    /// In an unknown database, nothing is made but the tables that the user asks for.
    fn rights_to_create(&mut self, id: &TableId) -> Result<Rights> {
        let manage_tables =
            self.dialect.trust != Trust::Unknown && self.product().may_create(self, &id.schema)?;
        let create_temporary = self.product().facts().has_temporary_tables;
        Ok(Rights { truncate: false, manage_tables, create_temporary, ..Rights::ALL })
    }

    /// Nothing is dropped for a load, so nothing is restored.
    fn constraint_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        Err(Error::usage(format!(
            "what another connector has dropped from {id} cannot be restored through JDBC"
        )))
    }

    fn may_trust(&mut self, _: &TableId, table: &TableId) -> Result<bool> {
        self.constraint_names(table).map(|_| false)
    }
}
