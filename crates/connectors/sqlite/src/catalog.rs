//! What the schema table and the pragmas say about a table.

use rowferry_core::{Column, Error, Kind, Listed, ListedKind, Result};
use rowferry_sql::{Catalog, Dialect, ForeignKey, LoadFacts, Rebuildable, Rights, Role, Table, TableId};

use crate::connection::Connection;
use crate::dialect::{SCHEMA, sink_type};
use crate::types::Declared;
use crate::write::Target;

pub(crate) struct Shape {
    /// `table`, `view`, `virtual` or `shadow`.
    kind: String,
    has_rowid: bool,
    is_strict: bool,
}

impl Shape {
    fn is_stored(&self) -> bool {
        matches!(self.kind.as_str(), "table" | "shadow")
    }
}

const RIGHTS: Rights = Rights { truncate: false, ..Rights::ALL };

fn table_id(name: String) -> TableId {
    TableId { schema: SCHEMA.to_owned(), name }
}

impl Catalog for Connection {
    fn identity(&mut self) -> Result<String> {
        let path = &self.settings.path;
        Ok(format!("sqlite {}", path.canonicalize().as_ref().unwrap_or(path).display()))
    }

    fn list_tables(&mut self, schema: Option<&str>) -> Result<Vec<Listed>> {
        if !self.has_schema(schema.unwrap_or(SCHEMA))? {
            return Ok(Vec::new());
        }
        let listed = |[name, kind]: [String; 2]| Listed {
            schema: SCHEMA.to_owned(),
            in_default_schema: true,
            is_visible: true,
            kind: match &*kind {
                _ if name.starts_with("sqlite_") => ListedKind::Internal,
                "shadow" => ListedKind::Internal,
                "view" => ListedKind::View,
                "virtual" => ListedKind::Foreign,
                _ => ListedKind::Table,
            },
            name,
        };
        let all = self.records(
            "SELECT name, type FROM pragma_table_list WHERE schema = 'main' AND name <> 'sqlite_schema'",
        )?;
        Ok(all.into_iter().map(listed).collect())
    }

    fn find_tables(&mut self, schema: Option<&str>, name: &str) -> Result<Vec<TableId>> {
        if !self.has_schema(schema.unwrap_or(SCHEMA))? {
            return Ok(Vec::new());
        }
        let wanted = name.to_lowercase();
        let all = self.records::<1>("SELECT name FROM main.sqlite_schema WHERE type IN ('table', 'view')")?;
        Ok(all.into_iter().flatten().filter(|name| name.to_lowercase() == wanted).map(table_id).collect())
    }

    fn default_schema(&mut self) -> Result<String> {
        Ok(SCHEMA.to_owned())
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        Ok(schema.eq_ignore_ascii_case(SCHEMA))
    }

    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>> {
        ids.iter().map(|id| self.table(id)).collect()
    }

    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        tables.iter().map(|table| self.facts(table)).collect()
    }

    fn rights_to_create(&mut self, _: &TableId) -> Result<Rights> {
        Ok(RIGHTS)
    }

    fn constraint_names(&mut self, id: &TableId) -> Result<Vec<String>> {
        let query = format!("SELECT name FROM pragma_index_list({})", self.dialect.literal(&id.name));
        Ok(self.records::<1>(&query)?.into_flattened())
    }

    /// Whoever can write to the file can change all of it.
    fn may_trust(&mut self, _record: &TableId, _table: &TableId) -> Result<bool> {
        Ok(true)
    }
}

impl Connection {
    fn table(&mut self, id: &TableId) -> Result<Table> {
        let (shape, name) = (self.shape(id)?, self.dialect.literal(&id.name));
        // A key that is the rowid has no index.
        let key_collations: Vec<[String; 2]> = self.records(&format!(
            "SELECT part.name, part.coll FROM pragma_index_list({name}) AS list, \
             pragma_index_xinfo(list.name) AS part WHERE list.origin = 'pk' AND part.key"
        ))?;
        // The hidden columns of a virtual table are its arguments and commands, and hold no data.
        let described = self.records(&format!(
            "SELECT name, type, \"notnull\", dflt_value IS NOT NULL, pk, hidden > 1 \
             FROM pragma_table_xinfo({name}) WHERE hidden <> 1"
        ))?;
        let (mut columns, mut key) = (Vec::new(), Vec::new());
        for [name, type_name, not_null, has_default, key_place, is_generated] in described {
            let key_place = key_place.parse().ok().filter(|&place: &usize| place > 0);
            let is_rowid = key_place.is_some() && key_collations.is_empty() && shape.is_stored();
            let collation = match key_collations.iter().find(|[part, _]| *part == name) {
                Some([_, collation]) => collation.clone(),
                None => self.collation(id, &name),
            };
            let declared =
                Declared { is_strict: shape.is_strict, ..Declared::new(type_name) }.collated(&collation);
            key.extend(key_place.map(|place| (place, columns.len())));
            columns.push(Column {
                name,
                column_type: match self.role {
                    Role::Source => declared.column_type(Kind::Dynamic),
                    Role::Sink => sink_type(&declared, is_rowid),
                },
                // A NULL rowid would silently become the next free number.
                nullable: not_null == "0" && !is_rowid,
                has_default: has_default == "1" || is_rowid,
                generated: is_generated == "1",
            });
        }
        key.sort_unstable();
        let file = self.file_id().map(|file| file.to_string()).unwrap_or_default();
        let mut table = Table {
            id: id.clone(),
            columns,
            key: key.into_iter().map(|(_, position)| position).collect(),
            is_stored: shape.is_stored(),
            identity: format!("sqlite:{file}:{}", id.name),
            estimated_rows: None,
            estimated_bytes: None,
            has_heirs: false,
            unreadable: None,
        };
        if self.role == Role::Source && table.is_stored {
            (table.estimated_rows, table.estimated_bytes) = Some(self.estimate_table(&table)?).unzip();
        }
        Ok(table)
    }

