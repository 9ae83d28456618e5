//! Rowferry's own command line: subcommands.

mod copy;
mod files;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, Parser, Subcommand};
use rowferry_core::Error;
use tracing::level_filters::LevelFilter;

use crate::output::log::{Log, Style};
use crate::output::{Stream, json, report};
use crate::registry;
use crate::run::{Exit, Outcome, run};
use crate::secrets::shown;

const USAGE: &str = "rowferry <COMMAND>\n       rowferry <REPLICADB OPTIONS>";
const MORE_HELP: &str =
    "`rowferry copy --help` lists that command's options, and `rowferry --help` ReplicaDB's.";

/// Copies tables between databases and files, exactly and fast.
#[derive(Parser)]
#[command(name = "rowferry", version, propagate_version = true, max_term_width = 110)]
#[command(override_usage = USAGE, after_help = MORE_HELP)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Copy(copy::CopyArguments),
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
struct OutputArguments {
    /// Print the final report as one JSON object
    #[arg(long)]
    json: bool,

    /// How much to log; below info, progress is not shown either
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    #[arg(value_parser = values::log_level())]
    log_level: LevelFilter,

    /// Also append the log and the report to this file
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
}

/// The subcommands, for the start of the help that serves both command lines.
pub fn overview() -> String {
    let template = "{about}\n\n{usage-heading} {usage}\n\nCommands:\n{subcommands}";
    Cli::command().help_template(template).render_help().to_string()
}

pub fn main(arguments: &[OsString]) -> Exit {
    match Cli::try_parse_from(arguments) {
        Ok(Cli { command: Command::Copy(copy) }) => run_copy(&copy),
        Err(error) if error.use_stderr() => refuse(&without_secrets(error), arguments),
        Err(help) => {
            let _ = help.print();
            Exit::Success
        }
    }
}

fn refuse(error: &clap::Error, arguments: &[OsString]) -> Exit {
    let _ = error.print();
    if arguments.iter().any(|argument| argument == "--json") {
        let text = error.to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        // The line did not parse, so any argument after the first, the source's usual place, may be the sink.
        let is_output = |argument: &OsString| registry::is_standard_output(&argument.to_string_lossy());
        let stream = if arguments.iter().skip(3).any(is_output) { Stream::Stderr } else { Stream::Stdout };
        stream.print(&json::render(&Error::usage(message).into()));
    }
    Exit::Failure
}

fn run_copy(copy: &copy::CopyArguments) -> Exit {
    let mut log = Log::new(Stream::Stderr, Style::Plain, copy.output.log_level);
    let opened = copy.output.log_file.as_deref().map_or(Ok(()), |path| log.add_file(path));
    log.install();
    let outcome = opened
        .and_then(|()| copy.pipeline())
        .map_or_else(Outcome::from, |pipeline| run(pipeline, log.meter()));

    let (reports, text) = (Stream::beside_sink(&copy.sink), report::render(&outcome));
    if let Some(text) = &text {
        log.record(text);
        if !copy.output.json {
            reports.print(text);
        }
    }
    if let Some(error) = outcome.error() {
        log.failure(error);
    }
    if copy.output.json {
        reports.print(&json::render(&outcome));
    }
    outcome.exit()
}

/// Clap quotes what it rejects. A stray word may be the rest of a password that had a blank in it.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        let Some(ContextValue::String(text)) = error.get(kind) else { continue };
        let is_unknown = error.kind() == ErrorKind::UnknownArgument;
        let harmless = if is_unknown && !text.starts_with('-') { "…" } else { shown(text) }.to_owned();
        if harmless != *text {
            error.insert(kind, ContextValue::String(harmless));
            let tip = "what was given is not shown, since it may hold a password; put quotes around a value \
                       with blanks or wildcards in it";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
    }
    error
}
