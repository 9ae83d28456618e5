//! Traps that only SQLite sets: affinity, conflict clauses, rowids and one lock for a whole file.

use std::fs;

use rowferry_testkit::{Engine, Run, Store, Topic, copy, rowferry, wait_until};

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    for journal in ["delete", "wal"] {
        topic.each(&format!("two_tables_of_one_file::{journal}"), sqlite, move |store| {
            one_file(store, journal)
        });
        topic.routes(&format!("readers_share_a_snapshot::{journal}"), sqlite, sqlite, move |source, sink| {
            several_readers(source, sink, journal)
        });
    }
    type Test = fn(&Store, &Store);
    let within_sqlite: &[(&str, Test)] = &[
        ("a_failed_run_leaves_no_file", no_file_is_left),
        ("a_locked_file_is_named", locked_file),
        ("storage_classes_are_kept", storage_classes),
        ("affinity_changes_no_value", affinity),
        ("conflict_clauses_hide_nothing", conflict_clauses),
        ("triggers_keep_their_conflict_clauses", triggers),
        ("a_failed_constraint_names_its_row", constraint_names_its_row),
        ("a_merge_compares_keys_as_the_table_does", merge_by_collation),
        ("every_kind_of_table_is_read", kinds_of_table),
        ("utf16_both_ways", utf16),
        ("a_query_only_reads", only_reads),
    ];
    for &(name, test) in within_sqlite {
        topic.routes(name, sqlite, sqlite, test);
    }
    topic.routes("null_in_a_primary_key", sqlite, Engine::DATABASES, null_in_a_key);
    topic.routes("types_come_back", postgres, sqlite, types_come_back);
}

fn numbers(count: u32) -> String {
    format!("(SELECT value AS n FROM generate_series(1, {count}))")
}

fn files(store: &Store) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string().unwrap();
    fs::read_dir(store.path("")).unwrap().map(name).collect()
}

fn between(source: &str, sink: &str) -> Run {
    rowferry().args(["copy", source, sink])
}

/// The rows exceed the sink's cache, so it must write to the file before the source has ended.
fn one_file(store: &Store, journal: &str) {
    store.sql(&format!(
        "PRAGMA journal_mode = {journal}; CREATE TABLE old (id INTEGER PRIMARY KEY, body); \
         INSERT INTO old SELECT n, randomblob(2000) FROM {}",
        numbers(15_000)
    ));
    for mode in ["append", "complete", "incremental"] {
        copy(store, store, "old=new").mode(mode).succeeds();
        assert_eq!(store.value("SELECT count(*) FROM new JOIN old USING (id, body)"), "15000");
    }
    assert_eq!(files(store), [Store::SQLITE_FILE]);
    assert_eq!(store.value("PRAGMA journal_mode"), journal);

    fs::hard_link(store.path(Store::SQLITE_FILE), store.path("link.db")).unwrap();
    let link = format!("sqlite:{}", store.path("link.db"));
    between(&store.endpoint(""), &link).args(["--table", "old=OLD"]).mode("complete").fails_naming(&["same"]);
}

/// A column hides the name `rowid`, and the real rowids reach both ends of their range.
fn several_readers(source: &Store, sink: &Store, journal: &str) {
    source.sql(&format!(
        "PRAGMA journal_mode = {journal}; CREATE TABLE t (rowid, n, body); \
         INSERT INTO t SELECT NULL, n, zeroblob(2000) FROM {}; \
         INSERT INTO t (oid, n) VALUES (-9223372036854775808, -1), (9223372036854775807, 0)",
        numbers(6000)
    ));
    let report = copy(source, sink, "t").args(["-j", "3"]).report();
    assert_eq!(report["tables"][0]["readers"], 3);
    assert_eq!(sink.list("SELECT count(*), count(DISTINCT n) FROM t"), ["6002", "6002"]);
}

fn no_file_is_left(source: &Store, sink: &Store) {
    source.sql(&format!(
        "CREATE TABLE t AS SELECT n % 12000 AS n, zeroblob(2000) AS body FROM {}",
        numbers(12_001)
    ));
    copy(source, sink, "absent").fails_naming(&["absent"]);
    copy(source, sink, "t").args(["--dry-run"]).succeeds();
    copy(source, sink, "t").mode("incremental").fails_naming(&["key"]);
    copy(source, sink, "t").args(["--key", "n"]).fails_naming(&["n = 1"]);
    assert_eq!(files(sink), [""; 0]);
}

fn locked_file(source: &Store, sink: &Store) {
    source.sql(&format!("CREATE TABLE t AS SELECT zeroblob(2000) AS body FROM {}", numbers(12_000)));
    sink.sql("CREATE TABLE other (a); INSERT INTO other VALUES (1)");
    let impatient = format!("{}?busy_timeout=50", sink.endpoint(""));
    // A reader lets the load begin, and stands in its way only when the cache is full.
    for holding in ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM other WHERE a = 0"] {
        let mut session = sink.session();
        session.send(holding);
        wait_until("the lock is held", || sink.try_sql(".timeout 0\nBEGIN EXCLUSIVE").is_err());
        between(&source.endpoint(""), &impatient).args(["--table", "t"]).fails_naming(&["locked"]);
    }
    assert_eq!(sink.tables(), ["other"]);
}

