//! What one server is, and the session settings that make every server behave alike.

use std::collections::HashMap;
use std::sync::Arc;

use rowferry_core::Result;
use rowferry_sql::Role;

use crate::oceanbase;
use crate::protocol::{Connection, text};

/// Settings that every server has. The timeouts are at their largest, since either end may wait for the other.
const COMMON_SETTINGS: &str = "NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, completion_type = 0, \
    sql_select_limit = 9223372036854775807, sql_big_selects = 1, sql_safe_updates = 0, sql_auto_is_null = 0, \
    sql_buffer_result = 0, sql_notes = 1, sql_quote_show_create = 1, unique_checks = 1, \
    wait_timeout = 2147483, net_read_timeout = 2147483, net_write_timeout = 2147483, lock_wait_timeout = 30";

/// Settings that only some servers have.
const OPTIONAL_SETTINGS: [(&str, &str); 9] = [
    ("max_execution_time", "0"),
    ("max_statement_time", "0"),
    ("idle_transaction_timeout", "0"),
    ("idle_readonly_transaction_timeout", "0"),
    ("idle_write_transaction_timeout", "0"),
    ("information_schema_stats_expiry", "0"),
    ("note_verbosity", "basic"),
    ("transaction_isolation", "REPEATABLE-READ"),
    ("tx_isolation", "REPEATABLE-READ"),
];

/// Together these tell servers apart, even clones that share one of them.
const IDENTITY: [&str; 5] = ["server_uuid", "server_uid", "hostname", "port", "datadir"];
const OTHER_FACTS: [&str; 13] = [
    "version",
    "pseudo_thread_id",
    "server_id",
    "lower_case_table_names",
    "innodb_native_foreign_keys",
    "sql_mode",
    "max_allowed_packet",
    "local_infile",
    "explicit_defaults_for_timestamp",
    "log_bin",
    "log_slave_updates",
    "gtid_slave_pos",
    "wsrep_on",
];

/// Nothing is cut or replaced, a 0 is not a request for the next number, and another MySQL's dates all fit.
const SINK_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION,ALLOW_INVALID_DATES";
/// A source keeps the modes that decide what the user's own SQL means.
const PARSING_MODES: [&str; 7] = [
    "ANSI_QUOTES",
    "PIPES_AS_CONCAT",
    "IGNORE_SPACE",
    "HIGH_NOT_PRECEDENCE",
    "NO_BACKSLASH_ESCAPES",
    "NO_UNSIGNED_SUBTRACTION",
    "REAL_AS_FLOAT",
];

#[derive(Clone, Debug, Default)]
pub struct Server {
    pub is_mariadb: bool,
    pub is_oceanbase: bool,
    pub keeps_dead_locks: bool,
    /// All that it has, where its version does not tell.
    pub collations: Option<Arc<[String]>>,
    pub version: [u32; 3],
    pub identity: String,
    /// Whether a command may be sent before the last has its reply. ProxySQL hangs up on that, so it is done only
    /// where the server knows the connection by the id that it was greeted with.
    pub takes_commands_ahead: bool,
    pub max_packet_bytes: usize,
    pub has_local_infile: bool,
    /// Whether a TIMESTAMP column gets NOT NULL and automatic values unless it is declared otherwise.
    pub has_implicit_timestamps: bool,
    /// Whether commits move the binlog position, those that replication applies included.
    pub logs_every_commit: bool,
    /// Tells its binlog from those of the servers that it replicates with, wherever it is moved.
    pub log_name: String,
    /// Whether its binlog has the rows that foreign keys change.
    pub logs_cascades: bool,
    /// Whether it ignores the case of tables' and databases' names.
    pub folds_names: bool,
    /// Whether its JSON parser can miss the nearest double.
    pub misreads_json_floats: bool,
}

