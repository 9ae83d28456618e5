//! What a datasource and a job may name. Whatever is not listed here or allowed by the administrator is refused, so a
//! new option or connector is closed until it has been looked at.

mod connectors;
mod hosts;
mod paths;

use std::path::{Path, PathBuf};

use rowferry_core::{Error, Result};

pub use self::connectors::{CONNECTORS, Connector, Reach, url_prefixes};
use crate::order::End;

/// The options that name no file, program or address.
const OPTIONS: &str = "table exclude schema with-temporary without-foreign mode columns where query key exclude-column \
    rename-column column-type mask watermark look-back allow name-case on-drift order strategy before-sql after-sql \
    batch-rows batch-bytes max-rate isolation locking slice-rows no-index-hints max-keyless-rows source-charset \
    source-time-zone on-error max-rejects retries retry-pause retry-within resume refuse-keyless-restart until-idle \
    capture from group-ops flush-interval on-conflict follow-drops ignore-cascades ignore-truncation \
    recopy unmasked journal-column \
    snapshot trail-file-size jobs connect-timeout inactivity-timeout format compression delimiter source-delimiter \
    quote null header no-header skip-empty-rows encoding date-order decimal-mark max-record-mib max-file-size \
    object-key object-content no-load-mode source-national-charset trim-padding undecodable-text interval-format \
    zones-as-offsets trust-triggers";

const SCOPE_PARAMETERS: &str = "dbname db database databaseName sid schema currentSchema search_path options";

/// What the administrator has opened.
#[derive(Default)]
pub struct Allowed {
    pub file_roots: Vec<PathBuf>,
    /// `HOST` or `HOST:PORT`. With none, any host but a link-local one.
    pub hosts: Vec<String>,
    /// Whole URLs, which are not looked into.
    pub urls: Vec<String>,
    pub parameters: Vec<String>,
    pub options: Vec<String>,
    /// The server's environment variables that runs get.
    pub variables: Vec<String>,
}

/// What an end leads to.
#[derive(Default)]
pub struct Target {
    hosts: Vec<(String, Option<u16>)>,
    paths: Vec<PathBuf>,
    /// Holds no secret.
    pub display: String,
    /// If this differs, the end's secrets go elsewhere.
    pub destination: String,
    /// The parameters that choose a database or a schema.
    pub scope: String,
}

impl Allowed {
    /// Resolves the file roots, and refuses one that would open the server's own files.
    pub(crate) fn settle(&mut self, own_files: &[PathBuf]) -> Result<()> {
        for root in &mut self.file_roots {
            *root = paths::root(root, own_files)?;
        }
        Ok(())
    }

    pub(crate) fn has_option(&self, key: &str) -> bool {
        OPTIONS.split_whitespace().chain(self.options.iter().map(String::as_str)).any(|own| own == key)
    }

    /// Looks at no network and walks no folder.
    pub(crate) fn target(&self, connector: &Connector, end: &End) -> Result<Target> {
        let prefix = connector.prefix_of(&end.url).ok_or_else(|| {
            Error::usage(format!("the URL does not agree with the connectorType {}", connector.name))
                .with_hint(format!("it is like {}", connector.example))
        })?;
        let (rest, mut parameters) = (&end.url[prefix.len()..], end.parameters.clone());
        let mut target = Target { destination: end.url.clone(), ..Target::default() };
        match connector.reach_by(prefix) {
            _ if self.urls.contains(&end.url) => target.display = format!("{prefix}…"),
            Reach::Restricted => {
                return Err(Error::usage(format!(
                    "this {} URL is not allowed on this server",
                    connector.label
                ))
                .with_hint("the administrator can allow it with --allow-url"));
            }
            Reach::Server => {
                let url = (connector.parse)(&end.into())?;
                // It stands for a port.
                let instance = url.clone().take(&["instanceName", "instance"]);
                let hosts = hosts::spell(&url.hosts);
                target.display = format!("{prefix}{hosts}/{}", url.database.unwrap_or_default());
                (target.destination, target.hosts) = (format!("{prefix}{hosts}"), hosts::named(url.hosts)?);
                target.destination.extend(instance.map(|name| format!("\\{name}")));
                parameters = url.parameters;
            }
            Reach::Bucket => (target.hosts, target.display) = (hosts::of_url(&end.url)?, end.url.clone()),
            Reach::Disk => {
                let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
                if rest.len() > path.len() {
                    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
                    parameters.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
                }
                target.paths.push(paths::of_url(
                    prefix,
                    path,
                    rest.strip_prefix(path).filter(|own| !own.is_empty()),
                )?);
                target.display = format!("{prefix}{path}");
            }
        }
        // A mistyped parameter may be a password.
        target.display.truncate(target.display.find('?').unwrap_or(target.display.len()));
        for (name, value) in &parameters {
            self.add_parameter(connector, (name, value), &mut target)?;
        }
        target.hosts.iter().try_for_each(|host| hosts::check(host, &self.hosts))?;
        target.paths.iter().try_for_each(|path| paths::check(path, &self.file_roots))?;
        Ok(target)
    }

