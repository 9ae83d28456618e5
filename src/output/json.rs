//! The one object that `--json` prints.

use rowferry_core::{Error, Rehearsal};
use serde::Serialize;

use super::Conclusion;
use crate::run::Outcome;

const PLAIN_DATA: &str = "a report holds only text, numbers and lists";

#[derive(Serialize)]
struct Object<'a, T> {
    status: &'static str,
    #[serde(flatten)]
    report: Option<&'a T>,
    #[serde(flatten)]
    problem: Option<Problem<'a>>,
}

#[derive(Serialize)]
struct Problem<'a> {
    error: &'a str,
    hint: Option<&'a str>,
}

pub fn render(outcome: &Outcome) -> String {
    let status = match outcome {
        Outcome::Done(report) if report.is_incomplete() => "incomplete",
        Outcome::Planned(report, Rehearsal::Compare) if report.differs => "different",
        Outcome::Planned(report, Rehearsal::Compare) if report.is_incomplete() => "incomplete",
        Outcome::Planned(_, Rehearsal::Compare) => "equal",
        Outcome::Done(_) => "done",
        Outcome::Planned(..) => "planned",
        Outcome::Failed(..) => "failed",
        Outcome::Cancelled(_) => "cancelled",
    };
    let problem = outcome.error().map(|error: &Error| Problem { error: error.message(), hint: error.hint() });
    serde_json::to_string(&Object { status, report: outcome.report(), problem }).expect(PLAIN_DATA)
}

/// The object for work that can only succeed or fail.
pub fn done(result: &impl Serialize) -> String {
    with_status("done", result)
}

pub fn with_status(status: &'static str, result: &impl Serialize) -> String {
    serde_json::to_string(&Object { status, report: Some(result), problem: None }).expect(PLAIN_DATA)
}

#[cfg(test)]
mod tests {
    use rowferry_engine::Report;

    use super::*;

    #[test]
    fn the_status_stands_beside_the_report_or_the_error() {
        let done = Outcome::Done(Report { rows: 3, seconds: 0.5, ..Report::default() });
        assert!(render(&done).starts_with(r#"{"status":"done","rows":3,"seconds":0.5,"#));
        let failed = Outcome::from(Error::usage("no \"t\"").with_hint("create it"));
        assert_eq!(render(&failed), r#"{"status":"failed","error":"no \"t\"","hint":"create it"}"#);
        let cancelled = Outcome::Cancelled(Error::cancelled());
        assert_eq!(render(&cancelled), r#"{"status":"cancelled","error":"cancelled","hint":null}"#);
    }
}
