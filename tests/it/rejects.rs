//! `--on-error skip-row` leaves out exactly the bad rows, and lists them.

use std::os::unix::fs::PermissionsExt;

use rowferry_testkit::{Engine, Family, Proxy, Run, Store, Topic, copy, copy_all};
use serde_json::Value;

use crate::fixtures::copy_through;

pub fn register(topic: &mut Topic) {
    let (sqlite, csv) = (&[Engine::Sqlite], &[Engine::Csv]);
    let typed = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];
    let all = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::MySqlPlain, Engine::Sqlite];
    topic.routes("exactly_the_bad_rows", sqlite, all, exactly_the_bad_rows);
    topic.routes("in_a_merge", sqlite, all, in_a_merge);
    topic.routes("duplicates_in_a_created_table", csv, typed, duplicates_in_a_created_table);
    topic.routes("old_rows_outlast_the_cap", sqlite, typed, old_rows_outlast_the_cap);
    topic.routes("foreign_keys", sqlite, &[Engine::Postgres, Engine::MariaDb], foreign_keys);
    topic.routes("a_retry_lists_no_row_twice", sqlite, &[Engine::Postgres], a_retry_lists_no_row_twice);
    topic.routes(
        "a_resumed_run_is_incomplete_too",
        sqlite,
        &[Engine::Postgres],
        a_resumed_run_is_incomplete_too,
    );
    topic.routes("the_file", csv, &[Engine::Postgres], the_file);
}

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, amount int NOT NULL CHECK (amount >= 0), tag varchar(9) UNIQUE);";

/// Has no constraints, so that it can hold the bad rows.
fn create_source(source: &Store, row_count: usize, changes: &str) {
    source.sql(&format!(
        "CREATE TABLE items (id int, amount int, tag text);
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {row_count})
         INSERT INTO items SELECT i, i, 't' || i FROM n; {changes}"
    ));
}

fn skipping(source: &Store, sink: &Store) -> Run {
    copy(source, sink, "items").args(["--on-error", "skip-row", "--rejects", &source.path("rejects.jsonl")])
}

