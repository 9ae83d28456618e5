//! The storage class in which a value goes into a column.
//!
//! SQLite converts what is bound by the column's affinity, silently and sometimes with loss. So each value is
//! bound in a form that the affinity leaves equal, and one that has no such form is refused by the column's
//! guard. The guard and the writer both ask [`Storage::place`], so they cannot disagree.

use std::sync::Arc;

use rowferry_core::convert::{Converter, Loss, Refusal};
use rowferry_core::value::{Decimal, Digits, parse_bool, parse_non_finite, power_of_ten};
use rowferry_core::{Column, ColumnType, Guard, Kind, Value};

use crate::statement::{Cell, Parameter};
use crate::types::{Affinity, Declared, fits_a_number};

const ROUNDED: Refusal = Refusal::unless(Loss::Round, "has more digits than SQLite keeps in a number");
const RESPELT: Refusal = Refusal::new("is text that SQLite would turn into a number, losing its spelling");
/// Bound as a float, it would become NULL.
const NAN: Cell<'static> = Cell::Text(b"NaN");

#[derive(Clone, Copy, Debug)]
pub(crate) struct Storage {
    affinity: Affinity,
    purpose: Purpose,
}

/// What the declared type says that text in the column means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    /// `1.50` and `1.5` are one value.
    Numbers,
    /// `true` is 1.
    Booleans,
    Other,
}

/// What to bind, and what is wrong with that, if anything.
type Placed<'a> = (Parameter<'a>, Option<Refusal>);

impl Storage {
    /// `delivered` is the kind in which values arrive. Dynamic ones keep their class wherever they can.
    pub fn new(declared: &Declared, delivered: &Kind) -> Self {
        let purpose = match declared.natural_kind() {
            Some(Kind::Bool) if *delivered != Kind::Dynamic => Purpose::Booleans,
            Some(kind) if kind.is_number() => Purpose::Numbers,
            _ => Purpose::Other,
        };
        Self { affinity: declared.affinity(), purpose }
    }

    /// Whether every value of the kind goes in as it is, even under STRICT or as a rowid, so that no guard is needed.
    pub fn takes_all(self, kind: &Kind) -> bool {
        match (self.affinity, kind) {
            (Affinity::Text, kind) => !matches!(kind, Kind::Bytes { .. } | Kind::Dynamic),
            (Affinity::Integer | Affinity::Numeric, Kind::Bool) => true,
            (Affinity::Integer | Affinity::Numeric, Kind::Int { bits, signed }) => *signed || *bits < 64,
            (Affinity::Numeric, kind) => kind.has_date() || fits_a_number(kind),
            _ => false,
        }
    }

    /// `has_one_class` is true of a rowid and of the columns of a STRICT table, except ANY.
    pub fn guard(self, has_one_class: bool) -> Guard {
        Arc::new(move |value| match self.place(value) {
            (parameter, _) if has_one_class && !self.is_own_class(parameter) => {
                Err(Refusal::new("is not of the one storage class that the column takes"))
            }
            (_, refusal) => refusal.map_or(Ok(()), Err),
        })
    }

    fn is_own_class(self, parameter: Parameter<'_>) -> bool {
        match (self.affinity, parameter) {
            (Affinity::Integer, Parameter::Cell(Cell::Real(real))) => {
                real.abs() < i64::MAX as f64 && (real as i64 as f64).to_bits() == real.to_bits()
            }
            (Affinity::Integer, Parameter::Cell(Cell::Integer(_)))
            | (Affinity::Real, Parameter::Cell(Cell::Integer(_) | Cell::Real(_)))
            | (Affinity::Text, Parameter::Cell(Cell::Text(_)) | Parameter::Spelt(_))
            | (Affinity::None, Parameter::Cell(Cell::Blob(_))) => true,
            _ => false,
        }
    }

    #[inline(always)]
    pub fn place(self, value: Value<'_>) -> Placed<'_> {
        let converts_text = !matches!(self.affinity, Affinity::Text | Affinity::None);
        let cell = match value {
            Value::Null => Cell::Null,
            Value::Bytes(bytes) => Cell::Blob(bytes),
            Value::Text(text) if converts_text => return self.place_text(text),
            Value::Bits(bits) if converts_text && !bits.is_empty() => {
                return (Parameter::Cell(Cell::Text(bits)), Some(RESPELT));
            }
            Value::Text(text) | Value::Bits(text) => Cell::Text(text),
            Value::Date(_) | Value::Time(_) | Value::Timestamp(_) | Value::Instant(_) | Value::Uuid(_) => {
                return (Parameter::Spelt(value), None);
            }
            _ if self.affinity == Affinity::Text => return (Parameter::Spelt(value), None),
            Value::Bool(truth) => Cell::Integer(truth.into()),
            Value::Int(integer) => return self.place_integer(integer),
            Value::Float32(float) => real(float.into()),
            Value::Float64(float) => real(float),
            Value::Decimal(decimal) => return self.place_decimal(decimal),
            Value::Number(_) => return self.place_number(value),
        };
        (Parameter::Cell(cell), None)
    }

    #[inline(always)]
    fn place_integer(self, integer: i64) -> Placed<'static> {
        let is_rounded = self.affinity == Affinity::Real && integer as f64 as i128 != i128::from(integer);
        (Parameter::Cell(Cell::Integer(integer)), is_rounded.then_some(ROUNDED))
    }

