//! Rowferry's edge: its command lines become a `Pipeline`, the engine runs it, and the outcome is shown.

mod allow;
mod cli;
mod cluster;
mod output;
mod properties;
#[cfg(test)]
mod reference;
mod registry;
mod replicadb;
mod replicat;
mod run;
mod secrets;
#[cfg(feature = "server")]
mod served;
mod settings_text;
mod trail;

use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    secrets::hide_from_process_title(&arguments);
    let main = if replicadb::is_meant(&arguments) { replicadb::main } else { cli::main };
    main(&arguments).into()
}
