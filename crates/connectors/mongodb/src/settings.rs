//! From an endpoint to the driver's options.

use std::time::Duration;

use mongodb::options::{Acknowledgment, ClientOptions, ConnectionString};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rowferry_core::{Cancel, Endpoint, Error, Result};
use rowferry_net::{Access, ServerUrl};

use crate::error;
use crate::runtime::{Patience, wait};

/// Long enough for an election. The driver's 30 seconds would also be spent on a mistyped port.
const SELECTION_TIMEOUT: Duration = Duration::from_secs(15);
/// The engine decides how many connections are used, and the pool must not.
const MOST_CONNECTIONS: u32 = 1024;

pub struct Settings {
    pub options: ClientOptions,
    pub database: String,
    /// Whether JSON and projections follow ReplicaDB's rules.
    pub is_plain: bool,
}

impl Settings {
    pub fn read(endpoint: &Endpoint, cancel: &Cancel) -> Result<Self> {
        if endpoint.tunnel.is_some() {
            return Err(Error::usage("MongoDB cannot be reached through the built-in SSH tunnel")
                .with_hint("forward a port with ssh -L, and add directConnection=true to the URL"));
        }
        let mut url = ServerUrl::parse(endpoint)?;
        let database = url.database.clone().ok_or_else(|| {
            Error::usage("the URL names no database")
                .with_hint("write mongodb://user:password@host:port/database")
        })?;
        let is_plain = match url.take(&["rowferry.style"]).as_deref() {
            None | Some("extended") => false,
            Some("plain") => true,
            Some(_) => return Err(Error::usage("rowferry.style must be extended or plain")),
        };
        if let Some(password) = Access::new(endpoint, &url, None)?.fresh_password(cancel)? {
            url.password = Some(password);
        }
        let parsed = wait(cancel, Patience::default(), ClientOptions::parse(driver_url(endpoint, &url)))?;
        let mut options = parsed.map_err(|cause| explain(error::of_driver(cause), &url))?;
        if options.write_concern.as_ref().is_some_and(|concern| concern.w == Some(Acknowledgment::Nodes(0))) {
            return Err(Error::usage("with w=0 the server would not confirm what it has written")
                .with_hint("leave w out of the URL"));
        }
        let timeout = endpoint.connect_timeout.filter(|timeout| !timeout.is_zero());
        options.connect_timeout = options.connect_timeout.or(timeout);
        options.server_selection_timeout =
            options.server_selection_timeout.or(timeout).or(Some(SELECTION_TIMEOUT));
        options.max_pool_size.get_or_insert(MOST_CONNECTIONS);
        Ok(Self { options, database, is_plain })
    }
}

/// The driver does not name a parameter that it does not know.
fn explain(error: Error, url: &ServerUrl) -> Error {
    let is_unknown = |(name, _): &&(String, String)| {
        let alone = ConnectionString::parse(format!("mongodb://localhost/?{}=1", escaped(name)));
        alone.is_err_and(|cause| cause.to_string().contains("Unsupported option"))
    };
    match url.parameters.iter().find(is_unknown) {
        Some((name, _)) => Error::usage(format!("the connection parameter {name} is not supported")),
        None => error.context("the URL"),
    }
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The URL with the login and the parameters that were given beside it, and with everything escaped.
fn driver_url(endpoint: &Endpoint, url: &ServerUrl) -> String {
    let scheme = endpoint.url.trim().split(':').next().unwrap_or_default().to_ascii_lowercase();
    let password =
        url.password.as_deref().map(|password| format!(":{}", escaped(password))).unwrap_or_default();
    let login = url.user.as_deref().map(|user| format!("{}{password}@", escaped(user))).unwrap_or_default();
    let host = |(host, port): &(String, Option<u16>)| {
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        match host {
            _ if host.contains('/') => escaped(host),
            _ if host.contains(':') => format!("[{host}]{port}"),
            _ => format!("{host}{port}"),
        }
    };
    // The driver refuses a parameter that comes twice, though a later one is to beat an earlier one.
    let is_last = |(position, (name, _)): &(usize, &(String, String))| {
        let mut later = url.parameters[position + 1..].iter();
        name.eq_ignore_ascii_case("readPreferenceTags")
            || !later.any(|(other, _)| other.eq_ignore_ascii_case(name))
    };
    let parameter =
        |(_, (name, value)): (usize, &(String, String))| format!("{}={}", escaped(name), escaped(value));
    let hosts: Vec<String> = url.hosts.iter().map(host).collect();
    let parameters: Vec<String> = url.parameters.iter().enumerate().filter(is_last).map(parameter).collect();
    let database = escaped(url.database.as_deref().unwrap_or_default());
    format!("{scheme}://{login}{}/{database}?{}", hosts.join(","), parameters.join("&"))
}
