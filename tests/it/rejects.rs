//! `--on-error skip-row` leaves out exactly the bad rows, and lists them.

use std::os::unix::fs::PermissionsExt;

use rowferry_testkit::{Engine, Family, Proxy, Run, Store, Topic, copy, copy_all};
use serde_json::Value;

use crate::fixtures::copy_through;
use crate::refusals::dropping_rows;
use crate::schema::accepts;

pub fn register(topic: &mut Topic) {
    let (sqlite, csv) = (&[Engine::Sqlite], &[Engine::Csv]);
    let typed = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];
    let all = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::MySqlPlain, Engine::Sqlite];
    topic.routes("exactly_the_bad_rows", sqlite, all, exactly_the_bad_rows);
    topic.routes("in_a_merge", sqlite, all, in_a_merge);
    topic.routes("duplicates_in_a_created_table", csv, typed, duplicates_in_a_created_table);
    topic.routes("old_rows_outlast_the_cap", sqlite, typed, old_rows_outlast_the_cap);
    topic.routes(
        "old_rows_outlast_a_recreation",
        &[Engine::Postgres],
        &[Engine::Postgres, Engine::MariaDb],
        old_rows_outlast_a_recreation,
    );
    topic.routes("foreign_keys", sqlite, &[Engine::Postgres, Engine::MariaDb], foreign_keys);
    let servers = &[Engine::Postgres, Engine::MariaDb, Engine::MySql];
    let checked = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite];
    topic.routes("orphans_of_another_table", sqlite, typed, orphans_of_another_table);
    topic.routes("orphans_of_a_table_itself", sqlite, checked, orphans_of_a_table_itself);
    topic.routes("orphans_beside_old_rows", sqlite, checked, orphans_beside_old_rows);
    topic.routes("orphans_in_a_cycle", sqlite, servers, orphans_in_a_cycle);
    topic.routes("orphans_in_created_tables", sqlite, servers, orphans_in_created_tables);
    topic.routes("orphans_in_created_tables", &[Engine::Postgres], sqlite, orphans_in_created_tables);
    topic.routes(
        "rows_that_a_trigger_drops",
        sqlite,
        &[Engine::Postgres, Engine::Sqlite],
        dropped_by_a_trigger,
    );
    topic.routes("a_merge_by_long_text", sqlite, Engine::MYSQL, merge_by_long_text);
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

fn old_rows_outlast_a_recreation(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE items (id int PRIMARY KEY, amount text); INSERT INTO items VALUES (5, 'many')");
    sink.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)");
    let options = ["--on-drift=recreate", "--column-type=amount=integer"];
    skipping(source, sink).mode("complete").args(options).fails_naming(&["every row"]);
    assert_eq!(sink.list("SELECT id FROM items"), ["1"]);
}

