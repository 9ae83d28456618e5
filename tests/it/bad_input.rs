//! A mistake gives exit status 1 and a message that names it, and changes nothing.

use std::path::Path;

use rowferry_testkit::{Address, Engine, Family, Store, Topic, copy, rowferry};

use crate::fixtures::{create_people, new_people, old_people};

const SECRET: &str = "hunter2secret";

/// Arguments added to a sound command, and a word that the message must hold.
const BAD_OPTIONS: &[(&[&str], &str)] = &[
    (&["--no-such-option"], "--no-such-option"),
    (&["--mode", "replace"], "complete-atomic"),
    (&["--mode", "complete", "-j", "0"], "jobs"),
    (&["--mode", "complete", "-j", "many"], "many"),
    (&["--mode", "complete", "--allow", "everything"], "zero-dates"),
    (&["--mode", "complete", "--allow", "round:no_such_column"], "no_such_column"),
    (&["--mode", "complete", "--max-rate", "fast"], "fast"),
    (&["--mode", "complete", "--name-case", "camel"], "camel"),
    (&["--mode", "complete", "--key", "no_such_column"], "no_such_column"),
    (&["--mode", "complete", "--query", "SELECT 1 AS id", "--where", "id = 1"], "--where"),
];

/// The same, for mistakes that only the source can notice.
const BAD_SELECTIONS: &[(&[&str], &str)] = &[
    (&["--columns", "id,no_such_column"], "no_such_column"),
    (&["--where", "no_such_column = 1"], "no_such_column"),
    (&["--query", "SELECT * FROM no_such_table"], "no_such_table"),
    (&["--query", "SELECT id, name AS not_in_the_sink FROM people"], "not_in_the_sink"),
    (&["--query", "SELECT id, name, name FROM people"], "name"),
];

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    topic.routes("options", sqlite, sqlite, |source, sink| rejects_all(source, sink, BAD_OPTIONS, &[]));
    topic.routes("selections", Engine::DATABASES, &[Engine::Postgres], |source, sink| {
        rejects_all(source, sink, BAD_SELECTIONS, &["--mode", "complete"]);
    });
    topic.routes("missing_table", Engine::ALL, sqlite, missing_table);
    topic.routes("missing_or_foreign_sqlite_file", sqlite, &[Engine::Csv], bad_sqlite_file);
    topic.routes("urls_and_logins", Engine::SERVERS, sqlite, urls_and_logins);
    topic.routes("missing_right", sqlite, Engine::SERVERS, missing_right);
    topic.routes("a_query_cannot_write", Engine::DATABASES, &[Engine::Csv], a_query_cannot_write);
    topic.each("same_table", Engine::ALL, same_table);
    topic.each("another_table_of_the_same_database", Engine::DATABASES, another_table);
}

fn rejects_all(source: &Store, sink: &Store, cases: &[(&[&str], &str)], common: &[&str]) {
    create_people(source, sink);
    for (arguments, word) in cases {
        copy(source, sink, "people").args(common).args(*arguments).fails_naming(&[word]);
    }
    sink.assert_holds(&old_people());
}

fn missing_table(source: &Store, sink: &Store) {
    source.create(&new_people().named("others"));
    sink.create(&old_people());
    copy(source, sink, "people").mode("complete").fails_naming(&["people"]);
    sink.assert_holds(&old_people());
}

fn bad_sqlite_file(source: &Store, sink: &Store) {
    copy(source, sink, "people").fails_naming(&[Store::SQLITE_FILE]);
    assert!(!Path::new(&source.path(Store::SQLITE_FILE)).exists(), "reading created the database");
    source.write_file(Store::SQLITE_FILE, "These are my notes, and no database.\n".repeat(100));
    copy(source, sink, "people").fails_naming(&[Store::SQLITE_FILE]);
    assert!(sink.tables().is_empty());
}

/// Every URL here leads to the test's own server, or cannot be parsed.
fn urls_and_logins(server: &Store, other: &Store) {
    create_people(server, other);
    let good = server.address();
    let secret = Address { password: SECRET.into(), ..good.clone() };
    let tls_mode = if server.family() == Family::Postgres { "sslmode" } else { "ssl-mode" };
    let cases = [
        (secret.to_string(), "rowferry"),
        (Address { user: "no_such_user".into(), ..secret.clone() }.to_string(), "no_such_user"),
        (Address { database: "no_such_database".into(), ..good.clone() }.to_string(), "no_such_database"),
        (Address { scheme: "nosuchdb".into(), ..secret.clone() }.to_string(), "nosuchdb"),
        (secret.to_string().replace(&format!(":{}/", good.port), &format!(":{}x/", good.port)), "port"),
        (format!("{secret}?{tls_mode}=sometimes"), tls_mode),
        (format!("{}?password={SECRET}", Address { password: String::new(), ..good }), "rowferry"),
    ];
    let log = other.path("run.log");
    for (url, word) in cases {
        for ends in [[&url, &other.endpoint("")], [&other.endpoint(""), &url]] {
            let run = rowferry().args(["copy", ends[0], ends[1], "--table", "people"]).mode("complete");
            run.args(["--log-level", "trace", "--log-file", &log, "--json"])
                .fails_naming(&[word])
                .assert_hides(SECRET);
            assert!(
                !std::fs::read_to_string(&log).unwrap_or_default().contains(SECRET),
                "the log shows the password"
            );
        }
    }
    server.assert_holds(&new_people());
    other.assert_holds(&old_people());
}

/// The login may clear the table but not fill it.
fn missing_right(source: &Store, sink: &Store) {
    create_people(source, sink);
    let user = sink.add_user("users password");
    let truncate = if sink.family() == Family::Postgres { "TRUNCATE" } else { "DROP" };
    sink.sql(&format!("GRANT SELECT, DELETE, {truncate} ON people TO {}", user.user));
    let run = rowferry().args(["copy", &source.endpoint(""), &user.to_string(), "--table", "people"]);
    run.mode("complete").fails_naming(&["people"]);
    sink.assert_holds(&old_people());
}

fn a_query_cannot_write(source: &Store, sink: &Store) {
    source.create(&new_people());
    for query in ["DELETE FROM people RETURNING id", "SELECT id FROM people; DELETE FROM people"] {
        copy(source, sink, "people").args(["--query", query]).fails_naming(&[]);
    }
    source.assert_holds(&new_people());
}

fn same_table(store: &Store) {
    store.create(&new_people());
    let endpoint = store.endpoint("people");
    // The same place by another name.
    let alias = if store.engine.is_server() {
        Address { host: "localhost".into(), ..store.address() }.to_string()
    } else {
        std::os::unix::fs::symlink(store.path(""), store.path("link")).unwrap();
        endpoint.replace(&store.path(""), &store.path("link/"))
    };
    for sink in [&endpoint, &alias] {
        for mode in ["complete", "append"] {
            rowferry()
                .args(["copy", &endpoint, sink, "--table", "people"])
                .mode(mode)
                .fails_naming(&["same"]);
        }
    }
    store.assert_holds(&new_people());
}

fn another_table(store: &Store) {
    let table = crate::fixtures::bulky(1..=crate::fixtures::LARGE_ROW_COUNT);
    store.create(&table);
    let endpoint = store.endpoint("");
    rowferry().args(["copy", &endpoint, &endpoint, "--table", "bulky=twin"]).succeeds();
    store.assert_holds(&table.named("twin"));
}
