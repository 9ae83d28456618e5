//! The few statements of the shared SQL code that JDBC has means of its own for, which every driver understands.

use rowferry_sql::{Lexis, tokens};

#[derive(Debug, PartialEq, Eq)]
pub enum Statement<'a> {
    Begin,
    Commit,
    Rollback,
    Savepoint,
    /// What comes before and after the word SAVEPOINT, where it is left out.
    WithoutSavepoint(&'a str, &'a str),
    /// With the table's name.
    DropIfExists(&'a str),
    /// What comes before and after `IF NOT EXISTS`. The shared code has looked, and found none.
    CreateIfMissing(&'a str, &'a str),
    /// An `ALTER TABLE` up to `RESTART WITH`, and the query for its number. With no number, it is not needed.
    Restart(&'a str, &'a str),
    Other,
}

impl<'a> Statement<'a> {
    pub fn of(sql: &'a str) -> Self {
        let created =
            |start: &'a str| Some((start, sql.strip_prefix(start)?.strip_prefix(" IF NOT EXISTS")?));
        match sql {
            "START TRANSACTION" | "BEGIN" => Self::Begin,
            "COMMIT" => Self::Commit,
            "ROLLBACK" => Self::Rollback,
            "RELEASE attempt" => Self::WithoutSavepoint("RELEASE", "attempt"),
            "ROLLBACK TO attempt" => Self::WithoutSavepoint("ROLLBACK TO", "attempt"),
            _ if sql.starts_with("SAVEPOINT ") => Self::Savepoint,
            _ if sql.starts_with("ALTER TABLE ") => Self::restart(sql).unwrap_or(Self::Other),
            _ => match (
                sql.strip_prefix("DROP TABLE IF EXISTS "),
                created("CREATE TABLE").or(created("CREATE SCHEMA")),
            ) {
                (Some(table), _) => Self::DropIfExists(table),
                (_, Some((start, rest))) => Self::CreateIfMissing(start, rest),
                _ => Self::Other,
            },
        }
    }

    fn restart(sql: &'a str) -> Option<Self> {
        let tokens = tokens(sql, Lexis::STANDARD)?;
        let words = tokens
            .windows(3)
            .find(|all| all[0].0.is("RESTART") && all[1].0.is("WITH") && all[2].0.is("("))?;
        Some(Self::Restart(&sql[..words[1].1.end], sql[words[2].1.end..].strip_suffix(')')?))
    }
}

pub fn is_ddl(sql: &str) -> bool {
    ["CREATE ", "DROP ", "ALTER ", "RENAME "].iter().any(|start| sql.starts_with(start))
}

/// A query without its last `LIMIT` and `OFFSET`, the rows to skip, and the most to take.
pub fn without_limit(query: &str) -> (&str, i64, i64) {
    let limited = query.rsplit_once(" LIMIT ").and_then(|(rest, limit)| {
        let (most, skipped) = limit.split_once(" OFFSET ").unwrap_or((limit, "0"));
        Some((rest, skipped.parse().ok()?, most.parse().ok()?))
    });
    limited.unwrap_or((query, 0, i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_text_are_not_taken_for_keywords() {
        assert_eq!(without_limit("SELECT 1 FROM t LIMIT 1 OFFSET 7"), ("SELECT 1 FROM t", 7, 1));
        assert_eq!(without_limit("SELECT 1 FROM \"t LIMIT 1\"").2, i64::MAX);
        assert_eq!(Statement::of("ALTER TABLE \"RESTART WITH (\" ADD c char(1)"), Statement::Other);
        assert_eq!(
            Statement::of("ALTER TABLE t ALTER COLUMN c RESTART WITH (SELECT MAX(c) FROM t)"),
            Statement::Restart("ALTER TABLE t ALTER COLUMN c RESTART WITH", "SELECT MAX(c) FROM t")
        );
    }
}