    fn add_parameter(
        &self,
        connector: &Connector,
        (name, value): (&str, &str),
        target: &mut Target,
    ) -> Result<()> {
        let is_in = |list| connectors::lists(list, name);
        if is_in(SCOPE_PARAMETERS) {
            target.scope += &format!(" {name}={value}");
        }
        if self.parameters.iter().any(|own| own.eq_ignore_ascii_case(name)) {
            // It may name another host.
            target.destination += &format!(" {name}={value}");
        } else if is_in(connector.file_parameters) {
            let is_the_systems = name == "sslrootcert" && value == "system";
            target.paths.extend((!is_the_systems).then(|| Path::new(value).to_owned()));
        } else if is_in(connector.url_parameters) {
            let hosts = hosts::of_url(value)?;
            target.destination += &format!(" {}", hosts::spell(&hosts));
            target.hosts.extend(hosts);
        } else if !is_in(connector.parameters) && !connectors::is_login(name, value) {
            let is_plain =
                name.len() < 60 && name.chars().all(|own| own.is_ascii_alphanumeric() || "._-".contains(own));
            let name = if is_plain && !value.is_empty() { name } else { "…" };
            return Err(Error::usage(format!("the parameter {name} is not allowed on this server"))
                .with_hint("the administrator can allow it with --allow-parameter"));
        }
        Ok(())
    }

    /// The end as a run gets it. This comes before each use, since links and addresses change.
    pub(crate) fn admit(&self, connector: &Connector, mut end: End) -> Result<End> {
        let target = self.target(connector, &end)?;
        target.hosts.iter().try_for_each(hosts::check_addresses)?;
        target.paths.iter().try_for_each(|path| paths::check_links(path, &self.file_roots))?;
        end.parameters.extend(connector.imposed.map(|name| (name.to_owned(), "true".to_owned())));
        Ok(end)
    }
}

/// These only read text: nothing is resolved, and nothing is sent.
#[cfg(test)]
mod tests {
    use super::*;

    fn target(allowed: &Allowed, connector: &str, url: &str) -> Result<Target> {
        let end = End { url: url.to_owned(), user: None, password: None, parameters: Vec::new() };
        allowed.target(Connector::named(connector)?, &end)
    }

