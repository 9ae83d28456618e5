//! Some values of a key's first column, which pick a few rows of a table.

use std::collections::{BTreeMap, BTreeSet};

use crate::Value;
use crate::value::Decimal;

const LONGEST_TEXT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeySet {
    pub column: String,
    /// From the first integer of each run to its last.
    pub ranges: BTreeMap<i128, i128>,
    pub texts: BTreeSet<String>,
}

enum Member {
    Integer(i128),
    Text(String),
}

impl Member {
    /// Only values that every engine can be asked for exactly.
    fn of(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Int(integer) => Some(Member::Integer(integer.into())),
            Value::Decimal(Decimal { unscaled, scale: 0 }) => Some(Member::Integer(unscaled)),
            Value::Text(text) if text.len() > LONGEST_TEXT || text.contains(&0) || text.ends_with(b" ") => {
                None
            }
            Value::Text(_) | Value::Uuid(_) => {
                let mut text = Vec::new();
                value.write_text(&mut text);
                String::from_utf8(text).ok().map(Member::Text)
            }
            _ => None,
        }
    }
}

impl KeySet {
    pub fn new(column: &str) -> Self {
        Self { column: column.to_owned(), ..Self::default() }
    }

    /// Runs and texts.
    pub fn item_count(&self) -> usize {
        self.ranges.len() + self.texts.len()
    }

    pub fn contains(&self, value: Value<'_>) -> bool {
        match Member::of(value) {
            Some(Member::Integer(integer)) => {
                self.ranges.range(..=integer).next_back().is_some_and(|(_, &last)| last >= integer)
            }
            Some(Member::Text(text)) => self.texts.contains(&text),
            None => false,
        }
    }

    /// False if it cannot hold the value.
    #[must_use]
    pub fn insert(&mut self, value: Value<'_>) -> bool {
        match Member::of(value) {
            Some(Member::Integer(integer)) => self.insert_range(integer, integer),
            Some(Member::Text(text)) => _ = self.texts.insert(text),
            None => return false,
        }
        true
    }

    pub fn insert_range(&mut self, mut first: i128, mut last: i128) {
        while let Some((&start, &end)) = self
            .ranges
            .range(..=last.saturating_add(1))
            .next_back()
            .filter(|(_, end)| **end >= first.saturating_sub(1))
        {
            self.ranges.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.ranges.insert(first, last);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_holds_just_its_members_in_the_fewest_runs(members in proptest::collection::vec(-20..20i64, 0..40)) {
            let mut keys = KeySet::default();
            prop_assert!(members.iter().all(|&member| keys.insert(Value::Int(member))));
            prop_assert!((-25..25).all(|other| keys.contains(Value::Int(other)) == members.contains(&other)));
            let starts = (-20..20).filter(|start| members.contains(start) && !members.contains(&(start - 1)));
            prop_assert_eq!(keys.item_count(), starts.count());
        }
    }
}
