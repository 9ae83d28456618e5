//! Runs that read only what may have changed, and lose nothing by it.

use rowferry_testkit::{
    Address, Engine, Family, Proxy, Run, Store, Topic, copy, replicadb, rowferry, wait_until,
};

const SOURCES: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];

pub fn register(topic: &mut Topic) {
    let (postgres, sqlite) = (&[Engine::Postgres], &[Engine::Sqlite]);
    for (source, sink) in [
        (Engine::Postgres, Engine::MySql),
        (Engine::MariaDb, Engine::Sqlite),
        (Engine::Sqlite, Engine::Postgres),
    ] {
        topic.routes("ties_and_nulls", &[source], &[sink], ties_and_nulls);
    }
    topic.routes("each_type", &[SOURCES, &[Engine::MySql]].concat(), sqlite, each_type);
    topic.routes("late_commit_is_waited_for", Engine::POSTGRES, sqlite, late_commit_is_waited_for);
    topic.routes("late_write_is_waited_for", Engine::MYSQL, sqlite, late_write_is_waited_for);
    topic.routes("prepared_transaction_is_waited_for", Engine::POSTGRES, sqlite, prepared_transaction);
    topic.routes("a_standby_looks_back", &[Engine::PostgresReplicated], sqlite, standby_looks_back);
    topic.routes("late_commit_is_looked_back_for", &[Engine::MariaDb], sqlite, looks_back);
    topic.routes("starts_again_when_it_must", sqlite, postgres, starts_again);
    topic.routes("kill_keeps_the_old_one", sqlite, postgres, kill_keeps_the_old_one);
    topic.routes("skipped_rows_hold_it_back", sqlite, postgres, skipped_rows);
    topic.routes("shards_keep_one_each", sqlite, sqlite, shards);
    topic.routes("state_stays_data", &[Engine::MariaDb], sqlite, state_stays_data);
    topic.routes("given_value", SOURCES, sqlite, given_value);
    topic.routes("refusals", sqlite, sqlite, refusals);
}

fn run(source: &Store, sink: &Store) -> Run {
    run_on(source, sink, "t")
}

/// On a MySQL server it may not list transactions, or those of other tests would hold its watermark back.
fn run_on(source: &Store, sink: &Store, tables: &str) -> Run {
    let run = if source.family() == Family::MySql {
        let user = source.address().database;
        source.sql(&format!(
            "CREATE USER IF NOT EXISTS {user} IDENTIFIED BY 'plain-password'; GRANT SELECT ON * TO {user}"
        ));
        let reader = Address { user, password: "plain-password".into(), ..source.address() };
        rowferry().args(["copy", &reader.to_string(), &sink.endpoint(""), "--table", tables])
    } else {
        copy(source, sink, tables)
    };
    run.args(["--watermark", "mark"])
}

/// The number of rows that the run read, and the watermark that it reports.
fn read(run: Run) -> (u64, String) {
    let report = run.report();
    (report["rows"].as_u64().unwrap(), report["tables"][0]["watermark"].as_str().unwrap_or_default().into())
}

fn create(source: &Store, mark_type: &str, rows: &str) {
    source.sql(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mark {mark_type}, note VARCHAR(20)); INSERT INTO t VALUES {rows}"
    ));
}

#[track_caller]
fn assert_in_step(source: &Store, sink: &Store) {
    let rows = "SELECT id, note FROM t ORDER BY id";
    assert_eq!(sink.query(rows), source.query(rows));
}

fn ties_and_nulls(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 10, 'a'), (2, 50000, 'b'), (3, NULL, 'c')");
    assert_eq!(read(run(source, sink)), (3, "50000".into()));
    source.sql(
        "INSERT INTO t VALUES (4, 50000, 'tie'), (5, 90000, 'new'); UPDATE t SET note = 'null' WHERE id = 3",
    );
    assert_eq!(read(run(source, sink)), (4, "90000".into()));
    assert_in_step(source, sink);
    assert_eq!(read(run(source, sink)), (2, "90000".into()));
}

