//! Large tables read in parallel: every row once, from one point in time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rowferry_testkit::{Engine, Family, NULL, Proxy, Store, Table, Topic, Type, copy, wait_until};

use crate::fixtures::{LARGE_ROW_COUNT, bulky, copy_url, filler};

/// A name, the key's columns, and the cells `number` and `code` of the Nth row.
type Shape = (&'static str, &'static [&'static str], fn(u32) -> [String; 2]);

const SHAPES: &[Shape] = &[
    ("keyless_with_repeats", &[], |n| {
        [if n % 5 == 0 { NULL.into() } else { (n % 7).to_string() }, "same".into()]
    }),
    ("text_key", &["code"], |n| {
        [n.to_string(), format!("{}{n}", ["a'", "A\\", "é", "😀", " ", "Z%"][n as usize % 6])]
    }),
    ("composite_key", &["code", "number"], |n| [n.to_string(), if n < 20 { "rare" } else { "usual" }.into()]),
    ("skewed_key", &["number"], |n| {
        let number = match n {
            1 => i64::MIN,
            2 => i64::MAX,
            _ if n % 100 == 0 => i64::from(n) << 40,
            _ => i64::from(n) - 500,
        };
        [number.to_string(), "any".into()]
    }),
];

pub fn register(topic: &mut Topic) {
    // Each source meets every shape, and another sink with each.
    for (shape_position, &shape) in SHAPES.iter().enumerate() {
        for (position, &source) in Engine::ALL.iter().enumerate() {
            let sink = Engine::ALL[(position + shape_position) % Engine::ALL.len()];
            topic
                .routes(shape.0, &[source], &[sink], move |source, sink| every_row_once(source, sink, shape));
        }
    }
    let postgres = &[Engine::Postgres];
    topic.each("no_connection_is_made_in_vain", Engine::SERVERS, no_idle_connections);
    let changing = [Engine::DATABASES, Engine::PLAIN].concat();
    topic.routes("one_snapshot_under_a_writer", &changing, postgres, one_snapshot);
    topic.routes("one_snapshot_under_a_writer", &[Engine::OceanBase], postgres, one_snapshot);
    topic.routes("text_key", &[Engine::OceanBase], &[Engine::OceanBase], |source, sink| {
        every_row_once(source, sink, SHAPES[1])
    });
    topic.routes("filter_with_or", Engine::DATABASES, postgres, filter_with_or);
    topic.routes("quoted_line_breaks_at_every_split", &[Engine::Csv], postgres, quoted_line_breaks);
    topic.routes("stale_statistics", &[Engine::Postgres, Engine::MySql], postgres, stale_statistics);
    topic.routes("one_job_is_one_reader_and_writer", &[Engine::Postgres, Engine::MariaDb], postgres, one_job);
    topic.routes("few_connections_allowed", &[Engine::Postgres, Engine::MariaDb], postgres, few_connections);
}

fn every_row_once(source: &Store, sink: &Store, (_, key, cells): Shape) {
    let columns = [("number", Type::BigInt), ("code", Type::Varchar(20)), ("filler", Type::Varchar(1000))];
    let row = |n| cells(n).into_iter().chain([filler(n / 2)]);
    let table = Table::new("shaped", &columns).keyed(key).with((1..=LARGE_ROW_COUNT).map(row));
    source.create(&table);
    source.analyze("shaped");
    let report = copy(source, sink, "shaped").args(["-j", "4"]).report();
    sink.assert_holds(&table);

    // InnoDB shows no row address, so a table without a key offers nothing to slice by.
    let can_slice = source.engine.is_server() && !(source.family() == Family::MySql && key.is_empty());
    let readers = report["tables"][0]["readers"].as_u64().unwrap();
    let fewest = if can_slice && sink.engine.is_server() { 2 } else { 1 };
    assert!((fewest..=4).contains(&readers), "{report}");
}

/// Each of the writer's transactions raises the version of rows all over the table, so readers with
/// different snapshots would deliver more than one version.
fn one_snapshot(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    let journal = if source.family() == Family::Sqlite { "PRAGMA journal_mode = WAL;" } else { "" };
    source.sql(&format!("{journal} ALTER TABLE bulky ADD version INTEGER NOT NULL DEFAULT 0"));
    source.analyze("bulky");
    let watched: Vec<_> = (1..=LARGE_ROW_COUNT).step_by(500).map(|id| id.to_string()).collect();
    let watched = format!("id IN ({})", watched.join(","));

    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut writer = source.session();
            while !is_done.load(Ordering::Relaxed) {
                writer.send(&format!("UPDATE bulky SET version = version + 1 WHERE {watched}"));
            }
        });
        let copying = scope.spawn(|| {
            wait_until("the writer is at work", || {
                source.value("SELECT version FROM bulky WHERE id = 1") != "0"
            });
            copy(source, sink, "bulky").args(["-j", "4"]).finish()
        });
        let outcome = copying.join();
        is_done.store(true, Ordering::Relaxed);
        outcome.expect("the copy ends").exited(0);
    });

    assert_eq!(sink.value("SELECT count(DISTINCT id) FROM bulky"), LARGE_ROW_COUNT.to_string());
    let versions = sink.list(&format!("SELECT DISTINCT version FROM bulky WHERE {watched}"));
    assert_eq!(versions.len(), 1, "rows of several moments: {versions:?}");
}

