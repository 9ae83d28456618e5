//! What only MySQL and MariaDB can get wrong.

use rowferry_testkit::{Address, Engine, Run, Store, Topic, copy, rowferry};

use crate::fixtures::LARGE_ROW_COUNT;

/// A sink column, text that the server would store as another value, and text that it keeps.
const SILENT_CHANGES: &[(&str, &str, &str)] = &[
    ("year", "69", "2069"),
    ("float(7,2)", "1.005", "1.25"),
    ("double(12,4)", "0.00001", "-0.0001"),
    ("decimal(5,2) unsigned", "-1", "1.00"),
    ("enum('a', 'b')", "A", "a"),
    ("enum('a', 'b')", "2", "b"),
    ("enum('a', '😀')", "a ", "😀"),
    ("set('x', 'y')", "y,x", "x,y"),
    ("set('x', 'y')", "3", ""),
    ("binary(3)", "ab", "abc"),
    ("time", "839:00:00", "-838:59:59"),
    ("timestamp null", "1970-01-01 00:00:00", "1970-01-01 00:00:01"),
    ("varchar(3) charset ascii", "é", "e"),
    ("varchar(3) charset cp1251", "é", "ж"),
    ("json", "{", "[]"),
];

/// A key's type and index part, and the Nth key.
const KEYS: &[(&str, &str, &str)] = &[
    ("bigint unsigned", "k", "18446744073709551615 - n * 1000"),
    ("int", "k DESC", "n"),
    ("decimal(40,20)", "k", "n * 0.00000000000000000001 - 0.00000000000000005"),
    ("varchar(20) charset latin1", "k", "CONCAT(ELT(n % 4 + 1, 'é', 'Z', 'a\\t', '\\\\'), n)"),
    ("char(20)", "k", "CONCAT(n DIV 2, IF(n % 2, '\\t', ''))"),
    ("varchar(20) charset utf16", "k", "CONCAT(ELT(n % 2 + 1, '😀', 'ｚ'), n)"),
    ("binary(20)", "k", "RPAD(REVERSE(UNHEX(LPAD(HEX(n), 4, '0'))), 20, x'ff')"),
    ("datetime(6)", "k", "IF(n = 1, '0000-00-00', '2021-03-14' + INTERVAL n * 1001 MICROSECOND)"),
    ("time", "k", "SEC_TO_TIME(n - 6000)"),
];

pub fn register(topic: &mut Topic) {
    let all = [Engine::MYSQL, Engine::PLAIN].concat();
    let csv = &[Engine::Csv];
    topic.each("silent_changes_are_refused", &all, silent_changes);
    topic.each("trailing_spaces_are_never_cut", &all, trailing_spaces);
    topic.each("null_is_no_request_for_a_value", &all, null_is_no_request);
    topic.each("json_that_parsing_would_change", &[Engine::MySql, Engine::MySqlPlain], changed_json);
    topic.each("bytes_beside_other_charsets", &all, bytes_beside_other_charsets);
    topic.each("a_late_fault_names_its_row", &all, late_fault);
    topic.each("a_swapped_table_keeps_everything", Engine::MYSQL, swapped_table);
    topic.each("a_planted_record_is_not_run", Engine::MYSQL, planted_record);
    topic.each("every_key_type_is_sliced", Engine::MYSQL, every_key_type);
    topic.each("tables_without_transactions", Engine::MYSQL, without_transactions);
    topic.each("one_table_by_two_urls", Engine::MYSQL, one_table_by_two_urls);
    topic.each("labels_that_the_catalog_garbles", Engine::MYSQL, garbled_labels);
    topic.each("invisible_columns_are_copied", Engine::MYSQL, invisible_columns);
    topic.routes("bytes_without_a_character", Engine::MYSQL, csv, bytes_without_a_character);
    topic.routes("a_cut_result_is_refused", Engine::MYSQL, csv, cut_result);
    topic.routes("fragments_keep_the_sessions_syntax", Engine::MYSQL, csv, sessions_syntax);
    topic.routes("sha256_password", &[Engine::MySql], csv, sha256_password);
    topic.routes("many_wide_columns", &[Engine::Postgres], Engine::MYSQL, many_wide_columns);
}

fn within(store: &Store, tables: &str) -> Run {
    copy(store, store, tables)
}

