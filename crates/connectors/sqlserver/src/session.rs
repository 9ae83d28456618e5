//! One connection, from the login to its end.
//!
//! Statements are sent one at a time, since a batch goes on after most errors. Some errors roll the whole
//! transaction back, after which each statement would commit by itself; the session refuses them instead.

use rowferry_core::{Cancel, Error, Result};
use rowferry_sql::{Role, Row, Session};
pub use rowferry_sql::{text, unless_refused};

use crate::catalog::{TYPE_COLUMNS, declared};
use crate::codec::decode::Rows;
use crate::dialect::{IDENTITY_INSERT, SqlServerDialect, literal, quote};
use crate::protocol::Connection;
use crate::settings::Settings;
use crate::snapshot::View;
use crate::statement::Statement;

/// The language stays the login's, as the dates in a user's own SQL may count on it.
const PINNED: &str = "SET ANSI_NULLS ON; SET ANSI_NULL_DFLT_ON ON; SET ANSI_PADDING ON; SET ANSI_WARNINGS ON; \
    SET ARITHABORT ON; SET CONCAT_NULL_YIELDS_NULL ON; SET QUOTED_IDENTIFIER ON; SET NUMERIC_ROUNDABORT OFF; \
    SET IMPLICIT_TRANSACTIONS OFF; SET NOCOUNT OFF; SET XACT_ABORT OFF; SET TEXTSIZE 2147483647; \
    SET ROWCOUNT 0; SET LOCK_TIMEOUT 120000; SET TRANSACTION ISOLATION LEVEL READ COMMITTED";
/// SQL Server 2016. Azure SQL says 12, whatever it has.
const OLDEST_VERSION: u8 = 13;
const AZURE_EDITIONS: [&str; 3] = ["5", "8", "12"];

pub struct SqlServer {
    pub connection: Connection,
    pub settings: Settings,
    pub cancel: Cancel,
    pub server: String,
    pub database: String,
    pub schema: Option<String>,
    pub is_azure: bool,
    pub view: View,
    /// Whether a transaction of ours should be open.
    expects_transaction: bool,
    last_failure: Option<Error>,
    /// The server cannot release one, so each gets a number that is never used again.
    savepoints: Vec<(String, u64)>,
    savepoint_count: u64,
}

pub fn is_true(row: &Row, position: usize) -> bool {
    matches!(text(row, position), "true" | "1")
}

impl SqlServer {
    /// Runs T-SQL as it is, and returns the count of its last statement.
    pub fn run(&mut self, sql: &str, rows: &mut impl Rows) -> Result<u64> {
        if self.expects_transaction && !self.connection.is_in_transaction() {
            let lost = self.last_failure.clone().unwrap_or_else(|| Error::server("a statement has ended it"));
            return Err(lost.context("the server has rolled the transaction back"));
        }
        self.connection.run(sql, rows).inspect_err(|error| self.last_failure = Some(error.clone()))
    }

