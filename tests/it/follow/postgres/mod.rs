//! PostgreSQL as a source of changes.

mod alterations;
mod safety;

use rowferry_testkit::{Engine, Run, Store, Topic, between, catch_up, wait_until};

use super::listed;

const ITEMS: &str = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'a');";
/// Too long to stay in its row, however it is compressed.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)";

type Test = fn(&Store, &Store);

pub fn register(topic: &mut Topic) {
    let tests: [(&str, Test); 9] = [
        ("unchanged_large_values_are_kept", unchanged_large_values_are_kept),
        ("only_committed_work_arrives", only_committed_work_arrives),
        ("heirs_go_with_their_parent_or_alone", heirs_go_with_their_parent_or_alone),
        ("generated_columns_and_deferrable_keys", generated_columns_and_deferrable_keys),
        ("a_snapshot_meets_the_stream", a_snapshot_meets_the_stream),
        ("a_table_joins_between_its_writers", a_table_joins_between_its_writers),
        ("a_backlog_is_read_in_windows", a_backlog_is_read_in_windows),
        ("an_idle_stream_follows_the_catalog_and_the_log", an_idle_stream),
        ("a_position_can_be_named", a_position_can_be_named),
    ];
    for (name, test) in tests {
        topic.routes(name, Engine::POSTGRES, &[Engine::Postgres], test);
    }
    alterations::register(topic);
    safety::register(topic);
}

fn sync(source: &Store, sink: &Store) -> Run {
    catch_up("sync", source, sink)
}

/// In the columns that the source has.
#[track_caller]
fn assert_same(source: &Store, sink: &Store, table: &str) {
    let original = source.read(table);
    let columns: Vec<&str> = original.columns.iter().map(String::as_str).collect();
    let rules = vec![rowferry_testkit::canonical::text as _; columns.len()];
    sink.read(table).select(&columns).assert_equal(&original, &rules, table);
}

/// The name of the slot and of the publication.
fn slot(source: &Store) -> String {
    source.value("SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
}

fn unchanged_large_values_are_kept(source: &Store, sink: &Store) {
    source.sql(&format!(
        "CREATE TABLE keyed (id int PRIMARY KEY, n int, body text); CREATE TABLE keyless (LIKE keyed); \
         ALTER TABLE keyless REPLICA IDENTITY FULL; CREATE TABLE long_key (id text PRIMARY KEY, n int); \
         INSERT INTO keyed VALUES (1, 0, {LARGE}); INSERT INTO keyless SELECT * FROM keyed UNION ALL SELECT * FROM keyed; \
         INSERT INTO long_key VALUES (left({LARGE}, 2500), 0)"
    ));
    sync(source, sink).succeeds();
    source.sql(&format!(
        "UPDATE keyed SET n = 1; UPDATE keyed SET id = 2; INSERT INTO keyed VALUES (1, 0, {LARGE}); UPDATE keyed SET n = n + 1; \
         UPDATE keyless SET n = 1 WHERE ctid = '(0,1)'; UPDATE long_key SET n = 1"
    ));
    sync(source, sink).succeeds();
    ["keyed", "keyless", "long_key"].iter().for_each(|table| assert_same(source, sink, table));
}

fn only_committed_work_arrives(source: &Store, sink: &Store) {
    source.sql(&format!("{ITEMS} ALTER TABLE items REPLICA IDENTITY FULL"));
    source
        .sql(&format!("ALTER DATABASE {} SET logical_decoding_work_mem = '64kB'", source.address().database));
    catch_up("audit", source, sink).succeeds();
    source.sql(
        "BEGIN; INSERT INTO items SELECT generate_series(2, 5000); ROLLBACK; \
         BEGIN; INSERT INTO items VALUES (3); SAVEPOINT s; INSERT INTO items SELECT generate_series(4, 5000); ROLLBACK TO s; \
         INSERT INTO items VALUES (5); COMMIT; SET synchronous_commit = off; INSERT INTO items VALUES (6)",
    );
    catch_up("audit", source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id FROM items ORDER BY _seq"), "3 5 6");
}

fn heirs_go_with_their_parent_or_alone(source: &Store, sink: &Store) {
    source.sql(&format!(
        "{ITEMS} CREATE TABLE heir (extra int, name text, id int PRIMARY KEY); ALTER TABLE heir INHERIT items"
    ));
    let (merged, changes) =
        (Store::new(sink.engine), "INSERT INTO heir VALUES (7, 'b', 2); UPDATE items SET name = name || '!'");
    let sync_merged = || sync(source, &merged).args(["--table", "items"]);
    sync_merged().fails_naming(&["ALTER TABLE public.heir REPLICA IDENTITY FULL"]);
    source.sql("ALTER TABLE items REPLICA IDENTITY FULL; ALTER TABLE heir REPLICA IDENTITY FULL");
    sync_merged().succeeds();
    sync(source, sink).succeeds();
    source.sql(changes);
    sync_merged().succeeds();
    sync(source, sink).succeeds();
    assert_eq!(listed(&merged, "SELECT * FROM items ORDER BY id"), "1,a! 2,b!");
    assert_eq!(
        [listed(sink, "TABLE ONLY items"), listed(sink, "SELECT id, name, extra FROM heir")],
        ["1,a!", "2,b!,7"]
    );
    source.sql("CREATE TABLE late () INHERITS (items); ALTER TABLE late REPLICA IDENTITY FULL; INSERT INTO late VALUES (3, 'c')");
    sync_merged().succeeds();
    assert_same(source, &merged, "items");
}

fn generated_columns_and_deferrable_keys(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE computed (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int); \
         CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE, name text); INSERT INTO ranks VALUES (1, 'a'), (2, 'b')",
    );
    sync(source, sink).fails_naming(&["ALTER TABLE public.ranks REPLICA IDENTITY FULL"]);
    source.sql("ALTER TABLE ranks REPLICA IDENTITY FULL");
    sync(source, sink).succeeds();
    source.sql(
        "INSERT INTO computed (id, n) VALUES (1, 1); UPDATE computed SET n = 4; UPDATE ranks SET id = 3 - id",
    );
    sync(source, sink).succeeds();
    ["computed", "ranks"].iter().for_each(|table| assert_same(source, sink, table));
}

