//! ReplicaDB's command line and options file.

mod catalog;
mod csv;
mod own_fixtures;
mod safety;
mod staging;
mod usage;

use rowferry_testkit::{Run, Store, Topic, replicadb};

pub fn register(topic: &mut Topic) {
    catalog::register(topic);
    csv::register(topic);
    own_fixtures::register(topic);
    safety::register(topic);
    staging::register(topic);
    usage::register(topic);
}

/// A run from `people` to `people`.
fn run(source: &Store, sink: &Store) -> Run {
    replicadb(source, "people", sink, "people")
}
