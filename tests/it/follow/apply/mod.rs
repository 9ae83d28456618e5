//! What changes do to a sink's tables.

mod altering;
mod direct;
mod ordered;

use direct::{Log, Tally, whole, with_writer, with_writer_at};
use rowferry_core::OnConflict::SourceWins;
use rowferry_core::change::{Op, SinkCascade};
use rowferry_core::design::Action;
use rowferry_testkit::{Engine, Family, Store, Topic, catch_up};

use super::{listed, log_whole_rows};

const ENGINES: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite];
const POSTGRES: &[Engine] = &[Engine::Postgres];

pub fn register(topic: &mut Topic) {
    altering::register(topic);
    ordered::register(topic);
    topic.each("apply_one_bad_change_among_many_is_handed_back", ENGINES, one_bad_change);
    topic.each("apply_some_of_many_equal_rows_are_changed", ENGINES, some_of_many_equal_rows);
    topic.each("apply_cascades_end_in_a_cycle", ENGINES, cascades_end_in_a_cycle);
    topic.each("apply_triggers_are_off_or_named", ENGINES, triggers_are_off_or_named);
    topic.each("apply_updates_stamp_no_time", Engine::MYSQL, updates_stamp_no_time);
    topic.each("apply_identity_columns_are_written", POSTGRES, identity_columns_are_written);
    topic.each("apply_a_deferrable_key_gets_no_duplicate", POSTGRES, a_deferrable_key_gets_no_duplicate);
    topic.each("apply_emptying_can_be_taken_back", ENGINES, emptying_can_be_taken_back);
    topic.each("apply_emptying_never_cascades", POSTGRES, emptying_never_cascades);
    topic.routes(
        "apply_keys_that_only_the_sink_calls_equal",
        POSTGRES,
        &ENGINES[1..],
        keys_equal_at_the_sink,
    );
    topic.routes("apply_a_lenient_server_changes_no_value", POSTGRES, Engine::PLAIN, a_lenient_server);
    topic.routes("apply_unsent_large_values_are_kept", POSTGRES, ENGINES, unsent_large_values_are_kept);
}

/// The URL of a PostgreSQL user who may write to all tables, and not turn foreign keys off.
fn owner(sink: &Store) -> String {
    let address = sink.add_user("plain-password");
    sink.sql(&format!(
        "GRANT ALL ON SCHEMA public TO {0}; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {0}",
        address.user
    ));
    address.to_string()
}

fn inserts<const N: usize>(table: usize, rows: impl IntoIterator<Item = [i64; N]>) -> Log {
    let mut log = Log::default();
    rows.into_iter().for_each(|row| log.add(table, Op::Insert, &[], &whole(row)));
    log
}

fn one_bad_change(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY, a bigint, CONSTRAINT lucky CHECK (a <> 13))");
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["id", "a"], &[0], &[]);
        let mut log = inserts(0, (0..3000).map(|id| [id, if id == 1700 { 13 } else { 0 }]));
        assert_eq!(direct.apply(&log).unwrap().rejected, 1);
        log = Log::default();
        (0..1000).for_each(|id| log.add(0, Op::Update, &[], &whole([id, if id == 3 { 13 } else { 1 }])));
        assert_eq!(direct.commit(&log), Tally { rejected: 1, ..Tally::default() });
        for ((statement, reason), (verb, id)) in direct.rejects.iter().zip([("INSERT", 1700), ("UPDATE", 3)])
        {
            assert!(statement.starts_with(verb) && statement.contains("13"), "{statement}");
            assert!(reason.contains("lucky") && reason.contains(&format!("id = {id}")), "{reason}");
        }
    });
    assert_eq!(listed(sink, "SELECT COUNT(*), SUM(a) FROM t"), "2999,999");
}

fn some_of_many_equal_rows(sink: &Store) {
    sink.sql("CREATE TABLE t (a bigint, b bigint)");
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["a", "b"], &[], &[]);
        direct.commit(&inserts(0, (0..900).map(|number| [number % 300, 0])));
        let mut log = Log::default();
        for a in 0..300 {
            log.add(0, Op::Delete, &whole([a, 0]), &[]);
            log.add(0, Op::Update, &whole([a, 0]), &whole([a, 1]));
        }
        assert_eq!(direct.commit(&log), Tally::default());
    });
    assert_eq!(
        listed(sink, "SELECT b, COUNT(*), COUNT(DISTINCT a) FROM t GROUP BY b ORDER BY b"),
        "0,300,300 1,300,300"
    );
}

