//! One connection. Oracle opens a transaction by itself, so each statement outside one of ours is committed here.

use std::collections::BTreeSet;

use rowferry_core::{Cancel, Error, Result};
use rowferry_jvm::{text, unless_refused};
use rowferry_local::LocalLocks;
use rowferry_sql::{Dialect, Role, Row, Session};

use crate::charset::Repertoire;
use crate::dialect::{BEGIN, OracleDialect};
use crate::errors::{self, NAME_IS_TAKEN, NO_SUCH_TABLE};
use crate::link::Link;
use crate::read::Snapshot;
use crate::settings::Settings;
use crate::{numbering, spelling};

pub const CREATE_SCRATCH: &str = "CREATE GLOBAL TEMPORARY TABLE ";

/// All that could change what a value or a comparison means.
const PINNED: [&str; 8] = [
    "TIME_ZONE = '+00:00'",
    "NLS_CALENDAR = 'GREGORIAN'",
    "NLS_NUMERIC_CHARACTERS = '.,'",
    "NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS'",
    "NLS_TIMESTAMP_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF'",
    "NLS_TIMESTAMP_TZ_FORMAT = 'YYYY-MM-DD HH24:MI:SS.FF TZH:TZM'",
    "NLS_SORT = 'BINARY'",
    "NLS_COMP = 'BINARY'",
];
/// Rows that in-database archiving has marked would otherwise be left out.
const FOR_ORACLE: [&str; 2] = ["DDL_LOCK_TIMEOUT = 30", "ROW ARCHIVAL VISIBILITY = ALL"];
/// A week in microseconds. By default a statement may take ten seconds.
const FOR_OCEANBASE: [&str; 3] = [
    "ob_query_timeout = 604800000000",
    "ob_trx_timeout = 604800000000",
    "ob_trx_idle_timeout = 604800000000",
];

pub struct Oracle {
    pub link: Link,
    pub settings: Settings,
    pub cancel: Cancel,
    pub dialect: OracleDialect,
    pub user: String,
    pub schema: String,
    pub national_charset: String,
    pub is_in_transaction: bool,
    pub snapshot: Snapshot,
    /// Present once the server has refused its own locks.
    pub local_locks: Option<LocalLocks>,
    /// The temporary tables that it has made sure of, quoted. Their definitions would outlast it.
    scratch: BTreeSet<String>,
}

impl Oracle {
    /// The first cell of a query's result.
    pub fn value(&mut self, query: &str) -> Result<Option<String>> {
        Ok(self.link.query(query)?.concat().into_iter().next().flatten())
    }

    /// Returns the number of rows that it reached.
    pub fn count(&mut self, sql: &str) -> Result<u64> {
        match sql {
            BEGIN => self.is_in_transaction = true,
            "COMMIT" | "ROLLBACK" => self.link.execute(sql).map(|_| self.is_in_transaction = false)?,
            // A savepoint lasts until its name is used again.
            _ if sql.starts_with("RELEASE ") => {}
            _ => {
                let count = self.run(sql)?;
                return if self.is_in_transaction {
                    Ok(count)
                } else {
                    self.link.execute("COMMIT").map(|_| count)
                };
            }
        }
        Ok(0)
    }

    fn run(&mut self, sql: &str) -> Result<u64> {
        if let Some(table) = sql.strip_prefix("DROP TABLE IF EXISTS ") {
            errors::ignoring(NO_SUCH_TABLE, self.link.execute(&format!("DROP TABLE {table} PURGE")))
        } else if let Some(rest) = sql.strip_prefix("CREATE TABLE IF NOT EXISTS ") {
            errors::ignoring(NAME_IS_TAKEN, self.link.execute(&format!("CREATE TABLE {rest}")))
        } else if sql.starts_with("DROP TABLE ") && sql.contains(".\"_rowferry_") {
            self.link.execute(&format!("{sql} PURGE"))
        } else if let Some((name, _)) = sql.strip_prefix(CREATE_SCRATCH).and_then(|rest| rest.split_once(' '))
        {
            self.make_scratch(name, sql).map(|()| 0)
        } else if let Some((table, column, least)) = numbering::advanced(sql) {
            self.advance(&table, &column, least).map(|()| 0)
        } else {
            spelling::statements(sql).iter().map(|statement| self.link.execute(statement)).sum()
        }
    }

    /// DDL commits, so it gets a transaction of its own.
    pub fn make_scratch(&mut self, name: &str, create: &str) -> Result<()> {
        if !self.scratch.contains(name) {
            let create = create.replace('\'', "''");
            let block =
                format!("DECLARE PRAGMA AUTONOMOUS_TRANSACTION; BEGIN EXECUTE IMMEDIATE '{create}'; END;");
            errors::ignoring(NAME_IS_TAKEN, self.link.execute(&block))?;
            self.scratch.insert(name.to_owned());
        }
        Ok(())
    }

