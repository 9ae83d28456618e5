//! Arrays, ranges and composites travel as text. Their guard takes that apart, and asks each member's own.

use std::borrow::Cow;
use std::sync::Arc;

use rowferry_core::convert::Refusal;
use rowferry_core::{Column, ColumnType, Kind, Result, Value};
use rowferry_sql::Session;

use crate::parsed::{self, on_text};
use crate::session::{Postgres, number, text};
use crate::types::{base_oid, oid};

/// The sort of container, and each member's type and name. An array's modifier is its element's.
const MEMBERS: &str = "\
    SELECT sort, member, modifier, format_type(member, modifier), name FROM ( \
      SELECT 'array', oid, $2, 0, '' FROM pg_type WHERE typarray = $1 \
      UNION ALL SELECT 'range', rngsubtype, -1, 0, '' FROM pg_range r \
      WHERE $1 IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid) \
      UNION ALL SELECT 'row', atttypid, atttypmod, attnum, attname::text FROM pg_attribute \
      WHERE attrelid = (SELECT typrelid FROM pg_type WHERE oid = $1) AND attnum > 0 AND NOT attisdropped \
    ) AS members(sort, member, modifier, place, name) ORDER BY place";

impl Postgres {
    /// Gives a type its members and, if the server could change any, their guard.
    pub fn add_members(&mut self, own: &mut ColumnType, type_oid: u32, modifier: i32) -> Result<()> {
        let members = self.query(
            &MEMBERS.replace("$1", &format!("{type_oid}::oid")).replace("$2", &modifier.to_string()),
        )?;
        let mut guards = Vec::new();
        for row in &members {
            let member = self.column_type(number(row, 1), number(row, 2), text(row, 3))?;
            guards.push(match member.kind {
                Kind::Decimal { scale, .. } if base_oid(&member) == Some(oid::MONEY) => {
                    let point = self.money_point()?.bytes().next().unwrap_or(b'.');
                    Some(parsed::money(scale.unsigned_abs().into(), point))
                }
                _ => parsed::as_member(&member),
            });
            own.members.push(Column::new(text(row, 4), member));
        }
        if guards.iter().all(Option::is_none) {
            return Ok(());
        }
        let split = match text(&members[0], 0) {
            "array" => elements,
            "range" => bounds,
            _ => fields,
        };
        own.limits.guard = Some(on_text(move |whole| {
            let mut pairs = split(whole.trim_ascii()).into_iter().zip(guards.iter().cycle());
            pairs.try_for_each(|(member, guard)| match guard {
                Some(guard) if !member.is_empty() => guard(Value::Text(&unquoted(member))),
                _ => Ok(()),
            })
        }));
        Ok(())
    }

    /// The decimal mark that the server's locale wants in `money` as text.
    pub fn money_point(&mut self) -> Result<String> {
        Ok(text(&self.row("SELECT substring(1.5::money::text FROM '1(.)5')")?, 0).to_owned())
    }
}

/// The sink's type, refusing every value if a composite's fields, which go by position, would land in others.
pub fn guarding_fields(source: &ColumnType, mut sink: ColumnType) -> ColumnType {
    if misplaces_fields(source, &sink) {
        let refusal = Refusal::new("has its fields in another order than the sink's type of that column");
        sink.limits.guard = Some(Arc::new(move |_| Err(refusal)));
    }
    sink
}

fn misplaces_fields(source: &ColumnType, sink: &ColumnType) -> bool {
    source.members.iter().zip(&sink.members).any(|(from, to)| {
        from.name != to.name && sink.members.iter().any(|other| other.name == from.name)
            || misplaces_fields(&from.column_type, &to.column_type)
    })
}

/// An array may start with its bounds, as in `[0:1]={…}`.
fn elements(array: &[u8]) -> Vec<&[u8]> {
    let pieces = pieces(array, b"{},").into_iter().skip(1).map(<[u8]>::trim_ascii);
    pieces.filter(|piece| !piece.eq_ignore_ascii_case(b"null")).collect()
}

fn bounds(ranges: &[u8]) -> Vec<&[u8]> {
    let mut pieces = pieces(ranges, b"{}[](),");
    pieces
        .retain(|piece| !piece.trim_ascii().is_empty() && !piece.trim_ascii().eq_ignore_ascii_case(b"empty"));
    pieces
}

/// An empty one is NULL.
fn fields(row: &[u8]) -> Vec<&[u8]> {
    let inner = row.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")"));
    inner.map(|inner| pieces(inner, b",")).unwrap_or_default()
}

/// Cuts at the delimiters that are neither quoted nor escaped.
fn pieces<'a>(text: &'a [u8], delimiters: &[u8]) -> Vec<&'a [u8]> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_delimiter = |byte: &u8| {
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        is_escaped = *byte == b'\\';
        is_quoted ^= *byte == b'"';
        !is_quoted && delimiters.contains(byte)
    };
    text.split(is_delimiter).collect()
}

fn unquoted(member: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'"', b'\\', member).is_none() {
        return Cow::Borrowed(member);
    }
    let (mut plain, mut bytes, mut is_quoted) = (Vec::new(), member.iter().copied().peekable(), false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => plain.extend(bytes.next()),
            b'"' if is_quoted && bytes.next_if_eq(&b'"').is_some() => plain.push(b'"'),
            b'"' => is_quoted = !is_quoted,
            _ => plain.push(byte),
        }
    }
    Cow::Owned(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(pieces: Vec<&[u8]>) -> Vec<String> {
        let present = pieces.into_iter().filter(|piece| !piece.is_empty());
        present.map(|piece| String::from_utf8(unquoted(piece).into_owned()).unwrap()).collect()
    }

    #[test]
    fn containers_come_apart_as_the_server_takes_them() {
        assert_eq!(
            members(elements(br#"[0:1][1:2]={{ a ,NULL},{"b,\"} ","null"}}"#)),
            ["a", "b,\"} ", "null"]
        );
        assert_eq!(members(bounds(br#"{[1,"2 x"), empty, (,3]}"#)), ["1", "2 x", "3"]);
        assert_eq!(fields(b"(,a,)").len(), 3);
        assert_eq!(members(fields(br#"( a,"(1,""b"")")"#)), [" a", "(1,\"b\")"]);
    }
}
