//! Moves the counters that number new rows on to where the source's stand.

use rowferry_core::{NextNumbers, Result};

use crate::plan::Target;
use crate::{Ddl, Load, Table};

/// Counters only ever move forward. Returns how many columns have one.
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
            let next =
                numbers.iter().find(|(name, _)| name == column).map(|(_, next)| *next).filter(is_ahead);
            if let Some(statement) =
                next.and_then(|next| dialect.number_from(&target.id, column, identity, next))
            {
                session.execute(&statement)?;
            }
            count += 1;
        }
        target.facts.sequence_updates.iter().try_for_each(|statement| session.execute(statement))?;
    }
    Ok(count)
}
