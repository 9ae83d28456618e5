//! A table's content as a judge printed it, and the comparison of two such.

use crate::canonical::Rule;

/// Stands for NULL among the cells of a row. No test uses it as a value.
pub const NULL: &str = "␀";

const DIFFERENCES_SHOWN: usize = 12;

/// Cells are text; bytes are spelled `\x` and hex digits.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    pub cells: Vec<Vec<String>>,
}

impl Rows {
    /// The named columns, in that order. Names match in any case.
    #[track_caller]
    pub fn select(&self, names: &[&str]) -> Self {
        let positions: Vec<_> = names.iter().map(|name| self.position(name)).collect();
        let pick = |row: &Vec<String>| positions.iter().map(|&position| row[position].clone()).collect();
        Self {
            columns: names.iter().map(|&name| name.into()).collect(),
            cells: self.cells.iter().map(pick).collect(),
        }
    }

    #[track_caller]
    pub fn column(&self, name: &str) -> Vec<&str> {
        let position = self.position(name);
        self.cells.iter().map(|row| row[position].as_str()).collect()
    }

    #[track_caller]
    pub fn position(&self, name: &str) -> usize {
        let position = self.columns.iter().position(|column| column.eq_ignore_ascii_case(name));
        position.unwrap_or_else(|| panic!("no column {name:?} among {:?}", self.columns))
    }

    /// Compares as multisets of rows, after applying each column's rule.
    #[track_caller]
    pub fn assert_equal(&self, expected: &Self, rules: &[Rule], context: &str) {
        assert_eq!(self.columns, expected.columns, "{context}: the columns differ");
        assert_eq!(self.cells.len(), expected.cells.len(), "{context}: the row counts differ");
        assert_eq!(rules.len(), self.columns.len(), "{context}: each column needs a rule");
        let mut differences = Vec::new();
        for (found, wanted) in self.canonical(rules).iter().zip(&expected.canonical(rules)) {
            for (position, column) in self.columns.iter().enumerate() {
                if found[position] != wanted[position] && differences.len() < DIFFERENCES_SHOWN {
                    let [key, found, wanted] =
                        [&wanted[0], &found[position], &wanted[position]].map(|cell| show(cell));
                    differences.push(format!("  row {key}, {column}: found {found}, expected {wanted}"));
                }
            }
        }
        assert!(differences.is_empty(), "{context}: values differ\n{}", differences.join("\n"));
    }

    fn canonical(&self, rules: &[Rule]) -> Vec<Vec<String>> {
        let respell = |row: &Vec<String>| {
            assert_eq!(row.len(), rules.len(), "a row has the wrong number of cells");
            row.iter()
                .zip(rules)
                .map(|(cell, rule)| if cell == NULL { cell.clone() } else { rule(cell) })
                .collect()
        };
        let mut rows: Vec<_> = self.cells.iter().map(respell).collect();
        rows.sort_unstable();
        rows
    }
}

fn show(cell: &str) -> String {
    match cell.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}… ({} bytes)", &cell[..end], cell.len()),
        None if cell == NULL => "NULL".into(),
        None => format!("{cell:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::canonical::text;

    fn rows(cells: &[&str]) -> Rows {
        Rows { columns: vec!["a".into()], cells: cells.iter().map(|&cell| vec![cell.into()]).collect() }
    }

    #[test]
    fn order_is_ignored() {
        rows(&["b", "a"]).assert_equal(&rows(&["a", "b"]), &[text], "test");
    }

    #[test]
    #[should_panic(expected = "values differ")]
    fn a_doubled_row_cannot_stand_in_for_a_lost_one() {
        rows(&["a", "a", "b"]).assert_equal(&rows(&["a", "b", "b"]), &[text], "test");
    }

    #[test]
    #[should_panic(expected = "found \"\", expected NULL")]
    fn empty_text_is_not_null() {
        rows(&[""]).assert_equal(&rows(&[NULL]), &[text], "test");
    }
}
