//! Between collections and SQL tables.

use rowferry_testkit::{Engine, Proxy, Store, Topic, between, copy, copy_all};

use super::{POSTGRES, REPLICA_SET, SQLITE, documents, lines};
use crate::fixtures::{LARGE_ROW_COUNT, bulky};
use crate::verify::verify;

pub fn register(topic: &mut Topic) {
    let databases = &[Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::Sqlite];
    topic.routes("no_field_is_too_rare_for_a_column", REPLICA_SET, databases, rare_fields);
    topic.routes("fields_get_natural_types", Engine::MONGODB, POSTGRES, natural_types);
    topic.routes("rows_become_documents", POSTGRES, REPLICA_SET, rows_become_documents);
    topic.routes("arrays_there_and_back", REPLICA_SET, POSTGRES, arrays);
    topic.routes("microseconds_are_never_dropped_unasked", POSTGRES, REPLICA_SET, microseconds);
    topic.routes("rows_are_merged_into_documents", SQLITE, Engine::MONGODB, rows_are_merged);
    topic.routes("a_merge_refuses_a_repeated_key", POSTGRES, REPLICA_SET, repeated_key);
    topic.routes("a_large_merge_is_spared_its_equal_documents", SQLITE, REPLICA_SET, large_merge);
}

fn large_merge(source: &Store, sink: &Store) {
    let rows = bulky(1..=LARGE_ROW_COUNT);
    source.create(&rows);
    copy(source, sink, "bulky").succeeds();
    let merge = |mode: &str| {
        sink.sql("db.bulky.delete_one({'_id': 7}); db.bulky.update_one({'_id': 9000}, {'$set': {'filler': 'stale'}})");
        let proxy = Proxy::new(sink);
        let url = format!("{}?authSource=admin&directConnection=true", proxy.address);
        let report = crate::fixtures::copy_url(&source.endpoint(""), &url).mode(mode).report();
        assert_eq!(report["rows"], LARGE_ROW_COUNT);
        proxy.sent_byte_count()
    };
    for mode in ["incremental", "overwrite"] {
        assert!(merge(mode) < 1 << 20, "{mode}");
        sink.assert_holds(&rows);
    }
    assert!(merge("missing") < 1 << 20);
    assert_eq!(
        sink.list("[db.bulky.count_documents({}), db.bulky.find_one(9000)['filler']]"),
        ["12000", "stale"]
    );
}

fn rare_fields(source: &Store, sink: &Store) {
    source.sql("db.items.insert_many([{'_id': n, 'n': n} for n in range(3000)] + [{'_id': '1', 'n': 'one', 'a.b': 1, '$c': 'x'}])");
    copy_all(source, sink).succeeds();
    verify(source, sink, "items").succeeds();
    let rows = sink.read("items");
    assert_eq!(rows.columns, ["_id", "n", "a.b", "$c"]);
    assert_eq!(rows.cells.len(), 3001);
    assert!(rows.cells.iter().any(|row| *row == ["\"1\"", "\"one\"", "1", "x"]));
    assert!(rows.cells.iter().any(|row| row[..2] == ["1", "1"]));
    assert_eq!(sink.key("items"), ["_id"]);
}

