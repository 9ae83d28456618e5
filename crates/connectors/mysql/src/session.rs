//! One connection, from the login to its end.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rowferry_core::{Cancel, CancelHook, Error, ErrorKind, Result};
use rowferry_net::Address;
use rowferry_sql::{Role, Row, Session, Spares};

use crate::dialect::MySqlDialect;
use crate::protocol::{Connection, Reply, Warning, code, unless_refused};
use crate::server::Server;
use crate::settings::Settings;
use crate::snapshot::{Layout, Reading};

const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// Remarks on deprecated syntax and the binlog, and MariaDB's on bad JSON, which a failed check follows.
const HARMLESS_WARNINGS: [u16; 7] = [1287, 1592, 1681, 4036, 4037, 4038, 4040];

pub struct MySql {
    pub connection: Connection,
    pub dialect: MySqlDialect,
    pub role: Role,
    /// With the one address that answered.
    pub settings: Settings,
    pub cancel: Cancel,
    pub spares: Spares<Self>,
    pub reading: Reading,
    /// Of the source tables that have been described.
    pub layouts: HashMap<rowferry_sql::TableId, Layout>,
    /// Replies that wait for their queries, within [`foreseeing`](Self::foreseeing).
    pub foreseen: HashMap<String, Result<Vec<Row>>>,
    /// Whether the server may be at work on a long statement of ours.
    is_busy: Arc<AtomicBool>,
    _kill_on_cancel: CancelHook,
}

impl MySql {
    pub fn server(&self) -> &Server {
        &self.dialect.server
    }

    /// Does work that cancellation must stop on the server too, which would not notice the closed socket.
    pub fn interruptibly<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.is_busy.store(true, Ordering::SeqCst);
        self.cancel.check()?;
        let outcome = work(self);
        let has_ended = outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Server);
        self.is_busy.store(!has_ended, Ordering::SeqCst);
        outcome
    }

    /// The first sign that the statement changed or dropped a value, and its place among the warnings.
    pub fn first_harm(&mut self, reply: &Reply) -> Result<Option<(usize, Warning)>> {
        if reply.warning_count == 0 {
            return Ok(None);
        }
        let mut warnings = self.connection.warnings()?;
        if warnings.len() < reply.warning_count.into() {
            let message = "the server gave more warnings than its max_error_count lets it show".to_owned();
            warnings.push(Warning { code: 0, message });
        }
        Ok(warnings.into_iter().enumerate().find(|(_, warning)| !HARMLESS_WARNINGS.contains(&warning.code)))
    }

    /// Does the work of [`Session::execute`], and returns the number of rows that the statement found or added.
    pub fn count(&mut self, statement: &str) -> Result<u64> {
        let reply = match self.run(statement) {
            // Strict InnoDB refuses a table whose widest conceivable row would not fit a page. Without that
            // check, only a row that really is so wide fails.
            Err(error) if error.code() == Some(code::ROW_TOO_LARGE) && statement.starts_with("CREATE") => {
                unless_refused(self.run("SET innodb_strict_mode = OFF"))?.ok_or(error)?;
                self.run(statement)?
            }
            outcome => outcome?,
        };
        let writes_values = statement.starts_with("INSERT") || statement.starts_with("UPDATE");
        match if writes_values { self.first_harm(&reply)? } else { None } {
            Some((_, warning)) => Err(Error::data(warning.message).with_code(warning.code.to_string())),
            None => Ok(reply.affected_rows),
        }
    }

    fn run(&mut self, statement: &str) -> Result<Reply> {
        if self.server().is_oceanbase && crate::oceanbase::is_brief(statement) {
            return self.run_within_lock_wait(statement);
        }
        self.interruptibly(|session| session.connection.run(statement))
    }
}

impl Session for MySql {
    type Settings = Settings;
    type Dialect = MySqlDialect;

