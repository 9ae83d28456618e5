//! What the schema table and the pragmas say about a table.

use std::collections::{HashMap, HashSet};

use rowferry_core::{Column, Error, ErrorKind, Kind, Listed, ListedKind, Result};
use rowferry_sql::{Catalog, Dialect, ForeignKey, LoadFacts, Rebuildable, Rights, Role, Table, TableId};

use crate::connection::Connection;
use crate::dialect::{SCHEMA, sink_type};
use crate::types::Declared;
use crate::write::Target;

#[derive(Clone)]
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

/// What the schema table holds about one table. It has no index, so it is read once for all of them.
#[derive(Default)]
struct Definitions {
    table: String,
    /// Names and statements, in the order of their making.
    indexes: Vec<(String, String)>,
    has_triggers: bool,
    foreign_keys: Vec<ForeignKey>,
    referenced_by: Vec<ForeignKey>,
}

const ALL_NAMES: &str = "SELECT name FROM main.sqlite_schema WHERE type IN ('table', 'view')";
const RIGHTS: Rights = Rights { truncate: false, ..Rights::ALL };

fn table_id(name: String) -> TableId {
    TableId { schema: SCHEMA.to_owned(), name }
}

impl Catalog for Connection {
    fn identity(&mut self) -> Result<String> {
        let path = &self.settings.path;
        // A file that is not there has the identity that it had, or will have.
        let in_folder =
            || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
        Ok(format!(
            "sqlite {}",
            path.canonicalize().ok().or_else(in_folder).as_ref().unwrap_or(path).display()
        ))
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
        let all = self.records::<1>(ALL_NAMES)?;
        Ok(all.into_iter().flatten().filter(|name| name.to_lowercase() == wanted).map(table_id).collect())
    }

    fn have_tables(&mut self, ids: &[TableId]) -> Result<Vec<bool>> {
        let names: HashSet<String> = self.records::<1>(ALL_NAMES)?.into_iter().flatten().collect();
        Ok(ids.iter().map(|id| id.schema == SCHEMA && names.contains(&id.name)).collect())
    }

    fn default_schema(&mut self) -> Result<String> {
        Ok(SCHEMA.to_owned())
    }

    fn has_schema(&mut self, schema: &str) -> Result<bool> {
        Ok(schema.eq_ignore_ascii_case(SCHEMA))
    }

    fn tables(&mut self, ids: &[TableId]) -> Result<Vec<Table>> {
        let shape = |[name, kind, without_rowid, strict]: [String; 4]| {
            (name, Shape { kind, has_rowid: without_rowid == "0", is_strict: strict == "1" })
        };
        let shapes =
            self.records("SELECT name, type, wr, strict FROM pragma_table_list WHERE schema = 'main'")?;
        self.shapes = shapes.into_iter().map(shape).collect();
        let table = |id| match self.table(id) {
            // A view may name a table that has gone, and a virtual table a module that we lack.
            Err(error) if self.role == Role::Source && error.kind() == ErrorKind::Server => {
                Ok(Table { unreadable: Some(error), ..self.bare_table(id) })
            }
            table => table,
        };
        ids.iter().map(table).collect()
    }

