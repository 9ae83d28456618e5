//! What a logged statement means for each followed table.

use rowferry_core::Result;
use rowferry_core::change::{Alteration, Definition, Event, News, Op, Span};

use super::tables::{Standing, Tables};
use super::{Output, ghost};
use crate::capture::bookmark::{Bookmark, Ghost};
use crate::capture::ddl::{Altered, Creation, Logged, Statement, Step, altered, created, has_same_columns};
use crate::capture::position::Place;
use crate::capture::shape::{Name, Parent, Shape, same_name};

const LOGGED_AS_STATEMENT: &str =
    "a session logged a statement in place of the rows that it changed (binlog_format)";
const PARENT_UNKNOWN: &str = "the log does not show the columns of a table whose changes cascade to it";

enum Effect {
    Nothing,
    Defined(Altered),
    Dropped,
    Lost(String),
}

impl Effect {
    fn of(outcome: Altered) -> Self {
        match outcome {
            Altered { doubt: Some(reason), .. } => Effect::Lost(reason),
            Altered { shape: None, .. } => Effect::lost("the log does not show its columns"),
            outcome => Effect::Defined(outcome),
        }
    }

    fn lost(reason: &str) -> Self {
        Effect::Lost(reason.to_owned())
    }
}

/// A statement, and where its group ends.
#[derive(Clone, Copy)]
struct Occasion<'a> {
    statement: &'a Statement,
    logged: &'a Logged,
    end: Place,
}

impl Tables {
    pub(super) fn follow(
        &mut self,
        statement: &Statement,
        logged: &Logged,
        is_doubtful: bool,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let (end, names) = (out.spot.place, statement.tables());
        if self.may_write_anywhere(statement)? {
            self.lose_all(end, LOGGED_AS_STATEMENT, out.changes);
        }
        let is_new = |name: &&Name| !self.all.iter().any(|tracked| tracked.name == **name);
        if let Some(name) = statement.new_names().into_iter().find(is_new) {
            self.lookup.wait_for_catalog(name)?;
            out.changes.events.push(Event::TablesChanged);
        }
        let mut has_changed = false;
        for number in 0..self.all.len() {
            let tracked = &self.all[number];
            let is_meant =
                |name: &&Name| tracked.has_in_sight(name) || ghost::may_be_ghost_of(name, &tracked.name);
            let is_about_database =
                matches!(statement, Statement::DropDatabase(_) | Statement::DefineDatabase(_));
            if !tracked.wants(end) || !(is_about_database || names.iter().any(is_meant)) {
                continue;
            }
            let (is_own, is_described) = (names.contains(&&tracked.name), tracked.is_defined_after(end));
            let exists = tracked.bookmark.shape.is_some();
            match statement {
                Statement::Write { targets, .. }
                    if exists && targets.iter().any(|name| tracked.has_in_sight(name)) =>
                {
                    self.lose(number, LOGGED_AS_STATEMENT, out.changes);
                }
                Statement::Moves(_) if is_own => {
                    self.lose(number, "it was repaired, or exchanged rows with a partition", out.changes);
                }
                Statement::Alter { .. } | Statement::Truncate(_) | Statement::Rename(_)
                    if is_doubtful && exists =>
                {
                    self.lose(
                        number,
                        "a statement about it failed, or was about a temporary table",
                        out.changes,
                    );
                }
                Statement::Truncate(_) if is_own && exists => {
                    out.give(number, Op::Truncate, Span::default(), Span::default())
                }
                Statement::Alter { steps, .. }
                    if is_own && is_described && steps.iter().any(|step| matches!(step, Step::Doubt(_))) =>
                {
                    self.lose(number, "it was altered in a way that removed rows", out.changes);
                }
                _ if is_described => {}
                _ => has_changed |= self.advance(number, Occasion { statement, logged, end }, out)?,
            }
        }
        if has_changed {
            self.watch();
        }
        Ok(())
    }

    fn may_write_anywhere(&mut self, statement: &Statement) -> Result<bool> {
        match statement {
            Statement::Call => return Ok(true),
            Statement::Indirection(_) | Statement::Rename(_) => self.lookup.forget_indirect(),
            Statement::Write { targets, names } => {
                let written = targets.iter().map(|name| (name, true));
                for (name, is_written) in written.chain(names.iter().map(|name| (name, false))) {
                    if self.lookup.is_indirect(name, is_written)? {
                        return Ok(true);
                    }
                }
            }
            _ => {}
        }
        Ok(false)
    }

