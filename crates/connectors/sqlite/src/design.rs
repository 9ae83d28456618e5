//! All that a table has beyond its columns: from the pragmas and, where they are silent, from its definition.

use std::collections::HashMap;
use std::ops::Range;

use rowferry_core::design::{
    Action, Check, ColumnDesign, Design, Expression, Identity, IdentityForm, IndexDesign, IndexPart,
    Reference,
};
use rowferry_core::{Column, ColumnType, Result};
use rowferry_sql::{Designs, Dialect, Table, TableId, Token, tokens};

use crate::connection::Connection;
use crate::dialect::{SCHEMA, sink_type};
use crate::types::Declared;
use crate::{ENGINE, LEXIS};

type Placed = (Token, Range<usize>);

/// The schema table, read once.
#[derive(Default)]
struct Definitions {
    /// Each table's or index's own name and its SQL, by its name in lower case.
    by_name: HashMap<String, (String, String)>,
    triggers: HashMap<String, Vec<String>>,
    last_numbers: HashMap<String, String>,
}

impl Designs for Connection {
    fn designs(&mut self, tables: &[&Table]) -> Result<Vec<Design>> {
        let mut all = Definitions::default();
        for [kind, name, table, sql] in
            self.records("SELECT type, name, tbl_name, sql FROM main.sqlite_schema")?
        {
            match &*kind {
                "trigger" if !name.starts_with("_rowferry_") => all
                    .triggers
                    .entry(table.to_ascii_lowercase())
                    .or_default()
                    .push(format!("trigger {name}")),
                _ => drop(all.by_name.insert(name.to_ascii_lowercase(), (name, sql))),
            }
        }
        if all.by_name.contains_key("sqlite_sequence") {
            all.last_numbers = self
                .records::<2>("SELECT name, seq FROM main.sqlite_sequence")?
                .into_iter()
                .map(Into::into)
                .collect();
        }
        tables.iter().map(|table| self.design(table, &all)).collect()
    }

    fn routines(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn taken_names(&mut self, _: &str) -> Result<Vec<(String, String)>> {
        Ok(self
            .records::<2>("SELECT name, tbl_name FROM main.sqlite_schema")?
            .into_iter()
            .map(Into::into)
            .collect())
    }

    /// Any words are a type to SQLite, but only those will do that need no quotes and say what the column holds.
    fn named_type(&mut self, written: &str) -> Result<Option<ColumnType>> {
        let declared = Declared::new(written.trim());
        let is_type = declared.definition() == declared.name && declared.natural_kind().is_some();
        Ok(is_type.then(|| sink_type(&declared, false)))
    }

    /// No column needs a wider type.
    fn alter_column(&mut self, table: &TableId, old: &Column, _new: &Column) -> Result<Vec<String>> {
        let (table, name) = (self.dialect.table(table), self.dialect.quote(&old.name));
        Ok(vec![format!("ALTER TABLE {table} ALTER COLUMN {name} DROP NOT NULL")])
    }
}

impl Connection {
    fn design(&self, table: &Table, all: &Definitions) -> Result<Design> {
        let (key, name) = (table.id.name.to_ascii_lowercase(), self.dialect.literal(&table.id.name));
        let mut design = Design { flavour: ENGINE, lexis: LEXIS, is_untyped: true, ..Design::default() };
        design.left_behind = all.triggers.get(&key).cloned().unwrap_or_default();
        let Some((_, sql)) = all.by_name.get(&key).filter(|_| table.is_stored) else { return Ok(design) };
        let words = tokens(sql, LEXIS).unwrap_or_default();
        let has = |first: &str, second: &str| {
            words.windows(2).any(|pair| pair[0].0.is(first) && pair[1].0.is(second))
        };
        design.left_behind.extend(has("ON", "CONFLICT").then(|| "ON CONFLICT clauses".to_owned()));
        design.left_behind.extend(has("WITHOUT", "ROWID").then(|| "WITHOUT ROWID".to_owned()));

        let indexes: Vec<[String; 3]> = self.records(&format!(
            "SELECT name, \"unique\", origin FROM pragma_index_list({name}) ORDER BY name"
        ))?;
        let has_rowid_key = table.key.len() == 1 && indexes.iter().all(|[.., origin]| origin != "pk");
        let next = (words.iter().any(|(token, _)| token.is("AUTOINCREMENT"))).then(|| {
            all.last_numbers.get(&table.id.name).and_then(|last| last.parse::<i128>().ok()).unwrap_or(0) + 1
        });
        let described: Vec<[String; 2]> =
            self.records(&format!("SELECT dflt_value, hidden FROM pragma_table_xinfo({name})"))?;
        for (position, (column, [default, hidden])) in table.columns.iter().zip(described).enumerate() {
            let collation = Declared::of(&column.column_type).and_then(|declared| declared.collation);
            let is_bare = tokens(&default, LEXIS).is_some_and(|all| all.len() == 1);
            let is_numbered = has_rowid_key && table.key[0] == position;
            design.columns.push(ColumnDesign {
                name: column.name.clone(),
                default: (!default.is_empty() && !is_numbered).then(|| {
                    if is_bare {
                        Expression::new(default)
                    } else {
                        self.expression(table, &format!("({default})"))
                    }
                }),
                is_virtual: hidden == "2",
                identity: is_numbered.then_some(Identity { next, step: 1, form: IdentityForm::ByDefault }),
                collation: collation.map(str::to_owned),
                compares_loosely: collation.is_some(),
                ..ColumnDesign::default()
            });
        }
        for [index, is_unique, _] in indexes.into_iter().filter(|[.., origin]| origin != "pk") {
            let sql = all.by_name.get(&index.to_ascii_lowercase()).map_or("", |(_, sql)| sql);
            design.indexes.push(self.index(table, index, is_unique == "1", sql)?);
        }
        design.references = self.declared_references(table, all)?;
        self.read_definition(table, sql, &words, &mut design);
        Ok(design)
    }

