//! Text files with mistakes anywhere in them are read or refused, and never end in a panic.

use proptest::prelude::*;
use rowferry_core::Kind;
use rowferry_testkit::mutated;

use crate::harness::{Fixture, Sink};

const TABLES: &[&str] = &[
    "id,name,price,day,at,ok\r\n1,\"A, \"\"b\"\"\",1.50,2024-01-31,2024-01-31 10:00:00.5+02:00,true\r\n2,\"x\ny\",-2e3,,,f\r\n",
    "\u{feff}sep=;\nReport\n\nid;amount;day;time\n1;1.234,50;31.01.2024;23:59:59\n2;(3,00);01.02.2024;00:00\n;;;\n",
    "id\tnote\tday\n1\t\\N\t1/31/2024 3:04 PM\n2\ta\\tb\t12/1/2024 11:00 AM\n\\.\n",
    "1|'a'|Jan 5, 2024|\\x00ff|123e4567-e89b-12d3-a456-426614174000\n2|'b'|Feb 29, 2024||\n",
];
const DOCUMENTS: &[&str] = &[
    "{\"id\":1,\"name\":\"a\\u00e9\\ud83d\\ude00\",\"n\":-1.5e3,\"tags\":[1,{\"a\":null}]}\n{\"id\":2,\"day\":\"2024-01-31\"}\n",
    "[{\"id\": 1, \"ok\": true},\n {\"id\": 2, \"at\": \"2024-01-31T10:00:00Z\"}]",
];
const PARAMETERS: &[&[(&str, &str)]] =
    &[&[], &[("format", "MYSQL")], &[("format", "RFC4180"), ("format.trim", "true")]];

/// Types are inferred from every value, so they cannot change how many rows there are.
fn is_read_or_refused(fixture: &Fixture) -> Result<(), TestCaseError> {
    let kinds =
        [Kind::Int { bits: 32, signed: true }, Kind::Numeric, Kind::Date, Kind::Timestamp { precision: 6 }];
    let [typed, untyped, _] =
        [Sink::Created, Sink::Untyped, Sink::Existing(&kinds)].map(|sink| fixture.read(sink));
    if let (Ok(typed), Ok(untyped)) = (typed, untyped) {
        prop_assert_eq!(typed.rows.len(), untyped.rows.len());
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(300))]

    #[test]
    fn fuzz_csv(
        text in mutated(TABLES, "[,;|.:/+()eE-]|sep=|\\\\N|T|Z|PM|BC"),
        parameters in prop::sample::select(PARAMETERS),
    ) {
        is_read_or_refused(&Fixture::holding(text, parameters))?;
    }

    #[test]
    fn fuzz_json_lines(text in mutated(DOCUMENTS, "[{}\\[\\],:.eE-]|\\\\u|d83d|null")) {
        let fixture = Fixture::named("t.jsonl", &[]);
        std::fs::write(&fixture.path, text).unwrap();
        is_read_or_refused(&fixture)?;
    }
}