fn filter_with_or(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT).keyed(&["id"]));
    source.analyze("bulky");
    sink.create(&bulky(1..=1).emptied().keyed(&[]));
    copy(source, sink, "bulky").args(["-j", "4", "--where", "id <= 100 OR id > 11000"]).succeeds();
    sink.assert_holds(&bulky(1..=100).with(bulky(11_001..=LARGE_ROW_COUNT).rows.cells));
}

/// Nearly every line of this file lies inside a quoted field, and looks like a record.
fn quoted_line_breaks(source: &Store, sink: &Store) {
    let body = "1,looks like a record\n2,\"and so does this\"\n".repeat(25);
    let table = Table::new("nested", &[("id", Type::Integer), ("body", Type::Text)])
        .with((1..=LARGE_ROW_COUNT).map(|id| [id.to_string(), body.clone()]));
    source.create(&table);
    copy(source, sink, "nested").args(["-j", "4"]).succeeds();
    sink.assert_holds(&table);
}

fn stale_statistics(source: &Store, sink: &Store) {
    source.create(&bulky(1001..=LARGE_ROW_COUNT));
    source.analyze("bulky");
    source.insert(&bulky(1..=1000));
    source.insert(&bulky(LARGE_ROW_COUNT + 1..=LARGE_ROW_COUNT + 100));
    copy(source, sink, "bulky").args(["-j", "4"]).succeeds();
    sink.assert_holds(&bulky(1..=LARGE_ROW_COUNT + 100));
}

fn one_job(source: &Store, sink: &Store) {
    let table = bulky(1..=LARGE_ROW_COUNT);
    source.create(&table);
    source.analyze("bulky");
    let report = copy(source, sink, "bulky").args(["-j", "1"]).report();
    assert_eq!([&report["tables"][0]["readers"], &report["tables"][0]["writers"]], [1, 1]);
    sink.assert_holds(&table);
}

/// The login may only read, so it can take no lock either.
fn few_connections(source: &Store, sink: &Store) {
    let table = bulky(1..=LARGE_ROW_COUNT);
    source.create(&table);
    source.analyze("bulky");
    let reader = source.add_user("readers password");
    let limit = if source.family() == Family::Postgres {
        "CONNECTION LIMIT 2"
    } else {
        "WITH MAX_USER_CONNECTIONS 2"
    };
    source.sql(&format!("GRANT SELECT ON bulky TO {user}; ALTER USER {user} {limit}", user = reader.user));
    let run = rowferry_testkit::rowferry().args(["copy", &reader.to_string(), &sink.endpoint("")]);
    run.args(["--table", "bulky", "-j", "4"]).succeeds();
    sink.assert_holds(&table);
}

fn no_idle_connections(store: &Store) {
    store.create(&bulky(1..=LARGE_ROW_COUNT));
    store.analyze("bulky");
    store.sql("CREATE TABLE small AS SELECT id FROM bulky WHERE id < 9");
    for options in [["--table=bulky=twin", "-j1"], ["--table=small=little", "-j4"]] {
        let ends = [Proxy::new(store), Proxy::new(store)];
        copy_url(&ends[0].address.to_string(), &ends[1].address.to_string()).args(options).succeeds();
        assert_eq!(ends.each_ref().map(Proxy::connection_count), [1, 1], "{options:?}");
    }
}
