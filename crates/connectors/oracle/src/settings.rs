//! What a user says about a connection, and which driver it goes through.

use rowferry_core::{Endpoint, Error, Result};
use rowferry_jvm::{CLASS_PATH, has_class};
use rowferry_net::{Access, ServerUrl};

use crate::decode::Reading;
use crate::errors;

const DRIVER_CLASS: &str = "oracle.jdbc.OracleDriver";
const TRANSPORT: &str = "rowferry.transport";
const TNS_ADMIN: &str = "oracle.net.tns_admin";
/// The starts of the parameters that ask for protection or a login which the Rust driver cannot give.
const FOR_JDBC_ALONE: [&str; 10] = [
    "javax.net.ssl",
    "oracle.net.ssl",
    "oracle.net.encryption",
    "oracle.net.crypto",
    "oracle.net.authentication",
    "oracle.net.wallet",
    "oracle.net.kerberos",
    "oracle.jdbc.token",
    "oracle.jdbc.proxy",
    "internal_logon",
];
pub const USE_JDBC: &str = "use Oracle's JDBC driver: name its ojdbc jar in --classpath or CLASSPATH";

/// Has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Settings {
    pub driver: Driver,
    pub is_oceanbase: bool,
    /// In place of the user's own.
    pub schema: Option<String>,
    pub reading: Reading,
}

#[derive(Clone)]
pub enum Driver {
    Jdbc(rowferry_jvm::Settings),
    Native(Login),
}

/// For the Rust driver.
#[derive(Clone)]
pub struct Login {
    pub address: String,
    pub user: String,
    pub password: Option<String>,
    pub tns_admin: Option<String>,
    pub wallet: Option<String>,
    pub wallet_password: Option<String>,
    pub access: Access,
}

/// A URL of either form, taken apart.
struct Target {
    /// What follows `jdbc:oracle:thin:@`: an Easy Connect string, a descriptor or an alias.
    address: String,
    /// Its hosts and database are of no further use.
    url: ServerUrl,
}

impl Settings {
    pub fn new(endpoint: &Endpoint) -> Result<Self> {
        if endpoint.tunnel.is_some() {
            return Err(Error::usage(
                "Oracle's drivers open their own connections, so they cannot use a tunnel",
            )
            .with_hint("forward a port with ssh -L, and name that port in the URL"));
        }
        let (reading, url) = (Reading::of(endpoint)?, endpoint.url.trim().to_ascii_lowercase());
        if url.starts_with("jdbc:oceanbase:") {
            let driver = Driver::Jdbc(classifying(rowferry_jvm::Settings::new(endpoint)?));
            return Ok(Self { driver, is_oceanbase: true, schema: None, reading });
        }
        let mut target = Target::parse(endpoint)?;
        let (schema, class) = (target.url.take(&["currentSchema"]), target.url.take(&["driver"]));
        let mut endpoint = endpoint.clone();
        endpoint
            .parameters
            .extend(target.url.take(&[CLASS_PATH]).map(|paths| (CLASS_PATH.to_owned(), paths)));
        let uses_jdbc = match target.url.take(&[TRANSPORT]).as_deref() {
            None => class.is_some() || has_class(&endpoint, DRIVER_CLASS)?,
            Some("jdbc") => true,
            Some("native") => false,
            Some(_) => return Err(Error::usage(format!("{TRANSPORT} must be jdbc or native"))),
        };
        let driver = if uses_jdbc {
            Driver::Jdbc(target.for_jdbc(&endpoint)?)
        } else {
            Driver::Native(target.for_native(&endpoint)?)
        };
        Ok(Self { driver, is_oceanbase: false, schema, reading })
    }
}

fn classifying(mut settings: rowferry_jvm::Settings) -> rowferry_jvm::Settings {
    settings.classify = |failure| errors::classify(&failure.message).unwrap_or_else(|| failure.by_state());
    settings
}