fn cascades_end_in_a_cycle(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY, up bigint); INSERT INTO t VALUES (1, 4), (2, 1), (3, 2), (4, 3), (5, 3), (6, 6)");
    let parent_columns = vec!["id".to_owned()];
    let (on_delete, on_update) = (Action::Cascade, Action::Nothing);
    with_writer(sink, SourceWins, |direct| {
        direct.open(
            0,
            "t",
            &["id", "up"],
            &[0],
            &[SinkCascade { columns: vec![1], parent: 0, parent_columns, on_delete, on_update }],
        );
        let mut log = Log::default();
        log.add(0, Op::Delete, &whole([1, 4]), &[]);
        log.add(0, Op::DeleteMatching, &[None, Some(Some(1))], &[]);
        assert_eq!(direct.commit(&log), Tally::default());
    });
    assert_eq!(listed(sink, "SELECT id FROM t"), "6");
}

fn triggers_are_off_or_named(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY); CREATE TABLE fired (id bigint)");
    sink.sql(match sink.family() {
        Family::Postgres => {
            "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired VALUES (1); RETURN NEW; END';
             CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()"
        }
        Family::MySql => "CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW INSERT INTO fired VALUES (1)",
        _ => "CREATE TRIGGER f AFTER INSERT ON t BEGIN INSERT INTO fired VALUES (1); END",
    });
    with_writer(sink, SourceWins, |direct| {
        let is_named = direct.open(0, "t", &["id"], &[0], &[]).concat().contains("triggers");
        direct.commit(&inserts(0, [[1]]));
        assert_eq!(is_named, sink.family() == Family::MySql);
        assert_eq!(listed(sink, "SELECT COUNT(*) FROM fired"), u8::from(is_named).to_string());
    });
}

fn updates_stamp_no_time(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY, a bigint, at datetime DEFAULT '2001-02-03' ON UPDATE CURRENT_TIMESTAMP)");
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["id", "a", "at"], &[0], &[]);
        for (op, ids, a) in [(Op::Insert, 0..100, 0), (Op::Update, 0..100, 1), (Op::Update, 0..1, 2)] {
            let mut log = Log::default();
            ids.for_each(|id| log.add(0, op, &[], &[Some(Some(id)), Some(Some(a)), None]));
            direct.commit(&log);
        }
        let mut log = Log::default();
        log.add(0, Op::UpdateMatching, &[None, Some(Some(2)), None], &[None, Some(Some(3)), None]);
        direct.commit(&log);
    });
    assert_eq!(listed(sink, "SELECT DATE(at), SUM(a) FROM t GROUP BY 1"), "2001-02-03,102");
}

fn identity_columns_are_written(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n bigint GENERATED ALWAYS AS IDENTITY, a bigint)");
    let schema = sink.schema();
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["id", "n", "a"], &[0], &[]);
        direct.commit(&inserts(0, [[7, 70, 0], [8, 80, 0]]));
        for (id, after) in [(7, [7, 70, 1]), (8, [9, 90, 2])] {
            let mut log = Log::default();
            log.add(0, Op::Update, &[Some(Some(id)), None, None], &whole(after));
            assert_eq!(direct.commit(&log), Tally::default());
        }
    });
    assert_eq!(listed(sink, "SELECT * FROM t ORDER BY id"), "7,70,1 9,90,2");
    assert!(schema.iter().all(|line| sink.schema().contains(line)));
}

fn a_deferrable_key_gets_no_duplicate(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY DEFERRABLE, a bigint); INSERT INTO t VALUES (1, 0)");
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["id", "a"], &[0], &[]);
        assert_eq!(direct.commit(&inserts(0, [[1, 5]])).present, 1);
    });
    assert_eq!(listed(sink, "SELECT * FROM t"), "1,5");
}

