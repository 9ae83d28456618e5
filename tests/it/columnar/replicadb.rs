//! The formats as ReplicaDB's users choose them.

use rowferry_testkit::{Engine, Run, Store, Topic, replicadb};

use crate::fixtures::new_people;

pub fn register(topic: &mut Topic) {
    topic.routes("replicadb_writes_appends_and_reads", &[Engine::Postgres], Engine::COLUMNAR, modes);
    topic.routes("replicadb_has_its_own_orc_types", &[Engine::Postgres], &[Engine::Orc], orc_types);
}

fn export(source: &Store, sink: &Store) -> Run {
    replicadb(source, "people", sink, "people")
        .args(["--sink-file-format", &sink.engine.name().to_uppercase()])
}

fn modes(source: &Store, sink: &Store) {
    source.create(&new_people().keyed(&[]));
    let key = format!("sink.connect.parameter.{}.compression", sink.engine.name());
    for mode in ["incremental", "complete", "incremental"] {
        export(source, sink).mode(mode).options(&[&format!("{key}=Zstd")]).succeeds();
    }
    export(source, sink).options(&[&format!("{key}=BZIP2")]).fails_naming(&["BZIP2"]);
    export(source, sink)
        .mode("incremental")
        .args(["--source-columns", "id, id AS name"])
        .fails_naming(&["name", "type"]);
    let twice = new_people().with(new_people().rows.cells);
    sink.assert_holds(&twice);

    replicadb(sink, "people", source, "people").args(["--source-file-format", sink.engine.name()]).succeeds();
    source.assert_holds(&twice);
}

fn orc_types(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE people AS SELECT 1::smallint AS small, 1.50::numeric(7,2) AS price, 'é'::char(3) AS code, \
         timestamptz '2021-08-20 16:26:11.5+02' AS seen, '{1,NULL}'::integer[] AS ints, time '10:00' AS clock",
    );
    export(source, sink).succeeds();
    let described = sink.pyarrow(
        "import pyorc\nreader = pyorc.Reader(open('people.orc', 'rb'))\nprint(reader.compression.name, reader.schema, *next(reader))",
    );
    assert_eq!(
        described.trim(),
        "ZLIB struct<small:int,price:decimal(7,2),code:char(3),seen:timestamp,ints:array<string>,clock:string> \
         1 1.50 é   2021-08-20 14:26:11.500000+00:00 ['1', None] 10:00:00"
    );
    let before = source.query("TABLE people");
    replicadb(sink, "people", source, "people").args(["--source-file-format=orc"]).succeeds();
    assert_eq!(source.query("TABLE people"), before);
}
