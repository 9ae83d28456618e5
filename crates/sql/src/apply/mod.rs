//! Applies a stream of changes to SQL tables, with the effect of applying them one by one, in order.
//!
//! A stretch of changes is folded by key and applied as sets, at first in the hope that the sink is in step. Each
//! statement must find exactly the rows expected, so a wrong hope shows. The stretch is then taken back, and folded
//! again with a count of the rows that the sink really has. If the sink still refuses it, as it may when two rows trade
//! a unique value, it is applied in halves, and at worst change by change. Only a single change is ever at fault.

mod alter;
pub(crate) mod aside;
mod computed;
mod hooks;
mod intent;
mod link;
mod matching;
mod open;
mod sets;
mod staging;
mod stretch;
mod table;
mod types;

use std::collections::{BTreeMap, HashSet};

pub use hooks::{ChangeSyntax, Join, Replica, ReplicaFacts, Scratch};
use link::{Link, is_surprise};
use rowferry_core::change::{
    Applied, ApplyOptions, Change, ChangeTraits, ChangeWriter, Changes, Op, OpenTable, RejectChange, Shape,
    TableRequest,
};
use rowferry_core::{
    Error, ErrorKind, Rejected, Result, SinkTable, StateChange, TableName, Value, row_label,
};
use stretch::Stretch;
use table::Opened;

use crate::plan::Target;
use crate::sink::SqlWriter;
use crate::{Dialect, Load};

pub(crate) fn traits<S: Load>(session: &mut S) -> Result<ChangeTraits> {
    let checks_foreign_keys = !session.act_as_replica(true)?;
    session.act_as_replica(false)?;
    Ok(ChangeTraits {
        shape: Shape::Tables,
        is_transactional: true,
        has_transactional_ddl: session.dialect().features().transactional_ddl,
        checks_foreign_keys,
        flush_interval: S::Dialect::FLUSH_INTERVAL,
    })
}

/// How much is checked beforehand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    /// Nothing, where the sink's unique key would show a conflict.
    Hopeful,
    /// Which of the rows the sink has.
    Counting,
    /// The same, and columns that are always numbered are set as well.
    Renumbering,
}

pub(crate) struct Applier<'a, S: Load> {
    link: Link<'a, S>,
    options: ApplyOptions,
    /// By number.
    tables: Vec<Option<Opened>>,
    /// The table that was looked up last, until anything is written.
    seen: Option<(TableName, Target, Option<SinkTable>)>,
    intents: intent::Intents,
    aside: aside::KeysAside,
    /// The names of the [standing tables](ChangeSyntax::ONLY_SETS) that have been made.
    standing: HashSet<String>,
}

fn opened(tables: &[Option<Opened>], number: usize) -> Result<&Opened> {
    let table = tables.get(number).and_then(Option::as_ref);
    table.ok_or_else(|| Error::usage("a change is for a table that is not open"))
}

impl<'a, S: Load> Applier<'a, S> {
    pub fn new(writer: &'a mut SqlWriter<S>, options: &ApplyOptions) -> Result<Self> {
        let intents = intent::Intents::read(writer)?;
        Ok(Self {
            aside: aside::KeysAside::read(writer)?,
            link: Link::new(writer)?,
            options: options.clone(),
            tables: Vec::new(),
            seen: None,
            standing: HashSet::new(),
            intents,
        })
    }

    /// The inner error is the changes' fault, and leaves no trace of them.
    fn attempt(&mut self, changes: &Changes, run: &[&Change], first: Care) -> Result<Result<Vec<Applied>>> {
        let (tables, on_conflict, mut care) = (&self.tables, self.options.on_conflict, first);
        let is_numbered = |change: &&Change| {
            change.op != Op::Delete
                && opened(tables, change.table).is_ok_and(|table| !table.always_numbered.is_empty())
        };
        loop {
            self.link.last_change.clear();
            let outcome =
                self.link.attempt(|link| Stretch::apply(link, tables, (changes, run), care, on_conflict))?;
            care = match (&outcome, care) {
                // A row that is there already may break any constraint before its key is looked at.
                (Err(error), Care::Hopeful)
                    if run.len() == 1 || is_surprise(error) || self.link.dialect.is_duplicate(error) =>
                {
                    Care::Counting
                }
                (Err(error), Care::Counting) if is_surprise(error) && run.iter().any(is_numbered) => {
                    Care::Renumbering
                }
                _ => return Ok(outcome),
            };
        }
    }

