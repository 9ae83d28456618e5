//! Reads a file's rows to learn each column's type, and how it spells dates and numbers.

use rowferry_core::{Error, Kind, Result};

use super::dates::{DateFacts, DateOrder};
use super::evidence::{Verdict, Witness};
use super::numbers::{DecimalMark, NumberFacts};
use super::records::place;
use super::table::Table;
use crate::bytes::Pass;
use crate::typing::{is_bytes, is_time, is_uuid};

/// With fewer typed values than this, nobody is surprised that a column is text.
const FEWEST_TELLING_VALUES: u64 = 3;

/// The sorts of value that never share a typed column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Number,
    Date,
    Time,
    Bool,
    Uuid,
    Bytes,
    Text,
}

impl Class {
    pub fn of(text: &[u8]) -> Self {
        let typed = [Class::Number, Class::Date, Class::Time, Class::Bool, Class::Uuid, Class::Bytes];
        typed.into_iter().find(|&class| Profile::new(0, None).admits(class, text, 0)).unwrap_or(Class::Text)
    }
}

/// How a column's values are to be read. `None` is the form that programs write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling {
    pub order: Option<DateOrder>,
    pub mark: Option<DecimalMark>,
}

/// What is known of one column.
pub struct Profile {
    field: usize,
    /// `None` until the first value.
    class: Option<Class>,
    /// Whether the sink has fixed the class, and will itself refuse the values outside it.
    is_fixed: bool,
    numbers: NumberFacts,
    dates: DateFacts,
    typed_count: u64,
    /// The first value outside the class, and whether it is a code such as 007.
    spoiler: Option<(Witness, bool)>,
    has_empty_text: bool,
    has_bare_field: bool,
}

/// Shows every row to the profiles, and returns the number of rows and of bytes.
pub fn survey(table: Table<'_>, profiles: &mut [Profile]) -> Result<(u64, u64)> {
    let mut rows = table.rows(Pass::Whole)?;
    let mut row_count = 0;
    while let Some(record) = rows.next_row()? {
        row_count += 1;
        for profile in profiles.iter_mut().filter(|profile| profile.class != Some(Class::Text)) {
            profile.has_bare_field |= !record.is_quoted(profile.field);
            match record.value(profile.field) {
                None => {}
                Some([]) => profile.has_empty_text = true,
                Some(text) => profile.observe(text, record.line),
            }
        }
    }
    Ok((row_count, rows.records.bytes_read()))
}

impl Profile {
    pub fn new(field: usize, class: Option<Class>) -> Self {
        Self {
            field,
            class,
            is_fixed: class.is_some(),
            numbers: NumberFacts::default(),
            dates: DateFacts::default(),
            typed_count: 0,
            spoiler: None,
            has_empty_text: false,
            has_bare_field: false,
        }
    }

    #[inline(always)]
    fn observe(&mut self, text: &[u8], line: u64) {
        let text = if self.is_fixed { text.trim_ascii() } else { text };
        let class = *self.class.get_or_insert_with(|| Class::of(text));
        if class != Class::Text && self.admits(class, text, line) {
            self.typed_count += 1;
        } else if !self.is_fixed {
            self.spoil(text, line);
        }
    }

    /// Goes on past one such value, to learn whether it is a stray one.
    #[cold]
    fn spoil(&mut self, text: &[u8], line: u64) {
        if self.spoiler.is_some() {
            self.class = Some(Class::Text);
        } else {
            self.spoiler = Some((Witness::new(line, text), text.iter().all(u8::is_ascii_digit)));
            self.class = self.class.filter(|&class| class != Class::Text);
        }
    }

    /// Whether the value would come out of a column of that class as it went in.
    #[inline(always)]
    fn admits(&mut self, class: Class, text: &[u8], line: u64) -> bool {
        match class {
            Class::Number => self.numbers.observe(text, line),
            Class::Date => self.dates.observe(text, line),
            Class::Time => is_time(text),
            Class::Bool => text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false"),
            Class::Uuid => is_uuid(text),
            Class::Bytes => is_bytes(text),
            Class::Text => true,
        }
    }

