//! One session, and what Snowflake's transactions need beyond their statements.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rowferry_core::{Cancel, Error, ErrorKind, Result, failpoint};
use rowferry_sql::{Dialect, Role, Row, Session, TableId};

use crate::api::{Answer, Client, new_id};
use crate::dialect::SnowflakeDialect;
use crate::settings::Settings;

/// The first words of the statements that commit by themselves.
const DDL: [&str; 4] = ["CREATE ", "ALTER ", "DROP ", "EXECUTE "];
/// Well under the five minutes after which Snowflake may end an idle transaction.
const HARMLESS_PAUSE: Duration = Duration::from_secs(120);

#[derive(Default)]
enum Transaction {
    #[default]
    None,
    /// It begins with its first statement, so that none stands open during an upload, or around DDL alone.
    Wanted,
    Open {
        id: Option<String>,
        seen_at: Instant,
    },
}

pub struct Snowflake {
    pub client: Client,
    pub settings: Settings,
    /// Marks its locks and its staged files.
    pub mark: String,
    pub locks: Vec<String>,
    /// Whether it has the pipeline's lock, and so may remove what other runs have staged.
    pub is_leader: bool,
    /// How many files it has staged in all, and since its last commit.
    pub staged_count: u64,
    pub uncommitted_count: u64,
    /// Each column's, for the tables that have been described.
    pub defaults: HashMap<TableId, Vec<(String, String)>>,
    transaction: Transaction,
    is_lost: bool,
    /// For the catalog's commands, which count as DDL, while a transaction is open.
    second: Option<Client>,
}

impl Snowflake {
    pub fn run(&mut self, statement: &str) -> Result<Answer> {
        match self.transaction {
            Transaction::Wanted => {
                self.send("BEGIN")?;
                self.transaction = Transaction::Open { id: None, seen_at: Instant::now() };
                self.check_transaction()?;
            }
            Transaction::Open { seen_at, .. } if seen_at.elapsed() > HARMLESS_PAUSE => {
                self.check_transaction()?
            }
            _ => {}
        }
        self.send(statement)
    }

    fn send(&mut self, statement: &str) -> Result<Answer> {
        self.client.run(statement).map_err(|error| self.explained(error))
    }

    fn is_open(&self) -> bool {
        matches!(self.transaction, Transaction::Open { .. })
    }

    /// Snowflake, or its administrator, may roll a transaction back and leave the session. What followed might then
    /// commit by itself, without what came before.
    pub fn check_transaction(&mut self) -> Result<()> {
        let Transaction::Open { id, .. } = &self.transaction else { return Ok(()) };
        let known = id.clone();
        let id = self.send("SELECT CURRENT_TRANSACTION()")?.rows(&self.client)?.concat().pop().flatten();
        if known.is_some() && id != known {
            return Err(Error::server("Snowflake rolled the transaction back before it was complete")
                .with_hint(
                    "it does so to one that waits for its source while another wants its table; run again",
                ));
        }
        self.transaction = Transaction::Open { id, seen_at: Instant::now() };
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.check_locks()?;
        if self.uncommitted_count > 0 {
            failpoint("before snowflake commit");
        }
        self.check_transaction()?;
        self.send("COMMIT")?;
        self.transaction = Transaction::None;
        self.remove_committed_files();
        Ok(())
    }

    /// A session may be gone because a newer run has ended it. This run must then not connect again.
    pub fn explained(&mut self, error: Error) -> Error {
        self.is_lost |= error.kind() == ErrorKind::Connection;
        if self.is_lost && error.code().is_some() && !self.locks.is_empty() {
            self.taken_over().unwrap_or(error)
        } else {
            error
        }
    }

