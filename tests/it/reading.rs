//! Isolation, locking, slices, tables without keys, and catalogs of many tables.

use std::fs::File;

use rowferry_testkit::{Engine, Family, Proxy, Run, Store, Topic, copy, rowferry};

use crate::fixtures::bulky;

const SOURCES: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite];

pub fn register(topic: &mut Topic) {
    let (postgres, sqlite) = (&[Engine::Postgres], &[Engine::Sqlite]);
    topic.routes("isolation_levels", SOURCES, sqlite, isolation_levels);
    topic.routes("uncommitted_rows", &[Engine::MariaDb], sqlite, uncommitted_rows);
    topic.routes("locking_keeps_writers_out", SOURCES, postgres, locking);
    topic.routes("keyless_limit", &[Engine::MariaDb], sqlite, keyless_limit);
    topic.routes("slices_by_a_unique_key", SOURCES, postgres, slices_by_a_unique_key);
    topic.routes("index_hints", &[Engine::MariaDbPlain], sqlite, index_hints);
    topic.routes("unreadable_table", &[Engine::Postgres, Engine::MariaDb, Engine::MySql], sqlite, unreadable);
    topic.routes("mixed_engines_share_readers", &[Engine::MariaDb, Engine::MySql], postgres, mixed_engines);
    topic.routes("temporary_table", postgres, sqlite, temporary_table);
    topic.each("several_tables_within_one_file", sqlite, within_one_file);
    topic.routes("pipeline_lock_outlasts_commits", postgres, sqlite, pipeline_lock);
}

fn small(source: &Store, name: &str) {
    source.sql(&format!(
        "CREATE TABLE {name} (id INTEGER PRIMARY KEY); INSERT INTO {name} VALUES (1), (2), (3)"
    ));
}

fn everything(source: &str, sink: &Store) -> Run {
    rowferry().args(["copy", source, &sink.endpoint("")])
}

fn isolation_levels(source: &Store, sink: &Store) {
    small(source, "t");
    for level in ["read-uncommitted", "read-committed", "repeatable-read", "serializable"] {
        copy(source, sink, &format!("t=\"{level}\"")).args(["--isolation", level]).succeeds();
        assert_eq!(sink.value(&format!("SELECT sum(id) FROM \"{level}\"")), "6");
    }
    let sliced = copy(source, sink, "t").args(["--isolation", "read-committed", "--slice-rows", "1"]);
    sliced.fails_naming(&["--slice-rows", "read-committed"]);
}

fn uncommitted_rows(source: &Store, sink: &Store) {
    small(source, "t");
    let mut writer = source.session();
    writer.send("BEGIN; INSERT INTO t VALUES (4)");
    rowferry_testkit::wait_until("the row is there", || {
        source
            .sql("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT sum(id) FROM t")
            .contains("10")
    });
    for (level, sum) in [("read-uncommitted", "10"), ("read-committed", "6"), ("snapshot", "6")] {
        copy(source, sink, "t").mode("complete").args(["--isolation", level]).succeeds();
        assert_eq!(sink.value("SELECT sum(id) FROM t"), sum, "{level}");
    }
}

/// The rate limit keeps the first table being read until the run is stopped.
fn locking(source: &Store, sink: &Store) {
    source.create(&bulky(1..=1000));
    small(source, "other");
    let patience = match source.family() {
        Family::Postgres => "SET lock_timeout = '50ms'",
        Family::MySql => "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1",
        _ => "PRAGMA busy_timeout = 0",
    };
    if source.family() == Family::Sqlite {
        source.sql("PRAGMA journal_mode = WAL");
    }
    let can_write = |table| source.try_sql(&format!("{patience}; DELETE FROM {table} WHERE id = 0")).is_ok();
    for locking in ["each-table", "all-tables"] {
        let run = || everything(&source.endpoint(""), sink).mode("complete").args(["--locking", locking]);
        let mut running = run().args(["--order", "listed", "--max-rate", "1000"]).start();
        running.wait_until("writers are kept out", || !can_write("bulky"));
        assert_eq!(can_write("other"), locking == "each-table" && source.engine.is_server());
        running.signal("INT");
        running.finish().exited(2);
        run().succeeds();
        assert!(can_write("bulky"));
        sink.assert_holds(&bulky(1..=1000));
    }
    copy(source, sink, "q")
        .args(["--query", "SELECT 1", "--locking", "all-tables"])
        .fails_naming(&["--locking"]);
}

fn keyless_limit(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE bare (id INTEGER UNIQUE); INSERT INTO bare VALUES (1), (2), (3);
         CREATE TABLE keyed (id INTEGER NOT NULL UNIQUE); INSERT INTO keyed VALUES (1), (2), (3)",
    );
    copy(source, sink, "bare").args(["--max-keyless-rows", "2"]).fails_naming(&["bare", "more than 2 rows"]);
    for (table, most) in [("bare", "3"), ("keyed", "2")] {
        copy(source, sink, table).args(["--max-keyless-rows", most]).succeeds();
        assert_eq!(sink.value(&format!("SELECT count(*) FROM {table}")), "3");
    }
}

