//! ReplicaDB's objects for one table: `a.csv` from one task, or `a_0.csv`, `a_1.csv` and so on from several.

use std::collections::HashSet;

use rowferry_core::{Batches, Cancel, Endpoint, Error, Found, LoadPlan, LoadRequest, Result};

use super::staging::{Feed, Limit, Staging};
use super::{Encoder, Hold, Target, check_request, unless_denied};
use crate::bytes::{Location, Trace, remove_all};
use crate::settings;

pub struct Numbered {
    folder: Location,
    name: String,
    count: u64,
    encoder: Encoder,
    /// About an equal share of the rows.
    rows_in_each: Option<u64>,
    staging: Staging,
    cancel: Cancel,
}

impl Numbered {
    pub fn new(endpoint: &Endpoint, location: Location, count: u64, cancel: &Cancel) -> Result<Self> {
        let named =
            ["keyFileName", "csv.keyFileName"].into_iter().find_map(|key| settings::text(endpoint, key));
        let file = named.map_or_else(|| location.clone(), |name| location.join(name.trim()));
        let (folder, name) = file.parent().zip(file.name().map(str::to_owned)).ok_or_else(|| {
            Error::usage(format!("{location} names no object"))
                .with_hint("name one with the parameter keyFileName")
        })?;
        let encoder = Encoder::new(endpoint, &file)?;
        Ok(Self {
            folder,
            name,
            count,
            encoder,
            rows_in_each: None,
            staging: Staging::default(),
            cancel: cancel.clone(),
        })
    }

    fn numbered(&self, number: u64) -> String {
        let (start, end) = self.name.split_at(self.name.rfind('.').unwrap_or(self.name.len()));
        format!("{start}_{number}{end}")
    }

    /// Only an unbroken run of numbers is an earlier run's: `sales_2024.csv` is someone else's.
    fn remove_stale(&self) -> Result<()> {
        let listed = unless_denied(self.folder.children())?;
        let names = listed.map(|all| all.into_iter().map(|child| child.name).collect::<HashSet<_>>());
        let (first, mut stale) = (if self.count == 1 { 0 } else { self.count }, Vec::new());
        for name in (first..).map(|number| self.numbered(number)) {
            let file = self.folder.join(&name);
            let is_there = match &names {
                Ok(names) => names.contains(&name),
                // A user who may only read is denied the first one that is missing.
                Err(_) => matches!(unless_denied(file.sort())?, Ok(Some(_))),
            };
            if !is_there {
                break;
            }
            stale.push(file);
        }
        if let (Err(denial), []) = (&names, &stale[..]) {
            tracing::warn!("objects from an earlier run with more tasks may be left: {}", denial.message());
        }
        // From the end, so that a kill leaves the run unbroken.
        unless_denied(stale.chunks(1).rev().try_for_each(remove_all))?.map_err(|denial| {
            denial
                .context("the new objects are complete, but an earlier run with more tasks has left others beside them")
                .with_hint(format!("allow s3:DeleteObject, or remove {} and the numbers after it", stale[0]))
        })
    }
}

impl Target for Numbered {
    /// It always replaces, so it looks only whether the bucket is there.
    fn inspect(&mut self, _: Hold) -> Result<Found> {
        unless_denied(self.folder.sort()).map(|_| self.encoder.found())
    }

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan> {
        let label = self.folder.join(&self.name).to_string();
        check_request(request, &label)?;
        self.rows_in_each =
            request.relation.estimated_rows.filter(|&rows| rows > 0).map(|rows| rows.div_ceil(self.count));
        self.encoder.table.plan(request, label, None)
    }

    fn start(&mut self) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let (mut feed, mut row_count) = (Feed::new(batches), 0);
        for number in 0..self.count {
            let file =
                self.folder.join(&if self.count == 1 { self.name.clone() } else { self.numbered(number) });
            let limit = Limit { bytes: None, rows: self.rows_in_each.filter(|_| number + 1 < self.count) };
            row_count +=
                self.staging.add(file, (&mut *self.encoder.table, plan), (&mut feed, limit), &self.cancel)?;
        }
        Ok(row_count)
    }

    fn trace(&self) -> Result<Option<Trace>> {
        Ok(self.staging.last_trace.clone())
    }

    fn publish(&mut self) -> Result<()> {
        std::mem::take(&mut self.staging).publish()?;
        self.remove_stale()
    }

    fn discard(&mut self) {
        self.staging = Staging::default();
    }
}