fn storage_classes(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE loose (a, b \"odd), type\", c TEXT COLLATE NOCASE, d BOOLEAN); \
         INSERT INTO loose VALUES (1, 'x', 'A', 'true'), (1.0, 2.5, x'00', 1), ('1', x'', CAST(x'ff' AS TEXT), ''); \
         CREATE TABLE tight (a ANY, b INT, c TEXT, d BLOB) STRICT; \
         INSERT INTO tight VALUES ('007', 1, '1', x'31'), (7.0, NULL, NULL, NULL)",
    );
    let cells = |store: &Store, table: &str| {
        let classes = "typeof(a), hex(a), typeof(b), hex(b), typeof(c), hex(c), typeof(d), hex(d), c = 'a'";
        store.query(&format!("SELECT {classes} FROM {table}"))
    };
    for table in ["loose", "tight"] {
        copy(source, sink, table).succeeds();
        assert_eq!(cells(sink, table), cells(source, table));
        let types = format!(
            "SELECT c.type, t.strict FROM pragma_table_info('{table}') c, pragma_table_list('{table}') t"
        );
        assert_eq!(sink.query(&types), source.query(&types));
    }
    copy(source, sink, "mixed").args(["--query", "SELECT a FROM tight"]).succeeds();
    copy(source, sink, "branches").args(["--query", "SELECT b FROM tight UNION ALL SELECT '007'"]).succeeds();
    assert_eq!(sink.list("SELECT quote(a) FROM mixed"), ["'007'", "7.0"]);
    assert_eq!(sink.list("SELECT quote(b) FROM branches"), ["1", "NULL", "'007'"]);
}

fn affinity(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE unused (a)");
    sink.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n NUMERIC, r REAL, s TEXT)");
    let load =
        |list: &str| copy(source, sink, "t").args(["--query", &format!("SELECT {list}")]).mode("complete");
    load("4711 AS id, '01234' AS n").fails_naming(&["4711", "01234"]);
    load("4711 AS id, '1e5' AS n").fails_naming(&["4711", "1e5"]);
    load("4711 AS id, '12345678901234567891' AS n").fails_naming(&["4711", "--allow round"]);
    load("4711 AS id, 9007199254740993 AS r").fails_naming(&["4711", "--allow round"]);
    load("NULL AS id").fails_naming(&["column id", "NULL"]);
    load("1.5 AS id").fails_naming(&["column id", "1.5"]);
    load("1 AS id, '12.50' AS n, 9007199254740993 AS r, 0.1 + 0.2 AS s")
        .args(["--allow", "round"])
        .succeeds();
    assert_eq!(sink.read("t").cells, [["1", "12.5", "9007199254740992", "0.30000000000000004"]]);
}

fn conflict_clauses(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id, code); INSERT INTO t VALUES (2, 'taken')");
    for clause in ["IGNORE", "REPLACE"] {
        for second in ["", ", (2, 'free')"] {
            sink.sql(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t (id INTEGER PRIMARY KEY, code UNIQUE ON CONFLICT {clause}); \
                 INSERT INTO t VALUES (1, 'taken'){second}"
            ));
            let before = sink.read("t").cells;
            for mode in ["append", "incremental"] {
                copy(source, sink, "t").mode(mode).fails_naming(&["UNIQUE"]);
                assert_eq!(sink.read("t").cells, before);
            }
        }
    }
}

/// A conflict clause on a statement would override those in the triggers that it fires.
fn triggers(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (id); INSERT INTO t VALUES (1), (2)");
    sink.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE latest (one PRIMARY KEY, id); \
         CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT OR REPLACE INTO latest VALUES (1, new.id); END; \
         CREATE VIEW shifted AS SELECT id - 10 AS id FROM t; \
         CREATE TRIGGER shift INSTEAD OF INSERT ON shifted BEGIN INSERT INTO t VALUES (new.id + 10); END",
    );
    copy(source, sink, "t=shifted").succeeds();
    copy(source, sink, "t").mode("incremental").succeeds();
    assert_eq!(sink.list("SELECT id FROM t"), ["1", "2", "11", "12"]);
    assert_eq!(sink.value("SELECT id FROM latest"), "2");

    sink.sql("CREATE TRIGGER skip BEFORE INSERT ON t WHEN new.id = 2 BEGIN SELECT RAISE(IGNORE); END");
    copy(source, sink, "t").mode("complete").fails_naming(&["trigger"]);
}

