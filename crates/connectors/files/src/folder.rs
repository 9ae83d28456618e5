//! A folder as a database: which of its files are tables, and what a table's file is called.
//!
//! A file's stem is its table's name, with a `%` escape for whatever a path would take for more than text.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use percent_encoding::percent_decode_str;
use rowferry_core::{Endpoint, Error, Name, Result, Spelling, TableName};

use crate::bytes::{Location, MOST_NAME_BYTES};
use crate::format::Format;

/// The separators, the escape itself, and what Windows and its shares forbid.
const RESERVED: &str = "/\\%:*?\"<>|";

pub enum Place {
    File(Location),
    Folder(Folder),
}

impl Place {
    pub fn new(endpoint: &Endpoint, location: Location) -> Self {
        Folder::named(endpoint, &location).map_or(Place::File(location), Place::Folder)
    }

    pub fn path(&self) -> Option<&Path> {
        match self {
            Place::File(Location::Path(path)) | Place::Folder(Folder(path)) => Some(path),
            Place::File(_) => None,
        }
    }

    /// The same from any working folder, and before and after it is created.
    pub fn canonical(&self) -> Option<PathBuf> {
        let path = std::path::absolute(self.path()?).ok()?;
        let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
        path.ancestors().find_map(resolve).map(|path| path.components().collect())
    }
}

pub struct Folder(pub PathBuf);

/// What a folder holds.
#[derive(Default)]
pub struct Contents {
    /// The files of each table; more than one is a mistake.
    pub tables: BTreeMap<String, Vec<PathBuf>>,
    /// The names of the other entries, and why each is no table.
    pub others: Vec<(String, &'static str)>,
}

impl Folder {
    fn named(endpoint: &Endpoint, location: &Location) -> Option<Self> {
        let Location::Path(path) = location else { return None };
        // ReplicaDB's command line, which declares a `format`, names a file whatever its extension.
        let has_format =
            endpoint.parameter("file.format").is_some() && endpoint.parameter("format").is_none();
        let is_implied = has_format && path.extension().is_none() && !path.exists();
        (path.is_dir() || endpoint.url.ends_with('/') || is_implied).then(|| Self(path.clone()))
    }

    pub fn contents(&self) -> Result<Contents> {
        let failed = |cause: io::Error| Error::io(format!("list the folder {}", self.0.display()), cause);
        let mut contents = Contents::default();
        for entry in fs::read_dir(&self.0).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            match table_of(&entry.path()) {
                Ok(table) => contents.tables.entry(table).or_default().push(entry.path()),
                Err(reason) => contents.others.push((entry.file_name().to_string_lossy().into(), reason)),
            }
        }
        Ok(contents)
    }

    /// The file of each table: the one that it has, or a new one that differs from all others by more than case.
    pub fn files_for(&self, tables: &[String], extension: &str) -> Result<Vec<PathBuf>> {
        let contents = if self.0.exists() { self.contents()? } else { Contents::default() };
        let old_names = contents.tables.values().flatten().filter_map(|path| path.file_name()?.to_str());
        let mut taken: HashSet<String> = old_names.map(str::to_lowercase).collect();
        // Of names that differ by case, the one in lower case stays readable.
        let mut order: Vec<usize> = (0..tables.len()).collect();
        order.sort_by_key(|&position| tables[position].chars().any(char::is_uppercase));
        let mut files = vec![PathBuf::new(); tables.len()];
        for position in order {
            let table = &tables[position];
            files[position] = match contents.tables.get(table) {
                Some(old) => only(old)?,
                None => self.0.join(new_file_name(table, extension, &mut taken)?),
            };
        }
        Ok(files)
    }
}

impl Contents {
    /// The table's own name, and its file.
    pub fn find(&self, name: &TableName) -> Result<Option<(String, PathBuf)>> {
        let wanted = Name::new(name.to_string(), name.table.spelling);
        let mut found = self.tables.get_key_value(&wanted.text);
        if found.is_none() && wanted.spelling != Spelling::Exact {
            let position = wanted.find(self.tables.keys().map(String::as_str), None)?;
            found = position.and_then(|position| self.tables.iter().nth(position));
        }
        found.map(|(table, files)| Ok((table.clone(), only(files)?))).transpose()
    }
}

fn only(files: &[PathBuf]) -> Result<PathBuf> {
    let [file] = files else {
        let mut names: Vec<String> = files.iter().map(|file| file.display().to_string()).collect();
        names.sort();
        return Err(Error::usage(format!("{} are files of one table", names.join(" and ")))
            .with_hint("rename or move all but one of them"));
    };
    Ok(file.clone())
}

/// The table that a folder's entry holds, or why it holds none. A broken link is a table that cannot be read.
fn table_of(path: &Path) -> Result<String, &'static str> {
    let location = Location::Path(path.to_owned());
    let name = path.file_name().and_then(|name| name.to_str()).ok_or("its name is not UTF-8")?;
    let has_format = match location.extension() {
        Some(extension) => Format::with_extension(&extension).is_some(),
        None => location.is_compressed(),
    };
    match path.metadata() {
        _ if name.starts_with('.') => Err("hidden"),
        Ok(found) if found.is_dir() => Err("a folder"),
        Ok(found) if !found.is_file() => Err("not a regular file"),
        _ if !has_format => Err("not a CSV file"),
        _ => {
            let stem = location.stem().unwrap_or_default();
            Ok(percent_decode_str(&stem).decode_utf8().map_or_else(|_| stem.clone(), String::from))
        }
    }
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
        let would_hide = character == '.' && stem.is_empty();
        if would_hide || character.is_control() || RESERVED.contains(character) || also(character) {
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
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_tables_get_distinct_files_that_give_their_names_back(
            tables in prop::collection::btree_set("([aAéÉ./%\\\\\n ]|%41|\\.gz){1,3}", 1..20),
        ) {
            let (folder, tables) = (Folder("missing".into()), Vec::from_iter(tables));
            let files = folder.files_for(&tables, "csv").unwrap();
            let lowered: HashSet<String> = files.iter().map(|file| file.to_str().unwrap().to_lowercase()).collect();
            prop_assert_eq!(lowered.len(), tables.len());
            for (table, file) in tables.iter().zip(&files) {
                prop_assert_eq!(file.parent(), Some(&*folder.0));
                prop_assert_eq!(&table_of(file).unwrap(), table);
            }
        }
    }
}
