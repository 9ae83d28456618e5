//! Transactions that are rolled back, prepared, compressed or large, and sessions that log in their own way.
//!
//! What these tests write to the log can affect every pipeline, so each has a server of its own.

use rowferry_testkit::{Engine, PrivateServer, Store, Topic, catch_up, wait_until};

use super::{assert_same, follows, recopies};
use crate::follow::listed;

pub fn register(topic: &mut Topic) {
    let engines = [Engine::MariaDbTerse, Engine::MySqlTerse, Engine::MySql];
    topic.each("binlog_unusual_transactions", &engines, |shared| {
        let server = PrivateServer::start(shared.engine);
        let cases = [rolled_back, prepared, compressed, large, logged_otherwise, snapshot_waits_for_writers];
        for case in cases {
            let (source, sink) = (server.store(), Store::new(Engine::Sqlite));
            source.sql("CREATE TABLE t (id int PRIMARY KEY, body longtext, j json); INSERT INTO t VALUES (0, '', NULL)");
            case(&source, &sink);
        }
    });
}

#[track_caller]
fn assert_ids(sink: &Store, ids: &str) {
    assert_eq!(listed(sink, "SELECT id FROM t ORDER BY id"), ids);
}

/// A table that cannot be rolled back makes the server log the rollback, instead of forgetting the work.
fn rolled_back(source: &Store, sink: &Store) {
    if source.engine == Engine::MySql {
        return;
    }
    source.sql("CREATE TABLE plain (id int) ENGINE = MyISAM; INSERT INTO plain VALUES (0)");
    follows(source, sink);
    source.sql(
        "BEGIN; INSERT INTO t (id) VALUES (1); SAVEPOINT a; INSERT INTO t (id) VALUES (2); SAVEPOINT b; \
         INSERT INTO plain VALUES (1); INSERT INTO t (id) VALUES (3); ROLLBACK TO b; INSERT INTO t (id) VALUES (4); \
         ROLLBACK TO A; INSERT INTO t (id) VALUES (5); COMMIT; \
         BEGIN; INSERT INTO t (id) VALUES (6); INSERT INTO plain VALUES (2); CREATE TEMPORARY TABLE x (i int); ROLLBACK",
    );
    follows(source, sink);
    assert_ids(sink, "0 1 5");
    assert_same(source, sink, &["plain"]);
}

fn prepare(source: &Store, name: &str, id: u32) {
    source.sql(&format!(
        "XA START '{name}'; INSERT INTO t (id) VALUES ({id}); XA END '{name}'; XA PREPARE '{name}'"
    ));
}

/// The server hands a prepared transaction over only once it has noticed that its session is gone.
fn settle(source: &Store, statement: &str) {
    wait_until(statement, || source.try_sql(statement).is_ok());
}

fn prepared(source: &Store, sink: &Store) {
    follows(source, sink);
    prepare(source, "again", 1);
    settle(source, "XA ROLLBACK 'again'");
    prepare(source, "again", 2);
    prepare(source, "undone", 3);
    source.sql("FLUSH BINARY LOGS; INSERT INTO t (id) VALUES (4)");
    prepare(source, "late", 5);
    follows(source, sink);
    assert_ids(sink, "0 4");
    ["XA COMMIT 'late'", "XA COMMIT 'again'", "XA ROLLBACK 'undone'"]
        .iter()
        .for_each(|statement| settle(source, statement));
    prepare(source, "again", 6);
    settle(source, "XA COMMIT 'again'");
    source.sql(
        "XA START 'one'; INSERT INTO t (id) VALUES (7); XA END 'one'; XA COMMIT 'one' ONE PHASE; \
         XA START 'idle'; SELECT count(*) FROM t; XA END 'idle'; XA PREPARE 'idle'; XA COMMIT 'idle'",
    );
    follows(source, sink);
    assert_ids(sink, "0 2 4 5 6 7");
}

