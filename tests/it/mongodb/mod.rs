//! What only MongoDB has. A store's statements are Python here, run with pymongo.

mod changes;
mod documents;
mod failures;
mod replicadb;
mod tables;

use rowferry_testkit::{Engine, Store, Topic};

const REPLICA_SET: &[Engine] = &[Engine::MongoDb];
const POSTGRES: &[Engine] = &[Engine::Postgres];
const SQLITE: &[Engine] = &[Engine::Sqlite];

pub fn register(topic: &mut Topic) {
    changes::register(topic);
    documents::register(topic);
    failures::register(topic);
    replicadb::register(topic);
    tables::register(topic);
}

/// The collection's documents in the order of their ids, as pymongo spells them.
fn documents(store: &Store, collection: &str) -> Vec<String> {
    store.list(&format!("[[each] for each in db.{collection}.find().sort('_id')]"))
}

#[track_caller]
fn assert_same_bytes(source: &Store, sink: &Store, collection: &str) {
    let [ours, theirs] = [source, sink].map(|store| store.list(&format!("stored('{collection}')")));
    assert!(
        !ours.is_empty() && ours == theirs,
        "{collection} differs: {} and {} documents",
        ours.len(),
        theirs.len()
    );
}

/// A query's rows, with `|` between their cells.
fn lines(store: &Store, query: &str) -> Vec<String> {
    store.query(query).iter().map(|row| row.join("|").replace(rowferry_testkit::NULL, "NULL")).collect()
}