/// The table has never been analysed, and is too small to be cut by address.
fn slices_by_a_unique_key(source: &Store, sink: &Store) {
    let rows: Vec<String> = (1..=40).map(|id| format!("({id})")).collect();
    source.sql(&format!(
        "CREATE TABLE t (id INTEGER NOT NULL UNIQUE); INSERT INTO t VALUES {}",
        rows.join(", ")
    ));
    copy(source, sink, "t").args(["--slice-rows", "10", "-j", "2"]).succeeds();
    assert_eq!(sink.value("SELECT sum(id) FROM t"), "820");
    assert_eq!(
        sink.list("SELECT count(*) FROM t GROUP BY xmin::text"),
        ["10"; 4],
        "one commit for each slice"
    );
}

fn index_hints(source: &Store, sink: &Store) {
    small(source, "t");
    for (flags, is_hinted) in [(&[][..], true), (&["--no-index-hints"], false)] {
        let proxy = Proxy::new(source);
        everything(&proxy.address.to_string(), sink)
            .mode("complete")
            .args(["--slice-rows", "1"])
            .args(flags)
            .succeeds();
        assert!(proxy.saw("`id` >= 2"));
        assert_eq!(proxy.saw("FORCE INDEX"), is_hinted);
        assert_eq!(sink.value("SELECT sum(id) FROM t"), "6");
    }
}

fn unreadable(source: &Store, sink: &Store) {
    ["closed", "open"].iter().for_each(|name| small(source, name));
    let reader = source.add_user("readers password");
    source.sql(&format!("GRANT SELECT ON open TO {0}; GRANT INSERT ON closed TO {0}", reader.user));
    if source.family() == Family::Postgres {
        source.sql("CREATE SCHEMA private; CREATE TABLE private.secret (id integer)");
    }
    everything(&reader.to_string(), sink).fails_naming(&["denied"]);
    everything(&reader.to_string(), sink)
        .args(["--on-error", "next-table"])
        .finish()
        .exited(3)
        .naming(&["closed"]);
    assert_eq!(sink.list("SELECT id FROM open ORDER BY id"), ["1", "2", "3"]);
}

fn mixed_engines(source: &Store, sink: &Store) {
    source.create(&bulky(1..=100).keyed(&["id"]));
    source.sql(
        "CREATE TABLE old (id INTEGER PRIMARY KEY) ENGINE=MyISAM; INSERT INTO old VALUES (1), (2), (50), (90);
         CREATE TABLE nothing (id INTEGER)",
    );
    let run =
        everything(&source.endpoint(""), sink).args(["--slice-rows", "2", "-j", "3", "--order", "listed"]);
    let report = run.report();
    let readers: Vec<_> =
        report["tables"].as_array().unwrap().iter().map(|table| &table["readers"]).collect();
    assert_eq!(readers, [3, 1, 1], "only a table with snapshots may be sliced: {report}");
    sink.assert_holds(&bulky(1..=100));
    assert_eq!(sink.value("SELECT sum(id) FROM old"), "143");
}

fn temporary_table(source: &Store, sink: &Store) {
    small(source, "t");
    let mut owner = source.session();
    owner.send("CREATE TEMPORARY TABLE scratch (id integer)");
    rowferry_testkit::wait_until("it exists", || {
        !source.list("SELECT 1 FROM pg_class WHERE relname = 'scratch'").is_empty()
    });
    everything(&source.endpoint(""), sink)
        .args(["--with-temporary"])
        .fails_naming(&["scratch", "another session"]);
}

fn within_one_file(store: &Store) {
    store.create(&bulky(1..=10_000).keyed(&["id"]));
    small(store, "t");
    copy(store, store, "*=*_copy").args(["--slice-rows", "1000"]).succeeds();
    store.assert_holds(&bulky(1..=10_000).named("bulky_copy"));
    assert_eq!(store.list("SELECT id FROM t_copy ORDER BY id"), ["1", "2", "3"]);
}

/// SQLite's own lock is free here, as it is between two commits of a run.
fn pipeline_lock(source: &Store, sink: &Store) {
    source.create(&bulky(1..=1000));
    let lock_files = || {
        let entries = std::fs::read_dir(sink.path("")).unwrap().map(|entry| entry.unwrap().path());
        entries.filter(|path| path.to_string_lossy().contains("_rowferry_")).collect::<Vec<_>>()
    };
    let mut running = copy(source, sink, "bulky").args(["--max-rate", "1000"]).start();
    let is_held = |path| File::open(path).is_ok_and(|file| file.try_lock().is_err());
    running.wait_until("the run has its lock", || lock_files().into_iter().any(is_held));
    running.signal("KILL");
    running.finish();

    let held = File::open(&lock_files()[0]).unwrap();
    held.lock().unwrap();
    let log = sink.path("run.log");
    let mut running = copy(source, sink, "bulky").args(["--log-file", &log]).start();
    running.wait_until("it waits", || {
        std::fs::read_to_string(&log).is_ok_and(|log| log.contains("another run"))
    });
    drop(held);
    running.finish().exited(0);
    sink.assert_holds(&bulky(1..=1000));
    assert!(lock_files().is_empty());
}
