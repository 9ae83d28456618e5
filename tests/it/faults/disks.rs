//! A full disk, by whatever makes a sink answer as it would to one.

use rowferry_testkit::{Engine, PrivateServer, Store, Topic, copy, rowferry, rowferry_within};

use super::SQLITE;
use super::store::Stored;
use super::trial::{ROW_COUNT, Trial, old_rows};
use crate::fixtures::bulky;

pub fn register(topic: &mut Topic) {
    let files = &[Engine::Sqlite, Engine::Csv, Engine::Jsonl, Engine::Parquet, Engine::Orc];
    topic.routes("a_full_disk", SQLITE, files, full_disk);
    topic.routes("a_full_table", SQLITE, &[Engine::MariaDb], full_table);
    topic.routes("a_full_disk", SQLITE, &[Engine::MongoDb], |source, _| refused_writes(source));
}

/// A limit on a file's size fails a write just as a full disk does, after a part of it.
fn full_disk(source: &Store, sink: &Store) {
    let digits = |id: u32| (1..60).map(|n| format!("{:08x}", (id * 64 + n).wrapping_pow(5))).collect();
    let new_rows = bulky(1..=1).emptied().with((1..=ROW_COUNT).map(|id| [id.to_string(), digits(id)]));
    source.create(&new_rows);
    sink.create(&old_rows());
    let arguments =
        ["copy", &source.endpoint(""), &sink.endpoint("bulky"), "--table=bulky", "--mode=complete"];
    for kib in [16, 40, 100] {
        rowferry_within(&format!("-f {kib}")).args(arguments).fails_naming(&["bulky"]);
        sink.assert_holds(&old_rows());
        assert_eq!(sink.tables(), ["bulky"]);
    }
    rowferry().args(arguments).succeeds();
    sink.assert_holds(&new_rows);
}

/// The server reports a full disk in the same way.
fn full_table(source: &Store, sink: &Store) {
    source.create(&bulky(1..=ROW_COUNT));
    sink.create(&old_rows());
    sink.sql("ALTER TABLE bulky ENGINE = MyISAM MAX_ROWS = 10");
    let outcome = copy(source, sink, "bulky").mode("complete").fails_naming(&["is full", "make room"]);
    assert!(!outcome.stderr.contains("row with"), "{}", outcome.stderr);
    sink.assert_holds(&old_rows());
    assert_eq!(sink.tables(), ["bulky"]);
}

/// MongoDB's failpoint answers each write with OutOfDiskSpace. It holds for a whole server.
fn refused_writes(source: &Store) {
    let server = PrivateServer::start(Engine::MongoDb);
    let store = server.store();
    let fail = |mode: &str| {
        store.sql(&format!(
            "client.admin.command('configureFailPoint', 'failCommand', mode='{mode}', data={{'errorCode': 14031, \
             'failCommands': ['insert', 'update', 'create', 'createIndexes', 'renameCollection', 'commitTransaction']}})"
        ))
    };
    let errors = Trial::new(source, &Stored::new(&store)).at_points(2, &[], |_, proxy, running| {
        fail("alwaysOn");
        proxy.release();
        let outcome = running.finish();
        fail("off");
        outcome
    });
    assert!(!errors.is_empty() && errors.iter().all(|error| error.contains("make room")), "{errors:?}");
}
