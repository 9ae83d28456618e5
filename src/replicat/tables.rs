//! From `MAP` and `MAPEXCLUDE` to a pipeline's tables.
//!
//! Replicat applies every `MAP` that matches a table, where a pipeline follows a table once. So two that would send
//! one table to different targets are refused.

use std::collections::HashMap;

use rowferry_core::{Case, Error, Name, Result, Selection, Spelling, TableCopy, TableName, Tables};

use super::parameters::{Map, Parameters, Placed};
use super::scanner::at_line;

/// Each is compared with every other statement.
const MOST_PATTERNS: usize = 1000;

/// `given` is what the command line says, which holds for every table.
pub fn choose(parameters: &Parameters, mut given: Tables) -> Result<Tables> {
    check(parameters)?;
    let base = given.include.pop().unwrap_or_default();
    if base.selection.table.is_some() || base.selection.columns.is_some() {
        return Err(Error::usage("--table and --columns cannot be given beside a parameter file")
            .with_hint("change its MAP"));
    }
    given.include = parameters.maps.iter().map(|(_, map)| entry(map, base.clone())).collect();
    given.exclude.extend(parameters.exclusions.iter().map(|(_, table)| table.clone()));
    Ok(given)
}

fn entry(map: &Map, base: TableCopy) -> TableCopy {
    let pairs = map.columns.as_ref().map_or(&[][..], |columns| &columns.pairs);
    let written = |(source, _): &(Name, Name)| match source.spelling {
        Spelling::Exact => format!("\"{}\"", source.text.replace('"', "\"\"")),
        _ => source.text.clone(),
    };
    let is_list = map.columns.as_ref().is_some_and(|columns| !columns.uses_defaults);
    let at_source = |name: &Name| {
        let is_target =
            |(_, target): &&(Name, Name)| target.matches(&name.text) || name.matches(&target.text);
        pairs.iter().find(is_target).map_or(name, |(source, _)| source).clone()
    };
    TableCopy {
        selection: Selection {
            table: Some(map.source.clone()),
            columns: is_list.then(|| pairs.iter().map(written).collect::<Vec<_>>().join(", ")),
            ..base.selection
        },
        sink_table: Some(map.target.clone()),
        renames: [pairs, &base.renames].concat(),
        namesake_hint: (!pairs.is_empty() && !is_list).then(|| {
            "have the sink compute one from the other or, to leave it empty, list the columns in COLMAP \
             without USEDEFAULTS"
                .to_owned()
        }),
        key: base.key.or_else(|| Some(map.key.as_ref()?.iter().map(at_source).collect())),
        ..base
    }
}