    fn apply_all(&mut self, changes: &Changes, reject: RejectChange<'_>) -> Result<Vec<Applied>> {
        let all: Vec<&Change> = changes.changes().collect();
        let (mut rest, mut size, mut may_grow) = (&all[..], all.len(), false);
        let mut conflicts: BTreeMap<usize, Applied> = BTreeMap::new();
        while !rest.is_empty() {
            let run = &rest[..stretch_length(rest, size)];
            match self.attempt(
                changes,
                run,
                if S::Dialect::ONLY_SETS { Care::Counting } else { Care::Hopeful },
            )? {
                Ok(applied) => {
                    for Applied { table, present, missing } in applied {
                        let sum = conflicts.entry(table).or_insert(Applied { table, ..Applied::default() });
                        (sum.present, sum.missing) = (sum.present + present, sum.missing + missing);
                    }
                    // The second half of a stretch that failed is tried before any longer one.
                    size *= if std::mem::replace(&mut may_grow, true) { 2 } else { 1 };
                }
                Err(error) if stretch_length(rest, 1) == run.len() => {
                    self.refuse(changes, run[0], error, reject)?
                }
                Err(error) => {
                    tracing::debug!("applying {} changes in halves: {}", run.len(), error.message());
                    (size, may_grow) = (size.min(run.len()).div_ceil(2), false);
                    continue;
                }
            }
            rest = &rest[run.len()..];
        }
        Ok(conflicts.into_values().collect())
    }

    /// Hands back a change that the sink refuses, or fails on it.
    fn refuse(
        &self,
        changes: &Changes,
        change: &Change,
        error: Error,
        reject: RejectChange<'_>,
    ) -> Result<()> {
        let table = opened(&self.tables, change.table)?;
        let (before, after) = (changes.row(change.before), changes.row(change.after));
        let cell = |position| after.cell(position).or(before.cell(position));
        let shown =
            |position| before.cell(position).or(cell(position)).map_or("?".to_owned(), Value::display);
        let label = row_label(&table.columns, table.key(), shown);
        let mut error = match change.op {
            Op::Truncate => return Err(error.context(format!("cannot empty {}", table.table.id))),
            Op::Insert | Op::Read => error.context(format!("cannot insert the {label}")),
            Op::Update => error.context(format!("cannot update the {label}")),
            Op::Delete => error.context(format!("cannot delete the {label}")),
            Op::DeleteMatching | Op::UpdateMatching => error.context("cannot follow a foreign key's action"),
        };
        let dropping = format!(
            "if the source has dropped that constraint, drop it from {} at the sink too, and run again",
            table.table.id
        );
        if self.link.dialect.is_duplicate(&error) {
            error = error.with_hint(format!(
                "the sink has another row with this unique value, or with a key that only the source tells from this \
                 one; {dropping}; if it has a new primary key, go on with --recopy"
            ));
        } else if S::breaks_constraint(&error) {
            error = error.with_hint(dropping);
        }
        if !self.options.skips_changes {
            return Err(error.context(&table.table.id));
        }
        let values = table.columns.iter().enumerate();
        let values = values
            .filter_map(|(position, column)| Some((column.name.clone(), Rejected::spell(cell(position)?))));
        reject(change.table, &self.link.last_change, Rejected { reason: error, values: values.collect() })
    }

    /// A pipeline outlasts another session's lock.
    fn patient(error: Error) -> Error {
        if S::is_locked_out(&error) { error.with_kind(ErrorKind::Conflict) } else { error }
    }
}

/// About `size`, but tables that are emptied together stay together.
fn stretch_length(changes: &[&Change], size: usize) -> usize {
    let size = size.min(changes.len());
    size + changes[size - 1..].iter().take_while(|change| change.op == Op::Truncate).count().saturating_sub(1)
}

impl<S: Load> ChangeWriter for Applier<'_, S> {
    fn look_up(&mut self, name: Option<&TableName>) -> Result<Option<SinkTable>> {
        Ok(self.target(name)?.1)
    }

    fn expect_table(&mut self, name: Option<&TableName>) -> Result<()> {
        if !S::Dialect::ONLY_SETS || self.options.is_audit || self.link.is_open() {
            return Ok(());
        }
        self.target(name)?.0.table.map_or(Ok(()), |table| self.make_standing(&table))
    }

    fn commits_to_open(&mut self, request: &TableRequest<'_>) -> Result<bool> {
        self.would_commit(request)
    }

    fn open_table(&mut self, number: usize, request: &TableRequest<'_>) -> Result<OpenTable> {
        let (opened, shown) = self.open(request).map_err(Self::patient)?;
        if self.tables.len() <= number {
            self.tables.resize_with(number + 1, || None);
        }
        self.tables[number] = Some(opened);
        Ok(shown)
    }

    fn drop_table(&mut self, name: Option<&TableName>) -> Result<()> {
        self.drop(name).map_err(Self::patient)
    }

    fn apply(&mut self, changes: &Changes, reject: RejectChange<'_>) -> Result<Vec<Applied>> {
        self.seen = None;
        self.apply_all(changes, reject).map_err(Self::patient)
    }

    fn commit(&mut self, state: &[StateChange]) -> Result<()> {
        self.seen = None;
        let state = [self.intents.take_fulfilled(), state.to_vec()].concat();
        self.link.begin();
        self.link.add_all(self.link.writer.state_statements(&state));
        self.link.commit().map_err(Self::patient)?;
        self.aside.restore(&mut self.link, &self.intents)
    }

    fn roll_back(&mut self) -> Result<()> {
        self.seen = None;
        self.intents.keep_all();
        self.link.roll_back()
    }
}
