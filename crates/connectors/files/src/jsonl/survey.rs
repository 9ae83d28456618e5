//! Reads every line once, to learn the keys, their types and where the file can be cut.

use std::ops::Range;

use rowferry_core::{Error, Result};

use super::lines::Text;
use super::members::{Keys, Members};
use super::types::Profile;
use crate::format::MOST_COLUMNS;
use crate::parallel;

const BYTES_BETWEEN_STOPS: u64 = 1 << 20;
/// A stretch of the file that is worth a thread.
const STRETCH_BYTES: u64 = 8 << 20;

/// The start of a line.
#[derive(Clone, Copy)]
pub struct Stop {
    pub offset: u64,
    pub lines_before: u64,
}

#[derive(Default)]
pub struct Survey {
    pub keys: Keys,
    /// One for each key.
    pub profiles: Vec<Profile>,
    pub stops: Vec<Stop>,
    pub row_count: u64,
    pub byte_count: u64,
    line_count: u64,
    /// What ended it on its last line.
    failure: Option<Error>,
}

impl Survey {
    pub fn of(text: &Text, skips_malformed: bool) -> Result<Self> {
        let mut stretches = match text.start {
            Some(start) => stretches(start..text.input.ranges()?.byte_count()),
            None => vec![crate::format::WHOLE],
        };
        // Only the stretches before it tell the number of a faulty line, so a fault is no error yet.
        let surveyed = parallel::map(&mut stretches, |stretch| {
            let mut survey = Self::default();
            survey.failure = survey.read(text, stretch.clone(), skips_malformed).err();
            Ok(survey)
        });
        let mut whole = Self::default();
        for next in surveyed? {
            whole.append(next).map_err(|error| text.at_line(error, whole.line_count))?;
        }
        Ok(whole)
    }

    /// Takes in the lines that start within the stretch.
    fn read(&mut self, text: &Text, stretch: Range<u64>, skips_malformed: bool) -> Result<()> {
        let is_inside = stretch.start > text.start.unwrap_or(0);
        let mut lines = text.lines(stretch.start - u64::from(is_inside), u64::MAX)?;
        if is_inside {
            lines.skip()?;
        }
        let (mut members, first_offset) = (Members::default(), lines.offset);
        while lines.offset < stretch.end {
            if self.stops.last().is_none_or(|last| lines.offset - last.offset >= BYTES_BETWEEN_STOPS) {
                self.stops.push(Stop { offset: lines.offset, lines_before: self.line_count });
            }
            self.line_count += 1;
            let Some(line) = lines.next()? else { break };
            if !line.is_empty()
                && let Err(error) = self.observe(line, &mut members)
                && !skips_malformed
            {
                return Err(error);
            }
        }
        self.byte_count = lines.offset - first_offset;
        Ok(())
    }

    fn observe(&mut self, line: &[u8], members: &mut Members) -> Result<()> {
        let known_count = self.keys.names.len();
        let split = members.split(line, |key, likely| add_key(&mut self.keys, key, likely));
        let line = split.inspect_err(|_| self.keys.forget_after(known_count))?;
        self.profiles.resize_with(self.keys.names.len(), Profile::default);
        members.present.iter().for_each(|&key| self.profiles[key].observe(members.value(line, key)));
        self.row_count += 1;
        Ok(())
    }

    fn append(&mut self, next: Self) -> Result<()> {
        let onward = |stop: &Stop| Stop { lines_before: self.line_count + stop.lines_before, ..*stop };
        self.stops.extend(next.stops.iter().map(onward));
        self.line_count += next.line_count;
        self.row_count += next.row_count;
        self.byte_count += next.byte_count;
        for (likely, (key, profile)) in next.keys.names.iter().zip(&next.profiles).enumerate() {
            let position = add_key(&mut self.keys, key, likely)?;
            self.profiles.resize_with(self.keys.names.len(), Profile::default);
            self.profiles[position].merge(profile);
        }
        next.failure.map_or(Ok(()), Err)
    }
}

fn add_key(keys: &mut Keys, key: &str, likely: usize) -> Result<usize> {
    Some(keys.find_or_add(key, likely)).filter(|&position| position < MOST_COLUMNS).ok_or_else(|| {
        Error::data(format!("the lines so far have more than {MOST_COLUMNS} different keys"))
            .with_hint("each key becomes a column; put keys that are data into an object of their own")
    })
}

/// At least one.
fn stretches(bytes: Range<u64>) -> Vec<Range<u64>> {
    let length = bytes.end - bytes.start;
    let count = (length / STRETCH_BYTES).clamp(1, parallel::MOST_THREADS as u64);
    let bound = |number: u64| bytes.start + length * number / count;
    (0..count).map(|number| bound(number)..bound(number + 1)).collect()
}
