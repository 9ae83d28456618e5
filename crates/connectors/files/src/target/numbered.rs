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
        let names: HashSet<String> = self.folder.children()?.into_iter().map(|child| child.name).collect();
        let first = if self.count == 1 { 0 } else { self.count };
        let stale = (first..).map(|number| self.numbered(number)).take_while(|name| names.contains(name));
        let stale: Vec<Location> = stale.map(|name| self.folder.join(&name)).collect();
        // From the end, so that a kill leaves the run unbroken.
        stale.chunks(1).rev().try_for_each(remove_all)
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
        if let Err(denial) = unless_denied(self.remove_stale())? {
            tracing::warn!("objects from an earlier run with more tasks may be left: {}", denial.message());
        }
        Ok(())
    }

    fn discard(&mut self) {
        self.staging = Staging::default();
    }
}
