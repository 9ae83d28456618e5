//! The columns that folders such as `year=2024` give to the files below them.

use percent_encoding::percent_decode_str;
use rowferry_core::Kind;

use crate::bytes::Location;
use crate::typing;

/// How Hive and Spark spell NULL, and how DuckDB does.
const NULLS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

/// Names and values, from the folders between `root` and the file.
pub fn of(file: &Location, root: &Location) -> Vec<(String, Option<String>)> {
    let between =
        file.path().zip(root.path()).and_then(|(file, root)| file.parent()?.strip_prefix(root).ok());
    let decoded =
        |text: &str| percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from);
    let pair =
        |(name, value): (&str, &str)| (decoded(name), (!NULLS.contains(&value)).then(|| decoded(value)));
    let folders = between.into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
    folders.filter(|(name, _)| !name.is_empty()).map(pair).collect()
}

/// A type out of which the value comes as it is written.
pub fn kind_of(value: &str) -> Kind {
    match value.parse::<i64>() {
        Ok(int) if int.to_string() == value => Kind::INT64,
        _ => typing::iso_kind(value.as_bytes()).filter(|kind| *kind == Kind::Date).unwrap_or(Kind::TEXT),
    }
}
