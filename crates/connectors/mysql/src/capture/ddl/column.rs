//! A column's definition, and its declaration as the catalog would spell it.

use rowferry_core::Result;
use rowferry_sql::Token;

use super::alter::Collations;
use super::parser::Parser;
use super::step::{Step, foreign_key};
use crate::capture::log::mode;
use crate::capture::rows::most_bytes_per_character;
use crate::capture::shape::{Field, Name};
use crate::types::{Charset, Declared, spelt_out};

#[rustfmt::skip]
const SYNONYMS: [(&str, &str); 31] = [
    ("INTEGER", "int"), ("INT1", "tinyint"), ("INT2", "smallint"), ("INT3", "mediumint"), ("MIDDLEINT", "mediumint"),
    ("INT4", "int"), ("INT8", "bigint"), ("NUMERIC", "decimal"), ("DEC", "decimal"), ("FIXED", "decimal"),
    ("DOUBLE PRECISION", "double"), ("FLOAT4", "float"), ("FLOAT8", "double"), ("BOOLEAN", "bool"),
    ("CHARACTER VARYING", "varchar"), ("CHAR VARYING", "varchar"), ("CHARACTER", "char"), ("VARCHARACTER", "varchar"),
    ("NATIONAL CHARACTER VARYING", "nvarchar"), ("NATIONAL CHAR VARYING", "nvarchar"), ("NATIONAL VARCHAR", "nvarchar"),
    ("NCHAR VARCHAR", "nvarchar"), ("NCHAR VARYING", "nvarchar"), ("NATIONAL CHARACTER", "nchar"),
    ("NATIONAL CHAR", "nchar"), ("LONG VARBINARY", "mediumblob"), ("LONG VARCHAR", "mediumtext"),
    ("LONG CHAR VARYING", "mediumtext"), ("LONG", "mediumtext"), ("SQL_TSI_YEAR", "year"), ("REAL", "real"),
];
#[rustfmt::skip]
const OTHER_TYPES: [&str; 30] = [
    "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "bit", "date", "time",
    "datetime", "timestamp", "year", "char", "varchar", "binary", "varbinary", "tinytext", "text", "mediumtext",
    "longtext", "enum", "set", "json", "uuid", "inet4", "inet6", "vector", "blob",
];
/// How the types for long values start, and the bytes that each holds.
pub const SIZES: [(&str, u64); 4] = [("tiny", 0xff), ("", 0xffff), ("medium", 0xff_ffff), ("long", u64::MAX)];

/// A character set and a collation, as far as they are named.
#[derive(Clone, Debug, Default)]
pub struct TextSpec {
    charset: Option<String>,
    collation: Option<String>,
    /// Asks for the character set's binary collation.
    is_exact: bool,
}

impl TextSpec {
    pub fn is_empty(&self) -> bool {
        self.charset.is_none() && self.collation.is_none()
    }

    /// Takes one clause, if one comes next.
    pub(super) fn read(&mut self, parser: &mut Parser<'_>) -> Option<bool> {
        if parser.eat_any(&["CHARACTER SET", "CHAR SET", "CHARSET"]) {
            self.charset = Some(parser.setting().filter(|name| name != "default")?);
        } else if parser.eat("COLLATE") {
            self.collation = Some(parser.setting()?).filter(|name| name != "default");
        } else {
            return Some(false);
        }
        Some(true)
    }

