//! Masks hide values, keep joins, and fail closed. Every clear value in here holds the word `secret`.

use rowferry_testkit::{Engine, Family, NULL, Run, Store, Topic, copy, copy_all, rowferry};

const TYPED: &[Engine] = &[Engine::Postgres, Engine::MariaDb, Engine::Sqlite];

pub fn register(topic: &mut Topic) {
    let (sqlite, postgres, csv) = (&[Engine::Sqlite], &[Engine::Postgres], &[Engine::Csv]);
    topic.routes("joins_survive", postgres, TYPED, joins_survive);
    topic.routes(
        "hashes_agree_across_engines",
        &[Engine::Postgres, Engine::MySql],
        Engine::CONNECTORS,
        hashes_agree,
    );
    topic.routes("null_and_constant", sqlite, TYPED, null_and_constant);
    topic.routes("unsafe_runs_are_refused", postgres, sqlite, unsafe_runs_are_refused);
    topic.routes(
        "generated_columns_reveal_nothing",
        TYPED,
        &[Engine::Sqlite, Engine::Csv],
        generated_columns_reveal_nothing,
    );
    topic.routes("no_way_round_a_mask", postgres, sqlite, no_way_round_a_mask);
    topic.routes("untraced_columns_need_a_word", TYPED, sqlite, untraced_columns);
    topic.routes("a_new_column_or_table_stops_it", sqlite, TYPED, a_new_column_stops_it);
    topic.routes("other_masks_cannot_merge", sqlite, TYPED, other_masks_cannot_merge);
    topic.routes("repair_needs_the_masks", sqlite, postgres, repair_needs_the_masks);
    topic.routes("a_file_is_protected_by_any_path", sqlite, csv, a_file_is_protected_by_any_path);
    topic.routes("a_masked_key_leaves_no_bounds", postgres, postgres, a_masked_key_leaves_no_bounds);
    topic.routes("a_named_table_keeps_the_wildcards_masks", sqlite, sqlite, named_table_keeps_masks);
    topic.routes("errors_and_rejects_hide_values", csv, postgres, errors_hide_values);
}

fn create_people(source: &Store) {
    source.sql(
        "CREATE TABLE people (id int PRIMARY KEY, email varchar(40), code char(8) NOT NULL);
         INSERT INTO people VALUES (1, 'ann.secret@example.com', 'secret-a'), (2147483647, 'secret@b.org', 'secretb'),
           (300, NULL, 'secret')",
    );
}

fn masked(run: Run, masks: &[&str]) -> Run {
    run.env("ROWFERRY_HASH_KEY", "a key for tests").args(masks.iter().flat_map(|mask| ["--mask", mask]))
}

/// Looks in Rowferry's own tables too.
fn assert_no_secret(sink: &Store) {
    for table in sink.tables() {
        let cells = sink.read(&table).cells.concat().concat();
        assert!(!cells.contains("secret") && !cells.contains("a key for"), "{table} holds {cells}");
    }
}

fn joins_survive(source: &Store, sink: &Store) {
    create_people(source);
    source.sql(
        "CREATE TABLE orders (n int PRIMARY KEY, person bigint, email text, code varchar(200));
         INSERT INTO orders SELECT id % 1000, id, email, code FROM people",
    );
    let run = masked(copy_all(source, sink), &["id=hash", "person=hash", "email=hash", "code=hash"]);
    run.succeeds().assert_hides("secret");
    assert_no_secret(sink);
    let joined = |on: &str| sink.value(&format!("SELECT COUNT(*) FROM people p JOIN orders o ON {on}"));
    assert_eq!(joined("p.id = o.person AND RTRIM(p.code) = o.code"), "3");
    assert_eq!(joined("p.id = o.person AND p.email = o.email"), "2");
    assert_eq!(joined("p.id IN (1, 300, 2147483647)"), "0");
}

