//! A value that does not fit stops the run, whatever the server would let through, unless its loss is allowed.

use rowferry_testkit::Engine::{
    Csv, MariaDb, MariaDbPlain, MySql, MySqlPlain, Postgres, PostgresRecent, Sqlite,
};
use rowferry_testkit::{Engine, NULL, Store, Table, Topic, Type, copy};

use crate::fixtures::{LARGE_ROW_COUNT, bulky};

/// One value in the column `victim` of the row with key 4711.
#[derive(Clone, Copy)]
struct Misfit {
    name: &'static str,
    sources: &'static [Engine],
    sinks: &'static [Engine],
    source_type: Type,
    sink_type: Type,
    value: &'static str,
    /// The kind of loss that lets it pass, and what arrives then.
    allowed: Option<(&'static str, &'static str)>,
}

const STRICT_SINKS: &[Engine] = &[Postgres, MariaDb, MySql, MariaDbPlain, MySqlPlain];

const fn misfit(name: &'static str, source_type: Type, sink_type: Type, value: &'static str) -> Misfit {
    Misfit { name, sources: &[Postgres], sinks: STRICT_SINKS, source_type, sink_type, value, allowed: None }
}

impl Misfit {
    const fn on(self, sources: &'static [Engine], sinks: &'static [Engine]) -> Self {
        Self { sources, sinks, ..self }
    }

    const fn allow(self, kind: &'static str, arrives: &'static str) -> Self {
        Self { allowed: Some((kind, arrives)), ..self }
    }
}

#[rustfmt::skip]
const MISFITS: &[Misfit] = &[
    misfit("text_too_long", Type::Text, Type::Varchar(3), "abcd").on(&[Postgres, Csv], STRICT_SINKS),
    // Both servers cut surplus blanks without complaint.
    misfit("blanks_too_long", Type::Varchar(9), Type::Varchar(3), "abc  "),
    misfit("integer_out_of_range", Type::BigInt, Type::SmallInt, "32768"),
    misfit("decimal_out_of_range", Type::Decimal(10, 2), Type::Decimal(4, 2), "100.00"),
    misfit("not_a_number", Type::Text, Type::Integer, "12 apples"),
    misfit("not_a_date", Type::Text, Type::Date, "2021-02-30"),
    misfit("time_of_day_into_a_date", Type::Timestamp(6), Type::Date, "2021-08-20 16:26:11"),
    misfit("integer_beyond_a_double", Type::BigInt, Type::Double, "9007199254740993"),
    misfit("instant_after_2038", Type::Instant, Type::Instant, "2200-01-01 00:00:00+00:00").on(&[Postgres], &[MariaDb, MySqlPlain]),
    misfit("more_decimal_digits", Type::Decimal(10, 4), Type::Decimal(10, 2), "1.2371").allow("round", "1.24"),
    misfit("fraction_into_an_integer", Type::Decimal(10, 4), Type::Integer, "2.7500").allow("round", "3"),
    misfit("narrower_float", Type::Double, Type::Real, "0.1234567890123").allow("round", "0.12345679"),
    misfit("more_second_digits", Type::Timestamp(6), Type::Timestamp(3), "2021-08-20 16:26:11.1234")
        .allow("round", "2021-08-20 16:26:11.123"),
    misfit("nul_character", Type::Text, Type::Text, "a\0b")
        .on(&[MariaDb, Sqlite, Csv], &[Postgres, PostgresRecent]).allow("strip-nul", "ab"),
    misfit("zero_date", Type::Date, Type::Date, "0000-00-00")
        .on(&[MariaDb, MySqlPlain], &[Postgres]).allow("zero-dates", NULL),
    misfit("zero_timestamp", Type::Timestamp(6), Type::Timestamp(6), "0000-00-00 00:00:00")
        .on(&[MariaDb], &[Postgres]).allow("zero-dates", NULL),
    misfit("nan", Type::Double, Type::Double, "NaN").on(&[Postgres], &[MariaDb, MySql, MySqlPlain]).allow("non-finite", NULL),
    misfit("infinite_date", Type::Date, Type::Date, "infinity").on(&[Postgres], &[MariaDb]).allow("non-finite", NULL),
];