fn arrays(source: &Store, sink: &Store) {
    source.sql(
        "db.items.insert_many([{'_id': 1, 'tags': ['a,b', None], 'days': [datetime(2024, 5, 17)]}, {'_id': 2, 'tags': None}])",
    );
    sink.sql("CREATE TABLE items (_id int PRIMARY KEY, tags text[], days timestamptz[])");
    copy_all(source, sink).succeeds();
    assert_eq!(
        lines(sink, "TABLE items ORDER BY 1"),
        [r#"1|{"a,b",NULL}|{"2024-05-17 00:00:00+00"}"#, "2|NULL|NULL"]
    );
    for command in ["copy", "verify"] {
        between(command, sink, source).args(["--table=items=back", "--column-type=tags=array"]).succeeds();
    }
    assert_eq!(source.list("[db.back.find_one(1)['tags'] == ['a,b', None]]").concat().to_lowercase(), "true");
}

fn natural_types(source: &Store, sink: &Store) {
    source.sql(
        r#"db.items.insert_many([
    {"_id": ObjectId("507f1f77bcf86cd799439011"), "int": 1, "long": 1, "double": 1, "exact": 0.1, "at": datetime(2024, 5, 17, 8, 30, 0, 123000),
     "uuid": UUID(int=1), "bytes": b"\0", "flag": True, "nested": {"at": datetime(2024, 5, 17), "n": [Decimal128("1.50"), float("inf")]}},
    {"_id": ObjectId("507f1f77bcf86cd799439012"), "long": 2**62, "double": 0.5, "exact": 2**62 + 1, "nested": None},
    {"_id": ObjectId("507f1f77bcf86cd799439013"), "exact": Decimal128("1E-40")},
])"#,
    );
    copy_all(source, sink).succeeds();
    let types = "SELECT format_type(atttypid, NULL) FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum > 0 ORDER BY attnum";
    assert_eq!(
        sink.list(types).join(", "),
        "character varying, integer, bigint, double precision, numeric, timestamp with time zone, uuid, bytea, boolean, jsonb"
    );
    assert_eq!(
        lines(sink, "SELECT _id, long, exact, at, nested FROM items ORDER BY 1"),
        [
            r#"507f1f77bcf86cd799439011|1|0.1|2024-05-17 08:30:00.123+00|{"n": [1.50, {"$numberDouble": "Infinity"}], "at": {"$date": "2024-05-17T00:00:00.000Z"}}"#,
            "507f1f77bcf86cd799439012|4611686018427387904|4611686018427387905|NULL|null",
            "507f1f77bcf86cd799439013|NULL|0.0000000000000000000000000000000000000001|NULL|NULL",
        ]
    );

    let back = between("copy", sink, source).args([
        "--table=items=back",
        "--column-type=_id=objectId",
        "--column-type=nested=ejson",
    ]);
    back.succeeds();
    let first = "db.back.find_one(ObjectId('507f1f77bcf86cd799439011'))['nested']['at']";
    assert_eq!(source.list(&format!("[{first}]")), ["2024-05-17 00:00:00"]);
}

fn rows_become_documents(source: &Store, sink: &Store) {
    source.sql(
        r#"CREATE TABLE lines (shop text, n int, price numeric, details jsonb, "a.b" bigint NOT NULL UNIQUE, code text NOT NULL UNIQUE,
                               note text UNIQUE, PRIMARY KEY (shop, n));
           INSERT INTO lines VALUES ('a', 1, 19.90, '{"n": [1, 0.5, 0.12345678901234567890], "$oid": "data"}', 1, 'x', NULL),
                                    ('a', 2, 1234567890123456789012345678901234.5, 'null', 2, 'y', NULL), ('b', 1, NULL, NULL, 3, 'z', NULL)"#,
    );
    copy_all(source, sink).succeeds().naming(&["lines_note_key", "only one null"]);
    verify(source, sink, "lines").succeeds();
    assert_eq!(sink.key("lines"), ["shop", "n"]);
    let types = "[[type(each.get(name, ...)).__name__ for name in ('n', 'a.b', 'price', 'details')] for each in db.lines.find().sort('_id')]";
    assert_eq!(
        lines(sink, types),
        ["int|Int64|Decimal128|dict", "int|Int64|str|NoneType", "int|Int64|NoneType|ellipsis"]
    );
    assert_eq!(
        sink.value("[db.lines.find_one({'code': 'x'})['details']]"),
        r#"{"n":[1,0.5,0.12345678901234567890],"$oid":"data"}"#
    );
    assert_eq!(sink.list("db.lines.index_information()"), ["_id_", "lines_code_key"]);

    sink.sql("db.lines.update_one({'code': 'x'}, {'$set': {'details.n.1': 0.6}}); db.lines.delete_one({'code': 'y'})");
    source.sql("DELETE FROM lines WHERE shop = 'b'");
    verify(source, sink, "lines").finish().exited(3).naming(&["1 missing, 1 extra, 1 differing"]);
    copy_all(source, sink).mode("mirror").succeeds();
    assert_eq!(
        lines(sink, "[[each['code'], each['details']] for each in db.lines.find().sort('_id')]").len(),
        2
    );
    verify(source, sink, "lines").succeeds();
}