    /// Takes the table's bookmark past the statement, and returns whether it has changed.
    fn advance(&mut self, number: usize, occasion: Occasion<'_>, out: &mut Output<'_>) -> Result<bool> {
        let mut bookmark = self.all[number].bookmark.clone();
        let name = self.all[number].name.clone();
        let are_parents_known = self.advance_parents(&mut bookmark, occasion)?;
        let mut effect = self.advance_own(number, &mut bookmark, occasion)?;
        self.advance_ghost(&name, &mut bookmark, occasion)?;
        match &mut effect {
            Effect::Defined(outcome) => bookmark.shape = outcome.shape.take(),
            Effect::Dropped => bookmark = Bookmark::default(),
            Effect::Nothing | Effect::Lost(_) => {}
        }
        if !matches!(effect, Effect::Lost(_))
            && bookmark.shape.is_some()
            && !(are_parents_known && self.link(&name, &mut bookmark, occasion.end))
        {
            effect = Effect::lost(PARENT_UNKNOWN);
        }
        let outcome = match effect {
            Effect::Lost(reason) => {
                self.lose(number, &reason, out.changes);
                return Ok(false);
            }
            Effect::Defined(outcome) => outcome,
            Effect::Nothing | Effect::Dropped => Altered::default(),
        };
        let old = std::mem::replace(&mut self.all[number].bookmark, bookmark);
        let new = &self.all[number].bookmark;
        if old == *new && outcome.alterations.is_empty() {
            return Ok(false);
        }
        let (text, exists) = (new.text(), new.shape.is_some());
        if !exists {
            self.tell(number, News::Dropped, out.changes);
            return Ok(true);
        }
        if (&old.shape, &old.parents) != (&new.shape, &new.parents) || !outcome.alterations.is_empty() {
            let Altered { alterations, fills, .. } = outcome;
            self.tell(
                number,
                News::Defined(Definition { alterations, fills, ..self.definition(number) }),
                out.changes,
            );
        }
        self.all[number].standing = Standing::Known;
        self.tell(number, News::Bookmark(text), out.changes);
        Ok(true)
    }

    fn advance_own(
        &mut self,
        number: usize,
        bookmark: &mut Bookmark,
        occasion: Occasion<'_>,
    ) -> Result<Effect> {
        let (name, is_unborn) =
            (&self.all[number].name.clone(), self.all[number].standing == Standing::Unborn);
        let server = self.lookup.server.clone();
        let renames = occasion.statement.renames();
        let origin = renames.iter().rev().try_fold(name, |name, (from, to)| match name {
            _ if name == *to => Some(*from),
            _ => Some(name).filter(|name| name != from),
        });
        Ok(match (occasion.statement, &bookmark.shape, origin) {
            (Statement::Create { is_conditional: true, .. }, Some(_), _) => Effect::Nothing,
            (Statement::Create { table, creation, .. }, ..) if table == name && is_unborn => {
                let outcome;
                (outcome, bookmark.collated_at) = self.create(table, creation, occasion)?;
                Effect::of(outcome)
            }
            (Statement::Create { table, .. }, ..) if table == name => Effect::lost("it was made anew"),
            (_, _, Some(other)) if other != name => match bookmark.ghost.take() {
                Some(ghost)
                    if ghost.name == *other
                        && ghost.is_fed
                        && matches!(occasion.statement, Statement::Rename(_)) =>
                {
                    Effect::of(ghost.outcome(name, &mut self.lookup)?)
                }
                _ => Effect::Lost(format!("the table {other} took its name")),
            },
            (_, None, _) => Effect::Nothing,
            (_, _, None) => Effect::Dropped,
            (Statement::Drop(names), ..) if names.contains(name) => Effect::Dropped,
            (Statement::DropDatabase(schema), ..) if *schema == name.schema => Effect::Dropped,
            (Statement::DefineDatabase(schema), ..)
                if *schema == name.schema && bookmark.collated_at >= Some(occasion.end) =>
            {
                Effect::lost("its database changed its character set soon after it was made")
            }
            (Statement::Alter { table, steps, .. }, Some(shape), _) if table == name => {
                bookmark.ghost = None;
                Effect::of(altered(name, shape, steps, occasion.logged, &server, &mut self.lookup)?)
            }
            _ => Effect::Nothing,
        })
    }

    /// Also returns where the log ended when the database's collation was looked up, if it was.
    fn create(
        &mut self,
        name: &Name,
        creation: &Creation,
        occasion: Occasion<'_>,
    ) -> Result<(Altered, Option<Place>)> {
        let steps = match creation {
            Creation::Steps(steps) => steps,
            Creation::Like(model) => {
                let shape = self
                    .known_shape(model, occasion.end)
                    .map(|model| Shape { foreign_keys: Vec::new(), ..model });
                return Ok((Altered { shape, ..Altered::default() }, None));
            }
            Creation::Unknown => return Ok(Default::default()),
        };
        let Some((collation, place)) = self.lookup.collation_of(&name.schema)? else {
            return Ok(Default::default());
        };
        let server = self.lookup.server.clone();
        let outcome = created(name, &collation, steps, occasion.logged, &server, &mut self.lookup)?;
        Ok((outcome, Some(place).filter(|_| !steps.iter().any(|step| matches!(step, Step::DefaultText(_))))))
    }

