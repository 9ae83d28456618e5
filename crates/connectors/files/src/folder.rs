//! A folder as a database: which of its files are tables, and what a table's file is called.
//!
//! A file's stem is its table's name, with a `%` escape for whatever a path would take for more than text.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use rowferry_core::{Error, Name, Result, Selection, Spelling, TableName};

use crate::bytes::{Child, Location, MOST_NAME_BYTES, Sort};
use crate::format::Format;
use crate::parts::{are_parts, is_aside, is_part};

/// The separators, the escape itself, and what Windows and its shares forbid.
const RESERVED: &str = "/\\%:*?\"<>|";

pub struct Folder(pub Location);

/// What a folder holds.
#[derive(Default)]
pub struct Contents {
    label: String,
    /// The file of each table, or the folder of its parts; more than one is a mistake.
    pub tables: BTreeMap<String, Vec<Location>>,
    /// The names of the other entries, and why each is no table.
    pub others: Vec<(String, &'static str)>,
}

impl Folder {
    /// A folder that holds nothing but parts is one table, which has its name.
    pub fn contents_to_read(&self) -> Result<Contents> {
        let children = self.0.children()?;
        let mut contents = Contents { label: self.0.to_string(), ..Contents::default() };
        match self.0.folder_stem().filter(|_| are_parts(&children)) {
            Some(stem) => contents.tables.entry(unescape(stem)).or_default().push(self.0.clone()),
            None => contents.add(children)?,
        }
        Ok(contents)
    }

    pub fn files_for(&self, tables: &[String], extension: &'static str) -> Result<Vec<Location>> {
        let mut names = FileNames::new(self, extension)?;
        // Of names that differ by case, the one in lower case stays readable.
        let mut order: Vec<usize> = (0..tables.len()).collect();
        order.sort_by_key(|&position| tables[position].chars().any(char::is_uppercase));
        let mut files = vec![self.0.clone(); tables.len()];
        for position in order {
            files[position] = self.0.join(&names.give(&tables[position])?);
        }
        Ok(files)
    }
}

/// Finds names for the tables that are written to a folder.
pub struct FileNames {
    contents: Contents,
    /// In lower case.
    taken: HashSet<String>,
    extension: &'static str,
}

impl FileNames {
    pub fn new(folder: &Folder, extension: &'static str) -> Result<Self> {
        let mut contents = Contents::default();
        contents.add(folder.0.children_if_any()?)?;
        let taken =
            contents.tables.values().flatten().filter_map(Location::name).map(str::to_lowercase).collect();
        Ok(Self { contents, taken, extension })
    }

    /// The one that the table has, or a new one that differs from all others by more than case.
    pub fn give(&mut self, table: &str) -> Result<String> {
        match self.contents.tables.get(table) {
            Some(old) => Ok(only(old)?.name().unwrap_or_default().to_owned()),
            None => new_file_name(table, self.extension, &mut self.taken),
        }
    }
}

impl Contents {
    fn add(&mut self, children: Vec<Child>) -> Result<()> {
        for child in children {
            match table_of(&child)? {
                Ok(table) => self.tables.entry(table).or_default().push(child.location),
                Err(reason) => self.others.push((child.name, reason)),
            }
        }
        Ok(())
    }

    /// The table's own name, and where it is.
    pub fn selected(&self, selection: &Selection) -> Result<(String, Location)> {
        let folder = &self.label;
        let name = selection.table.as_ref().filter(|_| selection.query.is_none());
        let name =
            name.ok_or_else(|| Error::usage(format!("--query needs a database, and {folder} is a folder")))?;
        self.find(name)?.ok_or_else(|| {
            Error::usage(format!("the folder {folder} has no file for the table {name}"))
                .with_hint("a table is named by its file's name without the extension")
        })
    }

