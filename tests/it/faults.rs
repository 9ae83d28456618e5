//! A sink's faults, at points all through each way of loading. A run ends with the right rows or with an error, and
//! the next one leaves the right rows and every index.

use rowferry_testkit::{
    Address, Engine, Family, Need, Outcome, PrivateServer, Proxy, Run, Running, Store, Table, Topic, copy,
    rowferry, rowferry_within, wait_until,
};

use crate::fixtures::bulky;
use crate::jdbc::driven_at;

const ROW_COUNT: u32 = 600;
/// Each leaves the same rows. The last creates its table.
const WAYS: [&[&str]; 5] = [
    &["--mode=complete", "--strategy=parallel"],
    &["--mode=complete", "--strategy=rebuild"],
    &["--mode=incremental"],
    &["--mode=complete-atomic"],
    &["--mode=complete"],
];

type Fault = fn(Trial<'_>);

pub fn register(topic: &mut Topic) {
    let sqlite = &[Engine::Sqlite];
    let remote = [Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::MongoDb, Engine::Minio];
    let (databases, lockable) = (&remote[..4], &remote[..3]);
    let faults: [(&str, &[Engine], Fault); 7] = [
        ("a_kill", &remote, kill),
        ("a_cut_connection", &remote, cut_connection),
        ("a_silent_connection", &remote, silent_connection),
        ("a_server_restart", databases, server_restart),
        ("a_lost_right", databases, lost_right),
        ("a_held_lock", lockable, held_lock),
        ("a_second_run", &remote, second_run),
    ];
    for (name, sinks, fault) in faults {
        topic.routes(name, sqlite, sinks, move |source, sink| fault(Trial::new(source, sink)));
        topic.needing(Need::Jdk).needing(Need::Jars).routes(
            &format!("{name}_through_jdbc"),
            sqlite,
            &[Engine::Postgres],
            move |source, sink| fault(Trial { is_driven: true, ..Trial::new(source, sink) }),
        );
    }
    let files = &[Engine::Sqlite, Engine::Csv, Engine::Jsonl, Engine::Parquet, Engine::Orc];
    topic.routes("a_full_disk", sqlite, files, full_disk);
    topic.routes("a_full_table", sqlite, &[Engine::MariaDb], full_table);
}

fn old_rows() -> Table {
    bulky(1..=1).emptied().with([["1", "old"]])
}

#[derive(Clone)]
struct Trial<'a> {
    source: &'a Store,
    sink: &'a Store,
    /// How the runs log in.
    login: Address,
    /// Whether they go through a JDBC driver.
    is_driven: bool,
    way: &'a [&'a str],
}

impl<'a> Trial<'a> {
    fn new(source: &'a Store, sink: &'a Store) -> Self {
        Self { source, sink, login: sink.address(), is_driven: false, way: &[] }
    }

    fn creates(&self) -> bool {
        self.way == WAYS[4]
    }

    fn is_in_bucket(&self) -> bool {
        self.sink.engine == Engine::Minio
    }

    fn prepare(&self) {
        let (sink, owner) = (self.sink, &self.login.user);
        let (removal, index) = match sink.family() {
            Family::Postgres => (
                "DROP TABLE IF EXISTS bulky",
                format!("CREATE INDEX fillers ON bulky (filler); ALTER TABLE bulky OWNER TO {owner}"),
            ),
            Family::MySql => {
                ("DROP TABLE IF EXISTS bulky", "CREATE INDEX fillers ON bulky (filler(20))".into())
            }
            Family::MongoDb => ("db.bulky.drop()", "db.bulky.create_index('filler')".into()),
            Family::Csv | Family::Sqlite => return sink.create(&old_rows()),
        };
        sink.sql(removal);
        if !self.creates() {
            sink.create(&old_rows());
            sink.sql(&index);
        }
    }

    fn schema(&self) -> Vec<String> {
        if self.is_in_bucket() { self.sink.tables() } else { self.sink.schema() }
    }