    fn pin(&mut self) -> Result<()> {
        let own = if self.settings.is_oceanbase { &FOR_OCEANBASE[..] } else { &FOR_ORACLE };
        for setting in PINNED.iter().chain(own) {
            self.link.execute(&format!("ALTER SESSION SET {setting}"))?;
        }
        if let Some(schema) = &self.settings.schema {
            let name = rowferry_core::Name::parse(schema, rowferry_core::Spelling::Folded);
            let stored = name.stored(self.dialect.features().default_case);
            self.link
                .execute(&format!("ALTER SESSION SET CURRENT_SCHEMA = {}", self.dialect.quote(&stored)))?;
        }
        let parameter =
            |name: &str| format!("(SELECT value FROM nls_database_parameters WHERE parameter = '{name}')");
        let facts = self.link.query(&format!(
            "SELECT SYS_CONTEXT('USERENV', 'SESSION_USER'), SYS_CONTEXT('USERENV', 'CURRENT_SCHEMA'), {}, {} FROM DUAL",
            parameter("NLS_CHARACTERSET"),
            parameter("NLS_NCHAR_CHARACTERSET")
        ))?;
        let facts = facts.first().ok_or_else(|| Error::server("DUAL has no row"))?;
        [self.user, self.schema, self.national_charset] =
            [1, 2, 4].map(|number| text(facts, number).to_owned());
        self.dialect.repertoire = Repertoire::named(text(facts, 3));
        Ok(())
    }

    /// One of the session's attributes, unless this release lacks it.
    pub fn attribute(&mut self, name: &str) -> Result<Option<String>> {
        Ok(unless_refused(self.value(&format!("SELECT SYS_CONTEXT('USERENV', '{name}') FROM DUAL")))?
            .flatten())
    }
}

impl Session for Oracle {
    type Settings = Settings;
    type Dialect = OracleDialect;

    fn open(settings: &Settings, role: Role, cancel: &Cancel) -> Result<Self> {
        let mut session = Self {
            link: Link::open(&settings.driver, cancel)?,
            settings: settings.clone(),
            cancel: cancel.clone(),
            dialect: OracleDialect { repertoire: Repertoire::Ascii, home_of_sequences: None },
            user: String::new(),
            schema: String::new(),
            national_charset: String::new(),
            is_in_transaction: false,
            snapshot: Snapshot::None,
            local_locks: None,
            scratch: BTreeSet::new(),
        };
        tracing::debug!(
            "connected to Oracle by its {} driver",
            if session.link.is_native() { "Rust" } else { "JDBC" }
        );
        session.pin()?;
        if role == Role::Sink && !settings.is_oceanbase && session.privileges()?.has("CREATE SEQUENCE") {
            session.dialect.home_of_sequences = Some(session.user.clone());
        }
        Ok(session)
    }

    fn dialect(&self) -> &OracleDialect {
        &self.dialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.count(statement).map(drop)
    }

    /// Outside a transaction they get one of their own, as a change of state takes two of them.
    fn execute_all(&mut self, statements: &[&str]) -> Result<()> {
        let stands_alone = !self.is_in_transaction && statements.len() > 1 && !statements.contains(&BEGIN);
        self.is_in_transaction |= stands_alone;
        let outcome = statements.iter().try_for_each(|statement| self.execute(statement));
        match (stands_alone, &outcome) {
            (true, Ok(())) => self.execute("COMMIT"),
            (true, Err(_)) => outcome.inspect_err(|_| drop(self.execute("ROLLBACK"))),
            (false, _) => outcome,
        }
    }

    /// A block needs its last semicolon, and no other statement takes one.
    fn execute_for_user(&mut self, sql: &str) -> Result<()> {
        let tokens = rowferry_core::tokens(sql, rowferry_core::Lexis::STANDARD).unwrap_or_default();
        let is_block = tokens.iter().any(|(token, _)| token.is("BEGIN"));
        self.link.execute(if is_block { sql } else { sql.trim_end().trim_end_matches(';') }).map(drop)
    }

    fn commit_for_user(&mut self) -> Result<()> {
        self.execute("COMMIT")
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.link.query(&spelling::respelt(query))
    }
}

impl Drop for Oracle {
    /// DDL would commit what is unfinished, so that must be gone first.
    fn drop(&mut self) {
        if !self.scratch.is_empty() && self.link.execute("ROLLBACK").is_ok() {
            self.scratch.iter().for_each(|name| drop(self.link.execute(&format!("DROP TABLE {name}"))));
        }
    }
}