/// Starts a transaction that has run the statement, and stays open.
fn writing(source: &Store, statement: &str) -> rowferry_testkit::Session {
    let mut session = source.session();
    session.send(&format!("BEGIN; {statement}"));
    let is_open = "SELECT count(*) FROM pg_stat_activity \
                   WHERE datname = current_database() AND state = 'idle in transaction' AND backend_xid IS NOT NULL";
    wait_until("the transaction has written", || source.value(is_open) == "1");
    session
}

/// Without a key, a row that came both ways would be there twice.
fn a_snapshot_meets_the_stream(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE marks (n int); ALTER TABLE marks REPLICA IDENTITY FULL");
    sync(source, sink).succeeds();
    let mut spanning = writing(source, "INSERT INTO marks VALUES (1)");
    source.sql("INSERT INTO marks VALUES (2)");
    sync(source, sink).args(["--recopy", "marks"]).succeeds();
    assert_eq!(listed(sink, "TABLE marks"), "2");
    spanning.send("INSERT INTO marks VALUES (3); COMMIT");
    wait_until("it has committed", || source.value("SELECT count(*) FROM marks") == "3");
    sync(source, sink).succeeds();
    assert_eq!(listed(sink, "TABLE marks ORDER BY n"), "1 2 3");
}

fn a_table_joins_between_its_writers(source: &Store, sink: &Store) {
    source.sql(ITEMS);
    sync(source, sink).succeeds();
    source.sql("CREATE TABLE late (id int PRIMARY KEY)");
    let mut early = writing(source, "INSERT INTO late VALUES (1)");
    let mut run = sync(source, sink).start();
    let waiting = "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database \
                   WHERE datname = current_database() AND mode = 'ShareLock' AND NOT granted";
    run.wait_until("it waits for the writer", || source.value(waiting) == "1");
    source.sql("INSERT INTO late VALUES (2)");
    early.send("INSERT INTO late VALUES (3); COMMIT");
    run.finish().exited(0);
    assert_eq!(listed(sink, "TABLE late ORDER BY id"), "1 2 3");
}

fn a_backlog_is_read_in_windows(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE marks (n int); ALTER TABLE marks REPLICA IDENTITY FULL; CREATE TABLE other (body text)",
    );
    let sync = || sync(source, sink).args(["--table", "marks", "--log-level", "debug"]);
    sync().succeeds();
    source.sql(
        "DO $$ BEGIN FOR n IN 1..200 LOOP INSERT INTO marks VALUES (n); \
         INSERT INTO other SELECT repeat('x', 1000) FROM generate_series(1, 100); INSERT INTO marks VALUES (-n); COMMIT; END LOOP; END $$",
    );
    let end = source.value("SELECT pg_current_wal_lsn()");
    assert!(sync().succeeds().output().matches("in bulk").count() > 1);
    assert_same(source, sink, "marks");
    let is_released = format!(
        "SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()"
    );
    assert_eq!(source.value(&is_released), "t");
}

fn an_idle_stream(source: &Store, sink: &Store) {
    source.sql(&format!("{ITEMS} CREATE TABLE other (n int)"));
    sync(source, sink).args(["--table", "items"]).succeeds();
    let mut run = between("sync", source, sink).args(["--table", "items"]).start();
    source.sql("INSERT INTO items VALUES (2, 'b')");
    run.wait_until("the row arrives", || sink.value("SELECT count(*) FROM items") == "2");
    source.sql("ALTER TABLE items ADD n int DEFAULT 3; INSERT INTO other VALUES (1)");
    let end = source.value("SELECT pg_current_wal_lsn()");
    run.wait_until("the column arrives", || sink.try_sql("SELECT n FROM items").is_ok());
    let is_released = format!(
        "SELECT confirmed_flush_lsn >= '{end}' FROM pg_replication_slots WHERE database = current_database()"
    );
    run.wait_until("the slot advances", || source.value(&is_released) == "t");
    source.sql(
        "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE database = current_database(); \
         INSERT INTO items VALUES (3, 'c')",
    );
    run.wait_until("it has connected again", || sink.value("SELECT count(*) FROM items") == "3");
    run.signal("TERM");
    run.finish().exited(0);
    assert_same(source, sink, "items");
}

fn a_position_can_be_named(source: &Store, sink: &Store) {
    source.sql(ITEMS);
    let replicate = || catch_up("replicate", source, sink);
    replicate().succeeds();
    source.sql("INSERT INTO items VALUES (2, 'b')");
    let position = source.value("SELECT pg_current_wal_lsn()");
    source.sql("INSERT INTO items VALUES (3, 'c')");
    replicate().args(["--from", "0/1"]).fails_naming(&["0/1", "slot"]);
    replicate().args(["--from", "yesterday"]).fails_naming(&["16/B374D848"]);
    replicate().args(["--from", &position]).succeeds();
    assert_eq!(listed(sink, "TABLE items"), "3,c");
}
