//! What only an object store does: uploads in parts, listings in pages, rights, and objects that change.

use rowferry_testkit::{Address, Engine, Proxy, Run, Store, Table, Topic, Type, copy, rowferry};

use crate::fixtures::{LARGE_ROW_COUNT, bulky, copy_url, new_people, old_people};

pub fn register(topic: &mut Topic) {
    let (minio, sqlite) = (&[Engine::Minio], &[Engine::Sqlite]);
    topic.routes("a_large_object_goes_in_parts", sqlite, minio, large_object);
    topic.routes("a_failed_upload_is_aborted", sqlite, minio, failed_upload);
    topic.routes("a_cut_download_is_never_the_end", minio, sqlite, cut_download);
    topic.routes("an_object_that_changes_is_noticed", minio, sqlite, changed_object);
    topic.routes("refusals_name_the_object", sqlite, minio, refusals);
    topic.routes("an_object_for_each_row", sqlite, minio, object_for_each_row);
    topic.routes("keys_stay_in_the_prefix", sqlite, minio, keys_stay_in_the_prefix);
    topic.routes("replicadb_tasks_write_numbered_objects", sqlite, minio, replicadb_objects);
}

fn large_object(source: &Store, sink: &Store) {
    let table = bulky(1..=2 * LARGE_ROW_COUNT);
    source.create(&table);
    let proxy = Proxy::new(sink);
    copy(source, sink, "bulky").by_way_of(&proxy.address).succeeds();
    assert!(proxy.saw("partNumber=3"));
    source.sql("DELETE FROM bulky WHERE id > 1");
    copy(source, sink, "bulky").mode("append").succeeds();
    let table = table.with(bulky(1..=1).rows.cells);
    sink.assert_holds(&table);
    let packed = sink.url("a b+c%/ü.jsonl.zst");
    copy_url(&sink.endpoint("bulky"), &packed).succeeds();
    assert_eq!(sink.bucket().keys(), ["a b+c%/ü.jsonl.zst", "bulky.csv"]);
    copy_url(&packed, &source.endpoint("")).args(["--table", "back"]).succeeds();
    source.assert_holds(&table.named("back"));
}

fn failed_upload(source: &Store, sink: &Store) {
    let old = bulky(0..=0);
    source.create(&bulky(1..=3 * LARGE_ROW_COUNT));
    sink.create(&old);
    let run = |proxy: &Proxy| copy(source, sink, "bulky").mode("complete").by_way_of(&proxy.address);
    let proxy = Proxy::new(sink).holding_after(1 << 20);
    let mut running = run(&proxy).start();
    running.wait_until("a part is on its way", || proxy.is_holding());
    assert!(sink.bucket().has_open_upload("bulky.csv"));
    running.signal("INT");
    proxy.cut();
    running.finish().exited(2);
    assert!(!sink.bucket().has_open_upload("bulky.csv"));

    source.sql("UPDATE bulky SET filler = CAST(x'ff' AS text) WHERE id = (SELECT max(id) FROM bulky)");
    let proxy = Proxy::new(sink);
    run(&proxy).fails_naming(&["UTF-8"]);
    assert!(proxy.saw("partNumber=1"));
    assert!(!sink.bucket().has_open_upload("bulky.csv"));
    sink.assert_holds(&old);
}

/// Starts a copy into an empty table, and stops it in the middle of a download.
fn held_download(source: &Store, sink: &Store, table: &Table) -> (Proxy, rowferry_testkit::Running) {
    source.create(table);
    sink.create(&table.emptied());
    let proxy = Proxy::new(source).holding_after(3 << 20);
    let mut running = copy(source, sink, "bulky").by_way_of(&proxy.address).start();
    running.wait_until("rows are on their way", || proxy.is_holding());
    (proxy, running)
}

fn cut_download(source: &Store, sink: &Store) {
    let table = bulky(1..=LARGE_ROW_COUNT);
    let (proxy, running) = held_download(source, sink, &table);
    proxy.cut();
    running.finish().exited(0);
    sink.assert_holds(&table);
}

fn changed_object(source: &Store, sink: &Store) {
    let table = bulky(10_001..=10_000 + 2 * LARGE_ROW_COUNT);
    let (proxy, running) = held_download(source, sink, &table);
    source.put("bulky.csv", source.read_file("bulky.csv").replace(",r", ",s"));
    proxy.release();
    running.finish().exited(1).naming(&["bulky.csv has changed"]);
    sink.assert_holds(&table.emptied());
}

fn refusals(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.create(&old_people());
    let (database, missing) = (source.endpoint(""), "s3://no-such-bucket/people.csv");
    copy_url(&database, missing).fails_naming(&[missing, "NoSuchBucket"]);
    copy_url(missing, &database).fails_naming(&[missing, "NoSuchBucket"]);
    copy_url(&sink.url("absent.csv"), &database).fails_naming(&["absent.csv", "no such object"]);
    copy_url(&database, &sink.url("a/../b.csv")).fails_naming(&["a/../b.csv"]);

    let run = |keys: &Address| copy(source, sink, "people").by_way_of(keys);
    let wrong = Address { password: "a-wrong-secret".into(), ..sink.address() };
    run(&wrong).mode("complete").fails_naming(&["people.csv", "secret key"]).assert_hides("a-wrong-secret");
    let reader = sink.bucket().add_user(&["s3:GetObject", "s3:ListBucket"]);
    run(&reader).mode("complete").fails_naming(&["cannot write", "people.csv", "AccessDenied"]);
    let writer = sink.bucket().add_user(&["s3:PutObject"]);
    run(&writer).fails_naming(&["people.csv", "--mode complete"]);
    sink.assert_holds(&old_people());
    run(&writer).mode("complete").succeeds();
    sink.assert_holds(&new_people());
}

