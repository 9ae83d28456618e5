//! Connection settings, found where libpq and the JDBC driver look for them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rowferry_core::{Charset, Endpoint, Error, Result};
use rowferry_local::platform::is_private;
use rowferry_net::{Access, Address, ServerUrl, Tls, TlsMode};

const DEFAULT_PORT: u16 = 5432;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChannelBinding {
    Disable,
    Prefer,
    Require,
}

#[derive(Clone)]
pub struct Settings {
    /// Tried in turn.
    pub addresses: Vec<Address>,
    pub database: String,
    pub user: String,
    password: Option<String>,
    password_file: Option<PathBuf>,
    pub tls: Tls,
    /// `sslmode=allow`: TLS only if the server turns a plain connection down.
    pub tries_plain_first: bool,
    pub channel_binding: ChannelBinding,
    /// Whether the server must be a standby, or must not be one.
    pub wants_standby: Option<bool>,
    pub application_name: String,
    pub options: Option<String>,
    pub search_path: Option<String>,
    pub access: Access,
    /// Whether the session is one that can stream the log.
    pub replicates: bool,
    /// What the user says that a source's text is in.
    pub charset: Option<Charset>,
}

impl Settings {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        let url = &mut ServerUrl::parse(endpoint)?;
        let user =
            (url.user.clone()).or_else(|| ["PGUSER", "USER", "LOGNAME"].into_iter().find_map(variable));
        let user = user.ok_or_else(|| {
            Error::usage("no user is named").with_hint("write postgres://USER@host/database")
        })?;
        let database = url.take(&["dbname"]).or(url.database.clone()).or_else(|| variable("PGDATABASE"));
        let (tls, tries_plain_first) = tls(url)?;
        let timeout =
            url.take(&["connect_timeout", "connectTimeout", "loginTimeout"]).filter(|text| !text.is_empty());
        let timeout =
            timeout.or_else(|| variable("PGCONNECT_TIMEOUT").filter(|_| endpoint.connect_timeout.is_none()));
        let timeout = timeout.map(|seconds| seconds.trim().parse::<u32>()).transpose();
        let timeout = timeout.map_err(|_| invalid("connect_timeout", "a number of seconds"))?;
        let settings = Self {
            addresses: addresses(url)?,
            database: database.unwrap_or_else(|| user.clone()),
            user,
            password: url.password.clone().or_else(|| variable("PGPASSWORD")),
            password_file: setting(url, &["passfile"], "PGPASSFILE")
                .map(PathBuf::from)
                .or_else(|| in_home(".pgpass")),
            tls,
            tries_plain_first,
            channel_binding: match setting(url, &["channel_binding", "channelBinding"], "PGCHANNELBINDING")
                .as_deref()
            {
                Some("disable") => ChannelBinding::Disable,
                Some("prefer") | None => ChannelBinding::Prefer,
                Some("require") => ChannelBinding::Require,
                Some(_) => return Err(invalid("channel_binding", "disable, prefer or require")),
            },
            wants_standby: match setting(
                url,
                &["target_session_attrs", "targetServerType"],
                "PGTARGETSESSIONATTRS",
            )
            .as_deref()
            {
                Some("any" | "prefer-standby" | "preferPrimary" | "preferSecondary" | "preferSlave")
                | None => None,
                Some("read-write" | "primary" | "master") => Some(false),
                Some("read-only" | "standby" | "secondary" | "slave") => Some(true),
                Some(_) => return Err(invalid("target_session_attrs", "any, primary or standby")),
            },
            application_name: setting(url, &["application_name", "ApplicationName"], "PGAPPNAME")
                .unwrap_or("rowferry".into()),
            options: setting(url, &["options"], "PGOPTIONS"),
            replicates: false,
            charset: None,
            search_path: url.take(&["currentSchema", "search_path"]),
            access: Access::new(endpoint, url, timeout.map(|seconds| Duration::from_secs(seconds.into())))?,
        };
        // Keepalives are always on, text is always UTF-8, and a server that offers direct TLS offers the usual kind.
        url.take(&[
            "keepalives",
            "keepalives_idle",
            "keepalives_interval",
            "keepalives_count",
            "tcp_user_timeout",
        ]);
        url.take(&[
            "client_encoding",
            "fallback_application_name",
            "sslnegotiation",
            "sslsni",
            "sslcompression",
        ]);
        url.take(&["sslResponseTimeout"]);
        if url.take(&["gssencmode"]).is_some_and(|mode| mode == "require") {
            return Err(
                Error::usage("GSS encryption is not supported").with_hint("use sslmode=verify-full instead")
            );
        }
        url.refuse_unknown_parameters()?;
        Ok(settings)
    }

    pub fn password(&self, address: &Address) -> Option<String> {
        self.password.clone().or_else(|| {
            let path = self.password_file.as_ref()?;
            if !is_private(path).ok()? {
                tracing::warn!("{} is ignored, because others may read it; chmod 600 it", path.display());
                return None;
            }
            let (host, port) = match address {
                Address::Tcp { host, port } => (host.as_str(), port.to_string()),
                Address::Unix(path) => ("localhost", path.extension()?.to_str()?.to_owned()),
            };
            find_password(&std::fs::read_to_string(path).ok()?, [host, &port, &self.database, &self.user])
        })
    }
}

