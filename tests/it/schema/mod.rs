//! The definitions of tables at the sink.

mod design;
mod drift;
mod samples;

use rowferry_testkit::{Engine, Family, Run, Store, Topic};

const THREE: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];
const FOUR: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite];

pub fn register(topic: &mut Topic) {
    design::register(topic);
    drift::register(topic);
    samples::register(topic);
}

/// Whether the database takes the statement, with its foreign keys enforced.
pub fn accepts(store: &Store, statement: &str) -> bool {
    let enforce = if store.family() == Family::Sqlite { "PRAGMA foreign_keys = ON; " } else { "" };
    store.try_sql(&format!("{enforce}{statement}")).is_ok()
}

fn not_carried(run: Run) -> String {
    run.report()["not_carried"].to_string()
}