    pub fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.run(sql, &mut rows).map(|_| rows)
    }

    pub fn row(&mut self, sql: &str) -> Result<Row> {
        Ok(self.rows(sql)?.pop().unwrap_or_default())
    }

    /// Another connection to the same database.
    pub fn beside(&self) -> Result<Self> {
        let other = Self::open(&self.settings, Role::Source, &self.cancel)?;
        match other.server == self.server {
            true => Ok(other),
            false => Err(Error::connection(format!(
                "a second connection reached {}, not {}",
                other.server, self.server
            ))),
        }
    }

    /// Runs a statement of the shared code, and returns the number of rows that it found or added.
    pub fn count(&mut self, statement: &str, rows: &mut impl Rows) -> Result<u64> {
        if let "BEGIN TRANSACTION" | "COMMIT" | "ROLLBACK" = statement {
            return self.delimit(statement).map(|()| 0);
        }
        let sql = match Statement::of(statement) {
            Statement::Plain(sql) => sql,
            Statement::Savepoint(name) => return self.save(name),
            Statement::RollBackTo(name) => {
                let number = self.release(&name)?;
                self.run(&format!("ROLLBACK TRANSACTION rowferry_{number}"), rows)?;
                return self.save(name);
            }
            Statement::Release(name) => return self.release(&name).map(|_| 0),
            Statement::DropDefault { table, column, then } => {
                self.drop_default(&table, &column)?;
                let Some(sql) = then else { return Ok(0) };
                sql
            }
            Statement::AddKey { table, columns } => {
                self.forbid_nulls(&table, &columns).map(|()| statement.to_owned())?
            }
            Statement::Renumber { table } => {
                return Err(Error::usage(format!(
                    "a change gives a row of {table} another value in its identity column"
                ))
                .with_hint("SQL Server cannot update one: make it a plain column"));
            }
        };
        let count = self.run(&sql, rows);
        if let Some((table, _)) =
            sql.strip_prefix(IDENTITY_INSERT).and_then(|rest| rest.split_once(" ON; INSERT INTO ["))
        {
            let ended = self.connection.run(&format!("{IDENTITY_INSERT}{table} OFF"), &mut ());
            return count.and_then(|count| ended.map(|_| count));
        }
        count
    }

    fn delimit(&mut self, statement: &str) -> Result<()> {
        match statement {
            "ROLLBACK" if !self.connection.is_in_transaction() => {}
            // The server would nest the two, and a commit would then end neither.
            "BEGIN TRANSACTION" if self.connection.is_in_transaction() => {
                return Err(Error::server("an earlier transaction is still open"));
            }
            _ => drop(self.run(statement, &mut ())?),
        }
        self.savepoints.clear();
        self.last_failure = None;
        self.expects_transaction = statement.starts_with("BEGIN");
        Ok(())
    }

    fn save(&mut self, name: String) -> Result<u64> {
        self.savepoint_count += 1;
        self.savepoints.push((name, self.savepoint_count));
        self.run(&format!("SAVE TRANSACTION rowferry_{}", self.savepoint_count), &mut ())
    }

    fn release(&mut self, name: &str) -> Result<u64> {
        let place = self.savepoints.iter().rposition(|(own, _)| own == name);
        let place = place.ok_or_else(|| Error::server(format!("there is no savepoint {name}")))?;
        Ok(self.savepoints.split_off(place)[0].1)
    }

    fn forbid_nulls(&mut self, table: &str, columns: &[String]) -> Result<()> {
        let nullable = self.rows(&format!(
            "SELECT c.name, {TYPE_COLUMNS} FROM sys.columns c WHERE c.object_id = OBJECT_ID({}) AND c.is_nullable = 1",
            literal(table)
        ))?;
        for row in nullable.iter().filter(|row| columns.iter().any(|name| name == text(row, 0))) {
            let (name, own) = (quote(text(row, 0)), declared(row, 1));
            self.run(&format!("ALTER TABLE {table} ALTER COLUMN {name} {own} NOT NULL"), &mut ())?;
        }
        Ok(())
    }

    fn drop_default(&mut self, table: &str, column: &str) -> Result<()> {
        let [object, column] = [table, column].map(literal);
        let found = self.row(&format!(
            "SELECT d.name FROM sys.default_constraints d JOIN sys.columns c ON c.default_object_id = d.object_id \
             WHERE c.object_id = OBJECT_ID({object}) AND c.name = {column}"
        ))?;
        let Some(Some(name)) = found.first() else { return Ok(()) };
        self.run(&format!("ALTER TABLE {table} DROP CONSTRAINT {}", quote(name)), &mut ()).map(drop)
    }
}

impl Session for SqlServer {
    type Settings = Settings;
    type Dialect = SqlServerDialect;

    /// The server stops a batch when its connection is closed, which cancelling does.
    fn open(settings: &Settings, _: Role, cancel: &Cancel) -> Result<Self> {
        let (mut connection, mut rows) = (Connection::open(settings, cancel)?, Vec::<Row>::new());
        let facts = "SELECT CAST(SERVERPROPERTY('ServerName') AS nvarchar(256)), DB_NAME(), SCHEMA_NAME(), \
                     CAST(SERVERPROPERTY('EngineEdition') AS int), @@SPID";
        connection.run(&format!("{PINNED}; {facts}"), &mut rows)?;
        let row = rows.concat();
        let is_azure = AZURE_EDITIONS.contains(&text(&row, 3));
        if connection.major_version() < OLDEST_VERSION && !is_azure {
            return Err(Error::usage("this server is older than SQL Server 2016")
                .with_hint("copy by way of its JDBC driver: put driver: before a jdbc:sqlserver: URL"));
        }
        connection.socket().logged_in()?;
        connection.socket().on_silence({
            let (settings, cancel, number) =
                (settings.clone(), cancel.clone(), text(&row, 4).parse().unwrap_or(0));
            move || is_stalled(&settings, &cancel, number)
        });
        Ok(Self {
            connection,
            settings: settings.clone(),
            cancel: cancel.clone(),
            server: text(&row, 0).to_owned(),
            database: text(&row, 1).to_owned(),
            schema: row.get(2).cloned().flatten(),
            is_azure,
            view: View::default(),
            expects_transaction: false,
            last_failure: None,
            savepoints: Vec::new(),
            savepoint_count: 0,
        })
    }

    fn dialect(&self) -> &SqlServerDialect {
        &self.settings.dialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.count(statement, &mut ()).map(drop)
    }

    fn is_outside_transaction(&self) -> bool {
        !self.expects_transaction
    }

    fn execute_for_user(&mut self, sql: &str) -> Result<()> {
        self.run(sql, &mut ()).map(drop)
    }

    /// It may also have changed the settings that we count on.
    fn commit_for_user(&mut self) -> Result<()> {
        while self.connection.is_in_transaction() {
            self.run("COMMIT", &mut ())?;
        }
        self.run(PINNED, &mut ()).map(drop)
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.count(query, &mut rows).map(|_| rows)
    }
}

/// Whether the server says that a session is idle. Without VIEW SERVER STATE it shows no other than one's own.
fn is_stalled(settings: &Settings, cancel: &Cancel, number: u32) -> Result<bool> {
    let mut rows = Vec::<Row>::new();
    let query =
        format!("SELECT 1 FROM sys.dm_exec_sessions WHERE session_id = {number} AND status = 'sleeping'");
    Connection::open(settings, cancel)?.run(&query, &mut rows).map(|_| !rows.is_empty())
}
