//! MongoDB on ReplicaDB's command line.

use rowferry_testkit::{Store, Topic, replicadb};

use super::{POSTGRES, REPLICA_SET, assert_same_bytes, lines};

const SHOPS: &str = r#"db["my-shops"].insert_many([
    {"_id": ObjectId("507f1f77bcf86cd799439011"), "code": 1, "at": datetime(2024, 5, 17, 8, 30), "name": "Al"},
    {"_id": ObjectId("507f1f77bcf86cd799439012"), "code": 2, "at": datetime(2024, 5, 18)},
])"#;

pub fn register(topic: &mut Topic) {
    topic.routes("replicadb_reads_rows", REPLICA_SET, POSTGRES, reads_rows);
    topic.routes("replicadb_writes_documents", POSTGRES, REPLICA_SET, writes_documents);
    topic.routes("replicadb_merges_on_id", REPLICA_SET, REPLICA_SET, merges_on_id);
}

fn reads_rows(source: &Store, sink: &Store) {
    source.sql(SHOPS);
    sink.sql("CREATE TABLE shops (id int PRIMARY KEY, label text, doc jsonb)");
    let run = || replicadb(source, "my-shops", sink, "shops");
    let early = r#"--source-where={at:{$lt:ISODate("2024-05-17T09:00:00.000Z")}}"#;
    run().args(["--source-columns={_id:0,code:1,doc:'$$ROOT'}", "--sink-columns=id,doc", early]).succeeds();
    assert_eq!(
        lines(sink, "TABLE shops"),
        [
            r#"1|NULL|{"at": "2024-05-17T08:30:00.000Z", "_id": "507f1f77bcf86cd799439011", "code": 1, "name": "Al"}"#
        ]
    );
    run().args(["--source-columns={name:1,code:1}", "--sink-columns=label,id"]).succeeds();
    assert_eq!(lines(sink, "TABLE shops ORDER BY 1"), ["1|Al|NULL", "2|NULL|NULL"]);
    run()
        .args(["--source-query=[{$match:{code:2}},{$project:{_id:1,code:1}}]", "--sink-columns=label,id"])
        .succeeds();
    assert_eq!(lines(sink, "TABLE shops"), ["2|507f1f77bcf86cd799439012|NULL"]);
}

fn writes_documents(source: &Store, sink: &Store) {
    source.sql(
        r#"CREATE TABLE roles (id int, at timestamp, object jsonb, list jsonb);
           INSERT INTO roles VALUES (1, '2024-05-17 08:30:00.1234', '{"a": 1}', '[1]')"#,
    );
    let run = || {
        replicadb(source, "roles", sink, "roles")
            .args([r#"--source-columns=id AS "rolId", AT, object, list"#, "--sink-columns=x"])
    };
    run().succeeds();
    let all =
        "[[each['rolId'], each['at'], each['object']['a'], repr(each['list'])] for each in db.roles.find()]";
    assert_eq!(lines(sink, all), ["1|2024-05-17 08:30:00.123000|1|'[1]'"]);
    run().mode("incremental").fails_naming(&["no key"]);
    sink.sql("db.roles.create_index('rolId', unique=True)");
    source.sql(r#"UPDATE roles SET object = '{"a": 2}'"#);
    for mode in ["incremental", "complete"] {
        run().mode(mode).succeeds();
        assert_eq!(lines(sink, all), ["1|2024-05-17 08:30:00.123000|2|'[1]'"]);
    }
    assert_eq!(sink.list("db.roles.index_information()"), ["_id_", "rolId_1"]);
}

fn merges_on_id(source: &Store, sink: &Store) {
    source.sql(SHOPS);
    for _ in 0..2 {
        replicadb(source, "my-shops", sink, "my-shops").mode("incremental").succeeds();
        assert_same_bytes(source, sink, "my-shops");
    }
}
