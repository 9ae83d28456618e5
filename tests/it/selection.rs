//! Views, queries, columns and filters, and what a created table keeps of its source.

use rowferry_testkit::{Engine, Family, Store, Table, Topic, Type, copy};

use crate::fixtures::{new_people, people};

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    topic.routes("views_queries_columns_and_filters", Engine::DATABASES, Engine::ALL, parts_of_a_table);
    topic.routes("columns_of_a_file", &[Engine::Csv], Engine::ALL, columns_of_a_file);
    topic.routes("key_and_not_null_carry_over", Engine::DATABASES, Engine::DATABASES, key_carries_over);
    topic.routes("key_option", Engine::CONNECTORS, Engine::DATABASES, key_option);
    topic.routes(
        "text_keys_stay_distinct",
        &[Engine::Postgres, Engine::Sqlite],
        Engine::DATABASES,
        text_keys,
    );
    topic.routes("generated_columns", Engine::DATABASES, Engine::DATABASES, generated_columns);
    topic.routes("zero_in_a_generated_key", sqlite, Engine::DATABASES, zero_in_a_generated_key);
    topic.routes("partitions_and_children", Engine::POSTGRES, Engine::POSTGRES, partitions_and_children);
    topic.routes("rows_hidden_by_a_policy_are_not_passed_over", Engine::POSTGRES, sqlite, hidden_rows);
}

fn parts_of_a_table(source: &Store, sink: &Store) {
    source.create(&new_people());
    source.sql("CREATE VIEW late AS SELECT id, name FROM people WHERE id > 3");
    copy(source, sink, "late").succeeds();
    sink.assert_holds(&people(&[(4, rowferry_testkit::NULL), (5, "")]).named("late"));

    let filter = "id = 2 OR name LIKE '%em' -- a comment";
    copy(source, sink, "people").args(["--columns", "name, id", "--where", filter]).succeeds();
    let swapped = Table::new("people", &[("name", Type::Text), ("id", Type::Integer)]);
    sink.assert_holds(&swapped.with([["Bea", "2"], ["Çem", "3"]]));

    let query = "WITH p AS (SELECT * FROM people) \
                 SELECT count(*) AS n, sum(id) * 1.5 AS total, 'why?' AS label, NULL AS blank FROM p ORDER BY 1;";
    copy(source, sink, "totals").args(["--query", query]).succeeds();
    let columns =
        [("n", Type::BigInt), ("total", Type::Double), ("label", Type::Text), ("blank", Type::Text)];
    sink.assert_holds(&Table::new("totals", &columns).with([["4", "21", "why?", rowferry_testkit::NULL]]));
}

fn columns_of_a_file(source: &Store, sink: &Store) {
    source.write_file("t.csv", "a,b,c\n1,2,3\n");
    copy(source, sink, "t").args(["--columns", "c,a"]).succeeds();
    sink.assert_holds(&Table::new("t", &[("c", Type::Integer), ("a", Type::Integer)]).with([[3, 1]]));
}

fn key_carries_over(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (a INTEGER NOT NULL, required INTEGER NOT NULL, b VARCHAR(10) NOT NULL, optional INTEGER, \
         PRIMARY KEY (b, a)); INSERT INTO t VALUES (1, 1, 'x', 1), (2, 1, 'x', 1)",
    );
    copy(source, sink, "t").succeeds();
    assert_eq!(sink.key("t"), ["b", "a"]);
    sink.sql("INSERT INTO t VALUES (3, 1, 'x', NULL)");
    assert!(sink.try_sql("INSERT INTO t VALUES (4, NULL, 'x', 1)").is_err(), "NOT NULL was lost");

    // Part of a key is no key.
    sink.sql("DROP TABLE t");
    copy(source, sink, "t").args(["--columns", "b,required"]).succeeds();
    assert!(sink.key("t").is_empty());
}

fn key_option(source: &Store, sink: &Store) {
    let table =
        Table::new("t", &[("n", Type::Integer), ("code", Type::Text)]).with([["4711", "a"], ["4711", "b"]]);
    source.create(&table);
    copy(source, sink, "t").args(["--key", "n"]).fails_naming(&["4711"]);
    assert!(sink.tables().is_empty(), "a copy that failed left its table");

    copy(source, sink, "t").args(["--key", "code,n"]).succeeds();
    assert_eq!(sink.key("t"), ["code", "n"]);
    sink.assert_holds(&table);
}

