//! The files that a pattern such as `sales/**/orders-*.csv` names.

use std::collections::HashSet;

use glob::{MatchOptions, Pattern};
use rowferry_core::{Error, Result};

use crate::bytes::{Child, Location, Sort};
use crate::format::Format;
use crate::parts;
use crate::place::has_wildcard;

/// A link can make a folder hold itself.
const MOST_DEPTH: usize = 32;

pub struct Matches {
    /// The deepest folder that is named without a wildcard.
    pub root: Location,
    pub files: Vec<Location>,
    /// What the pattern suggests.
    pub table: Option<String>,
}

pub fn expand(pattern: &Location, has_format: bool) -> Result<Matches> {
    let (mut root, mut steps) = (pattern.clone(), Vec::new());
    while crate::place::is_pattern(&root)
        && let Some(parent) = root.parent()
    {
        steps.insert(0, root.name().unwrap_or("..").to_owned());
        root = parent;
    }
    let last = steps.last().cloned().unwrap_or_default();
    if last == "**" {
        steps.push("*".to_owned());
    }
    let parse = |step: &String| {
        Pattern::new(step)
            .map_err(|cause| Error::usage(format!("the pattern {pattern} is malformed: {}", cause.msg)))
    };
    let steps: Vec<Pattern> = steps.iter().map(parse).collect::<Result<_>>()?;
    let mut files = Vec::new();
    walk(&root, &root.children()?, &steps, 0, &mut files)?;
    // Two `**` can reach a file by two ways.
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.path().map(ToOwned::to_owned)));
    if !has_format && last.ends_with('*') {
        for other in files.extract_if(.., |file| Format::in_name(file).is_none()) {
            tracing::warn!("{other} is left out, as its name shows no format; --format would take it in");
        }
    }
    let start = if has_wildcard(&last) {
        last.split(['*', '?', '[', '.']).next().map(str::to_owned)
    } else {
        pattern.stem()
    };
    let start = start.map(|start| start.trim_end_matches(|letter: char| !letter.is_alphabetic()).to_owned());
    let table = start.filter(|start| !matches!(&**start, "" | "part")).or_else(|| root.folder_stem());
    Ok(Matches { root, files, table })
}

fn walk(
    folder: &Location,
    children: &[Child],
    steps: &[Pattern],
    depth: usize,
    files: &mut Vec<Location>,
) -> Result<()> {
    let [step, rest @ ..] = steps else { return Ok(()) };
    if depth > MOST_DEPTH {
        return Err(Error::usage(format!("{folder} lies more than {MOST_DEPTH} folders deep")));
    }
    let is_any_depth = step.as_str() == "**";
    if is_any_depth {
        walk(folder, children, rest, depth, files)?;
    }
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let count_before = files.len();
    for child in children.iter().filter(|child| step.matches_with(&child.name, options)) {
        let is_aside = parts::is_aside(&child.name)
            && has_wildcard(step.as_str())
            && Format::in_name(&child.location).is_none();
        match child.sort {
            _ if is_aside => {}
            Sort::Folder if is_any_depth || !rest.is_empty() => {
                let onward = if is_any_depth { steps } else { rest };
                walk(&child.location, &child.location.children()?, onward, depth + 1, files)?;
            }
            Sort::Folder if Format::in_name(&child.location).is_some() => {
                files.extend(parts::files_in(&child.location)?)
            }
            Sort::File if rest.is_empty() => files.push(child.location.clone()),
            _ => {}
        }
    }
    if files.len() > count_before { parts::check_complete(folder, children) } else { Ok(()) }
}
