//! The actions of foreign keys, which only the newest MySQL logs.

use rowferry_testkit::{Engine, Store, Topic, catch_up};

use super::{AFRESH, LOGS, TERSE, assert_same, follows, within};

pub fn register(topic: &mut Topic) {
    within(topic, "cascades_reach_the_sink", LOGS, cascades_reach_the_sink);
    topic.routes(
        "binlog_cascades_come_from_other_tables",
        TERSE,
        &[Engine::Sqlite],
        cascades_come_from_other_tables,
    );
    topic.routes(
        "binlog_cascades_by_a_loose_key_end_right",
        &[Engine::MariaDb],
        &[Engine::MariaDb, Engine::Sqlite],
        by_a_loose_key,
    );
}

fn by_a_loose_key(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE p (id varchar(5) PRIMARY KEY) COLLATE utf8mb4_general_ci; \
         CREATE TABLE c (id int PRIMARY KEY, p varchar(5), FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE) \
         COLLATE utf8mb4_general_ci; \
         INSERT INTO p VALUES ('a'), ('b'); INSERT INTO c VALUES (1, 'a'), (2, 'A'), (3, 'a '), (4, 'b')",
    );
    let is_alike = sink.engine == source.engine;
    if !is_alike {
        catch_up("sync", source, sink).fails_naming(&["utf8mb4_general_ci", "--ignore-cascades"]);
    }
    for change in ["SELECT 1", "DELETE FROM p WHERE id = 'a'"] {
        source.sql(change);
        catch_up("sync", source, sink)
            .args(if is_alike { &[][..] } else { &["--ignore-cascades"] })
            .succeeds();
    }
    assert_eq!(sink.list("SELECT id FROM c ORDER BY id").join(" "), if is_alike { "4" } else { "2 3 4" });
}

fn cascades_reach_the_sink(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE a (id int PRIMARY KEY, n int); \
         CREATE TABLE b (id int PRIMARY KEY, a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE CASCADE); \
         CREATE TABLE c (id int PRIMARY KEY, b int, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL); \
         CREATE TABLE tree (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE); \
         INSERT INTO a VALUES (1, 0), (2, 0), (3, 0), (4, 0); INSERT INTO b VALUES (1, 1), (2, 2), (3, 3), (4, 4); \
         INSERT INTO c VALUES (1, 1), (2, 2); INSERT INTO tree VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)",
    );
    follows(source, sink);
    source.sql(
        "CREATE TABLE d (a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE ON UPDATE SET NULL); \
         INSERT INTO d VALUES (1), (2), (2), (4); \
         DELETE FROM a WHERE id = 1; UPDATE a SET id = 20 WHERE id = 2; UPDATE a SET n = 1; DELETE FROM tree WHERE id = 1",
    );
    follows(source, sink);
    assert_same(source, sink, &["a", "b", "c", "d", "tree"]);

    // The new copy of b holds a cascade that the sink has yet to carry on to c.
    source.sql("DELETE FROM a WHERE id = 20");
    catch_up("sync", source, sink).args(["--recopy", "b"]).succeeds();
    assert_same(source, sink, &["a", "b", "c", "d"]);
}

fn cascades_come_from_other_tables(source: &Store, sink: &Store) {
    let follow = |statements: &str| {
        source.sql(statements);
        catch_up("sync", source, sink).args(["--table", "child"]).succeeds().assert_hides(AFRESH);
        assert_same(source, sink, &["child"]);
    };
    follow(
        "CREATE TABLE parent (x int, y char(5) COLLATE utf8mb4_bin, PRIMARY KEY (x, y)); \
         CREATE TABLE child (id int PRIMARY KEY, y char(5) COLLATE utf8mb4_bin, x int, \
         FOREIGN KEY (x, y) REFERENCES parent (x, y) ON DELETE CASCADE ON UPDATE CASCADE); \
         INSERT INTO parent VALUES (1, 'a'), (1, 'b'), (2, 'a'), (3, 'a'), (4, 'a'), (5, 'a'); \
         INSERT INTO child SELECT ROW_NUMBER() OVER (), y, x FROM parent",
    );
    follow("DELETE FROM parent WHERE y = 'b'; UPDATE parent SET y = 'c' WHERE x = 1");
    follow("SET foreign_key_checks = 0; DELETE FROM parent WHERE x = 2");
    follow(
        "ALTER TABLE parent ADD n int FIRST; ALTER TABLE parent RENAME COLUMN x TO z; RENAME TABLE parent TO elder; DELETE FROM elder WHERE z = 3",
    );
    follow("SET binlog_row_image = MINIMAL; UPDATE elder SET z = 40 WHERE z = 4; UPDATE elder SET n = 1");
    follow("ALTER TABLE child DROP FOREIGN KEY child_ibfk_1; DELETE FROM elder");
    assert_eq!(sink.value("SELECT count(*) FROM child"), "4");
}
