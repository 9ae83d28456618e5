//! The filters of pipelines that follow changes. A log cannot be queried, so we evaluate them, and do so for
//! snapshots too: a row then meets a filter or fails it alike, whichever way it comes.

mod parse;
mod reading;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub(crate) use reading::{as_they_are, read};
use rowferry_core::change::{Cell, OwnedRow};
use rowferry_core::convert::{Converter, Loss};
use rowferry_core::value::{Digits, parse_non_finite};
use rowferry_core::{Column, ColumnType, Error, Kind, Name, Relation, Result, Value};

enum Condition<T> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Test(T),
}

enum Test<L> {
    IsNull,
    IsTrue,
    /// Holds if the value compares with the literal in one of these ways.
    Compare(&'static [Ordering], L),
    In(Vec<L>),
    Between(L, L),
    Like(wildmatch::WildMatchPattern<'%', '_'>),
}

/// A test of one column, with literals in the form in which its values are compared.
struct Bound {
    position: usize,
    converter: Converter,
    is_padded: bool,
    test: Test<OwnedRow>,
}

pub(crate) struct Filter {
    condition: Condition<Bound>,
    /// The positions of the columns that it looks at.
    pub columns: Vec<usize>,
}

impl Filter {
    pub fn new(text: &str, relation: &Relation) -> Result<Self> {
        let mut columns = Vec::new();
        let condition = parse::parse(text)?.map(&mut |(name, test)| {
            Bound::new(&name, test, relation).inspect(|bound| columns.push(bound.position))
        })?;
        Ok(Self { condition, columns })
    }

    /// As in SQL, a row for which the condition is unknown does not pass.
    pub fn passes<'a>(&mut self, cell: &dyn Fn(usize) -> Cell<'a>) -> Result<bool> {
        Ok(self.condition.truth(cell)? == Some(true))
    }
}

impl<T> Condition<T> {
    fn map<U>(self, change: &mut impl FnMut(T) -> Result<U>) -> Result<Condition<U>> {
        let mut each =
            |parts: Vec<Self>| parts.into_iter().map(|part| part.map(change)).collect::<Result<_>>();
        Ok(match self {
            Condition::All(parts) => Condition::All(each(parts)?),
            Condition::Any(parts) => Condition::Any(each(parts)?),
            Condition::Not(inner) => Condition::Not(Box::new(inner.map(change)?)),
            Condition::Test(test) => Condition::Test(change(test)?),
        })
    }
}

impl Condition<Bound> {
    fn truth<'a>(&mut self, cell: &dyn Fn(usize) -> Cell<'a>) -> Result<Option<bool>> {
        let (parts, decisive) = match self {
            Condition::All(parts) => (parts, false),
            Condition::Any(parts) => (parts, true),
            Condition::Not(inner) => return Ok(inner.truth(cell)?.map(|truth| !truth)),
            Condition::Test(bound) => return bound.truth(cell(bound.position)),
        };
        let mut so_far = Some(!decisive);
        for part in parts {
            match part.truth(cell)? {
                Some(truth) if truth == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => so_far = None,
            }
        }
        Ok(so_far)
    }
}

impl Bound {
    fn new(name: &Name, test: Test<String>, relation: &Relation) -> Result<Self> {
        let names = relation.columns.iter().map(|column| column.name.as_str());
        let position = name.find(names, relation.default_case)?.ok_or_else(|| {
            Error::usage(format!("the filter names {name}, which is not a column of {}", relation.label))
                .with_hint("a filter on changes takes no functions, and a text goes in single quotes")
        })?;
        let column = &relation.columns[position];
        let kind = match column.kind() {
            _ if matches!(test, Test::IsTrue) => Kind::Bool,
            _ if matches!(test, Test::Like(_)) => Kind::TEXT,
            Kind::Int { .. } | Kind::Decimal { .. } => Kind::Numeric,
            Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other | Kind::Dynamic => {
                Kind::TEXT
            }
            Kind::Bytes { .. } => Kind::BYTES,
            Kind::Time { .. } | Kind::Duration { .. } => Kind::Duration { precision: 6 },
            Kind::Timestamp { .. } => Kind::Timestamp { precision: 6 },
            Kind::Instant { .. } => Kind::Instant { precision: 6 },
            kind => kind.clone(),
        };
        let is_ordering = match &test {
            Test::Compare(orderings, _) => {
                orderings.contains(&Ordering::Less) != orderings.contains(&Ordering::Greater)
            }
            other => matches!(other, Test::Between(..)),
        };
        if is_ordering && kind == Kind::TEXT {
            return Err(Error::usage(format!(
                "the filter orders the column {name}, whose order only its server knows"
            ))
            .with_hint("test it with =, <>, IN or LIKE"));
        }
        let is_float = matches!(kind, Kind::Float32 | Kind::Float64);
        let allowed = if is_float { &[Loss::Round][..] } else { &[] };
        let mut converter = Converter::new(column.kind(), &Column::new("", ColumnType::new(kind)), allowed);
        let is_padded = matches!(column.kind(), Kind::Text { padded: true, .. });
        let mut literal =
            |text: String| match converter.convert(unpadded(Value::Text(text.as_bytes()), is_padded)) {
                Ok((value, _)) => Ok(OwnedRow::from_iter([Some(value)])),
                Err(refusal) => Err(Error::usage(format!(
                    "the filter compares {name} ({}) with {text:?}, which {}",
                    column.column_type, refusal.reason
                ))),
            };
        let test = match test {
            Test::IsNull => Test::IsNull,
            Test::IsTrue => Test::IsTrue,
            Test::Like(pattern) => Test::Like(pattern),
            Test::Compare(orderings, text) => Test::Compare(orderings, literal(text)?),
            Test::Between(least, most) => Test::Between(literal(least)?, literal(most)?),
            Test::In(texts) => Test::In(texts.into_iter().map(literal).collect::<Result<_>>()?),
        };
        Ok(Self { position, converter, is_padded, test })
    }

