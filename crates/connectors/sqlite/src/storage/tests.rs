//! SQLite itself shows what it makes of each value that is let through.

use proptest::prelude::*;
use rusqlite::types::Value as Stored;

use super::*;
use crate::statement::{Insert, Statement};

fn store(declared: &str, value: Value<'_>) -> Result<Stored, Refusal> {
    let storage = Storage::new(&Declared::new(declared), &Kind::TEXT);
    storage.guard(false)(value)?;
    let db = rusqlite::Connection::open_in_memory().unwrap();
    db.execute_batch(&format!("CREATE TABLE t (c {declared})")).unwrap();
    let statement = Statement::prepare(&db, "INSERT INTO t VALUES (?)").unwrap();
    Insert::new(statement, 1).run(|_, _| storage.place(value).0).unwrap();
    Ok(db.query_one("SELECT c FROM t", [], |row| row.get(0)).unwrap())
}

fn text(text: &str) -> Stored {
    Stored::Text(text.to_owned())
}

#[test]
fn affinity_changes_no_value() {
    let wide = Value::Decimal(Decimal { unscaled: u64::MAX.into(), scale: 0 });
    for (declared, value, expected) in [
        ("NUMERIC", Value::Text(b"01234"), Err(RESPELT)),
        ("NUMERIC", Value::Text(b"1e5"), Err(RESPELT)),
        ("NUMERIC", Value::Text(b" 12"), Err(RESPELT)),
        ("NUMERIC", Value::Text(b"12\0x"), Err(RESPELT)),
        ("NUMERIC", Value::Text(b"12.50"), Ok(Stored::Real(12.5))),
        ("NUMERIC", Value::Text(b"12 apples"), Ok(text("12 apples"))),
        ("NUMERIC", Value::Number(b"9007199254740993.000"), Ok(Stored::Integer(9007199254740993))),
        ("NUMERIC", Value::Number(b"12345678901234500000"), Err(ROUNDED)),
        ("NUMERIC", Value::Number(b"0.10000000000000001"), Err(ROUNDED)),
        ("NUMERIC", wide, Err(ROUNDED)),
        ("UNSIGNED_BLOB", wide, Ok(text("18446744073709551615"))),
        ("UNSIGNED_BLOB", Value::Number(b"9223372036854775808"), Ok(text("9223372036854775808"))),
        ("JSON", Value::Text(b"1.10"), Err(RESPELT)),
        ("BIT(3)", Value::Bits(b"101"), Err(RESPELT)),
        ("BOOLEAN", Value::Text(b"true"), Ok(Stored::Integer(1))),
        ("REAL", Value::Int((1 << 53) + 1), Err(ROUNDED)),
        ("REAL", Value::Text(b"5e-324"), Ok(Stored::Real(5e-324))),
        ("REAL", Value::Float64(f64::NAN), Ok(text("NaN"))),
        ("TEXT", Value::Float64(0.1 + 0.2), Ok(text("0.30000000000000004"))),
    ] {
        assert_eq!(store(declared, value), expected, "{value:?} into {declared}");
    }
}

/// Older releases of SQLite store it as the integer 0.
#[test]
fn negative_zero_keeps_its_sign() {
    for value in [Value::Float64(-0.0), Value::Text(b"-0.0")] {
        assert!(matches!(store("REAL", value), Ok(Stored::Real(zero)) if zero.is_sign_negative()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn text_is_refused_or_stays_the_same(
        written in "[-+ \t\x0b\0.eEx019]{0,6}|-?[1-9][0-9]{0,21}(\\.[0-9]{1,18})?",
        declared in prop::sample::select(&["NUMERIC", "INTEGER", "STRING", "DATE"][..]),
    ) {
        let back = match store(declared, Value::Text(written.as_bytes())) {
            Err(_) => return Ok(()),
            Ok(Stored::Text(back)) => back,
            Ok(Stored::Integer(integer)) => integer.to_string(),
            Ok(Stored::Real(real)) if real.fract() == 0.0 && real.abs() <= u64::MAX as f64 => format!("{real:.0}"),
            Ok(Stored::Real(real)) => real.to_string(),
            Ok(other) => panic!("{other:?}"),
        };
        let as_numbers = Digits::parse(back.as_bytes()).zip(Digits::parse(written.as_bytes()));
        let is_same_number = as_numbers.is_some_and(|(back, written)| back.equals(&written));
        prop_assert!(back == written || is_same_number && matches!(declared, "NUMERIC" | "INTEGER"), "{back}");
    }

    #[test]
    fn a_short_decimal_is_the_nearest_float(unscaled in -999_999_999_999_999i64..=999_999_999_999_999, scale in 1u8..=15) {
        let nearest: f64 = format!("{unscaled}e-{scale}").parse().unwrap();
        let decimal = Value::Decimal(Decimal { unscaled: unscaled.into(), scale });
        prop_assert_eq!(store("REAL", decimal), Ok(Stored::Real(nearest)));
    }
}
