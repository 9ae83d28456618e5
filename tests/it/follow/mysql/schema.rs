//! Changes to tables, which the stream must read from the logged statements.

use rowferry_testkit::{Engine, Store, Topic, catch_up};

use super::{LOGS, TERSE, assert_same, follows, recopies, within};
use crate::follow::listed;

pub fn register(topic: &mut Topic) {
    within(topic, "alterations_are_followed", LOGS, alterations_are_followed);
    within(topic, "the_unprovable_is_copied_afresh", TERSE, the_unprovable_is_copied_afresh);
    within(topic, "tables_come_and_go", TERSE, tables_come_and_go);
    within(topic, "online_tools_are_followed", TERSE, online_tools_are_followed);
    within(topic, "garbled_labels_are_learnt", LOGS, garbled_labels_are_learnt);
    within(topic, "old_rows_are_not_read_by_a_new_shape", TERSE, old_rows_are_not_read_by_a_new_shape);
    topic.routes("binlog_text_mislabelled", TERSE, &[Engine::Sqlite], mislabelled_text);
    topic.routes(
        "binlog_text_without_a_character",
        TERSE,
        &[Engine::Sqlite],
        bytes_without_a_character_are_refused,
    );
    topic.routes("binlog_hidden_columns", LOGS, &[Engine::Sqlite], hidden_columns);
    topic.routes(
        "binlog_versioned_tables",
        &[Engine::MariaDb, Engine::MariaDbTerse],
        &[Engine::Sqlite],
        versioned_tables,
    );
}

fn mislabelled_text(source: &Store, sink: &Store) {
    let follow = || catch_up("sync", source, sink).args(["--source-charset", "windows-1251"]).succeeds();
    source.sql("CREATE TABLE t (id int PRIMARY KEY, s text CHARSET latin1); INSERT INTO t VALUES (1, _latin1 x'c4e0')");
    follow();
    source.sql("INSERT INTO t VALUES (2, _latin1 x'cde5f2')");
    follow();
    assert_eq!(listed(sink, "SELECT s FROM t ORDER BY id"), "Да Нет");
}

fn bytes_without_a_character_are_refused(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, body text CHARSET cp1251)");
    follows(source, sink);
    source.sql("INSERT INTO t VALUES (77, _cp1251 x'6198')");
    catch_up("sync", source, sink).fails_naming(&["body", "77"]);
}

fn start(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a varchar(10), b int NOT NULL); INSERT INTO t VALUES (1, 'x', 5), (2, NULL, -6)");
    follows(source, sink);
}

#[rustfmt::skip]
const FOLLOWED: &[&str] = &[
    "ALTER TABLE t ADD c int, ADD COLUMN d varchar(9) NOT NULL DEFAULT 'it''s \\\\é' FIRST, ADD e decimal(6,2) DEFAULT -1.5 AFTER id",
    "alter table `t` add (f enum('p', 'q') not null, g set('p') not null, h binary(3) not null, i bit(3) default b'101')",
    "/* why */ ALTER TABLE t /*!50100 ADD j double DEFAULT 1e-3, */ /*!99999 ADD nothing int, */ ADD k char(4) DEFAULT \"z \" -- end\n",
    "ALTER TABLE t ADD l datetime(3) DEFAULT '2020-01-02 03:04:05.678', ADD m timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), \
     ADD n time NOT NULL, ADD o bool NOT NULL DEFAULT TRUE COMMENT 'a, b', ADD 1st date DEFAULT '2020-02-29', ADD p float DEFAULT 0.1",
    "ALTER TABLE t CHANGE a a2 text CHARACTER SET utf8mb4 AFTER b, MODIFY b bigint NULL FIRST, RENAME COLUMN c TO c2",
    "ALTER TABLE t MODIFY f enum('new', 'p', 'q') NOT NULL, MODIFY e decimal(9,3), DROP COLUMN j, ALGORITHM = COPY",
    "ALTER TABLE t ADD INDEX (b), ADD CONSTRAINT positive CHECK (id > 0), ALTER c2 SET DEFAULT 4, ENGINE = InnoDB, COMMENT 'x'",
    "CREATE UNIQUE INDEX u ON t (id, b); DROP INDEX u ON t; OPTIMIZE TABLE t; ANALYZE TABLE t",
    "ALTER TABLE t DEFAULT CHARSET latin1; ALTER TABLE t ADD q text; UPDATE t SET q = 'é€'",
    "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4",
    "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; ALTER TABLE \"t\" ADD \"r r\" varchar(5) DEFAULT 'a\\b'",
    "SET NAMES latin1; ALTER TABLE t ADD s varchar(5) DEFAULT 'é'",
    "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (50), PARTITION p1 VALUES LESS THAN (999))",
    "ALTER TABLE t ADD PARTITION (PARTITION p2 VALUES LESS THAN (9999)); ALTER TABLE t REMOVE PARTITIONING",
    "CREATE VIEW v AS SELECT 1 AS one; CREATE PROCEDURE p() DELETE FROM t; DROP PROCEDURE p",
    "RENAME TABLE t TO away, away TO t",
];

