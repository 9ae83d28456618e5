//! The one place that turns a URL or a path into a connector.

use std::path::Path;

use rowferry_core::{Cancel, Endpoint, Error, Result, Sink, Source};

use crate::secrets;

type Open<T> = fn(&Endpoint, &Cancel) -> Result<Box<T>>;
type Openers = (Open<dyn Source>, Open<dyn Sink>);

pub struct Connector {
    /// The cargo feature that builds it.
    feature: &'static str,
    prefixes: &'static [&'static str],
    openers: Option<Openers>,
}

macro_rules! connector {
    ($feature:literal, $library:ident, $prefixes:expr) => {{
        #[cfg(feature = $feature)]
        let openers: Option<Openers> = Some(($library::open_source, $library::open_sink));
        #[cfg(not(feature = $feature))]
        let openers = None;
        Connector { feature: $feature, prefixes: &$prefixes, openers }
    }};
}

const FILES: Connector = connector!("files", rowferry_files, ["file:"]);
const MONGODB: Connector = connector!("mongodb", rowferry_mongodb, ["mongodb://", "mongodb+srv://"]);
const HANDLER: Connector = connector!("handler", rowferry_handler, ["handler:", "java:"]);
const KAFKA: Connector = connector!("kafka", rowferry_kafka, ["kafka://"]);
const SQL_SERVER: Connector =
    connector!("sqlserver", rowferry_sqlserver, ["sqlserver://", "jdbc:sqlserver:", "jdbc:jtds:sqlserver:"]);
/// It comes after the connectors that take some of its URLs, unless `driver:` is put in front.
const JDBC: Connector = connector!("jdbc", rowferry_jdbc, ["jdbc:", "driver:jdbc:"]);
const ORACLE: Connector =
    connector!("oracle", rowferry_oracle, ["oracle://", "jdbc:oracle:", "jdbc:oceanbase:oracle:"]);
const CONNECTORS: &[Connector] = &[
    connector!("postgres", rowferry_postgres, ["postgres://", "postgresql://", "jdbc:postgresql:"]),
    connector!("mysql", rowferry_mysql, ["mysql://", "mariadb://", "jdbc:mysql:", "jdbc:mariadb:"]),
    // OceanBase's MySQL tenants. Its Oracle tenants are `jdbc:oceanbase:oracle:`.
    connector!("mysql", rowferry_mysql, ["oceanbase://", "jdbc:oceanbase://"]),
    connector!("sqlite", rowferry_sqlite, ["sqlite:", "jdbc:sqlite:"]),
    connector!("s3", rowferry_files, ["s3://"]),
    connector!("snowflake", rowferry_snowflake, ["snowflake://", "jdbc:snowflake://"]),
    SQL_SERVER,
    MONGODB,
    KAFKA,
    ORACLE,
    JDBC,
    Connector {
        feature: "trail",
        prefixes: &[rowferry_trail::SCHEME],
        openers: Some((rowferry_trail::open_source, rowferry_trail::open_sink)),
    },
    FILES,
    HANDLER,
];

impl Connector {
    pub fn is_files(&self) -> bool {
        self.feature == FILES.feature || self.is_s3()
    }

    pub fn is_s3(&self) -> bool {
        self.feature == "s3"
    }

    pub fn is_mongodb(&self) -> bool {
        self.feature == MONGODB.feature
    }

    pub fn is_sql_server(&self) -> bool {
        self.feature == SQL_SERVER.feature
    }

    pub fn is_kafka(&self) -> bool {
        self.feature == KAFKA.feature
    }

    pub fn prefix(&self) -> &str {
        self.prefixes[0]
    }

    pub fn is_handler(&self) -> bool {
        self.feature == HANDLER.feature
    }

    pub fn is_jdbc(&self) -> bool {
        self.feature == JDBC.feature
    }

    /// Whether it may go through a JDBC driver.
    pub fn takes_driver(&self) -> bool {
        self.is_jdbc() || self.feature == ORACLE.feature
    }

    pub fn is_server(&self) -> bool {
        self.prefixes[0].ends_with("//") || self.is_jdbc()
    }

    /// Whether it keeps a pipeline's state and lock itself, and can end the session of a writer that hangs.
    #[cfg(feature = "temporal")]
    pub fn can_be_taken_over(&self) -> bool {
        matches!(self.feature, "postgres" | "mysql")
    }

    fn openers(&self) -> Result<Openers> {
        self.openers.ok_or_else(|| {
            Error::usage(format!("the {} connector was left out of this build", self.feature))
                .with_hint(format!("build Rowferry with the cargo feature \"{}\"", self.feature))
        })
    }
}

pub struct Registry;

