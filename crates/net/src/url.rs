use percent_encoding::percent_decode_str;
use rowferry_core::{Endpoint, Error, Result};

/// `[jdbc:]scheme://[user[:password]@][host[:port][,…]][/database][?name=value&…]`, taken apart.
///
/// Has no `Debug`, and its errors quote nothing, since any part of a mistyped URL may be a password.
#[derive(Clone, Default)]
pub struct ServerUrl {
    pub is_jdbc: bool,
    /// Whether the hosts are as another machine sees them, so that no socket of this one is a default.
    pub is_tunnelled: bool,
    pub hosts: Vec<(String, Option<u16>)>,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// The URL's parameters and then the endpoint's, without `user` and `password`.
    pub parameters: Vec<(String, String)>,
}

impl ServerUrl {
    pub fn parse(endpoint: &Endpoint) -> Result<Self> {
        let (scheme, rest) =
            endpoint.url.trim().split_once(':').ok_or_else(|| malformed("it has no scheme"))?;
        let is_jdbc = scheme.eq_ignore_ascii_case("jdbc");
        let (location, query) = split_query(match rest.split_once("//") {
            Some((subscheme, location)) if !subscheme.contains(['?', '@']) => location,
            _ => return Err(malformed("\"//\" must follow the scheme")),
        });
        // The last `@` ends the login, so that a password may hold any character unescaped.
        let (login, location) = location.rsplit_once('@').unwrap_or(("", location));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
        let mut url = Self {
            is_jdbc,
            is_tunnelled: endpoint.tunnel.is_some(),
            hosts: hosts.split(',').filter(|host| !host.is_empty()).map(parse_host).collect::<Result<_>>()?,
            database: non_empty(decode(database.trim_end_matches('?'))?),
            user: non_empty(decode(user)?).or_else(|| endpoint.user.clone()),
            password: non_empty(decode(password)?).or_else(|| endpoint.password.clone()),
            parameters: Vec::new(),
        };
        if url.database.as_ref().is_some_and(|database| database.contains(['=', ';'])) {
            return Err(malformed("its parameters must follow a \"?\""));
        }
        let written = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((decode(name)?, decode(value)?))
        });
        for parameter in written.chain(endpoint.connector_parameters().cloned().map(Ok)) {
            match parameter? {
                (name, value) if name == "user" => url.user = Some(value),
                (name, value) if name == "password" => url.password = Some(value),
                parameter => url.parameters.push(parameter),
            }
        }
        Ok(url)
    }

    /// Removes every parameter with one of these names, in any letter case, and returns the last one's value.
    pub fn take(&mut self, names: &[&str]) -> Option<String> {
        let is_named =
            |(key, _): &mut (String, String)| names.iter().any(|name| key.eq_ignore_ascii_case(name));
        self.parameters.extract_if(.., is_named).last().map(|(_, value)| value)
    }

    /// Refuses the parameters that nothing took, since a misspelt `sslmode` must not pass. A JDBC URL may
    /// carry any of its driver's tuning parameters, so there only those that speak of TLS or of us are refused.
    pub fn refuse_unknown_parameters(&self) -> Result<()> {
        let matters =
            |name: &str| ["ssl", "tls", "rowferry."].iter().any(|word| name.to_lowercase().contains(word));
        match self.parameters.iter().find(|(name, _)| !self.is_jdbc || matters(name)) {
            Some((name, value)) if !value.is_empty() => {
                Err(Error::usage(format!("the connection parameter {name} is not supported"))
                    .with_hint("docs/connections.md lists the parameters"))
            }
            Some(_) => Err(malformed("a parameter has no value")),
            None => Ok(()),
        }
    }
}

/// The query starts at the first `?name=`; any other `?` belongs to a password.
fn split_query(text: &str) -> (&str, &str) {
    let starts_query = |rest: &str| {
        let name_length = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c));
        name_length.is_some_and(|length| length > 0 && rest[length..].starts_with('='))
    };
    // After `user:` and before any `/`, such a `?` is still in the password if an `@` follows.
    let is_in_password = |before: &str, rest: &str| {
        let has_no_port = |(_, port): (&str, &str)| port.parse::<u16>().is_err();
        !before.contains(['/', '@', '['])
            && before.rsplit_once(':').is_some_and(has_no_port)
            && rest.contains('@')
    };
    let mut splits = text.match_indices('?').map(|(position, _)| (&text[..position], &text[position + 1..]));
    splits.find(|(before, rest)| starts_query(rest) && !is_in_password(before, rest)).unwrap_or((text, ""))
}

fn parse_host(text: &str) -> Result<(String, Option<u16>)> {
    let (host, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => text.split_once(':').unwrap_or((text, "")),
    };
    let port = (!port.is_empty()).then(|| port.parse()).transpose();
    Ok((decode(host)?, port.map_err(|_| malformed("its port is not a number up to 65535"))?))
}

fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| malformed("a % escape is not UTF-8; write a literal % as %25"))?.into_owned())
}

fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

fn malformed(why: &str) -> Error {
    Error::usage(format!("the URL is malformed: {why}"))
        .with_hint("write scheme://user:password@host:port/database?name=value")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rowferry_testkit::mutated;

    use super::*;

    const URLS: &[&str] = &[
        "postgres://ann:hunter%32@[::1]:5433,db/shop?sslmode=require&options=-c%20a%3Db",
        "jdbc:mysql://db:3306/shop?user=ann@corp&password=hunter2",
    ];

    fn parse(url: &str) -> Result<ServerUrl> {
        ServerUrl::parse(&Endpoint::new(url))
    }

    #[test]
    fn a_password_may_hold_reserved_characters() {
        for (written, password) in [("p@s/s?w#:d", "p@s/s?w#:d"), ("a%2Fb%25", "a/b%"), ("x?y=z", "x?y=z")] {
            let mut url =
                parse(&format!("postgres://ann:{written}@[::1]:5433/shop?sslmode=require")).unwrap();
            assert_eq!(url.password.as_deref(), Some(password));
            assert_eq!(url.hosts, [("::1".to_owned(), Some(5433))]);
            assert_eq!(url.database.as_deref(), Some("shop"));
            assert_eq!(url.take(&["sslMode"]).as_deref(), Some("require"));
        }
    }

    #[test]
    fn parameters_beat_the_plain_login() {
        let endpoint = Endpoint {
            user: Some("plain".into()),
            password: Some("plain".into()),
            ..Endpoint::new("jdbc:mysql://db:3306/shop?user=ann@corp&useCursorFetch=true")
        };
        let url = ServerUrl::parse(&endpoint).unwrap();
        assert_eq!((url.user.as_deref(), url.password.as_deref()), (Some("ann@corp"), Some("plain")));
        assert!(url.refuse_unknown_parameters().is_ok());
    }

    #[test]
    fn errors_quote_nothing() {
        for url in
            ["postgres://ann:hunter2/shop", "postgres:ann:hunter2@db", "mysql://db/shop;password=hunter2"]
        {
            assert!(!parse(url).err().unwrap().to_string().contains("hunter2"));
        }
        assert!(parse("postgres://db/shop?sslmod=require").unwrap().refuse_unknown_parameters().is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(1000))]

        #[test]
        fn fuzz_an_error_quotes_nothing(url in mutated(URLS, r"[:/@?&=,;%\[\]]|%ff|//")) {
            if let Err(error) = parse(&url) {
                prop_assert!(!error.to_string().contains("hunter"), "{error}");
            }
        }
    }
}
