//! Verifying while a sync runs, and cutting over.

use std::sync::atomic::{AtomicBool, Ordering};

use rowferry_testkit::{Engine, Family, Running, Store, Topic, between, catch_up, rowferry};

use super::{SINKS, SOURCES, listed, slot_count};
use crate::rights::{grant, user_with};

pub fn register(topic: &mut Topic) {
    topic.routes(
        "acting_keys_wait_for_the_cutover",
        &[Engine::Postgres],
        &[Engine::Postgres],
        acting_keys_wait_for_the_cutover,
    );
    topic.routes("a_verify_of_a_part_spares_nothing", &[Engine::MariaDb], &[Engine::Postgres], |source, sink| {
        source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)");
        let named = |command| between(command, source, sink).args(["--name", "n"]);
        named("sync").args(["--until-idle"]).succeeds();
        sink.sql("DELETE FROM b");
        named("verify").args(["--table", "a"]).succeeds();
        named("cutover").args(["--table", "a"]).fails_naming(&["other tables"]);
        named("cutover").finish().exited(3);
    });
    let postgres = &[Engine::Postgres];
    topic.routes("a_cutover_sets_every_sequence", postgres, postgres, a_cutover_sets_every_sequence);
    topic.routes("a_cutover_needs_the_sequences", postgres, postgres, a_cutover_needs_the_sequences);
    topic.routes("a_refused_key_stops_the_cutover", postgres, postgres, a_refused_key_stops_the_cutover);
    topic.routes(
        "a_key_aside_outlasts_cutover_and_reset",
        postgres,
        &[Engine::MariaDb],
        a_key_aside_is_not_forgotten,
    );
    let sinks = &[Engine::MySql];
    topic.routes(
        "a_refused_key_is_tried_until_it_binds",
        &[Engine::MariaDb],
        sinks,
        a_refused_key_is_tried_again,
    );
    topic.routes("verify_sees_through_the_lag", SOURCES, &[Engine::Postgres], verify_sees_through_the_lag);
    topic.routes("a_cutover_checks_what_has_changed", SOURCES, SINKS, a_cutover_checks_what_has_changed);
    topic.routes(
        "a_cutover_drains_a_stopped_pipeline",
        SOURCES,
        &[Engine::Postgres],
        a_cutover_drains_a_stopped_pipeline,
    );
}

fn start(source: &Store, sink: &Store) -> Running {
    let numbered = if source.family() == Family::Postgres { "serial" } else { "int AUTO_INCREMENT" };
    let rows = vec!["(0)"; 100].join(", ");
    source.sql(&format!(
        "CREATE TABLE items (id {numbered} PRIMARY KEY, n int); INSERT INTO items (n) VALUES {rows}"
    ));
    source.sql("CREATE TABLE tags (tag varchar(9) PRIMARY KEY, n int); INSERT INTO tags VALUES ('a''b', 0), ('c', 0)");
    catch_up("sync", source, sink).succeeds();
    between("sync", source, sink).start()
}

