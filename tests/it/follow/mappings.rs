//! Filters, masks and names apply to a snapshot and to the log alike.

use rowferry_testkit::{Engine, Family, Store, Topic, catch_up};

use super::{SOURCES, listed, log_whole_rows};

pub fn register(topic: &mut Topic) {
    topic.routes("rows_move_through_a_filter", SOURCES, &[Engine::Postgres], rows_move_through_a_filter);
    topic.routes("masks_fail_closed", SOURCES, &[Engine::Postgres], masks_fail_closed);
    topic.routes("a_fresh_copy_waits_where_columns_are_hidden", SOURCES, &[Engine::Postgres], |source, sink| {
        source.sql("CREATE TABLE t (id int PRIMARY KEY, a varchar(9), mail varchar(9)); INSERT INTO t VALUES (1, 'x', 'secret')");
        let sync = || catch_up("sync", source, sink).args(["--mask", "mail=null"]);
        sync().succeeds();
        source.sql(match source.family() {
            Family::Postgres => "ALTER TABLE t RENAME mail TO b; ALTER TABLE t RENAME a TO mail; ALTER TABLE t RENAME b TO a",
            _ => "ALTER TABLE t CHANGE mail a varchar(9), CHANGE a mail varchar(9)",
        });
        sync().fails_naming(&["--recopy", "masks"]);
        assert_eq!(listed(sink, "SELECT * FROM t"), "1,x,NULL");
    });
    topic.routes(
        "a_cascade_needs_its_computed_columns",
        &[Engine::MariaDb],
        &[Engine::Sqlite],
        |source, sink| {
            source.sql(
                "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int, \
             g varchar(40) AS (sha1(p)) VIRTUAL, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE)",
            );
            catch_up("sync", source, sink).fails_naming(&["computed column g"]);
            catch_up("sync", source, sink).args(["--exclude-column", "g"]).succeeds();
        },
    );
    topic.routes("old_rows_must_be_as_new_ones", &[Engine::MariaDb], &[Engine::Postgres], |source, sink| {
        source.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1)");
        let sync = || catch_up("sync", source, sink).args(["--name", "n"]);
        sync().succeeds();
        sync().args(["--mask", "v=null"]).fails_naming(&["--recopy"]);
        source.sql("UPDATE t SET v = 2");
        sync().args(["--exclude-column", "v"]).succeeds();
        sync().fails_naming(&["left out", "--recopy"]);
        sync().args(["--recopy", "t"]).succeeds();
        assert_eq!(listed(sink, "SELECT * FROM t"), "1,2");
    });
    topic.routes("a_named_key_must_stay_unique", &[Engine::MariaDb], &[Engine::Postgres], |source, sink| {
        source
            .sql("CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL); INSERT INTO t VALUES (1, 1), (2, 2)");
        catch_up("sync", source, sink).args(["--key", "k"]).succeeds();
        source.sql("UPDATE t SET k = k + 1");
        catch_up("sync", source, sink).args(["--key", "k"]).fails_naming(&["named key"]);
        assert_eq!(listed(sink, "SELECT * FROM t ORDER BY id"), "1,1 2,2");
    });
    topic.routes("shards_share_a_table", SOURCES, &[Engine::Postgres], shards_share_a_table);
}

fn rows_move_through_a_filter(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE people (id int PRIMARY KEY, name varchar(9), region varchar(9), extra int)");
    source.sql("INSERT INTO people VALUES (1, 'a', 'eu', 0), (2, 'b', 'us', 0), (3, 'c', 'EU', 0), (4, 'd', NULL, 0)");
    let sync = |filter: &str| {
        let mapping = ["--table", "people=folk", "--columns", "id, name", "--rename-column", "name=called"];
        catch_up("sync", source, sink).args(mapping).args(["--name", "folk", "--where", filter])
    };
    if source.family() == Family::Postgres {
        sync("region = 'eu'").fails_naming(&["REPLICA IDENTITY FULL"]);
    }
    log_whole_rows(source, "people");
    sync("region = 'eu'").succeeds();
    assert_eq!(listed(sink, "SELECT * FROM folk"), "1,a");
    source.sql(
        "UPDATE people SET region = 'eu' WHERE id IN (2, 4); UPDATE people SET region = 'us' WHERE id = 1; \
         UPDATE people SET name = 'x'; DELETE FROM people WHERE id IN (3, 4); INSERT INTO people VALUES (5, 'e', 'EU', 0)",
    );
    let report = sync("region = 'eu'").report();
    assert_eq!(listed(sink, "SELECT id, called FROM folk"), "2,x");
    assert_eq!((&report["changes"]["present"], &report["changes"]["missing"]), (&0.into(), &0.into()));
    sync("region = 'us'").fails_naming(&["another filter", "--recopy"]);
    sync("region = 'us'").args(["--recopy", "people"]).succeeds();
    assert_eq!(listed(sink, "SELECT * FROM folk"), "1,x");
}

fn masks_fail_closed(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE people (id int PRIMARY KEY, mail varchar(40)); INSERT INTO people VALUES (1, 'secret-1')");
    let unmasked =
        || catch_up("sync", source, sink).env("ROWFERRY_HASH_KEY", "a long random key for this test");
    let sync = || unmasked().args(["--mask", "mail=hash"]);
    sync().succeeds();
    source.sql("INSERT INTO people VALUES (2, 'secret-1')");
    unmasked().fails_naming(&["mail", "masked"]);
    sync().env("ROWFERRY_HASH_KEY", "another long random key, this").fails_naming(&["mail", "masked"]);
    sync().succeeds();
    assert_eq!(listed(sink, "SELECT count(*), count(DISTINCT mail) FROM people"), "2,1");

    source.sql("ALTER TABLE people ADD phone varchar(20) DEFAULT 'secret-2'; ALTER TABLE people ADD age int DEFAULT 7");
    sync().fails_naming(&["is new", "--unmasked"]).assert_hides("secret");
    let sync = || sync().args(["--mask", "phone=constant:none"]);
    sync().args(["--unmasked", "age"]).succeeds();
    assert_eq!(listed(sink, "SELECT DISTINCT phone, age FROM people"), "none,7");
    source.sql("ALTER TABLE people RENAME COLUMN mail TO address; INSERT INTO people (id, address) VALUES (3, 'secret-3')");
    sync().fails_naming(&["address", "masked"]);
    assert!(!listed(sink, "SELECT * FROM people").contains("secret"));
}

fn shards_share_a_table(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t1 (id int PRIMARY KEY); CREATE TABLE t2 (id int PRIMARY KEY)");
    source.sql("INSERT INTO t1 VALUES (1), (2); INSERT INTO t2 VALUES (3)");
    let sync = || catch_up("sync", source, sink).args(["--table", "t?=merged"]);
    sync().succeeds();
    source.sql(
        "DELETE FROM t2 WHERE id = 3; INSERT INTO t1 VALUES (3); DELETE FROM t1 WHERE id = 1; INSERT INTO t2 VALUES (1); \
         ALTER TABLE t1 ADD n int; INSERT INTO t1 VALUES (4, 4); INSERT INTO t2 VALUES (5); ALTER TABLE t2 ADD n int",
    );
    sync().succeeds();
    assert_eq!(listed(sink, "SELECT id, n FROM merged ORDER BY id"), "1,NULL 2,NULL 3,NULL 4,4 5,NULL");
    source.sql("TRUNCATE t1; CREATE TABLE t3 (id int PRIMARY KEY, n int); INSERT INTO t3 VALUES (6, 6)");
    sync().succeeds();
    assert_eq!(listed(sink, "SELECT id FROM merged ORDER BY id"), "1 5 6");
}
