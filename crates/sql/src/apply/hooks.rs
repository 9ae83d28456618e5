//! What a connector supplies so that changes can be applied. Tables and columns passed as `&str` are already quoted.

use std::time::Duration;

use rowferry_core::{Column, Error, Result, Value};

use crate::{Dialect, LoadFacts, Session, Table, TableId};

/// What applying changes needs to know about a table, beyond its design.
#[derive(Clone, Debug, Default)]
pub struct ReplicaFacts {
    /// Even when the session acts as a replica.
    pub fires_triggers: bool,
    /// Whether a unique key of it may let a duplicate in for a while.
    pub defers_uniqueness: bool,
    /// Whether a foreign key of it will set its values when a parent changes.
    pub is_set_by_parents: bool,
    /// The columns, hidden ones perhaps, that tell any two of its rows apart; none if the engine has no such thing.
    pub address: Vec<String>,
}

pub trait Replica: Session {
    /// Turns the session's triggers and foreign keys off as far as the user may, or on again. It is called outside
    /// any transaction that writes. Returns whether foreign keys are off.
    fn act_as_replica(&mut self, is_on: bool) -> Result<bool>;

    fn replica_facts(&mut self, table: &Table, facts: &LoadFacts) -> Result<ReplicaFacts>;

    /// As [`execute_all`](Session::execute_all). Returns the number of rows that each found or added, whether or
    /// not it left them as they were.
    fn count_all(&mut self, statements: &[&str]) -> Result<Vec<u64>>;

    /// Whether a statement gave up waiting for another session's lock.
    fn is_locked_out(error: &Error) -> bool;

    /// Whether a row broke a constraint other than a unique key or NOT NULL.
    fn breaks_constraint(error: &Error) -> bool;

    /// The statement that drops the table's primary key; `None` if the engine has none.
    fn drop_key(&mut self, _table: &Table) -> Result<Option<String>> {
        Ok(None)
    }

    /// The statements that put this clause, or none, in the place of a column's default or expression. The name is not
    /// quoted. Only with [`Layout::Fixed`](crate::Layout::Fixed), and for an expression only while the table is empty.
    fn redefine(&mut self, _table: &TableId, column: &str, _clause: &str) -> Result<Vec<String>> {
        Err(Error::usage(format!("cannot redefine the column {column}")))
    }

    /// Adds the missing labels to the column's type, and commits. Only with [`ChangeSyntax::HAS_ENUM_TYPES`].
    fn add_labels(&mut self, column: &Column, _labels: &[String]) -> Result<()> {
        Err(Error::usage(format!("the type of column {} takes no new labels", column.name)))
    }
}

/// A sink table, aliased `t`, joined to a temporary one, aliased `s`. They have no column name in common.
pub struct Join<'a> {
    pub table: &'a str,
    /// See [`ReplicaFacts::address`].
    pub address: &'a [String],
    pub scratch: &'a str,
    pub condition: &'a str,
    /// Whether each temporary row is to be looked up in an index. If not, the table is to be scanned once.
    pub is_lookup: bool,
    /// Whether the table has an index that might serve all the same.
    pub has_index: bool,
}

/// A temporary table that is used again and again. Its name stands for its columns.
pub struct Scratch<'a> {
    /// Not quoted, and needs no quotes.
    pub name: &'a str,
    pub columns: &'a [Column],
    /// A query with no row, and with those columns as the sink table has them.
    pub model: &'a str,
    /// The column by which its rows are looked up, if they are.
    pub index: Option<&'a str>,
}

