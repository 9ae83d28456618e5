//! A CSV column is given a type only if every value survives it.

use rowferry_testkit::canonical::{Rule, boolean, double, instant, number, temporal, text};
use rowferry_testkit::{Engine, Family, NULL, Store, Table, Topic, Type, copy};

use crate::fixtures::{AWKWARD_TEXT, COLUMNAR, OTHER_FILES};

#[rustfmt::skip]
const COLUMNS: &[(&str, Rule, &[&str])] = &[
    ("whole", number, &["0", "-9223372036854775808", "9223372036854775807"]),
    ("beyond_64_bits", number, &["1", "9223372036854775808", "123456789012345678901234567890123456789012"]),
    ("price", number, &["19.90", "-0.07", "5"]),
    ("many_digits", number, &["0.1", "12345678901234567890.12345678901234567891"]),
    ("scientific", double, &["1e300", "-2.5e-300", "0.30000000000000004"]),
    ("flag", boolean, &["true", "false"]),
    ("day", temporal, &["2021-08-20", "0001-01-01", "9999-12-31"]),
    ("clock", temporal, &["16:26:11", "23:59:59.999999"]),
    ("moment", temporal, &["2021-03-14 02:30:00", "2021-08-20 16:26:11.1234"]),
    ("instant", instant, &["2021-08-20 16:26:11.1234+00:00", "1900-01-01 00:00:00+00:00"]),
    ("leading_zero", text, &["12345", "01234"]),
    ("phone", text, &["4915112345", "+4915112345"]),
    ("spaced_number", text, &["1", " 2", "3 "]),
    ("impossible_day", text, &["2021-08-20", "2021-02-30", "0000-00-00"]),
    ("nanoseconds", text, &["2021-08-20 16:26:11.123456789"]),
    ("number_or_empty", text, &["1", ""]),
    ("null_words", text, &["1", "NULL", "NA", "\\N"]),
    ("only_null", text, &[]),
    ("awkward", text, AWKWARD_TEXT),
];

pub fn register(topic: &mut Topic) {
    topic.routes("inferred", &[Engine::Csv], Engine::ALL, every_value_survives);
    topic.routes("inferred", OTHER_FILES, Engine::CONNECTORS, every_value_survives);
    topic.routes("inferred", &[Engine::Csv], OTHER_FILES, every_value_survives);
    topic.routes("inferred", &[Engine::Csv], COLUMNAR, every_value_survives);
    topic.routes("inferred_types_are_natural", &[Engine::Csv], &[Engine::Postgres], types_are_natural);
    topic.routes("late_value_never_fails_a_created_table", &[Engine::Csv], Engine::DATABASES, late_value);
}

fn typed() -> Table {
    let columns: Vec<_> = std::iter::once("id").chain(COLUMNS.iter().map(|column| column.0)).collect();
    let row = |id: usize| {
        let cells = COLUMNS.iter().map(move |column| column.2.get(id).unwrap_or(&NULL).to_string());
        std::iter::once(id.to_string()).chain(cells)
    };
    let columns: Vec<_> = columns.into_iter().map(|name| (name, Type::Text)).collect();
    Table::new("typed", &columns).with((0..=AWKWARD_TEXT.len()).map(row))
}

fn every_value_survives(source: &Store, sink: &Store) {
    let table = typed();
    let rules: Vec<_> = std::iter::once(text as Rule).chain(COLUMNS.iter().map(|column| column.1)).collect();
    source.create(&table);
    copy(source, sink, "typed").succeeds();
    sink.read("typed").assert_equal(&table.rows, &rules, "the created table");

    if sink.family() != Family::Csv {
        copy(sink, source, "typed").mode("complete").succeeds();
        source.read("typed").assert_equal(&table.rows, &rules, "back in a file");
    }
}

fn types_are_natural(source: &Store, sink: &Store) {
    source.create(&typed());
    copy(source, sink, "typed").succeeds();
    let sums =
        "SELECT price * 2, NOT flag, day + 1, extract(year FROM moment), whole + 1 FROM typed WHERE id = 0";
    assert_eq!(sink.list(sums), ["39.80", "f", "2021-08-21", "2021", "1"]);
}

fn late_value(source: &Store, sink: &Store) {
    let columns = ["id", "count", "day", "word", "blank"].map(|name| (name, Type::Text));
    let usual =
        (1..50_000).map(|id| [id.to_string(), "7".into(), "2021-08-20".into(), "a".into(), NULL.into()]);
    let last = ["50000", "seven", "soon", &"long ".repeat(400), "at last"];
    let table = Table::new("late", &columns).with(usual).with([last]);
    source.create(&table);
    copy(source, sink, "late").succeeds();
    sink.assert_holds(&table);
}
