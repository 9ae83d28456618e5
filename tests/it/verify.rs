//! Comparing by content, and mending: `verify`, `--repair` and the mode `mirror`.

use rowferry_testkit::{Engine, Family, NULL, Run, Store, Table, Topic, Type, copy, copy_all, rowferry};
use serde_json::{Value, json};

use crate::fixtures::{LARGE_ROW_COUNT, bulky, create_people, new_people, people};

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    let (all, databases) = (Engine::CONNECTORS, &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite]);
    topic.routes("each_small_difference_is_named_and_mended", postgres, Engine::ALL, small_differences);
    topic.routes("mirror_adds_changes_and_deletes", all, all, adds_changes_and_deletes);
    topic.routes("keyless_tables_are_multisets", sqlite, all, multisets);
    topic.routes("nothing_outside_the_filter_is_touched", sqlite, databases, filtered);
    topic.routes("unique_values_may_move", sqlite, Engine::DATABASES, unique_values);
    topic.routes("foreign_keys_are_followed", sqlite, Engine::DATABASES, foreign_keys);
    topic.routes("no_update_cascades_to_an_equal_row", sqlite, Engine::DATABASES, no_update_cascade);
    topic.routes(
        "no_new_spelling_cascades",
        &[Engine::MariaDb],
        &[Engine::MariaDb, Engine::MySql],
        no_spelling_cascade,
    );
    topic.routes(
        "a_new_spelling_beside_the_sinks_own_columns",
        sqlite,
        Engine::SERVERS,
        respelt_beside_own_columns,
    );
    topic.routes("nothing_cascades_outside_the_run", sqlite, databases, no_cascade);
    topic.routes("a_table_may_refer_to_itself", sqlite, databases, self_reference);
    topic.routes(
        "keys_that_differ_by_case",
        sqlite,
        &[Engine::MariaDb, Engine::MySql, Engine::Sqlite],
        cased_keys,
    );
    topic.routes("a_missing_table_is_a_difference", sqlite, databases, missing_table);
    topic.routes("duplicate_keys_are_reported", sqlite, postgres, duplicates);
    topic.routes("mappings_and_masks_apply", sqlite, postgres, mappings);
    topic.routes("allowed_losses_apply", postgres, databases, losses);
    topic.routes("a_value_of_another_type_differs", postgres, sqlite, other_type);
    topic.routes("a_huge_table_is_read_twice", postgres, postgres, huge);
    topic.routes("reading_is_the_only_right_needed", sqlite, postgres, read_only);
    topic.routes("only_what_differs_is_written", postgres, postgres, large);
    let servers = &[Engine::Postgres, Engine::MariaDb];
    topic.routes("large_tables_are_compared_range_by_range", servers, servers, ranges);
    topic.routes("a_large_merge_is_spared_its_equal_rows", postgres, postgres, sifted);
    let servers = &[Engine::Postgres, Engine::MariaDb, Engine::MySql];
    topic.routes("any_large_merge_is_spared_its_equal_rows", &servers[..2], servers, sifted_across_engines);
    topic.routes("only_the_missing_rows_are_sent", &servers[..2], Engine::DATABASES, sifted_by_key);
    topic.routes("a_merge_that_is_stuck_names_the_mirror", postgres, postgres, passed_on);
    topic.routes("a_large_merge_mends_what_it_sets_off", postgres, postgres, disturbed);
    topic.routes("sql_before_a_comparison_is_committed", postgres, postgres, open_transaction);
}

pub fn verify(source: &Store, sink: &Store, table: &str) -> Run {
    let run = rowferry().args(["verify", &source.endpoint(table), &sink.endpoint(table)]);
    if source.family() == Family::Csv || table.is_empty() { run } else { run.args(["--table", table]) }
}

/// What a run that finds differences says of its first table.
#[track_caller]
fn differences(run: Run) -> Value {
    run.args(["--json"]).finish().exited(3).json()["compared"][0].take()
}

fn counts(table: &Value) -> [u64; 3] {
    ["missing", "extra", "differing"].map(|name| table[name].as_u64().unwrap())
}

fn both(source: &Store, sink: &Store, statements: &str) {
    source.sql(statements);
    sink.sql(statements);
}

