//! Whole sample databases go to another engine and back.

use std::fs;
use std::process::Command;

use rowferry_testkit::{Engine, Family, Need, Store, Topic, canonical, copy_all, shared_data};

use super::{FOUR, accepts};

pub fn register(topic: &mut Topic) {
    let mut samples = topic.needing(Need::SharedData);
    for &from in FOUR {
        let others: Vec<Engine> = FOUR.iter().copied().filter(|&other| other != from).collect();
        samples.routes("sakila", &[from], &others, sakila);
        samples.routes("chinook", &[from], &others, chinook);
    }
}

/// Runs a sample's scripts in the store's own database, and as its own user.
fn load_scripts(store: &Store, files: &[&str]) {
    const ELSEWHERE: [&str; 8] = [
        "DROP DATABASE",
        "CREATE DATABASE",
        "DROP SCHEMA",
        "CREATE SCHEMA",
        "USE ",
        "\\c ",
        "GRANT ",
        "REVOKE ",
    ];
    let read = |file: &&str| fs::read_to_string(shared_data(file)).expect("the sample can be read");
    let script: String = files.iter().map(read).collect();
    let is_own =
        |line: &&str| !ELSEWHERE.iter().any(|start| line.starts_with(start)) && !line.contains(" OWNER TO ");
    let lines: Vec<&str> = script.trim_start_matches('\u{feff}').lines().filter(is_own).collect();
    store.sql(&lines.join("\n").replace(" sakila.", " "));
}

fn sakila(source: &Store, sink: &Store) {
    match source.family() {
        Family::Postgres => load_scripts(
            source,
            &[
                "sakila/postgres/postgres-sakila-schema.sql",
                "sakila/postgres/postgres-sakila-insert-data-using-copy.sql",
            ],
        ),
        Family::MySql => {
            load_scripts(source, &["sakila/mysql/sakila-mv-schema.sql", "sakila/mysql/sakila-mv-data.sql"])
        }
        _ => {
            let unpacked =
                Command::new("gzip").arg("-dc").arg(shared_data("sakila/sqlite/sakila.sqlite.gz")).output();
            source.write_file(Store::SQLITE_FILE, unpacked.expect("gzip runs").stdout);
        }
    }
    there_and_back(source, sink, |store| {
        assert_eq!(store.value("SELECT COUNT(*) FROM rental"), "16044");
        // SQLite's variant has no numbered columns.
        if source.family() != Family::Sqlite {
            store.sql("INSERT INTO actor (first_name, last_name) VALUES ('new', 'new')");
            assert_eq!(store.value("SELECT actor_id FROM actor WHERE last_name = 'new'"), "201");
        }
        assert!(!accepts(store, "UPDATE city SET country_id = 999 WHERE city_id = 1"));
        assert!(!accepts(store, "UPDATE store SET manager_staff_id = 99 WHERE store_id = 1"));
    });
}

fn chinook(source: &Store, sink: &Store) {
    match source.family() {
        Family::Postgres => load_scripts(source, &["chinook/Chinook_PostgreSql.sql"]),
        Family::MySql => load_scripts(source, &["chinook/Chinook_MySql.sql"]),
        _ => drop(source.write_file(
            Store::SQLITE_FILE,
            fs::read(shared_data("chinook/Chinook_Sqlite.sqlite")).expect("the sample"),
        )),
    }
    there_and_back(source, sink, |store| {
        let names = match source.family() {
            Family::Postgres => ["track", "employee", "reports_to", "artist", "name", "artist_id"],
            _ => ["Track", "Employee", "ReportsTo", "Artist", "Name", "ArtistId"],
        };
        let [track, employee, boss, artist, name, id] = names.map(|name| store.family().quote(name));
        assert_eq!(store.value(&format!("SELECT COUNT(*) FROM {track}")), "3503");
        assert!(!accepts(store, &format!("UPDATE {employee} SET {boss} = 99")));
        // Only SQLite's variant has numbered columns.
        if source.family() == Family::Sqlite {
            store.sql(&format!("INSERT INTO {artist} ({name}) VALUES ('new')"));
            assert_eq!(store.value(&format!("SELECT {id} FROM {artist} WHERE {name} = 'new'")), "276");
        }
    });
}

/// Copies to the sink and from there to a new database of the source's engine, and compares both with the source.
fn there_and_back(source: &Store, sink: &Store, check: impl Fn(&Store)) {
    let back = Store::new(source.engine);
    for (from, to) in [(source, sink), (sink, &back)] {
        let output = copy_all(from, to).succeeds().output();
        assert!(!output.contains("sink refused"), "{output}");
    }
    let tables = source.tables();
    for table in &tables {
        let (expected, key) = (source.read(table), source.key(table));
        for store in [sink, &back] {
            let rules = vec![notation as canonical::Rule; expected.columns.len()];
            store.read(table).assert_equal(&expected, &rules, &format!("{table} in {}", store.engine.name()));
            assert_eq!(store.key(table), key, "{table}");
        }
    }
    for store in [sink, &back] {
        assert_eq!(store.tables(), tables);
        check(store);
    }
}

/// One spelling for a cell, whose type differs from engine to engine.
fn notation(cell: &str) -> String {
    let is_time = cell.as_bytes().get(4) == Some(&b'-') && cell.contains(':');
    match cell {
        "t" => "1".to_owned(),
        "f" => "0".to_owned(),
        _ if is_time => {
            let local = cell.trim_end_matches("+00:00").trim_end_matches("+00").trim_end_matches('Z');
            // SQLite's Sakila has bare dates in a TIMESTAMP column.
            canonical::temporal(local).trim_end_matches(" 00:00:00").to_owned()
        }
        _ if cell.parse::<f64>().is_ok() => canonical::number(cell),
        _ => canonical::padded(cell),
    }
}
