//! JDBC drivers. Each start of Java takes about a second, so every run here shows several things at once.

pub mod conformance;
mod embedded;
mod modes;
mod postgres;
mod triggers;
mod unknown;
mod values;

use rowferry_testkit::{Engine, Need, Run, Store, Topic, rowferry};

const POSTGRES: &[Engine] = &[Engine::Postgres];

pub fn register(topic: &mut Topic) {
    let mut topic = topic.needing(Need::Jdk);
    let topic = &mut topic.needing(Need::Jars);
    conformance::register(topic);
    modes::register(topic);
    postgres::register(topic);
    triggers::register(topic);
    unknown::register(topic);
    values::register(topic);
}

fn jars() -> String {
    Need::jars().expect("the test declares its needs").to_string_lossy().into_owned()
}

fn run(command: &str, source: &str, sink: &str) -> Run {
    rowferry().args([command, source, sink]).with_drivers()
}

/// The store by way of its database's own driver.
fn driven(store: &Store) -> String {
    driven_at(&store.address())
}

pub fn driven_at(address: &rowferry_testkit::Address) -> String {
    format!("driver:{}?sslmode=disable&user={}&password={}", address.jdbc(), address.user, address.password)
}

/// A query's rows, with `|` between their cells.
fn lines(store: &Store, query: &str) -> Vec<String> {
    store.query(query).iter().map(|row| row.join("|").replace(rowferry_testkit::NULL, "NULL")).collect()
}