fn hashes_agree(source: &Store, sink: &Store) {
    let (reference_source, reference) = (Store::new(Engine::Sqlite), Store::new(Engine::Sqlite));
    let mut hashes = Vec::new();
    for (source, sink) in [(source, sink), (&reference_source, &reference)] {
        create_people(source);
        masked(copy(source, sink, "people"), &["id=hash", "email=hash"]).succeeds();
        let mut rows = sink.read("people").select(&["id", "email"]).cells;
        rows.sort();
        hashes.push(rows);
    }
    assert_eq!(hashes[0], hashes[1]);
    assert!(hashes[0].len() == 3 && !hashes[0].concat().concat().contains("secret"));
}

fn null_and_constant(source: &Store, sink: &Store) {
    create_people(source);
    masked(copy(source, sink, "people"), &["id=null"]).fails_naming(&["id", "key"]);
    masked(copy(source, sink, "people"), &["code=null", "email=constant:x@y"]).succeeds();
    let rows = sink.read("people");
    assert_eq!(rows.column("code"), [NULL; 3]);
    assert_eq!(rows.column("email").iter().filter(|&&email| email == "x@y").count(), 2);

    sink.sql("DROP TABLE people; CREATE TABLE people (id int PRIMARY KEY, email varchar(40), code char(8) NOT NULL)");
    masked(copy(source, sink, "people"), &["code=null"]).fails_naming(&["code", "NOT NULL"]);
    if sink.family() != Family::Sqlite {
        masked(copy(source, sink, "people"), &["code=constant:much too long"])
            .fails_naming(&["code", "too long"]);
    }
    assert_eq!(sink.value("SELECT COUNT(*) FROM people"), "0");
}

fn unsafe_runs_are_refused(source: &Store, sink: &Store) {
    create_people(source);
    source.sql("CREATE TABLE flags (flag boolean)");
    let people = || copy(source, sink, "people");
    people().args(["--mask", "email=hash"]).fails_naming(&["ROWFERRY_HASH_KEY"]);
    masked(people(), &["mail=hash"]).fails_naming(&["mail", "matches no column"]);
    masked(copy_all(source, sink), &["mail=null"]).fails_naming(&["mail", "any table"]);
    masked(copy_all(source, sink), &["flag=hash"]).fails_naming(&["flag", "no hash"]);
    masked(people(), &["id=hash"])
        .args(["--watermark", "id"])
        .mode("incremental")
        .fails_naming(&["watermark", "masked"]);
    for columns in
        ["id, email, lower(email) AS other", "*, email AS other", "id, email, people::text AS other"]
    {
        masked(people(), &["email=hash"])
            .args(["--columns", columns])
            .fails_naming(&["other", "another name"]);
    }
    let failing =
        masked(people(), &["email=hash"]).args(["--where", "email::int > 0"]).fails_naming(&["22P02"]);
    failing.assert_hides("secret");
    let to_pipe = rowferry().args(["copy", &source.endpoint(""), "-", "--table", "people"]);
    masked(to_pipe, &["email=hash"]).fails_naming(&["state"]).assert_hides("secret");
    assert!(!sink.tables().contains(&"people".to_owned()));
}

fn generated_columns_reveal_nothing(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE people (id int PRIMARY KEY, email varchar(40),
           folded varchar(40) GENERATED ALWAYS AS (lower(email)) STORED,
           size int GENERATED ALWAYS AS (abs(id)) STORED);
         INSERT INTO people (id, email) VALUES (1, 'Ann.secret@example.com')",
    );
    let run = |masks: &[&str]| masked(copy(source, sink, "people"), masks).mode("complete");
    run(&["email=hash"]).fails_naming(&["folded", "computed from a masked column"]);
    run(&["email=hash", "folded=hash"]).succeeds();
    run(&["email=hash"]).fails_naming(&["folded"]);
    assert_no_secret(sink);
    assert_eq!(sink.read("people").column("size"), ["1"]);
}

