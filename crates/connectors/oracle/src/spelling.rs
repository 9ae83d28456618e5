//! Respells the few phrases of the shared SQL that Oracle has other words for. Literals and quoted names stay as they are.

use std::ops::Range;

use rowferry_core::{Lexis, Token, tokens};

/// The names that the shared SQL gives to tables, before which Oracle takes no AS.
const ALIASES: [&str; 7] = ["c", "g", "p", "q", "s", "t", "rowferry_rows"];

type Tokens = [(Token, Range<usize>)];

/// Several statements where Oracle needs one for each row.
pub fn statements(sql: &str) -> Vec<String> {
    let sql = respelt(sql);
    let all = tokens(&sql, Lexis::STANDARD).filter(|_| sql.starts_with("INSERT INTO ")).unwrap_or_default();
    let Some(values) = outermost(&all).find(|&place| all[place].0.is("VALUES")) else { return vec![sql] };
    let (head, mut from) = (&sql[..all[values].1.end], all[values].1.end);
    let commas = outermost(&all).filter(|&place| place > values && all[place].0.is(","));
    let ends = commas.map(|place| all[place].1.start).chain([sql.len()]);
    ends.map(|end| format!("{head}{}", &sql[std::mem::replace(&mut from, end + 1)..end])).collect()
}

pub fn respelt(sql: &str) -> String {
    let Some(all) = tokens(sql, Lexis::STANDARD) else { return sql.to_owned() };
    let is = |place: usize, word: &str| all.get(place).is_some_and(|(token, _)| token.is(word));
    let number = |place: usize| match all.get(place) {
        Some((Token::Number(digits), span)) => Some((digits, span.end)),
        _ => None,
    };
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for (place, (token, span)) in all.iter().enumerate() {
        let Token::Word(word) = token else { continue };
        let alias = all
            .get(place + 1)
            .filter(|(next, _)| matches!(next, Token::Word(name) if ALIASES.contains(&&**name)));
        match (&**word, alias, number(place + 1)) {
            ("AS", Some((_, next)), _) => edits.push((span.start..next.start, String::new())),
            ("LIMIT", _, Some((most, end))) => {
                let skipped = number(place + 3).filter(|_| is(place + 2, "OFFSET"));
                let (offset, end) = skipped
                    .map_or((String::new(), end), |(count, end)| (format!("OFFSET {count} ROWS "), end));
                edits.push((span.start..end, format!("{offset}FETCH FIRST {most} ROWS ONLY")));
            }
            ("IS", ..) if is(place + 1, "NOT") && is(place + 2, "TRUE") => {
                if let Some(start) = opening(&all[..place]) {
                    edits.push((start..start, "CASE WHEN ".to_owned()));
                    edits.push((span.start..all[place + 2].1.end, "THEN 1 ELSE 0 END = 0".to_owned()));
                }
            }
            ("ADD", ..) if is(place + 1, "COLUMN") => {
                edits.push((span.end..all[place + 1].1.end, String::new()))
            }
            ("NOT", ..) if is(0, "ALTER") && is(place + 1, "VALID") => {
                edits.push((span.start..all[place + 1].1.end, "ENABLE NOVALIDATE".to_owned()))
            }
            ("VALIDATE", ..) if is(0, "ALTER") && is(place + 1, "CONSTRAINT") => {
                edits.push((span.clone(), "MODIFY".to_owned()));
                edits.push((sql.len()..sql.len(), " VALIDATE".to_owned()));
            }
            // A key without an action refuses the same.
            ("ON", ..) if is(0, "ALTER") && is(place + 2, "RESTRICT") => {
                edits.push((all[place - 1].1.end..all[place + 2].1.end, String::new()))
            }
            // No bare name may start with an underscore.
            _ if word.starts_with("_rowferry_") => edits.push((span.clone(), format!("\"{word}\""))),
            _ => {}
        }
    }
    if is(0, "SELECT") && !outermost(&all).any(|place| is(place, "FROM")) {
        edits.push((sql.len()..sql.len(), " FROM DUAL".to_owned()));
    }
    edits.sort_by_key(|(span, _)| span.start);
    let (mut out, mut from) = (String::new(), 0);
    for (span, text) in edits {
        out.extend([&sql[from..span.start], &text]);
        from = span.end;
    }
    out + &sql[from..]
}

/// Where each table that is written `"schema"."name"` after FROM ends, with its schema and name.
pub fn sources(sql: &str) -> Vec<(String, String, usize)> {
    let table = |window: &Tokens| match window {
        [(from, _), (Token::Quoted(schema), _), (dot, _), (Token::Quoted(name), span)]
            if from.is("FROM") && dot.is(".") =>
        {
            Some((schema.clone(), name.clone(), span.end))
        }
        _ => None,
    };
    tokens(sql, Lexis::STANDARD).unwrap_or_default().windows(4).filter_map(table).collect()
}

/// The places of the tokens that are in no brackets.
fn outermost(all: &Tokens) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (0..all.len()).filter(move |&place| {
        depth += i32::from(all[place].0.is("(")) - i32::from(all[place].0.is(")"));
        depth == 0
    })
}

/// Where the bracket opens that the last token closes.
fn opening(all: &Tokens) -> Option<usize> {
    all.last().filter(|(token, _)| token.is(")"))?;
    let mut depth = 0;
    let found = all.iter().rev().find(|(token, _)| {
        depth += i32::from(token.is(")")) - i32::from(token.is("("));
        depth == 0
    });
    found.map(|(_, span)| span.start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_are_respelt() {
        for (shared, own) in [
            (
                "SELECT 'x AS t LIMIT 1' FROM (SELECT a AS \"t\" FROM b) AS q LIMIT 1 OFFSET 7",
                "SELECT 'x AS t LIMIT 1' FROM (SELECT a AS \"t\" FROM b) q OFFSET 7 ROWS FETCH FIRST 1 ROWS ONLY",
            ),
            ("SELECT (SELECT 1 FROM t), 2", "SELECT (SELECT 1 FROM t), 2 FROM DUAL"),
            (
                "DELETE FROM t WHERE (f(a) = _rowferry_0) IS NOT TRUE",
                "DELETE FROM t WHERE CASE WHEN (f(a) = \"_rowferry_0\") THEN 1 ELSE 0 END = 0",
            ),
            ("ALTER TABLE t ADD COLUMN \"c\" DATE", "ALTER TABLE t ADD \"c\" DATE"),
            ("ALTER TABLE t VALIDATE CONSTRAINT k", "ALTER TABLE t MODIFY CONSTRAINT k VALIDATE"),
        ] {
            assert_eq!(statements(shared), [own]);
        }
        let rows = statements("INSERT INTO t (a, b) VALUES ('), (', f(1, 2)), (3, 4)");
        assert_eq!(
            rows,
            ["INSERT INTO t (a, b) VALUES ('), (', f(1, 2))", "INSERT INTO t (a, b) VALUES (3, 4)"]
        );
    }
}
