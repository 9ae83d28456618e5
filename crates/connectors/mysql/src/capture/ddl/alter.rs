//! Takes a table's shape through the steps of one statement, in the order in which the server does.

use rowferry_core::Result;
use rowferry_core::change::{Alteration, OwnedRow};

use super::column::{ColumnSpec, Placing, SIZES, collated, sized};
use super::fill::fill;
use super::parser::Logged;
use super::step::Step;
use super::widening::{Fit, fit};
use crate::capture::log::mode;
use crate::capture::rows::most_bytes_per_character;
use crate::capture::shape::{Field, ForeignKey, Name, Shape, same_name};
use crate::server::Server;
use crate::types::Declared;

pub trait Collations {
    /// The collation that a character set has unless another is named.
    fn of_charset(&mut self, charset: &str) -> Result<String>;
}

#[derive(Debug, Default)]
pub struct Altered {
    /// Absent if the new columns are not known.
    pub shape: Option<Shape>,
    pub alterations: Vec<Alteration>,
    pub fills: Vec<(String, OwnedRow)>,
    /// Why the rows may be other than the alterations say.
    pub doubt: Option<String>,
}

/// `collation` is the database's.
pub fn created(
    name: &Name,
    collation: &str,
    steps: &[Step],
    logged: &Logged,
    server: &Server,
    collations: &mut dyn Collations,
) -> Result<Altered> {
    let empty = Shape { collation: collation.to_owned(), ..Shape::default() };
    let shape = altered(name, &empty, steps, logged, server, collations)?.shape;
    Ok(Altered { shape, doubt: doubt_in(steps), ..Altered::default() })
}

fn doubt_in(steps: &[Step]) -> Option<String> {
    steps.iter().find_map(|step| match step {
        Step::Doubt(reason) | Step::Unknown(reason) => Some((*reason).to_owned()),
        _ => None,
    })
}

pub fn altered(
    name: &Name,
    old: &Shape,
    steps: &[Step],
    logged: &Logged,
    server: &Server,
    collations: &mut dyn Collations,
) -> Result<Altered> {
    let outcome = Altered { doubt: doubt_in(steps), ..Altered::default() };
    if steps.iter().any(|step| matches!(step, Step::Unknown(_))) {
        return Ok(outcome);
    }
    let mut work = Altering { old, new: old.clone(), steps, logged, server, collations, outcome };
    work.set_collation()?;
    let Some(origins) = work.arrange_columns()? else {
        return Ok(Altered {
            doubt: Some("a column that it was altered by is not known".into()),
            ..Altered::default()
        });
    };
    work.carry_keys(&origins);
    work.change_constraints(name);
    work.compare(&origins);
    Ok(Altered { shape: Some(work.new), ..work.outcome })
}

/// Where a column of the new shape comes from.
#[derive(Clone, Copy)]
enum Origin<'a> {
    /// The old column at this position, and whether it is defined anew.
    Old(usize, bool),
    Added(&'a ColumnSpec),
}

struct Altering<'a> {
    old: &'a Shape,
    new: Shape,
    steps: &'a [Step],
    logged: &'a Logged,
    server: &'a Server,
    collations: &'a mut dyn Collations,
    outcome: Altered,
}

impl<'a> Altering<'a> {
    fn doubt(&mut self, reason: String) {
        self.outcome.doubt.get_or_insert(reason);
    }