fn check(Parameters { maps, exclusions, .. }: &Parameters) -> Result<()> {
    let (patterns, named): (Vec<&Placed<Map>>, Vec<_>) =
        maps.iter().partition(|(_, map)| map.source.has_wildcard());
    let (excluded_patterns, excluded): (Vec<&Placed<TableName>>, Vec<_>) =
        exclusions.iter().partition(|(_, table)| table.has_wildcard());
    if maps.is_empty() {
        return Err(Error::usage("there is no MAP, so no table would be delivered")
            .with_hint("add MAP *.*, TARGET *.*;"));
    }
    if patterns.len() + excluded_patterns.len() > MOST_PATTERNS {
        return Err(Error::usage(format!("more than {MOST_PATTERNS} statements have wildcards")));
    }
    let twice = |line: usize, other: usize, hint: String| {
        let message = format!("this MAP and the one in line {} would deliver a table twice", line.min(other));
        Err(at_line(line.max(other), Error::usage(message).with_hint(hint)))
    };
    let second_file = "deliver to the second target with a parameter file of its own";
    let excluded: std::collections::HashSet<_> = excluded.iter().map(|(_, table)| folded(table)).collect();
    let mut lines = HashMap::new();
    for (line, map) in named {
        if let Some(other) = lines.insert(folded(&map.source), *line) {
            return twice(*line, other, second_file.to_owned());
        }
        if let Some((other, _)) = excluded_patterns.iter().find(|(_, pattern)| overlap(pattern, &map.source))
        {
            let error = Error::usage(format!(
                "MAP names {}, which MAPEXCLUDE in line {other} leaves out",
                map.source
            ));
            return Err(at_line(*line, error.with_hint("remove one of them")));
        }
        let goes_elsewhere = |(_, pattern): &&&Placed<Map>| {
            overlap(&pattern.source, &map.source)
                && target_for(pattern, &map.source) != target_for(map, &map.source)
        };
        if let Some((other, _)) =
            patterns.iter().find(goes_elsewhere).filter(|_| !excluded.contains(&folded(&map.source)))
        {
            return twice(
                *line,
                *other,
                format!("keep it from the wildcard with MAPEXCLUDE {}, or {second_file}", map.source),
            );
        }
    }
    for (position, (line, map)) in patterns.iter().enumerate() {
        let goes_elsewhere = |(_, other): &&&Placed<Map>| {
            overlap(&other.source, &map.source) && folded(&other.target) != folded(&map.target)
        };
        if let Some((other, _)) = patterns[..position].iter().find(goes_elsewhere) {
            return twice(
                *line,
                *other,
                format!("make their wildcards exclude each other, or {second_file}"),
            );
        }
        let overrules = |(_, other): &&&Placed<Map>| {
            let mut names = parts(&other.source).into_iter().zip(parts(&map.source));
            (map.columns.is_some() || map.key.is_some())
                && (&map.columns, &map.key) != (&other.columns, &other.key)
                && names.all(|(wide, narrow)| wide.matches(&narrow.text))
        };
        if let Some((other, _)) = patterns[..position].iter().find(overrules) {
            let message = format!("the MAP in line {other} takes all the tables of this one");
            let hint = "put this one first, so that its COLMAP and KEYCOLS hold";
            return Err(at_line(*line, Error::usage(message).with_hint(hint)));
        }
    }
    Ok(())
}

fn parts(name: &TableName) -> [&Name; 2] {
    [name.schema.as_ref().expect("a parameter file names each schema"), &name.table]
}

fn folded(name: &TableName) -> [String; 2] {
    parts(name).map(|part| part.stored(Some(Case::Lower)))
}

fn target_for(map: &Map, table: &TableName) -> [String; 2] {
    let (target, table) = (folded(&map.target), folded(table));
    [0, 1].map(|part| target[part].replacen('*', &table[part], 1))
}

/// Whether some table could match both.
fn overlap(left: &TableName, right: &TableName) -> bool {
    parts(left).into_iter().zip(parts(right)).all(|(left, right)| {
        match (left.has_wildcard(), right.has_wildcard()) {
            (true, true) => patterns_overlap(&left.text, &right.text),
            (true, false) => left.matches(&right.text),
            (false, true) => right.matches(&left.text),
            (false, false) => left.matches(&right.text) || right.matches(&left.text),
        }
    })
}

/// Where both have a `*`, only what is before the first and after the last can keep them apart.
pub fn patterns_overlap(left: &str, right: &str) -> bool {
    let [left, right] = [left, right].map(|text| text.to_lowercase().chars().collect::<Vec<char>>());
    let agree = |(left, right): (&char, &char)| left == right || *left == '?' || *right == '?';
    let is_fixed = |(left, right): &(&char, &char)| **left != '*' && **right != '*';
    let (starred, plain) = if left.contains(&'*') { (&left, &right) } else { (&right, &left) };
    if plain.contains(&'*') {
        return left.iter().zip(&right).take_while(is_fixed).all(agree)
            && left.iter().rev().zip(right.iter().rev()).take_while(is_fixed).all(agree);
    }
    // Whether so many of the plain one's characters can be matched by the other's so far.
    let mut reaches: Vec<bool> = (0..=plain.len()).map(|count| count == 0).collect();
    for character in starred {
        if *character == '*' {
            (1..reaches.len()).for_each(|count| reaches[count] |= reaches[count - 1]);
        } else {
            (1..reaches.len()).rev().for_each(|count| {
                reaches[count] = reaches[count - 1] && agree((character, &plain[count - 1]))
            });
            reaches[0] = false;
        }
    }
    reaches[plain.len()]
}
