//! The sinks whose servers are mocks or emulators.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use rowferry_testkit::{Address, Kafka, Rows, Run, SqlServer, Store, Warehouse, wait_until};
use serde_json::{Value, json};

use super::trial::{Sink, Way, copy_bulky, old_rows};
use crate::oracle::site::Site;

const OLD_ROW: &str = "INSERT INTO bulky VALUES (1, 'old')";

fn rows_of(lines: Vec<String>) -> Rows {
    old_rows().emptied().with(lines.iter().map(|line| line.split('|'))).rows
}

/// For a proxy, which needs no more than the host and the port.
fn address_of(host_and_port: &str) -> Address {
    Address::parse(&format!("tcp://:@{host_and_port}/")).expect("a host and a port")
}

pub struct Tds(SqlServer);

impl Tds {
    pub fn start() -> Self {
        Self(SqlServer::mock(json!({})))
    }
}

impl Sink for Tds {
    fn address(&self) -> Address {
        self.0.address.clone()
    }

    fn run(&self, source: &Store, address: &Address) -> Run {
        copy_bulky(&source.endpoint(""), &format!("{address}?trustServerCertificate=true"))
    }

    fn prepare(&self, way: Way) {
        self.0.sql("DROP TABLE IF EXISTS dbo.bulky");
        if !way.creates {
            self.0.sql(
                "CREATE TABLE dbo.bulky (id bigint NOT NULL, filler nvarchar(1000), CONSTRAINT ids PRIMARY KEY (id)); \
                 CREATE INDEX fillers ON dbo.bulky (filler); INSERT INTO dbo.bulky VALUES (1, 'old')",
            );
        }
    }

    fn rows(&self) -> Rows {
        rows_of(self.0.sql("SELECT id, filler FROM dbo.bulky"))
    }

    fn schema(&self) -> Vec<String> {
        self.0.sql(
            "SELECT OBJECT_NAME(t.object_id), i.is_primary_key, i.is_disabled FROM sys.tables t \
             LEFT JOIN sys.indexes i ON i.object_id = t.object_id ORDER BY 1, 2, 3",
        )
    }

    fn most_points(&self) -> usize {
        2
    }
}

#[derive(Default)]
pub struct Snowflake(RefCell<Warehouse>);

impl Sink for Snowflake {
    fn address(&self) -> Address {
        Address::parse(&self.0.borrow().url()).expect("the emulator's URL has a port")
    }

    fn run(&self, source: &Store, address: &Address) -> Run {
        copy_bulky(&source.endpoint(""), &address.to_string()).args(["--name-case=upper"])
    }

    /// A session outlives its run, so each trial has a new schema.
    fn prepare(&self, way: Way) {
        self.0.take();
        if !way.creates {
            self.0.borrow().query("CREATE TABLE bulky (id INT PRIMARY KEY, filler VARCHAR(1000))");
            self.0.borrow().query(OLD_ROW);
        }
    }

    fn rows(&self) -> Rows {
        self.0.borrow().read("BULKY")
    }

    fn schema(&self) -> Vec<String> {
        let tables = "SELECT table_name FROM information_schema.tables WHERE table_schema = CURRENT_SCHEMA() \
                      AND table_name NOT LIKE '%rowferry_locks%' ORDER BY 1";
        self.0.borrow().query(tables).concat()
    }

    fn most_points(&self) -> usize {
        1
    }

    fn newer_run_wins(&self) -> bool {
        true
    }

    fn refusal(&self) -> &'static str {
        "a newer run"
    }
}

pub struct Oracle {
    site: RefCell<Site>,
    /// The judge's own.
    sessions: Vec<String>,
}

impl Oracle {
    const SESSIONS: &str = "SELECT session_id FROM information_schema.sessions ORDER BY 1";

    pub fn start(host: &Store) -> Self {
        let mut site = Site::stand_in(host);
        Self { sessions: site.lines(Self::SESSIONS), site: site.into() }
    }

    #[track_caller]
    fn lines(&self, statement: &str) -> Vec<String> {
        self.site.borrow_mut().lines(statement)
    }
}

impl Sink for Oracle {
    fn address(&self) -> Address {
        address_of(&self.site.borrow().address)
    }

    fn run(&self, source: &Store, address: &Address) -> Run {
        let site = self.site.borrow();
        let url = site.url.replace(&site.address, &format!("{}:{}", address.host, address.port));
        site.run("copy", &source.endpoint(""), &url).args(["--table=bulky", "-j2", "--name-case=upper"])
    }

    fn prepare(&self, way: Way) {
        if self.lines("SELECT 1 FROM all_tables WHERE table_name = 'BULKY'") == ["1"] {
            self.lines("DROP TABLE bulky");
        }
        if !way.creates {
            self.lines("CREATE TABLE bulky (id NUMBER(19) PRIMARY KEY, filler VARCHAR2(1000 CHAR))");
            self.lines("CREATE INDEX fillers ON bulky (filler)");
            self.lines(OLD_ROW);
        }
    }

    fn rows(&self) -> Rows {
        rows_of(self.lines("SELECT id, filler FROM bulky"))
    }

    fn schema(&self) -> Vec<String> {
        self.lines("SELECT t.table_name, i.uniqueness FROM all_tables t LEFT JOIN all_indexes i ON i.table_name = t.table_name
             WHERE t.owner = 'ANN' ORDER BY 1, 2")
    }

    fn settle(&self) {
        wait_until("the server has noticed", || self.lines(Self::SESSIONS) == self.sessions);
    }

    fn most_points(&self) -> usize {
        1
    }
}

/// Delivery is at least once, so a row may come twice. None may be missing after a success.
pub struct Broker {
    kafka: Kafka,
    /// The mock cannot delete a topic.
    topic_count: Cell<u32>,
}

impl Broker {
    pub fn start() -> Self {
        Self { kafka: Kafka::single(), topic_count: Cell::new(0) }
    }

    fn topic(&self) -> String {
        format!("bulky{}", self.topic_count.get())
    }
}

impl Sink for Broker {
    fn address(&self) -> Address {
        address_of(&self.kafka.brokers)
    }

    /// Small batches, so that most points fall among them.
    fn run(&self, source: &Store, address: &Address) -> Run {
        self.kafka.advertise(address.port);
        let url =
            format!("kafka://{}:{}?topic={}&batch.num.messages=20", address.host, address.port, self.topic());
        copy_bulky(&source.endpoint(""), &url).args(["--state-dir", &source.path("state")])
    }

    fn prepare(&self, _: Way) {
        self.topic_count.set(self.topic_count.get() + 1);
    }

    fn rows(&self) -> Rows {
        self.kafka.advertise(self.address().port);
        let row = |message: &Value| {
            ["id", "filler"].map(|column| message["value"][column].to_string().replace('"', ""))
        };
        let distinct: BTreeSet<_> = self.kafka.messages(&self.topic()).iter().map(row).collect();
        old_rows().emptied().with(distinct).rows
    }

    fn schema(&self) -> Vec<String> {
        Vec::new()
    }

    fn ways(&self) -> &'static [Way] {
        &[Way { options: &[], creates: true }]
    }

    fn most_points(&self) -> usize {
        2
    }
}
