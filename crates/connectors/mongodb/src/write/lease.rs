//! Locks on pipelines and collections. MongoDB ties none to a connection, so each is a document with a time limit.
//!
//! Its holder renews it in the background, and checks before each write that it has done so in time. A killed run's
//! lock need not be waited out if the server shows that no connection has its owner's name any more.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mongodb::bson::{Document, doc};
use parking_lot::Mutex;
use rowferry_core::{Cancel, Error, Result};
use tokio::task::JoinHandle;

use super::state::COLLECTION;
use crate::error::{code, has_code};
use crate::runtime::{Patience, RUNTIME, wait};
use crate::server::{Server, number};

const TERM: Duration = Duration::from_secs(20);
const RENEWAL: Duration = Duration::from_secs(3);
/// How long the server may take to notice that a client is gone.
const NOTICE: Duration = Duration::from_secs(2);

pub struct Leases {
    server: Server,
    held: Arc<Mutex<Held>>,
    renewing: JoinHandle<()>,
}

struct Held {
    names: Vec<String>,
    /// When the last renewal of them all was sent.
    renewed_at: Instant,
    is_lost: bool,
}

impl Leases {
    pub fn new(server: &Server) -> Self {
        let held =
            Arc::new(Mutex::new(Held { names: Vec::new(), renewed_at: Instant::now(), is_lost: false }));
        let (own_server, own_held) = (server.clone(), Arc::clone(&held));
        let renewing = RUNTIME.spawn(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                // A failure shows as a renewal that is overdue.
                drop(renew(&own_server, &own_held).await);
            }
        });
        Self { server: server.uncancelled(), held, renewing }
    }

    /// Returns false if another run holds it, which with `waits` it does only once that is sure.
    pub fn take(&self, name: &str, waits: bool, cancel: &Cancel) -> Result<bool> {
        let (server, started_at) = (Server { cancel: cancel.clone(), ..self.server.clone() }, Instant::now());
        let facts = &server.facts;
        let ours = doc! {
            "_id": "$_id", "owner": {"$literal": &facts.application}, "until": until(),
        };
        let take = doc! {
            "findAndModify": COLLECTION, "query": {"_id": {"lock": name}}, "upsert": true, "new": true,
            "update": [{"$replaceWith": {"$cond": [{"$gt": ["$until", "$$NOW"]}, "$$ROOT", ours]}}],
            "writeConcern": {"w": 1},
        };
        let mut is_waiting = false;
        loop {
            let lock = match server.run(take.clone()) {
                Err(error) if has_code(&error, &[code::DUPLICATE_KEY]) => continue,
                reply => reply?.get_document("value").cloned().unwrap_or_default(),
            };
            let owner = lock.get_str("owner").unwrap_or_default();
            if owner == facts.application {
                let names = &mut self.held.lock().names;
                names.retain(|own| own != name);
                names.push(name.to_owned());
                return Ok(true);
            }
            match is_connected(&server, &lock) {
                Some(false) => drop(server.run(release(owner))?),
                _ if !waits => return Ok(false),
                known if started_at.elapsed() > NOTICE + known.map_or(TERM, |_| Duration::ZERO) => {
                    return Ok(false);
                }
                _ => {
                    if !std::mem::replace(&mut is_waiting, true) {
                        tracing::info!("waiting for another run that is writing to the sink");
                    }
                    cancel.sleep(Duration::from_millis(200))?;
                }
            }
        }
    }

    /// Fails if another run may have taken one of them.
    pub fn check(&self) -> Result<()> {
        if self.held.lock().renewed_at.elapsed() > TERM / 2 {
            self.server.wait(renew(&self.server, &self.held))?;
        }
        if self.held.lock().is_lost {
            Err(Error::connection("this run's lock at the sink has run out"))
        } else {
            Ok(())
        }
    }

    /// Lets go of them all, and returns their names.
    pub fn release(&self) -> Vec<String> {
        let names = {
            let mut held = self.held.lock();
            held.is_lost = false;
            std::mem::take(&mut held.names)
        };
        if !names.is_empty() {
            let patience = Patience { in_all: Some(NOTICE), ..Patience::default() };
            let command = release(&self.server.facts.application);
            // One that stays runs out.
            drop(wait(&self.server.cancel, patience, self.server.database.run_command(command)));
        }
        names
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.renewing.abort();
        self.release();
    }
}

fn until() -> Document {
    doc! {"$add": ["$$NOW", TERM.as_millis() as i64]}
}

fn release(owner: &str) -> Document {
    doc! {"delete": COLLECTION, "deletes": [{"q": {"owner": owner}, "limit": 0}], "writeConcern": {"w": 1}}
}

async fn renew(server: &Server, held: &Mutex<Held>) -> mongodb::error::Result<()> {
    let (sent_at, count) = (Instant::now(), held.lock().names.len());
    let mut renewed = 0;
    if count > 0 {
        let update = doc! {"q": {"owner": &server.facts.application}, "u": [{"$set": {"until": until()}}], "multi": true};
        let reply = server
            .database
            .run_command(doc! {"update": COLLECTION, "updates": [update], "writeConcern": {"w": 1}});
        renewed = number(&reply.await?, "n").unwrap_or(0) as usize;
    }
    let mut held = held.lock();
    held.is_lost |= renewed < count && held.names.len() == count;
    held.renewed_at = sent_at;
    Ok(())
}

/// `None` if that cannot be seen: it takes the right `inprog`, and a router knows only its own clients.
fn is_connected(server: &Server, lock: &Document) -> Option<bool> {
    if server.facts.is_sharded {
        return None;
    }
    let pipeline = vec![
        doc! {"$currentOp": {"idleConnections": true, "idleSessions": false, "allUsers": true}},
        doc! {"$match": {"appName": lock.get_str("owner").ok()?}},
        doc! {"$limit": 1},
    ];
    let found = server.admin().list(&doc! {"aggregate": 1, "pipeline": pipeline, "cursor": {}}, true);
    found.ok().map(|found| !found.is_empty())
}