impl Server {
    /// Pins the session's settings, and learns about the server on the way.
    pub fn set_up(connection: &mut Connection, role: Role) -> Result<Self> {
        connection.run(&format!("SET {COMMON_SETTINGS}"))?;
        let variables = Variables::read(connection)?;
        let mode = match role {
            Role::Sink => SINK_MODE.to_owned(),
            Role::Source => {
                let kept = variables.get("sql_mode").split(',').filter(|mode| PARSING_MODES.contains(mode));
                kept.chain(["ALLOW_INVALID_DATES"]).collect::<Vec<_>>().join(",")
            }
        };
        let version = variables.get("version");
        let is_oceanbase = version.contains(oceanbase::NAME);
        let mut assignments = format!("SET sql_mode = '{mode}'");
        // To the others, only the largest number is no limit at all. OceanBase refuses that.
        if !is_oceanbase {
            assignments += &format!(", sql_select_limit = {}", u64::MAX);
        }
        for (name, value) in OPTIONAL_SETTINGS.into_iter().filter(|(name, _)| variables.0.contains_key(*name))
        {
            let quote = if value == "0" { "" } else { "'" };
            assignments += &format!(", {name} = {quote}{value}{quote}");
        }
        connection.run(&assignments)?;

        let mut numbers = version.split(['.', '-']).map(|part| part.parse().unwrap_or(0));
        let is_mariadb = version.contains("MariaDB");
        let is_on = |name| variables.get(name) == "ON";
        let applies_changes = !variables.get("gtid_slave_pos").is_empty() || is_on("wsrep_on");
        let server = Self {
            is_mariadb,
            is_oceanbase,
            keeps_dead_locks: version.contains("seekdb"),
            collations: None,
            version: std::array::from_fn(|_| numbers.next().unwrap_or(0)),
            identity: variables.identity(),
            takes_commands_ahead: variables.get("pseudo_thread_id").parse() == Ok(connection.id),
            max_packet_bytes: variables.get("max_allowed_packet").parse().unwrap_or(4 << 20).max(1024),
            has_local_infile: is_on("local_infile"),
            has_implicit_timestamps: !is_on("explicit_defaults_for_timestamp"),
            logs_every_commit: is_on("log_bin") && (is_on("log_slave_updates") || !applies_changes),
            log_name: variables.get(if is_mariadb { "server_id" } else { "server_uuid" }).to_owned(),
            logs_cascades: variables.get("innodb_native_foreign_keys") == "OFF",
            folds_names: matches!(variables.get("lower_case_table_names"), "1" | "2"),
            misreads_json_floats: role == Role::Sink && !is_mariadb && misreads_json_floats(connection)?,
        };
        if is_oceanbase { oceanbase::set_up(connection, server) } else { Ok(server) }
    }

    pub fn identity_of(connection: &mut Connection) -> Result<String> {
        Ok(Variables::read(connection)?.identity())
    }

    pub fn is_mysql_from(&self, version: [u32; 3]) -> bool {
        !self.is_mariadb && self.version >= version
    }

    /// `None` if only its version can tell.
    pub fn has_collation(&self, name: &str) -> Option<bool> {
        self.collations.as_ref().map(|all| all.iter().any(|own| own == name))
    }

    pub fn is_mariadb_from(&self, version: [u32; 3]) -> bool {
        self.is_mariadb && self.version >= version
    }
}

fn misreads_json_floats(connection: &mut Connection) -> Result<bool> {
    const HARD_CASE: &str = "-1.1030161663305387";
    let rows = connection.query(&format!("SELECT CAST('{HARD_CASE}' AS JSON)"))?;
    Ok(rows.first().is_none_or(|row| text(row, 0) != HARD_CASE))
}

pub struct Variables(HashMap<String, String>);

impl Variables {
    fn read(connection: &mut Connection) -> Result<Self> {
        let names = [&OPTIONAL_SETTINGS.map(|(name, _)| name)[..], &IDENTITY, &OTHER_FACTS].concat();
        Self::named(connection, "SESSION", &names)
    }

    /// Unlike a SELECT, SHOW passes over the names that a server lacks.
    pub fn named(connection: &mut Connection, scope: &str, names: &[&str]) -> Result<Self> {
        let rows = connection
            .query(&format!("SHOW {scope} VARIABLES WHERE Variable_name IN ('{}')", names.join("', '")))?;
        Ok(Self(rows.iter().map(|row| (text(row, 0).to_owned(), text(row, 1).to_owned())).collect()))
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn identity(&self) -> String {
        // All the servers of an OceanBase tenant are one database.
        let is_cluster = self.get("version").contains(oceanbase::NAME);
        if is_cluster {
            self.get("server_uuid").to_owned()
        } else {
            IDENTITY.map(|name| self.get(name)).join(" ")
        }
    }
}

#[cfg(test)]
impl Server {
    pub fn mysql(version: [u32; 3]) -> Self {
        Self { version, ..Self::default() }
    }

    pub fn mariadb(version: [u32; 3]) -> Self {
        Self { is_mariadb: true, ..Self::mysql(version) }
    }
}