#[track_caller]
fn assert_same(source: &Store, sink: &Store, table: &str) {
    let query = format!("SELECT * FROM {table} ORDER BY 1");
    assert_eq!(sink.list(&query), source.list(&query), "{table}");
}

fn small_differences(source: &Store, sink: &Store) {
    let columns = [
        ("id", Type::Integer),
        ("name", Type::Varchar(20)),
        ("price", Type::Decimal(9, 2)),
        ("seen", Type::Timestamp(6)),
    ];
    let (at, later) = ("2024-02-29 10:00:00.123456", "2024-02-29 10:00:00.123457");
    let empty = Table::new("items", &columns).keyed(&["id"]);
    let right = empty.clone().with([
        ["1", "", "1.00", at],
        ["2", "case", "1.00", at],
        ["3", "space", "1.00", at],
        ["4", "sign", "19.99", at],
        ["5", "digit", "1.00", at],
        ["6", "left", "1.00", at],
        ["7", "right", "1.00", at],
        ["8", "same", "1.50", at],
        ["9", "missing", "1.00", at],
    ]);
    source.create(&right);
    sink.create(&empty.with([
        ["1", NULL, "1.00", at],
        ["2", "Case", "1.00", at],
        ["3", "space ", "1.00", at],
        ["4", "sign", "-19.99", at],
        ["5", "digit", "1.00", later],
        ["6", "right", "1.00", at],
        ["7", "left", "1.00", at],
        ["8", "same", "1.5", at],
        ["10", "extra", "1.00", at],
    ]));

    let found = differences(verify(source, sink, "items"));
    assert_eq!(counts(&found), [1, 1, 7]);
    let named = |example: &Value| {
        let columns: Vec<&Value> =
            example["columns"].as_array().unwrap().iter().map(|each| &each["column"]).collect();
        json!([example["kind"], example["key"][0][1], columns])
    };
    let differing = (1..).zip(["name", "name", "name", "price", "seen", "name", "name"]);
    let expected = [json!(["missing", "9", []]), json!(["extra", "10", []])]
        .into_iter()
        .chain(differing.map(|(id, column)| json!(["differing", id.to_string(), [column]])));
    assert_eq!(
        found["examples"].as_array().unwrap().iter().map(named).collect::<Vec<_>>(),
        expected.collect::<Vec<_>>()
    );

    verify(source, sink, "items").args(["--repair"]).succeeds().naming(&["id = 4", "price", "-19.99"]);
    sink.assert_holds(&right);
    verify(source, sink, "items").succeeds().naming(&["No difference"]);
}

fn adds_changes_and_deletes(source: &Store, sink: &Store) {
    create_people(source, sink);
    copy(source, sink, "people").mode("mirror").succeeds();
    sink.assert_holds(&new_people());
    assert_eq!(copy(source, sink, "people").mode("mirror").report()["tables"], json!([]));
    assert_eq!(sink.tables(), ["people"]);
}

fn multisets(source: &Store, sink: &Store) {
    let right = people(&[(1, "a"), (1, "a"), (1, "a"), (2, NULL)]).keyed(&[]);
    source.create(&right);
    sink.create(&people(&[(2, NULL), (1, "a"), (2, NULL), (2, NULL)]).keyed(&[]));
    assert_eq!(counts(&differences(verify(source, sink, "people"))), [2, 2, 0]);
    verify(source, sink, "people").args(["--repair"]).succeeds();
    sink.assert_holds(&right);
}

fn filtered(source: &Store, sink: &Store) {
    source.create(&people(&[(1, "new"), (11, "new"), (12, "new")]));
    for key in [&["id"][..], &[]] {
        sink.create(&people(&[(1, "old"), (2, "old"), (11, "old"), (13, "old")]).keyed(key));
        let filter = ["--where", "people.id > 10 -- recent"];
        assert_eq!(counts(&differences(verify(source, sink, "people").args(filter))), [1, 1, 1]);
        copy(source, sink, "people").mode("mirror").args(filter).succeeds();
        sink.assert_holds(&people(&[(1, "old"), (2, "old"), (11, "new"), (12, "new")]));
        sink.sql("DROP TABLE people");
    }
}