fn while_written(source: &Store, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let stop = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = Stop(stop);
        scope.spawn(|| {
            while !stop.load(Ordering::Relaxed) {
                source.sql(
                    &"UPDATE items SET n = n + 1 WHERE id = 1; INSERT INTO items (n) VALUES (0);".repeat(10),
                );
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        work();
    });
}

fn verify_sees_through_the_lag(source: &Store, sink: &Store) {
    drop(start(source, sink));
    // The interval keeps the sink behind at every look.
    let _sync = between("sync", source, sink).args(["--flush-interval", "0.3"]).start();
    while_written(source, || {
        assert_eq!(between("verify", source, sink).report()["status"], "equal");
        sink.sql("UPDATE items SET n = 7 WHERE id = 50; DELETE FROM tags WHERE tag = 'a''b'");
        let report = between("verify", source, sink).args(["--json"]).finish().exited(3).json();
        let counts = |table: usize| {
            ["missing", "extra", "differing"].map(|kind| report["compared"][table][kind].as_u64().unwrap())
        };
        assert_eq!([counts(0), counts(1)], [[0, 0, 1], [1, 0, 0]], "{report}");
        between("cutover", source, sink).fails_naming(&["still being written"]);
    });
    between("verify", source, sink).args(["--repair"]).fails_naming(&["--recopy"]);
}

fn a_cutover_checks_what_has_changed(source: &Store, sink: &Store) {
    let mut sync = start(source, sink);
    between("verify", source, sink).succeeds();
    source.sql("UPDATE items SET n = 1 WHERE id IN (2, 3, 4, 9); UPDATE tags SET n = 1 WHERE tag = 'a''b'");
    source.sql("INSERT INTO items (n) VALUES (0), (0); DELETE FROM items WHERE id > 100");
    sync.wait_until("the changes arrive", || listed(sink, "SELECT n FROM tags WHERE tag <> 'c'") == "1");
    sink.sql("UPDATE items SET n = 2 WHERE id = 9");
    between("cutover", source, sink).finish().exited(3).naming(&["id = 9"]);
    sink.sql("UPDATE items SET n = 1 WHERE id = 9");
    let report = between("cutover", source, sink).report();
    assert_eq!(
        [0, 1].map(|table| report["compared"][table]["source_rows"].as_u64()),
        [Some(4), Some(1)],
        "{report}"
    );
    sink.sql("INSERT INTO items (n) VALUES (5)");
    assert!(sink.value("SELECT id FROM items WHERE n = 5").parse::<u32>().unwrap() > 102);
    sync.signal("TERM");
    sync.finish().exited(0);
    between("reset", source, sink).succeeds();
    assert_eq!(sink.tables(), ["items", "tags"]);
}

fn a_cutover_drains_a_stopped_pipeline(source: &Store, sink: &Store) {
    between("cutover", source, sink).fails_naming(&["no pipeline"]);
    drop(start(source, sink));
    source.sql("DELETE FROM items WHERE id > 1; ALTER TABLE tags ADD m int DEFAULT 3");
    source.sql("CREATE SEQUENCE invoices");
    between("cutover", source, sink).succeeds().naming(&["everything was compared", "invoices"]);
    assert_eq!(listed(sink, "SELECT count(*), (SELECT sum(m) FROM tags) FROM items"), "1,6");
}

/// The sink's user may not turn foreign keys off, and the log has the changes of the source's own.
fn acting_keys_wait_for_the_cutover(source: &Store, sink: &Store) {
    let user = sink.add_user("plain-password");
    sink.sql(&format!("GRANT ALL ON SCHEMA public TO {}", user.user));
    source.sql(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p ON UPDATE CASCADE); \
         ALTER TABLE c REPLICA IDENTITY FULL; INSERT INTO p VALUES (2); INSERT INTO c VALUES (2), (2)",
    );
    let run =
        |command: &str| rowferry().args([command, &source.endpoint(""), &user.to_string(), "--until-idle"]);
    run("sync").succeeds().naming(&["until the cutover"]);
    source.sql("UPDATE p SET id = 7");
    run("cutover").succeeds();
    assert_eq!(listed(sink, "SELECT p FROM c"), "7 7");
    assert_eq!(
        listed(sink, "SELECT confupdtype, convalidated::int FROM pg_constraint WHERE contype = 'f'"),
        "c,1"
    );
    source.sql("UPDATE p SET id = 8");
    run("sync").fails_naming(&["made twice"]);
}

/// The source's sequence was set and not used since. The sink's has a bound, and its column does not own it.
fn a_cutover_sets_every_sequence(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES; ALTER SEQUENCE t_id_seq RESTART 500");
    sink.sql("CREATE SEQUENCE own MAXVALUE 99; CREATE TABLE t (id int PRIMARY KEY DEFAULT nextval('own'))");
    catch_up("sync", source, sink).succeeds();
    between("cutover", source, sink).fails_naming(&["500", "out of bounds"]);
    sink.sql("ALTER SEQUENCE own NO MAXVALUE");
    between("cutover", source, sink).succeeds();
    assert_eq!(sink.value("SELECT nextval('own')"), "500");
}

