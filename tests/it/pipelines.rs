//! Pipeline files, `status` and `reset`.

use std::fs;
use std::path::Path;

use rowferry_testkit::{Engine, Proxy, Run, Store, Topic, rowferry};

use crate::fixtures::{bulky, new_people, old_people};

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    topic.each("the_example_runs", sqlite, the_example_runs);
    topic.routes("mappings_and_flags", sqlite, &[Engine::Postgres, Engine::Sqlite], mappings_and_flags);
    topic.routes("a_mistake_writes_nothing", sqlite, sqlite, a_mistake_writes_nothing);
    topic.routes("defaults_apply_where_they_fit", sqlite, sqlite, defaults_apply_where_they_fit);
    let databases = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];
    topic.routes("status_and_reset", sqlite, databases, status_and_reset);
    topic.routes("damaged_state_is_reset", sqlite, databases, damaged_state_is_reset);
    topic.routes("a_running_pipeline", &[Engine::Postgres], databases, a_running_pipeline);
    topic.routes("status_shows_a_watermark", sqlite, sqlite, status_shows_a_watermark);
    topic.each("no_file_is_created", sqlite, no_file_is_created);
}

/// A pipeline named `nightly`, whose endpoints come from the environment.
fn pipeline(source: &Store, sink: &Store, lines: &str) -> impl Fn(&str) -> Run + use<> {
    let text = format!("name = 'nightly'\nsource = '${{FROM}}'\nsink = '${{TO}}'\n{lines}");
    let (file, from, to) = (source.write_file("nightly.toml", text), source.endpoint(""), sink.endpoint(""));
    move |command| rowferry().args([command, &file]).env("FROM", &from).env("TO", &to)
}

fn the_example_runs(store: &Store) {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let [file, _] = ["shop.toml", "orders.csv"]
        .map(|name| store.write_file(name, fs::read(examples.join(name)).unwrap()));
    let command =
        |name: &str| rowferry().args([name, &file]).env("SHOP_KEY", "a key that is long enough for any mask");
    command("run").succeeds();
    command("run").succeeds();
    command("status").succeeds().naming(&["shop", "customer (hash)", "postcode (null)"]);

    fs::rename(store.path("shop.db"), store.path(Store::SQLITE_FILE)).unwrap();
    let counts =
        "SELECT count(DISTINCT customer), count(postcode), sum(customer = 'Ada Okafor'), min(day) FROM sales";
    assert_eq!(store.query(counts), [["8", "0", "0", "2024-01-15"]]);
    assert_eq!(store.key("sales"), ["order_id"]);
}

fn mappings_and_flags(source: &Store, sink: &Store) {
    for name in ["people", "others", "tmp_people"] {
        source.create(&new_people().named(name));
    }
    let command = pipeline(
        source,
        sink,
        "exclude = 'tmp_*'
         before-sql = 'CREATE TABLE IF NOT EXISTS journal (total integer)'
         after-sql = ['INSERT INTO journal SELECT count(*) FROM clients']
         [[table]]
         name = 'people'
         target = 'clients'
         where = 'id < 4'
         rename-column = { name = 'label' }
         [[table]]
         name = '*'",
    );
    let plan = command("run").args(["--dry-run"]).succeeds();
    plan.naming(&["Before all tables:", "INSERT INTO journal", "In all: 2 tables", "tmp_people"]);
    assert!(sink.tables().is_empty());

    command("run").succeeds().naming(&["Copied 6 rows of 2 tables", "Left out (excluded): main.tmp_people"]);
    assert_eq!(sink.tables(), ["clients", "journal", "others"]);
    assert_eq!(sink.list("SELECT label FROM clients ORDER BY id"), ["Bea", "Çem"]);
    sink.assert_holds(&new_people().named("others"));

    command("run").fails_naming(&["not empty"]);
    assert_eq!(command("run").args(["--mode", "complete", "--where", "id = 2"]).report()["rows"], 2);
    assert_eq!(sink.list("SELECT total FROM journal ORDER BY total"), ["1", "2"]);
}

fn a_mistake_writes_nothing(source: &Store, sink: &Store) {
    source.create(&new_people());
    for (lines, words) in [
        ("[[table]]\nname = 'people'\nmasks = { name = 'null' }", ["line 6", "did you mean mask?"]),
        ("hash-key = 'hunter2${UNSET}'", ["line 4", "UNSET is not set"]),
        ("hash-key = 'hunter2", ["line 4", "not TOML"]),
    ] {
        pipeline(source, sink, lines)("run").fails_naming(&words).assert_hides("hunter2");
    }
    pipeline(source, sink, "exclude-column = 'nmae'")("run").fails_naming(&["no column nmae to leave out"]);
    pipeline(source, sink, "rename-column.nmae = 'x'")("run").fails_naming(&["no column nmae to rename"]);
    assert!(sink.tables().is_empty());
}

