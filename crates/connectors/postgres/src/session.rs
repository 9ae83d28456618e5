//! One connection, with every setting pinned that could change a value or end a long copy.

use std::collections::HashMap;

use rowferry_core::{Cancel, ColumnType, Error, ErrorKind, Result};
use rowferry_net::Address;
pub use rowferry_sql::text;
use rowferry_sql::{Dialect, Role, Row, Session, Spares};

use crate::catalog::Storage;
use crate::dialect::PostgresDialect;
use crate::protocol::{Connection, STARTED_AT};
use crate::settings::Settings;

const OLDEST_VERSION: u32 = 12;

/// Each setting, with the first version that has it.
const PINNED: [(u32, &str); 15] = [
    (0, "DateStyle = ISO"),
    (0, "IntervalStyle = postgres"),
    (0, "TimeZone = 'UTC'"),
    (0, "extra_float_digits = 3"),
    (0, "bytea_output = hex"),
    (0, "standard_conforming_strings = on"),
    (0, "array_nulls = on"),
    (0, "xmloption = content"),
    (0, "client_min_messages = error"),
    (0, "synchronize_seqscans = off"),
    (0, "lock_timeout = '30s'"),
    (0, "statement_timeout = 0"),
    (0, "idle_in_transaction_session_timeout = 0"),
    (14, "idle_session_timeout = 0"),
    (17, "transaction_timeout = 0"),
];

pub struct Postgres {
    pub connection: Connection,
    /// Settings that lead to this very server, whichever others the URL lists.
    pub settings: Settings,
    pub cancel: Cancel,
    pub spares: Spares<Self>,
    /// Of the tables that have been looked up, by quoted name.
    pub storage: HashMap<String, Storage>,
    /// By id and modifier.
    pub types: HashMap<(u32, i32), ColumnType>,
    /// The tables that the open transaction has locked, quoted.
    pub locked: Vec<String>,
    /// Whether the open transaction keeps one snapshot, with its table locked.
    pub has_lasting_snapshot: bool,
    /// The statements by which it came to share another session's snapshot.
    pub joined_by: Option<String>,
    /// Whether any column seen so far has a domain's checks on it.
    pub has_seen_domain: bool,
}

impl Postgres {
    fn open_at(settings: &Settings, address: &Address, role: Role, cancel: &Cancel) -> Result<Self> {
        let mut connection = Connection::open(settings, address, cancel)?;
        let version = connection.major_version;
        if version < OLDEST_VERSION {
            return Err(Error::usage(format!(
                "PostgreSQL {version} is not supported; {OLDEST_VERSION} or later is needed"
            )));
        }
        let pinned = PINNED.iter().filter(|(since, _)| version >= *since);
        let mut setup: String = pinned.map(|(_, setting)| format!("SET {setting};")).collect();
        if role == Role::Sink {
            // Compiling a merge of many columns takes longer than running it.
            setup += "SET jit = off;";
            setup += &raise_size("maintenance_work_mem", "256MB");
            setup += &raise_size("work_mem", "64MB");
            // Workers cost more than they save on the indexes of a smaller table.
            setup += &raise_size("min_parallel_table_scan_size", "32MB");
        }
        if version >= 14 {
            // Otherwise a killed run's index build would go on, and hold its locks. Other systems refuse the setting.
            setup += "SELECT set_config('client_connection_check_interval', '1s', false) WHERE version() LIKE '%linux%';";
        }
        if let Some(path) = &settings.search_path {
            setup += &format!("SELECT set_config('search_path', {}, false);", PostgresDialect.literal(path));
        }
        setup += &format!("SELECT pg_is_in_recovery(), {STARTED_AT}");
        let server = connection.results(&setup)?.pop().unwrap_or_default().concat();
        connection.watch(settings, text(&server, 1).to_owned(), cancel);
        let is_standby = is_true(&server, 0);
        if settings.wants_standby.is_some_and(|wanted| wanted != is_standby) {
            return Err(Error::connection(format!(
                "{address} is {}",
                if is_standby { "a standby" } else { "not a standby" }
            )));
        }
        let mut settings = settings.clone();
        settings.addresses = vec![address.clone()];
        Ok(Self {
            connection,
            spares: Spares::new(&settings, role, cancel),
            settings,
            cancel: cancel.clone(),
            storage: HashMap::new(),
            types: HashMap::new(),
            locked: Vec::new(),
            has_lasting_snapshot: false,
            joined_by: None,
            has_seen_domain: false,
        })
    }

    /// The rows of each of `N` queries, sent at once.
    pub fn results<const N: usize>(&mut self, queries: &str) -> Result<[Vec<Row>; N]> {
        self.connection.results(queries)?.try_into().map_err(|_| crate::protocol::malformed())
    }

    /// The one row of a query that always has one.
    pub fn row(&mut self, query: &str) -> Result<Row> {
        self.query(query)?.pop().ok_or_else(crate::protocol::malformed)
    }
}

fn raise_size(setting: &str, size: &str) -> String {
    format!(
        "SELECT set_config('{setting}', '{size}', false) \
         WHERE pg_size_bytes(current_setting('{setting}')) < pg_size_bytes('{size}');"
    )
}

impl Session for Postgres {
    type Settings = Settings;
    type Dialect = PostgresDialect;

    fn open(settings: &Settings, role: Role, cancel: &Cancel) -> Result<Self> {
        let mut outcome = Err(Error::connection("no host is named"));
        for address in &settings.addresses {
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Connection) {
                outcome = Self::open_at(settings, address, role, cancel);
            }
        }
        outcome
    }

    fn dialect(&self) -> &PostgresDialect {
        &PostgresDialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.query(statement).map(drop)
    }

    fn execute_all(&mut self, statements: &[&str]) -> Result<()> {
        self.execute(&statements.join(";\n"))
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.cancel.check()?;
        let results = self.connection.results(query);
        Ok(results.or_else(|error| self.cancel.check().and(Err(error)))?.pop().unwrap_or_default())
    }
}

pub fn is_true(row: &Row, position: usize) -> bool {
    text(row, position) == "t"
}

/// A cell as a number; NULL is zero.
pub fn number<T: std::str::FromStr + Default>(row: &Row, position: usize) -> T {
    text(row, position).parse().unwrap_or_default()
}