impl Target {
    fn parse(endpoint: &Endpoint) -> Result<Self> {
        let text = endpoint.url.trim();
        if text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:")) {
            return Self::parse_jdbc(endpoint);
        }
        let mut url = ServerUrl::parse(endpoint)?;
        let (sid, protocol) = (url.take(&["sid"]), url.take(&["protocol"]));
        let address = match (&url.hosts[..], sid, &url.database) {
            ([(alias, None)], None, None) if protocol.is_none() => alias.clone(),
            ([_, ..], Some(sid), None) => descriptor(protocol.as_deref(), &url.hosts, ("SID", &sid))?,
            ([_, ..], None, Some(service)) => {
                descriptor(protocol.as_deref(), &url.hosts, ("SERVICE_NAME", service))?
            }
            _ => {
                return Err(Error::usage("the URL must name a host with either a service or a SID, or else a TNS alias")
                    .with_hint("write oracle://user@host:1521/service, oracle://user@host:1521?sid=ORCL or oracle://user@ALIAS"));
            }
        };
        Ok(Self { address, url })
    }

    /// `jdbc:oracle:thin:[user[/password]]@address[?name=value&…]`.
    fn parse_jdbc(endpoint: &Endpoint) -> Result<Self> {
        let malformed =
            || Error::usage("the URL is malformed").with_hint("write jdbc:oracle:thin:@//host:1521/service");
        let rest = endpoint.url.trim().splitn(4, ':').nth(3).ok_or_else(malformed)?;
        // A password in quotes may hold an `@`.
        let quoted = rest
            .split_once("\"@")
            .filter(|(login, _)| login.split_once("/\"").is_some_and(|(user, _)| !user.contains('@')));
        let (login, rest) = quoted.or_else(|| rest.split_once('@')).ok_or_else(malformed)?;
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (user, password) = login.split_once('/').unwrap_or((login, ""));
        let given = |text: &str, plain: &Option<String>| {
            Some(text.to_owned()).filter(|text| !text.is_empty()).or(plain.clone())
        };
        let mut url = ServerUrl {
            is_jdbc: true,
            user: given(user, &endpoint.user),
            password: given(password.trim_matches('"'), &endpoint.password),
            ..ServerUrl::default()
        };
        let written = query.split('&').filter_map(|pair| pair.split_once('='));
        url.parameters
            .extend(written.map(|(name, value)| (name.to_owned(), value.trim_matches('"').to_owned())));
        url.parameters.extend(endpoint.connector_parameters().cloned());
        url.user = url.take(&["user"]).or(url.user.take());
        url.password = url.take(&["password"]).or(url.password.take());
        let is_plain = !address.contains(['/', '(']);
        let address = match address.rsplitn(3, ':').collect::<Vec<_>>()[..] {
            [sid, port, host] if is_plain && sid.parse::<u16>().is_err() => {
                let host =
                    (host.trim_matches(['[', ']']).to_owned(), Some(port.parse().map_err(|_| malformed())?));
                descriptor(None, &[host], ("SID", sid))?
            }
            _ => address.to_owned(),
        };
        Ok(Self { address, url })
    }

    fn for_jdbc(mut self, endpoint: &Endpoint) -> Result<rowferry_jvm::Settings> {
        let tns_admin = self.url.take(&[TNS_ADMIN, "tns_admin"]);
        let is_oci = endpoint.url.trim().to_ascii_lowercase().starts_with("jdbc:oracle:oci");
        // Easy Connect's own parameters stay with it, and the driver's have dots in their names.
        let is_written =
            |(name, _): &mut (String, String)| !name.contains('.') && endpoint.parameter(name).is_none();
        let written: Vec<String> = self
            .url
            .parameters
            .extract_if(.., is_written)
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        if !self.url.is_jdbc && !written.is_empty() {
            return Err(Error::usage("an oracle:// URL has a parameter that the JDBC driver would not know")
                .with_hint("write the driver's own, whose names have dots, or use a jdbc:oracle: URL"));
        }
        let query = if written.is_empty() { String::new() } else { format!("?{}", written.join("&")) };
        let url = format!("jdbc:oracle:{}:@{}{query}", if is_oci { "oci" } else { "thin" }, self.address);
        let known = [("user", self.url.user), ("password", self.url.password), (TNS_ADMIN, tns_admin)];
        let known = known.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let mut settings = classifying(rowferry_jvm::Settings::with(
            endpoint,
            url,
            known.chain(self.url.parameters).collect(),
        )?);
        // Floats would otherwise go as NUMBERs, which round them and lack the largest.
        settings.properties.push(("SetFloatAndDoubleUseBinary".to_owned(), "true".to_owned()));
        settings.suggest("oracle.jdbc.defaultLobPrefetchSize", "32768");
        settings.suggest("defaultRowPrefetch", "200");
        settings.suggest("oracle.jdbc.timezoneAsRegion", "false");
        settings.suggest("v$session.program", "rowferry");
        Ok(settings)
    }

    fn for_native(mut self, endpoint: &Endpoint) -> Result<Login> {
        let url = &mut self.url;
        let [tns_admin, wallet, wallet_password] =
            [&[TNS_ADMIN, "tns_admin"][..], &["wallet_location"], &["wallet_password"]]
                .map(|names| url.take(names));
        let is_for_jdbc =
            |name: &str| FOR_JDBC_ALONE.iter().any(|start| name.to_ascii_lowercase().starts_with(start));
        if let Some((name, _)) = url.parameters.iter().find(|(name, _)| is_for_jdbc(name)) {
            return Err(Error::usage(format!("Oracle's Rust driver cannot honour the parameter {name}"))
                .with_hint(USE_JDBC));
        }
        url.refuse_unknown_parameters()?;
        let access = Access::for_driver(endpoint, url.password.is_some())?;
        let user = url.user.take().filter(|_| url.password.is_some() || endpoint.password_command.is_some());
        let user = user.ok_or_else(|| {
            Error::usage("Oracle's Rust driver needs a user and a password")
                .with_hint(format!("give both or, for any other login, {USE_JDBC}"))
        })?;
        Ok(Login {
            address: self.address,
            user,
            password: self.url.password,
            tns_admin,
            wallet,
            wallet_password,
            access,
        })
    }
}

