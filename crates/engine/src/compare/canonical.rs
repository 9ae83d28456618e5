//! When two values are the same: each is written in one spelling, and the bytes decide.
//!
//! A source's value has already been converted as a copy would convert it. A sink's value is read as that same
//! type where the sink has no types of its own. One that is not of the type keeps its own spelling, under a mark.

use rowferry_core::convert::{Converter, Loss};
use rowferry_core::value::{Digits, parse_bytes};
use rowferry_core::{Column, ColumnType, Guard, Kind, Limits, Route, Value};

use super::cells::put;
use super::{Side, json};

const NOT_OF_THE_TYPE: u8 = b'?';
const JSON: Kind = Kind::Json { normalized: false };

/// How one column's values are compared.
#[derive(Clone)]
pub(super) struct Rule {
    kind: Kind,
    /// Whether trailing spaces mean nothing, as in SQL's CHAR.
    is_padded: bool,
    /// Whether the sink holds bytes as hex digits in text.
    spells_bytes: bool,
    /// Turns down the numbers that the sink itself rounds, if the user allows that.
    rounding: Option<Guard>,
    /// Present if JSON goes into an array, which the sink spells in its own way: both sides become this.
    list: Option<Column>,
}

/// What is known of one column at each stage of its way.
pub(super) struct Stages<'a> {
    pub source: &'a Column,
    pub route: &'a Route,
    /// As a writer would get it.
    pub delivered: &'a Column,
    /// As the sink declares it; `None` in a file.
    pub declared: Option<&'a Column>,
    /// As the sink gives it back.
    pub stored: &'a Column,
}

impl Rule {
    pub fn new(Stages { source, route, delivered, declared, stored }: Stages<'_>) -> Self {
        // A store of documents declares nothing, and keeps JSON parsed.
        let parsed = Some(stored).filter(|stored| *stored.kind() == Kind::Json { normalized: true });
        let declared_kind = declared.or(parsed).map_or(&Kind::TEXT, Column::kind);
        let is_loose = *stored.kind() == Kind::Dynamic;
        let is_same_type = source.column_type.native == stored.column_type.native;
        let kind = match (delivered.kind(), declared_kind) {
            (Kind::Dynamic, _) if is_same_type => Kind::Dynamic,
            // The column's declared type decides what such a sink makes of text.
            (Kind::Text { .. }, Kind::Bool) if is_loose => Kind::Bool,
            (Kind::Text { .. } | Kind::Dynamic, Kind::Float32 | Kind::Float64) if is_loose => Kind::Float64,
            (Kind::Text { .. } | Kind::Dynamic, kind) if is_loose && kind.is_number() => Kind::Numeric,
            (Kind::Dynamic, Kind::Text { .. }) => Kind::TEXT,
            (Kind::Json { normalized: true }, Kind::Json { normalized: true }) if !is_loose => {
                delivered.kind().clone()
            }
            // A line of JSON cannot keep a document's line breaks.
            (Kind::Json { .. }, _) if declared.is_none() && matches!(stored.kind(), Kind::Json { .. }) => {
                delivered.kind().clone()
            }
            (Kind::Text { .. } | Kind::Json { .. } | Kind::Enum { .. } | Kind::Other, _) => Kind::TEXT,
            (kind, _) => kind.clone(),
        };
        let is_padded = |kind: &Kind| matches!(kind, Kind::Text { padded: true, .. });
        let may_round =
            route.allowed.contains(&Loss::Round) && (is_loose || matches!(kind, Kind::Json { .. }));
        let is_list = matches!((source.kind(), delivered.kind()), (Kind::Json { .. }, Kind::Other));
        Self {
            list: is_list.then(|| {
                Column::new("", delivered.column_type.clone().with_kind(JSON).with_limits(Limits::default()))
            }),
            is_padded: is_padded(source.kind()) || is_padded(stored.kind()),
            spells_bytes: declared.is_none() || is_loose && matches!(declared_kind, Kind::Text { .. }),
            rounding: delivered.column_type.limits.guard.clone().filter(|_| may_round),
            kind,
        }
    }

