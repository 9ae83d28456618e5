//! Every type as a change: written and matched, by a statement for each row and through a temporary table.

use rowferry_testkit::{Family, Store, catch_up, copy};

use super::Group;

/// Each row is there so many times, which is enough for a temporary table.
const COPIES: usize = 12;

impl Group {
    pub(super) fn applied(&self, source: &Store, sink: &Store) {
        let keyless = self.create("keyless").replace(" PRIMARY KEY", "");
        source.sql(&[self.definitions, &self.create("typed"), &keyless].concat());
        if source.family() == Family::Postgres {
            source.sql("ALTER TABLE keyless REPLICA IDENTITY FULL");
        }
        let sync =
            |group_ops: &str| catch_up("sync", source, sink).args(["--group-ops", group_ops]).succeeds();
        sync("1");
        let names =
            (0..self.columns.len()).map(|position| self.column_name(position)).collect::<Vec<_>>().join(", ");
        let row_count = self.insert().matches("INSERT INTO typed").count();
        let one_by_one = (0..row_count).map(|id| {
            format!(
                "INSERT INTO keyless SELECT * FROM typed WHERE id = {id}; INSERT INTO keyless SELECT * FROM typed WHERE id = {id};
                 UPDATE keyless SET id = id + 50 WHERE id = {id}; UPDATE typed SET id = id + 50 WHERE id = {id};"
            )
        });
        let more = (1..COPIES).flat_map(|number| {
            ["typed", "keyless"].map(|table| {
                format!("INSERT INTO {table} SELECT id + {number}00, {names} FROM typed WHERE id < 100;")
            })
        });
        let steps = [
            ("1", self.insert() + &one_by_one.collect::<String>()),
            ("10000", more.collect()),
            ("10000", "UPDATE typed SET id = id + 5000; UPDATE keyless SET id = id + 5000".to_owned()),
        ];
        for (group_ops, statements) in steps {
            source.sql(&statements);
            sync(group_ops);
        }
        let copied = Store::new(sink.engine);
        for table in ["typed", "keyless"] {
            copy(source, &copied, table).succeeds();
            let [mut applied, mut copied] = [sink, &copied].map(|store| store.read(table).cells);
            applied.sort();
            copied.sort();
            assert!(applied.len() >= COPIES);
            assert_eq!(applied, copied, "{table}");
        }
    }
}