fn unique_values(source: &Store, sink: &Store) {
    both(source, sink, "CREATE TABLE t (id INTEGER PRIMARY KEY, code VARCHAR(9) UNIQUE)");
    source.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (4, 'c')");
    for old in ["(1, 'a'), (2, 'b'), (3, 'c')", "(1, 'b'), (2, 'a'), (3, 'c')"] {
        sink.sql(&format!("DELETE FROM t; INSERT INTO t VALUES {old}"));
        copy(source, sink, "t").mode("mirror").succeeds();
        assert_same(source, sink, "t");
    }
}

const FAMILY: &str = "CREATE TABLE parent (id INTEGER PRIMARY KEY, code VARCHAR(9) UNIQUE); \
    CREATE TABLE child (id INTEGER PRIMARY KEY, parent_id INTEGER, \
    FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE);";

fn foreign_keys(source: &Store, sink: &Store) {
    both(source, sink, FAMILY);
    source.sql("INSERT INTO parent VALUES (1, 'a'), (3, 'c'); INSERT INTO child VALUES (1, 1), (2, 3)");
    let schema = sink.schema();
    // The second time, the rows that stay have to give up their codes.
    for old in ["(1, 'a'), (2, 'b')", "(1, 'c'), (2, 'a')"] {
        sink.sql(&format!(
            "DELETE FROM child; DELETE FROM parent; INSERT INTO parent VALUES {old}; \
             INSERT INTO child VALUES (1, 1), (2, 2), (3, 2)"
        ));
        copy_all(source, sink).mode("mirror").succeeds();
        ["parent", "child"].iter().for_each(|table| assert_same(source, sink, table));
    }
    sink.assert_schema(&schema);
}

fn no_update_cascade(source: &Store, sink: &Store) {
    both(
        source,
        sink,
        "CREATE TABLE parent (id INTEGER PRIMARY KEY, code INTEGER UNIQUE); \
         CREATE TABLE child (id INTEGER PRIMARY KEY, code INTEGER, \
         FOREIGN KEY (code) REFERENCES parent (code) ON UPDATE CASCADE)",
    );
    source.sql("INSERT INTO parent VALUES (1, 20), (2, 10); INSERT INTO child VALUES (1, 10)");
    sink.sql("INSERT INTO parent VALUES (1, 10); INSERT INTO child VALUES (1, 10)");
    copy_all(source, sink).mode("mirror").succeeds();
    ["parent", "child"].iter().for_each(|table| assert_same(source, sink, table));
}

fn no_spelling_cascade(source: &Store, sink: &Store) {
    both(
        source,
        sink,
        "CREATE TABLE parent (code VARCHAR(9) PRIMARY KEY); \
         CREATE TABLE child (id INTEGER PRIMARY KEY, code VARCHAR(9), \
         FOREIGN KEY (code) REFERENCES parent (code) ON UPDATE CASCADE)",
    );
    source.sql("INSERT INTO parent VALUES ('A'); INSERT INTO child VALUES (1, 'a')");
    sink.sql("INSERT INTO parent VALUES ('a'); INSERT INTO child VALUES (1, 'a')");
    copy_all(source, sink).mode("mirror").succeeds();
    assert_eq!([sink.value("SELECT code FROM parent"), sink.value("SELECT code FROM child")], ["A", "a"]);
}

/// The parent cannot be deleted and inserted again, since that would lose its own column.
fn respelt_beside_own_columns(source: &Store, sink: &Store) {
    let tables = |text: &str, own: &str| {
        format!(
            "CREATE TABLE parent (code {text} PRIMARY KEY{own}); CREATE TABLE child (id INTEGER PRIMARY KEY, code {text}, \
             FOREIGN KEY (code) REFERENCES parent (code) ON UPDATE CASCADE);"
        )
    };
    source.sql(
        &(tables("VARCHAR(9)", "") + "INSERT INTO parent VALUES ('A'); INSERT INTO child VALUES (1, 'a')"),
    );
    let is_postgres = sink.family() == Family::Postgres;
    if is_postgres {
        sink.sql("CREATE EXTENSION citext");
    }
    let text = if is_postgres { "citext" } else { "VARCHAR(9)" };
    sink.sql(
        &(tables(text, ", own INTEGER")
            + "INSERT INTO parent VALUES ('a', 7); INSERT INTO child VALUES (1, 'a')"),
    );
    let mirror = copy_all(source, sink).mode("mirror");
    let _ = if is_postgres { mirror.fails_naming(&["respelt", "child"]) } else { mirror.succeeds() };
    let spelling = if is_postgres { "a" } else { "A" };
    assert_eq!(sink.list("SELECT parent.code, own, child.code FROM parent, child"), [spelling, "7", "a"]);

    source.sql("ALTER TABLE child ADD extra INTEGER");
    verify(source, sink, "").fails_naming(&["extra", "rename"]).assert_hides("--on-drift");
}

