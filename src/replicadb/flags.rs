//! Reads ReplicaDB's flags, in the forms that its Java parser takes.

use rowferry_core::{Error, Result};

use super::options::{Definition, Id, Kind, OPTIONS};
use super::settings::Setting;
use crate::secrets::shown;

/// What one argument is, taken by itself.
enum Token<'a> {
    /// With the value that is attached to it, if any.
    Flag(&'static Definition, Option<&'a str>),
    Ambiguous(&'a str, Vec<&'static Definition>),
    Unknown(&'a str),
    Word,
}

/// Whether this switch is anywhere on the line, however wrong the rest is.
pub fn has(arguments: &[impl AsRef<str>], id: Id) -> bool {
    arguments
        .iter()
        .any(|argument| matches!(token(argument.as_ref()), Token::Flag(flag, None) if flag.id == id))
}

/// The flags in the order in which they were given.
pub fn parse(arguments: &[&str]) -> Result<Vec<Setting>> {
    let mut settings: Vec<Setting> = Vec::new();
    let mut rest = arguments.iter().copied().peekable();
    while let Some(argument) = rest.next() {
        let previous = settings.last();
        let (definition, attached) = match token(argument) {
            Token::Flag(definition, attached) => (definition, attached),
            Token::Ambiguous(flag, candidates) => return Err(ambiguous(flag, &candidates)),
            Token::Unknown(flag) if flag.starts_with("--") || !previous.is_some_and(Setting::is_secret) => {
                return Err(unknown(flag));
            }
            Token::Unknown(_) | Token::Word => return Err(stray(previous)),
        };
        let name = format!("--{}", definition.flags[0]);
        let value = if definition.kind == Kind::Switch {
            let is_boolean =
                |word: &&str| ["true", "false"].iter().any(|each| word.eq_ignore_ascii_case(each));
            let value = attached.or_else(|| rest.next_if(is_boolean)).unwrap_or("true");
            if !value.eq_ignore_ascii_case("true") {
                return Err(Error::usage(format!("{name} takes no value, and cannot be set to false"))
                    .with_hint("give the flag alone to switch it on, or leave it out"));
            }
            value
        } else {
            let value = attached.or_else(|| rest.next_if(|next| is_value(next, definition)));
            value.ok_or_else(|| {
                Error::usage(format!("{name} needs a value"))
                    .with_hint(format!("write {name}=VALUE if the value starts with a dash"))
            })?
        };
        settings.push(Setting { definition, name, value: value.to_owned() });
    }
    Ok(settings)
}

fn token(argument: &str) -> Token<'_> {
    let (flag, attached) =
        argument.split_once('=').map_or((argument, None), |(flag, value)| (flag, Some(value)));
    let name = flag.strip_prefix("--").or_else(|| flag.strip_prefix('-')).unwrap_or_default();
    if name.is_empty() {
        return Token::Word;
    }
    let is_short = |definition: &&Definition| definition.flags.contains(&name) && flag.len() == 2;
    let candidates = OPTIONS.iter().find(is_short).map_or_else(|| long_flags(name), |short| vec![short]);
    match (candidates.as_slice(), argument.strip_prefix("-j")) {
        ([definition], _) => Token::Flag(definition, attached),
        ([], Some(count)) if count.parse::<i64>().is_ok() => Token::Flag(long_flags("jobs")[0], Some(count)),
        ([], _) => Token::Unknown(flag),
        _ => Token::Ambiguous(flag, candidates),
    }
}

/// The flag with this very name, or else those that start with it. ReplicaDB's own flags come first, so that
/// nothing we add can spoil a prefix that a script uses.
fn long_flags(name: &str) -> Vec<&'static Definition> {
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<&Definition> {
        let has_match =
            |definition: &&Definition| definition.flags.iter().any(|flag| flag.len() > 1 && matches(flag));
        OPTIONS.iter().filter(has_match).collect()
    };
    let (own, theirs) = matching(&|flag| flag.starts_with(name))
        .into_iter()
        .partition(|definition| definition.is_rowferrys_own());
    [matching(&|flag| flag == name), theirs, own]
        .into_iter()
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

/// A value may start with a dash, as a number, an SQL comment or a password can, unless it is a flag.
fn is_value(argument: &str, of: &Definition) -> bool {
    match token(argument) {
        Token::Word => true,
        Token::Flag(..) => false,
        Token::Unknown(flag) | Token::Ambiguous(flag, _) => {
            matches!(of.kind, Kind::Secret(_))
                || !flag.starts_with("--")
                || flag.contains(char::is_whitespace)
        }
    }
}

fn ambiguous(flag: &str, candidates: &[&Definition]) -> Error {
    let names: Vec<String> =
        candidates.iter().map(|definition| format!("--{}", definition.flags[0])).collect();
    Error::usage(format!("{flag} could mean {}", names.join(" or "))).with_hint("write the whole flag")
}

