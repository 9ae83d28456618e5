//! What a connector supplies so that tables can be created with all of their design.

use std::collections::HashSet;

use rowferry_core::design::{Design, Identity, Reference};
use rowferry_core::{Column, ColumnType, Kind, Result};

use crate::{Table, TableId};

/// Where an engine wants the parts of a table declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Indexes, constraints and comments are statements of their own, best run after the load.
    Separate,
    /// All is part of the table's definition, to which indexes and foreign keys can be added.
    Clauses,
    /// Constraints cannot be added to a table. Indexes are statements, and there are no comments.
    Fixed,
}

#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// See [`Design::flavour`].
    pub flavour: &'static str,
    pub layout: Layout,
    /// See [`Design::is_untyped`].
    pub is_untyped: bool,
    /// Whether no two checks of a schema may have one name.
    pub has_shared_check_names: bool,
    /// Whether the engine keeps an index's name for itself.
    pub reserves_index_name: fn(&str) -> bool,
}

/// A default that means the same on every engine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    /// Ready for a statement.
    Literal(String),
    Now,
    Today,
}

/// A column that is to number new rows.
pub struct Numbered<'a> {
    pub table: &'a TableId,
    pub column: &'a Column,
    pub identity: Identity,
    pub is_whole_key: bool,
    pub leads_an_index: bool,
    /// A name that is free for a sequence.
    pub sequence: String,
}

/// The words that make it so.
#[derive(Clone, Debug, Default)]
pub struct Numbering {
    pub in_column: String,
    pub in_key: String,
    pub in_options: String,
    /// For after the load, when the table has its name and its key.
    pub statements: Vec<String>,
}

/// How one engine declares things. Names passed as `&str` are already quoted.
pub trait Ddl {
    fn style(&self) -> Style;

    /// `None` if the engine cannot number this column.
    fn numbering(&self, _numbered: &Numbered<'_>) -> Option<Numbering> {
        None
    }

    /// Has a column that numbers new rows give `next` next, if that takes a statement.
    fn number_from(&self, _table: &TableId, _column: &str, _: Identity, _next: i128) -> Option<String> {
        None
    }

    /// Whether a created table can be given checks and foreign keys.
    fn takes_constraints(&self) -> bool {
        true
    }

    /// Whether a column that has a declared type can be computed.
    fn takes_generated_columns(&self) -> bool {
        true
    }

    /// Whether a unique key lets any number of rows have NULL. If not, it gets a condition that leaves them out.
    fn has_distinct_nulls(&self) -> bool {
        true
    }

    /// Whether an index can have a condition. If not, a key of one column is taken to leave out its NULLs anyway.
    fn has_partial_indexes(&self) -> bool {
        true
    }

    /// Whether a comment of this text would be stored as it is.
    fn takes_comment(&self, _text: &str) -> bool {
        true
    }

    /// Whether NOT NULL must follow a column's default and its numbering.
    fn puts_not_null_last(&self) -> bool {
        false
    }

    /// Whether a foreign key can act as this one does.
    fn takes_reference(&self, _reference: &Reference) -> bool {
        true
    }

    /// Whether a foreign key can be declared with RESTRICT, MATCH FULL and DEFERRABLE.
    fn takes_key_options(&self) -> bool {
        true
    }

    /// Whether refusing a foreign key may roll the transaction back. If so, each is added outside any.
    fn refused_key_ends_transaction(&self) -> bool {
        false
    }

    /// Whether a foreign key can join columns of these types.
    fn can_refer(&self, child: &ColumnType, parent: &ColumnType) -> bool;

    /// For each column of an index, how much of it is indexed if not all; `None` if there can be no such index.
    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>>;

    /// Whether a unique key over these types is declared as a constraint, given whether the source's is one.
    fn makes_constraint(&self, _types: &[&ColumnType], is_constraint: bool) -> bool {
        is_constraint
    }

    /// The parts of a unique key over these quoted columns, of which the marked ones are too long to index.
    fn unique_long_values(&self, _columns: &[(String, bool)]) -> Option<String> {
        None
    }

    /// The column in an expression, such that text compares exactly and integers have 64 bits. `None` if its
    /// values, which are of `kind` at the source, do not compare by value here.
    fn operand(&self, _name: &str, _kind: &Kind, _created: &ColumnType) -> Option<String> {
        None
    }

    /// What follows the word DEFAULT.
    fn default_value(&self, constant: Constant, _column: &ColumnType) -> Option<String> {
        Some(match constant {
            Constant::Literal(literal) => literal,
            Constant::Now => "CURRENT_TIMESTAMP".to_owned(),
            Constant::Today => "CURRENT_DATE".to_owned(),
        })
    }

    /// The created type, changed so that it calls no two values equal that differ at the source.
    fn for_unique_key(&self, _source: &ColumnType, created: &ColumnType) -> ColumnType {
        created.clone()
    }

    /// The type that an existing column gets for a source's values, if it needs another. `wide` is what their
    /// kinds alone call for; an engine adds what only its declarations tell, such as a character set.
    fn altered_type(
        &self,
        _old: &ColumnType,
        _source: &ColumnType,
        wide: Option<ColumnType>,
        _is_key: bool,
    ) -> Option<ColumnType> {
        wide
    }

    /// What follows the type of a generated column.
    fn generated(&self, expression: &str, is_virtual: bool, nullable: bool) -> String {
        let (storage, not_null) =
            (if is_virtual { "VIRTUAL" } else { "STORED" }, if nullable { "" } else { " NOT NULL" });
        format!("GENERATED ALWAYS AS ({expression}) {storage}{not_null}")
    }
}

/// The catalog's part in creating and altering tables.
pub trait Designs {
    /// One for each table, in a number of queries that does not grow with them.
    fn designs(&mut self, tables: &[&Table]) -> Result<Vec<Design>>;

    /// The functions, procedures and the like that belong to no table.
    fn routines(&mut self) -> Result<Vec<String>>;

    /// The names in a schema that a new index or constraint cannot have, each with the table that it belongs to.
    fn taken_names(&mut self, schema: &str) -> Result<Vec<(String, String)>>;

    /// Which of these [needs](rowferry_core::design::Expression::needs) this database meets.
    fn met_needs(&mut self, _needs: &HashSet<&str>) -> Result<HashSet<String>> {
        Ok(HashSet::new())
    }

    /// The type that a user's text names; `None` if it is anything else.
    fn named_type(&mut self, text: &str) -> Result<Option<ColumnType>>;

    /// The statements that give a column another type or more labels, or let it take NULL, and change nothing else.
    fn alter_column(&mut self, table: &TableId, old: &Column, new: &Column) -> Result<Vec<String>>;
}
