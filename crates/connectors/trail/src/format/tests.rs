//! What a release has stored must open in every later one. The files under `stored` may gain samples, but none is
//! ever changed: a field that is renamed needs `#[serde(rename)]`, and a new one `#[serde(default)]`.

use rowferry_core::change::{Alteration, Op};
use rowferry_core::design::{Action, IdentityForm};
use rowferry_core::{Case, Kind, Lexis, Shape};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Commit, Header, Record, TableNews};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/stored/version-1");

fn stored(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// Whether `new` has all that `old` has, in the same places.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(name, old)| new.get(name).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// Returns the type's samples.
fn assert_opens<T: Serialize + DeserializeOwned>(name: &str) -> Vec<Value> {
    let all: Value = serde_json::from_str(&stored("definitions.json")).unwrap();
    let samples = all[name].as_array().unwrap();
    for sample in samples {
        let again = json!(serde_json::from_value::<T>(sample.clone()).unwrap());
        assert!(keeps(&again, sample), "{sample} has become {again}");
    }
    samples.clone()
}

fn assert_each_variant_opens<T: Serialize + DeserializeOwned>(name: &str) {
    let samples = assert_opens::<T>(name);
    // It lists all the variants, each between backticks.
    let refusal = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    let variants: Vec<&str> = refusal.split('`').skip(3).step_by(2).collect();
    assert_eq!(variants.len(), samples.len(), "{name} needs one sample for each of {variants:?}");
    for variant in variants {
        assert!(samples.iter().any(|sample| sample == variant || sample.get(variant).is_some()), "{variant}");
    }
}

#[test]
fn every_stored_field_and_variant_opens() {
    assert_opens::<Header>("Header");
    assert_opens::<TableNews>("TableNews");
    assert_opens::<Commit>("Commit");
    assert_each_variant_opens::<Kind>("Kind");
    assert_each_variant_opens::<Shape>("Shape");
    assert_each_variant_opens::<Alteration>("Alteration");
    assert_each_variant_opens::<Action>("Action");
    assert_each_variant_opens::<IdentityForm>("IdentityForm");
    assert_each_variant_opens::<Case>("Case");
}

#[test]
fn a_design_without_a_lexis_has_that_of_its_flavour() {
    for (flavour, lexis) in
        [("postgres", Lexis::STANDARD), ("mariadb", Lexis::ESCAPES), ("sqlite", Lexis::BRACKETS)]
    {
        let mut sample = assert_opens::<Header>("Header").remove(0);
        sample["catalog"]["tables"][1]["design"]["flavour"] = flavour.into();
        let header: Header = serde_json::from_value(sample).unwrap();
        assert_eq!(header.catalog.get(1).unwrap().design.as_ref().unwrap().lexis, lexis, "{flavour}");
    }
}

/// It has every kind of frame and cell, and every record but a cascade's.
#[test]
fn a_stored_trail_reads_as_it_did() {
    let mut dumped = Vec::new();
    crate::dump(&format!("{FOLDER}/aa"), &Default::default(), &mut dumped).unwrap();
    let lines = |text: &str| Value::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
    let dumped = String::from_utf8(dumped).unwrap();
    assert!(keeps(&lines(&dumped), &lines(&stored("dump.jsonl"))), "{dumped}");
}

#[test]
fn a_cascade_keeps_its_letter() {
    for (letter, wanted) in [(b'd', Op::DeleteMatching), (b'u', Op::UpdateMatching)] {
        let bytes = [&[letter][..], &[0; 12]].concat();
        assert!(matches!(Record::read(&mut &bytes[..]), Some(Record::Change { op, .. }) if op == wanted));
    }
}