fn alterations_are_followed(source: &Store, sink: &Store) {
    start(source, sink);
    for (number, statement) in FOLLOWED.iter().enumerate() {
        source.sql(statement);
        source.sql(&format!(
            "INSERT IGNORE INTO t (id, b) VALUES ({}, 7); UPDATE t SET b = b + 1 WHERE id = 1",
            number + 10
        ));
        if number % 4 == 3 {
            follows(source, sink);
            assert_same(source, sink, &["t"]);
        }
    }
    source.sql("TRUNCATE t; INSERT IGNORE INTO t (id, b, f) VALUES (1, 5000000000, 'new')");
    follows(source, sink);
    assert_same(source, sink, &["t"]);
}

#[rustfmt::skip]
const UNPROVABLE: &[(&str, &str)] = &[
    ("ALTER TABLE t ADD c double DEFAULT (id / 4)", "new column c"),
    ("SET sql_mode = ''; ALTER TABLE t MODIFY b int unsigned NOT NULL", "column b was redefined"),
    ("SET sql_log_bin = 0; ALTER TABLE t ADD d char(1) DEFAULT 'd' FIRST; SET sql_log_bin = 1; UPDATE t SET b = 1", "without that being logged"),
    ("CREATE TABLE o LIKE t; INSERT INTO o (id, b) VALUES (8, 8), (9, 9); RENAME TABLE t TO x, o TO t; DROP TABLE x", "took its name"),
    ("ALTER TABLE t PARTITION BY HASH (id) PARTITIONS 2; ALTER TABLE t TRUNCATE PARTITION p0", "partition"),
    ("CREATE TABLE e LIKE t; ALTER TABLE e REMOVE PARTITIONING; ALTER TABLE t EXCHANGE PARTITION p1 WITH TABLE e; INSERT INTO t (id, b) VALUES (4, 4)", "exchanged"),
];

fn the_unprovable_is_copied_afresh(source: &Store, sink: &Store) {
    start(source, sink);
    for (statement, reason) in UNPROVABLE {
        source.sql(statement);
        recopies(source, sink, reason);
        assert_same(source, sink, &["t"]);
    }
}

fn tables_come_and_go(source: &Store, sink: &Store) {
    start(source, sink);
    source.sql(
        "CREATE TABLE alike LIKE t; INSERT INTO alike SELECT * FROM t; CREATE TABLE chosen AS SELECT id, a FROM t; \
         CREATE TABLE IF NOT EXISTS t (other int); CREATE TEMPORARY TABLE t (i int); DROP TABLE t; UPDATE t SET b = 0",
    );
    follows(source, sink);
    assert_same(source, sink, &["t", "alike", "chosen"]);
    source.sql("DROP TABLE alike; ALTER TABLE chosen RENAME TO renamed; INSERT INTO renamed VALUES (3, 'y')");
    catch_up("sync", source, sink).succeeds();
    assert_same(source, sink, &["t", "renamed"]);
    assert_eq!(sink.value("SELECT count(*) FROM alike"), "2");
}

/// The statements are those that the tools run.
fn online_tools_are_followed(source: &Store, sink: &Store) {
    start(source, sink);
    source.sql(
        "CREATE TABLE _t_ghc (id int PRIMARY KEY); CREATE /* gh-ost */ TABLE _t_gho LIKE t; \
         ALTER /* gh-ost */ TABLE _t_gho ADD c int NOT NULL DEFAULT 3 AFTER id; INSERT IGNORE INTO _t_gho (id, a, b) SELECT * FROM t",
    );
    follows(source, sink);
    source.sql("RENAME /* gh-ost */ TABLE t TO _t_del, _t_gho TO t; INSERT INTO t VALUES (3, 4, 'z', 5)");
    let definition = source.query("SHOW CREATE TABLE t").remove(0).remove(1).replacen("`t`", "`_t_new`", 1);
    source.sql(&format!(
        "{definition}; ALTER TABLE _t_new MODIFY b bigint NOT NULL; \
         CREATE TRIGGER pt_osc_db_t_ins AFTER INSERT ON t FOR EACH ROW REPLACE INTO _t_new VALUES (NEW.id, NEW.c, NEW.a, NEW.b); \
         INSERT IGNORE INTO _t_new SELECT * FROM t; RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old; \
         UPDATE t SET b = 5000000000 WHERE id = 1"
    ));
    follows(source, sink);
    assert_same(source, sink, &["t"]);
    assert!(!sink.tables().iter().any(|table| table.starts_with("_t_")));

    // The name alone proves nothing.
    source.sql("CREATE TABLE _t_new LIKE t; INSERT INTO _t_new VALUES (9, 9, 'n', 9); RENAME TABLE t TO _t_old, _t_new TO t");
    recopies(source, sink, "took its name");
    assert_same(source, sink, &["t"]);
}