pub fn register(topic: &mut Topic) {
    for misfit in MISFITS {
        topic.routes(misfit.name, misfit.sources, misfit.sinks, |source, sink| misfit.check(source, sink));
    }
    let mysql_family = [Engine::MYSQL, Engine::PLAIN].concat();
    let databases = [Engine::DATABASES, Engine::PLAIN].concat();
    topic.routes("null_into_a_required_column", &[Sqlite], &databases, null_into_a_required_column);
    topic.routes("character_outside_the_charset", &[Sqlite], &mysql_family, outside_the_charset);
    topic.routes("keys_that_the_sink_calls_equal", &[Sqlite], &mysql_family, colliding_keys);
    topic.routes("digits_that_sqlite_would_drop", &[Postgres], &[Sqlite], digits_that_sqlite_would_drop);
    topic.routes("allowed_zero_dates_get_a_nullable_column", &[MariaDb], &[Postgres], nullable_zero_dates);
    topic.routes("text_that_postgres_would_cut", &[Sqlite], &[Postgres], text_that_postgres_would_cut);
    topic.routes("keys_that_jsonb_would_merge", &[Sqlite], &[Postgres], keys_that_jsonb_would_merge);
    topic.routes("fields_in_another_order", &[Postgres], &[Postgres], fields_in_another_order);
    topic.routes("rows_that_a_trigger_holds_back", &[Sqlite], &[Postgres, Sqlite], held_back_by_a_trigger);
    topic.routes("an_update_that_a_trigger_cancels", &[Sqlite], &[Postgres, Sqlite], cancelled_update);
    topic.routes(
        "an_old_value_that_a_trigger_keeps",
        &[Sqlite],
        &[Postgres, MariaDb, MySql, Sqlite],
        kept_value,
    );
    topic.routes("rows_that_a_rule_or_a_partition_drops", &[Sqlite], &[Postgres], dropped_out_of_sight);
    topic.routes("failing_query_blames_the_source", &[Postgres], &[Sqlite], failing_query);
    topic.routes("last_row_of_a_large_table", &[Postgres], &[Postgres, MariaDb, MySqlPlain], last_row);
}