    /// A table's shape just before the group that ends here, if some followed table knows it.
    fn known_shape(&self, name: &Name, end: Place) -> Option<Shape> {
        let mut current =
            self.all.iter().filter(|own| own.standing == Standing::Known && !own.is_defined_after(end));
        current.find_map(|tracked| match tracked.name == *name {
            true => tracked.bookmark.shape.clone(),
            false => tracked.bookmark.parents.iter().find(|parent| parent.name == *name)?.shape.clone(),
        })
    }

    /// Returns false if a parent is no longer known.
    fn advance_parents(&mut self, bookmark: &mut Bookmark, occasion: Occasion<'_>) -> Result<bool> {
        let (server, mut are_known) = (self.lookup.server.clone(), true);
        let Some(own) = &mut bookmark.shape else { return Ok(true) };
        let parents_before: Vec<Name> = own.foreign_keys.iter().map(|key| key.parent.clone()).collect();
        for parent in &mut bookmark.parents {
            let mut alterations = Vec::new();
            match (occasion.statement, &parent.shape) {
                (Statement::Create { is_conditional: true, .. }, Some(_)) => {}
                (Statement::Create { table, creation, .. }, _) if *table == parent.name => {
                    parent.shape = self.create(table, creation, occasion)?.0.shape;
                    are_known &= parent.shape.is_some();
                }
                (Statement::Alter { table, steps, .. }, Some(shape)) if *table == parent.name => {
                    let outcome = altered(table, shape, steps, occasion.logged, &server, &mut self.lookup)?;
                    (parent.shape, alterations) = (outcome.shape, outcome.alterations);
                    are_known &= parent.shape.is_some();
                }
                (Statement::Drop(names), _) if names.contains(&parent.name) => parent.shape = None,
                (Statement::DropDatabase(schema), _) if *schema == parent.name.schema => parent.shape = None,
                _ => {}
            }
            // A foreign key goes with its parent, whatever that comes to be called.
            let mut new_name = &parent.name;
            for (from, to) in occasion.statement.renames() {
                are_known &= to != new_name;
                new_name = if from == new_name { to } else { new_name };
            }
            for (key, _) in
                own.foreign_keys.iter_mut().zip(&parents_before).filter(|(_, own)| **own == parent.name)
            {
                key.parent = new_name.clone();
                key.parent_columns.iter_mut().for_each(|column| rename(column, &alterations));
            }
            parent.name = new_name.clone();
        }
        Ok(are_known || server.logs_cascades)
    }

    fn advance_ghost(&mut self, name: &Name, bookmark: &mut Bookmark, occasion: Occasion<'_>) -> Result<()> {
        match (occasion.statement, &mut bookmark.ghost) {
            (Statement::Create { table, creation, .. }, _) if ghost::may_be_ghost_of(table, name) => {
                let shape = self.create(table, creation, occasion)?.0.shape;
                let is_alike = |shape: &Shape| {
                    bookmark
                        .shape
                        .as_ref()
                        .is_some_and(|own| has_same_columns(own, shape, &self.lookup.server))
                };
                let is_fed = ghost::is_marked_by_name(table);
                bookmark.ghost = shape.filter(is_alike).map(|shape| Ghost {
                    name: table.clone(),
                    shape,
                    statements: Vec::new(),
                    is_fed,
                });
            }
            (Statement::Alter { table, new_name: None, .. }, Some(ghost)) if *table == ghost.name => {
                ghost.statements.push(occasion.logged.clone());
            }
            (Statement::Indirection(Some((trigger, table))), Some(ghost)) if table == name => {
                ghost.is_fed |= ghost::is_feeding_trigger(trigger);
            }
            (statement, Some(ghost)) if statement.redefined().contains(&&ghost.name) => bookmark.ghost = None,
            _ => {}
        }
        Ok(())
    }

    /// Makes the parents those that the foreign keys now name. Returns false if one is not known.
    fn link(&self, name: &Name, bookmark: &mut Bookmark, end: Place) -> bool {
        let Some(shape) = &bookmark.shape else { return true };
        bookmark.omits_parent_shapes = self.lookup.server.logs_cascades;
        let parent = |parent: Name| {
            let shape = match bookmark.parents.iter().find(|known| known.name == parent) {
                _ if bookmark.omits_parent_shapes => None,
                _ if parent == *name => Some(shape.clone()),
                Some(known) => known.shape.clone(),
                None => Some(self.known_shape(&parent, end)?),
            };
            Some(Parent { name: parent, shape })
        };
        let parents: Option<Vec<Parent>> = shape.acting_parents().into_iter().map(parent).collect();
        parents.map(|parents| bookmark.parents = parents).is_some()
    }
}

/// The renames of one statement are all of old names.
fn rename(column: &mut String, alterations: &[Alteration]) {
    let new_name = alterations.iter().find_map(|alteration| match alteration {
        Alteration::Renamed { from, to } if same_name(from, column) => Some(to),
        _ => None,
    });
    if let Some(new_name) = new_name {
        column.clone_from(new_name);
    }
}
