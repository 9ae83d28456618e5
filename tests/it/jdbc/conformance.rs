//! What every sink must do, run on the stand-ins for Db2 and Teradata, and on the URL in `ROWFERRY_TEST_JDBC`.

use std::process::Command;

use rowferry_testkit::{Need, Run, Store, Topic, rowferry};

use super::embedded::{self, Embedded, Product};
use super::{POSTGRES, jars, lines};

const MODES: [(&str, &str); 6] = [
    ("complete", "1|A,2|b ,4|e"),
    ("complete-atomic", "1|A,2|b ,4|e"),
    ("incremental", "1|A,2|b ,3|c,4|e"),
    ("overwrite", "1|A,2|b ,3|c,4|e"),
    ("missing", "1|a,2|b,3|c,4|e"),
    ("mirror", "1|A,2|b ,4|e"),
];

pub fn register(topic: &mut Topic) {
    topic.each("stand_in::db2", POSTGRES, |postgres| {
        let db2 = Database::stand_in("jdbc:db2://db:50000/shop", postgres);
        db2.conforms();
        db2.was_asked(&["\"WORD\" VARCHAR(20)", "\"YES\" SMALLINT", "VARCHAR(1020)", "MERGE INTO"]);
    });
    topic.each("stand_in::db2_values", POSTGRES, db2_gives_the_hour_24_and_text_that_cannot_be_decoded);
    topic.each("stand_in::db2_truncation", POSTGRES, db2_is_not_followed_past_a_truncation_unasked);
    embedded::each(topic, "edge_values_come_back_or_are_refused", |db, postgres| {
        let refused = edge_values(&db.url, &format!("{}/*", jars()), postgres);
        let (gap, midnight) = ("'1582-10-10' as date", "'24:00:00' as time");
        assert_eq!(refused, db.pick([&[midnight][..], &[gap, midnight], &[gap]]));
    });
    topic.each("h2_gets_indexes_and_comments", POSTGRES, h2_gets_indexes_and_comments);
    topic.each("stand_in::db2_for_i", POSTGRES, db2_for_i_is_read_in_slices_under_locks);
    topic.each("stand_in::teradata", POSTGRES, teradata_takes_large_tables_by_fast_load);
    topic.each("stand_in::denodo", POSTGRES, denodo_is_only_a_source);
    if let Ok(url) = std::env::var("ROWFERRY_TEST_JDBC") {
        topic.each("supplied", POSTGRES, move |postgres| {
            let class_path = std::env::var("CLASSPATH").unwrap_or_else(|_| format!("{}/*", jars()));
            check(&url, &class_path, postgres);
            println!("refused: {:#?}", edge_values(&url, &class_path, postgres));
        });
    }
}

pub fn check(url: &str, class_path: &str, postgres: &Store) {
    Database { url: url.to_owned(), class_path: class_path.to_owned(), driver: None, postgres }.conforms();
}

/// Returns the values that the database cannot hold.
fn edge_values(url: &str, class_path: &str, postgres: &Store) -> Vec<String> {
    crate::types::supplied::there_and_back(postgres, url, |source, sink| {
        rowferry().with_java().env("CLASSPATH", class_path).args(["copy", source, sink])
    })
}

struct Database<'a> {
    url: String,
    class_path: String,
    driver: Option<&'static str>,
    postgres: &'a Store,
}

impl<'a> Database<'a> {
    fn stand_in(url: &str, postgres: &'a Store) -> Self {
        let (source, jar) =
            (postgres.write_file("StandIn.java", include_str!("StandIn.java")), format!("{}/h2.jar", jars()));
        let mut javac = Command::new(Need::java_home().expect("a JDK").join("bin/javac"));
        javac.args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all,-path", "-Werror", "-cp", &jar, &source]);
        assert!(javac.status().expect("the compiler starts").success());
        Self {
            url: url.to_owned(),
            class_path: format!("{jar}:{}", postgres.path("")),
            driver: Some("StandIn"),
            postgres,
        }
    }

    fn equipped(&self) -> Run {
        let h2 = format!("jdbc:h2:{};MODE=DB2", self.postgres.path("h2"));
        let run = rowferry().with_java().env("CLASSPATH", &self.class_path);
        run.env("STAND_IN_URL", &h2).env("STAND_IN_LOG", &self.postgres.path("asked"))
    }