/// The first line of a password file whose four leading fields match.
fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = vec![String::new()];
        let mut characters = line.chars();
        while let Some(character) = characters.next() {
            match character {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(characters.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(character),
            }
        }
        let matches = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| matches)
    })
}

fn addresses(url: &mut ServerUrl) -> Result<Vec<Address>> {
    let parse_port = |port: String| port.parse().map_err(|_| invalid("port", "a number up to 65535"));
    let port = url.take(&["port"]).map(parse_port).transpose()?;
    let default_port = variable("PGPORT").map_or(Ok(DEFAULT_PORT), parse_port)?;
    let (first_host, first_port) = url.hosts.first().cloned().unwrap_or_default();
    let hosts = match url.take(&["host"]).or_else(|| variable("PGHOST").filter(|_| first_host.is_empty())) {
        Some(list) => list.split(',').map(|host| (host.to_owned(), first_port)).collect(),
        None if url.hosts.is_empty() => vec![(String::new(), None)],
        None => url.hosts.clone(),
    };
    let address = |(host, own_port): (String, Option<u16>)| {
        let port = port.or(own_port).unwrap_or(default_port);
        let socket_in = |folder: &str| Path::new(folder).join(format!(".s.PGSQL.{port}"));
        if host.starts_with('/') {
            return Address::Unix(socket_in(&host));
        }
        let local = ["/var/run/postgresql", "/tmp"].map(socket_in);
        match local
            .into_iter()
            .find(|path| host.is_empty() && !url.is_jdbc && !url.is_tunnelled && path.exists())
        {
            Some(path) => Address::Unix(path),
            None => Address::Tcp { host: if host.is_empty() { "localhost".into() } else { host }, port },
        }
    };
    Ok(hosts.into_iter().map(address).collect())
}

fn tls(url: &mut ServerUrl) -> Result<(Tls, bool)> {
    let mut file = |name: &str, default: &str| {
        let named = setting(url, &[name], &format!("PG{}", name.to_uppercase()));
        named
            .map(PathBuf::from)
            .or_else(|| in_home(&format!(".postgresql/{default}")).filter(|path| path.exists()))
    };
    let (authority, revocations) = (file("sslrootcert", "root.crt"), file("sslcrl", "root.crl"));
    let (certificate, key) = (file("sslcert", "postgresql.crt"), file("sslkey", "postgresql.key"));
    let trusts_system = authority.as_deref() == Some(Path::new("system"));
    let factory = url.take(&["sslfactory"]);
    let implied = match url.take(&["ssl"]).map(|flag| flag.to_lowercase()).as_deref() {
        None | Some("false") => trusts_system.then_some("verify-full"),
        Some(_) if !url.is_jdbc || factory.is_some_and(|name| name.ends_with("NonValidatingFactory")) => {
            Some("require")
        }
        Some(_) => Some("verify-full"),
    };
    let named = url.take(&["sslmode"]).or(implied.map(str::to_owned)).or_else(|| variable("PGSSLMODE"));
    let named = named.map(|mode| mode.to_lowercase());
    let mode = match named.as_deref() {
        Some("disable") => TlsMode::Disable,
        Some("allow" | "prefer") | None => TlsMode::Prefer,
        Some("require") if authority.is_none() => TlsMode::Require,
        Some("require" | "verify-ca") => TlsMode::VerifyCa,
        Some("verify-full") => TlsMode::VerifyFull,
        Some(_) => {
            return Err(invalid("sslmode", "disable, allow, prefer, require, verify-ca or verify-full"));
        }
    };
    let authority = authority.filter(|_| !trusts_system);
    // Anyone can get a certificate from a public authority, so without the host name it proves nothing.
    if mode == TlsMode::VerifyCa && authority.is_none() {
        return Err(Error::usage("sslmode=verify-ca needs the certificate of a private authority")
            .with_hint("add sslrootcert=FILE, or use sslmode=verify-full"));
    }
    let tls =
        Tls { mode, authority, revocations, certificate, key, key_password: url.take(&["sslpassword"]) };
    Ok((tls, named.as_deref() == Some("allow")))
}

fn setting(url: &mut ServerUrl, names: &[&str], variable_name: &str) -> Option<String> {
    url.take(names).filter(|value| !value.is_empty()).or_else(|| variable(variable_name))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_home(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(name))
}

fn invalid(name: &str, expected: &str) -> Error {
    Error::usage(format!("{name} must be {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_line_of_a_password_file_wins() {
        let file = "#db:*:*:*:comment\ndb:5432:shop:bob:other\ndb:*:shop:ann:p\\:a\\\\ss\n*:*:*:*:last\n";
        assert_eq!(find_password(file, ["db", "5432", "shop", "ann"]).as_deref(), Some("p:a\\ss"));
        assert_eq!(find_password(file, ["db", "5432", "crm", "ann"]).as_deref(), Some("last"));
    }

    #[test]
    fn tls_is_verified_as_each_client_would() {
        for (url, mode) in [
            ("postgres://u@db/shop?sslmode=require&sslrootcert=ca.pem", TlsMode::VerifyCa),
            ("postgres://u@db/shop?sslrootcert=system", TlsMode::VerifyFull),
            ("jdbc:postgresql://db/shop?user=u&ssl=true", TlsMode::VerifyFull),
        ] {
            assert_eq!(Settings::parse(&Endpoint::new(url)).unwrap().tls.mode, mode, "{url}");
        }
    }
}
