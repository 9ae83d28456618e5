//! The type that an existing column is widened to.

use rowferry_core::{ColumnType, Kind};

use super::{Declared, collation, column_type};
use crate::server::Server;

const MOST_DIGITS: i16 = 65;
const MOST_FRACTION_DIGITS: i16 = 30;

/// A column keeps its collation, unless the source's character set has characters that its own lacks.
pub fn altered(
    old: &ColumnType,
    source: &ColumnType,
    wide: Option<ColumnType>,
    is_key: bool,
    server: &Server,
) -> Option<ColumnType> {
    let (own, theirs) = (Declared::of(old)?, Declared::of(source));
    let size = |declared: &Declared<'_>| {
        declared.name.ends_with("text").then(|| declared.capacity().unwrap_or(u32::MAX))
    };
    let body = match (wide.as_ref().and_then(Declared::of), old.widened_for(source), &old.kind) {
        (Some(wide), ..) => wide.body.to_owned(),
        // A new column would be a DATETIME.
        (_, Some(Kind::Instant { precision }), _) => format!("timestamp({precision})"),
        // A new column would be text, which whoever reads this one does not expect.
        (_, Some(wanted), &Kind::Decimal { precision, scale }) => {
            let fraction = if let Kind::Decimal { scale, .. } = wanted { scale } else { i16::MAX };
            let room = MOST_DIGITS - (precision as i16 - scale);
            format!("decimal({MOST_DIGITS},{})", fraction.min(MOST_FRACTION_DIGITS).min(room).max(scale))
        }
        _ => theirs
            .filter(|theirs| size(&own).is_some() && size(theirs) > size(&own))
            .unwrap_or(own)
            .body
            .to_owned(),
    };
    let is_text = matches!(Declared::parse(&body).kind(server), Kind::Text { .. } | Kind::Enum { .. });
    let richer = theirs.and_then(|theirs| theirs.collation).filter(|name| {
        let (own, theirs) = (own.charset(), collation::Charset::of(name));
        own.is_some_and(|own| own.is_part_of(theirs))
    });
    if body == own.body && !(is_text && richer.is_some()) {
        return None;
    }
    let collation =
        richer.map(|name| collation::nearest(name, is_key, server)).or(own.collation.map(str::to_owned));
    let clause = collation.filter(|_| is_text).map(|name| format!(" COLLATE {name}")).unwrap_or_default();
    Some(column_type(&(body + &clause), server))
}
