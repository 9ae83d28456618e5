//! Column types, and dates and numbers in local spellings.

use proptest::prelude::*;
use rowferry_core::Kind;
use rowferry_core::value::Digits;

use crate::harness::{Fixture, NULL, Parameters, Sink, assert_mentions};

const MONEY: Kind = Kind::Decimal { precision: 12, scale: 3 };

/// The values beside a second column, which gives the file its delimiter.
fn column(delimiter: char, values: &[&str], parameters: Parameters<'_>) -> Fixture {
    let quoted =
        |value: &str| if value.contains(delimiter) { format!("\"{value}\"") } else { value.to_owned() };
    let lines: String = values.iter().map(|value| format!("{}{delimiter}x\n", quoted(value))).collect();
    Fixture::holding(format!("v{delimiter}w\n{lines}"), parameters)
}

fn after_many<'a>(usual: &'a str, late: &[&'a str]) -> Vec<&'a str> {
    [&[usual; 1500][..], late].concat()
}

#[test]
fn a_type_is_given_only_if_every_value_survives() {
    let cases: &[(&[&str], &str)] = &[
        (&["1", "", "-9223372036854775808"], "int64"),
        (&["1", "9223372036854775808"], "decimal(38,0)"),
        (&["1.50", "-12.25"], "decimal(15,2)"),
        (&["1.1", "1.10"], "decimal"),
        (&["1.5", "2.5e-7"], "float64"),
        (&["TRUE", "false"], "boolean"),
        (&["2024-02-29"], "date"),
        (&["2024-02-29", "2024-02-29T10:00"], "timestamp"),
        (&["2024-02-29 10:00:00Z", "2024-02-29 10:00:00+05:30"], "timestamp with time zone"),
        (&["00:00:00", "23:59:59.5"], "time"),
        (&["\\x00ff", "\\x"], "bytes"),
    ];
    for (values, expected) in cases {
        assert_eq!(column(',', values, &[]).read(Sink::Created).unwrap().types()[0], *expected, "{values:?}");
    }
}

#[test]
fn one_late_value_keeps_a_column_text() {
    let cases: &[(&str, &[&str])] = &[
        (
            "1",
            &[
                "01234",
                "+1",
                "1e5",
                "-0",
                " 2",
                "1.",
                "\"\"",
                "NaN",
                "0x1F",
                "1234567890123456789012345678901234567890",
            ],
        ),
        ("1.5e3", &["0.12345678901234567891", "1e999", "-0.0", "-0e0"]),
        ("2024-01-01", &["2023-02-29", "0000-00-00", "infinity", "2024-01-01 10:00:00Z", "20/8/21"]),
        ("2024-01-01 10:00:00Z", &["2024-01-01 10:00:00.1234567Z", "9999-12-31 23:00:00-05"]),
        ("10:00:00", &["24:00:01", "12:30", "10:00:00+02"]),
        ("true", &["yes", "1"]),
        ("123e4567-e89b-12d3-a456-426614174000", &["123E4567-E89B-12D3-A456-426614174000"]),
        ("13/01/2024", &["01/13/2024"]),
        ("1.5", &["1,5"]),
    ];
    for (usual, lates) in cases {
        for late in *lates {
            let table = column('\t', &after_many(usual, &[late]), &[]).read(Sink::Created).unwrap();
            assert_eq!(table.types()[0], "text", "{late}");
            assert_eq!(table.values()[1499..], [*usual, late.trim_matches('"')]);
        }
    }
}

#[test]
fn what_only_looks_like_a_number_stays_text() {
    for value in ["1,2", "555 123 456", "192.168.100.200", "0,123,456"] {
        assert_eq!(column(',', &[value], &[]).read(Sink::Created).unwrap().values(), [value]);
    }
}

#[test]
fn where_all_is_quoted_an_empty_field_is_null() {
    let table = Fixture::holding("\"n\"\n\"1\"\n\"\"\n", &[]).read(Sink::Created).unwrap();
    assert_eq!((table.types(), table.values()), (vec!["int64".into()], vec!["1", NULL]));
    let table = column(',', &["1", "\"\""], &[]).read(Sink::Existing(&[Kind::INT64])).unwrap();
    assert_eq!(table.values(), ["1", NULL]);
}

#[test]
fn spellings_that_the_values_prove_are_read() {
    let cases: &[(&[&str], Kind, &[&str])] = &[
        (&["01/02/2024", "25/12/2024"], Kind::Date, &["2024-02-01", "2024-12-25"]),
        (&["01/02/2024", "12/25/2024"], Kind::Date, &["2024-01-02", "2024-12-25"]),
        (
            &["2024/12/25", "1-Feb-2024", "03.03.2024"],
            Kind::Date,
            &["2024-12-25", "2024-02-01", "2024-03-03"],
        ),
        (&["25.12.2024 4:30 PM"], Kind::Timestamp { precision: 6 }, &["2024-12-25 16:30:00"]),
        (&["1.234", "0,125"], MONEY, &["1234.000", "0.125"]),
        (&["1.234", "0.125"], MONEY, &["1.234", "0.125"]),
        (&["1,234", "-1,234.125"], MONEY, &["1234.000", "-1234.125"]),
        (&["1\u{a0}234,125", "7"], MONEY, &["1234.125", "7.000"]),
    ];
    for (values, kind, expected) in cases {
        let fixture = column(';', values, &[]);
        assert_eq!(fixture.read(Sink::Created).unwrap().values(), *expected);
        assert_eq!(fixture.read(Sink::Existing(std::slice::from_ref(kind))).unwrap().values(), *expected);
        assert_eq!(fixture.read(Sink::Existing(&[Kind::TEXT])).unwrap().values(), *values);
        assert_eq!(fixture.read(Sink::Untyped).unwrap().values(), *values);
    }
}

#[test]
fn ambiguous_spellings_name_the_option() {
    for (value, kind, flag, option, expected) in [
        ("01/02/2024", Kind::Date, "--date-order", ("date.order", "mdy"), "2024-01-02"),
        ("1,234", MONEY, "--decimal-mark", ("decimal.mark", "comma"), "1.234"),
        ("1.234", MONEY, "--decimal-mark", ("decimal.mark", "point"), "1.234"),
        ("1.000", Kind::INT64, "--decimal-mark", ("decimal.mark", "comma"), "1000"),
    ] {
        let kinds = [kind];
        for sink in [|_| Sink::Created, Sink::Existing] {
            assert_mentions(&column(';', &["", value], &[]).refusal(sink(&kinds)), &["line 3", value, flag]);
            assert_eq!(column(';', &[value], &[option]).read(sink(&kinds)).unwrap().values(), [expected]);
        }
    }
    assert_eq!(column(',', &["1.234"], &[]).read(Sink::Existing(&[MONEY])).unwrap().values(), ["1.234"]);
}

#[test]
fn a_spelling_that_first_shows_late_is_settled_then() {
    let read = |delimiter, usual, late, kind| {
        column(delimiter, &after_many(usual, late), &[]).read(Sink::Existing(&[kind]))
    };
    assert_eq!(read(';', "7", &["1.234", "0,5"], MONEY).unwrap().values()[1500..], ["1234.000", "0.500"]);
    assert_eq!(read(',', "7.5", &["1,234"], MONEY).unwrap().values()[1500..], ["1234.000"]);
    assert_eq!(read(',', "", &["1/2/2024", "1/13/2024"], Kind::Date).unwrap().values()[1500], "2024-01-02");
    // The rows before it were read with a decimal point.
    assert_mentions(
        &read('\t', "1.234", &["0,5"], MONEY).unwrap_err().to_string(),
        &["line 2", "--decimal-mark"],
    );
    assert_mentions(
        read(';', "7.5", &["0,5"], MONEY).unwrap_err().message(),
        &["line 1502", "\"7.5\" on line 2"],
    );
}

#[test]
fn refusals_name_the_file_and_the_line() {
    for (value, kind, parameters) in [
        ("n/a", Kind::INT64, &[][..]),
        ("\\xZZ", Kind::BYTES, &[]),
        ("12.5", MONEY, &[("decimal.mark", "comma")]),
        ("12/25/2024", Kind::Date, &[("date.order", "dmy")]),
    ] {
        let refusal = column(',', &["", value], parameters).refusal(Sink::Existing(&[kind]));
        assert_mentions(&refusal, &["t.csv, line 3", "column v", value]);
    }
}

fn number() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &["-", "+", ".", "e", "e-", "0", "1", "50", "999999999", "9223372036854775807"];
    prop::collection::vec(prop::sample::select(PIECES), 1..5).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn an_inferred_type_holds_every_number(values in prop::collection::vec(number(), 1..3)) {
        let values: Vec<&str> = values.iter().map(String::as_str).collect();
        let table = column(',', &values, &[]).read(Sink::Created).unwrap();
        for (written, read) in values.iter().zip(table.values()) {
            let digits = Digits::parse(written.as_bytes()).zip(Digits::parse(read.as_bytes()));
            let is_same = match table.relation.columns[0].kind() {
                Kind::Text { .. } | Kind::Int { .. } => *written == read,
                // Its shortest digits may differ from the ones that it gives back at the written length.
                Kind::Float64 => written.parse::<f64>() == read.parse::<f64>(),
                _ => digits.is_some_and(|(written, read)| written.equals(&read)),
            };
            prop_assert!(is_same, "{} became {}", written, read);
        }
    }
}
