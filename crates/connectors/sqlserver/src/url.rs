//! The three forms of URL, and the logins that are left to Microsoft's JDBC driver.

use rowferry_core::{Endpoint, Error, Result};
use rowferry_net::{Address, ServerUrl};

/// Takes any form apart. A host's `\instance` becomes the parameter `instanceName`.
pub fn parse(endpoint: &Endpoint) -> Result<ServerUrl> {
    let text = endpoint.url.trim();
    let is_jtds = text.get(..10).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:jtds:"));
    let is_jdbc = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("jdbc:"));
    let (location, written) = text.split_once(';').filter(|_| is_jdbc).unwrap_or((text, ""));
    let mut parameters = properties(written)?;
    if is_jtds {
        parameters.insert(0, ("ssl".to_owned(), "off".to_owned()));
    }
    parameters.extend_from_slice(&endpoint.parameters);
    let mut url = ServerUrl::parse(&Endpoint { url: location.to_owned(), parameters, ..endpoint.clone() })?;
    url.user = url.take(&["user", "userName"]).or(url.user.take());
    url.password = url.take(&["password"]).or(url.password.take());
    url.database = url.take(&["databaseName", "database"]).or(url.database.take());
    if url.hosts.len() > 1 {
        return Err(Error::usage("a SQL Server URL names one host").with_hint("write its port after a colon"));
    }
    let (mut host, mut port) = url.hosts.pop().unwrap_or(("localhost".to_owned(), None));
    host = url.take(&["serverName"]).unwrap_or(host);
    if let Some(number) = url.take(&["portNumber", "port"]) {
        port = Some(number.parse().map_err(|_| Error::usage("portNumber must be a number up to 65535"))?);
    }
    if let Some((name, instance)) = host.clone().split_once('\\') {
        url.parameters.insert(0, ("instanceName".to_owned(), instance.to_owned()));
        host = name.to_owned();
    }
    url.hosts.push((host, port));
    Ok(url)
}

/// Reads `name=value;…`, where a value in braces may hold anything, and `}}` is a brace.
fn properties(mut rest: &str) -> Result<Vec<(String, String)>> {
    let malformed = || {
        Error::usage("the URL is malformed: each property must be name=value")
            .with_hint("put a value that holds a semicolon in braces, and double each closing brace in it")
    };
    let mut all = Vec::new();
    loop {
        rest = rest.trim_start_matches([';', ' ']);
        if rest.is_empty() {
            return Ok(all);
        }
        let (name, after) =
            rest.split_once('=').filter(|(name, _)| !name.contains(';')).ok_or_else(malformed)?;
        let mut value = String::new();
        if let Some(braced) = after.trim_start().strip_prefix('{') {
            rest = braced;
            loop {
                let (part, after) = rest.split_once('}').ok_or_else(malformed)?;
                value += part;
                rest = after;
                let Some(after) = after.strip_prefix('}') else { break };
                value.push('}');
                rest = after;
            }
            rest = rest.trim_start();
            (rest.is_empty() || rest.starts_with(';')).then_some(()).ok_or_else(malformed)?;
        } else {
            let (plain, after) = after.split_once(';').unwrap_or((after, ""));
            (value, rest) = (plain.trim().to_owned(), after);
        }
        all.push((name.trim().to_owned(), value));
    }
}

/// The same endpoint for Microsoft's JDBC driver, if it asks for a login or a feature that only that has.
pub fn for_driver(endpoint: &Endpoint) -> Result<Option<Endpoint>> {
    let url = parse(endpoint)?;
    let is_other_than = |name: &str, ours: &[&str]| {
        let value = url.clone().take(&[name]);
        value.is_some_and(|value| !ours.iter().any(|own| own.eq_ignore_ascii_case(&value)))
    };
    let is_needed = is_other_than("authentication", &["SqlPassword", "NotSpecified", "accessToken"])
        || is_other_than("integratedSecurity", &["false"])
        || is_other_than("columnEncryptionSetting", &["disabled"])
        || is_other_than("clientCertificate", &[]);
    if !is_needed {
        return Ok(None);
    }
    let ServerUrl { mut hosts, database, user, password, mut parameters, .. } = url;
    let (host, port) = hosts.remove(0);
    parameters.extend(database.map(|name| ("databaseName".to_owned(), name)));
    let is_ours = |(name, _): &&(String, String)| endpoint.connector_parameters().all(|(own, _)| own != name);
    parameters.extend(endpoint.parameters.iter().filter(is_ours).cloned());
    let location = port.map_or(host.clone(), |port| Address::Tcp { host, port }.to_string());
    let url = format!("driver:jdbc:sqlserver://{location}");
    Ok(Some(Endpoint { url, user, password, parameters, ..endpoint.clone() }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rowferry_testkit::mutated;

    use super::*;

    const URLS: &[&str] = &[
        r"jdbc:sqlserver://db\one:1433;databaseName=shop;user=ann;password={hunter;}}2};encrypt=true",
        "jdbc:jtds:sqlserver://db:1433/shop;instance=one;password=hunter2",
        "sqlserver://ann:hunter2@db/shop?authentication=ActiveDirectoryPassword",
    ];

    #[test]
    fn properties_may_be_in_braces() {
        let text =
            r"jdbc:sqlserver://db\sales:1444;Database=shop; user=ann;password={a;b}}c=};encrypt=false;";
        let mut url = parse(&Endpoint::new(text)).unwrap();
        assert_eq!(url.hosts, [("db".to_owned(), Some(1444))]);
        assert_eq!(url.take(&["instanceName"]).as_deref(), Some("sales"));
        assert_eq!([url.database, url.user, url.password].map(Option::unwrap), ["shop", "ann", "a;b}c="]);
        for text in ["jdbc:sqlserver://db;password={hunter2", "jdbc:sqlserver://db;hunter2;a=b"] {
            assert!(!parse(&Endpoint::new(text)).err().unwrap().to_string().contains("hunter2"));
        }
    }

    #[test]
    fn only_other_logins_go_to_the_driver() {
        let routed = |text: &str| for_driver(&Endpoint::new(text)).unwrap();
        assert!(routed("jdbc:sqlserver://db;authentication=SqlPassword;integratedSecurity=false").is_none());
        let endpoint =
            routed("sqlserver://id:key@db:1/shop?authentication=ActiveDirectoryServicePrincipal").unwrap();
        assert_eq!(endpoint.url, "driver:jdbc:sqlserver://db:1");
        assert_eq!(endpoint.parameter("databaseName"), Some("shop"));
        assert_eq!([endpoint.user, endpoint.password].map(Option::unwrap), ["id", "key"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn fuzz_an_error_quotes_no_password(url in mutated(URLS, r"[:/@?&=,;{}\[\]]|\}\}")) {
            let endpoint = Endpoint::new(&url);
            if let Err(error) = parse(&endpoint).and_then(|_| for_driver(&endpoint)) {
                prop_assert!(!error.to_string().contains("hunter"), "{error}");
            }
        }
    }
}