    fn converts(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::ConvertText(_)))
    }

    fn set_collation(&mut self) -> Result<()> {
        for step in self.steps {
            if let Step::DefaultText(text) | Step::ConvertText(text) = step {
                self.new.collation = text.collation(&self.new.collation, self.collations)?;
            }
        }
        Ok(())
    }

    /// Steps name old columns by their old names, and places by the new ones.
    fn arrange_columns(&mut self) -> Result<Option<Vec<Origin<'a>>>> {
        let mut columns: Vec<(Field, Origin<'a>)> = Vec::new();
        for (position, old) in self.old.fields.iter().enumerate() {
            let is_meant = |step: &&Step| match step {
                Step::DropColumn(name)
                | Step::ChangeColumn { old: name, .. }
                | Step::RenameColumn { old: name, .. } => same_name(name, &old.name),
                _ => false,
            };
            let (field, is_redefined) = match self.steps.iter().find(is_meant) {
                Some(Step::ChangeColumn { column, .. }) => {
                    (column.field(&self.new.collation, self.collations)?, true)
                }
                Some(Step::RenameColumn { new, .. }) => (Field { name: new.clone(), ..old.clone() }, false),
                Some(_dropped) => continue,
                None => (old.clone(), false),
            };
            columns.push((field, Origin::Old(position, is_redefined)));
        }
        for step in self.steps {
            let find = |columns: &[(Field, _)], name: &str| {
                columns.iter().position(|own| same_name(&own.0.name, name))
            };
            let (column, placing) = match step {
                Step::AddColumn { column, is_conditional: true }
                    if self.old.position(column.name()).or(find(&columns, column.name())).is_some() =>
                {
                    continue;
                }
                Step::AddColumn { column, .. } => (
                    (column.field(&self.new.collation, self.collations)?, Origin::Added(column)),
                    &column.placing,
                ),
                Step::ChangeColumn { old, column, is_conditional } => {
                    match self.old.position(old).and(find(&columns, column.name())) {
                        Some(position) if column.placing.is_some() => {
                            (columns.remove(position), &column.placing)
                        }
                        None if !is_conditional => return Ok(None),
                        _ => continue,
                    }
                }
                _ => continue,
            };
            let position = match placing {
                None => Some(columns.len()),
                Some(Placing::First) => Some(0),
                Some(Placing::After(name)) => find(&columns, name).map(|position| position + 1),
            };
            let Some(position) = position else { return Ok(None) };
            columns.insert(position, column);
        }
        if self.converts() {
            // MariaDB's JSON is text like any other.
            for (field, _) in
                columns.iter_mut().filter(|(field, _)| field.declaration == "json" && self.server.is_mariadb)
            {
                field.declaration = "longtext COLLATE utf8mb4_bin".into();
            }
            columns.iter_mut().for_each(|(field, _)| convert(field, &self.new.collation));
        }
        let origins;
        (self.new.fields, origins) = columns.into_iter().unzip();
        Ok(Some(origins))
    }

    /// What the old column with this name is called now, unless it is dropped.
    fn new_name(&self, name: &str, origins: &[Origin<'_>]) -> Option<String> {
        let old = self.old.position(name)?;
        let position =
            origins.iter().position(|origin| matches!(origin, Origin::Old(own, _) if *own == old))?;
        Some(self.new.fields[position].name.clone())
    }

    fn carry_keys(&mut self, origins: &[Origin<'_>]) {
        let carried =
            |names: &[String]| names.iter().filter_map(|name| self.new_name(name, origins)).collect();
        let carry = |key: &ForeignKey| ForeignKey { columns: carried(&key.columns), ..key.clone() };
        (self.new.key, self.new.foreign_keys) =
            (carried(&self.old.key), self.old.foreign_keys.iter().map(carry).collect());
    }

    fn change_constraints(&mut self, table: &Name) {
        let numbered = format!("{}_ibfk_", table.table);
        let numbers =
            self.old.foreign_keys.iter().filter_map(|key| key.name.strip_prefix(&numbered)?.parse().ok());
        let mut last_number: u64 = numbers.max().map_or(0, |number: u32| number.into());
        for step in self.steps {
            let (Step::DropForeignKey(name) | Step::DropConstraint(name)) = step else { continue };
            let keys = &mut self.new.foreign_keys;
            match keys.iter().position(|key| same_name(&key.name, name)) {
                Some(position) => drop(keys.remove(position)),
                // The server may have named one of them otherwise than we think.
                None if keys.iter().any(|key| key.acts() && key.name.contains("_ibfk_"))
                    && (matches!(step, Step::DropForeignKey(_)) || name.contains("_ibfk_")) =>
                {
                    self.doubt(format!("its constraint {name} was dropped, which is not known"));
                }
                None => {}
            }
        }
        if self.steps.iter().any(|step| matches!(step, Step::DropKey)) {
            self.new.key.clear();
        }
        for step in self.steps {
            match step {
                Step::AddKey(names) if self.new.key.is_empty() => {
                    // With a period among its columns, it counts as none.
                    let positions = self.new.positions(names).unwrap_or_default();
                    self.new.key =
                        positions.iter().map(|&position| self.new.fields[position].name.clone()).collect();
                }
                Step::AddUnique => self.new.may_hash = self.server.is_mariadb,
                Step::Versioned => self.new.is_versioned = true,
                Step::AddForeignKey(key) if key.name.is_empty() => {
                    last_number += 1;
                    self.new
                        .foreign_keys
                        .push(ForeignKey { name: format!("{numbered}{last_number}"), ..key.clone() });
                }
                Step::AddForeignKey(key)
                    if !self.new.foreign_keys.iter().any(|own| same_name(&own.name, &key.name)) =>
                {
                    self.new.foreign_keys.push(key.clone());
                }
                _ => {}
            }
        }
        for position in self.new.positions(&self.new.key).unwrap_or_default() {
            self.new.fields[position].nullable = false;
        }
        if self.steps.iter().any(|step| matches!(step, Step::WithoutForeignKeys)) {
            self.new.foreign_keys.clear();
        }
    }

    /// Lists the alterations: drops first, since the others may take up the names.
    fn compare(&mut self, origins: &[Origin<'_>]) {
        let (mut names, mut alterations) = (Vec::new(), Vec::new());
        for field in &self.old.fields {
            match self.new_name(&field.name, origins) {
                Some(_) => names.push(field.name.clone()),
                None => alterations.push(Alteration::Dropped(field.name.clone())),
            }
        }
        let is_strict =
            self.logged.has_mode(mode::STRICT) && !self.logged.text.to_uppercase().contains("SQL_MODE");
        let mut additions = Vec::new();
        for (field, origin) in self.new.fields.clone().iter().zip(origins) {
            let name = &field.name;
            let (old, is_redefined) = match *origin {
                Origin::Old(position, is_redefined) => (&self.old.fields[position], is_redefined),
                Origin::Added(column) => {
                    let is_reset =
                        |step: &Step| matches!(step, Step::AlterDefault(own) if same_name(own, name));
                    match fill(field, column, self.logged, self.server)
                        .filter(|_| !self.steps.iter().any(is_reset))
                    {
                        Some(value) => self.outcome.fills.push((name.clone(), value)),
                        None => self.doubt(format!("the log does not tell what its new column {name} holds")),
                    }
                    additions.push(Alteration::Added(name.clone()));
                    continue;
                }
            };
            if old.name != *name {
                names.retain(|own| *own != old.name);
                if names.iter().any(|own| same_name(own, name)) {
                    self.doubt(format!("its column {name} passed its name on to another"));
                }
                names.push(name.clone());
                alterations.push(Alteration::Renamed { from: old.name.clone(), to: name.clone() });
            }
            if is_redefined || (&old.declaration, old.nullable) != (&field.declaration, field.nullable) {
                match fit(old, field, is_strict, self.server) {
                    Fit::Kept => {}
                    Fit::Widened => alterations.push(Alteration::Widened(name.clone())),
                    Fit::Unknown => {
                        self.doubt(format!("its column {name} was redefined, which may change values"))
                    }
                }
            }
        }
        let old_key: Vec<_> = self.old.key.iter().map(|name| self.new_name(name, origins)).collect();
        if old_key.len() != self.new.key.len()
            || !self.new.key.iter().all(|name| old_key.contains(&Some(name.clone())))
        {
            self.doubt("its primary key was changed".into());
        }
        alterations.extend(additions);
        self.outcome.alterations = alterations;
    }
}

/// A TEXT grows so as to hold as many characters as before.
fn convert(field: &mut Field, collation: &str) {
    let declared = Declared::parse(&field.declaration);
    let Some(charset) = declared.charset().filter(|charset| charset.0 != "binary") else { return };
    let mut body = declared.body.to_owned();
    if let Some((_, bytes)) = SIZES.iter().find(|(size, _)| declared.name.strip_suffix("text") == Some(size))
    {
        let grown = sized("text", bytes / u64::from(most_bytes_per_character(charset.0)), collation);
        body = body.replacen(declared.name, &grown, 1);
    }
    field.declaration = collated(&body, collation);
}
