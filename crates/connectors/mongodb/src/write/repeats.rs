//! Finds the rows of a merge whose keys have come before, and which would take an earlier row's place.

use mongodb::bson::Document;
use rowferry_core::{Error, Kind, LoadRequest, Result};
use rowferry_local::SeenKeys;

use super::layout::Layout;
use crate::bson::{self, Raw, decimal, tag};
use crate::server::number;

/// Whether the default collation among a collection's options ignores case. Turkic languages pair letters otherwise.
pub fn ignores_case(options: &Document) -> bool {
    options.get_document("collation").is_ok_and(|collation| {
        matches!(number(collation, "strength"), Some(1 | 2))
            && !collation.get_bool("caseLevel").unwrap_or(false)
            && !collation
                .get_str("locale")
                .is_ok_and(|locale| ["tr", "az"].iter().any(|own| locale.starts_with(own)))
    })
}

/// Whether documents are matched by the source's own key, and no conversion can make two of its values equal.
pub fn keys_stay_distinct(request: &LoadRequest<'_>, layout: &Layout) -> bool {
    let is_exact = |&part: &usize| {
        let is_rounded = matches!(
            request.columns[part].kind(),
            Kind::Timestamp { precision: 4.. } | Kind::Instant { precision: 4.. }
        );
        !is_rounded && request.types.iter().all(|(position, _)| *position != part)
    };
    let is_matched =
        |&part: &usize| layout.derives_id || layout.matched.contains(&request.columns[part].name);
    request.key_is_unique
        && !request.key.is_empty()
        && request.key.iter().all(|part| is_exact(part) && is_matched(part))
}

pub fn repeated_key() -> Error {
    Error::data("the source has a duplicate key, as the sink compares keys")
        .with_hint("name a unique key with --key, or keep only the first such row with --on-error skip-row")
}

pub struct Repeats {
    ignores_case: bool,
    seen: SeenKeys,
    spelling: Vec<u8>,
}

impl Repeats {
    pub fn new(ignores_case: bool) -> Self {
        Self { ignores_case, seen: SeenKeys::default(), spelling: Vec::new() }
    }

    /// Takes the filter that finds a row's document.
    pub fn is_repeat(&mut self, filter: &[u8]) -> Result<bool> {
        self.spelling.clear();
        spell(Raw::document(filter), self.ignores_case, &mut self.spelling)?;
        Ok(!self.seen.add(&self.spelling)?)
    }
}

/// Equal numbers are spelt alike, whatever their types and scales.
fn spell(value: Raw<'_>, ignores_case: bool, out: &mut Vec<u8>) -> Result<()> {
    if let Some((is_negative, mut digits, mut exponent)) = digits_of(value) {
        while digits != 0 && digits % 10 == 0 {
            (digits, exponent) = (digits / 10, exponent + 1);
        }
        out.push(tag::DECIMAL);
        out.extend(digits.to_le_bytes());
        if digits != 0 {
            out.push(is_negative.into());
            out.extend(exponent.to_le_bytes());
        }
        return Ok(());
    }
    out.push(value.tag);
    if let Some(text) = value.text().filter(|_| ignores_case) {
        bson::write_string(out, String::from_utf8_lossy(text).to_lowercase().as_bytes());
        return Ok(());
    }
    if !matches!(value.tag, tag::DOCUMENT | tag::ARRAY) {
        out.extend_from_slice(value.bytes);
        return Ok(());
    }
    for field in bson::fields(value.bytes) {
        let (name, value) = field?;
        bson::put_name(out, tag::DOCUMENT, name);
        spell(value, ignores_case, out)?;
    }
    out.push(0);
    Ok(())
}

/// The sign, the digits and the power of ten. A double has them only if it is whole.
fn digits_of(value: Raw<'_>) -> Option<(bool, u128, i64)> {
    match value.tag {
        tag::DECIMAL => decimal::unpack(value.fixed()).ok(),
        tag::DOUBLE => {
            let double = f64::from_le_bytes(value.fixed());
            (double.fract() == 0.0 && double.abs() < 1e38).then(|| (double < 0.0, double.abs() as u128, 0))
        }
        _ => value.integer().map(|integer| (integer < 0, integer.unsigned_abs().into(), 0)),
    }
}