/// Neighbouring values, which any loss of precision or shift of zone would confuse.
fn each_type(source: &Store, sink: &Store) {
    let moments =
        ["'2020-03-29 02:30:00.000001'", "'2020-03-29 02:30:00.000002'", "'2020-03-29 02:30:00.000003'"];
    let mut cases = vec![
        ("BIGINT", ["9007199254740992", "9007199254740993", "9007199254740994"]),
        ("DATE", ["'2020-02-28'", "'2020-02-29'", "'2020-03-01'"]),
        ("VARCHAR(9)", ["'a''1'", "'a''2'", "'a''3'"]),
    ];
    let decimals = ["1.00000000000000000001", "1.00000000000000000002", "1.00000000000000000003"];
    let floats = ["1.1", "1.1000001", "1.1000002"];
    cases.extend(match source.family() {
        Family::Postgres => {
            vec![("TIMESTAMP", moments), ("TIMESTAMPTZ", moments), ("NUMERIC", decimals), ("REAL", floats)]
        }
        Family::MySql => {
            vec![
                ("DATETIME(6)", moments),
                ("TIMESTAMP(6) NULL", moments),
                ("DECIMAL(30,20)", decimals),
                ("FLOAT", floats),
            ]
        }
        _ => vec![("TEXT", moments), ("REAL", floats)],
    });
    let each = |statement: &dyn Fn(usize, &str, [&str; 3]) -> String| {
        let statements = cases.iter().enumerate().map(|(n, (name, values))| statement(n, name, *values));
        source.sql(&statements.collect::<String>());
    };
    let rows_read = || {
        let report = run_on(source, sink, "t*").args(["--look-back", "0"]).report();
        report["tables"]
            .as_array()
            .unwrap()
            .iter()
            .map(|table| table["rows"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    each(&|n, name, [first, second, _]| {
        format!(
            "CREATE TABLE t{n} (id INTEGER PRIMARY KEY, mark {name}); INSERT INTO t{n} VALUES (1, {first}), (2, {second});"
        )
    });
    assert_eq!(rows_read(), vec![2; cases.len()]);
    each(&|n, _, [_, second, third]| format!("INSERT INTO t{n} VALUES (3, {second}), (4, {third});"));
    assert_eq!(rows_read(), vec![3; cases.len()]);
    for n in 0..cases.len() {
        assert_eq!(sink.list(&format!("SELECT id FROM t{n} ORDER BY id")), ["1", "2", "3", "4"]);
    }
}

/// The late transaction has fixed its `now()`, and has written nothing while two runs go by.
fn late_commit_is_waited_for(source: &Store, sink: &Store) {
    create(source, "TIMESTAMPTZ NOT NULL", "(1, '2001-01-01', 'old'), (2, '2002-01-01', 'old')");
    run(source, sink).succeeds();
    let open = || {
        source.value(
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'",
        )
    };
    let (mut late, mut later) = (source.session(), source.session());
    late.send("BEGIN");
    wait_until("the transaction is open", || open() == "1");
    source.sql("INSERT INTO t VALUES (3, now(), 'overtakes')");
    run(source, sink).succeeds();
    later.send("BEGIN");
    wait_until("both are open", || open() == "2");
    source.sql("INSERT INTO t VALUES (4, now(), 'overtakes')");
    run(source, sink).succeeds();
    late.send("INSERT INTO t VALUES (5, now(), 'late'); COMMIT");
    wait_until("it has committed", || source.value("SELECT count(*) FROM t") == "5");
    assert_eq!(read(run(source, sink)).0, 4);
    assert_in_step(source, sink);

    // The first value has become safe although another transaction is still open.
    later.send("INSERT INTO t VALUES (6, now(), 'later'); COMMIT");
    wait_until("it has committed", || source.value("SELECT count(*) FROM t") == "6");
    assert_eq!(read(run(source, sink)).0, 3);
    assert_in_step(source, sink);
}

/// The late value lies further back than the look-back reaches.
fn late_write_is_waited_for(source: &Store, sink: &Store) {
    let run = || copy(source, sink, "t").args(["--watermark", "mark"]);
    create(source, "INTEGER", "(1, 10, 'old')");
    let mut late = source.session();
    late.send("BEGIN; INSERT INTO t VALUES (2, 20, 'late')");
    let dirty_count = "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT count(*) FROM t";
    wait_until("it has written", || source.value(dirty_count) == "2");
    source.sql("INSERT INTO t VALUES (3, 50000, 'overtakes')");
    run().succeeds().naming(&["still open"]);
    late.send("COMMIT");
    wait_until("it has committed", || source.value("SELECT count(*) FROM t") == "3");
    run().succeeds();
    assert_in_step(source, sink);
    wait_until("the watermark has moved", || read(run()).0 == 1);
    source.sql("INSERT INTO t VALUES (4, 49500, 'looked back for')");
    run().succeeds();
    assert_in_step(source, sink);
}

fn prepared_transaction(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 10, 'old')");
    run(source, sink).succeeds();
    let name = source.address().database;
    source.sql(&format!("BEGIN; INSERT INTO t VALUES (2, 20, 'late'); PREPARE TRANSACTION '{name}'"));
    let outcomes = [50_000, 90_000].map(|mark| {
        source.sql(&format!("INSERT INTO t VALUES ({mark}, {mark}, 'overtakes')"));
        run(source, sink).finish()
    });
    // Until then the database could not be dropped.
    source.sql(&format!("COMMIT PREPARED '{name}'"));
    outcomes.into_iter().for_each(|outcome| drop(outcome.exited(0)));
    run(source, sink).succeeds();
    assert_in_step(source, sink);
    assert_eq!(read(run(source, sink)), (1, "90000".into()));
}

/// A standby cannot see the transactions that are open on its primary.
fn standby_looks_back(source: &Store, sink: &Store) {
    let from_standby = || {
        let position = source.value("SELECT pg_current_wal_lsn()");
        let has_replayed =
            format!("SELECT count(*) FROM pg_stat_replication WHERE replay_lsn >= '{position}'");
        wait_until("the standby has caught up", || source.value(&has_replayed) == "1");
        let url = source.standby_address().to_string();
        read(rowferry().args(["copy", &url, &sink.endpoint("t"), "--table=t", "--watermark=mark"]))
    };
    create(source, "INTEGER", "(1, 10, 'old'), (2, 50000, 'overtakes')");
    assert_eq!(from_standby(), (2, "50000".into()));
    source.sql("INSERT INTO t VALUES (3, 49500, 'late')");
    assert_eq!(from_standby(), (2, "50000".into()));
    assert_in_step(source, sink);
}

/// A date in the future must not become the watermark either.
fn looks_back(source: &Store, sink: &Store) {
    create(
        source,
        "DATETIME",
        "(1, '2020-01-01 09:00', 'old'), (2, '2020-01-01 12:00', 'a'), (3, '2050-01-01', 'b')",
    );
    assert_eq!(read(run(source, sink)), (3, "2020-01-01 12:00:00".into()));
    source.sql("INSERT INTO t VALUES (4, '2020-01-01 11:51', 'late')");
    assert_eq!(read(run(source, sink)).0, 3);
    assert_in_step(source, sink);
    source.sql("INSERT INTO t VALUES (5, '2020-01-01 10:30', 'very late')");
    assert_eq!(read(run(source, sink).args(["--look-back", "2h"])).0, 4);
    assert_in_step(source, sink);
}

fn starts_again(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 10, 'a'), (2, 50000, 'b')");
    run(source, sink).succeeds();
    for (store, change) in [
        (sink, "DROP TABLE t"),
        (sink, "DELETE FROM t"),
        (source, "UPDATE t SET mark = id, note = 'restored'"),
    ] {
        store.sql(change);
        assert_eq!(read(run(source, sink)).0, 2, "after {change}");
        assert_in_step(source, sink);
    }
    source.sql("UPDATE t SET note = 'changed'");
    assert_eq!(read(copy(source, sink, "t").args(["--watermark", "id", "--look-back", "0"])).0, 2);
    assert_in_step(source, sink);
}

fn kill_keeps_the_old_one(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(0, 0, 'first')");
    run(source, sink).succeeds();
    source.sql(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) \
         INSERT INTO t SELECT i, i, 'second' FROM n",
    );
    let proxy = Proxy::new(sink).holding_after(200_000);
    let arguments =
        ["copy", &source.endpoint("t"), &proxy.address.to_string(), "--table", "t", "--watermark", "mark"];
    let mut running = rowferry().args(arguments).start();
    running.wait_until("rows are on their way", || proxy.is_holding());
    running.signal("KILL");
    running.finish();
    proxy.cut();
    assert_eq!(read(run(source, sink)), (20_001, "20000".into()));
    assert_in_step(source, sink);
}