fn descriptor(
    protocol: Option<&str>,
    hosts: &[(String, Option<u16>)],
    (kind, name): (&str, &str),
) -> Result<String> {
    let protocol = protocol.unwrap_or("tcp").to_ascii_uppercase();
    let is_plain =
        |text: &str| text.chars().all(|letter| letter.is_alphanumeric() || "._-$#:".contains(letter));
    if !matches!(&*protocol, "TCP" | "TCPS")
        || !is_plain(name)
        || !hosts.iter().all(|(host, _)| is_plain(host))
    {
        return Err(Error::usage("the URL's protocol, host, service or SID is malformed")
            .with_hint("the protocol is tcp or tcps"));
    }
    let address = |(host, port): &(String, Option<u16>)| {
        format!("(ADDRESS=(PROTOCOL={protocol})(HOST={host})(PORT={}))", port.unwrap_or(1521))
    };
    let security = if protocol == "TCPS" { "(SECURITY=(SSL_SERVER_DN_MATCH=ON))" } else { "" };
    Ok(format!(
        "(DESCRIPTION={}(CONNECT_DATA=({kind}={name})){security})",
        hosts.iter().map(address).collect::<String>()
    ))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rowferry_testkit::mutated;

    use super::*;

    const URLS: &[&str] = &[
        "oracle://ann:hunter2@db:1522,[::1]?sid=ORCL&protocol=tcps",
        "jdbc:oracle:thin:ann/\"hunter@2\"@db:1522:ORCL?oracle.net.CONNECT_TIMEOUT=5",
        "jdbc:oracle:thin:@(DESCRIPTION=(ADDRESS=(HOST=db)))?password=hunter2",
    ];

    /// The Rust driver's own parser judges each address.
    #[test]
    fn each_form_of_url_names_the_same_database() {
        let folder = tempfile::tempdir().unwrap();
        let described =
            "(DESCRIPTION=(ADDRESS=(PROTOCOL=TCP)(HOST=db)(PORT=1522))(CONNECT_DATA=(SERVICE_NAME=shop)))";
        std::fs::write(folder.path().join("tnsnames.ora"), format!("SHOP = {described}\n")).unwrap();
        let admin = folder.path().display();
        for (url, named) in [
            ("oracle://ann:p%40ss@db:1522/shop".to_owned(), "SERVICE_NAME=shop"),
            ("oracle://ann:p@ss@db:1522?sid=shop".to_owned(), "SID=shop"),
            (format!("oracle://ann:p@ss@SHOP?tns_admin={admin}"), "SERVICE_NAME=shop"),
            ("jdbc:oracle:thin:ann/\"p@ss\"@db:1522:shop".to_owned(), "SID=shop"),
            (
                "jdbc:oracle:thin:ann/\"p@ss\"@//db:1522/shop?defaultRowPrefetch=9".to_owned(),
                "SERVICE_NAME=shop",
            ),
            (format!("jdbc:oracle:thin:@{described}?user=ann&password=p@ss"), "SERVICE_NAME=shop"),
            (format!("jdbc:oracle:thin:ann/\"p@ss\"@SHOP?oracle.net.tns_admin={admin}"), "SERVICE_NAME=shop"),
        ] {
            let endpoint = Endpoint::new(&url);
            let login = Target::parse(&endpoint).and_then(|target| target.for_native(&endpoint)).unwrap();
            assert_eq!((&*login.user, login.password.as_deref()), ("ann", Some("p@ss")), "{url}");
            let resolved = crate::link::native::configure(&login, "").unwrap().get_connect_descriptor();
            assert!(
                ["HOST=db)", "PORT=1522", named].iter().all(|part| resolved.contains(part)),
                "{url}: {resolved}"
            );
        }
        assert!(Target::parse(&Endpoint::new("oracle://db/shop)(SERVER")).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn fuzz_an_error_quotes_no_password(url in mutated(URLS, r"[:/@?&=,()\[\]]")) {
            if let Err(error) = Target::parse(&Endpoint::new(url)) {
                prop_assert!(!error.to_string().contains("hunter"), "{error}");
            }
        }
    }
}
