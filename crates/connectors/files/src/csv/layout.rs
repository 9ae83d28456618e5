//! The shape of a file's table: its dialect, where its rows start, and its names.

use std::collections::{HashMap, HashSet};

use rowferry_core::{Error, Result};

use super::Settings;
use super::detect::{self, FirstRow, Row, Sample};
use super::dialect::{Dialect, Padding, Symbol, USUAL_DELIMITERS};
use super::records::place;
use crate::bytes::Input;

pub struct Layout {
    pub dialect: Dialect,
    /// The number of records before the first row.
    pub skipped: usize,
    /// As written, but for blanks outside quotes.
    pub header: Option<Vec<String>>,
    /// The number of fields in a row; 0 for a file without records.
    pub width: usize,
    /// Whether the first record holds nothing but delimiters.
    pub starts_hollow: bool,
    /// What was assumed, for the user to check.
    pub warnings: Vec<String>,
    pub estimated_rows: Option<u64>,
    pub estimated_bytes: Option<u64>,
}

/// The file as one delimiter reads it.
struct Attempt {
    dialect: Dialect,
    sample: Sample,
    /// Where the header or else the first row is.
    first: usize,
}

impl Layout {
    pub fn find(input: &Input, settings: &Settings) -> Result<Self> {
        let hint_rows = usize::from(!settings.is_declared && hinted_delimiter(input, settings)?.is_some());
        let Attempt { dialect, sample, first } = if settings.is_declared {
            Attempt::declared(input, settings)?
        } else {
            Attempt::best(input, settings)?
        };
        if let Some(failure) = sample.failure {
            return Err(failure);
        }
        let rows = &sample.rows[first.min(sample.rows.len())..];
        let mut warnings = Vec::new();
        if sample.rows.iter().take(first).skip(hint_rows).any(|row| row.used() > 0) {
            let line = rows[0].line;
            if detect::is_table(&sample.rows[hint_rows..first], &rows[0]) {
                return Err(Error::data("a second table seems to start here")
                    .with_hint("give each table a file of its own, or remove what is above this line")
                    .context(place(input, line)));
            }
            warnings.push(format!(
                "{}: taking line {line} for the header, and skipping what is above it",
                input.location
            ));
        }
        let has_header = match (settings.header, rows) {
            (_, []) => false,
            (Some(has_header), _) => has_header,
            (None, [row, below @ ..]) => match detect::judge_first_row(row, below) {
                FirstRow::Names => true,
                FirstRow::Values => {
                    let place = place(input, row.line);
                    warnings
                        .push(format!("{place}: taking this for a row; if it is the header, add --header"));
                    false
                }
                FirstRow::Unclear => {
                    return Err(Error::data("this could be a header of years or a row of values")
                        .with_hint("add --header or --no-header")
                        .context(place(input, row.line)));
                }
            },
        };
        let mut width = rows.first().map_or(0, |row| row.cells.len());
        let mut header = None;
        if has_header {
            let names = &rows[0].cells;
            if names.iter().any(|name| name.text.contains('\0')) {
                return Err(Error::data("the header holds the character U+0000, so this is hardly CSV text")
                    .with_hint("if the file is in UTF-16, add --encoding utf-16le")
                    .context(place(input, rows[0].line)));
            }
            // Delimiters at the ends of the lines make columns with neither a name nor values.
            let named = names.iter().rposition(|name| name.is_quoted).map_or(0, |last| last + 1);
            width = rows.iter().map(Row::used).fold(named.max(1), usize::max).min(width);
            let name =
                |cell: &detect::Cell| if cell.is_quoted { &cell.text } else { cell.text.trim() }.to_owned();
            header = Some(names[..width].iter().map(name).collect());
        }
        let skipped = first + usize::from(has_header);
        let (estimated_rows, estimated_bytes) = if sample.is_whole_file {
            (Some(sample.rows.len().saturating_sub(skipped) as u64), Some(sample.byte_count))
        } else {
            let row_bytes = sample.byte_count as f64 / sample.rows.len() as f64;
            (input.estimated_bytes().map(|bytes| (bytes as f64 / row_bytes) as u64), input.estimated_bytes())
        };
        let starts_hollow = rows.first().is_some_and(|row| row.used() == 0);
        Ok(Self { dialect, skipped, header, width, starts_hollow, warnings, estimated_rows, estimated_bytes })
    }
}

