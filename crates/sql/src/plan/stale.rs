//! Finds the values that a merge should have changed, and that a trigger has put back.
//!
//! A trigger may give a column a value of its own, such as the time of the update. So a column counts only if it
//! differs from the source's and is just what it was, which takes a table of the old rows.

use rowferry_core::{Column, Kind, Step, StepKind};

use super::{Planner, run, step};
use crate::Dialect;

const PROBLEM: &str =
    "a trigger on the sink table kept an old value (if that is meant, add --trust-triggers)";

impl<D: Dialect> Planner<'_, D> {
    /// The steps before and after the update of the rows that meet `differs`.
    pub(super) fn watch_old_values(&mut self, staging: &str, differs: &str) -> (Vec<Step>, Option<Step>) {
        let (dialect, facts, columns) = (self.dialect, &self.target.facts, self.plan.columns.clone());
        let is_stored = self.target.table.as_ref().is_some_and(|table| table.is_stored);
        // Whoever brings a staging table may have no right to make one.
        let can_stage = self.request.options.staging.table.is_none()
            || facts.rights.create_temporary && dialect.has_session_tables();
        let is_doubted =
            (facts.has_triggers || facts.may_hide_triggers) && !self.request.options.trusts_triggers;
        let is_watched = is_doubted && is_stored && can_stage;
        let cases: Vec<String> = self.changeable().map(|column| self.when_stale(column)).collect();
        if !is_watched || cases.is_empty() {
            return (Vec::new(), None);
        }
        let old = self.create_staging(&columns).table;
        if dialect.joins_only_by_index() {
            self.index_key(&old, "old_values", false);
        }
        let key: Vec<&Column> = self.plan.key.iter().map(|&part| &columns[part]).collect();
        dialect.index_staging(&old, &key).into_iter().for_each(|index| self.before_staging(index));
        let list = |alias: &str, columns: &mut dyn Iterator<Item = &Column>| {
            Vec::from_iter(columns.map(|column| format!("{alias}{}", dialect.quote(&column.name)))).join(", ")
        };
        let pairs = format!("FROM {staging} AS s JOIN {} AS t ON {}", self.scope, self.same_key("t", "s"));
        let [names, values] = ["", "t."].map(|alias| list(alias, &mut columns.iter()));
        let clear = self.plan.chunks.is_some().then(|| format!("DELETE FROM {old}"));
        let save = format!("INSERT INTO {old} ({names}) SELECT {values} {pairs} WHERE {differs}");
        let stale = format!("CASE {} END", cases.join(" "));
        let query = format!(
            "SELECT {}, {stale} {pairs} JOIN {old} o ON {} WHERE {stale} IS NOT NULL LIMIT 1",
            list("s.", &mut self.key_columns()),
            self.same_key("o", "s")
        );
        let columns = self.key_columns().map(|column| column.name.clone()).chain(["column".to_owned()]);
        let check = StepKind::ExpectNoRow { problem: PROBLEM.to_owned(), columns: columns.collect() };
        (
            clear.into_iter().chain([save]).chain(dialect.prepare_merge(&old, &key)).map(run).collect(),
            Some(step(query, check)),
        )
    }

    /// A comparison may be unknown where it is false, so none is negated.
    fn when_stale(&self, column: &Column) -> String {
        let (dialect, name) = (self.dialect, self.dialect.quote(&column.name));
        let [from_old, from_new] =
            ["o", "s"].map(|alias| dialect.differs(&format!("t.{name}"), &format!("{alias}.{name}"), column));
        // A trigger that stamps the row gives the old value again within one day or second.
        let present = match column.kind() {
            Kind::Date => Some(dialect.today()),
            kind => kind.has_date().then_some("CURRENT_TIMESTAMP"),
        };
        let is_stamp =
            present.map(|present| format!(" WHEN t.{name} = {present} THEN 0")).unwrap_or_default();
        format!(
            "WHEN CASE WHEN {from_old} THEN 0{is_stamp} WHEN {from_new} THEN 1 ELSE 0 END = 1 THEN {}",
            dialect.literal(&column.name)
        )
    }
}
