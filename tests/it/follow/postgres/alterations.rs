//! What is followed, and what calls for a new copy, whether the stream is far behind the catalog or not.

use rowferry_testkit::{Engine, Store, Topic, catch_up};

/// The name that stands for `@`, the statements that make the table, and those that then change it.
struct Case(&'static str, &'static str, &'static str);

const PLAIN: &str = "CREATE TABLE @ (id int PRIMARY KEY, a int NOT NULL, b varchar(5)); INSERT INTO @ VALUES (1, 1, 'x'), (2, 2, 'y')";
const ROOMY: &str = "CREATE TABLE @ (id int PRIMARY KEY, a int NOT NULL, b text); INSERT INTO @ VALUES (1, 1, 'x'), (2, 2, 'y')";
const KEYLESS: &str =
    "CREATE TABLE @ (a int); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ VALUES (1), (2)";
const MOODY: &str = "CREATE TYPE @_mood AS ENUM ('sad'); CREATE TABLE @ (id int PRIMARY KEY, a @_mood); INSERT INTO @ VALUES (1, 'sad')";
/// The second partition has its columns in another order.
const PARTED: &str = "CREATE TABLE @ (id int PRIMARY KEY, a int, b int) PARTITION BY RANGE (id); \
    CREATE TABLE @_1 PARTITION OF @ FOR VALUES FROM (0) TO (10); CREATE TABLE @_2 (b int, a int, id int NOT NULL); \
    ALTER TABLE @ ATTACH PARTITION @_2 FOR VALUES FROM (10) TO (20); INSERT INTO @ VALUES (1, 2, 3), (11, 12, 13)";

#[rustfmt::skip]
const FOLLOWED: &[Case] = &[
    Case("added_last", PLAIN, "ALTER TABLE @ ADD c text NOT NULL DEFAULT 'it''s', ADD d int, ADD e int[] DEFAULT '{1,NULL}'"),
    Case("added_without_key", KEYLESS, "ALTER TABLE @ ADD c int DEFAULT 5; UPDATE @ SET a = 7 WHERE a = 1; DELETE FROM @ WHERE a = 2"),
    Case("default_changed", PLAIN, "ALTER TABLE @ ADD c numeric(4,2) DEFAULT 1.5; ALTER TABLE @ ALTER c SET DEFAULT 7; INSERT INTO @ VALUES (3, 3)"),
    Case("added_and_required", PLAIN, "ALTER TABLE @ ADD c int; INSERT INTO @ VALUES (3, 3); UPDATE @ SET c = id; ALTER TABLE @ ALTER c SET NOT NULL"),
    Case("added_and_renamed", PLAIN, "ALTER TABLE @ ADD c int DEFAULT 4; INSERT INTO @ VALUES (3, 3, 'z', 5); ALTER TABLE @ RENAME c TO d"),
    Case("dropped", PLAIN, "INSERT INTO @ VALUES (3, 3); ALTER TABLE @ DROP a; INSERT INTO @ VALUES (4, 'z')"),
    Case("dropped_and_added", PLAIN, "INSERT INTO @ VALUES (3, 3, 'z'); ALTER TABLE @ DROP b, ADD c varchar(5); INSERT INTO @ VALUES (4, 4, 'c')"),
    Case("come_and_gone", PLAIN, "ALTER TABLE @ ADD c int; UPDATE @ SET c = 1; ALTER TABLE @ DROP c; ALTER TABLE @ ADD d int; INSERT INTO @ VALUES (3, 3, 'z', 3)"),
    Case("renamed_twice", PLAIN, "ALTER TABLE @ RENAME a TO c; UPDATE @ SET c = 7 WHERE id = 1; ALTER TABLE @ RENAME c TO d; ALTER TABLE @ RENAME id TO k; DELETE FROM @ WHERE k = 2"),
    Case("widened", PLAIN, "ALTER TABLE @ ALTER b TYPE varchar(9); INSERT INTO @ VALUES (3, 3, '123456789'); ALTER TABLE @ ALTER b TYPE text; UPDATE @ SET b = repeat(b, 3)"),
    Case("null_for_a_while", PLAIN, "ALTER TABLE @ ALTER a DROP NOT NULL; INSERT INTO @ VALUES (3); UPDATE @ SET a = 3; ALTER TABLE @ ALTER a SET NOT NULL"),
    Case("label_added", MOODY, "INSERT INTO @ VALUES (2, 'sad'); ALTER TYPE @_mood ADD VALUE 'glad' BEFORE 'sad'; INSERT INTO @ VALUES (3, 'glad')"),
    Case("truncated", PLAIN, "TRUNCATE @; INSERT INTO @ VALUES (3, 3); TRUNCATE @; INSERT INTO @ VALUES (4, 4)"),
    Case("truncated_and_added", PLAIN, "ALTER TABLE @ ADD c int; INSERT INTO @ VALUES (3, 3); TRUNCATE @; INSERT INTO @ VALUES (4, 4); ALTER TABLE @ ADD d int"),
    Case("vacuumed", PLAIN, "VACUUM FULL @; INSERT INTO @ VALUES (3, 3); CLUSTER @ USING @_pkey"),
    Case("vacuumed_and_renamed", ROOMY, "ALTER TABLE @ RENAME a TO c; VACUUM FULL @"),
    Case("named_back", PLAIN, "BEGIN; ALTER TABLE @ RENAME TO away; UPDATE away SET a = 9; ALTER TABLE away RENAME TO @; COMMIT"),
    Case("identity_changed", PLAIN, "ALTER TABLE @ REPLICA IDENTITY FULL; UPDATE @ SET id = 5 WHERE id = 1; CREATE UNIQUE INDEX @_a ON @ (a); \
         ALTER TABLE @ REPLICA IDENTITY USING INDEX @_a; UPDATE @ SET id = 6 WHERE id = 2; DELETE FROM @ WHERE a = 1"),
    Case("moved", PARTED, "UPDATE @ SET id = 12 WHERE id = 1; UPDATE @ SET a = 0 WHERE id = 11"),
    Case("parts_altered", PARTED, "ALTER TABLE @ ADD c int DEFAULT 8; INSERT INTO @ VALUES (12, 1, 2, 3); ALTER TABLE @ RENAME a TO d; INSERT INTO @ VALUES (2, 4, 5, 6), (13, 7, 8, 9)"),
    Case("part_created", PARTED, "CREATE TABLE @_3 PARTITION OF @ FOR VALUES FROM (20) TO (30); INSERT INTO @ VALUES (21, 1, 2)"),
    Case("part_attached_empty", PARTED, "BEGIN; CREATE TABLE @_3 (LIKE @); ALTER TABLE @ ATTACH PARTITION @_3 FOR VALUES FROM (20) TO (30); COMMIT"),
    Case("parts_truncated", PARTED, "TRUNCATE @; INSERT INTO @ VALUES (2, 1, 2)"),
];

#[rustfmt::skip]
const COPIED: &[Case] = &[
    Case("rewritten", PLAIN, "ALTER TABLE @ ALTER a TYPE int USING a * 2"),
    Case("retyped", PLAIN, "ALTER TABLE @ ALTER a TYPE bigint; INSERT INTO @ VALUES (3, 9000000000)"),
    Case("truncated_and_rewritten", ROOMY, "TRUNCATE @; INSERT INTO @ VALUES (3, 3); ALTER TABLE @ ALTER a TYPE int USING a * 2"),
    Case("all_at_once", PLAIN, "BEGIN; TRUNCATE @; INSERT INTO @ VALUES (3, 3); ALTER TABLE @ ALTER a TYPE int USING a * 2; COMMIT"),
    Case("volatile", PLAIN, "ALTER TABLE @ ADD c float8 DEFAULT random(); INSERT INTO @ VALUES (3, 3)"),
    Case("volatile_once", ROOMY, "BEGIN; ALTER TABLE @ ADD c float8 DEFAULT random(); ALTER TABLE @ ALTER c DROP DEFAULT; COMMIT"),
    Case("label_renamed", MOODY, "ALTER TYPE @_mood RENAME VALUE 'sad' TO 'blue'"),
    Case("swapped", PLAIN, "BEGIN; CREATE TABLE new (LIKE @ INCLUDING ALL); INSERT INTO new VALUES (7, 7); ALTER TABLE @ RENAME TO @_old; \
         ALTER TABLE new RENAME TO @; COMMIT; INSERT INTO @ VALUES (8, 8); TRUNCATE @_old"),
    Case("part_attached", PARTED, "BEGIN; CREATE TABLE @_3 (LIKE @); INSERT INTO @_3 VALUES (21); ALTER TABLE @ ATTACH PARTITION @_3 FOR VALUES FROM (20) TO (30); COMMIT"),
    Case("part_detached", PARTED, "ALTER TABLE @ DETACH PARTITION @_1; INSERT INTO @_1 VALUES (5)"),
    Case("part_dropped", PARTED, "DROP TABLE @_2"),
    Case("part_truncated", PARTED, "TRUNCATE @_1"),
    Case("part_come_and_gone", PARTED, "CREATE TABLE @_3 PARTITION OF @ FOR VALUES FROM (20) TO (30); INSERT INTO @ VALUES (21); DROP TABLE @_3"),
    Case("part_unlogged", PARTED, "BEGIN; CREATE UNLOGGED TABLE @_3 PARTITION OF @ FOR VALUES FROM (20) TO (30); INSERT INTO @ VALUES (21); ALTER TABLE @_3 SET LOGGED; COMMIT"),
];

pub fn register(topic: &mut Topic) {
    for (name, cases, is_copied) in [("followed", FOLLOWED, false), ("copied", COPIED, true)] {
        for (pace, is_behind) in [("behind", true), ("step_by_step", false)] {
            let name = format!("alterations_{name}_{pace}");
            topic.routes(&name, Engine::POSTGRES, &[Engine::Postgres], move |source, sink| {
                run(source, sink, cases, is_copied, is_behind);
            });
        }
    }
}

/// Statements, of which a transaction counts as one.
fn steps(Case(name, _, statements): &Case) -> Vec<String> {
    let mut steps = vec![String::new()];
    for statement in statements.replace('@', name).split("; ") {
        let step = steps.last_mut().unwrap();
        *step += &format!("{statement};\n");
        if !step.starts_with("BEGIN") || statement == "COMMIT" {
            steps.push(String::new());
        }
    }
    steps
}

fn run(source: &Store, sink: &Store, cases: &[Case], is_copied: bool, is_behind: bool) {
    source.sql(&cases.iter().map(|case| case.1.replace('@', case.0) + ";\n").collect::<String>());
    let sync =
        || catch_up("sync", source, sink).args(cases.iter().flat_map(|case| ["--table", case.0])).report();
    sync();
    let steps: Vec<Vec<String>> = cases.iter().map(steps).collect();
    let round = |round: usize| steps.iter().filter_map(|steps| steps.get(round).cloned()).collect::<String>();
    let mut rounds: Vec<String> = (0..).map(round).take_while(|round| !round.is_empty()).collect();
    if is_behind {
        rounds = vec![rounds.concat()];
    }
    let mut copied = Vec::new();
    for round in rounds {
        source.sql(&round);
        let tables = sync()["tables"].as_object().unwrap().clone();
        copied.extend(tables.into_iter().filter(|(_, counts)| counts["copied"] != 0).map(|(name, _)| name));
    }
    for Case(name, ..) in cases {
        super::assert_same(source, sink, name);
        assert_eq!(copied.contains(&format!("public.{name}")), is_copied, "{name} among {copied:?}");
    }
}
