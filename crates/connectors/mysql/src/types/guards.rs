//! Refuses what the server would store as another value without a warning.

use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::value::power_of_ten;
use rowferry_core::{Guard, Value};

use super::{Declared, is_supplementary, json};
use crate::server::Server;

const NEGATIVE: Refusal = Refusal::new("is negative, and the column is unsigned");

pub fn guard(declared: &Declared<'_>, server: &Server) -> Option<Guard> {
    Some(match declared.name {
        // The server would take 69 for 2069.
        "year" => Arc::new(|value| match value {
            Value::Int(0 | 1901..=2155) => Ok(()),
            _ => Err(Refusal::new("is not a year from 1901 to 2155")),
        }),
        "decimal" if declared.is_unsigned() => Arc::new(|value| match value {
            Value::Decimal(decimal) if decimal.unscaled < 0 => Err(NEGATIVE),
            Value::Number([b'-', ..]) => Err(NEGATIVE),
            _ => Ok(()),
        }),
        "float" | "double" => {
            let (fixed, is_unsigned) = (declared.number(1).map(FixedFloat::new), declared.is_unsigned());
            if fixed.is_none() && !is_unsigned && !server.is_mariadb {
                return None;
            }
            let keeps_negative_zero = fixed.is_none() && !server.is_mariadb;
            Arc::new(move |value| check_float(value, fixed, is_unsigned, keeps_negative_zero))
        }
        "set" => {
            let labels = declared.labels();
            text_guard(move |text| check_set(text, &labels))
        }
        "enum" if declared.has_uncertain_labels() => {
            let labels = declared.labels();
            text_guard(move |text| match labels.iter().any(|label| is_label(text, label)) {
                true => Ok(()),
                false => Err(Refusal::new("is not one of the labels")),
            })
        }
        "json" if !server.is_mariadb => {
            let misreads_floats = server.misreads_json_floats;
            text_guard(move |text| json::check(text, misreads_floats))
        }
        _ => return None,
    })
}

fn text_guard(check: impl Fn(&str) -> Result<(), Refusal> + Send + Sync + 'static) -> Guard {
    Arc::new(move |value| match value {
        Value::Text(text) => check(&String::from_utf8_lossy(text)),
        _ => Ok(()),
    })
}

/// The rounding of FLOAT(M,D) and DOUBLE(M,D).
#[derive(Clone, Copy)]
pub struct FixedFloat {
    factor: f64,
}

impl FixedFloat {
    pub fn new(decimals: u8) -> Self {
        Self { factor: power_of_ten(decimals.min(30)) as f64 }
    }

    /// The server rounds the fraction apart from the whole, so -0.0001 is stored as -0.00009999999999998899.
    fn stored(self, float: f64) -> f64 {
        float.floor() + ((float - float.floor()) * self.factor).round_ties_even() / self.factor
    }

    /// The number that the server shows for a stored double, and would store as that double again.
    #[inline]
    pub fn meant(self, stored: f64) -> f64 {
        let rounded = (stored * self.factor).round() / self.factor;
        if self.stored(rounded) == stored { rounded } else { stored }
    }
}

fn check_float(
    value: Value<'_>,
    fixed: Option<FixedFloat>,
    is_unsigned: bool,
    keeps_negative_zero: bool,
) -> Result<(), Refusal> {
    let (float, is_kept) = match value {
        Value::Float32(float) => {
            (float.into(), fixed.is_none_or(|fixed| fixed.stored(float.into()) as f32 == float))
        }
        Value::Float64(float) => (
            float,
            fixed.is_none_or(|fixed| {
                fixed.stored(float) == float || fixed.meant(fixed.stored(float)) == float
            }),
        ),
        _ => return Ok(()),
    };
    if is_unsigned && float < 0.0 {
        Err(NEGATIVE)
    } else if !is_kept {
        Err(Refusal::unless(Loss::Round, "has more digits than fit"))
    } else if float == 0.0 && float.is_sign_negative() && !keeps_negative_zero {
        Err(Refusal::unless(Loss::Round, "would lose its sign"))
    } else {
        Ok(())
    }
}

/// The server would sort the members, drop repeats, mend their case, and take a number for a mask.
fn check_set(text: &str, labels: &[String]) -> Result<(), Refusal> {
    let mut later_labels = labels.iter();
    if text.is_empty() || text.split(',').all(|member| later_labels.any(|label| is_label(member, label))) {
        Ok(())
    } else {
        Err(Refusal::new("is not a list of the set's members in their declared order"))
    }
}

/// Compares with a label as the catalog shows it.
fn is_label(text: &str, label: &str) -> bool {
    text.chars().map(|character| if is_supplementary(character) { '?' } else { character }).eq(label.chars())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(declaration: &str, value: Value<'_>) -> bool {
        guard(&Declared::parse(declaration), &Server::mariadb([10, 11, 0])).unwrap()(value).is_ok()
    }

    #[test]
    fn fixed_decimals_pass_only_what_they_keep() {
        for float in [-0.0001, 12345678.1234, 0.1, -7.0] {
            assert!(passes("double(12,4)", Value::Float64(float)), "{float}");
            assert_eq!(FixedFloat::new(4).meant(FixedFloat::new(4).stored(float)), float);
        }
        assert!(passes("float(7,2)", Value::Float32(-19.99)));
        assert!(!passes("float(7,2)", Value::Float32(19.995)));
        assert!(!passes("double(12,4)", Value::Float64(0.00001)));
        assert!(!passes("double", Value::Float64(-0.0)));
    }

    #[test]
    fn a_set_must_be_spelt_as_the_server_would() {
        let passes =
            |text: &str| passes("set('x','y','?') COLLATE utf8mb4_bin", Value::Text(text.as_bytes()));
        assert!(["", "x", "x,y", "y,😀"].into_iter().all(passes));
        assert!(!["y,x", "x,x", "X", "3", "x,", "x "].into_iter().any(passes));
    }
}