/// MySQL's usual collations call all of these one key.
fn text_keys(source: &Store, sink: &Store) {
    let keys = ["a", "A", "a ", "á", "", " ", &"k".repeat(700)];
    let table = Table::new("t", &[("code", Type::Text)]).keyed(&["code"]).with(keys.map(|key| [key]));
    source.create(&table);
    copy(source, sink, "t").succeeds();
    copy(source, sink, "t").mode("incremental").succeeds();
    sink.assert_holds(&table);
    assert_eq!(sink.key("t"), ["code"]);
}

fn generated_columns(source: &Store, sink: &Store) {
    let create = "CREATE TABLE t (id INTEGER PRIMARY KEY, twice INTEGER GENERATED ALWAYS AS (n * 2) STORED, n INTEGER)";
    source.sql(&format!("{create}; INSERT INTO t (id, n) VALUES (1, 21)"));
    copy(source, sink, "t").succeeds();
    assert_eq!(sink.list("SELECT id, twice, n FROM t"), ["1", "42", "21"]);

    sink.sql(&format!("DROP TABLE t; {create}"));
    for mode in ["append", "incremental", "complete-atomic"] {
        copy(source, sink, "t").mode(mode).succeeds();
        assert_eq!(sink.list("SELECT id, twice, n FROM t"), ["1", "42", "21"], "{mode}");
    }
}

/// MySQL takes 0 as a request for the next number, and PostgreSQL refuses any value, unless told otherwise.
fn zero_in_a_generated_key(source: &Store, sink: &Store) {
    let table = people(&[(0, "zero"), (7, "seven")]);
    source.create(&table);
    let generated = match sink.family() {
        Family::Postgres => "GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        Family::MySql => "AUTO_INCREMENT PRIMARY KEY",
        _ => "PRIMARY KEY AUTOINCREMENT",
    };
    for mode in ["append", "complete", "complete-atomic", "incremental"] {
        sink.sql(&format!(
            "DROP TABLE IF EXISTS people; CREATE TABLE people (id INTEGER {generated}, name TEXT)"
        ));
        copy(source, sink, "people").mode(mode).succeeds();
        sink.assert_holds(&table);
        sink.sql("INSERT INTO people (name) VALUES ('next')");
        let next: u32 = sink.value("SELECT id FROM people WHERE name = 'next'").parse().unwrap();
        assert!(next > 7, "{mode}: the next generated key is {next}, which will run into a copied one");
    }
}

fn partitions_and_children(source: &Store, sink: &Store) {
    let partitioned = "CREATE TABLE bulky (id integer PRIMARY KEY, filler varchar(1000)) PARTITION BY RANGE (id); \
                       CREATE TABLE low PARTITION OF bulky FOR VALUES FROM (0) TO (5000); \
                       CREATE TABLE rest PARTITION OF bulky DEFAULT;";
    let table = crate::fixtures::bulky(1..=crate::fixtures::LARGE_ROW_COUNT);
    source.sql(partitioned);
    source.insert(&table);
    sink.sql(partitioned);
    copy(source, sink, "bulky").mode("complete").args(["-j", "4"]).succeeds();
    sink.assert_holds(&table);

    // A child's rows belong to its parent, and may repeat the parent's key.
    source.create(&people(&[(1, "parent")]));
    source
        .sql("CREATE TABLE child (extra text) INHERITS (people); INSERT INTO child VALUES (2, 'child', 'x')");
    copy(source, sink, "people").succeeds();
    sink.assert_holds(&people(&[(1, "parent"), (2, "child")]));
}

fn hidden_rows(source: &Store, sink: &Store) {
    source.create(&new_people());
    let reader = source.add_user("readers password");
    source.sql(&format!(
        "GRANT SELECT ON people TO {}; ALTER TABLE people ENABLE ROW LEVEL SECURITY; \
         CREATE POLICY few ON people USING (id = 2)",
        reader.user
    ));
    let run = rowferry_testkit::rowferry().args([
        "copy",
        &reader.to_string(),
        &sink.endpoint(""),
        "--table",
        "people",
    ]);
    run.finish().naming(&["row-level security"]);
}
