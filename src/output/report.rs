//! The closing summary of a copy, and the plan that a rehearsal prints, for people to read.

use indicatif::{HumanBytes, HumanCount};
use rowferry_core::Rehearsal;
use rowferry_engine::{ColumnMapping, Report, TableReport};

use super::{counted, duration, per_second};
use crate::run::Outcome;

/// `None` if the run ended with nothing to report.
pub fn render(outcome: &Outcome) -> Option<String> {
    let lines = match outcome {
        Outcome::Done(report) => summary(report),
        Outcome::Planned(report, rehearsal) => rehearsed(report, *rehearsal),
        Outcome::Failed(_, Some(report)) => rehearsed(report, Rehearsal::CheckValues),
        Outcome::Failed(_, None) | Outcome::Cancelled(_) => return None,
    };
    Some(lines.join("\n"))
}

fn summary(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for table in &report.tables {
        lines.push(format!(
            "Copied {} from {} to {}{} in {} ({} rows/s, {}/s)",
            counted(table.rows, "row"),
            table.source,
            table.sink,
            if table.created { " (created)" } else { "" },
            duration(report.seconds),
            HumanCount(per_second(table.rows, report.seconds)),
            HumanBytes(per_second(table.bytes, report.seconds)),
        ));
        lines.extend(adjustments(table, "adjusted"));
    }
    lines
}

fn rehearsed(report: &Report, rehearsal: Rehearsal) -> Vec<String> {
    let mut lines = Vec::new();
    for table in &report.tables {
        lines.extend(plan(table));
        if rehearsal == Rehearsal::CheckValues {
            lines.extend(findings(table));
        }
    }
    lines.push("Dry run: nothing was written.".to_owned());
    lines
}

fn plan(table: &TableReport) -> Vec<String> {
    let created = if table.created { ", which would be created" } else { "" };
    let mut lines = vec![format!("Plan: copy {} to {}{created}", table.source, table.sink)];
    lines.extend(table.estimated_rows.map(|rows| format!("  about {}", counted(rows, "row"))));
    lines.push(format!(
        "  strategy {}, {}{}",
        table.strategy,
        counted(table.writers as u64, "writer"),
        if table.passthrough { ", rows passed through undecoded" } else { "" }
    ));
    let statements = |list: &[String]| list.iter().map(|statement| format!("{statement};")).collect();
    for (title, items) in [
        ("Columns:", column_table(&table.columns)),
        ("Before the load:", statements(&table.before)),
        ("After the load:", statements(&table.after)),
        ("Notes:", table.notes.clone()),
    ] {
        lines.extend((!items.is_empty()).then(|| title.to_owned()));
        lines.extend(items.iter().flat_map(|item| item.lines()).map(|line| format!("  {line}")));
    }
    lines
}

fn column_table(columns: &[ColumnMapping]) -> Vec<String> {
    /// One long name or enum type must not push every other line off the screen.
    const MOST_PADDING: usize = 40;
    let width = |cell: fn(&ColumnMapping) -> &String| {
        columns.iter().map(|column| cell(column).chars().count()).max().unwrap_or(0).min(MOST_PADDING)
    };
    let name_width = width(|column| &column.source);
    let type_width = width(|column| &column.source_type);
    let sink_width = width(|column| &column.sink);
    let line = |ColumnMapping { source, source_type, sink, sink_type }: &ColumnMapping| {
        format!("{source:name_width$}  {source_type:type_width$}  ->  {sink:sink_width$}  {sink_type}")
    };
    columns.iter().map(line).collect()
}

fn findings(table: &TableReport) -> Vec<String> {
    let verdict = if table.refused.is_empty() { "; no value would be refused" } else { "" };
    let mut lines = vec![format!("Checked {}{verdict}", counted(table.rows, "row"))];
    lines.extend(adjustments(table, "would be adjusted"));
    for refused in &table.refused {
        let count = counted(refused.count, "value");
        lines.push(format!("  column {}: {count} would be refused ({})", refused.column, refused.reason));
        lines.push(format!("    first: {}", refused.example));
        lines.extend(refused.hint.iter().map(|hint| format!("    hint: {hint}")));
    }
    lines
}

fn adjustments(table: &TableReport, verb: &str) -> impl Iterator<Item = String> {
    table.adjusted.iter().map(move |adjusted| {
        format!(
            "  column {}: {} {verb} ({})",
            adjusted.column,
            counted(adjusted.count, "value"),
            adjusted.kind
        )
    })
}
