//! The arguments of a subcommand that concerns a pipeline without being a copy.

use clap::Args;
use rowferry_core::{Pipeline, Result};

use super::pipeline_file::{self, Flags};

/// `SOURCE SINK [OPTIONS]`, as given to `copy`, or `FILE.toml [OPTIONS]`, as given to `run`.
#[derive(Args)]
pub struct JobArguments {
    /// The source, as for copy; or a pipeline file
    #[arg(value_name = "SOURCE|FILE.toml")]
    source: String,

    /// The sink, as for copy; none after a pipeline file
    sink: Option<String>,

    #[command(flatten)]
    flags: Flags,
}

impl JobArguments {
    pub fn pipeline(&self) -> Result<Pipeline> {
        match &self.sink {
            Some(sink) => {
                self.flags.options.between(&self.source, sink, self.flags.options.follow.implied_kind())
            }
            None => pipeline_file::read(&self.source, &self.flags),
        }
    }
}
