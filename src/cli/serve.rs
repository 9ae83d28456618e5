//! `rowferry serve`.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use rowferry_core::{Cancel, Endpoint, Error, Result};
use rowferry_local::platform::on_stop_signal;
use rowferry_server::{Allowed, KeySource, Login, Settings};
use tracing::level_filters::LevelFilter;

use super::values;
use super::worker::ClusterArguments;
use crate::output::Stream;
use crate::output::log::{Log, Style};
use crate::run::Exit;
use crate::served;

const EXAMPLES: &str = "\
Examples:
  rowferry serve --file-root /srv/data
  DB_URL=postgres://rowferry@db/control rowferry serve --keyring keys.json --address 0.0.0.0 \\
    --tls-certificate chain.pem --tls-key key.pem

The first administrator comes from REPLICADB_BOOTSTRAP_ADMIN_USERNAME and _PASSWORD, or is made on the page.
status and stop exit with 3 if no server is running.";
const KEYRING: &str = "REPLICADB_SECURITY_KEYRING";

/// Run pipelines from one place: schedules, a REST API and a web page
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ServeArguments {
    /// What to do; start stays in the foreground
    #[arg(value_enum, default_value = "start")]
    action: Action,

    /// Insists on a kind of node
    #[arg(value_enum)]
    mode: Option<Mode>,

    /// The server's own folder; by default REPLICADB_SERVER_HOME, or server in the user's state folder
    #[arg(long, value_name = "DIR", help_heading = "Server")]
    home: Option<PathBuf>,

    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", help_heading = "Server")]
    address: IpAddr,

    /// By default REPLICADB_SERVER_PORT, or 8080; 0 picks a free one
    #[arg(long, value_name = "N", help_heading = "Server")]
    port: Option<u16>,

    /// Serve HTTPS with this chain of certificates, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key", help_heading = "Server")]
    tls_certificate: Option<PathBuf>,

    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_certificate", help_heading = "Server")]
    tls_key: Option<PathBuf>,

    /// A proxy in front ends TLS, and adds the client to X-Forwarded-For
    #[arg(long, help_heading = "Server")]
    behind_proxy: bool,

    /// Keep the state in this PostgreSQL database, which nodes can share; by default DB_URL, with DB_USERNAME and
    /// DB_PASSWORD
    #[arg(long, value_name = "URL", help_heading = "Server")]
    database: Option<String>,

    /// The keys under which secrets are stored; by default REPLICADB_SECURITY_KEYRING_FILE, or a file made in the home
    #[arg(long, value_name = "FILE", help_heading = "Server")]
    keyring: Option<PathBuf>,

    /// Post failures and lag to this URL, and to the one in ROWFERRY_WEBHOOK
    #[arg(long, value_name = "URL", help_heading = "Server")]
    webhook: Vec<String>,

    /// Most runs at once on this node, beside the streams
    #[arg(long, value_name = "N", default_value = "4", value_parser = values::count, help_heading = "Server")]
    max_runs: NonZeroUsize,

    /// A run is lost when its node has been silent for this long
    #[arg(long, value_name = "SECONDS", default_value = "60", help_heading = "Server")]
    #[arg(value_parser = clap::value_parser!(u16).range(3..))]
    lease: u16,

    /// How long finished runs and their logs are kept
    #[arg(long, value_name = "N", default_value = "90", help_heading = "Server")]
    keep_days: u16,

    /// How much the server logs
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true, help_heading = "Server")]
    #[arg(value_parser = values::log_level())]
    log_level: LevelFilter,

    /// Carry out the order on standard input
    #[arg(long, hide = true)]
    child: bool,

    #[command(flatten)]
    allowed: AllowArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Args)]
#[command(next_help_heading = "What jobs may reach")]
struct AllowArguments {
    /// A folder in which datasources may name files, SQLite databases, trails and certificates
    #[arg(long, value_name = "DIR")]
    file_root: Vec<PathBuf>,

    /// With any, datasources may name only these hosts
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_host: Vec<String>,

    /// A whole URL that a datasource may have, such as a handler's or a JDBC driver's
    #[arg(long, value_name = "URL")]
    allow_url: Vec<String>,

    /// A further connection parameter that datasources may have, with any value
    #[arg(long, value_name = "NAME")]
    allow_parameter: Vec<String>,

    /// A further option that jobs may have, with any value
    #[arg(long, value_name = "KEY")]
    allow_option: Vec<String>,