    fn open(settings: &Settings, role: Role, cancel: &Cancel) -> Result<Self> {
        let mut settings = settings.clone();
        settings.allows_local_infile &= role == Role::Sink;
        let (mut connection, address) = connect_to_first(&settings, cancel)?;
        settings.addresses = vec![address];
        if let Some(assignments) = &settings.session_variables {
            connection
                .run(&format!("SET {assignments}"))
                .map_err(|error| error.context("sessionVariables"))?;
        }
        let server = Server::set_up(&mut connection, role)?;
        connection.lift_timeout({
            let (settings, identity, id) = (settings.clone(), server.identity.clone(), connection.id);
            let cancel = cancel.clone();
            move || is_stalled(&settings, &identity, id, &cancel)
        })?;
        let is_busy = Arc::new(AtomicBool::new(false));
        let hook = cancel.on_cancel({
            let (settings, identity, id) = (settings.clone(), server.identity.clone(), connection.id);
            let is_busy = Arc::clone(&is_busy);
            move || {
                if is_busy.load(Ordering::SeqCst)
                    && let Err(error) = kill(settings, &identity, id)
                {
                    tracing::debug!("could not stop connection {id}: {}", error.message());
                }
            }
        });
        Ok(Self {
            connection,
            dialect: MySqlDialect { server },
            role,
            spares: Spares::new(&settings, role, cancel),
            settings,
            cancel: cancel.clone(),
            reading: Reading::default(),
            layouts: HashMap::new(),
            foreseen: HashMap::new(),
            is_busy,
            _kill_on_cancel: hook,
        })
    }

    fn dialect(&self) -> &MySqlDialect {
        &self.dialect
    }

    fn execute(&mut self, statement: &str) -> Result<()> {
        self.count(statement).map(drop)
    }

    fn is_outside_transaction(&self) -> bool {
        self.connection.commits_each_statement
    }

    fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        Ok(self.run(query)?.rows)
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        if !self.is_busy.load(Ordering::SeqCst) {
            // OceanBase takes many seconds to notice that a lock's holder has left.
            if self.server().is_oceanbase && self.role == Role::Sink {
                drop(
                    self.connection
                        .run("ROLLBACK")
                        .and_then(|_| self.connection.run("DO RELEASE_ALL_LOCKS()")),
                );
            }
            self.connection.quit();
        }
    }
}

fn connect_to_first(settings: &Settings, cancel: &Cancel) -> Result<(Connection, Address)> {
    let mut failure = Error::usage("the URL names no host");
    for address in &settings.addresses {
        match Connection::open(settings, address, cancel) {
            Err(error) if error.kind() == ErrorKind::Connection => failure = error,
            outcome => return Ok((outcome?, address.clone())),
        }
    }
    Err(failure)
}

/// Runs a statement about another connection on a new one, and returns the new one's id too. Behind a load
/// balancer that may be another server, where the id is somebody else's; the statement is then not run.
pub fn run_beside(
    settings: &Settings,
    identity: &str,
    statement: &str,
    cancel: &Cancel,
) -> Result<Option<(u32, Reply)>> {
    let (mut connection, _) = connect_to_first(settings, cancel)?;
    let is_same = Server::identity_of(&mut connection)? == identity;
    let reply = is_same.then(|| connection.run(statement)).transpose()?;
    connection.quit();
    Ok(reply.map(|reply| (connection.id, reply)))
}

fn kill(mut settings: Settings, identity: &str, id: u32) -> Result<()> {
    settings.access.hurry(KILL_TIMEOUT);
    run_beside(&settings, identity, &format!("KILL {id}"), &Cancel::default()).map(drop)
}

/// Whether the server's end of a connection is waiting for the network, or is gone. That cannot be told through
/// a proxy that makes its ids up.
fn is_stalled(settings: &Settings, identity: &str, id: u32, cancel: &Cancel) -> Result<bool> {
    let query = format!(
        "SELECT CONNECTION_ID() FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM information_schema.processlist \
         WHERE id = {id} AND command <> 'Sleep' AND COALESCE(state, '') NOT IN \
         ('Sending to client', 'Receiving from client', 'Writing to net', 'Reading from net', 'Reading file'))"
    );
    let answer = run_beside(settings, identity, &query, cancel)?;
    Ok(answer.is_some_and(|(own_id, reply)| reply.rows == [[Some(own_id.to_string())]]))
}