fn microseconds(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE events (id int PRIMARY KEY, at timestamptz); INSERT INTO events VALUES (4711, '2024-05-17 08:30:00.123500+00')");
    copy(source, sink, "events").fails_naming(&["at", "4711", "--allow round"]);
    assert!(sink.tables().is_empty());
    let at = || sink.value("[repr(db.events.find_one()['at'])]");
    copy(source, sink, "events").args(["--allow", "round"]).succeeds();
    assert_eq!(at(), "datetime.datetime(2024, 5, 17, 8, 30, 0, 124000)");
    copy(source, sink, "events").mode("complete").args(["--column-type", "at=string"]).succeeds();
    assert_eq!(at(), "'2024-05-17 08:30:00.1235+00:00'");
    source.sql("UPDATE events SET at = 'infinity'");
    copy(source, sink, "events").mode("complete").fails_naming(&["at", "4711", "not a finite"]);
}

fn rows_are_merged(source: &Store, sink: &Store) {
    source.sql(r#"CREATE TABLE items (id int PRIMARY KEY, "$a.b" text); INSERT INTO items VALUES (1, '$new'), (2, NULL)"#);
    sink.sql("db.items.insert_one({'_id': 'own', 'id': 1, 'note': 'mine'})");
    copy(source, sink, "items").mode("incremental").fails_naming(&["no key", "createIndex({\"id\": 1}"]);
    sink.sql("db.items.create_index('id', unique=True)");
    copy(source, sink, "items").mode("incremental").succeeds();
    assert_eq!(documents(sink, "items")[0], r#"{"_id":"own","id":1,"note":"mine","$a.b":"$new"}"#);
    copy(source, sink, "items").mode("overwrite").succeeds();
    assert_eq!(documents(sink, "items")[0], r#"{"_id":"own","id":1,"$a.b":"$new"}"#);
    assert_eq!(documents(sink, "items").len(), 2);
}

fn repeated_key(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE items (id int PRIMARY KEY, code numeric, name text);
         INSERT INTO items VALUES (1, 47.5, 'first'), (2, 47.50, 'second')",
    );
    sink.sql("db.items.insert_one({'code': 3, 'name': 'old'}); db.items.create_index('code', unique=True)");
    let names = || sink.list("sorted(own['name'] for own in db.items.find())");
    for mode in ["incremental", "overwrite", "missing"] {
        // The collection's unique index decides, with or without being named.
        for key in [&[][..], &["--key=code"]] {
            copy(source, sink, "items").mode(mode).args(key).fails_naming(&["duplicate key", "47.50"]);
            assert_eq!(names(), ["old"]);
        }
    }
    copy(source, sink, "items").mode("incremental").args(["--on-error=skip-row"]).finish().exited(3);
    assert_eq!(names(), ["first", "old"]);

    source.sql("CREATE TABLE words (word text PRIMARY KEY); INSERT INTO words VALUES ('Ann'), ('ANN')");
    sink.sql(
        "db.create_collection('words', collation={'locale': 'en', 'strength': 2}).insert_one({'word': 'old'})\n\
         db.words.create_index('word', unique=True)",
    );
    copy(source, sink, "words").mode("incremental").fails_naming(&["duplicate key", "ANN"]);
}
