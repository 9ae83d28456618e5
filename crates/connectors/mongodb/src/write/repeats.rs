//! Finds the rows of a merge whose keys have come before, and which would take an earlier row's place.

use rowferry_core::{Error, Kind, LoadRequest, Result};
use rowferry_local::SeenKeys;

use super::layout::Layout;
use crate::bson::{self, Raw, decimal, tag};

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

#[derive(Default)]
pub struct Repeats {
    seen: SeenKeys,
    spelling: Vec<u8>,
}

impl Repeats {
    /// Takes the filter that finds a row's document.
    pub fn is_repeat(&mut self, filter: &[u8]) -> Result<bool> {
        self.spelling.clear();
        spell(Raw::document(filter), &mut self.spelling)?;
        Ok(!self.seen.add(&self.spelling)?)
    }
}

/// Equal numbers are spelt alike, whatever their types and scales.
fn spell(value: Raw<'_>, out: &mut Vec<u8>) -> Result<()> {
    if let Some((is_negative, mut digits, mut exponent)) = number(value) {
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
    if !matches!(value.tag, tag::DOCUMENT | tag::ARRAY) {
        out.extend_from_slice(value.bytes);
        return Ok(());
    }
    for field in bson::fields(value.bytes) {
        let (name, value) = field?;
        bson::put_name(out, tag::DOCUMENT, name);
        spell(value, out)?;
    }
    out.push(0);
    Ok(())
}

/// The sign, the digits and the power of ten. A double has them only if it is whole.
fn number(value: Raw<'_>) -> Option<(bool, u128, i64)> {
    match value.tag {
        tag::DECIMAL => decimal::unpack(value.fixed()).ok(),
        tag::DOUBLE => {
            let double = f64::from_le_bytes(value.fixed());
            (double.fract() == 0.0 && double.abs() < 1e38).then(|| (double < 0.0, double.abs() as u128, 0))
        }
        _ => value.integer().map(|integer| (integer < 0, integer.unsigned_abs().into(), 0)),
    }
}
