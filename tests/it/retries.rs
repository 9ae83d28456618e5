//! A lost connection costs a slice and not the snapshot, and a comparison gets over faults as a copy does.

use rowferry_testkit::{Engine, Proxy, Running, Store, Topic, copy_all, rowferry, wait_until};

use crate::fixtures::{bulky, copy_through};

const ROW_COUNT: u32 = 3000;

pub fn register(topic: &mut Topic) {
    let (postgres, sqlite) = (&[Engine::Postgres], &[Engine::Sqlite]);
    let servers = &[Engine::Postgres, Engine::MariaDb];
    topic.routes("a_lost_reader_costs_a_slice", servers, postgres, lost_reader);
    topic.routes("lost_writers_cost_their_slices", postgres, servers, lost_writers);
    topic.routes("a_commit_in_doubt_is_not_repeated", postgres, postgres, commit_in_doubt);
    topic.routes("a_comparison_is_retried", postgres, servers, comparison_is_retried);
    topic.routes("a_comparison_goes_on_to_the_next_table", postgres, sqlite, comparison_goes_on);
}

/// Without an integer key, so that a new snapshot could not go on from any slice.
fn create(source: &Store) {
    source.sql("CREATE TABLE bulky (id varchar(9) PRIMARY KEY, filler varchar(1000))");
    let rows = (1..=ROW_COUNT).map(|id| format!("('{id}', REPEAT('x', 1000))"));
    source.sql(&format!("INSERT INTO bulky VALUES {}", rows.collect::<Vec<_>>().join(", ")));
    source.analyze("bulky");
}

const SLICED: [&str; 5] = ["--slice-rows=200", "-j3", "--retry-pause=0", "--json", "--table=bulky"];

/// Holds a copy half way, and then changes the source, so that rows of a later snapshot would show.
fn half_way(source: &Store, sink: &Store, proxied: &Store) -> (Running, Proxy) {
    source.sql("UPDATE bulky SET filler = REPEAT('x', 1000)");
    sink.sql("DROP TABLE IF EXISTS bulky");
    let proxy = Proxy::new(proxied).holding_after(ROW_COUNT as usize * 500);
    let mut running = copy_through(&proxy, proxied, source, sink).args(SLICED).start();
    running.wait_until("half of the rows have passed", || proxy.is_holding());
    source.sql("UPDATE bulky SET filler = 'later'");
    (running, proxy)
}

#[track_caller]
fn assert_one_snapshot(running: Running, sink: &Store) {
    let report = running.finish().exited(0).json();
    assert!(report["retries"].as_u64() >= Some(1) && report["rows"] == ROW_COUNT, "{report}");
    assert_eq!(report["resumed"], false);
    assert_eq!(sink.value("SELECT count(*) FROM bulky WHERE filler <> 'later'"), ROW_COUNT.to_string());
    assert_eq!(sink.tables(), ["bulky"]);
}

/// The first connection took the snapshot.
fn lost_reader(source: &Store, sink: &Store) {
    create(source);
    for connection in [0, 1] {
        let (running, proxy) = half_way(source, sink, source);
        proxy.cut_one(connection);
        assert_one_snapshot(running, sink);
    }
    let (running, proxy) = half_way(source, sink, source);
    proxy.cut();
    running.finish().exited(0);
    assert_eq!(sink.value("SELECT count(*) FROM bulky WHERE filler = 'later'"), ROW_COUNT.to_string());
}

fn lost_writers(source: &Store, sink: &Store) {
    create(source);
    let (running, proxy) = half_way(source, sink, sink);
    proxy.cut();
    assert_one_snapshot(running, sink);
}

/// A trigger on the receipts holds commits up until their clients are gone, as a synchronous replica might.
fn commit_in_doubt(source: &Store, sink: &Store) {
    create(source);
    sink.sql(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql SET client_connection_check_interval = 0
           AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
         CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE made text; BEGIN
           FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
             WHERE object_type = 'table' AND object_identity LIKE '%rowferry_state%' LOOP
             EXECUTE format('CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON %s INITIALLY DEFERRED FOR EACH ROW
               WHEN (new.entry = ''progress slice 4'') EXECUTE FUNCTION linger()', made);
           END LOOP; END $$;
         CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION arm()",
    );
    let locks = |is_granted: bool| {
        sink.value(&format!(
            "SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() \
             AND locktype = 'advisory' AND classid = 0 AND objid = 1 AND granted = {is_granted}"
        ))
    };
    let mut gate = sink.session();
    gate.send("SELECT pg_advisory_lock(1)");
    wait_until("the gate is shut", || locks(true) == "1");
    let proxy = Proxy::new(sink);
    let mut running = copy_through(&proxy, sink, source, sink).args(SLICED).start();
    running.wait_until("a commit lingers", || locks(false) == "1");
    source.sql("UPDATE bulky SET filler = 'later'");
    proxy.cut();
    let is_waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() \
                      AND pid <> pg_backend_pid() AND query LIKE '%try_advisory%'";
    running.wait_until("a writer is back", || sink.value(is_waiting) != "0");
    drop(gate);
    assert_one_snapshot(running, sink);
}

fn comparison_is_retried(source: &Store, sink: &Store) {
    source.create(&bulky(1..=1000));
    sink.create(&bulky(2..=1000));
    for (repair, code) in [(None, 3), (Some("--repair"), 0)] {
        let proxy = Proxy::new(sink).holding_after(500_000);
        let run = rowferry().args(["verify", &source.endpoint(""), &proxy.address.to_string()]);
        let mut running = run.args(["--retry-pause=0", "--json"]).args(repair).start();
        running.wait_until("half of the rows have passed", || proxy.is_holding());
        proxy.cut();
        let report = running.finish().exited(code).json();
        assert!(report["retries"] == 1 && report["compared"][0]["missing"] == 1, "{report}");
    }
    sink.assert_holds(&bulky(1..=1000));
}

/// The server fails on a row of `a`, and a value of `b` does not fit.
fn comparison_goes_on(source: &Store, sink: &Store) {
    for name in ["a", "b", "c"] {
        source.sql(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, n numeric); INSERT INTO {name} VALUES (1, 1), (2, 2)"
        ));
        sink.sql(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, n int) STRICT; INSERT INTO {name} VALUES (1, 7)"
        ));
    }
    source.sql("UPDATE a SET n = 0 WHERE id = 2; UPDATE b SET n = 0.5 WHERE id = 1");
    let options = ["--on-error=next-table", "--json", "--table=*", "--where=1 / n >= 0"];
    let verify = rowferry().args(["verify", &source.endpoint(""), &sink.endpoint("")]);
    for (run, failed) in [(verify, 1), (copy_all(source, sink).mode("mirror"), 2)] {
        let report = run.args(options).finish().exited(3).json();
        let lengths = ["failed", "compared"].map(|list| report[list].as_array().unwrap().len());
        assert_eq!(lengths, [failed, 3 - failed], "{report}");
    }
    assert_eq!(
        ["a", "b", "c"].map(|name| sink.value(&format!("SELECT sum(n) FROM {name}"))),
        ["7", "7", "3"]
    );
}