impl rowferry_engine::Connectors for Registry {
    fn source(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Source>> {
        let endpoint = &routed(endpoint)?;
        let source = find(&endpoint.url)?.openers()?.0(endpoint, cancel)?;
        let honoured = source.value_options();
        let is_ignored =
            |(name, _): &(&str, &str)| endpoint.parameter(name).is_some() && !honoured.contains(name);
        match Endpoint::VALUE_OPTIONS.into_iter().find(is_ignored) {
            Some((_, flag)) => {
                let engine = source.traits().engine;
                Err(Error::usage(format!("{flag} would have no effect on this source of the kind {engine}"))
                    .with_hint("leave it out"))
            }
            None => Ok(source),
        }
    }

    fn sink(&self, endpoint: &Endpoint, cancel: &Cancel) -> Result<Box<dyn Sink>> {
        let endpoint = &routed(endpoint)?;
        find(&endpoint.url)?.openers()?.1(endpoint, cancel)
    }
}

/// The endpoint as it is opened: some logins to SQL Server are left to its JDBC driver.
pub fn routed(endpoint: &Endpoint) -> Result<Endpoint> {
    #[cfg(feature = "sqlserver")]
    if find(&endpoint.url)?.is_sql_server()
        && let Some(driven) = rowferry_sqlserver::for_driver(endpoint)?
    {
        return Ok(driven);
    }
    Ok(endpoint.clone())
}

pub fn find(url: &str) -> Result<&'static Connector> {
    let lowered = url.trim().to_ascii_lowercase();
    let named = |connector: &&Connector| connector.prefixes.iter().any(|prefix| lowered.starts_with(prefix));
    match CONNECTORS.iter().find(named) {
        Some(connector) => Ok(connector),
        None if is_path(&lowered) => Ok(&FILES),
        None => Err(unsupported(&lowered)),
    }
}

/// Whether a sink at this URL writes to standard output, which can then carry nothing else.
pub fn is_standard_output(url: &str) -> bool {
    #[cfg(feature = "files")]
    let is_output = rowferry_files::is_standard_output;
    #[cfg(not(feature = "files"))]
    let is_output = |_| false;
    is_output(url)
}

/// Whether this source is a file, a pattern or a stream. A folder is a database, whose files are its tables.
pub fn is_one_file(url: &str) -> bool {
    #[cfg(feature = "files")]
    let is_one_table = rowferry_files::is_one_source_table;
    #[cfg(not(feature = "files"))]
    let is_one_table = |_| true;
    find(url).is_ok_and(Connector::is_files) && is_one_table(url)
}

/// Makes a relative path, by itself or in a URL, start from the folder.
pub fn relative_to(folder: &Path, url: &str) -> Result<String> {
    if let (true, Some((scheme, command))) = (find(url)?.is_handler(), url.split_once(':')) {
        return Ok(format!(
            "{scheme}:-C {} {command}",
            word(&Path::new(".").join(folder).to_string_lossy())?
        ));
    }
    let mut start = 0;
    for scheme in ["jdbc:", "sqlite:", "trail:", "file:", "//localhost/", "//"] {
        let matches = url[start..].get(..scheme.len()).is_some_and(|text| text.eq_ignore_ascii_case(scheme));
        start += if matches && (start > 0 || !scheme.starts_with('/')) { scheme.len() } else { 0 };
    }
    let (scheme, path) = url.split_at(start);
    let is_fixed =
        path.starts_with('/') || scheme.ends_with("localhost/") || matches!(path, "" | "-" | ":memory:");
    if find(url)?.is_server() || is_fixed || folder.as_os_str().is_empty() {
        return Ok(url.to_owned());
    }
    let folder = Path::new(".").join(folder).to_string_lossy().into_owned();
    let has_escapes = scheme.to_ascii_lowercase().contains("file:");
    Ok(format!("{scheme}{}/{path}", if has_escapes { folder.replace('%', "%25") } else { folder }))
}

/// The text as one word of a handler's command.
pub fn word(text: &str) -> Result<String> {
    shlex::try_quote(text).map(Into::into).map_err(|_| Error::usage("a handler's command cannot hold a NUL"))
}

fn prefixes() -> impl Iterator<Item = &'static str> {
    CONNECTORS.iter().flat_map(|connector| connector.prefixes).copied()
}

