//! Online schema tools, which fill an altered copy of a table and then swap it in.
//!
//! The copy's rows are not compared with the table's. That they are the same is the tool's promise, so a swap is
//! followed only if the log bears the tool's marks, and only for alterations by which the tool loses no row.

use rowferry_core::Result;

use crate::capture::bookmark::Ghost;
use crate::capture::ddl::{Altered, Logged, Statement, Step, altered};
use crate::capture::lookup::Lookup;
use crate::capture::shape::Name;

const GH_OST: &str = "_gho";
const PERCONA: &str = "_new";
const WORKING_ENDS: [&str; 5] = [GH_OST, "_ghc", "_del", PERCONA, "_old"];
const PERCONA_TRIGGER: &str = "pt_osc_";

fn base<'a>(name: &'a str, end: &str) -> Option<&'a str> {
    name.strip_prefix('_')?.strip_suffix(end)
}

/// Whether it has the name that gh-ost or pt-online-schema-change gives to a helper of a table that exists.
pub fn is_working_table(name: &str, exists: impl Fn(&str) -> bool) -> bool {
    let without_time = |base: &str| {
        base.rsplit_once('_')
            .is_some_and(|(base, time)| time.len() == 14 && time.parse::<u64>().is_ok() && exists(base))
    };
    WORKING_ENDS.iter().filter_map(|end| base(name, end)).any(|base| exists(base) || without_time(base))
}

pub fn may_be_ghost_of(name: &Name, table: &Name) -> bool {
    name.schema == table.schema
        && [GH_OST, PERCONA].iter().any(|end| base(&name.table, end) == Some(&table.table))
}

/// gh-ost leaves no other mark.
pub fn is_marked_by_name(name: &Name) -> bool {
    name.table.ends_with(GH_OST)
}

pub fn is_feeding_trigger(name: &str) -> bool {
    name.starts_with(PERCONA_TRIGGER)
}

impl Ghost {
    /// All that was done to it, as if that had been done to the table.
    pub fn outcome(&self, table: &Name, lookup: &mut Lookup) -> Result<Altered> {
        let server = lookup.server.clone();
        let mut all = Altered { shape: Some(self.shape.clone()), ..Altered::default() };
        for logged in &self.statements {
            let (Some(shape), Statement::Alter { steps, .. }) = (&all.shape, logged.parse(&server)) else {
                break;
            };
            // The tools copy with INSERT IGNORE, at another time than that of the statement.
            let lenient = Logged { mode: 0, began_at: (0, None), ..logged.clone() };
            let mut next = altered(&self.name, shape, &steps, &lenient, &server, lookup)?;
            if steps.iter().any(Step::may_lose_in_copy)
                || !all.alterations.is_empty() && !next.alterations.is_empty()
            {
                next.doubt =
                    Some("a tool swapped in a copy of it, which may hold other rows or values".into());
            }
            all.alterations.extend(next.alterations);
            all.fills.extend(next.fills);
            (all.shape, all.doubt) = (next.shape, all.doubt.or(next.doubt));
        }
        if all.shape.iter().flat_map(|shape| shape.acting_parents()).any(|parent| parent == *table) {
            all.doubt = Some("a tool swapped in a copy of it, which refers to the old table".into());
        }
        Ok(all)
    }
}