fn a_cutover_needs_the_sequences(source: &Store, sink: &Store) {
    let create = "CREATE TABLE t (id int GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY, n int)";
    source.sql(&format!("{create}; INSERT INTO t (n) VALUES (0), (0), (0); DELETE FROM t WHERE id > 1"));
    sink.sql(&format!("{create}; ALTER TABLE t ADD own int GENERATED ALWAYS AS IDENTITY"));
    let reader = user_with(source, "ALTER USER @ REPLICATION; GRANT SELECT ON t TO @");
    let loader = user_with(sink, "GRANT ALL ON SCHEMA public TO @; GRANT ALL ON t TO @");
    let run = |command: &str, from: &str| {
        rowferry().args([command, from, &loader.to_string(), "--name", "n", "--until-idle"])
    };
    run("sync", &source.endpoint("")).succeeds();
    let cutover = || run("cutover", &reader.to_string());
    cutover().fails_naming(&["source", "GRANT SELECT ON SEQUENCE t_id_seq"]);
    grant(source, &reader, "GRANT SELECT ON t_id_seq TO @");
    cutover().fails_naming(&["sink", "GRANT SELECT, UPDATE ON SEQUENCE"]);
    grant(sink, &loader, "GRANT SELECT, UPDATE ON t_id_seq TO @");
    cutover().succeeds();
    assert_eq!(sink.value("SELECT nextval('t_id_seq')"), "4");
}

fn a_refused_key_stops_the_cutover(source: &Store, sink: &Store) {
    let user = user_with(sink, "GRANT ALL ON SCHEMA public TO @");
    source.sql(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY REFERENCES p ON DELETE CASCADE); \
         SET session_replication_role = replica; INSERT INTO c VALUES (1)",
    );
    let run =
        |command: &str| rowferry().args([command, &source.endpoint(""), &user.to_string(), "--until-idle"]);
    run("sync").succeeds();
    run("cutover").finish().exited(3).naming(&["refused", "c_id_fkey"]);
    source.sql("INSERT INTO p VALUES (1)");
    run("cutover").succeeds();
    assert_eq!(sink.value("SELECT convalidated::int FROM pg_constraint WHERE contype = 'f'"), "1");
}

/// PostgreSQL lets the two ends differ in width, and MariaDB does not.
fn a_key_aside_is_not_forgotten(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, p int CONSTRAINT up REFERENCES p)");
    catch_up("sync", source, sink).succeeds();
    source.sql("ALTER TABLE p ALTER id TYPE bigint");
    catch_up("sync", source, sink).succeeds().naming(&["set aside"]);
    let named = ["set aside", "ADD CONSTRAINT `up` FOREIGN KEY"];
    between("cutover", source, sink).fails_naming(&named);
    between("reset", source, sink).fails_naming(&named);
    assert_eq!(slot_count(source), "0");

    sink.sql("ALTER TABLE c MODIFY p bigint");
    catch_up("sync", source, sink).mode("complete").succeeds();
    assert!(sink.try_sql("INSERT INTO c VALUES (1, 9)").is_err());
    between("reset", source, sink).succeeds();
    assert_eq!(sink.tables(), ["c", "p"]);
}

/// MySQL gives a foreign key's index the key's name. It lets no key refer to a partitioned table.
fn a_refused_key_is_tried_again(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE q (id int PRIMARY KEY); \
         CREATE TABLE c (id int PRIMARY KEY, a int, b int, \
           CONSTRAINT kept FOREIGN KEY (a) REFERENCES p (id), CONSTRAINT dropped FOREIGN KEY (b) REFERENCES q (id))",
    );
    sink.sql("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE q LIKE p");
    catch_up("sync", source, sink).finish().exited(3);
    let cutover = || between("cutover", source, sink);
    cutover().finish().exited(3).naming(&["kept", "dropped"]);
    source.sql("ALTER TABLE c DROP FOREIGN KEY dropped");
    sink.sql("ALTER TABLE p REMOVE PARTITIONING");
    cutover().succeeds();
    cutover().succeeds();
    assert!(sink.try_sql("INSERT INTO c VALUES (2, 9, NULL)").is_err());
}