    fn find(&self, name: &TableName) -> Result<Option<(String, Location)>> {
        let wanted = Name::new(name.to_string(), name.table.spelling);
        let mut found = self.tables.get_key_value(&wanted.text);
        if found.is_none() && wanted.spelling != Spelling::Exact {
            let position = wanted.find(self.tables.keys().map(String::as_str), None)?;
            found = position.and_then(|position| self.tables.iter().nth(position));
        }
        found.map(|(table, files)| Ok((table.clone(), only(files)?.clone()))).transpose()
    }
}

fn only(files: &[Location]) -> Result<&Location> {
    let [file] = files else {
        let names: Vec<String> = files.iter().map(Location::to_string).collect();
        return Err(Error::usage(format!("{} are files of one table", names.join(" and ")))
            .with_hint("rename or move all but one of them"));
    };
    Ok(file)
}

/// The table that a folder's entry holds, or why it holds none. A broken link is a table that cannot be read.
fn table_of(Child { name, location, sort }: &Child) -> Result<Result<String, &'static str>> {
    let has_format = Format::in_name(location).is_some();
    let holds_table = || match location.children() {
        Ok(inside) if has_format => Ok(inside.iter().any(|child| !is_aside(&child.name))),
        Ok(inside) => Ok(are_parts(&inside)),
        // Such as lost+found.
        Err(error) if !has_format && !error.is_transient() => Ok(false),
        Err(error) => Err(error),
    };
    Ok(match sort {
        _ if location.name().is_none() => Err("its name is not UTF-8"),
        _ if name.starts_with('.') => Err("hidden"),
        Sort::Special => Err("not a regular file"),
        Sort::Folder if !holds_table()? => Err("a folder"),
        Sort::Folder if !has_format => Ok(unescape(name.clone())),
        _ if has_format || location.extension().is_none() && location.is_compressed() => {
            Ok(unescape(location.stem().unwrap_or_default()))
        }
        _ => Err("not in a known format"),
    })
}

fn unescape(stem: String) -> String {
    percent_decode_str(&stem).decode_utf8().map_or_else(|_| stem.clone(), String::from)
}

fn new_file_name(table: &str, extension: &str, taken: &mut HashSet<String>) -> Result<String> {
    let further_escapes: [fn(char) -> bool; 3] = [|_| false, char::is_uppercase, |_| true];
    let mut names = further_escapes.into_iter().map(|also| format!("{}.{extension}", escape(table, also)));
    let name = names.find(|name| taken.insert(name.to_lowercase()));
    name.filter(|name| name.len() <= MOST_NAME_BYTES && !table.is_empty()).ok_or_else(|| {
        Error::usage(format!("the table name {table:?} does not fit a file's name"))
            .with_hint("give it a shorter one with --table SOURCE=SINK")
    })
}

fn escape(table: &str, also: fn(char) -> bool) -> String {
    let mut stem = String::new();
    for character in table.chars() {
        let would_mislead = stem.is_empty() && (character == '.' || is_part(table));
        if would_mislead || character.is_control() || RESERVED.contains(character) || also(character) {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                let _ = write!(stem, "%{byte:02X}");
            }
        } else {
            stem.push(character);
        }
    }
    stem
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_tables_get_distinct_files_that_give_their_names_back(
            tables in prop::collection::btree_set("([aAéÉ./%\\\\\n ]|%41|\\.gz){1,3}", 1..20),
        ) {
            let (folder, tables) = (Folder(Location::Path("missing".into())), Vec::from_iter(tables));
            let files = folder.files_for(&tables, "csv").unwrap();
            let lowered: HashSet<String> = files.iter().map(|file| file.to_string().to_lowercase()).collect();
            prop_assert_eq!(lowered.len(), tables.len());
            for (table, file) in tables.iter().zip(&files) {
                prop_assert_eq!(file.parent(), Some(folder.0.clone()));
                let child = Child { name: file.name().unwrap().into(), location: file.clone(), sort: Sort::File };
                prop_assert_eq!(&table_of(&child).unwrap().unwrap(), table);
            }
        }
    }
}