    fn write(&self, command: &str) -> Run {
        let driver = self.driver.map(|class| format!("--sink-driver={class}"));
        self.equipped().args([command, &self.postgres.endpoint(""), &self.url]).args(driver)
    }

    fn read(&self, into: &Store) -> Run {
        let driver = self.driver.map(|class| format!("--source-driver={class}"));
        self.equipped().args(["copy", &self.url, &into.endpoint("")]).args(driver)
    }

    #[track_caller]
    fn was_asked(&self, texts: &[&str]) {
        let asked = self.postgres.read_file("asked");
        texts.iter().for_each(|text| assert!(asked.contains(text), "no {text} in:\n{asked:.3000}"));
    }

    /// Creates tables, changes them in each mode, verifies, and has PostgreSQL judge what comes back.
    fn conforms(&self) {
        let (postgres, back) = (self.postgres, Store::new(POSTGRES[0]));
        let table = |mode: &str| format!("rowferry_{}", mode.replace('-', "_"));
        postgres.sql(
            "CREATE TABLE rowferry_types (name text PRIMARY KEY, yes bool, big int8, exact numeric(31,5), wide numeric(70),
               ratio float8, story text, bytes bytea, day date, clock time(0), stamp timestamp);
             INSERT INTO rowferry_types VALUES
               ('it''s', true, -9223372036854775808, -12345678901234567890123456.00001, 1e69, 1e300, 'é😀 ', '\\x00ff',
                '1583-01-01', '23:59:59', '2021-03-14 02:30:00.000001'),
               ('zero', false, 0, 0, 0, 0, '', '', '9999-12-31', '00:00', '0001-01-01'),
               ('none', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)",
        );
        let names = MODES.map(|(mode, _)| table(mode));
        let for_each = |script: &dyn Fn(&str) -> String| {
            postgres.sql(&names.each_ref().map(|name| script(name)).concat())
        };
        for_each(&|name| {
            format!(
                "CREATE TABLE {name} (id int PRIMARY KEY, word varchar(5)); INSERT INTO {name} VALUES (1, 'a'), (2, 'b'), (3, 'c');"
            )
        });
        self.write("copy").args(["--table", "rowferry_*", "--mode", "complete"]).succeeds();
        for_each(&|name| {
            format!("DELETE FROM {name}; INSERT INTO {name} VALUES (1, 'A'), (2, 'b '), (4, 'e');")
        });
        let mut file = format!("source = {:?}\nsink = {:?}\n", postgres.endpoint(""), self.url);
        file.extend(self.driver.map(|class| format!("sink-driver = {class:?}\n")));
        file.extend(MODES.map(|(mode, _)| format!("[[table]]\nname = {:?}\nmode = {mode:?}\n", table(mode))));
        self.equipped().args(["run", &postgres.write_file("modes.toml", file)]).succeeds();
        self.write("verify").args(["--table", "rowferry_types", "--table", "rowferry_mirror"]).succeeds();

        self.read(&back).args(["--table", "rowferry_*"]).succeeds();
        for (mode, rows) in MODES {
            assert_eq!(
                lines(&back, &format!("SELECT * FROM {} ORDER BY id", table(mode))).join(","),
                rows,
                "{mode}"
            );
        }
        let values = "SELECT name, yes::int, big, exact, wide, ratio, story, bytes, day::date, clock, stamp FROM rowferry_types ORDER BY 1";
        assert_eq!(lines(&back, values), lines(postgres, values));
    }
}

fn h2_gets_indexes_and_comments(postgres: &Store) {
    postgres.sql(
        "CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, word varchar(5)); CREATE INDEX by_word ON t (word DESC);
         COMMENT ON TABLE t IS 'it''s'",
    );
    let h2 = Embedded::new(Product::H2, postgres);
    super::run("copy", &postgres.endpoint(""), &h2.url).succeeds();
    let found = h2.sql(
        "SELECT '<' || column_name || ' ' || ordering_specification || ' ' || is_unique || '>'
           FROM information_schema.index_columns ORDER BY column_name;
         SELECT '<' || remarks || '>' FROM information_schema.tables WHERE table_name = 'T';",
    );
    assert_eq!(found, ["CODE ASC TRUE", "ID ASC TRUE", "WORD DESC FALSE", "it's"]);
}

