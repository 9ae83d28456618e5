//! Keeps passwords that were given as arguments out of messages and out of the process title.

use std::ffi::OsString;
use std::ops::Range;

const SECRET_WORDS: [&str; 4] = ["password", "pwd", "secret", "token"];

/// Whether an argument could be a URL or a connection string with a login.
pub fn may_hold_secret(text: &str) -> bool {
    text.contains("://") || !secret_ranges(text.as_bytes()).is_empty()
}

/// An option's value, fit for a message. A forgotten value lets a URL slip into any option's place.
pub fn shown(text: &str) -> &str {
    if may_hold_secret(text) { "…" } else { text }
}

/// The password of a `user:password@` login, and all that follows a `password=`. Errs on the wide side.
fn secret_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let find = |wanted: &[u8], from: usize| {
        let mut windows = text[from..].windows(wanted.len());
        windows
            .position(|window| window.eq_ignore_ascii_case(wanted))
            .map(|start| from + start + wanted.len())
    };
    let login_end = text.iter().rposition(|&byte| byte == b'@');
    let login_start = find(b"://", 0).filter(|&start| Some(start) <= login_end).unwrap_or(0);
    let login = find(b":", login_start).zip(login_end).map(|(start, end)| start..end);

    let is_secret_name = |end: usize| {
        let name = text[..end].trim_ascii_end().rsplit(|byte| !byte.is_ascii_alphanumeric()).next();
        let name = String::from_utf8_lossy(name.unwrap_or_default()).to_ascii_lowercase();
        SECRET_WORDS.iter().any(|word| name.contains(word))
    };
    let parameter = (0..text.len()).find(|&position| text[position] == b'=' && is_secret_name(position));
    let parameter = parameter.map(|position| position + 1..text.len());
    login.into_iter().chain(parameter).filter(|range| !range.is_empty()).collect()
}

/// Whether this is `--source-password` or `--sink-password`, which may be shortened to any prefix.
fn is_password_flag(flag: &[u8]) -> bool {
    let name = flag.strip_prefix(b"--").or_else(|| flag.strip_prefix(b"-")).unwrap_or_default();
    let rest = name.strip_prefix(b"source-").or_else(|| name.strip_prefix(b"sink-"));
    rest.is_some_and(|rest| !rest.is_empty() && b"password".starts_with(rest))
}

/// The arguments as the kernel keeps them, each ending in NUL, with every secret overwritten.
fn masked_title(arguments: &[OsString]) -> Vec<u8> {
    let mut title = Vec::new();
    let mut follows_password_flag = false;
    for argument in arguments {
        let mut bytes = argument.as_encoded_bytes().to_vec();
        let flag_length = bytes.iter().position(|&byte| byte == b'=').unwrap_or(bytes.len());
        let (is_flag, has_value) = (is_password_flag(&bytes[..flag_length]), flag_length < bytes.len());
        if follows_password_flag {
            bytes.fill(b'*');
        } else if is_flag && has_value {
            bytes[flag_length + 1..].fill(b'*');
        } else {
            secret_ranges(&bytes).into_iter().for_each(|range| bytes[range].fill(b'*'));
        }
        follows_password_flag = is_flag && !has_value;
        title.extend(bytes);
        title.push(0);
    }
    title
}

/// Overwrites the secrets in the memory that `ps` shows.
pub fn hide_from_process_title(arguments: &[OsString]) {
    let title = masked_title(arguments);
    if title.contains(&b'*') {
        rowferry_local::platform::overwrite_title(&title);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_title_loses_its_secrets_and_keeps_the_rest() {
        for (given, expected) in [
            ("copy postgres://ann:p@s:s@db:5432/shop a.csv", "copy postgres://ann:*****@db:5432/shop a.csv"),
            (
                "copy postgres://ann@db:5432/shop mysql://db:3306/x",
                "copy postgres://ann@db:5432/shop mysql://db:3306/x",
            ),
            (
                "--sink-connect=jdbc:mysql://db/x?sslPassword=a&b",
                "--sink-connect=jdbc:mysql://db/x?sslPassword=***",
            ),
            (
                "--source-password abc --sink-p=a=c --sink-table t",
                "--source-password *** --sink-p=*** --sink-table t",
            ),
            ("-sink-pass --x --jobs 2", "-sink-pass *** --jobs 2"),
        ] {
            let arguments: Vec<OsString> = given.split(' ').map(OsString::from).collect();
            let title = String::from_utf8(masked_title(&arguments)).unwrap();
            assert_eq!(title, expected.replace(' ', "\0") + "\0");
        }
    }

    #[test]
    fn only_harmless_values_are_shown() {
        for secret in ["mysql://ann:hunter2/shop", "ann:hunter2@db", "host=db PASSWORD = hunter2"] {
            assert_eq!(shown(secret), "…");
        }
        for harmless in ["round:price", "a=b", "passwords.csv", "ann@home.csv"] {
            assert_eq!(shown(harmless), harmless);
        }
    }
}
