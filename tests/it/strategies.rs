//! However a table is loaded, everything defined on it is there afterwards: after success, after a failure
//! on the data, and after a kill and a second run.

use std::ops::RangeInclusive;

use rowferry_testkit::{
    Engine, Family, NULL, Proxy, Run, Store, Table, Topic, Type, copy, rowferry, wait_until,
};

use crate::fixtures::{LARGE_ROW_COUNT, filler};

/// A forced strategy needs few rows; left to itself, the planner picks by size.
#[derive(Clone, Copy)]
struct Load {
    strategy: &'static str,
    row_count: u32,
    sink_has_rows: bool,
}

const LOADS: &[Load] = &[
    Load { strategy: "through-indexes", row_count: 1500, sink_has_rows: true },
    Load { strategy: "rebuild", row_count: 1500, sink_has_rows: true },
    Load { strategy: "parallel", row_count: 1500, sink_has_rows: false },
    Load { strategy: "auto", row_count: LARGE_ROW_COUNT, sink_has_rows: true },
];

/// What makes the last row unacceptable: a column and its value.
const FAULTS: &[(&str, usize, &str)] = &[
    ("a repeated key", 0, "101"),
    ("a repeated unique value", 3, "code 101"),
    ("a failed check", 3, "forbidden"),
];

/// SQLite enforces no foreign key unless asked to, and neither does a copy into it.
const ORPHANS: &[(&str, usize, &str)] =
    &[("a missing parent", 1, "404"), ("a missing row of the same table", 2, "404404")];

const TABLES: &str = "
    CREATE TABLE customers (id INTEGER PRIMARY KEY);
    INSERT INTO customers VALUES (1), (2);
    CREATE TABLE orders (
      id INTEGER PRIMARY KEY, customer INTEGER NOT NULL, follows INTEGER, code VARCHAR(20), filler VARCHAR(1000),
      CONSTRAINT one_code UNIQUE (code),
      CONSTRAINT allowed_code CHECK (code <> 'forbidden'),
      CONSTRAINT order_customer FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE,
      CONSTRAINT order_follows FOREIGN KEY (follows) REFERENCES orders (id));
    CREATE VIEW order_codes AS SELECT code FROM orders;";

const POSTGRES_EXTRAS: &str = "
    CREATE INDEX \"By Customer\" ON orders (customer DESC, lower(code)) INCLUDE (follows) WITH (fillfactor = 70)
      WHERE customer > 1;
    CREATE INDEX by_follows ON orders (follows);
    ALTER TABLE orders CLUSTER ON by_follows, REPLICA IDENTITY USING INDEX orders_pkey,
      ADD CONSTRAINT unchecked FOREIGN KEY (customer) REFERENCES customers DEFERRABLE NOT VALID;
    COMMENT ON INDEX \"By Customer\" IS 'it''s for reports';
    COMMENT ON INDEX orders_pkey IS 'the key''s index';
    COMMENT ON CONSTRAINT one_code ON orders IS 'unique';
    COMMENT ON CONSTRAINT order_customer ON orders IS 'foreign';
    CREATE TRIGGER unchanged BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();";

const MYSQL_EXTRAS: &str = "
    CREATE INDEX `By Customer` ON orders (customer DESC, code(5)) COMMENT 'it''s for reports';
    CREATE INDEX by_filler ON orders (filler(10));
    CREATE TRIGGER unchanged BEFORE UPDATE ON orders FOR EACH ROW SET NEW.code = NEW.code;";

const SQLITE_EXTRAS: &str = "
    CREATE INDEX \"By Customer\" ON orders (customer DESC, lower(code)) WHERE customer > 1 /* for reports */;
    CREATE TRIGGER unchanged BEFORE UPDATE ON orders BEGIN SELECT 1; END;";

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres) = (&[Engine::Sqlite], &[Engine::Postgres]);
    for &load in LOADS {
        let name = |test: &str| format!("{}::{test}", load.strategy.replace('-', "_"));
        topic.routes(&name("success"), postgres, Engine::DATABASES, move |source, sink| {
            load.success(source, sink)
        });
        topic.routes(&name("kill"), postgres, Engine::DATABASES, move |source, sink| load.kill(source, sink));
        if load.strategy != "auto" {
            topic.routes(&name("bad_data"), sqlite, Engine::DATABASES, move |source, sink| {
                load.bad_data(source, sink)
            });
        }
    }
    topic.routes("children_are_never_emptied", sqlite, Engine::DATABASES, children_are_never_emptied);
    topic.routes("serial_does_not_collide", sqlite, Engine::POSTGRES, serial_does_not_collide);
    topic.routes("a_login_that_owns_nothing", postgres, Engine::SERVERS, owning_nothing);
}

