//! ReplicaDB's own test tables and files, from each source to each sink.

use std::fs;

use rowferry_testkit::canonical::{self, Rule};
use rowferry_testkit::{Engine, Family, Need, Run, Store, Topic, replicadb, shared_data};

pub fn register(topic: &mut Topic) {
    let mut topic = topic.needing(Need::SharedData);
    topic.routes("own_tables", Engine::DATABASES, Engine::DATABASES, into_its_sink_table);
    topic.routes("own_tables", Engine::DATABASES, &[Engine::Csv], into_a_file);
    topic.routes("own_tables_auto_created", Engine::DATABASES, Engine::DATABASES, into_a_created_table);
    topic.routes("own_file", &[Engine::Csv], Engine::ALL, from_its_file);
}

fn fixture(path: &str) -> String {
    fs::read_to_string(shared_data("replicadb").join(path)).unwrap()
}

/// The folder and the prefix of an engine's fixtures.
fn naming(engine: Engine) -> (&'static str, &'static str) {
    if engine.family() == Family::Postgres { ("postgres", "pg") } else { (engine.name(), engine.name()) }
}

fn load_source(source: &Store) {
    let (folder, prefix) = naming(source.engine);
    // MySQL 9 has no MD5 built in.
    let script = fixture(&format!("{folder}/{prefix}-source.sql"));
    source.sql(&script.replace("md5(rand())", "left(sha2(rand(), 256), 32)"));
    if source.family() == Family::Postgres {
        // The fixture takes the clock's time. This one is the same whether a sink rounds or cuts it.
        source.sql(
            "UPDATE t_source SET c_time_without_timezone = '16:26:11.1234', \
             c_timestamp_without_timezone = '2021-08-20 16:26:11.1234', \
             c_timestamp_with_timezone = '2021-08-20 16:26:11.1234+02' WHERE c_date IS NOT NULL",
        );
    }
    let row_count = if source.engine == Engine::MariaDb { "4096" } else { "4097" };
    assert_eq!(source.value("SELECT count(*) FROM t_source"), row_count);
}

fn load_sink(sink: &Store) {
    sink.sql(&fixture(&format!("sinks/{}-sink.sql", naming(sink.engine).1)));
}

fn with_its_options(source: &Store, sink: &Store) -> Run {
    let run = replicadb(source, "t_source", sink, "t_sink");
    run.args(["--options-file".into(), shared_data("replicadb/replicadb.conf").into_os_string()])
}

/// Bytes without the zeros that pad a `BINARY(n)`. SQLite's fixture holds numbers in these columns, which
/// reach a column of bytes as their digits.
fn unpadded_bytes(value: &str) -> String {
    let digits = value.strip_prefix("\\x").map_or_else(|| canonical::hex(value.as_bytes()), String::from);
    digits.trim_end_matches("00").into()
}

fn whole_seconds(value: &str) -> String {
    canonical::instant(value).split('.').next().unwrap().into()
}

/// `declared_in` is the family whose own sink table, with its narrower types, took the rows.
fn rule(column: &str, source: Family, declared_in: Option<Family>) -> Rule {
    let narrow = |family| declared_in == Some(family);
    match column.to_lowercase().trim_start_matches("c_") {
        "numeric" | "decimal" if source == Family::Sqlite || narrow(Family::Sqlite) => canonical::double,
        "numeric" | "decimal" => canonical::number,
        "real" if source == Family::Postgres || narrow(Family::Postgres) => canonical::real,
        "float" if source == Family::MySql || narrow(Family::MySql) => canonical::real,
        "real" | "float" | "double_precision" => canonical::double,
        "bigint" if source == Family::Sqlite => canonical::number,
        "boolean" => canonical::boolean,
        "character" | "national_character" => canonical::padded,
        "json" => canonical::json,
        name if name.starts_with("binary") => unpadded_bytes,
        name if name.starts_with("time") && narrow(Family::MySql) => whole_seconds,
        name if name.starts_with("time") => canonical::instant,
        _ => canonical::text,
    }
}

