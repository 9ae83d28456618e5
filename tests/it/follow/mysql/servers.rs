//! Settings, rights, gaps in the log, and a change of server.

use rowferry_testkit::{Engine, PrivateServer, Store, Topic, catch_up, rowferry, wait_until};

use super::{AFRESH, TERSE, assert_same, follows};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)";

pub fn register(topic: &mut Topic) {
    topic.routes("binlog_must_be_on", Engine::PLAIN, &[Engine::Sqlite], |source, sink| {
        source.sql(TABLE);
        catch_up("sync", source, sink).fails_naming(&["log_bin", "parameter group"]);
    });
    topic.routes("binlog_needs_few_rights", TERSE, &[Engine::Sqlite], needs_few_rights);
    topic.routes("binlog_a_locked_table_is_read_past_its_writers", TERSE, &[Engine::Sqlite], locked_table);
    topic.each("binlog_settings_and_gaps", TERSE, |shared| {
        settings_and_gaps(&PrivateServer::start(shared.engine))
    });
    topic.each("binlog_failover", Engine::MYSQL, |shared| failover(shared.engine));
}

/// Runs each statement that a refusal prints, until there is none.
fn needs_few_rights(source: &Store, sink: &Store) {
    source.sql(TABLE);
    let user = source.add_user("secret");
    source.sql(&format!("GRANT SELECT ON {0}.* TO {0}", user.user));
    let run = || rowferry().args(["sync", &user.to_string(), &sink.endpoint(""), "--until-idle"]);
    let needed = if source.engine.is_mariadb() {
        &["REPLICATION SLAVE"][..]
    } else {
        &["REPLICATION SLAVE", "LOCK TABLES"]
    };
    for right in needed {
        let output = run().fails_naming(&[right]).output();
        source.sql(output[output.find("GRANT").expect("a statement")..].lines().next().unwrap());
    }
    run().succeeds();
    source.sql("INSERT INTO t VALUES (2); ALTER TABLE t ADD s char(1) CHARSET latin2 DEFAULT 'ž'; UPDATE t SET s = 'š'");
    run().succeeds().assert_hides(AFRESH);
    assert_same(source, sink, &["t"]);
}

fn locked_table(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int) ENGINE = MyISAM");
    source.sql(
        "DELIMITER //\nCREATE PROCEDURE fill() LOOP INSERT INTO t VALUES (1); DO SLEEP(0.002); END LOOP//",
    );
    let mut writer = source.session();
    writer.send("CALL fill()");
    wait_until("the writer has begun", || source.value("SELECT count(*) FROM t") != "0");
    follows(source, sink);
    let others = "FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()";
    wait_until("the writer has ended", || {
        let ids = source.list(&format!("SELECT id {others}"));
        ids.iter().for_each(|id| drop(source.try_sql(&format!("KILL {id}"))));
        ids.is_empty()
    });
    follows(source, sink);
    assert_same(source, sink, &["t"]);
}

fn purge(source: &Store) {
    source.sql("FLUSH BINARY LOGS");
    wait_until("the old files are purged", || {
        let files = source.query("SHOW BINARY LOGS");
        source.sql(&format!("PURGE BINARY LOGS TO '{}'", files[files.len() - 1][0]));
        files.len() == 1
    });
}