    /// An expression that this library cannot prepare uses a function or collation of the file's own application.
    fn expression(&self, table: &Table, text: &str) -> Expression {
        let is_known =
            self.prepare(&format!("SELECT {text}\n FROM {} AS other", self.dialect.table(&table.id))).is_ok();
        Expression {
            text: text.to_owned(),
            needs: (!is_known).then(|| "its application".to_owned()).into_iter().collect(),
        }
    }

    /// The index of a constraint has no `sql`.
    fn index(&self, table: &Table, name: String, is_unique: bool, sql: &str) -> Result<IndexDesign> {
        let query = format!(
            "SELECT cid, name, \"desc\", coll FROM pragma_index_xinfo({}) WHERE key",
            self.dialect.literal(&name)
        );
        let parts: Vec<[String; 4]> = self.records(&query)?;
        let words = tokens(sql, LEXIS).unwrap_or_default();
        let from = |first: Option<&Placed>| Some(&sql[first?.1.start..words.last()?.1.end]);
        let filter = words
            .iter()
            .position(|(token, _)| token.is("WHERE"))
            .and_then(|place| from(words.get(place + 1)));
        let filter = filter.map(|text| self.expression(table, text));
        let listed = |[_, column, _, collation]: &[String; 4]| {
            let own = table
                .columns
                .iter()
                .find(|own| own.name == *column)
                .and_then(|own| Declared::of(&own.column_type)?.collation);
            match own.unwrap_or("BINARY").eq_ignore_ascii_case(collation) {
                true => self.dialect.quote(column),
                false => format!("{} COLLATE {}", self.dialect.quote(column), self.dialect.quote(collation)),
            }
        };
        let text = match from(words.iter().find(|(token, _)| token.is("("))) {
            Some(text) => text.to_owned(),
            None => format!("UNIQUE ({})", parts.iter().map(listed).collect::<Vec<_>>().join(", ")),
        };
        let keys = bracketed(sql, &words)
            .map_or_else(|| parts.iter().map(listed).collect::<Vec<_>>().join(", "), str::to_owned);
        let mut needs = self
            .expression(
                table,
                &format!("(SELECT 1 FROM {} AS own ORDER BY {keys})", self.dialect.table(&table.id)),
            )
            .needs;
        needs.extend(filter.iter().flat_map(|filter| filter.needs.clone()));
        let part = |[number, column, is_descending, _]: &[String; 4]| {
            (!number.starts_with('-'))
                .then(|| IndexPart { column: column.clone(), is_descending: is_descending == "1" })
        };
        Ok(IndexDesign {
            name: if sql.is_empty() { String::new() } else { name },
            is_unique,
            is_constraint: sql.is_empty(),
            parts: parts.iter().map(part).collect::<Option<_>>().unwrap_or_default(),
            filter,
            method: None,
            definition: Expression { text, needs },
        })
    }

