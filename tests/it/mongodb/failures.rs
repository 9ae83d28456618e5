//! Refused rows, interrupted runs, rights and logins.

use rowferry_testkit::{
    Engine, Proxy, Run, Store, Topic, catch_up, copy, replicadb, rowferry, tls_file, wait_until,
};

use super::{POSTGRES, REPLICA_SET, SQLITE, assert_same_bytes, documents};
use crate::fixtures::{LARGE_ROW_COUNT, bulky, copy_url, create_people, new_people, old_people};

const STANDALONE: &[Engine] = &[Engine::MongoDbStandalone];

pub fn register(topic: &mut Topic) {
    topic.routes("an_oversized_document_is_refused", POSTGRES, REPLICA_SET, oversized);
    topic.routes("refused_documents_can_be_skipped", SQLITE, REPLICA_SET, skipped);
    topic.routes("a_partial_append_is_owned_up_to", SQLITE, STANDALONE, partial_append);
    topic.routes("a_killed_copy_is_resumed", REPLICA_SET, Engine::MONGODB, killed_and_resumed);
    topic.routes("a_cancelled_copy_leaves_nothing", POSTGRES, REPLICA_SET, cancelled);
    topic.routes(
        "a_lost_snapshot_stops_a_changed_copy_and_a_lost_oplog_a_stream",
        REPLICA_SET,
        STANDALONE,
        lost_snapshot,
    );
    topic.routes("logins_rights_and_tls", SQLITE, REPLICA_SET, logins);
}

fn through(proxy: &Proxy) -> String {
    format!("{}?authSource=admin&directConnection=true", proxy.address)
}

