//! The driver's own BSON library is the judge.

use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{
    Binary, Bson, DateTime, Decimal128, Document, JavaScriptCodeWithScope, Regex, Timestamp, doc,
    oid::ObjectId,
};
use proptest::prelude::*;

use super::json::Style;
use super::*;

fn read(text: &str) -> Document {
    Document::from_reader(&parse(text, tag::DOCUMENT).unwrap()[..]).unwrap()
}

fn problem(text: &str, dialect: Dialect) -> String {
    parse_into(text.as_bytes(), dialect, &mut Vec::new()).unwrap_err().message().to_owned()
}

fn regex(pattern: &str, options: &str) -> Regex {
    Regex { pattern: pattern.try_into().unwrap(), options: options.try_into().unwrap() }
}

#[test]
fn the_shell_s_syntax_is_read() {
    let text = r#"{ // a comment
        at: {$gt: ISODate("2024-05-17T08:30:00.000Z"), $lt: new Date('2024-05-17T10:30:00.5+02:00')},
        'a.b': [1, -2147483649, 0.1, 1e400, NumberLong(5), NumberDecimal("19.90"), /* none */ ],
        _id: {$in: [ObjectId('507f1f77bcf86cd799439011'), {"$oid": "507f1f77bcf86cd799439011"}]},
        é: /a[/]\/b/si, text: 'it\'s "\ud83d\ude00"', t: Timestamp(1, 2), b: BinData(0, "AP8="), m: MinKey,
    }"#;
    let id = ObjectId::parse_str("507f1f77bcf86cd799439011").unwrap();
    let decimal = |text: &str| text.parse::<Decimal128>().unwrap();
    let at = |millis: i64| DateTime::from_millis(1_715_934_600_000 + millis);
    let expected = doc! {
        "at": {"$gt": at(0), "$lt": at(500)},
        "a.b": [1, -2_147_483_649i64, 0.1, decimal("1e400"), 5i64, decimal("19.90")],
        "_id": {"$in": [id, id]},
        "é": regex(r"a[/]\/b", "is"), "text": "it's \"😀\"", "t": Timestamp { time: 1, increment: 2 },
        "b": Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 255] }, "m": Bson::MinKey,
    };
    assert_eq!(read(text), expected);
}