    #[inline(always)]
    fn place_decimal(self, decimal: Decimal) -> Placed<'static> {
        match (i64::try_from(decimal.unscaled), decimal.scale) {
            (Ok(integer), 0) => self.place_integer(integer),
            // Both operands are exact, so the quotient is correctly rounded, and 15 digits always come back.
            (Ok(unscaled), scale @ ..=15) if unscaled.unsigned_abs() < 10u64.pow(15) => {
                (Parameter::Cell(Cell::Real(unscaled as f64 / power_of_ten(scale) as i64 as f64)), None)
            }
            _ => self.place_number(Value::Decimal(decimal)),
        }
    }

    /// A decimal of any width: an integer or a float if that gives it back, and otherwise text where text stays.
    #[inline(never)]
    fn place_number(self, number: Value<'_>) -> Placed<'_> {
        let decimal = match number {
            Value::Number(text) => match parse_non_finite(text) {
                Some(special) => return (Parameter::Cell(real(special)), None),
                None => Decimal::parse(text),
            },
            Value::Decimal(decimal) => Some(decimal),
            _ => None,
        };
        if let Some(Ok(integer)) =
            decimal.and_then(|decimal| decimal.rescale(0)).map(|whole| whole.unscaled.try_into())
        {
            return self.place_integer(integer);
        }
        let as_text = Parameter::Spelt(number);
        match nearest_float(number) {
            // Other programs would print a large float with other digits.
            Ok((float, _)) if self.affinity == Affinity::None && float.abs() >= 1e15 => (as_text, None),
            Ok((float, _)) if gives_back(float, number) => (Parameter::Cell(Cell::Real(float)), None),
            _ if self.affinity == Affinity::None => (as_text, None),
            Ok((float, _)) => (Parameter::Cell(Cell::Real(float)), Some(ROUNDED)),
            Err(refusal) => (as_text, Some(refusal)),
        }
    }

    /// Text for a column that turns whatever looks like a number into one.
    fn place_text(self, text: &[u8]) -> Placed<'_> {
        let as_text = Parameter::Cell(Cell::Text(text));
        if let Some(truth) = (self.purpose == Purpose::Booleans).then(|| parse_bool(text)).flatten() {
            return (Parameter::Cell(Cell::Integer(truth.into())), None);
        }
        let decimal = Decimal::parse(text);
        if decimal.is_none() && !looks_numeric(text) {
            return (as_text, None);
        }
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        if matches!(unsigned, [b'0', b'0'..=b'9', ..] | [b'+', ..]) {
            return (as_text, Some(RESPELT));
        }
        let placed = match decimal {
            // A decimal has no negative zero, and a float column takes the digits that any program prints for one.
            Some(decimal)
                if self.affinity != Affinity::Real
                    || (1..10i128.pow(15)).contains(&decimal.unscaled.abs()) =>
            {
                self.place_decimal(decimal)
            }
            _ if Digits::parse(text).is_none() => (as_text, Some(RESPELT)),
            _ if self.affinity == Affinity::Real => match nearest_float(Value::Text(text)) {
                Ok((float, loss)) => (Parameter::Cell(Cell::Real(float)), loss.map(|_| ROUNDED)),
                Err(refusal) => (as_text, Some(refusal)),
            },
            // Text such as 12e3 is far more often a code than a number.
            _ if unsigned.iter().all(u8::is_ascii_alphanumeric)
                && !unsigned.iter().all(u8::is_ascii_digit) =>
            {
                (as_text, Some(RESPELT))
            }
            _ => self.place_number(Value::Number(text)),
        };
        match placed {
            (Parameter::Cell(cell), None) if self.purpose != Purpose::Numbers && !is_spelt(cell, text) => {
                (as_text, Some(RESPELT))
            }
            _ => placed,
        }
    }
}

#[inline(always)]
fn real(float: f64) -> Cell<'static> {
    if float.is_nan() { NAN } else { Cell::Real(float) }
}

/// Whether SQLite reads it as a number. It skips blanks around one, and stops at a NUL.
fn looks_numeric(text: &[u8]) -> bool {
    let is_blank = |byte: u8| matches!(byte, b'\t'..=b'\r' | b' ');
    let is_part = |byte: u8| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E') || is_blank(byte);
    let (start, rest) = text.split_at(text.iter().position(|&byte| !is_part(byte)).unwrap_or(text.len()));
    matches!(rest, [] | [0, ..])
        && str::from_utf8(start).is_ok_and(|start| start.trim().parse::<f64>().is_ok())
}

fn converter_to(kind: Kind) -> Converter {
    Converter::new(&Kind::Dynamic, &Column::new("", ColumnType::new(kind)), &[Loss::Round])
}

fn nearest_float(number: Value<'_>) -> Result<(f64, Option<Loss>), Refusal> {
    match converter_to(Kind::Float64).convert(number)? {
        (Value::Float64(float), loss) => Ok((float, loss)),
        _ => Err(RESPELT),
    }
}

/// Whether copying the float to a decimal column would give the number again.
fn gives_back(float: f64, number: Value<'_>) -> bool {
    let mut text = Vec::new();
    number.write_text(&mut text);
    match converter_to(Kind::Numeric).convert(Value::Float64(float)) {
        Ok((Value::Number(back), _)) => {
            Digits::parse(back).zip(Digits::parse(&text)).is_some_and(|(back, digits)| back.equals(&digits))
        }
        _ => false,
    }
}

/// Whether the number, once stored with numeric affinity, reads as this very text.
fn is_spelt(cell: Cell<'_>, text: &[u8]) -> bool {
    let mut spelling = Vec::new();
    cell.value().write_text(&mut spelling);
    spelling == text && !text.ends_with(b".0")
}

#[cfg(test)]
mod tests;
