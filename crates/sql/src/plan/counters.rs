//! Keeps the counters that number an existing table's new rows ahead of the loaded keys.

use rowferry_core::{Constraint, Error, Forgone, LoadRequest, Result, StepKind};

use super::{Planner, run, step};
use crate::{Dialect, GuardedCounter, TableId};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn move_counters(&mut self) -> Result<()> {
        let (id, facts) = (&self.target.id, &self.target.facts);
        let updates = facts.sequence_updates.iter();
        match self.dialect.moves_counters_in_transactions() {
            true => self.steps.rebuild.extend(updates.map(run)),
            // They would commit the rows before the run's state.
            false => {
                self.steps.tidy.extend(updates.map(|update| step(update, belated(self.request, id, update))))
            }
        }
        let is_loaded =
            |counter: &&GuardedCounter| self.request.columns.iter().any(|own| own.name == counter.column);
        for counter in facts.guarded_counters.iter().filter(is_loaded) {
            let problem = format!("{} (run {})", counter.problem(id), counter.grant);
            match &counter.overrun {
                _ if !self.request.options.checks_counters => self.plan.notes.push(problem),
                None => return Err(Error::usage(counter.problem(id)).with_hint(&counter.grant)),
                Some(overrun) => {
                    // An interrupted run's rows are not old ones.
                    let unless_old = counter.unless_old.as_deref().filter(|_| self.target.has_rows);
                    let kind = StepKind::ExpectNoRow { problem, columns: vec![counter.column.clone()] };
                    self.steps
                        .rebuild
                        .push(step(format!("{overrun}{}", unless_old.unwrap_or_default()), kind));
                }
            }
        }
        Ok(())
    }
}

/// A counter that is left behind gives out keys that are taken, so it counts as a missing constraint does.
fn belated(request: &LoadRequest<'_>, id: &TableId, update: &str) -> StepKind {
    if !request.options.checks_counters {
        return StepKind::Optional;
    }
    StepKind::Belated(Forgone {
        table: request.relation.label.clone(),
        what: format!("an identity counter beyond the copied keys (have the owner of {id} move it)"),
        constraint: Some(Box::new(Constraint {
            schema: id.schema.clone(),
            table: id.name.clone(),
            name: String::new(),
            statement: update.to_owned(),
            origin: None,
        })),
    })
}
