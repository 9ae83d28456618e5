//! Starting, grouping, resuming and ending a pipeline, and changing its tables.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rowferry_testkit::{Engine, Family, Proxy, Run, Store, Topic, between, catch_up, rowferry};

use super::{SINKS, SOURCES, listed};

const ITEMS: &str = "SELECT id, name FROM items ORDER BY id";

fn items(source: &Store) {
    source.sql("CREATE TABLE items (id int PRIMARY KEY, name varchar(20)); INSERT INTO items VALUES (1, 'a'), (2, 'b')");
}

fn insert(table: &str, ids: std::ops::Range<usize>) -> String {
    format!(
        "INSERT INTO {table} (id) VALUES {};",
        ids.map(|id| format!("({id})")).collect::<Vec<_>>().join(", ")
    )
}

fn sync(source: &Store, sink: &Store) -> Run {
    catch_up("sync", source, sink)
}

pub fn register(topic: &mut Topic) {
    topic.routes(
        "hints_say_when_a_name_is_needed",
        &[Engine::Postgres],
        &[Engine::Sqlite],
        hints_about_names,
    );
    topic.routes("sync_copies_and_then_follows", SOURCES, SINKS, sync_copies_and_then_follows);
    topic.routes("replicate_takes_only_changes", SOURCES, &[Engine::Postgres], replicate_takes_only_changes);
    topic.routes(
        "groups_never_split_a_transaction",
        SOURCES,
        &[Engine::Sqlite],
        groups_never_split_a_transaction,
    );
    topic.routes("a_signal_ends_a_stream_well", SOURCES, &[Engine::Postgres], a_signal_ends_a_stream_well);
    topic.routes(
        "a_cut_connection_is_made_again",
        SOURCES,
        &[Engine::Postgres],
        a_cut_connection_is_made_again,
    );
    topic.routes("tables_are_added_and_copied_afresh", SOURCES, SINKS, tables_are_added_and_copied_afresh);
    topic.routes("new_and_dropped_tables_are_followed", SOURCES, &[Engine::Postgres], new_and_dropped_tables);
    topic.routes(
        "keys_wait_for_a_resumed_snapshot",
        SOURCES,
        &[Engine::Postgres],
        keys_wait_for_a_resumed_snapshot,
    );
    topic.routes("a_mirror_starts_a_sync", SOURCES, &[Engine::Postgres], a_mirror_starts_a_sync);
    topic.routes("a_refused_value_stops_or_is_skipped", SOURCES, &[Engine::MariaDb], a_refused_value);
    topic.routes(
        "a_start_that_fails_leaves_nothing",
        &[Engine::Postgres],
        &[Engine::Sqlite],
        a_start_that_fails,
    );
    topic.routes(
        "status_and_reset",
        &[Engine::Postgres],
        &[Engine::Postgres, Engine::Sqlite],
        status_and_reset,
    );
    topic.routes(
        "an_alteration_inside_a_transaction",
        &[Engine::Postgres],
        SINKS,
        an_alteration_inside_a_transaction,
    );
    topic.routes("a_file_names_the_type", &[Engine::MariaDb], &[Engine::Sqlite], |source, sink| {
        items(source);
        let [from, to] = [source, sink].map(|store| store.endpoint(""));
        let file = sink
            .write_file("p.toml", format!("type = 'sync'\nsource = '{from}'\nsink = '{to}'\ngroup-ops = 5"));
        rowferry().args(["run", &file, "--until-idle"]).succeeds();
        source.sql("DELETE FROM items WHERE id = 1");
        rowferry().args(["run", &file, "--until-idle"]).succeeds();
        assert_eq!(listed(sink, ITEMS), "2,b");
        rowferry().args(["status", &file]).succeeds().naming(&["streaming"]);
    });
}

