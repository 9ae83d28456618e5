//! Moves the counters that number new rows on to where the source's stand.

use rowferry_core::{Error, NextNumbers, Result};

use crate::plan::Target;
use crate::{Ddl, GuardedCounter, Load, Table};

/// Counters only ever move forward. Returns how many are now beyond the source's.
pub(super) fn advance(session: &mut impl Load, targets: &[Target], numbers: &[NextNumbers]) -> Result<usize> {
    let existing =
        targets.iter().zip(numbers).filter_map(|(target, own)| Some((target.table.as_ref()?, (target, own))));
    let (tables, targets): (Vec<&Table>, Vec<_>) = existing.unzip();
    let (dialect, mut count) = (session.dialect().clone(), 0);
    for (design, (target, numbers)) in session.designs(&tables)?.iter().zip(targets) {
        for (column, identity) in
            design.columns.iter().filter_map(|column| Some((&column.name, column.identity?)))
        {
            let is_ahead = |next: &i128| {
                identity.next.is_none_or(|own| (next - own).signum() == identity.step.signum().into())
            };
            let Some(&(_, Some(next))) = numbers.iter().find(|(name, _)| name == column) else { continue };
            if let Some(statement) =
                dialect.number_from(&target.id, column, identity, next).filter(|_| is_ahead(&next))
            {
                let guarded = target.facts.guarded_counters.iter().find(|counter| counter.column == *column);
                session.execute(&statement).map_err(|error| {
                    let error =
                        error.context(format!("cannot number {column} of {} from {next} on", target.id));
                    guarded.iter().fold(error, |error, counter| error.with_hint(&counter.grant))
                })?;
            }
            count += 1;
        }
        target.facts.sequence_updates.iter().try_for_each(|statement| session.execute(statement))?;
        let is_copied = |counter: &&GuardedCounter| numbers.iter().any(|(name, _)| *name == counter.column);
        for counter in target.facts.guarded_counters.iter().filter(is_copied) {
            if counter
                .overrun
                .as_ref()
                .map_or(Ok(true), |query| session.query(query).map(|rows| !rows.is_empty()))?
            {
                return Err(Error::usage(counter.problem(&target.id)).with_hint(&counter.grant));
            }
        }
    }
    Ok(count)
}
