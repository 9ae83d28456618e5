//! What a table has beyond its columns and primary key, in terms that no engine owns.
//!
//! A source describes a [`Design`] by its own names. The engine says in a [`Fit`] what the copy does to the
//! table, and the sink creates whatever of the design still holds.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::stored::Word;
use crate::{ColumnType, Kind, Lexis};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Design {
    /// Sinks of the same flavour can take its expressions as they are.
    #[serde(deserialize_with = "crate::stored::word")]
    pub flavour: Word,
    /// Of its expressions.
    #[serde(default)]
    pub lexis: Lexis,
    /// Whether any column may hold any value, so that its expressions mean less than they say.
    pub is_untyped: bool,
    /// Whether another table's index may have the name of one of this table's.
    pub has_own_index_names: bool,
    /// Whether it shows the rows of other tables, which its constraints do not bind.
    pub has_heirs: bool,
    pub comment: Option<String>,
    /// Only if somebody chose it.
    pub key_name: Option<String>,
    /// The words that let the primary key be checked later than row by row, if it may be.
    pub key_deferral: Option<String>,
    pub columns: Vec<ColumnDesign>,
    pub indexes: Vec<IndexDesign>,
    pub checks: Vec<Check>,
    pub references: Vec<Reference>,
    /// The enums and domains of its columns, each after those that it builds on.
    pub types: Vec<TypeDesign>,
    /// What is never created at a sink, such as `trigger audit`.
    pub left_behind: Vec<String>,
    /// The columns that were masked on their way into a log, and so need not meet its constraints.
    pub masked: Vec<String>,
}

impl Design {
    /// Of its unique indexes, checks and foreign keys.
    pub fn constraint_names(&self) -> impl Iterator<Item = &str> {
        let (indexes, checks) = (
            self.indexes.iter().filter(|own| own.is_unique).map(|own| &*own.name),
            self.checks.iter().map(|own| &*own.name),
        );
        indexes
            .chain(checks)
            .chain(self.references.iter().map(|own| &*own.name))
            .filter(|name| !name.is_empty())
    }

    /// Starts what is [left behind](Self::left_behind) if the user may not read a counter. The GRANT follows.
    pub fn unread_number(column: &str) -> String {
        format!("next number of column {column}, for want of ")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ColumnDesign {
    pub name: String,
    pub default: Option<Expression>,
    pub generated: Option<Expression>,
    /// Whether a generated value is computed on each read.
    pub is_virtual: bool,
    pub identity: Option<Identity>,
    pub comment: Option<String>,
    /// A collation that the column was given.
    pub collation: Option<String>,
    /// Whether texts that differ may compare as equal.
    pub compares_loosely: bool,
}

/// SQL in the source's own language.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Expression {
    pub text: String,
    /// Functions and other objects that not every database of the flavour has.
    pub needs: Vec<String>,
}

impl Expression {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), needs: Vec::new() }
    }
}

/// A column that numbers new rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// A sink goes on from here or from beyond the rows, whichever is further.
    pub next: Option<i128>,
    pub step: i64,
    pub form: IdentityForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum IdentityForm {
    ByDefault,
    Always,
    /// A default that draws on a sequence.
    Sequence,
}

/// An index, or a constraint that works by one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexDesign {
    /// Empty if it has none.
    pub name: String,
    pub is_unique: bool,
    pub is_constraint: bool,
    /// Empty unless it is an ordinary index of plain columns.
    pub parts: Vec<IndexPart>,
    /// The condition of a partial index.
    pub filter: Option<Expression>,
    /// A word that takes the place of UNIQUE, such as FULLTEXT.
    pub method: Option<String>,
    /// All that follows its name and its table.
    pub definition: Expression,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IndexPart {
    pub column: String,
    pub is_descending: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Empty if it has none.
    pub name: String,
    pub condition: Expression,
    /// Whether every row is known to meet it.
    pub is_valid: bool,
}

/// A foreign key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reference {
    /// Empty if it has none.
    pub name: String,
    pub columns: Vec<String>,
    pub parent_schema: String,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub on_delete: Action,
    pub on_update: Action,
    pub matches_fully: bool,
    pub is_deferrable: bool,
    pub is_deferred: bool,
    /// Whether the source says that old rows have not been checked.
    pub is_unchecked: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    #[default]
    Nothing,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

impl Action {
    pub fn words(self) -> &'static str {
        match self {
            Action::Nothing => "NO ACTION",
            Action::Restrict => "RESTRICT",
            Action::Cascade => "CASCADE",
            Action::SetNull => "SET NULL",
            Action::SetDefault => "SET DEFAULT",
        }
    }

    pub fn of(words: &str) -> Self {
        let all = [Action::Restrict, Action::Cascade, Action::SetNull, Action::SetDefault];
        all.into_iter().find(|action| action.words() == words).unwrap_or_default()
    }

    pub fn changes_rows(self) -> bool {
        !matches!(self, Action::Nothing | Action::Restrict)
    }
}

/// A type that users define, which only a sink of the same flavour can create.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TypeDesign {
    /// As a column's [native type](crate::Native) spells it.
    pub name: String,
    /// Present if the name is qualified.
    pub schema: Option<String>,
    /// What it is called among an expression's needs.
    pub provides: String,
    pub statement: Expression,
}