/// Makes the table `numbers`, whose column `n` counts from 1.
fn count_to(store: &Store, last: u32) {
    let rows: Vec<_> = (1..=last).map(|n| format!("({n})")).collect();
    store.sql(&format!(
        "CREATE TABLE numbers (n INT PRIMARY KEY); INSERT INTO numbers VALUES {}",
        rows.join(",")
    ));
}

fn offer(store: &Store, declared: &str, literal: &str) -> Run {
    store.sql(&format!(
        "DROP TABLE IF EXISTS offered, kept; \
         CREATE TABLE offered (id INT PRIMARY KEY, victim TEXT); INSERT INTO offered VALUES (4711, {literal}); \
         CREATE TABLE kept (id INT PRIMARY KEY, victim {declared})"
    ));
    within(store, "offered=kept")
}

fn silent_changes(store: &Store) {
    for &(declared, changed, kept) in SILENT_CHANGES {
        offer(store, declared, &format!("'{changed}'")).fails_naming(&["victim"]);
        assert_eq!(store.value("SELECT count(*) FROM kept"), "0", "{declared}");
        offer(store, declared, &format!("'{kept}'")).succeeds();
        assert_eq!(store.value("SELECT CONCAT('=', victim) FROM kept"), format!("={kept}"), "{declared}");
    }
}

fn trailing_spaces(store: &Store) {
    for declared in ["tinytext", "tinytext charset latin1", "tinytext charset utf16", "varchar(255)"] {
        offer(store, declared, "CONCAT('x', SPACE(255))").fails_naming(&["victim", "4711"]);
    }
}

fn null_is_no_request(store: &Store) {
    for declared in ["timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP", "int NULL AUTO_INCREMENT UNIQUE"] {
        offer(store, declared, "NULL").fails_naming(&["victim", "4711", "NULL"]);
    }
}

fn changed_json(store: &Store) {
    for document in [r#"{"a": 1, "a": 2}"#, "[18446744073709551617]", "[0.12345678901234567891]"] {
        offer(store, "json", &format!("'{document}'")).fails_naming(&["victim", "4711"]);
    }
    offer(store, "json", "'[0.12345678901234567891]'").args(["--allow", "round"]).succeeds();
    assert!(store.value("SELECT victim FROM kept").starts_with("[0.123456789012345"));
}

/// Read as UTF-8, the lead bytes here would swallow the backslash or the tab that follows them.
fn bytes_beside_other_charsets(store: &Store) {
    store.sql(
        r#"CREATE TABLE mixed (id INT PRIMARY KEY, a BLOB, b TEXT CHARSET latin1, c BIT(16), d JSON,
             e ENUM('é', 'ü') CHARSET latin1, f CHAR(2) CHARSET sjis, g TEXT CHARSET utf8mb3);
           INSERT INTO mixed VALUES (1, x'e05cf009c3', 'é€', x'e05c', '["é😀\\n"]', 'ü', '表ソ', '日本'),
             (2, x'f0', '', x'f009', 'null', 'é', '', ''), (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"#,
    );
    within(store, "mixed=copied").succeeds();
    assert_eq!(store.read("copied").cells, store.read("mixed").cells);
}

/// The row lies several statements into the load.
fn late_fault(store: &Store) {
    count_to(store, LARGE_ROW_COUNT);
    store.sql(
        "CREATE TABLE offered (id INT PRIMARY KEY, victim TEXT); \
         INSERT INTO offered SELECT n, IF(n = 11711, 'ж', REPEAT('é', 500)) FROM numbers; \
         CREATE TABLE kept (id INT PRIMARY KEY, victim TEXT CHARSET latin1)",
    );
    within(store, "offered=kept").args(["-j", "1"]).fails_naming(&["victim", "id = 11711", "ж"]);
    assert_eq!(store.value("SELECT count(*) FROM kept"), "0");
}

