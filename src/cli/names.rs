//! Reads the values of options that name tables and columns. No message repeats the value.

use rowferry_core::{Mask, Name, Spelling, TableName, split_list};

type Parsed<T> = Result<T, &'static str>;

pub fn name(text: &str) -> Parsed<Name> {
    Some(Name::parse(text, Spelling::AsWritten))
        .filter(|name| !name.text.is_empty())
        .ok_or("it has an empty name")
}

pub fn list(text: &str) -> Parsed<Vec<Name>> {
    split_list(text, ',').into_iter().map(name).collect()
}

pub fn table(text: &str) -> Parsed<TableName> {
    if text.contains("://") {
        return Err("it is a URL, and a table's name is needed");
    }
    if split_list(text, ',').len() > 1 {
        return Err(
            "it is a list; give each table by itself, with double quotes around a name that holds a comma",
        );
    }
    TableName::parse(text, Spelling::AsWritten).map_err(|_| {
        "it is not a table name; write table or schema.table, with double quotes around a name that holds a dot"
    })
}

/// Reads `TABLE` or `SRC=DST`.
pub fn table_mapping(text: &str) -> Parsed<(TableName, Option<TableName>)> {
    match split_list(text, '=')[..] {
        [only] => Ok((table(only)?, None)),
        [source, sink] => Ok((table(source)?, Some(table(sink)?))),
        _ => Err("it has more than one \"=\"; put double quotes around a name that holds one"),
    }
}

/// Splits at the first `=` after the name, and leaves the rest as it is.
fn named(text: &str) -> Parsed<(Name, &str)> {
    let first = split_list(text, '=')[0];
    let rest = text.trim_start()[first.len()..].trim_start().strip_prefix('=');
    Ok((name(first)?, rest.ok_or("it has no \"=\" after the name")?))
}

pub fn renaming(text: &str) -> Parsed<(Name, Name)> {
    named(text).and_then(|(old, new)| Ok((old, name(new)?)))
}

pub fn column_type(text: &str) -> Parsed<(Name, String)> {
    match named(text)? {
        (_, written) if written.trim().is_empty() => Err("it has no type after the \"=\""),
        (column, written) => Ok((column, written.trim().to_owned())),
    }
}

pub fn mask(text: &str) -> Parsed<(Name, Mask)> {
    let (column, written) = named(text)?;
    let mask = match written.trim_start().split_once(':') {
        Some((kind, text)) if kind.eq_ignore_ascii_case("constant") => Mask::Constant(text.to_owned()),
        None if written.trim().eq_ignore_ascii_case("hash") => Mask::Hash,
        None if written.trim().eq_ignore_ascii_case("null") => Mask::Null,
        None if written.trim().eq_ignore_ascii_case("keep") => Mask::Keep,
        _ => return Err("a mask is hash, null, constant:TEXT or keep"),
    };
    Ok((column, mask))
}