fn emptying_can_be_taken_back(sink: &Store) {
    sink.sql("CREATE TABLE t (id bigint PRIMARY KEY); INSERT INTO t VALUES (1)");
    with_writer(sink, SourceWins, |direct| {
        direct.open(0, "t", &["id"], &[0], &[]);
        let mut log = Log::default();
        log.add(0, Op::Truncate, &[], &[]);
        (0..100).for_each(|id| log.add(0, Op::Delete, &whole([id]), &[]));
        assert_eq!(direct.apply(&log).unwrap().missing, 100);
        assert_eq!(listed(sink, "SELECT id FROM t"), "1");
        direct.writer.roll_back().unwrap();
        direct.commit(&inserts(0, [[2]]));
        assert_eq!(listed(sink, "SELECT id FROM t ORDER BY id"), "1 2");
        direct.commit(&log);
    });
    assert_eq!(listed(sink, "SELECT COUNT(*) FROM t"), "0");
}

fn emptying_never_cascades(sink: &Store) {
    let url = owner(sink);
    sink.sql(
        "CREATE TABLE p (id bigint PRIMARY KEY); INSERT INTO p VALUES (1);
         CREATE TABLE c (id bigint REFERENCES p ON DELETE CASCADE); INSERT INTO c VALUES (1)",
    );
    for (tables, left) in [(1, "1,1"), (2, "0,0")] {
        with_writer_at(sink, &url, SourceWins, |direct| {
            assert!(direct.open(0, "p", &["id"], &[0], &[]).concat().contains("foreign keys"));
            direct.open(1, "c", &["id"], &[], &[]);
            let mut log = Log::default();
            (0..tables).for_each(|table| log.add(table, Op::Truncate, &[], &[]));
            match direct.apply(&log) {
                Ok(_) => direct.writer.commit(&[]).unwrap(),
                Err(error) => assert!(error.message().contains("rows of public.c refer to it"), "{error}"),
            }
        });
        assert_eq!(listed(sink, "SELECT (SELECT COUNT(*) FROM p), COUNT(*) FROM c"), left);
    }
}

fn keys_equal_at_the_sink(source: &Store, sink: &Store) {
    let collation = if sink.family() == Family::Sqlite { "NOCASE" } else { "utf8mb4_general_ci" };
    source.sql("CREATE TABLE t (id varchar(9) PRIMARY KEY, a int); INSERT INTO t VALUES ('a', 1)");
    sink.sql(&format!("CREATE TABLE t (id varchar(9) COLLATE {collation} PRIMARY KEY, a int)"));
    catch_up("sync", source, sink).succeeds();
    source.sql("UPDATE t SET id = 'A'; INSERT INTO t VALUES ('a', 2); UPDATE t SET a = 3 WHERE id = 'a'");
    catch_up("sync", source, sink).fails_naming(&["id = \"a\"", "only the source tells"]);
    source.sql("DELETE FROM t WHERE id = 'a'");
    catch_up("sync", source, sink)
        .args(["--on-error", "skip-row", "--rejects", &sink.path("rejects")])
        .finish();
    assert_eq!(listed(sink, "SELECT id, a FROM t"), "A,1");
}

fn a_lenient_server(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, a text); INSERT INTO t VALUES (1, 'é')");
    sink.sql("CREATE TABLE t (id int PRIMARY KEY, a varchar(9) CHARACTER SET latin1)");
    catch_up("sync", source, sink).succeeds();
    source.sql("UPDATE t SET a = 'ж'");
    catch_up("sync", source, sink).fails_naming(&["id = 1"]);
    assert_eq!(listed(sink, "SELECT a FROM t"), "é");
}

fn unsent_large_values_are_kept(source: &Store, sink: &Store) {
    for (table, key) in [("keyed", "PRIMARY KEY"), ("keyless", "")] {
        source.sql(&format!(
            "CREATE TABLE {table} (id int {key}, a int, large text); ALTER TABLE {table} ALTER large SET STORAGE EXTERNAL;
             INSERT INTO {table} SELECT id, 0, repeat('x', 20000) FROM generate_series(1, 40) AS id"
        ));
    }
    log_whole_rows(source, "keyless");
    catch_up("sync", source, sink).succeeds();
    for table in ["keyed", "keyless"] {
        source.sql(&format!(
            "INSERT INTO {table} VALUES (41, 0, repeat('x', 20000)); UPDATE {table} SET a = 1;
             UPDATE {table} SET id = id + 100 WHERE id % 2 = 1; UPDATE {table} SET a = 2"
        ));
    }
    catch_up("sync", source, sink).succeeds();
    for table in ["keyed", "keyless"] {
        let query = format!("SELECT SUM(id), SUM(a), SUM(LENGTH(large)) FROM {table}");
        assert_eq!(listed(sink, &query), listed(source, &query));
    }
}
