//! Existing sink tables that foreign keys tie together change together, and keep their keys.

use rowferry_testkit::{Engine, Family, Proxy, Store, Topic, copy_all};

use crate::fixtures::copy_through;

const TABLES: [&str; 4] = ["badges", "staff", "tasks", "teams"];

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    for (shape, has_cycles) in [("chain", false), ("cycles", true)] {
        topic.routes(&format!("{shape}::each_mode"), sqlite, Engine::DATABASES, move |source, sink| {
            each_mode(source, sink, has_cycles)
        });
    }
    let each_kind = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];
    topic.routes("a_reader_sees_all_old_or_all_new", postgres, each_kind, all_old_or_all_new);
    topic.routes("one_failure_keeps_all_old", sqlite, each_kind, one_failure_keeps_all_old);
    topic.routes("a_child_left_out_is_not_cascaded_away", sqlite, each_kind, child_left_out);
}

/// Badges belong to tasks, tasks to staff and staff to teams. With cycles, teams and staff also refer to staff.
fn create(store: &Store, has_keys: bool, has_cycles: bool) {
    let key = |wanted: bool, column: &str, parent: &str, action: &str| match wanted && has_keys {
        true => format!(", FOREIGN KEY ({column}) REFERENCES {parent} (id) {action}"),
        false => String::new(),
    };
    let is_inline = store.family() == Family::Sqlite;
    let keys = [
        key(true, "owner", "tasks", "ON DELETE SET NULL"),
        key(true, "owner", "teams", "") + &key(has_cycles, "other", "staff", ""),
        key(true, "owner", "staff", "ON DELETE CASCADE"),
        key(has_cycles && is_inline, "other", "staff", ""),
    ];
    let columns = "id INTEGER PRIMARY KEY, owner INTEGER, other INTEGER, label VARCHAR(1000)";
    let tables =
        TABLES.iter().zip(keys).map(|(name, keys)| format!("CREATE TABLE {name} ({columns}{keys});"));
    let mut statements: Vec<String> = tables.collect();
    // Parents first.
    statements = [3, 1, 2, 0].map(|position| statements[position].clone()).into();
    if has_keys && has_cycles && !is_inline {
        statements.push("ALTER TABLE teams ADD FOREIGN KEY (other) REFERENCES staff (id);".into());
    }
    store.sql(&statements.concat());
}

/// Gives each table two rows, from `first` on. Wherever `other` is a key, the first row refers to the second.
fn fill(store: &Store, first: u32, label: &str) {
    let second = first + 1;
    let rows = format!("({first}, {first}, NULL, '{label}'), ({second}, {second}, NULL, '{label}')");
    let inserts =
        ["teams", "staff", "tasks", "badges"].map(|name| format!("INSERT INTO {name} VALUES {rows};"));
    let updates = TABLES.map(|name| format!("UPDATE {name} SET other = {second} WHERE id = {first};"));
    store.sql(&(inserts.concat() + &updates.concat()));
}

/// One statement, so one point in time.
fn content(store: &Store) -> Vec<Vec<String>> {
    let selects = TABLES.map(|name| format!("SELECT '{name}' AS t, id, owner, other, label FROM {name}"));
    store.query(&format!("{} ORDER BY 1, 2", selects.join(" UNION ALL ")))
}

fn each_mode(source: &Store, sink: &Store, has_cycles: bool) {
    create(source, false, false);
    create(sink, true, has_cycles);
    let schema = sink.schema();
    let refill = |first, label| {
        source.sql(&TABLES.map(|name| format!("DELETE FROM {name};")).concat());
        fill(source, first, label);
    };
    refill(1, "fresh");
    copy_all(source, sink).succeeds();
    assert_eq!(content(sink), content(source));

    for (first, mode) in [(2, "complete"), (3, "complete-atomic"), (4, "incremental")] {
        let old = content(sink);
        refill(first, mode);
        source.sql("INSERT INTO tasks VALUES (99, 404, NULL, 'orphan')");
        // SQLite itself enforces no foreign key by default.
        if sink.engine.is_server() {
            copy_all(source, sink).mode(mode).fails_naming(&["tasks"]);
            assert_eq!(content(sink), old, "{mode}");
        }
        source.sql("DELETE FROM tasks WHERE id = 99");
        copy_all(source, sink).mode(mode).succeeds();
        let mut expected = content(source);
        expected.extend(old.into_iter().filter(|row| mode == "incremental" && row[1] == "3"));
        expected.sort();
        assert_eq!(content(sink), expected, "{mode}");
    }
    sink.assert_schema(&schema);
}

/// The badges come last, so every other table has been written when they are held up.
fn all_old_or_all_new(source: &Store, sink: &Store) {
    create(source, false, false);
    fill(source, 2, "new");
    source.sql("INSERT INTO badges SELECT n, 2, NULL, repeat('x', 1000) FROM generate_series(10, 1000) n");
    if sink.family() == Family::Sqlite {
        sink.sql("PRAGMA journal_mode = WAL");
    }
    create(sink, true, false);
    fill(sink, 1, "old");
    let old = content(sink);

    let proxy = Proxy::new(source).holding_after(500_000);
    let mut running = copy_through(&proxy, source, source, sink).mode("complete-atomic").start();
    running.wait_until("half of the badges have passed", || proxy.is_holding());
    assert_eq!(content(sink), old);
    proxy.release();
    running.finish().exited(0);
    assert_eq!(content(sink), content(source));
}

fn one_failure_keeps_all_old(source: &Store, sink: &Store) {
    create(source, false, false);
    fill(source, 2, "new");
    create(sink, true, false);
    sink.sql("CREATE UNIQUE INDEX one_other ON badges (other)");
    fill(sink, 1, "old");
    source.sql("UPDATE badges SET other = 7");
    let old = content(sink);
    copy_all(source, sink)
        .mode("complete")
        .args(["--on-error=next-table"])
        .finish()
        .exited(3)
        .naming(&TABLES);
    assert_eq!(content(sink), old);
}

fn child_left_out(source: &Store, sink: &Store) {
    create(source, false, false);
    fill(source, 2, "new");
    create(sink, true, false);
    fill(sink, 1, "old");
    let old = content(sink);
    for mode in ["complete", "complete-atomic"] {
        copy_all(source, sink).args(["--exclude", "badges"]).mode(mode).fails_naming(&["badges"]);
        assert_eq!(content(sink), old);
    }
}
