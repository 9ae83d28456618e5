use proptest::prelude::*;

use super::*;
use crate::value::{Date, Decimal, MICROS_PER_DAY, Time, Timestamp};
use crate::{Batch, Collector, Intake, Limits, Route};

fn column(kind: Kind) -> Column {
    Column::new("c", ColumnType::new(kind))
}

fn strict(kind: Kind) -> Column {
    let limits = Limits { no_nul: true, no_non_finite: true, no_zero_dates: true, ..Limits::default() };
    Column::new("c", ColumnType::new(kind).with_limits(limits))
}

fn decimal(precision: u16, scale: i16) -> Kind {
    Kind::Decimal { precision, scale }
}

fn int(bits: u8, signed: bool) -> Kind {
    Kind::Int { bits, signed }
}

fn text_of(value: Value<'_>) -> String {
    let mut text = Vec::new();
    value.write_text(&mut text);
    if value == Value::Null { "NULL".into() } else { String::from_utf8(text).unwrap() }
}

fn convert(value: Value<'_>, target: &Column, allowed: &[Loss]) -> Result<String, Refusal> {
    Converter::new(&Kind::TEXT, target, allowed).convert(value).map(|(value, _)| text_of(value))
}

/// The same, by way of the collector's short cut, its stores and a batch.
fn collect(value: Value<'_>, target: &Column) -> crate::Result<String> {
    let intake = Intake {
        routes: vec![Route {
            source: Kind::TEXT,
            target: Some(0),
            allowed: Vec::new(),
            mask: None,
            assumed: Default::default(),
        }],
        columns: vec![target.clone()],
        key: Vec::new(),
        wire: false,
        on_refusal: crate::OnRefusal::Stop,
        batch_bytes: 1,
        batch_rows: 1,
    };
    let mut text = String::new();
    let mut deliver = |batch: Batch| {
        text = text_of(batch.columns()[0].get(0));
        Ok(())
    };
    let mut collector = Collector::new(&intake, &mut deliver);
    collector.push(0, value);
    collector.end_row()?;
    Ok(text)
}

