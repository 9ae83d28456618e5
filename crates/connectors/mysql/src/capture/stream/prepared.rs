//! XA transactions between their two phases.
//!
//! Their work is given where they commit. Nothing of them is stored with the position: the work of one that was
//! prepared before the stream opened is looked for in the log, from the newest file back.

use std::collections::HashMap;

use rowferry_core::Result;

use crate::capture::log::{Ending, Work};
use crate::capture::lookup::Lookup;
use crate::capture::position::{Place, Spot};

const MOST_KEPT_BYTES: usize = 32 << 20;

pub struct Prepared {
    works: HashMap<Vec<u8>, Work>,
    kept_bytes: usize,
    /// Every transaction that was prepared from here on, and is still open, is known.
    seen_from: Place,
    /// Up to here the server may leave groups out, because we have their GTIDs.
    has_holes_until: Option<Place>,
}

impl Prepared {
    pub fn new(seen_from: Place, has_holes_until: Option<Place>) -> Self {
        Self { works: HashMap::new(), kept_bytes: 0, seen_from, has_holes_until }
    }

    pub fn add(&mut self, name: Vec<u8>, mut work: Work) {
        if self.kept_bytes + work.byte_count() > MOST_KEPT_BYTES {
            work.forget();
        }
        self.forget(&name);
        self.kept_bytes += work.byte_count();
        self.works.insert(name, work);
    }

    pub fn forget(&mut self, name: &[u8]) -> Option<Work> {
        self.works.remove(name).inspect(|work| self.kept_bytes -= work.byte_count())
    }

    /// `commit` is where the transaction's commit ends.
    pub fn find(&mut self, name: &[u8], commit: &Spot, lookup: &mut Lookup) -> Result<Option<Work>> {
        if let Some(work) = self.forget(name) {
            return Ok(Some(work));
        }
        if let Some(until) = self.has_holes_until {
            self.seen_from = until.min(commit.place);
            self.has_holes_until.take_if(|until| *until <= commit.place);
        }
        let files = lookup.session()?.log_files()?;
        for end in files.iter().rev() {
            let start = end.file_start().place;
            if start >= self.seen_from {
                continue;
            }
            // A name can be used again, so only its last use counts.
            let mut found = HashMap::new();
            lookup.scan(&end.at(start), end.place.min(self.seen_from), |_, _, gatherer, ending| {
                match ending {
                    Some(Ending::Prepare(name)) => {
                        gatherer.work.forget();
                        found.insert(name, std::mem::take(&mut gatherer.work));
                    }
                    Some(Ending::CommitPrepared(own) | Ending::RollBackPrepared(own))
                        if gatherer.place() < commit.place =>
                    {
                        found.remove(&own);
                    }
                    _ => {}
                }
                Ok(())
            })?;
            self.seen_from = start;
            for (name, work) in found {
                self.works.entry(name).or_insert(work);
            }
            if self.works.contains_key(name) {
                break;
            }
        }
        Ok(self.forget(name))
    }
}
