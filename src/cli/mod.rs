//! Rowferry's own command line: subcommands.

mod copy;
mod files;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, Parser, Subcommand};
use rowferry_core::Error;
use tracing::level_filters::LevelFilter;

use crate::output::log::{Log, Style};
use crate::output::{Stream, json, report};
use crate::run::{Exit, Outcome, run};
use crate::secrets::shown;

/// Copies tables between databases and files, exactly and fast.
#[derive(Parser)]
#[command(name = "rowferry", version, propagate_version = true, max_term_width = 110)]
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
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true, value_parser = values::log_level())]
    log_level: LevelFilter,

    /// Also append the log and the report to this file
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
}

pub fn main(arguments: &[OsString]) -> Exit {
    match Cli::try_parse_from(arguments) {
        Ok(Cli { command: Command::Copy(copy) }) => run_copy(&copy),
        Err(error) if error.use_stderr() => {
            let error = without_secrets(error);
            let _ = error.print();
            if arguments.iter().any(|argument| argument == "--json") {
                let text = error.to_string();
                let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
                Stream::Stdout.print(&json::render(&Error::usage(message).into()));
            }
            Exit::Failure
        }
        Err(help) => {
            let _ = help.print();
            Exit::Success
        }
    }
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
