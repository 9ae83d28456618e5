//! What existing scripts rely on: flags, log lines, columns, names and created tables.

use rowferry_testkit::{Engine, Family, Proxy, Store, Table, Topic, Type, replicadb, rowferry, tls_file};

use super::run;
use crate::fixtures::{LARGE_ROW_COUNT, bulky, create_people, new_people, old_people, people};
use crate::types::portable;

/// Lines of an options file that must stop the run, and a word that the message must hold.
const BAD_OPTIONS: &[(&str, &str)] = &[
    ("mode=cdc", "cdc"),
    ("Mode=incremental", "mode"),
    ("jobs=0", "jobs"),
    ("sink.disable.truncate=yes", "sink.disable.truncate"),
    ("sink.columns=id", "column"),
];

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    topic.routes("default_mode_and_log_lines", postgres, sqlite, default_mode_and_log_lines);
    topic.routes("no_subcommand_under_its_own_name", sqlite, sqlite, under_its_own_name);
    topic.routes("bad_usage_is_exit_1", sqlite, sqlite, bad_usage);
    topic.routes("options_file_is_forgiving_and_warns", sqlite, sqlite, forgiving_options_file);
    topic.routes("verbose_is_debug_and_shows_no_secret", Engine::SERVERS, sqlite, verbose);
    topic.routes("expressions_and_sink_columns", Engine::DATABASES, postgres, expressions);
    topic.routes("quoted_identifiers", &[Engine::Sqlite, Engine::MariaDb], postgres, quoted_identifiers);
    topic.routes("rounds_to_the_users_columns_but_not_keys", postgres, Engine::SERVERS, rounding);
    topic.routes("auto_create_is_lossless", Engine::SERVERS, Engine::DATABASES, auto_create_is_lossless);
    topic.routes(
        "auto_create_takes_sink_names_and_whole_keys",
        postgres,
        Engine::DATABASES,
        auto_create_names,
    );
    topic.routes("connection_parameters_are_kept", sqlite, Engine::SERVERS, connection_parameters);
    topic.routes("current_schema", sqlite, postgres, current_schema);
    topic.routes("tuning_changes_no_row", postgres, &[Engine::Postgres, Engine::MariaDb], tuning);
    topic.routes("signal_is_exit_2", postgres, sqlite, signal);
}

fn default_mode_and_log_lines(source: &Store, sink: &Store) {
    create_people(source, sink);
    let log = run(source, sink).args(["-j1"]).succeeds().stdout;
    sink.assert_holds(&new_people());
    assert!(log.contains("A total of 4 rows processed by task 0"), "{log}");
    assert!(log.contains("Replication tasks completed: 4 rows across 1 tasks"), "{log}");
    let last: String = log.lines().last().unwrap().replace(|character: char| character.is_ascii_digit(), "0");
    assert!(last.starts_with("0000-00-00 00:00:00,000 INFO") && last.ends_with("0ms"), "{log}");
    assert!(last.contains("Total process time: 0") && !log.contains("DEBUG"), "{log}");
}

fn under_its_own_name(source: &Store, sink: &Store) {
    create_people(source, sink);
    let options = [
        &format!("source.connect=jdbc:{}", source.endpoint("")),
        "source.table = people",
        "sink.connect: jdbc:${SINK}",
        "mode=complete",
    ];
    // The flag beats the file, and the sink's table takes the source's name.
    rowferry().mode("INCREMENTAL").options(&options).env("SINK", &sink.endpoint("")).succeeds();
    sink.assert_holds(&new_people().with([["1", "old Al"]]));
}

fn bad_usage(source: &Store, sink: &Store) {
    create_people(source, sink);
    for (line, word) in BAD_OPTIONS {
        run(source, sink).options(&[line]).fails_naming(&[word]);
    }
    run(source, sink).args(["--no-such-flag"]).fails_naming(&["--no-such-flag"]);
    run(source, sink).args(["--sink-disable-truncate", "false"]).fails_naming(&["false"]);
    run(source, sink).args(["stray"]).fails_naming(&["stray"]);
    run(source, sink).args(["--options-file", "absent.conf"]).fails_naming(&["absent.conf"]);
    run(source, sink).args(["--no-such-flag", "--help"]).succeeds().naming(&["--source-connect"]);
    run(source, sink).args(["--dry-run"]).succeeds();
    sink.assert_holds(&old_people());
}

fn forgiving_options_file(source: &Store, sink: &Store) {
    source.create(&people(&[(3, "${UNSET_NAME}"), (4, "other")]));
    sink.create(&old_people());
    let options = [
        "source.columns=",
        "source.query=",
        "jobs=2  ",
        "sink.disable.truncate=TRUE ",
        "source.where=name = '${UNSET_NAME}'",
        "colour.scheme=dark",
    ];
    run(source, sink).options(&options).succeeds().naming(&["WARN", "UNSET_NAME", "colour.scheme"]);
    sink.assert_holds(&old_people().with([["3", "${UNSET_NAME}"]]));
}

/// Every run is checked for the server's password as well.
fn verbose(source: &Store, sink: &Store) {
    create_people(source, sink);
    let parameter = format!("source.connect.parameter.password={}", source.address().password);
    assert!(run(source, sink).args(["-v"]).options(&[&parameter]).succeeds().stdout.contains("DEBUG"));
    let wrong = ["verbose=trace", "source.connect.parameter.password=hunter2secret"];
    run(source, sink).options(&wrong).fails_naming(&[]).assert_hides("hunter2secret");
}

