//! Decides what the tables that a run creates look like: all of the source's design that cannot reject or
//! change a row, with a reason for each part that is left out.

mod columns;
pub(crate) mod drift;
mod expression;
mod indexes;
mod names;
mod recreate;
mod references;
mod types;

use std::collections::HashSet;

use expression::{Context, Sort, Term};
use names::Names;
pub(crate) use references::key_definition;
use rowferry_core::design::{Expression, Fit, Omission};
use rowferry_core::{Column, Constraint, Forgone, LoadRequest, Orphans, Result, Standing, Step, StepKind};
pub(crate) use types::named_type;

use crate::plan::Task;
use crate::tokens;
use crate::{Catalog, Dialect, Numbering, TableId};

const NO_EQUIVALENT: &str = "the sink has no exact equivalent";
const MERGED: &str = "the rows come from several tables";
const COLUMN_CHANGES: &str = "a column of it is left out, masked or converted";

/// One table to create, spelt out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Blueprint {
    /// One for each requested column, with its type at the sink.
    pub columns: Vec<Column>,
    pub clauses: Vec<Clauses>,
    /// Quoted.
    pub key_name: Option<String>,
    pub key_deferral: Option<String>,
    pub numbering: Numbering,
    pub options: Vec<String>,
    /// Further lines of CREATE TABLE.
    pub lines: Vec<String>,
    /// The names and lines of indexes that may instead be added after the load.
    pub movable_lines: Vec<(String, String)>,
    /// For after the load, when the table has its name and its primary key.
    pub steps: Vec<Step>,
    pub omissions: Vec<Omission>,
    /// The columns that a foreign key may refer to.
    unique_keys: Vec<Vec<usize>>,
    /// A numbered column that leads one of the indexes among the lines.
    numbered_index: Option<usize>,
}

/// What follows a column's type.
#[derive(Clone, Debug, Default)]
pub(crate) struct Clauses {
    pub generated: Option<String>,
    pub default: Option<String>,
    pub others: Vec<String>,
}

/// The steps that belong to no one table.
pub(crate) struct Shared {
    pub before: Vec<Step>,
    pub orphans: Vec<Orphans>,
    pub after: Vec<Step>,
}

/// Gives a blueprint to each task whose table is to be created, or was by an interrupted run.
pub(crate) fn prepare(session: &mut impl Catalog, tasks: &mut [Task<'_>]) -> Result<Shared> {
    let dialect = session.dialect().clone();
    let mut before = Vec::new();
    recreate::forget_old_tables(&dialect, tasks)?;
    for (position, task) in tasks.iter_mut().enumerate() {
        before.extend(drift::follow(session, task).map_err(|error| error.about(position))?);
    }
    let met_needs = types::define(session, tasks, &mut before)?;
    for (position, task) in tasks.iter_mut().enumerate() {
        types::choose(session, task).map_err(|error| error.about(position))?;
    }
    references::match_types(&dialect, tasks);

    let mut names = Names::look_up(session, tasks)?;
    for Task { request, target, blueprint, .. } in tasks.iter_mut() {
        let (Some(blueprint), Some(fit)) = (blueprint, &request.fit) else { continue };
        if !matches!(request.standing, Standing::Finished { .. }) {
            let (id, names) = (&target.id, &mut names);
            let mut draft =
                Draft { dialect: &dialect, request, fit, id, met_needs: &met_needs, names, blueprint };
            draft.add_indexes();
            draft.add_columns();
            draft.add_checks();
        }
    }
    recreate::check_referrers(&dialect, tasks)?;
    let (orphans, after) = references::add(&dialect, tasks, &mut names);
    Ok(Shared { before, orphans, after })
}

/// A blueprint in the making.
struct Draft<'a, D> {
    dialect: &'a D,
    request: &'a LoadRequest<'a>,
    fit: &'a Fit<'a>,
    id: &'a TableId,
    met_needs: &'a HashSet<String>,
    names: &'a mut Names,
    blueprint: &'a mut Blueprint,
}

