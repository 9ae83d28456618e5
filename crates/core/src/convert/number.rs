//! Conversion to booleans, integers, decimals and floats. Numbers meet in their decimal text.

use std::io::Write;

use super::{Loss, Permits, Refusal};
use crate::store::{decimal_form, int_range};
use crate::value::{Decimal, Digits, non_finite_text, parse_bool, parse_non_finite};
use crate::{ColumnType, Kind, Value};

const NOT_A_NUMBER: Refusal = Refusal::new("is not a number");
const NEEDS_ROUNDING: Refusal = Refusal::unless(Loss::Round, "has more digits than fit");

/// Whatever text spells the value as a number.
fn number_text<'a>(value: Value<'a>, spelling: &'a mut Vec<u8>) -> Result<&'a [u8], Refusal> {
    match value {
        Value::Text(text) | Value::Number(text) => return Ok(text.trim_ascii()),
        Value::Bool(value) => spelling.push(b'0' + u8::from(value)),
        Value::Int(_) | Value::Decimal(_) => value.write_text(spelling),
        Value::Float32(float) => write_float_as_number(value, float.into(), spelling),
        Value::Float64(float) => write_float_as_number(value, float, spelling),
        Value::Bits(bits) => {
            let number =
                bits.iter().try_fold(0u64, |number, bit| Some(number.checked_mul(2)? | u64::from(bit & 1)));
            Value::Decimal(Decimal { unscaled: number.ok_or(Refusal::OUT_OF_RANGE)?.into(), scale: 0 })
                .write_text(spelling);
        }
        _ => return Err(NOT_A_NUMBER),
    }
    Ok(spelling)
}

/// A whole float that an integer column could hold is spelt in full: its shortest digits are another integer.
fn write_float_as_number(value: Value<'_>, widened: f64, out: &mut Vec<u8>) {
    if widened.fract() == 0.0 && widened.abs() <= u64::MAX as f64 {
        Decimal { unscaled: widened as i128, scale: 0 }.write(out);
    } else {
        value.write_text(out);
    }
}

pub(super) fn to_bool(value: Value<'_>, spelling: &mut Vec<u8>) -> Result<Value<'static>, Refusal> {
    let from_number = |text: &[u8]| match Decimal::parse(text)?.rescale(0)?.unscaled {
        0 => Some(false),
        1 => Some(true),
        _ => None,
    };
    let truth = match value {
        Value::Bytes(&[byte @ (0 | 1)]) => Some(byte == 1),
        _ => {
            number_text(value, spelling).ok().and_then(|text| parse_bool(text).or_else(|| from_number(text)))
        }
    };
    truth.map(Value::Bool).ok_or(Refusal::new("is neither true nor false"))
}

pub(super) fn to_exact<'a>(
    value: Value<'_>,
    target: &ColumnType,
    permits: &mut Permits,
    spelling: &mut Vec<u8>,
    result: &'a mut Vec<u8>,
) -> Result<Value<'a>, Refusal> {
    let text = number_text(value, spelling)?;
    let Some(digits) = Digits::parse(text) else {
        return word_to_exact(text, target, permits);
    };
    let (precision, scale) = match target.kind {
        Kind::Decimal { precision, scale } => (i64::from(precision), i64::from(scale)),
        Kind::Int { .. } => (20, 0),
        _ => {
            digits.write_plain(digits.scale(), result);
            return Ok(Value::Number(result));
        }
    };
    let is_too_large =
        |digits: &Digits<'_>| digits.span().is_some_and(|(highest, _)| highest >= precision - scale);
    if is_too_large(&digits) {
        return Err(Refusal::OUT_OF_RANGE);
    }
    digits.write_plain(scale, result);
    if digits.span().is_some_and(|(_, lowest)| lowest < -scale) {
        permits.ask(NEEDS_ROUNDING)?;
        if Digits::parse(result).as_ref().is_some_and(is_too_large) {
            return Err(Refusal::OUT_OF_RANGE);
        }
    }
    if let Kind::Int { bits, signed } = target.kind {
        let decimal =
            Decimal::parse(result).filter(|decimal| int_range(bits, signed).contains(&decimal.unscaled));
        let decimal = decimal.ok_or(Refusal::OUT_OF_RANGE)?;
        return Ok(if bits == 64 && !signed {
            Value::Decimal(decimal)
        } else {
            Value::Int(decimal.unscaled as i64)
        });
    }
    match decimal_form(&target.kind) {
        Some(_) => Decimal::parse(result).map(Value::Decimal).ok_or(Refusal::OUT_OF_RANGE),
        None => Ok(Value::Number(result)),
    }
}