/// The provided methods give standard SQL.
pub trait ChangeSyntax: Dialect {
    /// Up to so many rows are changed sooner by a statement each than through a temporary table.
    const MOST_SINGLE_STATEMENTS: usize;
    /// A larger row is not spelt out in a statement.
    const MOST_CONSTANT_BYTES: usize = 16 << 10;
    /// Whether an enum is a type of its own, which columns share.
    const HAS_ENUM_TYPES: bool = false;
    /// As a grant names it.
    const TEMPORARY_RIGHT: &str = "the right to create them";
    /// Drops the temporary tables, where one that lives for weeks does harm even when it is empty.
    const DROP_ALL_SCRATCH: Option<&str> = None;
    /// Starts the name of a temporary table.
    const SCRATCH_PREFIX: &str = "";
    /// Added to the condition of a join that [is a lookup](Join::is_lookup), if the planner needs that.
    const AS_LOOKUP: &str = "";

    /// For a warehouse, where a row has no address, a stretch cannot be tried and taken back, and making a temporary
    /// table commits. Each table then gets one standing table beforehand, which has room for any change.
    const ONLY_SETS: bool = false;
    /// See [`ChangeTraits::flush_interval`](rowferry_core::change::ChangeTraits::flush_interval).
    const FLUSH_INTERVAL: Duration = Duration::ZERO;

    /// The opposite of [`differs`](Dialect::differs).
    fn is_identical(&self, left: &str, right: &str, column: &Column) -> String {
        format!("({}) IS NOT TRUE", self.differs(left, right, column))
    }

    /// What stores the value in the column, just as the bulk path would.
    fn constant(&self, value: Value<'_>, column: &Column) -> String;

    /// What compares with the column just as the stored value would; `None` if only a stored one is sure to.
    fn comparand(&self, value: Value<'_>, column: &Column) -> Option<String> {
        Some(self.constant(value, column))
    }

    /// An integer of 32 bits, never NULL, that is the same for the very same values of the same types.
    fn hash(&self, values: &[String]) -> String;

    /// Makes it unless it is there. Neither these statements nor the next may commit.
    fn open_scratch(&self, scratch: &Scratch<'_>) -> Vec<String>;

    /// Frees the room of its rows.
    fn close_scratch(&self, name: &str) -> String;

    /// Statements for before and after one with this join, if the planner needs them to carry it out as meant.
    fn steer(&self, _join: &Join<'_>) -> [Vec<String>; 2] {
        Default::default()
    }

    /// What follows the word FROM.
    fn joined(&self, join: &Join<'_>) -> String {
        format!("{} AS s JOIN {} AS t ON {}", join.scratch, join.table, join.condition)
    }

    fn delete_joined(&self, join: &Join<'_>) -> String {
        format!("DELETE FROM {} AS t USING {} AS s WHERE {}", join.table, join.scratch, join.condition)
    }

    fn update_joined(&self, join: &Join<'_>, assignments: &[(String, String)]) -> String {
        self.update_from(join.table, join.scratch, assignments, join.condition, "1 = 1")
    }

    /// What follows WHERE in an UPDATE or a DELETE of just one of the rows that meet the condition.
    fn one_row(&self, table: &str, address: &[String], condition: &str) -> String {
        let address = address.join(", ");
        format!("({address}) IN (SELECT {address} FROM {table} WHERE {condition} LIMIT 1)")
    }

    /// Empties tables that may refer to one another, in a way that older readers do not see.
    fn empty_together(&self, tables: &[&str]) -> Vec<String> {
        tables.iter().map(|table| format!("DELETE FROM {table}")).collect()
    }

    /// Whether a column of this type can be added with a constant default, which can then be taken away.
    fn fills_by_default(&self, _column: &Column) -> bool {
        true
    }

    /// Statements for before and after a column is made to take NULL, so that it gets NULL where it is given nothing.
    /// `None` if it must be [redefined](Replica::redefine).
    fn drop_default(&self, _table: &TableId, _column: &Column) -> Option<[Vec<String>; 2]> {
        None
    }

    /// Gives a column a type that its old values need not fit. Only a key's values must be kept.
    fn retype(&self, table: &TableId, column: &Column, is_key: bool) -> Vec<String>;
}