    fn run(&self, port: u16) -> Run {
        let address = Address { port, ..self.login.clone() };
        let to =
            |sink: &str| rowferry().args(["copy", &self.source.endpoint(""), sink, "--table=bulky", "-j2"]);
        match self.sink.family() {
            _ if self.is_in_bucket() => to(&self.sink.endpoint("bulky")).by_way_of(&address).mode("complete"),
            _ if self.is_driven => to(&driven_at(&address)).with_drivers().args(self.way),
            Family::MongoDb => to(&format!(
                "{address}?authSource=admin&directConnection=true&serverSelectionTimeoutMS=10000"
            ))
            .args(self.way),
            _ => to(&address.to_string()).args(self.way),
        }
    }

    /// Holds a run's traffic at `count` points in turn, each time with the next way, and has `strike` end the run.
    fn at_points(&self, count: usize, options: &[&str], strike: impl Fn(&Self, &Proxy, Running) -> Outcome) {
        let (sink, new_rows) = (self.sink, bulky(1..=ROW_COUNT));
        self.source.create(&new_rows);
        let count = std::env::var("ROWFERRY_TEST_FAULTS").map_or(count, |count| count.parse().unwrap());
        let mut struck_count = 0;
        for (point, way) in (1..=count).zip(WAYS.into_iter().cycle()) {
            let (trial, counter) = (Trial { way, ..self.clone() }, Proxy::new(sink));
            trial.prepare();
            let schema_before = trial.schema();
            trial.run(counter.address.port).succeeds();
            let schema = if trial.creates() { trial.schema() } else { schema_before };

            trial.prepare();
            // The first third goes to logging in and planning.
            let turns = counter.turn_count() * (count + 1 + 2 * point) / (3 * count + 3);
            let proxy = Proxy::new(sink).holding_after_turns(turns);
            let mut running = trial.run(proxy.address.port).args(options).start();
            wait_until("the run is held or over", || proxy.is_holding() || running.has_ended());
            struck_count += usize::from(proxy.is_holding());
            let outcome = strike(&trial, &proxy, running);
            proxy.cut();
            if matches!(sink.family(), Family::Postgres | Family::MySql) {
                wait_until("the server has noticed", || sink.activity().is_empty());
            }
            trial.judge(outcome, &new_rows);
            trial.run(self.login.port).succeeds();
            sink.assert_holds(&new_rows);
            assert_eq!(trial.schema(), schema, "{way:?}, point {point}");
        }
        assert!(struck_count > 0, "every run ended before its fault");
    }

    fn judge(&self, outcome: Outcome, new_rows: &Table) {
        let may_be_partial = match outcome.code {
            Some(0) => return self.sink.assert_holds(new_rows),
            None | Some(137) => false,
            _ => outcome.exited(1).naming(&["error"]).stderr.contains("could not be put back"),
        };
        if !self.creates() && !may_be_partial {
            let is_old = self.sink.read("bulky").cells.len() == 1;
            self.sink.assert_holds(&if is_old { old_rows() } else { new_rows.clone() });
        }
    }
}

fn kill(trial: Trial<'_>) {
    trial.at_points(3, &[], |_, _, mut running| {
        running.signal_if_running("KILL");
        running.finish()
    });
}

fn cut_connection(trial: Trial<'_>) {
    trial.at_points(3, &[], |_, proxy, running| {
        proxy.cut();
        running.finish()
    });
}

fn silent_connection(trial: Trial<'_>) {
    let options = ["--retries=0", "--inactivity-timeout=3", "--connect-timeout=10"];
    trial.at_points(2, &options, |_, _, running| running.finish());
}