fn no_way_round_a_mask(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE people (id int, email text, loud text GENERATED ALWAYS AS (upper(email)) STORED);
         CREATE TABLE parent (id int, email text); CREATE TABLE heir () INHERITS (parent);
         CREATE TABLE whole (id int, email text) PARTITION BY LIST (id); CREATE TABLE piece PARTITION OF whole DEFAULT;
         INSERT INTO heir VALUES (1, 'secret'); INSERT INTO whole VALUES (1, 'secret')",
    );
    let run = |entries: [(&str, &str); 2]| {
        let tables = entries.map(|(name, rest)| format!("[[table]]\nname = '{name}'\n{rest}\n")).concat();
        let ends = format!("source = '{}'\nsink = '{}'\n", source.endpoint(""), sink.endpoint(""));
        rowferry().args(["run", &sink.write_file("pipeline.toml", ends + &tables)])
    };
    let mask = "mask = { email = 'null' }";
    run([("people", "columns = 'id, loud'"), ("*", mask)]).fails_naming(&["loud", "computed from a masked"]);
    for (hidden, clear) in [("heir", "parent"), ("parent", "heir"), ("whole", "piece"), ("piece", "whole")] {
        run([(hidden, mask), (clear, "")]).fails_naming(&["email", clear, "no mask"]);
    }
    run([("heir", mask), ("parent", mask)]).succeeds();
    assert_no_secret(sink);
}

fn a_new_column_stops_it(source: &Store, sink: &Store) {
    create_people(source);
    let run =
        |masks: &[&str]| masked(copy_all(source, sink), masks).args(["--name", "nightly"]).mode("complete");
    run(&["email=hash", "code=hash"]).succeeds();
    source.sql("ALTER TABLE people ADD phone text; UPDATE people SET phone = 'secret'");
    sink.sql("ALTER TABLE people ADD phone text");
    run(&["email=hash", "code=hash"]).fails_naming(&["phone", "new since", "reset"]);
    let all = ["email=hash", "code=hash", "phone=null"];
    run(&all).succeeds();
    source.sql("CREATE TABLE notes (note text); INSERT INTO notes VALUES ('harmless')");
    run(&all).fails_naming(&["notes", "new since"]);
    rowferry().args(["reset", &source.endpoint(""), &sink.endpoint(""), "--name", "nightly"]).succeeds();
    run(&all).succeeds();
    assert_eq!(sink.value("SELECT note FROM notes"), "harmless");
    assert_no_secret(sink);
}

fn other_masks_cannot_merge(source: &Store, sink: &Store) {
    create_people(source);
    let masks = ["id=hash", "email=hash", "code=hash"];
    let run = |masks: &[&str], mode: &str| masked(copy(source, sink, "people"), masks).mode(mode);
    run(&masks, "complete").args(["--name", "nightly"]).succeeds();
    run(&masks, "incremental").succeeds();
    for mode in ["incremental", "append", "mirror"] {
        run(&[], mode).fails_naming(&["nightly", "this run has none"]);
    }
    run(&masks[..2], "incremental").fails_naming(&["other masks"]);
    let rekeyed = |mode: &str| run(&masks, mode).env("ROWFERRY_HASH_KEY", "another");
    rekeyed("incremental").fails_naming(&["another hash key"]);
    rekeyed("complete").succeeds();
    rekeyed("incremental").succeeds();
    assert_eq!(sink.value("SELECT COUNT(*) FROM people"), "3");
    assert_no_secret(sink);
}

fn repair_needs_the_masks(source: &Store, sink: &Store) {
    create_people(source);
    let masks = ["id=hash", "email=hash", "code=hash"];
    masked(copy(source, sink, "people"), &masks).args(["--name", "nightly"]).succeeds();
    sink.sql("DELETE FROM people WHERE email IS NULL");
    let repair = || {
        rowferry().args(["verify", &source.endpoint(""), &sink.endpoint(""), "--table", "people", "--repair"])
    };
    repair().fails_naming(&["nightly", "masks"]).assert_hides("secret");
    masked(repair(), &masks).finish().assert_hides("secret");
    assert_eq!(sink.value("SELECT COUNT(*) FROM people"), "3");
    assert_no_secret(sink);
}

fn a_file_is_protected_by_any_path(source: &Store, sink: &Store) {
    create_people(source);
    let state = source.path("state");
    let run = |command: &str, path: &str| {
        rowferry().args([
            command,
            &source.endpoint(""),
            &sink.path(path),
            "--table",
            "people",
            "--state-dir",
            &state,
        ])
    };
    masked(run("copy", "out/"), &["email=hash", "code=hash"]).succeeds();
    for path in ["out/people.csv", "out/../out/"] {
        run("verify", path).args(["--repair"]).fails_naming(&["with masks"]);
    }
    assert!(!sink.read_file("out/people.csv").contains("secret"));
}

