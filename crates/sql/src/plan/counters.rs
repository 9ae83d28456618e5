//! Keeps the counters that number an existing table's new rows ahead of the loaded keys.

use rowferry_core::{Error, Result, StepKind};

use super::{Planner, run, step};
use crate::{Dialect, GuardedCounter};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn move_counters(&mut self) -> Result<()> {
        let (id, facts) = (&self.target.id, &self.target.facts);
        let updates = facts.sequence_updates.iter();
        match self.dialect.features().transactional_ddl {
            true => self.steps.rebuild.extend(updates.map(run)),
            // They would commit the rows before the run's state.
            false => self.steps.tidy.extend(updates.map(|update| step(update, StepKind::Optional))),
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
