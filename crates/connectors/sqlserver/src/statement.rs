//! The standard SQL of the shared code, where T-SQL has other words for it.

use std::ops::Range;

use rowferry_sql::{Token, tokens};

use crate::LEXIS;
use crate::dialect::literal;

#[derive(Debug, PartialEq, Eq)]
pub enum Statement {
    Savepoint(String),
    RollBackTo(String),
    Release(String),
    /// A default is a constraint with a name of its own, which must go first.
    DropDefault {
        table: String,
        column: String,
        then: Option<String>,
    },
    Renumber {
        table: String,
    },
    /// Its columns must first be made to take no NULL.
    AddKey {
        table: String,
        columns: Vec<String>,
    },
    Plain(String),
}

struct Words<'a> {
    sql: &'a str,
    tokens: Vec<(Token, Range<usize>)>,
}

/// Text to put in the place of a range.
type Edit = (Range<usize>, String);

impl Statement {
    pub fn of(sql: &str) -> Self {
        match tokens(sql, LEXIS) {
            Some(tokens) => {
                let words = Words { sql, tokens };
                words
                    .savepoint()
                    .or_else(|| words.definition())
                    .unwrap_or_else(|| Self::Plain(words.respelt()))
            }
            None => Self::Plain(sql.to_owned()),
        }
    }
}

