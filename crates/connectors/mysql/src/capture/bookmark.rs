//! What is stored for each table, and how it is first read from the catalog.

use rowferry_core::value::parse_bytes;
use rowferry_core::{Error, Result};
use rowferry_sql::{Dialect, Session, TableId};
use serde::{Deserialize, Serialize};

use super::ddl::{Creation, Logged, Statement, Step, created};
use super::log::mode;
use super::lookup::DefaultCollations;
use super::position::{Place, unreadable_state};
use super::shape::{Field, Name, Parent, Shape};
use crate::protocol::{code, number, text};
use crate::session::MySql;
use crate::types::Declared;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// Present until the stream has come to the place that the rest describes.
    pub taken: Option<Taken>,
    /// Absent if the table is gone.
    pub shape: Option<Shape>,
    pub parents: Vec<Parent>,
    /// Whether the server logged cascades, so that a parent matters only if a transaction turns out to lack them.
    pub omits_parent_shapes: bool,
    pub ghost: Option<Ghost>,
    /// Where the log ended when its database's collation was looked up, if it was created with that.
    pub collated_at: Option<Place>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Taken {
    pub server: String,
    pub place: Place,
    /// Whether a snapshot holds the changes before the place.
    pub holds_rows: bool,
}

/// The copy that an online schema tool fills, alters, and then swaps in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ghost {
    pub name: Name,
    /// As it was made, with the same columns as the table.
    pub shape: Shape,
    pub statements: Vec<Logged>,
    /// Whether the tool has shown that it is at work, beyond choosing a name.
    pub is_fed: bool,
}

impl Bookmark {
    pub fn parse(text: &str) -> Result<Self> {
        match serde_json::from_str(text) {
            Ok((VERSION, bookmark)) => Ok(bookmark),
            _ => Err(unreadable_state("bookmark")),
        }
    }

    pub fn text(&self) -> String {
        serde_json::to_string(&(VERSION, self)).expect("a bookmark has only texts, numbers and lists")
    }
}

/// A table as the catalog has it now.
#[derive(Clone, Debug, PartialEq)]
pub struct Described {
    pub shape: Shape,
    pub parents: Vec<Parent>,
    pub is_innodb: bool,
}

impl MySql {
    /// `None` for a table that is gone.
    pub(super) fn describe_for_log(&mut self, ids: &[&TableId]) -> Result<Vec<Result<Option<Described>>>> {
        let mut all = self.shapes(ids)?;
        if self.server().logs_cascades {
            for own in all.iter_mut().flatten().flatten() {
                own.parents =
                    own.shape.acting_parents().into_iter().map(|name| Parent { name, shape: None }).collect();
            }
            return Ok(all);
        }
        let mut names: Vec<Name> =
            all.iter().flatten().flatten().flat_map(|own| own.shape.acting_parents()).collect();
        names.sort();
        names.dedup();
        let parent_ids: Vec<TableId> = names.iter().map(Name::id).collect();
        let parents = self.shapes(&parent_ids.iter().collect::<Vec<_>>())?;
        let parent = |name: Name| {
            let found = parents[names.binary_search(&name).expect("all were listed")].clone();
            let found = found.map_err(|error| error.context(format!("changes of {name} cascade to it")))?;
            Ok(Parent { name, shape: found.map(|found| found.shape) })
        };
        for outcome in &mut all {
            if let Ok(Some(own)) = outcome {
                match own.shape.acting_parents().into_iter().map(parent).collect() {
                    Ok(parents) => own.parents = parents,
                    Err(error) => *outcome = Err(error),
                }
            }
        }
        Ok(all)
    }