fn no_cascade(source: &Store, sink: &Store) {
    both(source, sink, FAMILY);
    source.sql("INSERT INTO parent VALUES (1, 'a')");
    sink.sql("INSERT INTO child VALUES (7, NULL)");
    for old in ["(1, 'x'), (2, 'b')", "(1, 'x'), (2, 'a')"] {
        sink.sql(&format!(
            "UPDATE child SET parent_id = NULL; DELETE FROM parent; INSERT INTO parent VALUES {old}; \
             UPDATE child SET parent_id = 2"
        ));
        copy(source, sink, "parent").mode("mirror").fails_naming(&["child"]);
        assert_eq!(sink.list("SELECT * FROM child"), ["7", "2"]);
        assert_eq!(sink.value("SELECT code FROM parent WHERE id = 1"), "x");
    }
}

fn self_reference(source: &Store, sink: &Store) {
    let create = "CREATE TABLE t (id INTEGER PRIMARY KEY, boss INTEGER, \
                  FOREIGN KEY (boss) REFERENCES t (id) ON DELETE CASCADE)";
    both(source, sink, create);
    source.sql("INSERT INTO t VALUES (5, NULL), (3, 5)");
    sink.sql("INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2)");
    copy(source, sink, "t").mode("mirror").succeeds();
    assert_same(source, sink, "t");
}

fn cased_keys(source: &Store, sink: &Store) {
    source
        .sql("CREATE TABLE t (name TEXT PRIMARY KEY, n INTEGER); INSERT INTO t VALUES ('Ann', 1), ('bo', 2)");
    let collation = if sink.family() == Family::Sqlite { "NOCASE" } else { "utf8mb4_general_ci" };
    sink.sql(&format!(
        "CREATE TABLE t (name VARCHAR(9) COLLATE {collation} PRIMARY KEY, n INTEGER); \
         INSERT INTO t VALUES ('ann', 1), ('bo', 2), ('cy', 3)"
    ));
    assert_eq!(counts(&differences(verify(source, sink, "t"))), [1, 2, 0]);
    copy(source, sink, "t").mode("mirror").succeeds();
    assert_same(source, sink, "t");

    source.sql("INSERT INTO t VALUES ('BO', 9)");
    copy(source, sink, "t").mode("mirror").fails_naming(&["duplicate key", "BO"]);
    assert_eq!(sink.list("SELECT * FROM t ORDER BY 1"), ["Ann", "1", "bo", "2"]);
}

fn missing_table(source: &Store, sink: &Store) {
    source.create(&new_people());
    copy_all(source, sink).succeeds();
    source.create(&people(&[]).named("empty"));
    source.create(&new_people().named("more"));
    verify(source, sink, "").finish().exited(3).naming(&[
        "does not exist",
        "4 rows missing",
        "2 of 3 tables",
    ]);
    assert_eq!(sink.tables(), ["people"]);
    verify(source, sink, "").args(["--repair"]).succeeds();
    sink.assert_holds(&new_people().named("more"));
    verify(source, sink, "").succeeds();
}

fn duplicates(source: &Store, sink: &Store) {
    source.create(&people(&[(1, "a"), (2, "b")]).keyed(&[]));
    sink.create(&people(&[(1, "a"), (1, "a"), (2, "b")]).keyed(&[]));
    let by_id = || verify(source, sink, "people").args(["--key", "id"]);
    let found = differences(by_id());
    assert_eq!((counts(&found), &found["duplicate_keys"]), ([0, 1, 0], &json!(1)));
    by_id().args(["--repair"]).succeeds();
    sink.assert_holds(&people(&[(1, "a"), (2, "b")]));
    source.insert(&people(&[(2, "c")]));
    by_id().args(["--repair"]).fails_naming(&["duplicate key", "id = 2"]);
}