    fn facts(&mut self, table: &Table) -> Result<LoadFacts> {
        let id = &table.id;
        let name = self.dialect.literal(&id.name);
        let definitions = |kind: &str| {
            format!(
                "SELECT sql FROM main.sqlite_schema WHERE type = '{kind}' AND tbl_name = {name} COLLATE NOCASE"
            )
        };
        let definition = self.value(&definitions("table"))?.unwrap_or_default().to_ascii_uppercase();
        let words: Vec<&str> = definition.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let kind = self.shape(id)?.kind;
        if kind == "virtual" && !["FTS3", "FTS4", "FTS5"].iter().any(|module| words.contains(module)) {
            return Err(Error::usage(format!("{id} is a virtual table, whose module might change values"))
                .with_hint("copy into an ordinary table, and fill this one from there"));
        }
        let facts = LoadFacts {
            indexes: self.rebuildable_indexes(id)?,
            referenced_by: self.references_to(id)?,
            has_triggers: self.value(&definitions("trigger"))?.is_some(),
            hides_conflicts: words.contains(&"CONFLICT")
                && (words.contains(&"IGNORE") || words.contains(&"REPLACE")),
            defaults: (self.records(&format!(
                "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info({name})"
            ))?)
            .into_iter()
            .map(|[column, expression]| (column, format!("({expression})")))
            .collect(),
            ..LoadFacts::bare(RIGHTS)
        };
        self.targets.insert(
            self.dialect.table(id),
            Target {
                is_plain: table.is_stored && !facts.has_triggers,
                is_view: kind == "view",
                hides_conflicts: facts.hides_conflicts,
            },
        );
        Ok(facts)
    }

    fn shape(&self, id: &TableId) -> Result<Shape> {
        let name = self.dialect.literal(&id.name);
        let query =
            format!("SELECT type, wr, strict FROM pragma_table_list({name}) WHERE schema = '{SCHEMA}'");
        let [kind, without_rowid, strict] =
            self.records(&query)?.pop().ok_or_else(|| Error::usage(format!("{id} has just been dropped")))?;
        Ok(Shape { kind, has_rowid: without_rowid == "0", is_strict: strict == "1" })
    }

    /// Empty for a column of a view.
    fn collation(&self, id: &TableId, column: &str) -> String {
        let metadata = self.db.column_metadata(Some(SCHEMA), id.name.as_str(), column).ok();
        let name = metadata.and_then(|(_, collation, ..)| collation);
        name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// A name for the rowid that no column hides, with its least and greatest value, if the table has any.
    pub fn rowid_range(&self, table: &Table) -> Result<Option<(&'static str, i64, i64)>> {
        let is_free =
            |name: &&str| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let has_rowid = self.shape(&table.id)?.has_rowid;
        let Some(rowid) = ["rowid", "_rowid_", "oid"].into_iter().find(is_free).filter(|_| has_rowid) else {
            return Ok(None);
        };
        let end =
            |which| self.integer(&format!("SELECT {which}({rowid}) FROM {}", self.dialect.table(&table.id)));
        Ok(end("min")?.zip(end("max")?).map(|(least, most)| (rowid, least, most)))
    }

    /// Unique indexes stay in place, so that a duplicate is reported with its row.
    fn rebuildable_indexes(&self, id: &TableId) -> Result<Vec<Rebuildable>> {
        let indexes = self.records(&format!(
            "SELECT name, sql FROM main.sqlite_schema WHERE type = 'index' \
             AND name IN (SELECT name FROM pragma_index_list({}) WHERE NOT \"unique\") ORDER BY rowid",
            self.dialect.literal(&id.name)
        ))?;
        let rebuildable = |[name, restore]: [String; 2]| {
            let drop = format!("DROP INDEX {}", self.dialect.table(&id.sibling(name.clone())));
            Rebuildable { name, drop, restore }
        };
        Ok(indexes.into_iter().map(rebuildable).collect())
    }

    /// The foreign keys of other tables that name this one.
    fn references_to(&self, id: &TableId) -> Result<Vec<ForeignKey>> {
        let parts: Vec<[String; 4]> = self.records(&format!(
            "SELECT child.name, part.id, part.\"from\", part.\"to\" \
             FROM main.sqlite_schema AS child, pragma_foreign_key_list(child.name) AS part \
             WHERE child.type = 'table' AND child.name <> {0} AND part.\"table\" = {0} COLLATE NOCASE \
             ORDER BY child.name, part.id, part.seq",
            self.dialect.literal(&id.name)
        ))?;
        let foreign_key = |parts: &[[String; 4]]| {
            let (child_columns, parent_columns): (Vec<String>, Vec<String>) =
                parts.iter().map(|[.., from, to]| (from.clone(), to.clone())).unzip();
            ForeignKey {
                name: format!("a foreign key on {}", child_columns.join(", ")),
                child: table_id(parts[0][0].clone()),
                child_columns,
                parent: id.clone(),
                parent_columns,
                is_deferred: false,
                rebuild: None,
            }
        };
        Ok(parts.chunk_by(|left, right| left[..2] == right[..2]).map(foreign_key).collect())
    }
}