fn defaults_apply_where_they_fit(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE a (id integer, secret text); CREATE TABLE b (id integer, tel text)");
    pipeline(source, sink, "exclude-column = 'secret'\nrename-column.tel = 'phone'")("run").succeeds();
    let columns = |table| sink.list(&format!("SELECT name FROM pragma_table_info('{table}') ORDER BY cid"));
    assert_eq!(columns("a"), ["id"]);
    assert_eq!(columns("b"), ["id", "phone"]);
}

/// Leaves a run that has copied `first` and failed at `people`, which is not empty.
fn half_done(source: &Store, sink: &Store) -> impl Fn(&str) -> Run + use<> {
    source.create(&new_people().named("first"));
    source.create(&new_people());
    sink.create(&old_people());
    let command = pipeline(source, sink, "on-error = 'next-table'");
    command("run").finish().exited(3).naming(&["1 table failed", "not empty"]);
    command
}

fn status_and_reset(source: &Store, sink: &Store) {
    let command = half_done(source, sink);
    let without_source = |name| command(name).env("FROM", "sqlite:gone.db");
    let status = without_source("status").report();
    assert_eq!((&status["running"], &status["interrupted"]), (&false.into(), &true.into()));
    assert_eq!((&status["tables"][0]["table"], &status["rows"]), (&"first".into(), &4.into()));
    let by_flags = ["status", "sqlite:gone.db", &sink.endpoint(""), "--name", "nightly"];
    rowferry().args(by_flags).succeeds().naming(&["interrupted", "finished, 4 rows"]);

    command("reset").args(["--dry-run"]).fails_naming(&["--dry-run"]);
    assert_eq!(without_source("reset").report()["had_state"], true);
    assert_eq!(sink.tables(), ["first", "people"]);
    sink.assert_holds(&new_people().named("first"));
    sink.assert_holds(&old_people());
    command("status").succeeds().naming(&["no saved state"]);
    assert_eq!(command("reset").report()["had_state"], false);
}

fn damaged_state_is_reset(source: &Store, sink: &Store) {
    let command = half_done(source, sink);
    let state = sink.tables().into_iter().find(|table| table.starts_with("_rowferry_state")).unwrap();
    sink.sql(&format!("UPDATE {state} SET content = '{{'"));
    command("status").fails_naming(&["damaged", "reset"]);
    sink.sql(&format!("ALTER TABLE {state} DROP COLUMN content"));
    command("reset").succeeds();
    assert_eq!(sink.tables(), ["first", "people"]);
}

fn a_running_pipeline(source: &Store, sink: &Store) {
    let rows = bulky(1..=400);
    source.create(&rows);
    let proxy = Proxy::new(source).holding_after(200_000);
    let (from, to) = (source.endpoint(""), sink.endpoint(""));
    let command = |name: &str, from: &str| rowferry().args([name, from, &to, "--table", "bulky"]);
    let mut running = command("copy", &proxy.address.to_string()).args(["--name", "held"]).start();
    running.wait_until("half of the rows have passed", || proxy.is_holding());
    assert_eq!(command("status", &from).args(["--name", "held"]).report()["running"], true);
    command("reset", &from).args(["--name", "held"]).fails_naming(&["is running"]);
    proxy.release();
    running.finish().exited(0);
    sink.assert_holds(&rows);
    assert_eq!(sink.tables(), ["bulky"]);
    assert_eq!(command("status", &from).args(["--name", "held"]).report()["running"], false);
}

/// The pipeline has no name, so each command must derive the same one.
fn status_shows_a_watermark(source: &Store, sink: &Store) {
    source.create(&new_people());
    let (from, to) = (source.endpoint(""), sink.endpoint(""));
    let command = |name: &str| rowferry().args([name, &from, &to, "--table", "people", "--watermark", "id"]);
    command("copy").succeeds().naming(&["watermark 5"]);
    let status = command("status").report();
    assert_eq!((&status["tables"][0]["watermark"], &status["interrupted"]), (&"5".into(), &false.into()));
    command("reset").succeeds();
    assert_eq!(sink.tables(), ["people"]);
    assert_eq!(command("copy").report()["rows"], 4);
}

fn no_file_is_created(store: &Store) {
    let path = store.path("absent.db");
    for command in ["status", "reset"] {
        let run = rowferry().args([command, "absent.csv", &format!("sqlite:{path}"), "--name", "nightly"]);
        run.succeeds().naming(&["no saved state"]);
        assert!(!Path::new(&path).exists());
    }
}