fn garbled_labels_are_learnt(source: &Store, _: &Store) {
    let sink = &Store::new(Engine::Sqlite);
    source.sql("CREATE TABLE t (id int PRIMARY KEY, e enum('😀', 'why?', '🙁'), s set('a', '😀')) COLLATE utf8mb4_bin; INSERT INTO t VALUES (1, 1, 3), (2, 2, 1)");
    follows(source, sink);
    source.sql("INSERT INTO t VALUES (3, 1, 2), (4, 2, 3)");
    follows(source, sink);
    source.sql("INSERT INTO t VALUES (5, 3, 0)");
    if TERSE.contains(&source.engine) {
        recopies(source, sink, "binlog_row_metadata")
    } else {
        follows(source, sink)
    }
    source.sql("ALTER TABLE t ADD f enum('🙂', 'b') NOT NULL; INSERT INTO t VALUES (0, 1, 1, 1)");
    follows(source, sink);
    assert_same(source, sink, &["t"]);
    assert_eq!(listed(sink, "SELECT e, s FROM t WHERE id > 2 ORDER BY id"), "😀,😀 why?,a,😀 🙁,");
}

fn old_rows_are_not_read_by_a_new_shape(source: &Store, sink: &Store) {
    let here = || {
        let status = source.query(if source.engine.is_mariadb() {
            "SHOW MASTER STATUS"
        } else {
            "SHOW BINARY LOG STATUS"
        });
        status[0][..2].join(":")
    };
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int)");
    let early = here();
    source.sql("INSERT INTO t VALUES (1, 10, 20)");
    let late = here();
    source.sql("ALTER TABLE t MODIFY a int AFTER b; INSERT INTO t (id, a, b) VALUES (2, 11, 21)");
    let refused = Store::new(Engine::Sqlite);
    catch_up("replicate", source, &refused).args(["--from", &early]).fails_naming(&["redefined", "--recopy"]);
    assert_eq!(listed(&refused, "SELECT * FROM t"), "");
    catch_up("replicate", source, sink).args(["--from", &late]).succeeds();
    assert_eq!(listed(sink, "SELECT id, a, b FROM t"), "2,11,21");
}

fn hidden_columns(source: &Store, sink: &Store) {
    let index = if source.engine.is_mariadb() {
        "UNIQUE (body)"
    } else {
        "INDEX ((n + 2)), INDEX ((CAST(j AS UNSIGNED ARRAY)))"
    };
    let columns = format!(
        "(n int, unseen int INVISIBLE DEFAULT 4, body text, j json, v int AS (n * 2) VIRTUAL, s int AS (n * 3) STORED, {index})"
    );
    source.sql(&format!("CREATE TABLE early {columns}"));
    follows(source, sink);
    source.sql(&format!("CREATE TABLE late {columns}"));
    for table in ["early", "late"] {
        source.sql(&format!(
            "INSERT INTO {table} (n, body) VALUES (1, 'a'), (2, 'b'), (3, 'c'); UPDATE {table} SET n = 5 WHERE n = 1; \
             UPDATE {table} SET body = 'd' WHERE n = 3; DELETE FROM {table} WHERE n = 2; ALTER TABLE {table} ADD last int DEFAULT 8; \
             INSERT INTO {table} (n, last) VALUES (6, 9)"
        ));
    }
    follows(source, sink);
    assert_same(source, sink, &["early", "late"]);
}

fn versioned_tables(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE hidden (id int PRIMARY KEY, n int, body text UNIQUE) WITH SYSTEM VERSIONING; \
         CREATE TABLE shown (id int PRIMARY KEY, n int, since timestamp(6) AS ROW START, until timestamp(6) AS ROW END, \
         PERIOD FOR SYSTEM_TIME (since, until)) WITH SYSTEM VERSIONING",
    );
    follows(source, sink);
    for table in ["hidden", "shown"] {
        source.sql(&format!(
            "INSERT INTO {table} (id, n) VALUES (1, 1), (2, 2), (3, 3); UPDATE {table} SET n = 9 WHERE id = 1; \
             DELETE FROM {table} WHERE id = 2; UPDATE {table} SET id = 4 WHERE id = 3; \
             SET system_versioning_alter_history = KEEP; ALTER TABLE {table} ADD more int DEFAULT 7; \
             REPLACE INTO {table} (id, n) VALUES (4, 5); DELETE HISTORY FROM {table}"
        ));
        follows(source, sink);
        assert_eq!(listed(sink, &format!("SELECT id, n, more FROM {table} ORDER BY id")), "1,9,7 4,5,7");
    }
}
