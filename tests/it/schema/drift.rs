//! What becomes of a sink table that no longer fits its source.

use rowferry_testkit::{Engine, Family, Store, Topic, copy_all};

use super::design::{assert_is_shop, shop};
use super::{FOUR, THREE, accepts};

pub fn register(topic: &mut Topic) {
    let postgres = &[Engine::Postgres];
    topic.routes("drift", postgres, THREE, drift);
    topic.routes("drift_of_any_sort_recreates", postgres, &FOUR[..2], any_drift_recreates);
    topic.routes("drift_widens_what_postgres_has", postgres, postgres, postgres_is_widened);
    topic.routes("drift_widens_what_mysql_has", &[Engine::MariaDb], &FOUR[1..3], mysql_is_widened);
    topic.routes("a_parent_is_recreated", postgres, FOUR, parent_is_recreated);
    topic.routes("enum_labels_are_added", &[Engine::Postgres, Engine::MySql], &FOUR[..3], enum_labels);
}

fn drift(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id integer PRIMARY KEY, name varchar(2) DEFAULT 'x' UNIQUE, old integer NOT NULL);
         INSERT INTO t VALUES (1, 'a', 1)",
    );
    let with = |mode: &str, drift: &str| copy_all(source, sink).mode(mode).args(["--on-drift", drift]);
    copy_all(source, sink).succeeds();
    source.sql("ALTER TABLE t ADD extra date, ALTER name TYPE varchar(9); DELETE FROM t; INSERT INTO t VALUES (2, 'long', 2, '2020-01-02')");
    with("append", "stop").fails_naming(&["extra", "--on-drift"]);
    with("append", "recreate").fails_naming(&["would lose rows"]);
    with("append", "alter").succeeds();
    assert_eq!(sink.list("SELECT name, extra FROM t WHERE id = 2"), ["long", "2020-01-02"]);
    sink.sql("INSERT INTO t (id, old) VALUES (3, 3)");
    assert_eq!(sink.list("SELECT name FROM t ORDER BY id"), ["a", "long", "x"]);

    source.sql("ALTER TABLE t DROP old");
    with("complete", "alter").succeeds();
    assert_eq!(sink.list("SELECT id FROM t WHERE old IS NULL"), ["2"]);
    source.sql("ALTER TABLE t ADD more integer DEFAULT 5");
    let before = sink.read("t").cells;
    with("complete", "recreate")
        .args(["--table", "t", "--where", "1 / (id - 2) = 0"])
        .fails_naming(&["zero"]);
    assert_eq!(sink.read("t").cells, before);
    with("complete", "recreate").succeeds();
    assert_eq!(sink.read("t").cells, [["2", "long", "2020-01-02", "5"]]);
    assert_eq!(sink.tables(), ["t"]);
}

fn any_drift_recreates(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, a varchar(3)[], v int, old int, b bool, c timestamptz,
           d time, e uuid, f numeric, g jsonb, h inet, i bit(3), j real, k bytea); INSERT INTO t VALUES (1, 1)",
    );
    let with = |mode: &str| copy_all(source, sink).mode(mode).args(["--on-drift=recreate"]);
    copy_all(source, sink).succeeds();
    with("incremental").succeeds();
    for (change, column, value) in [
        ("ALTER n DROP NOT NULL; UPDATE t SET n = NULL", "COALESCE(n, 7)", "7"),
        ("ALTER a TYPE varchar(9)[]; UPDATE t SET a = '{abcdefg}'", "a", "{abcdefg}"),
        ("ALTER v TYPE text; UPDATE t SET v = 'word'", "v", "word"),
        ("DROP old", "id", "1"),
    ] {
        source.sql(&format!("ALTER TABLE t {change}"));
        with("complete").succeeds();
        assert_eq!(sink.value(&format!("SELECT {column} FROM t")), value);
    }
    assert!(!accepts(sink, "SELECT t.old FROM t"));
}

fn postgres_is_widened(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (id serial PRIMARY KEY, n int NOT NULL, a varchar(3)[], m mood[]);
         INSERT INTO t (n) VALUES (1)",
    );
    copy_all(source, sink).succeeds();
    source.sql("ALTER TYPE mood ADD VALUE 'high'");
    source.sql(
        "ALTER TABLE t ALTER id TYPE bigint, ALTER n DROP NOT NULL, ALTER a TYPE varchar(9)[];
         INSERT INTO t VALUES (5000000000, NULL, '{abcdefg}', '{high}')",
    );
    copy_all(source, sink).mode("incremental").args(["--on-drift=alter"]).succeeds();
    assert_eq!(sink.list("SELECT a, m FROM t WHERE n IS NULL"), ["{abcdefg}", "{high}"]);
    assert_eq!(sink.value("SELECT nextval('t_id_seq')"), "5000000001");
}

