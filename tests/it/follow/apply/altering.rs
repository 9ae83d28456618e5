//! What a source's schema changes do to the sink's tables.

use rowferry_testkit::{Engine, Family, Run, Store, Topic, catch_up};

use super::{ENGINES, POSTGRES};
use crate::follow::listed;

pub fn register(topic: &mut Topic) {
    topic.routes(
        "apply_columns_are_added_renamed_and_widened",
        &[Engine::MariaDb],
        ENGINES,
        added_renamed_and_widened,
    );
    topic.routes("apply_dropped_columns_are_kept_or_dropped", POSTGRES, ENGINES, dropped_columns);
    topic.routes("apply_a_recopy_refits_the_table", POSTGRES, ENGINES, a_recopy_refits_the_table);
    topic.routes("apply_widening_to_any_number", POSTGRES, &[Engine::MariaDb], any_number);
    topic.routes("apply_widening_to_unicode", &[Engine::MariaDb], &[Engine::MariaDb], unicode);
    topic.routes("apply_widening_of_inner_enums", POSTGRES, POSTGRES, inner_enums);
    topic.routes("apply_new_labels_are_followed", POSTGRES, &ENGINES[..3], new_labels_are_followed);
    topic.routes(
        "apply_a_table_is_altered_once_across_kills",
        &[Engine::MariaDb],
        Engine::MYSQL,
        altered_once,
    );
    topic.routes("apply_refit_follows_expressions", &[Engine::MariaDb], ENGINES, expressions_change);
    topic.routes("apply_refit_keeps_unlogged_columns_computed", POSTGRES, ENGINES, unlogged_columns);
    topic.routes(
        "apply_refit_follows_set_expression",
        &[Engine::PostgresRecent],
        POSTGRES,
        an_expression_is_set,
    );
    topic.routes(
        "apply_refit_widens_a_referenced_key",
        &[Engine::Postgres, Engine::MariaDb],
        ENGINES,
        a_referenced_key_is_widened,
    );
    topic.routes("apply_refit_replaces_the_primary_key", POSTGRES, &ENGINES[..3], the_primary_key_changes);
    topic.routes(
        "apply_refit_takes_a_dropped_default_away",
        POSTGRES,
        ENGINES,
        a_dropped_column_has_no_default,
    );
    topic.routes("apply_refit_names_a_dropped_check", POSTGRES, ENGINES, a_dropped_check_is_named);
}

fn sync(source: &Store, sink: &Store) -> Run {
    catch_up("sync", source, sink)
}

#[track_caller]
fn assert_in_step(source: &Store, sink: &Store, columns: &str) {
    let query = format!("SELECT {columns} FROM t ORDER BY id");
    assert_eq!(listed(sink, &query), listed(source, &query));
}

/// A copy afresh would empty the sink's own column.
fn start_with_mark(source: &Store, sink: &Store) {
    sync(source, sink).succeeds();
    sink.sql("ALTER TABLE t ADD COLUMN mark int; UPDATE t SET mark = 1");
}

fn added_renamed_and_widened(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a varchar(2) NOT NULL, b int, c int); INSERT INTO t VALUES (1, 'a', 2, 3)");
    start_with_mark(source, sink);
    source.sql(
        r"ALTER TABLE t ADD n int NOT NULL DEFAULT 7, ADD s text DEFAULT 'é''\\', ADD d date, MODIFY a varchar(9) NULL;
          ALTER TABLE t RENAME COLUMN b TO x;
          INSERT INTO t VALUES (2, 'longer', 4, 5, 8, NULL, '2020-01-02'), (3, NULL, 6, 7, 9, 'x', NULL)",
    );
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, a, x, c, n, s, d");
    sink.sql("INSERT INTO t (id) VALUES (4)");
    assert_eq!(
        listed(sink, "SELECT id, mark FROM t WHERE mark = 1 OR n IS NULL AND s IS NULL ORDER BY id"),
        "1,1 4,NULL"
    );
}

