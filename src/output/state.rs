//! What `status` and `reset` print.

use indicatif::HumanBytes;
use rowferry_engine::{Reset, Status, StreamStatus, TableStatus};

use super::layout::{section, width};
use super::{Conclusion, counted, duration, json};
use crate::run::Exit;

impl Conclusion for Status {
    fn text(&self) -> Option<String> {
        let state = match self {
            Status { running: true, .. } => "is running",
            Status { stream: Some(_), .. } => "is not running; the same command goes on from here",
            Status { interrupted: true, .. } => "was interrupted; --resume goes on from here",
            Status { has_state: true, .. } => "is not running",
            _ => "is not running, and has no saved state",
        };
        let mut lines = vec![format!("The pipeline {} {state}.", self.pipeline)];
        lines.extend(self.description.iter().map(|text| format!("Description: {text}")));
        lines.extend(self.source.iter().map(|source| format!("Source: {source}")));
        lines.extend(self.stream.iter().flat_map(stream_lines));
        let name_width = width(self.tables.iter().map(|table| &table.table));
        let line = |table: &TableStatus| format!("{:name_width$}  {}", table.table, standing(table));
        lines.extend(section("Tables:", &self.tables.iter().map(line).collect::<Vec<_>>()));
        if self.interrupted || self.running && self.stream.is_none() {
            let finished = self.tables.iter().filter(|table| table.finished).count() as u64;
            lines.push(format!(
                "So far: {} finished, {}",
                counted(finished, "table"),
                counted(self.rows, "row")
            ));
        }
        let masks = self.masks.iter().map(|mask| format!("{}: {} ({})", mask.table, mask.column, mask.mask));
        lines.extend(section("Masks remembered:", &masks.collect::<Vec<_>>()));
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        Some(lines.join("\n"))
    }

    fn json(&self) -> String {
        json::done(self)
    }

    fn exit(&self) -> Exit {
        Exit::Success
    }
}

fn stream_lines(stream: &StreamStatus) -> Vec<String> {
    let mut lines = vec![
        format!("Type: {}, following {}", stream.kind, counted(stream.followed_tables as u64, "table")),
        format!("Phase: {}", stream.phase),
    ];
    lines.extend(stream.position.iter().map(|position| format!("Position: {position}")));
    let behind =
        stream.bytes_behind.map(|bytes| format!(", {} of log", HumanBytes(bytes))).unwrap_or_default();
    lines.extend(stream.lag_seconds.map(|seconds| format!("Lag: {}{behind}", duration(seconds))));
    lines.extend(
        stream.retained.iter().map(|own| format!("Retained log: {}, by {}", HumanBytes(own.bytes), own.by)),
    );
    lines.extend(section("Yet to be copied:", &stream.tables_to_copy));
    lines.extend(stream.problem.iter().map(|problem| format!("Problem at the source: {problem}")));
    lines
}

fn standing(table: &TableStatus) -> String {
    let rows = counted(table.rows, "row");
    let progress = match table {
        TableStatus { finished: true, .. } => Some(format!("finished, {rows}")),
        TableStatus { started: true, slices, .. } => {
            Some(format!("{} and {rows} so far", counted(*slices, "slice")))
        }
        _ => None,
    };
    let watermark = table.watermark.as_ref().map(|value| format!("watermark {value}"));
    progress.into_iter().chain(watermark).collect::<Vec<_>>().join("; ")
}

impl Conclusion for Reset {
    fn text(&self) -> Option<String> {
        let forgotten = match self.had_state {
            true => format!(
                "Forgot the state of the pipeline {}. Its tables and rows are as they were.",
                self.pipeline
            ),
            false => format!(
                "The pipeline {} has no saved state. One with another selection is found by that, or by its --name.",
                self.pipeline
            ),
        };
        let released = self.released.iter().map(|what| format!("Removed {what} from the source."));
        Some(released.chain([forgotten]).collect::<Vec<_>>().join("\n"))
    }

    fn json(&self) -> String {
        json::done(self)
    }

    fn exit(&self) -> Exit {
        Exit::Success
    }
}