    #[cfg(feature = "sqlserver")]
    #[test]
    fn sql_server_is_confined_in_each_form_of_its_url() {
        let listed = Allowed { hosts: vec!["db".into()], ..Allowed::default() };
        let own = |rest: &str| target(&listed, "sqlserver", &format!("jdbc:sqlserver://db{rest}"));
        for (rest, reason) in [
            (";serverName=other", "host"),
            (";authentication=ActiveDirectoryDefault", "parameter authentication"),
            (";AUTHENTICATION={ActiveDirectoryDefault}", "parameter AUTHENTICATION"),
            (";integratedSecurity=true", "parameter integratedSecurity"),
            (";columnEncryptionSetting=enabled", "parameter columnEncryptionSetting"),
            (";browserPort=7", "parameter browserPort"),
            (";trustStore=/some/file", "file root"),
        ] {
            let error = own(rest).err().unwrap_or_else(|| panic!("{rest}"));
            assert!(error.message().contains(reason), "{rest}: {error}");
        }
        let passed =
            own(":1;database=shop;password={a;b};encrypt=strict;authentication=SqlPassword").unwrap();
        assert_eq!(passed.display, "jdbc:sqlserver://db:1/shop");
        assert_ne!(own(r"\one").unwrap().destination, own(";instanceName=two").unwrap().destination);
        assert!(target(&listed, "jtds-sqlserver", "jdbc:jtds:sqlserver://db/shop;instance=one").is_ok());
    }

    #[test]
    fn only_named_hosts_and_listed_parameters_pass() {
        for (connector, url, reason) in [
            ("postgres", "postgres:///shop", "host"),
            ("postgres", "postgres://:5432/shop", "host"),
            ("postgres", "postgres://%2Fsome%2Ffolder/shop", "host"),
            ("postgres", "postgres://db/shop?HOST=/some/folder", "parameter HOST"),
            ("postgres", "jdbc:postgresql://db/shop?passfile=/some/file", "parameter passfile"),
            ("postgres", "postgres://db/shop?sslkey=/some/file", "file root"),
            ("postgres", "mysql://db/shop", "agree"),
            ("mysql", "mysql://db/shop?socket=/some/file", "parameter socket"),
            ("mongodb", "mongodb://some.sock/shop", "host"),
            ("mongodb", "mongodb://db/shop?authMechanism=MONGODB-AWS", "parameter authMechanism"),
            ("kafka", "kafka://db?plugin.library.paths=x", "parameter plugin"),
            ("s3", "s3://key@db/bucket", "host"),
            ("sqlite", "sqlite:file:/some/file", "absolute"),
            ("sqlite", "sqlite:/some/file?/../../other", "%"),
            ("sqlite", "sqlite:/some/file?mode", "%"),
            ("file", "/some/.*/file", "absolute"),
            ("file", "file:///some/%2e%2e/file", "%"),
            ("oracle", "jdbc:oracle:thin://db/shop", "not allowed"),
            ("oracle", "oracle://db/shop?tns_admin=/some/folder", "parameter tns_admin"),
            ("oracle", "oracle://db/shop?rowferry.classpath=/some/file", "parameter rowferry"),
            ("oracle", "oracle://db/shop?wallet_location=/some/folder", "file root"),
            ("oracle", "oracle://(DESCRIPTION)", "host"),
            ("snowflake", "snowflake://account/shop?private_key_file=/some/file", "file root"),
            ("handler", "handler:true", "not allowed"),
            ("jdbc", "jdbc:h2:mem:", "not allowed"),
        ] {
            let error = target(&Allowed::default(), connector, url).err().unwrap_or_else(|| panic!("{url}"));
            assert!(error.message().contains(reason), "{url}: {error}");
        }
        let url = "postgres://ann:hunter2@db:1,[::1]/shop?sslmode=require&sslpassword=hunter2";
        let passed = target(&Allowed::default(), "postgres", url).unwrap();
        assert_eq!(passed.display, "postgres://db:1,[::1]/shop");
        for (connector, url) in [
            ("oracle", "oracle://ann@db:1521?sid=shop&protocol=tcps"),
            ("snowflake", "snowflake://ann@account/shop/eu?warehouse=load&role=loader"),
        ] {
            assert!(target(&Allowed::default(), connector, url).is_ok(), "{url}");
        }
        let listed = Allowed { hosts: vec!["db:1".into()], ..Allowed::default() };
        assert!(target(&listed, "postgres", "postgres://db:1/shop").is_ok());
        assert!(target(&listed, "postgres", url).is_err());
    }
}