fn oversized(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE big (id int PRIMARY KEY, body text); INSERT INTO big VALUES (1, repeat('x', 16777100)), (4711, repeat('x', 16777216))");
    sink.sql("db.big.insert_one({'_id': 'old'})");
    copy(source, sink, "big").mode("complete").fails_naming(&["big", "id = 4711", "16 MiB"]);
    assert_eq!(
        (documents(sink, "big"), sink.tables()),
        (vec![r#"{"_id":"old"}"#.into()], vec!["big".into()])
    );
    copy(source, sink, "big").mode("complete").args(["--where", "id = 1"]).succeeds();
    assert_eq!(sink.list("[len(each['body']) for each in db.big.find()]"), ["16777100"]);
}

fn skipped(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.sql("db.create_collection('people', validator={'name': {'$type': 'string'}})");
    copy(source, sink, "people").fails_naming(&["id = 4", "validation"]);
    let rejects = sink.path("rejects");
    copy(source, sink, "people").args(["--on-error", "skip-row", "--rejects", &rejects]).finish().exited(3);
    assert_eq!(sink.list("sorted(db.people.distinct('id'))"), ["2", "3", "5"]);
    assert!(sink.read_file("rejects").contains("id = 4"));
}

fn partial_append(source: &Store, sink: &Store) {
    create_people(source, sink);
    copy(source, sink, "people").mode("append").fails_naming(&["id = 2", "may hold some of the new rows"]);
    copy(source, sink, "people").mode("append").fails_naming(&["would repeat"]);
}

fn killed_and_resumed(source: &Store, sink: &Store) {
    source.sql("db.many.insert_many([{'_id': n if n % 2 else ObjectId(), 'filler': 'x' * 1000} for n in range(9000)])");
    sink.sql("db.many.insert_one({'_id': 'old'})");
    let run = |sink: &str| -> Run {
        rowferry()
            .args(["copy", &source.endpoint(""), sink, "--resume", "--slice-rows=1500", "-j1"])
            .mode("complete")
    };
    let proxy = Proxy::new(sink).holding_after(6 << 20);
    let mut running = run(&through(&proxy)).start();
    running.wait_until("some slices have arrived", || proxy.is_holding());
    run(&sink.endpoint("")).fails_naming(&["another run"]);
    drop(running);
    proxy.cut_for_good();
    assert_eq!(documents(sink, "many"), [r#"{"_id":"old"}"#]);

    let report = run(&sink.endpoint("")).report();
    assert!(report["rows"].as_u64().is_some_and(|rows| rows < 8000), "{report}");
    assert_same_bytes(source, sink, "many");
    assert_eq!(sink.tables(), ["many"]);
}

fn cancelled(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    let proxy = Proxy::new(source).holding_after(4 << 20);
    let mut running = rowferry().args(["copy", &proxy.address.to_string(), &sink.endpoint("")]).start();
    running.wait_until("rows are on their way", || proxy.is_holding());
    running.signal("INT");
    running.finish().exited(2);
    assert_eq!(sink.tables(), [""; 0]);
}

fn lost_snapshot(source: &Store, sink: &Store) {
    source.sql(
        "db.many.insert_many([{'_id': n if n % 2 else str(n), 'filler': 'x' * 1000} for n in range(10000)])",
    );
    let namespace = format!("{}.many", source.address().database);
    let lose = format!(
        "client.admin.command('configureFailPoint', 'failCommand', mode={{'times': 1}}, \
         data={{'failCommands': ['getMore'], 'errorCode': 239, 'namespace': '{namespace}'}})"
    );
    source.sql(&lose);
    copy(source, sink, "many").args(["-j1"]).succeeds();
    assert_same_bytes(source, sink, "many");
    for (isolation, change, is_stopped) in [
        ("snapshot", "db.many.update_one({'_id': 1}, {'$set': {'filler': 'y'}})", true),
        ("snapshot", "db.other.insert_one({}); db.other.drop()", false),
        ("read-committed", "db.many.update_one({'_id': 1}, {'$set': {'filler': 'z'}})", false),
    ] {
        sink.sql("db.many.drop()");
        let proxy = Proxy::new(source).holding_after(1 << 20);
        let url = format!("{}?authSource=admin&directConnection=true", proxy.address);
        let running = copy_url(&url, &sink.endpoint("many")).args(["-j1", "--isolation", isolation]).start();
        wait_until("the first batch is held", || proxy.is_holding());
        source.sql(change);
        if isolation == "snapshot" {
            source.sql(&lose);
        }
        proxy.release();
        if is_stopped {
            running
                .finish()
                .exited(1)
                .naming(&["minSnapshotHistoryWindowInSeconds", "--isolation read-committed"]);
            assert_eq!(sink.tables(), [""; 0]);
        } else {
            running.finish().exited(0);
        }
    }
    for run in
        [replicadb(source, "many", sink, "many").args(["-j1"]), catch_up("sync", source, sink).args(["-j1"])]
    {
        sink.sql("db.many.drop()");
        source.sql(&lose);
        run.succeeds().naming(&["given up the snapshot"]);
        assert_same_bytes(source, sink, "many");
    }

    // A server has one such failure at a time, so the other that needs one is here too.
    let follow = || catch_up("sync", source, sink);
    follow().succeeds();
    source.sql(&lose.replace("239", "286").replace(".many", ".$cmd.aggregate"));
    follow().fails_naming(&["oplog no longer reaches", "rowferry reset"]);
}

fn logins(source: &Store, sink: &Store) {
    create_people(source, sink);
    sink.sql(
        "db.command('createRole', 'loader', roles=[], privileges=[{'resource': {'db': db.name, 'collection': 'people'}, \
                    'actions': ['find', 'insert', 'remove', 'listIndexes']}])\n\
         db.command('createUser', 'ann', pwd='p@s/s:hunter2', roles=['loader'])",
    );
    let address = sink.address();
    let run = |password: &str, parameters: &str, mode: &str| {
        let url =
            format!("mongodb://ann:{password}@127.0.0.1:{}/{}{parameters}", address.port, address.database);
        rowferry().args(["copy", &source.endpoint(""), &url]).mode(mode)
    };
    run("hunter2", "", "complete").fails_naming(&["cannot log in"]).assert_hides("hunter2");
    let distrusting = format!("?tlsCAFile={}&serverSelectionTimeoutMS=2000", tls_file("other-ca.crt"));
    run("p@s/s:hunter2", &distrusting, "complete").fails_naming(&["certificate"]).assert_hides("hunter2");
    run("p@s/s:hunter2", "?tsl=true", "complete").fails_naming(&["tsl"]).assert_hides("hunter2");
    run("p@s/s:hunter2", "", "incremental").fails_naming(&["lacks the right to update"]);
    run("p@s/s:hunter2", "", "complete-atomic").fails_naming(&["cannot be replaced in one step"]);
    sink.assert_holds(&old_people());
    run("p@s/s:hunter2", &format!("?tls=true&tlsCAFile={}", tls_file("ca.crt")), "complete").succeeds();
    sink.assert_holds(&new_people());
}
