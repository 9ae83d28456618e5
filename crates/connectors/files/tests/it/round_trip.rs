//! What is written reads back equal, here and in Python.

use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use rowferry_core::{Kind, Mode};

use crate::harness::{Fixture, NULL, Rows, Sink, columns, rows};

const FORMATS: [&str; 12] = [
    "DEFAULT",
    "RFC4180",
    "EXCEL",
    "TDF",
    "INFORMIX_UNLOAD",
    "INFORMIX_UNLOAD_CSV",
    "MONGODB_CSV",
    "MONGODB_TSV",
    "MYSQL",
    "ORACLE",
    "POSTGRESQL_CSV",
    "POSTGRESQL_TEXT",
];
const QUOTE_MODES: [&str; 5] = ["ALL", "ALL_NON_NULL", "NON_NUMERIC", "MINIMAL", "NONE"];
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

fn text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        ",",
        ";",
        "\t",
        "|",
        "\"",
        "'",
        "\\",
        "\r",
        "\n",
        " ",
        "#",
        "n",
        "N",
        "1",
        "é",
        "§",
        "¨",
        "þ",
        "😀",
        "\\N",
        "\\.",
        "NULL",
        "sep=;",
        "word",
        "a run of plain text that reaches from one block of the scan into the next one",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..4).prop_map(|pieces| pieces.concat())
}

fn table() -> impl Strategy<Value = Rows> {
    (1..=NAMES.len()).prop_flat_map(|width| {
        prop::collection::vec(prop::collection::vec(prop::option::weighted(0.8, text()), width), 1..12)
    })
}

fn each_text(table: &Rows, change: impl Fn(&str) -> String) -> Rows {
    table.iter().map(|row| row.iter().map(|cell| cell.as_deref().map(&change)).collect()).collect()
}