fn sync_copies_and_then_follows(source: &Store, sink: &Store) {
    items(source);
    assert_eq!(sync(source, sink).report()["snapshots"][0]["rows"], 2);
    source.sql("INSERT INTO items VALUES (3, 'c'); UPDATE items SET id = 9 WHERE id = 1; DELETE FROM items WHERE id = 2");
    let report = sync(source, sink).report();
    assert_eq!(listed(sink, ITEMS), "3,c 9,a");
    assert_eq!((&report["transactions"], &report["changes"]["updates"]), (&3.into(), &1.into()));
    assert_eq!(sync(source, sink).report()["transactions"], 0);
    catch_up("audit", source, sink).fails_naming(&["began as sync", "--name"]);
}

fn replicate_takes_only_changes(source: &Store, sink: &Store) {
    items(source);
    catch_up("replicate", source, sink).succeeds();
    assert_eq!(listed(sink, ITEMS), "");
    source.sql("INSERT INTO items VALUES (3, 'c'); UPDATE items SET name = 'x' WHERE id = 1");
    source.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (7)");
    assert_eq!(catch_up("replicate", source, sink).report()["changes"]["missing"], 1);
    assert_eq!((listed(sink, ITEMS), listed(sink, "SELECT id FROM later")), ("1,x 3,c".into(), "7".into()));
    catch_up("replicate", source, sink).mode("complete").fails_naming(&["does not take --mode"]);
}

fn groups_never_split_a_transaction(source: &Store, sink: &Store) {
    items(source);
    sync(source, sink).succeeds();
    let mut next = 10;
    for (options, sink_transactions) in
        [(&[][..], 2), (&["--group-ops", "1"], 4), (&["--group-ops", "600"], 2)]
    {
        for count in [200, 400, 500, 100] {
            source.sql(&insert("items", next..next + count));
            next += count;
        }
        let report = sync(source, sink).args(options).report();
        assert_eq!(
            (&report["transactions"], &report["sink_transactions"]),
            (&4.into(), &sink_transactions.into())
        );
    }
    assert_eq!(sink.value("SELECT count(*) FROM items"), "3602");
}

fn a_signal_ends_a_stream_well(source: &Store, sink: &Store) {
    items(source);
    sync(source, sink).succeeds();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut run = between("sync", source, sink).args(["--metrics", &address]).start();
    source.sql("INSERT INTO items VALUES (3, 'c')");
    run.wait_until("the metrics count the insert", || {
        let mut page = String::new();
        if let Ok(mut server) = TcpStream::connect(&address) {
            drop(
                server
                    .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
                    .and_then(|()| server.read_to_string(&mut page)),
            );
        }
        page.contains("op=\"insert\"} 1\n")
    });
    assert_eq!(listed(sink, ITEMS), "1,a 2,b 3,c");
    between("status", source, sink).succeeds().naming(&["is running", "streaming", "Lag"]);
    between("reset", source, sink).fails_naming(&["is running"]);
    run.signal("TERM");
    let outcome = run.finish().exited(0);
    if source.family() == Family::Postgres {
        outcome.naming(&["slot", "rowferry reset"]);
    }
}

fn a_cut_connection_is_made_again(source: &Store, sink: &Store) {
    items(source);
    let proxies = [source, sink].map(Proxy::new);
    let [from, to] = proxies.each_ref().map(|proxy| proxy.address.to_string());
    let mut run = rowferry().args(["sync", &from, &to]).start();
    for (proxy, id) in proxies.iter().zip(3..) {
        source.sql(&insert("items", id..id + 1));
        run.wait_until("the row arrives", || {
            sink.tables().contains(&"items".into())
                && sink.value("SELECT count(*) FROM items") == id.to_string()
        });
        proxy.cut();
    }
    source.sql("DELETE FROM items WHERE id < 4");
    run.wait_until("the delete arrives", || listed(sink, ITEMS) == "4,NULL");
}

