//! OceanBase's DDL waits for every transaction on its table, and none of the server's limits applies to that wait.
//! A statement that has no work of its own is therefore interrupted from another connection, which undoes it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use rowferry_core::{Error, Result};

use super::LOCK_WAIT;
use crate::protocol::{LOCK_HINT, Reply, code};
use crate::session::{MySql, run_beside};

/// Whether it only changes the catalog, so that all its time is spent waiting.
pub fn is_brief(statement: &str) -> bool {
    ["RENAME TABLE ", "DROP TABLE ", "TRUNCATE TABLE "].iter().any(|start| statement.starts_with(start))
        || statement.starts_with("ALTER TABLE ") && statement.contains("` DROP KEY `")
}

impl MySql {
    pub fn run_within_lock_wait(&mut self, statement: &str) -> Result<Reply> {
        let (settings, identity, cancel) =
            (self.settings.clone(), self.server().identity.clone(), self.cancel.clone());
        let interrupt = format!("KILL QUERY {}", self.connection.id);
        let (ended, end) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let watch = scope.spawn(move || {
                let is_late = end.recv_timeout(LOCK_WAIT) == Err(RecvTimeoutError::Timeout);
                if is_late && let Err(error) = run_beside(&settings, &identity, &interrupt, &cancel) {
                    tracing::warn!("a wait for a lock could not be ended: {}", error.message());
                }
                is_late
            });
            let outcome = self.interruptibly(|session| session.connection.run(statement));
            drop(ended);
            match outcome {
                Err(error) if error.code() == Some(code::INTERRUPTED) && watch.join().unwrap_or(false) => {
                    Err(Error::server(format!("no lock was had within {LOCK_WAIT:?} for {statement}"))
                        .with_code(code::LOCK_TIMEOUT)
                        .with_hint(LOCK_HINT))
                }
                outcome => outcome,
            }
        })
    }
}