impl Words<'_> {
    /// Whether these keywords or symbols start at that token.
    fn has(&self, at: usize, words: &str) -> bool {
        words
            .split(' ')
            .zip(at..)
            .all(|(word, at)| self.tokens.get(at).is_some_and(|(token, _)| token.is(word)))
    }

    fn name(&self, at: usize) -> Option<&str> {
        self.tokens.get(at)?.0.name()
    }

    fn span(&self, tokens: Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].1.start..self.tokens[tokens.end - 1].1.end
    }

    fn text(&self, tokens: Range<usize>) -> Option<&str> {
        (tokens.start < tokens.end && tokens.end <= self.tokens.len()).then(|| &self.sql[self.span(tokens)])
    }

    fn rest(&self, at: usize) -> Option<&str> {
        self.text(at..self.tokens.len())
    }

    fn savepoint(&self) -> Option<Statement> {
        type Named = fn(String) -> Statement;
        let kinds: [(&str, Named); 3] = [
            ("SAVEPOINT", Statement::Savepoint),
            ("ROLLBACK TO", Statement::RollBackTo),
            ("RELEASE", Statement::Release),
        ];
        let (_, kind) = kinds.iter().find(|(start, _)| self.has(0, start))?;
        Some(kind(self.name(self.tokens.len() - 1)?.to_owned()))
    }

    /// Tables are always named with their schema, which makes three tokens.
    fn definition(&self) -> Option<Statement> {
        Some(Statement::Plain(match () {
            _ if self.has(0, "ALTER TABLE") => return self.alteration(),
            _ if self.has(0, "CREATE TABLE IF NOT EXISTS") => {
                format!("IF OBJECT_ID({}) IS NULL CREATE TABLE {}", literal(self.text(5..8)?), self.rest(5)?)
            }
            _ if self.has(0, "CREATE SCHEMA IF NOT EXISTS") => {
                let create = literal(&format!("CREATE SCHEMA {}", self.rest(5)?));
                format!("IF SCHEMA_ID({}) IS NULL EXEC ({create})", literal(self.name(5)?))
            }
            _ if self.has(0, "COMMENT ON") => {
                let levels = [("SCHEMA", 3), ("TABLE", 5), ("COLUMN", 7)];
                let levels = &levels[..if self.has(2, "COLUMN") { 3 } else { 2 }];
                let level =
                    |(kind, at): &(&str, usize)| Some(format!("'{kind}', {}", literal(self.name(*at)?)));
                let subject = levels.iter().map(level).collect::<Option<Vec<_>>>()?.join(", ");
                // A property holds 7,500 bytes.
                let text = self.rest(levels.len() * 2 + 3)?;
                format!(
                    "DECLARE @text nvarchar(3750) = {text}; EXEC sys.sp_addextendedproperty N'MS_Description', @text, {subject}"
                )
            }
            _ => return None,
        }))
    }

    fn alteration(&self) -> Option<Statement> {
        let (table, count) = (self.text(2..5)?, self.tokens.len());
        let drop_default = |then: Option<&str>| {
            let (table, column) = (table.to_owned(), self.name(7)?.to_owned());
            Some(Statement::DropDefault { table, column, then: then.map(str::to_owned) })
        };
        let action = match () {
            _ if self.has(5, "DROP COLUMN") => return drop_default(Some(self.sql)),
            _ if self.has(5, "ALTER COLUMN") && self.has(8, "DROP DEFAULT") => return drop_default(None),
            _ if self.has(5, "ALTER") && self.has(7, "SET GENERATED") => {
                return Some(Statement::Renumber { table: table.to_owned() });
            }
            _ if self.has(5, "RENAME COLUMN") => {
                let [old, new] = [&format!("{table}.{}", self.text(7..8)?), self.name(9)?].map(literal);
                return Some(Statement::Plain(format!("EXEC sys.sp_rename {old}, {new}, 'COLUMN'")));
            }
            _ if self.has(5, "ADD PRIMARY KEY") => {
                let columns = (8..count).filter_map(|at| self.name(at)).map(str::to_owned).collect();
                return Some(Statement::AddKey { table: table.to_owned(), columns });
            }
            _ if self.has(5, "ADD COLUMN") => format!("ADD {}", self.rest(7)?),
            _ if self.has(5, "VALIDATE") => format!("WITH CHECK CHECK {}", self.rest(6)?),
            _ if self.has(count - 2, "NOT VALID") => format!("WITH NOCHECK {}", self.text(5..count - 2)?),
            _ => return None,
        };
        Some(Statement::Plain(format!("ALTER TABLE {table} {action}")))
    }

    fn respelt(&self) -> String {
        let mut edits: Vec<Edit> = self.limit().into_iter().flatten().collect();
        let (mut open, insert) = (Vec::new(), |at: usize, text: String| (at..at, text));
        for at in 0..self.tokens.len() {
            if self.has(at, "COUNT ( * )") {
                edits.push((self.span(at..at + 1), "COUNT_BIG".to_owned()));
            } else if self.has(at, "(") {
                open.push(at);
            } else if let Some(start) = self.has(at, ")").then(|| open.pop()).flatten() {
                let before = self.tokens[start].1.start;
                if self.has(at + 1, "IS NOT TRUE") {
                    edits.push(insert(before, "CASE WHEN ".to_owned()));
                    edits.push((self.span(at + 1..at + 4), "THEN 1 ELSE 0 END = 0".to_owned()));
                } else if self.has(at + 1, "IN ( SELECT") && self.is_list_of_names(start + 1..at) {
                    edits.push((self.span(start..start + 1), "EXISTS (SELECT ".to_owned()));
                    edits.push((self.span(at..at + 3), " INTERSECT ".to_owned()));
                }
            }
        }
        edits.sort_by_key(|(range, _)| std::cmp::Reverse((range.start, range.end)));
        let mut sql = self.sql.to_owned();
        edits.into_iter().for_each(|(range, text)| sql.replace_range(range, &text));
        sql
    }

    /// Two or more that follow WHERE.
    fn is_list_of_names(&self, mut tokens: Range<usize>) -> bool {
        let start = tokens.start;
        tokens.len() > 1
            && self.has(start.saturating_sub(2), "WHERE")
            && tokens.all(|at| {
                if (at - start).is_multiple_of(2) { self.name(at).is_some() } else { self.has(at, ",") }
            })
    }

    fn limit(&self) -> Option<[Edit; 2]> {
        let (count, first) = (self.tokens.len(), self.tokens.first()?.1.end);
        let at =
            [2, 4].iter().filter_map(|back| count.checked_sub(*back)).find(|&at| self.has(at, "LIMIT"))?;
        let Token::Number(most) = &self.tokens[at + 1].0 else { return None };
        let (top, end) = match self.rest(at + 3) {
            Some(skipped) => (
                String::new(),
                format!("ORDER BY (SELECT NULL) OFFSET {skipped} ROWS FETCH NEXT {most} ROWS ONLY"),
            ),
            None => (format!(" TOP ({most})"), String::new()),
        };
        Some([(first..first, top), (self.span(at..count), end)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keywords_are_respelt_but_not_names_or_text() {
        let same = "SELECT [a]] LIMIT 1], N'(x) IS NOT TRUE' FROM t WHERE ([a]) IN (SELECT 1) -- LIMIT 1";
        for (standard, expected) in [
            (same, same),
            (
                "DELETE FROM t WHERE ((a) IS NOT TRUE) IS NOT TRUE LIMIT 1",
                "DELETE TOP (1) FROM t WHERE CASE WHEN (CASE WHEN (a) THEN 1 ELSE 0 END = 0) THEN 1 ELSE 0 END = 0 ",
            ),
            (
                "SELECT COUNT(*) FROM t WHERE (a, b) IN (SELECT c, d FROM u)",
                "SELECT COUNT_BIG(*) FROM t WHERE EXISTS (SELECT a, b INTERSECT SELECT c, d FROM u)",
            ),
        ] {
            assert_eq!(Statement::of(standard), Statement::Plain(expected.to_owned()));
        }
    }
}