    fn truth(&mut self, cell: Cell<'_>) -> Result<Option<bool>> {
        let value = cell.ok_or_else(|| Error::data("a change lacks a value that the filter needs"))?;
        if matches!(self.test, Test::IsNull) || value == Value::Null {
            return Ok(matches!(self.test, Test::IsNull).then_some(value == Value::Null));
        }
        let converted = self.converter.convert(unpadded(value, self.is_padded));
        let (value, _) = converted
            .map_err(|refusal| Error::data(format!("a value that the filter tests {}", refusal.reason)))?;
        let against = |literal: &OwnedRow| compare(value, literal.row().first().unwrap_or(Value::Null));
        Ok(Some(match &self.test {
            Test::IsNull | Test::IsTrue => value == Value::Bool(true),
            Test::Compare(orderings, literal) => orderings.contains(&against(literal)),
            Test::In(literals) => literals.iter().any(|literal| against(literal).is_eq()),
            Test::Between(least, most) => against(least).is_ge() && against(most).is_le(),
            Test::Like(pattern) => {
                matches!(value, Value::Text(text) if pattern.matches(&String::from_utf8_lossy(text)))
            }
        }))
    }
}

fn unpadded(value: Value<'_>, is_padded: bool) -> Value<'_> {
    match value {
        Value::Text(text) if is_padded => {
            Value::Text(&text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)])
        }
        _ => value,
    }
}

/// Both have passed through one converter.
fn compare(left: Value<'_>, right: Value<'_>) -> Ordering {
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => left.cmp(&right),
        (Value::Float32(left), Value::Float32(right)) => compare_floats(left.into(), right.into()),
        (Value::Float64(left), Value::Float64(right)) => compare_floats(left, right),
        (Value::Number(left), Value::Number(right)) => match (Digits::parse(left), Digits::parse(right)) {
            (Some(left), Some(right)) => compare_digits(&left, &right),
            _ => {
                compare_floats(parse_non_finite(left).unwrap_or(0.0), parse_non_finite(right).unwrap_or(0.0))
            }
        },
        (Value::Date(left), Value::Date(right)) => left.0.cmp(&right.0),
        (Value::Time(left), Value::Time(right)) => left.0.cmp(&right.0),
        (Value::Timestamp(left), Value::Timestamp(right)) | (Value::Instant(left), Value::Instant(right)) => {
            left.0.cmp(&right.0)
        }
        (Value::Uuid(left), Value::Uuid(right)) => left.cmp(&right),
        (Value::Text(left), Value::Text(right))
        | (Value::Bytes(left), Value::Bytes(right))
        | (Value::Bits(left), Value::Bits(right)) => left.cmp(right),
        _ => unreachable!("a converter gives one form"),
    }
}

/// NaN equals itself and is above all else, as in PostgreSQL.
fn compare_floats(left: f64, right: f64) -> Ordering {
    left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
}

fn compare_digits(left: &Digits<'_>, right: &Digits<'_>) -> Ordering {
    let spans = [left, right].map(Digits::span).into_iter().flatten();
    let (highest, lowest) =
        spans.reduce(|one, other| (one.0.max(other.0), one.1.min(other.1))).unwrap_or((0, 0));
    let signed =
        |number: &Digits<'_>, power| number.digit(power) as i8 * if number.negative { -1 } else { 1 };
    let powers = || (lowest..=highest).rev();
    powers().map(|power| signed(left, power)).cmp(powers().map(|power| signed(right, power)))
}