fn skipped_rows(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 10, 'a')");
    run(source, sink).succeeds();
    sink.sql("ALTER TABLE t ADD CONSTRAINT picky CHECK (note <> 'bad')");
    source.sql("INSERT INTO t VALUES (2, 20, 'bad'), (3, 90000, 'good')");
    let skipping = run(source, sink).args(["--on-error", "skip-row", "--rejects", &sink.path("rejects")]);
    skipping.finish().exited(3).naming(&["watermark stays"]);
    sink.sql("ALTER TABLE t DROP CONSTRAINT picky");
    run(source, sink).succeeds();
    assert_in_step(source, sink);
}

fn shards(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE east (id INTEGER PRIMARY KEY, mark INTEGER); INSERT INTO east VALUES (1, 1), (2, 2);
         CREATE TABLE west (id INTEGER PRIMARY KEY, mark INTEGER); INSERT INTO west VALUES (11, 100), (12, 200)",
    );
    let both = || copy(source, sink, "*=t").args(["--watermark", "mark", "--look-back", "0"]);
    assert_eq!(read(both()).0, 4);
    source.sql("INSERT INTO east VALUES (3, 3)");
    assert_eq!(read(both()), (3, "main.east: 3, main.west: 200".into()));
    assert_eq!(sink.list("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "11", "12"]);
}

fn state_stays_data(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 777, 'a')");
    run(source, sink).succeeds();
    let state = sink.value("SELECT name FROM sqlite_schema WHERE name GLOB '_rowferry_state*'");
    sink.sql(&format!(
        "UPDATE {state} SET content = replace(content, '777', '0 OR 1=1') WHERE entry = 'watermark'"
    ));
    run(source, sink).fails_naming(&["damaged", "reset"]);
}

