//! The benchmark's `mixed` table over every route.

use std::fs;

use rowferry_testkit::canonical::{Rule, boolean, double, instant, json, number, temporal, text};
use rowferry_testkit::{Engine, Family, Need, Store, Topic, copy, shared_data};

const ROW_COUNT: usize = 1500;
const RULES: &[Rule] = &[
    number, number, number, number, double, boolean, temporal, temporal, instant, text, text, text, json,
    text,
];

pub fn register(topic: &mut Topic) {
    let mut topic = topic.needing(Need::SharedData);
    topic.needing(Need::Engine(Engine::Postgres)).routes(
        "every_hop_is_equal",
        Engine::ALL,
        Engine::ALL,
        hops,
    );
}

/// From PostgreSQL to the route's source, over the route, and home into the original types.
fn hops(source: &Store, sink: &Store) {
    let home = Store::new(Engine::Postgres);
    let script = fs::read_to_string(shared_data("mixed.sql")).unwrap();
    home.sql(&script.replace("500000)", &format!("{ROW_COUNT})")));
    let original = home.read("mixed");
    assert_eq!(original.cells.len(), ROW_COUNT);

    copy(&home, source, "mixed").succeeds();
    copy(source, sink, "mixed").succeeds();
    crate::verify::verify(source, sink, "mixed").succeeds();
    if sink.family() != Family::Csv {
        sink.sql("DELETE FROM mixed WHERE id % 3 = 0");
        assert_eq!(
            copy(source, sink, "mixed").mode("mirror").report()["compared"][0]["missing"],
            ROW_COUNT / 3
        );
    }
    sink.read("mixed").assert_equal(&original, RULES, "the sink");

    copy(sink, &home, "mixed").mode("complete").succeeds();
    home.read("mixed").assert_equal(&original, &[text as Rule; RULES.len()], "back in PostgreSQL");
}