#[test]
fn problems_are_named_with_their_place() {
    for (text, expected) in [
        ("{a: 1 b: 2}", "a comma or a closing bracket is missing, at character 7"),
        ("{é: open}", "text needs quotes, at character 9"),
        ("{a: 1, a: 2}", "two fields of one name"),
        ("{a: ObjectId('xyz')}", "wrong arguments"),
        ("{a: ISODate('2024-05-17T08:30:00.0001Z')}", "wrong arguments"),
        ("{a: {$oid: 1}}", "not valid Extended JSON"),
        (r#"{"a\u0000": 1}"#, "U+0000"),
        ("[0.12345678901234567890123456789012345]", "34 digits"),
        ("{} {}", "after the end"),
    ] {
        assert!(
            problem(text, Dialect::Shell).contains(expected),
            "{text}: {}",
            problem(text, Dialect::Shell)
        );
    }
    assert!(problem("{a: 1}", Dialect::Json).contains("name is missing"));
    for opening in ["[", "{a:", "Date("] {
        assert!(problem(&opening.repeat(1_000_000), Dialect::Shell).contains("nested more than 180"));
    }
    assert!(parse(&("[".repeat(MOST_DEPTH) + &"]".repeat(MOST_DEPTH)), tag::ARRAY).is_ok());
}

#[test]
fn in_json_a_wrapper_is_data() {
    let mut bytes = Vec::new();
    parse_into(br#"{"a": {"$oid": "x"}}"#, Dialect::Json, &mut bytes).unwrap();
    assert_eq!(bytes, doc! {"a": {"$oid": "x"}}.to_vec().unwrap());
}

fn any_value() -> impl Strategy<Value = Bson> {
    let name = prop_oneof!["[a-c.$é\"\\\\]{0,3}", Just("$oid".to_owned()), Just("$date".to_owned())];
    let leaf = prop_oneof![
        any::<i32>().prop_map(Bson::Int32),
        any::<i64>().prop_map(Bson::Int64),
        prop::num::f64::ANY.prop_filter("NaN has many forms", |float| !float.is_nan()).prop_map(Bson::Double),
        "-?[0-9]{1,17}(\\.[0-9]{1,17})?(E-?[0-9]{1,3})?"
            .prop_map(|text| Bson::Decimal128(text.parse().unwrap())),
        ".{0,8}".prop_map(Bson::String),
        (any::<i64>(), 0..40u32).prop_map(|(millis, shift)| DateTime::from_millis(millis >> shift).into()),
        any::<[u8; 12]>().prop_map(|bytes| ObjectId::from_bytes(bytes).into()),
        (any::<u8>(), any::<Vec<u8>>()).prop_map(|(subtype, bytes)| Binary {
            subtype: subtype.into(),
            bytes
        }
        .into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| Timestamp { time, increment }.into()),
        prop::sample::select(vec![
            Bson::Null,
            Bson::Undefined,
            Bson::MinKey,
            Bson::MaxKey,
            Bson::Boolean(true),
            Bson::Symbol("s".into()),
            Bson::JavaScriptCode("f()".into()),
            JavaScriptCodeWithScope { code: "x".into(), scope: doc! {"x": 1} }.into(),
            regex("^\"a", "im").into(),
        ]),
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Bson::Array),
            prop::collection::vec((name.clone(), inner), 0..4)
                .prop_map(|all| Bson::Document(all.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn exact_json_reads_back_as_the_same_bytes(value in any_value()) {
        let bytes = doc! {"value": value}.to_vec().unwrap();
        let text = json::spell(Raw::document(&bytes), Style::Exact);
        prop_assert_eq!(parse(&text, tag::DOCUMENT).unwrap(), &bytes[..], "{}", text);
        for style in [Style::Plain, Style::Extended] {
            let text = json::spell(Raw::document(&bytes), style);
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok(), "{}", text);
        }
    }

    #[test]
    fn fuzz_text_and_bytes(value in any_value(), at in any::<usize>(), byte in any::<u8>()) {
        let mut bytes = doc! {"value": value}.to_vec().unwrap();
        let mut text = json::spell(Raw::document(&bytes), Style::Exact).into_bytes();
        for damaged in [&mut bytes, &mut text] {
            let at = at % damaged.len();
            damaged[at] = byte;
        }
        json::spell(Raw::document(&bytes), Style::Extended);
        for text in [&text[..], &text[..at % text.len()]] {
            let mut out = Vec::new();
            if let Ok(tag) = parse_into(text, Dialect::Shell, &mut out) {
                prop_assert_eq!(Raw::at(tag, &out), Some(Raw { tag, bytes: &out }));
            }
        }
    }

    #[test]
    fn fuzz_shell_syntax(text in r#"([{}\[\]():,'"/*\\ .+-]|\\u|d83d|new |Date|\$oid|1|e|é){0,24}"#) {
        drop(parse(&text, tag::DOCUMENT));
    }

    #[test]
    fn decimals_are_exact_or_refused(text in "-?[0-9]{1,22}0{0,20}(\\.[0-9]{1,18}0{0,9})?(E-?(61[0-9]{2}|[0-9]{1,2}))?") {
        let ours = decimal::from_text(text.as_bytes());
        if let Ok(theirs) = text.parse::<Decimal128>() {
            prop_assert_eq!(ours, Some(theirs.bytes()));
        }
        if let Some(bytes) = ours {
            let mut back = Vec::new();
            decimal::to_value(bytes, &mut Vec::new()).write_text(&mut back);
            let [given, back] = [text.as_bytes(), &back].map(|text| rowferry_core::value::Digits::parse(text).unwrap());
            prop_assert!(given.equals(&back));
        }
    }
}
