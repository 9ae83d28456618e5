//! Each type of datasource, with the parameters that it may have.

use rowferry_core::{Endpoint, Error, Result};
use rowferry_net::ServerUrl;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Server,
    Bucket,
    Disk,
    /// It runs a program or a driver, or its URL is not understood here.
    Restricted,
}

/// A list holds names with blanks between them; one that ends in a dot stands for all that start so.
pub struct Connector {
    pub name: &'static str,
    pub label: &'static str,
    prefixes: &'static str,
    /// Those of its prefixes whose URLs are restricted, whatever its reach.
    restricted_prefixes: &'static str,
    pub example: &'static str,
    pub reach: Reach,
    /// For a server: as its connector does.
    pub parse: fn(&Endpoint) -> Result<ServerUrl>,
    pub is_source: bool,
    pub is_sink: bool,
    pub parameters: &'static str,
    pub file_parameters: &'static str,
    pub url_parameters: &'static str,
    /// A switch that the server turns on.
    pub imposed: Option<&'static str>,
}

const fn new(
    name: &'static str,
    label: &'static str,
    prefixes: &'static str,
    example: &'static str,
) -> Connector {
    Connector {
        name,
        label,
        prefixes,
        restricted_prefixes: "",
        example,
        reach: Reach::Restricted,
        parse: ServerUrl::parse,
        is_source: true,
        is_sink: true,
        parameters: "",
        file_parameters: "",
        url_parameters: "",
        imposed: None,
    }
}

const fn mysql(named: Connector) -> Connector {
    Connector {
        reach: Reach::Server,
        parameters: "ssl-mode sslMode ssl-passphrase ssl-verify-server-cert useSSL requireSSL verifyServerCertificate \
            trustServerCertificate disableSslHostnameVerification connect-timeout connectTimeout get-server-public-key \
            allowPublicKeyRetrieval enable-cleartext-plugin allowCleartextPasswords local-infile allowLoadLocalInfile \
            allowLocalInfile sessionVariables charset characterEncoding useUnicode serverTimezone useCursorFetch \
            rewriteBatchedStatements",
        file_parameters: "ssl-ca serverSslCert ssl-cert ssl-key ssl-crl server-public-key-path serverRSAPublicKeyFile",
        ..named
    }
}

const fn mongodb(named: Connector) -> Connector {
    Connector {
        reach: Reach::Server,
        parameters: "authSource replicaSet directConnection tls ssl tlsAllowInvalidCertificates tlsInsecure \
            tlsCertificateKeyFilePassword readPreference readPreferenceTags readConcernLevel maxStalenessSeconds w journal \
            wtimeoutMS retryWrites retryReads compressors appName connectTimeoutMS serverSelectionTimeoutMS maxPoolSize",
        file_parameters: "tlsCAFile tlsCertificateKeyFile",
        ..named
    }
}

const fn sql_server(named: Connector) -> Connector {
    Connector {
        #[cfg(feature = "sqlserver")]
        reach: Reach::Server,
        #[cfg(feature = "sqlserver")]
        parse: rowferry_sqlserver::parse_url,
        parameters: "encrypt ssl sslProtocol trustServerCertificate hostNameInCertificate instanceName instance \
            applicationIntent applicationName appName loginTimeout accessToken sendStringParametersAsUnicode \
            responseBuffering selectMethod packetSize",
        file_parameters: "trustStore serverCertificate",
        ..named
    }
}

macro_rules! file_parameters {
    () => {
        "format format. file.format file.compression file.maxBytes columns.types encoding date.order decimal.mark \
         compression"
    };
}