fn mappings(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, email TEXT, old TEXT, secret TEXT); \
         INSERT INTO t VALUES (1, 'ann@example.org', 'a', 's'), (2, 'bo@example.org', 'b', 's')",
    );
    let mapped = |run: Run| run.args(["--rename-column", "old=new", "--exclude-column", "secret"]);
    let masked =
        |run: Run| mapped(run).args(["--mask", "email=hash"]).env("ROWFERRY_HASH_KEY", &"k3y".repeat(11));
    masked(copy(source, sink, "t")).succeeds();
    let right = sink.read("t");
    masked(verify(source, sink, "t")).succeeds();

    sink.sql("UPDATE t SET email = 'x' WHERE id = 1");
    masked(verify(source, sink, "t")).finish().exited(3).assert_hides("ann@");
    mapped(verify(source, sink, "t")).args(["--repair"]).fails_naming(&["masks"]);
    masked(verify(source, sink, "t"))
        .args(["--repair", "--where", "email > 'a'"])
        .fails_naming(&["filter", "masked"]);
    masked(verify(source, sink, "t")).args(["--repair"]).succeeds();
    sink.read("t").assert_equal(&right, &[Type::Text.rule(); 3], "the mended table");
}

fn losses(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1.23456789012345678901234)",
    );
    sink.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n DECIMAL(9,2))");
    let round = ["--allow", "round"];
    copy(source, sink, "t").args(round).succeeds();
    verify(source, sink, "t").args(round).succeeds();
    assert_eq!(differences(verify(source, sink, "t"))["unfit"][0]["column"], "n");
}

fn other_type(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int, b bytea); INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'a')",
    );
    copy(source, sink, "t").succeeds();
    sink.sql("UPDATE t SET n = 'zero' WHERE id = 1; UPDATE t SET b = 'a' WHERE id = 2");
    assert_eq!(counts(&differences(verify(source, sink, "t"))), [0, 0, 2]);
    verify(source, sink, "t").args(["--repair"]).succeeds();
    assert_eq!(sink.list("SELECT typeof(n) || typeof(b) FROM t"), ["integerblob"; 2]);
}

/// The planner believes what a function says of its rows.
fn huge(source: &Store, sink: &Store) {
    create_people(source, sink);
    source.sql("CREATE FUNCTION many() RETURNS SETOF people ROWS 1e9 LANGUAGE sql AS 'TABLE people'");
    sink.insert(&people(&[(5, "")]));
    let run = || verify(source, sink, "people").args(["--query", "SELECT * FROM many()"]);
    let found = differences(run());
    assert_eq!((counts(&found), &found["source_rows"]), ([2, 1, 1], &json!(4)));
    run().args(["--repair"]).succeeds();
    sink.assert_holds(&new_people());
    run().succeeds();
}

fn read_only(source: &Store, sink: &Store) {
    create_people(source, sink);
    let reader = sink.add_user("r3ader");
    sink.sql(&format!("GRANT SELECT ON people TO {}", reader.user));
    let run = || rowferry().args(["verify", &source.endpoint(""), &reader.to_string()]);
    assert_eq!(counts(&differences(run())), [3, 1, 1]);
    run().args(["--repair"]).fails_naming(&["INSERT"]);
}

fn large(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    source.analyze("bulky");
    copy(source, sink, "bulky").succeeds();
    sink.sql("DELETE FROM bulky WHERE id % 1000 = 1; UPDATE bulky SET filler = 'x' WHERE id % 100 = 0");
    sink.sql("INSERT INTO bulky VALUES (0, 'extra')");
    let versions =
        "SELECT md5(string_agg(xmin::text || ctid::text, '' ORDER BY id)) FROM bulky WHERE id % 100 > 1";
    let before = sink.value(versions);
    let report = copy(source, sink, "bulky").mode("mirror").report();
    assert_eq!((counts(&report["compared"][0]), &report["rows"]), ([12, 1, 120], &json!(132)));
    assert_eq!(sink.value(versions), before);
    sink.assert_holds(&bulky(1..=LARGE_ROW_COUNT));
}

