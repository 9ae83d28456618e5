//! Capture by triggers where the reader numbers the entries, on Derby's network server.

use rowferry_core::{Cancel, Endpoint, ErrorKind};
use rowferry_testkit::{DerbyServer, Engine, Store, Topic, rowferry};

use super::{POSTGRES, jars, lines, run};

pub fn register(topic: &mut Topic) {
    topic.add("triggers_follow_derby", &[Engine::Postgres, Engine::Csv], || {
        triggers_follow_derby(&DerbyServer::start(), &Store::new(POSTGRES[0]));
    });
    topic.add("a_lock_timeout_inside_a_routine_is_a_conflict", &[Engine::Csv], || {
        a_lock_timeout_inside_a_routine_is_a_conflict(&DerbyServer::start());
    });
}

/// Derby wraps the failure of a routine's own statement in the state 38000, and its catalog is read by routines.
fn a_lock_timeout_inside_a_routine_is_a_conflict(derby: &DerbyServer) {
    derby.sql("CREATE TABLE t (id int)");
    let mut holder = derby.shell();
    holder.try_sql("LOCK TABLE t IN EXCLUSIVE MODE").unwrap();
    let mut endpoint = Endpoint::new(derby.url());
    endpoint.parameters.push(("rowferry.classpath".to_owned(), jars()));
    let mut sink = rowferry_jdbc::open_sink(&endpoint, &Cancel::default()).unwrap();
    let error =
        sink.run_sql(&["CALL SYSCS_UTIL.SYSCS_COMPRESS_TABLE('APP', 'T', 0)".to_owned()]).unwrap_err();
    assert!(error.message().contains("while evaluating an expression"), "{error}");
    assert_eq!((error.kind(), error.code()), (ErrorKind::Conflict, Some("40XL1")));
}

fn own_objects(derby: &DerbyServer) -> Vec<Vec<String>> {
    derby.query(
        "SELECT tablename FROM sys.systables WHERE tablename LIKE '_rowferry%' \
         UNION ALL SELECT triggername FROM sys.systriggers UNION ALL SELECT sequencename FROM sys.syssequences \
         WHERE sequencename LIKE '_rowferry%'",
    )
}

fn triggers_follow_derby(derby: &DerbyServer, postgres: &Store) {
    derby.sql(
        "CREATE TABLE t (id int PRIMARY KEY, word varchar(9));
         INSERT INTO t VALUES (1, 'a'), (2, 'b');
         CREATE TABLE places (id int PRIMARY KEY); INSERT INTO places VALUES 1, 2;
         CREATE TABLE many (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, padding varchar(500));
         CREATE TABLE typed (id int PRIMARY KEY, yes boolean, exact decimal(31,5), ratio double, day date, stamp timestamp,
           bytes varchar(4) FOR BIT DATA, large blob, story clob)",
    );
    let command = |name| run(name, &derby.url(), &postgres.endpoint(""));
    let sync = || command("sync").args(["--capture", "triggers"]);
    sync().args(["--dry-run"]).succeeds().naming(&["CREATE TRIGGER", "CREATE SEQUENCE"]);
    assert_eq!(own_objects(derby).len(), 0);

    let mut running = sync().start();
    let words = || lines(postgres, "SELECT * FROM t ORDER BY id");
    rowferry_testkit::wait_until("the stream has started", || running.has_logged("following changes"));
    // The first entry is the last to commit.
    let mut late = derby.shell();
    late.try_sql("UPDATE t SET word = 'late' WHERE id = 1").unwrap();
    derby.sql("INSERT INTO t VALUES (3, 'early')");
    late.try_sql("COMMIT").unwrap();
    running.wait_until("both have arrived", || words() == ["1|late", "2|b", "3|early"]);
    running.signal("TERM");
    assert!(!running.finish().stderr.contains("afresh"));

    derby.sql(
        "INSERT INTO typed VALUES (1, true, -12345678901234567890123456.00001, 1.7976931348623157E308, '0001-01-01',
           '2021-03-14 02:30:00.000001', X'00ff', CAST(X'00' AS blob), 'é😀 '), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
         UPDATE typed SET id = id + 10;
         INSERT INTO many (padding) SELECT CAST(a.columnname AS char(250)) || CAST('' AS char(250))
           FROM sys.syscolumns AS a, sys.syscolumns AS b FETCH FIRST 2500 ROWS ONLY",
    );
    command("status").succeeds().naming(&["2504 changes"]);
    assert!(!sync().args(["--until-idle"]).succeeds().stderr.contains("afresh"));
    assert_eq!(
        lines(postgres, "SELECT * FROM typed ORDER BY id"),
        [
            "11|t|-12345678901234567890123456.00001|1.7976931348623157e+308|0001-01-01|2021-03-14 02:30:00.000001|\\x00ff|\\x00|é😀 ",
            "12|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL"
        ]
    );
    assert_eq!(lines(postgres, "SELECT count(DISTINCT id), min(length(padding)) FROM many"), ["2500|500"]);
    for name in own_objects(derby).concat().iter().filter(|name| name.ends_with("_entries")) {
        assert_eq!(derby.query(&format!("SELECT count(*) FROM \"{name}\"")), [["0"]]);
    }

    // Row by row, this would move one row three times.
    derby.sql("UPDATE t SET id = id + 1");
    sync().args(["--until-idle"]).succeeds().naming(&["keys were moved onto each other"]);
    assert_eq!(words(), ["2|late", "3|b", "4|early"]);

    // These rows differ only in their keys, so their entries are those of one row that is moved twice.
    derby.sql("UPDATE places SET id = id + 1");
    sync().args(["--until-idle"]).succeeds().naming(&["keys were moved onto each other"]);
    assert_eq!(lines(postgres, "SELECT id FROM places ORDER BY id"), ["2", "3"]);

    command("reset").succeeds();
    assert_eq!(own_objects(derby).len(), 0);

    let replicate = || command("replicate").args(["--capture=triggers", "--table=places", "--until-idle"]);
    replicate().succeeds();
    derby.sql("UPDATE places SET id = 7 WHERE id = 2; UPDATE places SET id = 8 WHERE id = 7; INSERT INTO places VALUES 9");
    replicate().succeeds();
    assert_eq!(lines(postgres, "SELECT id FROM places ORDER BY id"), ["3", "8", "9"]);
    command("reset").succeeds();

    let trail = format!("trail:{}", postgres.path("dirdat/aa"));
    let capture =
        || run("capture", &derby.url(), &trail).args(["--capture=triggers", "--table=t", "--until-idle"]);
    capture().succeeds();
    derby.sql("DELETE FROM t WHERE id = 3");
    capture().succeeds();
    rowferry().args(["deliver", &trail, &postgres.endpoint(""), "--until-idle"]).succeeds();
    assert_eq!(words(), ["2|late", "4|early"]);
}