pub const CONNECTORS: &[Connector] = &[
    Connector {
        reach: Reach::Server,
        parameters: "sslmode ssl sslfactory sslpassword channel_binding channelBinding connect_timeout connectTimeout \
            loginTimeout target_session_attrs targetServerType application_name ApplicationName options search_path \
            currentSchema dbname client_encoding defaultRowFetchSize reWriteBatchedInserts stringtype",
        file_parameters: "sslrootcert sslcrl sslcert sslkey",
        ..new(
            "postgres",
            "PostgreSQL",
            "postgres:// postgresql:// jdbc:postgresql://",
            "postgres://db:5432/shop",
        )
    },
    mysql(new("mysql", "MySQL", "mysql:// jdbc:mysql://", "mysql://db:3306/shop")),
    mysql(new("oceanbase", "OceanBase", "oceanbase:// jdbc:oceanbase://", "oceanbase://db:2881/shop")),
    mysql(new("mariadb", "MariaDB", "mariadb:// jdbc:mariadb://", "mariadb://db:3306/shop")),
    Connector {
        reach: Reach::Disk,
        parameters: "mode immutable busy_timeout",
        imposed: Some("rowferry.one_file"),
        ..new("sqlite", "SQLite", "sqlite: jdbc:sqlite:", "sqlite:/data/shop.db")
    },
    mongodb(new("mongodb", "MongoDB", "mongodb://", "mongodb://db:27017/shop")),
    mongodb(new("mongodb+srv", "MongoDB by SRV", "mongodb+srv://", "mongodb+srv://cluster.example/shop")),
    Connector {
        reach: Reach::Server,
        is_source: false,
        parameters: "topic topic.prefix topic.create topic.partitions topic.replicas topic.config. partition key format \
            schemas.enable decimal.handling.mode tombstones.on.delete acks enable.idempotence compression.type linger.ms \
            batch.size buffer.memory message.max.bytes max.request.size max.block.ms delivery.timeout.ms retries client.id \
            security.protocol sasl.mechanism sasl.username sasl.password sasl.jaas.config ssl.key.password \
            ssl.keystore.password ssl.endpoint.identification.algorithm schema.registry.user schema.registry.password",
        file_parameters: "ssl.ca.location ssl.certificate.location ssl.key.location ssl.keystore.location \
            ssl.truststore.location schema.registry.ssl.ca.location",
        url_parameters: "schema.registry.url",
        ..new("kafka", "Kafka", "kafka://", "kafka://broker:9092")
    },
    Connector {
        reach: Reach::Bucket,
        parameters: concat!(
            "accessKey secretKey secure-connection keyFileName csv. row. ",
            file_parameters!()
        ),
        // In this form the keys must be given, and those of the machine are never asked for.
        imposed: Some("s3.serverInUrl"),
        ..new("s3", "S3", "s3://", "s3://s3.eu-west-3.amazonaws.com/bucket/exports/")
    },
    Connector {
        reach: Reach::Disk,
        parameters: file_parameters!(),
        ..new("file", "Files", "file: /", "file:///data/exports/")
    },
    Connector { reach: Reach::Disk, ..new("trail", "Trail", "trail:", "trail:/data/dirdat/aa") },
    sql_server(new(
        "sqlserver",
        "SQL Server",
        "sqlserver:// jdbc:sqlserver://",
        "jdbc:sqlserver://db:1433;databaseName=shop",
    )),
    sql_server(new(
        "jtds-sqlserver",
        "SQL Server by jTDS",
        "jdbc:jtds:sqlserver://",
        "jdbc:jtds:sqlserver://db:1433/shop",
    )),
    Connector {
        reach: Reach::Server,
        // These may hold a descriptor, which can name files and programs.
        restricted_prefixes: "jdbc:oracle: jdbc:oceanbase:oracle:",
        parameters: "sid protocol currentSchema wallet_password",
        file_parameters: "wallet_location",
        ..new("oracle", "Oracle", "oracle:// jdbc:oracle: jdbc:oceanbase:oracle:", "oracle://db:1521/shop")
    },
    Connector {
        reach: Reach::Server,
        parameters: "account db database schema warehouse role stage authenticator token private_key_file_pwd \
            private_key_pwd",
        file_parameters: "private_key_file",
        ..new("snowflake", "Snowflake", "snowflake:// jdbc:snowflake:", "snowflake://account/shop")
    },
    new("db2", "Db2", "jdbc:db2:", "jdbc:db2://db:50000/shop"),
    new("db2-as400", "Db2 for i", "jdbc:as400:", "jdbc:as400://db/shop"),
    Connector { is_sink: false, ..new("denodo", "Denodo", "jdbc:vdb:", "jdbc:vdb://db:9999/shop") },
    new("hsqldb", "HSQLDB", "jdbc:hsqldb:", "jdbc:hsqldb:hsql://db/shop"),
    new("cubrid", "CUBRID", "jdbc:cubrid:", "jdbc:cubrid:db:33000:shop:::"),
    new("netezza", "Netezza", "jdbc:netezza:", "jdbc:netezza://db:5480/shop"),
    new("jdbc", "JDBC", "jdbc: driver:jdbc:", "jdbc:h2:tcp://db/shop"),
    Connector { is_source: false, ..new("handler", "Handler", "handler: java:", "handler:/opt/bin/publish") },
];

impl Connector {
    pub fn named(name: &str) -> Result<&'static Self> {
        CONNECTORS.iter().find(|own| own.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<_> = CONNECTORS.iter().map(|own| own.name).collect();
            Error::usage("connectorType is unknown").with_hint(format!("it is one of {}", names.join(", ")))
        })
    }

    pub fn reach_by(&self, prefix: &str) -> Reach {
        if lists(self.restricted_prefixes, prefix) { Reach::Restricted } else { self.reach }
    }

    pub fn prefix_of(&self, url: &str) -> Option<&'static str> {
        self.prefixes.split(' ').find(|prefix| url.starts_with(prefix))
    }
}

/// The start of each kind of URL that a datasource can have.
pub fn url_prefixes() -> impl Iterator<Item = &'static str> {
    CONNECTORS.iter().flat_map(|connector| connector.prefixes.split(' '))
}

pub fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace()
        .any(|own| own.eq_ignore_ascii_case(name) || own.ends_with('.') && name.starts_with(own))
}

/// The other mechanisms of MongoDB and of SQL Server would sign in as the machine.
pub fn is_login(name: &str, value: &str) -> bool {
    const MECHANISMS: &str = "SCRAM-SHA-1 SCRAM-SHA-256 MONGODB-X509 PLAIN";
    matches!(name, "user" | "password")
        || name == "authMechanism" && lists(MECHANISMS, value)
        || name == "authentication" && lists("SqlPassword NotSpecified accessToken", value)
}
