//! No row is lost, doubled or changed on this command line either.

use rowferry_testkit::{Engine, Store, Table, Topic, Type, replicadb};

use super::run;
use crate::fixtures::{AWKWARD_TEXT, LARGE_ROW_COUNT, bulky, create_people, new_people, old_people, people};
use crate::types::portable;

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    let databases = [Engine::DATABASES, Engine::PLAIN].concat();
    topic.routes("failed_load_keeps_the_old_rows", sqlite, &databases, failed_load);
    topic.routes(
        "over_long_value_is_not_cut",
        sqlite,
        &[Engine::MYSQL, Engine::PLAIN].concat(),
        over_long_value,
    );
    topic.routes("unreadable_source_clears_nothing", postgres, Engine::DATABASES, unreadable_source);
    topic.each("copy_onto_itself_is_refused", Engine::DATABASES, onto_itself);
    topic.routes(
        "tasks_read_each_filtered_row_once",
        &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite],
        postgres,
        tasks,
    );
    topic.routes(
        "nulls_and_bytes_arrive_in_any_zone",
        &[Engine::Postgres, Engine::MySql],
        Engine::DATABASES,
        any_zone,
    );
    topic.routes("text_is_the_same_with_escaping_off", sqlite, Engine::SERVERS, escaping_off);
    topic.routes("values_convert_through_their_text", sqlite, Engine::SERVERS, through_text);
}

fn failed_load(source: &Store, sink: &Store) {
    source.create(&people(&[(3, "fine"), (4711, "once"), (4711, "twice")]).keyed(&[]));
    sink.create(&old_people());
    for mode in ["complete-atomic", "complete"] {
        run(source, sink).mode(mode).fails_naming(&["4711"]);
        sink.assert_holds(&old_people());
    }
    assert_eq!(sink.tables(), ["people"]);
}

fn over_long_value(source: &Store, sink: &Store) {
    source.create(&people(&[(4711, &"long".repeat(6))]));
    sink.create(&old_people());
    run(source, sink).fails_naming(&["name", "4711"]);
    sink.assert_holds(&old_people());
}

fn unreadable_source(source: &Store, sink: &Store) {
    create_people(source, sink);
    replicadb(source, "absent", sink, "people").fails_naming(&["absent"]);
    run(source, sink).args(["--sink-columns", "id, absent"]).fails_naming(&["absent"]);
    run(source, sink).args(["--source-where", "1 / (id - 5) < 9"]).fails_naming(&["division by zero"]);
    sink.assert_holds(&old_people());
}

fn onto_itself(store: &Store) {
    store.create(&new_people());
    run(store, store).fails_naming(&["same"]);
    replicadb(store, "people", store, "PEOPLE").fails_naming(&["same"]);
    store.assert_holds(&new_people());
}

fn tasks(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT).keyed(&[]));
    source.analyze("bulky");
    let expected = bulky(1..=100).with(bulky(6001..=LARGE_ROW_COUNT).rows.cells).keyed(&[]);
    sink.create(&expected.emptied());
    replicadb(source, "bulky", sink, "bulky").args(["--source-where", "id <= 100 OR id > 6000"]).succeeds();
    sink.assert_holds(&expected);
}

fn any_zone(source: &Store, sink: &Store) {
    source.create(&portable());
    sink.create(&portable().emptied());
    for zone in ["Pacific/Kiritimati", "America/New_York"] {
        replicadb(source, "portable", sink, "portable").env("TZ", zone).succeeds();
        sink.assert_holds(&portable());
    }
}

fn escaping_off(source: &Store, sink: &Store) {
    let table = Table::new("people", &[("body", Type::Text)]).with(AWKWARD_TEXT.iter().map(|text| [text]));
    source.create(&table);
    sink.create(&table.emptied());
    for flags in [&[][..], &["--sink-disable-escape"]] {
        run(source, sink).args(flags).succeeds();
        sink.assert_holds(&table);
    }
}

fn through_text(source: &Store, sink: &Store) {
    let table = |types: [Type; 4]| {
        let columns: Vec<_> = ["number", "day", "doc", "instant"].into_iter().zip(types).collect();
        Table::new("people", &columns).with([["42", "2021-08-20", r#"{"a": 1}"#, "2021-08-20 16:26:11"]])
    };
    source.create(&table([Type::Integer, Type::Text, Type::Text, Type::Timestamp(0)]));
    // A time with no zone is UTC where a zone is needed.
    let converted = table([Type::Text, Type::Date, Type::Json, Type::Instant]);
    sink.create(&converted.emptied());
    run(source, sink).succeeds();
    sink.assert_holds(&converted);
}
