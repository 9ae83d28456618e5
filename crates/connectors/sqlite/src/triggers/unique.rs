//! The conditions under which a stored row conflicts with a trigger's new row.

use std::ops::Range;

use rowferry_core::{Error, Result, Token, tokens};
use rowferry_sql::Dialect;

use super::ddl::{ROW, SubjectColumn};
use crate::LEXIS;
use crate::connection::Connection;

pub(super) struct UniqueIndex {
    pub is_primary: bool,
    /// Each part's quoted column, unless it is an expression, and its quoted collation.
    pub parts: Vec<(Option<String>, String)>,
    /// Empty for that of a constraint.
    pub sql: String,
}

type Words<'a> = &'a [(Token, Range<usize>)];

impl UniqueIndex {
    pub fn all(connection: &Connection, table: &str, sql_of: impl Fn(&str) -> String) -> Result<Vec<Self>> {
        let dialect = &connection.dialect;
        let parts: Vec<[String; 5]> = connection.records(&format!(
            "SELECT list.name, list.origin, part.cid, part.name, part.coll \
             FROM pragma_index_list({}) AS list, pragma_index_xinfo(list.name) AS part \
             WHERE list.\"unique\" AND part.key ORDER BY list.name, part.seqno",
            dialect.literal(table)
        ))?;
        let part = |[_, _, number, name, collation]: &[String; 5]| {
            ((!number.starts_with('-')).then(|| dialect.quote(name)), dialect.quote(collation))
        };
        let index = |parts: &[[String; 5]]| Self {
            is_primary: parts[0][1] == "pk",
            parts: parts.iter().map(part).collect(),
            sql: sql_of(&parts[0][0]),
        };
        Ok(parts.chunk_by(|left, right| left[0] == right[0]).map(index).collect())
    }

    /// True for the row `ROW` if it conflicts with `NEW`, in a form that the index serves.
    pub fn conflict(&self, dialect: &impl Dialect, columns: &[SubjectColumn]) -> Result<String> {
        let words = tokens(&self.sql, LEXIS).unwrap_or_default();
        let (expressions, filter) = split(&words);
        let text = |words: Words<'_>| standalone(&self.sql, words, dialect, columns);
        let filter = (!filter.is_empty()).then(|| format!("({})", text(filter)));
        let is_named = |column: &&SubjectColumn| words.iter().any(|(word, _)| column.is_named_by(word));
        let new_row: String = columns
            .iter()
            .filter(is_named)
            .map(|own| format!(", {} AS {}", own.incoming(), own.quoted))
            .collect();
        let mut conditions: Vec<String> = filter.iter().cloned().collect();
        for (position, (name, collation)) in self.parts.iter().enumerate() {
            let column = columns.iter().find(|column| Some(&column.quoted) == name.as_ref());
            conditions.push(match (column, expressions.get(position).map(|words| text(words))) {
                (Some(column), _) => format!("{ROW}.{} = {} COLLATE {collation}", column.quoted, column.incoming()),
                // The filter may be what keeps the expression from failing.
                (None, Some(expression)) => format!(
                    "({expression}) = (SELECT {expression} FROM (SELECT 1{new_row}) WHERE {}) COLLATE {collation}",
                    filter.as_deref().unwrap_or("1")
                ),
                (None, None) => return Err(Error::usage(format!("cannot read the index {}", self.sql))),
            });
        }
        Ok(conditions.join(" AND "))
    }
}

/// The words of each part of a CREATE INDEX, and those of its condition.
fn split(words: Words<'_>) -> (Vec<Words<'_>>, Words<'_>) {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (position, (word, _)) in words.iter().enumerate() {
        if depth == 1 && (word.is(",") || word.is(")")) {
            let has_order = ["ASC", "DESC"].iter().any(|order| words[position - 1].0.is(order));
            parts.push(&words[start..position - usize::from(has_order)]);
            start = position + 1;
        }
        depth += i32::from(word.is("(")) - i32::from(word.is(")"));
        match depth {
            1 if word.is("(") => start = position + 1,
            0 if word.is(")") => return (parts, words.get(position + 2..).unwrap_or_default()),
            _ => {}
        }
    }
    (parts, &[])
}

/// The text of the words, without the names of tables, and with single quotes around what is meant as a string.
fn standalone(sql: &str, words: Words<'_>, dialect: &impl Dialect, columns: &[SubjectColumn]) -> String {
    let is_at = |position: usize, wanted: &str| words.get(position).is_some_and(|(word, _)| word.is(wanted));
    let is_name = |position: usize| words.get(position).is_some_and(|(word, _)| word.name().is_some());
    let qualifies = |position: usize| is_name(position) && is_at(position + 1, ".") && is_name(position + 2);
    let (mut text, mut end) = (String::new(), words.first().map_or(0, |(_, place)| place.start));
    for (position, (word, place)) in words.iter().enumerate() {
        text += &sql[std::mem::replace(&mut end, place.end)..place.start];
        match word {
            _ if qualifies(position) || position.checked_sub(1).is_some_and(qualifies) => {}
            Token::Quoted(string)
                if !is_at(position + 1, "(") && !columns.iter().any(|column| column.is_named_by(word)) =>
            {
                text += &dialect.literal(string);
            }
            _ => text += &sql[place.clone()],
        }
    }
    text
}
