//! Types that all engines share, into tables that the user made.

use rowferry_testkit::{Engine, Family, NULL, Store, Table, Topic, Type, canonical, copy};

use crate::fixtures::{AWKWARD_TEXT, COLUMNAR};

#[rustfmt::skip]
const COLUMNS: &[(&str, Type, [&str; 3])] = &[
    ("id", Type::Integer, ["-2147483648", "0", "2147483647"]),
    ("small", Type::SmallInt, ["-32768", "0", "32767"]),
    ("big", Type::BigInt, ["-9223372036854775808", "9007199254740993", "9223372036854775807"]),
    ("price", Type::Decimal(10, 2), ["-99999999.99", "0.00", "19.90"]),
    ("wide", Type::Decimal(40, 20), ["-0.00000000000000000001", "1", "99999999999999999999.99999999999999999999"]),
    ("single", Type::Real, ["-0.5", "16777216", "0.15625"]),
    ("dbl", Type::Double, ["-1.7976931348623157e308", "0.30000000000000004", "5e-324"]),
    ("flag", Type::Boolean, ["true", "false", "true"]),
    ("code", Type::Varchar(4), ["", "007 ", "😀😀😀😀"]),
    ("bin", Type::Bytes, ["\\x", "\\x5c4e", "\\x00ff0a0d091a5c2722"]),
    ("day", Type::Date, ["1000-01-01", "2000-02-29", "9999-12-31"]),
    ("clock", Type::Time, ["00:00:00", "16:26:11.1234", "23:59:59.999999"]),
    ("moment", Type::Timestamp(6), ["1969-12-31 23:59:59.999999", "2021-03-14 02:30:00", "9999-12-31 23:59:59"]),
    ("instant", Type::Instant, [
        "1970-01-01 00:00:01+00:00", "2021-11-07 05:30:00.1234+00:00", "2038-01-19 03:14:07+00:00",
    ]),
    ("uid", Type::Uuid, [
        "00000000-0000-0000-0000-000000000000", "123e4567-e89b-12d3-a456-426614174000",
        "ffffffff-ffff-ffff-ffff-ffffffffffff",
    ]),
    ("doc", Type::Json, ["null", r#"{"a": [1, "é\n\"😀"]}"#, r#""""#]),
];

pub fn register(topic: &mut Topic) {
    let sinks = [Engine::DATABASES, Engine::PLAIN].concat();
    topic.routes("into_an_existing_table", Engine::ALL, &sinks, into_an_existing_table);
    topic.routes("awkward_text", Engine::ALL, Engine::ALL, awkward_text);
    topic.routes("awkward_text", &[Engine::Sqlite], Engine::PLAIN, awkward_text);
    topic.routes("megabyte_values", Engine::CONNECTORS, Engine::CONNECTORS, megabyte_values);
    topic.routes(
        "value_larger_than_a_packet",
        Engine::MYSQL,
        &[Engine::Postgres],
        value_larger_than_a_packet,
    );
    topic.routes("hundreds_of_columns", Engine::CONNECTORS, Engine::CONNECTORS, hundreds_of_columns);
    topic.routes("into_an_existing_table", COLUMNAR, &Engine::CONNECTORS[..3], into_an_existing_table);
    topic.routes("awkward_text", COLUMNAR, COLUMNAR, awkward_text);
    topic.routes("megabyte_values", COLUMNAR, COLUMNAR, megabyte_values);
    topic.routes("hundreds_of_columns", COLUMNAR, COLUMNAR, hundreds_of_columns);
    topic.routes("text_forms", Engine::SERVERS, &[Engine::Csv], text_forms);
    topic.routes("sqlite_functions_read_the_values", Engine::SERVERS, &[Engine::Sqlite], sqlite_functions);
    topic.routes("database_settings_change_nothing", Engine::POSTGRES, &[Engine::Csv], hostile_settings);
}

/// A column of each shared type, with three rows of values and one of NULLs.
pub fn portable() -> Table {
    let columns: Vec<_> = COLUMNS.iter().map(|column| (column.0, column.1)).collect();
    let nulls = std::iter::once("1").chain(std::iter::repeat_n(NULL, COLUMNS.len() - 1));
    Table::new("portable", &columns)
        .keyed(&["id"])
        .with((0..3).map(|row| COLUMNS.iter().map(move |column| column.2[row])))
        .with([nulls])
}

fn into_an_existing_table(source: &Store, sink: &Store) {
    source.create(&portable());
    sink.create(&portable().emptied());
    copy(source, sink, "portable").succeeds();
    sink.assert_holds(&portable());

    // A merge has statements of its own for every type.
    sink.sql(
        "UPDATE portable SET small = 1, dbl = NULL, bin = NULL, instant = NULL, doc = NULL WHERE id <> 0",
    );
    sink.sql("DELETE FROM portable WHERE id = 0");
    copy(source, sink, "portable").mode("incremental").succeeds();
    sink.assert_holds(&portable());
}

fn awkward_text(source: &Store, sink: &Store) {
    let mut values = AWKWARD_TEXT.to_vec();
    if source.family() != Family::Postgres && sink.family() != Family::Postgres {
        values.push("before\0after");
    }
    // Each value comes first and last in a record.
    let table = Table::new("awkward", &[("head", Type::Text), ("tail", Type::Text)])
        .with(values.iter().map(|value| [value, value]))
        .with([[NULL, NULL]]);
    source.create(&table);
    copy(source, sink, "awkward").succeeds();
    sink.assert_holds(&table);
}

fn megabyte_values(source: &Store, sink: &Store) {
    let every_byte: Vec<u8> = (0..=255).collect();
    let bytes = format!("\\x{}", canonical::hex(&every_byte).repeat(4100));
    let text = "line \"é\"\n😀\\,".repeat(70_000);
    let table = Table::new("large", &[("id", Type::Integer), ("body", Type::Text), ("bin", Type::Bytes)])
        .keyed(&["id"])
        .with([["1", "before", "\\x01"], ["2", &text, &bytes], ["3", "after", NULL]]);
    source.create(&table);
    copy(source, sink, "large").succeeds();
    sink.assert_holds(&table);
}

/// MySQL splits a row of 16 MiB or more over several packets, and no batch is meant to be that large.
fn value_larger_than_a_packet(source: &Store, sink: &Store) {
    source.sql(
        "CREATE TABLE huge (id INT PRIMARY KEY, bin LONGBLOB); \
         INSERT INTO huge VALUES (1, REPEAT(UNHEX(SHA2('a', 256)), 550000)), (2, 'after')",
    );
    let digest = "SELECT SHA2(bin, 256) FROM huge ORDER BY id";
    let original = source.list(digest);
    copy(source, sink, "huge").succeeds();
    assert_eq!(sink.list("SELECT encode(sha256(bin), 'hex') FROM huge ORDER BY id"), original);

    source.sql("TRUNCATE huge");
    copy(sink, source, "huge").succeeds();
    assert_eq!(source.list(digest), original);
}

/// As created naively, these columns would pass MySQL's limit on the size of a row.
fn hundreds_of_columns(source: &Store, sink: &Store) {
    let names: Vec<_> = (0..300).map(|position| format!("c{position}")).collect();
    let text = if source.family() == Family::MySql { Type::Text } else { Type::Varchar(200) };
    let kind = |position: usize| if position.is_multiple_of(2) { Type::BigInt } else { text };
    let columns: Vec<_> =
        names.iter().enumerate().map(|(position, name)| (name.as_str(), kind(position))).collect();
    let cell = |row: usize, position: usize| match position % 2 {
        _ if (row + position).is_multiple_of(7) => NULL.to_string(),
        0 => (row * 1000 + position).to_string(),
        _ => format!("{row} of {position}"),
    };
    let table = Table::new("wide", &columns)
        .with((0..200).map(|row| (0..300).map(move |position| cell(row, position))));
    source.create(&table);
    copy(source, sink, "wide").succeeds();
    sink.assert_holds(&table);
}

fn text_forms(source: &Store, sink: &Store) {
    source.create(&portable());
    copy(source, sink, "portable")
        .args(["--columns", "price,code,bin,day,clock,instant", "--where", "id = 0"])
        .succeeds();
    let fields = ["0.00", "007 ", "\\x5c4e", "2000-02-29", "16:26:11.1234", "2021-11-07 05:30:00.1234+00:00"];
    assert_eq!(sink.read("portable").cells, [fields]);
}

fn sqlite_functions(source: &Store, sink: &Store) {
    source.create(&portable());
    copy(source, sink, "portable").succeeds();
    let values = sink.list(
        "SELECT date(day, '+1 day'), time(clock), datetime(moment), unixepoch(instant), doc ->> '$.a[0]', \
                typeof(big), typeof(dbl), typeof(bin), NOT flag, price + 1 = 1, wide + 1 = 2 \
         FROM portable WHERE id = 0",
    );
    let expected = ["2000-03-01", "16:26:11", "2021-03-14 02:30:00", "1636263000", "1"];
    assert_eq!(values, [&expected[..], &["integer", "real", "blob", "1", "1", "1"]].concat());
}

fn hostile_settings(source: &Store, sink: &Store) {
    source.create(&portable());
    let settings = [
        "datestyle = 'SQL, DMY'",
        "timezone = 'Pacific/Chatham'",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "client_encoding = LATIN1",
        "standard_conforming_strings = off",
        "intervalstyle = sql_standard",
    ];
    let database = source.address().database;
    source.sql(&settings.map(|setting| format!("ALTER DATABASE {database} SET {setting};")).concat());
    copy(source, sink, "portable").succeeds();
    sink.assert_holds(&portable());
    copy(sink, source, "portable").mode("complete").succeeds();
    source.assert_holds(&portable());
}