/// Appends, as that also checks how the old content is read.
fn written(name: &str, parameters: &[(&str, &str)], names: &[&str], table: &Rows) -> Fixture {
    let fixture = Fixture::named(name, parameters);
    let (first, second) = table.split_at(table.len().div_ceil(2));
    for part in [first, second] {
        fixture.write(Mode::Append, &columns(names, &[]), &part.to_vec()).unwrap();
    }
    fixture
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(12))]

    #[test]
    fn every_format_and_quote_mode(table in table(), header: bool) {
        let width = table[0].len();
        let types = vec!["VARCHAR"; width].join(",");
        for (format, mode) in FORMATS.iter().flat_map(|format| QUOTE_MODES.map(|mode| (*format, mode))) {
            let parameters = [
                ("format", format),
                ("format.quoteMode", mode),
                ("format.escape", if mode == "NONE" { "\\" } else { "" }),
                ("format.firstRecordAsHeader", if header { "true" } else { "false" }),
                ("columns.types", &types),
            ];
            let drops_blanks = format == "ORACLE" || format == "TDF" && mode == "NONE";
            let table = each_text(&table, |text| if drops_blanks { text.trim() } else { text }.to_owned());
            let fixture = written("t.csv", &parameters, &NAMES[..width], &table);
            prop_assert_eq!(fixture.read(Sink::Untyped).unwrap().rows, table, "{} {}: {:?}", format, mode, fixture.text());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn symbols_of_several_bytes_and_a_null_text(table in table(), mode in prop::sample::select(&QUOTE_MODES[..])) {
        let parameters = [
            ("format", "RFC4180"),
            ("format.delimiter", "§"),
            ("format.quote", "þ"),
            ("format.escape", "¨"),
            ("format.nullString", "NULL"),
            ("format.quoteMode", mode),
        ];
        let fixture = written("t.csv", &parameters, &NAMES[..table[0].len()], &table);
        prop_assert_eq!(fixture.read(Sink::Untyped).unwrap().rows, table, "{:?}", fixture.text());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn our_own_output_needs_no_options(
        table in table(),
        names in prop::collection::vec(text(), 4),
        name in prop::sample::select(&["t.csv", "t.tsv", "t.csv.gz", "t.csv.zst"][..]),
        parameter in prop::sample::select(&[
            ("encoding", "utf-8"),
            ("encoding", "utf-16be"),
            ("format.firstRecordAsHeader", "false"),
            ("format.nullString", "NULL"),
        ][..]),
    ) {
        let names: Vec<String> = names.iter().zip(NAMES).map(|(odd, name)| format!("{odd}{name}")).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).take(table[0].len()).collect();
        let read = written(name, &[parameter], &names, &table).read(Sink::Untyped).unwrap();
        if parameter.1 != "false" {
            prop_assert_eq!(read.names(), names);
        }
        prop_assert_eq!(read.rows, table);
    }
}

#[test]
fn python_reads_our_output_and_we_read_its() {
    const SCRIPT: &str = "
import csv, sys
with open(sys.argv[1], newline='', encoding='utf-8') as file:
    rows = list(csv.reader(file, strict=True))
for row in rows[1:]:
    print(' '.join(cell.encode().hex() for cell in row))
with open(sys.argv[1], 'w', newline='', encoding='utf-8') as file:
    csv.writer(file, delimiter=';').writerows(rows)
";
    let strategy = prop::collection::vec(prop::collection::vec(prop::option::of(text()), 4), 2000);
    let table: Rows = strategy.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let fixture = written("t.csv", &[], &NAMES, &table);
    let python =
        Command::new("python3").args(["-c", SCRIPT]).arg(&fixture.path).output().expect("python3 runs");
    assert!(python.status.success(), "{}", String::from_utf8_lossy(&python.stderr));

    let hex = |cell: &Option<String>| {
        cell.iter().flat_map(|text| text.bytes()).map(|byte| format!("{byte:02x}")).collect()
    };
    let expected: Vec<String> =
        table.iter().map(|row| row.iter().map(hex).collect::<Vec<String>>().join(" ")).collect();
    assert_eq!(String::from_utf8(python.stdout).unwrap().lines().collect::<Vec<_>>(), expected);

    // Python knows no NULL, and writes empty text without quotes.
    let emptied =
        |row: Vec<Option<String>>| row.into_iter().map(|cell| cell.filter(|text| !text.is_empty())).collect();
    assert_eq!(fixture.read(Sink::Untyped).unwrap().rows, table.into_iter().map(emptied).collect::<Rows>());
}

#[test]
fn typed_values_get_their_types_back() {
    let kinds = [
        Kind::Bool,
        Kind::INT64,
        Kind::Decimal { precision: 15, scale: 2 },
        Kind::Float64,
        Kind::Date,
        Kind::Time { precision: 6 },
        Kind::Timestamp { precision: 6 },
        Kind::Instant { precision: 6 },
        Kind::Uuid,
    ];
    let table = rows(&[
        &[
            "true",
            "-9223372036854775808",
            "-0.50",
            "1e-300",
            "0001-01-01",
            "23:59:59.999999",
            "2024-02-29 00:00:00",
            "9999-12-31 23:59:59.5+00:00",
            "123e4567-e89b-12d3-a456-426614174000",
        ],
        &[NULL; 9],
    ]);
    for parameters in [&[][..], &[("format.delimiter", "-")], &[("format.nullString", "true")]] {
        let fixture = Fixture::named("t.csv", parameters);
        fixture
            .write(Mode::Fresh, &columns(&["a", "b", "c", "d", "e", "f", "g", "h", "i"], &kinds), &table)
            .unwrap();
        let read = fixture.read(Sink::Created).unwrap();
        assert_eq!(read.types(), kinds.each_ref().map(Kind::to_string));
        assert_eq!(read.rows, table);
    }
}

#[test]
fn one_column_is_written_as_copy_reads_it() {
    let table = rows(&[&["a;b"], &[NULL], &[""], &["\\."], &[" c "], &[NULL]]);
    let fixture = written("t.csv", &[], &["v"], &table);
    assert_eq!(fixture.text(), "v\n\"a;b\"\n\n\"\"\n\"\\.\"\n c \n\n");
    assert_eq!(fixture.read(Sink::Created).unwrap().rows, table);
}

#[test]
fn a_first_value_is_not_taken_for_a_byte_order_mark() {
    let table = rows(&[&["\u{feff}a", "b"]]);
    let fixture = written("t.csv", &[("format", "DEFAULT")], &["x", "y"], &table);
    assert_eq!(fixture.read(Sink::Untyped).unwrap().rows, table);
}

#[test]
fn names_that_look_like_values_stay_names() {
    let table = rows(&[&["1", "2"], &["3", "4"]]);
    let read = written("t.csv", &[], &["7", "2024"], &table).read(Sink::Untyped).unwrap();
    assert_eq!((read.names(), &read.rows), (vec!["7", "2024"], &table));
}