fn mysql_is_widened(source: &Store, sink: &Store) {
    let create = "CREATE TABLE t (id int PRIMARY KEY, v varchar(9) DEFAULT 'x', e enum('a'), body text,
        at timestamp NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP) CHARSET latin1";
    source.sql(create);
    sink.sql(&format!("{create}; INSERT INTO t (id, v) VALUES (1, 'é')"));
    source.sql(
        "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4; ALTER TABLE t MODIFY at timestamp(6) NULL, MODIFY e enum('a', 'ж');
         INSERT INTO t VALUES (2, '😀', 'ж', '😀', '2020-01-02 03:04:05.678901')",
    );
    copy_all(source, sink).mode("append").args(["--on-drift=alter"]).succeeds();
    sink.sql("INSERT INTO t (id) VALUES (3)");
    assert_eq!(sink.list("SELECT v FROM t ORDER BY id"), ["é", "😀", "x"]);
    assert_eq!(sink.list("SELECT e, body, MICROSECOND(at) FROM t WHERE id = 2"), ["ж", "😀", "678901"]);
}

fn parent_is_recreated(source: &Store, sink: &Store) {
    shop(source);
    copy_all(source, sink).succeeds();
    sink.sql("CREATE INDEX own_index ON item (amount)");
    let recreate = || copy_all(source, sink).mode("complete").args(["--on-drift=recreate"]);
    source.sql(
        "ALTER TABLE maker ADD extra integer DEFAULT 5; INSERT INTO maker (id, code) VALUES (3, 'z'); UPDATE item SET maker_id = 3",
    );
    let schema = sink.schema();
    recreate().args(["--table=maker"]).fails_naming(&["item", "not in the run"]);
    recreate().args(["--table=*", "--where=1 / (id - 2) <> 9"]).fails_naming(&["zero"]);
    if sink.family() != Family::Sqlite {
        recreate().args(["--table=*", "--where=id < 3"]).fails_naming(&["made_by"]);
    }
    sink.assert_schema(&schema);
    assert_eq!(sink.list("SELECT maker_id FROM item ORDER BY id"), ["1", "2"]);

    recreate().succeeds();
    assert!(sink.schema().concat().contains("own_index"));
    assert_eq!(sink.list("SELECT extra FROM item JOIN maker ON maker.id = maker_id"), ["5", "5"]);
    assert_is_shop(sink);

    source.sql("ALTER TABLE maker ALTER id TYPE bigint, ADD more integer; ALTER TABLE item ALTER maker_id TYPE bigint, ADD more integer");
    recreate().succeeds();
    assert_is_shop(sink);
}

fn enum_labels(source: &Store, sink: &Store) {
    let create = |store: &Store, labels: &str| {
        store.sql(&match store.family() {
            Family::Postgres => format!(
                "CREATE TYPE mood AS ENUM ({labels}); CREATE TABLE t (id int PRIMARY KEY, a mood, b mood)"
            ),
            _ => format!("CREATE TABLE t (id int PRIMARY KEY, a ENUM({labels}), b ENUM({labels}))"),
        })
    };
    create(source, "'sad', 'it''s so', 'fine', 'glad'");
    create(sink, "'sad', 'own', 'fine'");
    source.sql("INSERT INTO t VALUES (1, 'glad', 'glad'), (2, 'it''s so', NULL)");
    sink.sql("INSERT INTO t VALUES (3, 'fine', 'own')");
    let append = || copy_all(source, sink).mode("append");
    append().fails_naming(&["labels"]);
    append().args(["--on-drift=alter"]).succeeds();
    assert_eq!(sink.list("SELECT a FROM t ORDER BY a"), ["it's so", "fine", "glad"]);
    assert_eq!(sink.value("SELECT b FROM t WHERE id = 3"), "own");

    source.sql(match source.family() {
        Family::Postgres => "ALTER TYPE mood ADD VALUE 'new'",
        _ => "ALTER TABLE t MODIFY a ENUM('sad', 'it''s so', 'fine', 'glad', 'new')",
    });
    source.sql("UPDATE t SET a = 'new' WHERE id = 2");
    copy_all(source, sink).mode("complete").args(["--on-drift=recreate"]).succeeds();
    assert_eq!(sink.list("SELECT a FROM t ORDER BY id"), ["glad", "new"]);
}