    /// Whether an encoding that both sides share spells equal values alike.
    pub fn has_one_spelling(&self, column: &Column) -> bool {
        !matches!(self.kind, Kind::Numeric | Kind::Json { .. }) && *column.kind() != Kind::Other
    }
}

/// Writes one side's values of one column.
pub(super) struct Canonical {
    rule: Rule,
    side: Side,
    to_kind: Converter,
    to_float: Converter,
    scratch: Vec<u8>,
}

impl Canonical {
    pub fn new(rule: &Rule, side: Side) -> Self {
        let converter = |kind: Kind, allowed: &[Loss]| {
            Converter::new(&Kind::Dynamic, &Column::new("", ColumnType::new(kind)), allowed)
        };
        Self {
            rule: rule.clone(),
            side,
            to_kind: match &rule.list {
                Some(list) => Converter::new(&Kind::Other, list, &[]),
                None => converter(rule.kind.clone(), &[]),
            },
            to_float: converter(Kind::Float64, &[Loss::Round]),
            scratch: Vec::new(),
        }
    }

    /// The value for a message, as one of the column's type if it is one.
    pub fn show(&mut self, value: Value<'_>) -> String {
        match value {
            Value::Text(_) if self.rule.kind.is_number() => {
                self.to_kind.convert(value).map_or(value, |(number, _)| number)
            }
            _ => value,
        }
        .display()
    }

    #[inline(always)]
    pub fn write(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        let is_as_it_stands = match (value, &self.rule.kind) {
            (Value::Null, _) => true,
            _ if self.rule.rounding.is_some() || self.rule.list.is_some() => false,
            (Value::Int(_), Kind::Int { bits, signed }) => *signed || *bits < 64,
            (Value::Decimal(decimal), Kind::Decimal { scale, .. }) => i16::from(decimal.scale) == *scale,
            (Value::Text(text), Kind::Text { .. }) => !self.rule.is_padded || text.last() != Some(&b' '),
            (Value::Float64(float), Kind::Float64) => !float.is_nan(),
            (Value::Bool(_), Kind::Bool)
            | (Value::Date(_), Kind::Date)
            | (Value::Timestamp(_), Kind::Timestamp { .. })
            | (Value::Instant(_), Kind::Instant { .. })
            | (Value::Uuid(_), Kind::Uuid)
            | (Value::Bytes(_), Kind::Bytes { .. }) => true,
            _ => false,
        };
        if is_as_it_stands { put(value, out) } else { self.write_converted(value, out) }
    }

    #[inline(never)]
    fn write_converted(&mut self, value: Value<'_>, out: &mut Vec<u8>) {
        let Self { rule, side, to_kind, to_float, scratch } = self;
        let is_rounded = |guard: &Guard| *side == Side::Source && guard(value).is_err();
        let value = match rule.kind.is_number() && rule.rounding.as_ref().is_some_and(is_rounded) {
            true => to_float.convert(value).map_or(value, |(float, _)| float),
            false => value,
        };
        let converted = match (value, &rule.kind) {
            (Value::Text(text), Kind::Json { .. }) => {
                let start = out.len();
                if json::write(text, rule.rounding.is_some(), out).is_some() {
                    return;
                }
                out.truncate(start);
                None
            }
            (Value::Text(text), Kind::Bytes { .. }) => {
                parse_bytes(text, scratch).filter(|_| rule.spells_bytes).map(Value::Bytes)
            }
            (Value::Text(_), Kind::Text { .. }) if rule.list.is_none() => Some(value),
            (Value::Bytes(_), Kind::Bytes { .. }) => Some(value),
            (Value::Bytes(_), _) | (_, Kind::Bytes { .. }) => None,
            _ => to_kind.convert(value).ok().map(|(converted, _)| converted),
        };
        match converted {
            Some(Value::Text(text)) if rule.is_padded => {
                let length = text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
                put(Value::Text(&text[..length]), out)
            }
            Some(Value::Number(text)) => write_number(text, out),
            Some(Value::Float32(float)) if float.is_nan() => put(Value::Float32(f32::NAN), out),
            Some(Value::Float64(float)) if float.is_nan() => put(Value::Float64(f64::NAN), out),
            Some(converted) => put(converted, out),
            None => {
                out.push(NOT_OF_THE_TYPE);
                put(value, out)
            }
        }
    }
}

