//! One source column's way into the sink's type: as it is where that is plain to see, or else by conversion.

use super::{Intake, Route};
use crate::convert::{Accept, Converter, Loss, Refusal, Respelling};
use crate::mask::Masker;
use crate::store::MAX_VALUE_BYTES;
use crate::{Assumed, Column, Error, Guard, Value};

/// Lets through the values that need no conversion to speak of.
pub(crate) struct Exact {
    pub accept: Accept,
    guard: Option<Guard>,
    nullable: bool,
}

impl Exact {
    pub const NOTHING: Self = Self { accept: Accept::Nothing, guard: None, nullable: false };

    pub fn new(intake: &Intake, route: &Route) -> Self {
        let column = route.target.map(|position| &intake.columns[position]);
        // A lane that masks or reinterprets takes nothing as it is, so the others need not ask.
        let plain = column.filter(|_| route.mask.is_none() && route.assumed.is_nothing());
        let plain = plain.filter(|column| !Respelling::is_needed(&route.source, &column.column_type));
        Self {
            accept: plain.map_or(Accept::Nothing, Accept::of),
            guard: column.and_then(|column| column.column_type.limits.guard.clone()),
            nullable: column.is_some_and(|column| column.nullable),
        }
    }

    #[inline(always)]
    pub fn take<'a>(&self, value: Value<'a>) -> Option<Value<'a>> {
        match value {
            Value::Null if self.nullable => Some(value),
            _ => match self.accept.exactly(value) {
                Some(value) if self.guard.as_ref().is_none_or(|guard| guard(value).is_ok()) => Some(value),
                _ => None,
            },
        }
    }
}

pub(crate) struct Conversion {
    /// The sink column's.
    pub position: usize,
    converter: Converter,
    masker: Option<Box<Masker>>,
    /// With room for the text that it decodes.
    assumed: Option<Box<(Assumed, String)>>,
}

/// With the value, unless it must not be shown.
type Refused<'a> = (Refusal, Option<Value<'a>>);

impl Conversion {
    /// `None` for a column that is not copied.
    pub fn new(intake: &Intake, route: &Route) -> Option<Self> {
        let (position, column) = route.target.map(|position| (position, &intake.columns[position]))?;
        Some(Self {
            position,
            converter: Converter::new(&route.source, column, &route.allowed)
                .in_zone(route.assumed.zone.clone()),
            masker: route.mask.as_ref().map(|mask| Box::new(Masker::new(mask, &route.source, column.kind()))),
            assumed: (!route.assumed.is_nothing()).then(|| Box::new((route.assumed.clone(), String::new()))),
        })
    }

    /// Decodes, masks and converts.
    #[inline]
    pub fn apply<'a>(&'a mut self, value: Value<'a>) -> Result<(Value<'a>, Option<Loss>), Refused<'a>> {
        let Self { converter, masker, assumed, .. } = self;
        let read =
            assumed.as_deref_mut().map_or(Ok((value, false)), |(assumed, room)| assumed.apply(value, room));
        let replaced = matches!(read, Ok((_, true))).then_some(Loss::Undecodable);
        let decoded = read.map(|(value, _)| value);
        let value = match masker {
            Some(masker) => decoded.and_then(|value| masker.apply(value)),
            None => decoded.or(Ok(value)),
        };
        let converted = decoded.and(value).and_then(|value| converter.convert(value));
        let converted = converted.and_then(|converted| match variable_bytes(converted.0) {
            0..=MAX_VALUE_BYTES => Ok((converted.0, replaced.or(converted.1))),
            _ => Err(Refusal::new("is over the limit of 1.9 GiB")),
        });
        converted.map_err(|refusal| (refusal, value.ok()))
    }
}

#[inline(always)]
pub(super) fn variable_bytes(value: Value<'_>) -> usize {
    match value {
        Value::Number(bytes) | Value::Bits(bytes) | Value::Text(bytes) | Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    }
}

pub(crate) fn refusal_error(column: &Column, row: &str, shown: &str, refusal: Refusal) -> Error {
    let Column { name, column_type, .. } = column;
    let error = Error::data(format!("column {name} ({column_type}), {row}: {shown} {}", refusal.reason));
    match refusal.loss {
        Some(loss) => error.with_hint(format!(
            "change the sink column's type, or add --allow {} to {}",
            loss.name(),
            loss.effect()
        )),
        None => error.with_selection_hint(
            "correct the value, change the sink column, or leave the row or the column out",
        ),
    }
}