fn assert_arrived(source: &Store, sink: &Store, columns: &[&str], declared_in: Option<Family>) {
    let rules: Vec<_> = columns.iter().map(|column| rule(column, source.family(), declared_in)).collect();
    sink.read("t_sink").select(columns).assert_equal(
        &source.read("t_source").select(columns),
        &rules,
        "t_sink",
    );
}

/// Columns that the sink table lacks, or whose values it cannot hold.
fn left_out(column: &str, source: Family, sink: Family) -> bool {
    match column.to_lowercase().as_str() {
        "c_multidimensional_array" => sink == Family::Postgres,
        // It has an offset in PostgreSQL's fixture and a date in SQLite's.
        "c_time_with_timezone" => source != Family::MySql && sink != source && sink != Family::Sqlite,
        _ => false,
    }
}

fn into_its_sink_table(source: &Store, sink: &Store) {
    load_source(source);
    load_sink(sink);
    let all = source.read("t_source").columns;
    let columns: Vec<_> = all
        .iter()
        .map(String::as_str)
        .filter(|column| !left_out(column, source.family(), sink.family()))
        .collect();
    let list = (columns.len() < all.len()).then(|| format!("--source-columns={}", columns.join(",")));

    with_its_options(source, sink).args(&list).succeeds();
    assert_arrived(source, sink, &columns, Some(sink.family()));

    sink.sql(
        "DELETE FROM t_sink WHERE c_integer < 100; UPDATE t_sink SET c_smallint = NULL WHERE c_integer < 200",
    );
    with_its_options(source, sink).args(&list).args(["--jobs", "4"]).mode("incremental").succeeds();
    assert_arrived(source, sink, &columns, Some(sink.family()));
}

fn assert_all_arrived(source: &Store, sink: &Store) {
    let columns = source.read("t_source").columns;
    assert_arrived(source, sink, &columns.iter().map(String::as_str).collect::<Vec<_>>(), None);
}

fn into_a_file(source: &Store, sink: &Store) {
    load_source(source);
    let header = ["sink.connect.parameter.format.firstRecordAsHeader=true"];
    replicadb(source, "t_source", sink, "t_sink").options(&header).succeeds();
    assert_all_arrived(source, sink);
}

fn into_a_created_table(source: &Store, sink: &Store) {
    load_source(source);
    with_its_options(source, sink).args(["--sink-auto-create"]).succeeds();
    assert_all_arrived(source, sink);
    assert_eq!(sink.key("t_sink").concat().to_lowercase(), "c_integer");
}

/// The sink column for each field of the file.
const FILE_COLUMNS: &[&str] = &[
    "c_character_var",
    "c_character",
    "c_character_lob",
    "c_integer",
    "c_bigint",
    "c_smallint",
    "c_real",
    "c_numeric",
    "c_decimal",
    "c_double_precision",
    "c_float",
    "c_date",
    "c_timestamp_without_timezone",
    "c_time_without_timezone",
    "c_boolean",
];

fn from_its_file(source: &Store, sink: &Store) {
    if sink.family() != Family::Csv {
        load_sink(sink);
    }
    let content = fixture("csv/source.csv");
    let options = [
        &format!("source.connect.parameter.columns.types={}", content.lines().next().unwrap()),
        "source.connect.parameter.format.firstRecordAsHeader=true",
        "sink.connect.parameter.format.firstRecordAsHeader=true",
        &format!("source.columns={}", FILE_COLUMNS.join(", ")),
    ];
    let assert_loaded = || {
        let mut expected = source.read("source");
        expected.columns = FILE_COLUMNS.iter().map(|&name| name.into()).collect();
        assert_eq!(expected.cells.len(), 1024);
        // A FLOAT field has 32 bits, as in MySQL.
        let rules: Vec<_> =
            FILE_COLUMNS.iter().map(|column| rule(column, Family::MySql, Some(sink.family()))).collect();
        sink.read("t_sink").select(FILE_COLUMNS).assert_equal(&expected, &rules, "t_sink");
    };
    source.write_file("source.csv", &content);
    replicadb(source, "source", sink, "t_sink").options(&options).succeeds();
    assert_loaded();

    source.write_file("short_dates.csv", fixture("csv/Libro1.csv"));
    replicadb(source, "short_dates", sink, "t_sink").options(&options).fails_naming(&["20/8/21", "line 2"]);
    assert_loaded();
}