fn ranges(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    source.analyze("bulky");
    copy(source, sink, "bulky").succeeds();
    let damage = "DELETE FROM bulky WHERE id % 1000 = 1; UPDATE bulky SET filler = 'x' WHERE id % 100 = 0; \
                  INSERT INTO bulky VALUES (-5, 'below'), (2100000000, 'above')";
    // The far key puts all the others into one range, which is too large to hold.
    for far_key in [None, Some(2_000_000_002)] {
        far_key.inspect(|key| both(source, sink, &format!("INSERT INTO bulky VALUES ({key}, 'far')")));
        sink.sql(damage);
        let found = differences(verify(source, sink, "bulky"));
        assert_eq!(counts(&found), [12, 2, 120]);
        assert_eq!(found["source_rows"], LARGE_ROW_COUNT + u32::from(far_key.is_some()));
        copy(source, sink, "bulky").mode("mirror").succeeds();
        assert_same(source, sink, "bulky");
    }
}

fn sifted(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    source.sql("ALTER TABLE bulky ADD price numeric DEFAULT 1.0, ADD tags text[] DEFAULT '{a}'");
    copy(source, sink, "bulky").succeeds();
    sink.sql("ALTER TABLE bulky ADD note text DEFAULT 'own'; INSERT INTO bulky VALUES (0, 'extra')");
    let content =
        "SELECT md5(string_agg((id, filler, price, tags)::text, '' ORDER BY id)) FROM bulky WHERE id > 0";
    let merge = |damage: &str| {
        sink.sql(damage);
        let report = copy(source, sink, "bulky").mode("incremental").report();
        assert_eq!((&report["rows"], &report["compared"]), (&json!(LARGE_ROW_COUNT), &json!([])));
        assert_eq!(sink.value(content), source.value(content));
        let kept = sink.value("SELECT count(*) FROM bulky WHERE note = 'own'");
        assert_eq!(kept, (LARGE_ROW_COUNT + 1).to_string());
        report["tables"][0]["bytes"].as_u64().unwrap() / 1000
    };
    let few = "DELETE FROM bulky WHERE id = 7; UPDATE bulky SET price = 1.00 WHERE id = 8; \
               UPDATE bulky SET tags = '{A}' WHERE id = 9";
    assert_eq!(merge(few), 3);
    assert_eq!(merge("SELECT 1"), 0);
    assert!(merge("UPDATE bulky SET price = 2") >= LARGE_ROW_COUNT.into());
}

fn sifted_across_engines(source: &Store, sink: &Store) {
    for store in [source, sink] {
        store.create(&bulky(1..=LARGE_ROW_COUNT));
        store.analyze("bulky");
    }
    source.sql("ALTER TABLE bulky ADD price decimal(9, 3) DEFAULT 1.004");
    sink.sql("ALTER TABLE bulky ADD price decimal(9, 2) DEFAULT 1");
    let merge = |mode: &str| {
        // MySQL's collation takes these for equal.
        sink.sql(
            "DELETE FROM bulky WHERE id = 7; UPDATE bulky SET filler = upper(filler) WHERE id = 8; \
             UPDATE bulky SET price = NULL WHERE id = 9",
        );
        let report = copy(source, sink, "bulky").mode(mode).args(["--allow=round"]).report();
        let table = &report["tables"][0];
        assert_eq!(
            (&table["rows"], &table["adjusted"][0]["count"]),
            (&json!(LARGE_ROW_COUNT), &json!(LARGE_ROW_COUNT))
        );
        let rows = "SELECT left(filler, 30) FROM bulky WHERE price < 2 ORDER BY id";
        assert!(sink.list(rows) == source.list(rows));
        table["bytes"].as_u64().unwrap() / 1000
    };
    assert_eq!([merge("incremental"), merge("overwrite")], [3, 3]);

    sink.sql(
        "ALTER TABLE bulky ADD note varchar(9) DEFAULT 'default'; UPDATE bulky SET note = 'own' WHERE id = 1",
    );
    merge("overwrite");
    assert_eq!(sink.list("SELECT DISTINCT note FROM bulky"), ["default"]);

    if sink.engine != Engine::Postgres {
        // This byte has no character, and so cannot be read.
        sink.sql("ALTER TABLE bulky MODIFY filler varchar(1000) CHARSET cp1250; UPDATE bulky SET filler = x'81' WHERE id = 5");
        merge("incremental");
    }
}