    /// Runs SHOW or DESCRIBE, and returns the named columns.
    pub fn show<const N: usize>(&mut self, command: &str, names: [&str; N]) -> Result<Vec<[String; N]>> {
        if !self.is_open() {
            return self.send(command)?.named(&self.client, names);
        }
        let second = match &mut self.second {
            Some(second) => second,
            none => none.insert(Client::log_in(&self.settings, &self.client.cancel)?),
        };
        second.run(command)?.named(second, names)
    }

    /// Does the work of [`Session::execute`], and returns the number of rows that the statement found or added.
    pub fn count(&mut self, statement: &str) -> Result<u64> {
        match statement {
            // There are no savepoints. Nothing relies on one, since no error is ever blamed on a row.
            _ if statement.starts_with("SAVEPOINT ") || statement.starts_with("RELEASE ") => {}
            _ if statement.starts_with("ROLLBACK TO ") => {
                return Err(Error::server("Snowflake has no savepoints"));
            }
            "COMMIT" if self.is_open() => self.commit()?,
            "ROLLBACK" if self.is_open() => {
                self.send(statement)?;
                self.transaction = Transaction::None;
            }
            "COMMIT" | "ROLLBACK" => self.transaction = Transaction::None,
            "BEGIN" if self.is_open() => {}
            "BEGIN" => self.transaction = Transaction::Wanted,
            _ if DDL.iter().any(|word| statement.starts_with(word)) => {
                if self.is_open() {
                    return Err(Error::usage(format!(
                        "Snowflake would commit half a transaction to run {statement:.200}"
                    )));
                }
                let wanted = std::mem::take(&mut self.transaction);
                let outcome = self.define(statement);
                self.transaction = wanted;
                outcome?;
            }
            _ => {
                let rows = self.query(statement)?;
                return Ok(rows.first().and_then(|row| row.first()?.as_ref()?.parse().ok()).unwrap_or(0));
            }
        }
        Ok(0)
    }

    fn define(&mut self, statement: &str) -> Result<()> {
        if !statement.starts_with("CREATE ") {
            self.check_locks()?;
        }
        self.send(statement)?;
        if statement.starts_with("CREATE SCHEMA") { self.return_to_own_schema() } else { Ok(()) }
    }

    /// Creating a schema makes it the session's, and so may the user's SQL.
    fn return_to_own_schema(&mut self) -> Result<()> {
        let [database, schema] =
            [&self.client.database, &self.client.schema].map(|name| SnowflakeDialect.quote(name));
        self.send(&format!("USE SCHEMA {database}.{schema}")).map(drop)
    }

    fn leave(&mut self) -> Result<()> {
        self.client.cancel = Cancel::default();
        if let Transaction::Open { .. } = std::mem::take(&mut self.transaction) {
            self.client.run("ROLLBACK")?;
        }
        let names = self.locks.clone();
        if self.release(&names)? == names.len() as u64 && self.is_leader {
            self.remove_old_files();
        }
        Ok(())
    }
}

impl Session for Snowflake {
    type Settings = Settings;
    type Dialect = SnowflakeDialect;

    fn open(settings: &Settings, _: Role, cancel: &Cancel) -> Result<Self> {
        Ok(Self {
            client: Client::log_in(settings, cancel)?,
            settings: settings.clone(),
            mark: new_id(),
            locks: Vec::new(),
            is_leader: false,
            staged_count: 0,
            uncommitted_count: 0,
            defaults: HashMap::new(),
            transaction: Transaction::None,
            is_lost: false,
            second: None,
        })
    }

    fn dialect(&self) -> &SnowflakeDialect {
        &SnowflakeDialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.count(statement).map(drop)
    }

    fn commit_for_user(&mut self) -> Result<()> {
        self.send("COMMIT")?;
        self.transaction = Transaction::None;
        self.return_to_own_schema()
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.run(query)?.rows(&self.client)
    }
}

impl Drop for Snowflake {
    fn drop(&mut self) {
        if !self.is_lost
            && let Err(error) = self.leave()
        {
            tracing::debug!("could not leave Snowflake in good order: {}", error.message());
        }
    }
}