    fn shapes(&mut self, ids: &[&TableId]) -> Result<Vec<Result<Option<Described>>>> {
        let replies = self.ask_each(ids, |table| format!("SHOW CREATE TABLE {table}"))?;
        let (columns, account) = (self.columns_of(ids)?, self.account()?);
        let (server, dialect) = (self.server().clone(), self.dialect.clone());
        let mut collations = DefaultCollations::read(self)?;
        let mut all = Vec::new();
        for ((id, reply), columns) in ids.iter().zip(replies).zip(columns) {
            let read = || {
                let rows = match reply {
                    Err(error) if matches!(error.code(), Some(code::NO_TABLE | code::NO_DATABASE)) => {
                        return Ok(None);
                    }
                    reply => reply.map_err(|error| {
                        error.with_hint(format!("GRANT SELECT ON {} TO {account};", dialect.table(id)))
                    })?,
                };
                let text = text(&rows.concat(), 1).to_owned();
                let logged =
                    Logged { text, schema: id.schema.clone(), mode: mode::ANSI_QUOTES, began_at: (0, None) };
                let Statement::Create { table, creation, .. } = logged.parse(&server) else {
                    return Err(Error::usage("it is a view, whose changes are not logged")
                        .with_hint("follow the tables that it reads"));
                };
                let unknown = || {
                    Error::usage("its definition has a type, an engine or a clause that is not understood")
                        .with_hint(
                            "leave it out with --exclude, and copy it with rowferry copy --mode mirror",
                        )
                };
                let Creation::Steps(steps) = creation else { return Err(unknown()) };
                let made = created(&table, "binary", &steps, &logged, &server, &mut collations)?;
                let mut shape = made.shape.filter(|_| made.doubt.is_none()).ok_or_else(unknown)?;
                shape.may_hash &= logged.text.contains("USING HASH");
                for column in columns {
                    if let Some(position) = shape.position(&column.name) {
                        let field = &mut shape.fields[position];
                        (field.declaration, field.nullable) =
                            (column.column_type.to_string(), column.nullable);
                        field.sure_labels = sure_labels(&Declared::parse(&field.declaration));
                    }
                }
                let is_innodb = !steps.iter().any(|step| matches!(step, Step::WithoutForeignKeys));
                Ok(Some(Described { shape, parents: Vec::new(), is_innodb }))
            };
            all.push({ read }());
        }
        Ok(all)
    }

    pub(super) fn bookmark(&mut self, id: &TableId, own: Option<Described>, taken: &Taken) -> Result<String> {
        let (mut shape, parents) = own.map(|own| (own.shape, own.parents)).unzip();
        for field in shape.iter_mut().flat_map(|shape| &mut shape.fields) {
            self.learn_labels(id, field)?;
        }
        let (taken, parents) = (Some(taken.clone()), parents.unwrap_or_default());
        let omits_parent_shapes = self.server().logs_cascades;
        Ok(Bookmark { taken, shape, parents, omits_parent_shapes, ..Bookmark::default() }.text())
    }

    /// Finds the true spelling of doubtful labels in the rows that use them.
    fn learn_labels(&mut self, id: &TableId, field: &mut Field) -> Result<()> {
        let Some(labels) = &mut field.sure_labels else { return Ok(()) };
        let (name, table) = (self.dialect.quote(&field.name), self.dialect.table(id));
        let rows = self.query(&format!(
            "SELECT DISTINCT CAST({name} AS UNSIGNED), HEX(CONVERT({name} USING utf8mb4)) FROM {table}"
        ))?;
        for row in rows {
            let (number, mut bytes) = (number::<u64>(&row, 0).unwrap_or(0), Vec::new());
            let value = parse_bytes(format!("\\x{}", text(&row, 1)).as_bytes(), &mut bytes);
            let Some(value) = value.and_then(|value| str::from_utf8(value).ok()) else { continue };
            let (positions, members): (Vec<u64>, Vec<&str>) = match field.declaration.starts_with("set") {
                true => ((0..64).filter(|bit| number >> bit & 1 == 1).collect(), value.split(',').collect()),
                false => (number.checked_sub(1).into_iter().collect(), vec![value]),
            };
            for (&position, member) in
                positions.iter().zip(&members).filter(|_| positions.len() == members.len())
            {
                labels
                    .get_mut(position as usize)
                    .map(|label| label.get_or_insert_with(|| (*member).to_owned()));
            }
        }
        Ok(())
    }
}

/// The catalog shows `?` for a character past U+FFFF, and bytes in a form of its own.
fn sure_labels(declared: &Declared<'_>) -> Option<Vec<Option<String>>> {
    let charset = declared.charset().map_or("binary", |charset| charset.0);
    let is_wide = matches!(charset, "binary" | "utf8mb4" | "utf16" | "utf16le" | "utf32" | "gb18030");
    let is_sure = |label: &String| charset != "binary" && !label.contains('?');
    (is_wide && declared.has_uncertain_labels())
        .then(|| declared.labels().into_iter().map(|label| Some(label).filter(is_sure)).collect())
}
