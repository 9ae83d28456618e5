//! The source comes to no harm, and no gap in its changes goes unnoticed.

use rowferry_testkit::{Engine, Store, Topic, between, catch_up, rowferry};

use super::{ITEMS, assert_same, listed, slot, sync};

const KEPT: &str = "SELECT (SELECT count(*) FROM pg_publication), \
                    (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())";

pub fn register(topic: &mut Topic) {
    let tests: [(&str, super::Test); 6] = [
        ("unfit_tables_stop_the_start", unfit_tables_stop_the_start),
        ("needed_values_must_be_logged", needed_values_must_be_logged),
        ("a_plain_user_is_told_what_to_grant", a_plain_user_is_told_what_to_grant),
        ("a_gap_stops_the_run", a_gap_stops_the_run),
        ("an_altered_publication_means_a_copy", an_altered_publication_means_a_copy),
        ("new_keyless_partitions_stay_writable", new_keyless_partitions_stay_writable),
    ];
    for (name, test) in tests {
        topic.routes(name, Engine::POSTGRES, &[Engine::Postgres], test);
    }
    topic.routes("a_virtual_column_is_no_identity", &[Engine::PostgresRecent], &[Engine::Sqlite], |source, sink| {
        source.sql("CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (n * 2)); ALTER TABLE t REPLICA IDENTITY FULL");
        sync(source, sink).fails_naming(&["virtual column twice"]);
    });
}

fn unfit_tables_stop_the_start(source: &Store, sink: &Store) {
    source.sql(&format!(
        "{ITEMS} CREATE TABLE \"No Key\" (n int); CREATE TABLE spare (n int NOT NULL UNIQUE); \
         CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY); CREATE VIEW shown AS TABLE items"
    ));
    let statements = [
        "ALTER TABLE public.\"No Key\" REPLICA IDENTITY FULL;",
        "ALTER TABLE public.spare REPLICA IDENTITY USING INDEX spare_n_key;",
        "ALTER TABLE public.fleeting SET LOGGED;",
    ];
    sync(source, sink).fails_naming(&statements);
    sync(source, sink).args(["--table", "shown"]).fails_naming(&["shown", "view"]);
    assert_eq!(listed(source, KEPT), "0,0");
    source.sql(&statements.concat());
    sync(source, sink).succeeds();
    assert_eq!(listed(source, KEPT), "1,1");
    between("reset", source, sink).succeeds();
    assert_eq!(listed(source, KEPT), "0,0");
}

fn needed_values_must_be_logged(source: &Store, sink: &Store) {
    source.sql(&format!("{ITEMS} CREATE TABLE small (id int PRIMARY KEY, n numeric(9,2))"));
    let full = "ALTER TABLE public.items REPLICA IDENTITY FULL";
    catch_up("audit", source, sink).fails_naming(&[full, "large value of name"]);
    sync(source, sink).args(["--table", "small", "--where", "n > 0"]).fails_naming(&["old value of n"]);
    source.sql(full);
    catch_up("audit", source, sink).succeeds();
    source.sql(&format!(
        "ALTER TABLE items REPLICA IDENTITY DEFAULT; UPDATE items SET name = {}; UPDATE items SET id = 2; {full}",
        super::LARGE
    ));
    catch_up("audit", source, sink).fails_naming(&["replica identity", "--recopy"]);
}

fn a_plain_user_is_told_what_to_grant(source: &Store, sink: &Store) {
    let address = source.add_user("plain secret");
    let user = &address.user;
    source.sql(&format!("{ITEMS} GRANT SELECT ON items TO {user}"));
    let run = |command: &str| rowferry().args([command, &address.to_string(), &sink.endpoint("")]);
    let statements = [
        format!("ALTER ROLE {user} REPLICATION;"),
        format!("GRANT CREATE ON DATABASE {} TO {user};", address.database),
        format!("ALTER TABLE public.items OWNER TO {user};"),
    ];
    run("sync").fails_naming(&statements.each_ref().map(String::as_str)).naming(&["rds_replication"]);
    source.sql(&statements.concat());
    run("sync").args(["--until-idle"]).succeeds();
    source.sql("INSERT INTO items SELECT n, repeat('x', 1000) FROM generate_series(2, 2000) n");
    run("sync").args(["--until-idle"]).succeeds();
    assert_same(source, sink, "items");
    run("reset").succeeds();
}

fn a_gap_stops_the_run(source: &Store, sink: &Store) {
    source.sql(ITEMS);
    for (damage, words) in [
        ("SELECT pg_replication_slot_advance('@', pg_current_wal_flush_lsn())", "advanced"),
        ("SELECT pg_drop_replication_slot('@')", "is gone"),
        (
            "SELECT pg_drop_replication_slot('@'); SELECT pg_create_logical_replication_slot('@', 'pgoutput')",
            "made anew",
        ),
        ("DROP PUBLICATION @; CREATE PUBLICATION @ FOR TABLE items", "has been dropped"),
    ] {
        sync(source, sink).mode("complete").succeeds();
        assert_same(source, sink, "items");
        source.sql(&format!("UPDATE items SET name = name || '!'; {}", damage.replace('@', &slot(source))));
        sync(source, sink).mode("complete").fails_naming(&[words, "rowferry reset"]);
        between("reset", source, sink).succeeds();
    }
}

fn an_altered_publication_means_a_copy(source: &Store, sink: &Store) {
    source.sql(ITEMS);
    sync(source, sink).succeeds();
    for (before, after) in [
        ("DROP TABLE items", None),
        ("DROP TABLE items", Some("ADD TABLE items")),
        ("SET (publish = 'insert')", None),
        ("SET (publish = 'insert')", Some("SET (publish = 'insert, update, delete, truncate')")),
        ("SET TABLE items WHERE (id > 5)", None),
    ] {
        let alter = |clause| format!("ALTER PUBLICATION {} {clause};", slot(source));
        source.sql(&format!(
            "{} UPDATE items SET name = name || '!'; {}",
            alter(before),
            after.map(alter).unwrap_or_default()
        ));
        sync(source, sink).succeeds().naming(&["publication"]);
        assert_same(source, sink, "items");
    }
    source.sql("UPDATE items SET name = 'last'");
    assert_eq!(sync(source, sink).report()["changes"]["updates"], 1);
}

fn new_keyless_partitions_stay_writable(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE events (n int) PARTITION BY LIST (n); CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); \
         ALTER TABLE events_1 REPLICA IDENTITY FULL",
    );
    sync(source, sink).succeeds();
    source.sql("CREATE TABLE events_2 PARTITION OF events DEFAULT; INSERT INTO events VALUES (1), (2), (3); DELETE FROM events WHERE n = 2");
    let full = "ALTER TABLE public.events_2 REPLICA IDENTITY FULL";
    sync(source, sink).fails_naming(&[full]);
    source.sql(full);
    sync(source, sink).succeeds();
    assert_same(source, sink, "events");
}
