//! One connection through a driver.

use parking_lot::Mutex;
use rowferry_core::{Cancel, Result};
use rowferry_jvm::{Batching, Connection, Settings};
pub use rowferry_jvm::{integer, is_true, text, unless_refused};
use rowferry_local::LocalLocks;
use rowferry_sql::{Role, Row, Session};

use crate::dialect::JdbcDialect;
use crate::products::Product;
use crate::statement::{Statement, is_ddl, without_limit};
use crate::types::Declared;

/// The databases that this process has open as sinks, once for each connection.
static SINKS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub struct Jdbc {
    pub connection: Connection,
    pub settings: Settings,
    pub cancel: Cancel,
    pub dialect: JdbcDialect,
    /// Tells the database from others.
    pub identity: String,
    /// Whether the open transaction sees the same rows again and again.
    pub holds_still: bool,
    /// Whether another session keeps all writers out of the tables.
    pub is_held: bool,
    pub locks: LocalLocks,
    /// The tables for which FastLoad has been considered.
    pub begun_tables: Vec<String>,
    is_sink: bool,
}

impl Jdbc {
    pub fn product(&self) -> &'static dyn Product {
        self.dialect.product
    }

    pub fn is_also_a_sink(&self) -> bool {
        SINKS.lock().contains(&self.identity)
    }

    pub fn call(&mut self, method: &str, arguments: &[Option<&str>]) -> Result<Vec<Row>> {
        self.connection.call(method, arguments)
    }

    pub fn fact(&mut self, method: &str) -> Result<Option<String>> {
        self.connection.fact(method)
    }

    pub fn is_so(&mut self, method: &str) -> Result<bool> {
        Ok(self.fact(method)?.as_deref() == Some("true"))
    }

    /// The first cell of a query's result.
    pub fn value(&mut self, query: &str) -> Result<Option<String>> {
        Ok(self.query(query)?.concat().into_iter().next().flatten())
    }

    /// A count from the catalog, unless it has none or will not tell.
    pub fn statistic(&mut self, query: &str) -> Result<Option<u64>> {
        Ok(unless_refused(self.value(query))?.flatten().and_then(|count| count.trim().parse().ok()))
    }

    /// Runs SQL just as it is written.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.connection.execute(sql)?;
        if self.product().facts().must_commit_ddl && self.connection.is_in_transaction() && is_ddl(sql) {
            self.call("commit", &[])?;
        }
        Ok(())
    }

    /// The statement without [`after_insert`](crate::products::Facts::after_insert), if that would be refused.
    pub fn acceptable(&mut self, sql: &str) -> Result<String> {
        let facts = self.product().facts();
        if facts.overrides_only_generated
            && sql.starts_with("INSERT INTO ")
            && let Some((start, rest)) = sql.split_once(&format!("){} ", facts.after_insert))
            && unless_refused(
                self.connection.prepare(sql, &[], Batching::USUAL).and_then(|mut own| own.finish()),
            )?
            .is_none()
        {
            return Ok(format!("{start}) {rest}"));
        }
        Ok(sql.to_owned())
    }

    /// The query's columns as the driver declares them.
    pub fn declared(&mut self, query: &str) -> Result<Vec<Declared>> {
        self.guarded(|session| session.connection.describe(query))
    }

    /// Keeps a refusal from taking the open transaction with it.
    pub fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !(self.connection.is_in_transaction() && self.product().facts().fails_whole_transactions) {
            return work(self);
        }
        self.run("SAVEPOINT rowferry_guard")?;
        let outcome = work(self);
        let undo = if outcome.is_ok() { Ok(()) } else { self.run("ROLLBACK TO SAVEPOINT rowferry_guard") };
        let released = undo.and_then(|()| self.run("RELEASE SAVEPOINT rowferry_guard"));
        outcome.and_then(|value| released.map(|()| value))
    }

    pub fn begin(&mut self) -> Result<()> {
        if self.dialect.has_transactions { self.connection.begin() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<()> {
        self.connection.commit()?;
        self.product().make_durable(self)
    }

    pub fn drop_if_exists(&mut self, table: &str) -> Result<()> {
        match unless_refused(self.declared(&format!("SELECT 1 FROM {table}")))? {
            Some(_) => self.run(&format!("DROP TABLE {table}")),
            None => Ok(()),
        }
    }
}

impl Session for Jdbc {
    type Settings = Settings;
    type Dialect = JdbcDialect;

    fn open(settings: &Settings, role: Role, cancel: &Cancel) -> Result<Self> {
        let mut session = Self {
            connection: Connection::open(settings, cancel)?,
            settings: settings.clone(),
            cancel: cancel.clone(),
            dialect: JdbcDialect::standard(),
            identity: String::new(),
            holds_still: false,
            is_held: false,
            locks: LocalLocks::default(),
            begun_tables: Vec::new(),
            is_sink: false,
        };
        session.dialect = JdbcDialect::learn(&mut session, role)?;
        session.identity = session.product().identity(&mut session)?;
        session.is_sink = role == Role::Sink;
        SINKS.lock().extend(session.is_sink.then(|| session.identity.clone()));
        Ok(session)
    }

    fn dialect(&self) -> &JdbcDialect {
        &self.dialect
    }

    fn execute(&mut self, sql: &str) -> Result<()> {
        let facts = self.product().facts();
        match Statement::of(sql) {
            Statement::Begin => self.begin(),
            Statement::Commit => self.commit(),
            Statement::Rollback => self.connection.rollback(),
            Statement::Savepoint if !facts.has_savepoints => Ok(()),
            Statement::WithoutSavepoint(start, name) => self.run(&format!("{start} SAVEPOINT {name}")),
            Statement::Savepoint => self.run(&format!("{sql}{}", facts.after_savepoint)),
            Statement::DropIfExists(table) if !facts.has_if_exists => self.drop_if_exists(table),
            Statement::CreateIfMissing(start, rest) if !facts.has_if_exists => {
                self.run(&format!("{start}{rest}"))
            }
            Statement::Restart(start, query) => {
                self.value(query)?.map_or(Ok(()), |next| self.run(&format!("{start} {next}")))
            }
            _ => self.acceptable(sql).and_then(|sql| self.run(&sql)),
        }
    }

    fn execute_for_user(&mut self, sql: &str) -> Result<()> {
        self.run(sql)
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        let probe = (query == "SELECT 1").then(|| format!("{query}{}", self.product().facts().without_table));
        let (query, skipped, most) = without_limit(probe.as_deref().unwrap_or(query));
        self.connection.query_part(query, skipped, most)
    }
}

impl Drop for Jdbc {
    fn drop(&mut self) {
        let mut sinks = SINKS.lock();
        if let Some(position) = sinks.iter().position(|sink| self.is_sink && *sink == self.identity) {
            sinks.swap_remove(position);
        }
    }
}
