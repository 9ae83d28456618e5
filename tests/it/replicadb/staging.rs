//! Staging tables, and the modes that use them.

use std::thread;

use rowferry_testkit::{Engine, Family, Store, Table, Topic, Type, replicadb};

use super::run;
use crate::fixtures::{bulky, create_people, new_people, old_people, people};

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    topic.routes("users_staging_table_is_emptied_and_kept", sqlite, Engine::DATABASES, users_staging_table);
    topic.routes("unemptied_staging_rows_are_merged_too", sqlite, Engine::DATABASES, unemptied_staging);
    topic.routes("staging_schema_and_alias", sqlite, Engine::DATABASES, schema_and_alias);
    topic.routes("staging_goes_where_the_login_may_create", sqlite, Engine::POSTGRES, only_place_to_create);
    topic.routes("simultaneous_runs_do_not_share_staging", sqlite, Engine::SERVERS, simultaneous_runs);
    topic.routes("key_delivered_twice_is_named", sqlite, Engine::DATABASES, key_delivered_twice);
    topic.routes("key_only_table_gains_what_is_missing", sqlite, Engine::DATABASES, key_only_table);
    topic.routes(
        "key_of_another_schemas_table_does_not_count",
        sqlite,
        Engine::POSTGRES,
        another_schemas_key,
    );
}

fn merged() -> Table {
    new_people().with([["1", "old Al"]])
}

fn users_staging_table(source: &Store, sink: &Store) {
    create_people(source, sink);
    let staged = |mode, table| run(source, sink).mode(mode).args(["--sink-staging-table", table]);
    staged("incremental", "absent").fails_naming(&["absent"]);
    staged("incremental", "people").fails_naming(&["people"]);
    sink.assert_holds(&old_people());

    let leftover = people(&[(99, "leftover")]).named("stage").keyed(&[]);
    sink.create(&leftover);
    staged("incremental", "stage").succeeds();
    sink.assert_holds(&merged());
    sink.insert(&leftover);
    staged("complete-atomic", "stage").succeeds();
    sink.assert_holds(&new_people());
    assert_eq!(sink.tables(), ["people", "stage"]);
}

fn unemptied_staging(source: &Store, sink: &Store) {
    create_people(source, sink);
    sink.create(&people(&[(99, "waiting")]).named("stage"));
    run(source, sink)
        .mode("incremental")
        .args(["--sink-staging-table=stage", "--sink-disable-truncate", "true"])
        .succeeds();
    sink.assert_holds(&merged().with([["99", "waiting"]]));
}

fn schema_and_alias(source: &Store, sink: &Store) {
    create_people(source, sink);
    let schema = match sink.family() {
        Family::Postgres => "public".into(),
        Family::MySql => sink.address().database,
        _ => "main".into(),
    };
    let options = ["--sink-staging-schema", &schema, "--sink-staging-table-alias", "short"];
    run(source, sink).mode("incremental").args(options).succeeds();
    sink.assert_holds(&merged());
    run(source, sink).mode("complete-atomic").args(options).succeeds();
    sink.assert_holds(&new_people());
    assert_eq!(sink.tables(), ["people"]);
}

fn only_place_to_create(source: &Store, sink: &Store) {
    create_people(source, sink);
    let loader = sink.add_user("loaders password");
    sink.sql(&format!(
        "REVOKE TEMPORARY ON DATABASE {name} FROM PUBLIC; CREATE SCHEMA scratch AUTHORIZATION {name}; \
         GRANT SELECT, INSERT, UPDATE ON people TO {name}",
        name = loader.user
    ));
    let options = [
        &format!("sink.connect.parameter.user={}", loader.user),
        "sink.connect.parameter.password=loaders password",
        "sink.staging.schema=scratch",
    ];
    run(source, sink).mode("incremental").options(&options).succeeds();
    sink.assert_holds(&merged());
    assert_eq!(sink.tables(), ["people"]);
}

fn simultaneous_runs(source: &Store, sink: &Store) {
    let table = bulky(1..=1500);
    source.create(&table);
    sink.create(&table.emptied());
    thread::scope(|scope| {
        let start = |filter| {
            let run = replicadb(source, "bulky", sink, "bulky")
                .mode("incremental")
                .args(["--source-where", filter]);
            scope.spawn(|| run.finish())
        };
        for running in ["id <= 500", "id > 500 AND id <= 1000", "id > 1000"].map(start) {
            running.join().expect("the run ends").exited(0);
        }
    });
    sink.assert_holds(&table);
    assert_eq!(sink.tables(), ["bulky"]);
}

fn key_delivered_twice(source: &Store, sink: &Store) {
    source.create(&people(&[(4711, "first"), (3, "other"), (4711, "second")]).keyed(&[]));
    sink.create(&old_people());
    run(source, sink).mode("incremental").fails_naming(&["4711"]);
    sink.assert_holds(&old_people());

    // Also when the key is in the sink already.
    sink.insert(&people(&[(4711, "old")]));
    run(source, sink).mode("incremental").fails_naming(&["4711"]);
    sink.assert_holds(&old_people().with([["4711", "old"]]));
    assert_eq!(sink.tables(), ["people"]);
}

fn key_only_table(source: &Store, sink: &Store) {
    let pairs = Table::new("people", &[("a", Type::Integer), ("b", Type::Integer)]).keyed(&["a", "b"]);
    source.create(&pairs.clone().with([[1, 2], [2, 1]]));
    sink.create(&pairs.clone().with([[1, 1], [1, 2]]));
    run(source, sink).mode("incremental").succeeds();
    sink.assert_holds(&pairs.with([[1, 1], [1, 2], [2, 1]]));
}

fn another_schemas_key(source: &Store, sink: &Store) {
    source.create(&new_people());
    sink.sql("CREATE SCHEMA archive; CREATE TABLE archive.people (id integer PRIMARY KEY)");
    sink.create(&old_people().keyed(&[]));
    run(source, sink).mode("incremental").fails_naming(&["people", "key"]);
    sink.assert_holds(&old_people());
}