    /// The type that holds every value, and the spelling in which to read them.
    pub fn infer(&self, table: Table<'_>, name: &str) -> Result<(Kind, Spelling)> {
        let settings = table.settings;
        let (dates, numbers) = (&self.dates, &self.numbers);
        if let Some((witness, is_code)) = &self.spoiler {
            if self.typed_count >= FEWEST_TELLING_VALUES && !is_code {
                tracing::warn!(
                    "{}: column {name} stays text because of {}",
                    table.input.location,
                    witness.describe(table)
                );
            }
            return Ok((Kind::TEXT, Spelling::default()));
        }
        // Where every field is in quotes, "" is the only way to leave a value out.
        let class = self.class.filter(|_| !(self.has_empty_text && self.has_bare_field));
        let is_mixed = |verdict, given: Option<usize>| match verdict {
            Verdict::Proven(way) => given.is_some_and(|given| given != way),
            other => matches!(other, Verdict::Conflict(..)),
        };
        let typed = match class.unwrap_or(Class::Text) {
            Class::Date
                if !is_mixed(dates.evidence.verdict(), settings.date_order.map(|order| order as usize)) =>
            {
                dates
                    .kind()
                    .map(|kind| self.spelling(table, name).map(|spelling| (kind, spelling)))
                    .transpose()?
            }
            Class::Number
                if !is_mixed(numbers.evidence.verdict(), settings.decimal_mark.map(|mark| mark as usize)) =>
            {
                let spelling = self.spelling(table, name)?;
                let mark = spelling.mark.unwrap_or(DecimalMark::Point);
                let kind = numbers.kind(mark).filter(|_| self.are_surely_numbers(table, name, mark));
                kind.map(|kind| (kind, spelling))
            }
            Class::Time => Some((Kind::Time { precision: 6 }, Spelling::default())),
            Class::Bool => Some((Kind::Bool, Spelling::default())),
            Class::Uuid => Some((Kind::Uuid, Spelling::default())),
            Class::Bytes => Some((Kind::BYTES, Spelling::default())),
            Class::Date | Class::Number | Class::Text => None,
        };
        Ok(typed.unwrap_or((Kind::TEXT, Spelling::default())))
    }

    /// `"1,2"` among commas may be a list, `555 123 456` a telephone number and `192.168.100.200` an address.
    fn are_surely_numbers(&self, table: Table<'_>, name: &str, mark: DecimalMark) -> bool {
        let numbers = &self.numbers;
        let is_sure = match mark {
            _ if !numbers.is_respelt || table.settings.decimal_mark.is_some() => true,
            DecimalMark::Point => numbers.has_comma || numbers.has_fraction(mark),
            DecimalMark::Comma => numbers.has_comma && table.layout.dialect.delimiter.character != ',',
        };
        if !is_sure {
            let mark = if mark == DecimalMark::Point { "point" } else { "comma" };
            let location = &table.input.location;
            tracing::warn!(
                "{location}: column {name} stays text; if it holds numbers, add --decimal-mark {mark}"
            );
        }
        is_sure
    }

    /// The spelling that the user has given or that the values prove.
    pub fn spelling(&self, table: Table<'_>, name: &str) -> Result<Spelling> {
        let mut spelling = Spelling { order: table.settings.date_order, mark: table.settings.decimal_mark };
        let (class, verdict) = match self.class {
            Some(Class::Date) if spelling.order.is_none() => (Class::Date, self.dates.evidence.verdict()),
            Some(Class::Number) if spelling.mark.is_none() => {
                (Class::Number, self.numbers.evidence.verdict())
            }
            _ => return Ok(spelling),
        };
        let way = match verdict {
            Verdict::Proven(way) => way,
            Verdict::Either => 0,
            Verdict::Ambiguous(_)
                if class == Class::Number && !self.numbers.has_comma && !doubts_points(table) =>
            {
                0
            }
            Verdict::Ambiguous(witness) => return Err(ambiguity(table, name, class, witness)),
            Verdict::Conflict(earlier, later) => {
                let what = if class == Class::Date { "order of day and month" } else { "decimal mark" };
                return Err(Error::data(format!(
                    "column {name}: {} has another {what} than {}",
                    table.show(&later.shown),
                    earlier.describe(table)
                ))
                .with_hint("correct one of them, or copy the column into a text column")
                .context(place(table.input, later.line)));
            }
        };
        match class {
            Class::Date => spelling.order = Some(DateOrder::BOTH[way]),
            _ => spelling.mark = Some(DecimalMark::BOTH[way]),
        }
        Ok(spelling)
    }

    pub fn is_blank(&self) -> bool {
        self.class.is_none() && self.spoiler.is_none() && !self.has_empty_text
    }

    /// The first value that a point and a comma read differently.
    pub fn ambiguous_number(&self) -> Option<&Witness> {
        self.numbers.evidence.ambiguous.as_ref()
    }
}

/// Spreadsheets put semicolons between fields just where the comma is the decimal mark and `1.234` a thousand.
pub fn doubts_points(table: Table<'_>) -> bool {
    !table.settings.is_declared && table.layout.dialect.delimiter.character == ';'
}

pub fn ambiguity(table: Table<'_>, name: &str, class: Class, witness: &Witness) -> Error {
    let (doubt, hint) = match class {
        Class::Date => ("the day or the month comes first", "add --date-order dmy or --date-order mdy"),
        _ => {
            ("the point or the comma is the decimal mark", "add --decimal-mark point or --decimal-mark comma")
        }
    };
    Error::data(format!("column {name}: cannot tell whether {doubt} in {}", table.show(&witness.shown)))
        .with_hint(hint)
        .context(place(table.input, witness.line))
}
