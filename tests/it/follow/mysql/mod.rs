//! MySQL's and MariaDB's binary logs. Their types are in `types/binlog.rs`.

mod cascades;
mod schema;
mod servers;
mod transactions;

use rowferry_testkit::canonical::text;
use rowferry_testkit::{Engine, Store, Topic, catch_up};

const LOGS: &[Engine] = &[Engine::MariaDb, Engine::MariaDbTerse, Engine::MySql, Engine::MySqlTerse];
const TERSE: &[Engine] = &[Engine::MariaDbTerse, Engine::MySqlTerse];
const AFRESH: &str = "afresh";

pub fn register(topic: &mut Topic) {
    cascades::register(topic);
    schema::register(topic);
    servers::register(topic);
    transactions::register(topic);
}

/// A test with a source and a sink on the same server.
fn within(
    topic: &mut Topic,
    name: &str,
    engines: &[Engine],
    test: impl Fn(&Store, &Store) + Clone + Send + 'static,
) {
    topic.each(&format!("binlog_{name}"), engines, move |source| test(source, &Store::new(source.engine)));
}

/// Catches up by the log alone.
#[track_caller]
fn follows(source: &Store, sink: &Store) {
    catch_up("sync", source, sink).succeeds().assert_hides(AFRESH);
}

#[track_caller]
fn recopies(source: &Store, sink: &Store, reason: &str) {
    catch_up("sync", source, sink).succeeds().naming(&[AFRESH, reason]);
}

/// In the columns that the source has.
#[track_caller]
fn assert_same(source: &Store, sink: &Store, tables: &[&str]) {
    for table in tables {
        let expected = source.read(table);
        let names: Vec<&str> = expected.columns.iter().map(String::as_str).collect();
        sink.read(table).select(&names).assert_equal(&expected, &vec![text as _; names.len()], table);
    }
}