fn expressions(source: &Store, sink: &Store) {
    create_people(source, sink);
    let expected = people(&[(20, "Bea"), (40, "a,b")]);
    let filter = ["--source-where", "id = 2 OR id = 4"];
    let by_position = ["--source-columns", "coalesce(name, 'a,b'), id * 10", "--sink-columns", " NAME , id"];
    run(source, sink).args(filter).args(by_position).succeeds();
    sink.assert_holds(&expected);

    sink.sql("DELETE FROM people");
    run(source, sink)
        .args(filter)
        .args(["--source-columns", "id * 10 AS id, coalesce(name, 'a,b') AS name"])
        .succeeds();
    sink.assert_holds(&expected);

    run(source, sink).args(filter).args(["--source-query", "SELECT 7 AS id, 8 AS name"]).succeeds();
    sink.assert_holds(&people(&[(7, "8")]));
}

fn quoted_identifiers(source: &Store, sink: &Store) {
    source.create(&Table::new("people", &[("rolId", Type::Integer)]).with([[1]]));
    sink.sql("CREATE TABLE people (rolid integer, \"rolId\" integer); CREATE TABLE \"People\" (LIKE people)");
    let placement =
        |table: &str| sink.list(&format!("SELECT coalesce(rolid, 0), coalesce(\"rolId\", 0) FROM {table}"));
    replicadb(source, "people", sink, "PEOPLE").succeeds();
    assert_eq!(placement("people"), ["1", "0"]);
    replicadb(source, "people", sink, "public.\"People\"").args(["--quoted-identifiers"]).succeeds();
    assert_eq!(placement("\"People\""), ["0", "1"]);
}

fn rounding(source: &Store, sink: &Store) {
    let prices =
        |scale| Table::new("people", &[("id", Type::Decimal(9, scale)), ("price", Type::Decimal(9, scale))]);
    source.create(&prices(3).keyed(&["id"]).with([["1", "1.237"]]));
    sink.create(&prices(2).keyed(&["id"]));
    run(source, sink).succeeds().naming(&["price", "round"]);
    source.insert(&prices(3).with([["2.001", "1"]]));
    run(source, sink).fails_naming(&["2.001"]);
    sink.assert_holds(&prices(2).with([["1", "1.24"]]));
}

fn auto_create_is_lossless(source: &Store, sink: &Store) {
    source.create(&portable());
    replicadb(source, "portable", sink, "portable").fails_naming(&["portable"]);
    replicadb(source, "portable", sink, "portable").args(["--sink-auto-create"]).succeeds();
    sink.assert_holds(&portable());
}

fn auto_create_names(source: &Store, sink: &Store) {
    source.create(&people(&[(1, "twin"), (2, "twin")]).keyed(&["name", "id"]));
    let create = |table, options: &[&str]| {
        replicadb(source, "people", sink, table).args(["--sink-auto-create"]).args(options).succeeds();
    };
    create("renamed", &["--sink-columns", "number, label"]);
    assert_eq!(sink.read("renamed").columns, ["number", "label"]);
    assert_eq!(sink.key("renamed"), ["label", "number"]);
    create("part", &["--source-columns", "name"]);
    assert_eq!(sink.list("SELECT name FROM part"), ["twin", "twin"]);
}

fn connection_parameters(source: &Store, sink: &Store) {
    create_people(source, sink);
    let verifying = |authority| {
        let (mode, file) = match sink.family() {
            Family::Postgres => ("sslmode=verify-full", "sslrootcert"),
            _ => ("sslMode=verify-full", "serverSslCert"),
        };
        let lines =
            [mode.into(), format!("{file}={}", tls_file(authority)), "reWriteBatchedInserts=true".into()];
        let lines = lines.map(|line: String| format!("sink.connect.parameter.{line}"));
        run(source, sink).options(&lines.each_ref().map(String::as_str))
    };
    verifying("other-ca.crt").fails_naming(&["certificate"]);
    sink.assert_holds(&old_people());
    verifying("ca.crt").succeeds();
    sink.assert_holds(&new_people());
}

fn current_schema(source: &Store, sink: &Store) {
    create_people(source, sink);
    sink.sql("CREATE SCHEMA sales; CREATE TABLE sales.people (LIKE people)");
    run(source, sink).options(&["sink.connect.parameter.currentSchema=sales"]).succeeds();
    assert_eq!(sink.value("SELECT count(*) FROM sales.people"), "4");
    sink.assert_holds(&old_people());
}

fn tuning(source: &Store, sink: &Store) {
    let table = bulky(1..=LARGE_ROW_COUNT);
    source.create(&table);
    sink.create(&table.emptied());
    sink.sql("CREATE INDEX descending ON bulky (id DESC)");
    let schema = sink.schema();
    let options =
        ["-j=3", "--fetch-size=7", "--bandwidth-throttling=100000", "--sink-disable-index", "--sink-analyze"];
    let log = replicadb(source, "bulky", sink, "bulky").args(options).succeeds().stdout;
    sink.assert_holds(&table);
    sink.assert_schema(&schema);
    let count = |line: &str| line.split_once("A total of ")?.1.split(' ').next()?.parse::<u32>().ok();
    assert_eq!(log.lines().filter_map(count).sum::<u32>(), LARGE_ROW_COUNT, "{log}");
}

fn signal(source: &Store, sink: &Store) {
    source.create(&bulky(1..=2000));
    let old = bulky(5000..=5001);
    sink.create(&old);
    let proxy = Proxy::new(source).holding_after(1 << 20);
    let address = &proxy.address;
    let options = [
        &format!("source.connect={}", address.jdbc()),
        &format!("source.user={}", address.user),
        &format!("source.password={}", address.password),
        &format!("sink.connect=jdbc:{}", sink.endpoint("")),
        "source.table=bulky",
    ];
    let mut running = rowferry().options(&options).start();
    running.wait_until("rows are on their way", || proxy.is_holding());
    running.signal("TERM");
    running.finish().exited(2);
    sink.assert_holds(&old);
}
