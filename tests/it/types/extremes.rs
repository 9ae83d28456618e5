//! Values at or past the end of some sink's range: each arrives equal, or the run stops and names it.

use rowferry_testkit::Family::{Csv, MySql, Postgres, Sqlite};
use rowferry_testkit::canonical::{Rule, double, instant, number, real, temporal, text};
use rowferry_testkit::{Engine, Family, Store, Topic, copy};

use crate::fixtures::COLUMNAR;

/// The source, its type, a literal, the rule, and the sinks that have no excuse to refuse.
type Extreme = (Family, &'static str, &'static str, Rule, &'static [Family]);

#[rustfmt::skip]
pub const EXTREMES: &[Extreme] = &[
    (Postgres, "float8", "'NaN'", double, &[Postgres, Csv]),
    (Postgres, "float8", "'-Infinity'", double, &[Postgres, Sqlite, Csv]),
    (Postgres, "float8", "'-0'", double, &[Postgres, Csv]),
    (Postgres, "real", "'Infinity'", real, &[Postgres, Sqlite, Csv]),
    (Postgres, "numeric(10,2)", "'NaN'", number, &[Postgres, Csv]),
    (Postgres, "numeric", "'-Infinity'", number, &[Postgres, Csv]),
    (Postgres, "numeric", "1e131071", number, &[Postgres, MySql, Sqlite, Csv]),
    (Postgres, "numeric", "1e-16383", number, &[Postgres, MySql, Sqlite, Csv]),
    (Postgres, "date", "'infinity'", temporal, &[Postgres, Csv]),
    (Postgres, "date", "'4713-01-01 BC'", temporal, &[Postgres, Csv]),
    (Postgres, "date", "'5874897-12-31'", temporal, &[Postgres, Csv]),
    (Postgres, "timestamp", "'-infinity'", temporal, &[Postgres, Csv]),
    (Postgres, "timestamp", "'294276-12-31 23:59:59.999999'", temporal, &[Postgres, Csv]),
    (Postgres, "timestamptz", "'0044-03-15 12:00:00+00 BC'", instant, &[Postgres, Csv]),
    (MySql, "date", "'0000-00-00'", temporal, &[MySql]),
    (MySql, "date", "'2021-00-00'", temporal, &[]),
    (MySql, "date", "'2021-02-30'", temporal, &[]),
    (MySql, "datetime", "'0000-00-00 00:00:00'", temporal, &[MySql]),
    (MySql, "timestamp null", "'0000-00-00 00:00:00'", instant, &[MySql]),
    (MySql, "enum('a')", "'not a member'", text, &[Postgres, Sqlite, Csv]),
    (MySql, "json", r#"'"\\u0000"'"#, text, &[MySql, Sqlite, Csv]),
    (Sqlite, "REAL", "9e999", double, &[Postgres, Sqlite, Csv]),
];

pub fn register(topic: &mut Topic) {
    topic.routes("extremes_arrive_or_stop", Engine::DATABASES, Engine::ALL, arrive_or_stop);
    topic.routes("extremes_arrive_or_stop", &[Engine::Postgres, Engine::MySql], COLUMNAR, arrive_or_stop);
    topic.routes(
        "extremes_arrive_or_stop",
        &[Engine::Postgres, Engine::MySql],
        &[Engine::Jsonl],
        arrive_or_stop,
    );
}

fn arrive_or_stop(source: &Store, sink: &Store) {
    let lenient = if source.family() == MySql { "SET sql_mode = 'ALLOW_INVALID_DATES';" } else { "" };
    let extremes = EXTREMES.iter().enumerate().filter(|(_, extreme)| extreme.0 == source.family());
    for (position, &(_, declared, literal, rule, accepting)) in extremes {
        let table = format!("case_{position}");
        source.sql(&format!(
            "{lenient} CREATE TABLE {table} (id INTEGER PRIMARY KEY, extreme {declared}); \
             INSERT INTO {table} VALUES (4711, {literal});"
        ));
        let outcome = copy(source, sink, &table).finish();
        // Unlike text, a columnar file's dates and decimals have their limits.
        let is_limited =
            sink.engine.is_columnar() && ["date", "timestamp", "numeric(10,2)"].contains(&declared);
        if outcome.code == Some(0) || accepting.contains(&sink.family()) && !is_limited {
            outcome.exited(0);
            let arrived = match (sink.engine, declared) {
                (Engine::Jsonl, "json") => sink.read_jsonl(&table, &["extreme".into()]),
                _ => sink.read(&table),
            };
            arrived.assert_equal(&source.read(&table), &[text, rule], &format!("{declared} {literal}"));
        } else {
            outcome.exited(1).naming(&["extreme", "4711"]);
            assert!(!sink.tables().contains(&table), "{declared} {literal}: a refused copy left its table");
        }
    }
}