    /// An environment variable that runs get, such as CLASSPATH
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    Start,
    Status,
    Stop,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// One node, with its state in its home
    Local,
    /// One of the nodes that share a database
    Api,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Two variables that are set together or not at all.
fn pair(stem: &str, endings: [&str; 2]) -> Result<Option<(String, String)>> {
    match endings.map(|ending| variable(&format!("{stem}_{ending}"))) {
        [None, None] => Ok(None),
        [Some(first), Some(second)] => Ok(Some((first, second))),
        _ => Err(Error::usage(format!("{stem}_{} and {stem}_{} need each other", endings[0], endings[1]))),
    }
}

impl ServeArguments {
    pub fn main(self) -> Exit {
        if self.child {
            return served::child_main();
        }
        let log = Log::new(Stream::Stderr, Style::Stamped, self.log_level);
        log.install();
        self.act().unwrap_or_else(|error| {
            log.failure(&error);
            Exit::Failure
        })
    }

    fn act(self) -> Result<Exit> {
        let home = self.home.clone().or_else(|| variable("REPLICADB_SERVER_HOME").map(Into::into));
        let home =
            home.map_or_else(|| rowferry_core::state_folder(None).map(|own| own.join("server")), Ok)?;
        let news = match self.action {
            Action::Status => rowferry_server::running_process(&home)?
                .map(|process| format!("The server is running, as process {process}.")),
            Action::Stop => {
                rowferry_server::stop_process(&home)?.then(|| "The server has stopped.".to_owned())
            }
            Action::Start => {
                let (stop, asked) = (Cancel::default(), std::sync::Once::new());
                on_stop_signal({
                    let stop = stop.clone();
                    move || match asked.is_completed() {
                        false => asked.call_once(|| stop.cancel()),
                        true => std::process::exit(Exit::Cancelled as i32),
                    }
                })?;
                let frontend = served::frontend(&self.cluster)?;
                return rowferry_server::serve(self.settings(home)?, frontend, &stop).map(|()| Exit::Success);
            }
        };
        Stream::Stdout.print(news.as_deref().unwrap_or("No server is running."));
        Ok(if news.is_some() { Exit::Success } else { Exit::Incomplete })
    }

    fn settings(self, home: PathBuf) -> Result<Settings> {
        let port = variable("REPLICADB_SERVER_PORT").map_or(Ok(8080), |port| port.parse());
        let port =
            self.port.map_or(port, Ok).map_err(|_| Error::usage("REPLICADB_SERVER_PORT is not a port"))?;
        let database =
            self.database.or_else(|| variable("DB_URL").filter(|_| self.mode != Some(Mode::Local)));
        if self.mode.is_some_and(|mode| (mode == Mode::Api) != database.is_some()) {
            return Err(Error::usage("the mode api needs --database or DB_URL, and local takes neither"));
        }
        let (user, password) = (variable("DB_USERNAME"), variable("DB_PASSWORD"));
        let administrator = pair("REPLICADB_BOOTSTRAP_ADMIN", ["USERNAME", "PASSWORD"])?;
        let own = self.allowed;
        Ok(Settings {
            home,
            address: SocketAddr::new(self.address, port),
            tls: self.tls_certificate.zip(self.tls_key),
            is_behind_proxy: self.behind_proxy,
            database: database.map(|url| Endpoint { user, password, ..Endpoint::new(url) }),
            keys: keys(self.keyring)?,
            first_administrator: administrator.map(|(username, password)| Login { username, password }),
            allowed: Allowed {
                file_roots: own.file_root,
                hosts: own.allow_host,
                urls: own.allow_url,
                parameters: own.allow_parameter,
                options: own.allow_option,
                variables: own.pass_env,
            },
            webhooks: self.webhook.into_iter().chain(variable("ROWFERRY_WEBHOOK")).collect(),
            most_runs: self.max_runs.get(),
            lease: Duration::from_secs(self.lease.into()),
            kept_days: self.keep_days.into(),
        })
    }
}

fn keys(given: Option<PathBuf>) -> Result<Option<KeySource>> {
    let named =
        variable(&format!("{KEYRING}_FILE")).or_else(|| variable("REPLICADB_SECURITY_MASTER_KEY_FILE"));
    let inline = |which| pair(&format!("{KEYRING}_{which}"), ["VERSION", "KEY"]);
    match (given.or(named.map(Into::into)), inline("CURRENT")?, inline("SECONDARY")?) {
        (file, None, None) => Ok(file.map(KeySource::File)),
        (None, Some(current), other) => {
            Ok(Some(KeySource::Inline([current].into_iter().chain(other).collect())))
        }
        _ => Err(Error::usage(format!(
            "give the keyring as a file, or from {KEYRING}_CURRENT_KEY on, and not as both"
        ))),
    }
}