    /// In the order of their declaration. They name their parent and its columns in any letter case, or not at all.
    fn declared_references(&self, table: &Table, all: &Definitions) -> Result<Vec<Reference>> {
        let parts: Vec<[String; 6]> = self.records(&format!(
            "SELECT id, \"table\", \"from\", \
                    (SELECT name FROM pragma_table_xinfo(part.\"table\") \
                     WHERE iif(part.\"to\" IS NULL, pk = part.seq + 1, name = part.\"to\" COLLATE NOCASE)), on_delete, on_update \
             FROM pragma_foreign_key_list({}) AS part ORDER BY id DESC, seq",
            self.dialect.literal(&table.id.name)
        ))?;
        let reference = |parts: &[[String; 6]]| {
            let [_, parent, _, _, on_delete, on_update] = &parts[0];
            Reference {
                columns: parts.iter().map(|part| part[2].clone()).collect(),
                parent_schema: SCHEMA.to_owned(),
                parent: all
                    .by_name
                    .get(&parent.to_ascii_lowercase())
                    .map_or(parent, |(name, _)| name)
                    .clone(),
                parent_columns: parts.iter().map(|part| part[3].clone()).collect(),
                on_delete: Action::of(on_delete),
                on_update: Action::of(on_update),
                ..Reference::default()
            }
        };
        Ok(parts.chunk_by(|left, right| left[0] == right[0]).map(reference).collect())
    }

    /// Finds the checks, the generated columns' expressions, and the foreign keys' names and timing.
    fn read_definition(&self, table: &Table, sql: &str, words: &[Placed], design: &mut Design) {
        let (mut depth, mut item, mut keys_seen, mut name) = (0usize, 0, 0usize, String::new());
        for (place, (token, _)) in words.iter().enumerate() {
            depth = (depth + usize::from(token.is("("))).saturating_sub(usize::from(token.is(")")));
            let Token::Word(word) = token else {
                item += usize::from(depth == 1 && token.is(","));
                name.truncate(if depth == 1 && token.is(",") { 0 } else { name.len() });
                continue;
            };
            let expression = || bracketed(sql, &words[place..]).map(|text| self.expression(table, text));
            let last_key = keys_seen.checked_sub(1).and_then(|last| design.references.get_mut(last));
            match &*word.to_ascii_uppercase() {
                _ if depth != 1 => {}
                "CONSTRAINT" => {
                    name =
                        words.get(place + 1).and_then(|(next, _)| next.name()).unwrap_or_default().to_owned()
                }
                "PRIMARY" | "UNIQUE" | "NULL" | "DEFAULT" => name.clear(),
                "CHECK" => {
                    let name = std::mem::take(&mut name);
                    design.checks.extend(expression().map(|condition| Check {
                        name,
                        condition,
                        is_valid: true,
                    }));
                }
                "AS" => design
                    .columns
                    .get_mut(item)
                    .into_iter()
                    .for_each(|column| column.generated = expression()),
                "REFERENCES" => {
                    design
                        .references
                        .get_mut(keys_seen)
                        .into_iter()
                        .for_each(|key| key.name = std::mem::take(&mut name));
                    keys_seen += 1;
                }
                "DEFERRABLE" if !words[place - 1].0.is("NOT") => {
                    last_key.into_iter().for_each(|key| key.is_deferrable = true)
                }
                "DEFERRED" if words[place - 1].0.is("INITIALLY") => {
                    last_key.into_iter().for_each(|key| key.is_deferred = key.is_deferrable)
                }
                _ => {}
            }
        }
    }
}

/// What the first pair of brackets holds.
fn bracketed<'a>(sql: &'a str, words: &[Placed]) -> Option<&'a str> {
    let inner = &words[words.iter().position(|(token, _)| token.is("("))? + 1..];
    let mut depth = 1;
    let close = inner.iter().position(|(token, _)| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0
    })?;
    Some(&sql[inner.first()?.1.start..inner.get(close.checked_sub(1)?)?.1.end])
}
