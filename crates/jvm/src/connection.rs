//! One connection: its statements, transactions and metadata.

use std::time::Duration;

use rowferry_core::{Cancel, Error, ErrorKind, Result, Value};
use rowferry_sql::Row;

use crate::channel::Channel;
use crate::frame::{Cells, Frame, Request, Tag};
use crate::{Declared, Failure, Settings, values};

/// As in `java.sql.Connection`.
pub mod isolation {
    pub const READ_UNCOMMITTED: &str = "1";
    pub const READ_COMMITTED: &str = "2";
    pub const REPEATABLE_READ: &str = "4";
    pub const SERIALIZABLE: &str = "8";
}

/// The state of a server that is there, and takes no more connections.
const LOGIN_REJECTED: &str = "08004";

/// Outside [`begin`](Self::begin) and its end, each statement commits by itself.
pub struct Connection {
    pub(crate) channel: Channel,
    settings: Settings,
    secrets: Vec<String>,
    is_in_transaction: bool,
}

impl Connection {
    pub fn open(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        let Settings { url, driver, properties, access, .. } = settings;
        let password = access.fresh_password(cancel)?;
        let mut connection = Self {
            channel: Channel::open(&settings.jvm, access.inactivity_timeout, cancel)?,
            settings: settings.clone(),
            secrets: settings.secrets().into_iter().chain(password.clone()).collect(),
            is_in_transaction: false,
        };
        let given = properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let all = given.chain(password.as_deref().map(|password| ("password", password)));
        let request = Frame::new(Request::Connect).text(url.as_str()).text(driver.as_deref());
        let request = request.text(settings.closing_url);
        connection
            .channel
            .send(&mut all.fold(request, |request, (name, value)| request.text(name).text(value)))?;
        match connection.answer(Some(access.connect_timeout())) {
            Ok(_) => Ok(connection),
            Err(error) if error.kind() == ErrorKind::Usage => Err(error),
            Err(error) => Err(error.context("cannot connect")),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Runs SQL just as it is written, and returns the number of rows that it changed. A warning of cut text fails it.
    pub fn execute(&mut self, sql: &str) -> Result<u64> {
        self.execute_with(sql, &[])
    }

    /// The same, with a value for each `?`.
    pub fn execute_with(&mut self, sql: &str, parameters: &[Value<'_>]) -> Result<u64> {
        let count = self.ask(with_parameters(Frame::new(Request::Execute).text(sql), parameters))?;
        Ok(integer(&count.concat(), 1).unsigned_abs())
    }

    /// A few rows, with each cell as `getString` gives it.
    pub fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.query_with(query, &[])
    }

    /// The same, with a value for each `?`.
    pub fn query_with(&mut self, query: &str, parameters: &[Value<'_>]) -> Result<Vec<Row>> {
        self.ask(with_parameters(
            Frame::new(Request::Query).number(0).number(i64::MAX).text(query),
            parameters,
        ))
    }

    /// At most `most` of the rows after the first `skipped`, which needs no LIMIT in the query.
    pub fn query_part(&mut self, query: &str, skipped: i64, most: i64) -> Result<Vec<Row>> {
        self.ask(Frame::new(Request::Query).number(skipped).number(most).text(query))
    }

    /// The query's columns as the driver declares them.
    pub fn describe(&mut self, query: &str) -> Result<Vec<Declared>> {
        Ok(self.ask(Frame::new(Request::Describe).text(query))?.iter().map(Declared::of).collect())
    }

    /// Calls a method of `java.sql.Connection` or `java.sql.DatabaseMetaData` that takes strings, booleans and ints.
    /// A result that is no `ResultSet` is one cell.
    pub fn call(&mut self, method: &str, arguments: &[Option<&str>]) -> Result<Vec<Row>> {
        let request = Frame::new(Request::Call).text(method);
        self.ask(arguments.iter().fold(request, |request, &argument| request.text(argument)))
    }

    /// What such a method returns; `None` too if the driver lacks it.
    pub fn fact(&mut self, method: &str) -> Result<Option<String>> {
        Ok(unless_refused(self.call(method, &[]))?.and_then(|rows| rows.concat().pop().flatten()))
    }

    /// One of [`isolation`], for the transactions that follow.
    pub fn set_isolation(&mut self, level: &str) -> Result<()> {
        self.call("setTransactionIsolation", &[Some(level)]).map(drop)
    }

    pub fn is_in_transaction(&self) -> bool {
        self.is_in_transaction
    }

    pub fn begin(&mut self) -> Result<()> {
        self.call("setAutoCommit", &[Some("false")])?;
        self.is_in_transaction = true;
        Ok(())
    }

    /// Does nothing outside a transaction, and neither does [`rollback`](Self::rollback).
    pub fn commit(&mut self) -> Result<()> {
        self.end("commit")
    }

    pub fn rollback(&mut self) -> Result<()> {
        self.end("rollback")
    }

    fn end(&mut self, method: &str) -> Result<()> {
        if self.is_in_transaction {
            self.call(method, &[])?;
            self.is_in_transaction = false;
            self.call("setAutoCommit", &[Some("true")])?;
        }
        Ok(())
    }

    pub(crate) fn ask(&mut self, mut request: Frame) -> Result<Vec<Row>> {
        self.channel.send(&mut request)?;
        // A statement may take as long as it needs, while the database still answers a login.
        while !self.channel.hears(self.patience())? {
            if let Err(error) = Self::open(&self.settings, &self.channel.cancel)
                && error.kind() == ErrorKind::Connection
                && error.code() != Some(LOGIN_REJECTED)
            {
                return Err(error.context("the database has fallen silent"));
            }
        }
        self.answer(None)
    }

    /// The answer to the request that was sent last, as a table.
    fn answer(&mut self, patience: Option<Duration>) -> Result<Vec<Row>> {
        let table = self.channel.receive(patience, |_| Ok(()))?.map(table);
        table.map_err(|failure| self.explain(failure))?
    }

    pub(crate) fn patience(&self) -> Option<Duration> {
        self.settings.access.inactivity_timeout
    }

    pub(crate) fn explain(&self, failure: Failure) -> Error {
        failure.explain(&self.settings, &self.secrets)
    }
}

fn with_parameters(mut request: Frame, parameters: &[Value<'_>]) -> Frame {
    let mut scratch = Vec::new();
    for &value in parameters {
        values::put(value, Tag::Null, &mut request, &mut scratch);
    }
    request
}

/// The number of columns and then the cells; or nothing.
fn table(mut cells: Cells<'_>) -> Result<Vec<Row>> {
    let (width, mut rows) = (if cells.is_empty() { 0 } else { cells.number()? }, Vec::new());
    while width > 0 && !cells.is_empty() {
        rows.push((0..width).map(|_| cells.text()).collect::<Result<_>>()?);
    }
    Ok(rows)
}

/// `None` if the database or its driver said no.
pub fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::Server | ErrorKind::Data) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A cell of a row, counted from 1 as JDBC's documentation does; empty for NULL.
pub fn text(row: &Row, number: usize) -> &str {
    row.get(number - 1).and_then(Option::as_deref).unwrap_or_default()
}

pub fn integer(row: &Row, number: usize) -> i64 {
    text(row, number).trim().parse().unwrap_or_default()
}

pub fn is_true(row: &Row, number: usize) -> bool {
    rowferry_core::value::parse_bool(text(row, number).as_bytes()) == Some(true)
}
