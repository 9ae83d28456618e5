//! One table in several files, on a disk and in a bucket: patterns, folders of parts and split output.

use rowferry_testkit::{Engine, NULL, Store, Topic, copy, rowferry};

use crate::fixtures::{FOLDERS, bulky, copy_url, new_people, old_people};

pub fn register(topic: &mut Topic) {
    let (postgres, sqlite) = (&[Engine::Postgres], &[Engine::Sqlite]);
    topic.routes("columns_are_matched_by_name", FOLDERS, postgres, matched_by_name);
    topic.routes("paths_give_columns", FOLDERS, sqlite, paths_give_columns);
    topic.routes("split_output", sqlite, FOLDERS, split_output);
    topic.routes("a_failure_keeps_the_old_parts", sqlite, FOLDERS, failure_keeps_old_parts);
    topic.routes("after_a_kill_among_the_renames", sqlite, FOLDERS, after_a_kill);
    topic.routes("resume_never_doubles_an_append", sqlite, FOLDERS, resume);
    topic.each("never_its_own_sink", FOLDERS, never_its_own_sink);
}

fn matched_by_name(source: &Store, sink: &Store) {
    source.put("in/sales-9.csv", "id,price,code,day\n1,5,7,\n");
    source.put("in/sales-10.csv", "day,ID,price,code,note\n2024-02-29,2,0.25,007,new\n");
    source.put("in/sales-11.jsonl", r#"{"note":"json","id":3,"day":"2024-03-01T10:00:00"}"#);
    source.put("in/sales-12.csv", "");
    source.put("in/other.csv", "id\n9\n");
    let run = |pattern| copy_url(&source.url(pattern), &sink.endpoint(""));
    run("in/sales-*").succeeds().naming(&["lack these columns", "note"]);
    let all = "SELECT id + 0, price * 1, code, day + interval '1 day', note FROM sales";
    assert_eq!(
        sink.query(all),
        [
            ["1", "5.00", "7", NULL, NULL],
            ["2", "0.25", "007", "2024-03-01 00:00:00", "new"],
            ["3", NULL, NULL, "2024-03-02 10:00:00", "json"],
        ]
    );
    run("**/sales-?*.csv").args(["--columns", "note,id", "--table", "few"]).succeeds();
    assert_eq!(sink.query("TABLE few"), [[NULL, "1"], ["new", "2"]]);
    sink.sql("CREATE TABLE strict (id int, note text NOT NULL)");
    run("in/sales-*")
        .args(["--columns", "id,note", "--table", "strict"])
        .fails_naming(&["sales-9.csv", "note"]);
    run("in/none-*.csv").fails_naming(&["no file", "none-*.csv"]);
    source.put("in/sales-13.csv", "4,5\n6,7\n");
    run("in/sales-*").args(["--table", "headless"]).fails_naming(&["sales-13.csv", "--header"]);
}

fn paths_give_columns(source: &Store, sink: &Store) {
    source.put("lake/sales/year=2023/city=A%2FB/part-0.csv", "id\n1\n");
    source.put("lake/sales/year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0.csv", "id\n2\n");
    source.put("lake/sales/_SUCCESS", "");
    source.put("lake/archive/old.csv", "id\n3\n");
    copy_url(&source.url("lake/"), &sink.endpoint("")).succeeds().naming(&["archive"]);
    assert_eq!(sink.tables(), ["sales"]);
    assert_eq!(sink.query("SELECT id, year, city FROM sales"), [["1", "2023", "A/B"], ["2", "2024", NULL]]);
}

/// The parts in order, each read by the judge.
fn parts_of(store: &Store, folder: &str) -> Vec<Vec<Vec<String>>> {
    let read = |name: &String| store.read(&format!("{folder}/{}", name.trim_end_matches(".csv"))).cells;
    store.names_in(folder).iter().map(read).collect()
}

fn split_output(source: &Store, sink: &Store) {
    let table = bulky(1..=250);
    source.create(&table);
    let split = |size| copy(source, sink, "bulky").args(["--max-file-size", size]);
    split("100K").succeeds();
    assert_eq!(sink.names_in("bulky.csv"), ["part-00001.csv", "part-00002.csv", "part-00003.csv"]);
    let parts = parts_of(sink, "bulky.csv");
    assert!((98..=110).contains(&parts[0].len()), "a part has {} rows of a kilobyte", parts[0].len());
    assert_eq!(parts.concat(), table.rows.cells);
    split("100K").fails_naming(&["not empty"]);
    rowferry().args(["verify", &source.endpoint(""), &sink.url("")]).succeeds();

    split("200K").mode("complete").succeeds();
    assert_eq!(sink.names_in("bulky.csv").len(), 2);
    copy(source, sink, "bulky").mode("append").succeeds();
    assert_eq!(sink.names_in("bulky.csv").len(), 3);
    copy_url(&sink.endpoint("bulky"), &source.endpoint("")).args(["--table", "back"]).succeeds();
    source.assert_holds(&table.clone().named("back").with(table.rows.cells));

    sink.put("bulky.csv/notes.txt", "mine");
    split("1M").mode("complete").fails_naming(&["notes.txt"]);
    sink.create(&old_people());
    copy_url(&source.endpoint(""), &sink.endpoint("people"))
        .args(["--table", "bulky", "--max-file-size", "1M", "--mode", "complete"])
        .fails_naming(&["people.csv is a single file"]);
}

fn failure_keeps_old_parts(source: &Store, sink: &Store) {
    source.create(&bulky(1..=3000));
    source.sql("UPDATE bulky SET filler = CAST(x'ff' AS text) WHERE id = 3000");
    let run = || copy(source, sink, "bulky").args(["--max-file-size", "500K"]).mode("complete");
    run().fails_naming(&["3000"]);
    assert!(sink.tables().is_empty());
    sink.put("bulky.csv/part-00001.csv", "id,filler\n0,old\n");
    run().fails_naming(&["3000"]);
    assert_eq!(parts_of(sink, "bulky.csv"), [[["0", "old"]]]);
}

fn after_a_kill(source: &Store, sink: &Store) {
    source.create(&new_people());
    for (number, row) in [(1, "1,kept"), (2, "8,half"), (3, "9,half")] {
        sink.put(&format!("people.csv/part-0000{number}.csv"), format!("id,name\n{row}\n"));
    }
    sink.put("people.csv/_INCOMPLETE", "2");
    for name in ["people.csv", "people.csv/*.csv", ""] {
        copy_url(&sink.url(name), "-").fails_naming(&["people.csv is incomplete"]);
    }
    copy(source, sink, "people").mode("append").succeeds();
    assert_eq!(
        parts_of(sink, "people.csv"),
        [vec![vec!["1".into(), "kept".into()]], new_people().rows.cells]
    );

    sink.put("people.csv/_INCOMPLETE", "");
    copy(source, sink, "people").mode("append").fails_naming(&["killed", "--mode complete"]);
    copy(source, sink, "people").mode("complete").succeeds();
    assert_eq!(parts_of(sink, "people.csv"), [new_people().rows.cells]);
}

/// The run is killed when its first table is in place, and its state does not say so yet.
fn resume(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE a (id int); CREATE TABLE b (id int); INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)");
    sink.put("out/a.csv", "id\n0\n");
    sink.put("out/b.csv/part-00001.csv", "id\n0\n");
    let run = || {
        let run = copy_url(&source.endpoint(""), &sink.url("out/")).mode("append");
        run.args(["-j", "1", "--resume", "--state-dir", &source.path("state")])
    };
    for _ in ["a", "b"] {
        run().env("ROWFERRY_FAILPOINT", "before confirming:1").finish().exited(137);
    }
    run().succeeds();
    assert_eq!(sink.read("out/a").cells, [["0"], ["1"]]);
    assert_eq!(parts_of(sink, "out/b.csv"), [[["0"]], [["1"]]]);
}

fn never_its_own_sink(store: &Store) {
    for file in ["a.csv", "all.csv", "t.csv/part-00001.csv"] {
        store.put(file, "id\n1\n");
    }
    for (source, sink) in [("a*.csv", "all.csv"), ("t.csv", "t.csv"), ("t.csv/part-00001.csv", "t.csv")] {
        copy_url(&store.url(source), &store.url(sink)).mode("append").fails_naming(&["the same"]);
    }
}