fn rejects(source: &Store) -> Vec<Value> {
    source
        .read_file("rejects.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).expect("a line is JSON"))
        .collect()
}

fn rejected_ids(source: &Store) -> Vec<u32> {
    let id = |line: &Value| line["row"]["id"].as_str().expect("an id").parse().expect("a number");
    let mut ids: Vec<u32> = rejects(source).iter().map(id).collect();
    ids.sort_unstable();
    ids
}

fn exactly_the_bad_rows(source: &Store, sink: &Store) {
    create_source(
        source,
        2000,
        "UPDATE items SET amount = -1 WHERE id IN (1, 700, 701); UPDATE items SET amount = NULL WHERE id = 900;
         UPDATE items SET tag = 't5' WHERE id = 2000; INSERT INTO items VALUES (9, 0, 'again')",
    );
    sink.sql(ITEMS);
    let report = skipping(source, sink).args(["--json", "--batch-rows", "300"]).finish().exited(3).json();
    assert_eq!(rejected_ids(source), [1, 9, 700, 701, 900, 2000]);
    assert_eq!(sink.query("SELECT COUNT(*), SUM(amount) FROM items"), [["1995", "1996698"]]);
    assert_eq!((&report["rows"], &report["rejected_rows"]), (&1995.into(), &6.into()));
    assert!(rejects(source).iter().all(|line| line["table"] == report["tables"][0]["sink"]));
}

fn in_a_merge(source: &Store, sink: &Store) {
    create_source(
        source,
        50,
        "UPDATE items SET amount = -1 WHERE id IN (2, 30); UPDATE items SET tag = 'taken' WHERE id = 40;
         INSERT INTO items VALUES (1, 77, 'again')",
    );
    sink.sql(&format!("{ITEMS} INSERT INTO items VALUES (1, 0, 'a'), (2, 0, 'b'), (99, 0, 'taken')"));
    skipping(source, sink).mode("incremental").finish().exited(3).naming(&["4 rows", "rejects.jsonl"]);
    assert_eq!(rejected_ids(source), [1, 2, 30, 40]);
    assert_eq!(
        sink.list("SELECT tag FROM items WHERE id IN (1, 2, 3, 99) ORDER BY id"),
        ["t1", "b", "t3", "taken"]
    );
    assert_eq!(sink.value("SELECT COUNT(*) FROM items"), "49");
    assert_eq!(sink.tables(), ["items"]);
}

fn duplicates_in_a_created_table(source: &Store, sink: &Store) {
    source.write_file("items.csv", "id,tag\n1,a\n2,b\n1,c\n3\n4,d,e\n5,f\n");
    skipping(source, sink).args(["--key", "id"]).finish().exited(3);
    assert_eq!(sink.list("SELECT tag FROM items ORDER BY id"), ["a", "b", "f"]);
    assert_eq!(sink.key("items"), ["id"]);
    assert_eq!(rejects(source).len(), 3);
}

fn old_rows_outlast_the_cap(source: &Store, sink: &Store) {
    create_source(source, 20, "UPDATE items SET amount = -1 WHERE id > 15");
    sink.sql(&format!("{ITEMS} INSERT INTO items VALUES (99, 0, 'old')"));
    let replace = |cap: &str| skipping(source, sink).mode("complete").args(["--max-rejects", cap]);
    replace("4").fails_naming(&["more than 4", "--max-rejects"]);
    replace("5").args(["--where", "id > 15"]).fails_naming(&["every row"]);
    assert_eq!(sink.list("SELECT tag FROM items"), ["old"]);
    replace("5").finish().exited(3);
    assert_eq!(rejected_ids(source), [16, 17, 18, 19, 20]);
    assert_eq!(sink.value("SELECT COUNT(*) FROM items"), "15");
}

/// The amount refers to another table, and the parent to a later row of the same one.
fn foreign_keys(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE items (id int, amount int, parent int); INSERT INTO items VALUES (1, 1, 3), (2, 5, NULL), (3, 1, 1)");
    let deferred = if sink.family() == Family::Postgres { "DEFERRABLE INITIALLY DEFERRED" } else { "" };
    // MySQL cannot wait with one key's checks and make another's.
    let own_key =
        if sink.family() == Family::Postgres { ", FOREIGN KEY (parent) REFERENCES items (id)" } else { "" };
    sink.sql(&format!(
        "CREATE TABLE amounts (id int PRIMARY KEY); INSERT INTO amounts VALUES (1);
         CREATE TABLE items (id int PRIMARY KEY, amount int, parent int,
           FOREIGN KEY (amount) REFERENCES amounts (id) {deferred}{own_key})"
    ));
    let schema = sink.schema();
    skipping(source, sink).finish().exited(3);
    assert_eq!(rejected_ids(source), [2]);
    assert_eq!(sink.list("SELECT id FROM items ORDER BY id"), ["1", "3"]);
    sink.assert_schema(&schema);
}

fn a_retry_lists_no_row_twice(source: &Store, sink: &Store) {
    create_source(source, 20_000, "UPDATE items SET amount = NULL WHERE id IN (1, 19999)");
    sink.sql(ITEMS);
    let proxy = Proxy::new(sink).holding_after(300_000);
    let run =
        copy_through(&proxy, sink, source, sink).args(["--on-error=skip-row", "--retry-pause=0", "--json"]);
    let mut running = run.args(["--rejects", &source.path("rejects.jsonl")]).start();
    running.wait_until("rows are on their way", || proxy.is_holding());
    proxy.cut();
    let report = running.finish().exited(3).json();
    assert_eq!((&report["retries"], &report["rejected_rows"]), (&1.into(), &2.into()));
    assert_eq!(rejected_ids(source), [1, 19999]);
    assert_eq!(sink.value("SELECT COUNT(*) FROM items"), "19998");
}

fn a_resumed_run_is_incomplete_too(source: &Store, sink: &Store) {
    create_source(source, 3, "UPDATE items SET amount = -1 WHERE id = 2");
    source.sql("CREATE TABLE later (id int); INSERT INTO later VALUES (-1), (-2)");
    sink.sql(&format!("{ITEMS} CREATE TABLE later (id int CHECK (id > 0))"));
    let run = || {
        copy_all(source, sink).args(["--on-error=skip-row", "--order=listed", "--max-rejects=2", "--resume"])
    };
    run().fails_naming(&["later", "more than 2"]);
    source.sql("UPDATE later SET id = -id");
    run().finish().exited(3).naming(&["interrupted run rejected"]);
    assert_eq!(
        sink.list("SELECT id FROM items UNION ALL SELECT id FROM later ORDER BY 1"),
        ["1", "1", "2", "3"]
    );
}

fn the_file(source: &Store, sink: &Store) {
    sink.sql("CREATE TABLE items (id int, body jsonb)");
    let folder = source.path("state");
    let run = || {
        copy(source, sink, "items").mode("complete").args(["--on-error", "skip-row", "--state-dir", &folder])
    };
    source.write_file("items.csv", "id,body\n1,{}\n");
    assert_eq!(run().report()["rejects_file"], Value::Null);
    assert!(!std::path::Path::new(&folder).exists());

    let long = "x".repeat(200);
    source.write_file("items.csv", format!("id,body\n1,{{}}\n2,{{oops\n{long},\n4,[]\n"));
    let report = run().args(["--json"]).finish().exited(3).json();
    let path = report["rejects_file"].as_str().expect("a path");
    assert!(path.starts_with(&folder));
    assert_eq!(std::fs::metadata(path).expect("the file").permissions().mode() & 0o777, 0o600);
    let content = std::fs::read_to_string(path).expect("the file");
    assert!(
        content.contains(&format!(r#""row":{{"id":"{long}","body":null}}"#)) && content.contains("{oops"),
        "{content}"
    );
    assert_eq!(sink.list("SELECT id FROM items ORDER BY id"), ["1", "4"]);

    run().args(["--rejects", &source.path("items.csv")]).fails_naming(&["not a rejects file"]);
    assert!(source.read_file("items.csv").starts_with("id,body"));
}