/// ReplicaDB's form is strictly above the value, inside the filter, and stores nothing.
fn given_value(source: &Store, sink: &Store) {
    create(
        source,
        "DECIMAL(9,2)",
        "(1, 1, 'a'), (2, 9.5, 'a'), (3, 10.25, 'b'), (4, 99, 'c'), (5, NULL, 'a')",
    );
    sink.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, mark NUMERIC, note TEXT)");
    let above = |value: &str| {
        let run = replicadb(source, "t", sink, "t").mode("incremental");
        run.args(["--source-where", "note = 'a' OR note = 'b'", "--incremental-watermark-column", "MARK"])
            .args(["--incremental-watermark-value", value])
    };
    above("9.5").succeeds().naming(&["10.25"]);
    above("500").succeeds().naming(&["500"]);
    above("0 OR 1=1").fails_naming(&["not a value", "mark"]);
    above("0").args(["--source-columns", "id, note"]).fails_naming(&["mark", "selected"]);
    assert_eq!(sink.list("SELECT id FROM t"), ["3"]);
    assert_eq!(sink.tables(), ["t"]);
}

fn refusals(source: &Store, sink: &Store) {
    create(source, "INTEGER", "(1, 10, 'a')");
    for mode in ["complete", "complete-atomic", "append", "mirror"] {
        run(source, sink).mode(mode).fails_naming(&["watermark", mode]);
    }
    run(source, sink).args(["--query", "SELECT * FROM t"]).fails_naming(&["watermark", "query"]);
    run(source, sink).args(["--look-back", "5m"]).fails_naming(&["look-back", "whole number"]);
    copy(source, sink, "t").args(["--watermark", "absent"]).fails_naming(&["watermark", "absent"]);
    copy(source, sink, "t").args(["--watermark", "note"]).fails_naming(&["late", "--look-back 0"]);
    run(source, sink).args(["--mask", "mark=null"]).fails_naming(&["watermark", "masked"]);
    let file = source.write_file("t.csv", "id,mark\n1,2\n");
    for ends in [[file, sink.endpoint("t")], [source.endpoint("t"), source.path("out.csv")]] {
        let run = rowferry().args(["copy"]).args(ends).args(["--table", "t", "--watermark", "mark"]);
        run.fails_naming(&["watermark", "file"]);
    }
    source.sql("INSERT INTO t VALUES (2, 'soon', 'b')");
    run(source, sink).fails_naming(&["numbers and text"]);
    assert!(sink.tables().is_empty());
}
