//! Shows that a collection has not changed since a snapshot, so that reading it later gives the same documents.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use mongodb::bson::{Timestamp, doc};
use mongodb::options::RunCursorCommandOptions;
use parking_lot::Mutex;
use rowferry_core::Result;

use super::query::Query;
use crate::changes::marks::ClusterTime;
use crate::server::{Server, documents, to_raw};

const SERVER_WAIT: Duration = Duration::from_millis(10);
/// The stream stands still while no majority of the members is up.
const MOST_STANDSTILL: Duration = Duration::from_secs(30);

/// For each collection, the time up to which it is known to be unchanged.
#[derive(Default)]
pub struct Quiet(Mutex<HashMap<String, ClusterTime>>);

impl Quiet {
    /// False also where it cannot be told: shards share no present time, and a pipeline may read anything.
    pub fn holds(&self, server: &Server, query: &Query, since: Timestamp) -> Result<bool> {
        if server.facts.is_sharded || query.pipeline.is_some() || !query.collection.has_id_index() {
            return Ok(false);
        }
        let name = &query.collection.name;
        let (known, now) = (self.0.lock().get(name).copied().unwrap_or(since.into()), server.now()?.into());
        let is_quiet = match has_no_change(server, name, known, now) {
            Err(error) if error.code().is_some() && !error.is_transient() => false,
            outcome => outcome?,
        };
        if is_quiet {
            self.0.lock().insert(name.clone(), now);
        }
        Ok(is_quiet)
    }
}

fn has_no_change(server: &Server, collection: &str, after: ClusterTime, until: ClusterTime) -> Result<bool> {
    if until <= after {
        return Ok(true);
    }
    let stream = doc! {"$changeStream": {"startAtOperationTime": Timestamp::from(ClusterTime(after.0 + 1))}};
    let command = doc! {
        "aggregate": collection, "pipeline": [stream, {"$project": {"_id": 1}}], "cursor": {"batchSize": 0},
    };
    let options = RunCursorCommandOptions::builder().batch_size(1).max_time(SERVER_WAIT).build();
    let mut cursor = server.cursor(to_raw(&command)?, options, false)?;
    cursor.next()?;
    let (mut reached, mut moved_at) = (after, Instant::now());
    while reached < until && moved_at.elapsed() < MOST_STANDSTILL {
        let Some(batch) = cursor.next()? else { break };
        if documents(&batch)?.next().is_some() {
            break;
        }
        if let Some(further) = ClusterTime::after(&batch).filter(|&time| time > reached) {
            (reached, moved_at) = (further, Instant::now());
        }
    }
    Ok(reached >= until)
}
