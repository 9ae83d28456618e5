//! A sink's faults, at points all through each way of loading. A run ends with the right rows or with an error, and
//! the next one leaves the right rows and every index.

mod disks;
mod local;
mod servers;
mod stand_ins;
mod store;
mod strikes;
mod trial;

use rowferry_testkit::{Engine, Need, Store, Topic};

use self::local::{Handler, SqliteFile};
use self::stand_ins::{Broker, Oracle, Snowflake, Tds};
use self::store::Stored;
use self::strikes::{cut_connection, kill, second_run, silent_connection};
use self::trial::Trial;

const SQLITE: &[Engine] = &[Engine::Sqlite];
const POSTGRES: &[Engine] = &[Engine::Postgres];

type Strike = fn(Trial<'_>);
type ServerFault = fn(&Store, Stored<'_>);

pub fn register(topic: &mut Topic) {
    let servers =
        [Engine::Minio, Engine::MongoDb, Engine::Postgres, Engine::MariaDb, Engine::MySql, Engine::OceanBase];
    let strikes: [(&str, Strike); 4] = [
        ("a_kill", kill),
        ("a_cut_connection", cut_connection),
        ("a_silent_connection", silent_connection),
        ("a_second_run", second_run),
    ];
    for (name, strike) in strikes {
        on_stores(topic, name, &servers, move |source, sink| strike(Trial::new(source, &sink)));
        on_stand_ins(topic, name, strike);
    }
    let server_faults: [(&str, &[Engine], ServerFault); 3] = [
        ("a_server_crash", &servers[..5], servers::crash),
        ("a_lost_right", &servers, servers::lost_right),
        ("a_held_lock", &servers[2..], servers::held_lock),
    ];
    for (name, sinks, fault) in server_faults {
        on_stores(topic, name, sinks, fault);
    }
    topic.routes("a_held_lock", SQLITE, &[Engine::MongoDb], |source, _| servers::backup_lock(source));
    for (name, strike) in [strikes[0], strikes[3]] {
        topic.routes(name, POSTGRES, SQLITE, move |source, sink| {
            strike(Trial::new(source, &SqliteFile::new(source, sink)))
        });
    }
    topic
        .needing(Need::Engine(Engine::Jsonl))
        .each("a_second_run::handler", POSTGRES, |source| second_run(Trial::new(source, &Handler(source))));
    disks::register(topic);
}

/// Each sink by its connector, and PostgreSQL through its JDBC driver as well.
fn on_stores(
    topic: &mut Topic,
    name: &str,
    sinks: &[Engine],
    fault: impl Fn(&Store, Stored<'_>) + Copy + Send + 'static,
) {
    topic.routes(name, SQLITE, sinks, move |source, sink| fault(source, Stored::new(sink)));
    topic.needing(Need::Jdk).needing(Need::Jars).routes(
        &format!("{name}_through_jdbc"),
        SQLITE,
        POSTGRES,
        move |source, sink| fault(source, Stored { is_driven: true, ..Stored::new(sink) }),
    );
}

fn on_stand_ins(topic: &mut Topic, name: &str, strike: Strike) {
    topic
        .needing(Need::Tds)
        .each(&format!("{name}::sqlserver"), SQLITE, move |source| strike(Trial::new(source, &Tds::start())));
    topic.needing(Need::Fakesnow).each(&format!("{name}::snowflake"), SQLITE, move |source| {
        strike(Trial::new(source, &Snowflake::default()))
    });
    topic.needing(Need::Jdk).needing(Need::Jars).each(&format!("{name}::oracle"), SQLITE, move |source| {
        strike(Trial::new(source, &Oracle::start(source)))
    });
    topic
        .needing(Need::Kafka)
        .each(&format!("{name}::kafka"), SQLITE, move |source| strike(Trial::new(source, &Broker::start())));
}