fn swapped_table(store: &Store) {
    count_to(store, 100);
    store.sql(
        "CREATE TABLE kept (id INT AUTO_INCREMENT, n INT NOT NULL, note VARCHAR(20), KEY numbered (id), \
           UNIQUE KEY once (n), KEY `by ``note` (note(5), n) COMMENT 'it''s\\nhere', FULLTEXT (note)) COMMENT 'mine'; \
         INSERT INTO kept VALUES (500, 1, 'old')",
    );
    let schema = store.schema();
    let report = within(store, "numbers=kept").mode("complete").args(["--strategy", "parallel"]).report();
    assert!(report["tables"][0]["after"].to_string().contains("RENAME TABLE"), "{report}");
    store.assert_schema(&schema);
    assert_eq!(store.list("SELECT count(*), min(id) FROM kept"), ["100", "501"]);
}

/// Whoever can create a table beside the sink must not get a statement run with the loader's rights.
fn planted_record(store: &Store) {
    count_to(store, 3);
    store.sql("CREATE TABLE kept (n INT PRIMARY KEY, spare INT, KEY (spare))");
    let plan =
        within(store, "numbers=kept").args(["--strategy", "parallel", "--dry-run"]).report().to_string();
    let start = plan.find("_rowferry_restore_").expect("the plan records the index");
    let record = plan[start..].split('`').next().unwrap();
    store.sql(&format!(
        "CREATE TABLE {record} AS SELECT 0 AS step, 1 AS format_version, 'kept' AS table_name, 'x' AS object_name, \
         CONCAT('ALTER TABLE `', DATABASE(), '`.`kept` ADD KEY `x` (`n`), DROP `spare`') AS restore_sql"
    ));
    let schema = store.schema();
    within(store, "numbers=kept").fails_naming(&[record]);
    store.assert_schema(&schema);
}

/// The tables are not analysed, so their statistics still call them empty.
fn every_key_type(store: &Store) {
    count_to(store, LARGE_ROW_COUNT);
    let uuid = store.engine.is_mariadb().then_some((
        "uuid",
        "k",
        "CONCAT('123e4567e89b42d3a456', LPAD(n, 12, '0'))",
    ));
    for (position, &(declared, part, key)) in KEYS.iter().chain(&uuid).enumerate() {
        store.sql(&format!(
            "SET sql_mode = ''; \
             CREATE TABLE t{position} (k {declared}, n INT, filler TEXT, PRIMARY KEY ({part}, n)) STATS_AUTO_RECALC = 0; \
             INSERT INTO t{position} SELECT {key}, n, REPEAT('x', 1000) FROM numbers"
        ));
        let report = within(store, &format!("t{position}=c{position}")).args(["-j", "3"]).report();
        assert_eq!(report["tables"][0]["readers"], 3, "{declared}: {report}");
        let rows =
            |table: &str| store.query(&format!("SELECT n, HEX(CONCAT(k)) FROM {table}{position} ORDER BY n"));
        assert!(rows("c") == rows("t"), "{declared}");
    }
}

fn without_transactions(store: &Store) {
    count_to(store, LARGE_ROW_COUNT);
    store.sql(
        "CREATE TABLE offered (id INT PRIMARY KEY, victim TEXT) ENGINE = MyISAM; \
         INSERT INTO offered SELECT n, IF(n = 11711, 'ж', REPEAT('x', 1000)) FROM numbers; \
         CREATE TABLE kept (id INT PRIMARY KEY, victim TEXT CHARSET latin1) ENGINE = MyISAM; \
         INSERT INTO kept VALUES (0, 'old')",
    );
    for mode in ["append", "incremental", "complete"] {
        within(store, "offered=kept").mode(mode).fails_naming(&["victim", "11711"]);
        assert_eq!(store.list("SELECT victim FROM kept"), ["old"], "{mode}");
    }
    let report =
        within(store, "offered=kept").mode("complete").args(["-j", "4", "--where", "id <> 11711"]).report();
    assert_eq!(report["tables"][0]["readers"], 1);
    assert_eq!(store.value("SELECT count(*) FROM kept"), (LARGE_ROW_COUNT - 1).to_string());
}

fn one_table_by_two_urls(store: &Store) {
    count_to(store, 3);
    let by_socket = format!("{}?socket={}", store.address(), store.socket());
    let run = rowferry().args(["copy", &store.endpoint(""), &by_socket, "--table", "numbers"]);
    run.mode("complete").fails_naming(&["same"]);
    assert_eq!(store.list("SELECT n FROM numbers"), ["1", "2", "3"]);
}

