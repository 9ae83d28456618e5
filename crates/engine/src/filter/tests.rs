use proptest::prelude::*;
use rowferry_core::value::{Date, Decimal};

use super::*;

fn relation() -> Relation {
    let kinds = [
        ("id", Kind::INT64),
        ("price", Kind::Decimal { precision: 10, scale: 2 }),
        ("Code", Kind::Text { max_chars: Some(5), padded: true }),
        ("day", Kind::Date),
        ("active", Kind::Bool),
        ("note", Kind::TEXT),
    ];
    let columns = kinds.map(|(name, kind)| Column::new(name, ColumnType::new(kind))).to_vec();
    Relation { label: "t".to_owned(), columns, ..Relation::default() }
}

fn passes(text: &str) -> bool {
    let row = [
        Value::Int(7),
        Value::Decimal(Decimal { unscaled: -1050, scale: 2 }),
        Value::Text(b"ab   "),
        Value::Date(Date::from_parts(2024, 2, 29).unwrap()),
        Value::Bool(true),
        Value::Null,
    ];
    Filter::new(text, &relation()).unwrap().passes(&|position| Some(row[position])).unwrap()
}

#[test]
fn conditions_mean_what_they_do_in_sql() {
    for text in [
        "id = 7",
        "id > 6.5 AND id < 10",
        "price = -10.5 and price > -11 and price < 0",
        "code = 'ab' AND \"Code\" LIKE 'a_' AND `Code` NOT IN ('AB', 'x')",
        "day BETWEEN DATE '2024-02-01' AND '2024-02-29'",
        "active AND active = true AND NOT active = false",
        "note IS NULL AND id IS NOT NULL",
        "note = 'x' OR id = 7",
        "id = 1 AND id = 2 OR id = 7",
        "NOT (note = 'x' AND id = 8)",
    ] {
        assert!(passes(text), "{text}");
    }
    for text in [
        "id <> 7",
        "code = 'AB'",
        "note = 'x'",
        "NOT note = 'x'",
        "note NOT IN ('x')",
        "id = 1 AND (id = 2 OR id = 7)",
    ] {
        assert!(!passes(text), "{text}");
    }
}

#[test]
fn what_cannot_be_evaluated_is_refused_by_name() {
    let deep = "(".repeat(100_000);
    for (text, words) in [
        ("lower(note) = 'x'", "has ( where"),
        ("id = price", "has price where a constant"),
        ("id = 'seven'", "\"seven\""),
        ("nothing = 1", "not a column"),
        ("note > 'a'", "orders the column note"),
        ("note = 'open", "not closed"),
        (&deep, "nested"),
    ] {
        let message = Filter::new(text, &relation()).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
}

proptest! {
    #[test]
    fn digits_are_ordered_as_numbers(left in -2000i64..2000, right in -2000i64..2000) {
        let [one, other] = [left, right].map(|hundredths| (hundredths as f64 / 100.0).to_string());
        prop_assert_eq!(compare(Value::Number(one.as_bytes()), Value::Number(other.as_bytes())), left.cmp(&right));
    }
}
