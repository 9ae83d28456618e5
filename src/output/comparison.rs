//! What comparing found, for people to read.

use indicatif::HumanCount;
use rowferry_engine::{Comparison, Difference, Example, Report};

use super::{counted, duration};

pub fn tables(report: &Report) -> Vec<String> {
    report.compared.iter().flat_map(table).collect()
}

/// The last line of a verification.
pub fn verdict(report: &Report) -> String {
    let (all, spent) = (counted(report.compared.len() as u64, "table"), duration(report.seconds));
    let rows = counted(report.compared.iter().map(|table| table.source_rows).sum(), "row");
    match report.compared.iter().filter(|table| !table.is_equal()).count() {
        0 => format!("No difference in {rows} of {all} ({spent})"),
        different => {
            let remedy = if report.is_of_stream { "the pipeline's --recopy" } else { "--repair" };
            format!("Differences in {different} of {all} ({spent}); {remedy} mends them")
        }
    }
}

fn table(table: &Comparison) -> Vec<String> {
    let counts = [(table.missing, "missing"), (table.extra, "extra"), (table.differing, "differing")];
    let mut findings = match &table.absent {
        Some(reason) => format!("the sink table {reason}; {} missing", counted(table.missing, "row")),
        None if table.is_equal() => format!("equal, {}", counted(table.source_rows, "row")),
        None => counts.map(|(count, word)| format!("{} {word}", HumanCount(count))).join(", "),
    };
    if table.duplicate_keys > 0 {
        findings += &format!(", {}", counted(table.duplicate_keys, "duplicate key"));
    }
    let mut lines = vec![format!("{} -> {}: {findings}", table.source, table.sink)];
    lines.extend(table.examples.iter().flat_map(example));
    for unfit in &table.unfit {
        let count = counted(unfit.count, "source value");
        lines
            .push(format!("  {count} that the sink cannot hold, compared as NULL; first: {}", unfit.example));
    }
    lines
}

fn example(Example { kind, key, source_rows, sink_rows, columns }: &Example) -> Vec<String> {
    let word = match kind {
        Difference::Missing => "missing",
        Difference::Extra => "extra",
        Difference::Differing => "differing",
        Difference::DuplicateKey => "duplicate",
    };
    let key: Vec<String> = key.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    let mut line = format!("  {word:9}  {}", key.join(", "));
    if *source_rows.max(sink_rows) > 1 {
        line += &format!(" ({source_rows} at the source, {sink_rows} at the sink)");
    }
    let columns = columns.iter().map(|each| {
        format!("{:13}{}: {} at the source, {} at the sink", "", each.column, each.source, each.sink)
    });
    [line].into_iter().chain(columns).collect()
}
