//! Types that differ from the natural ones: those that users name, and those under unique keys.

use rowferry_core::{ColumnType, Kind};
use rowferry_sql::{Token, tokens};

use super::{Declared, collation, column_type};
use crate::server::Server;

/// The type, with a collation that calls no two of the source's values equal.
pub fn exactly_compared(source: &ColumnType, created: &ColumnType, server: &Server) -> ColumnType {
    let Some(declared) = Declared::of(created) else { return created.clone() };
    let collation = match (Declared::of(source).and_then(|source| source.collation), &created.kind) {
        (Some(own), _) if declared.collation.is_some() => collation::nearest(own, true, server),
        (None, Kind::Text { padded, .. }) if declared.collation.is_none() => {
            if *padded { "utf8mb4_bin" } else { collation::exact(server) }.to_owned()
        }
        _ => return created.clone(),
    };
    column_type(&format!("{} COLLATE {collation}", declared.body), server)
}

/// Reads `name[(arguments)] [unsigned] [COLLATE collation]`, and spells it anew as the catalog would.
pub fn named(written: &str, server: &Server) -> Option<ColumnType> {
    let all: Vec<Token> = tokens(written, crate::LEXIS)?.into_iter().map(|(token, _)| token).collect();
    let [Token::Word(name), rest @ ..] = &all[..] else { return None };
    let (name, mut rest) = (name.to_lowercase(), rest);
    let mut declaration = match &*name {
        "integer" => "int",
        "numeric" | "dec" => "decimal",
        "real" => "double",
        "bool" | "boolean" => "tinyint(1)",
        name => name,
    }
    .to_owned();
    if name == "double" && rest.first().is_some_and(|token| token.is("precision")) {
        rest = &rest[1..];
    }
    if rest.first().is_some_and(|token| token.is("(")) {
        let close = rest.iter().position(|token| token.is(")"))?;
        let argument = |tokens: &[Token]| match tokens {
            [Token::Number(digits)] => digits.parse::<u32>().ok().map(|number| number.to_string()),
            [Token::Text(label)] if matches!(&*name, "enum" | "set") && !label.contains('\\') => {
                Some(format!("'{}'", label.replace('\'', "''")))
            }
            _ => None,
        };
        let arguments: Option<Vec<String>> =
            rest[1..close].split(|token| token.is(",")).map(argument).collect();
        // With one number, FLOAT may mean DOUBLE.
        declaration += &format!("({})", arguments.filter(|all| name != "float" || all.len() > 1)?.join(","));
        rest = &rest[close + 1..];
    } else if matches!(&*name, "char" | "binary") {
        declaration += "(1)";
    }
    match rest {
        [] if matches!(&*name, "enum" | "set") => declaration += " COLLATE utf8mb4_bin",
        [] if name.ends_with("text") => declaration += " COLLATE utf8mb4_general_ci",
        [] => {}
        [word] if word.is("unsigned") => declaration += " unsigned",
        [word, Token::Word(collation)] if word.is("collate") => {
            declaration += &format!(" COLLATE {}", collation.to_lowercase())
        }
        _ => return None,
    }
    Some(column_type(&declaration, server)).filter(|named| named.kind != Kind::Other)
}