/// The key is not the first column, and the sink has its columns in another order.
fn sifted_by_key(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    source.sql("CREATE TABLE pairs (filler text, part integer, id integer, PRIMARY KEY (id, part))");
    source.sql("INSERT INTO pairs SELECT filler, id % 2, (id - id % 2) / 2 FROM bulky");
    source.analyze("pairs");
    sink.sql("CREATE TABLE pairs (part integer NOT NULL, id integer NOT NULL, filler text, PRIMARY KEY (id, part))");
    copy(source, sink, "pairs").succeeds();
    sink.sql(
        "DELETE FROM pairs WHERE id = 7 AND part = 1 OR id = 1 AND part = 0; \
         UPDATE pairs SET filler = 'own' WHERE id = 9; INSERT INTO pairs VALUES (7, 1, 'own')",
    );
    sink.analyze("pairs");
    let table = &copy(source, sink, "pairs").mode("missing").report()["tables"][0];
    assert_eq!((&table["rows"], table["bytes"].as_u64().unwrap() / 1000), (&json!(LARGE_ROW_COUNT), 2));
    assert_eq!(sink.list("SELECT id FROM pairs WHERE filler = 'own' ORDER BY id"), ["1", "9", "9"]);
    let others = "SELECT substr(filler, 1, 30) FROM pairs WHERE id <> 9 AND part < 2 ORDER BY id, part";
    assert!(sink.list(others) == source.list(others));
}

/// Copies a parent with a code, and a child that has enough rows to be cut into slices.
fn copy_coded(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE p (id int PRIMARY KEY, code text UNIQUE); INSERT INTO p VALUES (1, 'A');
         CREATE TABLE c (id int PRIMARY KEY, code text REFERENCES p (code) ON UPDATE CASCADE, filler text);
         INSERT INTO c SELECT n, CASE WHEN n <= 3 THEN 'A' END, repeat('x', 50) FROM generate_series(1, 2000) n; ANALYZE",
    );
    copy_all(source, sink).succeeds();
    sink.sql("ANALYZE");
}

fn disturbed(source: &Store, sink: &Store) {
    copy_coded(source, sink);
    let merge = || copy_all(source, sink).args(["--slice-rows=200"]).mode("incremental");
    source
        .sql("UPDATE p SET code = 'B'; INSERT INTO p VALUES (2, 'A'); UPDATE c SET code = 'A' WHERE id <= 3");
    merge().succeeds();
    assert_eq!(sink.list("SELECT code FROM c WHERE id <= 3"), ["A"; 3]);

    sink.sql(
        "ALTER TABLE c DROP CONSTRAINT c_code_fkey;
         CREATE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN UPDATE c SET code = 'spoilt' WHERE id = 1; RETURN NULL; END $$;
         CREATE TRIGGER spoil AFTER INSERT ON p FOR EACH ROW EXECUTE FUNCTION spoil()",
    );
    source.sql("INSERT INTO p VALUES (3, 'C')");
    merge().args(["--table=p", "--table=c", "--order=listed"]).succeeds();
    assert_eq!(sink.list("SELECT code FROM c WHERE id <= 3"), ["A"; 3]);
}

fn passed_on(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE s (id int PRIMARY KEY, code text UNIQUE, up text REFERENCES s (code) ON UPDATE CASCADE);
         INSERT INTO s VALUES (1, 'a')",
    );
    copy(source, sink, "s").succeeds();
    source.sql("UPDATE s SET code = 'old'; INSERT INTO s VALUES (2, 'a')");
    copy(source, sink, "s").mode("incremental").fails_naming(&["--mode mirror"]);
    copy(source, sink, "s").mode("mirror").succeeds();
    assert_eq!(sink.list("SELECT code FROM s ORDER BY id"), ["old", "a"]);
}

fn open_transaction(source: &Store, sink: &Store) {
    copy_coded(source, sink);
    for mode in ["incremental", "mirror"] {
        let before = ["--before-sql=BEGIN", "--before-sql=DELETE FROM c WHERE id < 10"];
        copy(source, sink, "c")
            .mode(mode)
            .args(before)
            .args(["--after-sql=COMMIT", "--slice-rows=200"])
            .succeeds();
        assert_eq!(sink.value("SELECT count(*) FROM c"), "2000");
    }
}