/// Text that is not digits: NaN, an infinity, or a boolean for an integer column.
fn word_to_exact(text: &[u8], target: &ColumnType, permits: &mut Permits) -> Result<Value<'static>, Refusal> {
    if let Some(special) = parse_non_finite(text) {
        let is_held = match target.kind {
            Kind::Numeric => true,
            Kind::Decimal { .. } => special.is_nan(),
            _ => false,
        };
        return if is_held && !target.limits.no_non_finite {
            Ok(Value::Number(non_finite_text(special)))
        } else {
            permits.null_for_non_finite()
        };
    }
    // An engine with no boolean type keeps them in its smallest integer.
    match (&target.kind, parse_bool(text)) {
        (Kind::Int { bits: 8, .. }, Some(truth)) => Ok(Value::Int(truth.into())),
        _ => Err(NOT_A_NUMBER),
    }
}

pub(super) fn to_float(
    value: Value<'_>,
    target: &ColumnType,
    permits: &mut Permits,
    spelling: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) -> Result<Value<'static>, Refusal> {
    let is_narrow = target.kind == Kind::Float32;
    let narrow = |float: f64| if is_narrow { f64::from(float as f32) } else { float };
    let wrap = |float: f64| if is_narrow { Value::Float32(float as f32) } else { Value::Float64(float) };
    let (float, is_finite, is_exact) = match value {
        Value::Float32(float) => (float.into(), float.is_finite(), true),
        Value::Float64(float) => (narrow(float), float.is_finite(), narrow(float) == float || float.is_nan()),
        Value::Int(int) => (narrow(int as f64), true, narrow(int as f64) as i128 == i128::from(int)),
        _ => {
            let text = number_text(value, spelling)?;
            match Digits::parse(text) {
                None => (parse_non_finite(text).ok_or(NOT_A_NUMBER)?, false, true),
                Some(digits) => {
                    let text = str::from_utf8(text).map_err(|_| NOT_A_NUMBER)?;
                    let float = if is_narrow { text.parse::<f32>().map(f64::from) } else { text.parse() };
                    let float = float.map_err(|_| NOT_A_NUMBER)?;
                    (float, true, reads_back(&digits, wrap(float), float, scratch))
                }
            }
        }
    };
    if is_finite && !float.is_finite() {
        return Err(Refusal::OUT_OF_RANGE);
    }
    if !is_finite && target.limits.no_non_finite {
        return permits.null_for_non_finite();
    }
    if !is_exact {
        permits.ask(NEEDS_ROUNDING)?;
    }
    Ok(wrap(float))
}

/// Whether the float gives the same digits back, printed either at its shortest or to as many digits.
fn reads_back(digits: &Digits<'_>, value: Value<'_>, float: f64, scratch: &mut Vec<u8>) -> bool {
    let count = digits.significant_digits();
    let (safe_digits, is_normal) = match value {
        Value::Float32(float) => (f32::DIGITS, float.is_normal()),
        _ => (f64::DIGITS, float.is_normal()),
    };
    if count == 0 || is_normal && count <= safe_digits as usize {
        return true;
    }
    let matches = |text: &[u8]| Digits::parse(text).is_some_and(|printed| printed.equals(digits));
    value.write_text(scratch);
    matches(scratch) || {
        // No float has more digits than this.
        const MOST_DIGITS: usize = 767;
        scratch.clear();
        count <= MOST_DIGITS && write!(scratch, "{float:.*e}", count - 1).is_ok() && matches(scratch)
    }
}