/// How a design relates to the table that a copy fills.
#[derive(Clone, Debug)]
pub struct Fit<'a> {
    pub design: &'a Design,
    /// The copied columns, by their names at the source.
    pub columns: HashMap<&'a str, Placed>,
    /// Whether the rows come from several tables, so that no constraint binds them all.
    pub is_merged: bool,
    /// For each of the design's references, its parent or why it has none.
    pub parents: Vec<Result<Parent, &'static str>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Placed {
    /// Among the request's columns.
    pub position: usize,
    /// Whether its values may change on the way.
    pub is_altered: bool,
}

#[derive(Clone, Debug)]
pub struct Parent {
    /// The position of its request.
    pub request: usize,
    /// By their names at the sink.
    pub columns: Vec<String>,
}

/// Something that the source has and the sink does not get.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    pub what: String,
    pub reason: &'static str,
}

impl Omission {
    pub const NEVER: &'static str = "never copied";
    pub const REFUSED: &'static str = "the sink refused it";
}

impl ColumnType {
    /// See [`Kind::widened_for`]. A type that the source did not declare, but guessed, asks for nothing.
    pub fn widened_for(&self, source: &ColumnType) -> Option<Kind> {
        source.native.as_ref().and_then(|_| self.kind.widened_for(&source.kind))
    }
}

impl Kind {
    /// The kind that a column of this one must become to hold all values of a larger one of the same sort.
    pub fn widened_for(&self, source: &Kind) -> Option<Kind> {
        let longer = |own: Option<u32>, other: Option<u32>| own.zip(other).map(|(own, other)| own.max(other));
        let wide = match (self, source) {
            (&Kind::Int { bits, signed }, &Kind::Int { bits: other, signed: other_signed }) => {
                let either = signed || other_signed;
                let needed = |bits: u8, signed: bool| bits + u8::from(either && !signed);
                match needed(bits, signed).max(needed(other, other_signed)) {
                    most if most <= bits => return None,
                    most @ ..=64 => Kind::Int { bits: most.next_power_of_two(), signed: either },
                    _ => Kind::Decimal { precision: 20, scale: 0 },
                }
            }
            (Kind::Float32, Kind::Float64) => Kind::Float64,
            (Kind::Decimal { .. }, Kind::Numeric) => Kind::Numeric,
            (
                &Kind::Decimal { precision, scale },
                &Kind::Decimal { precision: other, scale: other_scale },
            ) => {
                let whole = (precision as i16 - scale).max(other as i16 - other_scale);
                let scale = scale.max(other_scale);
                Kind::Decimal { precision: (whole + scale) as u16, scale }
            }
            (&Kind::Text { max_chars, padded }, &Kind::Text { max_chars: other, .. }) => {
                let max_chars = longer(max_chars, other);
                Kind::Text { max_chars, padded: padded && (max_chars.is_some() || other.is_some()) }
            }
            (&Kind::Bytes { max_bytes, padded: false }, &Kind::Bytes { max_bytes: other, .. }) => {
                Kind::Bytes { max_bytes: longer(max_bytes, other), padded: false }
            }
            (Kind::Time { precision }, Kind::Time { precision: other })
            | (Kind::Duration { precision }, Kind::Duration { precision: other })
            | (Kind::Timestamp { precision }, Kind::Timestamp { precision: other })
            | (Kind::Instant { precision }, Kind::Instant { precision: other })
                if other > precision =>
            {
                source.clone()
            }
            _ => return None,
        };
        (wide != *self).then_some(wide)
    }
}

/// The longest name that a sink stores.
#[derive(Clone, Copy, Debug)]
pub struct NameLimit {
    pub most: usize,
    /// Otherwise it counts bytes of UTF-8.
    pub counts_characters: bool,
}

impl NameLimit {
    pub const NONE: NameLimit = NameLimit { most: usize::MAX, counts_characters: false };
    const HASH_DIGITS: usize = 12;

    /// The name if it fits; otherwise its start and a hash of all of it, the same in every run.
    pub fn fit(self, name: &str) -> String {
        let length = |text: &str| if self.counts_characters { text.chars().count() } else { text.len() };
        if length(name) <= self.most {
            return name.to_owned();
        }
        let mut start: String = name.chars().take(self.most).collect();
        while length(&start) + 1 + Self::HASH_DIGITS > self.most && start.pop().is_some() {}
        // The low digits depend on every character, the last one included.
        let hash = crate::short_hash([name]);
        format!("{start}_{}", &hash[hash.len() - Self::HASH_DIGITS..])
    }

    /// The name under which a sink with this default case stores it.
    pub fn fit_name(self, name: &crate::Name, default_case: Option<crate::Case>) -> crate::Name {
        let stored = name.stored(default_case);
        match self.fit(&stored) {
            same if same == stored => name.clone(),
            short => crate::Name::new(short, name.spelling),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_keep_whole_characters_and_stay_apart() {
        let limit = NameLimit { most: 63, counts_characters: false };
        let [first, second] = ["1", "2"].map(|end| limit.fit(&("é".repeat(40) + end)));
        assert!(first != second && first.len() == 63 && first.starts_with(&"é".repeat(25)));
        assert_eq!(limit.fit(&first), first);
    }

    #[test]
    fn a_widened_kind_holds_both_old_and_new_values() {
        let int = |bits, signed| Kind::Int { bits, signed };
        let decimal = |precision, scale| Kind::Decimal { precision, scale };
        assert_eq!(int(32, true).widened_for(&int(16, false)), None);
        assert_eq!(int(32, false).widened_for(&int(8, true)), Some(int(64, true)));
        assert_eq!(decimal(10, 2).widened_for(&decimal(6, 4)), Some(decimal(12, 4)));
        assert_eq!(Kind::TEXT.widened_for(&Kind::Text { max_chars: Some(3), padded: true }), None);
    }
}