fn dropped_columns(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int); CREATE INDEX ON t (b); INSERT INTO t VALUES (1, 5, 6)");
    start_with_mark(source, sink);
    source.sql("ALTER TABLE t DROP a; INSERT INTO t VALUES (2, 7)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id, a, b FROM t ORDER BY id"), "1,5,6 2,NULL,7");
    source.sql("ALTER TABLE t ADD a int; INSERT INTO t VALUES (3, 8, 9)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT a, a_dropped_1 FROM t ORDER BY id"), "NULL,5 NULL,NULL 9,NULL");
    source.sql("ALTER TABLE t DROP b; INSERT INTO t VALUES (4, 1)");
    sync(source, sink).args(["--follow-drops"]).succeeds();
    assert_eq!(sink.read("t").columns, ["id", "a_dropped_1", "mark", "a"]);
}

fn a_recopy_refits_the_table(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int NOT NULL, c int); INSERT INTO t VALUES (1, 5, 6, 7)");
    sync(source, sink).succeeds();
    source.sql(
        "ALTER TABLE t ALTER id TYPE bigint, ALTER a TYPE text USING '00' || a, DROP b, ADD d serial,
           ALTER c TYPE date USING date '2020-01-01' + c;
         INSERT INTO t VALUES (5000000000, 'x', NULL)",
    );
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, a, c, d");
}

fn new_labels_are_followed(source: &Store, sink: &Store) {
    source.sql("CREATE TYPE mood AS ENUM ('low', 'high'); CREATE TABLE t (id int PRIMARY KEY, a mood); INSERT INTO t VALUES (1, 'high')");
    sync(source, sink).succeeds();
    source.sql("INSERT INTO t VALUES (2, 'low'); ALTER TYPE mood ADD VALUE 'fair' BEFORE 'high'; INSERT INTO t VALUES (3, 'fair')");
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, a");
    if sink.family() == Family::Postgres {
        assert_eq!(listed(sink, "SELECT id FROM t ORDER BY a"), "2 3 1");
    }
}

fn expressions_change(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, g int AS (id * 2) VIRTUAL, h int AS (id + 1) STORED, UNIQUE (h));
         INSERT INTO t (id) VALUES (1)",
    );
    sync(source, sink).succeeds();
    for change in [
        "ALTER TABLE t MODIFY g int AS (id * 3) VIRTUAL; INSERT INTO t (id) VALUES (2)",
        "ALTER TABLE t RENAME COLUMN g TO x; INSERT INTO t (id) VALUES (3)",
        "ALTER TABLE t MODIFY h int; UPDATE t SET h = id + 70",
        "ALTER TABLE t DROP x; ALTER TABLE t ADD x int; INSERT INTO t (id, h, x) VALUES (4, 5, 6)",
    ] {
        source.sql(change);
        sync(source, sink).succeeds();
        assert_in_step(source, sink, &source.read("t").columns.join(", "));
    }
    assert!(sink.try_sql("INSERT INTO t (id, h) VALUES (9, 5)").is_err());
}

fn unlogged_columns(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, h int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)");
    sync(source, sink).succeeds();
    sync(source, sink).args(["--recopy", "t"]).succeeds();
    for change in [
        "ALTER TABLE t DROP h, ADD h int GENERATED ALWAYS AS (id * 3) STORED",
        "INSERT INTO t VALUES (2)",
        "ALTER TABLE t ALTER h DROP EXPRESSION; INSERT INTO t VALUES (3, 99)",
    ] {
        source.sql(change);
        sync(source, sink).succeeds();
        assert_in_step(source, sink, "id, h");
    }
}

fn an_expression_is_set(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1)");
    sync(source, sink).succeeds();
    source.sql("ALTER TABLE t ALTER g SET EXPRESSION AS (id * 3)");
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, g");
}

fn a_referenced_key_is_widened(source: &Store, sink: &Store) {
    let key = "ALTER TABLE t ADD CONSTRAINT up FOREIGN KEY (p) REFERENCES p (id)";
    source.sql(&format!(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY, p int); {key};
         INSERT INTO p VALUES (1); INSERT INTO t VALUES (1, 1)"
    ));
    sync(source, sink).succeeds();
    let widen = match source.family() {
        Family::Postgres => {
            "ALTER TABLE p ALTER id TYPE bigint; ALTER TABLE t ALTER p TYPE bigint".to_owned()
        }
        _ => format!(
            "ALTER TABLE t DROP FOREIGN KEY up; ALTER TABLE p MODIFY id bigint; ALTER TABLE t MODIFY p bigint; {key}"
        ),
    };
    source.sql(&format!(
        "{widen}; DELETE FROM t; DELETE FROM p; INSERT INTO p VALUES (5000000000); INSERT INTO t VALUES (2, 5000000000)"
    ));
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, p");
    assert!(sink.family() == Family::Sqlite || sink.try_sql("INSERT INTO t VALUES (3, 3)").is_err());
    if sink.family() == Family::Postgres {
        assert_eq!(
            sink.value("SELECT count(*) FROM pg_constraint WHERE conname = 'up' AND convalidated"),
            "1"
        );
    }
}

