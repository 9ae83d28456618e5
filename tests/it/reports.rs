//! What a run says of itself, and the options that must not change its result.

use rowferry_testkit::{Engine, Family, NULL, Store, Table, Topic, Type, copy, rowferry};

use crate::fixtures::{bulky, create_people, new_people, old_people};

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    topic.routes("json", Engine::CONNECTORS, Engine::CONNECTORS, json);
    topic.routes("json_after_a_failure", sqlite, sqlite, json_after_a_failure);
    topic.routes("summary_and_log_file", postgres, sqlite, summary_and_log_file);
    topic.routes("dry_run_writes_nothing", postgres, Engine::ALL, dry_run);
    topic.routes(
        "check_values_counts_by_column",
        postgres,
        &[Engine::Postgres, Engine::MariaDb],
        check_values,
    );
    topic.routes("rate_and_batch_size_change_no_row", Engine::CONNECTORS, Engine::CONNECTORS, same_rows);
    topic.each("help_and_version", sqlite, |_| {
        rowferry().args(["--version"]).succeeds().naming(&["rowferry", env!("CARGO_PKG_VERSION")]);
        rowferry().args(["copy", "--help"]).succeeds().naming(&["--table", "--mode", "--allow", "--dry-run"]);
        rowferry().args(["copy"]).fails_naming(&["source"]);
    });
}

fn json(source: &Store, sink: &Store) {
    source.create(&new_people());
    for created in [true, false] {
        let report = copy(source, sink, "people").mode("complete").report();
        let table = &report["tables"][0];
        assert_eq!(report["status"], "done");
        assert_eq!([&report["rows"], &table["rows"]], [4, 4]);
        assert_eq!(table["created"], created);
        assert!(report["seconds"].is_number() && table["strategy"].is_string(), "{report}");
        assert!(
            ["source", "sink"].iter().all(|end| table[end].as_str().unwrap().contains("people")),
            "{report}"
        );
        assert!(
            ["adjusted", "refused"].iter().all(|list| table[list].as_array().unwrap().is_empty()),
            "{report}"
        );
        let speak_alike = source.family() == Family::Postgres && sink.family() == Family::Postgres;
        assert_eq!(table["passthrough"], speak_alike);
    }
}

fn json_after_a_failure(source: &Store, sink: &Store) {
    create_people(source, sink);
    let report = copy(source, sink, "people").args(["--json"]).fails_naming(&["people"]).json();
    assert_eq!(report["status"], "failed");
}

fn summary_and_log_file(source: &Store, sink: &Store) {
    source.create(&bulky(1..=777));
    let log = sink.path("run.log");
    let outcome = copy(source, sink, "bulky").args(["--log-level", "debug", "--log-file", &log]).succeeds();
    assert!(!outcome.output().contains(['\x1b', '\r']), "terminal codes went to a file");
    outcome.naming(&["777", "bulky"]);
    let log = sink.read_file("run.log");
    assert!(log.contains("bulky"), "{log}");
    assert!(
        !log.contains(&source.address().password) && !log.contains("r000000"),
        "a secret or a value: {log}"
    );
}

fn dry_run(source: &Store, sink: &Store) {
    source.create(&new_people());
    let outcome =
        copy(source, sink, "people").args(["--dry-run"]).succeeds().naming(&["people", "id", "name"]);
    assert!(sink.family() == Family::Csv || outcome.stdout.contains("CREATE TABLE"), "{}", outcome.stdout);
    assert!(!std::path::Path::new(&sink.path(Store::SQLITE_FILE)).exists(), "a dry run created the database");
    assert!(sink.tables().is_empty());

    sink.create(&old_people());
    for mode in ["complete", "complete-atomic", "append"] {
        copy(source, sink, "people").mode(mode).args(["--dry-run", "--check-values"]).succeeds();
    }
    copy(source, sink, "people").args(["--dry-run"]).fails_naming(&["complete"]);
    sink.assert_holds(&old_people());
    assert_eq!(sink.tables(), ["people"]);
}

fn check_values(source: &Store, sink: &Store) {
    let table = |text, number| Table::new("t", &[("id", Type::Integer), ("word", text), ("amount", number)]);
    let rows =
        [["1", "too long", "1.001"], ["2", "ok", "1.002"], ["3", "too long", "1.003"], ["4", NULL, "1.100"]];
    source.create(&table(Type::Text, Type::Decimal(9, 3)).with(rows));
    let narrow = table(Type::Varchar(3), Type::Decimal(9, 2));
    sink.create(&narrow);

    let report = copy(source, sink, "t").args(["--dry-run", "--check-values", "--json"]).finish().json();
    let refused = report["tables"][0]["refused"].as_array().unwrap();
    let mut counts: Vec<_> =
        refused.iter().map(|entry| (entry["column"].as_str(), entry["count"].as_u64())).collect();
    counts.sort();
    assert_eq!(counts, [(Some("amount"), Some(3)), (Some("word"), Some(2))]);
    sink.assert_holds(&narrow);
}

fn same_rows(source: &Store, sink: &Store) {
    let table = bulky(1..=100);
    source.create(&table);
    for options in [["--max-rate", "1000000"], ["--batch-rows", "1"], ["--batch-rows", "33"]] {
        assert_eq!(copy(source, sink, "bulky").mode("complete").args(options).report()["rows"], 100);
        sink.assert_holds(&table);
    }
}