fn compressed(source: &Store, sink: &Store) {
    follows(source, sink);
    let switch = |state: &str| match source.engine.is_mariadb() {
        true => format!("SET GLOBAL log_bin_compress = {state}, GLOBAL log_bin_compress_min_len = 10"),
        false => format!("SET binlog_transaction_compression = {state}"),
    };
    source.sql(&format!(
        "{}; BEGIN; INSERT INTO t (id, body) VALUES (1, REPEAT('a', 300000)), (2, REPEAT('b', 999)); \
         UPDATE t SET body = REPEAT('c', 999) WHERE id = 0; COMMIT; DELETE FROM t WHERE id = 2; \
         ALTER TABLE t ADD n int DEFAULT 3; {}; SET GLOBAL binlog_checksum = NONE; INSERT INTO t (id) VALUES (3); \
         SET GLOBAL binlog_checksum = CRC32; INSERT INTO t (id) VALUES (4)",
        switch("ON"),
        switch("OFF")
    ));
    if source.engine == Engine::MySql {
        source.sql("SET gtid_next = 'AUTOMATIC:nightly'; INSERT INTO t (id) VALUES (5)");
    } else if source.engine.is_mariadb() {
        source.sql(
            "SET binlog_alter_two_phase = ON; ALTER TABLE t ADD m int DEFAULT 4; \
             SET STATEMENT max_statement_time = 99 FOR ALTER TABLE t ADD o int; INSERT INTO t (id) VALUES (5)",
        );
        assert!(
            source
                .try_sql("SET binlog_alter_two_phase = ON; ALTER TABLE t ADD p int DEFAULT 1 UNIQUE")
                .is_err()
        );
    }
    follows(source, sink);
    assert_same(source, sink, &["t"]);
}

/// More than is kept in memory, and one event of several packets.
fn large(source: &Store, sink: &Store) {
    follows(source, sink);
    let compress =
        if source.engine == Engine::MySql { "SET binlog_transaction_compression = ON;" } else { "" };
    source.sql(&format!(
        "{compress} BEGIN; INSERT INTO t (id) VALUES (1); SAVEPOINT s; INSERT INTO t (id, body) VALUES (2, REPEAT('x', 17000000)); \
         UPDATE t SET id = 3 WHERE id = 1; COMMIT; INSERT INTO t (id) VALUES (4)"
    ));
    follows(source, sink);
    assert_eq!(listed(sink, "SELECT id, length(body) FROM t ORDER BY id"), "0,0 2,17000000 3,NULL 4,NULL");
}

fn logged_otherwise(source: &Store, sink: &Store) {
    source.sql("INSERT INTO t VALUES (1, 'a', JSON_OBJECT('k', 1, 'long', REPEAT('x', 99))), (2, 'b', NULL)");
    let elsewhere =
        "CREATE DATABASE elsewhere; CREATE TABLE elsewhere.t (id int); SET binlog_format = STATEMENT";
    follows(source, sink);
    source.sql(&format!("{elsewhere}; INSERT INTO elsewhere.t SELECT id FROM t; DROP DATABASE elsewhere"));
    source.sql("SET binlog_row_image = MINIMAL; UPDATE t SET body = 'c' WHERE id = 1; UPDATE t SET id = 9 WHERE id = 0; DELETE FROM t WHERE id = 2");
    follows(source, sink);
    assert_same(source, sink, &["t"]);
    let partial =
        "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_SET(j, '$.k', 2) WHERE id = 1";
    let cases = [
        ("SET binlog_row_image = MINIMAL; INSERT INTO t (id) VALUES (3)", "parts of rows"),
        ("SET binlog_format = STATEMENT; UPDATE t SET body = 'd'", "binlog_format"),
        (
            "CREATE VIEW v AS SELECT * FROM t; SET binlog_format = STATEMENT; DELETE FROM v WHERE id = 3",
            "binlog_format",
        ),
    ];
    for (statements, reason) in
        cases.into_iter().chain((!source.engine.is_mariadb()).then_some((partial, "parts of rows")))
    {
        source.sql(statements);
        recopies(source, sink, reason);
        assert_same(source, sink, &["t"]);
    }
}

/// A prepared transaction is in the log before the position, and in no snapshot until it commits.
fn snapshot_waits_for_writers(source: &Store, sink: &Store) {
    prepare(source, "open", 1);
    let run = catch_up("sync", source, sink).start();
    wait_until("the snapshot waits for its lock", || {
        source.activity().iter().any(|query| query.starts_with("LOCK TABLES"))
    });
    settle(source, "XA COMMIT 'open'");
    run.finish().exited(0);
    follows(source, sink);
    assert_ids(sink, "0 1");
}