    fn load_facts(&mut self, tables: &[Table]) -> Result<Vec<LoadFacts>> {
        let mut all = self.definitions()?;
        let facts = |table: &Table| {
            self.facts(table, all.remove(&table.id.name.to_ascii_lowercase()).unwrap_or_default())
        };
        tables.iter().map(facts).collect()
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
    fn bare_table(&self, id: &TableId) -> Table {
        let file = self.file_id().map(|file| file.to_string()).unwrap_or_default();
        Table {
            id: id.clone(),
            columns: Vec::new(),
            key: Vec::new(),
            unique_key: Vec::new(),
            is_stored: false,
            is_view: false,
            identity: format!("sqlite:{file}:{}", id.name),
            estimated_rows: None,
            estimated_bytes: None,
            has_heirs: false,
            unreadable: None,
        }
    }

    fn table(&self, id: &TableId) -> Result<Table> {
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
        let key = key.into_iter().map(|(_, position)| position).collect();
        let mut table = Table {
            columns,
            key,
            is_stored: shape.is_stored(),
            is_view: shape.kind == "view",
            ..self.bare_table(id)
        };
        if self.role == Role::Source && table.is_stored {
            if table.key.is_empty() {
                table.unique_key = self.unique_index(&table)?.map(|(_, parts)| parts).unwrap_or_default();
            }
            (table.estimated_rows, table.estimated_bytes) = Some(self.estimate_table(&table)?).unzip();
        }
        Ok(table)
    }

    /// The name and the columns of an index that tells all rows apart.
    fn unique_index(&self, table: &Table) -> Result<Option<(String, Vec<usize>)>> {
        let parts: Vec<[String; 2]> = self.records(&format!(
            "SELECT list.name, part.name FROM pragma_index_list({}) AS list, pragma_index_info(list.name) AS part \
             WHERE list.\"unique\" AND NOT list.partial ORDER BY list.name, part.seqno",
            self.dialect.literal(&table.id.name)
        ))?;
        let position = |[_, name]: &[String; 2]| {
            table.columns.iter().position(|column| column.name == *name && !column.nullable)
        };
        let index = |parts: &[[String; 2]]| {
            Some((parts[0][0].clone(), parts.iter().map(position).collect::<Option<_>>()?))
        };
        Ok(parts.chunk_by(|left, right| left[0] == right[0]).find_map(index))
    }

    /// The index of the slicing key, which has none if it is the rowid.
    pub fn key_index(&self, table: &Table) -> Result<Option<String>> {
        if table.key.is_empty() {
            return Ok(self.unique_index(table)?.map(|(name, _)| name));
        }
        let name = self.dialect.literal(&table.id.name);
        self.value(&format!("SELECT name FROM pragma_index_list({name}) WHERE origin = 'pk'"))
    }

    /// By the table's name in lower case.
    fn definitions(&self) -> Result<HashMap<String, Definitions>> {
        let mut all: HashMap<String, Definitions> = HashMap::new();
        for [table, kind, name, sql] in
            self.records("SELECT tbl_name, type, name, sql FROM main.sqlite_schema ORDER BY rowid")?
        {
            let definitions = all.entry(table.to_ascii_lowercase()).or_default();
            match &*kind {
                "table" => definitions.table = sql,
                "index" => definitions.indexes.push((name, sql)),
                kind => definitions.has_triggers |= kind == "trigger",
            }
        }
        for key in self.references()? {
            let [child, parent] = [&key.child, &key.parent].map(|id| id.name.to_ascii_lowercase());
            // A key may name a table or a primary key that is not there.
            let has_parent = all.get(&parent).is_some_and(|parent| !parent.table.is_empty());
            if has_parent && key.parent_columns.iter().all(|name| !name.is_empty()) {
                all.entry(child.clone()).or_default().foreign_keys.push(key.clone());
            }
            if child != parent {
                all.entry(parent).or_default().referenced_by.push(key);
            }
        }
        Ok(all)
    }

    fn facts(&mut self, table: &Table, definitions: Definitions) -> Result<LoadFacts> {
        let id = &table.id;
        let name = self.dialect.literal(&id.name);
        let definition = definitions.table.to_ascii_uppercase();
        let words: Vec<&str> = definition.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
        let kind = self.shape(id)?.kind;
        if kind == "virtual" && !["FTS3", "FTS4", "FTS5"].iter().any(|module| words.contains(module)) {
            return Err(Error::usage(format!("{id} is a virtual table, whose module might change values"))
                .with_hint("copy into an ordinary table, and fill this one from there"));
        }
        let facts = LoadFacts {
            indexes: self.rebuildable_indexes(id, definitions.indexes)?,
            referenced_by: (definitions.referenced_by.into_iter())
                .map(|key| ForeignKey { parent: id.clone(), ..key })
                .collect(),
            idle_keys: definitions.foreign_keys,
            has_triggers: definitions.has_triggers,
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
        self.shapes.get(&id.name).cloned().ok_or_else(|| Error::usage(format!("{id} has just been dropped")))
    }

    /// Empty for a column of a view.
    fn collation(&self, id: &TableId, column: &str) -> String {
        let metadata = self.db.column_metadata(Some(SCHEMA), id.name.as_str(), column).ok();
        let name = metadata.and_then(|(_, collation, ..)| collation);
        name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
    }

    /// A name for the rowid that no column hides.
    pub fn rowid_name(&self, table: &Table) -> Result<Option<&'static str>> {
        let is_free =
            |name: &&str| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
        let has_rowid = self.shape(&table.id)?.has_rowid;
        Ok(["rowid", "_rowid_", "oid"].into_iter().find(is_free).filter(|_| has_rowid))
    }

    /// That name, with the least and the greatest rowid, if the table has any.
    pub fn rowid_range(&self, table: &Table) -> Result<Option<(&'static str, i64, i64)>> {
        let Some(rowid) = self.rowid_name(table)? else { return Ok(None) };
        let end =
            |which| self.integer(&format!("SELECT {which}({rowid}) FROM {}", self.dialect.table(&table.id)));
        Ok(end("min")?.zip(end("max")?).map(|(least, most)| (rowid, least, most)))
    }

    /// Unique indexes stay in place, so that a duplicate is reported with its row.
    fn rebuildable_indexes(
        &self,
        id: &TableId,
        mut indexes: Vec<(String, String)>,
    ) -> Result<Vec<Rebuildable>> {
        let name = self.dialect.literal(&id.name);
        let plain =
            self.records::<1>(&format!("SELECT name FROM pragma_index_list({name}) WHERE NOT \"unique\""))?;
        indexes.retain(|(name, _)| plain.as_flattened().contains(name));
        let rebuildable = |(name, restore): (String, String)| {
            let drop = format!("DROP INDEX {}", self.dialect.table(&id.sibling(name.clone())));
            Rebuildable { name, drop, restore }
        };
        Ok(indexes.into_iter().map(rebuildable).collect())
    }

    /// All foreign keys, with the parent's name as the child spells it.
    fn references(&self) -> Result<Vec<ForeignKey>> {
        let parts: Vec<[String; 5]> = self.records(
            "SELECT child.name, part.id, part.\"table\", part.\"from\", \
               coalesce(part.\"to\", (SELECT name FROM pragma_table_info(part.\"table\") WHERE pk = part.seq + 1)) \
             FROM main.sqlite_schema AS child, pragma_foreign_key_list(child.name) AS part \
             WHERE child.type = 'table' \
             ORDER BY child.name, part.id, part.seq",
        )?;
        let foreign_key = |parts: &[[String; 5]]| {
            let (child_columns, parent_columns): (Vec<String>, Vec<String>) =
                parts.iter().map(|[.., from, to]| (from.clone(), to.clone())).unzip();
            ForeignKey {
                name: format!("a foreign key on {}", child_columns.join(", ")),
                child: table_id(parts[0][0].clone()),
                child_columns,
                parent: table_id(parts[0][2].clone()),
                parent_columns,
                is_deferred: false,
                rebuild: None,
                unchecked: None,
            }
        };
        Ok(parts.chunk_by(|left, right| left[..2] == right[..2]).map(foreign_key).collect())
    }
}