/// The amount refers to another table, and the parent to a later row of the same one.
fn foreign_keys(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE items (id int, amount int, parent int); INSERT INTO items VALUES (1, 1, 3), (2, 5, NULL), (3, 1, 1)");
    let deferred = if sink.family() == Family::Postgres { "DEFERRABLE INITIALLY DEFERRED" } else { "" };
    sink.sql(&format!(
        "CREATE TABLE amounts (id int PRIMARY KEY); INSERT INTO amounts VALUES (1);
         CREATE TABLE items (id int PRIMARY KEY, amount int, parent int,
           FOREIGN KEY (amount) REFERENCES amounts (id) {deferred}, FOREIGN KEY (parent) REFERENCES items (id))"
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

/// Row 5 is bad, 1 and 2 descend from it, 6 never had a parent, and 3 and 4 refer to each other.
fn orphans_of_a_table_itself(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE items (id int, parent int, amount int, code blob);
         INSERT INTO items VALUES (1, 2, 0, x'ff00'), (2, 5, 0, NULL), (3, 4, 0, NULL), (4, 3, 0, NULL),
           (5, NULL, -1, NULL), (6, 99, 0, NULL)",
    );
    let bytes = if sink.family() == Family::Postgres { "bytea" } else { "blob" };
    sink.sql(&format!(
        "CREATE TABLE items (id int PRIMARY KEY, parent int, amount int CHECK (amount >= 0), code {bytes},
           FOREIGN KEY (parent) REFERENCES items (id) ON DELETE CASCADE);
         INSERT INTO items (id) VALUES (7)"
    ));
    let (schema, replace) = (sink.schema(), || skipping(source, sink).mode("complete"));
    replace().args(["--max-rejects=3"]).fails_naming(&["more than 3"]);
    replace().args(["--where", "id < 3"]).fails_naming(&["every row"]);
    assert_eq!(sink.list("SELECT id FROM items"), ["7"]);
    let report = replace().args(["--json"]).finish().exited(3).json();
    assert_eq!((&report["rows"], &report["tables"][0]["rejected_rows"]), (&2.into(), &4.into()));
    assert_eq!(rejected_ids(source), [1, 2, 5, 6]);
    assert!(rejects(source).iter().any(|line| line["row"]["code"] == "\\xff00"));
    assert_eq!(sink.list("SELECT id FROM items ORDER BY id"), ["3", "4"]);
    sink.assert_schema(&schema);
}

/// Row 5 is bad. Old row 1 is to move below 4, which descends from it, and old row 2 below the new row 6.
fn orphans_beside_old_rows(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE items (id int, parent int, amount int);
         INSERT INTO items VALUES (1, 4, 1), (2, 6, 1), (3, 1, 1), (4, 5, 1), (5, NULL, -1), (6, 7, 1), (7, NULL, 1)",
    );
    sink.sql(
        "CREATE TABLE items (id int PRIMARY KEY, parent int, amount int CHECK (amount >= 0), own int DEFAULT 0,
           FOREIGN KEY (parent) REFERENCES items (id) ON DELETE CASCADE)",
    );
    let schema = sink.schema();
    for (mode, rejected, expected) in [
        ("incremental", &[1, 4, 5][..], "1 0 9 9, 2 6 1 9, 3 1 1 0, 6 7 1 0, 7 0 1 0"),
        ("overwrite", &[1, 4, 5], "1 0 9 9, 2 6 1 0, 3 1 1 0, 6 7 1 0, 7 0 1 0"),
        ("missing", &[4, 5], "1 0 9 9, 2 1 9 9, 3 1 1 0, 6 7 1 0, 7 0 1 0"),
        ("append", &[1, 2, 4, 5], "1 0 9 9, 2 1 9 9, 3 1 1 0, 6 7 1 0, 7 0 1 0"),
    ] {
        sink.sql("DELETE FROM items; INSERT INTO items VALUES (1, NULL, 9, 9), (2, 1, 9, 9)");
        skipping(source, sink).mode(mode).finish().exited(3);
        assert_eq!(rejected_ids(source), rejected, "{mode}");
        let rows = sink.query("SELECT id, COALESCE(parent, 0), amount, own FROM items ORDER BY id");
        assert_eq!(rows.iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", "), expected, "{mode}");
    }
    sink.assert_schema(&schema);
    if sink.family() != Family::Postgres {
        let unchecked =
            if sink.family() == Family::MySql { "SET foreign_key_checks" } else { "PRAGMA foreign_keys" };
        sink.sql(&format!("{unchecked} = 0; INSERT INTO items VALUES (8, 99, 0, 0)"));
        skipping(source, sink).mode("append").fails_naming(&["finds no row", "99"]);
        assert_eq!(sink.value("SELECT parent FROM items WHERE id = 8"), "99");
    }
}

fn orphans_of_another_table(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE a (id integer PRIMARY KEY); CREATE TABLE b (id integer PRIMARY KEY, a integer REFERENCES a);
         CREATE TABLE c (id integer PRIMARY KEY, b integer REFERENCES b);
         INSERT INTO a VALUES (1); INSERT INTO b VALUES (2, 1); INSERT INTO c VALUES (3, 2)",
    );
    copy_all(source, sink).succeeds();
    source.sql("INSERT INTO b VALUES (4, 99); INSERT INTO c VALUES (5, 4)");
    let check = |mode: &str, drift: &str| {
        let options =
            ["--on-drift", drift, "--on-error=skip-row", "--rejects", &source.path("rejects.jsonl")];
        copy_all(source, sink).mode(mode).args(options).finish().exited(3);
        assert_eq!(rejected_ids(source), [4, 5], "{mode}");
        assert_eq!(sink.list("SELECT id FROM b UNION ALL SELECT id FROM c ORDER BY 1"), ["2", "3"]);
    };
    check("complete", "stop");
    check("incremental", "stop");
    source.sql("ALTER TABLE a ADD n integer");
    check("complete", "recreate");
    assert!(!accepts(sink, "INSERT INTO b VALUES (6, 99)"));
}