fn server_restart(shared: Trial<'_>) {
    let server = PrivateServer::start(shared.sink.engine);
    let sink = server.store();
    if sink.family() == Family::MySql {
        sink.sql("SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    }
    Trial { is_driven: shared.is_driven, ..Trial::new(shared.source, &sink) }.at_points(
        2,
        &[],
        |_, proxy, running| {
            server.crash();
            proxy.cut();
            running.finish()
        },
    );
}

/// Whether a statement of the test's own waits for a lock.
fn is_blocked(sink: &Store) -> bool {
    let waiting = sink.list(match sink.family() {
        Family::Postgres => {
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        }
        _ => "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND state LIKE '%lock%'",
    });
    !waiting.is_empty()
}

/// MySQL and MariaDB take a right on a database only from new sessions, so their connections are cut as well.
fn lost_right(trial: Trial<'_>) {
    const PASSWORD: &str = "a password of the test";
    let (sink, Address { database, .. }) = (trial.sink, &trial.login);
    let login = match sink.family() {
        Family::MongoDb => Address { user: database.clone(), password: PASSWORD.into(), ..sink.address() },
        _ => sink.add_user(PASSWORD),
    };
    let on = |object: &str| {
        [format!("GRANT ALL ON {object} TO {database}"), format!("REVOKE ALL ON {object} FROM {database}")]
    };
    let [grant, revoke] = match sink.family() {
        Family::Postgres => {
            sink.sql("REVOKE ALL ON SCHEMA public FROM PUBLIC");
            on("SCHEMA public")
        }
        Family::MongoDb => {
            sink.sql(&format!("client.admin.command('createUser', db.name, pwd='{PASSWORD}', roles=[])"));
            ["grantRolesToUser", "revokeRolesFromUser"].map(|command| {
                format!("client.admin.command('{command}', db.name, roles=[{{'role': 'readWrite', 'db': db.name}}])")
            })
        }
        _ => on(&format!("{database}.*")),
    };
    sink.sql(&grant);
    let count = if sink.family() == Family::MongoDb { 1 } else { 5 };
    Trial { login, ..trial.clone() }.at_points(count, &["--retries=1"], |_, proxy, running| {
        sink.sql(&revoke);
        if sink.family() == Family::MySql {
            proxy.cut()
        } else {
            proxy.release()
        }
        let outcome = running.finish();
        sink.sql(&grant);
        outcome
    });
}

/// The lock is kept until the run has ended.
fn held_lock(trial: Trial<'_>) {
    let sink = trial.sink;
    let (lock, is_held) = match sink.family() {
        Family::Postgres => (
            "BEGIN; LOCK bulky; SELECT pg_advisory_xact_lock(7)",
            "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database \
             WHERE datname = current_database() AND locktype = 'advisory' AND objid = 7",
        ),
        _ => {
            ("LOCK TABLES bulky WRITE; DO GET_LOCK(DATABASE(), 0)", "SELECT count(IS_USED_LOCK(DATABASE()))")
        }
    };
    trial.at_points(1, &["--retries=0"], |trial, proxy, running| {
        let mut session = sink.session();
        if !trial.creates() {
            session.send(lock);
            wait_until("the lock is held or awaited", || sink.value(is_held) == "1" || is_blocked(sink));
        }
        proxy.release();
        running.finish()
    });
}

fn second_run(trial: Trial<'_>) {
    trial.at_points(5, &[], |trial, proxy, first| {
        let mut second = trial.run(trial.login.port).start();
        wait_until("the second run waits or is over", || second.has_logged("waiting") || second.has_ended());
        proxy.release();
        let outcome = first.finish().exited(0);
        let second = second.finish();
        if second.code != Some(0) {
            second.exited(1).naming(&["another run"]);
        }
        outcome
    });
}

/// A limit on a file's size fails a write just as a full disk does, after a part of it.
fn full_disk(source: &Store, sink: &Store) {
    let digits = |id: u32| (1..60).map(|n| format!("{:08x}", (id * 64 + n).wrapping_pow(5))).collect();
    let new_rows = bulky(1..=1).emptied().with((1..=ROW_COUNT).map(|id| [id.to_string(), digits(id)]));
    source.create(&new_rows);
    sink.create(&old_rows());
    let arguments =
        ["copy", &source.endpoint(""), &sink.endpoint("bulky"), "--table=bulky", "--mode=complete"];
    for kib in [16, 40, 100] {
        rowferry_within(&format!("-f {kib}")).args(arguments).fails_naming(&["bulky"]);
        sink.assert_holds(&old_rows());
        assert_eq!(sink.tables(), ["bulky"]);
    }
    rowferry().args(arguments).succeeds();
    sink.assert_holds(&new_rows);
}

/// The server reports a full disk in the same way.
fn full_table(source: &Store, sink: &Store) {
    source.create(&bulky(1..=ROW_COUNT));
    sink.create(&old_rows());
    sink.sql("ALTER TABLE bulky ENGINE = MyISAM MAX_ROWS = 10");
    let outcome = copy(source, sink, "bulky").mode("complete").fails_naming(&["is full", "make room"]);
    assert!(!outcome.stderr.contains("row with"), "{}", outcome.stderr);
    sink.assert_holds(&old_rows());
    assert_eq!(sink.tables(), ["bulky"]);
}
