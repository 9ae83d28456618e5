//! Whether a server's log can be followed, and the statements that would make it so.

use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_sql::{Dialect, Session, TableId};

use super::bookmark::Described;
use super::log::Start;
use super::lookup::Lookup;
use crate::protocol::{number, text, unless_refused};
use crate::server::Variables;
use crate::session::MySql;

const SHORT_RETENTION: Duration = Duration::from_secs(24 * 3600);
/// For the servers that have them.
const WANTED: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_value_options", ""),
    ("show_gipk_in_create_table_and_information_schema", "ON"),
];
const OTHERS: [&str; 7] = [
    "log_bin",
    "binlog_expire_logs_seconds",
    "expire_logs_days",
    "log_slave_updates",
    "log_replica_updates",
    "wsrep_on",
    "basedir",
];
const MANAGED: &str = "a managed service takes such settings elsewhere: Amazon RDS and Aurora in the parameter group \
    (RDS keeps a log only with automated backups), Cloud SQL as database flags (with point-in-time recovery on), \
    Azure as server parameters";

impl MySql {
    /// Returns what the user should know.
    pub(super) fn check_server(&mut self) -> Result<Vec<String>> {
        if self.server().version < if self.server().is_mariadb { [10, 2, 0] } else { [5, 7, 0] } {
            return Err(Error::usage("changes can be followed from MySQL 5.7 and MariaDB 10.2 on"));
        }
        let variables = Variables::named(
            &mut self.connection,
            "GLOBAL",
            &[&WANTED.map(|(name, _)| name)[..], &OTHERS].concat(),
        )?;
        let (faults, fixes): (Vec<String>, Vec<String>) = self.faults(&variables)?.into_iter().unzip();
        if !faults.is_empty() {
            let message = format!("the source's changes cannot be followed: {}", faults.join(", and "));
            return Err(Error::usage(message).with_hint(format!("{}\n{MANAGED}", fixes.join("\n"))));
        }
        let end = self.log_status()?.spot;
        Lookup::beside(self).dump(Start::At(&end)).map_err(|error| self.blame_rights(error))?;
        Ok(self.retention_note(&variables)?.into_iter().collect())
    }

    fn faults(&mut self, variables: &Variables) -> Result<Vec<(String, String)>> {
        let mut faults = Vec::new();
        let at_start =
            |line: &str| format!("add {line} under [mysqld] in the server's configuration, and restart it");
        if variables.get("log_bin") != "ON" {
            faults.push((
                "it keeps no binary log".to_owned(),
                at_start("log_bin, and a server_id of its own,"),
            ));
        }
        for (name, wanted) in WANTED {
            let value = variables.get(name);
            let fix = match self.server().is_mysql_from([8, 0, 0]) {
                true => format!("SET PERSIST {name} = '{wanted}'; then have the applications connect anew"),
                false => format!(
                    "SET GLOBAL {name} = '{wanted}'; put that in the configuration too, and have the applications connect anew"
                ),
            };
            faults
                .extend((!value.is_empty() && value != wanted).then(|| (format!("{name} is {value}"), fix)));
        }
        let logs_applied =
            ["log_slave_updates", "log_replica_updates"].iter().any(|name| variables.get(name) == "ON");
        if !logs_applied && (variables.get("wsrep_on") == "ON" || self.is_replica()?) {
            let fault = "it does not log the changes that it gets from other servers";
            faults.push((fault.to_owned(), at_start("log_slave_updates")));
        }
        Ok(faults)
    }

    /// MariaDB shows the status only with a right that is not otherwise needed.
    fn is_replica(&mut self) -> Result<bool> {
        let query = match self.server() {
            server if server.is_mariadb => {
                "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"
            }
            server if server.is_mysql_from([8, 0, 22]) => "SHOW REPLICA STATUS",
            _ => "SHOW SLAVE STATUS",
        };
        Ok(unless_refused(self.query(query))?.is_some_and(|rows| !rows.is_empty()))
    }

    fn retention_note(&mut self, variables: &Variables) -> Result<Option<String>> {
        let (seconds, fix) = if variables.get("basedir").starts_with("/rdsdbbin") {
            let query = "SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'";
            let hours = unless_refused(self.query(query))?.and_then(|rows| number::<f64>(&rows.concat(), 0));
            (
                hours.unwrap_or(0.0) * 3600.0,
                "CALL mysql.rds_set_configuration('binlog retention hours', 168);",
            )
        } else {
            let read = |name, unit: f64| {
                variables.get(name).parse().ok().filter(|count| *count > 0.0).map(|count: f64| count * unit)
            };
            let seconds = read("binlog_expire_logs_seconds", 1.0).or(read("expire_logs_days", 86_400.0));
            (seconds.unwrap_or(f64::INFINITY), "SET GLOBAL binlog_expire_logs_seconds = 604800;")
        };
        Ok((seconds < SHORT_RETENTION.as_secs_f64()).then(|| {
            format!(
                "the source may purge its binary log after {:.0} minutes, so a snapshot or a pause that is longer \
                 would mean copying afresh; to keep it for a week: {fix}",
                seconds / 60.0
            )
        }))
    }

    /// Adds to `notes` what the user should know.
    pub(super) fn check_table(
        &self,
        id: &TableId,
        own: &Described,
        filters: &[String; 2],
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let schemas = own.parents.iter().map(|parent| &parent.name.schema).chain([&id.schema]);
        let lists = |filter: &str, schema: &str| filter.split(',').any(|listed| listed == schema);
        let [only, except] = filters;
        if let Some(schema) = { schemas }
            .find(|schema| if only.is_empty() { lists(except, schema) } else { !lists(only, schema) })
        {
            return Err(Error::usage(format!("the source does not log the database {schema}")).with_hint(
                "take binlog_do_db and binlog_ignore_db out of the server's configuration, and restart it",
            ));
        }
        for field in &own.shape.fields {
            if field.declaration.contains("/* mariadb-5.3 */")
                || field.declaration.contains("/* 5.5 binary format */")
            {
                return Err(Error::usage(format!(
                    "the column {} has an old format, which the log does not describe",
                    field.name
                ))
                .with_hint(format!("ALTER TABLE {} FORCE;", self.dialect.table(id))));
            }
            if field.ends_version && field.declaration.starts_with("bigint") {
                return Err(Error::usage(
                    "it is versioned by transaction, so the server logs statements in place of its rows",
                )
                .with_hint("leave it out with --exclude"));
            }
        }
        let is_loose = |name: &String| {
            let declaration =
                own.shape.position(name).map(|position| &own.shape.fields[position].declaration);
            declaration.is_some_and(|declaration| declaration.ends_with("_ci"))
        };
        let keys = own.shape.foreign_keys.iter().filter(|key| key.acts() && !self.server().logs_cascades);
        notes.extend(keys.filter(|key| key.columns.iter().any(is_loose)).map(|key| {
            format!(
                "the foreign key {} of {id} ignores case; a sink that does not will miss its actions on rows \
                 that spell the parent's key otherwise, which rowferry verify would show",
                key.name
            )
        }));
        if !own.is_innodb {
            notes.push(format!("{id} is not an InnoDB table, so its writers wait while it is copied"));
        }
        Ok(())
    }

    pub(super) fn has_full_metadata(&mut self) -> Result<bool> {
        Ok(text(&self.query("SHOW GLOBAL VARIABLES LIKE 'binlog_row_metadata'")?.concat(), 1) == "FULL")
    }
}