fn garbled_labels(store: &Store) {
    store.sql(
        "CREATE TABLE moods (id INT PRIMARY KEY, one ENUM('😀', '😢') COLLATE utf8mb4_bin, many SET('a', '😀')); \
         INSERT INTO moods VALUES (1, '😀', 'a,😀'), (2, '😢', '')",
    );
    within(store, "moods=copied").succeeds();
    assert_eq!(store.read("copied").cells, store.read("moods").cells);
}

fn invisible_columns(store: &Store) {
    store.sql(
        "CREATE TABLE shy (id INT PRIMARY KEY, hidden INT INVISIBLE, doubled INT AS (id * 2)); \
         INSERT INTO shy (id, hidden) VALUES (1, 7)",
    );
    within(store, "shy=copied").succeeds();
    assert_eq!(store.list("SELECT * FROM copied"), ["1", "7", "2"]);
}

/// Windows-1251 has no character 0x98.
fn bytes_without_a_character(source: &Store, sink: &Store) {
    source.sql(
        "SET sql_mode = ''; CREATE TABLE words (id INT PRIMARY KEY, victim VARCHAR(9) CHARSET cp1251); \
         INSERT INTO words VALUES (1, 'что?'), (4711, x'6198')",
    );
    copy(source, sink, "words").fails_naming(&["victim", "4711", "6198"]);
    let query = ["--query", "SELECT id, CONCAT(victim, '!') AS shout FROM words"];
    copy(source, sink, "words").args(query).fails_naming(&["shout", "4711"]);
    copy(source, sink, "words").args(["--where", "id = 1"]).succeeds();
    assert_eq!(sink.read("words").cells, [["1", "что?"]]);
}

fn cut_result(source: &Store, sink: &Store) {
    count_to(source, 100);
    let url = format!("{}?sessionVariables=group_concat_max_len=10", source.address());
    let run = rowferry().args(["copy", &url, &sink.endpoint("all")]);
    run.args(["--query", "SELECT GROUP_CONCAT(n) AS list FROM numbers"]).fails_naming(&["GROUP_CONCAT"]);
}

fn sessions_syntax(source: &Store, sink: &Store) {
    source.sql("CREATE TABLE `a\\b` (code CHAR(4)); INSERT INTO `a\\b` VALUES ('x\\\\'), ('y')");
    let modes = "'ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH'";
    let url = format!("{}?sessionVariables=sql_mode={modes};sql_select_limit=0", source.address());
    let run = rowferry().args(["copy", &url, &sink.endpoint("codes"), "--table", "a\\b"]);
    run.args(["--where", r#""code" = 'x' || '\'"#]).succeeds();
    assert_eq!(sink.read("codes").cells, [["x\\"]]);
}

fn sha256_password(source: &Store, sink: &Store) {
    count_to(source, 1);
    let password = "a password longer than the twenty bytes of a nonce";
    let Address { user, .. } = &source.add_user(password);
    source.sql(&format!(
        "ALTER USER {user} IDENTIFIED WITH sha256_password BY '{password}'; GRANT SELECT ON numbers TO {user}"
    ));
    let address = Address { user: user.clone(), password: password.into(), ..source.address() };
    let run = |parameters: &str| {
        rowferry().args([
            "copy",
            &format!("{address}?{parameters}"),
            &sink.endpoint("numbers"),
            "--table",
            "numbers",
        ])
    };
    run("ssl-mode=DISABLED&get-server-public-key=false").fails_naming(&["public key"]);
    for parameters in ["ssl-mode=DISABLED", "ssl-mode=REQUIRED"] {
        run(parameters).mode("complete").succeeds();
        assert_eq!(sink.read("numbers").cells, [["1"]]);
    }
}

fn many_wide_columns(source: &Store, sink: &Store) {
    for (count, length) in [(200, 60), (30, 10_000)] {
        let columns: Vec<_> = (0..count)
            .map(|position| format!("repeat('😀', {length})::varchar({length}) AS c{position}"))
            .collect();
        let table = format!("wide_{count}");
        source.sql(&format!("CREATE TABLE {table} AS SELECT {}", columns.join(", ")));
        copy(source, sink, &table).succeeds();
        assert!(sink.read(&table).cells == source.read(&table).cells, "{table}");
    }
}