fn objects(source: &Store, sink: &Store) -> Run {
    copy_url(&source.endpoint(""), &sink.url("in")).args(["--object-key", "name", "--object-content", "body"])
}

/// More than one page of a listing holds.
fn object_for_each_row(source: &Store, sink: &Store) {
    let row = |id| [format!("{id}.csv"), format!("id\n{id}\n")];
    source.create(&Table::new("t", &[("name", Type::Text), ("body", Type::Text)]).with((1..=1010).map(row)));
    objects(source, sink).succeeds();
    assert_eq!(sink.names_in("in").len(), 1010);
    assert_eq!(sink.read("in/77").cells, [["77"]]);
    objects(source, sink).fails_naming(&["not empty"]);
    copy_url(&sink.url("in/*.csv"), &source.endpoint("")).args(["--table", "back"]).succeeds();
    assert_eq!(source.query("SELECT count(*), sum(id) FROM back"), [["1010", "510555"]]);
}

fn keys_stay_in_the_prefix(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (name text, body blob)");
    let run = |rows: &str| {
        source.sql(&format!("DELETE FROM t; INSERT INTO t VALUES {rows}"));
        objects(source, sink).mode("overwrite")
    };
    for key in
        ["'../up'", "'a/../../up'", "'/root'", "'a//b'", "'..\\up'", "'.'", "''", "'a/'", "char(10)", "NULL"]
    {
        run(&format!("({key}, x'00')")).fails_naming(&["column name"]);
    }
    run("('a', NULL)").fails_naming(&["column body"]);
    assert!(sink.bucket().keys().is_empty());
    run("('%2E%2E/a?b#c', x'00ff'), ('empty', x'')").succeeds();
    assert_eq!(sink.bucket().keys(), ["in/%2E%2E/a?b#c", "in/empty"]);
    assert_eq!(std::fs::read(sink.fetch("in/%2E%2E/a?b#c")).unwrap(), [0, 0xff]);
    run("('twice', x'01'), ('twice', x'02')").fails_naming(&["two rows", "in/twice"]);
}

fn replicadb_objects(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.put("out/p_2024.csv", "mine");
    let run_as = |Address { host, port, user, password, .. }, jobs: u32, parameters: &[&str]| {
        let own = ["secure-connection=false", &format!("accessKey={user}"), &format!("secretKey={password}")]
            .map(String::from);
        let parameters = own.iter().map(String::as_str).chain(parameters.iter().copied());
        let mut lines: Vec<String> =
            parameters.map(|line| format!("sink.connect.parameter.{line}")).collect();
        lines.push(format!("jobs={jobs}\nsource.connect=jdbc:{}\nsource.table=people", source.endpoint("")));
        lines.push(format!("sink.connect=s3://{host}:{port}/{}/out", sink.bucket().name));
        rowferry().options(&lines.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let run = |jobs, parameters: &[&str]| run_as(sink.address(), jobs, parameters);
    let file = ["csv.keyFileName=p.csv", "csv.Header=true"];
    run(4, &file).succeeds();
    assert_eq!(sink.names_in("out"), ["p_0.csv", "p_1.csv", "p_2.csv", "p_2024.csv", "p_3.csv"]);
    for actions in [&["s3:PutObject", "s3:GetObject"][..], &["s3:PutObject", "s3:GetObject", "s3:ListBucket"]]
    {
        run_as(sink.bucket().add_user(actions), 2, &file).fails_naming(&["p_2.csv", "s3:DeleteObject"]);
    }
    run(2, &file).succeeds();
    assert_eq!(sink.names_in("out"), ["p_0.csv", "p_1.csv", "p_2024.csv"]);
    assert_eq!([sink.read("out/p_0").cells, sink.read("out/p_1").cells].concat(), new_people().rows.cells);
    run(1, &["keyFileName=p.csv", "csv.FieldSeparator=;"]).succeeds();
    assert_eq!(sink.names_in("out"), ["p.csv", "p_2024.csv"]);
    assert!(std::fs::read_to_string(sink.fetch("out/p.csv")).unwrap().starts_with("2;Bea\r\n"));

    source.sql("DELETE FROM people WHERE name IS NULL");
    run(4, &["row.isObject=true", "row.keyColumn=ID", "row.contentColumn=name"]).succeeds();
    assert_eq!(sink.names_in("out"), ["2", "3", "5", "p.csv", "p_2024.csv"]);
    assert_eq!(std::fs::read_to_string(sink.fetch("out/3")).unwrap(), "Çem");
}
