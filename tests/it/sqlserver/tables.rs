//! Created tables, modes, slices and bulk loads.

use rowferry_testkit::{Engine, SqlServer, Topic, rowferry};
use serde_json::json;

use super::{add, lines, run};

const PEOPLE: &str = "CREATE TABLE dbo.people (id int NOT NULL IDENTITY(1, 1), name nvarchar(20) DEFAULT 'none', \
                      PRIMARY KEY (id)); SET IDENTITY_INSERT dbo.people ON; \
                      INSERT INTO dbo.people (id, name) VALUES (1, 'Al'), (20, 'bea')";

pub fn register(topic: &mut Topic) {
    add(topic, "each_mode_keeps_identities_and_nulls", |server, postgres| {
        postgres.sql("CREATE TABLE people (id int PRIMARY KEY, name text); INSERT INTO people VALUES (20, 'Bea'), (30, NULL)");
        let (new, merged) = (&["20|Bea", "30|NULL"][..], &["1|Al", "20|Bea", "30|NULL"][..]);
        for (arguments, expected) in [
            ("complete", new),
            ("complete --strategy rebuild", new),
            ("complete-atomic", new),
            ("incremental", merged),
            ("overwrite", merged),
            ("missing", &["1|Al", "20|bea", "30|NULL"]),
            ("mirror", new),
            ("append --on-error skip-row", &["1|Al", "20|bea", "30|NULL"]),
            ("incremental --on-error skip-row", merged),
        ] {
            server.sql(&format!(
                "DROP TABLE IF EXISTS dbo.people; {PEOPLE}; CREATE INDEX by_name ON dbo.people (name)"
            ));
            let outcome =
                run("copy", &postgres.endpoint(""), &server.url(), &format!("--mode {arguments}")).finish();
            outcome.exited(if arguments.starts_with("append") { 3 } else { 0 });
            assert_eq!(server.sql("SELECT id, name FROM dbo.people ORDER BY id"), expected, "{arguments}");
        }
        run("copy", &postgres.endpoint(""), &server.url(), "--mode append").fails_naming(&["duplicate key"]);
        postgres.sql("UPDATE people SET id = 21 WHERE id = 20; DELETE FROM people WHERE id = 30");
        run("copy", &postgres.endpoint(""), &server.url(), "--mode incremental --key name")
            .fails_naming(&["identity column"]);
        assert_eq!(server.sql("SELECT id, name FROM dbo.people ORDER BY id"), merged);
    });

    add(topic, "a_database_goes_there_and_back", |server, postgres| {
        let (own, other) = (server.url(), postgres.endpoint(""));
        postgres.sql(
            r#"CREATE TABLE "a]b's" (id int GENERATED ALWAYS AS IDENTITY, region text, code varchar(9) UNIQUE,
                   is_open bool DEFAULT true, made timestamp DEFAULT now(), PRIMARY KEY (id, region));
               CREATE TABLE lines (n bigint PRIMARY KEY CHECK (n > 0), id int, region text, twice bigint GENERATED ALWAYS AS (n * 2) STORED,
                   parent bigint REFERENCES lines ON DELETE RESTRICT DEFERRABLE, root bigint REFERENCES lines ON DELETE CASCADE);
               COMMENT ON TABLE lines IS 'all'; COMMENT ON COLUMN lines.n IS 'it''s'; CREATE INDEX ON lines (id DESC);
               INSERT INTO "a]b's" (region) VALUES ('x'), ('X'); INSERT INTO lines (n, parent) VALUES (1, NULL), (2, 1), (3, 2)"#,
        );
        run("copy", &other, &own, "").finish().exited(3).naming(&["lines_root_fkey", "cascade paths"]);
        assert_eq!(
            server.sql("SELECT id, region, is_open FROM [dbo].[a]]b's] ORDER BY id"),
            ["1|x|1", "2|X|1"]
        );
        assert_eq!(server.sql("SELECT COUNT(*) FROM sys.foreign_keys WHERE is_not_trusted = 0"), ["1"]);
        assert_eq!(
            server.sql("SELECT COUNT(*) FROM sys.indexes WHERE is_unique = 1 AND has_filter = 1"),
            ["1"]
        );
        postgres.sql("DELETE FROM lines WHERE n = 3");
        for mode in ["mirror", "complete"] {
            run("copy", &other, &own, "--mode").args([mode]).succeeds();
            assert_eq!(server.sql("SELECT n, twice FROM dbo.lines ORDER BY n"), ["1|2", "2|4"]);
        }
        run("copy", &own, &own, "--table lines=aside.lines").succeeds();
        postgres.sql(r#"DROP TABLE lines, "a]b's""#);
        run("copy", &own, &other, "--table dbo.*").succeeds();
        let constraints = "SELECT contype FROM pg_constraint WHERE conrelid::regclass::text ~ 'lines' AND contype <> 'n' ORDER BY 1";
        assert_eq!(lines(postgres, constraints), ["c", "f", "p"]);
        run("verify", &own, &other, "--table dbo.*").succeeds();
    });

    add(topic, "linked_tables_are_mirrored_and_recreated", |server, postgres| {
        let (own, other) = (server.url(), postgres.endpoint(""));
        postgres.sql(
            "CREATE TABLE parents (a int, b int, code int NOT NULL UNIQUE, PRIMARY KEY (a, b)); \
             CREATE TABLE children (id uuid PRIMARY KEY, a int, b int, FOREIGN KEY (a, b) REFERENCES parents); \
             INSERT INTO parents VALUES (1, 1, 1), (1, 2, 2), (2, 1, 3); \
             INSERT INTO children SELECT md5(n::text)::uuid, 1, 1 + n % 2 FROM generate_series(1, 40) n",
        );
        run("copy", &other, &own, "").succeeds();
        postgres.sql("DELETE FROM parents WHERE a = 2; UPDATE parents SET code = -code; UPDATE parents SET code = 3 + code");
        run("copy", &other, &own, "--table parents --mode mirror").succeeds();
        assert_eq!(server.sql("SELECT b, code FROM dbo.parents ORDER BY b"), ["1|2", "2|1"]);
        run("copy", &other, &own, "--table parents --mode mirror --query")
            .args(["SELECT * FROM parents WHERE b = 1"])
            .fails_naming(&["must go", "b = 2"]);
        run("copy", &other, &own, "--table children --mode incremental --on-error skip-row --query")
            .args(["SELECT md5('x')::uuid AS id, 9 AS a, 9 AS b"])
            .finish()
            .exited(3);
        run("copy", &other, &own, "--table parents --mode complete").fails_naming(&["children refer to it"]);
        run("copy", &other, &own, "--table parents --mode mirror --where b=1 --columns a,b").succeeds();
        postgres.sql("ALTER TABLE children ADD note text DEFAULT 'n'");
        run("copy", &other, &own, "--table children --mode incremental --on-drift alter").succeeds();
        postgres.sql("ALTER TABLE parents ADD extra int");
        run("copy", &other, &own, "--mode complete --on-drift recreate").succeeds();
        run("copy", &other, &own, "--table children=typed --column-type note=varchar(5)").succeeds();
        assert_eq!(server.sql("SELECT COUNT(*) FROM sys.foreign_keys WHERE is_not_trusted = 0"), ["1"]);
        run("copy", &own, &other, "--table children=sliced -j2 --slice-rows 10").succeeds();
        assert_eq!(postgres.value("SELECT count(*) FROM children NATURAL JOIN sliced"), "40");
    });

    topic.each("large_values_take_bounded_memory", &[Engine::Postgres], |postgres| {
        let (server, other) = (SqlServer::start(), postgres.endpoint(""));
        postgres.sql("CREATE TABLE blobs AS SELECT n, repeat('ab', 2000000)::bytea AS body FROM generate_series(1, 40) n");
        let peaks = [(&other, &server.url(), "blobs"), (&server.url(), &other, "blobs=back")]
            .map(|(source, sink, table)| run("copy", source, sink, "-j1 --table").args([table]).peak_mib());
        assert!(peaks.iter().all(|&peak| peak < 130), "{peaks:?} MiB for 160 MB");
        assert_eq!(postgres.value("SELECT count(*) FROM blobs JOIN back USING (n) WHERE blobs.body = back.body"), "40");
    });

    add(topic, "filters_watermarks_and_locks", |server, postgres| {
        let (own, other) = (server.url(), postgres.endpoint(""));
        server.sql(
            "CREATE TABLE dbo.events (id int NOT NULL PRIMARY KEY, at datetime); CREATE TABLE dbo.heap (n int); \
             INSERT INTO dbo.events VALUES (1, '2020-01-02T03:04:05.007'), (2, '2020-02-01T00:00:00'); INSERT INTO dbo.heap VALUES (1), (2)",
        );
        run("copy", &own, &other, "--table events=some --columns id --where id>1 --locking all-tables")
            .succeeds();
        assert_eq!(postgres.list(r#"SELECT id FROM "some""#), ["2"]);
        run("copy", &own, &other, "--table events --watermark at").succeeds();
        server.sql("INSERT INTO dbo.events VALUES (3, '2020-03-01T00:00:00'), (4, '2019-01-01T00:00:00')");
        run("copy", &own, &other, "--table events --watermark at").succeeds();
        assert_eq!(postgres.list("SELECT id FROM events ORDER BY id"), ["1", "2", "3"]);
        run("copy", &own, &other, "--table heap --max-keyless-rows 1").fails_naming(&["more than 1 rows"]);
        run("copy", &own, &other, "--table events=none --columns absent").fails_naming(&["absent"]);
    });

    add(topic, "row_versions_covering_indexes_and_isolation_levels", |server, postgres| {
        let (own, other) = (server.url(), postgres.endpoint(""));
        let definition = "(id int NOT NULL PRIMARY KEY, n int, note int, stamp rowversion)";
        server.sql(&format!(
            "CREATE TABLE dbo.one {definition}; CREATE TABLE dbo.own {definition}; \
             CREATE INDEX covering ON dbo.one (n) INCLUDE (note) WHERE n > 0; INSERT INTO dbo.one (id) VALUES (1), (2)"
        ));
        run("copy", &own, &own, "--table one=made").succeeds();
        assert_eq!(server.bulk_copy_out("dbo.made"), server.bulk_copy_out("dbo.one"));
        assert_eq!(server.sql("SELECT COUNT(*) FROM sys.index_columns WHERE is_included_column = 1 AND object_id = OBJECT_ID('dbo.made')"), ["1"]);
        run("copy", &own, &own, "--table one=own --mode incremental").succeeds();
        assert_eq!(server.sql("SELECT id FROM dbo.own ORDER BY id"), ["1", "2"]);
        for level in ["read-uncommitted", "repeatable-read", "serializable"] {
            run("copy", &own, &other, "--table one --mode complete --isolation").args([level]).succeeds();
            assert_eq!(postgres.list("SELECT length(stamp) FROM one"), ["8", "8"]);
        }
    });

    topic.each("slices_and_load_mode", &[Engine::Postgres], |postgres| {
        let (server, other) = (SqlServer::mock(json!({})), postgres.endpoint(""));
        postgres.sql(
            "CREATE TABLE many (id int PRIMARY KEY); INSERT INTO many SELECT generate_series(1, 100001)",
        );
        run("copy", &other, &server.url(), "--table many -j1").succeeds();
        assert_eq!(server.count_batches("WITH (CHECK_CONSTRAINTS, FIRE_TRIGGERS, KEEP_NULLS, TABLOCK)"), 2);
        run("copy", &server.url(), &other, "--table many=back -j3 --slice-rows 30000").succeeds();
        assert_eq!(postgres.value("SELECT count(*) FROM many JOIN back USING (id)"), "100001");
        assert_eq!(
            [server.count_batches("TABLOCK, HOLDLOCK"), server.count_batches("WHERE [id] >=")],
            [1, 3]
        );
        run("copy", &other, &server.url(), "--table many=few --where id<99 -j2 --strategy parallel")
            .succeeds();
        assert_eq!(server.sql("SELECT COUNT(*) FROM dbo.few"), ["98"]);
        server.assert_all_was_valid();
    });

    topic.each("a_server_that_hides_things_is_caught", &[Engine::Postgres], |postgres| {
        let (server, other) =
            (SqlServer::mock(json!({ "most_rows": 1, "has_snapshots": false })), postgres.endpoint(""));
        server.sql(&format!(
            "{PEOPLE}; CREATE TABLE dbo.cards (number nvarchar(20) MASKED WITH (FUNCTION = 'default()'))"
        ));
        run("copy", &server.url(), &other, "--table cards").fails_naming(&["number is masked", "UNMASK"]);
        run("copy", &server.url(), &other, "--table people --slice-rows 1")
            .succeeds()
            .naming(&["writers wait", "ALLOW_SNAPSHOT_ISOLATION"]);
        assert_eq!([server.count_batches("WHERE [id]"), server.count_batches("SERIALIZABLE")], [0, 1]);
        run("copy", &server.url(), &other, "--table people=loose --isolation read-committed")
            .succeeds()
            .naming(&["missed or read twice"]);
        assert_eq!(server.count_batches("SERIALIZABLE"), 1);
        let policy =
            "CREATE SECURITY POLICY tenants ADD FILTER PREDICATE dbo.is_own(id) ON dbo.people WITH (STATE =";
        server.sql(&format!("{policy} ON)"));
        run("copy", &server.url(), &other, "--table people=some")
            .fails_naming(&["policy tenants", "--query"]);
        run("copy", &server.url(), &other, "--table seen --query")
            .args(["SELECT id FROM dbo.people"])
            .succeeds();
        server.sql(&format!("{policy} OFF)"));
        run("copy", &server.url(), &other, "--table people=whole").succeeds();
        run("copy", &other, &server.url(), "--table people --mode complete")
            .fails_naming(&["took 1 of 2 rows"]);
        assert_eq!(server.sql("SELECT COUNT(*) FROM dbo.people"), ["2"]);
        server.assert_all_was_valid();
    });

    topic.each("a_user_who_cannot_see_policies_is_refused", &[Engine::Postgres], |postgres| {
        let server = SqlServer::mock(json!({ "denied": ["VIEW DEFINITION", "ALTER ANY SECURITY POLICY"] }));
        server.sql(PEOPLE);
        let copy = |options| run("copy", &server.url(), &postgres.endpoint(""), options);
        copy("--table people").fails_naming(&["row-level security", "GRANT VIEW DEFINITION", "--query"]);
        copy("--table people --query").args(["SELECT id FROM dbo.people"]).succeeds();
        run(
            "--source-connect",
            &server.url(),
            "--source-table=people",
            "--source-columns=id --sink-table=people",
        )
        .args(["--sink-connect", &postgres.endpoint("")])
        .succeeds();
        server.assert_all_was_valid();
    });

    topic.each("a_merge_past_a_trigger_looks_at_the_old_values", &[Engine::Postgres], |postgres| {
        let server = SqlServer::mock(json!({}));
        let table = "t (id int NOT NULL PRIMARY KEY, n int, day date)";
        postgres.sql(&format!("CREATE TABLE {table}; INSERT INTO t VALUES (1, 2, '2020-01-02')"));
        server.sql(&format!("CREATE TABLE dbo.{table}; INSERT INTO dbo.t (id, n) VALUES (1, 1)"));
        server.sql("CREATE TRIGGER dbo.veto ON dbo.t AFTER DELETE AS THROW 50001, 'vetoed', 1");
        run("copy", &postgres.endpoint(""), &server.url(), "--mode incremental").succeeds();
        assert_eq!(
            (server.sql("SELECT n FROM dbo.t"), server.count_batches("WHEN CASE WHEN")),
            (vec!["2".to_owned()], 1)
        );
        server.assert_all_was_valid();
    });

    topic.each("nothing_runs_after_the_server_has_rolled_back", &[Engine::Postgres], |postgres| {
        let server = SqlServer::mock(json!({}));
        server.sql(PEOPLE);
        server.sql("CREATE TRIGGER dbo.veto ON dbo.people AFTER INSERT AS THROW 50001, 'vetoed', 1");
        postgres.sql("CREATE TABLE people AS SELECT 5 AS id, 'Cy' AS name");
        run("copy", &postgres.endpoint(""), &server.url(), "--mode complete --on-error skip-row")
            .fails_naming(&["vetoed"]);
        assert_eq!(server.sql("SELECT id FROM dbo.people ORDER BY id"), ["1", "20"]);
    });

    add(topic, "replicadb_sends_hex_and_text", |server, postgres| {
        server.sql("CREATE TABLE dbo.t (id int NOT NULL PRIMARY KEY, raw varbinary(4), amount decimal(5,2))");
        let rowferry_testkit::Address { user, password, host, port, database, .. } = &server.address;
        for (mode, digits) in [("complete", "00ff"), ("incremental", "0xabcd")] {
            rowferry()
                .args([format!("--source-query=SELECT 1 AS id, '{digits}' AS raw, '1.50' AS by_position"), format!("--mode={mode}")])
                .args(["--source-connect", &postgres.endpoint(""), "--sink-table=dbo.t", "--sink-user", user, "--sink-password", password])
                .args([format!("--sink-connect=jdbc:sqlserver://{host}:{port};databaseName={database};trustServerCertificate=true")])
                .succeeds();
            assert_eq!(server.bulk_copy_out("dbo.t"), [format!("1|{}|1.50", &digits[digits.len() - 4..])]);
        }
    });
}