fn settings_and_gaps(server: &PrivateServer) {
    let (source, new_sink) = (&server.store(), || Store::new(Engine::Sqlite));
    source.sql(&format!("{TABLE}; SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = NOBLOB"));
    let sink = &new_sink();
    catch_up("sync", source, sink).fails_naming(&["binlog_format = 'ROW'", "binlog_row_image = 'FULL'"]);
    source.sql("SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL, GLOBAL binlog_expire_logs_seconds = 600");
    catch_up("sync", source, sink).succeeds().naming(&["10 minutes", "binlog_expire_logs_seconds"]);

    source.sql("INSERT INTO t VALUES (2)");
    server.restart();
    source.sql("INSERT INTO t VALUES (3)");
    follows(source, sink);
    assert_same(source, sink, &["t"]);
    source.sql("INSERT INTO t VALUES (4)");
    purge(source);
    catch_up("sync", source, sink).fails_naming(&["purged", "rowferry reset"]);

    let sink = &new_sink();
    follows(source, sink);
    // Two log files of one name are told apart by the second in which they began.
    source.sql("DO sleep(1)");
    source.sql(if source.engine.is_mariadb() { "RESET MASTER" } else { "RESET BINARY LOGS AND GTIDS" });
    source.sql(&"DELETE FROM t; INSERT INTO t VALUES (1), (2), (3), (4), (5); FLUSH BINARY LOGS;".repeat(4));
    catch_up("sync", source, sink).fails_naming(&["log was reset", "rowferry reset"]);
    catch_up("replicate", source, &new_sink())
        .args(["--from", "binlog.000001:5"])
        .fails_naming(&["binary log"]);
    catch_up("replicate", source, &new_sink())
        .args(["--from", "binlog.000099:4"])
        .fails_naming(&["SHOW BINARY LOGS"]);
}

fn failover(engine: Engine) {
    let servers = [(); 2].map(|()| PrivateServer::start(engine));
    let (old, other, sink) = (&servers[0].store(), &servers[1].store(), &Store::new(Engine::Sqlite));
    let (from, is_mariadb) = (old.address(), engine.is_mariadb());
    let mut new = other.address();
    new.database.clone_from(&from.database);
    let sync = |address: &dyn ToString| {
        rowferry().args([
            "sync",
            &address.to_string(),
            &sink.endpoint(""),
            "--until-idle",
            "--name",
            "moving",
        ])
    };
    let done = if is_mariadb { "@@gtid_binlog_pos" } else { "@@gtid_executed" };
    let start = old.value(&format!("SELECT {done}"));
    old.sql(TABLE);
    sync(&from).succeeds();
    if !is_mariadb {
        old.sql("SET gtid_next = 'AUTOMATIC:tagged'; UPDATE t SET id = 0; UPDATE t SET id = 1");
    }
    old.sql("INSERT INTO t VALUES (2); XA START 'x'; INSERT INTO t VALUES (3); XA END 'x'; XA PREPARE 'x'");
    sync(&from).succeeds();
    old.sql("INSERT INTO t VALUES (4)");

    other.sql(&format!("SET sql_log_bin = 0, GLOBAL server_id = 2; CREATE DATABASE {}", from.database));
    sync(&new).fails_naming(&["another server"]);
    let (port, password) = (from.port, &from.password);
    other.sql(&match is_mariadb {
        true => format!(
            "RESET MASTER; SET GLOBAL gtid_slave_pos = '{start}'; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', \
             MASTER_PORT = {port}, MASTER_USER = 'rowferry', MASTER_PASSWORD = '{password}', MASTER_USE_GTID = slave_pos; START SLAVE"
        ),
        false => format!(
            "RESET BINARY LOGS AND GTIDS; SET GLOBAL gtid_purged = '{start}'; CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', \
             SOURCE_PORT = {port}, SOURCE_USER = 'rowferry', SOURCE_PASSWORD = '{password}', SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1; \
             START REPLICA"
        ),
    });
    let table = format!("{}.t", from.database);
    wait_until("the replica has caught up", || {
        other.try_sql(&format!("SELECT max(id) FROM {table}")).is_ok_and(|id| id.trim() == "4")
    });
    other.sql(&format!("STOP REPLICA; RESET REPLICA ALL; INSERT INTO {table} VALUES (5)"));
    wait_until("the transaction is committed", || other.try_sql("XA COMMIT 'x'").is_ok());
    old.sql("XA ROLLBACK 'x'");
    sync(&new).succeeds().assert_hides(AFRESH);
    other.sql(&format!("INSERT INTO {table} VALUES (6)"));
    sync(&new).succeeds();
    assert_eq!(crate::follow::listed(sink, "SELECT id FROM t ORDER BY id"), "1 2 3 4 5 6");
}
