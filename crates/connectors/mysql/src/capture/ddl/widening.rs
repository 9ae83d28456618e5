//! Whether a column's values survive a change of its type.

use rowferry_core::Kind;

use super::column::SIZES;
use crate::capture::rows::most_bytes_per_character;
use crate::capture::shape::{Field, Shape, same_name};
use crate::server::Server;
use crate::types::{Declared, column_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    /// Its values are as they were, and it takes no others.
    Kept,
    Widened,
    Unknown,
}

/// `is_strict` says that the statement would have failed on a number or a NULL that does not fit.
pub fn fit(old: &Field, new: &Field, is_strict: bool, server: &Server) -> Fit {
    let [before, after] = [old, new].map(|field| Declared::parse(&field.declaration));
    let kinds = [old, new].map(|field| column_type(&field.declaration, server).kind.clone());
    // In these two, NULL and 0 ask for a value.
    let makes_values =
        new.is_numbered && !old.is_numbered || old.nullable && !new.nullable && after.name == "timestamp";
    if new.is_generated || makes_values || old.nullable && !new.nullable && !is_strict {
        return Fit::Unknown;
    }
    let holds = |is_wide_enough| if is_wide_enough { Fit::Widened } else { Fit::Unknown };
    let fit = match kinds {
        _ if old.is_generated => Fit::Unknown,
        _ if old.declaration == new.declaration && old.labels() == new.labels() => Fit::Kept,
        _ if before.name == "year" || after.name == "year" => {
            if before.name == after.name {
                Fit::Kept
            } else {
                Fit::Unknown
            }
        }
        _ if [before.name, after.name].iter().any(|name| matches!(*name, "enum" | "set")) => {
            holds(before.name == after.name && keeps_characters(&before, &after) && keeps_labels(old, new))
        }
        [Kind::Int { bits, signed }, Kind::Int { bits: new_bits, signed: new_signed }] => {
            let is_within = |(bits, signed), (outer_bits, outer_signed)| match signed == outer_signed {
                true => bits <= outer_bits,
                false => outer_signed && bits < outer_bits,
            };
            let (from, to) = ((bits, signed), (new_bits, new_signed));
            if from == to || is_strict && is_within(to, from) {
                Fit::Kept
            } else {
                holds(is_within(from, to))
            }
        }
        [
            Kind::Decimal { precision, scale },
            Kind::Decimal { precision: new_precision, scale: new_scale },
        ] => {
            let whole = |precision, scale| i32::from(precision) - i32::from(scale);
            let keeps_sign = before.is_unsigned() || !after.is_unsigned();
            holds(
                keeps_sign
                    && new_scale >= scale
                    && whole(new_precision, new_scale) >= whole(precision, scale),
            )
        }
        [Kind::Duration { precision }, Kind::Duration { precision: new_precision }]
        | [Kind::Timestamp { precision }, Kind::Timestamp { precision: new_precision }]
        | [Kind::Instant { precision }, Kind::Instant { precision: new_precision }] => {
            holds(new_precision >= precision)
        }
        // Only a CHAR has no spaces at its end to lose.
        [Kind::Text { padded, .. }, Kind::Text { padded: new_padded, .. }] => holds(
            (padded || !new_padded) && keeps_characters(&before, &after) && keeps_length(&before, &after),
        ),
        [Kind::Bytes { padded: false, .. }, Kind::Bytes { padded: false, .. }] => {
            holds(keeps_length(&before, &after))
        }
        _ => Fit::Unknown,
    };
    if fit == Fit::Kept && new.nullable && !old.nullable { Fit::Widened } else { fit }
}

pub fn has_same_columns(left: &Shape, right: &Shape, server: &Server) -> bool {
    let is_same = |(left, right): (&Field, &Field)| {
        let keeps = |old, new| fit(old, new, false, server) != Fit::Unknown;
        same_name(&left.name, &right.name) && (left == right || keeps(left, right) && keeps(right, left))
    };
    (left.fields.len(), &left.key) == (right.fields.len(), &right.key)
        && left.fields.iter().zip(&right.fields).all(is_same)
}

fn charset<'a>(declared: &Declared<'a>) -> &'a str {
    declared.charset().map_or("binary", |charset| charset.0)
}

fn keeps_characters(before: &Declared<'_>, after: &Declared<'_>) -> bool {
    let has_all_characters = before.charset().is_some_and(|own| own.0 != "binary" && own.always_converts());
    charset(before) == charset(after) || charset(after) == "utf8mb4" && has_all_characters
}

fn keeps_length(before: &Declared<'_>, after: &Declared<'_>) -> bool {
    let characters = |declared: &Declared<'_>| {
        let is_counted = declared.name.ends_with("char") || declared.name == "varbinary";
        declared.number::<u64>(0).filter(|_| is_counted)
    };
    let bytes = |declared: &Declared<'_>| {
        let size = declared.name.strip_suffix("text").or(declared.name.strip_suffix("blob"))?;
        SIZES.iter().find(|(own, _)| *own == size).map(|(_, bytes)| *bytes)
    };
    let width = u64::from(most_bytes_per_character(charset(after)));
    match (characters(before), bytes(before), characters(after), bytes(after)) {
        (Some(old), _, Some(new), _) => old <= new,
        (Some(old), _, _, Some(new)) => old.saturating_mul(width) <= new,
        (_, Some(old), _, Some(new)) if charset(before) == charset(after) => old <= new,
        (_, Some(old), _, Some(new)) => old.saturating_mul(width) <= new,
        _ => false,
    }
}

/// A set's value lists its members in their declared order.
fn keeps_labels(old: &Field, new: &Field) -> bool {
    let (is_set, labels) = (old.declaration.starts_with("set"), new.labels());
    let mut later = labels.iter();
    let is_kept = |label: &Option<String>| {
        label.is_some() && if is_set { later.any(|own| own == label) } else { labels.contains(label) }
    };
    old.labels().iter().all(is_kept)
}