impl<D: Dialect> Draft<'_, D> {
    fn omit(&mut self, what: String, reason: &'static str) {
        self.blueprint.omissions.push(Omission { what, reason });
    }

    fn is_same_flavour(&self) -> bool {
        self.fit.design.flavour == self.dialect.style().flavour
    }

    /// What the source enforced in its own words must hold. Anything else may meet a limit of the sink's.
    /// `constraint` is its name, unless it is a plain index.
    fn build(&mut self, what: &str, statement: String, is_verbatim: bool, constraint: Option<&str>) {
        let kind = if is_verbatim {
            StepKind::Run
        } else {
            StepKind::Tentative(refused(self.request, self.id, what.to_owned(), constraint, &statement))
        };
        self.blueprint.steps.push(Step { statement, kind });
    }

    /// The position of a source column whose values arrive as they are.
    fn unaltered(&self, column: &str) -> Option<usize> {
        let placed = self.fit.columns.get(column).filter(|placed| !placed.is_altered)?;
        self.request.types.iter().all(|(chosen, _)| *chosen != placed.position).then_some(placed.position)
    }

    /// The source columns that an expression may use.
    fn mentioned(&self, expression: &Expression) -> Option<Vec<&str>> {
        let tokens = tokens(&expression.text, self.fit.design.lexis)?;
        let words: HashSet<String> =
            tokens.iter().filter_map(|(token, _)| token.name()).map(str::to_lowercase).collect();
        let names = self.fit.design.columns.iter().map(|column| column.name.as_str());
        Some(names.filter(|name| words.contains(&name.to_lowercase())).collect())
    }

    /// The expression in its own words, if they mean the same at the sink.
    fn verbatim(&self, expression: &Expression) -> Option<String> {
        let is_same = |name: &&str| {
            self.unaltered(name).is_some_and(|position| {
                let (source, created) = (&self.request.columns[position], &self.blueprint.columns[position]);
                created.name == *name && source.column_type.native == created.column_type.native
            })
        };
        let is_usable = self.is_same_flavour()
            && expression.needs.iter().all(|need| self.met_needs.contains(need))
            && self.mentioned(expression)?.iter().all(is_same);
        is_usable.then(|| expression.text.clone())
    }

    fn translated(&self, expression: &Expression) -> Option<Term> {
        let (dialect, design) = (self.dialect, self.fit.design);
        let column = |written: &str| {
            let find =
                |is_it: &dyn Fn(&str) -> bool| design.columns.iter().find(|column| is_it(&column.name));
            let source =
                find(&|name| name == written).or_else(|| find(&|name| name.eq_ignore_ascii_case(written)))?;
            let position = self.unaltered(&source.name)?;
            let (kind, created) = (self.request.columns[position].kind(), &self.blueprint.columns[position]);
            let name = dialect.quote(&created.name);
            Some(match (dialect.operand(&name, kind, &created.column_type), Sort::of(kind)) {
                (Some(operand), sort) if !(sort == Sort::Text && source.compares_loosely) => {
                    Term::new(operand, sort)
                }
                _ => Term::new(name, Sort::Opaque),
            })
        };
        let context = Context {
            lexis: design.lexis,
            is_untyped: design.is_untyped || dialect.style().is_untyped,
            column: &column,
            literal: &|text| dialect.literal(text),
        };
        expression::translate(&expression.text, &context)
    }

    /// A condition for the sink, and whether it is verbatim.
    fn condition(&self, expression: &Expression) -> Option<(String, bool)> {
        let translated = || self.translated(expression).filter(|term| term.sort == Sort::Truth);
        self.verbatim(expression).map(|text| (text, true)).or_else(|| Some((translated()?.sql, false)))
    }

    /// Why an expression could not be carried.
    fn obstacle(&self, expression: &Expression) -> &'static str {
        if self.mentioned(expression).unwrap_or_default().iter().any(|name| self.unaltered(name).is_none()) {
            COLUMN_CHANGES
        } else if self.is_same_flavour() && expression.needs.iter().any(|need| !self.met_needs.contains(need))
        {
            "it needs a function or another object that the sink lacks"
        } else {
            NO_EQUIVALENT
        }
    }
}

fn refused(
    request: &LoadRequest<'_>,
    id: &TableId,
    what: String,
    constraint: Option<&str>,
    statement: &str,
) -> Forgone {
    let mut names = request.relation.design.iter().flat_map(|design| design.constraint_names());
    let origin =
        names.find(|name| what.ends_with(&format!(" {name}")) || what.contains(&format!(" {name}, which")));
    let constraint = constraint.map(|name| {
        Box::new(Constraint {
            schema: id.schema.clone(),
            table: id.name.clone(),
            name: name.to_owned(),
            statement: statement.to_owned(),
            origin: origin.map(str::to_owned),
        })
    });
    Forgone { table: request.relation.label.clone(), what, constraint }
}

fn run(statement: impl Into<String>) -> Step {
    Step { statement: statement.into(), kind: StepKind::Run }
}
