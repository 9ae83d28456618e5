//! Tells the server how far the run has come.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rowferry_engine::{Phase, Progress};
use rowferry_local::spawn;
use rowferry_server::order::{self, Event, TableProgress};

use super::child::tell;

/// A rate over less time than this would mean nothing.
const SHORTEST_SPAN: Duration = Duration::from_millis(25);
const INTERVAL: Duration = Duration::from_millis(500);
const MOST_TABLES: usize = 500;

struct Reporter {
    progress: Arc<Progress>,
    told: order::Progress,
    told_at: Instant,
}

/// `None` before the work, and again after its last report.
static REPORTER: Mutex<Option<Reporter>> = Mutex::new(None);

fn with_reporter<T>(work: impl FnOnce(&mut Option<Reporter>) -> T) -> T {
    work(&mut REPORTER.lock().unwrap_or_else(PoisonError::into_inner))
}

pub fn observe(progress: &Arc<Progress>) {
    progress.set_gate(super::gate::pass);
    let reporter =
        Reporter { progress: Arc::clone(progress), told: Default::default(), told_at: Instant::now() };
    with_reporter(|own| *own = Some(reporter));
    let reporting = spawn("progress", || {
        while with_reporter(|own| own.as_mut().map(Reporter::report)).is_some() {
            std::thread::sleep(INTERVAL);
        }
    });
    if let Err(error) = reporting {
        tracing::warn!("{error}");
    }
}

pub fn finish() {
    with_reporter(Option::take).iter_mut().for_each(Reporter::report);
}

impl Reporter {
    fn report(&mut self) {
        let (own, stream, phase) = (&self.progress, self.progress.stream(), self.progress.phase());
        let mut tables = own.by_table();
        for name in stream.tables.keys() {
            tables.entry(name.clone()).or_default();
        }
        let describe = |(table, copied): (String, rowferry_engine::TableProgress)| {
            let changes = stream.tables.get(&table).copied().unwrap_or_default();
            let state = match () {
                _ if phase == Phase::Following => "following",
                _ if copied.is_done => "done",
                _ if copied.has_begun => "copying",
                _ => "waiting",
            };
            TableProgress {
                table,
                state: state.to_owned(),
                rows: copied.rows + changes.copied,
                estimated_rows: copied.estimated_rows,
                inserts: changes.inserts,
                updates: changes.updates,
                deletes: changes.deletes,
            }
        };
        let mut tables: Vec<_> = tables.into_iter().map(describe).collect();
        if tables.len() > MOST_TABLES {
            tables.sort_by_key(|table| table.state != "copying");
            tables.truncate(MOST_TABLES);
        }
        let (rows, changes, (tables_done, tables_total)) = (own.rows(), stream.changes.total(), own.tables());
        let added = (rows + changes).saturating_sub(self.told.rows + self.told.changes);
        self.told = order::Progress {
            phase: format!("{phase:?}").to_lowercase(),
            has_begun: self.told.has_begun
                || !matches!(phase, Phase::Planning | Phase::Comparing | Phase::Preparing),
            rows,
            bytes: own.bytes(),
            estimated_rows: own.estimated_rows(),
            tables_done,
            tables_total,
            rows_per_second: (added as f64 / self.told_at.elapsed().max(SHORTEST_SPAN).as_secs_f64()) as u64,
            changes,
            lag_seconds: stream.lag_seconds(),
            caught_up: stream.is_caught_up,
            position: stream.position.clone(),
            rejected_rows: stream.rejected_rows,
            tables,
        };
        self.told_at = Instant::now();
        tell(&Event::Progress(self.told.clone()));
    }
}
