//! Files of changes, on a disk and in a bucket.

use rowferry_testkit::{Engine, NULL, Run, Store, Topic, rowferry};

use super::log_whole_rows;
use crate::fixtures::{FOLDERS, copy_url};

pub fn register(topic: &mut Topic) {
    let postgres = &[Engine::Postgres];
    topic.routes("files_have_each_change", postgres, FOLDERS, each_change);
    topic.routes("files_have_each_change", &[Engine::MariaDb], &[Engine::Csv], each_change);
    topic.routes("files_survive_a_kill_at_each_step", postgres, FOLDERS, survive_kills);
    topic.routes("no_change_is_passed_over_unasked", postgres, &[Engine::Csv], never_passed_over);
    topic.routes("files_roll_by_size_and_time", postgres, &[Engine::Jsonl], roll);
}

/// The state is kept in the source's folder, so that it outlasts the run.
fn follow(command: &str, source: &Store, sink: &Store) -> Run {
    rowferry().args([command, &source.endpoint(""), &sink.url("out/"), "--state-dir", &source.path("state")])
}

/// The named columns of all the parts that have appeared, in order.
fn journal(sink: &Store, table: &str, columns: &[&str]) -> Vec<Vec<String>> {
    let extension = format!(".{}", sink.engine.extension());
    if !sink.names_in("").contains(&"out".to_owned())
        || !sink.names_in("out").contains(&format!("{table}{extension}"))
    {
        return Vec::new();
    }
    let folder = format!("out/{table}{extension}");
    let read = |name: &String| {
        Some(sink.read(&format!("{folder}/{}", name.strip_suffix(&extension)?)).select(columns).cells)
    };
    sink.names_in(&folder).iter().filter_map(read).flatten().collect()
}

fn each_change(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(9)); INSERT INTO t VALUES (1, 'old')");
    log_whole_rows(source, "t");
    for option in ["--mode=complete", "--mode=mirror", "--on-conflict=target-wins", "--follow-drops"] {
        let name = option.split('=').next().unwrap();
        follow("sync", source, sink).args(["--until-idle", option]).fails_naming(&[name, "only added to"]);
    }
    let sync = || follow("sync", source, sink).args(["--until-idle"]).succeeds();
    sync();
    source.sql(
        "INSERT INTO t VALUES (2, NULL); UPDATE t SET name = '' WHERE id = 2; ALTER TABLE t ADD n int; \
         INSERT INTO t VALUES (3, 'c', 7); DELETE FROM t WHERE id = 1",
    );
    sync();
    sync();
    assert_eq!(
        journal(sink, "t", &["_seq", "_op", "id", "name"]),
        [
            ["1", "insert", "1", "old"],
            ["2", "insert", "2", NULL],
            ["3", "update", "2", ""],
            ["4", "insert", "3", "c"],
            ["5", "delete", "1", "old"],
        ]
    );
    let loaded = Store::new(Engine::Sqlite);
    copy_url(&sink.url("out/"), &loaded.endpoint("")).succeeds();
    assert_eq!(loaded.query("SELECT count(*), sum(n) FROM t"), [["5", "7"]]);
    follow("reset", source, sink).succeeds();
    rowferry().args(["audit", &source.endpoint(""), "-"]).fails_naming(&["folder"]);
}

fn survive_kills(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)");
    ["a", "b"].into_iter().for_each(|table| log_whole_rows(source, table));
    let audit = || follow("audit", source, sink).args(["--until-idle"]);
    audit().succeeds();
    let mut expected = Vec::new();
    for (id, place) in ["after staging:1", "before publishing:1", "before publishing:2", "after publishing:1"]
        .iter()
        .enumerate()
    {
        source.sql(&format!("BEGIN; INSERT INTO a VALUES ({id}); INSERT INTO b VALUES ({id}); COMMIT"));
        audit().env("ROWFERRY_FAILPOINT", place).finish().exited(137);
        let seen = ["a", "b"].map(|table| journal(sink, table, &["id"]).len() - expected.len());
        assert_eq!(seen, [[0, 0], [0, 0], [1, 0], [1, 1]][id], "{place}");
        audit().succeeds();
        expected.push([id.to_string()]);
        ["a", "b"]
            .into_iter()
            .for_each(|table| assert_eq!(journal(sink, table, &["id"]), expected, "{place}"));
    }
    assert_eq!(sink.names_in("out/a.csv").len(), expected.len());
}

fn never_passed_over(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)");
    log_whole_rows(source, "t");
    let sync = || follow("sync", source, sink).args(["--until-idle"]);
    sync().succeeds();
    source.sql("ALTER TABLE t ALTER id TYPE bigint; DELETE FROM t WHERE id = 1");
    sync().fails_naming(&["--recopy public.t", "in place of its changes"]);
    sync().args(["--recopy", "t"]).succeeds();
    assert_eq!(journal(sink, "t", &["_op", "id"])[2..], [["truncate", NULL], ["insert", "2"]]);

    source.sql("INSERT INTO t VALUES (3)");
    sync().env("ROWFERRY_FAILPOINT", "after publishing:1").finish().exited(137);
    let part = sink.names_in("out/t.csv").pop().unwrap();
    let path = sink.path(&format!("out/t.csv/{part}"));
    std::fs::remove_file(&path).unwrap();
    sync().fails_naming(&[&part, "empty file"]);
    std::fs::write(path, "").unwrap();
    sync().succeeds();
}

fn roll(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id int PRIMARY KEY, filler text)");
    log_whole_rows(source, "t");
    let replicate =
        || follow("replicate", source, sink).args(["--format", "jsonl", "--max-file-size", "50K"]);
    replicate().args(["--until-idle"]).succeeds();
    let mut running = replicate().args(["--flush-interval", "1"]).start();
    source.sql("INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 120) n");
    running.wait_until("the parts appear", || journal(sink, "t", &["id"]).len() == 120);
    running.signal("TERM");
    running.finish().exited(0);
    let names = sink.names_in("out/t.jsonl");
    assert_eq!(names.len(), 3);

    // A consumer takes the parts away, and their names do not come again.
    std::fs::remove_dir_all(sink.path("out")).unwrap();
    source.sql("DELETE FROM t WHERE id = 7");
    replicate().args(["--until-idle"]).succeeds();
    assert_eq!(journal(sink, "t", &["_op", "id"]), [["delete", "7"]]);
    assert!(sink.names_in("out/t.jsonl")[0] > names[2]);
}
