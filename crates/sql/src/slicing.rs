//! Conditions that cut a table into ranges.
//!
//! No row is lost or doubled, whatever the bounds are worth: the outer ranges are open, neighbours share a
//! bound with `<` on one side and `>=` on the other, NULL has a place, and the server does the comparing.
//! Statistics only decide how even the ranges are.

use rowferry_core::Result;

use crate::{Dialect, Session, TableId};

/// Even bounds on an indexed column, if it holds integers.
pub fn integer_bounds(
    session: &mut impl Session,
    table: &TableId,
    column: &str,
    count: usize,
) -> Result<Vec<i128>> {
    let (name, from) = (session.dialect().quote(column), session.dialect().table(table));
    let end = session.dialect().without_table();
    let extremes = session
        .query(&format!("SELECT (SELECT MIN({name}) FROM {from}), (SELECT MAX({name}) FROM {from}){end}"))?
        .concat();
    let extreme = |position: usize| {
        let number: i128 = extremes.get(position)?.as_ref()?.parse().ok()?;
        (number.unsigned_abs() <= u64::MAX.into()).then_some(number)
    };
    Ok(extreme(0).zip(extreme(1)).map(|(least, most)| even_bounds(least, most, count)).unwrap_or_default())
}

/// One condition for each gap around `bounds`, which are SQL expressions in the column's rising order.
pub fn ranges(column: &str, bounds: &[String], nullable: bool) -> Vec<String> {
    let (Some(first), Some(last)) = (bounds.first(), bounds.last()) else { return Vec::new() };
    let below = format!("{column} < {first}");
    let between = bounds.windows(2).map(|pair| format!("{column} >= {} AND {column} < {}", pair[0], pair[1]));
    std::iter::once(if nullable { format!("({below} OR {column} IS NULL)") } else { below })
        .chain(between)
        .chain([format!("{column} >= {last}")])
        .collect()
}

/// Rising bounds that cut `least..=most`, both within 64 bits, into at most `count` equal parts.
pub fn even_bounds(least: i128, most: i128, count: usize) -> Vec<i128> {
    let width = most - least + 1;
    let count = (count as i128).min(width);
    (1..count).map(|part| least + width * part / count).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key() -> impl Strategy<Value = i64> {
        prop_oneof![any::<i64>(), -5i64..5, Just(i64::MIN), Just(i64::MAX)]
    }

    proptest! {
        /// The statistics are unrelated to the keys, as stale ones may be. SQLite evaluates the conditions.
        #[test]
        fn every_row_meets_exactly_one_condition(
            keys in prop::collection::vec(prop::option::of(key()), 1..20),
            statistics in (key(), key()),
            count in 2usize..12,
        ) {
            let (least, most) = (statistics.0.min(statistics.1), statistics.0.max(statistics.1));
            let bounds: Vec<String> = even_bounds(least.into(), most.into(), count).iter().map(i128::to_string).collect();
            let conditions = ranges("k", &bounds, true);
            prop_assert_eq!(conditions.is_empty(), least == most);
            prop_assert!(conditions.len() <= count);
            prop_assume!(!conditions.is_empty());
            let met: Vec<String> = conditions.iter().map(|condition| format!("coalesce({condition}, 0)")).collect();
            let query = format!("SELECT {} FROM (SELECT ? AS k)", met.join(" + "));
            let database = rusqlite::Connection::open_in_memory().unwrap();
            for key in keys {
                prop_assert_eq!(database.query_row(&query, [key], |row| row.get::<_, i64>(0)).unwrap(), 1);
            }
        }
    }
}