/// The row lies in the middle of a statement of many rows.
fn constraint_names_its_row(source: &Store, sink: &Store) {
    source
        .sql(&format!("CREATE TABLE t AS SELECT n AS id, iif(n = 471, 7, n) AS code FROM {}", numbers(1000)));
    for constraint in ["UNIQUE", "CHECK (code = id)"] {
        sink.sql(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id INTEGER PRIMARY KEY, code {constraint})"
        ));
        copy(source, sink, "t").fails_naming(&["id = 471:"]);
        assert_eq!(sink.value("SELECT count(*) FROM t"), "0");
    }
}

fn merge_by_collation(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (code, a, b); INSERT INTO t VALUES ('ABC', 1.0, -0.0)");
    for key in [
        "code TEXT COLLATE NOCASE, a, b, PRIMARY KEY (code)",
        "code TEXT, a, b, PRIMARY KEY (code COLLATE NOCASE)",
    ] {
        for old in ["'abc', 1.0, -0.0", "'ABC', 1, -0.0", "'ABC', 1.0, 0.0"] {
            sink.sql(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t ({key}); INSERT INTO t VALUES ({old})"
            ));
            copy(source, sink, "t").mode("incremental").succeeds();
            assert_eq!(sink.read("t").cells, [["ABC", "1", "-0"]]);
            assert_eq!(sink.value("SELECT typeof(a) FROM t"), "real");
        }
    }
}

fn kinds_of_table(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE clustered (a, b, twice AS (a * 2), PRIMARY KEY (b, a)) WITHOUT ROWID; \
         INSERT INTO clustered VALUES (1, 'x'); \
         CREATE VIEW seen AS SELECT b, twice + 1 AS odd FROM clustered; \
         CREATE VIRTUAL TABLE words USING fts5(body); INSERT INTO words VALUES ('some words')",
    );
    for (table, cells) in
        [("clustered", &["1", "x", "2"][..]), ("seen", &["x", "3"]), ("words", &["some words"])]
    {
        copy(source, sink, table).succeeds();
        assert_eq!(sink.read(table).cells, [cells]);
    }
    assert_eq!(sink.key("clustered"), ["b", "a"]);
    copy(sink, source, "clustered").mode("complete").succeeds();
    copy(sink, source, "words").mode("append").succeeds();
    assert_eq!(source.value("SELECT count(*) FROM words('some')"), "2");

    // An R-tree would round its coordinates.
    sink.sql("CREATE VIRTUAL TABLE boxes USING rtree(a, b, twice)");
    copy(source, sink, "clustered=boxes").fails_naming(&["virtual"]);
}

fn utf16(source: &Store, sink: &Store) {
    source.sql(
        "PRAGMA encoding = 'UTF-16be'; CREATE TABLE t (a); INSERT INTO t VALUES ('é😀'), (''), (x'00ff')",
    );
    sink.sql("PRAGMA encoding = 'UTF-16le'; CREATE TABLE t (a)");
    copy(source, sink, "t").succeeds();
    assert_eq!(sink.list("SELECT quote(a) FROM t"), ["'é😀'", "''", "X'00FF'"]);
}

fn only_reads(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (a); INSERT INTO t VALUES (1)");
    for (query, named) in [
        ("DELETE FROM t RETURNING a", "SELECT"),
        ("SELECT a FROM t; DELETE FROM t", "more than one"),
        ("SELECT a FROM t WHERE a = :wanted", "parameter"),
        ("SELECT \"misspelt\" FROM t", "misspelt"),
    ] {
        copy(source, sink, "t").args(["--query", query]).fails_naming(&[named]);
    }
    assert_eq!(source.value("SELECT count(*) FROM t"), "1");
}

fn null_in_a_key(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE t (code TEXT PRIMARY KEY); INSERT INTO t VALUES ('a'), (NULL), (NULL)");
    copy(source, sink, "t").succeeds().naming(&["NULL"]);
    assert_eq!(sink.list("SELECT count(*), count(code) FROM t"), ["3", "1"]);
    assert!(sink.key("t").is_empty());
}

fn types_come_back(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE t (id bigint PRIMARY KEY, a boolean, b real, c double precision, d numeric(10,2), \
           e numeric(40,20), f numeric, g char(3), h varchar(9), i text, j bytea, k bit(3), l varbit, m date, \
           n time(3), o timestamp(0), p timestamptz, q uuid, r json, s jsonb); \
         INSERT INTO t VALUES (1, true, 0.1, '-0', 19.90, 1e-20, 1.500, 'a', '007', '1e5', '\\x00', '010', '1', \
           '0044-03-15 BC', '24:00', '2021-08-20 16:26:11', 'infinity', gen_random_uuid(), '1.10', '{\"a\": 1}'); \
         INSERT INTO t (id, b, c, d, f, p) VALUES (2, 'Infinity', 'NaN', 'NaN', '-Infinity', now())",
    );
    copy(source, sink, "t").succeeds();
    copy(sink, source, "t=back").succeeds();
    assert_eq!(source.read("back").cells, source.read("t").cells);
    let types = |table: &str| {
        source.list(&format!(
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = '{table}'::regclass AND attnum > 0 ORDER BY attnum"
        ))
    };
    assert_eq!(types("back"), types("t"));
}
