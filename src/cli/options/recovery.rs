//! The options that say what happens after an error, and where a pipeline's state is kept.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rowferry_core::{Error, OnError, Pipeline, Rejects, Result, Retry};

use crate::cli::values;

#[derive(Args)]
#[command(next_help_heading = "Errors and state")]
pub struct RecoveryArguments {
    /// What happens when a row or a table cannot be copied
    #[arg(long, value_name = "ACTION", default_value = "stop", ignore_case = true)]
    #[arg(value_parser = values::on_error())]
    on_error: OnError,

    /// Where skipped rows go, in place of a file in the state folder
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Most rows to skip; one more stops the run
    #[arg(long, value_name = "N", default_value_t = Rejects::default().most_rows)]
    #[arg(allow_negative_numbers = true, value_parser = values::whole::<u64>)]
    max_rejects: u64,

    /// How often to go on after a transient fault, such as a lost connection
    #[arg(long, value_name = "N", default_value_t = Retry::default().count)]
    #[arg(allow_negative_numbers = true, value_parser = values::whole::<u32>)]
    retries: u32,

    /// The wait before each retry
    #[arg(long, value_name = "SECONDS", default_value = Retry::default().pause.as_secs().to_string())]
    #[arg(allow_negative_numbers = true, value_parser = values::seconds)]
    retry_pause: Duration,

    /// No retry starts later than this after the first fault
    #[arg(long, value_name = "SECONDS", default_value = Retry::default().within.as_secs().to_string())]
    #[arg(allow_negative_numbers = true, value_parser = values::seconds)]
    retry_within: Duration,

    /// Go on from an interrupted run, if there was one, and keep the finished slices if this one fails
    #[arg(long)]
    resume: bool,

    /// When resuming, refuse a table with no primary or unique key instead of clearing and copying it again
    #[arg(long)]
    refuse_keyless_restart: bool,

    /// The name under which the pipeline's state is kept; by default one made from the source and the tables
    #[arg(long, value_name = "NAME", value_parser = values::text)]
    name: Option<String>,

    /// The folder for rejects, and for the state of a sink that is a file or a folder, in place of the user's
    /// state folder
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl RecoveryArguments {
    pub fn apply(&self, pipeline: &mut Pipeline) -> Result<()> {
        if self.rejects.is_some() && self.on_error != OnError::SkipRow {
            return Err(Error::usage("--rejects needs --on-error skip-row"));
        }
        pipeline.on_error = self.on_error;
        pipeline.rejects = Rejects { file: self.rejects.clone(), most_rows: self.max_rejects };
        pipeline.retry = Retry { count: self.retries, pause: self.retry_pause, within: self.retry_within };
        pipeline.resume = self.resume;
        pipeline.read.refuses_keyless_restart = self.refuse_keyless_restart;
        pipeline.name = self.name.clone();
        pipeline.state_folder = self.state_dir.clone();
        Ok(())
    }
}
