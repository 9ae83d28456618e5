//! Journals.

use rowferry_testkit::{Engine, Store, Topic, between, catch_up};
use serde_json::{Value, json};

use super::{SINKS, SOURCES, listed, log_whole_rows};

pub fn register(topic: &mut Topic) {
    topic.routes("a_journal_has_each_change", SOURCES, SINKS, a_journal_has_each_change);
    topic.routes(
        "a_journal_is_masked_and_renamed",
        SOURCES,
        &[Engine::Postgres],
        a_journal_is_masked_and_renamed,
    );
    topic.routes("a_journal_has_all_before_a_stop", &[Engine::MariaDb], &[Engine::Sqlite], |source, sink| {
        accounts(source);
        catch_up("audit", source, sink).succeeds();
        source.sql("UPDATE accounts SET owner = 'b'; ALTER TABLE accounts MODIFY owner varchar(3)");
        catch_up("audit", source, sink).fails_naming(&["--recopy", "truncation"]);
        catch_up("audit", source, sink).args(["--recopy", "accounts"]).succeeds();
        assert_eq!(
            listed(sink, "SELECT _op, owner FROM accounts ORDER BY _seq"),
            "update,b truncate,NULL insert,b"
        );
    });
    topic.routes("a_journal_refuses_cascades", &[Engine::MariaDb], &[Engine::Sqlite], |source, sink| {
        source.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (a int, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)");
        catch_up("audit", source, sink).fails_naming(&["foreign key", "--ignore-cascades"]);
        catch_up("audit", source, sink).args(["--ignore-cascades"]).succeeds();
    });
}

fn accounts(source: &Store) {
    source.sql("CREATE TABLE accounts (id int PRIMARY KEY, owner varchar(30) NOT NULL); INSERT INTO accounts VALUES (1, 'old')");
    log_whole_rows(source, "accounts");
}

fn a_journal_has_each_change(source: &Store, sink: &Store) {
    accounts(source);
    catch_up("audit", source, sink).succeeds();
    assert_eq!(
        (listed(sink, "SELECT * FROM accounts"), sink.key("accounts")),
        (String::new(), vec!["_seq".into()])
    );
    source.sql(
        "BEGIN; INSERT INTO accounts VALUES (2, 'a\"b'); UPDATE accounts SET owner = 'c' WHERE id = 2; COMMIT; \
         DELETE FROM accounts WHERE id = 1; ALTER TABLE accounts ADD n int DEFAULT 5; INSERT INTO accounts VALUES (3, 'd', 6); \
         TRUNCATE accounts",
    );
    catch_up("audit", source, sink).succeeds();
    assert_eq!(
        listed(sink, "SELECT _seq, _op, id, owner, n FROM accounts ORDER BY _seq"),
        "1,insert,2,a\"b,NULL 2,update,2,c,NULL 3,delete,1,old,NULL 4,insert,3,d,6 5,truncate,NULL,NULL,NULL"
    );
    let before = sink.list("SELECT _before FROM accounts WHERE _before IS NOT NULL ORDER BY _seq");
    let before: Vec<Value> = before.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
    assert_eq!(before, [json!({"id": 2, "owner": "a\"b"}), json!({"id": 1, "owner": "old"})]);
    let transactions = "SELECT count(DISTINCT _tx), count(DISTINCT _position) FROM accounts WHERE _committed_at > '2020-01-01'";
    assert_eq!(listed(sink, transactions), "4,4");

    // A new pipeline numbers on from beyond the old one's rows.
    between("reset", source, sink).succeeds();
    catch_up("audit", source, sink).succeeds();
    source.sql("INSERT INTO accounts VALUES (9, 'e', 0)");
    catch_up("audit", source, sink).succeeds();
    assert_eq!(listed(sink, "SELECT id FROM accounts WHERE _seq > 5"), "9");
}

fn a_journal_is_masked_and_renamed(source: &Store, sink: &Store) {
    accounts(source);
    let audit = || {
        catch_up("audit", source, sink).args([
            "--mask",
            "owner=constant:hidden",
            "--journal-column",
            "_op=action",
        ])
    };
    audit().args(["--journal-column", "_tx=id"]).fails_naming(&["journal's own"]);
    audit().succeeds();
    source.sql("UPDATE accounts SET owner = 'new'");
    audit().succeeds();
    assert_eq!(listed(sink, "SELECT action, owner, _before->>'owner' FROM accounts"), "update,hidden,hidden");
}