fn db2_gives_the_hour_24_and_text_that_cannot_be_decoded(postgres: &Store) {
    let db2 = Database::stand_in("jdbc:db2://db:50000/shop", postgres);
    postgres.sql(
        "CREATE TABLE t (id int PRIMARY KEY, clock time(0), must varchar(20) NOT NULL, may varchar(20))",
    );
    let fill =
        "INSERT INTO t VALUES (1, '11:11:11', 'undecodable', 'undecodable'), (2, '00:00:00', 'a', 'b')";
    db2.write("copy").args(["--after-sql", fill]).succeeds();
    db2.read(postgres).args(["--table", "t"]).fails_naming(&["column must", "id = 1"]);
    db2.read(postgres).args(["--table", "t", "--undecodable-text", "?"]).succeeds();
    assert_eq!(lines(postgres, "SELECT * FROM t ORDER BY id"), ["1|24:00:00|?|NULL", "2|00:00:00|a|b"]);
}

fn db2_is_not_followed_past_a_truncation_unasked(postgres: &Store) {
    let db2 = Database::stand_in("jdbc:db2://db:50000/shop", postgres);
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY)");
    let catalog = "CREATE SCHEMA syscat; CREATE TABLE syscat.triggers (trigschema varchar, trigname varchar, \
                   tabschema varchar, tabname varchar, valid char, create_time timestamp)";
    db2.write("copy").args(["--after-sql", catalog]).succeeds();
    let sync = ["sync", &db2.url, &postgres.endpoint(""), "--source-driver=StandIn", "--capture=triggers"];
    db2.equipped()
        .args(sync)
        .args(["--table=t=twin", "--until-idle"])
        .fails_naming(&["TRUNCATE", "--ignore-truncation"]);
}

fn db2_for_i_is_read_in_slices_under_locks(postgres: &Store) {
    let (db2, back) = (Database::stand_in("jdbc:as400://db/shop", postgres), Store::new(POSTGRES[0]));
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, word varchar(3)); INSERT INTO t SELECT n, 'é' FROM generate_series(1, 90) n");
    db2.write("copy").args(["--after-sql", "ALTER TABLE t ALTER word CHAR(3)"]).succeeds();
    postgres.sql("INSERT INTO t VALUES (0, 'a')");
    db2.write("copy").mode("missing").succeeds();
    back.sql("CREATE TABLE t (id int, word text)");
    db2.read(&back)
        .args(["--table", "t", "--locking", "all-tables", "--slice-rows", "30", "-j", "2", "--trim-padding"])
        .succeeds();
    assert_eq!(lines(&back, "SELECT count(*), sum(id), max(word) FROM t"), ["91|4095|é"]);
    db2.was_asked(&[
        "date format=iso",
        "true autocommit=true",
        "CCSID 1208",
        "IN SHARE MODE",
        "\"ID\" >= 68",
    ]);
}

fn teradata_takes_large_tables_by_fast_load(postgres: &Store) {
    let teradata = Database::stand_in("jdbc:teradata://db/DATABASE=shop", postgres);
    teradata.conforms();
    postgres.sql("CREATE TABLE large AS SELECT n, repeat('x', 60)::varchar(60) AS word FROM generate_series(1, 100001) n; ANALYZE large");
    assert_eq!(teradata.write("copy").args(["--table", "large"]).report()["rows"], 100_001);
    teradata.was_asked(&[
        "DATABASE=shop,TMODE=ANSI,CHARSET=UTF16,COLUMN_NAME=ON,TYPE=FASTLOAD",
        "a batch of 100000\n",
        "UPDATE t FROM",
    ]);
}

fn denodo_is_only_a_source(postgres: &Store) {
    let denodo = Database::stand_in("jdbc:vdb://db:9999/shop", postgres);
    denodo.write("copy").fails_naming(&["Denodo is only a source"]);
    let query = "SELECT CAST('ab' AS VARCHAR(2)) AS word, 1.5 AS part";
    denodo.read(postgres).args(["--query", query, "--table", "t"]).succeeds();
    assert_eq!(lines(postgres, "SELECT t::text, pg_typeof(word) FROM t"), ["(ab,1.5)|text"]);
    denodo.was_asked(&["queryTimeout=0"]);
}