/// Each order follows the next one, which arrives after it.
fn orders(ids: RangeInclusive<u32>) -> Table {
    let last = *ids.end();
    let columns = [
        ("id", Type::Integer),
        ("customer", Type::Integer),
        ("follows", Type::Integer),
        ("code", Type::Varchar(20)),
        ("filler", Type::Varchar(1000)),
    ];
    Table::new("orders", &columns).with(ids.map(|id| {
        let follows = if id % 100 == 1 && id < last { (id + 1).to_string() } else { NULL.into() };
        [id.to_string(), (id % 2 + 1).to_string(), follows, format!("code {id}"), filler(id)]
    }))
}

impl Load {
    fn new_rows(self) -> Table {
        orders(101..=100 + self.row_count)
    }

    fn old_rows(self) -> Table {
        if self.sink_has_rows { orders(2..=3) } else { orders(2..=3).emptied() }
    }

    /// Returns the sink's schema.
    fn prepare(self, sink: &Store) -> Vec<String> {
        sink.sql(TABLES);
        sink.sql(match sink.family() {
            Family::Postgres => POSTGRES_EXTRAS,
            Family::MySql => MYSQL_EXTRAS,
            _ => SQLITE_EXTRAS,
        });
        if sink.engine.is_server() {
            sink.sql(&format!("GRANT SELECT ON orders TO {}", sink.add_user("readers password").user));
        }
        sink.insert(&self.old_rows());
        sink.schema()
    }

    fn run(self, source: &str, sink: &str) -> Run {
        rowferry()
            .args(["copy", source, sink, "--table", "orders", "-j", "4", "--strategy", self.strategy])
            .mode("complete")
    }

    fn success(self, source: &Store, sink: &Store) {
        source.create(&self.new_rows());
        let schema = self.prepare(sink);
        self.run(&source.endpoint(""), &sink.endpoint("")).succeeds();
        sink.assert_holds(&self.new_rows());
        sink.assert_schema(&schema);
        assert_eq!(sink.value("SELECT count(*) FROM customers"), "2");
        assert_eq!(sink.value("SELECT id FROM orders WHERE code = 'code 777'"), "777");
        self.assert_fresh_statistics(sink);
    }

    fn assert_fresh_statistics(self, sink: &Store) {
        let estimate = sink.value(match sink.family() {
            Family::Postgres => {
                "SELECT reltuples FROM pg_class WHERE relname = 'orders' \
                 AND EXISTS (SELECT FROM pg_stats WHERE tablename = 'orders' AND attname = 'code')"
            }
            Family::MySql => {
                "SELECT n_rows FROM mysql.innodb_table_stats WHERE database_name = DATABASE() AND table_name = 'orders'"
            }
            _ => "SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = 'orders'",
        });
        let share = estimate.parse::<f64>().unwrap() / f64::from(self.row_count);
        assert!((0.5..2.0).contains(&share), "the sink estimates {estimate} rows");
    }

    fn bad_data(self, source: &Store, sink: &Store) {
        let schema = self.prepare(sink);
        let orphans = if sink.engine.is_server() { ORPHANS } else { &[] };
        for &(fault, column, value) in FAULTS.iter().chain(orphans) {
            let mut rows = self.new_rows();
            rows.rows.cells.last_mut().unwrap()[column] = value.into();
            source.sql("DROP TABLE IF EXISTS orders");
            source.create(&rows);
            let outcome = self.run(&source.endpoint(""), &sink.endpoint("")).finish();
            assert_ne!(outcome.code, Some(0), "{fault} was accepted");
            outcome.exited(1).naming(&["orders"]);
            sink.assert_holds(&self.old_rows());
            sink.assert_schema(&schema);
        }
    }

