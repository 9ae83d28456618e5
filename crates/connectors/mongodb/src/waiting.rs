//! A command may rightly work for hours, but MongoDB also lets it wait for a lock without any limit. So after each
//! inactivity timeout the server is asked which of the two it is.

use mongodb::bson::{Bson, Document, doc};
use rowferry_core::{Error, ErrorKind, Result};

use crate::error;
use crate::runtime::{Driven, Patience, wait};
use crate::server::Server;

impl Server {
    pub fn wait<T>(&self, work: impl IntoFuture<Output = mongodb::error::Result<T>>) -> Result<T> {
        let mut work = Driven::new(Box::pin(async { work.await }));
        loop {
            match wait(&self.cancel, self.patience(), work.as_mut()) {
                Err(error) if error.kind() == ErrorKind::Connection => self.end_waits_for_locks()?,
                outcome => return outcome?.map_err(error::of_driver),
            }
        }
    }

    fn patience(&self) -> Patience {
        Patience { in_all: self.facts.inactivity_timeout, ..Patience::default() }
    }

    /// Fails if there were any. One that stayed in the queue would take effect after the run has given it up.
    fn end_waits_for_locks(&self) -> Result<()> {
        let admin = self.admin();
        let ask = |command| wait(&self.cancel, self.patience(), admin.database.run_command(command));
        let ours = doc! {"appName": &self.facts.application, "waitingForLock": true};
        let pipeline = vec![doc! {"$currentOp": {}}, doc! {"$match": ours}, doc! {"$project": {"opid": 1}}];
        // A server that will not tell is waited for.
        let reply = ask(doc! {"aggregate": 1, "pipeline": pipeline, "cursor": {}})?.unwrap_or_default();
        let waiting = operations(&reply);
        for &operation in &waiting {
            drop(ask(doc! {"killOp": 1, "op": operation})?);
        }
        if waiting.is_empty() {
            return Ok(());
        }
        Err(Error::server("a lock was not had within the inactivity timeout")
            .with_hint("another session holds it, as db.currentOp() shows; run again when that has ended"))
    }
}

fn operations(reply: &Document) -> Vec<&Bson> {
    let found = reply.get_document("cursor").and_then(|cursor| cursor.get_array("firstBatch"));
    found.into_iter().flatten().filter_map(|operation| operation.as_document()?.get("opid")).collect()
}
