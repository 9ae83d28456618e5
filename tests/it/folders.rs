//! A folder of CSV files as a database, and the state of a sink that is files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rowferry_testkit::{Engine, Proxy, Run, Store, Topic, rowferry};

use crate::fixtures::{bulky, new_people, old_people};

pub fn register(topic: &mut Topic) {
    let (csv, sqlite) = (&[Engine::Csv], &[Engine::Sqlite]);
    topic.routes("from_a_folder", csv, Engine::CONNECTORS, whole_database);
    topic.routes("to_a_folder", &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite], csv, whole_database);
    topic.routes("each_kind_of_entry", csv, sqlite, each_kind_of_entry);
    topic.routes("created_only_for_files", sqlite, csv, created_only_for_files);
    topic.routes("names_stay_data", &[Engine::Postgres], &[Engine::Postgres], names_stay_data);
    topic.each("its_own_sink", csv, its_own_sink);
    topic.routes("few_descriptors", csv, csv, few_descriptors);
    topic.routes("masks_are_remembered", sqlite, csv, masks_are_remembered);
    topic.routes("resume_never_doubles_an_append", &[Engine::Postgres], csv, resume);
}

fn copy(source: &str, sink: &str) -> Run {
    rowferry().args(["copy", source, sink])
}

fn names_in(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn folder(store: &Store) -> String {
    if store.engine == Engine::Csv { store.path("") } else { store.endpoint("") }
}

fn whole_database(source: &Store, sink: &Store) {
    source.create(&new_people());
    source.create(&bulky(1..=20));
    copy(&folder(source), &folder(sink)).succeeds();
    assert_eq!(sink.tables(), ["bulky", "people"]);
    sink.assert_holds(&new_people());
    sink.assert_holds(&bulky(1..=20));
    copy(&folder(source), &folder(sink)).fails_naming(&["not empty"]);
}

fn each_kind_of_entry(source: &Store, sink: &Store) {
    source.write_file("tabs.tsv", "id\tname\n1\ta,b\n");
    assert!(Command::new("gzip").arg(source.write_file("packed.csv", "id\n7\n")).status().unwrap().success());
    source.write_file("notes.txt", "id\n1\n");
    source.write_file(".draft.csv", "id\n1\n");
    fs::create_dir(source.path("old.csv")).unwrap();
    let twin = source.write_file("tabs.csv", "id\n1\n");
    let run = || copy(&source.path(""), &sink.endpoint(""));
    run().fails_naming(&["tabs.csv", "tabs.tsv"]);
    run().args(["--table", "absent"]).fails_naming(&["absent"]);
    fs::remove_file(twin).unwrap();
    run().succeeds().naming(&["notes.txt", ".draft.csv", "old.csv"]);
    assert_eq!(sink.tables(), ["packed", "tabs"]);
    assert_eq!(sink.query("SELECT name, packed.id FROM tabs, packed"), [["a,b", "7"]]);
    run().args(["--table", "PACKED=renamed"]).succeeds();
    assert_eq!(sink.value("SELECT id FROM renamed"), "7");
}

fn created_only_for_files(source: &Store, sink: &Store) {
    source.create(&new_people());
    source.sql("CREATE TABLE broken (name text); INSERT INTO broken VALUES (CAST(x'ff' AS text))");
    let run = |path: &str, table| copy(&source.endpoint(""), &sink.path(path)).args(["--table", table]);
    run("a/b/", "people").args(["--dry-run"]).succeeds();
    run("a/b/", "broken").fails_naming(&["UTF-8"]);
    assert!(sink.tables().is_empty());
    run("a/b/", "people").succeeds();
    run("plain", "people").args(["--format", "csv"]).succeeds();
    assert_eq!(names_in(&sink.path("a/b")), ["people.csv"]);
    assert_eq!(names_in(&sink.path("plain")), ["people.csv"]);
    run("plain/people.csv/", "people").fails_naming(&["people.csv"]);
}

fn names_stay_data(source: &Store, sink: &Store) {
    let tables = ["../up", "/root", ".hidden", "100%", "Orders", "a%2Fb", "a/b", "orders"];
    let create = |(id, table)| format!(r#"CREATE TABLE "{table}" AS SELECT {id} AS id;"#);
    source.sql(&(100..).zip(tables).map(create).collect::<String>());
    let files = source.path("inner/");
    copy(&source.endpoint(""), &files).succeeds();
    copy(&source.endpoint(""), &files).mode("complete").succeeds();
    assert_eq!(names_in(&source.path("")), ["inner"]);
    let stems = ["%2E.%2Fup", "%2Ehidden", "%2Froot", "%4Frders", "100%25", "a%252Fb", "a%2Fb", "orders"];
    assert_eq!(names_in(&files), stems.map(|stem| format!("{stem}.csv")));
    copy(&files, &sink.endpoint("")).succeeds();
    for (id, table) in (100..).zip(tables) {
        assert_eq!(sink.value(&format!(r#"SELECT id FROM "{table}""#)), id.to_string());
    }
}

fn its_own_sink(store: &Store) {
    store.create(&old_people());
    for (source, sink) in [("", "."), ("people.csv", ""), ("", "people.csv")] {
        copy(&store.path(source), &store.path(sink)).mode("append").fails_naming(&["the same"]);
    }
    store.assert_holds(&old_people());
}

fn few_descriptors(source: &Store, sink: &Store) {
    const FILE_COUNT: usize = 150;
    for id in 0..FILE_COUNT {
        source.write_file(&format!("t{id}.csv"), format!("id\n{id}\n"));
    }
    let state = Store::new(Engine::Csv);
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -n 48 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_rowferry"), "copy", "-j", "4"])
        .args([&source.path(""), &sink.path(""), "--state-dir", &state.path("")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for id in 0..FILE_COUNT {
        assert_eq!(sink.read_file(&format!("t{id}.csv")), format!("id\n{id}\n"));
    }
    assert!(state.tables().is_empty(), "a finished run left state behind");
}

fn masks_are_remembered(source: &Store, sink: &Store) {
    source.create(&new_people());
    let run = || {
        let run = copy(&source.endpoint(""), &sink.path("")).mode("complete");
        run.args(["--mask", "name=null", "--state-dir", &source.path("state")])
    };
    run().succeeds();
    source.sql("ALTER TABLE people ADD email text");
    run().fails_naming(&["email"]);
}

fn resume(source: &Store, sink: &Store) {
    source.create(&new_people());
    source.create(&bulky(1..=1000));
    sink.create(&new_people().emptied());
    let (proxy, state) = (Proxy::new(source).holding_after(500_000), source.path("state"));
    let pipeline = |command: &str, url: &str| {
        rowferry().args([command, url, &sink.path(""), "--name", "nightly", "--state-dir", &state])
    };
    let run = |url: &str| {
        pipeline("copy", url)
            .mode("append")
            .args(["--order", "listed", "--table", "people", "--table", "bulky"])
    };
    let url = source.endpoint("");
    let mut running = run(&proxy.address.to_string()).start();
    running.wait_until("the second table is half way", || proxy.is_holding());
    pipeline("reset", &url).fails_naming(&["running"]);
    running.signal("KILL");
    running.finish();
    assert!(!Path::new(&sink.path("bulky.csv")).exists());
    for entry in fs::read_dir(&state).unwrap().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    pipeline("status", &url).succeeds().naming(&["people"]);

    run(&url).args(["--resume"]).succeeds();
    assert_eq!(sink.tables(), ["bulky", "people"]);
    sink.assert_holds(&new_people());
    sink.assert_holds(&bulky(1..=1000));
    run(&url).args(["--resume"]).succeeds().naming(&["nothing is added"]);
    sink.assert_holds(&new_people());
    pipeline("reset", &url).succeeds().naming(&["forgot"]);
    assert!(names_in(&state).is_empty());
}