fn unknown(flag: &str) -> Error {
    // What follows a short flag, or a blank inside one argument, is a value.
    let flag = match flag.starts_with("--") {
        true => shown(flag.split_whitespace().next().unwrap_or(flag)).to_owned(),
        false => flag.chars().take(2).collect(),
    };
    let known = OPTIONS.iter().filter_map(|definition| definition.flags.first());
    let similar = known.map(|name| (strsim::osa_distance(&flag, &format!("--{name}")), name)).min();
    Error::usage(format!("the flag {flag} is unknown")).with_hint(match similar {
        Some((..=2, name)) => format!("did you mean --{name}?"),
        _ => "--help lists ReplicaDB's flags; those of rowferry copy go after the word copy".to_owned(),
    })
}

/// The word is not shown: it may be the rest of a password with a blank in it.
fn stray(previous: Option<&Setting>) -> Error {
    let place =
        previous.map_or("before the first flag".to_owned(), |setting| format!("after {}", setting.name));
    Error::usage(format!("there is a stray word {place}"))
        .with_hint("put quotes around a value with blanks or wildcards in it")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<String> {
        let settings = parse(&line.split('|').collect::<Vec<_>>())?;
        Ok(settings
            .iter()
            .map(|setting| format!("{}={}", setting.name, setting.value))
            .collect::<Vec<_>>()
            .join("|"))
    }

    #[test]
    fn accepted_forms() {
        for line in ["--jobs|4", "--jobs=4", "-j|4", "-j=4", "-j4", "--j|4", "--jo=4", "-jobs|4"] {
            assert_eq!(read(line).unwrap(), "--jobs=4", "{line}");
        }
        for (line, expected) in [
            ("-v|--verb|--sink-an|TRUE", "--verbose=true|--verbose=true|--sink-analyze=TRUE"),
            ("--source-use|a|--sink-username=b", "--source-user=a|--sink-user=b"),
            (
                "--sink-staging-table|t|--sink-staging-table-|s",
                "--sink-staging-table=t|--sink-staging-table-alias=s",
            ),
            ("--source-where=a = '='|--source-query|", "--source-where=a = '='|--source-query="),
            (
                "--source-where|-1 < a|--source-query|-- all\nTABLE t",
                "--source-where=-1 < a|--source-query=-- all\nTABLE t",
            ),
            (
                "--sink-password|--x9|--source-password|-jolly",
                "--sink-password=--x9|--source-password=-jolly",
            ),
            ("--sink-connect|-|--d|--a|round", "--sink-connect=-|--dry-run=true|--allow=round"),
        ] {
            assert_eq!(read(line).unwrap(), expected);
        }
    }

    #[test]
    fn mistakes_are_named_and_secrets_are_not() {
        for (line, words) in [
            ("--sink-tabel|t", "did you mean --sink-table?"),
            ("--sink-pasword=hunter2", "--sink-pasword is unknown"),
            ("--sink-password hunter2", "--sink-password is unknown"),
            ("-phunter2", "-p is unknown"),
            ("--ver", "--verbose or --version"),
            ("--sink-table", "--sink-table needs a value"),
            ("--sink-table|--sink-analyze", "--sink-table needs a value"),
            ("--source-where|--sink-analyse", "--source-where needs a value"),
            ("--sink-disable-truncate|false", "cannot be set to false"),
            ("--sink-disable-truncate=no", "takes no value"),
            ("--sink-disable-truncate|yes", "stray word after --sink-disable-truncate"),
            ("--sink-password|my|hunter2", "stray word after --sink-password"),
            ("--sink-password|my|-hunter2", "stray word after --sink-password"),
            ("hunter2|-v", "stray word before"),
        ] {
            let message = read(line).unwrap_err().to_string();
            assert!(message.contains(words) && !message.contains("hunter2"), "{line}: {message}");
        }
    }

    #[test]
    fn help_is_found_among_mistakes() {
        assert!(has(&["--wrong", "word", "--sink-table", "-h"], Id::Help) && has(&["--vers"], Id::Version));
        assert!(!has(&["--sink-password=-h", "help", "-hunter2"], Id::Help));
    }

    #[test]
    fn each_prefix_that_replicadb_takes_means_the_same_here() {
        let theirs =
            || OPTIONS.iter().filter(|each| !each.is_rowferrys_own()).filter_map(|each| each.flags.first());
        for flag in theirs() {
            for prefix in (1..=flag.len()).map(|length| &flag[..length]) {
                if prefix == *flag || theirs().filter(|other| other.starts_with(prefix)).count() == 1 {
                    assert_eq!(read(&format!("--{prefix}=true")).unwrap(), format!("--{flag}=true"));
                }
            }
        }
    }
}
