//! A folder that holds one table in several files, as we write it and as Spark and Hive do.

use rowferry_core::{Endpoint, Error, Result};

use crate::bytes::{Child, Location, Sort};
use crate::format::Format;

/// A file that is there while a run puts parts in place, and stays if the run is killed.
pub const INCOMPLETE: &str = "_INCOMPLETE";

pub fn is_part(name: &str) -> bool {
    name.strip_prefix("part-").is_some_and(|rest| rest.starts_with(|letter: char| letter.is_ascii_digit()))
}

pub fn number_of(child: &Child) -> Option<u64> {
    child.name.strip_prefix("part-")?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// What the names of new parts end in, such as `.csv.gz`: as the folder's own does, or else an old part's.
pub fn ending(endpoint: &Endpoint, folder: &Location, old: &[Child]) -> Result<String> {
    let mut names = [folder].into_iter().chain(old.iter().map(|child| &child.location));
    let named = names.find_map(|name| Some((name, Format::in_name(name)?)));
    let format = Format::of(endpoint, named.map_or(folder, |(name, _)| name))?;
    let named = named.filter(|(_, own)| own.name == format.name);
    Ok(named.map_or_else(|| format!(".{}", format.extensions[0]), |(name, _)| name.ending()))
}

/// Such as `_SUCCESS`, checksums and work files.
pub fn is_aside(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

/// A folder such as `year=2024`, whose name gives a column to the files below it.
pub fn is_partition(child: &Child) -> bool {
    child.sort == Sort::Folder && child.name.find('=').is_some_and(|position| position > 0)
}

/// Whether these are the parts of one table, and nothing else.
pub fn are_parts(children: &[Child]) -> bool {
    let mut shown = children.iter().filter(|child| !is_aside(&child.name)).peekable();
    let is_a_part = |child: &Child| is_partition(child) || child.sort == Sort::File && is_part(&child.name);
    shown.peek().is_some() && shown.all(is_a_part)
}

pub fn check_complete(folder: &Location, children: &[Child]) -> Result<()> {
    if children.iter().all(|child| child.name != INCOMPLETE) {
        return Ok(());
    }
    Err(Error::data(format!(
        "{folder} is incomplete: a run is putting its parts in place, or was killed at it"
    ))
    .with_hint("wait for that run, or run it again"))
}

/// All the files of the table, in order.
pub fn files_in(folder: &Location) -> Result<Vec<Location>> {
    let (children, mut files) = (folder.children()?, Vec::new());
    check_complete(folder, &children)?;
    for child in children.into_iter().filter(|child| !is_aside(&child.name)) {
        match child.sort {
            _ if is_partition(&child) => files.extend(files_in(&child.location)?),
            Sort::File => files.push(child.location),
            _ => {
                return Err(Error::usage(format!(
                    "{} is among the parts of a table, and is no file",
                    child.location
                ))
                .with_hint("name the files by a pattern, in which ** stands for any folders"));
            }
        }
    }
    Ok(files)
}