fn tables_are_added_and_copied_afresh(source: &Store, sink: &Store) {
    items(source);
    source.sql("CREATE TABLE parts (id int PRIMARY KEY, item int, FOREIGN KEY (item) REFERENCES items (id)); INSERT INTO parts VALUES (1, 1)");
    let both = || sync(source, sink).args(["--name", "shop", "--table", "items", "--table", "parts"]);
    sync(source, sink).args(["--name", "shop", "--table", "items"]).succeeds();
    sink.sql("UPDATE items SET name = 'mine' WHERE id = 2");
    source.sql("INSERT INTO items VALUES (3, 'c'); INSERT INTO parts VALUES (2, 3)");
    both().succeeds();
    assert_eq!(
        (listed(sink, ITEMS), listed(sink, "SELECT * FROM parts ORDER BY id")),
        ("1,a 2,mine 3,c".into(), "1,1 2,3".into())
    );
    assert!(
        sink.schema().iter().any(|line| line.to_lowercase().contains("references")),
        "{:?}",
        sink.schema()
    );

    source.sql("INSERT INTO items VALUES (4, 'd')");
    let report = both().args(["--recopy", "items"]).report();
    assert_eq!((&report["changes"]["copied"], &report["changes"]["inserts"]), (&4.into(), &0.into()));
    assert_eq!(
        (listed(sink, ITEMS), sink.value("SELECT count(*) FROM parts")),
        ("1,a 2,b 3,c 4,d".into(), "2".into())
    );
    both().args(["--recopy", "nothing"]).fails_naming(&["nothing"]);
}

fn new_and_dropped_tables(source: &Store, sink: &Store) {
    items(source);
    let mut run = between("sync", source, sink).start();
    run.wait_until("the snapshot arrives", || sink.tables().contains(&"items".into()));
    source.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (7)");
    run.wait_until("the new table arrives", || {
        sink.tables().contains(&"later".into()) && listed(sink, "SELECT id FROM later") == "7"
    });
    drop(run);
    source.sql("INSERT INTO later VALUES (8); DROP TABLE later");
    sync(source, sink).succeeds().naming(&["dropped", "kept"]);
    assert_eq!(listed(sink, "SELECT id FROM later ORDER BY id"), "7 8");
    source.sql("CREATE TABLE later (id int PRIMARY KEY, more int); INSERT INTO later VALUES (1, 2)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id, more FROM later"), "1,2");
    source.sql("DROP TABLE later");
    sync(source, sink).args(["--follow-drops"]).succeeds();
    assert!(!sink.tables().contains(&"later".into()));
}

/// The parent is copied, the child fails, and by the next run the child refers to a parent that came in between.
fn keys_wait_for_a_resumed_snapshot(source: &Store, sink: &Store) {
    items(source);
    source.sql("CREATE TABLE parts (id int PRIMARY KEY, item int, note varchar(9), FOREIGN KEY (item) REFERENCES items (id))");
    source.sql("INSERT INTO parts VALUES (1, 1, 'no number')");
    let run = || sync(source, sink).args(["--order", "parents-first", "--column-type", "note=integer"]);
    run().fails_naming(&["no number"]);
    between("status", source, sink).succeeds().naming(&["Phase: snapshot"]);
    source.sql("INSERT INTO items VALUES (3, 'c'); UPDATE parts SET item = 3, note = '5'");
    let report = run().report();
    assert_eq!((&report["snapshots"][0]["rows"], &report["changes"]["inserts"]), (&1.into(), &1.into()));
    assert_eq!(listed(sink, "SELECT name, note FROM parts JOIN items ON items.id = item"), "c,5");
    assert_eq!(listed(sink, "SELECT convalidated::int FROM pg_constraint WHERE contype = 'f'"), "1");
}

fn a_mirror_starts_a_sync(source: &Store, sink: &Store) {
    for store in [source, sink] {
        items(store);
        store.sql("CREATE TABLE same (id int PRIMARY KEY); INSERT INTO same VALUES (1)");
    }
    sink.sql("UPDATE items SET id = 5 WHERE id = 1");
    sync(source, sink).mode("mirror").succeeds();
    source.sql("INSERT INTO same VALUES (2)");
    assert_eq!(sync(source, sink).mode("mirror").report()["changes"]["inserts"], 1);
    assert_eq!(
        (listed(sink, ITEMS), sink.value("SELECT count(*) FROM same")),
        ("1,a 2,b".into(), "2".into())
    );
}