    fn kill(self, source: &Store, sink: &Store) {
        source.create(&self.new_rows());
        let schema = self.prepare(sink);
        let to_server = sink.engine.is_server();
        let half_of_the_bytes = self.row_count as usize * 500;
        let proxy = Proxy::new(if to_server { sink } else { source }).holding_after(half_of_the_bytes);
        let proxied = proxy.address.to_string();
        let ends = if to_server { [source.endpoint(""), proxied] } else { [proxied, sink.endpoint("")] };

        let mut running = self.run(&ends[0], &ends[1]).start();
        running.wait_until("half of the rows have passed", || proxy.is_holding());
        running.signal("KILL");
        running.finish();
        proxy.cut();
        if to_server {
            wait_until("the server has noticed", || sink.activity().is_empty());
        }
        if self.sink_has_rows {
            sink.assert_holds(&self.old_rows());
        }

        self.run(&ends[0], &ends[1]).succeeds();
        sink.assert_holds(&self.new_rows());
        sink.assert_schema(&schema);
    }
}

/// The run may replace the parents around their children, or refuse. It may not touch the children.
fn children_are_never_emptied(source: &Store, sink: &Store) {
    let parents = |name: &str| crate::fixtures::people(&[(1, name), (2, name)]);
    source.create(&parents("new"));
    sink.create(&parents("old"));
    sink.sql(
        "CREATE TABLE pets (owner INTEGER, FOREIGN KEY (owner) REFERENCES people (id) ON DELETE CASCADE); \
         INSERT INTO pets VALUES (1), (2)",
    );
    let schema = sink.schema();
    let attempts = [("complete", "through-indexes"), ("complete", "rebuild"), ("complete-atomic", "auto")];
    for (mode, strategy) in attempts {
        sink.sql("UPDATE people SET name = 'old'");
        let outcome = copy(source, sink, "people").mode(mode).args(["--strategy", strategy]).finish();
        if outcome.code == Some(0) {
            sink.assert_holds(&parents("new"));
        } else {
            outcome.exited(1).naming(&["pets"]);
            sink.assert_holds(&parents("old"));
        }
        assert_eq!(sink.value("SELECT count(*) FROM pets"), "2", "{mode}, {strategy}");
        sink.assert_schema(&schema);
    }

    // Without its parent a child would be an orphan.
    source.sql("DELETE FROM people WHERE id = 2");
    for (mode, strategy) in attempts {
        copy(source, sink, "people").mode(mode).args(["--strategy", strategy]).fails_naming(&["pets"]);
        assert_eq!(
            sink.value("SELECT count(*) FROM pets JOIN people ON id = owner"),
            "2",
            "{mode}, {strategy}"
        );
    }
}

fn serial_does_not_collide(source: &Store, sink: &Store) {
    source.create(&crate::fixtures::new_people());
    sink.sql("CREATE TABLE people (id serial PRIMARY KEY, name text)");
    copy(source, sink, "people").succeeds();
    assert_eq!(sink.value("INSERT INTO people (name) VALUES ('next') RETURNING id"), "6");

    // A sequence that is ahead has handed out numbers, and never goes back.
    sink.sql("SELECT setval('people_id_seq', 100)");
    copy(source, sink, "people").mode("complete").succeeds();
    assert_eq!(sink.value("INSERT INTO people (name) VALUES ('next') RETURNING id"), "101");
}

fn owning_nothing(source: &Store, sink: &Store) {
    let table = crate::fixtures::bulky(1..=LARGE_ROW_COUNT);
    source.create(&table);
    sink.create(&table.emptied().with([["0", "old"]]));
    let loader = sink.add_user("loaders password");
    sink.sql(&format!("GRANT SELECT, INSERT, DELETE ON bulky TO {}", loader.user));
    let schema = sink.schema();
    rowferry()
        .args(["copy", &source.endpoint(""), &loader.to_string(), "--table", "bulky"])
        .mode("complete")
        .succeeds();
    sink.assert_holds(&table);
    sink.assert_schema(&schema);
}
