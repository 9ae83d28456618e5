//! Lists of tables, and watermarks.

use rowferry_testkit::{Engine, Store, Topic, replicadb};

use super::run;
use crate::fixtures::{create_people, new_people, old_people, people};

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    topic.routes("listed_tables", sqlite, &[Engine::Postgres, Engine::Sqlite], listed_tables);
    topic.routes("watermark", &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite], sqlite, watermark);
}

fn listed_tables(source: &Store, sink: &Store) {
    source.create(&new_people());
    for name in ["first", "third"] {
        sink.create(&old_people().named(name));
    }
    let listed = || {
        replicadb(source, "", sink, "").options(&[
            "replication.table.3.source=people",
            "replication.table.3.sink=third",
            "replication.table.1.source=people",
            "replication.table.1.sink=first",
            "replication.table.2.source=people",
            "replication.table.2.sink=second",
            "source.where=id < 4",
        ])
    };
    let copied = |name| people(&[(2, "Bea"), (3, "Çem")]).named(name);
    listed().fails_naming(&["replication.table.2", "second"]);
    sink.assert_holds(&copied("first"));
    sink.assert_holds(&old_people().named("third"));

    let output = listed().args(["--sink-auto-create"]).succeeds().output();
    assert_eq!(output.matches("Replication tasks completed: 2 rows").count(), 3);
    assert_eq!(sink.tables(), ["first", "second", "third"]);
    sink.assert_holds(&copied("second"));
    sink.assert_holds(&copied("third"));
}

fn watermark(source: &Store, sink: &Store) {
    create_people(source, sink);
    let above = |value| {
        let run = run(source, sink).mode("incremental").args(["--incremental-watermark-column", "ID"]);
        run.args(["--incremental-watermark-value", value, "--source-where", "id = 2 OR id = 3"])
    };
    above("soon").fails_naming(&["watermark"]);
    above("9").succeeds().naming(&["Next watermark value: 9"]);
    sink.assert_holds(&old_people());

    above("2").succeeds().naming(&["Next watermark value: 3"]);
    sink.assert_holds(&people(&[(1, "old Al"), (2, "old Bea"), (3, "Çem")]));
    assert_eq!(sink.tables(), ["people"]);
}
