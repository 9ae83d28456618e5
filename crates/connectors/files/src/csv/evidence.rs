//! Which of two ways of spelling a column follows, as far as its values prove it.

use super::shown;
use super::table::Table;

/// A value that a message can point to.
#[derive(Clone, Debug)]
pub struct Witness {
    pub line: u64,
    pub shown: String,
}

impl Witness {
    pub fn new(line: u64, text: &[u8]) -> Self {
        Self { line, shown: shown(text) }
    }

    pub fn describe(&self, table: Table<'_>) -> String {
        format!("{} on line {}", table.show(&self.shown), self.line)
    }
}

#[derive(Default)]
pub struct Evidence {
    /// For each way, the first value that only it can read.
    proofs: [Option<Witness>; 2],
    /// The first value that the two ways read differently.
    pub ambiguous: Option<Witness>,
}

pub enum Verdict<'a> {
    /// Every value reads the same both ways.
    Either,
    /// The first or the second way.
    Proven(usize),
    Ambiguous(&'a Witness),
    Conflict(&'a Witness, &'a Witness),
}

impl Evidence {
    /// Notes which ways can read a value that does not mean the same in both.
    #[inline]
    pub fn note(&mut self, is_readable: [bool; 2], line: u64, text: &[u8]) {
        let witness = match is_readable {
            [true, true] => &mut self.ambiguous,
            [true, false] => &mut self.proofs[0],
            [false, true] => &mut self.proofs[1],
            [false, false] => return,
        };
        witness.get_or_insert_with(|| Witness::new(line, text));
    }

    pub fn is_proven(&self, way: usize) -> bool {
        self.proofs[way].is_some()
    }

    pub fn verdict(&self) -> Verdict<'_> {
        match &self.proofs {
            [Some(one), Some(other)] if one.line < other.line => Verdict::Conflict(one, other),
            [Some(one), Some(other)] => Verdict::Conflict(other, one),
            [Some(_), None] => Verdict::Proven(0),
            [None, Some(_)] => Verdict::Proven(1),
            [None, None] => self.ambiguous.as_ref().map_or(Verdict::Either, Verdict::Ambiguous),
        }
    }
}
