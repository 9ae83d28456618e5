//! Replaces a column's default or expression, which no ALTER TABLE can, by editing the table's stored definition.

use std::ops::Range;

use rowferry_core::{Error, Result};
use rowferry_sql::{Dialect, Session, TableId, tokens};

use crate::LEXIS;
use crate::connection::Connection;

const CLAUSES: [&str; 8] =
    ["CONSTRAINT", "PRIMARY", "NOT", "NULL", "UNIQUE", "CHECK", "COLLATE", "REFERENCES"];

impl Connection {
    pub(crate) fn edit_column(&mut self, table: &TableId, column: &str, clause: &str) -> Result<Vec<String>> {
        let own = format!("type = 'table' AND name = {}", self.dialect.literal(&table.name));
        let sql = self
            .records::<1>(&format!("SELECT sql FROM sqlite_schema WHERE {own}"))?
            .into_flattened()
            .concat();
        let found =
            find_clause(&sql, column).filter(|(start, old)| sql.matches(&sql[*start..old.end]).count() == 1);
        let (start, old) =
            found.ok_or_else(|| Error::usage(format!("cannot redefine the column {column}")))?;
        let [old, new] = [&sql[start..old.end], &format!("{}{clause}", &sql[start..old.start])]
            .map(|text| self.dialect().literal(text));
        let edit = format!("UPDATE sqlite_schema SET sql = replace(sql, {old}, {new}) WHERE {own}");
        // The view has other connections read the definitions again.
        let statements = [
            "PRAGMA writable_schema = ON",
            &edit,
            "PRAGMA writable_schema = RESET",
            "CREATE VIEW _rowferry_edited AS SELECT 1",
            "DROP VIEW _rowferry_edited",
        ];
        Ok(statements.map(str::to_owned).into())
    }
}

/// Where the column's definition starts in a CREATE TABLE, and where its default or expression lies.
fn find_clause(sql: &str, column: &str) -> Option<(usize, Range<usize>)> {
    let (all, mut depth) = (tokens(sql, LEXIS)?, 0);
    let mut outer = Vec::new();
    for (token, place) in all {
        let before = depth;
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if before.min(depth) == 1 {
            outer.push((token, place));
        }
    }
    let mut items = outer.split(|(token, _)| token.is(","));
    let item = items.find(|item| item.first().is_some_and(|(token, _)| token.name() == Some(column)))?;
    let is_any = |at: usize, words: &[&str]| words.iter().any(|word| item[at].0.is(word));
    let first = (1..item.len())
        .find(|&at| is_any(at, &["DEFAULT", "GENERATED", "AS"]) && !is_any(at - 1, &["SET"]))?;
    let after = (first + 2..item.len()).find(|&at| is_any(at, &CLAUSES)).unwrap_or(item.len());
    Some((item[0].1.start, item[first].1.start..item[after - 1].1.end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clause_is_found() {
        let sql = r#"CREATE TABLE t (a decimal(5, 2) DEFAULT -1.5 NOT NULL, "b""" REFERENCES p ON DELETE SET DEFAULT DEFAULT NULL,
                     [c] int AS (coalesce(a, NULL)) STORED UNIQUE, d, UNIQUE (a))"#;
        let found =
            ["a", "b\"", "c", "d"].map(|column| find_clause(sql, column).map(|(_, place)| &sql[place]));
        assert_eq!(
            found,
            [Some("DEFAULT -1.5"), Some("DEFAULT NULL"), Some("AS (coalesce(a, NULL)) STORED"), None]
        );
    }
}
