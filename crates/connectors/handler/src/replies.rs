//! What a handler prints. Only a line that the protocol defines is a reply; any other goes to the log.

use std::collections::VecDeque;
use std::io::{BufReader, Read};

use parking_lot::Mutex;

const PREFIXES: [&str; 2] = ["rowferry:ready", "rowferry:ack"];
/// A longer line is taken in pieces.
const MOST_LINE_BYTES: usize = 4096;
/// No reply is longer, so one that ends a long line is whole if each piece leaves this much to the next.
const MOST_REPLY_BYTES: usize = 64;
const MOST_KEPT_LINES: usize = 30;

/// The handler's latest lines, for the message that says why it failed.
#[derive(Default)]
pub struct Transcript(Mutex<VecDeque<String>>);

impl Transcript {
    fn add(&self, line: &str) {
        if line.trim().is_empty() {
            return;
        }
        let line = line
            .trim_end()
            .replace(|character: char| character.is_control() && character != '\t', "\u{fffd}");
        tracing::info!("handler: {line}");
        let mut lines = self.0.lock();
        if lines.len() == MOST_KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    pub fn ending(&self) -> String {
        let lines = self.0.lock();
        let heading = if lines.is_empty() { "" } else { "; its last output:" };
        lines.iter().fold(heading.to_owned(), |all, line| all + "\n  " + line)
    }

    pub fn take_in(&self, errors: impl Read) {
        each_line(errors, |line| self.add(line));
    }

    /// Hands on each reply. A NUL counts as one, and so as a wrong one: a program that prints those is no handler.
    pub fn sift(&self, output: impl Read, mut reply: impl FnMut(String)) {
        each_line(output, |line| match PREFIXES.iter().filter_map(|prefix| line.rfind(prefix)).max() {
            _ if line.contains('\0') => reply("\0".to_owned()),
            // What was printed without a line's end stands before it.
            Some(start) => {
                self.add(&line[..start]);
                reply(line[start..].trim_end().to_owned());
            }
            None => self.add(line),
        });
    }
}

/// A NUL ends a line too, so that it is seen at once.
fn each_line(input: impl Read, mut take: impl FnMut(&str)) {
    let mut line = Vec::new();
    for byte in BufReader::new(input).bytes().map_while(Result::ok) {
        line.push(byte);
        let end = match byte {
            b'\n' | 0 => line.len(),
            _ if line.len() == MOST_LINE_BYTES => line.len() - MOST_REPLY_BYTES,
            _ => continue,
        };
        take(&String::from_utf8_lossy(&line[..end]));
        line.drain(..end);
    }
    take(&String::from_utf8_lossy(&line));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rowferry_testkit::mutated;

    use super::*;

    const OUTPUTS: &[&str] = &["starting\nrowferry:ready 1\r\n\u{1b}[0mrowferry:ack 0123456789abcdef\n"];

    #[test]
    fn a_reply_is_found_after_any_stray_output() {
        for length in (0..100).chain(MOST_LINE_BYTES - 150..MOST_LINE_BYTES + 50) {
            let output = format!("note\n{}rowferry:ack 0123456789abcdef\r\nlast", "x".repeat(length));
            let (transcript, mut replies) = (Transcript::default(), Vec::new());
            transcript.sift(output.as_bytes(), |reply| replies.push(reply));
            assert_eq!(replies, ["rowferry:ack 0123456789abcdef"], "{length}");
            assert_eq!(transcript.ending().matches('x').count(), length);
            assert!(transcript.ending().ends_with("\n  last"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn fuzz_a_reply_is_found_after_any_line(before in mutated(OUTPUTS, "rowferry:|ack|ready|.{4090}")) {
            let (transcript, mut replies) = (Transcript::default(), Vec::new());
            transcript.sift(format!("{before}\nrowferry:ack 7\n").as_bytes(), |reply| replies.push(reply));
            prop_assert_eq!(replies.last().map(String::as_str), Some("rowferry:ack 7"));
            prop_assert!(transcript.ending().chars().all(|own| !own.is_control() || "\n\t".contains(own)));
        }
    }
}
