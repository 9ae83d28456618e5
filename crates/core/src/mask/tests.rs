use std::collections::HashSet;

use proptest::prelude::*;

use super::*;

fn key(secret: &str) -> HashKey {
    HashKey::new(&Secret(secret.to_owned()))
}

fn hashed(source: &Kind, sink: &Kind, value: Value<'_>) -> String {
    let (mut masker, mut text) = (Masker::new(&Masking::Hash(key("k")), source, sink), Vec::new());
    masker.apply(value).unwrap().write_text(&mut text);
    String::from_utf8(text).unwrap()
}

fn hashed_text(text: &str) -> String {
    hashed(&Kind::TEXT, &Kind::TEXT, Value::Text(text.as_bytes()))
}

#[test]
fn a_permutation_reaches_every_number_and_leaves_none_in_place() {
    for count in [2, 3, 9, 28, 256, 257] {
        let images: Vec<u128> = (0..count).map(|number| permute(&key("k"), b"", count, number)).collect();
        assert!(images.iter().zip(0..).all(|(&image, number)| image != number));
        assert_eq!(images.into_iter().collect::<HashSet<_>>(), (0..count).collect());
    }
}

#[test]
fn another_key_gives_other_hashes() {
    assert_ne!(permute(&key("a"), b"", 1 << 60, 7), permute(&key("b"), b"", 1 << 60, 7));
    assert_ne!(key("a").fingerprint(), key("b").fingerprint());
}

#[test]
fn the_narrowest_integers_map_onto_themselves() {
    for range in [-128..=127, 0..=255] {
        let images = range.clone().map(|int| hashed(&Kind::INT64, &Kind::INT64, Value::Int(int)));
        assert_eq!(images.collect::<HashSet<_>>(), range.map(|int| int.to_string()).collect());
    }
}

#[test]
fn short_texts_stay_distinct() {
    let symbols = ["", "0", "1", "7", "a", "A", "z", "-", " ", "é", "李"];
    let pairs = symbols.iter().flat_map(|first| symbols.map(|second| format!("{first}{second}")));
    let texts: HashSet<String> = pairs.chain((0..100).map(|number| format!("{number:02}"))).collect();
    assert_eq!(texts.iter().map(|text| hashed_text(text)).collect::<HashSet<_>>().len(), texts.len());
}

#[test]
fn types_that_can_be_joined_agree() {
    let text = |kind: &Kind, text: &str| hashed(&Kind::TEXT, kind, Value::Text(text.as_bytes()));
    let padded = Kind::Text { max_chars: Some(6), padded: true };
    assert_eq!(hashed(&padded, &padded, Value::Text(b"Ann   ")), hashed_text("Ann"));
    assert_eq!(text(&Kind::Numeric, "12.50"), text(&Kind::Decimal { precision: 3, scale: 1 }, "12.5"));
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    assert_eq!(text(&Kind::Uuid, uuid), hashed_text(uuid));
    assert_ne!(hashed_text(uuid), uuid);
    let day = text(&Kind::Date, "2024-02-29");
    assert!(day.starts_with("2024-") && day != "2024-02-29");
    assert_eq!(text(&Kind::Timestamp { precision: 0 }, "2024-02-29 00:00:00"), day + " 00:00:00");
}

proptest! {
    #[test]
    fn an_integer_fits_and_agrees_at_every_width(int: i64, shift in 0..64u32) {
        let int = int >> shift;
        let image = hashed(&Kind::INT64, &Kind::INT64, Value::Int(int));
        let number: i64 = image.parse().unwrap();
        prop_assert_eq!(i32::try_from(number).is_ok(), i32::try_from(int).is_ok());
        prop_assert_eq!(u16::try_from(number).is_ok(), u16::try_from(int).is_ok());
        prop_assert_eq!(image.len(), int.to_string().len());
        let decimal = Value::Decimal(Decimal { unscaled: i128::from(int) * 100, scale: 2 });
        prop_assert_eq!(&hashed(&Kind::Numeric, &Kind::TEXT, decimal), &image);
        prop_assert_eq!(&hashed(&Kind::Dynamic, &Kind::Dynamic, Value::Int(int)), &image);
        prop_assert_eq!(hashed_text(&int.to_string()), image);
    }

    #[test]
    fn text_never_grows(chars in prop::collection::vec(any::<char>(), 0..40)) {
        let text = String::from_iter(&chars);
        let image = hashed_text(&text);
        prop_assert!(image.len() <= text.len() && image.chars().count() <= chars.len());
    }
}
