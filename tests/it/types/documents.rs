//! A group's way to MongoDB and back.

use rowferry_testkit::canonical::{self, Rule};
use rowferry_testkit::{Rows, Store, copy, rowferry};

use super::{Column, Group};

impl Column {
    /// Whether BSON's own type would lose something of its values, so that they must be asked for as strings.
    fn needs_string(&self) -> bool {
        let has_micros = |literal: &&str| {
            literal
                .split_once('.')
                .is_some_and(|(_, rest)| rest.chars().take_while(char::is_ascii_digit).count() > 3)
        };
        let is_moment = ["timestamp", "datetime"].iter().any(|name| self.0.to_lowercase().starts_with(name));
        is_moment && self.2.iter().any(has_micros) || self.repeats_a_name()
    }

    fn repeats_a_name(&self) -> bool {
        self.2.iter().any(|literal| literal.contains(r#""a": 2, "a": 3"#))
    }
}

impl Group {
    pub(super) fn through_documents(&self, source: &Store, sink: &Store) {
        source.sql(&[self.definitions, &self.create("typed"), &self.create("back"), &self.insert()].concat());
        let original = source.read("typed");
        let columns = || self.columns.iter().enumerate();
        let strings = columns().filter(|(_, column)| column.needs_string());
        let strings: Vec<_> =
            strings.map(|(at, _)| format!("--column-type={}=string", self.column_name(at))).collect();

        copy(source, sink, "typed").args(&strings).succeeds();
        crate::verify::verify(source, sink, "typed").args(&strings).succeeds();
        let mut arrived = sink.read("typed");
        self.cut_times_off_dates(&mut arrived);
        let opaque: Rule = |_| "some value".into();
        self.as_the_source_spells(arrived, source).assert_equal(
            &original,
            &self.rules(opaque, sink),
            "the collection",
        );

        let way_back =
            ["copy", &sink.endpoint(""), &source.endpoint(""), "--table=typed=back", "--exclude-column=_id"];
        rowferry().args(way_back).succeeds();
        let mut back = source.read("back");
        self.cut_times_off_dates(&mut back);
        // A string comes back as a string in JSON.
        let rules = self.rules(canonical::text, sink);
        let kept = (0..rules.len()).filter(|&at| at == 0 || !self.columns[at - 1].repeats_a_name());
        let (names, rules): (Vec<_>, Vec<_>) =
            kept.map(|at| (original.columns[at].as_str(), rules[at])).unzip();
        back.select(&names).assert_equal(&original.select(&names), &rules, "back in the source's own types");
    }

    /// BSON has no date without a time, and SQLite keeps what it is given.
    fn cut_times_off_dates(&self, rows: &mut Rows) {
        for (position, _) in
            self.columns.iter().enumerate().filter(|(_, column)| column.0.eq_ignore_ascii_case("date"))
        {
            for cell in rows.cells.iter_mut().map(|row| &mut row[position + 1]) {
                *cell = cell.replace(" 00:00:00+00:00", "").replace(" 00:00:00", "");
            }
        }
    }
}
