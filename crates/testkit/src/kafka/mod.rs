//! A Kafka of one test's own: librdkafka's mock brokers, read back by kcat and fastavro. `cluster.py` runs it.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::suite::repository;
use crate::{NULL, Rows, Run, Store, rowferry, tls_file};

/// Names the folder that holds kcat and a Python with fastavro, beside their librdkafka.
pub(crate) const PROGRAMS: &str = "ROWFERRY_TEST_KAFKA";

pub struct Kafka {
    process: RefCell<(Child, BufReader<ChildStdout>)>,
    state: TempDir,
    pub brokers: String,
    pub registry: String,
}

impl Kafka {
    pub fn start() -> Self {
        Self::guarded(false, None)
    }

    /// `login` is `user:password`, for the brokers and for the registry.
    pub fn guarded(has_tls: bool, login: Option<&str>) -> Self {
        Self::of(3, has_tls, login)
    }

    /// One broker alone, which one proxy can stand in front of.
    pub fn single() -> Self {
        Self::of(1, false, None)
    }

    fn of(broker_count: u32, has_tls: bool, login: Option<&str>) -> Self {
        let programs = std::env::var_os(PROGRAMS).expect("the test needs Kafka");
        let mut child = Command::new(Path::new(&programs).join("python"))
            .args(["-B", "-E"])
            .arg(repository().join("crates/testkit/src/kafka/cluster.py"))
            .arg(json!([has_tls.then(|| tls_file("")), login, broker_count]).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Python starts");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        let (process, state) = (RefCell::new((child, answers)), TempDir::new().expect("a temporary folder"));
        let mut kafka = Self { process, state, brokers: String::new(), registry: String::new() };
        [kafka.brokers, kafka.registry] =
            serde_json::from_value(kafka.call(json!(["addresses"]))).expect("two texts");
        kafka
    }

    #[track_caller]
    fn call(&self, request: Value) -> Value {
        let ((child, answers), mut line) = (&mut *self.process.borrow_mut(), String::new());
        writeln!(child.stdin.as_ref().expect("it is piped"), "{request}").expect("the cluster is running");
        answers.read_line(&mut line).expect("the answer is UTF-8");
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("the cluster has failed at {request}"))
    }

    /// A subcommand from the source to this cluster, with these parameters in its URL. All runs share their state.
    pub fn run(&self, command: &str, source: &Store, parameters: &str) -> Run {
        self.run_from(command, &source.endpoint(""), parameters)
    }

    pub fn run_from(&self, command: &str, source: &str, parameters: &str) -> Run {
        let registry = format!("format=avro&schema.registry.url={}", self.registry);
        let url = format!("kafka://{}?{}", self.brokers, parameters.replace("format=avro", &registry));
        rowferry().args([command, source, url.trim_end_matches('?'), "--state-dir"]).args([self.state.path()])
    }

    /// As [`run`](Self::run), for a stream that ends once it has all that is committed by now.
    pub fn catch_up(&self, command: &str, source: &Store, parameters: &str) -> Run {
        self.run(command, source, parameters).args(["--until-idle"])
    }

    pub fn create_topic(&self, name: &str, partitions: u32, cleanup_policy: &str) {
        assert_eq!(
            self.call(json!(["create", name, partitions, 1, { "cleanup.policy": cleanup_policy }])),
            0
        );
    }

    /// Removes all topics. The brokers get new addresses.
    pub fn wipe(&mut self) {
        self.call(json!(["wipe"]));
        self.brokers = self.call(json!(["addresses"]))[0].as_str().expect("a text").to_owned();
    }

    /// By name, the `partitions`, `replicas` and `config` that each was created with.
    pub fn topics(&self) -> Value {
        self.call(json!(["topics"]))
    }

    /// By subject, the numbers of its schemas.
    pub fn subjects(&self) -> Value {
        self.call(json!(["subjects"]))
    }

    /// Whether the registry refuses a subject's next version.
    pub fn freeze_schemas(&self, is_frozen: bool) {
        self.call(json!(["freeze_schemas", is_frozen]));
    }

    /// The next requests to produce get these of Kafka's error codes. -195 cuts the connection.
    pub fn fail_writes(&self, codes: &[i32]) {
        self.call(json!(["fail_writes", codes]));
    }

    /// The brokers are numbered from 1 to 3.
    pub fn set_up(&self, broker: u32, is_up: bool) {
        self.call(json!(["mock", if is_up { "broker_set_up" } else { "broker_set_down" }, broker]));
    }

    /// Has the first broker send its clients to this port.
    pub fn advertise(&self, port: u16) {
        self.call(json!(["mock", "broker_set_host_port", 1, "127.0.0.1", port]));
    }

    pub fn set_leader(&self, topic: &str, partition: u32, broker: u32) {
        self.call(json!(["mock", "partition_set_leader", topic, partition, broker]));
    }

    /// By partition and in order. Each has `partition`, `headers`, Java's `hash` of its key, `key_text` and
    /// `value_text`, and a `key` and a `value` in which all that a schema describes is spelt as text.
    #[track_caller]
    pub fn messages(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.call(json!(["read", topic]))).expect("a list")
    }

    /// The rows that a consumer is left with, who applies the topic's events by their keys.
    #[track_caller]
    pub fn rows(&self, topic: &str, columns: &[String]) -> Rows {
        let mut rows = std::collections::BTreeMap::new();
        for message in self.messages(topic) {
            let (partition, value) = (message["partition"].as_u64(), &message["value"]);
            let place = (partition, message["key"].to_string());
            let cell =
                |column| value["after"].get(column).expect("every column is there").as_str().unwrap_or(NULL);
            match value["op"].as_str() {
                Some("t") => rows.retain(|(own, _), _| *own != partition),
                Some("d") | None => drop(rows.remove(&place)),
                _ => drop(rows.insert(place, columns.iter().map(cell).map(str::to_owned).collect())),
            }
        }
        Rows { columns: columns.to_vec(), cells: rows.into_values().collect() }
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        let (child, _) = self.process.get_mut();
        drop(child.kill());
        drop(child.wait());
    }
}