#[test]
fn text_that_fits_arrives_equal() {
    for (text, kind, expected) in [
        ("-128", int(8, true), "-128"),
        (" +1.000e2 ", int(8, true), "100"),
        ("18446744073709551615", int(64, false), "18446744073709551615"),
        ("-.5", decimal(2, 2), "-0.50"),
        ("1200", decimal(2, -2), "1200"),
        ("0.00123", decimal(3, 5), "0.00123"),
        ("1.5e40", Kind::Numeric, "15000000000000000000000000000000000000000"),
        ("1.50", Kind::Numeric, "1.50"),
        ("nan", decimal(5, 2), "NaN"),
        ("0.10000000000000001", Kind::Float64, "0.1"),
        ("-0.0", Kind::Float64, "-0.0"),
        ("16777216", Kind::Float32, "16777216.0"),
        ("Yes", Kind::Bool, "true"),
        ("2024-2-29", Kind::Date, "2024-02-29"),
        ("0044-03-15 BC", Kind::Date, "0044-03-15 BC"),
        ("5874897-12-31", Kind::Date, "5874897-12-31"),
        ("2020-00-00 10:00:00", Kind::Timestamp { precision: 0 }, "2020-00-00 10:00:00"),
        ("294276-12-31 23:59:59.999999", Kind::Timestamp { precision: 6 }, "294276-12-31 23:59:59.999999"),
        (
            "2024-01-01T00:30:00.120000000+05:30",
            Kind::Instant { precision: 2 },
            "2023-12-31 19:00:00.12+00:00",
        ),
        ("-infinity", Kind::Instant { precision: 6 }, "-infinity"),
        ("24:00:00", Kind::Time { precision: 0 }, "24:00:00"),
        ("-838:59:59.5", Kind::Duration { precision: 1 }, "-838:59:59.5"),
        ("A0EEBC999C0B4EF8BB6D6BB9BD380A11", Kind::Uuid, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("日本語", Kind::Text { max_chars: Some(3), padded: false }, "日本語"),
    ] {
        assert_eq!(collect(Value::Text(text.as_bytes()), &column(kind)).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_loss_is_refused_unless_it_is_allowed() {
    for (value, kind, loss, expected) in [
        (Value::Text(b"-1.005"), decimal(5, 2), Loss::Round, "-1.01"),
        (Value::Text(b"99.5"), int(8, true), Loss::Round, "100"),
        (Value::Text(b"-0.004"), decimal(5, 2), Loss::Round, "0.00"),
        (Value::Text(b"1250"), decimal(3, -2), Loss::Round, "1300"),
        (Value::Int((1 << 53) + 1), Kind::Float64, Loss::Round, "9007199254740992.0"),
        (Value::Text(b"0.12345678901234567891"), Kind::Float64, Loss::Round, "0.12345678901234568"),
        (Value::Text(b"1e-400"), Kind::Float64, Loss::Round, "0.0"),
        (Value::Float64(0.1), Kind::Float32, Loss::Round, "0.1"),
        (
            Value::Text(b"2023-12-31 23:59:59.9999995"),
            Kind::Timestamp { precision: 6 },
            Loss::Round,
            "2024-01-01 00:00:00",
        ),
        (
            Value::Text(b"1999-01-01 00:00:00.4"),
            Kind::Timestamp { precision: 0 },
            Loss::Round,
            "1999-01-01 00:00:00",
        ),
        (Value::Float64(f64::NAN), Kind::Float64, Loss::NonFinite, "NULL"),
        (Value::Date(Date::INFINITY), Kind::Date, Loss::NonFinite, "NULL"),
        (Value::Date(Date::from_any_parts(2021, 2, 31)), Kind::Date, Loss::ZeroDates, "NULL"),
        (Value::Text(b"a\0b"), Kind::TEXT, Loss::StripNul, "ab"),
        (Value::Bytes(&[1]), Kind::Bytes { max_bytes: Some(2), padded: true }, Loss::Pad, "\\x0100"),
    ] {
        let target = strict(kind);
        assert_eq!(convert(value, &target, &[]).unwrap_err().loss, Some(loss), "{value:?}");
        assert!(collect(value, &target).unwrap_err().hint().unwrap().contains(loss.name()));
        assert_eq!(convert(value, &target, &[loss]).unwrap(), expected, "{value:?}");
    }
}

#[test]
fn nothing_allows_a_value_that_does_not_fit() {
    for (value, kind) in [
        (Value::Int(128), int(8, true)),
        (Value::Int(-1), int(64, false)),
        (Value::Text(b"999.995"), decimal(5, 2)),
        (Value::Text(b"1e99999999"), Kind::Numeric),
        (Value::Text(b""), int(32, true)),
        (Value::Float64(1e39), Kind::Float32),
        (Value::Int(2), Kind::Bool),
        (Value::Text(b"2023-02-29"), Kind::Date),
        (Value::Text(b"20/8/21"), Kind::Date),
        (Value::Text(b"2023-01-01 00:00:01"), Kind::Date),
        (Value::Time(Time(-1_000_000)), Kind::Time { precision: 6 }),
        (Value::Text(b"ab "), Kind::Text { max_chars: Some(2), padded: false }),
        (Value::Text(b"caf\xe9 au lait"), Kind::TEXT),
        (Value::Text(b"Red"), Kind::Enum { labels: vec!["red".into()] }),
    ] {
        assert!(convert(value, &strict(kind.clone()), &Loss::ALL).is_err(), "{value:?} into {kind}");
        assert!(collect(value, &strict(kind.clone())).is_err(), "{value:?} into {kind}");
    }
}

#[test]
fn bits_are_binary_digits_and_large_floats_are_whole() {
    assert_eq!(collect(Value::Bits(b"00000101"), &column(int(32, true))).unwrap(), "5");
    assert_eq!(
        collect(Value::Int(5), &column(Kind::Bits { width: Some(4), varying: false })).unwrap(),
        "0101"
    );
    assert_eq!(
        collect(Value::Float64(2f64.powi(60)), &column(Kind::INT64)).unwrap(),
        (1i64 << 60).to_string()
    );
}

#[test]
fn the_calendar_counts_every_day_once() {
    assert_eq!(Date::from_parts(1970, 1, 1), Some(Date(-10_957)));
    assert_eq!(Date::from_parts(-4713, 11, 24), Some(Date(-2_451_545)));
    for days in -900_000..200_000 {
        let (year, month, day) = Date(days).parts();
        assert_eq!(Date::from_parts(year, month, day), Some(Date(days)));
    }
}

fn any_typed_value() -> impl Strategy<Value = (Value<'static>, Kind)> {
    let micros = -211_813_488_000_000_000i64..9_223_371_331_200_000_000;
    let unscaled = prop_oneof![-99_999i128..99_999, 1 - 10i128.pow(38)..10i128.pow(38)];
    prop_oneof![
        prop_oneof![any::<i64>(), -300i64..300].prop_map(|int| (Value::Int(int), Kind::INT64)),
        any::<f32>().prop_map(|float| (Value::Float32(float), Kind::Float32)),
        prop_oneof![any::<f64>(), (-99_999..99_999).prop_map(|cents| f64::from(cents) / 100.0)]
            .prop_map(|float| (Value::Float64(float), Kind::Float64)),
        (unscaled, 0u8..=38).prop_map(|(unscaled, scale)| (
            Value::Decimal(Decimal { unscaled, scale }),
            decimal(38, scale.into())
        )),
        (-2_451_545..2_145_031_948).prop_map(|days| (Value::Date(Date(days)), Kind::Date)),
        (-35 * MICROS_PER_DAY..35 * MICROS_PER_DAY)
            .prop_map(|time| (Value::Time(Time(time)), Kind::Duration { precision: 6 })),
        micros.prop_map(|at| (Value::Instant(Timestamp(at)), Kind::Instant { precision: 6 })),
        any::<[u8; 16]>().prop_map(|bytes| (Value::Uuid(bytes), Kind::Uuid)),
    ]
}

fn all_kinds() -> Vec<Kind> {
    let mut kinds =
        vec![Kind::Bool, Kind::Float32, Kind::Float64, Kind::Numeric, Kind::Date, Kind::Uuid, Kind::TEXT];
    kinds.extend([int(8, true), int(32, false), int(64, true), int(64, false)]);
    kinds.extend([decimal(5, 2), decimal(38, 0), decimal(38, 20), decimal(65, 30), decimal(3, -2)]);
    kinds.extend([
        Kind::Time { precision: 3 },
        Kind::Duration { precision: 6 },
        Kind::Timestamp { precision: 0 },
    ]);
    kinds.extend([Kind::Instant { precision: 6 }, Kind::Text { max_chars: Some(4), padded: true }]);
    kinds
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn every_value_survives_its_text_form((value, kind) in any_typed_value()) {
        let (text, target) = (text_of(value), column(kind));
        let mut converter = Converter::new(&Kind::TEXT, &target, &[]);
        prop_assert_eq!(converter.convert(Value::Text(text.as_bytes())), Ok((value, None)));
    }

    #[test]
    fn the_short_cut_agrees_with_conversion((value, _) in any_typed_value(), noise in r"[-+0-9.:eT \x00é]{0,24}") {
        let text = text_of(value);
        for target in all_kinds().into_iter().map(strict) {
            for value in [value, Value::Text(text.as_bytes()), Value::Text(noise.as_bytes())] {
                prop_assert_eq!(collect(value, &target).ok(), convert(value, &target, &[]).ok(), "{:?} into {}", value, target.kind());
            }
        }
    }
}