fn keys_that_jsonb_would_merge(source: &Store, sink: &Store) {
    source
        .create(&victims(Type::Text, &[["1", r#"{"a": {"a": 1}}"#], ["4711", r#"[{"a": 1, "\u0061": 2}]"#]]));
    sink.sql("CREATE TABLE misfits (id int PRIMARY KEY, victim jsonb)");
    copy(source, sink, "misfits").fails_naming(&["victim", "4711", "repeats a key"]);
    copy(source, sink, "misfits").args(["--where", "id = 1"]).succeeds();
    assert_eq!(sink.list("SELECT victim FROM misfits"), [r#"{"a": {"a": 1}}"#]);
}

fn victims(kind: Type, rows: &[[&str; 2]]) -> Table {
    Table::new("misfits", &[("id", Type::Integer), ("victim", kind)])
        .keyed(&["id"])
        .with(rows.iter().copied())
}

impl Misfit {
    fn check(&self, source: &Store, sink: &Store) {
        source.create(&victims(self.source_type, &[["1", NULL], ["4711", self.value]]));
        let old = victims(self.sink_type, &[["9", NULL]]);
        sink.create(&old);
        let run = |mode| copy(source, sink, "misfits").mode(mode);

        // A file has no key, so its row is named by line or by the sink's key.
        let named: &[&str] = if source.engine == Csv { &["victim"] } else { &["misfits", "victim", "4711"] };
        for mode in ["complete", "incremental"] {
            let outcome = run(mode).fails_naming(named);
            if let Some((kind, _)) = self.allowed {
                outcome.naming(&["--allow", kind]);
            }
        }
        sink.assert_holds(&old);

        let Some((kind, arrives)) = self.allowed else { return };
        run("complete").args(["--allow", &format!("{kind}:id")]).fails_naming(named);
        for allowance in [kind.to_string(), format!("{kind}:victim")] {
            let report = run("complete").args(["--allow", &allowance]).report();
            let counted = serde_json::json!([{ "column": "victim", "kind": kind, "count": 1 }]);
            assert_eq!(report["tables"][0]["adjusted"], counted);
        }
        sink.assert_holds(&victims(self.sink_type, &[["1", NULL], ["4711", arrives]]));
    }
}

fn null_into_a_required_column(source: &Store, sink: &Store) {
    source.create(&victims(Type::Integer, &[["1", "1"], ["4711", NULL]]));
    sink.sql("CREATE TABLE misfits (id INTEGER PRIMARY KEY, victim INTEGER NOT NULL DEFAULT 5)");
    copy(source, sink, "misfits").fails_naming(&["victim", "4711"]);
    sink.assert_holds(&victims(Type::Integer, &[]));
}

fn outside_the_charset(source: &Store, sink: &Store) {
    source.create(&victims(Type::Text, &[["1", "café €"], ["4711", "😀"]]));
    for charset in ["latin1", "utf8mb3"] {
        sink.sql(&format!("DROP TABLE IF EXISTS misfits; CREATE TABLE misfits (id INT PRIMARY KEY, victim TEXT CHARSET {charset})"));
        copy(source, sink, "misfits").fails_naming(&["victim"]);
        sink.assert_holds(&victims(Type::Text, &[]));
        copy(source, sink, "misfits").args(["--where", "id = 1"]).succeeds();
        sink.assert_holds(&victims(Type::Text, &[["1", "café €"]]));
    }
}

fn colliding_keys(source: &Store, sink: &Store) {
    let codes = Table::new("codes", &[("code", Type::Text)]).keyed(&["code"]);
    source.create(&codes.clone().with([["twin"], ["TWIN"]]));
    sink.sql("CREATE TABLE codes (code VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)");
    for mode in ["append", "complete", "complete-atomic", "incremental"] {
        copy(source, sink, "codes").mode(mode).fails_naming(&["twin"]);
        sink.assert_holds(&codes);
    }
}

/// A NUMERIC column of SQLite turns a number that is no 64-bit integer into a float.
fn digits_that_sqlite_would_drop(source: &Store, sink: &Store) {
    let table = victims(Type::Decimal(30, 10), &[["4711", "12345678901234567890.0123456789"]]);
    source.create(&table);
    sink.sql("CREATE TABLE misfits (id INTEGER PRIMARY KEY, victim NUMERIC)");
    copy(source, sink, "misfits").fails_naming(&["victim", "4711"]);
    sink.assert_holds(&table.emptied());
}

fn nullable_zero_dates(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE misfits (id INT PRIMARY KEY, victim DATE NOT NULL); \
         INSERT INTO misfits VALUES (1, '0001-01-01'), (4711, '0000-00-00')",
    );
    copy(source, sink, "misfits").fails_naming(&["victim", "4711", "zero-dates"]);
    assert!(sink.tables().is_empty(), "a copy that failed left its table");
    copy(source, sink, "misfits").args(["--allow", "round,zero-dates"]).succeeds();
    sink.assert_holds(&victims(Type::Date, &[["1", "0001-01-01"], ["4711", NULL]]));
}

fn text_that_postgres_would_cut(source: &Store, sink: &Store) {
    source.create(&victims(Type::Text, &[["4711", NULL]]));
    sink.sql("CREATE DOMAIN price AS numeric(10,2); CREATE TYPE item AS (note text, cost price, tags varchar(2)[]);
         CREATE TYPE prices AS RANGE (subtype = price)");
    for (sink_type, fits, too_much) in [
        ("\"char\"", "2", "200"),
        ("price[]", "{1.23}", "{1.2345}"),
        ("real[]", "{0.1}", "{0.123456789012}"),
        ("float8[]", "{0.1,NaN,9.007199254740992e+15}", "{9007199254740993}"),
        ("time[]", "{10:00:00}", r#"{"2020-01-01 10:00:00"}"#),
        ("timetz", "10:00:00-02", "2020-01-01 10:00:00-02"),
        ("money[]", "{$1.23}", "{1.234}"),
        ("varchar(2)[]", r#"{"a ",NULL}"#, r#"{"ab "}"#),
        ("timestamp[]", r#"{"2020-01-01 10:00:00"}"#, r#"{"2020-01-01 10:00:00+02"}"#),
        ("tsrange", r#"["2020-01-01 10:00:00",)"#, r#"["2020-01-01 10:00:00-01",)"#),
        ("datemultirange", "{[2020-01-01,)}", "{[2020-01-01 10:00,)}"),
        ("prices", "[1.23,2.00)", "[1.234,2)"),
        ("item", r#"("1.234, or so",1.23,{ab})"#, "(a,1.234,{ab})"),
        ("item[]", r#"{"(,,{ab})"}"#, r#"{"(,,\"{\"\"ab \"\"}\")"}"#),
        ("daterange", "[2020-01-01,2020-01-03)", "[2020-01-01 10:00,2020-01-03)"),
    ] {
        sink.sql(&format!(
            "DROP TABLE IF EXISTS misfits; CREATE TABLE misfits (id int PRIMARY KEY, victim {sink_type})"
        ));
        source.sql(&format!("UPDATE misfits SET victim = '{too_much}'"));
        copy(source, sink, "misfits").fails_naming(&["victim", "4711"]);
        source.sql(&format!("UPDATE misfits SET victim = '{fits}'"));
        copy(source, sink, "misfits").succeeds();
        sink.sql("ALTER TABLE misfits ALTER victim TYPE text");
        sink.assert_holds(&victims(Type::Text, &[["4711", fits]]));
    }
}

fn fields_in_another_order(source: &Store, sink: &Store) {
    sink.sql("CREATE TYPE pair AS (b int, a int)");
    source.sql("CREATE TYPE pair AS (a int, b int)");
    for (own, value) in [("pair", "(1,2)"), ("pair[]", r#"{"(1,2)"}"#)] {
        let create = format!("CREATE TABLE misfits (id int PRIMARY KEY, victim {own})");
        source.sql(&format!("{create}; INSERT INTO misfits VALUES (4711, '{value}')"));
        copy(source, sink, "misfits").fails_naming(&["victim", "another order"]);
        sink.sql(&create);
        copy(source, sink, "misfits").fails_naming(&["victim", "another order"]);
        for store in [source, sink] {
            store.sql("DROP TABLE misfits");
        }
    }
}

const DROP_ROW: &str =
    "CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'";

/// The end of a trigger's definition.
pub fn dropping_rows(sink: &Store) -> &'static str {
    if sink.engine == Sqlite {
        return "BEGIN SELECT RAISE(IGNORE); END";
    }
    sink.sql(DROP_ROW);
    "EXECUTE FUNCTION drop_row()"
}

fn cancelled_update(source: &Store, sink: &Store) {
    let (new, old) = ([["1", "1"], ["4711", "2"]], victims(Type::Integer, &[["1", "0"], ["4711", "0"]]));
    source.create(&victims(Type::Integer, &new));
    sink.create(&old);
    let action = dropping_rows(sink);
    sink.sql(&format!(
        "CREATE TRIGGER keep BEFORE UPDATE ON misfits FOR EACH ROW WHEN (new.id = 4711) {action}"
    ));
    for mode in ["incremental", "overwrite", "mirror"] {
        copy(source, sink, "misfits").mode(mode).fails_naming(&["cancelled an update", "4711"]);
        sink.assert_holds(&old);
    }
    // An overwrite updates equal rows too, and it does no harm if that is cancelled.
    source.sql("UPDATE misfits SET victim = 0 WHERE id = 4711");
    sink.sql("ALTER TABLE misfits ADD own integer");
    copy(source, sink, "misfits").mode("overwrite").succeeds();
    assert_eq!(sink.list("SELECT victim FROM misfits ORDER BY id"), ["1", "0"]);
}

fn kept_value(source: &Store, sink: &Store) {
    let table = "CREATE TABLE t (id integer PRIMARY KEY, name varchar(9), kept integer, day date, stamp timestamp NULL)";
    source
        .sql(&format!("{table}; INSERT INTO t VALUES (4711, 'new', 2, '2020-01-01', '2020-01-01 00:00:00')"));
    sink.sql(&format!("{table}; INSERT INTO t VALUES (4711, 'old', NULL, NULL, NULL)"));
    sink.sql(match sink.engine {
        Postgres => {
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS \
             'BEGIN new.kept = old.kept; new.day = CURRENT_DATE; new.stamp = now(); RETURN new; END'; \
             CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION keep()"
        }
        Sqlite => {
            "CREATE TRIGGER keep AFTER UPDATE ON t BEGIN \
             UPDATE t SET kept = old.kept, day = CURRENT_DATE, stamp = CURRENT_TIMESTAMP; END"
        }
        _ => {
            "CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW \
             SET new.kept = old.kept, new.day = CURRENT_DATE, new.stamp = now()"
        }
    });
    let words = ["kept an old value", "id = 4711", "column = kept", "--trust-triggers"];
    for mode in ["incremental", "overwrite", "mirror"] {
        copy(source, sink, "t").mode(mode).fails_naming(&words);
    }
    copy(source, sink, "t").mode("incremental").args(["--on-error=skip-row"]).finish().exited(3);
    if Engine::MYSQL.contains(&sink.engine) {
        let rights = "GRANT SELECT, INSERT, UPDATE ON t TO @; GRANT CREATE TEMPORARY TABLES ON * TO @";
        let loader = crate::rights::user_with(sink, rights);
        crate::rights::load(source, &loader, "incremental").fails_naming(&words);
    }
    assert_eq!(sink.value("SELECT name FROM t"), "old");
    copy(source, sink, "t").mode("incremental").args(["--trust-triggers"]).succeeds();
    assert_eq!(sink.value("SELECT name FROM t WHERE kept IS NULL"), "new");
    sink.sql("UPDATE t SET name = 'old'");
    // The second time, the trigger's date is the old one.
    for _ in 0..2 {
        copy(source, sink, "t").mode("incremental").args(["--exclude-column=kept"]).succeeds();
    }
    assert_eq!(sink.value("SELECT name FROM t"), "new");
}

fn held_back_by_a_trigger(source: &Store, sink: &Store) {
    source.create(&victims(Type::Integer, &[["1", "1"], ["4711", "2"]]));
    let old = victims(Type::Integer, &[["9", "0"]]);
    sink.create(&old);
    let action = dropping_rows(sink);
    sink.sql(&format!("CREATE TRIGGER keep BEFORE DELETE ON misfits FOR EACH ROW {action}"));
    copy(source, sink, "misfits").mode("complete-atomic").fails_naming(&["trigger", "old rows"]);
    sink.sql(&format!(
        "CREATE TRIGGER skip BEFORE INSERT ON misfits FOR EACH ROW WHEN (new.id = 4711) {action}"
    ));
    copy(source, sink, "misfits").mode("incremental").fails_naming(&["trigger", "4711"]);
    sink.assert_holds(&old);
}

fn dropped_out_of_sight(source: &Store, sink: &Store) {
    source.create(&victims(Type::Integer, &[["4711", "2"]]));
    sink.sql(&format!(
        "{DROP_ROW}; CREATE TABLE misfits (id int PRIMARY KEY, victim int) PARTITION BY RANGE (id); \
         CREATE TABLE rest PARTITION OF misfits DEFAULT; INSERT INTO misfits VALUES (9, 0); \
         CREATE RULE skip AS ON INSERT TO misfits DO INSTEAD NOTHING"
    ));
    copy(source, sink, "misfits").mode("incremental").fails_naming(&["rule", "4711"]);
    sink.sql("DROP RULE skip ON misfits; CREATE TRIGGER skip BEFORE INSERT ON rest FOR EACH ROW EXECUTE FUNCTION drop_row()");
    copy(source, sink, "misfits").mode("incremental").fails_naming(&["trigger", "4711"]);
}

fn failing_query(source: &Store, sink: &Store) {
    source.create(&victims(Type::Integer, &[["4711", "0"]]));
    copy(source, sink, "misfits")
        .args(["--where", "1 / victim = 1"])
        .fails_naming(&["source: division by zero"]);
}

/// By then other writers have loaded most of the table.
fn last_row(source: &Store, sink: &Store) {
    source.create(&bulky(1..=LARGE_ROW_COUNT));
    source.sql("ALTER TABLE bulky ALTER filler TYPE text; INSERT INTO bulky VALUES (47110, repeat('x', 1001)); ANALYZE");
    let empty = bulky(1..=1).emptied();
    sink.create(&empty);
    let schema = sink.schema();
    copy(source, sink, "bulky").args(["-j", "4"]).fails_naming(&["filler", "47110"]);
    sink.assert_holds(&empty);

    let old = empty.with([["0", "old"]]);
    sink.insert(&old);
    for mode in ["complete", "append"] {
        copy(source, sink, "bulky").args(["-j", "4"]).mode(mode).fails_naming(&["filler", "47110"]);
        sink.assert_holds(&old);
    }
    sink.assert_schema(&schema);
}
