//! The closing summary of a copy, and the plan that a rehearsal prints, for people to read.

use std::collections::BTreeMap;

use indicatif::{HumanBytes, HumanCount};
use rowferry_core::Rehearsal;
use rowferry_engine::{ColumnMapping, NotCarried, Report, TableReport};

use super::layout::{section, width, wrapped};
use super::{comparison, counted, duration, per_second};
use crate::run::Outcome;

/// `None` if the run ended with nothing to report.
pub fn render(outcome: &Outcome) -> Option<String> {
    let lines = match outcome {
        Outcome::Done(report) => summary(report),
        Outcome::Planned(report, Rehearsal::Compare) => {
            [omissions(report), vec![comparison::verdict(report)], failures(report)].concat()
        }
        Outcome::Planned(report, rehearsal) => rehearsed(report, *rehearsal),
        Outcome::Failed(_, Some(report)) => rehearsed(report, Rehearsal::CheckValues),
        Outcome::Failed(_, None) | Outcome::Cancelled(_) => return None,
    };
    Some([comparison::tables(outcome.report()?), lines].concat().join("\n"))
}

fn summary(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    let pace = |rows, bytes| {
        let [rows, bytes] = [rows, bytes].map(|amount| per_second(amount, report.seconds));
        format!("in {} ({} rows/s, {}/s)", duration(report.seconds), HumanCount(rows), HumanBytes(bytes))
    };
    let created = |table: &TableReport| if table.created { " (created)" } else { "" };
    if let [table] = &report.tables[..] {
        let (rows, pace) = (counted(table.rows, "row"), pace(table.rows, table.bytes));
        lines.push(format!("Copied {rows} from {} to {}{} {pace}", table.source, table.sink, created(table)));
        lines.extend(remarks(table));
    } else {
        let source_width = width(report.tables.iter().map(|table| &table.source));
        let sink_width = width(report.tables.iter().map(|table| &table.sink));
        let count_width = width(report.tables.iter().map(|table| HumanCount(table.rows).to_string()));
        for table @ TableReport { source, sink, rows, .. } in &report.tables {
            let (count, noun) = (HumanCount(*rows).to_string(), if *rows == 1 { "row" } else { "rows" });
            lines.push(format!(
                "{source:source_width$}  ->  {sink:sink_width$}  {count:>count_width$} {noun}{}",
                created(table)
            ));
            lines.extend(remarks(table));
        }
    }
    lines.extend(omissions(report));
    if report.tables.is_empty() {
        lines.push("No rows were copied".to_owned());
    } else if report.tables.len() > 1 {
        let pace = pace(report.rows, report.tables.iter().map(|table| table.bytes).sum());
        let tables = counted(report.tables.len() as u64, "table");
        lines.push(format!("Copied {} of {tables} {pace}", counted(report.rows, "row")));
    }
    let rejected = |file| format!("Rejected {}, listed in {file}", counted(report.rejected_rows, "row"));
    lines.extend(report.rejects_file.iter().map(rejected));
    lines.extend(failures(report));
    lines
}

/// The lines below a copied table.
fn remarks(table: &TableReport) -> Vec<String> {
    let mut lines: Vec<String> = adjustments(table, "adjusted").collect();
    if table.rejected_rows > 0 {
        lines.push(format!("  {} rejected", counted(table.rejected_rows, "row")));
    }
    lines.extend(table.watermark.iter().map(|value| format!("  watermark {value}")));
    if table.earlier_rows > 0 {
        lines.push(format!("  {} kept from the interrupted run", counted(table.earlier_rows, "row")));
    }
    lines
}

/// What the run did not copy, and what else the user should know.
fn omissions(report: &Report) -> Vec<String> {
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for left_out in &report.left_out {
        by_reason.entry(left_out.reason).or_default().push(&left_out.table);
    }
    let mut lines = Vec::new();
    if !report.finished_earlier.is_empty() {
        lines.extend(wrapped("Finished by an earlier run:", &report.finished_earlier));
    }
    for (reason, tables) in by_reason {
        lines.extend(wrapped(&format!("Left out ({reason}):"), &tables));
    }
    let mut not_carried: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for NotCarried { table, what, reason } in &report.not_carried {
        let place = table.as_ref().map(|table| format!("{table}: ")).unwrap_or_default();
        not_carried.entry(reason).or_default().push(place + what);
    }
    for (reason, items) in not_carried {
        lines.extend(section(&format!("Not carried over ({reason}):"), &items));
    }
    lines
        .extend((report.retries > 0).then(|| format!("Retries after a transient fault: {}", report.retries)));
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines
}

/// Last, where a long report cannot hide them.
fn failures(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for failed in &report.failed {
        lines.push(format!("{}: {}", failed.table, failed.error));
        lines.extend(failed.hint.iter().map(|hint| format!("  hint: {hint}")));
    }
    section(&format!("{} failed:", counted(report.failed.len() as u64, "table")), &lines)
}

fn rehearsed(report: &Report, rehearsal: Rehearsal) -> Vec<String> {
    let has_several = report.tables.len() > 1;
    let mut lines = section("Before all tables:", &statements(&report.before));
    for table in &report.tables {
        lines.extend((has_several && !lines.is_empty()).then(String::new));
        lines.extend(plan(table));
        if rehearsal == Rehearsal::CheckValues {
            lines.extend(findings(table));
        }
    }
    lines.extend(has_several.then(String::new));
    lines.extend(section("After all tables:", &statements(&report.after)));
    lines.extend(omissions(report));
    if has_several {
        let created = report.tables.iter().filter(|table| table.created).count();
        let tables = counted(report.tables.len() as u64, "table");
        lines.push(format!("In all: {tables}, of which {} would be created", HumanCount(created as u64)));
    }
    lines.extend(failures(report));
    lines.push("Dry run: nothing was written.".to_owned());
    lines
}

pub(super) fn statements(list: &[String]) -> Vec<String> {
    list.iter().map(|statement| format!("{};", statement.trim_end().trim_end_matches(';'))).collect()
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
    for (title, items) in [
        ("Columns:", column_table(&table.columns)),
        ("Before the load:", statements(&table.before)),
        ("After the load:", statements(&table.after)),
        ("Notes:", table.notes.clone()),
    ] {
        lines.extend(section(title, &items));
    }
    lines
}

fn column_table(columns: &[ColumnMapping]) -> Vec<String> {
    let name_width = width(columns.iter().map(|column| &column.source));
    let type_width = width(columns.iter().map(|column| &column.source_type));
    let sink_width = width(columns.iter().map(|column| &column.sink));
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