fn a_refused_value(source: &Store, sink: &Store) {
    items(source);
    sink.sql("CREATE TABLE items (id int PRIMARY KEY, name varchar(2))");
    sync(source, sink).succeeds();
    source.sql("BEGIN; INSERT INTO items VALUES (3, 'c'), (4, 'too long'); COMMIT; INSERT INTO items VALUES (5, 'e')");
    sync(source, sink).fails_naming(&["items", "id = 4", "too long"]);
    assert_eq!(listed(sink, ITEMS), "1,a 2,b");
    let skipping = || sync(source, sink).args(["--on-error", "skip-row", "--rejects", &sink.path("rejects")]);
    skipping().finish().exited(3);
    source.sql("UPDATE items SET name = 'again' WHERE id = 5");
    skipping().finish().exited(3);
    assert_eq!(listed(sink, ITEMS), "1,a 2,b 3,c 5,e");
    assert_eq!(sink.read_file("rejects").lines().count(), 2);
}

fn slots(source: &Store) -> String {
    listed(
        source,
        "SELECT count(*), (SELECT count(*) FROM pg_publication) FROM pg_replication_slots WHERE database = current_database()",
    )
}

fn a_start_that_fails(source: &Store, sink: &Store) {
    items(source);
    items(sink);
    sync(source, sink).fails_naming(&["not empty", "--mode"]);
    sync(source, sink).args(["--where", "lower(name) = 'a'"]).fails_naming(&["filter"]);
    sync(source, sink)
        .args(["--dry-run"])
        .mode("complete")
        .succeeds()
        .naming(&["CREATE PUBLICATION", "Dry run"]);
    between("copy", source, sink).args(["--until-idle"]).fails_naming(&["sync"]);
    between("sync", sink, source).fails_naming(&["no log"]);
    assert_eq!((slots(source), sink.tables()), ("0,0".into(), vec!["items".into()]));
}

fn status_and_reset(source: &Store, sink: &Store) {
    items(source);
    sync(source, sink).succeeds();
    source.sql(&insert("items", 10..1000));
    let status = between("status", source, sink).report();
    assert!(status["stream"]["retained"]["bytes"].as_u64() > Some(10_000), "{status}");
    assert!(status["stream"]["lag_seconds"].as_f64() > Some(0.0), "{status}");
    between("reset", source, sink).succeeds().naming(&["slot", "publication"]);
    assert_eq!((slots(source), sink.tables()), ("0,0".into(), vec!["items".into()]));

    // A sink that has lost its state may have lost anything.
    sync(source, sink).mode("complete").succeeds();
    sink.sql(&format!(
        "DROP TABLE {}",
        sink.tables().iter().find(|table| table.starts_with("_rowferry")).unwrap()
    ));
    sync(source, sink).mode("complete").fails_naming(&["no position", "reset"]);
    between("reset", source, sink).succeeds();
    assert_eq!(slots(source), "0,0");
    if sink.family() == Family::Sqlite {
        let run = |command: &str| {
            rowferry().in_folder(&sink.path("")).args([command, &source.endpoint(""), "sqlite:gone.db"])
        };
        run("sync").args(["--until-idle"]).succeeds();
        std::fs::remove_file(sink.path("gone.db")).unwrap();
        run("reset").succeeds();
        assert_eq!(slots(source), "0,0");
    }
}

/// On a sink whose DDL commits, the first part of the transaction is committed early, and must not come twice.
fn an_alteration_inside_a_transaction(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL");
    sync(source, sink).succeeds();
    source.sql("BEGIN; INSERT INTO log VALUES (1), (1); ALTER TABLE log RENAME n TO m; INSERT INTO log VALUES (2); COMMIT");
    for failpoint in ["after commit:1", "before commit:1"] {
        sync(source, sink).env("ROWFERRY_FAILPOINT", failpoint).finish().exited(137);
    }
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT m FROM log ORDER BY m"), "1 1 2");
}

/// Another selection is another pipeline, unless it is given the name of the first.
fn hints_about_names(source: &Store, sink: &Store) {
    items(source);
    sync(source, sink).succeeds();
    sync(source, sink).args(["--table", "items"]).fails_naming(&["is not empty", "--name instead"]);
    source.sql("CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)");
    sync(source, sink).fails_naming(&["SET LOGGED", "another selection, add --name"]);
}