fn a_masked_key_leaves_no_bounds(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE people (id bigint PRIMARY KEY);
         INSERT INTO people SELECT 5550001000 + n FROM generate_series(1, 300) n; ANALYZE",
    );
    let run = masked(copy(source, sink, "people"), &["id=hash"]).args([
        "--slice-rows=100",
        "--resume",
        "-j2",
        "--log-level=debug",
    ]);
    let outcome = run.args(["--after-sql", "SELECT 1 / 0"]).fails_naming(&["division"]);
    outcome.assert_hides("5550001");
    assert_eq!(sink.value("SELECT COUNT(DISTINCT id) FROM people"), "300");
    assert!(sink.tables().iter().all(|table| !sink.read(table).cells.concat().join(" ").contains("5550001")));
}

fn named_table_keeps_masks(source: &Store, sink: &Store) {
    create_people(source);
    let (from, to) = (source.endpoint(""), sink.endpoint(""));
    let file = source.write_file("pipeline.toml", format!(
            "source = '{from}'\nsink = '{to}'\n[[table]]\nname = 'people'\ntarget = 'persons'\nmask = {{ code = 'null' }}\n\
             [[table]]\nname = '*'\nmask = {{ email = 'hash' }}\n"
        ));
    masked(rowferry().args(["run", &file]), &[]).succeeds();
    assert_eq!(sink.value("SELECT COUNT(*) FROM persons"), "3");
    assert_no_secret(sink);
}

fn errors_hide_values(source: &Store, sink: &Store) {
    let content = "id,pin,email\n1,1234,a.secret\n2,secret,b.secret\nx,7,c.secret\n4,5,d,secret\n5,5,secret.and.too.long\n6,6,f\n";
    source.write_file("people.csv", content);
    sink.sql("CREATE TABLE people (id int PRIMARY KEY, pin int, email varchar(10))");
    let run = || masked(copy(source, sink, "people"), &["pin=hash", "email=hash"]);
    run().fails_naming(&[]).assert_hides("secret");
    let rejects = source.path("rejects.jsonl");
    run().args(["--on-error", "skip-row", "--rejects", &rejects]).finish().exited(3).assert_hides("secret");
    let lines = source.read_file("rejects.jsonl");
    assert!(lines.lines().count() == 4 && !lines.contains("secret"), "{lines}");
    assert_eq!(sink.list("SELECT id FROM people ORDER BY id"), ["1", "6"]);
    assert_no_secret(sink);
}

fn untraced_columns(source: &Store, sink: &Store) {
    create_people(source);
    let sort = if source.family() == Family::Postgres { "MATERIALIZED VIEW" } else { "VIEW" };
    source.sql(&format!("CREATE {sort} contacts AS SELECT id, email AS contact FROM people"));
    let file = |masks: &str| {
        let (from, to) = (source.endpoint(""), sink.endpoint(""));
        let pipeline = format!(
            "source = '{from}'\nsink = '{to}'\n[[table]]\nname = 'people'\nmask = {{ email = 'hash', code = 'hash' }}\n\
             [[table]]\nname = 'contacts'\nmask = {{ {masks} }}\n"
        );
        masked(rowferry().args(["run", &source.write_file("pipeline.toml", pipeline)]), &[])
    };
    file("").fails_naming(&["contacts", "id, contact", "keep"]);
    file("id = 'keep'").fails_naming(&["from: contact"]);
    let query =
        || copy(source, sink, "joined").args(["--query", "SELECT * FROM people JOIN contacts USING (id)"]);
    masked(query(), &["email=hash", "code=null", "id=keep"]).fails_naming(&["from: contact"]);
    assert!(sink.tables().is_empty());
    file("'*' = 'keep', contact = 'hash'").succeeds();
    assert_eq!(sink.value("SELECT COUNT(*) FROM people JOIN contacts USING (id) WHERE email = contact"), "2");
    assert_no_secret(sink);
}