/// A mistyped URL must not pass for a path: its password would end up in a file's name or a message.
fn is_path(text: &str) -> bool {
    const CONNECTION_KEYWORDS: [&str; 7] =
        ["host=", "hostaddr=", "port=", "dbname=", "user=", "service=", "server="];
    if ["/", "./", "../"].iter().any(|start| text.starts_with(start)) {
        return !text.contains("://");
    }
    let first_part = text.split('/').next().unwrap_or_default();
    let has_scheme = first_part.split_once(':').is_some_and(|(before, after)| {
        let is_digit = |character: char| character.is_ascii_digit();
        let is_time_of_day = before.ends_with(is_digit) && after.starts_with(is_digit);
        !is_time_of_day
    });
    let lacks_colon =
        prefixes().any(|prefix| prefix.ends_with("//") && text.starts_with(&prefix.replace(':', "")));
    let has_keywords = CONNECTION_KEYWORDS.iter().any(|keyword| text.starts_with(keyword));
    !(text.is_empty() || has_scheme || lacks_colon || has_keywords || secrets::may_hold_secret(text))
}

fn unsupported(text: &str) -> Error {
    let is_word =
        |word: &&str| word.chars().all(|character| character.is_ascii_alphanumeric() || character == '+');
    let scheme =
        text.split_once("://").map(|(word, _)| word).filter(is_word).map(|word| format!("{word}://"));
    let message = match scheme {
        Some(scheme) => format!("the scheme {scheme} is not supported"),
        None if text.is_empty() => "the URL or path is empty".to_owned(),
        None => "this is neither a supported URL nor a plain path".to_owned(),
    };
    Error::usage(message).with_hint(format!(
        "a URL starts with one of {}; put ./ before a file's name that looks like a URL",
        prefixes().collect::<Vec<_>>().join(" ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_finds_its_connector() {
        let cases: [(&str, &[&str]); 5] = [
            ("jdbc", &["jdbc:h2:./shop", "driver:jdbc:postgresql://db/shop"]),
            ("postgres", &["postgres://db/shop", "PostgreSQL:///shop", " jdbc:postgresql:shop"]),
            (
                "mysql",
                &[
                    "mysql://db/shop",
                    "mariadb://db/shop",
                    "jdbc:mysql://db",
                    "jdbc:mariadb://db",
                    "jdbc:oceanbase://db",
                ],
            ),
            ("sqlite", &["sqlite:shop.db", "jdbc:sqlite:/data/shop.db"]),
            ("files", &["-", "a.csv", "file:///a.csv", "./a:b@c.csv", "year=2020/a.csv", "at-10:30.csv"]),
        ];
        for (feature, urls) in cases {
            for url in urls {
                assert_eq!(find(url).unwrap().feature, feature, "{url}");
            }
        }
    }

    #[cfg(feature = "server")]
    #[test]
    fn the_server_knows_each_prefix() {
        for prefix in prefixes() {
            let is_same = |known: &str| known.trim_end_matches('/') == prefix.trim_end_matches('/');
            assert!(rowferry_server::url_prefixes().any(is_same), "the server's confinement lacks {prefix}");
        }
    }

    #[test]
    fn a_mistyped_url_is_no_file_and_is_not_echoed() {
        for url in [
            "postgress://ann:hunter2@db/shop",
            "postgres:/hunter2",
            "postgres//ann:hunter2@db/shop",
            "postgres//db/hunter2",
            "hunter2:hunter2@db/shop",
            "ann1:2hunter2@db/shop",
            "host=db dbname=hunter2",
            "sslmode=require password = hunter2",
            "sqlite3:hunter2.db",
            "oracle:thin:ann/hunter2@db:1521:orcl",
            "",
        ] {
            let message = find(url).err().unwrap_or_else(|| panic!("{url} was accepted")).to_string();
            assert!(message.contains("postgres:// ") && !message.contains("hunter2"), "{message}");
        }
        assert!(find("redis+tls://db/shop").err().unwrap().message().contains("redis+tls://"));
    }

    #[test]
    fn only_relative_paths_start_from_the_folder() {
        let moved = |url| relative_to(Path::new("/5%"), url).unwrap();
        assert_eq!(["a.csv", "out/", "file:a.csv"].map(moved), ["/5%/a.csv", "/5%/out/", "file:/5%25/a.csv"]);
        assert_eq!(moved("jdbc:sqlite:a.db?mode=ro"), "jdbc:sqlite:/5%/a.db?mode=ro");
        for fixed in ["-", "/a.csv", "file:///a", "file://localhost/a", "sqlite:///a", "jdbc:postgresql:shop"]
        {
            assert_eq!(moved(fixed), fixed);
        }
    }

    #[test]
    fn a_file_that_is_named_like_the_pipe_is_not_standard_output() {
        assert!(!is_standard_output("file:-") && !is_standard_output("./-"));
    }

    #[test]
    fn a_connector_that_is_not_built_is_named() {
        let error = Connector { openers: None, ..FILES }.openers().unwrap_err();
        assert_eq!(error.message(), "the files connector was left out of this build");
    }
}
