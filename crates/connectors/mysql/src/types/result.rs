//! The type of a result column that is not simply a column of the table.

use rowferry_core::{Error, Result};

use crate::protocol::{Definition, flag, wire_type};

/// `collation` comes with the most bytes of one of its characters.
pub fn result_declaration(column: &Definition, collation: Option<(&str, u32)>) -> Result<String> {
    let Definition { length, decimals, .. } = *column;
    let is_unsigned = column.has(flag::UNSIGNED);
    let int = |name: &str| format!("{name}{}", if is_unsigned { " unsigned" } else { "" });
    let fractional = |name: &str| match decimals {
        0 => name.to_owned(),
        _ => format!("{name}({})", decimals.min(6)),
    };
    Ok(match column.wire_type {
        wire_type::TINY => int("tinyint"),
        wire_type::SHORT => int("smallint"),
        wire_type::INT24 => int("mediumint"),
        wire_type::LONG => int("int"),
        wire_type::LONGLONG => int("bigint"),
        wire_type::YEAR => "year".to_owned(),
        wire_type::FLOAT => "float".to_owned(),
        wire_type::DOUBLE => "double".to_owned(),
        wire_type::DECIMAL => {
            let digits = length.saturating_sub(u32::from(decimals > 0) + u32::from(!is_unsigned));
            format!("decimal({},{decimals})", digits.clamp(u32::from(decimals).max(1), 1000))
        }
        wire_type::DATE => "date".to_owned(),
        wire_type::TIME => fractional("time"),
        wire_type::DATETIME => fractional("datetime"),
        wire_type::TIMESTAMP => fractional("timestamp"),
        // The servers send some such expressions as bits and others as decimal digits, under the one type.
        wire_type::BIT if column.is_expression() || column.has(flag::BINARY) => {
            return Err(Error::usage(format!(
                "{} computes a BIT value, which cannot be read reliably",
                column.name
            ))
            .with_hint("add + 0 to it, to copy it as a number"));
        }
        wire_type::BIT => format!("bit({length})"),
        wire_type::JSON => "json".to_owned(),
        wire_type::GEOMETRY => "geometry".to_owned(),
        wire_type::NULL => "longtext".to_owned(),
        _ => string_declaration(column, collation),
    })
}

/// An expression's length is only the server's estimate, so it gets no limit.
fn string_declaration(column: &Definition, collation: Option<(&str, u32)>) -> String {
    let is_sized = !column.is_expression() && (collation.is_some() || column.is_binary());
    let is_fixed = column.wire_type == wire_type::STRING && !column.has(flag::ENUM_OR_SET);
    let is_varying =
        matches!(column.wire_type, wire_type::STRING | wire_type::VAR_STRING | wire_type::VARCHAR);
    let [fixed, varying, unbounded] = if column.is_binary() {
        ["binary", "varbinary", "longblob"]
    } else {
        ["char", "varchar", "longtext"]
    };
    let body = match column.length / collation.map_or(1, |(_, width)| width.max(1)) {
        size @ ..=255 if is_sized && is_fixed => format!("{fixed}({size})"),
        size @ ..=4096 if is_sized && is_varying => format!("{varying}({size})"),
        _ => unbounded.to_owned(),
    };
    match collation {
        Some((name, _)) if !column.is_binary() => format!("{body} COLLATE {name}"),
        _ => body,
    }
}