impl Attempt {
    fn declared(input: &Input, settings: &Settings) -> Result<Self> {
        let dialect = settings.dialect.clone();
        let sample = Sample::read(input, settings, &dialect)?;
        let is_skipped = |row: &&Row| dialect.skips_empty_lines && row.is_empty_line;
        Ok(Self { first: sample.rows.iter().take_while(is_skipped).count(), dialect, sample })
    }

    fn best(input: &Input, settings: &Settings) -> Result<Self> {
        let hint = hinted_delimiter(input, settings)?;
        let hint_rows = usize::from(hint.is_some());
        let usual = settings.dialect.delimiter.character;
        let with = |delimiter| Dialect { delimiter: Symbol::new(delimiter), ..settings.dialect.clone() };
        let first_choice = with(hint.filter(|_| !settings.has_fixed_delimiter).unwrap_or(usual));
        first_choice.check()?;
        let mut best = Self::new(input, settings, first_choice, hint_rows)?;
        if hint.is_none() && !settings.has_fixed_delimiter {
            let others = USUAL_DELIMITERS.into_iter().filter(|&delimiter| delimiter != usual).map(with);
            for dialect in others.filter(|dialect| dialect.check().is_ok()) {
                let attempt = Self::new(input, settings, dialect, 0)?;
                if attempt.merit().0 && attempt.merit() > best.merit() {
                    best = attempt;
                }
            }
        }
        Ok(best)
    }

    /// Also tries whether a space follows each delimiter.
    fn new(input: &Input, settings: &Settings, dialect: Dialect, hint_rows: usize) -> Result<Self> {
        let attempt = |dialect| -> Result<Self> {
            let sample = Sample::read(input, settings, &dialect)?;
            let rows = sample.rows.get(hint_rows..).unwrap_or_default();
            let titles = if settings.header == Some(false) { 0 } else { detect::title_rows(rows) };
            Ok(Self { dialect, first: hint_rows + titles, sample })
        };
        let plain = attempt(dialect.clone())?;
        if dialect.padding == Padding::None
            && settings.header != Some(false)
            && plain.sample.rows.iter().any(Row::is_padded)
        {
            let padded = attempt(Dialect { padding: Padding::Leading, ..dialect })?;
            if plain.sample.rows.get(padded.first..).is_some_and(detect::is_padded) {
                return Ok(padded);
            }
        }
        Ok(plain)
    }

    /// Ranks a reading: several columns, even rows, no title, and then the more columns the better.
    fn merit(&self) -> (bool, bool, bool, usize) {
        let Some([first, below @ ..]) = self.sample.rows.get(self.first..) else { return Default::default() };
        let is_even = self.sample.failure.is_none() && detect::fit(below, first);
        (first.cells.len() > 1, is_even, self.first == 0, first.cells.len())
    }
}

/// The delimiter that a first line such as `sep=;` names, as Excel has it.
fn hinted_delimiter(input: &Input, settings: &Settings) -> Result<Option<char>> {
    let head = input.head(32)?;
    let (text, ..) = settings.encoding.decode(&head);
    let line = text.split(['\r', '\n']).next().unwrap_or_default();
    Ok(line.strip_prefix("sep=").and_then(|rest| rest.parse().ok()))
}

/// Gives each field a name of its own: `column3` for an empty one, `name_2` for a second `name`.
pub fn distinct_names(written: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = written.iter().map(|name| name.to_lowercase()).collect();
    let mut counts = HashMap::new();
    let distinct = |(field, name): (usize, &String)| {
        let stem = if name.is_empty() { format!("column{}", field + 1) } else { name.clone() };
        let count = counts.entry(name.to_lowercase()).or_insert(0);
        *count += 1;
        if if name.is_empty() { taken.insert(stem.clone()) } else { *count == 1 } {
            return stem;
        }
        let mut numbered = ((*count).max(2)..).map(|number| format!("{stem}_{number}"));
        numbered.find(|name| taken.insert(name.to_lowercase())).expect("the numbers never end")
    };
    written.iter().enumerate().map(distinct).collect()
}