/// Team 2 has a bad value. It has member 20, who leads team 3, which has member 30.
fn create_teams(source: &Store) {
    let (inline, later) = match source.family() {
        Family::Sqlite => ("REFERENCES members (id)", ""),
        _ => ("", "ALTER TABLE teams ADD FOREIGN KEY (head) REFERENCES members (id)"),
    };
    source.sql(&format!(
        "CREATE TABLE teams (id integer PRIMARY KEY, head integer {inline}, size text);
         CREATE TABLE members (id integer PRIMARY KEY, team integer REFERENCES teams (id));
         INSERT INTO teams VALUES (1, 10, '1'), (2, NULL, '1.00000000000000000001'), (3, 20, '1');
         INSERT INTO members VALUES (10, 1), (20, 2), (30, 3); {later}"
    ));
}

fn assert_one_team(run: Run, source: &Store, sink: &Store) {
    let run = run.args(["--on-error=skip-row", "--json", "--rejects", &source.path("rejects.jsonl")]);
    let report = run.finish().exited(3).json();
    assert!(report["rows"] == 2 && report["rejected_rows"] == 4, "{report}");
    assert_eq!(rejected_ids(source), [2, 3, 20, 30]);
    assert_eq!(sink.list("SELECT id FROM teams UNION ALL SELECT id FROM members ORDER BY 1"), ["1", "10"]);
    assert!(!accepts(sink, "INSERT INTO members VALUES (40, 4)"));
    assert!(!sink.schema().concat().contains("NOT VALID"));
}

fn orphans_in_a_cycle(source: &Store, sink: &Store) {
    create_teams(source);
    sink.sql(
        "CREATE TABLE teams (id int PRIMARY KEY, head int, size int);
         CREATE TABLE members (id int PRIMARY KEY, team int, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE);
         ALTER TABLE teams ADD FOREIGN KEY (head) REFERENCES members (id)",
    );
    for mode in ["append", "incremental", "complete"] {
        assert_one_team(copy_all(source, sink).mode(mode), source, sink);
    }
}

fn orphans_in_created_tables(source: &Store, sink: &Store) {
    create_teams(source);
    assert_one_team(copy_all(source, sink).args(["--column-type=size=integer"]), source, sink);
}

fn dropped_by_a_trigger(source: &Store, sink: &Store) {
    create_source(source, 9, "");
    let action = dropping_rows(sink);
    sink.sql(&format!(
        "{ITEMS} CREATE TRIGGER no_new BEFORE INSERT ON items FOR EACH ROW WHEN (new.id = 4) {action};
         CREATE TRIGGER no_change BEFORE UPDATE ON items FOR EACH ROW WHEN (new.id = 2) {action}"
    ));
    skipping(source, sink).finish().exited(3);
    assert_eq!(rejected_ids(source), [4]);
    source.sql("UPDATE items SET amount = 0");
    skipping(source, sink).mode("incremental").finish().exited(3);
    assert_eq!(rejected_ids(source), [2, 4]);
    assert_eq!(sink.query("SELECT COUNT(*), SUM(amount) FROM items"), [["8", "2"]]);
}

/// The keys differ only beyond what can be indexed.
fn merge_by_long_text(source: &Store, sink: &Store) {
    create_source(
        source,
        3,
        "INSERT INTO items VALUES (4, 4, 't2'); UPDATE items SET tag = hex(zeroblob(500)) || tag",
    );
    sink.sql("CREATE TABLE items (id int, amount int, tag text); INSERT INTO items VALUES (9, 9, CONCAT(REPEAT('0', 1000), 't1'))");
    skipping(source, sink).mode("incremental").args(["--key=tag"]).finish().exited(3);
    assert_eq!(rejected_ids(source), [4]);
    assert_eq!(sink.list("SELECT id FROM items ORDER BY id"), ["1", "2", "3"]);
}