fn the_primary_key_changes(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL); INSERT INTO t VALUES (1, 1)");
    sync(source, sink).succeeds();
    source.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k); INSERT INTO t VALUES (1, 2)");
    sync(source, sink).fails_naming(&["new primary key", "--recopy"]);
    sync(source, sink).args(["--recopy", "t"]).succeeds();
    assert_eq!(sink.key("t"), ["id", "k"]);
    source.sql("ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t DROP id; INSERT INTO t VALUES (3)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id, k FROM t ORDER BY k"), "1,1 1,2 NULL,3");
}

fn a_dropped_column_has_no_default(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL DEFAULT 0 UNIQUE, b text DEFAULT 'x', c serial);
         INSERT INTO t VALUES (1, 1, 'b')",
    );
    sync(source, sink).succeeds();
    source.sql("ALTER TABLE t DROP a, DROP b, DROP c; INSERT INTO t VALUES (2), (3)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT a, b, c FROM t ORDER BY id"), "1,b,1 NULL,NULL,NULL NULL,NULL,NULL");
}

fn a_dropped_check_is_named(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int CONSTRAINT small CHECK (a < 9))");
    sync(source, sink).succeeds();
    source.sql("ALTER TABLE t DROP CONSTRAINT small; INSERT INTO t VALUES (1, 10)");
    sync(source, sink).fails_naming(&["small", "if the source has dropped that constraint"]);
}

fn any_number(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a numeric(5,2)); INSERT INTO t VALUES (1, 1.5)");
    sync(source, sink).succeeds();
    source.sql("ALTER TABLE t ALTER a TYPE numeric; INSERT INTO t VALUES (2, 98765.23456)");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id FROM t WHERE a IN (1.5, 98765.23456) ORDER BY id"), "1 2");
}

fn unicode(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a varchar(9), b text) CHARSET latin1; INSERT INTO t VALUES (1, 'é', 'é')");
    sync(source, sink).succeeds();
    source.sql(
        "ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4; INSERT INTO t VALUES (2, '😀', REPEAT('😀', 20000))",
    );
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, a, MD5(b)");
}

fn inner_enums(source: &Store, sink: &Store) {
    source.sql("CREATE TYPE mood AS ENUM ('low'); CREATE TABLE t (id int PRIMARY KEY, a mood[])");
    sync(source, sink).succeeds();
    source.sql("INSERT INTO t VALUES (1, '{low}'); ALTER TYPE mood ADD VALUE 'high'; INSERT INTO t VALUES (2, '{high}')");
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, a");
}

/// Each run is killed just after a statement, or just before its second one.
fn altered_once(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int NOT NULL); INSERT INTO t VALUES (1, 2, 3, 4)");
    start_with_mark(source, sink);
    source.sql(
        "INSERT INTO t VALUES (2, 5, 6, 7);
         ALTER TABLE t RENAME COLUMN a TO x;
         ALTER TABLE t DROP c; ALTER TABLE t ADD c int DEFAULT 9; INSERT INTO t VALUES (3, 1, 2, 3)",
    );
    let points = ["after alter:1", "before alter:2"].into_iter().cycle().take(30);
    let kills = points
        .take_while(|point| sync(source, sink).env("ROWFERRY_FAILPOINT", point).finish().code == Some(137));
    assert!(kills.count() >= 4);
    sync(source, sink).succeeds();
    assert_in_step(source, sink, "id, x, b, c");
    assert_eq!(listed(sink, "SELECT mark, c_dropped_1 FROM t ORDER BY id"), "1,4 NULL,7 NULL,NULL");
    assert_eq!(sink.read("t").columns.len(), 6);
}