/// A number of any width as its sign, its magnitude and its digits, with no zeros at either end.
pub(super) fn write_number(text: &[u8], out: &mut Vec<u8>) {
    let Some(digits) = Digits::parse(text) else { return put(Value::Number(text), out) };
    if let Some((highest, lowest)) = digits.span() {
        out.push(if digits.negative { b'-' } else { b'+' });
        out.extend_from_slice(&highest.to_ne_bytes());
        out.extend((lowest..=highest).rev().map(|power| b'0' + digits.digit(power)));
    }
    out.push(b';');
}

#[cfg(test)]
mod tests {
    use rowferry_core::value::{Decimal, Timestamp};

    use super::*;

    fn are_same(kind: &Kind, is_padded: bool, source: Value<'_>, sink: Value<'_>) -> bool {
        let rule = Rule { kind: kind.clone(), is_padded, spells_bytes: false, rounding: None, list: None };
        let [source, sink] = [(Side::Source, source), (Side::Sink, sink)].map(|(side, value)| {
            let mut out = Vec::new();
            Canonical::new(&rule, side).write(value, &mut out);
            out
        });
        source == sink
    }

    #[test]
    fn spellings_do_not_count_and_values_do() {
        use Value::{Bool, Bytes, Float32, Float64, Instant, Int, Null, Number, Text};
        let price = Value::Decimal(Decimal { unscaled: 1990, scale: 2 });
        let document = Text(br#"{"b": [1.50, "\u00e9"], "a": null}"#);
        for (kind, source, same, other) in [
            (Kind::Decimal { precision: 9, scale: 2 }, price, Float64(19.9), Float64(-19.9)),
            (Kind::Decimal { precision: 9, scale: 2 }, price, Text(b"19.900"), Text(b"19.901")),
            (Kind::Numeric, Number(b"100.00"), Int(100), Int(10)),
            (Kind::Numeric, Number(b"0.0"), Text(b"0"), Null),
            (Kind::INT64, Int(0), Text(b"0"), Text(b"zero")),
            (Kind::Float32, Float32(0.1), Float64(0.1f32.into()), Float64(0.1)),
            (Kind::Float64, Float64(f64::NAN), Float64(-f64::NAN), Null),
            (Kind::Float64, Float64(0.0), Int(0), Float64(-0.0)),
            (Kind::Bool, Bool(true), Int(1), Int(2)),
            (Kind::TEXT, Text(b""), Text(b""), Null),
            (Kind::TEXT, Text(b"a"), Text(b"a"), Text(b"a ")),
            (Kind::TEXT, Text(b"a"), Text(b"a"), Text(b"A")),
            (Kind::BYTES, Bytes(b"a"), Bytes(b"a"), Text(b"a")),
            (Kind::Dynamic, Int(1), Int(1), Text(b"1")),
            (
                Kind::Instant { precision: 6 },
                Instant(Timestamp(1)),
                Text(b"2000-01-01T02:00:00.000001+02:00"),
                Text(b"2000-01-01 00:00:00.000002+00:00"),
            ),
            (
                Kind::Json { normalized: true },
                document,
                Text(r#"{"a":null,"b":[15e-1,"é"]}"#.as_bytes()),
                Text(r#"{"a":null,"b":["é",1.5]}"#.as_bytes()),
            ),
        ] {
            assert!(are_same(&kind, false, source, same), "{source:?} {same:?}");
            assert!(!are_same(&kind, false, source, other), "{source:?} {other:?}");
        }
    }

    #[test]
    fn only_the_spaces_that_pad_are_passed_over() {
        assert!(are_same(&Kind::TEXT, true, Value::Text(b"a  "), Value::Text(b"a")));
        assert!(!are_same(&Kind::TEXT, true, Value::Text(b"a\t"), Value::Text(b"a")));
        assert!(!are_same(&Kind::TEXT, true, Value::Text(b" a"), Value::Text(b"a")));
    }
}