    /// The collation that is meant, where `inherited` would apply if nothing were named.
    pub fn collation(&self, inherited: &str, collations: &mut dyn Collations) -> Result<String> {
        let charset = self.charset.as_deref().unwrap_or(Charset::of(inherited).0);
        let charset = if charset == "utf8" { "utf8mb3" } else { charset };
        Ok(match &self.collation {
            // MariaDB's newer collations serve several character sets.
            Some(name) if name.starts_with("uca1400") => format!("{charset}_{name}"),
            Some(name) => spelt_out(name),
            None if charset == "binary" => charset.to_owned(),
            None if self.is_exact => format!("{charset}_bin"),
            None if self.charset.is_some() => collations.of_charset(charset)?,
            None => inherited.to_owned(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Number(String),
    Text(String),
    Now,
    /// Only the server could tell its value.
    Expression,
}

#[derive(Clone, Debug)]
pub enum Placing {
    First,
    After(String),
}

#[derive(Clone, Debug, Default)]
pub struct ColumnSpec {
    /// All but its declaration.
    field: Field,
    type_name: String,
    arguments: Vec<String>,
    is_unsigned: bool,
    is_zero_filled: bool,
    is_compressed: bool,
    is_checked_as_json: bool,
    srid: Option<String>,
    text: TextSpec,
    /// Whether NULL is written out.
    pub says_null: bool,
    pub default: Option<Literal>,
    pub placing: Option<Placing>,
}

/// Reads a column from its name on. The constraints that it brings along are added to `steps`.
pub(super) fn parse(mut item: Parser<'_>, table: &Name, steps: &mut Vec<Step>) -> Option<ColumnSpec> {
    let field = Field { name: item.name()?, nullable: true, ..Field::default() };
    let mut column = ColumnSpec { field, ..ColumnSpec::default() };
    column.read_type(&mut item)?;
    while !item.is_done() {
        if !column.text.read(&mut item)? && !column.read_constraint(&mut item, table, steps)? {
            column.read_attribute(&mut item)?;
        }
    }
    column.field.has_default =
        column.field.is_numbered || column.default.as_ref().is_some_and(|default| *default != Literal::Null);
    Some(column)
}

impl ColumnSpec {
    pub fn name(&self) -> &str {
        &self.field.name
    }

    fn read_type(&mut self, item: &mut Parser<'_>) -> Option<()> {
        let synonym = SYNONYMS.iter().find(|(words, _)| item.eat(words));
        let mut name =
            synonym.map_or_else(|| item.name(), |(_, name)| Some((*name).to_owned()))?.to_lowercase();
        let argument = |item: Parser<'_>| match item.rest {
            [Token::Number(digits)] => Some(digits.parse::<u32>().ok()?.to_string()),
            [Token::Text(label)] => Some(quoted_label(label.trim_end_matches(' '))),
            _ => None,
        };
        if let Some(list) = item.bracketed() {
            self.arguments = list.items().map(argument).collect::<Option<_>>()?;
        }
        let first: Option<u32> = self.arguments.first().and_then(|first| first.parse().ok());
        match (&*name, self.arguments.len()) {
            ("bool", _) => (name, self.arguments) = ("tinyint".into(), vec!["1".into()]),
            ("serial", _) => {
                (name, self.is_unsigned) = ("bigint".into(), true);
                (self.field.is_numbered, self.field.nullable) = (true, false);
            }
            ("real", _) => {
                name = if item.logged.has_mode(mode::REAL_AS_FLOAT) { "float" } else { "double" }.into()
            }
            ("float", 1) => {
                (name, self.arguments) = (if first > Some(24) { "double" } else { "float" }.into(), vec![])
            }
            ("nchar" | "nvarchar", _) => {
                (name, self.text.charset) = (name[1..].into(), Some("utf8mb3".into()))
            }
            ("time" | "datetime" | "timestamp" | "text" | "blob" | "decimal", _) if first == Some(0) => {
                self.arguments.clear();
            }
            _ => {}
        }
        match (&*name, self.arguments.len()) {
            ("decimal", 0) => self.arguments = vec!["10".into(), "0".into()],
            ("decimal", 1) => self.arguments.push("0".into()),
            ("char" | "binary" | "bit", 0) => self.arguments.push("1".into()),
            _ => {}
        }
        let is_known =
            OTHER_TYPES.contains(&&*name) || name.ends_with("blob") || Declared::parse(&name).is_geometry();
        self.type_name = name;
        (is_known && !item.logged.has_mode(mode::FOREIGN_TYPES)).then_some(())
    }

    fn read_constraint(
        &mut self,
        item: &mut Parser<'_>,
        table: &Name,
        steps: &mut Vec<Step>,
    ) -> Option<bool> {
        let own = || vec![self.field.name.clone()];
        if item.eat_any(&["PRIMARY KEY", "KEY"]) {
            steps.push(Step::AddKey(own()));
        } else if item.eat_any(&["UNIQUE KEY", "UNIQUE"]) {
            steps.push(Step::AddUnique);
        } else if item.eat("WITH SYSTEM VERSIONING") {
            steps.push(Step::Versioned);
        } else if item.sees(&["CONSTRAINT", "CHECK", "REFERENCES"]) {
            let mut label = item.until(&["CHECK", "REFERENCES"]);
            if item.take()?.is("CHECK") {
                let check = item.bracketed()?;
                // That is how MariaDB shows its JSON.
                self.is_checked_as_json =
                    item.server.is_mariadb && check.sees(&["json_valid ("]) && check.rest.len() == 4;
            } else {
                label.take();
                let key = foreign_key(item, table, label.name(), own())?;
                // Older MySQL reads it, and does nothing.
                steps.extend((item.server.is_mariadb || item.server.is_mysql_from([9, 0, 0])).then_some(key));
            }
        } else {
            return Some(false);
        }
        Some(true)
    }

    fn read_attribute(&mut self, item: &mut Parser<'_>) -> Option<()> {
        #[rustfmt::skip]
        const HARMLESS: [&str; 11] = [
            "SIGNED", "VISIBLE", "INVISIBLE", "VIRTUAL", "STORED", "PERSISTENT", "GENERATED ALWAYS", "ENFORCED",
            "NOT ENFORCED", "NOT SECONDARY", "WITHOUT SYSTEM VERSIONING",
        ];
        const SETTINGS: [&str; 6] = [
            "COMMENT",
            "COLUMN_FORMAT",
            "STORAGE",
            "ENGINE_ATTRIBUTE",
            "SECONDARY_ENGINE_ATTRIBUTE",
            "REF_SYSTEM_ID",
        ];
        if item.eat_any(&HARMLESS) {
        } else if item.eat_any(&SETTINGS) {
            item.setting()?;
        } else if item.eat("NOT NULL") {
            self.field.nullable = false;
        } else if item.eat("NULL") {
            (self.field.nullable, self.says_null) = (true, true);
        } else if item.eat("DEFAULT") {
            self.default = Some(literal(item)?);
        } else if item.eat("ON UPDATE") {
            literal(item)?;
        } else if item.eat_any(&["AUTO_INCREMENT", "SERIAL DEFAULT VALUE"]) {
            (self.field.is_numbered, self.field.nullable) = (true, false);
        } else if item.eat("UNSIGNED") {
            self.is_unsigned = true;
        } else if item.eat("ZEROFILL") {
            (self.is_unsigned, self.is_zero_filled) = (true, true);
        } else if item.eat("BINARY") {
            self.text.is_exact = true;
        } else if let Some((_, charset)) = [("ASCII", "latin1"), ("UNICODE", "ucs2"), ("BYTE", "binary")]
            .iter()
            .find(|(word, _)| item.eat(word))
        {
            self.text.charset = Some((*charset).to_owned());
        } else if item.eat_any(&["COMPRESSED = zlib", "COMPRESSED"]) {
            self.is_compressed = true;
        } else if item.eat("SRID") {
            self.srid = item.setting();
        } else if item.eat("AS") {
            (self.field.is_generated, self.field.ends_version) = (true, item.eat("ROW END"));
            if !self.field.ends_version && !item.eat("ROW START") {
                item.bracketed()?;
            }
        } else if item.eat("FIRST") {
            self.placing = Some(Placing::First);
        } else {
            self.placing = Some(Placing::After(item.eat("AFTER").then(|| item.name())??));
        }
        Some(())
    }

    /// `inherited` is the table's collation.
    pub fn field(&self, inherited: &str, collations: &mut dyn Collations) -> Result<Field> {
        let is_text = ["char", "text", "enum", "set"].iter().any(|end| self.type_name.ends_with(end));
        let collation = is_text.then(|| self.text.collation(inherited, collations)).transpose()?;
        let (mut name, mut arguments) = (self.type_name.clone(), self.arguments.join(","));
        if let ("text" | "blob", Ok(length)) = (&*name, arguments.parse::<u64>()) {
            (name, arguments) =
                (sized(&name, length, collation.as_deref().unwrap_or("binary")), String::new());
        }
        let mut declaration = if arguments.is_empty() { name } else { format!("{name}({arguments})") };
        let attributes = [
            (self.is_unsigned, " unsigned"),
            (self.is_zero_filled, " zerofill"),
            (self.is_compressed, " /*M!100301 COMPRESSED*/"),
        ];
        declaration.extend(attributes.iter().filter(|(is_set, _)| *is_set).map(|(_, words)| *words));
        declaration.extend(self.srid.iter().map(|srid| format!(" SRID {srid}")));
        if let Some(collation) = collation {
            declaration = collated(&declaration, &collation);
        }
        if self.is_checked_as_json && declaration == "longtext COLLATE utf8mb4_bin" {
            declaration = "json".into();
        }
        Ok(Field { declaration, ..self.field.clone() })
    }
}

/// The smallest type of this family, `text` or `blob`, that holds so many characters.
pub fn sized(family: &str, length: u64, collation: &str) -> String {
    let bytes = length.saturating_mul(most_bytes_per_character(Charset::of(collation).0).into());
    format!("{}{family}", SIZES.iter().find(|(_, most)| bytes <= *most).map_or("long", |(size, _)| size))
}

/// With the collation `binary`, a type of text is one of bytes.
pub fn collated(body: &str, collation: &str) -> String {
    match Declared::parse(body).name {
        name if collation == "binary" && name.ends_with("char") => body.replacen("char", "binary", 1),
        name if collation == "binary" && name.ends_with("text") => body.replacen("text", "blob", 1),
        _ => format!("{body} COLLATE {collation}"),
    }
}

fn quoted_label(label: &str) -> String {
    let escapes = [("\\", r"\\"), ("'", "''"), ("\0", r"\0"), ("\n", r"\n"), ("\r", r"\r")];
    format!(
        "'{}'",
        escapes.iter().fold(label.to_owned(), |text, (plain, escaped)| text.replace(plain, escaped))
    )
}

fn literal(item: &mut Parser<'_>) -> Option<Literal> {
    const NOW: [&str; 4] = ["CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"];
    if item.eat_any(&NOW) {
        item.bracketed();
        return Some(Literal::Now);
    }
    if item.bracketed().is_some() {
        return Some(Literal::Expression);
    }
    let sign = if !item.eat("+") && item.eat("-") { "-" } else { "" };
    let (first, second) = (item.take()?, item.rest.first());
    Some(match (first, second) {
        (Token::Number(digits), _) => Literal::Number(format!("{sign}{digits}")),
        _ if !sign.is_empty() => return None,
        (Token::Text(_), Some(Token::Text(_))) => return None,
        (Token::Text(text), _) if text.is_empty() && item.logged.has_mode(mode::EMPTY_STRING_IS_NULL) => {
            Literal::Null
        }
        (Token::Text(text), _) => Literal::Text(text.clone()),
        _ if first.is("NULL") => Literal::Null,
        _ if first.is("TRUE") || first.is("FALSE") => Literal::Number(u8::from(first.is("TRUE")).to_string()),
        (_, Some(Token::Text(text))) => {
            item.take();
            let bits = u64::from_str_radix(text, 2).ok().filter(|_| first.is("b"));
            bits.map_or(Literal::Expression, |bits| Literal::Number(format!("b{bits}")))
        }
        _ => {
            item.bracketed();
            Literal::Expression
        }
    })
}
